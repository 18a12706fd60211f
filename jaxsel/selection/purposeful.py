"""Purposeful selection."""

from enum import IntEnum
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxsel.models import Fit, Problem, Terms, term_tests
from jaxsel.models.dispersion import Test
from jaxsel.models.neighbours import included_in
from jaxsel.pytrees import Values, record, static
from jaxsel.selection.driver import (
    Move,
    Rule,
    Step,
    Stop,
    actions,
    first_of,
    held_in,
    watched_changes,
)


class _Phase(IntEnum):
    SCREEN = 0
    REDUCE = 1
    READMIT = 2
    REDUCE_AGAIN = 3


class _Memory(NamedTuple):
    phase: Array
    waiting: Array  # (T,) terms that have not yet been admitted
    open: Array  # (T,) terms that may still leave


@record
class PurposefulRule(Rule):
    """Hosmer and Lemeshow's purposeful selection: screen, reduce, readmit, reduce."""

    offered: Values
    alpha_screen: Values
    alpha_stay: Values
    max_change: Values
    alpha_readmit: Values
    test: Test = static()

    def max_steps(self, count: int) -> int:
        return 2 * count + len(_Phase)

    def start(self, problem: Problem, terms: Terms) -> tuple[Array, _Memory]:
        waiting = self.offered & ~terms.forced
        return terms.forced, _Memory(jnp.int32(_Phase.SCREEN), waiting, jnp.zeros_like(waiting))

    def move(self, problem: Problem, terms: Terms, fit: Fit, memory: _Memory) -> Move:
        screening = memory.phase == _Phase.SCREEN
        admitting = screening | (memory.phase == _Phase.READMIT)
        inside = included_in(problem, terms, fit.columns)
        outside = admitting & memory.waiting
        leaving = ~admitting & memory.open & inside & ~held_in(terms, inside)
        log_stay = jnp.log(self.alpha_stay)
        tests = term_tests(problem, terms, fit, outside | leaving, self.test, self.test, log_stay)

        level = jnp.where(screening, self.alpha_screen, self.alpha_readmit)
        passed = outside & (tests.df > 0) & (tests.log_p <= jnp.log(level))
        passed |= self.offered & ~inside & held_in(terms, passed)
        weakest = first_of(tests.log_p, leaving & (tests.log_p > log_stay))
        changes = watched_changes(problem, terms, fit.columns, tests.change / fit.coef)
        confounds = changes.max(axis=1) > self.max_change

        action = actions(
            pass_screen=screening & passed,
            fail_screen=screening & outside & ~passed,
            enter=~screening & passed,
            leave_out=~screening & outside & ~passed,
            keep_confounder=weakest & confounds,
            remove=weakest & ~confounds,
        )
        step = Step.of(action, tests, jnp.where(admitting, jnp.nan, changes))
        phase = memory.phase + ~weakest.any()
        stop = jnp.where(phase > _Phase.REDUCE_AGAIN, Stop.FINISHED, Stop.RUNNING)
        may_leave = jnp.where(admitting, passed, memory.open & ~weakest)
        memory = _Memory(phase, memory.waiting & ~passed, may_leave)
        return Move(passed | (weakest & ~confounds), stop, step, tests.trouble, memory)
