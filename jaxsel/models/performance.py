"""How well given coefficients predict a data set."""

from dataclasses import replace

import jax.numpy as jnp
from jax import Array, lax

from jaxsel.models.data import Data
from jaxsel.models.newton import maximise
from jaxsel.models.objective import Objective
from jaxsel.models.problem import Model, prepare
from jaxsel.status import Status


def linear_predictor(data: Data, model: Model, coef: Array) -> Array:
    """(n,) for `coef` (k,). A missing coefficient counts as 0."""
    coef = jnp.nan_to_num(coef)
    return (data.x * coef[model.intercepts :]).sum(axis=1) + coef[: model.intercepts].sum()


def performance(data: Data, model: Model, coef: Array) -> dict[str, Array]:
    """The family's measures of prediction."""
    return model.family.measures(linear_predictor(data, model, coef), data.weighed())


def calibration(data: Data, model: Model, predictor: Array) -> dict[str, Array]:
    """The outcome's slope on `predictor`, and its intercept where that slope is held at 1.

    A family with no intercept has only the slope. A constant predictor has no slope.
    """
    plain = replace(model, intercept=True, firth=False, robust=False, spoilt_by=None, pooled=False)
    problem = prepare(data._replace(x=predictor[:, None]), plain)
    slope = jnp.arange(len(problem.design)) == plain.intercepts

    def fitted(held: Array) -> Array:
        found = maximise(Objective(problem, held=1.0 * held), ~held)
        return jnp.where(found.status == Status.OK, found.coef, jnp.nan)

    coefs = lax.map(fitted, jnp.stack([slope & False, slope][: 1 + plain.intercepts]))
    varies = problem.scale[-1] > 1e-12 * jnp.abs(problem.means[-1])
    measures = {"calibration_slope": jnp.where(varies, coefs[0, -1], jnp.nan)}
    if plain.intercepts:
        measures["calibration_intercept"] = coefs[1, 0] - problem.centre[1]
    return measures
