"""A call inside a formula, such as ``log(age)``: the columns that it reads, and its value."""

import ast
import builtins
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, wraps
from typing import Any

import numpy as np

from jaxsel.batch.limits import check_size
from jaxsel.data.table import Table
from jaxsel.errors import InputError, require, unknown


@cache
def functions() -> dict[str, Any]:
    """What a formula may call: formulaic's transforms, and the plainest of R's."""
    from formulaic.transforms import TRANSFORMS

    nested = ("C", "Q", "lag", "hashed")  # the first two are read with the formula itself
    return {name: value for name, value in TRANSFORMS.items() if name not in nested} | {
        **{name: _limited(TRANSFORMS[name]) for name in ("bs", "cc", "cr", "cs")},
        "poly": _limited(_determined(TRANSFORMS["poly"])),
        "log": lambda x, base=None: np.log(x) if base is None else np.log(x) / np.log(base),
        "exp10": lambda x: 10.0**x,
        **{name: getattr(np, name) for name in ("sqrt", "abs", "log1p", "floor", "sin", "cos")},
        "pmin": np.minimum,
        "pmax": np.maximum,
        "ifelse": np.where,
        "c": lambda *values: list(values),
        "TRUE": True,
        "FALSE": False,
    }


def _limited(basis: Callable[..., Any]) -> Callable[..., Any]:
    """Refuse a basis of too many columns before it is computed."""

    @wraps(basis)
    def call(x: Any, *arguments: Any, **named: Any) -> Any:
        for size in (*arguments[:1], named.get("df"), named.get("degree")):
            if isinstance(size, int):
                check_size(len(x), size)
        return basis(x, *arguments, **named)

    return call


def _determined(poly: Callable[..., Any]) -> Callable[..., Any]:
    """Past this degree, an orthogonal polynomial is rounding error scaled up to look like data."""

    @wraps(poly)
    def call(x: Any, degree: int = 1, raw: bool = False, **hidden: Any) -> Any:
        possible = raw or hidden.get("_state") or degree < len(np.unique(x))
        require(possible, "The degree must be less than the number of distinct values.")
        return poly(x, degree, raw, **hidden)

    return call


@dataclass(frozen=True)
class Expression:
    """Python `code` in which ``_c0_``, ``_c1_`` and so on stand for the `columns`."""

    name: str
    code: str
    columns: tuple[str, ...]

    @classmethod
    def of(
        cls, name: str, node: ast.expr, table: Table, aliases: Mapping[str, str]
    ) -> "Expression":
        """Tell the columns in `node` from its functions, by where each name stands."""
        finder = _Columns(table, aliases)
        return cls(name, ast.unparse(finder.visit(node)), tuple(finder.columns))

    def evaluate(self, values: Sequence[Any], state: dict[str, Any]) -> Any:
        """Transforms put their knots and centres in an empty `state`, and take them from a full."""
        try:
            with np.errstate(all="ignore"):
                return self._value({f"_c{j}_": column for j, column in enumerate(values)}, state)
        except Exception as error:
            raise InputError(f"Cannot evaluate {self.name}: {self.spelt(str(error))}") from error

    def _value(self, columns: dict[str, Any], state: dict[str, Any]) -> Any:
        from formulaic.utils.stateful_transforms import stateful_eval

        return stateful_eval(self.code, functions() | columns, None, state, None)

    def spelt(self, text: str) -> str:
        """`text` with the columns under their own names."""
        return re.sub(r"_c(\d+)_", lambda found: self.columns[int(found[1])], text)


def constant(node: ast.expr, name: str) -> Any:
    """The value of an argument that reads no column."""
    return Expression(name, ast.unparse(node), ()).evaluate((), {})


class _Columns(ast.NodeTransformer):
    def __init__(self, table: Table, aliases: Mapping[str, str]) -> None:
        self.table, self.aliases = table, aliases
        self.columns: list[str] = []

    def _column(self, wanted: str) -> ast.Name:
        if (name := self.table.name(wanted)) not in self.columns:
            self.columns.append(name)
        return ast.Name(f"_c{self.columns.index(name)}_")

    def visit_Name(self, node: ast.Name) -> ast.Name:
        if node.id in ("TRUE", "FALSE", "int", "float") and node.id not in self.table.frame.columns:
            return node
        return self._column(self.aliases.get(node.id, node.id))

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        module = isinstance(node.value, ast.Name) and node.value.id in ("np", "contr")
        return node if module else self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if not isinstance(function := node.func, ast.Name):
            return self.generic_visit(node)
        if function.id == "Q" and node.args and isinstance(node.args[0], ast.Constant):
            return self._column(str(node.args[0].value))
        require(
            function.id not in ("C", "factor", "relevel", "rcs", "strata"),
            f"In a formula, {function.id}() cannot stand inside another call.",
        )
        require(function.id != "ns", "For a natural spline, write rcs(x, number of knots).")
        require(
            function.id in functions() or hasattr(builtins, function.id),
            unknown("function", function.id, ["C", "factor", "rcs", *functions()]),
        )
        node.args = [self.visit(argument) for argument in node.args]
        node.keywords = [self.visit(keyword) for keyword in node.keywords]
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        """In Python, & and | bind more tightly than a comparison. In R they do not."""
        operators = [getattr(side, "op", None) for side in (node.left, *node.comparators)]
        require(
            not any(isinstance(operator, ast.BitAnd | ast.BitOr) for operator in operators),
            "In a formula, put each comparison in brackets, as in I((a > 1) & (b > 2)).",
        )
        return self.generic_visit(node)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        """Minus a comparison is -1 or 0, as in R. Pandas would take it to mean "not"."""
        self.generic_visit(node)
        if isinstance(node.op, ast.USub):
            node.operand = _as_number(node.operand)
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        """Sums of comparisons count, as in R. NumPy would take the sum to mean "or"."""
        self.generic_visit(node)
        if isinstance(node.op, ast.Add | ast.Sub):
            node.left = _as_number(node.left)
        return node


def _as_number(node: ast.expr) -> ast.expr:
    return node if isinstance(node, ast.Constant) else ast.BinOp(ast.Constant(1), ast.Mult(), node)
