"""How the sampler deals with an error variance: there is none, or it is integrated out."""

import math
from dataclasses import dataclass
from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from jaxsel.models import Problem
from jaxsel.pytrees import Values

ERROR_VARIANCE_PRIOR = 0.01  # both parameters of its inverse gamma
_LEAST_DISTRUST = 1 / 16
_EASY, _HARD = 0.9, 0.6  # acceptance rates; from the first, the surrogate is used alone
_GOOD_ENOUGH = (0.75, 0.75, 0.7, 0.25)  # the rate that ends warm-up, by round
_TEMPERED_SHARES = (0.25, 0.1)
_FEW_TERMS = 4  # with more terms in, a proposal that discounts the surrogate is seldom taken
_STRETCH_BELOW = (0.75, 0.65, 0.6, 0.5)  # each rate that is missed adds a stretch to every step
_STIFFEN = 1.6
_FEWEST_ROUNDS = 4  # in which chains show the range of an error variance
_LEAD = 1.5


@dataclass(frozen=True)
class NoVariance:
    """The likelihood is complete. A poor surrogate is widened, and at times discounted."""

    problem: Problem
    outcome_scale: Array

    #: Whether the tails can be heavy enough to need stretches.
    stretches: ClassVar[bool] = True

    def integrated(self, value: Array) -> Array:
        """The log-likelihood that is sampled, from the family's."""
        return value

    def first_guess(self) -> Array:
        """A variance at which to look for the mode."""
        return jnp.ones(())

    def start(self, mode: Array, width: Array) -> Array:
        """Where the chains start, in a model of `width` coefficients."""
        return mode

    def trust(
        self, normal: Array, uniform: Array, current: Array, share: Array, precision: Array
    ) -> Array:
        """The power of the surrogate that each chain wants, at its `current` log-likelihood.

        It is random, and below 1 in the tempered `share` of steps. A chain that gets NaN rests.
        """
        lot = uniform / share
        return jnp.where(lot < 1, 1 - jnp.exp(lot * math.log(_LEAST_DISTRUST)), 1.0)

    def gain(
        self, old: Array, new: Array, local: Array, trust: Array, precision: Array
    ) -> tuple[Array, Array]:
        """The exact change in log-likelihood, and the chains whose acceptance counts for tuning."""
        return new - old, trust == 1

    def review(
        self, number: Array, rate: Array, before: Array, after: Array, stiffness: Array
    ) -> tuple[Array, Array]:
        """Whether warm-up goes on after round `number`, and the next stiffness."""
        again = rate < jnp.array(_GOOD_ENOUGH)[jnp.minimum(number, len(_GOOD_ENOUGH) - 1)]
        stiffer = (number >= 2) & (rate < _GOOD_ENOUGH[-1])
        return again, stiffness * jnp.where(stiffer, _STIFFEN, 1.0)

    def allowance(self, rate: Array, size: Array) -> tuple[Values, Values, Values]:
        """The share of proposals that discount the surrogate, the stretches in a step, and by how
        much the last surrogate is widened.

        A chain sticks where the posterior's tails are heavier than the surrogate's, so that is
        widened: by as much as it has missed, but less when many terms are in.
        """
        share = jnp.select([rate < _HARD, rate < _EASY], _TEMPERED_SHARES, 0.0)
        share *= (_FEW_TERMS / jnp.maximum(size, _FEW_TERMS)) ** 2
        stretches = (rate < jnp.array(_STRETCH_BELOW)).sum(dtype=jnp.int32)
        return share, stretches, jnp.minimum(0.65 * (1 - rate), 0.4 / jnp.sqrt(1 + size))


class UnknownVariance(NoVariance):
    """The surrogate is exact for one error variance, and a power of it is for any other.

    So each chain draws its error precision, and takes the trust that goes with it.
    """

    stretches = False

    @property
    def shape(self) -> Array:
        """Given the coefficients, the error precision is gamma with this shape."""
        return ERROR_VARIANCE_PRIOR + self.problem.size / 2

    def rate(self, log_likelihood: Array) -> Array:
        """The rate of that gamma distribution, at coefficients with this log-likelihood."""
        return jnp.exp(-log_likelihood / self.shape)

    def integrated(self, value: Array) -> Array:
        return -self.shape * jnp.log(ERROR_VARIANCE_PRIOR * self.outcome_scale**2 - value)

    def first_guess(self) -> Array:
        return self.problem.model.family.dispersion.outcome_units(self.problem.data)[1] ** 2

    def start(self, mode: Array, width: Array) -> Array:
        # With few rows to spare the mode leaves almost no error, and only dense models would fit.
        return jnp.where(self.problem.size > 2 * width, mode, self.problem.null_coef())

    def trust(
        self, normal: Array, uniform: Array, current: Array, share: Array, precision: Array
    ) -> Array:
        # One try of Marsaglia and Tsang's (2000) gamma sampler. No state makes it fail more often.
        level = self.shape - 1 / 3
        cube = (1 + normal / jnp.sqrt(9 * level)) ** 3
        good = jnp.log(uniform) < normal**2 / 2 + level * (1 - cube + jnp.log(cube))
        return jnp.where(good, level * cube, jnp.nan) / self.rate(current) / precision

    def gain(
        self, old: Array, new: Array, local: Array, trust: Array, precision: Array
    ) -> tuple[Array, Array]:
        given_precision = trust * precision * (self.rate(old) - self.rate(new))
        return jnp.where(local, given_precision, new - old), ~jnp.isnan(trust)

    def review(
        self, number: Array, rate: Array, before: Array, after: Array, stiffness: Array
    ) -> tuple[Array, Array]:
        rising = (after - before).mean() > after.std()
        again = rising | (rate < _EASY) | ((number > 0) & (number < _FEWEST_ROUNDS))
        # The stiffness has to reach the highest error precision that a chain will draw. It gets
        # there slowly, since it would freeze a chain that is still far below.
        precisions = self.shape / self.rate(after)
        highest = jnp.minimum(precisions.max(), _LEAD ** (number + 2) * precisions.min())
        return again, (1 + 2 / jnp.sqrt(self.shape)) * highest / precisions.mean()

    def allowance(self, rate: Array, size: Array) -> tuple[Values, Values, Values]:
        return jnp.zeros(()), jnp.int32(0), 0.0
