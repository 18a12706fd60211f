"""Figures of a penalised path, and of the scores by which a penalty or a subset was chosen."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from jaxsel.analysis.single import Result
from jaxsel.report.choice_layout import score_name
from jaxsel.report.figures import BLUE, GREY, canvas, legend, line_style

_NAMED = 20  # lines of a path; the others are grey
_ROUNDING = 1e-12


def choice_figures(result: Result) -> dict[str, Figure]:
    """None, unless the method chose among a sequence of models."""
    figures = {}
    if result.path is not None:
        figures["path"] = _path(result, result.path)
    if result.tuning is not None and "score" in result.tuning:
        figures["tuning"] = _tuning(result, result.tuning)
    if result.by_size is not None:
        figures["by_size"] = _by_size(result, result.by_size)
    return figures


def _penalty_axis(axes: Axes, result: Result) -> None:
    axes.set(xscale="log", xlabel="Penalty (dashed: selected)")
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_formatter(FuncFormatter(lambda value, _: ""))
    axes.axvline(result.penalty or 0, color="k", linestyle="--", linewidth=0.8)
    axes.invert_xaxis()


def _path(result: Result, path: pd.DataFrame) -> Figure:
    dataset, first = result.dataset, result.dataset.model.intercepts
    x, view = dataset.data.x, dataset.effects_view()
    if view is not None:  # inside an interaction, an effect is shown at its partners' stated values
        x, path = (
            x @ np.linalg.inv(view)[first:, first:],
            path.dot(view.T).set_axis(path.columns, axis=1),
        )
    scaled = path.iloc[:, first:] * x.std(axis=0)
    scaled = scaled.loc[:, (scaled.abs() > _ROUNDING).any()]
    entries = (scaled.abs() > _ROUNDING).to_numpy().argmax(axis=0)
    order = scaled.columns[np.lexsort((-scaled.iloc[-1].abs(), entries))]
    figure = canvas(7.5, 4.2, "Coefficients per SD along the path")
    axes = figure.subplots()
    if len(order) > _NAMED:
        axes.plot(scaled[order[_NAMED:]], color=GREY, linewidth=0.4)
    lines = [axes.plot(scaled[name], **line_style(j))[0] for j, name in enumerate(order[:_NAMED])]
    axes.axhline(0, color="k", linewidth=0.6)
    _penalty_axis(axes, result)
    legend(figure, lines, order[:_NAMED])
    return figure


def _tuning(result: Result, tuning: pd.DataFrame) -> Figure:
    banded = "se" in tuning
    figure = canvas(6.5, 3.8, score_name(result) + " (band: one standard error)" * banded)
    axes = figure.subplots()
    lines, names = [], []
    curves = tuning.groupby("gamma", sort=False) if "gamma" in tuning else [(None, tuning)]
    for number, (gamma, curve) in enumerate(curves):
        penalty, score = curve["penalty"], curve["score"]
        lines += axes.plot(penalty, score, **line_style(number))
        names.append(f"gamma = {gamma:.2g}" if gamma is not None else "")
        if banded and gamma == result.details.get("gamma"):
            edges = score - curve["se"], score + curve["se"]
            axes.fill_between(penalty, *edges, color=lines[-1].get_color(), alpha=0.15, linewidth=0)
    _penalty_axis(axes, result)
    marks = curve.iloc[:: -(-len(curve) // 12)]
    above = axes.secondary_xaxis("top")
    above.set_xticks(marks["penalty"], marks["terms"])
    above.set_xticks([], minor=True)
    above.set_xlabel("Terms")
    if "gamma" in tuning:
        legend(figure, lines, names)
    return figure


def _by_size(result: Result, sizes: pd.DataFrame) -> Figure:
    figure = canvas(5, 3.2, f"{score_name(result)} of the best model of each size")
    axes = figure.subplots()
    axes.plot(sizes["score"], "o-", color=GREY, markersize=4)
    axes.plot(sizes["score"][sizes["terms"] == tuple(result.selected)], "o", color=BLUE)
    best = sizes["score"].min()
    rise = 4 * max(sizes["score"].iloc[-1] - best, 10)
    if sizes["score"].max() > best + rise:  # the smallest models would flatten the rest
        axes.set_ylim(best - rise / 20, best + rise)
    axes.set_xlabel("Terms, besides forced ones (blue: selected)")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure
