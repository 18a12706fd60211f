"""Decide whether a column holds numbers or levels, and refuse one that could be misread."""

import re
import unicodedata
from dataclasses import dataclass, replace
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api import types

from jaxsel.data.notices import Notice, listing
from jaxsel.data.numbers import number, read_texts
from jaxsel.data.table import MISSING, Table, tidy
from jaxsel.errors import DataError

#: Past this many, the texts of a column are IDs or free text unless the user says otherwise.
MOST_LEVELS = 30

_FEW_LEVELS = 8
_TRUTH = ("false", "true")
_GENOTYPE = re.compile(r"(?:([a-z])/?\1)+")  # AA, Aa and aa differ only in case, and do differ
_DECORATED = re.compile(r"[<>=\u2264\u2265$€£(']*\s*-?[\d.,' ]*\d\s*[^\d\s]{0,6}")
_PUNCTUATED = re.compile(r"-?\d*(?:[,.' ]\d+)+")
_CODE = re.compile(r"0\d.*|\d{16,}")  # digits that would not survive as a number
# As Excel writes a long number, or as Python writes a float that is too long to be exact.
_ROUNDED = re.compile(r"\d(?:[.,]\d+)?(?:E\+1[1-5]|[eE]\+(?:1[6-9]|[2-9]\d))|\d{16}\.0")
_ERROR = re.compile(r"#(?:[¡¿]?[A-Z/0]+[!?]|NV|N/D|N/B|##+)|Err:5\d\d")
_CLOCK = r"\d{1,2}:\d\d:\d\d(?:\.\d+)?"
_DATE = re.compile(
    r"(?:\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/.]) ?\d\d?\2 ?(?:\d\d){1,2}"
    r"|\d\d?\.?[- ]?[a-z]{3,9}\.?[- ]?(?:\d\d){1,2}|[a-z]{3,9}\.? \d\d?, \d{4})"
    rf"(?:[ T:]\d\d?:\d\d.*)?|{_CLOCK}",
    re.IGNORECASE,
)
_AS_FACTOR = " If the column is a factor, name it with --categorical."


@dataclass(frozen=True)
class Variable:
    """One column. `values` are numbers, or positions in `levels`; NaN is missing.

    Attributes
    ----------
    codes
        What the file holds for each level, which may be shown by a label.
    declared
        The levels come from the user or the column's type, and not from its text.
    logical
        False and true: a factor that is also a number.
    """

    name: str
    values: np.ndarray
    levels: tuple[str, ...] | None = None
    codes: tuple[str, ...] = ()
    declared: bool = False
    logical: bool = False

    def find(self, wanted: object) -> int | None:
        """The position of a level, by its label or its code. A number means the code first."""
        text = tidy(wanted)
        labelled, coded = _position(text, self.levels or ()), _position(text, self.codes)
        if labelled is None and coded is None and text.startswith("code "):
            return _position(text.removeprefix("code "), self.codes)
        if labelled is None or coded is None or labelled == coded or not isinstance(wanted, str):
            return labelled if coded is None else coded
        raise DataError(
            f"In {self.name!r}, {text} is a code, and also the label of the code "
            f"{self.codes[labelled]}. Write 'code {text}' or 'code {self.codes[labelled]}'.",
            "ambiguous_level",
            [self.name],
        )

    def without_rows(self, order: list[int]) -> "Variable":
        """Only the levels at these positions, in this order."""
        levels, codes = (
            tuple(names[j] for j in order) for names in (self.levels or (), self.codes)
        )
        return replace(self, values=np.empty(0), levels=levels, codes=codes)


class _Cells(NamedTuple):
    """A column as its distinct texts, the numbers that they spell, and each row's position."""

    column: pd.Series
    positions: np.ndarray  # -1 if missing
    texts: list[str]
    numbers: np.ndarray
    doubtful: np.ndarray

    def first(self, among: Any) -> int:
        """The first row that has one of the texts marked."""
        return int(np.append(among, False)[self.positions].argmax())


