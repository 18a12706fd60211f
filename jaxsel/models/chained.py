"""Imputation by chained equations (van Buuren, 2018), on the package's own fits.

A number is imputed by predictive mean matching. A 0/1 column is drawn from a logistic model, and a
factor from one such model for each level in turn, among the rows that have no earlier level. Every
model's coefficients are first drawn from their approximate posterior, as is proper.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsel.backend import joined
from jaxsel.models.data import Data
from jaxsel.models.families import Linear, Logistic
from jaxsel.models.newton import Fit, Guess, fit_columns
from jaxsel.models.ordering import sort_order, take, unsorted
from jaxsel.models.problem import Model, prepare
from jaxsel.models.sweep import pick
from jaxsel.pytrees import Values, blank, put, record, static
from jaxsel.status import Status

MAX_PREDICTORS = 200
CYCLES = 10  # unless the user says otherwise
_DONORS = 5
_EXACT = 1e-10  # a share of a column's variance that leaves nothing to draw


class Imputed(NamedTuple):
    """One imputation."""

    values: Array  # (P, n), or NaN where a column's model failed
    trace: Array  # (cycles, S, 2) the mean and the SD of each column's imputed values
    separated: Array  # (S,) whether a column's model needed rows of prior data
    collinear: Array  # (S,) whether it lost a predictor, or fitted exactly


class _State(NamedTuple):
    values: Array
    trace: Array
    separated: Array
    collinear: Array
    guesses: Guess


@record
class Chain:
    """The S incomplete `columns` of a table, each with the span of its own variable's columns."""

    columns: Values
    first: Values
    end: Values
    cycles: int = static()

    def __call__(self, key: Array, values: Array, used: Array | None = None) -> Imputed:
        """Fill the NaN of `values` (P, n). Rows that are not `used` are padding."""
        (width, rows), count = values.shape, len(self.columns)
        gaps = jnp.isnan(values[self.columns])
        seen = ~gaps if used is None else ~gaps & used
        binary = (gaps | (values[self.columns] == 0) | (values[self.columns] == 1)).all(axis=1)
        start, normals, spreads, lots = jax.random.split(key, 4)
        noise = jax.random.normal(normals, (self.cycles * count, width + 1), float)
        df = jnp.maximum(seen.sum(axis=1) - width, 1)
        variance = 1 / _chi_squared(spreads, jnp.tile(df, self.cycles))

        def step(turn: Array, state: _State) -> _State:
            slot, index = turn % count, jnp.arange(width)
            column, first, end = (pick(a, slot) for a in (self.columns, self.first, self.end))
            settled = ((index >= first) & (index < column)) @ state.values > 0
            y, gap = pick(state.values, column), pick(gaps, slot)
            data = Data(state.values.T, y, weights=(pick(seen, slot) & ~settled).astype(float))
            others = jnp.pad((index < first) | (index >= end), (1, 0), constant_values=True)
            bits = jax.random.bits(jax.random.fold_in(lots, turn), (rows,), jnp.uint32)
            guess = jax.tree.map(lambda stack: pick(stack, slot), state.guesses)
            normal, separated = pick(noise, turn), pick(state.separated, slot)
            drawn, guess, separated, collinear = lax.cond(
                pick(binary, slot),
                lambda: _logistic(data, others, normal, bits, guess, separated),
                lambda: _matched(
                    data, others, normal * jnp.sqrt(pick(variance, turn)), bits, guess
                ),
            )
            y = jnp.where(gap, jnp.where(settled, 0.0, drawn), y)
            centre = gap @ y / gap.sum()
            spread = jnp.sqrt(gap @ (y - centre) ** 2 / gap.sum())
            return _State(
                put(state.values, column, y),
                put(state.trace, turn, jnp.stack([centre, spread])),
                put(state.separated, slot, separated),
                put(state.collinear, slot, collinear),
                put(state.guesses, slot, guess),
            )

        def begun(own: Array, seen: Array, first: Array) -> Array:
            """From random donors, which are the same for all columns of a variable."""
            lot = jax.random.uniform(jax.random.fold_in(start, first), (rows,), float)
            donors = take(_compacted(own, seen), (lot * seen.sum()).astype(jnp.int32))
            return jnp.where(jnp.isnan(own), donors, own)

        filled = jax.vmap(begun)(values[self.columns], seen, self.first)
        none = jnp.zeros(count, bool)
        guess = Guess(noise[0], jnp.zeros((width + 1,) * 2), none[0])
        state = _State(
            values.at[self.columns].set(filled),
            jnp.zeros((len(noise), 2)),
            none,
            none,
            blank(guess, count),
        )
        found = lax.fori_loop(0, len(noise), step, state)
        trace = found.trace.reshape(self.cycles, count, 2)
        return Imputed(found.values, trace, found.separated, found.collinear)


def _chi_squared(key: Array, df: Array) -> Array:
    """By Marsaglia and Tsang's method, with so many tries at once that one will pass."""
    normals, lots = jax.random.split(key)
    z = jax.random.normal(normals, (8, len(df)), float)
    u = jax.random.uniform(lots, (9, len(df)), float)
    shape = df / 2 + 2 / 3  # of a gamma with a shape greater by 1, which the last lot scales down
    cube = jnp.maximum(1 + z / jnp.sqrt(9 * shape), 1e-9) ** 3
    passes = jnp.log(u[1:]) < z**2 / 2 + shape * (1 - cube + jnp.log(cube))
    cube = jnp.take_along_axis(cube, passes.argmax(axis=0)[None], 0)[0]
    return 2 * shape * cube * (1 - u[0]) ** (2 / df)


