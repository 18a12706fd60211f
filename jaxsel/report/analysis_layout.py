"""How the analyses of a user's data are laid out."""

from dataclasses import replace
from functools import singledispatch
from typing import Any

import pandas as pd

from jaxsel.analysis.calibration import Calibration
from jaxsel.analysis.result import Analysis
from jaxsel.analysis.single import Result
from jaxsel.analysis.stability import Stability
from jaxsel.analysis.validation import Validation
from jaxsel.report.choice_layout import choice_lines, choice_sections
from jaxsel.report.document import Document, Section, fixed, intervals, number, p_value
from jaxsel.report.effect_layout import (
    baseline_sections,
    check_sections,
    coefficients_section,
    effects_section,
    resampled_section,
)
from jaxsel.report.recipe_layout import recipe_section
from jaxsel.report.validation_layout import validation_lines, validation_sections

_percent = fixed(1, 100)


def lay_out_analysis(result: Analysis, complete: bool) -> Document:
    """For `fit`, `select`, `stability`, `calibrate` or `validate`."""
    family, most = result.dataset.model.family, 100 if complete else 10
    own = _own_part(result, most, complete)
    sections = own.sections
    if complete and len(result.dropped):
        shown = result.dropped.head(most).to_frame()
        sections.append(
            Section(f"Rows dropped ({len(shown)} of {len(result.dropped)})", shown, folded=True)
        )
    if complete and result.settings["recipe"]["parts"]:
        sections.append(recipe_section(result.settings["recipe"]))
    if result.notices:
        notices = Section("Notices", notes=[notice.message for notice in result.notices])
        sections.insert(0 if complete else len(sections), notices)  # where each is read first
    return Document(
        own.title + (family.title or family.name), _opening(result) + own.lines, sections
    )


@singledispatch
def _own_part(result: Analysis, most: int, complete: bool) -> Document:
    """What one type of analysis shows. Its title goes before the family's."""
    raise NotImplementedError


@_own_part.register
def _of_model(result: Result, most: int, complete: bool) -> Document:
    return Document(
        "",
        _selected(result),
        _model(result, most) + (baseline_sections(result) if complete else []),
    )


@_own_part.register
def _of_stability(result: Stability, most: int, complete: bool) -> Document:
    resamples = f"Resamples: {result.settings['resamples']}, {result.settings['scheme']}"
    return Document("Stability: ", [*_selected(result.result), resamples], _stability(result, most))


@_own_part.register
def _of_calibration(result: Calibration, most: int, complete: bool) -> Document:
    return Document("Null calibration: ", [], _calibration(result, complete))


@_own_part.register
def _of_validation(result: Validation, most: int, complete: bool) -> Document:
    return Document("Validation: ", validation_lines(result), validation_sections(result))


def _folded(sections: list[Section]) -> list[Section]:
    return [replace(section, folded=True) for section in sections]


def _opening(result: Analysis) -> list[str]:
    settings = result.settings
    outcome = f"Outcome: {settings['outcome']}"
    if result.event is not None:
        outcome += f", with {result.event!r} as the event"
    if settings["time"]:
        outcome += f", over {settings['time']}"
    if settings["ties"]:
        outcome += f" ({settings['ties'].title()} ties)"
    rows = f"Rows: {result.n_used} used of {result.n_rows}"
    lines = [outcome, rows + ("" if result.n_events is None else f", {result.n_events} events")]
    if settings["imputations"]:
        lines.append(f"Pooled over {settings['imputations']} imputations")
    if settings["strata"]:
        lines.append("Strata: " + ", ".join(settings["strata"]))
    if settings["cluster"]:
        lines.append("Clusters: " + ", ".join(settings["cluster"]))
    lines += [
        f"{role.replace('_', ' ').capitalize()}: {settings[role]}"
        for role in ("entry", "offset", "exposure", "weights", "sampling_weights")
        if settings[role]
    ]
    if settings["reference_levels"]:
        levels = settings["reference_levels"].items()
        lines.append(
            "Reference levels: " + ", ".join(f"{name} = {level}" for name, level in levels)
        )
    if settings["forced"]:
        lines.append("Forced: " + ", ".join(settings["forced"]))
    if settings["firth"]:
        lines.append("Firth's penalised likelihood, with profile intervals and tests")
    if settings["cluster"] or settings["sampling_weights"]:
        lines.append("Robust standard errors and Wald tests")
    elif settings["robust"]:
        lines.append("Robust standard errors; tests of terms are model-based")
    return lines


