"""A new estimator, with a measure of its own: the full model, shrunken by Stein's rule."""

import jax.numpy as jnp
from jax import Array

import jaxsel
from jaxsel.models import Data


def stein(key: Array, data: Data) -> jaxsel.Coefficients:
    """Least squares, times the share of its fit that chance does not explain."""
    x, y = data.x - data.x.mean(axis=0), data.y - data.y.mean()
    coef = jnp.linalg.solve(x.T @ x, x.T @ y)
    rows, columns = x.shape
    variance = ((y - x @ coef) ** 2).sum() / (rows - columns + 1)
    return jaxsel.Coefficients(
        coef * jnp.maximum(1 - (columns - 2) * variance / ((x @ coef) ** 2).sum(), 0)
    )


def largest_error(one: jaxsel.Replicate) -> float:
    """Of any coefficient."""
    return max(abs(one.coef[name] - effect) for name, effect in one.effects.items())


STUDY = jaxsel.Study(
    name="new_estimator",
    title="A shrinkage estimator beside selection",
    replicates=500,
    seed=4,
    measures={"largest_error": largest_error},
    scenarios=[
        {
            "name": "drawn effects",
            "covariates": {"x": {"count": 12}},
            "correlations": [{"between": ["x"], "ar1": 0.3}],
            "effects": {"x": {"sd": 0.3, "probability_zero": "$absent"}},
            "outcome": {"distribution": "normal", "errors": {"distribution": "gamma", "shape": 2}},
            "prediction": 2000,
            "grid": {"n": [40, 80, 160, 320], "absent": [0.0, 0.75]},
        }
    ],
    methods=[
        jaxsel.Full(),
        jaxsel.Backward(),
        jaxsel.Lasso(),
        {"method": jaxsel.JaxSelector(stein), "label": "stein"},
    ],
)
