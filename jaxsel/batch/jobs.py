"""The jobs that apply selectors to one replicate."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsel.backend import joined
from jaxsel.batch.executor import replicate_key
from jaxsel.batch.tasks import Task, Tasks
from jaxsel.models import Model, Problem, prepare
from jaxsel.models.estimates import covariance
from jaxsel.models.neighbours import included_in
from jaxsel.models.significance import removal_tests, resolve_test
from jaxsel.models.trouble import Trouble
from jaxsel.selection import Selection
from jaxsel.selection.base import Sharing
from jaxsel.status import Status


@dataclass(frozen=True)
class Select:
    """Apply a `Task` to each replicate, which is its data, its number and any validation sample.

    With `tested`, the summary gets the test of each term of a maximum likelihood fit. A
    level of NaN spares the work that only those tests and the intervals need.
    """

    model: Model
    history: bool = False
    tested: bool = False

    def __call__(self, task: Task, one: tuple) -> Selection:
        return self.along(task, self.problem(task, one), one[1], None)[0]

    def problem(self, task: Task, one: tuple) -> Problem:
        """The prepared data."""
        data, number, *validation = one
        problem = replace(
            prepare(data, self.model, task.terms.centring),
            level=task.level,
            shared_key=replicate_key(task.shared_root, number),
            validation=validation[0] if validation else None,
        )
        return problem if task.view is None else problem.restated(task.view)

    def along(
        self, task: Task, problem: Problem, number: Array, trail: Any
    ) -> tuple[Selection, Any]:
        """The selection and, if the selector is given one, its next trail. See `Sharing`."""
        key, terms = replicate_key(task.root, number), task.terms

        def search(selector: Any, problem: Problem, trail: Any = None) -> tuple[Selection, Any]:
            if trail is None:
                result = selector(key, problem, terms)
            else:
                result, trail = selector.along(key, problem, terms, trail)
            if self.tested and (fit := result.fit) is not None:
                inside, test = (
                    included_in(problem, terms, fit.columns),
                    resolve_test(problem.model, None),
                )
                wanted = inside if task.level is None else inside & ~jnp.isnan(task.level)
                tests = removal_tests(problem, terms, fit, wanted, test)
                found = {
                    "statistic": tests.statistic,
                    "df": tests.df * inside,
                    "log_p": tests.log_p,
                }
                extra = {"term_tests": found, "coef_covariance": covariance(problem, fit)}
                result = result._replace(summary=result.summary | extra)
            return result._replace(
                history=result.history if self.history else None, fit=None
            ), trail

        # Joined by itself too, since preparing may have needed a sort.
        result, trail = joined(lambda: search(task.selector, problem, trail))
        if (selector := task.fallback) is None or (model := self.model.fallback()) is None:
            return result, trail
        return _or_else(result, lambda: search(selector, replace(problem, model=model))[0]), trail


@dataclass(frozen=True)
class SelectEach:
    """`Select` for `Tasks`. The data are prepared once, and each task gets the last trail."""

    model: Model
    several: bool = True  # a lone task has no use for a trail

    def __call__(self, tasks: Tasks, one: tuple) -> Selection:
        select, first = Select(self.model), tasks.at(0)
        problem, trail = select.problem(first, one), None
        if self.several and isinstance(first.selector, Sharing):
            trail = first.selector.empty_trail(problem, first.terms)
        return tasks.each(lambda task, trail: select.along(task, problem, one[1], trail), trail)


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
