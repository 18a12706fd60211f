"""Numbers that are written as text. The decimal mark comes from an option or from the column."""

import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_SIGNS = str.maketrans("\u2212\uff0d\uff0e", "--.")
_TRUTH = {"true": 1.0, "false": 0.0}


class Reading(NamedTuple):
    """The number that each text spells, or NaN, and which texts could also spell another."""

    values: np.ndarray
    doubtful: np.ndarray


def read_texts(texts: Sequence[str], decimal: str | None = None, sep: str | None = None) -> Reading:
    """Read the distinct texts of one column, from a file with `sep` between its fields."""
    cells = pa.array([text if text.isascii() else _in_ascii(text) for text in texts], pa.string())
    sure = np.zeros(len(cells), bool)
    if decimal is not None:
        return Reading(_parse(cells, decimal, grouped=True), sure)
    # 1,234.5 shows by itself that thousands are grouped. 1,234 beside 1.5 may be a slip.
    shows_groups = _matches(cells, r".*\d[., ]\d{3}[.,]\d.*|.*\d \d{3}").any()
    point, comma = (_parse(cells, mark, bool(shows_groups)) for mark in ".,")
    by_comma = np.isnan(comma).sum() < np.isnan(point).sum()
    mark, values = (",", comma) if by_comma else (r"\.", point)
    marked = _matches(cells, f".*{mark}.*") & ~np.isnan(values)
    could_group = _matches(cells, rf"[-+]?[1-9]\d{{0,2}}{mark}\d{{3}}")
    small = np.abs(values[~marked & ~np.isnan(values)]) < 1000
    if could_group[marked].all() and not shows_groups:
        # Three decimals everywhere are a fixed format, except where points seldom mark decimals.
        if by_comma or (sep != "," and small.all() and (sep == ";" or small.any())):
            return Reading(values, marked)
    elif by_comma and sep == "," and _are_ticks(texts):
        return Reading(values, marked)
    return Reading(values, sure)


def number(text: str) -> float:
    """The number that one text spells with a decimal point, or NaN."""
    try:
        return np.nan if "_" in text else float(text)
    except ValueError:
        return _TRUTH.get(text.casefold(), np.nan)


def _in_ascii(text: str) -> str:
    """With the digits of any script, and typeset signs, as the plain ones."""
    return "".join(str(unicodedata.decimal(mark, mark)) for mark in text.translate(_SIGNS))


def _matches(cells: pa.Array, pattern: str) -> np.ndarray:
    found = pc.match_substring_regex(cells, f"^(?:{pattern})$", ignore_case=True)
    return found.to_numpy(zero_copy_only=False)


def _parse(cells: pa.Array, decimal: str, grouped: bool) -> np.ndarray:
    group = "," if decimal == "." else "."
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{group} ]\d{{3}})+" if grouped else r"\d+"
    digits = rf"(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+"
    valid = _matches(cells, rf"[-+]?(?:(?:{digits})(?:e[-+]?\d+)?|inf|infinity)")
    plain = cells.filter(valid)
    for old, new in ((group, ""), (" ", ""), (decimal, ".")):
        plain = pc.replace_substring(plain, old, new)
    values = np.full(len(cells), np.nan)
    values[valid] = plain.cast(pa.float64()).to_numpy()
    for word, value in _TRUTH.items():
        values[_matches(cells, word)] = value
    return values


def _are_ticks(texts: Sequence[str]) -> bool:
    """Whether these could be the boxes ticked on a form, such as 1 or 1,3."""
    boxes = (text.split(",") for text in texts)
    return all(
        all(len(box) == 1 and box != "0" for box in ticked) and ticked == sorted(set(ticked))
        for ticked in boxes
    )
