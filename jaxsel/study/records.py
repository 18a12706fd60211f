"""Per-replicate results, and the outline of a scenario that is needed to read them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

#: A method and its setting.
Label = tuple[str, str]
#: One method's arrays, a row for each replicate: status, usable, selected (T), coef (k), se (k),
#: and any measures of prediction.
Records = dict[str, np.ndarray]


@dataclass(frozen=True)
class Outline:
    """What the tables need to know about a scenario. It is stored in the manifest."""

    name: str
    title: str
    parameters: dict[str, Any]
    fingerprint: str
    n: int
    family: str
    has_intercept: bool
    terms: list[str]
    forced: list[bool]
    columns: list[str]
    term_of_column: list[int]
    effects: list[float]
    constants: dict[str, float]
    methods: list[dict[str, Any]]  # method, setting, parameters and fingerprint

    @property
    def labels(self) -> list[Label]:
        """Of the methods, in order."""
        return [(method["method"], method["setting"]) for method in self.methods]


def join(parts: Sequence[dict[Label, Records]]) -> dict[Label, Records]:
    """Consecutive ranges of replicates as one."""
    return {
        label: {name: np.concatenate([part[label][name] for part in parts]) for name in records}
        for label, records in parts[0].items()
    }


def rows(part: dict[Label, Records], start: int, stop: int | None) -> dict[Label, Records]:
    """Some of the replicates, by position."""
    return {k: {name: a[start:stop] for name, a in records.items()} for k, records in part.items()}


def count(part: dict[Label, Records]) -> int:
    """The number of replicates."""
    return len(next(iter(part.values()))["status"])


def in_blocks(parts: Iterable[dict[Label, Records]], size: int) -> Iterator[dict[Label, Records]]:
    """The same replicates in blocks of `size`, so that sums do not depend on how they arrived."""
    waiting: list[dict[Label, Records]] = []
    for part in parts:
        waiting.append(part)
        if (total := sum(map(count, waiting))) >= size:
            whole, end = join(waiting), total - total % size
            yield from (rows(whole, start, start + size) for start in range(0, end, size))
            waiting = [rows(whole, end, None)] if end < total else []
    if waiting:
        yield join(waiting)
