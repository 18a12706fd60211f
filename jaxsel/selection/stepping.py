"""The rule behind backward, forward and stepwise selection, ABE and the interval rule.

They differ in where they start, whether terms may enter or leave, and the veto. All of that is
data here, so they share one compiled program as long as they use the same tests.
"""

from typing import Literal, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxsel.models import Fit, Problem, Terms, TermTests, term_tests
from jaxsel.models.dispersion import Test
from jaxsel.models.neighbours import included_in
from jaxsel.models.significance import removal_tests
from jaxsel.models.trouble import Trouble
from jaxsel.pytrees import Values, put, record, static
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

Criterion = Literal["p_value", "aic", "bic"]


class _Memory(NamedTuple):
    seen: Array  # (steps, T) the models so far; unused rows repeat the first
    taken: Array
    repeated: Array  # whether the last removal led back to one of them
    scale: Array  # (k,) what turns a coefficient's change into a standardised one


@record
class Stepping(Rule):
    """Remove the weakest term that fails to stay; if there is none, enter the best that passes."""

    offered: Values  # (T,) candidates and forced terms
    start_full: Values
    may_enter: Values
    may_remove: Values
    alpha_enter: Values
    alpha_stay: Values
    hierarchy: Values
    tau: Values  # ABE's threshold; infinite for no veto
    watched: Values  # (T,) the terms whose coefficients the veto protects
    screen_alpha: Values
    holds_parts: Values  # (T,) the interactions whose parts pass the screen with them
    criterion: Criterion = static()
    enter_test: Test = static()
    remove_test: Test = static()
    screen_test: Test | None = static()
    exact_change: bool = static()

    def max_steps(self, count: int) -> int:
        return 4 * count + 4

    def start(self, problem: Problem, terms: Terms) -> tuple[Array, _Memory]:
        included = jnp.where(self.start_full, self.offered, terms.forced)
        scale = problem.scale / problem.model.family.dispersion.outcome_units(problem.data)[1]
        seen = jnp.tile(included, (self.max_steps(len(included)), 1))
        memory = _Memory(seen, jnp.int32(0), jnp.array(False), scale)
        return included, memory

    def move(self, problem: Problem, terms: Terms, fit: Fit, memory: _Memory) -> Move:
        inside = included_in(problem, terms, fit.columns)
        outside = self.offered & ~inside
        lacks_part = (terms.parts & outside).any(axis=1)
        leaving = self.may_remove & inside & ~terms.forced
        leaving &= ~(self.hierarchy & held_in(terms, inside)) & ~memory.repeated
        entering = self.may_enter & outside & ~(self.hierarchy & lacks_part) & ~memory.repeated
        tests = term_tests(
            problem,
            terms,
            fit,
            leaving | entering,
            self.enter_test,
            self.remove_test,
            self.exact_change,
            jnp.log(self.alpha_stay),
        )
        evidence, to_enter, to_stay = self._evidence(problem, tests)

        weak = leaving & (tests.df > 0) & (evidence < to_stay)
        watched = fit.columns & problem.with_intercept(self.watched[terms.of_column], False)
        changes = watched_changes(problem, terms, watched, tests.change * memory.scale)
        limit = problem.model.family.dispersion.standardised_change(self.tau)
        vetoed = weak & (changes.max(axis=1) >= limit) & (changes.max(axis=1) > 0)
        remove = first_of(-evidence, weak & ~vetoed)
        examined = vetoed & (evidence <= jnp.where(remove, evidence, jnp.inf).min())

        strong = entering & (tests.df > 0) & (evidence >= to_enter) & ~remove.any()
        enter = first_of(evidence, strong)
        seen = put(memory.seen, memory.taken, inside)
        repeats = (seen == inside ^ remove ^ enter).all(axis=1).any()
        stop = jnp.select(
            [memory.repeated, remove.any(), ~self.may_enter, enter.any() & repeats, enter.any()],
            [
                Stop.MODEL_REPEATED,
                Stop.RUNNING,
                jnp.where(self.may_remove, Stop.NONE_TO_REMOVE, Stop.FINISHED),
                Stop.ENTRY_WOULD_REPEAT,
                Stop.RUNNING,
            ],
            jnp.where(outside.any(), Stop.NONE_TO_ENTER, Stop.ALL_ENTERED),
        )
        enter &= ~repeats
        action = actions(remove=remove, enter=enter, keep_confounder=examined)
        step = Step.of(action, tests, jnp.where(jnp.isinf(self.tau), jnp.nan, changes))
        memory = _Memory(seen, memory.taken + 1, remove.any() & repeats, memory.scale)
        return Move(remove | enter, stop, step, tests.trouble, memory)

    def screen(self, problem: Problem, terms: Terms, fit: Fit) -> tuple[Step, Trouble] | None:
        if self.screen_test is None:
            return None
        inside = included_in(problem, terms, fit.columns)
        free = inside & ~terms.forced
        tests = removal_tests(problem, terms, fit, free, self.screen_test)
        fails = free & ~(tests.log_p < jnp.log(self.screen_alpha))
        fails &= ~held_in(terms, inside & ~fails & self.holds_parts)
        return Step.of(actions(leave_out=fails), tests), tests.trouble

    def _evidence(self, problem: Problem, tests: TermTests) -> tuple[Array, Values, Values]:
        """The evidence for each term, and how much it needs to enter and to stay."""
        if self.criterion == "p_value":
            return -tests.log_p, -jnp.log(self.alpha_enter), -jnp.log(self.alpha_stay)
        price = 2.0 if self.criterion == "aic" else jnp.log(problem.size)
        return tests.statistic - price * tests.df, 0.0, 0.0
