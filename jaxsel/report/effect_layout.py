"""The table for a paper, and the tests that go with it."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from jaxsel.analysis.single import Result
from jaxsel.analysis.stability import Stability
from jaxsel.report.document import Section, fixed, intervals, number, p_value

_MOST_STRATA = 10
_COVERAGE = (
    " Naive intervals ignore the selection, and are too narrow. Resampled ones still miss a weak"
    " effect too often: to state one term's effect, use the full model's interval."
)


def effect_labels(effects: pd.DataFrame) -> list[str]:
    """Such as ``age, per 10`` and ``smoking: current, where sex = male``."""
    return [
        f"{name}{', ' if contrast.startswith('per ') and pd.isna(rows) else ': '}{contrast}"
        + (f", where {subgroup}" if subgroup else "")
        for name, contrast, subgroup, rows in effects[["contrast", "subgroup", "rows"]].itertuples()
    ]


def effects_section(result: Result) -> Section:
    """Crude beside adjusted, with the full model's after a selection."""
    table, bayesian = result.effects, result.inference == "posterior"
    name, level = _short_name(result), f"{100 * result.level:g}%"
    interval = f" ({level} {'CrI' if bayesian else 'CI'})" * bool(table["lower"].notna().any())
    columns = {
        f"Crude {name} ({level} CI)": _estimates(result, table, "crude_"),
        f"Adjusted {name}{interval}": _own_estimates(result, table),
    }
    if table["p"].notna().any():
        columns["p"] = list(table["p"].mask(table.index.isin(result.curves.index)).map(p_value))
    if "full_coef" in table:
        columns[f"Full model {name}"] = _estimates(result, table, "full_")
    title = "Effects, averaged over models" if bayesian else "Effects"
    return Section(title, _with_counts(table, columns), _notes(result))


def resampled_section(stability: Stability) -> Section:
    """The selected model, with intervals that allow for the selection."""
    result, table = stability.result, stability.effects
    name, level = _short_name(result), f"{100 * result.level:g}%"
    small = stability.settings["scheme"] in ("m_of_n", "subsample")
    kind, naive = "Resampling" if small else "Bootstrap", bool(table["lower"].notna().any())
    columns = {
        "Selected %": list(table["inclusion"].where(~table["reference"]).map(fixed(1, 100))),
        f"{kind} median {name} ({level} interval)": _estimates(result, table, "resampled_"),
        f"Selected model {name}" + f" (naive {level} CI)" * naive: _own_estimates(result, table),
    }
    if "full_coef" in table:
        columns[f"Full model {name}"] = _estimates(result, table, "full_")
    null = 1 if result.dataset.model.family.ratio else 0
    notes = [
        f"{kind} intervals repeat the whole selection, and a term that is left out counts as "
        f"{null}." + _COVERAGE * naive,
        *["These resamples are smaller than the data: their spread is not rescaled."] * small,
    ]
    return Section("Effects", _with_counts(table, columns), notes + _notes(result, crude=False))


def check_sections(result: Result) -> list[Section]:
    """Tests of the model's shape."""
    formats = {"statistic": fixed(3), "df": str, "p": p_value}
    tests = {
        "Tests of non-linearity (Wald)": result.nonlinearity,
        "Tests of proportional hazards": result.proportional_hazards,
    }
    return [
        Section(title, pd.DataFrame({k: table[k].map(form) for k, form in formats.items()}))
        for title, table in tests.items()
        if table is not None and len(table)
    ]


def _short_name(result: Result) -> str:
    ratio = result.dataset.model.family.ratio
    return "".join(word[0] for word in ratio.upper().split("_")) if ratio else "estimate"


def _estimates(result: Result, table: pd.DataFrame, prefix: str = "") -> list[str]:
    ratio = result.dataset.model.family.ratio
    names = (ratio, "ratio_lower", "ratio_upper") if ratio else ("coef", "lower", "upper")
    texts = intervals(*(table[prefix + name] for name in names))
    return _where(table["reference"], f"{1 if ratio else 0} (reference)", texts)


def _own_estimates(result: Result, table: pd.DataFrame) -> list[str]:
    left_out = ~table["selected"]
    texts = _where(left_out, "-", _estimates(result, table))
    return _where(left_out & table["reference"], "", texts)


def _where(marks: Iterable[bool], text: str, texts: list[str]) -> list[str]:
    return [text if marked else own for marked, own in zip(marks, texts, strict=True)]


def _with_counts(table: pd.DataFrame, columns: dict[str, list[str]]) -> pd.DataFrame:
    counts = {
        name.title(): list(table[name].map(fixed(0)))
        for name in ("rows", "events")
        if table[name].notna().any()
    }
    return pd.DataFrame(counts | columns, effect_labels(table))


def _notes(result: Result, crude: bool = True) -> list[str]:
    table = result.effects
    notes = [] if table["selected"].all() else ["A dash marks a variable that is not in the model."]
    if curved := list(result.curves.index.unique()):
        notes.append(
            f"The effect of {', '.join(curved)} is a curve, of which the table compares two points."
        )
    if (table["subgroup"] != "").any():
        alone = " A crude effect there comes from a model of the interactions alone."
        notes.append("In a subgroup, any partner that is not named is at its mean." + alone * crude)
    if crude and (table["crude_coef"].isna() & table["coef"].notna()).any():
        notes.append("A crude effect is blank where it cannot be estimated.")
    if result.inference == "profile" and (curved or (table["subgroup"] != "").any()):
        notes.append("An effect that combines coefficients has a Wald interval.")
    return notes


def coefficients_section(result: Result) -> Section:
    """The model's equation."""
    table, bayesian = result.table, result.inference == "posterior"
    columns = {"Coef": table["coef"].map(lambda value: number(value, 4))}
    if table["se"].notna().any():
        columns["SD" if bayesian else "SE"] = table["se"].map(lambda value: number(value, 4))
    notes = ["Inside an interaction, a coefficient is the effect where its partners are 0."]
    shown = pd.DataFrame(columns).rename_axis(None)
    return Section("Coefficients", shown, notes * bool(result.dataset.partners), folded=True)


def baseline_sections(result: Result) -> list[Section]:
    """The baseline survival at round times, which completes the equation of a Cox model."""
    if (baseline := result.model.baseline) is None:
        return []
    end = max(steps.end for steps in baseline.curves.values())
    unit = 10 ** np.floor(np.log10(end / 2)) if end else 1.0
    unit /= 5 if end < 5 * unit else 2 if end < 10 * unit else 1
    times = unit * np.arange(1, end // unit + 1)
    rows = {
        baseline.name(key) or "All": np.where(times <= steps.end, np.exp(-steps.at(times)), np.nan)
        for key, steps in list(baseline.curves.items())[:_MOST_STRATA]
    }
    table = pd.DataFrame(rows, pd.Index([f"{time:g}" for time in times], name="time")).map(fixed(5))
    note = (
        f"The risk by a time is 1 - survival ^ exp(predictor - centre), where the centre is "
        f"{number(baseline.centre, 6)}. `baseline_hazard` has every event time and stratum."
    )
    return [Section("Baseline survival", table, [note], folded=True)]
