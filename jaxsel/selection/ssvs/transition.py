"""The exact SSVS transition.

A proposal updates the indicators and draws new coefficients, reversibly for the posterior that
the Gaussian surrogate would give. It is accepted on the change in exact minus surrogate
log-likelihood, so the chain has the exact posterior whatever the surrogate is.

Where the surrogate is poor, it is given the power `trust` and the rest of `stiffness` goes to a
pseudo-observation, normal about the current coefficients. Given that, the proposal is as
Gaussian as before and uses the same tableau, but it stays near the last draw. With no trust it is
a random walk that owes nothing to the surrogate's shape, which is what heavy tails need.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsel.backend import for_one_core, joined
from jaxsel.selection.ssvs import indicators
from jaxsel.selection.ssvs.indicators import Indicators, Moves
from jaxsel.selection.ssvs.noise import Noise, draw, uniforms
from jaxsel.selection.ssvs.posterior import Posterior
from jaxsel.selection.ssvs.stretch import stretched
from jaxsel.selection.ssvs.surrogate import Tuning, factorise

_PAIR_SHARE = 0.25  # of the scans, when some terms are close


class SSVSState(NamedTuple):
    """The state of all chains, which run along the first axis."""

    z: dict[str, Array]  # "coef" (chains, k), of the centred design, and "gamma" (chains, T)
    log_likelihood: Array
    tableau: Array
    accepted: Array  # (2, chains) whether the last proposal counts for tuning, and was also taken
    stream: Array  # of random numbers
    ready: Array  # false until a step has found the log-likelihoods and the tableaux


class Transition:
    """Moves many chains together, so that their likelihoods are one matrix product."""

    def __init__(self, posterior: Posterior, tuning: Tuning) -> None:
        self.posterior = posterior
        self.surrogate = factorise(posterior, tuning)

    def start(self, stream: Array, position: dict[str, Array]) -> SSVSState:
        """Chains at `position`. Their first step only makes them ready, by the code of any other
        step, which is then compiled once."""
        chains = len(position["coef"])
        tableau = jnp.tile(self.surrogate.precision, (chains, 1, 1))
        accepted = jnp.zeros((2, chains), bool)
        return SSVSState(position, jnp.zeros(chains), tableau, accepted, stream, jnp.array(False))

    def step(self, state: SSVSState) -> SSVSState:
        """One Metropolis-Hastings step of every chain, and the tuning's stretches."""
        posterior, surrogate, tuning = self.posterior, self.surrogate, self.surrogate.tuning
        coef, gamma, variance = state.z["coef"], state.z["gamma"], posterior.variance
        stream, noise = draw(state.stream, len(coef), coef.shape[1], gamma.shape[1])

        local = (tuning.stiffness != 1) | (tuning.tempered_share > 0)
        wanted = variance.trust(
            *noise.trust, state.log_likelihood, tuning.tempered_share, tuning.error_precision
        )
        wanted = jnp.where(local, wanted, 1.0)
        trust = jnp.minimum(wanted, tuning.stiffness)
        of_pseudo, of_increments, of_bases = noise.normals @ surrogate.roots
        linear = surrogate.localised(coef, trust[:, None], of_pseudo)
        pull = surrogate.increment_linear(linear)
        shaken = pull + of_increments
        flipped, tableau, increment = joined(lambda: self._scan(state, noise, pull, shaken))
        proposal = jnp.where(state.ready, surrogate.coef(linear, increment, of_bases), coef)

        log_likelihood = jax.vmap(posterior.log_likelihood)(proposal)
        gain, tuned = variance.gain(
            state.log_likelihood, log_likelihood, local, wanted, tuning.error_precision
        )
        accept = self.accepts(gain - trust * tuning.gain(coef, proposal), noise.threshold)

        def keep(new: Array, old: Array) -> Array:
            return jnp.where((accept | ~state.ready).reshape(-1, *[1] * (new.ndim - 1)), new, old)

        state = SSVSState(
            {"coef": keep(proposal, coef), "gamma": keep(flipped, gamma)},
            keep(log_likelihood, state.log_likelihood),
            keep(tableau, state.tableau),
            jnp.stack([tuned, accept & tuned]),
            stream,
            jnp.array(True),
        )
        if not variance.stretches:
            return state
        return lax.fori_loop(0, tuning.stretches, lambda _, now: self._stretch(now), state)

    def accepts(self, log_ratio: Array, uniform: Array) -> Array:
        """The Metropolis-Hastings decision of each chain."""
        return uniform < jnp.exp(log_ratio)

    def _stretch(self, state: SSVSState) -> SSVSState:
        """A Metropolis-Hastings step of the size of the effects."""
        coef, gamma = state.z["coef"], state.z["gamma"]
        stream, (lot, threshold) = uniforms(state.stream, 2, len(coef))
        propose = partial(stretched, self.posterior, self.surrogate.tuning)
        proposal, log_ratio = jax.vmap(propose)(coef, gamma, lot)
        log_likelihood = jax.vmap(self.posterior.log_likelihood)(proposal)
        accept = self.accepts(log_ratio + log_likelihood - state.log_likelihood, threshold)
        return state._replace(
            z={"coef": jnp.where(accept[:, None], proposal, coef), "gamma": gamma},
            log_likelihood=jnp.where(accept, log_likelihood, state.log_likelihood),
            stream=stream,
        )

    def _scan(
        self, state: SSVSState, noise: Noise, pull: Array, shaken: Array
    ) -> tuple[Array, Array, Array]:
        """New indicators for the increments' linear term `pull`, their tableaux, and increments
        drawn by that term with its noise, `shaken`."""
        posterior, surrogate = self.posterior, self.surrogate
        free, gamma = posterior.indicators.free, state.z["gamma"]
        # Flipping a term with one of its close terms swaps, adds or drops them.
        ranks = surrogate.close_ranks
        close = ranks[:, -1] > 0
        paired = close & state.ready & (noise.lots[0] < _PAIR_SHARE)
        partners = (ranks <= noise.partners[:, None] * ranks[:, -1:]).sum(axis=1, dtype=jnp.int32)
        moves = Moves(paired, partners * close, noise.lots[1] < 0.5)
        # Chains that are not ready start with no free term in, and must flip just their own.
        bars = jnp.where(state.ready, indicators.bars(noise.scan), jnp.where(gamma, -1.0, jnp.inf))
        gamma &= state.ready | ~free

        def one(chain: tuple[Array, ...]) -> tuple[Array, Array, Array]:
            gamma, tableau, bar, pull, shaken = chain
            border = indicators.border_of(tableau, indicators.swept_columns(posterior, gamma), pull)
            now = Indicators(gamma, tableau, border)
            gamma, tableau, _ = indicators.scan(posterior, surrogate, moves, now, bar)
            swept = indicators.swept_columns(posterior, gamma)
            return gamma, tableau, swept * indicators.border_of(tableau, swept, shaken)

        # In turn, a chain's tableau stays in the cache, and none waits for another's flips.
        chains = gamma, state.tableau, bars, pull, shaken
        return lax.map(one, chains) if for_one_core.value else jax.vmap(one)(chains)
