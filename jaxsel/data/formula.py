"""Expand a formula into terms. Formulaic parses it, and its operators mean what they do in R."""

import ast
import itertools
import keyword
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, TypeAlias

from jaxsel.batch.limits import MAX_COLUMNS
from jaxsel.data.expressions import Expression, constant
from jaxsel.data.request import Input, Piece, Request
from jaxsel.data.table import Table
from jaxsel.errors import DataError, InputError, require, unknown

#: Terms in order: the names of each one's pieces, by their set. The intercept has none.
Terms: TypeAlias = dict[frozenset[str], tuple[str, ...]]

_MOST_TERMS = 10 * MAX_COLUMNS  # on the way: some may yet be taken out
_MOST_PAIRS = 250_000
_HIGHEST_POWER = 10
_WORD = re.compile(r"""("[^"]*"|'[^']*')|`([^`]*)`|(?<![\w.])([^\W\d][\w.]*)(\s*\()?|\^""")
_ARGUMENTS = {
    "C": ("contrasts", "levels"),
    "factor": ("levels",),
    "relevel": ("ref",),
    "rcs": ("parms",),
}
_LOG = r"(?:np\.)?log\((\w+)\)"


def from_formula(table: Table, text: str, others: list[str], forced: list[str]) -> Request:
    """Read ``y ~ a + b``, or its right-hand side alone. A dot stands for the `others`."""
    reader = _Reader(table)
    left, _, right = reader.prepared(str(text)).rpartition("~")
    roles = reader.outcome(left.strip())
    reader.others = [name for name in others if not any(name in r for r in roles.values())]
    terms = reader.terms(right)
    intercept = reader.intercept
    terms.pop(frozenset(), None)
    for call, (role, columns) in reader.roles.items():
        if terms.pop(frozenset([call]), None):
            roles[role] = [*roles.get(role, ()), *columns]
        require(not any(call in term for term in terms), f"{call} cannot be in an interaction.")
    implicit = reader.dotted - reader.named
    taken = {name for names in roles.values() for name in names}
    terms = {k: v for k, v in terms.items() if not k & implicit & taken}
    named = {":".join(t): tuple(reader.pieces[name] for name in t) for t in terms.values()}
    kept = [reader.find(str(term), terms) for term in forced]
    return Request(named, kept, implicit, True, intercept, roles)


