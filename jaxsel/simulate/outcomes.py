"""Outcomes, given each person's linear predictor. Each belongs to the family that it suits."""

from collections.abc import Callable

from jaxsel.models.families.cox import Weibull
from jaxsel.models.families.linear import Gaussian
from jaxsel.models.families.logistic import Bernoulli
from jaxsel.models.families.poisson import Counts

#: A pytree that takes a key and the predictor, and draws `y` (n,) and any time observed.
#: A third result is a dictionary with `entry` or `offset`.
Outcome = Callable[..., tuple]

__all__ = ["Bernoulli", "Counts", "Gaussian", "Outcome", "Weibull"]
