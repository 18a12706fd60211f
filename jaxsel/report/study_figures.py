"""Figures for a study."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from jaxsel.report.figures import BLUE, GREY, canvas, heat_map, label, legend, line_style, name_rows
from jaxsel.report.study_layout import wide
from jaxsel.study.records import Outline
from jaxsel.study.result import StudyResult

_MOST_SCENARIOS = 24  # that get figures of their own
_COMPARED = ("true_positive_rate", "false_positive_rate", "true_model_rate", "squared_error")


def study_figures(result: StudyResult) -> dict[str, Figure]:
    """Nested-loop plots over a grid, then each scenario's selection rates and methods."""
    outlines, figures = result.manifest.scenarios, {}
    if len(varied := [outline for outline in outlines if outline.parameters]) > 1:
        measures = {name: result.summary[result.summary["statistic"] == name] for name in _COMPARED}
        first, estimates = varied[0], result.estimates
        forced = [
            c
            for c, term in zip(first.columns, first.term_of_column, strict=True)
            if first.forced[term]
        ]
        for column in forced[:1]:
            own = estimates[estimates["term"] == column]
            measures |= {
                f"{name} of {column}": own[own["statistic"] == name] for name in ("bias", "rmse")
            }
        for name, table in measures.items():
            if table["scenario"].isin([outline.name for outline in varied]).any():
                figures[f"nested loop: {name}"] = _nested_loop(
                    table, varied, name.replace("_", " ")
                )
    for outline in outlines[:_MOST_SCENARIOS]:
        rates = result.selection[result.selection["scenario"] == outline.name]
        true = rates.groupby("term")["is_true"].first()
        table = wide(rates, "term", "percent", outline).rename(
            lambda t, true=true: t + " *" * int(true[t])
        )
        table.columns = [" ".join(pair) for pair in outline.labels]
        figures[f"selection: {outline.name}"] = heat_map(
            table, f"{outline.name}: % selected (* true)"
        )
        figures[f"methods: {outline.name}"] = _comparison(result.summary, outline)
    return figures


def _comparison(summary: pd.DataFrame, outline: Outline) -> Figure:
    own = summary[summary["scenario"] == outline.name]
    names = [name for name in _COMPARED if (own["statistic"] == name).any()]
    title = f"{outline.name}: methods, with 95% Monte Carlo intervals"
    figure = canvas(3 + 2 * len(names), 1.3 + 0.24 * len(outline.labels), title)
    panels = figure.subplots(1, len(names), sharey=True, squeeze=False)[0]
    rows = name_rows(panels[0], [" ".join(pair) for pair in outline.labels])
    for axes, name in zip(panels, names, strict=True):
        found = own[own["statistic"] == name]
        axes.errorbar(
            found["value"], rows, xerr=1.96 * found["mcse"], fmt="o", color=BLUE, markersize=4
        )
        axes.set_xlabel(name.replace("_", " "))
        axes.grid(axis="y", color="#e6e9ee")
    return figure


def _nested_loop(table: pd.DataFrame, outlines: list[Outline], title: str) -> Figure:
    """Rücker and Schwarzer's plot: all scenarios in a row, over the steps of their parameters."""
    table = table.assign(name=table["method"] + " " + table["setting"])
    values = table.pivot_table("value", "scenario", "name", sort=False).reindex(
        [o.name for o in outlines]
    )
    parameters = pd.DataFrame([outline.parameters for outline in outlines])
    count, edges = parameters.shape[1], np.arange(len(outlines) + 1)
    figure = canvas(11, max(3.4, 0.2 * values.shape[1]) + 0.5 * count, title)
    top, bottom = figure.subplots(2, 1, sharex=True, height_ratios=[3.4, 0.5 * count])
    lines = [
        top.stairs(values[name], edges, baseline=None, **line_style(j))
        for j, name in enumerate(values)
    ]
    for row, (name, column) in enumerate(parameters.items()):
        codes, levels = pd.factorize(column, use_na_sentinel=False)
        bottom.stairs(
            0.45 * codes / max(len(levels) - 1, 1) - row, edges, baseline=None, color=GREY
        )
        bottom.text(0, 0.55 - row, label(f"{name}: " + ", ".join(map(str, levels))), size=8)
    bottom.set_axis_off()
    bottom.set_ylim(0.9 - count, 0.95)
    top.tick_params(bottom=False)
    legend(figure, lines, values.columns)
    return figure
