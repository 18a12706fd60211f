"""What a method's history adds to the result for one data set, chosen by the history's type."""

from functools import singledispatch
from typing import Any

from jaxsel.analysis.bayes import PosteriorTables
from jaxsel.analysis.history import steps_table
from jaxsel.analysis.paths import path_tables, size_tables
from jaxsel.data.dataset import Dataset
from jaxsel.selection import Method
from jaxsel.selection.driver import Step
from jaxsel.selection.penalised.selector import PenaltyPath
from jaxsel.selection.ssvs.draws import Draws
from jaxsel.selection.subsets import BySize


@singledispatch
def account(history: Any, summary: dict[str, Any], dataset: Dataset, method: Any) -> dict[str, Any]:
    """Fields of a `Result`. A method with no history, or one of another type, adds none."""
    return {}


@account.register
def _search(history: Step, summary: dict, dataset: Dataset, method: Method) -> dict[str, Any]:
    steps, screening = (
        steps_table(history, dataset.layout, dataset.model.intercepts, screen)
        for screen in (False, True)
    )
    return {"steps": steps, "screening": screening if len(screening) else None}


@account.register
def _sample(history: Draws, summary: dict, dataset: Dataset, method: Any) -> dict[str, Any]:
    if not history.rows:
        return {}
    return {"posterior": PosteriorTables.of(history, summary, dataset, method)}


@account.register
def _path(history: PenaltyPath, summary: dict, dataset: Dataset, method: Any) -> dict[str, Any]:
    return path_tables(history, dataset, method.tuned_by) if history.length else {}


@account.register
def _sizes(history: BySize, summary: dict, dataset: Dataset, method: Any) -> dict[str, Any]:
    return size_tables(history, dataset)
