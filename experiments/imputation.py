"""Multiple imputation beside R's mice: bias and coverage on the same samples, and speed.

python -m experiments.imputation [simulate] [time] [bootstrap]
"""

import io
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import jaxsel
from jaxsel.data.dataset import load_dataset

EFFECT, REPLICATES = 0.5, 400
OUTCOMES = {
    "linear": ({"distribution": "normal"}, 1.0),
    "logistic": ({"distribution": "bernoulli"}, 2.0),
    "cox": ({"distribution": "weibull", "follow_up": [0.0, 2.0]}, 2.0),
}


def mice(task: str, frame: pd.DataFrame, *arguments: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder, "data.csv"), index=False)
        command = ["Rscript", Path(__file__).with_suffix(".R"), task, path, *arguments]
        single = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        return subprocess.run(
            command, capture_output=True, text=True, check=True, env=single
        ).stdout


def simulate() -> None:
    """30% of x1 is missing, depending on the outcome and on x2."""
    for family, (outcome, weight) in OUTCOMES.items():
        scenario = {
            "name": family,
            "covariates": {"x": {"count": 3}},
            "correlations": [{"between": ["x"], "value": 0.4}],
            "effects": {"x1": EFFECT, "x2": 0.5},
            "outcome": outcome,
            "sample": {"size": 400},
            "missing": {"x1": {"share": 0.3, "depends_on": {"outcome": weight, "x2": 0.5}}},
        }
        ways = ["before_deletion", "complete_cases", "impute"]
        methods = [{"method": "full", "missing": way} for way in ways]
        study = jaxsel.Study(name="missing", scenarios=[scenario], methods=methods)
        found = jaxsel.run(study, REPLICATES, progress=False).estimates
        found = found.query("term == 'x1' and statistic in ['bias', 'coverage']")
        table = found.pivot_table(["value", "mcse"], "setting", "statistic").swaplevel(axis=1)

        samples = [study.replicate(0, r).assign(replicate=r) for r in range(REPLICATES)]
        peer = pd.read_csv(io.StringIO(mice("simulate", pd.concat(samples), family)))
        errors = peer["coef"] - EFFECT
        for name, values in {"bias": errors, "coverage": errors.abs() <= peer["margin"]}.items():
            table.loc["mice", (name, "value")] = values.mean()
            table.loc["mice", (name, "mcse")] = values.sem()
        print(family, table.sort_index(axis=1).round(3), sep="\n", end="\n\n", flush=True)


def cohort() -> pd.DataFrame:
    """500 x 12, in which four numbers and two 0/1 columns each lack a fifth of their values."""
    generator = np.random.default_rng(0)
    x = generator.normal(size=(500, 12)) + 0.6 * generator.normal(size=(500, 1))
    x[:, [4, 5, 10, 11]] = x[:, [4, 5, 10, 11]] > 0.3
    y = x[:, [0, 1, 4, 7]].sum(axis=1) / 2 + generator.logistic(size=500) > 0.5
    x[:, :6][generator.uniform(size=(500, 6)) < 0.2] = np.nan
    return pd.DataFrame(x).add_prefix("x").assign(y=y.astype(int))


def time_imputing() -> None:
    frame, seconds = cohort(), []
    for _ in range(6):
        start = time.perf_counter()
        load_dataset(frame, outcome="y", imputations=20, workers=1)
        seconds.append(time.perf_counter() - start)
    warm, peer = min(seconds), float(mice("time", frame))
    print(
        f"First call {seconds[0]:.2f} s, warm {warm:.3f} s, mice {peer:.2f} s: {peer / warm:.1f}x"
    )


def bootstrap() -> None:
    start = time.perf_counter()
    jaxsel.stability(cohort(), outcome="y", imputations=20, resamples=1000)
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"1,000 resamples: {time.perf_counter() - start:.0f} s, {memory:.2f} GB")


if __name__ == "__main__":
    tasks = {"simulate": simulate, "time": time_imputing, "bootstrap": bootstrap}
    for name in sys.argv[1:] or tasks:
        tasks[name]()
