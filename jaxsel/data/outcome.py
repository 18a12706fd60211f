"""The outcome of an analysis: which value is the event, and the time to it."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from jaxsel.data.notices import Notice, listing
from jaxsel.data.table import Table, tidy
from jaxsel.data.variables import Variable, read_levels, read_numbers
from jaxsel.errors import DataError

# In CDISC's ADaM data sets, CNSR is 0 for the event.
_MARKS_CENSORING = re.compile(r"(?:.*[\W_])?(?:cnsr|censored)", re.IGNORECASE)
_DURATION = re.compile(r"-?\d+ days?(?:,? \+?[\d:.]+)?|\d+:\d\d:[\d.]+")


def read_event(table: Table, name: str, event: object, censored: bool) -> tuple[np.ndarray, str]:
    """1 for the event and 0 otherwise, and the name of the event.

    Only 0/1 and booleans have a default. A `censored` outcome may have any number of values.
    """
    variable = read_levels(table, name, written=False)
    seen = np.flatnonzero(np.bincount(variable.values[~np.isnan(variable.values)].astype(int)))
    levels = variable.levels or ()
    names = [levels[j] for j in seen]
    if not censored and len(seen) != 2:
        cause = "constant_outcome" if len(seen) < 2 else "not_binary"
        raise DataError(
            f"The outcome {name!r} must have two values, but has {len(seen)}: {listing(names)}."
            + _rarest(table, variable, seen),
            cause,
            [name],
        )
    if event is None and censored and _MARKS_CENSORING.fullmatch(name):
        raise DataError(
            f"By its name, {name!r} marks the rows that are censored. Say which value is the "
            "event, as with --event 0 (in Python, event=0).",
            "ambiguous_event",
            [name],
        )
    codes = replace(variable, levels=variable.codes)
    if event is None and not set(seen) <= {codes.find(0), codes.find(1)}:
        raise DataError(
            f"The outcome {name!r} has the values {listing(names)}. Say which is the event, with "
            "--event (in Python, event=).",
            "ambiguous_event",
            [name],
        )
    event = 1 if event is None else event
    level = variable.find(event)
    if level is None or level not in seen:
        message = f"The event {event!r} does not occur in {name!r}, which has {listing(names)}."
        raise DataError(message, "unknown_event", [name])
    if len(seen) > 2:
        others = listing(levels[j] for j in seen if j != level)
        message = f"In {name!r}, {others} all count as censored."
        table.notices.append(Notice("censored_values", message, (name,)))
    return np.where(np.isnan(variable.values), np.nan, variable.values == level), levels[level]


def read_time(table: Table, name: str) -> np.ndarray:
    """Follow-up times, which cannot be negative. Durations are counted in days."""
    column = table.frame[name]
    first = tidy(column.iloc[column.notna().argmax()]) if len(column) else ""
    if _DURATION.fullmatch(first):
        durations = pd.to_timedelta(column.astype(str), errors="coerce")
        days = (durations / pd.Timedelta(days=1)).astype(object)
        spelt = days.where(durations.notna() & column.astype(str).str.fullmatch(_DURATION), column)
        table = replace(table, frame=spelt.where(column.notna()).to_frame(name))
    values = read_numbers(table, name).values
    if (values < 0).any():
        cell = table.cell(table.frame[name], int((values < 0).argmax()))
        raise DataError(f"A time is negative: {cell}.", "negative_time", [name])
    return values


def _rarest(table: Table, variable: Variable, seen: np.ndarray) -> str:
    if len(seen) < 3:
        return ""
    if len(seen) > 10:
        return " For a continuous outcome, use --family linear."
    rarest = min(seen, key=lambda j: (variable.values == j).sum())
    first = int((variable.values == rarest).argmax())
    return f" The rarest is {table.cell(table.frame[variable.name], first)}."
