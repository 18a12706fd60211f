"""Interactions as products of centred columns, written in the columns of the design.

No row is needed. Each part of a term spans a small space, and a product of parts is a Kronecker
product in those spaces. Whether the lower terms can make up a shift is decided there, exactly.
"""

import functools
import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from jaxsel.data.notices import listing
from jaxsel.data.numbers import number
from jaxsel.data.parts import Part
from jaxsel.data.recipe import Recipe
from jaxsel.data.request import Input
from jaxsel.data.table import tidy
from jaxsel.data.variables import Variable
from jaxsel.errors import DataError, require

_LARGEST_SPACE = 20_000  # a larger one cannot have its lower terms within the limit on columns


class Interactions:
    """The interactions of a recipe. `constant` says that a shift can go into an intercept."""

    def __init__(self, recipe: Recipe, constant: bool) -> None:
        self.recipe = recipe
        self.factors = factors = {term: recipe.factors(term) for term in recipe.terms}
        self.lower = {
            term: [other for other in factors if factors[other] < own]
            for term, own in factors.items()
            if len(own) > 1
        }
        self.products = {
            term: _Product(recipe, term, lower) for term, lower in self.lower.items() if constant
        }

    def matrix(self, at: Mapping[str, Any]) -> np.ndarray | None:
        """A, such that [1, X] @ A has centred products in place of the interactions."""
        if not self.products:
            return None
        centres = {**self.recipe.means, **self._bases_at(at)}
        positions, count = {}, 1
        for term in self.recipe.terms:
            positions[term] = list(range(count, count := count + len(self.recipe.columns(term))))
        matrix = np.eye(count)
        for term, product in self.products.items():
            if product.centred:
                rows = [0, *(j for other in self.lower[term] for j in positions[other])]
                shift = product.shift({name: centres[name] for name in product.centred})
                matrix[np.ix_(rows, positions[term])] = product.solver @ shift
        return matrix

    def partners(self, at: Mapping[str, Any]) -> dict[str, dict[str, float | str]]:
        """For each term inside an interaction, where its partners are when its effect is stated."""
        partners: dict[str, dict[str, float | str]] = {}
        for term, lower in self.lower.items():
            centred = self.products[term].centred if self.products else ()
            for other in lower:
                for name in sorted(
                    {n.rstrip("\0") for n in self.factors[term] - self.factors[other]}
                ):
                    partners.setdefault(other, {}).update(self._place(name, name in centred, at))
        return {term: partners[term] for term in self.recipe.terms if term in partners}

    def checked(self, at: Mapping[str, Any]) -> dict[str, float | str]:
        """`at` with numbers as numbers and levels by their names. Each must have an effect."""
        movable = {one.column: one for name in self._centred() for one in self._inputs(name)}
        values: dict[str, float | str] = {}
        for column, value in at.items():
            require(
                column in movable,
                f"`at` has no effect for {column!r}: that needs an intercept, and an interaction "
                "with it whose lower terms are in the model.",
            )
            variable = self.recipe.inputs[movable[column]]
            position = _row(variable, value).values[0]
            values[column] = variable.levels[int(position)] if variable.levels else float(position)
        self._bases_at(values)
        return values

    def _centred(self) -> set[str]:
        return {name for product in self.products.values() for name in product.centred}

    def _inputs(self, name: str) -> tuple[Input, ...]:
        return self.recipe.parts[name].piece.inputs

    def _bases_at(self, at: Mapping[str, Any]) -> dict[str, np.ndarray]:
        bases = {}
        for name in self._centred():
            columns = [one.column for one in self._inputs(name)]
            if not set(columns) & set(at):
                continue
            part = self.recipe.parts[name]
            require(set(columns) <= set(at), f"For {name}, `at` needs all of {listing(columns)}.")
            require(part.by_row, f"{name} depends on all the rows, so `at` cannot be used for it.")
            row = {one: _row(self.recipe.inputs[one], at[one.column]) for one in self._inputs(name)}
            bases[name] = np.array(part.basis(row), float)[:, 0]
            require(np.isfinite(bases[name]).all(), f"{name} has no value where `at` puts it.")
        return bases

    def _place(self, name: str, centred: bool, at: Mapping[str, Any]) -> dict[str, float | str]:
        part, columns = self.recipe.parts[name], [one.column for one in self._inputs(name)]
        if not centred:
            return {name: _origin(part)}
        if columns[0] in at:
            return {column: at[column] for column in columns}
        if part.is_number:
            return {name: float(self.recipe.means[name][0])}
        return {name: f"its average over {'rows' if part.factor is None else 'levels'}"}


