"""Figures for a study."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from jaxsel.report.figures import BLUE, GREY, canvas, heat_map, label, legend, line_style, name_rows
from jaxsel.report.grid_figure import grid_figure, reference_value
from jaxsel.report.study_layout import FEW_SCENARIOS, selection_rates
from jaxsel.study.display import chosen_measures, fair, measure_name, method_name, rows_of
from jaxsel.study.records import Outline
from jaxsel.study.result import StudyResult

_ORANGE = "#d9600e"
_NESTED = ("true_positive_rate", "false_positive_rate", "true_model_rate", "squared_error")
_MOST_PANELS, _ZIP_METHODS = 6, 8


def study_figures(result: StudyResult) -> dict[str, Figure]:
    """Each measure against the grid, zip plots, then each scenario by itself if they are few."""
    outlines = result.manifest.scenarios
    figures: dict[str, Figure] = {}
    measures, chosen = chosen_measures(result), result.display.measures is not None
    if any(outline.parameters for outline in outlines) or (chosen and len(outlines) > 1):
        figures |= {measure: grid_figure(result, measure) for measure in measures}
    for measure in measures:
        statistic, _, column = measure.partition(":")
        if statistic == "coverage" and (figure := _zip_plot(result, column)):
            figures[f"zip: {column}"] = figure
    varied = [outline for outline in outlines if outline.parameters]
    if not chosen and len({name for outline in varied for name in outline.parameters}) > 1:
        for measure in (m for m in measures if m in _NESTED):
            figures[f"nested loop: {measure}"] = _nested_loop(result, measure, varied)
    for outline in outlines if len(outlines) <= (1 if chosen else FEW_SCENARIOS) else ():
        title = outline.name if outline.parameters else outline.title or outline.name
        figures[f"methods: {outline.name}"] = _comparison(result, outline, title, measures)
        rates = fair(result, "selection")
        table = selection_rates(rates[rates["scenario"] == outline.name], outline)
        table.columns = list(map(method_name, outline.labels))
        figures[f"selection: {outline.name}"] = heat_map(table, f"{title}: % selected (* true)")
    return figures


def _comparison(result: StudyResult, outline: Outline, title: str, measures: list[str]) -> Figure:
    rows = {m: (t := rows_of(result, m))[t["scenario"] == outline.name] for m in measures}
    rows = {measure: table for measure, table in rows.items() if table["value"].notna().any()}
    across = min(len(rows), _MOST_PANELS - 1) or 1
    down = max(-(-len(rows) // across), 1)
    title = f"{title}: methods, with 95% Monte Carlo intervals"
    figure = canvas(2.5 + 1.9 * across, 0.5 + down * (0.8 + 0.22 * len(outline.labels)), title)
    panels = figure.subplots(down, across, sharey=True, squeeze=False).ravel()
    name_rows(panels[0], map(method_name, outline.labels))
    for axes, (measure, found) in zip(panels, rows.items(), strict=False):
        places = [
            outline.labels.index(pair)
            for pair in zip(found["method"], found["setting"], strict=True)
        ]
        axes.errorbar(
            found["value"], places, xerr=1.96 * found["mcse"], fmt="o", color=BLUE, markersize=4
        )
        if (ideal := reference_value(measure)) is not None:
            axes.axvline(ideal, color=GREY, linewidth=0.8)
        axes.set_xlabel(label(measure_name(measure)))
        axes.grid(axis="y", color="#e6e9ee")
    for axes in panels[len(rows) :]:
        axes.set_axis_off()
    return figure


def _zip_plot(result: StudyResult, column: str) -> Figure | None:
    """Morris, White and Crowther's plot, in the first, a middle and the last scenario."""
    pairs = zip(result.manifest.scenarios, result.intervals, strict=True)
    known = [
        (o, own[column]) for o, own in pairs if column in own and np.isfinite(own[column][3]).any()
    ]
    if not known:
        return None
    shown = [known[j] for j in sorted({0, len(known) // 2, len(known) - 1})]
    inferring = [
        np.flatnonzero(np.isfinite(values[1]).any(axis=0))[:_ZIP_METHODS] for _, values in shown
    ]
    across = max(*map(len, inferring), 1)
    title = f"95% intervals for {column}, by their distance from the truth (orange: they miss it)"
    figure = canvas(max(1 + 1.6 * across, 7), 0.6 + 2.1 * len(shown), title)
    rows = figure.subfigures(len(shown), squeeze=False)[:, 0]
    for row, (outline, values), methods in zip(rows, shown, inferring, strict=True):
        row.suptitle(
            label(outline.name if outline.parameters else outline.title or outline.name), size=9
        )
        panels = row.subplots(1, across, sharex=True, sharey=True, squeeze=False)[0]
        reaches = []
        for axes, method in zip(panels, methods, strict=False):
            own = values[:, :, method]
            coef, lower, upper = (
                own[:3, np.isfinite(own).all(axis=0)] - own[3, np.isfinite(own).all(axis=0)]
            )
            with np.errstate(all="ignore"):
                order = np.argsort(
                    np.nan_to_num(abs(coef) / np.where(coef > 0, coef - lower, upper - coef))
                )
            colours = np.where((lower <= 0) & (upper >= 0), BLUE, _ORANGE)[order]
            heights = 100 * (np.arange(len(order)) + 0.5) / max(len(order), 1)
            axes.hlines(heights, lower[order], upper[order], colours, linewidth=0.4)
            axes.scatter(coef[order], heights, 0.4, colours)
            reaches.append(np.median([*(upper - lower)[upper > lower], 0]))
            axes.axvline(0, color="k", linewidth=0.6)
            axes.axhline(95, color="k", linewidth=0.6, linestyle=":")
            axes.set_title(label(method_name(outline.labels[method])), size=8, wrap=True)
        for axes in panels[len(methods) :]:
            axes.set_axis_off()
        if reach := 4 * max(reaches, default=0):  # a separated fit's interval would hide the rest
            panels[0].set_xlim(np.clip(panels[0].get_xlim(), -reach, reach))
        panels[0].set(ylabel="Centile", xlabel="Error")
    return figure


def _nested_loop(result: StudyResult, measure: str, outlines: list[Outline]) -> Figure:
    """Rücker and Schwarzer's plot: all scenarios in a row, over the steps of their parameters."""
    values = result.pivot(measure).reindex([outline.name for outline in outlines])
    parameters = pd.DataFrame([outline.parameters for outline in outlines], dtype=object)
    count, edges = parameters.shape[1], np.arange(len(outlines) + 1)
    figure = canvas(11, max(3.4, 0.2 * values.shape[1]) + 0.5 * count, measure_name(measure))
    top, bottom = figure.subplots(2, 1, sharex=True, height_ratios=[3.4, 0.5 * count])
    lines = [
        top.stairs(values[name], edges, baseline=None, **line_style(j))
        for j, name in enumerate(values)
    ]
    for row, (name, column) in enumerate(parameters.items()):
        codes, levels = pd.factorize(column)
        heights = np.where(codes < 0, np.nan, 0.45 * codes / max(len(levels) - 1, 1) - row)
        bottom.stairs(heights, edges, baseline=None, color=GREY)
        bottom.text(0, 0.55 - row, label(f"{name}: " + ", ".join(map(str, levels))), size=8)
    bottom.set_axis_off()
    bottom.set_ylim(0.9 - count, 0.95)
    top.tick_params(bottom=False)
    legend(figure, lines, values.columns)
    return figure
