"""Decide whether a column holds numbers or levels, and refuse one that could be misread."""

import re
import unicodedata
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.api import types

from jaxsel.data.notices import Notice, listing
from jaxsel.data.reading import MISSING, Table
from jaxsel.errors import DataError

_TRUTH = {"true": 1.0, "false": 0.0}
_GENOTYPE = re.compile(r"(?:([a-z])/?\1)+")  # AA, Aa and aa differ only in case, and do differ
_DECORATED = re.compile(r"[<>=\u2264\u2265$€£(']*\s*-?[\d.,' ]*\d\s*[^\d\s]{0,6}")
_PUNCTUATED = re.compile(r"-?\d*(?:[,.' ]\d+)+")
_INVISIBLE = dict.fromkeys(map(ord, "\0\u200b\ufeff"))
_FEW_LEVELS = 8


@dataclass(frozen=True)
class Variable:
    """One column. `values` are numbers, or positions in `levels`; NaN is missing."""

    name: str
    values: np.ndarray
    levels: tuple[str, ...] | None = None
    declared: bool = False  # the levels come from the user or the column's type, not from its text

    def find(self, wanted: object) -> int | None:
        """The position of the level that `wanted` names, as text or as a number."""
        levels, text = list(self.levels or ()), _tidy(_label(wanted))
        if text in levels:
            return levels.index(text)
        number = _number(text, None)
        for j, level in enumerate(levels):
            if level.casefold() == text.casefold() or _number(level, None) == number:
                return j
        return None


def read_numbers(table: Table, name: str, advice: str = "") -> Variable:
    """A column that must be numeric."""
    column = table.frame[name]
    if types.is_numeric_dtype(column) and not types.is_complex_dtype(column):
        values = column.to_numpy(float, na_value=np.nan)
    else:
        codes, texts = _texts(column)
        numbers = np.array([_number(text, table.decimal) for text in texts] + [np.nan])
        values = numbers[codes]
        if (stray := (codes >= 0) & np.isnan(values)).any():
            raise _not_a_number(table, column, stray, advice)
    if np.isinf(values).any():
        cell = table.cell(column, int(np.isinf(values).argmax()))
        raise DataError(f"There is an infinite value: {cell}.", "infinite", [name])
    return Variable(name, values)


def read_levels(table: Table, name: str, declared: bool = True) -> Variable:
    """A column as a factor. Levels are sorted, unless the column's type or labels order them."""
    column = table.frame[name]
    labels = table.labels.get(name, {})
    codes, texts = _texts(column)
    if not isinstance(column.dtype, pd.CategoricalDtype):
        numbers = np.array([_number(text, table.decimal) for text in texts])
        if np.isnan(numbers).any():
            order = np.array(sorted(range(len(texts)), key=lambda j: texts[j].casefold()))
        else:
            order = np.argsort(numbers)
            if not set(map(str.casefold, texts)) <= set(_TRUTH):
                texts = [_tidy(_label(labels.get(number, number))) for number in numbers]
        codes, texts = np.append(np.argsort(order), -1)[codes], [texts[j] for j in order]

    spellings: dict[str, list[int]] = {}
    for j, text in enumerate(texts):
        key = unicodedata.normalize("NFKC", text).casefold().rstrip(".,;")
        spellings.setdefault(text if _GENOTYPE.fullmatch(key) else key, []).append(j)
    counts = np.bincount(codes[codes >= 0], minlength=len(texts))
    merged, levels = np.full(len(texts) + 1, np.nan), []
    for position, members in enumerate(spellings.values()):
        merged[members] = position
        levels.append(texts[max(members, key=lambda j: (counts[j], texts[j]))])
        if len(forms := sorted({texts[j] for j in members})) > 1:
            message = f"In {name!r}, {listing(forms)} were read as one level."
            table.notices.append(Notice("levels_merged", message, (name,)))
    return Variable(name, merged[codes], tuple(levels), declared)


def read_covariate(table: Table, name: str, categorical: bool) -> Variable:
    """A factor if it is declared, labelled or text; otherwise numbers."""
    column = table.frame[name]
    if categorical or isinstance(column.dtype, pd.CategoricalDtype):
        return read_levels(table, name)
    if labels := table.labels.get(name):
        labelled = column.dropna().isin(list(labels))
        if labelled.all():
            return read_levels(table, name)
        if labelled.any():
            found = listing(
                f"{_label(code)} = {labels[code]}" for code in column.dropna()[labelled].unique()
            )
            message = (
                f"{name!r} is used as a number, though some of its values are labelled: {found}."
            )
            table.notices.append(Notice("labelled_values", message, (name,)))
    if types.is_numeric_dtype(column):
        return read_numbers(table, name)
    if types.infer_dtype(column, skipna=True).startswith(("date", "time", "period", "complex")):
        message = f"Column {name!r} holds dates or times. Turn it into a number, or leave it out."
        raise DataError(message, "not_numeric", [name])

    codes, texts = _texts(column)
    numeric = np.array([not np.isnan(_number(text, table.decimal)) for text in texts], bool)
    decorated = sum(bool(_DECORATED.fullmatch(text)) for text in texts)
    looks_numeric = (
        numeric.all()
        or numeric.sum() >= 3
        or numeric[codes[codes >= 0]].mean() >= 0.5
        or decorated > max(_FEW_LEVELS, len(texts) / 2)
        or all(_PUNCTUATED.fullmatch(text) for text in np.array(texts)[~numeric])
    )
    if looks_numeric:
        return read_numbers(table, name, " If the column is a factor, name it with --categorical.")
    return read_levels(table, name, declared=False)


def _texts(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """The distinct values as tidy text, and each row's position among them (-1 if missing)."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, distinct = column.cat.codes.to_numpy(), column.cat.categories
    else:
        codes, distinct = pd.factorize(column)
    texts = [_tidy(_label(value)) for value in distinct]
    present = np.array([text not in MISSING for text in texts], bool)
    positions = np.append(np.where(present, present.cumsum() - 1, -1), -1)
    return positions[codes], [text for text in texts if text not in MISSING]


def _label(value: object) -> str:
    whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e15
    return str(int(value)) if whole and isinstance(value, float) else str(value)


def _tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).translate(_INVISIBLE).split())


def _number(text: str, decimal: str | None) -> float:
    """The number that `text` spells, or NaN. Thousands may be grouped once `decimal` is known."""
    text = text.replace("\u2212", "-")
    if decimal is not None:
        group = "." if decimal == "," else ","
        if re.fullmatch(rf"[-+]?[1-9]\d{{0,2}}(?:[{group} ]\d{{3}})+(?:[{decimal}]\d*)?", text):
            text = text.replace(group, "").replace(" ", "")
        text = "" if group in text else text.replace(decimal, ".")
    try:
        return np.nan if "_" in text else float(text)
    except ValueError:
        return _TRUTH.get(text.casefold(), np.nan)


def _not_a_number(table: Table, column: pd.Series, stray: np.ndarray, advice: str) -> DataError:
    first, others = int(stray.argmax()), int(stray.sum()) - 1
    more = f", and {others} more in that column" if others else ""
    if _PUNCTUATED.fullmatch(_tidy(str(column.iloc[first]))):
        fix = 'Say which is the decimal mark, with --decimal "," or --decimal ".", and use only it.'
    else:
        fix = "Correct it, or leave the cell empty if the value is missing."
    message = f"Not a number: {table.cell(column, first)}{more}. {fix}{advice}"
    return DataError(message, "not_numeric", [str(column.name)])
