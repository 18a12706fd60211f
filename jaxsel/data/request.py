"""The terms that a user asks for, whether by `terms` or by a formula."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from jaxsel.data.expressions import Expression
from jaxsel.data.table import Table
from jaxsel.errors import DataError


class Input(NamedTuple):
    """A column, and whether the formula reads it as a factor whatever it holds."""

    column: str
    factor: bool = False


@dataclass(frozen=True)
class Piece:
    """One of the things that a term multiplies: a column, or an `expression` of its `inputs`.

    Attributes
    ----------
    factor, reference, order, contrasts
        Whether it is to be a factor, and how that is coded.
    spline
        Its degrees of freedom or its knots.
    power
        k, for ``I(x**k)``.
    """

    name: str
    inputs: tuple[Input, ...]
    expression: Expression | None = None
    factor: bool = False
    reference: Any = None
    order: Sequence[Any] | None = None
    contrasts: Any = None
    spline: Any = None
    power: int | None = None

    @classmethod
    def of(cls, column: str) -> "Piece":
        """A column as it is."""
        return cls(column, (Input(column),))


@dataclass
class Request:
    """Terms by name, and whatever else a formula says.

    Attributes
    ----------
    implicit
        The columns that came in as "all others", and that nobody named.
    roles
        The columns that the formula gives for the outcome and the other roles.
    """

    terms: dict[str, tuple[Piece, ...]]
    forced: list[str]
    implicit: set[str]
    formula: bool = False
    intercept: bool = True
    roles: dict[str, list[str]] = field(default_factory=dict)

    @property
    def pieces(self) -> dict[str, Piece]:
        """By name, in the order in which they first appear."""
        return {piece.name: piece for pieces in self.terms.values() for piece in pieces}

    @property
    def inputs(self) -> list[Input]:
        """Everything that must be read."""
        return list(dict.fromkeys(one for piece in self.pieces.values() for one in piece.inputs))


def as_list(names: Any) -> list[Any]:
    """An option that takes one name or several."""
    several = isinstance(names, Iterable) and not isinstance(names, str)
    return [] if names is None else list(names) if several else [names]


def from_terms(
    table: Table, terms: Any, others: list[str], forced: list[str], excluded: list[str]
) -> Request:
    """The `terms`, or else the `others`. A forced term that is not listed is put first."""
    listed = [[name] for name in others] if terms is None else as_terms(table, as_list(terms))
    by_columns: dict[tuple[str, ...], list[str]] = {}
    for columns in listed:
        if tuple(sorted(columns)) in by_columns:
            message = f"The term {':'.join(columns)!r} is given twice."
            raise DataError(message, "duplicate_names", columns)
        if not set(columns) & set(excluded):
            by_columns[tuple(sorted(columns))] = columns
    kept = {tuple(sorted(columns)): columns for columns in as_terms(table, forced)}
    by_columns = {key: kept[key] for key in kept if key not in by_columns} | by_columns
    return Request(
        {":".join(columns): tuple(map(Piece.of, columns)) for columns in by_columns.values()},
        [":".join(by_columns[key]) for key in kept],
        set(others if terms is None else ()) - {name for key in kept for name in key},
    )


def as_terms(table: Table, terms: list[str]) -> list[list[str]]:
    """The columns of each term: one, or several joined by colons. A name may hold a colon."""
    return [_split(str(term).split(":"), table) for term in terms]


def _split(pieces: list[str], table: Table) -> list[str]:
    for end in range(len(pieces), 0, -1):
        if (name := table.find(":".join(pieces[:end]))) is not None:
            return [name, *_split(pieces[end:], table)]
    return [table.name(pieces[0])] if pieces else []
