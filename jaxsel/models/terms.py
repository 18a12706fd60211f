"""Terms: groups of columns that enter and leave a model together."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jaxsel.errors import InputError, require, unknown
from jaxsel.models.centring import Centring
from jaxsel.pytrees import Values

#: A term's name, or its position.
TermName = str | int


class Terms(NamedTuple):
    """T terms over p covariate columns, as arrays. q is the width of the widest term."""

    columns: Values  # (T, q) the columns of each term, padded
    filled: Values  # (T, q) false for the padding
    of_column: Values  # (p,) the term of each column
    forced: Values  # (T,) in every model
    parts: Values  # (T, T) whether the row's term is an interaction that contains the column's
    centring: Centring | None = None  # how interactions become products of centred columns


@dataclass(frozen=True)
class Layout:
    """The names of a design's columns and terms, and the relations between the terms.

    Attributes
    ----------
    columns
        The name of each covariate column.
    terms
        The positions of each term's columns.
    forced
        Terms that are in every model.
    factors
        The variables of which each term is the product. A term is a part of every term whose
        variables include its own.
    centring
        Where the design's maker knows it: the (p, p) matrix that turns the columns into products
        of centred ones. Otherwise it is found from the columns' names.
    padding
        The number of last terms that are only there to fill a program's shapes.
    """

    columns: tuple[str, ...]
    terms: Mapping[str, tuple[int, ...]]
    forced: tuple[str, ...]
    factors: Mapping[str, frozenset[str]]
    centring: np.ndarray | None = field(default=None, compare=False)
    padding: int = 0

    @classmethod
    def of(
        cls,
        columns: int | Sequence[str],
        terms: Mapping[str, Sequence[TermName]] | None = None,
        forced: Iterable[TermName] = (),
    ) -> "Layout":
        """Lay out named columns, or a number of columns called x1, x2 and so on.

        `terms` groups columns, by name or position; any other column is a term by itself.
        A term named ``a:b`` is the interaction of the terms ``a`` and ``b``.
        """
        names = [f"x{j + 1}" for j in range(columns)] if isinstance(columns, int) else list(columns)
        require(len(set(names)) == len(names), "Column names must be unique.")
        index = {name: j for j, name in enumerate(names)}
        groups = {
            term: tuple(positions(members, index, "column"))
            for term, members in (terms or {}).items()
        }
        grouped = [j for members in groups.values() for j in members]
        require(all(groups.values()), "Every term needs at least one column.")
        require(len(set(grouped)) == len(grouped), "A column can belong to only one term.")
        for j in sorted(set(range(len(names))) - set(grouped)):
            require(names[j] not in groups, f"{names[j]!r} names a term and a column outside it.")
            groups[names[j]] = (j,)
        groups = dict(sorted(groups.items(), key=lambda item: min(item[1])))
        order = list(groups)
        return cls(
            tuple(names),
            groups,
            tuple(order[t] for t in positions(forced, order, "term")),
            {term: frozenset(term.split(":")) for term in order},
        )

    def padded(self, width: int) -> "Layout":
        """With `width` columns and as many terms. The new terms have one column or none."""
        known = len(self.columns)
        names = [f"\0{j}" for j in range(width - len(self.terms))]
        terms = {name: (known + j,) * (known + j < width) for j, name in enumerate(names)}
        centring = None if self.centring is None else np.eye(width)
        if centring is not None:
            centring[:known, :known] = self.centring
        return replace(
            self,
            columns=(*self.columns, *names[: width - known]),
            terms={**self.terms, **terms},
            factors={**self.factors, **{name: frozenset([name]) for name in names}},
            centring=centring,
            padding=len(names),
        )

    def mask(self, names: Iterable[TermName]) -> np.ndarray:
        """(T,) true for the terms named."""
        mask = np.zeros(len(self.terms), bool)
        mask[positions(names, list(self.terms), "term")] = True
        return mask

    def by_term(self, setting: float | Mapping[str, float], default: float) -> np.ndarray:
        """(T,) from one number, or from a mapping whose missing terms take `default`."""
        if not isinstance(setting, Mapping):
            return np.full(len(self.terms), float(setting))
        values = np.full(len(self.terms), float(default))
        values[positions(setting, list(self.terms), "term")] = list(setting.values())
        return values

    @cached_property
    def arrays(self) -> Terms:
        """The form that compiled code takes."""
        count, width = len(self.terms), max(map(len, self.terms.values()))
        columns = np.zeros((count, width), np.int32)
        filled = np.zeros((count, width), bool)
        of_column = np.zeros(len(self.columns), np.int32)
        parts = np.zeros((count, count), bool)
        factors = [self.factors[term] for term in self.terms]
        for t, members in enumerate(self.terms.values()):
            columns[t, : len(members)] = members
            filled[t, : len(members)] = True
            of_column[list(members)] = t
            if len(factors[t]) > 1:
                parts[t] = [other < factors[t] for other in factors]
        return Terms(columns, filled, of_column, self.mask(self.forced), parts)

    def centred(self, wanted: np.ndarray) -> Terms:
        """`arrays`, with the (T,) `wanted` interactions as products of centred columns."""
        terms = self.arrays
        if self.centring is None:
            products = np.flatnonzero(terms.parts.any(axis=1)[terms.of_column])
            centring = Centring.of_names(self.columns, products.tolist())
        else:
            centring = Centring.of_matrix(self.centring)
        if centring is None:
            return terms
        factor = centring.factor * wanted[terms.of_column[centring.higher]]
        return terms._replace(centring=centring._replace(factor=factor))


def positions(
    wanted: Iterable[TermName], names: Sequence[str] | dict[str, int], kind: str
) -> list[int]:
    """The positions in `names` of items given by name or by position."""
    index = names if isinstance(names, dict) else {name: j for j, name in enumerate(names)}
    found = []
    for item in [wanted] if isinstance(wanted, str) else wanted:
        if isinstance(item, int | np.integer) and not isinstance(item, bool):
            require(0 <= item < len(names), f"No {kind} {item}: there are {len(names)}, from 0.")
            found.append(int(item))
        elif item in index:
            found.append(index[item])
        else:
            raise InputError(unknown(kind, item, names))
    return found
