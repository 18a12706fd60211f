"""The penalised methods, as users name and set them."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import ClassVar, Literal

import numpy as np

from jaxsel.errors import require
from jaxsel.models import Layout, Model
from jaxsel.selection.base import Detail, Method, Selector
from jaxsel.selection.options import Default, option
from jaxsel.selection.penalised.criteria import Criterion
from jaxsel.selection.penalised.selector import Penalised
from jaxsel.selection.penalised.stacked import Stacked

_POSITIVE = (0, math.inf)
_MOST_FOLDS = 1000


@dataclass(frozen=True, kw_only=True)
class PenalisedMethod(Method):
    """Settings that all penalised methods share. A penalty means what glmnet's lambda does.

    Attributes
    ----------
    penalty
        Fixes the penalty. Otherwise `criterion` chooses it: ``"cv"``, ``"aic"``, ``"bic"`` or,
        in a study, ``"validation"`` in a second sample.
    rule
        ``"1se"`` takes the largest penalty within a standard error of the least error.
    folds
        Their number, or the fold of each row that is used.
    penalty_factors
        By term, relative to the others' 1. Zero is no penalty, as for a forced term.
    standardize
        Penalise a term's contribution to the predictor, whatever its units or coding.
    penalties, stop_early
        The length of the path, and whether it ends once the fit has stopped gaining.
    """

    penalty: float | None = option(None, "A fixed penalty: glmnet's lambda.", _POSITIVE, False)
    criterion: Criterion = option("cv", "cv (default), aic, bic or, in a study, validation.")
    rule: Literal["min", "1se"] = option("min", "min (default) or 1se.")
    folds: int | Sequence[int] = option(10, "The number of folds. Default: 10.")
    penalty_factors: Mapping[str, float] | None = option(
        None, "Weights of terms' penalties. Default: 1.", _POSITIVE
    )
    standardize: bool = option(True, "Penalise standardised columns (the default).")
    penalties: int = option(100, "The number of penalties on the path.", (2, 1000))
    stop_early: bool = option(True, "End the path when the fit stops gaining (the default).")

    random = True
    headline = ("criterion", "l1_ratio")
    details: ClassVar[Mapping[str, Detail]] = {"penalty": Detail()}

    def __post_init__(self) -> None:
        if not isinstance(self.folds, Integral):
            labels = np.asarray(self.folds)
            whole = labels.ndim == 1 and labels.dtype.kind in "iuf" and not (labels % 1).any()
            require(whole, "`folds` is a whole number, or a whole number for each row.")
            object.__setattr__(self, "folds", tuple(labels.astype(int).tolist()))
        count = self._fold_count()
        require(2 <= count <= _MOST_FOLDS, f"There must be 2 to {_MOST_FOLDS} folds, not {count}.")
        require(
            self.penalty_factors is None or isinstance(self.penalty_factors, Mapping),
            "`penalty_factors` maps terms to weights, such as {'age': 2}.",
        )
        super().__post_init__()

    def _fold_count(self) -> int:
        return len(set(self.folds)) if isinstance(self.folds, Sequence) else int(self.folds)

    @property
    def pads(self) -> bool:  # type: ignore[override]
        """Fold numbers are checked against the number of rows."""
        return not isinstance(self.folds, Sequence)

    def label(self, headline: bool = False) -> str:
        return re.sub(r"folds=\[.*?\]", "folds=given", super().label(headline))

    @property
    def tuned_by(self) -> Criterion | None:
        """The criterion, if anything is left to choose."""
        return self.criterion if self.penalty is None else None

    @property
    def needs_folds(self) -> bool:
        """Whether the method may cross-validate."""
        return self.tuned_by == "cv"

    @property
    def needs_validation(self) -> bool:
        return self.tuned_by == "validation"

    def unused(self) -> dict[str, str]:
        fixed, unused = "The penalty is fixed", {}
        reason = f"criterion={self.criterion!r} has no folds" if self.tuned_by else fixed
        if self.penalty is not None:
            unused["stop_early"] = fixed
        if self.tuned_by is None:
            unused["criterion"] = fixed
        if self.tuned_by != "cv":
            unused["rule"] = reason
        return unused if self.needs_folds else unused | {"folds": reason}

    def refusal(self, model: Model) -> str | None:
        if model.firth:
            return f"The method {self.name!r} has a penalty of its own: leave `firth` unset."
        if model.wald_only and self.tuned_by in ("aic", "bic"):
            return model.no_likelihood(f"criterion={self.criterion!r}")
        if model.robust and not model.spoilt_by:
            return f"The method {self.name!r} has no standard errors: leave `robust` unset."
        if self.needs_folds and not model.family.takes("weights"):
            return (
                f"Cross-validation leaves rows out by their weights, which the {model.family.name} "
                "family's log-likelihood does not read. Make it do so, or use `criterion='bic'`."
            )
        return None

    def pooled(self, selector: Selector, model: Model) -> Selector:
        require(
            model.family.unit is None or not self.needs_folds,
            "A matched set cannot be kept in one fold across imputations: give a `penalty`.",
        )
        return Stacked(selector)

    def selector(self, layout: Layout, model: Model) -> Penalised:
        terms, offered = layout.arrays, self.offered(layout)
        named = layout.mask(self.penalty_factors or ())
        require(
            not (named & (terms.forced | ~offered)).any(),
            "`penalty_factors` names a term that is forced, or is not a candidate.",
        )
        factors = layout.by_term(self.penalty_factors or {}, 1.0) * ~terms.forced
        given = isinstance(self.folds, Sequence)
        return Penalised(
            offered=offered,
            factors=factors,
            holds_parts=self.centred(layout, model),
            standardize=np.bool_(self.standardize),
            stop_early=np.bool_(self.stop_early),
            penalty=np.float64(self.penalty or 0),
            one_se=np.bool_(self.rule == "1se"),
            fold_numbers=np.unique(self.folds, return_inverse=True)[1] if given else None,
            criterion=self.tuned_by,
            folds=self._fold_count(),
            penalties=self.penalties,
            unpenalised=int((offered & (factors == 0))[terms.of_column].sum()),
        )


@dataclass(frozen=True)
class Lasso(PenalisedMethod):
    """The lasso (Tibshirani, 1996). A term of several columns has the group lasso's penalty."""

    name = "lasso"


