"""Figures for the analyses of a user's data."""

from functools import singledispatch

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from jaxsel.analysis.calibration import Calibration
from jaxsel.analysis.result import Analysis
from jaxsel.analysis.single import Result
from jaxsel.analysis.stability import Stability
from jaxsel.analysis.validation import Validation
from jaxsel.report.choice_figures import choice_figures
from jaxsel.report.effect_figures import effect_figures, resampled_figures
from jaxsel.report.figures import BLUE, GREY, canvas, heat_map, legend, line_style, name_rows
from jaxsel.report.trace_figure import trace_figure
from jaxsel.report.validation_figures import validation_figures


@singledispatch
def analysis_figures(result: Analysis) -> dict[str, Figure]:
    """For each type of analysis."""
    raise NotImplementedError


@analysis_figures.register
def _of_model(result: Result) -> dict[str, Figure]:
    figures = {**effect_figures(result), **choice_figures(result)}
    if result.trace is not None:
        figures["imputation_trace"] = trace_figure(result.trace)
    if result.posterior is not None:
        terms, title = result.posterior.terms, "Posterior inclusion probability, %"
        figures["inclusion"] = _bars(
            100 * terms["inclusion"], 100 * terms["mcse"], terms["inclusion"] >= 0.5, title
        )
    return figures


@analysis_figures.register
def _of_stability(result: Stability) -> dict[str, Figure]:
    terms, title = result.terms, "Inclusion frequency, % (blue: selected in the data)"
    figures = {
        **resampled_figures(result),
        "inclusion": _bars(100 * terms["inclusion"], 100 * terms["mcse"], terms["selected"], title),
        "sizes": _sizes(result.sizes),
        "pairs": _pairs(result),
    }
    for axis in result.settings.get("grid", ()):
        figures[f"inclusion_by_{axis}"] = _paths(result, axis, "inclusion", "term")
        figures[f"coefficients_by_{axis}"] = _paths(result, axis, "standardised_coef", "column")
    return figures


@analysis_figures.register
def _of_calibration(result: Calibration) -> dict[str, Figure]:
    table = result.table.set_index(result.table["method"] + " " + result.table["setting"])
    title = "Mean false-positive rate, % (dot: the largest)"
    figure = _bars(table["mean"], table["mean_mcse"], table["mean"] >= 0, title)
    figure.axes[0].plot(table["max"], range(len(table)), "o", color="k", markersize=4)
    figure.axes[0].set_xlim(0, 1.1 * max(table["max"].fillna(0).max(), 5))
    return {"false_positives": figure}


analysis_figures.register(Validation, validation_figures)


def _bars(values: pd.Series, errors: pd.Series, marked: pd.Series, title: str) -> Figure:
    figure = canvas(6, 1.2 + 0.26 * len(values), title)
    axes = figure.subplots()
    rows = name_rows(axes, values.index)
    axes.barh(rows, values, xerr=1.96 * errors, color=np.where(marked, BLUE, GREY), height=0.65)
    axes.set_xlim(0, 100)
    return figure


def _sizes(sizes: pd.Series) -> Figure:
    figure = canvas(4.5, 3, "Model sizes")
    axes = figure.subplots()
    axes.bar(sizes.index, 100 * sizes, color=BLUE)
    axes.set(xlabel="Terms selected", ylabel="% of resamples")
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    return figure


def _pairs(result: Stability) -> Figure:
    terms = result.terms.index
    both, flags = np.diag(result.inclusion.to_numpy()), np.full((len(terms),) * 2, "")
    for index in (upper := np.triu_indices(len(terms), 1)), upper[::-1]:
        both[index], flags[index] = result.pairs["frequency"], result.pairs["flag"]
    title = "Pairs selected together, % (+ and -: not independent)"
    return heat_map(pd.DataFrame(100 * both, terms, terms), title, pd.DataFrame(flags))


def _paths(result: Stability, axis: str, value: str, by: str) -> Figure:
    paths = result.paths()
    others = [name for name in result.settings["grid"] if name != axis]
    panels = list(paths.groupby(others[0])) if others else [(None, paths)]
    title = {"inclusion": "Inclusion frequency", "standardised_coef": "Coefficient per SD"}[value]
    names = paths[by].unique()
    figure = canvas(2.5 + 3 * len(panels), max(3.4, 0.2 * len(names)), f"{title} against {axis}")
    for axes, (level, panel) in zip(
        figure.subplots(1, len(panels), sharey=True, squeeze=False)[0], panels, strict=True
    ):
        curves = panel.pivot_table(value, axis, by, dropna=False)
        lines = [
            axes.plot(curves[name], marker=".", **line_style(j))[0] for j, name in enumerate(names)
        ]
        axes.set(xlabel=axis, title=f"{others[0]} = {level:g}" if others else "")
    legend(figure, lines, names)
    return figure
