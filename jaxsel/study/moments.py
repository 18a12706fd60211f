"""Running moments, and the Monte Carlo errors that follow from them. NaN is missing."""

from typing import NamedTuple

import numpy as np


class Measure(NamedTuple):
    """Values, their Monte Carlo errors, and the replicates behind each."""

    value: np.ndarray
    mcse: np.ndarray
    replicates: np.ndarray

    def root(self) -> "Measure":
        """The square root, by the delta method."""
        value = np.sqrt(self.value)
        return Measure(
            value, np.where(self.mcse == 0, 0.0, self.mcse / (2 * value)), self.replicates
        )

    def times(self, factor: float) -> "Measure":
        """In other units."""
        return Measure(self.value * factor, self.mcse * factor, self.replicates)


class Moments:
    """The first four moments of each column of the blocks that are added."""

    def __init__(self) -> None:
        self._origin: np.ndarray | None = None
        self._sums = np.zeros(())

    def add(self, block: np.ndarray) -> None:
        """Take in (replicates, ...) values."""
        known = ~np.isnan(block)
        if self._origin is None:  # sums about a typical value lose no digits
            self._origin = np.nan_to_num(np.take_along_axis(block, known.argmax(0)[None], 0)[0])
        shifted = np.where(known, block - self._origin, 0.0)
        square = shifted * shifted
        powers = known, shifted, square, square * shifted, square * square
        self._sums = self._sums + np.array([power.sum(axis=0) for power in powers])

    def _central(self) -> tuple[np.ndarray, ...]:
        n, (m1, m2, m3, m4) = self._sums[0], self._sums[1:] / self._sums[0]
        second = np.maximum(m2 - m1**2, 0)
        third = m3 - 3 * m1 * m2 + 2 * m1**3
        fourth = m4 - 4 * m1 * m3 + 6 * m1**2 * m2 - 3 * m1**4
        return n, self._origin + m1, second, third, fourth

    def mean(self) -> Measure:
        """The mean."""
        n, mean, second, *_ = self._central()
        return Measure(mean, np.sqrt(second / (n - 1)), n)

    def proportion(self) -> Measure:
        """The mean of 0/1 values, with its binomial error."""
        n = self._sums[0]
        share = (self._origin * n + self._sums[1]) / n
        return Measure(share, np.sqrt(share * (1 - share) / n), n)

    def mean_square(self) -> Measure:
        """The mean square."""
        n, bias, second, third, fourth = self._central()
        spread = fourth - second**2 + 4 * bias * third + 4 * bias**2 * second
        return Measure(second + bias**2, np.sqrt(np.maximum(spread, 0) / (n - 1)), n)

    def sd(self) -> Measure:
        """The SD. Its error uses the fourth moment: estimates after selection are not normal."""
        n, _, second, _, fourth = self._central()
        variance = second * n / (n - 1)
        spread = np.maximum(fourth - variance**2 * (n - 3) / (n - 1), 0)
        return Measure(variance, np.sqrt(spread / n), n).root()


class Differences:
    """The paired difference between every two methods, in the replicates where both have values."""

    def __init__(self) -> None:
        self._sums = np.zeros(())

    def add(self, block: np.ndarray) -> None:
        """Take in (methods, replicates, statistics) values."""
        first = np.triu_indices(len(block), 1)[0]
        sums = np.zeros((3, len(first), block.shape[2]))
        for method in range(len(block) - 1):
            gaps = block[method] - block[method + 1 :]
            known = ~np.isnan(gaps)
            gaps = np.where(known, gaps, 0.0)
            sums[:, first == method] = known.sum(axis=1), gaps.sum(axis=1), (gaps**2).sum(axis=1)
        self._sums = self._sums + sums

    def mean(self) -> Measure:
        """(pairs, statistics), the pairs in the order of `numpy.triu_indices`."""
        n, total, squares = self._sums
        return Measure(
            total / n, np.sqrt(np.maximum(squares / n - (total / n) ** 2, 0) / (n - 1)), n
        )
