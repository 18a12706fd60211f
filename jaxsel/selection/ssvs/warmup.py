"""Where the chains start, and how each round of warm-up changes the tuning."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxsel.backend import joined
from jaxsel.models.neighbours import approximate
from jaxsel.models.newton import Fit, maximise, unfitted
from jaxsel.models.objective import Objective
from jaxsel.models.problem import Problem
from jaxsel.passes import unless_known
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


class Mode(NamedTuple):
    """The mode under the slab. Priors that differ only in w, the spike or the means share it."""

    precision: Array  # (k,) of the slab; -1 for a column that is not used
    fit: Fit

    @classmethod
    def unknown(cls, problem: Problem) -> "Mode":
        """One that no prior has."""
        width = len(problem.design)
        return cls(jnp.full(width, -jnp.inf), unfitted(problem, jnp.ones(width, bool)))

    @classmethod
    def of(cls, posterior: Posterior, known: "Mode | None" = None) -> "Mode":
        """Found anew, unless it is the one that is `known`."""
        covariate = posterior.by_column(jnp.ones_like(posterior.indicators.free))
        precision = covariate * posterior.variance.first_guess() / posterior.slab_variance
        marked = jnp.where(posterior.used, precision, -1.0)

        def found() -> "Mode":
            objective = Objective(posterior.problem, precision=jnp.diag(precision))
            return cls(marked, maximise(objective, jnp.ones_like(covariate)))

        if known is None:
            return joined(found)
        return joined(lambda: unless_known((known.precision != marked).any(), found, known))


def first_state(posterior: Posterior) -> tuple[dict[str, Array], Tuning]:
    """A position and a tuning for a kernel that is run without warm-up."""
    position = first_position(posterior, Mode.of(posterior).fit)
    return position, expand(posterior, position["coef"], jnp.ones(()), jnp.array(False))


def first_position(posterior: Posterior, mode: Fit) -> dict[str, Array]:
    """Chains at the `mode`: half with no term in, half with the significant ones."""
    problem, prior = posterior.problem, posterior.indicators
    dispersion = posterior.variance.first_guess()
    statistic, df, _ = approximate(problem, posterior.terms, mode)
    forced = prior.w == 1
    significant = statistic > dispersion * (df + 2 * jnp.log((prior.w > 0).sum(dtype=float)) + 2)
    if prior.parts is not None:
        significant |= (prior.parts & significant[:, None]).any(axis=0)
    gamma = forced | (prior.free & significant & (jnp.arange(CHAINS) % 2 == 0)[:, None])
    coef = posterior.variance.start(mode.coef, posterior.used.sum())
    return {"coef": jnp.tile(coef, (CHAINS, 1)), "gamma": gamma}


def goes_on(posterior: Posterior, tuning: Tuning, last: Round) -> Array:
    """Whether warm-up goes on after the `last` round."""
    again, _ = posterior.variance.review(*last, tuning.stiffness)
    return (last.number < 0) | again & (last.number < _MOST_ROUNDS)


def adapt(posterior: Posterior, tuning: Tuning, last: Round, position: dict[str, Array]) -> Tuning:
    """The tuning after the `last` round."""
    variance, first = posterior.variance, last.number < 0
    again, (_, stiffness) = (
        goes_on(posterior, tuning, last),
        variance.review(*last, tuning.stiffness),
    )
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
    return tuning._replace(information=information, tempered_share=share, stretches=stretches)
