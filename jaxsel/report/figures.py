"""What all figures share. They are made without pyplot, so they need no screen and leak nothing."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxsel.report.text import printable

BLUE, GREY = "#1f5fa8", "#8a93a0"
_STYLE: Any = {
    "text.parse_math": False,  # a name with dollar signs stays a name
    "text.usetex": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
    "legend.frameon": False,
}
_LONGEST_LABEL = 48
_ANNOTATED_CELLS = 600


def house_style() -> AbstractContextManager:
    """The style in which figures are made."""
    return matplotlib.rc_context(_STYLE)


def label(text: object) -> str:
    """A user's text, short enough for an axis."""
    text = printable(text)
    return text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…"


def canvas(width: float, height: float, title: str = "") -> Figure:
    """An empty figure, in inches."""
    figure = Figure((min(width, 30), min(height, 40)), layout="constrained")
    figure.suptitle(printable(title), fontweight="bold")
    return figure


def name_rows(axes: Axes, names: Iterable[object]) -> np.ndarray:
    """Label the y axis from the top down, and give the positions."""
    labels = [label(name) for name in names]
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.4, -0.6)
    return np.arange(len(labels))


def line_style(number: int) -> dict[str, Any]:
    """A colour and dash that tell up to forty lines apart."""
    return {"color": f"C{number % 10}", "linestyle": ("-", "--", ":", "-.")[number // 10 % 4]}


def legend(figure: Figure, lines: list, names: Iterable[object]) -> None:
    """Beside the axes. Names are given outright, or one that starts with _ would be left out."""
    figure.legend(lines, [" " + label(name) for name in names], loc="outside right center")


def heat_map(values: pd.DataFrame, title: str, marks: pd.DataFrame | None = None) -> Figure:
    """Percentages as shaded cells, with their numbers if there is room."""
    rows, columns = values.shape
    names = [label(name) for name in values.columns]
    figure = canvas(3 + 0.45 * columns, 1.2 + 0.26 * rows + 0.05 * max(map(len, names)), title)
    axes = figure.subplots()
    axes.imshow(values.to_numpy(float), cmap="Blues", vmin=0, vmax=100, aspect="auto")
    name_rows(axes, values.index)
    axes.set_xticks(range(columns), names, rotation=45, ha="right", rotation_mode="anchor")
    axes.spines[:].set_visible(False)
    if values.size <= _ANNOTATED_CELLS:
        for (i, j), value in np.ndenumerate(values.to_numpy(float)):
            text = (
                "" if np.isnan(value) else f"{value:.0f}{'' if marks is None else marks.iat[i, j]}"
            )
            axes.text(
                j, i, text, ha="center", va="center", size=8, color="w" if value > 55 else "k"
            )
    return figure
