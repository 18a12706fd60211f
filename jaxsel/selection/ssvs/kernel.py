"""The exact SSVS transition, as a NumPyro kernel.

A proposal updates the indicators and draws new coefficients, reversibly for the posterior that
the Gaussian surrogate would give. It is accepted on the change in exact minus surrogate
log-likelihood, so the chain has the exact posterior whatever the surrogate is.

Where the surrogate is poor, it is given the power `trust` and the rest of `stiffness` goes to a
pseudo-observation, normal about the current coefficients. Given that, the proposal is as
Gaussian as before and uses the same tableau, but it stays near the last draw. With no trust it is
a random walk that owes nothing to the surrogate's shape, which is what heavy tails need.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from numpyro.infer.mcmc import MCMCKernel

from jaxsel.backend import joined
from jaxsel.selection.ssvs import indicators
from jaxsel.selection.ssvs.indicators import Indicators
from jaxsel.selection.ssvs.noise import Noise, draw
from jaxsel.selection.ssvs.posterior import Posterior
from jaxsel.selection.ssvs.surrogate import Tuning, factorise

_PAIR_SHARE = 0.25  # of the scans, when some terms are close


class SSVSState(NamedTuple):
    """The state of all chains, which run along the first axis."""

    z: dict[str, Array]  # "coef" (chains, k), of the centred design, and "gamma" (chains, T)
    log_likelihood: Array
    tableau: Array
    accepted: Array  # the shares of chains whose proposals count for tuning, and that took them
    rng_key: Array


class SSVSKernel(MCMCKernel):
    """Run with ``MCMC(kernel, ...).run(key, init_params={"coef": ..., "gamma": ...})``.

    One NumPyro chain carries all the chains of `init_params`, so that their likelihoods are one
    matrix product. `warmup.first_state` makes a start and a tuning.
    """

    sample_field = "z"
    default_fields = ("z", "accepted")

    def __init__(self, posterior: Posterior, tuning: Tuning) -> None:
        self.posterior = posterior
        self.surrogate = factorise(posterior, tuning)

    def init(
        self, rng_key: Array, num_warmup: int, init_params: Any, model_args: Any, model_kwargs: Any
    ) -> SSVSState:
        """Start at `init_params`."""
        tableau = indicators.start(self.posterior, self.surrogate, init_params["gamma"])
        log_likelihood = jax.vmap(self.posterior.log_likelihood)(init_params["coef"])
        return SSVSState(init_params, log_likelihood, tableau, jnp.zeros(2), rng_key)

    def sample(self, state: SSVSState, model_args: Any, model_kwargs: Any) -> SSVSState:
        """One Metropolis-Hastings step of every chain."""
        posterior, surrogate, tuning = self.posterior, self.surrogate, self.surrogate.tuning
        coef, gamma = state.z["coef"], state.z["gamma"]
        (chains, width), count = coef.shape, gamma.shape[1]

        def randomness() -> tuple[Array, Noise]:
            keys = jax.random.split(state.rng_key, 4)
            return keys, draw(keys[1], chains, width, count)

        (next_key, _, local_key, pair_key), noise = joined(randomness)
        backwards, pairs = noise.lots[0] < 0.5, noise.lots[1] < _PAIR_SHARE

        local = (tuning.stiffness != 1) | (tuning.tempered_share > 0)
        wanted, linear = lax.cond(
            local,
            lambda: self._localise(local_key, state),
            lambda: (jnp.ones(chains), jnp.tile(surrogate.linear, (chains, 1))),
        )
        pull = surrogate.increment_linear(linear)
        swept = indicators.swept_columns(posterior, gamma)
        now = Indicators(gamma, state.tableau, indicators.border_of(state.tableau, swept, pull))

        def scan(moves: Array, offered: Array) -> Indicators:
            return indicators.scan(posterior, surrogate, now, moves, offered, backwards, noise.scan)

        now = lax.cond(
            pairs & surrogate.close.any(),
            lambda: scan(self._pairs(pair_key), surrogate.close.any(axis=1)),
            lambda: scan(jnp.arange(count)[:, None], posterior.indicators.free),
        )
        swept = indicators.swept_columns(posterior, now.gamma)
        pull += noise.increments @ surrogate.precision_root
        increment = swept * indicators.border_of(now.tableau, swept, pull)
        proposal = surrogate.coef(linear, increment, noise.bases)

        log_likelihood = jax.vmap(posterior.log_likelihood)(proposal)
        gain, tuned = posterior.variance.gain(
            state.log_likelihood, log_likelihood, local, wanted, tuning.error_precision
        )
        trust = jnp.minimum(wanted, tuning.stiffness)
        expected = trust * (tuning.log_likelihood(proposal) - tuning.log_likelihood(coef))
        accept = self.accepts(gain - expected, noise.threshold)

        def keep(new: Array, old: Array) -> Array:
            return jnp.where(accept.reshape(-1, *[1] * (new.ndim - 1)), new, old)

        return SSVSState(
            {"coef": keep(proposal, coef), "gamma": keep(now.gamma, gamma)},
            keep(log_likelihood, state.log_likelihood),
            keep(now.tableau, state.tableau),
            jnp.stack([tuned, accept & tuned]).mean(axis=1, dtype=float),
            next_key,
        )

    def accepts(self, log_ratio: Array, uniform: Array) -> Array:
        """The Metropolis-Hastings decision of each chain."""
        return uniform < jnp.exp(log_ratio)

    def _localise(self, key: Array, state: SSVSState) -> tuple[Array, Array]:
        """The trust that each chain wants, and its linear term with the pseudo-observation."""
        posterior, surrogate, tuning = self.posterior, self.surrogate, self.surrogate.tuning
        (trust_key, noise_key), coef = jax.random.split(key), state.z["coef"]
        wanted = posterior.variance.trust(
            trust_key, state.log_likelihood, tuning.tempered_share, tuning.error_precision
        )
        trust = jnp.minimum(wanted, tuning.stiffness)[:, None]
        weight = tuning.stiffness - trust
        noise = jax.random.normal(noise_key, coef.shape, float) @ surrogate.information_root
        pseudo = weight * coef @ tuning.information + jnp.sqrt(weight) * noise
        return wanted, trust * surrogate.linear + pseudo

    def _pairs(self, key: Array) -> Array:
        """(T, 2) each term with one of its close terms. Flipping both swaps, adds or drops them."""
        ranks = self.surrogate.close.cumsum(axis=1, dtype=jnp.int32)
        lot = jax.random.uniform(key, (len(ranks), 1), float) * ranks[:, -1:]
        return jnp.stack([jnp.arange(len(ranks)), (ranks > lot).argmax(axis=1)], axis=1)
