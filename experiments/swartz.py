"""Set both Swartz studies beside the published cells and an independent rerun.

python -m experiments.swartz [--seeds 1 2 3] [--replicates 500]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import jaxsel

REFERENCE = Path(__file__).parents[1] / "tests" / "reference" / "swartz2008"
STUDIES = {"as_published": "swartz2008", "intercept": "swartz2008-intercept"}
_KEYS = ["scenario", "term", "method", "setting"]
_PAPER_REPLICATES = 500


def beside(selection: pd.DataFrame, other: pd.DataFrame) -> pd.DataFrame:
    """Two percentages agree if they are within three standard errors of their difference."""
    cells = other.merge(selection, "left", _KEYS, suffixes=("_other", ""), validate="1:1")
    a, m, b, n = (cells[k + s] for s in ("", "_other") for k in ("percent", "replicates"))
    pooled = (a * m + b * n) / (m + n)
    limit = 3 * np.sqrt((pooled * (100 - pooled)).clip(0) * (1 / m + 1 / n))
    return cells.assign(agrees=(a - b).abs() <= limit + 1e-9)


def compare(result: jaxsel.StudyResult, variant: str) -> dict[str, pd.DataFrame]:
    """The result's cells beside those of each reference."""
    published, independent = (
        pd.read_csv(REFERENCE / f"{name}.csv", dtype={"setting": str})
        for name in ("published", "independent")
    )
    return {
        "published": beside(result.selection, published.assign(replicates=_PAPER_REPLICATES)),
        "independent": beside(result.selection, independent[independent["variant"] == variant]),
    }


def main() -> None:
    """Print the counts of agreeing cells, and the error rates without and with an intercept."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[2008])
    parser.add_argument("--replicates", type=int)
    parser.add_argument("--out", type=Path, default=Path("results/swartz-cells"))
    options, errors = parser.parse_args(), {}
    options.out.mkdir(parents=True, exist_ok=True)
    for variant, study in STUDIES.items():
        for seed in options.seeds:
            result = jaxsel.run(study, options.replicates, seed)
            for name, cells in compare(result, variant).items():
                cells.to_csv(options.out / f"{study}-seed{seed}-{name}.csv", index=False)
                tables = cells.groupby("table")["agrees"].sum().to_dict()
                total = f"{cells['agrees'].sum()} of {len(cells)} {name} cells agree"
                print(f"{study}, seed {seed}: {total}; by table {tables}", flush=True)
            wrong = result.summary.query("statistic == 'avg_incorrect'")
            table = wrong.pivot_table("value", ["method", "setting"], "scenario", sort=False)
            errors.setdefault(variant, table.map("{:.1f}".format))
    print(f"\nAverage incorrect, %, without -> with an intercept (seed {options.seeds[0]})")
    print((errors["as_published"] + " -> " + errors["intercept"]).replace("nan -> nan", ""))
    print(f"\nEvery cell is in {options.out}.")


if __name__ == "__main__":
    main()
