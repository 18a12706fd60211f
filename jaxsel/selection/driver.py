"""The greedy driver: fit, let a rule move terms, and repeat."""

from abc import ABC, abstractmethod
from enum import IntEnum
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxsel.models import Fit, Problem, Terms, TermTests, fit_columns
from jaxsel.models.estimates import estimates
from jaxsel.models.neighbours import columns_of, included_in, toggle
from jaxsel.models.newton import Guess, unfitted
from jaxsel.models.sweep import pick
from jaxsel.models.trouble import Trouble
from jaxsel.passes import DONE, in_passes, unless_known
from jaxsel.pytrees import Values, blank, choose, cropped, put
from jaxsel.selection.base import Selection
from jaxsel.status import Status

_TRAIL_CELLS = 2**21  # of all the tableaux that a trail keeps


class Action(IntEnum):
    """What one step did with a term."""

    NONE = 0
    KEEP_CONFOUNDER = 1
    REMOVE = 2
    ENTER = 3
    LEAVE_OUT = 4
    PASS_SCREEN = 5
    FAIL_SCREEN = 6


class Stop(IntEnum):
    """Why a search ended."""

    RUNNING = 0
    FINISHED = 1
    NONE_TO_REMOVE = 2
    NONE_TO_ENTER = 3
    ALL_ENTERED = 4
    MODEL_REPEATED = 5
    ENTRY_WOULD_REPEAT = 6
    STEP_LIMIT = 7
    FAILED = 8


class Step(NamedTuple):
    """The record of one step. Arrays are (T,), and hold something where `action` does."""

    action: Values
    statistic: Values
    df: Values
    log_p: Values
    change: Values  # the largest change that removal would make in a watched coefficient
    protected: Values  # the design column of that coefficient

    @classmethod
    def of(cls, action: Array, tests: TermTests, changes: Array | None = None) -> "Step":
        """Record `tests`, and the largest of each term's (T, k) `changes`."""
        if changes is None:
            changes = jnp.full((len(action), 1), jnp.nan)
        largest = changes.max(axis=1), changes.argmax(axis=1)
        return cls(action.astype(jnp.int8), tests.statistic, tests.df, tests.log_p, *largest)

    def cropped(self, terms: int, columns: int) -> "Step":
        """Without so many last terms and columns."""
        return Step(*(cropped(values, terms) for values in self))


class Move(NamedTuple):
    """A rule's decision at one fit."""

    toggled: Array  # (T,) the terms that enter or leave
    stop: Array  # if not RUNNING, the fit is final
    step: Step
    trouble: Trouble
    memory: Any
    hidden: Values = None  # (T,) terms of the final fit that go unreported, with no refit


class Trail(NamedTuple):
    """The first fits of the latest search. Another that begins with the same moves takes them over.

    So a stricter threshold goes on from where a laxer one stopped, and the reverse fits nothing.
    """

    toggled: Array  # (S, T) the first model, and then the moves that led to each fit
    fits: Fit  # stacked
    length: Array
    place: Array  # the fits that the present search has had


class _Search(NamedTuple):
    toggled: Array
    trail: Trail | None
    hidden: Array
    columns: Array
    guess: Guess
    fit: Fit
    aliased: Array
    trouble: Trouble
    memory: Any
    stop: Array
    taken: Array
    steps: Step


