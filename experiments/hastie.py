"""Hastie, Tibshirani and Tibshirani (2020) on R's own draws, beside a published rerun.

python -m experiments.hastie REPLICATES.csv [--setting low]

The file has a row for each replicate of the rerun: setting, beta_type, rho, snr, method, replicate,
relative_risk and nonzeros. The designs and methods are those of the built-in study.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from scipy.special import ndtri

import jaxsel
from jaxsel.batch.executor import map_replicates, stream
from jaxsel.batch.hardware import Hardware
from jaxsel.batch.jobs import Select
from jaxsel.batch.tasks import Task
from jaxsel.models import Data

_REPLICATES = 10
_SNRS = np.geomspace(0.05, 6, 10)
_KEYS = ["beta_type", "rho", "snr", "method", "replicate"]


def r_normals() -> Callable[[int], np.ndarray]:
    """R's ``rnorm`` after ``set.seed(0)``."""
    words = [0]
    for _ in range(51 + 624):
        words.append((69069 * words[-1] + 1) % 2**32)
    twister = np.random.MT19937()
    state = {"key": np.array(words[52:], np.uint32), "pos": 624}
    twister.state = {"bit_generator": "MT19937", "state": state}

    def draw(count: int) -> np.ndarray:
        first, second = (twister.random_raw(2 * count) / 2**32).reshape(-1, 2).T
        return ndtri((np.floor(2**27 * first) + second) / 2**27)

    return draw


def rerun(setting: str) -> pd.DataFrame:
    """The relative risk and the size of each method's model, in each replicate of a setting."""
    study, rows = jaxsel.Study.load("hastie2020"), []
    scenarios = [scenario for scenario in study.scenarios if scenario.base == setting]
    n, p, draw = scenarios[0].design.size, len(scenarios[0].layout.columns), r_normals()
    # Every cell starts from the same seed. A replicate has a training and a validation sample.
    normals = draw(_REPLICATES * 2 * n * (p + 1)).reshape(_REPLICATES, -1)
    z = normals[:, : 2 * n * p].reshape(-1, 2, p, n).swapaxes(2, 3)
    errors, samples = normals[:, 2 * n * p :].reshape(-1, 2, n), {}
    for scenario in scenarios:
        beta, cell = scenario.effects(), dict(scenario.parameters)
        cell["snr"] = _SNRS[np.abs(_SNRS - cell["snr"]).argmin()]  # the study file rounds them
        if cell["rho"] not in samples:
            sigma = cell["rho"] ** np.abs(np.subtract.outer(np.arange(p), np.arange(p)))
            values, vectors = np.linalg.eigh(sigma)
            samples[cell["rho"]] = sigma, z @ (vectors * np.sqrt(values) @ vectors.T)
        sigma, x = samples[cell["rho"]]
        signal = beta @ sigma @ beta
        y = x @ beta + np.sqrt(signal / cell["snr"]) * errors
        batch = (
            Data(x[:, 0], y[:, 0]),
            np.arange(_REPLICATES, dtype=np.uint32),
            Data(x[:, 1], y[:, 1]),
        )
        for variant in study.methods(scenario):
            task = Task.of(variant.method, scenario.layout, scenario.model, stream(), in_study=True)
            found = map_replicates(
                Select(scenario.model),
                task,
                lambda piece, batch=batch: jax.tree.map(lambda a: a[np.array(piece)], batch),
                _REPLICATES,
                Hardware.find(),
            )
            miss = found.estimates.coef - beta
            measures = {"relative_risk": (miss @ sigma * miss).sum(axis=1) / signal}
            measures |= {"nonzeros": found.selected.sum(axis=1), "replicate": batch[1] + 1}
            rows.append(pd.DataFrame(measures | cell | {"method": variant.name}))
    return pd.concat(rows)


def agreement(ours: pd.DataFrame, published: pd.DataFrame) -> pd.DataFrame:
    """For each method, the number of replicates that agree, and the mean risk of each side."""
    ours, published = (table.round({"snr": 2}) for table in (ours, published))
    both = ours.merge(published, on=_KEYS, suffixes=("", "_published"), validate="1:1")
    gap = (both["relative_risk"] / both["relative_risk_published"] - 1).abs()
    counts = {"replicates": 1, "risk within 1e-5": gap < 1e-5, "within 1%": gap < 0.01}
    counts["same size"] = both["nonzeros"] == both["nonzeros_published"]
    means = both.groupby("method")[["relative_risk", "relative_risk_published"]].mean()
    return pd.DataFrame(counts).groupby(both["method"]).sum().join(means)


def main() -> None:
    """Print the agreement in one setting."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("published", type=Path)
    parser.add_argument("--setting", default="low", choices=["low", "medium", "high5", "high10"])
    options = parser.parse_args()
    published = pd.read_csv(options.published)
    published = published[published["setting"] == options.setting]
    print(agreement(rerun(options.setting), published).round(4).to_string())


if __name__ == "__main__":
    main()
