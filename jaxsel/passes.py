"""Loops and branches under `vmap`, without every lane doing the work of the slowest."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsel import backend
from jaxsel.pytrees import choose

T = TypeVar("T")

#: The stage of a replicate that has finished.
DONE = 2**31 - 1
_NARROWER = 8  # the narrow passes, than the chunk
_WIDE_FROM = 0.7  # the share of a chunk for which a pass over all of it is best


@jax.custom_batching.custom_vmap
def in_all_lanes(condition: Array) -> Array:
    """Under `vmap`, whether it holds in every lane. A branch on that takes only one of its ways."""
    return condition


in_all_lanes.def_vmap(lambda _, batched, conditions: (in_all_lanes(conditions.all()), False))


def unless_known(needed: Array, find: Callable[[], T], known: T) -> T:
    """``find()`` if it is `needed`, or else `known`. Side by side, it runs if any lane needs it."""
    if not backend.side_by_side.value:
        return lax.cond(needed, find, lambda: known)
    return lax.cond(in_all_lanes(~needed), lambda: known, lambda: choose(needed, find(), known))


def in_passes(stage: Callable[[T], Array], step: Callable[[T], T], state: T) -> T:
    """Repeat `step` until the `stage` is `DONE`. Steps at equal stages should take equally long.

    Side by side, each pass gathers the replicates that are at the earliest stage, and steps only
    those: all at once if they are most of the chunk, and otherwise in narrow groups.
    """
    if not backend.side_by_side.value:
        return lax.while_loop(lambda state: stage(state) != DONE, step, state)
    stage_of, stage_uses, _ = backend.opened(stage, state)
    step_of, step_uses, _ = backend.opened(step, state)

    @jax.custom_batching.custom_vmap
    def loop(given: list, state: T) -> T:
        return lax.while_loop(
            lambda now: stage_of(given[0], now) != DONE, partial(step_of, given[1]), state
        )

    @loop.def_vmap
    def regrouped(size: int, batched: list, given: list, states: T) -> tuple[T, T]:
        axes = jax.tree.map(lambda has: 0 if has else None, batched[0])
        states = jax.tree.map(
            lambda a, has: a if has else jnp.broadcast_to(a, (size, *jnp.shape(a))),
            states,
            batched[1],
        )

        def due(states: T) -> Array:
            stages = jax.vmap(stage_of, (axes[0], 0))(given[0], states)
            return (stages == stages.min()) & (stages != DONE)

        def one_pass(width: int, pair: tuple[T, Array]) -> tuple[T, Array]:
            # A lane that is not needed repeats the first, so that it is no slower than that one.
            lanes = jnp.flatnonzero(pair[1], size=width, fill_value=size)
            rows = jnp.where(lanes < size, lanes, lanes[0])
            own = jax.tree.map(lambda a, has: a[rows] if has else a, given[1], batched[0][1])
            moved = jax.vmap(step_of, (axes[1], 0))(own, jax.tree.map(lambda a: a[rows], pair[0]))
            states = jax.tree.map(lambda a, b: a.at[lanes].set(b, mode="drop"), pair[0], moved)
            return states, due(states)

        def wide(pair: tuple[T, Array]) -> Array:
            return pair[1].mean() >= _WIDE_FROM

        def narrow(pair: tuple[T, Array]) -> Array:
            return pair[1].any() & ~wide(pair)

        def both(pair: Any) -> Any:
            # Loops, where a conditional would copy every replicate's state.
            pair = lax.while_loop(wide, partial(one_pass, size), pair)
            return lax.while_loop(narrow, partial(one_pass, -(-size // _NARROWER)), pair)

        states, _ = lax.while_loop(lambda pair: pair[1].any(), both, (states, due(states)))
        return states, jax.tree.map(lambda _: True, states)

    return loop([stage_uses, step_uses], state)
