"""Markdown and LaTeX, for a manuscript."""

import itertools
import re
from collections.abc import Iterator

import pandas as pd

from jaxsel.report.document import Document
from jaxsel.report.text import column_blocks, grid, narrowed, printable

_CHARACTERS, _WIDEST, _ROWS = 84, 40, 45  # in a line of small type; in a cell; on a page
_START = r"""\makeatletter
\ifx\documentclass\@twoclasseserror\let\jaxselend\relax\else
\documentclass{article}\usepackage[T1]{fontenc}\usepackage[margin=2cm]{geometry}\usepackage{booktabs}
\def\jaxselend{\end{document}}\begin{document}\mbox{}\fi
\providecommand\jaxselchar[1]{\ifdefined\Umathchar\char"#1\relax\else[U+#1]\fi}
\makeatother
"""
_END = "\\jaxselend\n"
_LATEX = str.maketrans(
    {c: "\\" + c for c in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",
        "]": "{]}",
        "*": "{*}",
    }
)


def markdown(document: Document) -> str:
    """Pipe tables."""

    def escaped(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&~$#!])", r"\\\1", printable(text))

    def row(cells: list[str]) -> str:
        return "| " + " | ".join(map(escaped, cells)) + " |"

    blocks = [f"# {escaped(document.title)}", *map(escaped, document.lines)]
    for section in document.sections:
        blocks.append(f"## {escaped(section.title)}")
        if section.table is not None:
            header, body, numeric = grid(section.table)
            headings = [" ".join(parts).strip() for parts in zip(*header, strict=True)]
            rule = "|" + "|".join("---:" if right else ":---" for right in numeric) + "|"
            blocks.append("\n".join([row(headings), rule, *map(row, body)]))
        blocks += map(escaped, section.notes)
    return "\n\n".join(blocks) + "\n"


def latex(document: Document) -> str:
    """A file that compiles by itself, or can be ``\\input`` with booktabs. Tables fit the page."""
    tables = [
        table
        for section in document.sections
        if section.table is not None
        for table in _latex_tables(section.table, " ".join([f"{section.title}.", *section.notes]))
    ]
    # LaTeX can hold only so many floats that it has not placed.
    tables = [table + "\\clearpage\n" * (j % 12 == 11) for j, table in enumerate(tables)]
    return "\n".join([_START, *tables, _END])


def _latex_tables(table: pd.DataFrame, caption: str) -> Iterator[str]:
    header, body, numeric = grid(table)
    header = narrowed(header)
    lengths = [max(map(len, column)) for column in zip(*header, *body, strict=True)]
    widths = [min(length, _WIDEST) for length in lengths]
    pages = [body[start : start + _ROWS] for start in range(0, len(body), _ROWS)]
    parts = itertools.product(column_blocks(widths, _CHARACTERS, gap=4), pages)
    for number, (block, rows) in enumerate(parts):
        headings, cells = (
            [[_escaped(row[j]) for j in block] for row in part] for part in (header, rows)
        )
        formats = (
            f"p{{{_WIDEST / 2}em}}" if lengths[j] > _WIDEST else "r" if numeric[j] else "l"
            for j in block
        )
        styled = pd.DataFrame(cells, columns=pd.MultiIndex.from_arrays(headings)).style.hide()
        text = styled.to_latex(column_format="".join(formats), hrules=True, sparse_columns=False)
        title = _escaped(caption.partition(". ")[0] + ", continued." if number else caption)
        start = r"\begin{table}[!htbp]", r"\centering\scriptsize", rf"\caption{{{title}}}"
        yield "\n".join([*start, text + r"\end{table}", ""])


def _escaped(text: str) -> str:
    """A letter that pdfLaTeX lacks would stop it, so only Latin ones stay as they are."""
    plain = printable(text).translate(_LATEX)
    return re.sub(r"[^\x20-\x7e\xc0-\xff]", lambda m: rf"\jaxselchar{{{ord(m[0]):04X}}}", plain)
