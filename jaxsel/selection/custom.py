"""A user's own selector. It names terms for jaxsel to fit, or gives coefficients of its own."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsel.errors import InputError, require
from jaxsel.models import Data, Estimates, Inference, Layout, Model, Problem, Terms
from jaxsel.models.newton import maximise, unfitted
from jaxsel.models.objective import Objective
from jaxsel.pytrees import Values, record, static
from jaxsel.selection.base import Detail, Method, Selection, Selector
from jaxsel.selection.fixed import FixedModel
from jaxsel.selection.options import shown
from jaxsel.status import Status


class Coefficients(NamedTuple):
    """A selector's own estimates, in the data's units, which are reported with no refit.

    Attributes
    ----------
    coef : (p,)
        Zero for a column that is not selected.
    intercept
        Default: the one that fits best beside `coef`.
    se : (p,), optional
        Standard errors, which give Wald intervals unless there are limits.
    lower, upper : (p,), optional
        Intervals, at the level of the analysis: 95% in a study.
    """

    coef: Values
    intercept: Values = None
    se: Values = None
    lower: Values = None
    upper: Values = None


def _table(answer: Any, width: int, arrays: Any) -> Any:
    """(4, 1 + p) the intercept and coefficients, then their se, lower and upper; NaN if absent."""
    given = answer if isinstance(answer, Coefficients) else Coefficients(answer)
    require((given.lower is None) == (given.upper is None), "Give `lower` with `upper`.")
    rows = []
    for name in ("coef", "se", "lower", "upper"):
        row = getattr(given, name)
        row = arrays.full(width, np.nan) if row is None else arrays.asarray(row, float)
        if row.size != width:
            raise InputError(f"The selector must return {(width,)}, not {row.shape}.")
        first = given.intercept if name == "coef" and given.intercept is not None else np.nan
        rows.append(arrays.append(arrays.asarray(first, float).reshape(()), row))
    return arrays.stack(rows)


@record
class _Custom:
    offered: Values
    arguments: Mapping[str, Values]
    function: Callable[..., Any] = static()
    on_host: bool = static()

    def __call__(self, key: Array, problem: Problem, terms: Terms) -> Selection:
        own: Values
        failed: Values
        if self.on_host:
            table, own, failed = _call_on_host(self.function, key, problem.data)
        else:
            answer = self.function(key, problem.data, **self.arguments)
            table = _table(answer, problem.data.x.shape[1], jnp)
            own, failed = isinstance(answer, Coefficients), False
        picked = ((table[0, 1:] != 0)[terms.columns] & terms.filled).any(axis=1)
        failed |= own & (~jnp.isfinite(table[0, 1:]).all() | (picked & ~self.offered).any())
        status = jnp.where(
            failed & (problem.status == Status.OK), Status.SELECTOR_ERROR, problem.status
        )
        problem = replace(problem, status=status.astype(jnp.int32))
        included = (picked & self.offered) | terms.forced

        def refitted() -> Selection:
            found = FixedModel(included)(key, problem, terms)
            if (limits := found.estimates.limits) is None:
                limits = jnp.full((3, len(problem.design)), jnp.nan)
            return found._replace(estimates=found.estimates._replace(limits=limits))

        def as_given() -> Selection:
            result = _as_given(problem, table, included[terms.of_column])
            none = unfitted(problem, jnp.zeros(len(problem.design), bool))
            return Selection(included & problem.model.usable(result.status), result, {}, fit=none)

        found = lax.cond(own, as_given, refitted) if self.on_host else (refitted, as_given)[own]()
        return found._replace(summary={"refitted": ~jnp.asarray(own)})


def _as_given(problem: Problem, table: Array, included: Array) -> Estimates:
    intercepts, status = problem.model.intercepts, problem.status
    coef, se, lower, upper = table[:, 1 - intercepts :]
    if intercepts:
        held = coef.at[0].set(0.0)
        best = maximise(Objective(problem, held=held), jnp.arange(len(coef)) == 0)
        absent = jnp.isnan(coef[0])
        status = jnp.where(absent, best.status, status)
        coef = coef.at[0].set(jnp.where(absent, best.coef[0] - problem.centre @ held, coef[0]))
    known = problem.with_intercept(included, False) & problem.model.usable(status)
    if problem.basis is not None:  # nothing is known of the error of a sum of coefficients
        coef = (problem.basis * coef).sum(axis=1)
        known &= (problem.basis == jnp.eye(len(coef))).all(axis=1)
    given = ~(jnp.isnan(se) & jnp.isnan(lower)).all()
    return Estimates.without_errors(problem, coef, status)._replace(
        se=jnp.where(known, se, jnp.nan),
        inference=jnp.int32(jnp.where(given, Inference.GIVEN, Inference.NONE)),
        limits=jnp.where(known, jnp.stack([lower, upper, jnp.nan * se]), jnp.nan),
    )


def _call_on_host(function: Callable[..., Any], key: Array, data: Data) -> tuple[Array, ...]:
    """The table of the answer, whether it held coefficients, and whether the function failed."""
    width = data.x.shape[1]

    def call(seed: Any, words: Data) -> tuple[np.ndarray, np.bool_, np.bool_]:
        arrays = jax.tree.map(
            lambda bits, like: np.array(bits).view(like.dtype).reshape(like.shape), words, shapes
        )
        try:
            answer = function(np.random.default_rng(np.asarray(seed)), arrays)
            table, failed = _table(answer, width, np), False
        except Exception as error:  # one failed replicate is counted, and must not end a study
            logging.getLogger("jaxsel").warning("The selector failed: %r", error)
            answer, table, failed = None, np.zeros((4, width + 1)), True
        own = isinstance(answer, Coefficients)
        return table.view(np.uint32).reshape(4, -1, 2), np.bool_(own), np.bool_(failed)

    # The callback's thread may have float64 off, so doubles travel as pairs of 32-bit words.
    shapes = jax.eval_shape(lambda: data)
    words = jax.tree.map(lambda values: lax.bitcast_convert_type(values, jnp.uint32), data)
    flag = jax.ShapeDtypeStruct((), bool)
    results = jax.ShapeDtypeStruct((4, width + 1, 2), jnp.uint32), flag, flag
    seed = jax.random.key_data(key)
    table, *flags = jax.pure_callback(call, results, seed, words, vmap_method="sequential")
    return lax.bitcast_convert_type(table, float), *flags


@dataclass(frozen=True)
class JaxSelector(Method):
    """Select with ``function(key, data, **arguments)``, written in JAX for one `Data`.

    It returns (p,) values, not zero for the columns that it selects, which are then refitted; or
    `Coefficients`, which are reported as they are. `arguments` are numbers, which are traced, so a
    grid over them compiles once.
    """

    function: Callable[..., Any]
    arguments: Mapping[str, Any] = field(default_factory=dict)

    name = "custom"
    counts_weights = False
    random = True
    details: ClassVar[Mapping[str, Detail]] = {"refitted": Detail()}

    def with_options(self, **options: Any) -> "JaxSelector":
        """What is not a setting of its own is for its function."""
        own = {name: options.pop(name) for name in ("candidates",) if name in options}
        return replace(self, arguments={**self.arguments, **options}, **own)

    def label(self, headline: bool = False) -> str:
        settings = {
            **self.arguments,
            **({} if self.candidates is None else {"candidates": self.candidates}),
        }
        return ", ".join([shown(self.function), *(f"{k}={shown(v)}" for k, v in settings.items())])

    def brings_parts(self, layout: Layout) -> np.ndarray:
        return layout.mask(())

    def selector(self, layout: Layout, model: Model) -> Selector:
        arguments = {name: np.asarray(value) for name, value in self.arguments.items()}
        return _Custom(self.offered(layout), arguments, self.function, on_host=False)


@dataclass(frozen=True)
class PythonSelector(JaxSelector):
    """Select with ``function(rng, data, **arguments)``: plain Python, on NumPy arrays.

    `rng` is the replicate's own `numpy.random.Generator`. A replicate in which the function raises
    gets the status ``SELECTOR_ERROR``, and the error is logged.
    """

    def selector(self, layout: Layout, model: Model) -> Selector:
        bound = _Bound(self.function, self.arguments)
        return _Custom(self.offered(layout), {}, bound, on_host=True)


@dataclass(frozen=True)
class _Bound:
    """A partial that equals its copies, so that they share a compiled program."""

    function: Callable[..., Any]
    arguments: Mapping[str, Any] = field(hash=False)

    never_traced = True

    def __call__(self, rng: np.random.Generator, data: Data) -> Any:
        return self.function(rng, data, **self.arguments)
