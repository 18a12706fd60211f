"""Where the chains start, and how each round of warm-up changes the tuning."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxsel.backend import joined
from jaxsel.models.neighbours import approximate
from jaxsel.models.newton import maximise
from jaxsel.models.objective import Objective
from jaxsel.selection.ssvs.noise import CHAINS
from jaxsel.selection.ssvs.posterior import Posterior
from jaxsel.selection.ssvs.surrogate import Tuning, expand

_MOST_ROUNDS = 24
_STILL_REFUSED = 0.6  # by the second surrogate, for each proposal that the first had refused
_UNEVEN = 0.75  # the acceptance below which the information is taken to differ between chains


class Round(NamedTuple):
    """What a stretch of steps showed."""

    number: Array  # -1 before the first
    rate: Array  # of acceptance
    before: Array  # (chains,) log-likelihoods
    after: Array


def first_state(posterior: Posterior) -> tuple[dict[str, Array], Tuning]:
    """A position and a tuning for a kernel that is run without warm-up."""
    position = first_position(posterior)
    return position, expand(posterior, position["coef"], jnp.ones(()), jnp.array(False))


def first_position(posterior: Posterior) -> dict[str, Array]:
    """Chains at the mode under the slab: half with no term in, half with the significant ones."""
    problem, prior = posterior.problem, posterior.indicators
    dispersion = posterior.variance.first_guess()
    covariate = posterior.by_column(jnp.ones_like(prior.free))
    precision = jnp.diag(covariate * dispersion / posterior.slab_variance)
    objective = Objective(problem, precision=precision)
    mode = joined(lambda: maximise(objective, jnp.ones_like(covariate)))
    statistic, df, _ = approximate(problem, posterior.terms, mode)
    forced = prior.w == 1
    significant = statistic > dispersion * (df + 2 * jnp.log(len(forced)) + 2)
    if prior.parts is not None:
        significant |= (prior.parts & significant[:, None]).any(axis=0)
    gamma = forced | (prior.free & significant & (jnp.arange(CHAINS) % 2 == 0)[:, None])
    coef = posterior.variance.start(mode.coef)
    return {"coef": jnp.tile(coef, (CHAINS, 1)), "gamma": gamma}


def adapt(
    posterior: Posterior, tuning: Tuning, last: Round, position: dict[str, Array]
) -> tuple[Array, Tuning]:
    """Whether warm-up goes on after the `last` round, and the next tuning."""
    variance, first = posterior.variance, last.number < 0
    again, stiffness = variance.review(*last, tuning.stiffness)
    again = first | again & (last.number < _MOST_ROUNDS)
    stiffness = jnp.where(first, 1.0, jnp.where(again, stiffness, tuning.stiffness))
    # The first surrogate, at a mode, is improved even when it was good enough.
    tuning = lax.cond(
        again | (last.number == 0),
        lambda: expand(posterior, position["coef"], stiffness, last.rate < _UNEVEN),
        lambda: tuning,
    )
    rate = jnp.where(last.number == 0, 1 - _STILL_REFUSED * (1 - last.rate), last.rate)
    share, stretches, widening = variance.allowance(rate, position["gamma"].sum() / CHAINS)
    information = (1 - jnp.where(again, 0.0, widening)) * tuning.information
    return again, tuning._replace(
        information=information, tempered_share=share, stretches=stretches
    )
