"""Say what went wrong in a fit to one data set."""

import numpy as np
import pandas as pd

from jaxsel.data.dataset import Dataset
from jaxsel.data.notices import Notice, listing
from jaxsel.errors import DataError
from jaxsel.status import Status


def alias_notices(dataset: Dataset, coef: np.ndarray) -> list[Notice]:
    """Name the columns that have no estimate."""
    absent = {name for n in dataset.notices if n.kind == "level_absent" for name in n.columns}
    lost = tuple(
        c
        for c, value in zip(dataset.columns, coef, strict=True)
        if np.isnan(value) and c not in absent
    )
    message = f"{listing(lost)}: constant, or a combination of other columns, and so not estimated."
    return [Notice("aliased", message, lost)] if lost else []


def status_notices(
    dataset: Dataset, status: Status, separating: np.ndarray, steps: pd.DataFrame
) -> list[Notice]:
    """Raise for a status that leaves no result, and describe one that qualifies it."""
    if status in (Status.OK, Status.ALIASED):
        return []
    message = status.explanation
    columns: tuple[str, ...] = ()
    if status == Status.SEPARATION:
        columns = tuple(np.array(dataset.layout.columns, object)[separating])
        moves = steps[steps["action"].isin(["enter", "remove"])]
        path = ", ".join(f"{a} {t!r}" for a, t in zip(moves["action"], moves["term"], strict=True))
        message = f"The outcome is separated by {listing(columns)}, so no finite estimate exists."
        if dataset.model.keep_separated:
            message += " Their estimates and tests mean nothing, and may have steered selection."
        elif path:
            message += f" The search got there by: {path}."
        message += (
            " Use Firth's penalised fit (--firth, or firth=True), or drop or merge the columns."
        )
    elif status == Status.POOR_MIXING:
        message += " Check the diagnostics, and raise `draws` or `max_draws`."
    elif status == Status.CONSTANT_OUTCOME:
        columns = (dataset.settings["outcome"],)
    if not dataset.model.usable(status):
        error = DataError(message, status.cause, columns)
        error.steps = steps
        raise error
    return [Notice(status.cause, message, columns)]
