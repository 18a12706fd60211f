"""The recipe of a design: everything that was learnt from the rows, to code any others alike."""

import itertools
import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxsel.batch.hardware import aligned_empty
from jaxsel.data.notices import listing
from jaxsel.data.parts import Part, Variables, check_finite
from jaxsel.data.reading import Source, read_table
from jaxsel.data.request import Input
from jaxsel.data.table import Table
from jaxsel.data.variables import Variable, read_like
from jaxsel.errors import DataError, require

_STRETCH = 4096  # rows at a time, which stay in the cache


class Term(NamedTuple):
    """A product of parts. One that is `full` has a column for every level, and no contrasts."""

    parts: tuple[str, ...]
    full: tuple[bool, ...]


@dataclass(frozen=True)
class Recipe:
    """From a table to the columns of a design.

    Attributes
    ----------
    inputs
        How each column was read, as a variable with no rows.
    means
        Of the basis of each part of an interaction, in the rows used.
    missing_values, not_missing
        Those options, for each column that is read.
    first_fastest
        The order of an interaction's columns: as in R, or else with the last part varying fastest.
    """

    inputs: Mapping[Input, Variable]
    parts: Mapping[str, Part]
    terms: Mapping[str, Term]
    means: Mapping[str, np.ndarray]
    missing_values: dict[str, list[str]]
    not_missing: dict[str, list[str]]
    first_fastest: bool

    def apply(self, source: Source) -> pd.DataFrame:
        """The design of new rows, with no intercept. An incomplete row is NaN throughout.

        Raises
        ------
        DataError
            If a column is absent, or has a level that the rows used did not have.
        """
        self.check_portable()
        table = read_table(source)
        read = {one: self.read(table, like) for one, like in self.inputs.items()}
        keep = np.ones(len(table.frame), bool)
        for variable in read.values():
            keep &= ~np.isnan(variable.values)
        columns = [column for term in self.terms for column in self.columns(term)]
        x = np.full((len(keep), len(columns)), np.nan)
        if keep.any() and columns:
            read = {one: replace(v, values=v.values[keep]) for one, v in read.items()}
            x[keep] = self.design(self.bases(read))
        return pd.DataFrame(x, table.frame.index, columns)

    def check_portable(self) -> None:
        """Refuse a recipe that would mean something else in other rows."""
        for name, part in self.parts.items():
            require(
                part.by_row,
                f"{name} depends on all the rows, so new rows cannot be coded alike. Write its "
                "constants out, or use center() or scale().",
            )

    def read(self, table: Table, like: Variable) -> Variable:
        """A column of new rows, with the levels of `like` and the codes that meant missing."""
        if (name := table.find(like.name)) is None:
            message = (
                f"The model needs a column {like.name!r}. These rows have {listing(table.frame)}."
            )
            raise DataError(message, "unknown_column", [like.name])
        table = replace(
            table,
            missing_values={name: [*table.missing(name), *self.missing_values.get(like.name, ())]},
            not_missing={name: [*table.kept(name), *self.not_missing.get(like.name, ())]},
        )
        return read_like(table, name, like)

    def only(self, terms: Collection[str]) -> "Recipe":
        """For some of the terms, coded as before. It reads no column that they do not need."""
        kept = {name: term for name, term in self.terms.items() if name in terms}
        parts = {n: p for n, p in self.parts.items() if any(n in t.parts for t in kept.values())}
        inputs = {one: self.inputs[one] for part in parts.values() for one in part.piece.inputs}
        return replace(self, inputs=inputs, parts=parts, terms=kept, means={})

    def bases(self, variables: Variables) -> dict[str, list[np.ndarray]]:
        """The basis of each part."""
        return {name: part.basis(variables) for name, part in self.parts.items()}

    def design(self, bases: Mapping[str, list[np.ndarray]]) -> np.ndarray:
        """(n, p) all columns."""
        columns = []
        for name, term in self.terms.items():
            for choice in self.choices(name):
                first, *others = (
                    bases[part][how] if isinstance(how, int) else how @ np.array(bases[part])
                    for part, (_, how) in zip(term.parts, choice, strict=True)
                )
                with np.errstate(all="ignore"):
                    columns.append(math.prod(others, start=first))
                if others or self.parts[term.parts[0]].piece.expression:
                    check_finite({name: columns[-1]})
        x = aligned_empty((len(columns[0]), len(columns)))
        for start in range(0, len(x), _STRETCH):
            rows = slice(start, start + _STRETCH)
            x[rows] = np.array([values[rows] for values in columns], float).T
        return x

    def codings(self, term: str) -> list[Mapping[str, int | np.ndarray]]:
        """The columns of each part of a term."""
        return [self.parts[part].coding(full) for part, full in zip(*self.terms[term], strict=True)]

    def choices(self, term: str) -> Iterator[tuple[tuple[str, int | np.ndarray], ...]]:
        """For each column of a term, the column that it takes from each part."""
        way = slice(None, None, -1 if self.first_fastest else 1)
        options = [coding.items() for coding in self.codings(term)]
        return (choice[way] for choice in itertools.product(*options[way]))

    def columns(self, term: str) -> list[str]:
        """The names of a term's columns."""
        return [":".join(name for name, _ in choice) for choice in self.choices(term)]

    def root(self, part: str) -> tuple[str, int]:
        """A part as a power of another: ``I(x**2)`` is x twice, if x is in the model as it is."""
        piece = self.parts[part].piece
        base = self.parts.get(piece.inputs[0].column)
        return (
            (base.piece.name, piece.power) if piece.power and base and base.is_number else (part, 1)
        )

    def powers(self, term: str) -> dict[str, int]:
        """How often a term multiplies each part."""
        powers: dict[str, int] = {}
        for name, power in map(self.root, self.terms[term].parts):
            powers[name] = powers.get(name, 0) + power
        return powers

    def factors(self, term: str) -> frozenset[str]:
        """For the hierarchy. A power has one more than the power below it, which it so contains."""
        return frozenset(
            n + "\0" * j for n, power in self.powers(term).items() for j in range(power)
        )

    def reference_levels(self) -> dict[str, str]:
        """Of the factors that have one in some term."""
        coded = {n for t in self.terms.values() for n, full in zip(*t, strict=True) if not full}
        return {
            name: part.factor.levels[0]
            for name, part in self.parts.items()
            if name in coded and part.factor and part.factor.levels
            if part.piece.contrasts is None and not part.factor.logical
        }

    def to_dict(self) -> dict[str, Any]:
        """Plain values: each part with its levels, knots and centres, and each term's columns."""
        parts = {name: part.to_dict() for name, part in self.parts.items()}
        for name, means in self.means.items():
            parts[name]["means"] = means.tolist()
        return {"parts": parts, "terms": {term: self.columns(term) for term in self.terms}}
