"""The prior over the inclusion indicators."""

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import betaln

from jaxsel.models.sweep import pick
from jaxsel.pytrees import Values, record


def flips(count: int, term: Array, partner: Array, paired: Array) -> Array:
    """(count,) marks `term`, and its `partner` if `paired`."""
    return (jnp.arange(count) == term) | paired & (jnp.arange(count) == partner)


@record
class IndicatorPrior:
    """Independent indicators, optionally with a common random w and with heredity.

    Attributes
    ----------
    w : (T,)
        Prior inclusion probabilities: 1 for a forced term, 0 for one that cannot be selected.
    beta : (2,), optional
        The shapes of a Beta prior on one w shared by all free terms, which is integrated out.
    parts : (T, T), optional
        Heredity: a term has probability 0 unless all of its parts are in.
    """

    w: Values
    beta: Values = None
    parts: Values = None

    @property
    def free(self) -> Array:
        """(T,) the terms whose indicators are random."""
        return (self.w > 0) & (self.w < 1)

    def eligible(self, gamma: Array) -> Array:
        """(T,) the free terms that heredity allows, given the others."""
        if self.parts is None:
            return self.free
        lacking = (self.w > 0) & ~gamma
        return self.free & (self.parts.astype(float) @ lacking.astype(float) == 0)

    def log_probability(self, gamma: Array) -> Array:
        """Of the (T,) indicators, up to a constant."""
        eligible = self.eligible(gamma)
        if self.beta is None:
            value = jnp.where(eligible, jnp.where(gamma, jnp.log(self.w), jnp.log1p(-self.w)), 0)
            value = value.sum()
        else:
            counts = jnp.stack([(eligible & gamma).sum(), (eligible & ~gamma).sum()])
            value = betaln(*(self.beta + counts))
        return jnp.where((self.free & gamma & ~eligible).any(), -jnp.inf, value)

    def table(self) -> Array:
        """Each term's log odds or, under a common w, a model's log probability by its size."""
        if self.beta is None:
            return jnp.log(self.w) - jnp.log1p(-self.w)
        sizes = jnp.arange(len(self.w) + 1)
        return betaln(self.beta[0] + sizes, self.beta[1] + self.free.sum() - sizes)

    def log_odds(
        self, gamma: Array, term: Array, partner: Array, paired: Array, table: Array
    ) -> Array:
        """The change in log probability when `term` flips, with its `partner` if `paired`."""
        if self.parts is not None:
            after = gamma ^ flips(len(gamma), term, partner, paired)
            return self.log_probability(after) - self.log_probability(gamma)
        one, two = (jnp.where(pick(gamma, j), -1, 1) for j in (term, partner))
        if self.beta is None:
            return one * pick(table, term) + jnp.where(paired, two * pick(table, partner), 0.0)
        size = (gamma & self.free).sum()
        return pick(table, size + one + paired * two) - pick(table, size)

    def inclusion(self) -> Array:
        """(T,) prior inclusion probabilities, given that a term's parts are in."""
        if self.beta is None:
            return jnp.asarray(self.w)
        return jnp.where(self.free, self.beta[0] / self.beta.sum(), self.w)
