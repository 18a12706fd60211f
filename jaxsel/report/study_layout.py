"""How a study's tables are laid out."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from jaxsel.report.document import Document, Section, fixed, number
from jaxsel.study.display import chosen_measures, fair, measure_name, method_name, own_setting
from jaxsel.study.records import Outline
from jaxsel.study.result import StudyResult

#: Up to this many scenarios each have tables of their own.
FEW_SCENARIOS = 12
_MOST_ROWS, _BRIEF_MEASURES = 200, 3
_PAPER_ROWS = {
    "avg_correct": "Average correct",
    "avg_incorrect": "Average incorrect",
    "ratio": "Ratio",
}
_NULL_ROWS = {
    "avg_false_positive": "Average false positive",
    "max_false_positive": "Largest false positive",
}
_SHARES = {
    "true_positive_rate": "TPR %",
    "false_positive_rate": "FPR %",
    "false_discovery_rate": "FDR %",
    "true_model_rate": "true model %",
}
_KINDS = {"biased": "biased %", "correct": "correct %", "inflated": "inflated %"}
_ERRORS = "Monte Carlo errors are in brackets."
_NO_TRUTH = (
    "A cause is not among the terms, or the model is not the generating one, so the generating {} "
    "no truth to score against. State {}, or name a `benchmark`."
)


def lay_out_study(result: StudyResult, complete: bool) -> Document:
    """Any verdict; each measure over the scenarios; and each by itself, if they are few."""
    run, sections = result.manifest, []
    lines = [f"{run.replicates} replicates of each scenario, seed {run.seed}."]
    lines += filter(None, [run.note])
    judged, chosen = bool(run.study.get("verdict")), result.display.measures is not None
    few = len(run.scenarios) <= FEW_SCENARIOS and not chosen
    if judged:
        sections.append(_verdict(result))
    if not few or (complete and len(run.scenarios) > 1 and not judged):
        measures = chosen_measures(result)
        measures = measures if complete or chosen else measures[:_BRIEF_MEASURES]
        sections += [_across(result, measure, complete) for measure in measures]
        sections += _failure_rates(result)
        lines += dict.fromkeys(
            note for o in run.scenarios if not few for note in _untrue(result, o)
        )
    for outline in run.scenarios if few else ():
        sections += _scenario(result, outline, complete, judged)
    return Document(run.title or run.name, lines, sections)


def _titles(result: StudyResult) -> dict[str, str]:
    return {
        o.name: o.name if o.parameters else o.title or o.name for o in result.manifest.scenarios
    }


def _verdict(result: StudyResult) -> Section:
    table, titles = result.verdict, _titles(result)
    lines = []
    for measure, rows in table.groupby("measure", sort=False):
        aim = rows["aim"].iloc[0]
        what = {"avg_correct": "% of right decisions"}.get(
            str(measure), measure_name(str(measure).partition(":")[0])
        )
        answers = [
            f"{titles[row.scenario]}: {row.best} ({number(row.value)})"
            + (
                f", but not clearly better than {'; '.join(row.as_good)}."
                if row.as_good
                else ", clearly."
            )
            for row in rows.itertuples()
        ]
        disagree = ["The truths disagree."] * bool(rows["truths_disagree"].any())
        notes = (f"{titles[r.scenario]}: {r.note}" for r in rows.itertuples() if r.note)
        lead = f"{aim[0].upper()}{aim[1:]}, by {what if what.isupper() else what.lower()}."
        lines.append(" ".join([lead, *answers, *disagree, *notes]))
    return Section("Verdict: the best method for each aim", notes=lines)


def _across(result: StudyResult, measure: str, errors: bool) -> Section:
    values, mcse = (result.pivot(measure, part).head(_MOST_ROWS) for part in ("value", "mcse"))
    largest = values.abs().max(axis=None)
    form = fixed(int(np.clip(2 - np.floor(np.log10(largest)), 1, 6)) if 0 < largest < np.inf else 2)
    table = values.map(form)
    if errors:
        table = table.where(mcse.isna(), table + " (" + mcse.map(form) + ")")
    notes = [_ERRORS if errors else f"Monte Carlo errors are at most {form(mcse.max(axis=None))}."]
    if len(result.manifest.scenarios) > _MOST_ROWS:
        notes.append(f"The first {_MOST_ROWS} scenarios are shown; the CSV files have them all.")
    labels = {method_name(label): label for o in result.manifest.scenarios for label in o.labels}
    table.columns = _heading([labels[name] for name in table.columns])
    return Section(measure_name(measure), table.rename_axis(None), notes)


def _failure_rates(result: StudyResult) -> list[Section]:
    """For the scenarios in which some method has no result in some replicate."""
    run, lost = result.manifest, result.failures[~result.failures["used"].astype(bool)]
    if lost.empty:
        return []
    counts = lost.pivot_table("replicates", "scenario", ["method", "setting"], "sum", 0, sort=False)
    table = (counts / run.replicates).map(fixed(1, 100))
    table.columns = _heading(list(counts.columns))
    shared = result.shared_selection.groupby("scenario")["replicates"].max()
    table.insert(0, ("shared", "replicates"), shared[table.index].map(str))
    note = (
        "Methods are compared on the replicates that all share or, if there are none, on their own."
    )
    return [
        Section("Replicates with no result, %", table.head(_MOST_ROWS).rename_axis(None), [note])
    ]


def _heading(labels: list) -> pd.MultiIndex:
    return pd.MultiIndex.from_tuples([(label[0], own_setting(label)) for label in labels])


def _scenario(result: StudyResult, outline: Outline, complete: bool, judged: bool) -> list[Section]:
    run, title = result.manifest, _titles(result)[outline.name]
    tables = {name: fair(result, name) for name in ("selection", "summary", "estimates")}
    tables |= {"failures": result.failures, "shared": result.shared_selection}
    own = {name: table[table["scenario"] == outline.name] for name, table in tables.items()}
    lost = own["failures"][~own["failures"]["used"].astype(bool)]
    lost = lost.groupby(["method", "setting"])["replicates"].sum()
    failed = [lost.get(label, 0) / run.replicates for label in outline.labels] if len(lost) else []
    notes = _failures(own, run.replicates) + _refitted(own["summary"]) + _untrue(result, outline)
    sections = []
    if complete or not (run.benchmark or judged):
        sections.append(_selection(title, outline, own, failed, notes))
    focus = any(outline.forced) or any(value is not None for value in outline.estimands or ())
    if complete or run.benchmark or judged or focus or _others(own["summary"], outline):
        table = _by_method(result, outline, own, failed, complete)
        remarks = [_ERRORS] if complete else [] if sections else notes
        if table.map(lambda cell: cell.endswith("]")).any(axis=None):
            remarks = [
                *remarks,
                "A value that exists in only some replicates has their number in [ ].",
            ]
        sections.append(Section(f"{title}: by method", table, remarks))
    if complete and len(own["failures"]):
        failures = own["failures"].set_index("method")[["setting", "cause", "replicates", "used"]]
        sections.append(Section(f"{title}: did not end normally", failures.map(str)))
    return sections


def wide(table: pd.DataFrame, rows: str, values: str, outline: Outline) -> pd.DataFrame:
    """A tidy table with a column for each method, in the study's order."""
    spread = table.set_index([rows, "method", "setting"])[values].unstack(["method", "setting"])
    return spread.reindex(
        index=table[rows].unique(), columns=pd.MultiIndex.from_tuples(outline.labels)
    )


