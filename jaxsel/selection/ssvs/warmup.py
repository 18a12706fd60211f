"""Where the chains start, and how each round of warm-up changes the tuning."""

import jax.numpy as jnp
from jax import Array, lax

from jaxsel.models.neighbours import approximate
from jaxsel.models.newton import maximise
from jaxsel.models.objective import Objective
from jaxsel.selection.ssvs.kernel import SSVSState
from jaxsel.selection.ssvs.noise import CHAINS
from jaxsel.selection.ssvs.posterior import Posterior
from jaxsel.selection.ssvs.surrogate import Tuning, expand

_MOST_ROUNDS = 24


def first_state(posterior: Posterior) -> tuple[dict[str, Array], Tuning]:
    """Chains at the mode under the slab: half with no term in, half with the significant ones."""
    problem, prior = posterior.problem, posterior.indicators
    dispersion = posterior.variance.first_guess()
    covariate = posterior.by_column(jnp.ones_like(prior.free))
    precision = jnp.diag(covariate * dispersion / posterior.slab_variance)
    mode = maximise(Objective(problem, precision=precision), jnp.ones_like(covariate))
    statistic, df, _ = approximate(problem, posterior.terms, mode)
    forced = prior.w == 1
    significant = statistic > dispersion * (df + 2 * jnp.log(len(forced)) + 2)
    if prior.parts is not None:
        significant |= (prior.parts & significant[:, None]).any(axis=0)
    gamma = forced | (prior.free & significant & (jnp.arange(CHAINS) % 2 == 0)[:, None])
    coef = posterior.variance.start(mode.coef)
    tuning = expand(posterior, coef[None], jnp.ones(()))
    return {"coef": jnp.tile(coef, (CHAINS, 1)), "gamma": gamma}, tuning


def adapt(
    posterior: Posterior, tuning: Tuning, number: Array, rate: Array, before: Array, end: SSVSState
) -> tuple[Array, Tuning]:
    """Whether warm-up goes on, and the next tuning.

    Round `number` began at the log-likelihoods `before`, and accepted the share `rate`.
    """
    variance = posterior.variance
    again, stiffness = variance.review(number, rate, before, end.log_likelihood, tuning.stiffness)
    again &= number < _MOST_ROUNDS
    tuning = lax.cond(again, lambda: expand(posterior, end.z["coef"], stiffness), lambda: tuning)
    share, widening = variance.allowance(rate, end.z["gamma"].sum() / CHAINS)
    information = (1 - jnp.where(again, 0.0, widening)) * tuning.information
    return again, tuning._replace(information=information, tempered_share=share)
