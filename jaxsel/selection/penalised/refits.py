"""Fits with no penalty: of the columns that a lasso chose, or that are never penalised."""

from dataclasses import replace

import jax.numpy as jnp
from jax import Array, lax

from jaxsel.models import Data, Problem, fit_columns
from jaxsel.models.data import total_weight
from jaxsel.models.newton import Guess
from jaxsel.models.sweep import pick
from jaxsel.pytrees import put, when
from jaxsel.selection.penalised.path import Path
from jaxsel.status import Status

_SPARE_ROWS = 3  # a model that leaves fewer rows than this over is not refitted


class Refitter:
    """Maximum likelihood for up to `most` of the columns of a standardised `design` (k, n)."""

    def __init__(self, problem: Problem, design: Array, data: Data, most: int) -> None:
        self._design, self._slots = design, min(most, len(design))
        self._template = replace(problem, data=data, size=total_weight(data))
        self.room = self._template.size - _SPARE_ROWS + problem.model.intercepts
        self._whole = self._problem(design) if self._slots == len(design) else None

    def _problem(self, columns: Array) -> Problem:
        rows, outcome = self._template.model.family.prepare(columns, self._template.data)
        zeros = jnp.zeros(len(columns))
        return replace(self._template, design=rows, outcome=outcome, centre=zeros)

    def __call__(self, wanted: Array, start: Array | None = None) -> tuple[Array, Array, Array]:
        """The coefficients (k,) of the `wanted` columns, the aliased ones, and the status."""
        problem, slots = self._whole, jnp.arange(self._slots)
        if problem is None:
            slots = jnp.nonzero(wanted, size=self._slots, fill_value=len(wanted))[0]
            problem = self._problem(self._design.at[slots].get(mode="fill", fill_value=0.0))
        asked = wanted.at[slots].get(mode="fill", fill_value=False)
        guess = None
        if start is not None and not problem.model.family.quadratic:
            coef = start.at[slots].get(mode="fill", fill_value=0.0)
            guess = Guess(coef, jnp.zeros((self._slots,) * 2), jnp.array(True))
        fit = fit_columns(problem, asked, guess)
        coef = jnp.zeros(len(wanted)).at[slots].set(fit.coef, mode="drop")
        aliased = jnp.zeros_like(wanted).at[slots].set(asked & ~fit.columns, mode="drop")
        status = jnp.where(wanted.sum() > self._slots, Status.PERFECT_FIT, fit.status)
        return coef, aliased, status.astype(jnp.int32)


def relaxed(refitter: Refitter, path: Path, chosen: Array) -> tuple[Array, Array]:
    """(L, k) the refits of the (L, k) `chosen` columns, and (L,) their statuses.

    Where a refit does not exist, the last one that did takes its place.
    """

    def step(index: Array, state: tuple) -> tuple:
        last, columns, found = state
        wanted, shrunken = pick(chosen, index), pick(path.coef, index)

        def refit(last: tuple[Array, Array]) -> tuple[Array, Array]:
            coef, _, status = refitter(wanted, shrunken)
            return jnp.where(status == Status.OK, coef, last[0]), status

        crowded = wanted.sum() > refitter.room
        last = when(~crowded & ((index == 0) | (wanted != columns).any()), refit, last)
        status = jnp.where(crowded, Status.PERFECT_FIT, last[1])
        return last, jnp.where(crowded, columns, wanted), put(found, index, (last[0], status))

    empty = jnp.zeros_like(path.coef), jnp.zeros(len(path.coef), jnp.int32)
    start = (path.coef[0], jnp.int32(Status.OK)), chosen[0], empty
    return lax.fori_loop(0, path.grid.length, step, start)[2]
