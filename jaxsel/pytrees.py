"""Small helpers for records that pass through `jit`, `vmap` and loops."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np

T = TypeVar("T")

#: An array inside a compiled function, or the NumPy array or number that will become one.
Values = Any


def static(**options: Any) -> Any:
    """A field of a `record` that is part of the compiled program, not one of its inputs."""
    return field(metadata={"static": True}, **options)


@dataclass_transform(frozen_default=True, field_specifiers=(static,))
def record(cls: type[T]) -> type[T]:
    """Make a frozen dataclass that is also a pytree."""
    return jax.tree_util.register_dataclass(dataclass(frozen=True)(cls))


def choose(condition: Values, if_true: T, if_false: T) -> T:
    """`jnp.where` over two pytrees."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)


def when(condition: Values, change: Callable[[T], T], state: T) -> T:
    """``change(state)`` if `condition` holds. Under `vmap`, it costs nothing unless one does."""
    return jax.lax.while_loop(
        lambda pair: pair[0], lambda pair: (jnp.array(False), change(pair[1])), (condition, state)
    )[1]


def put(rows: T, index: Values, row: T) -> T:
    """Write `row` at `index` of the first axis of each array of `rows`."""
    return jax.tree.map(
        lambda a, b: jax.lax.dynamic_update_index_in_dim(a, jnp.asarray(b, a.dtype), index, 0),
        rows,
        row,
    )


def blank(like: T, *leading: int) -> T:
    """Zeros in the shapes of `like`, with extra leading axes."""
    return jax.tree.map(lambda a: jnp.zeros((*leading, *a.shape), a.dtype), like)


def cropped(values: Values, count: int) -> Values:
    """Without the last `count` entries of the last axis."""
    return values[..., : values.shape[-1] - count]


def nbytes(tree: Any) -> int:
    """The memory that the arrays (or array shapes) of a pytree take."""
    return sum(int(np.prod(a.shape)) * a.dtype.itemsize for a in jax.tree.leaves(tree))
