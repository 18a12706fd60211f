"""Markdown and LaTeX, for a manuscript."""

import re

from jaxsel.report.document import Document
from jaxsel.report.text import grid, printable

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
    """A table environment for each table. They need the booktabs package."""

    def escaped(text: str) -> str:
        return printable(text).translate(_LATEX)

    def rows(cells: list[list[str]]) -> list[str]:
        return [" & ".join(map(escaped, row)) + r" \\" for row in cells]

    lines = []
    for section in document.sections:
        if section.table is not None:
            header, body, numeric = grid(section.table)
            caption = escaped(" ".join([f"{section.title}.", *section.notes]))
            lines += [r"\begin{table}", r"\centering\scriptsize", rf"\caption{{{caption}}}"]
            lines.append(
                r"\begin{tabular}{" + "".join("r" if right else "l" for right in numeric) + "}"
            )
            lines += [r"\toprule", *rows(header), r"\midrule", *rows(body), r"\bottomrule"]
            lines += [r"\end{tabular}", r"\end{table}", ""]
    return "\n".join(lines)
