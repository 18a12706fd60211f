"""A user's own selector. It names the terms, and jaxsel fits the model that they make."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsel.errors import require
from jaxsel.models import Data, Layout, Model, Problem, Terms
from jaxsel.pytrees import Values, record, static
from jaxsel.selection.base import Method, Selection, Selector, shown
from jaxsel.selection.screening import FixedModel
from jaxsel.status import Status


@record
class _Refit:
    """Fit the terms of which `choose_columns` picks a column."""

    offered: Values
    arguments: Mapping[str, Values]
    choose_columns: Callable[..., Any] = static()
    on_host: bool = static()

    def __call__(self, key: Array, problem: Problem, terms: Terms) -> Selection:
        shape = problem.data.x.shape[1:]
        failed: Values
        if self.on_host:
            columns, failed = _call_on_host(self.choose_columns, key, problem.data)
        else:
            columns, failed = self.choose_columns(key, problem.data, **self.arguments), False
        columns = jnp.asarray(columns) != 0
        require(columns.shape == shape, f"The selector must return {shape}, not {columns.shape}.")
        picked = (columns[terms.columns] & terms.filled).any(axis=1)
        status = jnp.where(
            failed & (problem.status == Status.OK), Status.SELECTOR_ERROR, problem.status
        )
        problem = replace(problem, status=status.astype(jnp.int32))
        return FixedModel((picked & self.offered) | terms.forced)(key, problem, terms)


def _call_on_host(function: Callable[..., Any], key: Array, data: Data) -> tuple[Array, Array]:
    width = data.x.shape[1]

    def call(seed: Any, words: Data) -> tuple[np.ndarray, np.bool_]:
        arrays = jax.tree.map(
            lambda bits, like: np.array(bits).view(like.dtype).reshape(like.shape), words, shapes
        )
        try:
            picked = function(np.random.default_rng(np.asarray(seed)), arrays)
            return np.asarray(picked).reshape(width) != 0, np.bool_(False)
        except Exception as error:  # one failed replicate is counted, and must not end a study
            logging.getLogger("jaxsel").warning("The selector failed: %r", error)
            return np.zeros(width, bool), np.bool_(True)

    # The callback's thread may have float64 off, so doubles travel as pairs of 32-bit words.
    shapes = jax.eval_shape(lambda: data)
    words = jax.tree.map(lambda values: lax.bitcast_convert_type(values, jnp.uint32), data)
    results = jax.ShapeDtypeStruct((width,), bool), jax.ShapeDtypeStruct((), bool)
    seed = jax.random.key_data(key)
    return jax.pure_callback(call, results, seed, words, vmap_method="sequential")


@dataclass(frozen=True)
class JaxSelector(Method):
    """Select with ``function(key, data, **arguments)``, written in JAX for one `Data`.

    It returns (p,) values, not zero for the columns that it selects. `arguments` are numbers, which
    are traced, so a grid over them compiles once.
    """

    function: Callable[..., Any]
    arguments: Mapping[str, Any] = field(default_factory=dict)

    name = "custom"
    random = True

    def label(self, always: Mapping[str, Any] | None = None) -> str:
        settings = {
            **self.arguments,
            **({} if self.candidates is None else {"candidates": self.candidates}),
        }
        return ", ".join([shown(self.function), *(f"{k}={shown(v)}" for k, v in settings.items())])

    def selector(self, layout: Layout, model: Model) -> Selector:
        arguments = {name: np.asarray(value) for name, value in self.arguments.items()}
        return _Refit(self.offered(layout), arguments, self.function, on_host=False)


@dataclass(frozen=True)
class PythonSelector(JaxSelector):
    """Select with ``function(rng, data, **arguments)``: plain Python, on NumPy arrays.

    `rng` is the replicate's own `numpy.random.Generator`. A replicate in which the function raises
    gets the status ``SELECTOR_ERROR``, and the error is logged.
    """

    def selector(self, layout: Layout, model: Model) -> Selector:
        return _Refit(self.offered(layout), {}, _Bound(self.function, self.arguments), on_host=True)


@dataclass(frozen=True)
class _Bound:
    """A partial that equals its copies, so that they share a compiled program."""

    function: Callable[..., Any]
    arguments: Mapping[str, Any] = field(hash=False)

    def __call__(self, rng: np.random.Generator, data: Data) -> Any:
        return self.function(rng, data, **self.arguments)
