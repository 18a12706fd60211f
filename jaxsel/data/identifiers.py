"""Refuse columns that name the rows and do not describe them."""

import re

import numpy as np
import pandas as pd

from jaxsel.data.variables import MOST_LEVELS, Variable
from jaxsel.errors import DataError

_SURE_NAME = re.compile(
    r"(?i:(?:^|[\W_])(?:[ehp]?id|seqn|mrn)\d*$|^id[\W_]|(?:pat|subj|record|study|person)\w*id$)"
    r"|[a-z]I[Dd]$"
)
_LIKELY_NAME = re.compile(r"(?:id|(?:^|[\W_])(?:nr|no|num|number|code|key))$", re.IGNORECASE)
_HEAD = 100
_EXPECTED_TIES = 20  # with so many expected, a measurement is all but sure to have one


def refuse_identifier(variable: Variable, implicit: bool) -> None:
    """Refuse an ID or free text. Numbers count as an ID only if nobody asked for the column."""
    values, name = variable.values, variable.name
    if variable.levels is not None:
        count = np.count_nonzero(np.bincount(values.astype(int)))
        if variable.declared or count <= min(MOST_LEVELS, max(len(values) / 2, 4)):
            return
        what = f"{count} different texts in {len(values)} rows"
        remedy = "name it with --categorical if it really is a factor"
    elif implicit and (evidence := _numbers_of_rows(name, values)):
        what, remedy = evidence, "list it in --terms to use it"
    else:
        return
    raise DataError(
        f"Column {name!r} looks like an identifier or free text: it has {what}. Leave it out with "
        f"--exclude or --terms, or {remedy}.",
        "identifier",
        [name],
    )


def _numbers_of_rows(name: str, values: np.ndarray) -> str | None:
    """Why these numbers seem to be IDs, if they do."""
    head = values[:_HEAD]
    if len(head) < 10 or (head % 1).any():
        return None
    if _SURE_NAME.search(name) and len(pd.unique(values)) > min(MOST_LEVELS, len(values) - 1):
        return "such a name, and many different whole numbers"
    if len(np.unique(head)) < len(head):
        return None
    ties = len(values) ** 2 / 2 / (np.ptp(values) + 1)
    counted = (np.diff(head) == 1).mean() > 0.5
    if (
        _LIKELY_NAME.search(name)
        or counted
        or (ties > _EXPECTED_TIES and pd.Index(values).is_unique)
    ):
        return "a different whole number in each row"
    return None