@dataclass(frozen=True)
class ElasticNet(PenalisedMethod):
    """`l1_ratio` times the lasso's penalty, and the rest of ridge's (Zou and Hastie, 2005)."""

    l1_ratio: float = option(0.5, "The lasso's share of the penalty: glmnet's alpha.", (0, 1))

    name = "elastic_net"

    def selector(self, layout: Layout, model: Model) -> Penalised:
        plain = super().selector(layout, model)
        return plain if self.l1_ratio == 1 else replace(plain, l1_ratio=np.float64(self.l1_ratio))


@dataclass(frozen=True)
class Ridge(PenalisedMethod):
    """Ridge regression, which shrinks every term and drops none."""

    name = "ridge"

    def selector(self, layout: Layout, model: Model) -> Penalised:
        return replace(super().selector(layout, model), l1_ratio=np.float64(0))


@dataclass(frozen=True)
class AdaptiveLasso(PenalisedMethod):
    """The lasso, with each term's penalty divided by a `power` of its first estimate (Zou, 2006).

    The first fit is by maximum likelihood or, where that does not exist, cross-validated ridge.
    """

    power: float = option(Default(1), "The power of the adaptive weights.", (0, 10), False)

    name = "adaptive_lasso"

    @property
    def needs_folds(self) -> bool:
        return True

    def selector(self, layout: Layout, model: Model) -> Penalised:
        return replace(super().selector(layout, model), power=np.float64(self.power))


@dataclass(frozen=True)
class RelaxedLasso(PenalisedMethod):
    """`gamma` times the lasso, and the rest of a refit of its terms with no penalty.

    Unless it is given, `gamma` is chosen with the penalty, among `gammas` values from 1 to 0.
    """

    gamma: float | None = option(
        None, "The lasso's share beside its refit. Default: tuned.", (0, 1)
    )
    gammas: int = option(5, "The number of values of gamma to try.", (2, 101))

    name = "relaxed_lasso"
    details: ClassVar[Mapping[str, Detail]] = {"penalty": Detail(), "gamma": Detail()}

    @property
    def tuned_by(self) -> Criterion | None:
        return self.criterion if self.gamma is None else super().tuned_by

    def unused(self) -> dict[str, str]:
        return super().unused() | ({} if self.gamma is None else {"gammas": "`gamma` is fixed"})

    def selector(self, layout: Layout, model: Model) -> Penalised:
        gammas = np.linspace(1, 0, self.gammas) if self.gamma is None else [self.gamma]
        return replace(super().selector(layout, model), gammas=np.array(gammas, float))
