"""How a validation is laid out."""

import pandas as pd

from jaxsel.analysis.validation import Validation
from jaxsel.report.document import Section, intervals

_NAMES = {"brier": "Brier score", "mse": "Mean squared error", "r2": "R squared"}


def validation_lines(result: Validation) -> list[str]:
    """What was validated."""
    settings = result.settings
    lines = [f"Terms: {', '.join(settings['terms']) or 'none'}"]
    if (horizon := settings["horizon"]) is not None:
        lines.append(
            f"Horizon: {horizon:g}, with {result.events_by_horizon} events. Follow-up is cut there."
        )
    return lines


def validation_sections(result: Validation) -> list[Section]:
    """The measures, and the points of the calibration plot."""
    table, settings, what = result.table, result.settings, result.predicted
    limits = f" ({100 * settings['level']:g}% CI)" * bool(table["lower"].notna().any())
    names = _NAMES | {"observed": f"Observed {what}", "predicted": f"Predicted {what}"}
    shown = pd.DataFrame(
        {f"Estimate{limits}": intervals(table["estimate"], table["lower"], table["upper"])},
        [names.get(name, name.replace("_", " ").capitalize()) for name in table.index],
    )
    notes = ["A slope below 1 means that predictions are too extreme."]
    if "calibration_intercept" in table.index:
        notes[0] += " An intercept above 0 means that they are too low."
    if limits:
        notes.append(f"Intervals are from {settings['resamples']} bootstrap resamples.")
    sections = [Section("Performance", shown, notes)]
    if (groups := result.groups) is not None:
        missing = groups["lower"] * float("nan")
        columns = {
            "Rows": groups["rows"].map(str),
            "Predicted": intervals(groups["predicted"], missing, missing),
            f"Observed{limits}": intervals(groups["observed"], groups["lower"], groups["upper"]),
        }
        sections.append(
            Section(f"By group of predicted {what}", pd.DataFrame(columns), folded=True)
        )
    return sections
