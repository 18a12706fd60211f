"""Reference files, simulated data and the command line, for all tests."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit

ROOT = Path(__file__).parents[1]
REFERENCE = ROOT / "tests" / "reference"
_PUBLIC = Path(os.environ.get("JAXSEL_PUBLIC_DATA", ROOT.parent / "shared" / "data"))


def reference(folder):
    return json.loads((REFERENCE / folder / "cases.json").read_text(encoding="utf-8"))


def cases(folder, quick=None):
    """Run a test on each case of a reference file. If some are named `quick`, the rest are slow."""
    slow = [pytest.mark.slow] if quick else []
    each = [
        pytest.param(case, id=case["id"], marks=[] if case["id"] in (quick or ()) else slow)
        for case in reference(folder)["cases"]
    ]
    return pytest.mark.parametrize("case", each)


def data_file(name, folder=""):
    """A synthetic file of the tests, or else a public data set, which may be absent."""
    for path in (REFERENCE / folder / name, _PUBLIC / name):
        if path.exists():
            return path
    pytest.skip(f"{name} is not ours to ship. Set JAXSEL_PUBLIC_DATA to a folder that holds it.")


def roles(case):
    """The arguments of `jaxsel.select` that a case's outcome and predictors stand for."""
    outcome, options = case["outcome"], case["options"]
    return {
        "family": case["family"],
        "outcome": outcome.get("column") or outcome["status"],
        "terms": case["predictors"],
        "categorical": case.get("categorical", {}),
        **{key: outcome[key] for key in ("event", "time", "strata") if key in outcome},
        **{key: options[key] for key in ("ties", "forced", "intercept") if key in options},
    }


def simulated(family, seed, replicates=4, rows=120, effects=(0.8, -0.5, 0.25, 0.0, 0.0)):
    """The arguments of `jaxsel.select_batch`, with correlated columns."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(replicates, rows, len(effects)))
    x += 0.6 * rng.normal(size=(replicates, rows, 1))
    predictor = x @ np.array(effects)
    arrays = {"X": x, "family": family}
    if family == "linear":
        return arrays | {"y": predictor + rng.normal(size=predictor.shape)}
    if family == "poisson":
        return arrays | {"y": rng.poisson(np.exp(0.5 * predictor))}
    if family == "cox":
        time = np.ceil(10 * rng.exponential(np.exp(-predictor)))
        return arrays | {"y": rng.random(time.shape) < 0.75, "time": time}
    if family == "conditional_logistic":
        utility = (predictor + rng.gumbel(size=predictor.shape)).reshape(replicates, -1, 3)
        y = (utility == utility.max(axis=2, keepdims=True)).reshape(predictor.shape)
        return arrays | {"y": y, "strata": np.tile(np.arange(rows) // 3, (replicates, 1))}
    return arrays | {"y": rng.random(predictor.shape) < expit(predictor)}


def part(arrays, index):
    """`arrays` from `simulated`, with each array indexed."""
    return {k: v[index] if isinstance(v, np.ndarray) else v for k, v in arrays.items()}


def python(*arguments, check=True, **options):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        capture_output=True,
        encoding="utf-8",
        timeout=600,
        **options,
    )
    assert not check or done.returncode == 0, done.stderr
    return done


def command(*arguments, **options):
    return python("-m", "jaxsel", *arguments, **options)
