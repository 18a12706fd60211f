"""The exact likelihood of matched sets with several cases, by a recursion over their rows."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

# A row this far above its set's m-th highest is in every subset that counts in a double, and a row
# this far below is in none. Clipping there loses nothing, and keeps the derivatives finite.
_REACH = 200.0


def log_shares(
    predictor: Array, y: Array, used: Array, starts: Array, last: Array, cases: Array, most: int
) -> Array:
    """(n,) terms whose sum over a set is the log probability that its cases are the ones seen.

    Rows are sorted by set, with cases last. `starts` marks a set's first row. Each row has its
    set's `last` row and number of `cases`, which is at most `most`.
    """

    def rank(highest: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
        highest = jnp.where(row[1], -jnp.inf, highest)
        highest = jnp.maximum(highest, jnp.minimum(_shifted(highest, jnp.inf), row[0]))
        return highest, highest

    @partial(jax.checkpoint, prevent_cse=False)  # cheaper to redo than to store
    def add(ratios: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
        # With S[m] the sum, over subsets of m rows so far, of their products of risks,
        # ratios[m] is S[m + 1] / S[m]. Unlike the sums, it stays on the scale of a risk.
        ratios, risk = jnp.where(row[1], 0.0, ratios), row[0]
        ratios = (ratios + risk) * _shifted(ratios / (ratios + risk), 1.0)
        return ratios, ratios

    fixed = jnp.where(used, lax.stop_gradient(predictor), -jnp.inf)
    level = lax.scan(rank, jnp.zeros(most), (fixed, starts))[1][last, cases - 1]
    above = jnp.where(used & (cases > 0), predictor - level, -2 * _REACH)
    clipped = jnp.where(jnp.abs(above) < _REACH, above, _REACH * jnp.sign(above))
    ratios = lax.scan(add, jnp.zeros(most), (jnp.exp(clipped), starts))[1]
    # Each case takes one of its set's last ratios, whose product is the sum over subsets.
    own = jnp.where(y > 0, ratios[last, jnp.minimum(last - jnp.arange(len(y)), most - 1)], 1.0)
    return y * above - jnp.log(own) - jnp.where(above > 0, above - clipped, 0.0)


def _shifted(values: Array, first: float) -> Array:
    return jnp.pad(values[:-1], (1, 0), constant_values=first)
