"""A result laid out as titled tables of text, which every format then renders."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import pandas as pd


@dataclass(frozen=True)
class Section:
    """A title, sentences, and a table of text whose index labels its rows.

    On a page, a section that is `folded` comes after the figures, and opens on a click.
    """

    title: str
    table: pd.DataFrame | None = None
    notes: list[str] = field(default_factory=list)
    folded: bool = False


@dataclass(frozen=True)
class Document:
    """A title, opening lines and sections."""

    title: str
    lines: list[str]
    sections: list[Section]


def number(value: float, digits: int = 3) -> str:
    """At least `digits` significant digits, and nothing for a missing value."""
    if math.isnan(value):
        return ""
    if value == 0 or math.isinf(value):
        return f"{value:g}"
    size = math.floor(math.log10(abs(value)))
    return f"{value:.{max(digits - 1 - size, 0)}f}" if -4 <= size < 7 else f"{value:.{digits - 1}e}"


def fixed(decimals: int, factor: float = 1) -> Callable[[float], str]:
    """A format with so many decimals, after multiplying by `factor`."""
    return lambda value: "" if math.isnan(value) else f"{value * factor:z.{decimals}f}"


def p_value(value: float) -> str:
    """A p-value."""
    return "<0.0001" if value < 1e-4 else fixed(4)(value)


def intervals(values: Iterable[float], lower: Iterable[float], upper: Iterable[float]) -> list[str]:
    """Estimates with their limits, with enough digits to tell a ratio near 1 from its limits."""

    def one(value: float, low: float, high: float) -> str:
        if math.isnan(low):
            return number(value)
        width = (high - low) / abs(value) if value else 1
        digits = min(max(3, 2 - math.floor(math.log10(width))), 12) if 0 < width < math.inf else 3
        return f"{number(value, digits)} ({number(low, digits)}, {number(high, digits)})"

    return [one(*triple) for triple in zip(values, lower, upper, strict=True)]
