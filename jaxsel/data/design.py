"""From variables to a design matrix whose columns are grouped into terms."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from jaxsel.batch.jobs import check_size
from jaxsel.data.notices import Notice, listing
from jaxsel.data.reading import Table
from jaxsel.data.variables import Variable
from jaxsel.errors import DataError, InputError, require

_MOST_LEVELS = 30  # of a text column that has not been declared a factor
_RARE = 2
_ID_NAME = re.compile(r"(?:^|[\W_])(?:id|nr|no|number)$|^id[\W_]|(?:pat|subj|record)\w*id$", re.I)


@dataclass(frozen=True)
class Block:
    """One term: its columns by name, and the variables of which it is the product."""

    columns: dict[str, np.ndarray]
    factors: frozenset[str]


def split_term(term: str, table: Table) -> list[str]:
    """The columns that `term` names: one, or several joined by colons. A name may hold a colon."""
    pieces = str(term).split(":")
    for end in range(len(pieces), 0, -1):
        head = ":".join(pieces[:end])
        if head in table.frame.columns or head.strip() in table.frame.columns:
            rest = split_term(":".join(pieces[end:]), table) if pieces[end:] else []
            return [table.name(head), *rest]
    return [table.name(pieces[0])]


def refuse_identifier(variable: Variable, implicit: bool) -> None:
    """Refuse an ID or free text. Numbers count as an ID only if nobody asked for the column."""
    values, name = variable.values, variable.name
    if variable.levels is not None:
        count = len(np.unique(values))
        if variable.declared or count <= min(_MOST_LEVELS, max(len(values) / 2, 4)):
            return
        what = f"{count} different texts in {len(values)} rows"
        remedy = "name it with --categorical if it really is a factor"
    else:
        head = values[:100]
        if not implicit or len(head) < 10 or (head % 1).any() or len(np.unique(head)) < len(head):
            return
        if not (_ID_NAME.search(name) or (np.diff(head) == 1).mean() > 0.5):
            return
        what, remedy = "a different whole number in each row", "list it in --terms to use it"
    raise DataError(
        f"Column {name!r} looks like an identifier or free text: it has {what}. Leave it out with "
        f"--exclude or --terms, or {remedy}.",
        "identifier",
        [name],
    )


def with_reference(variable: Variable, reference: object, notices: list[Notice]) -> Variable:
    """Put the reference level first. Text keeps only the levels that occur."""
    levels, name = variable.levels or (), variable.name
    seen = set(np.unique(variable.values).astype(int).tolist())
    first = min(seen) if reference is None else variable.find(reference)
    if first is None or first not in seen:
        raise DataError(
            f"The reference level {reference!r} does not occur in the rows used of {name!r}, "
            f"which has {listing(levels[j] for j in sorted(seen))}.",
            "unknown_level",
            [name],
        )
    order = [first] + [
        j for j in range(len(levels)) if j != first and (variable.declared or j in seen)
    ]
    if absent := tuple(f"{name}[{levels[j]}]" for j in order if j not in seen):
        message = f"No row used has {listing(absent)}, so that coefficient is missing."
        notices.append(Notice("level_absent", message, absent))
    counts = np.bincount(variable.values.astype(int))
    if rare := [levels[j] for j in sorted(seen) if counts[j] <= _RARE and not variable.declared]:
        message = f"In {name!r}, only a row or two have {listing(rare)}. Check for a typing error."
        notices.append(Notice("rare_level", message, (name,)))
    position = np.zeros(len(levels))
    position[order] = range(len(order))
    return Variable(name, position[variable.values.astype(int)], tuple(levels[j] for j in order))


def blocks_of_terms(
    terms: Mapping[str, Sequence[str]],
    variables: Mapping[str, Variable],
    splines: Mapping[str, int],
) -> dict[str, Block]:
    """Expand each term, given the variables that it multiplies."""

    def width(name: str) -> int:
        return splines.get(name) or max(len(variables[name].levels or "..") - 1, 1)

    rows = len(next(iter(variables.values())).values)
    check_size(rows, sum(math.prod(map(width, parts)) for parts in terms.values()))
    expanded = {name: _expand(variable, splines.get(name)) for name, variable in variables.items()}
    blocks = {}
    for term, parts in terms.items():
        columns = {}
        for choice in itertools.product(*(expanded[part].items() for part in parts)):
            names, (first, *others) = zip(*choice, strict=True)
            columns[":".join(names)] = math.prod(others, start=first)
        # A repeated variable, as in age:age, is a power that contains the lower ones.
        powers = (f"{part}\0{parts[:j].count(part)}" for j, part in enumerate(parts))
        blocks[term] = Block(columns, frozenset(powers))
    return blocks


def _expand(variable: Variable, spline: int | None) -> dict[str, np.ndarray]:
    name, values = variable.name, variable.values
    if spline is not None:
        require(variable.levels is None, f"{name!r} is a factor, so it cannot be a spline.")
        return _restricted_cubic(name, values, spline)
    if variable.levels is None:
        return {name: values}
    if len(variable.levels) == 1:
        return {name: np.zeros_like(values)}
    return {f"{name}[{level}]": values == j for j, level in enumerate(variable.levels) if j}


def _restricted_cubic(name: str, x: np.ndarray, df: int) -> dict[str, np.ndarray]:
    """Harrell's basis, with df + 1 knots at his quantiles. The first column is x itself."""
    require(df in range(2, 11), f"A spline has 2 to 10 degrees of freedom, not {df!r}.")
    outer = {2: 0.1, 3: 0.05, 4: 0.05, 5: 0.05}.get(df, 0.025)
    knots = np.quantile(x, np.linspace(outer, 1 - outer, df + 1))
    if (np.diff(knots) == 0).any():
        message = f"{name!r} has too few distinct values for a spline of {df} degrees of freedom."
        raise DataError(message, "spline", [name])
    cubes = np.maximum(x - knots[:, None], 0) ** 3 / (knots[-1] - knots[0]) ** 2
    share = ((knots[-1] - knots[:-2]) / (knots[-1] - knots[-2]))[:, None]
    basis = [x, *(cubes[:-2] - share * cubes[-2] + (share - 1) * cubes[-1])]
    return {f"{name}[spline {j + 1}]": column for j, column in enumerate(basis)}


