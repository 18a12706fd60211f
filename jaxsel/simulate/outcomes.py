"""Outcomes, given each person's linear predictor. Each belongs to the family that it suits."""

from collections.abc import Callable

from jax import Array

from jaxsel.models.families.cox import Weibull
from jaxsel.models.families.linear import Gaussian
from jaxsel.models.families.logistic import Bernoulli
from jaxsel.models.families.poisson import Counts

#: A pytree that takes a key and the predictor, and draws `y` (n,) and any time observed.
Outcome = Callable[..., tuple[Array, Array | None]]

__all__ = ["Bernoulli", "Counts", "Gaussian", "Outcome", "Weibull"]
