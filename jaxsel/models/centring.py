"""Interactions as products of centred columns, so that no column's origin steers a selection.

Such a product is the plain one plus multiples of its lower-order columns. The model is the same;
a main effect becomes the effect at its partners' means.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsel.pytrees import Values


class Centring(NamedTuple):
    """E additions to the p covariate columns: `factor`, times some means, times a lower column."""

    higher: Values  # (E,)
    lower: Values  # (E,)
    factor: Values  # (E,)
    means: Values  # (E, order) the columns whose means multiply the factor, padded with p

    @classmethod
    def of_matrix(cls, matrix: np.ndarray) -> "Centring | None":
        """From the (p, p) matrix by which the covariates are to be multiplied."""
        lower, higher = np.nonzero(matrix - np.eye(len(matrix)))
        none = np.full((len(lower), 1), len(matrix))
        return cls(higher, lower, matrix[lower, higher], none) if len(lower) else None

    @classmethod
    def of_names(cls, columns: Sequence[str], products: Sequence[int]) -> "Centring | None":
        """For the columns at `products`, named ``a:b``, whose lower-order columns all exist."""
        position = {tuple(sorted(name.split(":"))): j for j, name in enumerate(columns)}
        additions = []
        for higher in products:
            parts = sorted(columns[higher].split(":"))
            if 2 ** len(parts) - 1 > len(columns):
                continue
            own = []
            for marks in itertools.product([False, True], repeat=len(parts)):
                if any(marks) and not all(marks):
                    rest = [part for part, kept in zip(parts, marks, strict=True) if not kept]
                    lower = position.get(tuple(itertools.compress(parts, marks)))
                    own.append((higher, lower, [position.get((part,)) for part in rest]))
            if all(lower is not None for _, lower, _ in own):
                additions += own
        if not additions:
            return None
        highers, lowers, means = zip(*additions, strict=True)
        padded = np.array(list(itertools.zip_longest(*means, fillvalue=len(columns)))).T
        return cls(
            np.array(highers), np.array(lowers), (-1.0) ** np.array(list(map(len, means))), padded
        )

    def factors(self, means: Array) -> Array:
        """(E,) the whole multiples, given the (p,) means of the columns."""
        return self.factor * jnp.append(means, 1.0)[self.means].prod(axis=1)
