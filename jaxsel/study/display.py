"""A study's measures, one at a time, against the axes of its grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import pandas as pd

from jaxsel.errors import require, require_known, unknown
from jaxsel.study.records import Label, Outline

_OF_A_COLUMN = ("bias", "rmse", "coverage")
_OF_A_MODEL = ("true_positive_rate", "false_positive_rate", "true_model_rate", "squared_error")
_OF_PREDICTION = ("predictor_error", "calibration_slope")


@dataclass(frozen=True)
class Display:
    """What a user chose to see. None leaves a choice to the study's grid."""

    measures: tuple[str, ...] | None = None
    x: str | None = None
    panels: tuple[str, ...] | None = None

    @classmethod
    def of(cls, result: Any, measures: Any, x: str | None, panels: Any) -> "Display":
        """Check the names."""
        measures, panels = (
            (v,) if isinstance(v, str) else v and tuple(v) for v in (measures, panels)
        )
        known = list(axes(result.manifest.scenarios))
        for axis in filter(None, [x, *(panels or ())]):
            require_known("axis", axis, known)
        require(x not in (panels or ()), f"{x!r} cannot be both the x axis and a panel's.")
        for measure in measures or ():
            rows_of(result, measure)
        return cls(measures or None, x, panels or None)


def axes(outlines: Sequence[Outline]) -> pd.DataFrame:
    """By scenario: its name without its parameters, its family, those parameters, and its size."""
    rows = [
        {
            "scenario": o.base or o.name.partition(" (")[0],
            "family": o.family,
            "n": o.n,
            **o.parameters,
        }
        for o in outlines
    ]
    return pd.DataFrame(rows, [o.name for o in outlines], dtype=object)


def x_axis(result: Any) -> str:
    """The chosen axis, or the numeric one with the most values, or else the scenario."""
    outlines = result.manifest.scenarios
    table = axes(outlines)
    numeric = {
        name: (table[name].notna().all(), table[name].nunique())
        for name in dict.fromkeys(name for outline in outlines for name in outline.parameters)
        if table[name].dropna().map(lambda v: isinstance(v, Real) and not isinstance(v, bool)).all()
    }
    others = [name for outline in outlines for name in outline.parameters]
    return result.display.x or max(
        numeric, key=numeric.__getitem__, default=[*others, "scenario"][0]
    )


def chosen_measures(result: Any) -> list[str]:
    """Those that were asked for, or the main ones that the study has values of."""
    if result.display.measures:
        return list(result.display.measures)
    first = result.manifest.scenarios[0]
    own = [name.partition("_")[2] for name in first.measures or () if not name.startswith("pred")]
    column = next(iter(result.intervals[0]))
    wanted = [f"{statistic}:{column}" for statistic in _OF_A_COLUMN]
    wanted = [*own, *wanted, *_OF_A_MODEL, *(f"prediction_{name}" for name in _OF_PREDICTION)]
    present = set(result.summary["statistic"])
    wanted = [name for name in wanted if ":" in name or name in present]
    return [name for name in wanted if rows_of(result, name)["value"].notna().any()]


def fair(result: Any, name: str) -> pd.DataFrame:
    """A table over the replicates that all methods share, in each scenario that has any."""
    shared, own = result[f"shared_{name}"], result[name]
    counts = result.shared_selection.groupby("scenario")["replicates"].max()
    return (
        shared.mask(own["scenario"].map(counts) == 0, own, axis=0)
        if (counts == 0).any()
        else shared
    )


def rows_of(result: Any, measure: str) -> pd.DataFrame:
    """The tidy rows of one measure, with its `value`."""
    statistic, _, term = measure.partition(":")
    if statistic == "selected":
        table = fair(result, "selection").rename(columns={"percent": "value"})
    else:
        table = fair(result, "estimates" if term else "summary")
        known = table["statistic"].unique()
        of_a_term = not term and statistic in set(result.estimates["statistic"])
        require(statistic in known or not of_a_term, f"Name the term too, as in '{statistic}:age'.")
        require_known("measure", statistic, known)
        table = table[table["statistic"] == statistic]
    if term or statistic == "selected":
        require(term in set(table["term"]), unknown("term", term, table["term"].unique()))
        table = table[table["term"] == term]
    return table


def pivot(result: Any, measure: str, value: str) -> pd.DataFrame:
    """Scenarios by methods, in the study's order."""
    rows = rows_of(result, measure)
    names = [method_name(label) for label in zip(rows["method"], rows["setting"], strict=True)]
    table = rows.assign(name=names).set_index(["scenario", "name"])[value].unstack()
    return table.reindex(index=rows["scenario"].unique(), columns=pd.unique(pd.Series(names)))


def method_name(label: Label) -> str:
    """A method with its setting, where that adds anything."""
    return " ".join(filter(None, (label[0], own_setting(label))))


def own_setting(label: Label) -> str:
    """A setting, without the word for none and without the method's own name."""
    return ", ".join(part for part in label[1].split(", ") if part not in ("default", label[0]))


def measure_name(measure: str) -> str:
    """For a title."""
    statistic, _, term = measure.partition(":")
    name = {"rmse": "RMSE", "selected": "% selection"}.get(statistic, statistic.replace("_", " "))
    name = name.replace("prediction ", "").replace(
        "predictor error", "error of the linear predictor"
    )
    return name[0].upper() + name[1:] + (f" of {term}" if term else "")
