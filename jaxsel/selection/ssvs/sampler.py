"""Run the SSVS kernel on one data set: adapt, freeze, then sample until the errors are small."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from numpyro.infer import MCMC

from jaxsel.backend import joined
from jaxsel.models import Estimates, Inference, Problem, Terms
from jaxsel.pytrees import Values, blank, record, static
from jaxsel.selection.base import Selection
from jaxsel.selection.ssvs.diagnostics import Diagnostics, Sums, diagnose
from jaxsel.selection.ssvs.draws import Draws
from jaxsel.selection.ssvs.kernel import SSVSKernel, SSVSState
from jaxsel.selection.ssvs.noise import CHAINS
from jaxsel.selection.ssvs.posterior import Posterior, SpikeAndSlab
from jaxsel.selection.ssvs.surrogate import Tuning
from jaxsel.selection.ssvs.warmup import adapt, first_state
from jaxsel.status import Status

_PASS = 16  # steps in one call of NumPyro's MCMC, and in one round of warm-up
_SD_ERROR = 0.03
_POLISH_LENGTH = 4096
_POLISH_WORK = 2e9  # draws times cells of the design: a few seconds


class _Run(NamedTuple):
    key: Array
    position: dict[str, Array]
    tuning: Tuning
    round: Array
    warming: Array
    halves: tuple[Sums, Sums]
    draws: Draws
    acceptance: Array
    done: Array


@record
class Sampler:
    """The SSVS selector. Lengths count the draws of one half of one chain."""

    prior: SpikeAndSlab
    shortest: Values
    longest: Values
    mcse: Values
    rhat: Values
    polish: Values  # go on, while that is cheap, until the posterior SDs are precise too
    capacity: int = static()  # the draws of each chain that the history has room for; even
    kernel: type[SSVSKernel] = static(default=SSVSKernel)

    def __call__(self, key: Array, problem: Problem, terms: Terms) -> Selection:
        posterior = self.prior.posterior(problem, terms)
        position, tuning = first_state(posterior)
        origin = posterior.reported(tuning.centre)  # sums about it lose no digits
        totals = jnp.zeros((CHAINS, len(origin) + len(terms.forced)))
        nothing = Sums(jnp.int32(0), totals, totals)
        room = blank((position["coef"], position["gamma"]), self.capacity)
        run = _Run(
            key,
            position,
            tuning,
            jnp.int32(0),
            jnp.array(True),
            (nothing, nothing),
            Draws(*room, jnp.int32(0), jnp.int32(1)),
            jnp.zeros(()),
            problem.status != Status.OK,
        )
        run = lax.while_loop(
            lambda run: ~run.done, lambda run: self._stage(posterior, origin, run), run
        )
        return self._report(posterior, origin, run)

    def _stage(self, posterior: Posterior, origin: Array, run: _Run) -> _Run:
        """One round of warm-up, or as many draws again as have been kept so far."""
        kernel = self.kernel(posterior, run.tuning)
        state = kernel.init(run.key, 0, run.position, (), {})
        before = state.log_likelihood
        # The start is no draw from the posterior, so the very first proposal is always taken.
        state = state._replace(
            log_likelihood=jnp.where(run.round == 0, -jnp.inf, state.log_likelihood)
        )
        past = jax.tree.map(jnp.add, *run.halves)
        length = jnp.where(run.warming, _PASS, jnp.maximum(past.length, self.shortest))
        full = past.length + length > self.capacity * run.draws.stride
        draws = lax.cond(full & ~run.warming, Draws.thinned, lambda draws: draws, run.draws)

        def one_pass(number: Array, carry: tuple) -> tuple:
            state, sums, draws, accepted = carry
            state, sample, rates = _sample(kernel, state)
            coef = posterior.reported(sample["coef"])
            index = number * _PASS + jnp.arange(_PASS)
            kept = (index < length) & ~run.warming
            values = jnp.concatenate([coef - origin, sample["gamma"]], axis=2) * kept[:, None, None]
            sums = jax.tree.map(
                jnp.add, sums, Sums(kept.sum(dtype=jnp.int32), values.sum(0), (values**2).sum(0))
            )
            draws = draws.extended(past.length + index, kept, coef, sample["gamma"])
            return state, sums, draws, accepted + rates[1:].sum(axis=0)

        carry = state, blank(past), draws, jnp.zeros(2)
        state, sums, draws, accepted = lax.fori_loop(0, -(-length // _PASS), one_pass, carry)
        rate = accepted[1] / accepted[0]

        again, adapted = lax.cond(
            run.warming,
            lambda: adapt(posterior, run.tuning, run.round, rate, before, state),
            lambda: (False, run.tuning),
        )

        result = diagnose(past, sums)
        rough = (result.sd_error[: len(origin)] > _SD_ERROR).any()
        work = 4 * CHAINS * length.astype(float) * posterior.problem.design.size
        polish = self.polish & rough & (work <= _POLISH_WORK) & (length < _POLISH_LENGTH)
        settled = self._settled(posterior, result) & ~polish
        done = (past.length > 0) & (settled | (2 * length > self.longest)) | jnp.isnan(rate)
        halves = (past, sums)
        return _Run(
            state.rng_key, state.z, adapted, run.round + 1, again, halves, draws, rate, done
        )

    def _settled(self, posterior: Posterior, result: Diagnostics) -> Array:
        errors = result.mcse[len(posterior.used) :]
        return (errors < self.mcse).all() & (result.rhat < self.rhat).all()

    def _report(self, posterior: Posterior, origin: Array, run: _Run) -> Selection:
        problem, result, width = posterior.problem, diagnose(*run.halves), len(origin)
        status = jnp.select(
            [
                problem.status != Status.OK,
                ~jnp.isfinite(result.mean).all() | (run.acceptance == 0),
                ~self._settled(posterior, result),
                posterior.aliased.any(),
            ],
            [problem.status, Status.NOT_CONVERGED, Status.POOR_MIXING, Status.ALIASED],
            Status.OK,
        ).astype(jnp.int32)
        usable = problem.model.usable(status)
        result = jax.tree.map(lambda values: jnp.where(usable, values, jnp.nan), result)
        coef = jnp.where(posterior.aliased, jnp.nan, origin + result.mean[:width])
        se = jnp.where(posterior.used, result.sd[:width], jnp.nan)
        inclusion = result.mean[width:]
        summary = {
            "inclusion": inclusion,
            "inclusion_mcse": result.mcse[width:],
            "inclusion_ess": result.ess[width:],
            "inclusion_rhat": result.rhat[width:],
            "coef_mcse": result.mcse[problem.model.intercepts : width],
            "coef_ess": result.ess[problem.model.intercepts : width],
            "coef_rhat": result.rhat[problem.model.intercepts : width],
            "acceptance": run.acceptance,
            "draws": 2 * CHAINS * run.halves[1].length,
        }
        limits = None
        if problem.level is not None:
            shares = jnp.stack([1 - problem.level, 1 + problem.level]) / 2
            reach = 2 * se / jnp.sqrt(shares[0])  # twice what Chebyshev's inequality needs
            limits = joined(lambda: run.draws.quantiles(shares, reach, coef))
            limits = jnp.where(
                se > 0, jnp.pad(limits, ((0, 1), (0, 0)), constant_values=jnp.nan), jnp.nan
            )
        estimates = Estimates.without_errors(problem, coef, status)._replace(
            se=se, inference=jnp.int32(Inference.POSTERIOR), limits=limits
        )
        return Selection(inclusion >= 0.5, estimates, summary, run.draws)


def _sample(kernel: SSVSKernel, state: SSVSState) -> tuple[SSVSState, dict[str, Array], Array]:
    """One pass of NumPyro's MCMC from `state`: the last state, the draws and their acceptance."""
    mcmc = MCMC(kernel, num_warmup=0, num_samples=_PASS, progress_bar=False)
    mcmc.post_warmup_state = state
    mcmc.run(state.rng_key, init_params=state.z)
    return mcmc.last_state, mcmc.get_samples(), mcmc.get_extra_fields()["accepted"]
