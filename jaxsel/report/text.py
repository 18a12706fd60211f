"""Plain text, for a terminal."""

import re
import textwrap
import unicodedata

import pandas as pd
from rich.cells import cell_len

from jaxsel.report.document import Document

_WIDTH = 100
_NUMERIC = re.compile(r"[-<\d.]|inf|$")


def printable(text: object) -> str:
    """Spell out control characters, so that a user's text cannot steer the terminal."""
    return "".join(
        c.encode("unicode_escape").decode() if unicodedata.category(c) in ("Cc", "Cf", "Cs") else c
        for c in str(text)
    )


def grid(table: pd.DataFrame) -> tuple[list[list[str]], list[list[str]], list[bool]]:
    """A table's header rows and body rows, with the index first, and which columns are numbers."""
    headings = [name if isinstance(name, tuple) else (name,) for name in table.columns]
    header = [["", *map(printable, level)] for level in zip(*headings, strict=True)]
    header[-1][0] = printable(table.index.name or "")
    body = [[printable(cell) for cell in row] for row in table.itertuples()]
    numeric = [j > 0 and all(_NUMERIC.match(row[j]) for row in body) for j in range(len(header[0]))]
    return header, body, numeric


def render(document: Document) -> str:
    """The whole document. Tables are never cut or wrapped."""
    lines = [printable(document.title), *_wrapped(document.lines, "")]
    for section in document.sections:
        lines += ["", printable(section.title)]
        if section.table is not None:
            lines += _table(section.table)
        lines += _wrapped(section.notes, "- " if section.table is None else "")
    return "\n".join(lines)


def _wrapped(paragraphs: list[str], bullet: str) -> list[str]:
    return [
        textwrap.fill(printable(text), _WIDTH, initial_indent=bullet, subsequent_indent="  ")
        for text in paragraphs
    ]


def _table(table: pd.DataFrame) -> list[str]:
    header, body, numeric = grid(table)
    if len(header) == 2:  # methods over their settings: keep the columns narrow
        parts = [setting.split(", ") for setting in header[1]]
        depth = max(map(len, parts))
        header[1:] = [[(p + [""] * depth)[level] for p in parts] for level in range(depth)]
    widths = [max(map(cell_len, column)) for column in zip(*header, *body, strict=True)]

    def line(row: list[str]) -> str:
        cells = (
            " " * (width - cell_len(cell)) + cell
            if right
            else cell + " " * (width - cell_len(cell))
            for cell, width, right in zip(row, widths, numeric, strict=True)
        )
        return "  ".join(cells).rstrip()

    return [*map(line, header), "  ".join("-" * width for width in widths), *map(line, body)]
