"""How a study's tables are laid out."""

from collections.abc import Callable

import pandas as pd

from jaxsel.report.document import Document, Section, fixed, number
from jaxsel.study.records import Outline
from jaxsel.study.result import StudyResult

_SCENARIOS_SHOWN = {False: 12, True: 200}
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


def lay_out_study(result: StudyResult, complete: bool) -> Document:
    """Each scenario's selection rates or, where there is a benchmark, its bias and model shares."""
    run = result.manifest
    lines = [
        f"{run.replicates} replicates of each scenario, seed {run.seed}.",
        *filter(None, [run.note]),
    ]
    shown = run.scenarios[: _SCENARIOS_SHOWN[complete]]
    if len(shown) < len(run.scenarios):
        lines.append(f"The first {len(shown)} of {len(run.scenarios)} scenarios are shown.")
    sections = []
    for outline in shown:
        own = {
            name: table[table["scenario"] == outline.name] for name, table in result.tables.items()
        }
        title = outline.name if outline.parameters or not outline.title else outline.title
        notes = _failures(own["failures"], run.replicates) + _refitted(own["summary"])
        if complete or not run.benchmark:
            sections.append(_selection(title, outline, own, notes))
        if (
            complete
            or run.benchmark
            or own["summary"]["statistic"].str.startswith("prediction").any()
        ):
            table = _by_method(outline, own, bool(run.benchmark), complete)
            remark = (
                ["Monte Carlo errors are in brackets."]
                if complete
                else notes
                if run.benchmark
                else []
            )
            sections.append(Section(f"{title}: by method", table, remark))
        if complete and len(own["failures"]):
            failures = own["failures"].set_index("method")[
                ["setting", "cause", "replicates", "used"]
            ]
            sections.append(Section(f"{title}: did not end normally", failures.map(str)))
    return Document(run.title or run.name, lines, sections)


def wide(table: pd.DataFrame, rows: str, values: str, outline: Outline) -> pd.DataFrame:
    """A tidy table with a column for each method, in the study's order."""
    spread = table.set_index([rows, "method", "setting"])[values].unstack(["method", "setting"])
    return spread.reindex(
        index=table[rows].unique(), columns=pd.MultiIndex.from_tuples(outline.labels)
    )


def _selection(
    title: str, outline: Outline, own: dict[str, pd.DataFrame], notes: list[str]
) -> Section:
    selection = own["selection"]
    true = selection.groupby("term")["is_true"].first()
    rates = wide(selection, "term", "percent", outline).rename(lambda t: t + " *" * int(true[t]))
    summary = wide(own["summary"], "statistic", "value", outline)
    names = _PAPER_ROWS if true.any() else _NULL_ROWS
    table = pd.concat([rates, summary.reindex(list(names)).dropna(how="all").rename(names)]).map(
        fixed(1)
    )
    error = selection["mcse"].max()
    lead = f"Percent of replicates that select each term (Monte Carlo error at most {error:.1f})"
    return Section(title, table, [lead + ("; * marks a true term." if true.any() else "."), *notes])


def _by_method(
    outline: Outline, own: dict[str, pd.DataFrame], benchmark: bool, errors: bool
) -> pd.DataFrame:
    def cells(table: pd.DataFrame, statistic: str, form: Callable) -> list[str] | None:
        rows = table[table["statistic"] == statistic]
        values, mcse = rows["value"].map(form), rows["mcse"].map(form)
        return list(values + " (" + mcse + ")" if errors else values) if len(rows) else None

    columns: dict[str, list[str] | None] = {"setting": [setting for _, setting in outline.labels]}
    estimates = own["estimates"]
    for column, term in zip(outline.columns, outline.term_of_column, strict=True):
        if outline.forced[term] and len(columns) < 5:
            for name in ("bias", "rmse"):
                columns[f"{name} {column}"] = cells(
                    estimates[estimates["term"] == column], name, fixed(3)
                )
    for name, heading in (_KINDS if benchmark else _SHARES).items():
        columns[heading] = cells(own["summary"], name, fixed(1, 100))
    columns["size"] = cells(own["summary"], "mean_size", fixed(2))
    for name in own["summary"]["statistic"].unique():
        if name.startswith("prediction_"):
            columns[name.removeprefix("prediction_")] = cells(own["summary"], name, number)
    index = [method for method, _ in outline.labels]
    return pd.DataFrame({name: values for name, values in columns.items() if values}, index)


def _failures(failures: pd.DataFrame, replicates: int) -> list[str]:
    worst = failures.groupby(["cause", "used"], sort=False)["replicates"].max()
    return [
        f"{cause.replace('_', ' ').capitalize()} in up to {count} of {replicates} replicates "
        f"for one method; these are {'included' if used else 'left out'}."
        for (cause, used), count in worst.items()
    ]


def _refitted(summary: pd.DataFrame) -> list[str]:
    rows = summary[(summary["statistic"] == "detail_refitted") & (summary["value"] > 0)]
    names = ", ".join(rows["method"].unique())
    return (
        [f"The estimates of {names} are those of a refit of the selected terms."] if names else []
    )