def read_numbers(table: Table, name: str) -> Variable:
    """A column that must be numeric."""
    column = table.frame[name]
    if types.is_numeric_dtype(column) and not types.is_complex_dtype(column):
        missing = [_declared_number(text) for text in table.missing(name)]
        values = column.to_numpy(float, na_value=np.nan)
        if missing:  # compared in the column's own precision
            exact = np.array(missing, np.float32 if column.dtype.itemsize == 4 else float)
            values = np.where(np.isin(values, [*missing, *exact]), np.nan, values)
        return _checked(table, name, values)
    return _from_cells(table, _cells(table, name, numeric=True), "")


def read_levels(table: Table, name: str, declared: bool = True, written: bool = True) -> Variable:
    """A column as a factor. Levels are sorted, unless the column's type or codes order them.

    The digits of a text file are compared as they were `written`, or else as numbers.
    """
    return _as_levels(table, _cells(table, name, written=written), declared, written)


def _as_levels(table: Table, cells: _Cells, declared: bool, written: bool = True) -> Variable:
    name, texts, numbers = str(cells.column.name), cells.texts, cells.numbers
    _refuse_damaged(table, cells)
    order = list(range(len(texts)))
    if not isinstance(cells.column.dtype, pd.CategoricalDtype):
        spelt = np.isnan(numbers).any()
        order.sort(key=lambda j: texts[j].casefold() if spelt else (numbers[j], texts[j]))
        words = any(text.casefold() in _TRUTH for text in texts)
        if not spelt and not words:
            alike = len(set(numbers)) < len(texts)
            if not written or not (alike or any(map(_CODE.fullmatch, texts))):
                texts = [tidy(float(value)) for value in numbers]
            elif alike and len(texts) <= MOST_LEVELS:
                same = [texts[j] for j in order if (numbers == numbers[j]).sum() > 1]
                message = f"In {name!r}, {listing(same)} are separate levels, as they are written."
                table.notices.append(Notice("levels_alike", message, (name,)))

    spellings: dict[str, list[int]] = {}
    ids = declared and len(texts) > MOST_LEVELS  # in which letter case may matter
    for j in order:
        spellings.setdefault(texts[j] if ids else _spelling(texts[j]), []).append(j)
    counts = np.bincount(cells.positions[cells.positions >= 0], minlength=len(texts))
    merged, codes = np.full(len(texts) + 1, np.nan), []
    for position, members in enumerate(spellings.values()):
        for j in members:
            merged[j] = position
        codes.append(texts[max(members, key=lambda j: (counts[j], texts[j]))])
        if len(forms := sorted({texts[j] for j in members})) > 1:
            message = f"In {name!r}, {listing(forms)} were read as one level."
            table.notices.append(Notice("levels_merged", message, (name,)))

    labels = _labels(table, name)
    levels = [labels.get(code, code) for code in codes]
    if "" in levels or len(set(levels)) < len(levels):
        levels = codes
    return Variable(name, merged[cells.positions], tuple(levels), tuple(codes), declared)


def read_covariate(table: Table, name: str, categorical: bool) -> Variable:
    """A factor if it is declared, labelled or text; otherwise numbers."""
    column = table.frame[name]
    if categorical or isinstance(column.dtype, pd.CategoricalDtype):
        return read_levels(table, name)
    if labels := _labels(table, name):
        texts = _cells(table, name).texts
        if texts and set(texts) <= set(labels):
            return read_levels(table, name)
    if types.is_bool_dtype(column):
        return _logical(read_numbers(table, name))
    if types.is_numeric_dtype(column):
        return read_numbers(table, name)

    cells = _cells(table, name, numeric=True)
    texts, numeric = cells.texts, ~np.isnan(cells.numbers)
    _refuse_dates(table, cells, _AS_FACTOR)
    if texts and all(text.casefold() in _TRUTH for text in texts):
        return _logical(_from_cells(table, cells, ""))
    if all(map(str.isdecimal, texts)) and any(coded := [bool(_CODE.fullmatch(t)) for t in texts]):
        raise DataError(
            f"Some codes are held as text, such as {table.cell(column, cells.first(coded))}."
            f"{_AS_FACTOR} If it is an amount, store it as numbers.",
            "not_numeric",
            [name],
        )
    looks_numeric = (
        numeric.all()
        or numeric.sum() >= 3
        or numeric[cells.positions[cells.positions >= 0]].mean() >= 0.5
        or sum(bool(_DECORATED.fullmatch(t)) for t in texts) > max(_FEW_LEVELS, len(texts) / 2)
        or all(_PUNCTUATED.fullmatch(text) for text in np.array(texts)[~numeric])
    )
    if looks_numeric:
        return _from_cells(table, cells, _AS_FACTOR)
    return _as_levels(table, _cells(table, name) if table.kept(name) else cells, declared=False)


