"""The SSVS transition as a NumPyro kernel."""

from typing import Any

from jax import Array
from numpyro.infer.mcmc import MCMCKernel

from jaxsel.selection.ssvs.noise import seed
from jaxsel.selection.ssvs.transition import SSVSState, Transition


class SSVSKernel(Transition, MCMCKernel):
    """Run with ``MCMC(kernel, ...).run(key, init_params={"coef": ..., "gamma": ...})``.

    One NumPyro chain carries all the chains of `init_params`. `warmup.first_state` makes a start
    and a tuning.
    """

    sample_field = "z"
    default_fields = ("z", "accepted")

    def init(
        self, rng_key: Array, num_warmup: int, init_params: Any, model_args: Any, model_kwargs: Any
    ) -> SSVSState:
        """Start at `init_params`."""
        return self.step(self.start(seed(rng_key), init_params))

    def sample(self, state: SSVSState, model_args: Any, model_kwargs: Any) -> SSVSState:
        """One step of every chain."""
        return self.step(state)
