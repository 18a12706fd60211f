"""A part of a term, as fitted to the rows: its levels, knots or centres, and its columns."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from jaxsel.batch.limits import check_size
from jaxsel.data.notices import Notice, listing
from jaxsel.data.request import Input, Piece
from jaxsel.data.splines import place_knots, restricted_cubic
from jaxsel.data.table import Table, tidy
from jaxsel.data.variables import Variable, read_levels
from jaxsel.errors import DataError, InputError, require

Variables: TypeAlias = Mapping[Input, Variable]

_RARE = 2


@dataclass(frozen=True)
class Part:
    """How a `piece` becomes columns.

    Attributes
    ----------
    names
        Those of its basis: a number, the columns of a curve, or one indicator for each level.
    contrasts
        Where the basis adds up to a constant, the columns that stand for it beside one: each is a
        position in the basis, or weights over it.
    factor
        The levels, with no rows.
    state
        What the transforms of an expression have learnt.
    by_row
        False if a row's value depends on the other rows in a way that `state` does not hold.
    """

    piece: Piece
    names: tuple[str, ...]
    contrasts: Mapping[str, int | np.ndarray] | None = None
    factor: Variable | None = None
    knots: tuple[float, ...] = ()
    state: dict[str, Any] = field(default_factory=dict)
    by_row: bool = True

    @property
    def is_number(self) -> bool:
        """Whether it is one numeric column."""
        return self.contrasts is None and len(self.names) == 1

    def basis(self, variables: Variables) -> list[np.ndarray]:
        """For complete rows. The variables' levels must be in the order that they had in `fit`."""
        if self.piece.expression is None:
            value: Any = variables[self.piece.inputs[0]]
        else:
            value = _evaluate(self.piece, variables, copy.deepcopy(self.state))
        if self.factor is not None:
            own = self.factor.levels or ()
            value = value if isinstance(value, Variable) else _as_factor(self.piece, value)
            position = np.array([own.index(one) if one in own else -1 for one in value.levels])
            if value.levels != own and (found := position[value.values.astype(int)]).min() < 0:
                level = value.levels[int(value.values[found.argmin()])]
                message = f"{self.piece.name} has the level {level!r}, which the model has not."
                raise DataError(message, "unknown_level", [one.column for one in self.piece.inputs])
            return [
                value.values == (value.levels.index(one) if one in value.levels else -1)
                for one in own
            ]
        columns = [value.values] if isinstance(value, Variable) else list(_numbers(value).values())
        return restricted_cubic(columns[0], self.knots) if self.knots else columns

    def coding(self, full: bool) -> Mapping[str, int | np.ndarray]:
        """Its columns in a term, as `contrasts` describes them."""
        if full or self.contrasts is None:
            return {name: j for j, name in enumerate(self.names)}
        return self.contrasts

    def to_dict(self) -> dict[str, Any]:
        """Plain values, enough to code a row by hand."""
        described: dict[str, Any] = {"from": [one.column for one in self.piece.inputs]}
        if self.factor is not None:
            described["levels"] = self.factor.levels
            if self.factor.codes != self.factor.levels and not self.factor.logical:
                described["codes"] = self.factor.codes
        weights = {k: v for k, v in (self.contrasts or {}).items() if isinstance(v, np.ndarray)}
        spelt = self.piece.expression.spelt if self.piece.expression else str
        transforms = {spelt(call): state for call, state in self.state.items() if state}
        others = {"contrasts": weights, "knots": self.knots, "transforms": transforms}
        return _plain(described | {name: value for name, value in others.items() if value})


def fit_part(piece: Piece, variables: Variables, reference: object, notices: list[Notice]) -> Part:
    """Learn from the rows used whatever the columns of `piece` depend on."""
    name, state, by_row = piece.name, dict[str, Any](), True
    if piece.expression is None:
        value: Any = variables[piece.inputs[0]]
    else:
        value = _evaluate(piece, variables, state)
        by_row = _is_by_row(piece, variables, state, value)
        if piece.factor or _is_factor(value):
            value = _as_factor(piece, value)
    if isinstance(value, Variable) and value.levels is not None:
        require(piece.spline is None, f"{value.name!r} is a factor, so it cannot be a spline.")
        reference = reference if piece.reference is None else piece.reference
        return replace(_fit_factor(piece, value, reference, notices), state=state, by_row=by_row)

    columns = {"": value.values} if isinstance(value, Variable) else _numbers(value)
    if piece.expression is not None:
        check_finite({name + suffix: values for suffix, values in columns.items()})
    names, contrasts = tuple(name + suffix for suffix in columns), None
    knots: tuple[float, ...] = ()
    if piece.spline is not None:
        require(len(columns) == 1, f"In {name}, a spline needs one column.")
        knots = place_knots(name, next(iter(columns.values())), piece.spline)
        names = tuple(f"{name}[spline {j}]" for j in range(1, len(knots)))
        if np.ndim(piece.spline) == 0 and len(names) != piece.spline:
            message = (
                f"Because of ties, {name!r} has {len(knots)} knots and not {piece.spline + 1}: "
                f"{listing(knots, 12)}."
            )
            notices.append(Notice("spline_knots", message, (name,)))
    elif len(columns) > 1 and np.allclose(sum(columns.values()), 1, rtol=0, atol=1e-10):
        contrasts = {column: j for j, column in enumerate(names) if j}
    return Part(piece, names, contrasts, None, knots, state, by_row)