def _compacted(values: Array, kept: Array) -> Array:
    """The `kept` values, moved to the front. The rest are NaN."""
    places = jnp.where(kept, jnp.cumsum(kept, dtype=jnp.int32) - 1, len(kept))
    return jnp.full_like(values, jnp.nan).at[places].set(values, mode="drop")


def _deviation(fit: Fit, normal: Array) -> Array:
    """(k,) a draw with the inverse information as its covariance, one coefficient at a time."""

    def step(at: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        drawn, covariance = state
        row = pick(covariance, at)
        root = jnp.where(pick(row, at) > 0, row * lax.rsqrt(pick(row, at)), 0.0)
        return drawn + pick(normal, at) * root, covariance - root[:, None] * root

    return lax.fori_loop(0, len(normal), step, (0 * normal, fit.inverse_information))[0]


def _logistic(
    data: Data, others: Array, normal: Array, bits: Array, guess: Guess, separated: Array
) -> tuple[Array, Guess, Array, Array]:
    """Once a model has separated, it gets the rows of White, Daniel and Royston (2010).

    They lie one SD either side of each predictor's mean, have both outcomes, and together weigh as
    much as one row for each coefficient.
    """
    rows, width = data.x.shape
    shifts = jnp.tile(jnp.diag(data.x.std(axis=0)), (4, 1))
    signs, events = (jnp.repeat(jnp.array(a), width) for a in ([1.0, 1, -1, -1], [0.0, 1, 0, 1]))
    x = jnp.concatenate([data.x, data.x.mean(axis=0) + signs[:, None] * shifts])
    y = jnp.concatenate([data.y, events])
    prior = jnp.tile(others[1:], 4) * others.sum() / (4 * others[1:].sum())

    def attempt(state: tuple) -> tuple:
        tries, separated, *_ = state
        separated |= tries > 0
        weights = jnp.concatenate([data.weights, prior * separated])
        problem = prepare(Data(x, y, weights=weights), Model(Logistic()))
        fit = fit_columns(problem, others, guess)
        predictor = (fit.coef + _deviation(fit, normal)) @ problem.columns[:, :rows]
        collinear = (others & ~fit.columns).any()
        return tries + 1, separated, fit.status == Status.OK, predictor, fit.guess(), collinear

    def again(state: tuple) -> Array:
        tries, separated, good, *_ = state
        return (tries == 0) | ~(good | separated)

    start = jnp.int32(0), separated, separated, data.y, guess, separated
    _, separated, good, predictor, found, collinear = joined(
        lambda: lax.while_loop(again, attempt, start)
    )
    drawn = (bits * 2.0**-32 < jax.nn.sigmoid(predictor)).astype(float)
    return jnp.where(good, drawn, jnp.nan), found, separated, collinear


def _matched(
    data: Data, others: Array, normal: Array, bits: Array, guess: Guess
) -> tuple[Array, Guess, Array, Array]:
    """Each gap, as drawn coefficients predict it, takes the value of a donor predicted alike."""
    donor = data.weights > 0

    def scored() -> tuple[Array, Array]:
        problem = prepare(data, Model(Linear()))
        fit = fit_columns(problem, others)
        slopes, rss = fit.coef.at[0].set(0.0), jnp.maximum(-2 * fit.value, 0.0)
        drawn = slopes + _deviation(fit, normal) * jnp.sqrt(rss)
        score = jnp.where(donor, slopes @ problem.columns, drawn @ problem.columns)
        total = data.weights @ (data.y - fit.coef[0]) ** 2
        odd = (others & ~fit.columns).any() | (rss < _EXACT * total)
        return jnp.where(total > 0, score * lax.rsqrt(total), 0.0), odd

    score, collinear = joined(scored)
    order = sort_order([_sortable(score, bits)])
    score, y, donor = (take(a, order) for a in (score, data.y, donor))
    scores, values = _compacted(score, donor), _compacted(y, donor)

    def nearest() -> Array:
        above, count = jnp.cumsum(donor, dtype=jnp.int32), donor.sum(dtype=jnp.int32)
        below, wanted = above - 1, (bits % _DONORS).astype(jnp.int32) % jnp.maximum(count, 1)
        chosen = below
        for rank in range(_DONORS):
            closer = score - take(scores, below) <= take(scores, above) - score
            down = (below >= 0) & (closer | (above >= count))
            chosen = jnp.where(wanted == rank, jnp.where(down, below, above), chosen)
            below, above = below - down, above + ~down
        return take(values, chosen)

    drawn = jnp.where(jnp.isnan(score), jnp.nan, nearest())
    return unsorted(drawn, order), guess, jnp.array(False), collinear


def _sortable(score: Array, bits: Array) -> Array:
    """Keys that sort as `score` does, and break its ties at random."""
    raw = lax.bitcast_convert_type(score.astype(jnp.float32) + 0.0, jnp.uint32)
    rising = jnp.where(raw >> 31 == 1, ~raw, raw | jnp.uint32(1 << 31))
    spare = min(len(score).bit_length(), 20)  # `sort_order` is quickest if the last bits are free
    return rising.astype(jnp.uint64) << 32 | (bits >> spare << spare)
