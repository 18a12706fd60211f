"""The calibration plot."""

import numpy as np
from matplotlib.figure import Figure

from jaxsel.analysis.validation import Validation
from jaxsel.report.figures import BLUE, GREY, canvas


def validation_figures(result: Validation) -> dict[str, Figure]:
    """None where the family predicts nothing absolute."""
    if (groups := result.groups) is None:
        return {}
    horizon = result.settings["horizon"]
    what = f"{result.predicted}" + ("" if horizon is None else f" by {horizon:g}")
    limits = f", with {100 * result.settings['level']:g}% intervals"
    figure = canvas(4.8, 4.8, f"Calibration{limits * bool(groups['lower'].notna().any())}")
    axes, values = figure.subplots(), groups.drop(columns="rows").to_numpy()
    ends = [np.nanmin(values), np.nanmax(values)]
    axes.plot(ends, ends, "--", color=GREY, linewidth=1)
    axes.vlines(groups["predicted"], groups["lower"], groups["upper"], BLUE, linewidth=1)
    axes.plot(groups["predicted"], groups["observed"], "o", color=BLUE, markersize=5)
    axes.set(xlabel=f"Predicted {what}", ylabel=f"Observed {what}", aspect="equal")
    return {"calibration": figure}