def selection_rates(selection: pd.DataFrame, outline: Outline) -> pd.DataFrame:
    """Terms by methods, with a star on each true term."""
    true = selection.groupby("term")["is_true"].first() == 1
    return wide(selection, "term", "percent", outline).rename(lambda t: t + " *" * int(true[t]))


def _selection(
    title: str, outline: Outline, own: dict[str, pd.DataFrame], failed: list, notes: list[str]
) -> Section:
    selection = own["selection"]
    true = (selection["is_true"] == 1).any()
    names = _PAPER_ROWS if true else _NULL_ROWS
    summary = wide(own["summary"], "statistic", "value", outline).reindex(list(names))
    table = pd.concat(
        [selection_rates(selection, outline), summary.dropna(how="all").rename(names)]
    )
    if failed:
        table.loc["No result"] = 100 * np.array(failed)
    table.columns = _heading(outline.labels)
    error = fixed(1)(selection["mcse"].max()) or "unknown"
    lead = f"Percent of replicates that select each term (Monte Carlo error at most {error})"
    return Section(
        title, table.map(fixed(1)), [lead + ("; * marks a true term." if true else "."), *notes]
    )


def _others(summary: pd.DataFrame, outline: Outline) -> list[str]:
    """The statistics of prediction, and the scenario's own."""
    own = [name.removeprefix("measure_") for name in outline.measures or ()]
    return [
        name
        for name in summary["statistic"].unique()
        if name.startswith("prediction_") or name in own
    ]


