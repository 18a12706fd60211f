"""Plain text, for a terminal."""

import itertools
import re
import shutil
import textwrap
import unicodedata
from collections.abc import Iterator

import pandas as pd
from rich.cells import cell_len

from jaxsel.report.document import Document

_WIDTH = 100  # of sentences, and of a terminal that does not tell its own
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


def narrowed(header: list[list[str]]) -> list[list[str]]:
    """Methods over their settings: one setting a line keeps the columns narrow."""
    if len(header) != 2:
        return header
    parts = [re.split(r", (?=\w+=)", setting) for setting in header[1]]
    depth = max(map(len, parts))
    lines = [header[0], *([(p + [""] * depth)[level] for p in parts] for level in range(depth))]
    return [line for line in lines if any(line)]


def column_blocks(widths: list[int], room: int, gap: int = 2) -> list[list[int]]:
    """The columns in groups that fit, each of which repeats the first."""
    blocks = [[0]]
    for j in range(1, len(widths)):
        if len(blocks[-1]) > 1 and sum(widths[k] + gap for k in blocks[-1]) + widths[j] > room:
            blocks.append([0])
        blocks[-1].append(j)
    return blocks


def render(document: Document) -> str:
    """The whole document. A table that is wider than the terminal goes on below itself."""
    room = max(shutil.get_terminal_size((_WIDTH, 24)).columns, 40)
    lines = _wrapped([document.title, *document.lines], "", room)
    for section in document.sections:
        lines += ["", *_wrapped([section.title], "", room)]
        if section.table is not None:
            lines += _table(section.table, room)
        lines += _wrapped(section.notes, "- " if section.table is None else "", room)
    return "\n".join(lines)


def _wrapped(paragraphs: list[str], bullet: str, room: int) -> list[str]:
    return [
        textwrap.fill(
            printable(text), min(room, _WIDTH), initial_indent=bullet, subsequent_indent="  "
        )
        for text in paragraphs
    ]


def _table(table: pd.DataFrame, room: int) -> list[str]:
    header, body, numeric = grid(table)
    header = narrowed(header)
    widths = [max(map(cell_len, column)) for column in zip(*header, *body, strict=True)]
    widths[0] = min(widths[0], room // 2)
    widths[1:] = [min(width, room - widths[0] - 2) for width in widths[1:]]
    if not numeric[-1] and (left := room - sum(widths[:-1]) - 2 * len(widths) + 2) >= 20:
        widths[-1] = min(widths[-1], left)  # a last column of words is folded, not moved

    def lines(row: list[str], block: list[int]) -> Iterator[str]:
        cells = [
            [row[j]] if cell_len(row[j]) <= widths[j] else textwrap.wrap(row[j], widths[j])
            for j in block
        ]
        for parts in itertools.zip_longest(*cells, fillvalue=""):
            spare = [
                " " * (widths[j] - cell_len(part)) for j, part in zip(block, parts, strict=True)
            ]
            texts = zip(block, parts, spare, strict=True)
            yield "  ".join(
                gap + part if numeric[j] else part + gap for j, part, gap in texts
            ).rstrip()

    rule = ["-" * width for width in widths]
    blocks = [
        "\n".join(line for row in (*header, rule, *body) for line in lines(row, block))
        for block in column_blocks(widths, room)
    ]
    return ["\n\n".join(blocks)]
