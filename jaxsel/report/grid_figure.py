"""One measure against an axis of a study's grid, with a line for each method."""

from numbers import Real

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxsel.report.figures import GREY, canvas, label, legend, line_style
from jaxsel.selection.options import shown
from jaxsel.study.display import axes, measure_name, x_axis
from jaxsel.study.records import LEVEL
from jaxsel.study.result import StudyResult

_ACROSS, _MOST_ROWS = 4, 12
_IDEAL = {"bias": 0, "coverage": LEVEL, "calibration_slope": 1, "calibration_intercept": 0}


def reference_value(measure: str) -> float | None:
    """The value that a measure should have, if that is not simply its least or its greatest."""
    return _IDEAL.get(
        measure.partition(":")[0].removeprefix("prediction_").removesuffix("_selected")
    )


def grid_figure(result: StudyResult, measure: str) -> Figure:
    """A row of panels for each family, unless others were chosen, and a column for all the rest."""
    values, errors, x = result.pivot(measure), result.pivot(measure, "mcse"), x_axis(result)
    table = axes(result.manifest.scenarios).loc[values.index]
    parameters = {name for outline in result.manifest.scenarios for name in outline.parameters}
    table = table[table[x].notna()]
    wanted = result.display.panels or ["family" if table["family"].nunique() > 1 else "scenario"]
    down = [name for name in wanted if name != x]
    # Any other axis that tells two scenarios of a row apart makes its columns.
    rest = [name for name in table if name in parameters | {"scenario"} and name not in (x, *down)]
    rows: list[list[tuple[str, pd.DataFrame]]] = []
    for lead, row in _groups(table, [name for name in down if table[name].nunique() > 1]):
        panels = _groups(row, [name for name in rest if row[name].nunique(dropna=False) > 1])
        titled = [(", ".join(filter(None, [lead, title])), part) for title, part in panels]
        rows += [titled[start : start + _ACROSS] for start in range(0, len(titled), _ACROSS)]
    if all(len(row) == 1 for row in rows):
        rows = [[row[0] for row in rows[j : j + _ACROSS]] for j in range(0, len(rows), _ACROSS)]
    cut = f" (the first {_MOST_ROWS} of {len(rows)} rows)" * (len(rows) > _MOST_ROWS)
    rows, across = rows[:_MOST_ROWS], max(map(len, rows))
    height = max(0.6 + 2.4 * len(rows), 0.6 + 0.2 * values.shape[1], 3.4)
    figure = canvas(2.4 + max(2.7 * across, 4.2), height, measure_name(measure) + cut)
    lines: list = []
    for row, places in zip(
        rows, figure.subplots(len(rows), across, sharey="row", squeeze=False), strict=True
    ):
        for (title, part), place in zip(row, places, strict=False):
            lines = _panel(place, part[x], values.loc[part.index], errors.loc[part.index])
            place.set_title(label(title), size=9)
            if (ideal := reference_value(measure)) is not None:
                place.axhline(ideal, color=GREY, linewidth=0.8, zorder=0)
        for place in places[len(row) :]:
            place.set_axis_off()
    drawn = values.notna().any().to_numpy()
    legend(figure, [line for line, d in zip(lines, drawn, strict=True) if d], values.columns[drawn])
    return figure


def _groups(table: pd.DataFrame, names: list[str]) -> list[tuple[str, pd.DataFrame]]:
    def title(row: pd.Series) -> str:
        return ", ".join(
            str(value) if isinstance(value, str) else f"{name} = {shown(value)}"
            for name, value in row.dropna().items()
        )

    titles = pd.Series([title(row) for _, row in table[names].iterrows()], table.index)
    return [(str(name), part) for name, part in table.groupby(titles, sort=False)]


def _panel(place: Axes, x: pd.Series, values: pd.DataFrame, errors: pd.DataFrame) -> list:
    numeric = all(isinstance(value, Real) and not isinstance(value, bool) for value in x)
    where = x.to_numpy(float) if numeric else np.arange(len(x), dtype=float)
    order, lines = np.argsort(where, kind="stable"), []
    for j, name in enumerate(values):
        y, margin = values[name].to_numpy()[order], 1.96 * errors[name].to_numpy()[order]
        style: dict = line_style(j) | ({} if numeric else {"linestyle": "none"})
        at = where[order] + (0 if numeric else 0.6 * ((j + 0.5) / values.shape[1] - 0.5))
        lines += place.plot(at, y, marker="osD^v<>"[j % 7], markersize=3, linewidth=1.1, **style)
        place.vlines(at, y - margin, y + margin, style["color"], linewidth=0.7, alpha=0.5)
    if numeric and 0 < 10 * where.min() <= where.max():
        place.set_xscale("log")
        place.minorticks_off()
    ticks = order[:: -(-len(order) // 5)] if numeric else order
    texts = [
        f"{value:.3g}" if isinstance(value, float) and value < 1000 else label(value)
        for value in x.iloc[ticks]
    ]
    place.set_xticks(where[ticks], texts, rotation=0 if numeric or len(order) < 4 else 30)
    place.set_xlabel(label(x.name))
    return lines
