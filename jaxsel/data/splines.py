"""Restricted cubic splines, with the knots and the basis of Harrell's Hmisc and rms."""

from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np

from jaxsel.errors import DataError, require

_TIED = 0.05  # the share of rows from which a value counts as heavily tied
_SMALL_SAMPLE = 100  # below which the outer knots are the fifth values from each end


def place_knots(name: str, x: np.ndarray, wanted: Any) -> tuple[float, ...]:
    """The knots given, or those for `wanted` degrees of freedom. Ties may change their number."""
    if isinstance(wanted, Iterable) and not isinstance(wanted, str):
        given = list(wanted)
        numbers = all(isinstance(knot, Real) and np.isfinite(float(knot)) for knot in given)
        require(
            numbers and 3 <= len(set(given)) == len(given),
            f"The knots of {name!r} must be three or more different numbers, not {given}.",
        )
        return tuple(sorted(map(float, given)))
    require(
        isinstance(wanted, Real) and wanted in range(2, 11),
        f"A spline has 2 to 10 degrees of freedom (3 to 11 knots), not {wanted!r}.",
    )
    knots = np.unique(_default_knots(np.sort(x), int(wanted) + 1)) if len(x) > 5 else np.array([])
    if len(knots) < 3:
        message = f"{name!r} has too few distinct values for a spline. Give its knots, or drop it."
        raise DataError(message, "spline", [name])
    return tuple(knots.tolist())


def restricted_cubic(x: np.ndarray, knots: tuple[float, ...]) -> list[np.ndarray]:
    """The columns of the basis. The first is x itself."""
    at = np.array(knots)
    cubes = np.maximum(x - at[:, None], 0) ** 3 / (at[-1] - at[0]) ** 2
    share = ((at[-1] - at[:-2]) / (at[-1] - at[-2]))[:, None]
    return [x, *(cubes[:-2] - share * cubes[-2] + (share - 1) * cubes[-1])]


def _default_knots(x: np.ndarray, count: int) -> np.ndarray:
    """Quantiles of the sorted `x`, apart from a pile of ties at either end, such as at zero."""
    distinct, ties = np.unique(x, return_counts=True)
    if len(distinct) <= count + 2:
        return distinct[1:-1]
    tail = 0.1 if count == 3 else 0.05 if count <= 6 else 0.025
    heavy = ties / len(x) >= _TIED
    low, high = heavy[[0, -1]] & ~heavy[1:-1].any()
    # Next to a pile, the nearest other value is a knot, and the rest come from beyond it.
    pinned = distinct[[1, -2]][[low, high]]
    x = x[((x > distinct[1]) | ~low) & ((x < distinct[-2]) | ~high)]
    free = count - len(pinned)
    if free == 1:
        return np.append(pinned, np.median(x))
    knots = np.quantile(x, np.linspace(0.5 if free == 2 else tail, 1 - tail, free))
    if len(set(knots)) < min(free, 3):
        knots = np.quantile(x, np.linspace(tail, 1 - tail, 2 * free))
    if 5 <= len(x) < _SMALL_SAMPLE:
        knots[0] = knots[0] if low else x[4]
        knots[free - 1] = knots[free - 1] if high else x[-5]
    return np.append(pinned, knots)
