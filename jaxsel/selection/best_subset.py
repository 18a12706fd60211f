"""Best subset selection, as users name and set it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from jaxsel.errors import require
from jaxsel.models import Layout, Model
from jaxsel.selection.base import Detail, Method
from jaxsel.selection.classical import HIERARCHY
from jaxsel.selection.options import option
from jaxsel.selection.subsets import Criterion, Subsets

MAX_TERMS = 40
_MODELS, _QUADRATIC_MODELS = 200_000, 5_000_000


@dataclass(frozen=True)
class BestSubset(Method):
    """The best of all subsets of up to 40 terms, found exactly by branch and bound.

    Attributes
    ----------
    criterion
        ``"bic"`` or ``"aic"``. In a study, ``"validation"`` chooses among the best models of each
        size by their error in a second sample.
    max_models
        The most models that are fitted. A search that needs more reports the best that it met,
        with the status ``STEP_LIMIT``. Default: 5,000,000 linear models, or 200,000 others.
    """

    criterion: Criterion = option("bic", "bic (default), aic or, in a study, validation.")
    hierarchy: bool = option(True, HIERARCHY)
    max_models: int | None = option(
        None, "The most models that the search may fit.", (1, 2 * 10**9)
    )

    name = "best_subset"
    needs_full_fit = True
    pads = True
    pads_columns = False
    lengthy = True
    headline = ("criterion",)
    details: ClassVar[Mapping[str, Detail]] = {"exact": Detail(), "models": Detail()}

    @property
    def needs_validation(self) -> bool:
        return self.criterion == "validation"

    def refusal(self, model: Model) -> str | None:
        if model.firth:
            return (
                "Firth's penalty differs from one subset to another, so their likelihoods cannot "
                "be compared or bounded: leave `firth` unset, or use the lasso."
            )
        return model.no_likelihood("Best subset selection")

    def brings_parts(self, layout: Layout) -> np.ndarray:
        return self.has_parts(layout) & self.hierarchy

    def selector(self, layout: Layout, model: Model) -> Subsets:
        offered = self.offered(layout)
        free = int((offered & ~layout.arrays.forced).sum())
        require(
            free <= MAX_TERMS,
            f"Best subset searches among at most {MAX_TERMS} terms, and there are {free}. "
            "Name fewer in `candidates`, force some, or use the lasso or forward selection.",
        )
        budget = self.max_models or (_QUADRATIC_MODELS if model.family.quadratic else _MODELS)
        bic, needs = np.bool_(self.criterion == "bic"), layout.arrays.parts & offered
        return Subsets(
            offered,
            needs if self.hierarchy and needs.any() else None,
            np.int32(budget),
            bic,
            self.needs_validation,
        )
