"""The worst that has happened in some fits."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsel.models.sweep import pick
from jaxsel.pytrees import Values, choose
from jaxsel.status import BY_SEVERITY, Status

_SEVERITY = np.argsort(BY_SEVERITY).astype(np.int32)


class Trouble(NamedTuple):
    """A status, and the last step (k,) of the fit that had it."""

    status: Array
    step: Array

    @classmethod
    def worst(cls, statuses: Array, steps: Array) -> "Trouble":
        """The gravest among several fits."""
        which = jnp.take(_SEVERITY, statuses, mode="clip").argmax()
        return cls(pick(statuses, which), pick(steps, which))

    def worse(self, other: "Trouble") -> "Trouble":
        """The graver of the two, or this one if they are equal."""
        return choose(pick(_SEVERITY, other.status) > pick(_SEVERITY, self.status), other, self)

    def also(self, condition: Values, status: Values) -> "Trouble":
        """With `status` too, if `condition` holds."""
        return self.worse(self._replace(status=jnp.int32(jnp.where(condition, status, Status.OK))))