class _Product:
    """One interaction, and those of its parts that the `lower` terms allow to be `centred`."""

    def __init__(self, recipe: Recipe, term: str, lower: list[str]) -> None:
        self.recipe, self.term, self.powers = recipe, term, recipe.powers(term)
        self.centred: list[str] = []
        self.ones = {name: self._one(name) for name in self.powers}
        if math.prod(map(len, self.ones.values())) > _LARGEST_SPACE:
            return
        constant = functools.reduce(np.kron, self.ones.values())[:, None]
        span = np.hstack([constant, *(self._columns(other, {}) for other in lower)])
        self.solver = np.linalg.pinv(span, rcond=1e-10)
        self.solver[np.abs(self.solver) < 1e-12] = 0

        def can_centre(names: Collection[str]) -> bool:
            # At any centres at all, which irregular ones stand for.
            sizes = {name: len(recipe.parts[name].names) for name in names}
            shift = self.shift({n: np.sqrt(np.arange(k) + 2) / np.pi for n, k in sizes.items()})
            return np.allclose(span @ (self.solver @ shift), shift, rtol=0, atol=1e-8)

        if can_centre(self.powers):
            self.centred = list(self.powers)
            return
        for name in sorted(self.powers, key=lambda n: (recipe.parts[n].factor is not None, n)):
            self.centred += [name] * can_centre([*self.centred, name])

    def shift(self, centres: Mapping[str, np.ndarray]) -> np.ndarray:
        """What centring adds to the term's columns."""
        return self._columns(self.term, centres) - self._columns(self.term, {})

    def _one(self, name: str) -> np.ndarray:
        """The constant: the sum of a factor's indicators, or else a coordinate of its own."""
        part = self.recipe.parts[name]
        if part.contrasts is not None:
            return np.ones(len(part.names))
        return np.eye(1 + len(part.names) * self.powers[name])[0]

    def _columns(self, term: str, centres: Mapping[str, np.ndarray]) -> np.ndarray:
        parts, powers = self.recipe.terms[term].parts, self.recipe.powers(term)
        columns = []
        for choice in self.recipe.choices(term):
            vectors = dict(self.ones)
            for part, (_, how) in zip(parts, choice, strict=True):
                name, _ = self.recipe.root(part)
                vectors[name] = self._vector(name, how, powers[name], centres.get(name))
            columns.append(functools.reduce(np.kron, vectors.values()))
        return np.column_stack(columns)

    def _vector(self, name: str, how: Any, power: int, centre: np.ndarray | None) -> np.ndarray:
        part, one = self.recipe.parts[name], self.ones[name]
        size = len(part.names)
        weights = (np.arange(size) == how).astype(float) if isinstance(how, int) else how
        offset = 0.0 if centre is None else centre @ weights
        if part.is_number:
            binomial = [math.comb(power, j) * (-offset) ** (power - j) for j in range(power + 1)]
            return np.pad(binomial, (0, len(one) - power - 1))
        return np.pad(weights, (len(one) - size, 0)) - offset * one


def _row(variable: Variable, value: Any) -> Variable:
    """A variable with one row."""
    position = number(tidy(value)) if variable.levels is None else variable.find(value)
    if position is None or not np.isfinite(position):
        wanted = f"one of {listing(variable.levels)}" if variable.levels else "a number"
        message = f"`at` needs {wanted} for {variable.name!r}, not {value!r}."
        raise DataError(message, "invalid", [variable.name])
    return replace(variable, values=np.array([position], float))


def _origin(part: Part) -> float | str:
    """Where a part's columns are all zero."""
    if part.factor is not None and part.factor.levels and part.piece.contrasts is None:
        return part.factor.levels[0]
    return 0.0 if part.is_number else "the zero of its columns"