class _Reader:
    """Holds the pieces that a formula has named so far."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.others: list[str] = []
        self.intercept = True  # by the last 1 or 0, even in brackets
        self.pieces: dict[str, Piece] = {}
        self.roles: dict[str, tuple[str, list[str]]] = {}  # by the calls that give them
        self.named: set[str] = set()
        self.dotted: set[str] = set()
        self.aliases: dict[str, str] = {}  # for columns whose names Python would not take
        self.spellings: dict[str, str] = {}

    def prepared(self, text: str) -> str:
        """`text` as Python can parse it."""

        def swap(found: re.Match) -> str:
            string, quoted, word, call = found.groups()
            if string or call:
                return found[0].replace("as.factor", "factor") if call else string
            if quoted is None and word is None:
                return "**"
            if quoted is None:
                module = word.startswith(("np.", "contr.")) and not self.table.find(word)
                reserved = keyword.iskeyword(word) and self.table.find(word)
                if module or not ("." in word or reserved):
                    return word
            name = self.table.name(word or quoted)
            alias = next((a for a, n in self.aliases.items() if n == name), None)
            alias = alias or f"_q{len(self.aliases)}_"
            self.aliases[alias] = name
            self.spellings[alias] = name if re.fullmatch(r"[^\W\d][\w.]*", name) else f"`{name}`"
            return alias

        return _WORD.sub(swap, text)

    def column(self, word: str) -> str:
        return self.table.name(self.aliases.get(word, word))

    def spelt(self, text: str) -> str:
        return re.sub(r"_q\d+_", lambda found: self.spellings.get(found[0], found[0]), text)

    def outcome(self, left: str) -> dict[str, list[str]]:
        if found := re.fullmatch(r"Surv\((?:\s*(\w+)\s*,)?\s*(\w+)\s*,\s*(\w+)\s*\)", left):
            words = zip(("entry", "time", "outcome"), found.groups(), strict=True)
            return {role: [self.column(word)] for role, word in words if word}
        require(
            "(" not in left or self.table.find(left),
            "The left of a formula is a column, Surv(time, status) or Surv(entry, time, status), "
            f"not {self.spelt(left)}. Add the outcome to the data as a column, and name its "
            "event with --event.",
        )
        return {"outcome": [self.column(left)]} if left else {}

    def terms(self, text: str) -> Terms:
        from formulaic.errors import FormulaicError
        from formulaic.parser import DefaultFormulaParser

        try:
            return self.expand(DefaultFormulaParser().get_ast(text))
        except (FormulaicError, SyntaxError, RecursionError) as error:
            cause = self.spelt(str(error).splitlines()[0])
            raise InputError(f"Cannot read the formula: {cause}") from error

    def find(self, wanted: str, terms: Terms) -> str:
        """The name of a term, in any spelling, or by its column if only one main effect has it."""
        names = [":".join(term) for term in terms.values()]
        if wanted in names:
            return wanted
        if column := self.table.find(wanted):
            keys = [
                key
                for key, (first, *rest) in terms.items()
                if not rest and [one.column for one in self.pieces[first].inputs] == [column]
            ]
            keys = [frozenset([column])] if frozenset([column]) in keys else keys
        else:
            keys = [key for key in self.terms(self.prepared(wanted)) if key]
        require(len(keys) == 1 and keys[0] in terms, unknown("term", wanted, names))
        return ":".join(terms[keys[0]])

    def expand(self, node: Any, added: bool = True) -> Terms:
        steps = []
        while len(getattr(node, "args", ())) == 2:  # a long sum is a deep tree
            steps.append((node.operator.symbol, node.args[1]))
            node = node.args[0]
        terms = self.leaf(node, added)
        for symbol, right in reversed(steps):
            if symbol in ("**", "^"):
                require(str(right).isdecimal() and int(str(right)), "A formula's ^ takes a count.")
                terms = _power(terms, int(str(right)))
            else:
                terms = _combine(symbol, terms, self.expand(right, added != (symbol == "-")))
        return terms

    def leaf(self, node: Any, added: bool) -> Terms:
        if hasattr(node, "operator"):
            if node.args:
                plus = node.operator.symbol == "+"
                terms = self.expand(node.args[0], added == plus)
                return terms if plus else {}
            self.dotted = set(self.others)
            self.pieces |= {name: Piece.of(name) for name in self.others}
            return _ordered((name,) for name in self.others)
        if node.kind is node.Kind.VALUE:
            require(node.token == "1", f"{node.token} is no term. For arithmetic, write I(...).")
            self.intercept = added
            return _ordered([()])
        if node.kind is node.Kind.NAME:
            piece = Piece.of(self.column(node.token))
            self.named.add(piece.name)
        else:
            piece = self.call(self.spelt(node.token), ast.parse(node.token, mode="eval").body)
        self.pieces[piece.name] = piece
        return _ordered([(piece.name,)])

    def call(self, name: str, node: ast.expr) -> Piece:
        """Calls that say how a value is coded are read here. Others are left to be evaluated."""
        if isinstance(node, ast.Name):
            return replace(Piece.of(self.column(node.id)), name=name)
        function = getattr(getattr(node, "func", None), "id", None)
        if isinstance(node, ast.Call) and function in ("strata", "cluster", "offset"):
            words = [ast.unparse(one) for one in node.args]
            if function == "offset" and (log := re.fullmatch(_LOG, ",".join(words))):
                function, words = "exposure", [log[1]]
            require(
                words and all(word.isidentifier() for word in words),
                f"{name} needs columns as they are. Add one to the data, and name it there or by "
                "`offset`, `exposure`, `strata` or `cluster`.",
            )
            self.roles[name] = function, [self.column(word) for word in words]
            return Piece(name, ())
        if isinstance(node, ast.Call) and function in _ARGUMENTS and node.args:
            takes = _ARGUMENTS[function]
            given: dict[Any, ast.expr] = dict(zip(takes, node.args[1:], strict=False))
            given |= {one.arg: one.value for one in node.keywords}
            require(
                set(given) <= set(takes) and len(node.args) <= len(takes) + 1,
                f"In {name}, {function}() takes a column and then only {' and '.join(takes)}.",
            )
            values = {key: constant(value, name) for key, value in given.items()}
            return _coded(self.call(name, node.args[0]), function, values)
        power = re.fullmatch(r"(?:I\()?\w+ \*\* (\d+)\)?", ast.unparse(node))
        expression = Expression.of(name, node, self.table, self.aliases)
        require(expression.columns, f"The term {name} uses no column.")
        degree = int(power[1]) if power and 2 <= int(power[1]) <= _HIGHEST_POWER else None
        return Piece(name, tuple(map(Input, expression.columns)), expression, power=degree)


def _coded(piece: Piece, function: str, values: dict[str, Any]) -> Piece:
    from formulaic.transforms import contrasts as known
    from formulaic.utils.sentinels import UNSET

    if function == "rcs":
        knots = values.get("parms", 5)
        return replace(
            piece, spline=knots - 1 if isinstance(knots, int | float) else knots, power=None
        )
    contrasts: Any = values.get("contrasts")
    reference = values.get("ref")
    contrasts = contrasts() if callable(contrasts) else contrasts
    if isinstance(contrasts, known.TreatmentContrasts) and not isinstance(
        contrasts, known.SASContrasts
    ):
        contrasts, reference = None, None if contrasts.base is UNSET else contrasts.base
    elif contrasts is not None and not isinstance(contrasts, known.Contrasts):
        contrasts = known.CustomContrasts(contrasts)
    return replace(
        piece,
        inputs=piece.inputs if piece.expression else (Input(piece.inputs[0].column, True),),
        factor=True,
        reference=reference,
        order=values.get("levels", piece.order),
        contrasts=contrasts,
        power=None,
    )


def _combine(symbol: str, left: Terms, right: Terms) -> Terms:
    match symbol:
        case "+":
            return left | {key: term for key, term in right.items() if key not in left}
        case "-":
            return {key: term for key, term in left.items() if key not in right}
        case ":":
            _check_count(len(left) * len(right), _MOST_PAIRS)
            return _ordered(a + b for a, b in itertools.product(left.values(), right.values()))
        case "*":
            return _combine("+", _combine("+", left, right), _combine(":", left, right))
        case "/":
            return _combine("+", left, _combine(":", _ordered([sum(left.values(), ())]), right))
        case "in":
            return _combine(":", left, _ordered([sum(right.values(), ())]))
    raise InputError(f"A formula cannot hold {symbol}: there are no random effects or parts.")


def _power(terms: Terms, count: int) -> Terms:
    result = terms
    for _ in range(min(count, len(terms)) - 1):
        result = _combine("+", result, _combine(":", result, terms))
    return result


def _ordered(products: Iterable[tuple[str, ...]]) -> Terms:
    terms: Terms = {}
    for names in products:
        terms.setdefault(frozenset(names), tuple(dict.fromkeys(names)))
        _check_count(len(terms), _MOST_TERMS)
    return terms


def _check_count(count: int, most: int) -> None:
    if count > most:
        message = f"The formula expands past the limit of {MAX_COLUMNS:,} columns."
        raise DataError(message, "too_large")
