"""The classical methods, as users name and set them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

from jaxsel.errors import require, unknown
from jaxsel.models import Layout, Model
from jaxsel.models.significance import Test
from jaxsel.models.terms import TermName
from jaxsel.selection.base import Method, Selector, require_within
from jaxsel.selection.screening import FixedModel, PurposefulRule, Screening
from jaxsel.selection.stepping import Criterion, Stepping

Change = Literal["approximate", "exact"]


def resolve_test(model: Model, test: Test | None, default: Test = "wald") -> Test:
    """The test that was asked for, or the one that the model calls for."""
    least_squares = model.family.least_squares
    require(test != "f" or least_squares, "The F test is for the linear family only.")
    if model.firth:
        require(
            test in (None, "likelihood_ratio"),
            "With firth=True, selection uses penalised likelihood-ratio tests: leave `test` unset.",
        )
        return "likelihood_ratio"
    return test or ("f" if least_squares else default)


def _require_choice(name: str, value: object, choices: Any) -> None:
    require(value in get_args(choices), unknown(name, value, get_args(choices)))


@dataclass(frozen=True)
class Full(Method):
    """The full model: every candidate stays."""

    name = "full"
    needs_full_fit = True

    def selector(self, layout: Layout, model: Model) -> Selector:
        return FixedModel(self.offered(layout))


@dataclass(frozen=True)
class Fixed(Full):
    """A model chosen in advance: `terms` and the forced terms."""

    terms: Sequence[TermName]

    name = "fixed"

    def offered(self, layout: Layout) -> np.ndarray:
        return layout.mask(self.terms) | layout.arrays.forced


@dataclass(frozen=True, kw_only=True)
class _Search(Method):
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

    criterion: Criterion = "p_value"
    test: Test | None = None
    hierarchy: bool = True
    screen: float | None = None

    def __post_init__(self) -> None:
        _require_choice("criterion", self.criterion, Criterion)
        if self.test is not None:
            _require_choice("test", self.test, Test)
        require(
            self.criterion == "p_value" or self.test in (None, "likelihood_ratio"),
            f"criterion={self.criterion!r} compares likelihoods: leave `test` unset.",
        )
        require_within(self, 0, 1, "alpha", "alpha_enter", "alpha_stay")
        require_within(self, 0, 1, "screen", closed=False)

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
        if not model.family.least_squares:  # a direction that is not used must cost no refits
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
            screen_alpha=np.float64(1 - (self.screen or 0)),
            criterion=self.criterion,
            enter_test=enter_test,
            remove_test=remove_test,
            screen_test=None if self.screen is None else resolve_test(model, None),
            exact_change=exact_change,
        )


@dataclass(frozen=True)
class Backward(_Search):
    """Start from all terms, and remove the weakest while its p-value is above `alpha`."""

    alpha: float = 0.05

    name = "backward"
    needs_full_fit = True

    def selector(self, layout: Layout, model: Model) -> Selector:
        return self._rule(layout, model, stay=self.alpha)


@dataclass(frozen=True)
class Forward(_Search):
    """Start from the forced terms, and enter the best while its p-value is at most `alpha`."""

    alpha: float = 0.05

    name = "forward"

    def selector(self, layout: Layout, model: Model) -> Selector:
        return self._rule(layout, model, enter=self.alpha)


@dataclass(frozen=True)
class Stepwise(_Search):
    """Forward selection with removals after each entry. It stops when a model would recur.

    `alpha` is the level for both, unless `alpha_enter` or `alpha_stay` is given.
    """

    alpha: float = 0.05
    alpha_enter: float | None = None
    alpha_stay: float | None = None

    name = "stepwise"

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

    alpha: float = 0.2
    tau: float = 0.05
    change: Change = "approximate"
    active_only: Sequence[TermName] = ()

    name = "abe"

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_choice("change", self.change, Change)
        require_within(self, 0, math.inf, "tau")

    def tests(self, model: Model) -> tuple[Test, Test]:
        if self.test is None and self.criterion == "p_value" and not model.firth:
            return "wald", "wald"
        return super().tests(model)

    def selector(self, layout: Layout, model: Model) -> Selector:
        both = layout.mask(self.active_only) & layout.arrays.forced
        require(not both.any(), "A term cannot be both forced and in `active_only`.")
        exact = self.change == "exact" and not model.family.least_squares
        return self._rule(layout, model, None, self.alpha, self.tau, self.active_only, exact)


@dataclass(frozen=True)
class ConfidenceInterval(Method):
    """Fit the full model once, and keep the terms whose interval at `level` excludes 0."""

    level: float = 0.95

    name = "ci"
    needs_full_fit = True

    def __post_init__(self) -> None:
        require_within(self, 0, 1, "level", closed=False)

    def selector(self, layout: Layout, model: Model) -> Selector:
        return Backward(candidates=self.candidates, screen=self.level)._rule(layout, model)


@dataclass(frozen=True)
class Univariable(Method):
    """Test each term alone beside the forced ones, then fit those that pass `alpha` together."""

    alpha: float = 0.2
    test: Test | None = None

    name = "univariable"

    def __post_init__(self) -> None:
        require_within(self, 0, 1, "alpha")
        if self.test is not None:
            _require_choice("test", self.test, Test)

    def selector(self, layout: Layout, model: Model) -> Selector:
        test = resolve_test(model, self.test)
        return Screening(self.offered(layout), np.float64(self.alpha), test)


@dataclass(frozen=True)
class Purposeful(Method):
    """Purposeful selection (Hosmer and Lemeshow; Bursac and others, 2008).

    Terms that pass `alpha_screen` alone form the first model. The weakest one above `alpha_stay`
    leaves, unless that changes another coefficient by more than the fraction `max_change`. Terms
    that failed the screen are then tried again at `alpha_readmit`, and reduced in the same way.
    """

    alpha_screen: float = 0.25
    alpha_stay: float = 0.10
    max_change: float = 0.15
    alpha_readmit: float = 0.15

    name = "purposeful"

    def __post_init__(self) -> None:
        require_within(self, 0, 1, "alpha_screen", "alpha_stay", "alpha_readmit")
        require_within(self, 0, math.inf, "max_change")

    def selector(self, layout: Layout, model: Model) -> Selector:
        return PurposefulRule(
            self.offered(layout),
            np.float64(self.alpha_screen),
            np.float64(self.alpha_stay),
            np.float64(self.max_change),
            np.float64(self.alpha_readmit),
            resolve_test(model, None),
        )
