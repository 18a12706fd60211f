"""The forest plot of a model's effects, and the curves of those that are not straight."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from jaxsel.analysis.quantities import short
from jaxsel.analysis.single import Result
from jaxsel.analysis.stability import Stability
from jaxsel.report.effect_layout import effect_labels
from jaxsel.report.figures import BLUE, GREY, canvas, label, legend, name_rows

_ORANGE = "#d98e04"
_MOST_CURVES = 12


def effect_figures(result: Result) -> dict[str, Figure]:
    """With the intervals of the method itself."""
    selects, limited = result.method.selects, result.inference != "none"
    own = "Model average" if result.posterior else "Selected model" if selects else "Adjusted"
    naive = selects and result.inference in ("wald", "profile")
    series = {own: "", "Full model": "full_", "Crude": "crude_"}
    limits = f" with {100 * result.level:g}% intervals" * limited
    limits += " that ignore the selection" * naive
    forest = _forest(result, result.effects, series, limits)
    return {"forest": forest, **_curves(result, result.curves, "", limits)}


def resampled_figures(stability: Stability) -> dict[str, Figure]:
    """With intervals that allow for the selection."""
    result = stability.result
    kind = "Resampling" if stability.settings["scheme"] in ("m_of_n", "subsample") else "Bootstrap"
    naive = ", naive interval" * (result.inference != "none")
    series = {f"{kind} median and interval": "resampled_", f"Selected model{naive}": ""}
    limits = f" with {100 * result.level:g}% {kind.lower()} intervals"
    forest = _forest(result, stability.effects, series, limits)
    return {"forest": forest, **_curves(result, stability.curves, "resampled_", limits)}


def _forest(result: Result, table: pd.DataFrame, series: Mapping[str, str], limits: str) -> Figure:
    ratio = result.dataset.model.family.ratio
    table = table[~table["reference"]].assign(contrast=_against_references(table))
    series = {name: prefix for name, prefix in series.items() if f"{prefix}coef" in table}
    figure = canvas(9, 1.4 + 0.12 * len(series) * len(table), f"{_name(ratio)}s{limits}")
    axes = figure.subplots()
    names = [", where ".join(map(label, name.split(", where "))) for name in effect_labels(table)]
    rows, lines = name_rows(axes, names or [""]), []
    axes.set_yticks(rows := rows[: len(names)], names)
    for number, (prefix, colour) in enumerate(
        zip(series.values(), (BLUE, GREY, _ORANGE), strict=False)
    ):
        middle, lower, upper = _values(table, ratio, prefix, prefix)
        height = rows + 0.25 * (number - (len(series) - 1) / 2)
        axes.hlines(height, lower, upper, colour)
        lines += axes.plot(middle, height, "sDo"[number], color=colour, markersize=4)
    axes.axvline(1 if ratio else 0, color="k", linewidth=0.6)
    if ratio:
        axes.set_xscale("log")
        _plain_ticks(axes.xaxis)
    legend(figure, lines, series)
    return figure


def _against_references(table: pd.DataFrame) -> np.ndarray:
    """A level's contrast with the reference named, since that has no row of its own."""
    reference = table["contrast"].where(table["reference"]).ffill().fillna("")
    has_one = table["reference"].groupby(level=0).transform("any")
    named = np.where(has_one, table["contrast"] + " vs " + reference, table["contrast"])
    return named[~table["reference"]]


def _curves(result: Result, table: pd.DataFrame, band: str, limits: str) -> dict[str, Figure]:
    ratio, figures = result.dataset.model.family.ratio, {}
    for name, own in list(table.groupby(level=0, sort=False))[:_MOST_CURVES]:
        subgroups = dict(list(own.groupby("subgroup", sort=False)))
        figure = canvas(5.4 + 1.6 * (len(subgroups) > 1), 3.4, f"Effect of {label(name)}")
        axes, lines = figure.subplots(), []
        for number, curve in enumerate(subgroups.values()):
            colour = f"C{number % 10}" if len(subgroups) > 1 else BLUE
            middle, lower, upper = _values(curve, ratio, "", band)
            axes.fill_between(curve["value"], lower, upper, color=colour, alpha=0.2, linewidth=0)
            lines += axes.plot(curve["value"], middle, color=colour)
        axes.axhline(1 if ratio else 0, color="k", linewidth=0.6)
        versus = f"{_name(ratio)} against {short(own['versus'].iloc[0])}"
        axes.set(xlabel=label(name), ylabel=versus)
        axes.set_title(limits.strip().capitalize(), size=9)
        if ratio:
            axes.set_yscale("log")
            _plain_ticks(axes.yaxis)
        if any(subgroups):
            legend(figure, lines, subgroups)
        figures[f"curve_{name}"] = figure
    return figures


def _name(ratio: str | None) -> str:
    return (ratio or "difference").replace("_", " ").capitalize()


def _values(table: pd.DataFrame, ratio: str | None, middle: str, limits: str) -> np.ndarray:
    values = table[[f"{middle}coef", f"{limits}lower", f"{limits}upper"]].to_numpy(float).T
    return np.exp(values.clip(-20, 20)) if ratio else values


def _plain_ticks(axis: Axis) -> None:
    """Ordinary numbers on a logarithmic axis."""
    low, high = axis.get_view_interval()
    if high / low < 4:
        axis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
    elif high / low < 1000:
        axis.set_major_locator(
            LogLocator(subs=(1, 2, 5) if high / low > 20 else (1, 1.5, 2, 3, 5, 7))
        )
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_locator(NullLocator())