def read_like(table: Table, name: str, model: Variable) -> Variable:
    """A column of new rows, as `model` was read. A level that it lacks is an error."""
    if model.levels is None:
        return read_numbers(table, name)
    cells, labels = _cells(table, name, written=not model.logical), _labels(table, name)
    positions = np.full(len(cells.texts) + 1, np.nan)
    for j in np.unique(cells.positions[cells.positions >= 0]):
        text = cells.texts[j]
        if labels.get(text) in model.levels and model.levels != model.codes:
            found: int | None = model.levels.index(labels[text])
        elif text in model.codes:
            found = model.codes.index(text)
        else:
            found = model.find(text)
            found = model.find(cells.numbers[j]) if found is None and "," in text else found
        if found is None:
            cell = table.cell(cells.column, int((cells.positions == j).argmax()))
            message = f"The model has no level {cell}. It has {listing(model.levels)}."
            raise DataError(message, "unknown_level", [name])
        positions[j] = found
    return replace(model, values=positions[cells.positions])


def _labels(table: Table, name: str) -> dict[str, str]:
    return {tidy(code): tidy(label) for code, label in table.labels.get(name, {}).items()}


def _cells(table: Table, name: str, numeric: bool = False, written: bool = False) -> _Cells:
    """Where `numeric`, NA and its like are missing even if the user keeps them as levels."""
    column = table.frame[name]
    if written and table.written and types.is_numeric_dtype(column):
        column = table.written(name)
    if isinstance(column.dtype, pd.CategoricalDtype):
        positions, distinct = column.cat.codes.to_numpy(), column.cat.categories.tolist()
    else:
        try:
            positions, uniques = pd.factorize(column)
        except TypeError:
            message = f"Column {name!r} holds lists or tables. Leave it out with --exclude."
            raise DataError(message, "not_numeric", [name]) from None
        distinct = uniques.tolist()
    texts = [tidy(value) for value in distinct]
    declared = table.missing(name)
    blank = declared | set(MISSING) - (set() if numeric else table.kept(name))
    present = np.array([text not in blank for text in texts], bool)

    # A cell that holds a number is never read through its text.
    typed = np.array([not isinstance(v, str) and isinstance(v, Number) for v in distinct], bool)
    numbers, doubtful = np.full(len(texts), np.nan), np.zeros(len(texts), bool)
    numbers[typed] = [number(texts[j]) for j in np.flatnonzero(typed)]
    spelt = np.flatnonzero(present & ~typed)
    if len(spelt):
        words = [texts[j] for j in spelt]
        numbers[spelt], doubtful[spelt] = read_texts(words, table.decimal, table.sep)
    if declared:
        coded = np.array([not numeric and bool(_CODE.fullmatch(text)) for text in texts], bool)
        present &= coded | ~np.isin(numbers, [_declared_number(text) for text in declared])
    renumbered = np.append(np.where(present, present.cumsum() - 1, -1), -1)
    kept = [text for text, keep in zip(texts, present, strict=True) if keep]
    return _Cells(column, renumbered[positions], kept, numbers[present], doubtful[present])


def _declared_number(text: str) -> float:
    return number(text.replace(",", "."))


def _logical(variable: Variable) -> Variable:
    return replace(variable, levels=("False", "True"), codes=("0", "1"), logical=True)


def _spelling(text: str) -> str:
    """What all spellings of one level have in common."""
    key = unicodedata.normalize("NFKC", text).casefold().rstrip(".,;")
    return text if _GENOTYPE.fullmatch(key) else key


