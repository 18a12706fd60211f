"""The job that imputes one data set several times."""

from collections.abc import Iterable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsel.batch.executor import replicate_key
from jaxsel.errors import DataError
from jaxsel.models import Data, Family
from jaxsel.models.chained import MAX_PREDICTORS, Chain, Imputed


def chain_of(incomplete: Iterable[range], width: int, cycles: int) -> Chain:
    """For a table of `width` columns, whose `incomplete` variables have these spans."""
    if width > MAX_PREDICTORS:
        raise DataError(
            f"Chained equations take at most {MAX_PREDICTORS} columns, and there are {width}. "
            "Use fewer terms, or impute elsewhere and give `imputation`.",
            "too_large",
        )
    steps = [(column, span.start, span.stop) for span in incomplete for column in span]
    columns, first, end = np.array(steps, np.int32).reshape(-1, 3).T.copy()
    return Chain(columns, first, end, cycles)


def impute(key: Array, chain: Chain, data: Data, family: Family, count: int) -> Imputed:
    """`count` imputations of `data.x`, whose `values` are (count, n, p). A weight only pads."""
    values = jnp.concatenate([data.x.T, jnp.stack(family.outcome_columns(data))])
    used = None if data.weights is None else data.weights > 0

    def one(number: Array) -> Imputed:
        found = chain(jax.random.fold_in(key, number), values, used)
        return found._replace(values=found.values[: data.x.shape[1]].T)

    return lax.map(one, jnp.arange(count))


@dataclass(frozen=True)
class Impute:
    """Shared: the chain, its stream and the data. A replicate is its number, and its rows."""

    family: Family
    count: int

    def __call__(self, shared: tuple[Chain, Array, Data], one: tuple[Array, Array]) -> Imputed:
        (chain, root, data), (number, rows) = shared, one
        return impute(replicate_key(root, number), chain, data.take(rows), self.family, self.count)
