"""The one builder of designs: fit a recipe to the rows used, coding terms as R does."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from jaxsel.batch.limits import check_size
from jaxsel.data.notices import listing
from jaxsel.data.parts import Part, Variables, fit_part
from jaxsel.data.recipe import Recipe, Term
from jaxsel.data.request import Request
from jaxsel.data.table import Table
from jaxsel.data.variables import Variable
from jaxsel.errors import DataError, require

_MOST_COPIED = 5_000_000  # cells


def build_design(
    table: Table,
    request: Request,
    variables: Variables,
    references: Mapping[str, Any],
    splines: Mapping[str, Any],
    constant: bool,
    copies: np.ndarray | None = None,
) -> tuple[Recipe, np.ndarray]:
    """The recipe, and its columns for these rows.

    `constant` says that the model has an intercept, or a likelihood that takes the place of one.
    Knots and centres count each row as often as its `copies`, scaled down if they are very many.
    """
    if copies is not None:
        counts = np.ceil(copies * min(1.0, _MOST_COPIED / len(variables) / copies.sum())).astype(
            int
        )
        many = {one: replace(v, values=v.values.repeat(counts)) for one, v in variables.items()}
        recipe = build_design(table, request, many, references, splines, constant)[0]
        return recipe, recipe.design(recipe.bases(variables))
    parts = {}
    for name, piece in request.pieces.items():
        piece = replace(piece, spline=splines[name]) if name in splines else piece
        reference = None if piece.expression else references.get(piece.inputs[0].column)
        parts[name] = part = fit_part(piece, variables, reference, table.notices)
        if request.formula and part.factor is not None and len(part.names) == 1:
            raise DataError(
                f"{name} is {listing(part.factor.levels or ())} in all rows used, so it has no "
                "columns. Take it out of the formula.",
                "constant_term",
                [one.column for one in piece.inputs],
            )
    products = {name: tuple(p.name for p in pieces) for name, pieces in request.terms.items()}
    columns = {one.column for one in variables}
    recipe = Recipe(
        {one: _as_seen(variable) for one, variable in variables.items()},
        parts,
        _code(products, parts, constant),
        {},
        {name: sorted(table.missing(name)) for name in columns},
        {name: sorted(table.kept(name)) for name in columns},
        request.formula,
    )
    width = sum(math.prod(map(len, recipe.codings(term))) for term in recipe.terms)
    check_size(len(next(iter(variables.values())).values), width)
    bases = recipe.bases(variables)
    shared = {n for term in products if len(recipe.factors(term)) > 1 for n in recipe.powers(term)}
    means = {n: np.array([values.mean() for values in bases[n]]) for n in parts if n in shared}
    return replace(recipe, means=means), recipe.design(bases)


def _as_seen(variable: Variable) -> Variable:
    """With no rows, and only the levels that they had."""
    if variable.levels is None or variable.logical:
        return replace(variable, values=np.empty(0))
    return variable.without_rows(np.flatnonzero(np.bincount(variable.values.astype(int))).tolist())


def _code(
    products: Mapping[str, tuple[str, ...]], parts: Mapping[str, Part], constant: bool
) -> dict[str, Term]:
    """A factor gets contrasts where the model already holds its term without it.

    Lower orders come first, wherever they were written. With no constant, the first factor has
    every level.
    """
    factors = {name for name, part in parts.items() if part.contrasts is not None}
    rank = {name: j for j, name in enumerate(parts)}
    earlier: dict[frozenset, list[set[str]]] = {}  # the factors of terms, by their other parts
    terms = {}
    for term, names in sorted(products.items(), key=lambda item: len(item[1])):
        for name, count in Counter(names).items():
            require(count == 1 or parts[name].is_number, f"In {term}, {name} has no powers.")
        own = set(names) & factors
        alike = earlier.setdefault(frozenset(Counter(n for n in names if n not in own).items()), [])
        full = {
            name
            for name in own
            if len(names) > 1 and not any(own - {name} <= other for other in alike)
        }
        if own and not constant:
            full, constant = full | {min(own, key=rank.__getitem__)}, True
        alike.append(own)
        terms[term] = Term(names, tuple(name in full for name in names))
    return {term: terms[term] for term in products}
