"""The classical methods, as users name and set them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal

import numpy as np

from jaxsel.errors import require
from jaxsel.models import Layout, Model
from jaxsel.models.dispersion import Test
from jaxsel.models.significance import OneOf, resolve_test
from jaxsel.models.terms import TermName
from jaxsel.selection.base import Detail, Method, Selector
from jaxsel.selection.driver import Stop
from jaxsel.selection.fixed import FixedModel
from jaxsel.selection.forward_path import ForwardPath
from jaxsel.selection.options import Default, option
from jaxsel.selection.purposeful import PurposefulRule
from jaxsel.selection.stepping import Criterion, Stepping

Change = Literal["approximate", "exact"]

_LEVEL = (0, 1)
_PRICES = {"aic": np.array([2.0, 0.0]), "bic": np.array([0.0, 1.0])}
_ALPHA = "The significance level."
_TEST = "wald, score, likelihood_ratio or f."
_STAY = "The level to stay."
HIERARCHY = "An interaction needs its parts, and holds them in the model (the default)."


@dataclass(frozen=True)
class Full(Method):
    """The full model: every candidate stays."""

    name = "full"
    pads = True
    selects = False
    needs_full_fit = True

    def brings_parts(self, layout: Layout) -> np.ndarray:
        return self.has_parts(layout)

    def selector(self, layout: Layout, model: Model) -> Selector:
        return FixedModel(self.offered(layout))

    def selector_among_others(self, layout: Layout, model: Model) -> Selector:
        standing = Backward()._rule(layout, model)
        return replace(standing, offered=self.offered(layout)).general(model)

    def pooled(self, selector: Selector, model: Model) -> Selector:
        return selector  # fits and tests pool by themselves


@dataclass(frozen=True)
class Fixed(Full):
    """A model chosen in advance: `terms` and the forced terms."""

    terms: Sequence[TermName]

    name = "fixed"

    def unused(self) -> dict[str, str]:
        return {"candidates": "A fixed model selects nothing"}

    def offered(self, layout: Layout) -> np.ndarray:
        return layout.mask(self.terms) | layout.arrays.forced


@dataclass(frozen=True, kw_only=True)
class _Greedy(Method):
    """A method that the greedy driver runs."""

    headline = ("alpha", "tau")
    pads = True
    details: ClassVar[Mapping[str, Detail]] = {"stop": Detail(codes=Stop)}

    def selector_among_others(self, layout: Layout, model: Model) -> Selector:
        selector = self.selector(layout, model)
        return selector.general(model) if isinstance(selector, Stepping) else selector

    def pooled(self, selector: Selector, model: Model) -> Selector:
        return selector  # fits and tests pool by themselves


@dataclass(frozen=True, kw_only=True)
class _Search(_Greedy):
    """Settings that backward, forward and stepwise selection share.

    Attributes
    ----------
    criterion
        ``"aic"`` and ``"bic"`` compare likelihoods, and use neither a level nor `test`.
    test
        Used in both directions. Default: score to enter and Wald to leave; F in linear models.
    hierarchy
        An interaction needs its parts in the model, and holds them there.
    screen
        Report only the terms whose Wald interval at this level, in the final fit, excludes 0.
    """

    criterion: Criterion = option("p_value", "p_value (default), aic or bic.")
    test: Test | None = option(None, _TEST)
    hierarchy: bool = option(True, HIERARCHY)
    screen: float | None = option(None, "The level of a final interval screen.", _LEVEL, False)

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            self.criterion == "p_value" or self.test in (None, "likelihood_ratio"),
            f"criterion={self.criterion!r} compares likelihoods: leave `test` unset.",
        )

    def unused(self) -> dict[str, str]:
        levels = [name for name in vars(self) if name.startswith("alpha")]
        reason = f"criterion={self.criterion!r} compares likelihoods"
        return {} if self.criterion == "p_value" else dict.fromkeys(levels, reason)

    def brings_parts(self, layout: Layout) -> np.ndarray:
        kept = self.has_parts(layout) if self.needs_full_fit else super().brings_parts(layout)
        return kept & self.hierarchy

    def tests(self, model: Model) -> tuple[Test, Test]:
        """The tests to enter and to leave."""
        test = self.test if self.criterion == "p_value" else "likelihood_ratio"
        return resolve_test(model, test, "score"), resolve_test(model, test, "wald")

    def _rule(
        self,
        layout: Layout,
        model: Model,
        enter: float | None = None,
        stay: float | None = None,
        tau: float = math.inf,
        active_only: Sequence[TermName] = (),
        exact_change: bool = False,
    ) -> Stepping:
        enter_test, remove_test = self.tests(model)
        if not model.family.quadratic:  # a direction that is not used must cost no refits
            enter_test = "score" if enter is None else enter_test
            remove_test = "wald" if stay is None else remove_test
        return Stepping(
            offered=self.offered(layout),
            start_full=np.bool_(enter is None),
            may_enter=np.bool_(enter is not None),
            may_remove=np.bool_(stay is not None),
            alpha_enter=np.float64(enter or 0),
            alpha_stay=np.float64(stay or 0),
            hierarchy=np.bool_(self.hierarchy),
            tau=np.float64(tau),
            watched=~layout.mask(active_only),
            holds_parts=self.centred(layout, model),
            enter_test=OneOf.of(enter_test),
            remove_test=OneOf.of(remove_test),
            price=_PRICES.get(self.criterion),
            exact_change=np.True_ if exact_change else None,
            screen_alpha=None if self.screen is None else np.float64(1 - self.screen),
        )


@dataclass(frozen=True)
class Backward(_Search):
    """Start from all terms, and remove the weakest while its p-value is above `alpha`."""

    alpha: float = option(Default(0.05), _ALPHA, _LEVEL)

    name = "backward"
    needs_full_fit = True

    def selector(self, layout: Layout, model: Model) -> Selector:
        return self._rule(layout, model, stay=self.alpha)


@dataclass(frozen=True)
class Forward(_Search):
    """Start from the forced terms, and enter the best while its p-value is at most `alpha`.

    In a study of linear models, ``criterion="validation"`` enters every column in turn, and keeps
    the model with the least error in a second sample.
    """

    alpha: float = option(Default(0.05), _ALPHA, _LEVEL)
    criterion: Literal[Criterion, "validation"] = field(  # type: ignore[assignment]
        default="p_value",
        kw_only=True,
        metadata={"help": "p_value (default), aic, bic or, in a study, validation."},
    )

    name = "forward"

    @property
    def needs_validation(self) -> bool:
        return self.criterion == "validation"

    def unused(self) -> dict[str, str]:
        reason = "The validation sample chooses the model"
        return (
            dict.fromkeys(["alpha", "test", "screen"], reason)
            if self.needs_validation
            else super().unused()
        )

    def refusal(self, model: Model) -> str | None:
        if self.needs_validation and (model.robust or model.pooled or not model.family.quadratic):
            return "Forward selection by validation is for plain linear models."
        return None

    def selector(self, layout: Layout, model: Model) -> Selector:
        if self.needs_validation:
            offered = self.offered(layout)
            wide = offered & ~layout.arrays.forced & (layout.arrays.filled.sum(axis=1) > 1)
            require(not wide.any(), "Forward selection by validation takes terms of one column.")
            return ForwardPath(offered, np.bool_(self.hierarchy))
        return self._rule(layout, model, enter=self.alpha)


@dataclass(frozen=True)
class Stepwise(_Search):
    """Forward selection with removals after each entry. It stops when a model would recur.

    `alpha` is the level for both, unless `alpha_enter` or `alpha_stay` is given.
    """

    alpha: float = option(Default(0.05), _ALPHA, _LEVEL)
    alpha_enter: float | None = option(None, "The level to enter.", _LEVEL)
    alpha_stay: float | None = option(None, _STAY, _LEVEL)

    name = "stepwise"

    def unused(self) -> dict[str, str]:
        both = self.alpha_enter is not None and self.alpha_stay is not None
        return (
            {"alpha": "Both directions have a level already"} if both else {}
        ) | super().unused()

    def selector(self, layout: Layout, model: Model) -> Selector:
        enter = self.alpha if self.alpha_enter is None else self.alpha_enter
        stay = self.alpha if self.alpha_stay is None else self.alpha_stay
        return self._rule(layout, model, enter, stay)


@dataclass(frozen=True)
class ABE(Backward):
    """Augmented backward elimination (Dunkler, Plischke, Leffondré and Heinze, 2014).

    A term that fails `alpha` stays if its removal would change another coefficient too much:
    per SD of that covariate, by `tau` SDs of a linear outcome, or by a factor of 1 + `tau` in an
    odds or hazard ratio. Forced terms are "only passive": protected, and never removed.

    Attributes
    ----------
    change
        ``"approximate"`` reads the change from the covariance matrix; ``"exact"`` refits.
    active_only
        Terms that may be removed, and whose own coefficients are not protected.
    """

    alpha: float = option(Default(0.2), _ALPHA, _LEVEL)
    tau: float = option(0.05, "The change-in-estimate threshold.", (0, math.inf))
    change: Change = option("approximate", "approximate (default) or exact.")
    active_only: Sequence[TermName] = option((), "Terms whose coefficients are not protected.")

    name = "abe"

    def tests(self, model: Model) -> tuple[Test, Test]:
        if self.test is None and self.criterion == "p_value" and not model.firth:
            return "wald", "wald"
        return super().tests(model)

    def selector(self, layout: Layout, model: Model) -> Selector:
        both = layout.mask(self.active_only) & layout.arrays.forced
        require(not both.any(), "A term cannot be both forced and in `active_only`.")
        exact = self.change == "exact" and not model.family.quadratic
        return self._rule(layout, model, None, self.alpha, self.tau, self.active_only, exact)


@dataclass(frozen=True)
class ConfidenceInterval(_Greedy):
    """Fit the full model once, and keep the terms whose interval at `level` excludes 0."""

    level: float = option(0.95, "Of the intervals.", _LEVEL, False)

    name = "ci"
    needs_full_fit = True

    def brings_parts(self, layout: Layout) -> np.ndarray:
        return self.has_parts(layout)

    def selector(self, layout: Layout, model: Model) -> Selector:
        return Backward(candidates=self.candidates, screen=self.level)._rule(layout, model)


@dataclass(frozen=True)
class Univariable(_Greedy):
    """Test each term alone beside the forced ones, then fit those that pass `alpha` together."""

    alpha: float = option(Default(0.2), _ALPHA, _LEVEL)
    test: Test | None = option(None, _TEST)

    name = "univariable"

    def selector(self, layout: Layout, model: Model) -> Selector:
        test = resolve_test(model, self.test)
        forward = Forward(candidates=self.candidates, test=test, hierarchy=False)
        return replace(forward._rule(layout, model, self.alpha), together=np.True_, turns=2)


@dataclass(frozen=True)
class Purposeful(_Greedy):
    """Purposeful selection (Hosmer and Lemeshow; Bursac and others, 2008).

    Terms that pass `alpha_screen` alone form the first model. The weakest one above `alpha_stay`
    leaves, unless that changes another coefficient by more than the fraction `max_change`. Terms
    that failed the screen are then tried again at `alpha_readmit`, and reduced in the same way.
    """

    alpha_screen: float = option(0.25, "The screening level.", _LEVEL)
    alpha_stay: float = option(0.10, _STAY, _LEVEL)
    max_change: float = option(0.15, "The change that marks a confounder.", (0, math.inf))
    alpha_readmit: float = option(0.15, "The level to readmit.", _LEVEL)

    name = "purposeful"

    def selector(self, layout: Layout, model: Model) -> Selector:
        return PurposefulRule(
            self.offered(layout),
            np.float64(self.alpha_screen),
            np.float64(self.alpha_stay),
            np.float64(self.max_change),
            np.float64(self.alpha_readmit),
            resolve_test(model, None),
        )
