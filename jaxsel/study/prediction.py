"""How well a replicate's coefficients predict its test sample."""

from dataclasses import dataclass
from functools import lru_cache

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsel.backend import own_settings
from jaxsel.batch.tasks import in_turns
from jaxsel.models import Data, Model
from jaxsel.models.data import mean, weighted
from jaxsel.models.performance import calibration, linear_predictor
from jaxsel.models.sweep import pick
from jaxsel.simulate import Cohort
from jaxsel.study.scenario import Scenario


@dataclass(frozen=True)
class Validate:
    """Each replicate is a test sample, its people's true predictors, and methods' coefficients.

    Unless `levelled`, the two predictors are compared about their means: sampling by the outcome
    moves an intercept, and some families have none.
    """

    model: Model
    levelled: bool

    @classmethod
    def of(cls, scenario: Scenario, model: Model) -> "Validate":
        """For a method that fits `model`."""
        cohort = isinstance(scenario.design, Cohort) and scenario.null is None
        return cls(model, cohort and model.family.has_intercept)

    def __call__(self, methods: Array, one: tuple[Data, Array, Array]) -> dict[str, Array]:
        data, true, coefs = one
        return in_turns(lambda j, _: (self._measures(data, true, pick(coefs, j)), None), methods)

    def _measures(self, data: Data, true: Array, coef: Array) -> dict[str, Array]:
        predictor = linear_predictor(data, self.model, coef)
        gap = predictor - true
        if not self.levelled:
            groups = jnp.zeros(len(gap), int) if data.strata is None else data.strata
            rows = weighted(jnp.stack([gap, jnp.ones_like(gap)]), data.weights)
            totals = jax.ops.segment_sum(rows.T, groups, len(gap))[groups]
            gap -= jnp.where(totals[:, 1] > 0, totals[:, 0] / totals[:, 1], 0.0)
        return {
            **self.model.family.measures(predictor, data),
            **calibration(data, self.model, predictor),
            "predictor_error": mean(gap**2, data),
        }


def test_measures(scenario: Scenario) -> list[str]:
    """The names of what `Validate` gives in a scenario."""
    return [] if scenario.test is None else _names(scenario.model)


@lru_cache(maxsize=64)
def _names(model: Model) -> list[str]:
    numbers, labels = np.ones(4), np.zeros(4, np.int32)
    data = Data(None, numbers, numbers, labels if model.family.takes("strata") else None)
    with own_settings():
        own = jax.eval_shape(model.family.measures, numbers, data)
    intercept = ["calibration_intercept"] * model.family.has_intercept
    return [*own, "calibration_slope", *intercept, "predictor_error"]
