"""Redo the urine osmolarity analysis of Dunkler and others (2014), from the article's data file.

python -m experiments.urine PATH [REPORT.html]
"""

import sys

import pandas as pd

import jaxsel

EXPOSURE = "log2Uosm"
OTHERS = ["log2CCL", "log2Prot", "bblock", "pkd", "diur", "age10", "acei", "map", "gender"]
MODEL = {
    "family": "cox",
    "outcome": "dialysis",
    "time": "time",
    "ties": "breslow",
    "terms": [EXPOSURE, *OTHERS],
    "forced": [EXPOSURE],
}
METHODS = {
    "backward": jaxsel.Backward(0.2),
    "abe": jaxsel.ABE(0.2, tau=0.05),
    "full": jaxsel.Full(),
}


def main(path: str, report: str | None = None) -> None:
    """Print hazard ratios, inclusion frequencies and three standard errors of the exposure."""
    runs = {
        k: jaxsel.stability(path, method=m, resamples=2000, **MODEL) for k, m in METHODS.items()
    }
    print(runs["abe"].result)
    ratios = {name: run.result.table["hazard_ratio"] for name, run in runs.items()}
    print("\nHazard ratios", pd.DataFrame(ratios).round(2), sep="\n")
    inclusion = {name: 100 * run.inclusion for name, run in runs.items()}
    print("\nBootstrap inclusion, %", pd.DataFrame(inclusion).round(), sep="\n")
    errors = {
        name: {
            "model": run.table["se"][EXPOSURE],
            "robust": jaxsel.select(path, method=METHODS[name], robust=True, **MODEL).table["se"][
                EXPOSURE
            ],
            "bootstrap": run.table["sd"][EXPOSURE],
        }
        for name, run in runs.items()
    }
    print(f"\nStandard error of {EXPOSURE}", pd.DataFrame(errors).round(3), sep="\n")
    if report:
        grid = {"alpha": [0.01, 0.05, 0.1, 0.2, 0.35, 0.5], "tau": [0.05, 0.1]}
        jaxsel.stability(path, method=METHODS["abe"], **grid, **MODEL).report(report)


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) > 1 else sys.exit(__doc__)
