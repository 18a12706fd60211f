"""HTML: a self-contained page, or a fragment for a notebook. Jinja escapes all text."""

import base64
import io
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

import jinja2

from jaxsel.report.document import Document
from jaxsel.report.text import grid
from jaxsel.selection.options import shown
from jaxsel.versions import versions

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("jaxsel.report")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.globals["grid"] = grid
    return environment


def fragment(document: Document) -> str:
    """The tables alone."""
    return _templates().get_template("document.html").render(document=document)


def render(document: Document, figures: Mapping[str, "Figure"], settings: Mapping[str, Any]) -> str:
    """A page that loads nothing from elsewhere."""
    images = {}
    for name, figure in figures.items():
        buffer = io.BytesIO()
        figure.savefig(buffer, format="png", dpi=160)
        images[name] = (
            base64.b64encode(buffer.getvalue()).decode(),
            round(96 * figure.get_figwidth()),
        )
    listed = {"versions": versions()} | {
        k: v for k, v in settings.items() if k != "recipe" and v not in (None, [], {}, ())
    }
    template = _templates().get_template("page.html")
    return template.render(
        document=document, images=images, settings={k: shown(v) for k, v in listed.items()}
    )
