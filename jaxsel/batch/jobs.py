"""The job that applies a selector to one replicate, and what it needs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxsel.backend import joined
from jaxsel.batch.executor import replicate_key
from jaxsel.errors import DataError, InputError, require
from jaxsel.models import Layout, Model, Problem, Terms, prepare
from jaxsel.models.estimates import covariance
from jaxsel.models.neighbours import included_in
from jaxsel.models.significance import removal_tests, resolve_test
from jaxsel.models.trouble import Trouble
from jaxsel.pytrees import Values
from jaxsel.selection import Method, Selection, Selector
from jaxsel.status import Status

MAX_COLUMNS = 1_000
MAX_CELLS = 250_000_000  # rows times columns in one data set
MAX_REPLICATES = 10_000_000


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
    ) -> "Task":
        """Check that `method` suits `model`, and resolve it."""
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
        second = model.fallback()
        fallback = (
            None if second is None or method.refusal(second) else method.selector(layout, second)
        )
        wanted = None if level is None else np.float64(level)
        selector = method.selector(layout, model)
        return cls(
            method.pooled(selector, model) if model.pooled else selector,
            terms,
            root,
            root if shared_root is None else shared_root,
            wanted,
            fallback=fallback,
        )


@dataclass(frozen=True)
class Select:
    """Apply a `Task` to each replicate, which is its data, its number and any validation sample.

    With `tested`, the summary gets the test of each term of a maximum likelihood fit.
    """

    model: Model
    history: bool = False
    tested: bool = False

    def __call__(self, task: Task, one: tuple) -> Selection:
        (data, number, *validation), terms = one, task.terms
        key = replicate_key(task.root, number)
        problem = replace(
            prepare(data, self.model, terms.centring),
            level=task.level,
            shared_key=replicate_key(task.shared_root, number),
            validation=validation[0] if validation else None,
        )
        if task.view is not None:
            problem = problem.restated(task.view)

        def search(selector: Selector, problem: Problem) -> Selection:
            result = selector(key, problem, terms)
            if self.tested and (fit := result.fit) is not None:
                inside, test = (
                    included_in(problem, terms, fit.columns),
                    resolve_test(problem.model, None),
                )
                tests = removal_tests(problem, terms, fit, inside, test)
                found = {
                    "statistic": tests.statistic,
                    "df": tests.df * inside,
                    "log_p": tests.log_p,
                }
                extra = {"term_tests": found, "covariance": covariance(problem, fit)}
                result = result._replace(summary=result.summary | extra)
            return result._replace(history=result.history if self.history else None, fit=None)

        # Joined by itself too, since preparing may have needed a sort.
        result = joined(lambda: search(task.selector, problem))
        if (selector := task.fallback) is None or (model := self.model.fallback()) is None:
            return result
        return _or_else(result, lambda: search(selector, replace(problem, model=model)))


def _or_else(result: Selection, penalised: Callable[[], Selection]) -> Selection:
    """`result`, unless it is separated."""

    def again() -> Selection:
        found = penalised()
        estimates = found.estimates
        noted = Trouble(estimates.status, jnp.zeros(())).also(True, Status.FIRTH_FALLBACK)
        return found._replace(estimates=estimates._replace(status=noted.status))

    first = result.estimates
    if first.limits is None and jax.eval_shape(again).estimates.limits is not None:
        first = first._replace(limits=jnp.full((3, len(first.coef)), jnp.nan))
    separated = first.status == Status.SEPARATION
    return lax.cond(separated, again, lambda: result._replace(estimates=first))


def check_size(rows: int, columns: int) -> None:
    """Refuse a data set past the stated limits."""
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise DataError(
            f"A data set of {rows:,} rows and {columns:,} columns is past the limits of "
            f"{MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells. Each copy of it takes "
            f"{8 * rows * columns / 1e9:,.2g} GB of memory, and a fit needs several.",
            "too_large",
        )


def check_replicates(name: str, count: object, least: int = 1) -> None:
    """Refuse a number of replicates or resamples that is not a whole number within the limits."""
    fits = isinstance(count, Integral) and least <= int(count) <= MAX_REPLICATES
    require(
        fits, f"`{name}` must be a whole number from {least} to {MAX_REPLICATES:,}, not {count!r}."
    )


def check_fits(method: Method, layout: Layout, model: Model, rows: int) -> None:
    """Refuse a method that starts from a model with no fewer coefficients than there are rows."""
    width = int(method.offered(layout)[layout.arrays.of_column].sum()) + model.intercepts
    if method.needs_full_fit and width >= rows:
        raise DataError(
            f"The method {method.name!r} fits all {width} coefficients together, which needs more "
            f"than the {rows} rows that there are. Use fewer terms, forward selection or SSVS.",
            "too_many_columns",
        )
