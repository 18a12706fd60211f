"""Things that a reader of a result must be told."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Notice:
    """`kind` is a fixed word for programs, such as ``"rows_dropped"``; `message` is for people."""

    kind: str
    message: str
    columns: tuple[str, ...] = ()

    def __str__(self) -> str:
        return self.message


def listing(items: Iterable[object], most: int = 8) -> str:
    """A short quoted list for a message."""
    names = [f"{item:g}" if isinstance(item, float) else repr(item) for item in items]
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
