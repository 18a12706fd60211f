"""Covariates: correlated draws or resampled rows, and functions of them."""

import itertools
import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtr

from jaxsel.errors import InputError, require, require_known, unknown
from jaxsel.pytrees import Values, record, static
from jaxsel.simulate.margins import Margin

#: Each covariate's values, (n,), by name.
Columns = dict[str, Array]


class Source(Protocol):
    """A pytree that draws the covariates of `size` independent people."""

    def __call__(self, key: Array, size: int) -> Columns: ...


@record
class Copula:
    """Margins applied to correlated standard normals."""

    margins: tuple[Margin, ...]  # one for each run of covariates that share it
    root: Values  # the Cholesky factor of the normals' correlation matrix
    names: tuple[str, ...] = static()
    runs: tuple[int, ...] = static()  # their lengths

    @classmethod
    def of(
        cls, margins: Mapping[str, Margin], correlations: Iterable[tuple[str, str, float]] = ()
    ) -> "Copula":
        """Independent covariates, but for the listed pairs, whose normals are correlated."""
        names = list(margins)
        matrix = np.eye(len(names))
        for first, second, value in correlations:
            for name in (first, second):
                require_known("drawn covariate", name, names)
            require(first != second, f"{first!r} cannot be correlated with itself.")
            i, j = names.index(first), names.index(second)
            matrix[i, j] = matrix[j, i] = value
        return cls.of_matrix(margins, matrix)

    @classmethod
    def of_matrix(cls, margins: Mapping[str, Margin], matrix: np.ndarray) -> "Copula":
        """With the whole correlation matrix of the normals."""
        runs = [list(run) for _, run in itertools.groupby(margins.values(), id)]
        shared, lengths = tuple(run[0] for run in runs), tuple(map(len, runs))
        try:
            return cls(shared, np.linalg.cholesky(matrix), tuple(margins), lengths)
        except np.linalg.LinAlgError:
            raise InputError(
                "The correlation matrix is not positive definite: its smallest eigenvalue is "
                f"{np.linalg.eigvalsh(matrix)[0]:.3g}."
            ) from None

    def __call__(self, key: Array, size: int) -> Columns:
        z = self.root @ jax.random.normal(key, (len(self.names), size), jnp.float64)
        runs = zip(self.margins, jnp.split(z, np.cumsum(self.runs)[:-1]), strict=False)
        rows = [row for margin, run in runs for row in jnp.unstack(jax.vmap(margin)(run))]
        return dict(zip(self.names, rows, strict=True))

    def extended(self, after: str, names: Sequence[str]) -> "Copula":
        """With constant covariates that follow the one `after`. The others' draws do not change."""
        at, more = self.names.index(after) + 1, len(names)
        root = np.insert(np.pad(self.root, ((0, 0), (0, more))), [at] * more, 0.0, axis=0)
        run = int(np.searchsorted(np.cumsum(self.runs), at))
        runs = tuple(length + more * (j == run) for j, length in enumerate(self.runs))
        return Copula(self.margins, root, (*self.names[:at], *names, *self.names[at:]), runs)

    def margin_of(self) -> dict[str, Margin]:
        """Each covariate's margin."""
        runs = itertools.starmap(itertools.repeat, zip(self.margins, self.runs, strict=True))
        return dict(zip(self.names, itertools.chain(*runs), strict=True))


@record
class Resampled:
    """Rows drawn with replacement from `table` (rows, covariates)."""

    table: Values
    names: tuple[str, ...] = static()
    whole: bool = static(default=False)  # give the table as it is, whatever size is asked for

    def __call__(self, key: Array, size: int) -> Columns:
        rows: Any = slice(None)
        if not self.whole:
            rows = jax.random.randint(key, (size,), 0, len(self.table), jnp.int32)
        return dict(zip(self.names, jnp.asarray(self.table)[rows].T, strict=True))


def factors(term: str, names: Collection[str]) -> list[str]:
    """The covariates whose product is `term`: itself, or ``a`` and ``b`` for ``a:b``."""
    parts = [term] if term in names else term.split(":")
    for part in parts:
        if part not in names:
            raise InputError(unknown("covariate", part, names))
    return parts


def product(columns: Columns, term: str) -> Array:
    """The values of a covariate or of an interaction."""
    first, *others = factors(term, columns)
    return math.prod((columns[name] for name in others), start=columns[first])


def combine(columns: Columns, weights: Mapping[str, Values]) -> Array:
    """A weighted sum of terms."""
    zeros = jnp.zeros_like(next(iter(columns.values())))
    return sum((weights[term] * product(columns, term) for term in sorted(weights)), start=zeros)


@record
class Combination:
    """A derived covariate: ``transform(constant + a weighted sum of terms)``."""

    weights: Mapping[str, Values]
    constant: Values = 0.0
    transform: Callable[[Array], Array] | None = static(default=None)

    def __call__(self, columns: Columns) -> Array:
        values = self.constant + combine(columns, self.weights)
        return values if self.transform is None else self.transform(values)


@record
class Assigned:
    """A 0/1 covariate with the log odds `odds`. The covariate `lot` is a normal of its own."""

    odds: Combination
    lot: str = static()

    def __call__(self, columns: Columns) -> Array:
        return (ndtr(columns[self.lot]) < jax.nn.sigmoid(self.odds(columns))).astype(float)


@record
class Function:
    """A derived covariate: any JAX function of the columns before it."""

    function: Callable[[Columns], Array] = static()

    def __call__(self, columns: Columns) -> Array:
        return jnp.asarray(self.function(columns), float)


@record
class Derived:
    """The covariates of `source`, then functions of them, each of which may use earlier ones."""

    source: Source
    functions: tuple[Callable[[Columns], Array], ...]
    names: tuple[str, ...] = static()

    def __call__(self, key: Array, size: int) -> Columns:
        columns = self.source(key, size)
        for name, function in zip(self.names, self.functions, strict=True):
            columns[name] = function(columns)
        return columns