def _selected(result: Result) -> list[str]:
    method, terms = result.method, ", ".join(result.selected) or "none"
    if not method.selects:
        return [f"Terms: {terms}"]
    lines = [f"Selected by {method.name} ({method.label(headline=True)}): {terms}"]
    lines += choice_lines(result)
    if result.details.get("refitted"):
        lines.append("The selector only named terms: these estimates are those of a refit.")
    return lines


def _model(result: Result, most: int) -> list[Section]:
    sections = [effects_section(result)]
    if result.term_tests is not None and ((result.term_tests["df"] > 1).any() or result.partners):
        sections.append(Section("Tests of whole terms", _tests(result.term_tests, ["test"])))
    if "missing_information" in result.table:
        formats = {"missing_information": fixed(2), "df": fixed(1)}
        sections.append(Section("What the missing values cost", _formatted(result.table, formats)))
    sections += [
        *check_sections(result),
        coefficients_section(result),
        *_folded(_search(result, most)),
    ]
    if posterior := result.posterior:
        formats = {
            "inclusion": fixed(3),
            "mcse": fixed(3),
            "prior": fixed(2),
            "bayes_factor": number,
        }
        formats |= {"ess": fixed(0), "rhat": fixed(3)}
        note = f"{posterior.n_draws} draws. A Bayes factor is inf when no draw left the term out."
        sections.append(
            Section("Inclusion probabilities", _formatted(posterior.terms, formats), [note])
        )
        sections.append(
            Section(
                "Most probable models",
                _models(posterior.models.head(most), "probability"),
                folded=True,
            )
        )
    return sections


def _search(result: Result, most: int) -> list[Section]:
    sections = []
    if result.screening is not None:
        sections.append(Section("Screen", _tests(result.screening.set_index("term"), ["action"])))
    if len(result.steps):
        steps = _tests(result.steps.set_index("step"), ["action", "term"])
        steps["reason"] = result.steps["reason"].to_numpy()
        sections.append(
            Section("Steps", steps, [f"Stopped: {str(result.stop).replace('_', ' ')}."])
        )
    sections += choice_sections(result, most)
    return sections


def _partners(result: Result) -> list[str]:
    def where(name: str, value: float | str) -> str:
        if not isinstance(value, str):
            return f"{name} = {number(value, 4)}"
        return f"{name} = {value}" if name in result.dataset.at else f"the average over {name}"

    stated = [
        f"{term} at " + " and ".join(where(*partner) for partner in partners.items())
        for term, partners in result.partners.items()
        if partners
    ]
    return [f"Within interactions, effects are those of {'; '.join(stated)}."] if stated else []


def _formatted(table: pd.DataFrame, formats: dict[str, Any]) -> pd.DataFrame:
    return pd.DataFrame(
        {name.replace("_", " "): table[name].map(form) for name, form in formats.items()}
    )


def _tests(table: pd.DataFrame, first: list[str]) -> pd.DataFrame:
    formats = dict.fromkeys(first, str) | {"statistic": fixed(3), "df": str, "p": p_value}
    return _formatted(table, formats)


def _models(models: pd.DataFrame, share: str) -> pd.DataFrame:
    shown = pd.DataFrame(
        {"%": models[share].map(_percent), "cumulative %": models["cumulative"].map(_percent)}
    )
    shown["terms"] = [", ".join(terms) or "(none)" for terms in models["terms"]]
    if "selected" in models:
        shown["terms"] += models["selected"].map({True: "  <- selected", False: ""})
    return shown


