"""A method, resolved into the arrays that a compiled job takes."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from numbers import Real
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsel.errors import InputError, require
from jaxsel.models import Layout, Model, Terms
from jaxsel.models.sweep import pick
from jaxsel.pytrees import Values, blank, put
from jaxsel.selection import Method, Selector

MAX_TOGETHER = 16  # tasks in one call


class Task(NamedTuple):
    """A method resolved for one design: what all replicates of `Select` share."""

    selector: Selector
    terms: Terms
    root: Values  # of the method's random stream
    shared_root: Values  # of a stream that all methods on the same data share
    level: Values = None  # of the intervals, if they are wanted
    view: Values = None  # (k, k) report this times the coefficients
    fallback: Selector | None = None  # under Firth's penalty, for separated data

    @classmethod
    def of(
        cls,
        method: Method,
        layout: Layout,
        model: Model,
        root: Values,
        level: float | None = None,
        shared_root: Values = None,
        in_study: bool = False,
        among_others: bool = False,
    ) -> "Task":
        """Check that `method` suits `model`, and resolve it, perhaps to share a program."""
        require(
            isinstance(method, Method),
            f"`method` must be such as jaxsel.Backward(), not {method!r}.",
        )
        if refusal := method.refusal(model):
            raise InputError(refusal)
        require(
            in_study or not method.needs_validation,
            "Only a study can draw a validation sample: choose another `criterion`.",
        )
        require(
            level is None or (isinstance(level, Real) and 0 < level < 1),
            f"`level` must lie strictly between 0 and 1, not {level}.",
        )
        terms = layout.arrays
        if (centred := method.centred(layout, model)).any():
            terms = layout.centred(centred)
        resolve = method.selector_among_others if among_others else method.selector
        second = model.fallback()
        fallback = None if second is None or method.refusal(second) else resolve(layout, second)
        wanted = None if level is None else np.float64(level)
        selector = resolve(layout, model)
        return cls(
            method.pooled(selector, model) if model.pooled else selector,
            terms,
            root,
            root if shared_root is None else shared_root,
            wanted,
            fallback=fallback,
        )


class Tasks(NamedTuple):
    """Up to `MAX_TOGETHER` tasks that one call applies to the same data."""

    common: Task
    own: tuple[Selector, Values, Selector | None]  # stacked
    number: Values

    @staticmethod
    def grouped(tasks: Sequence[Task], kinds: Sequence[Hashable] | None = None) -> list[list[int]]:
        """The positions of those that can go together, which must be of equal `kinds` too.

        Tasks that begin alike are neighbours.
        """
        groups = defaultdict(list)
        for j, task in enumerate(tasks):
            own, common = _apart(task)
            shapes = tuple((np.shape(a), np.result_type(a)) for a in jax.tree.leaves(own))
            groups[kinds and kinds[j], jax.tree.structure(task), shapes, _contents(common)].append(
                j
            )
        ordered = [sorted(g, key=lambda j: _contents(tasks[j].selector)) for g in groups.values()]
        return [g[j : j + MAX_TOGETHER] for g in ordered for j in range(0, len(g), MAX_TOGETHER)]

    @classmethod
    def of(cls, tasks: Sequence[Task]) -> "Tasks":
        """The shapes do not depend on how many there are, and so neither does the program."""
        filled = [_apart(task)[0] for task in [*tasks, *[tasks[0]] * (MAX_TOGETHER - len(tasks))]]
        own = jax.tree.map(lambda *values: np.stack(values), *filled)
        return cls(_apart(tasks[0])[1], own, np.int32(len(tasks)))

    def each(self, work: Callable[[Task, Any], tuple[Any, Any]], start: Any = None) -> Any:
        """The stacked results of ``result, state = work(task, state)``."""
        return in_turns(lambda index, state: work(self.at(index), state), self.number, start)

    def at(self, index: Values) -> Task:
        """One of them."""
        selector, root, fallback = jax.tree.map(lambda stack: pick(stack, index), self.own)
        return self.common._replace(selector=selector, root=root, fallback=fallback)


def in_turns(work: Callable[[Array, Any], tuple[Any, Any]], count: Array, start: Any = None) -> Any:
    """`count` turns of ``result, state = work(index, state)``, in room for `MAX_TOGETHER`."""
    turn = jax.jit(work)  # so that it is traced once

    def step(index: Array, carry: tuple[Any, Any]) -> tuple[Any, Any]:
        result, state = turn(index, carry[1])
        return put(carry[0], index, result), state

    none = blank(turn.eval_shape(jnp.int32(0), start)[0], MAX_TOGETHER)
    return lax.fori_loop(jnp.int32(0), count, step, (none, start))[0]


def _apart(task: Task) -> tuple[tuple, Task]:
    nothing: Any = None
    common = task._replace(selector=nothing, root=None, fallback=None)
    return (task.selector, task.root, task.fallback), common


def _contents(tree: Any) -> tuple[bytes, ...]:
    return tuple(np.asarray(values).tobytes() for values in jax.tree.leaves(tree))


def unstacked(results: Any, count: int) -> list[Any]:
    """For each of `count` tasks, its part of the results (replicates, `MAX_TOGETHER`, ...)."""
    return [jax.tree.map(lambda values, j=j: values[:, j], results) for j in range(count)]
