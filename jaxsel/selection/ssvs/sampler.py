"""Run the SSVS kernel on one data set: adapt, freeze, then sample until the errors are small."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsel.models import Estimates, Inference, Problem, Terms
from jaxsel.passes import DONE, in_passes, unless_known
from jaxsel.pytrees import Values, blank, put, record, static
from jaxsel.selection.base import Selection
from jaxsel.selection.ssvs.diagnostics import Diagnostics, Sums, diagnose
from jaxsel.selection.ssvs.draws import Draws
from jaxsel.selection.ssvs.noise import CHAINS, seed
from jaxsel.selection.ssvs.posterior import Posterior, SpikeAndSlab
from jaxsel.selection.ssvs.surrogate import Tuning
from jaxsel.selection.ssvs.transition import Transition
from jaxsel.selection.ssvs.warmup import Mode, Round, adapt, first_position, goes_on
from jaxsel.status import Status

_PASS = 16  # steps between updates of the sums and the draws, and in one round of warm-up
_FIRST_ROUND = 8
_SD_ERROR = 0.03
_POLISH_LENGTH = 4096
_POLISH_WORK = 2e9  # draws times cells of the design: a few seconds


class _Run(NamedTuple):
    stream: Array
    position: dict[str, Array]
    tuning: Tuning
    last: Round
    warming: Array
    sums: Sums
    result: Diagnostics
    draws: Draws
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
    kernel: type[Transition] = static(default=Transition)

    def __call__(self, key: Array, problem: Problem, terms: Terms) -> Selection:
        return self.along(key, problem, terms, None)[0]

    def empty_trail(self, problem: Problem, terms: Terms) -> Mode:
        """See `Sharing`."""
        return Mode.unknown(problem)

    def along(
        self, key: Array, problem: Problem, terms: Terms, trail: Mode | None
    ) -> tuple[Selection, Mode]:
        """See `Sharing`."""
        posterior = self.prior.posterior(problem, terms)
        mode = Mode.of(posterior, trail)
        position = first_position(posterior, mode.fit)
        origin = posterior.reported(position["coef"][0])  # sums about it lose no digits
        zero, unknown, square = jnp.zeros(()), jnp.zeros(CHAINS), jnp.zeros((len(origin),) * 2)
        totals = jnp.zeros((2, CHAINS, len(origin) + len(terms.forced)))
        nothing = Sums(jnp.int32(0), totals, totals)
        room = blank((position["coef"], position["gamma"]), self.capacity)
        run = _Run(
            seed(key),
            position,
            Tuning(origin, origin, square, zero, zero, zero, jnp.int32(0)),
            Round(jnp.int32(-1), jnp.ones(()), unknown, unknown),
            jnp.array(True),
            nothing,
            Diagnostics(*[totals[0, 0]] * len(Diagnostics._fields)),
            Draws(*room, jnp.int32(0), jnp.int32(1)),
            problem.status != Status.OK,
        )
        run = in_passes(
            lambda run: jnp.where(run.done, DONE, self._plan(posterior, run)[2]),
            lambda run: self._stage(posterior, origin, run),
            run,
        )
        return self._report(posterior, origin, run), mode

    def _plan(self, posterior: Posterior, run: _Run) -> tuple[Array, Array, Array]:
        """Whether the next stage is warm-up, the length of a half chain after it, and its steps."""
        warming, past = run.warming & goes_on(posterior, run.tuning, run.last), 2 * run.sums.length
        half = jnp.where(warming, 0, jnp.maximum(past, self.shortest))
        steps = jnp.select([run.last.number < 0, warming], [_FIRST_ROUND, _PASS], 2 * half - past)
        return warming, half, steps

    def _stage(self, posterior: Posterior, origin: Array, run: _Run) -> _Run:
        """One round of warm-up, or as many draws again as have been kept so far."""
        warming, half, length = self._plan(posterior, run)
        adapted = partial(adapt, posterior, run.tuning, run.last, run.position)
        tuning = unless_known(run.warming, adapted, run.tuning)
        kernel, past = self.kernel(posterior, tuning), 2 * run.sums.length
        reporter = posterior.reported(jnp.eye(len(origin)))

        def step(slot: Array, carry: tuple) -> tuple:
            state, block, counts, before = carry
            moved = kernel.step(state)
            # The start is no draw from the posterior, so the very first proposal is always taken.
            first = ~state.ready & (run.last.number < 0)
            before = jnp.where(state.ready, before, moved.log_likelihood)
            moved = moved._replace(log_likelihood=jnp.where(first, -jnp.inf, moved.log_likelihood))
            block = put(block, jnp.maximum(slot, 0), moved.z)
            return moved, block, counts + (moved.accepted & (slot > 0)), before

        def one_pass(number: Array, carry: tuple) -> tuple:
            sums, draws, chains = carry
            steps = jnp.minimum(length - number * _PASS, _PASS)
            chains = lax.fori_loop(jnp.where(number == 0, -1, 0), steps, step, chains)
            coef, gamma = chains[1]["coef"] @ reporter, chains[1]["gamma"]
            index = past + number * _PASS + jnp.arange(_PASS)
            kept = index < 2 * half
            sums = sums.extended(index, kept, jnp.concatenate([coef - origin, gamma], axis=2))
            return sums, draws.extended(index, kept, coef, gamma), chains

        state = kernel.start(run.stream, run.position)
        chains = state, blank(state.z, _PASS), jnp.zeros((2, CHAINS)), state.log_likelihood
        carry = run.sums.doubled(half), run.draws.with_room(2 * half), chains
        sums, draws, (state, _, counts, before) = lax.fori_loop(
            0, -(-length // _PASS), one_pass, carry
        )
        rate = counts[1].sum() / counts[0].sum()

        result = diagnose(sums, jnp.arange(sums.values.shape[2]) >= len(origin))
        rough = (result.sd_error[: len(origin)] > _SD_ERROR).any()
        rows = posterior.problem.design.shape[1]
        work = 4 * CHAINS * half.astype(float) * posterior.used.sum() * rows
        polish = self.polish & rough & (work <= _POLISH_WORK) & (half < _POLISH_LENGTH)
        settled = self._settled(posterior, result) & ~polish
        done = ~warming & (settled | (2 * half > self.longest)) | jnp.isnan(rate)
        last = Round(run.last.number + 1, rate, before, state.log_likelihood)
        return _Run(state.stream, state.z, tuning, last, warming, sums, result, draws, done)

    def _settled(self, posterior: Posterior, result: Diagnostics) -> Array:
        errors = result.mcse[len(posterior.used) :]
        return (errors < self.mcse).all() & (result.rhat < self.rhat).all()

    def _report(self, posterior: Posterior, origin: Array, run: _Run) -> Selection:
        problem, result, width = posterior.problem, run.result, len(origin)
        status = jnp.select(
            [
                problem.status != Status.OK,
                ~jnp.isfinite(result.mean).all() | (run.last.rate == 0),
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
            "acceptance": run.last.rate,
            "draws": 2 * CHAINS * run.sums.length,
        }
        limits = None if problem.level is None else run.draws.limits(problem.level, coef, se)
        estimates = Estimates.without_errors(problem, coef, status)._replace(
            se=se, inference=jnp.int32(Inference.POSTERIOR), limits=limits
        )
        return Selection(inclusion >= 0.5, estimates, summary, run.draws)
