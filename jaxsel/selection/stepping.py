"""The rule behind backward, forward, stepwise and univariable selection, ABE and the interval rule.

They differ in where they start, whether terms may enter or leave, their tests and the veto. All of
that is data here, so that they can share one compiled program.
"""

from dataclasses import replace
from typing import Literal, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsel.models import Fit, Model, Problem, Terms, term_tests
from jaxsel.models.dispersion import Test
from jaxsel.models.neighbours import included_in
from jaxsel.models.significance import OneOf, resolve_test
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
    ending: Array  # why the search ends at the next fit, or RUNNING
    scale: Array  # (k,) what turns a coefficient's change into a standardised one


@record
class Stepping(Rule):
    """Remove the weakest term that fails to stay; if there is none, enter the best that passes.

    A field that is None has its part left out of the program.
    """

    offered: Values  # (T,) candidates and forced terms
    start_full: Values
    may_enter: Values
    may_remove: Values
    hierarchy: Values
    enter_test: OneOf
    remove_test: OneOf
    alpha_enter: Values
    alpha_stay: Values
    tau: Values  # ABE's threshold; infinite for no veto
    watched: Values  # (T,) the terms whose coefficients the veto protects
    holds_parts: Values  # (T,) the interactions whose parts pass the screen with them
    price: Values = None  # (2,) of a coefficient, and that again times log n; zeros for p-values
    exact_change: Values = None
    together: Values = None  # all terms that pass enter at once, which ends the search
    screen_alpha: Values = None  # of a last test, in which terms are hidden; or NaN for none
    turns: int | None = static(default=None)  # the most, if that does not depend on the terms

    def general(self, model: Model) -> "Stepping":
        """The same search, in the one program that does them all."""
        tests: tuple[Test, ...] = model.family.dispersion.tests
        if model.wald_only or model.firth:
            tests = ("score", "wald", resolve_test(model, None))
        off = {
            "price": np.zeros(2),
            "exact_change": np.False_,
            "together": np.False_,
            "screen_alpha": np.float64(np.nan),
        }
        return replace(
            self,
            enter_test=OneOf.of(self.enter_test, tests),
            remove_test=OneOf.of(self.remove_test, tests),
            turns=None,
            **{name: value for name, value in off.items() if getattr(self, name) is None},
        )

    def max_steps(self, count: int) -> int:
        return self.turns or 4 * count + 5

    def start(self, problem: Problem, terms: Terms) -> tuple[Array, _Memory]:
        included = jnp.where(self.start_full, self.offered, terms.forced)
        scale = problem.scale / problem.model.family.dispersion.outcome_units(problem.data)[1]
        seen = jnp.tile(included, (self.max_steps(len(included)), 1))
        # With nothing to move, the first fit is the last.
        ending = jnp.where(self.may_enter | self.may_remove, Stop.RUNNING, Stop.FINISHED)
        return included, _Memory(seen, jnp.int32(0), ending.astype(jnp.int32), scale)

    def move(self, problem: Problem, terms: Terms, fit: Fit, memory: _Memory) -> Move:
        inside, going = included_in(problem, terms, fit.columns), memory.ending == Stop.RUNNING
        outside, free = self.offered & ~inside, inside & ~terms.forced
        lacks_part = (terms.parts & outside).any(axis=1)
        leaving = going & self.may_remove & free & ~(self.hierarchy & held_in(terms, inside))
        entering = going & self.may_enter & outside & ~(self.hierarchy & lacks_part)
        if self.together is not None:
            entering &= ~(self.together & terms.forced)
        remove_test, screened, screens = self.remove_test, jnp.zeros_like(free), jnp.array(False)
        if self.screen_alpha is not None:
            screens = ~jnp.isnan(self.screen_alpha)
            remove_test = remove_test.unless(~going, resolve_test(problem.model, None))
            screened = ~going & screens & free

        price = 0.0 if self.price is None else self.price[0] + self.price[1] * jnp.log(problem.size)
        to_enter, to_stay = (
            jnp.where(price > 0, 0.0, -jnp.log(a)) for a in (self.alpha_enter, self.alpha_stay)
        )

        def contenders(least: Array, most: Array, df: Array) -> Array:
            """The terms that could be the best to enter or, but for a veto, the weakest."""
            least, most = least - price * df, most - price * df
            best = jnp.where(entering & (df > 0), least, 0.0).max(initial=0.0)
            weakest = jnp.where(leaving & (df > 0) & jnp.isinf(self.tau), most, 0.0).min(
                initial=0.0
            )
            return jnp.where(inside, least <= weakest, most >= best)

        tests = term_tests(
            problem,
            terms,
            fit,
            leaving | entering | screened,
            self.enter_test,
            remove_test,
            None if self.exact_change is None else self._exact_above(going),
            None if self.price is None else (going & (price > 0), contenders),
        )
        evidence = jnp.where(price > 0, tests.statistic - price * tests.df, -tests.log_p)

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
        ending = jnp.select(
            [~going, remove.any(), ~self.may_enter, enter.any()],
            [
                memory.ending,
                jnp.where(repeats, Stop.MODEL_REPEATED, Stop.RUNNING),
                Stop.NONE_TO_REMOVE,
                jnp.where(repeats, Stop.ENTRY_WOULD_REPEAT, Stop.RUNNING),
            ],
            jnp.where(outside.any(), Stop.NONE_TO_ENTER, Stop.ALL_ENTERED),
        )
        enter, hidden = enter & ~repeats, None
        left_out = jnp.zeros_like(free)
        if self.together is not None:
            enter = jnp.where(self.together, strong | entering & held_in(terms, strong), enter)
            left_out = self.together & entering & ~enter
            ending = jnp.where(self.together, Stop.FINISHED, ending)
        if self.screen_alpha is not None:
            hidden = screened & ~(tests.log_p < jnp.log(self.screen_alpha))
            hidden &= ~held_in(terms, inside & ~hidden & self.holds_parts)
            left_out |= hidden

        action = actions(remove=remove, enter=enter, keep_confounder=examined, leave_out=left_out)
        step = Step.of(action, tests, jnp.where(jnp.isinf(self.tau), jnp.nan, changes))
        stop = jnp.where((remove | enter).any() | going & screens, Stop.RUNNING, ending)
        memory = _Memory(seen, memory.taken + 1, ending.astype(jnp.int32), memory.scale)
        return Move(remove | enter, stop, step, tests.trouble, memory, hidden)

    def _exact_above(self, going: Array) -> Array:
        return jnp.where(self.exact_change & going, jnp.log(self.alpha_stay), jnp.nan)
