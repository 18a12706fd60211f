"""Columns on the scale at which they are penalised: each term orthonormal in its own rows."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxsel.models import Data, Problem, Terms
from jaxsel.models.data import mean, total_weight, weighted
from jaxsel.models.problem import ROUNDING
from jaxsel.models.sweep import ALIASED
from jaxsel.selection.penalised.penalty import Groups


def groups_of(problem: Problem, terms: Terms) -> Groups:
    """The intercept is a term by itself."""
    first = problem.model.intercepts
    members = jnp.asarray(terms.columns)[terms.of_column] + first
    filled = jnp.pad(jnp.asarray(terms.filled)[terms.of_column], ((first, 0), (0, 0)))
    return Groups(jnp.pad(members, ((first, 0), (0, 0))), filled.at[:first, 0].set(True))


class Standardised(NamedTuple):
    """Design column j is the sum of `mixing[j]` times its term's columns, less their `means`."""

    design: Array  # (k, n) zero for a column that is not offered, constant, or aliased in its term
    mixing: Array  # (k, q)
    means: Array  # (k,)
    unit: Array  # (k,) what the penalty sees of a coefficient of 1
    groups: Groups

    @classmethod
    def of(
        cls, problem: Problem, data: Data, groups: Groups, offered: Array, standardize: Array
    ) -> "Standardised":
        """For the weights of `data`, and the (k,) mask of `offered` columns."""
        model, columns = problem.model, problem.columns
        own = mean(columns, data) * (jnp.arange(len(columns)) >= model.intercepts)
        means = own if model.centred else jnp.zeros_like(own)
        # With no intercept a lone column's scale is still its SD, but a factor needs every level.
        about = jnp.where(groups.filled.sum(axis=1) > 1, means, own)
        centred = columns - about[:, None]
        variance = weighted(centred**2, data.weights).sum(axis=1) / total_weight(data)
        usable = offered & (variance > ALIASED * ROUNDING * problem.means**2)
        usable &= variance > ALIASED * 1e-10 * own**2  # constant but for the rows left out
        spread = jnp.sqrt(groups.total(variance * usable) / jnp.maximum(groups.total(usable), 1))
        inverse = jnp.where(usable, 1 / spread, 0.0)
        unit = jnp.where(standardize | ~usable, 1.0, inverse)
        if groups.single:
            return cls(
                (columns - means[:, None]) * inverse[:, None], inverse[:, None], means, unit, groups
            )
        itself = groups.filled & (groups.members == jnp.arange(len(columns))[:, None])
        design, mixing = (columns - means[:, None]) * inverse[:, None], itself * inverse[:, None]
        several = standardize & (groups.filled.sum(axis=1) > 1)
        design, mixing = _orthonormal(design, mixing, data, groups, several)
        return cls(design, mixing, means, unit, groups)

    @property
    def usable(self) -> Array:
        """(k,) the columns that can have a coefficient."""
        return (self.mixing != 0).any(axis=1)

    def restored(self, coef: Array, intercepts: int) -> Array:
        """Coefficients (..., k) of `design`, as those of the problem's columns."""
        if self.groups.single:
            coef = coef * self.mixing[:, 0]
        else:
            members, filled = self.groups
            slot = (members == jnp.arange(len(members))[:, None]).argmax(axis=1)
            coef = (coef[..., members] * (self.mixing[members, slot[:, None]] * filled)).sum(-1)
        return coef.at[..., 0].add(-(coef * self.means).sum(axis=-1)) if intercepts else coef


def _orthonormal(
    design: Array, mixing: Array, data: Data, groups: Groups, wanted: Array
) -> tuple[Array, Array]:
    """Gram and Schmidt's process within all `wanted` terms at once."""
    index, before = jnp.arange(len(design)), mean(design**2, data)
    own_slot = (groups.members == index[:, None]).argmax(axis=1)

    def step(slot: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        leader = groups.members[:, slot]
        products = mean(state[0] * state[0][leader], data)
        left = products[leader]
        kept = left > ALIASED * before[leader]
        remove = jnp.where(wanted & (own_slot > slot) & kept, products / left, 0.0)
        scale = jnp.where(wanted & (own_slot == slot), jnp.where(kept, lax.rsqrt(left), 0.0), 1.0)
        design, mixing = (scale[:, None] * a - remove[:, None] * a[leader] for a in state)
        return design, mixing

    return lax.fori_loop(0, groups.members.shape[1], step, (design, mixing))
