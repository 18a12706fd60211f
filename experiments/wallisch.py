"""Check cells of wallisch2021 against R's step(), on the same replicates.

python -m experiments.wallisch
"""

import io
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import chi2

import jaxsel

REPLICATES = 20
#: For terms of one column, a level is a price in the likelihood.
PRICES = {"criterion=aic": 2.0, "alpha=0.05": chi2.ppf(0.95, 1)}


def in_r(frame: pd.DataFrame, family: str, price: float) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder, "data.csv"), index=False)
        command = ["Rscript", Path(__file__).with_suffix(".R"), path, family, str(price)]
        return np.loadtxt(io.BytesIO(subprocess.check_output(command))) > 0


if __name__ == "__main__":
    study = jaxsel.Study.load("wallisch2021")
    result = jaxsel.run(study, out="results/wallisch2021")
    for family in ("linear", "logistic", "cox"):
        name = f"{family} (n=300)"
        frame = pd.concat(study.replicate(name, r).assign(replicate=r) for r in range(REPLICATES))
        found = result.replicates(name).query("method == 'backward' and replicate < @REPLICATES")
        for setting, price in PRICES.items():
            ours = found[found["setting"] == setting].filter(like="selected.").to_numpy(bool)
            same = (ours == in_r(frame, family, price)).all(axis=1).sum()
            print(f"{name}, {setting}: the same model in {same} of {REPLICATES} replicates")