class Rule(ABC):
    """A greedy search. A subclass says where to start and what to do at each fit."""

    @abstractmethod
    def max_steps(self, count: int) -> int:
        """The most steps that a search among `count` terms may take."""

    @abstractmethod
    def start(self, problem: Problem, terms: Terms) -> tuple[Array, Any]:
        """The (T,) terms of the first model, and whatever the rule wants to remember."""

    @abstractmethod
    def move(self, problem: Problem, terms: Terms, fit: Fit, memory: Any) -> Move:
        """Decide on the next model."""

    def __call__(self, key: Array, problem: Problem, terms: Terms) -> Selection:
        """Run the search."""
        return self.along(key, problem, terms, None)[0]

    def empty_trail(self, problem: Problem, terms: Terms) -> Trail:
        """See `Sharing`."""
        none = unfitted(problem, jnp.zeros(len(problem.design), bool))
        room = max(1, min(len(terms.forced) + 1, _TRAIL_CELLS // none.tableau.size))
        return Trail(blank(terms.forced, room), blank(none, room), jnp.int32(0), jnp.int32(0))

    def along(
        self, key: Array, problem: Problem, terms: Terms, trail: Trail | None
    ) -> tuple[Selection, Trail | None]:
        """See `Sharing`."""
        terms = jax.tree.map(jnp.asarray, terms)
        count = len(terms.forced)
        limit = self.max_steps(count)

        def advance(state: _Search) -> _Search:
            fit, trail = _next_fit(problem, state)
            move = self.move(problem, terms, fit, state.memory)
            trouble = state.trouble.worse(move.trouble)
            failed = ~problem.model.usable(trouble.status)
            at_limit = (move.stop == Stop.RUNNING) & (state.taken + 1 >= limit)
            stop = jnp.where(failed, Stop.FAILED, jnp.where(at_limit, Stop.STEP_LIMIT, move.stop))
            step = move.step._replace(action=jnp.where(failed | at_limit, 0, move.step.action))
            columns, guess, aliased = _moved(problem, terms, fit, state, move.toggled)
            return _Search(
                move.toggled,
                trail,
                state.hidden if move.hidden is None else move.hidden,
                columns,
                guess,
                fit,
                aliased,
                trouble,
                move.memory,
                stop.astype(jnp.int32),
                state.taken + 1,
                put(state.steps, state.taken, step),
            )

        included, memory = self.start(problem, terms)
        columns = columns_of(problem, terms, included)
        none = unfitted(problem, columns)
        numbers, whole = jnp.zeros(count), jnp.zeros(count, jnp.int32)
        steps = Step(whole.astype(jnp.int8), numbers, whole, numbers, numbers, whole)
        start = _Search(
            included,
            trail and trail._replace(place=jnp.int32(0)),
            jnp.zeros_like(included),
            columns,
            blank(none.guess()),
            none,
            jnp.zeros_like(columns),
            Trouble(none.status, none.step),
            memory,
            jnp.int32(Stop.RUNNING),
            jnp.int32(0),
            blank(steps, limit),
        )
        end = in_passes(_stage, advance, start)
        return _report(problem, terms, end), end.trail


def _stage(state: _Search) -> Array:
    """Steps that fit nothing come first, so that the others are taken together."""
    return jnp.where(state.stop == Stop.RUNNING, _must_fit(state).astype(jnp.int32), DONE)


def _has_moved(state: _Search) -> Array:
    return (state.taken == 0) | state.toggled.any()


def _must_fit(state: _Search) -> Array:
    if (trail := state.trail) is None:
        return _has_moved(state)
    same = (pick(trail.toggled, trail.place) == state.toggled).all()
    return _has_moved(state) & ~(same & (trail.place < trail.length))


def _next_fit(problem: Problem, state: _Search) -> tuple[Fit, Trail | None]:
    """The fit after the last move. It is computed only if it is not known already."""

    def fitted() -> Fit:
        return fit_columns(problem, state.columns, state.guess)

    moved, new = _has_moved(state), _must_fit(state)
    if (trail := state.trail) is None:
        return unless_known(new, fitted, state.fit), None
    place = trail.place
    toggled, known = jax.tree.map(lambda stack: pick(stack, place), trail[:2])
    fit = unless_known(new, fitted, choose(moved, known, state.fit))
    adds = new & (place < len(trail.toggled))
    stacks = put(trail[:2], place, choose(adds, (state.toggled, fit), (toggled, known)))
    return fit, Trail(*stacks, jnp.where(adds, place + 1, trail.length), place + moved)


def _report(problem: Problem, terms: Terms, end: _Search) -> Selection:
    trouble = end.trouble.also(end.stop == Stop.STEP_LIMIT, Status.STEP_LIMIT)
    hidden = problem.with_intercept(end.hidden[terms.of_column], False)
    result = estimates(problem, end.fit, end.fit.columns | end.aliased, trouble, hidden)
    fitted = included_in(problem, terms, end.fit.columns)
    selected = fitted & ~end.hidden & problem.model.usable(result.status)
    return Selection(selected, result, {"stop": end.stop, "fitted": fitted}, end.steps, end.fit)


def _moved(
    problem: Problem, terms: Terms, fit: Fit, state: _Search, toggled: Array
) -> tuple[Array, Guess, Array]:
    """The next fit's columns and its start, and the columns that are missing for being aliased.

    One moving term gives a warm start. Several give a fresh fit, which checks aliasing itself.
    """
    single = toggled.sum() == 1
    moving = problem.with_intercept(toggled[terms.of_column], False)
    of_included = columns_of(problem, terms, included_in(problem, terms, fit.columns))
    staying, entering = fit.columns & ~moving, moving & ~of_included
    estimable, warm = toggle(problem, terms, fit, toggled.argmax())

    aliased_before = state.aliased & ~moving
    aliased_in_fit = state.columns & ~fit.columns
    aliased_on_entry = single & entering & ~estimable
    return (
        jnp.where(single, estimable, staying | entering),
        warm._replace(trusted=warm.trusted & single),
        aliased_before | aliased_in_fit | aliased_on_entry,
    )


def first_of(scores: Array, eligible: Array) -> Array:
    """(T,) mask of the eligible term with the highest score. A tie goes to the one listed first."""
    best = jnp.where(eligible, jnp.nan_to_num(scores, nan=-jnp.inf), -jnp.inf).argmax()
    return eligible & (jnp.arange(len(scores)) == best)


def held_in(terms: Terms, included: Array) -> Array:
    """(T,) mask of the terms that are part of an included interaction."""
    return (terms.parts & included[:, None]).any(axis=0)


def actions(**marked: Values) -> Array:
    """(T,) action codes from disjoint masks, which are named by their actions."""
    return jnp.stack([mask * int(Action[name.upper()]) for name, mask in marked.items()]).sum(
        axis=0
    )


def watched_changes(problem: Problem, terms: Terms, watched: Array, changes: Array) -> Array:
    """Keep, in (T, k) `changes`, the `watched` (k,) covariates outside each row's own term."""
    own = terms.of_column == jnp.arange(len(terms.forced))[:, None]
    others = jnp.pad(~own, ((0, 0), (problem.model.intercepts, 0)))
    return jnp.where(others & watched, jnp.abs(changes), 0.0)
