"""The outcome of an analysis: which value is the event, and the time to it."""

import numpy as np

from jaxsel.data.notices import Notice, listing
from jaxsel.data.reading import Table
from jaxsel.data.variables import Variable, read_levels, read_numbers
from jaxsel.errors import DataError


def read_event(table: Table, name: str, event: object, censored: bool) -> tuple[np.ndarray, str]:
    """1 for the event and 0 otherwise, and the name of the event.

    Only 0/1 and booleans have a default. A `censored` outcome may have any number of values.
    """
    variable = read_levels(table, name)
    codes = read_levels(Table(table.frame, decimal=table.decimal), name)  # without value labels
    seen = np.unique(variable.values[~np.isnan(variable.values)]).astype(int)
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
    if event is None and not set(seen) <= {codes.find(0), codes.find(1)}:
        raise DataError(
            f"The outcome {name!r} has the values {listing(names)}. Say which is the event, with "
            "--event (in Python, event=).",
            "ambiguous_event",
            [name],
        )
    event = 1 if event is None else event
    level = variable.find(event)
    if level is None and len(codes.levels or ()) == len(levels):
        level = codes.find(event)
    if level is None or level not in seen:
        message = f"The event {event!r} does not occur in {name!r}, which has {listing(names)}."
        raise DataError(message, "unknown_event", [name])
    if len(seen) > 2:
        others = listing(levels[j] for j in seen if j != level)
        message = f"In {name!r}, {others} all count as censored."
        table.notices.append(Notice("censored_values", message, (name,)))
    return np.where(np.isnan(variable.values), np.nan, variable.values == level), levels[level]


def read_time(table: Table, name: str) -> np.ndarray:
    """Follow-up times, which cannot be negative."""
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