def check_finite(columns: Mapping[str, np.ndarray]) -> None:
    """Refuse the columns of a transform or product that has no value in some row."""
    if bad := [name for name, values in columns.items() if not np.isfinite(values).all()]:
        raise DataError(f"{listing(bad)} is infinite or undefined in some rows.", "infinite", bad)


def _fit_factor(piece: Piece, variable: Variable, reference: object, notices: list[Notice]) -> Part:
    """The reference level comes first. Text keeps only the levels that occur."""
    name, levels = piece.name, variable.levels or ()
    check_size(len(variable.values), len(levels) - 1)
    counts = np.bincount(variable.values.astype(int), minlength=len(levels))
    seen = np.flatnonzero(counts).tolist()

    def position(level: object, kind: str) -> int:
        if (found := variable.find(level)) is None or not counts[found]:
            raise DataError(
                f"The {kind} {level!r} does not occur in the rows used of {variable.name!r}, "
                f"which has {listing(levels[j] for j in seen)}.",
                "unknown_level",
                [variable.name],
            )
        return found

    order = seen
    if piece.order is not None:
        order = [position(level, "level") for level in piece.order]
        require(sorted(order) == seen, f"{name} must list each of {listing(levels)} once.")
    first = order[0] if reference is None else position(reference, "reference level")
    if variable.declared and piece.order is None and piece.contrasts is None:
        order = list(range(len(levels)))
    order = [first, *(j for j in order if j != first)]
    if absent := tuple(f"{name}[{levels[j]}]" for j in order if not counts[j]):
        message = f"No row used has {listing(absent)}, so that coefficient is missing."
        notices.append(Notice("level_absent", message, absent))
    typed = not (variable.declared or variable.logical)
    if rare := [levels[j] for j in seen if counts[j] <= _RARE and typed]:
        message = f"In {name!r}, only a row or two have {listing(rare)}. Check for a typing error."
        notices.append(Notice("rare_level", message, (name,)))

    factor = variable.without_rows(order)
    names = tuple(f"{name}[{level}]" for level in factor.levels or ())
    contrasts: dict[str, Any] = {column: j for j, column in enumerate(names) if j}
    if len(names) == 1:
        contrasts = {name: np.zeros(1)}
    elif piece.contrasts is not None:
        contrasts = _custom_contrasts(piece, list(factor.levels or ()))
    elif variable.logical and not piece.factor:
        contrasts = {name: 1}
    return Part(piece, names, contrasts, factor)


def _custom_contrasts(piece: Piece, levels: list[str]) -> dict[str, np.ndarray]:
    try:
        matrix = piece.contrasts.get_coding_matrix(levels, reduced_rank=True)
    except Exception as error:
        raise InputError(f"Cannot apply the contrasts of {piece.name}: {error}") from error
    form = piece.contrasts.get_factor_format(levels, reduced_rank=True).replace("[T.", "[")
    return {form.format(name=piece.name, field=k): v.to_numpy(float) for k, v in matrix.items()}


def _evaluate(piece: Piece, variables: Variables, state: dict[str, Any]) -> Any:
    def series(variable: Variable) -> pd.Series:
        if variable.levels is None or variable.logical:
            return pd.Series(variable.values)
        return pd.Series(pd.Categorical.from_codes(variable.values.astype(int), variable.levels))

    assert piece.expression is not None
    inputs = [series(variables[one]) for one in piece.inputs]
    value = piece.expression.evaluate(inputs, state)
    value = getattr(value, "__wrapped__", value)
    shapes = map(np.shape, value.values() if isinstance(value, dict) else [value])
    fits = all(shape[:1] == (len(inputs[0]),) and len(shape) <= 2 for shape in shapes)
    require(fits, f"{piece.name} does not give a value for each row.")
    return value


def _is_factor(value: Any) -> bool:
    if isinstance(value, dict) or np.ndim(value) != 1:
        return False
    return isinstance(getattr(value, "dtype", None), pd.CategoricalDtype) or (
        np.asarray(value).dtype.kind not in "iuf"
    )


def _as_factor(piece: Piece, value: Any) -> Variable:
    require(np.ndim(value) == 1, f"In {piece.name}, a factor needs one column.")
    table = Table(pd.Series(value).to_frame(piece.name))
    variable = read_levels(table, piece.name, declared=False)
    check_finite({piece.name: variable.values})
    return replace(variable, logical=np.asarray(value).dtype == bool)


def _numbers(value: Any) -> dict[str, np.ndarray]:
    """The columns of a value, by the ends of their names."""
    if isinstance(value, dict):
        return {f"[{tidy(key)}]": np.asarray(column, float) for key, column in value.items()}
    array = np.asarray(value, float)
    return {"": array} if array.ndim == 1 else {f"[{j}]": v for j, v in enumerate(array.T, 1)}


def _is_by_row(piece: Piece, variables: Variables, state: dict[str, Any], value: Any) -> bool:
    """Whether rows, evaluated alone, get the values that they have among all."""

    def cells(values: Any) -> np.ndarray:
        return np.column_stack([*values.values()]) if isinstance(values, dict) else np.array(values)

    whole, first = cells(value), variables[piece.inputs[0]].values
    for row in {0, int(first.argmin()), int(first.argmax())}:
        one = {
            key: replace(variables[key], values=variables[key].values[[row]])
            for key in piece.inputs
        }
        try:
            alone = cells(_evaluate(piece, one, copy.deepcopy(state)))[0]
        except InputError:
            return False
        same = np.allclose if whole.dtype.kind == "f" else np.array_equal
        if not same(alone, whole[row]):
            return False
    return True


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value
