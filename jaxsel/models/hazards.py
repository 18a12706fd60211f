"""What the risk sets say about a fitted model: its baseline hazard, and any drift over time."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxsel.models.data import Data, mean, with_offset
from jaxsel.models.performance import linear_predictor
from jaxsel.models.problem import Model, prepare


class Hazards(NamedTuple):
    """k counts the columns, and g is a function of each event's time."""

    centre: Array  # the mean predictor
    steps: Array  # (n,) each row's part of the hazard there
    scores: Array  # (3, k) with each event counted 1, g and g squared times
    information: Array  # (3, k, k) likewise


def hazards(data: Data, model: Model, coef: Array, g: Array) -> Hazards | None:
    """For a family that has risk sets. `g` (n,) must be positive."""
    predictor = linear_predictor(data, model, coef)
    centre, family = mean(with_offset(predictor, data.offset), data.weighed()), model.family
    problem = prepare(data._replace(x=jnp.column_stack([predictor, data.x])), model)
    own, design = problem.design[0] + (problem.centre[0] - centre), problem.design[1:]
    if (steps := family.hazards(problem.outcome, own)) is None:
        return None

    def moments(factor: Array) -> tuple[Array, Array]:
        outcome = family.with_events_scaled(problem.outcome, factor)
        information, _ = family.information(design, outcome, own)
        return design @ family.evaluate(outcome, own)[1], information

    return Hazards(centre, steps, *lax.map(moments, jnp.stack([jnp.ones_like(g), g, g * g])))
