"""The selector that selects nothing."""

from jax import Array

from jaxsel.models import Problem, Terms, fit_columns
from jaxsel.models.estimates import estimates
from jaxsel.models.neighbours import columns_of, included_in
from jaxsel.pytrees import Values, record
from jaxsel.selection.base import Selection


@record
class FixedModel:
    """Fit the given terms."""

    included: Values  # (T,)

    def __call__(self, key: Array, problem: Problem, terms: Terms) -> Selection:
        columns = columns_of(problem, terms, self.included)
        fit = fit_columns(problem, columns)
        result = estimates(problem, fit, columns)
        selected = included_in(problem, terms, fit.columns)
        return Selection(selected & problem.model.usable(result.status), result, {}, fit=fit)
