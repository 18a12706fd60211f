"""The errors that jaxsel raises for input it cannot use."""

import difflib
from collections.abc import Collection, Hashable, Iterable
from typing import Any


class InputError(ValueError):
    """A setting, study file or data set that cannot be used. The message names the cause."""


class StudyError(InputError):
    """A study that cannot be run."""


class DataError(InputError):
    """Data that cannot be analysed.

    Attributes
    ----------
    cause
        A short fixed word for programs, such as ``"separation"``.
    columns
        The columns involved, if any.
    steps
        If a search failed on its way, the table of the steps up to there.
    """

    steps: Any = None

    def __init__(self, message: str, cause: str = "invalid", columns: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.cause = cause
        self.columns = list(columns)


def unknown(kind: str, name: object, known: Iterable[object]) -> str:
    """Say that `name` is not among `known`, and suggest the nearest."""
    names = [str(item) for item in known]
    by_lower = {item.lower(): item for item in names}
    if close := difflib.get_close_matches(str(name).lower(), by_lower, n=1):
        return f"Unknown {kind} {name!r}. Did you mean {by_lower[close[0]]!r}?"
    listed = ", ".join(map(repr, names[:20])) + (", ..." if len(names) > 20 else "")
    return f"Unknown {kind} {name!r}. Choose from: {listed}."


def require(condition: object, message: str) -> None:
    """Raise `InputError` unless `condition` holds."""
    if not condition:
        raise InputError(message)


def require_known(kind: str, name: object, known: Collection[object]) -> None:
    """Raise `InputError` unless `name` is among `known`. The message is made only then."""
    if not isinstance(name, Hashable) or name not in known:
        raise InputError(unknown(kind, name, known))
