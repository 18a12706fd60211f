"""Where the chains start, and how each round of warm-up changes the tuning."""

import jax.numpy as jnp
from jax import Array, lax

from jaxsel.models.data import standard_deviation
from jaxsel.models.neighbours import approximate
from jaxsel.models.newton import maximise
from jaxsel.models.objective import Objective
from jaxsel.selection.ssvs.kernel import SSVSState
from jaxsel.selection.ssvs.method import CHAINS
from jaxsel.selection.ssvs.posterior import Posterior
from jaxsel.selection.ssvs.surrogate import Tuning, expand

_EASY = 0.9  # the acceptance rate from which the surrogate is used alone
_HARD = 0.6
_GOOD_ENOUGH = (0.85, 0.8, 0.8, 0.25)  # the rate that ends warm-up, by round
_MOST_ROUNDS = 24
_LINEAR_ROUNDS = 4  # the fewest in which chains show the range of a linear model's error variance
_LEAD = 1.5
_TEMPERED_SHARES = (0.25, 0.1)
_STIFFEN = 1.6


def first_state(posterior: Posterior) -> tuple[dict[str, Array], Tuning]:
    """Chains at the mode under the slab: half with no term in, half with the significant ones."""
    problem, prior = posterior.problem, posterior.indicators
    dispersion = jnp.ones(())
    if problem.model.family.least_squares:
        dispersion = standard_deviation(problem.data.y, problem.data) ** 2
    covariate = posterior.by_column(jnp.ones_like(prior.free))
    precision = jnp.diag(covariate * dispersion / posterior.slab_variance)
    mode = maximise(Objective(problem, precision=precision), jnp.ones_like(covariate))
    statistic, df, _ = approximate(problem, posterior.terms, mode)
    forced = prior.w == 1
    significant = statistic > dispersion * (df + 2 * jnp.log(len(forced)) + 2)
    if prior.parts is not None:
        significant |= (prior.parts & significant[:, None]).any(axis=0)
    gamma = forced | (prior.free & significant & (jnp.arange(CHAINS) % 2 == 0)[:, None])
    coef = mode.coef
    if problem.model.family.least_squares:
        # With few rows to spare the mode leaves almost no error, and only dense models would fit.
        coef = jnp.where(problem.size > 2 * len(coef), coef, problem.null_coef())
    tuning = expand(posterior, coef[None], jnp.ones(()))
    return {"coef": jnp.tile(coef, (CHAINS, 1)), "gamma": gamma}, tuning


def adapt(
    posterior: Posterior, tuning: Tuning, number: Array, rate: Array, before: Array, end: SSVSState
) -> tuple[Array, Tuning]:
    """Whether warm-up goes on, and the next tuning.

    Round `number` began at the log-likelihoods `before`, and accepted the share `rate`.
    """
    linear = posterior.problem.model.family.least_squares
    if linear:
        rising = (end.log_likelihood - before).mean() > end.log_likelihood.std()
        again = rising | (rate < _EASY) | ((number > 0) & (number < _LINEAR_ROUNDS))
        # The stiffness has to reach the highest error precision that a chain will draw. It gets
        # there slowly, since it would freeze a chain that is still far below.
        precisions = posterior.error_shape / posterior.error_rate(end.log_likelihood)
        highest = jnp.minimum(precisions.max(), _LEAD ** (number + 2) * precisions.min())
        stiffness = (1 + 2 / jnp.sqrt(posterior.error_shape)) * highest / precisions.mean()
    else:
        again = rate < jnp.array(_GOOD_ENOUGH)[jnp.minimum(number, len(_GOOD_ENOUGH) - 1)]
        stiffer = (number >= 2) & (rate < _GOOD_ENOUGH[-1])
        stiffness = tuning.stiffness * jnp.where(stiffer, _STIFFEN, 1.0)
    again &= number < _MOST_ROUNDS
    tuning = lax.cond(again, lambda: expand(posterior, end.z["coef"], stiffness), lambda: tuning)
    if linear:
        return again, tuning
    share = jnp.select([rate < _HARD, rate < _EASY], _TEMPERED_SHARES, 0.0)
    # A chain sticks where the posterior's tails are heavier than the surrogate's, so the last
    # surrogate is widened: by as much as it has missed, but less when many terms are in.
    size = end.z["gamma"].sum() / CHAINS
    widening = jnp.where(again, 0.0, jnp.minimum(0.65 * (1 - rate), 0.4 / jnp.sqrt(1 + size)))
    information = (1 - widening) * tuning.information
    return again, tuning._replace(information=information, tempered_share=share)
