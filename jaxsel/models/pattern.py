"""What is known about all the data sets of a batch before any is fitted."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from jaxsel.models.data import Data


class Pattern(Protocol):
    """A family may adapt to these, and skip work that the data cannot need."""

    @property
    def tied(self) -> bool:
        """Whether two events may share a time."""

    @property
    def repeated(self) -> bool:
        """Whether a frequency may be above 1."""

    @property
    def most_cases(self) -> int:
        """The most rows with an event in any stratum."""


@dataclass(frozen=True)
class Promised:
    """The pattern of data that are yet to be drawn."""

    tied: bool = True
    repeated: bool = False
    most_cases: int = 1


@dataclass(frozen=True)
class Observed:
    """The pattern of NumPy arrays with a leading replicate axis, or of `resamples` of them."""

    batch: Data
    resamples: bool = False

    @cached_property
    def tied(self) -> bool:
        varying = self.batch.imputed is not None and self.batch.imputed.y is not None
        if self.resamples or self.repeated or varying:
            return True
        times = np.sort(np.where(self.batch.y == 1, self.batch.time, np.nan), axis=1)
        return bool((times[:, 1:] == times[:, :-1]).any())

    @cached_property
    def repeated(self) -> bool:
        batch = self.batch
        if self.resamples and (batch.weights is not None or batch.cluster is not None):
            return True
        return batch.weights is not None and bool((batch.weights > 1).any())

    @cached_property
    def most_cases(self) -> int:
        batch = self.batch
        cases = (batch.y == 1) & (True if batch.weights is None else batch.weights > 0)
        return int(np.unique(batch_strata(batch)[cases], return_counts=True)[1].max(initial=1))


def batch_strata(batch: Data) -> np.ndarray:
    """Labels that differ between the replicates of a batch too."""
    return batch.strata + (int(batch.strata.max()) + 1) * np.arange(len(batch.y))[:, None]
