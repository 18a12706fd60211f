"""How the ranking of the Swartz methods, with an intercept, changes with cases and candidates.

python -m experiments.ranking [--replicates 30] [--cases 100 1000] [--candidates 12 40]
"""

import argparse
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

import jaxsel

CASES = [100, 300, 1000, 10_000]
CANDIDATES = [12, 40, 100]


def study(cases: list[int], candidates: list[int], diseases: list[str]) -> jaxsel.Study:
    """Each disease at each size. Standard normal noise makes up the candidates."""
    swartz = jaxsel.Study.load("swartz2008-intercept").spec
    sizes = [{"value": n, "sample": {"cases": n, "controls": n}} for n in cases]
    scenarios = []
    for base in (s for s in swartz["scenarios"] if s["name"] in diseases):
        own = len(base["terms"])
        widths = [
            {"value": max(p, own), "covariates": {"noise": {"count": max(p - own, 0)}}}
            for p in candidates
        ]
        grid = {"candidates": widths, "cases": sizes}
        scenarios.append(base | {"terms": [*base["terms"], "noise"], "grid": grid})
    ssvs = {"method": "ssvs", "w": 0.25, "max_draws": 2**14}
    methods = [
        {"method": "ci", "setting": "0.95"},
        {"method": "backward", "screen": 0.95, "grid": {"alpha": [0.01, 0.05]}},
        {"method": "forward", "screen": 0.95, "grid": {"alpha": [0.01, 0.05]}},
        ssvs | {"setting": "paper's prior", "spike_variance": 0.001, "standardize": False},
        ssvs | {"setting": "default prior"},
    ]
    return jaxsel.Study(
        name="ranking", defaults=swartz["defaults"], scenarios=scenarios, methods=methods
    )


def errors(result: jaxsel.StudyResult) -> pd.DataFrame:
    """The mean number of wrong decisions in a replicate, with its Monte Carlo error."""
    table = result.summary.query("statistic == 'avg_incorrect'")
    return table.assign(
        disease=table["scenario"].str.split().str[0],
        name=table["method"] + " " + table["setting"],
        wrong=table["value"] * table["candidates"] / 100,
        error=table["mcse"] * table["candidates"] / 100,
    )


def plot(table: pd.DataFrame) -> Figure:
    """A panel for each disease and number of candidates."""
    panels = table.groupby(["disease", "candidates"])
    rows = table["disease"].nunique()
    figure = Figure((11, 0.5 + 2.6 * rows), layout="constrained")
    grid = figure.subplots(rows, len(panels) // rows, sharex=True, sharey=True, squeeze=False)
    for axes, ((disease, candidates), panel) in zip(grid.flat, panels, strict=True):
        for name, line in panel.groupby("name", sort=False):
            axes.errorbar(line["cases"], line["wrong"], line["error"], marker=".", label=name)
        axes.set(xscale="log", title=f"{disease}, {candidates} candidates")
        axes.set_yscale("symlog", linthresh=1)
        axes.set(ylim=(0, 1.3 * table["wrong"].max()), yticks=[0, 0.5, 1, 3, 10])
        axes.yaxis.set_major_formatter("{x:g}")
    figure.supxlabel("Cases, and as many controls")
    figure.supylabel("Wrong decisions in a replicate")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure


def main() -> None:
    """Run, or resume, the study; print the table and write the plot."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=100)
    parser.add_argument("--cases", type=int, nargs="+", default=CASES)
    parser.add_argument("--candidates", type=int, nargs="+", default=CANDIDATES)
    parser.add_argument("--diseases", nargs="+", default=["disease1", "disease2", "disease3"])
    parser.add_argument("--out", type=Path, default=Path("results/ranking"))
    options = parser.parse_args()
    jaxsel.keep_programs()
    result = jaxsel.run(
        study(options.cases, options.candidates, options.diseases),
        options.replicates,
        out=options.out,
    )
    table = errors(result)
    wide = table.pivot_table("wrong", ["disease", "candidates", "cases"], "name")
    print(wide.round(2).to_string(), result.failures.groupby("cause")["replicates"].max(), sep="\n")
    plot(table).savefig(options.out / "ranking.png", dpi=90)


if __name__ == "__main__":
    main()
