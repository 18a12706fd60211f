"""Whether chained equations have settled."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from jaxsel.report.figures import canvas, label

_MOST_COLUMNS, _ABREAST = 24, 4


def trace_figure(trace: pd.DataFrame) -> Figure:
    """A line for each imputation. They should cross freely, with no trend."""
    columns = trace["column"].unique()[:_MOST_COLUMNS]
    across = min(_ABREAST, len(columns))
    down = -(-len(columns) // across)
    figure = canvas(1.5 + 2.2 * across, 0.8 + 1.7 * down, "Mean of the imputed values")
    for place, column in enumerate(columns):
        axes = figure.add_subplot(down, across, place + 1)
        means = trace[trace["column"] == column].pivot_table("mean", "cycle", "imputation")
        axes.plot(means.index, means.to_numpy(), linewidth=0.6)
        axes.set_title(label(column))
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    figure.supxlabel(
        "Cycle. The lines of the imputations should cross freely, with no trend.", fontsize=9
    )
    return figure
