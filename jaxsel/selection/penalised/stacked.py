"""Penalised selection in several imputations: one path through all of them, stacked."""

from dataclasses import replace

from jax import Array

from jaxsel.models import Problem, Terms
from jaxsel.pytrees import record
from jaxsel.selection.base import Selection, Selector


@record
class Stacked:
    """Each of m imputations weighs 1 / m, and a person's rows stay in one fold."""

    selector: Selector

    def __call__(self, key: Array, problem: Problem, terms: Terms) -> Selection:
        model = replace(problem.model, pooled=False)
        return self.selector(key, replace(problem, model=model, imputed=None), terms)