def _by_method(
    result: StudyResult, outline: Outline, own: dict[str, pd.DataFrame], failed: list, errors: bool
) -> pd.DataFrame:
    def cells(table: pd.DataFrame, statistic: str, form: Callable) -> list[str]:
        rows = table[table["statistic"] == statistic]
        values, mcse = rows["value"].map(form), rows["mcse"].map(form)
        counts = [f" [{n}]" if 0 < n < scored else "" for n in rows["replicates"]]
        parts = zip(values, mcse, counts, strict=True)
        return [(f"{v} ({e})" if errors and e else v) + count for v, e, count in parts]

    scored = own["selection"]["replicates"].min()

    columns = {"no result %": list(map(fixed(1, 100), failed))}
    stated = outline.estimands or [None] * len(outline.columns)
    forced = [outline.forced[term] for term in outline.term_of_column]
    focus = [
        c
        for c, f, v in zip(outline.columns, forced, stated, strict=True)
        if f or (v is not None and not any(forced))
    ]
    for column in focus[:2]:
        rows = own["estimates"][own["estimates"]["term"] == column]
        columns |= {f"{name} {column}": cells(rows, name, fixed(3)) for name in ("bias", "rmse")}
        columns[f"coverage % {column}"] = cells(rows, "coverage", fixed(1, 100))
    for name, heading in (_KINDS if result.manifest.benchmark else _SHARES).items():
        columns[heading] = cells(own["summary"], name, fixed(1, 100))
    columns["size"] = cells(own["summary"], "mean_size", fixed(2))
    for name in _others(own["summary"], outline):
        columns[name.removeprefix("prediction_").replace("_", " ")] = cells(
            own["summary"], name, number
        )
    index = [method_name(label) for label in outline.labels]
    return pd.DataFrame({name: values for name, values in columns.items() if any(values)}, index)


def _failures(own: dict[str, pd.DataFrame], replicates: int) -> list[str]:
    worst = own["failures"].groupby(["cause", "used"], sort=False)["replicates"].max()
    notes = [
        f"{cause.replace('_', ' ').capitalize()} in up to {count} of {replicates} replicates "
        f"for one method; these are {'included' if used else 'left out'}."
        for (cause, used), count in worst.items()
    ]
    shared = own["shared"]["replicates"].max()
    if shared == 0:
        return [*notes, "No replicate has a result for every method, so each is scored on its own."]
    fewer = f"All methods are scored on the {shared} replicates in which every one has a result."
    return notes + [fewer] * bool(shared < replicates)


def _refitted(summary: pd.DataFrame) -> list[str]:
    rows = summary[(summary["statistic"] == "detail_refitted") & (summary["value"] > 0)]
    names = ", ".join(rows["method"].unique())
    return [f"The estimates of {names} are those of a refit of the selected terms."] * bool(names)


def _untrue(result: StudyResult, outline: Outline) -> list[str]:
    """Say why measures are blank."""
    if result.manifest.benchmark:
        return []
    stated = outline.estimands or [None] * len(outline.columns)
    pairs = zip(outline.applies or (), stated, strict=False)
    coefficients = any(not ok and value is None for ok, value in pairs) and stated.count(
        None
    ) == len(stated)
    if not outline.terms_apply and outline.true_terms is None:
        return [_NO_TRUTH.format("model is", "`true_terms` and `estimands`")]
    return [_NO_TRUTH.format("coefficients are", "`estimands`")] * (
        coefficients and any(outline.forced)
    )
