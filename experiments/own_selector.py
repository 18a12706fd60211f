"""A selector written in JAX, and scikit-learn's lasso, beside a built-in method.

python -m experiments.own_selector
"""

import jax.numpy as jnp
import numpy as np
from jax import Array
from sklearn.linear_model import LassoLarsIC

import jaxsel
from jaxsel.models import Data


def most_correlated(key: Array, data: Data, count: Array) -> Array:
    """Keep the `count` columns that are most correlated with the outcome. Compiled and batched."""
    strength = jnp.abs(jnp.corrcoef(data.y[None], data.x.T)[0, 1:])
    return strength >= jnp.sort(strength)[-count]


def lasso(rng: np.random.Generator, data: Data, criterion: str) -> np.ndarray:
    """Plain Python, called for each replicate. Coefficients that are not zero are selected."""
    return LassoLarsIC(criterion).fit(data.x, data.y).coef_


STUDY = jaxsel.Study(
    name="own-selector",
    replicates=200,
    scenarios=[
        {
            "name": "linear",
            "covariates": {"x": {"count": 8}},
            "correlations": [{"between": ["x"], "ar1": 0.5}],
            "effects": {"x1": 1.0, "x5": 0.5},
            "outcome": {"distribution": "normal"},
            "sample": {"size": 100},
        }
    ],
    methods=[
        {"method": jaxsel.JaxSelector(most_correlated), "label": "top", "grid": {"count": [2, 4]}},
        {"method": jaxsel.PythonSelector(lasso, {"criterion": "bic"}), "label": "lasso"},
        jaxsel.Backward(),
    ],
)

if __name__ == "__main__":
    print(jaxsel.run(STUDY))
