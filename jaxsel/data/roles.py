"""The columns that are neither the outcome nor terms: times, labels, weights and offsets."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from jaxsel.data.notices import Notice
from jaxsel.data.outcome import read_time
from jaxsel.data.table import Table
from jaxsel.data.variables import read_levels, read_numbers
from jaxsel.errors import DataError
from jaxsel.models import Data
from jaxsel.models.data import ROLES

Roles = Mapping[str, list[str]]

_TIMES = ("time", "entry", "exposure")
_FEW_CLUSTERS = 40


def read_roles(table: Table, roles: Roles) -> dict[tuple[str, str], np.ndarray]:
    """The values of each role's columns, with NaN where they are missing."""
    found = {(role, name): _read(table, role, name) for role in roles for name in roles[role]}
    if "entry" in roles:
        entry, time = (found[role, roles[role][0]] for role in ("entry", "time"))
        reason = "A row is at risk for entry < t <= time, so its entry must come before its time"
        _refuse(table, roles["entry"][0], entry >= time, reason, "empty_interval")
    return found


def of_rows(found: Mapping[tuple[str, str], np.ndarray], roles: Roles, keep: Any) -> dict[str, Any]:
    """One array for each role, in the rows that are kept."""
    return {
        role: joined([found[role, name][keep] for name in names])
        if ROLES[role].labels
        else found[role, names[0]][keep]
        for role, names in roles.items()
    }


def joined(labels: list[np.ndarray]) -> np.ndarray:
    """One label for each combination, counted from zero in sorted order."""
    label = np.zeros(len(labels[0]))
    for values in labels:
        label = pd.factorize(label * (values.max() + 1) + values, sort=True)[0]
    return label.astype(np.int32)


def cluster_notices(data: Data, width: int) -> list[Notice]:
    """Refuse clusters that are too few for `width` coefficients to have a covariance."""
    if data.cluster is None:
        return []
    if (count := int(data.cluster.max()) + 1) <= width:
        raise DataError(
            f"Robust errors for {width} coefficients need more clusters than that, and there are "
            f"{count}. Use fewer terms, or make the clusters a factor or strata.",
            "few_clusters",
        )
    message = f"With only {count} clusters, robust errors are too small and p-values too low."
    return [Notice("few_clusters", message)] * (count < _FEW_CLUSTERS)


def _read(table: Table, role: str, name: str) -> np.ndarray:
    kind = ROLES[role]
    if kind.labels:
        return read_levels(table, name).values
    values = read_time(table, name) if role in _TIMES else read_numbers(table, name).values
    if kind.non_negative:
        _refuse(table, name, values < 0, f"`{role}` cannot be negative", f"negative_{role}")
    if kind.whole:
        reason = (
            "`weights` count equal rows. For survey, case-cohort or inverse-probability weights, "
            "use `sampling_weights` (--sampling-weights). This is not a whole number"
        )
        _refuse(table, name, values % 1 > 0, reason, f"fractional_{role}")
    if role == "exposure":
        _refuse(table, name, values == 0, "A rate needs an exposure above zero", "no_exposure")
    return values


def _refuse(table: Table, name: str, odd: np.ndarray, reason: str, cause: str) -> None:
    if odd.any():
        cell = table.cell(table.frame[name], int(odd.argmax()))
        others = f", and {odd.sum() - 1} more" * bool(odd.sum() > 1)
        raise DataError(f"{reason}: {cell}{others}.", cause, [name])