class Formula:
    """A formulaic formula: ``y ~ a + b``, or its right-hand side alone."""

    def __init__(self, text: str, table: Table, reserved: Sequence[str]) -> None:
        import formulaic

        left, _, right = text.rpartition("~")
        self.outcome = left.strip().strip("`") or None
        others = [c for c in table.frame.columns if c not in (*reserved, self.outcome)]
        try:
            context = {"__formulaic_variables_available__": others}
            self._right = formulaic.Formula(right, _context=context, _ordering="none")
        except Exception as error:
            raise InputError(f"Cannot read the formula: {error}") from error
        self.intercept = any(str(term) == "1" for term in self._right)
        self.variables = [table.name(name) for name in sorted(self._right.required_variables)]

    def blocks(self, variables: Mapping[str, Variable]) -> dict[str, Block]:
        """Evaluate the formula. Factors are coded against their first level."""
        import formulaic

        frame = pd.DataFrame(
            {
                name: v.values
                if v.levels is None
                else pd.Categorical.from_codes(v.values.astype(int), pd.Index(v.levels))
                for name, v in variables.items()
            }
        )
        try:
            with np.errstate(all="ignore"):
                matrix = formulaic.model_matrix(self._right, frame, context={}, na_action="ignore")
        except Exception as error:
            raise InputError(f"Cannot evaluate the formula: {error}") from error
        check_size(*matrix.shape)
        blocks = {}
        for term, positions in matrix.model_spec.term_indices.items():
            if str(term) != "1" and positions:
                parts = [factor.expr for factor in term.factors]
                columns = {
                    matrix.columns[j].replace("[T.", "["): matrix.iloc[:, j].to_numpy(float)
                    for j in positions
                }
                blocks[":".join(parts)] = Block(columns, frozenset(parts))
        return blocks
