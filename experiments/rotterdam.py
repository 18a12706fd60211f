"""Develop a model of breast cancer on the Rotterdam cohort, and validate it on the GBSG trial.

python -m experiments.rotterdam FOLDER [OUTPUT_FOLDER]

`Rscript experiments/rotterdam.R FOLDER` writes both data sets from R's survival package, with
R's values for the same analysis. The outcome is recurrence or death within five years.
"""

import sys
from pathlib import Path

import pandas as pd

import jaxsel

FORMULA = (
    "Surv(rfstime, status) ~ rcs(age, 4) + meno + size + I(grade > 2) + log(nodes)"
    " + log1p(pgr) + log1p(er) + hormon"
)
FIVE_YEARS = 1826.25


def main(folder: str, output: str | None = None) -> None:
    """Print the model, its validation, and the largest differences from R."""
    development, trial = (Path(folder, f"{name}.csv") for name in ("rotterdam", "gbsg"))
    stable = jaxsel.stability(
        development,
        family="cox",
        formula=FORMULA,
        categorical={"size": "<=20"},
        method=jaxsel.Backward(criterion="aic"),
        resamples=200,
    )
    result = stable.result
    validation = result.validate(trial, horizon=FIVE_YEARS)
    print(result, stable.performance.round(3), validation, sep="\n\n")

    ours = {
        "coefficient": result.table["coef"],
        "standard error": result.table["se"],
        "proportional hazards": result.proportional_hazards["statistic"],
        "baseline hazard": result.model.baseline.table()["cumulative_hazard"],
        "risk": result.predict(trial, time=FIVE_YEARS),
        "validation": validation.table["estimate"],
    }
    theirs = pd.read_csv(Path(folder, "r.csv")).groupby("what")["value"]
    print("\nLargest difference from R")
    for name, values in ours.items():
        gap = abs(values.to_numpy() - theirs.get_group(name).to_numpy()).max()
        print(f"{name:21}{len(values):5} values  {gap:.1e}")
    if output:
        result.save(Path(output, "model.json"))
        for name, one in {"model": result, "stability": stable, "validation": validation}.items():
            one.report(Path(output, f"{name}.html"))


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) > 1 else sys.exit(__doc__)