def _position(text: str, levels: tuple[str, ...]) -> int | None:
    """The level written as `text`, or else the only one that is the same word or number."""
    if text in levels:
        return levels.index(text)
    key, value = _spelling(text), np.nan if _CODE.fullmatch(text) else number(text)
    alike = [j for j, one in enumerate(levels) if _spelling(one) == key or number(one) == value]
    return alike[0] if len(alike) == 1 else None


def _from_cells(table: Table, cells: _Cells, advice: str) -> Variable:
    name, stray = str(cells.column.name), np.isnan(cells.numbers)
    mark = 'Say which is the decimal mark, with --decimal "," or --decimal ".".'
    if stray.any():
        _refuse_dates(table, cells, advice)
        first, others = cells.first(stray), int(np.append(stray, False)[cells.positions].sum()) - 1
        more = f", and {others} more in that column" if others else ""
        if _PUNCTUATED.fullmatch(cells.texts[cells.positions[first]]):
            fix = f"{mark[:-1]}, and use only it."
        else:
            fix = "Correct it, or name it with --missing-values if the value is missing."
        message = f"Not a number: {table.cell(cells.column, first)}{more}. {fix}{advice}"
        raise DataError(message, "not_numeric", [name])
    if cells.doubtful.any():
        cell = table.cell(cells.column, cells.first(cells.doubtful))
        raise DataError(f"There are two ways to read {cell}. {mark}{advice}", "not_numeric", [name])
    return _checked(table, name, np.append(cells.numbers, np.nan)[cells.positions])


def _checked(table: Table, name: str, values: np.ndarray) -> Variable:
    """Refuse infinite values, and codes such as 999 whose label says that they are no amount."""
    if np.isinf(values).any():
        cell = table.cell(table.frame[name], int(np.isinf(values).argmax()))
        raise DataError(f"There is an infinite value: {cell}.", "infinite", [name])
    found = {
        code: label
        for code, label in _labels(table, name).items()
        if label not in ("", code) and code not in table.kept(name) and number(code) in values
    }
    if found:
        codes = f"{name}={','.join(found)}"
        raise DataError(
            f"{name!r} would be used as a number, but it has labelled values: "
            f"{listing(f'{code} = {label}' for code, label in found.items())}. If they stand for "
            f"no answer, pass --missing-values {codes} (in Python, missing_values=). If they are "
            f"real amounts, pass --not-missing {codes}.{_AS_FACTOR}",
            "labelled_values",
            [name],
        )
    return Variable(name, values)


def _refuse_dates(table: Table, cells: _Cells, advice: str) -> None:
    name, kind = str(cells.column.name), types.infer_dtype(cells.column, skipna=True)
    head = cells.texts[:100]
    if kind.startswith("timedelta"):
        what = "durations"
    elif kind.startswith(("date", "time", "period")) or (
        sum(bool(_DATE.fullmatch(text)) for text in head) > len(head) / 2
    ):
        what = "dates or times"
    else:
        return
    raise DataError(
        f"Column {name!r} holds {what}. Turn it into a number, such as of days, or leave it out "
        f"with --exclude.{advice}",
        "not_numeric",
        [name],
    )


def _refuse_damaged(table: Table, cells: _Cells) -> None:
    """Refuse, as levels, a spreadsheet's errors and codes that have lost their last digits."""
    name, kept = str(cells.column.name), table.kept(str(cells.column.name))
    errors = [bool(_ERROR.fullmatch(text)) and text not in kept for text in cells.texts]
    if any(errors):
        raise DataError(
            f"There is a spreadsheet's error: {table.cell(cells.column, cells.first(errors))}. "
            "Correct it, or name it with --missing-values.",
            "spreadsheet_error",
            [name],
        )
    rounded = [bool(_ROUNDED.fullmatch(text)) for text in cells.texts]
    if any(rounded):
        raise DataError(
            f"A code has lost its last digits: {table.cell(cells.column, cells.first(rounded))}. "
            "Store that column as text.",
            "rounded_code",
            [name],
        )
