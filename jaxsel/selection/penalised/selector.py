"""The selector of every penalised method."""

from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxsel.models import Estimates, Problem, Terms
from jaxsel.models.neighbours import columns_of, included_in
from jaxsel.models.trouble import Trouble
from jaxsel.pytrees import Values, cropped, record, static
from jaxsel.selection.base import Selection
from jaxsel.selection.driver import held_in
from jaxsel.selection.penalised.adaptive import adapted
from jaxsel.selection.penalised.criteria import Criterion, chosen, cross_validated, scored
from jaxsel.selection.penalised.fitting import Specification
from jaxsel.selection.penalised.folds import given_folds, random_folds
from jaxsel.selection.penalised.refits import Refitter
from jaxsel.selection.penalised.standardise import groups_of
from jaxsel.status import Status


class PenaltyPath(NamedTuple):
    """The history of a penalised method: G values of gamma at the first `length` of L penalties."""

    length: Values
    penalties: Values  # (L,)
    gammas: Values  # (G,)
    coef: Values  # (L, k) of the penalised fits, in the data's units
    terms: Values  # (L,) how many each selects
    explained: Values  # (L,) the share of the null deviance
    score: Values  # (G, L) the criterion
    se: Values  # (G, L) of a cross-validated one
    chosen: Values  # the position of the chosen penalty

    def cropped(self, terms: int, columns: int) -> "PenaltyPath":
        """Without so many last terms and columns."""
        return self._replace(coef=cropped(self.coef, columns))


@record
class Penalised:
    """Follow a path, and choose a point on it."""

    offered: Values  # (T,)
    factors: Values  # (T,) zero for a term that is not penalised
    holds_parts: Values  # (T,)
    standardize: Values
    stop_early: Values
    penalty: Values  # or 0, to choose it
    one_se: Values
    fold_numbers: Values  # (n,) from 0, or None to draw them
    criterion: Criterion | None = static()
    folds: int = static()
    penalties: int = static()
    unpenalised: int = static()  # the number of such columns, besides an intercept
    l1_ratio: Values = None  # None for the lasso
    gammas: Values = None  # (G,) falling, for the relaxed lasso
    power: Values = None  # for the adaptive lasso

    def __call__(self, key: Array, problem: Problem, terms: Terms) -> Selection:
        terms = jax.tree.map(jnp.asarray, terms)
        gammas = None if self.gammas is None else jnp.asarray(self.gammas)
        specification = Specification(
            problem,
            groups_of(problem, terms),
            columns_of(problem, terms, self.offered),
            problem.with_intercept(jnp.asarray(self.factors)[terms.of_column], 0.0),
            self.l1_ratio,
            self.standardize,
            gammas,
        )
        specification, trouble, aliased = self._checked(specification)
        if self.power is not None:
            specification = adapted(specification, self.power, self._held_out(key, problem))
        grid = specification.grid(self.penalties, self.penalty, self.stop_early)
        if self.criterion == "cv":
            found = cross_validated(specification, grid, self._held_out(key, problem))
        else:
            found = scored(specification, grid, self.criterion)
        choice, path = chosen(found, gammas, self.one_se), found.whole.path

        def selected(coef: Array) -> Array:
            own = included_in(problem, terms, coef != 0)
            return own if terms.centring is None else own | held_in(terms, own & self.holds_parts)

        trouble = trouble.also(problem.model.usable(trouble.status), choice.status)
        trouble = trouble.also(aliased.any(), Status.ALIASED)
        coef = jnp.where(aliased, jnp.nan, problem.reported(choice.coef))
        result = Estimates.without_errors(problem, coef, trouble.status)
        summary = {"penalty": path.grid.at(choice.position)}
        summary |= {} if gammas is None else {"gamma": choice.gamma}
        usable, shrunken = problem.model.usable(trouble.status), found.whole.candidates.coef[0]
        history = PenaltyPath(
            path.grid.length,
            path.grid.at(jnp.arange(self.penalties)),
            jnp.ones(1) if gammas is None else gammas,
            problem.reported(shrunken.T).T,
            jax.vmap(selected)(shrunken).sum(axis=1),
            path.explained,
            found.score,
            found.se,
            choice.position,
        )
        return Selection(
            selected(choice.coef) & usable,
            result._replace(separating=(trouble.status == Status.SEPARATION) & (trouble.step > 0)),
            {name: jnp.where(usable, value, jnp.nan) for name, value in summary.items()},
            history,
        )

    def _held_out(self, key: Array, problem: Problem) -> Array:
        if self.fold_numbers is not None:
            return given_folds(self.fold_numbers, self.folds, problem.data)
        key = key if problem.shared_key is None else problem.shared_key
        return random_folds(key, self.folds, problem.data, problem.model)

    def _checked(self, specification: Specification) -> tuple[Specification, Trouble, Array]:
        """The unpenalised columns must have finite estimates. Aliased ones (k,) are left out."""
        problem, offered = specification.problem, specification.offered
        if not self.unpenalised:
            trouble = Trouble(problem.status, jnp.zeros(len(offered)))
            return specification, trouble, jnp.zeros_like(offered)
        design = specification.standardised(problem.data).design
        fit = Refitter(problem, design, problem.data, self.unpenalised + problem.model.intercepts)
        coef, aliased, status = fit(offered & (specification.factors == 0))
        size = jnp.abs(coef) * specification.covariates
        trouble = Trouble(status, (size > size.max() / 2).astype(float))
        problem = replace(problem, status=status)
        return specification._replace(problem=problem, offered=offered & ~aliased), trouble, aliased
