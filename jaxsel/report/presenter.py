"""The forms of a result, chosen by its type. Each kind's code loads only when it is needed."""

import io
import re
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jaxsel.analysis.result import Analysis
from jaxsel.errors import require_known
from jaxsel.files import check_outputs, write_atomically
from jaxsel.report.document import Document
from jaxsel.report.export import to_dict
from jaxsel.report.text import render

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["document", "figures", "fragment", "latex", "report", "save_figures", "text", "to_dict"]


def document(result: Any, complete: bool = False) -> Document:
    """Lay out a result: in brief for a terminal, or `complete` for a page."""
    if isinstance(result, Analysis):
        from jaxsel.report.analysis_layout import lay_out_analysis

        return lay_out_analysis(result, complete)
    from jaxsel.report.study_layout import lay_out_study

    return lay_out_study(result, complete)


def figures(result: Any) -> dict[str, "Figure"]:
    """The figures of a result, by name."""
    from jaxsel.report.figures import house_style

    with house_style():
        if isinstance(result, Analysis):
            from jaxsel.report.analysis_figures import analysis_figures

            return analysis_figures(result)
        from jaxsel.report.study_figures import study_figures

        return study_figures(result)


def save_figures(result: Any, folder: str | PathLike, kind: str) -> list[Path]:
    """A file for each figure, named after it."""
    kinds = ("pdf", "svg", "png")
    require_known("kind of file", kind, kinds)
    files: dict[Path, Figure] = {}
    for name, figure in figures(result).items():
        stem = re.sub(r"[^\w.]+", "-", name.lower()).strip("-.")[:100]
        while (path := Path(folder).expanduser() / f"{stem}.{kind}") in files:
            stem += "_"
        files[path] = figure
    check_outputs(files, _inputs(result))
    for path, figure in files.items():
        buffer = io.BytesIO()
        figure.savefig(buffer, format=kind, dpi=200)
        write_atomically(path, buffer.getvalue())
    return list(files)


def latex(result: Any) -> str:
    """The tables of the complete document."""
    from jaxsel.report import markup

    return markup.latex(document(result, complete=True))


def text(result: Any) -> str:
    """For a terminal."""
    return render(document(result))


def fragment(result: Any) -> str:
    """HTML for a notebook."""
    from jaxsel.report import page

    return page.fragment(document(result))


def report(result: Any, path: str | PathLike) -> None:
    """Write a self-contained page."""
    from jaxsel.report import page

    check_outputs([path], _inputs(result))
    html = page.render(document(result, complete=True), figures(result), result.settings)
    write_atomically(path, html.encode())


def _inputs(result: Any) -> list[object]:
    return [result.settings.get(name) for name in ("data", "model")]