def _stability(result: Stability, most: int) -> list[Section]:
    table, terms = result.table, result.terms
    inclusion = pd.DataFrame(
        {"%": terms["inclusion"].map(_percent), "mcse": terms["mcse"].map(_percent)}
    )
    inclusion["selected"] = terms["selected"].map({True: "yes", False: ""})
    coefficients = pd.DataFrame(
        {
            "Selected": table["coef"].map(number),
            "SE": table["se"].map(number),
            "Full": table["full_coef"].map(number),
            "Resampling SE": table["sd"].map(number),
            f"Median ({100 * result.result.level:g}% interval)": intervals(
                *(table[c] for c in ("median", "lower", "upper"))
            ),
            "RMSD ratio": table["rmsd_ratio"].map(fixed(2)),
            "Cond. bias %": table["relative_conditional_bias"].map(fixed(0, 100)),
        }
    )
    notes = ["On the scale of the coefficients; a term counts as 0 where it is not selected."]
    notes += _partners(result.result)
    sizes = result.sizes.map(_percent).to_frame("%").T
    mean_size = f"Mean size: {result.sizes @ result.sizes.index:.2f} terms."
    leading = [resampled_section(result)]
    if result.performance is not None:
        shown = result.performance.map(fixed(3)).rename(lambda name: name.replace("_", " "))
        leading.append(Section("Performance, corrected for optimism", shown))
    sections = [
        Section("Inclusion frequencies", inclusion),
        Section("Coefficients", coefficients, notes),
        Section(
            f"Commonest of {len(result.models)} models",
            _models(result.models.head(most), "frequency"),
        ),
        Section("Model sizes", sizes.rename(columns=str), [mean_size]),
    ]
    if len(
        flagged := result.pairs[result.pairs["flag"] != ""]
        .sort_values("p", kind="stable")
        .head(most)
    ):
        formats = {
            "second": str,
            "frequency": _percent,
            "expected": _percent,
            "p": p_value,
            "flag": str,
        }
        title = "Pairs selected together more (+) or less (-) often than by chance, %"
        sections.append(Section(title, _formatted(flagged.set_index("first"), formats)))
    if result.grid:
        axes = list(result.settings["grid"])
        grid = {
            ", ".join(f"{a}={p.options[a]:g}" for a in axes): p.inclusion.map(_percent)
            for p in result.grid
        }
        sections.append(Section("Inclusion over the grid, %", pd.DataFrame(grid).T))
    return leading + _folded(
        sections + check_sections(result.result) + _failures(result.failures, "scheme")
    )


def _calibration(result: Calibration, complete: bool) -> list[Section]:
    table = result.table.set_index("method")
    shown = table[["setting"]].copy()
    for name in ("mean", "max", "any"):
        shown[f"{name} % (mcse)"] = [
            f"{v:.1f} ({e:.1f})" for v, e in zip(table[name], table[f"{name}_mcse"], strict=True)
        ]
    shown["max term"], shown["replicates"] = table["max_term"], table["replicates"].map(str)
    note = (
        f"Null outcomes by {result.settings['scheme'].replace('_', ' ')}, so every selection is "
        "false: the mean and the largest rate over terms, and how often any term is selected."
    )
    sections = [Section("False-positive rates", shown, [note])]
    if complete:
        rates = result.terms.assign(method=result.terms["method"] + " " + result.terms["setting"])
        rates = rates.pivot_table("percent", "term", "method", sort=False)
        sections.append(Section("By term, %", rates.map(fixed(1))))
    return sections + _failures(result.failures, "method")


def _failures(failures: pd.DataFrame, index: str) -> list[Section]:
    return (
        [Section("Did not end normally", failures.set_index(index).map(str))]
        if len(failures)
        else []
    )
