"""Expressions from a saved model. They are walked node by node, and never given to Python."""

import ast
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxsel.data.expressions import Expression, functions
from jaxsel.errors import InputError

# NumPy's arithmetic, unlike Python's, builds no huge integer or string.
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.true_divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.float_power,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.Invert: operator.invert,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_FUNCTIONS = (
    *("I", "c", "log", "log2", "log10", "log1p", "exp", "exp2", "exp10", "sqrt", "abs", "floor"),
    *("sin", "cos", "pmin", "pmax", "ifelse"),
)
_TRANSFORMS = ("center", "scale", "standardize", "poly", "bs", "cc", "cr", "cs")
_NUMPY = {
    **{f"np.{name}": value for name, value in vars(np).items() if isinstance(value, np.ufunc)},
    **{f"np.{name}": getattr(np, name) for name in ("where", "clip", "round", "isin")},
}
_CONSTANTS = {"TRUE": True, "FALSE": False, "np.pi": np.pi, "np.e": np.e}

_Value = Callable[[Mapping[str, Any], dict[str, Any]], Any]


@dataclass(frozen=True)
class Arithmetic(Expression):
    """An expression of nothing but columns, constants, operators and the known functions."""

    def __post_init__(self) -> None:
        self._parsed()

    def _value(self, columns: dict[str, Any], state: dict[str, Any]) -> Any:
        return self._parsed()(columns, state)

    def _parsed(self) -> _Value:
        try:
            return self._node(ast.parse(self.code, mode="eval").body)
        except (SyntaxError, RecursionError) as error:
            raise InputError(f"Cannot read {self.name}: {error}") from error

    def _node(self, node: ast.expr) -> _Value:
        text = ast.unparse(node)
        match node:
            case ast.Constant(value=bool() | int() | float() | str() | None as value):
                return lambda columns, state: value
            case ast.Name() | ast.Attribute() if text in _CONSTANTS:
                return lambda columns, state: _CONSTANTS[text]
            case ast.Name() if text in (f"_c{j}_" for j in range(len(self.columns))):
                return lambda columns, state: columns[text]
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return self._applied(lambda *values: list(values), items)
            case ast.UnaryOp(op=sign, operand=operand) if type(sign) in _OPERATORS:
                return self._applied(_OPERATORS[type(sign)], [operand])
            case (
                ast.BinOp(left=left, op=sign, right=right)
                | ast.Compare(left=left, ops=[sign], comparators=[right])
            ) if type(sign) in _OPERATORS:
                return self._applied(_OPERATORS[type(sign)], [left, right])
            case ast.Call() if (call := self._call(node)) is not None:
                return call
        raise InputError(
            f"A saved model holds only arithmetic and the usual functions, and {self.name} has "
            f"{self.spelt(text)}. Add it to the data as a column."
        )

    def _applied(self, function: Callable[..., Any], arguments: list[ast.expr]) -> _Value:
        values = [self._node(argument) for argument in arguments]
        return lambda columns, state: function(*(value(columns, state) for value in values))

    def _call(self, node: ast.Call) -> _Value | None:
        name = ast.unparse(node.func)
        function = functions()[name] if name in _FUNCTIONS + _TRANSFORMS else _NUMPY.get(name)
        if function is None or any((one.arg or "_").startswith("_") for one in node.keywords):
            return None
        listed = self._applied(lambda *values: values, node.args)
        named = {str(one.arg): self._node(one.value) for one in node.keywords}

        def call(columns: Mapping[str, Any], state: dict[str, Any]) -> Any:
            keywords = {key: value(columns, state) for key, value in named.items()}
            if name in _TRANSFORMS:
                keywords["_state"] = state[ast.unparse(node)]
            return function(*listed(columns, state), **keywords)

        return call
