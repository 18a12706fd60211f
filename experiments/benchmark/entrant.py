"""One Python entrant: ``python -m experiments.benchmark.entrant FOLDER NAME DEVICE``.

For each line of input it does one timed pass, and prints a line of JSON. peers.R does the same.
"""

import itertools
import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from experiments.benchmark import data
from experiments.benchmark.cells import FOLDS, OTHER, Cell

Arrays = dict[str, np.ndarray]
#: Does some replicates. Gives their number, and the coefficients or inclusions of the first few.
Work = Callable[[], tuple[int, Any]]

COMPARED = 20
_RESAMPLES = 500
_PASS_SECONDS = 0.15


def ours(cell: Cell, arrays: Arrays, folder: Path, device: str) -> Work:
    """jaxsel, through its public calls."""
    import jaxsel

    method = jaxsel.selection.METHODS[cell.method.replace("fit", "full")]()
    if cell.method == "ssvs":
        method = jaxsel.SSVS(cell.w, standardize=False, spike_variance=1e-6, draws=cell.draws)
    elif cell.method == "lasso":
        method = jaxsel.Lasso(folds=np.arange(cell.n) % FOLDS)
    sampled = cell.method == "ssvs"
    options: dict[str, Any] = {"family": cell.family, "device": device}
    if cell.interface == "arrays":
        options |= {"X": arrays.pop("x"), "method": method, "history": sampled, **arrays}

        def batch() -> tuple[int, Any]:
            result = jaxsel.select_batch(**options)
            if sampled:
                return cell.replicates, lambda: _chains(result.samples(0), folder)
            return cell.replicates, result.coef[:COMPARED]

        return batch

    import pandas as pd

    names = [f"x{j + 1}" for j in range(cell.p)]
    frame = pd.DataFrame(arrays.pop("x")[0], columns=names)
    frame = frame.assign(**{name: values[0] for name, values in arrays.items()})
    options |= {"outcome": "y", **{name: name for name in arrays if name != "y"}}
    if cell.call != "select":
        options["resamples" if cell.call == "stability" else "replicates"] = cell.replicates
    if cell.interface == "command":
        frame.to_csv(folder / "data.csv", index=False, float_format="%.6g")
        flags = (f"--{k}={v}" for k, v in (options | {"method": method.name}).items())
        return _process(folder, cell.replicates, "-m", "jaxsel", cell.call, "data.csv", *flags)

    def analyse() -> tuple[int, Any]:
        if cell.call == "coverage":
            scenario = {"name": "s", "data": {"file": frame, "outcome": "y"}, "effects": "fitted"}
            methods = [{"method": method, "resampling": {"resamples": _RESAMPLES}}]
            study = jaxsel.Study(name="coverage", scenarios=[scenario], methods=methods)
            jaxsel.run(study, cell.replicates // _RESAMPLES, device=device)
            return cell.replicates, None
        if cell.call in ("calibrate", "compare"):  # their outcomes are their own: no peer's answer
            getattr(jaxsel, cell.call)(frame, methods=[method], **options)
            return cell.replicates, None
        result = getattr(jaxsel, cell.call)(frame, method=method, **options)
        return cell.replicates, [result.table["coef"].reindex(names, fill_value=0.0)]

    return analyse


def _chains(draws: Arrays, folder: Path) -> list[np.ndarray]:
    np.concatenate([draws["beta"], draws["gamma"]], axis=2).tofile(folder / "draws")
    return [draws["gamma"].mean(axis=(0, 1))]


def _process(folder: Path, count: int, *arguments: str) -> Work:
    def run() -> tuple[int, None]:
        environment = os.environ | {"JAXSEL_CACHE_DIR": str(folder)}
        line = [sys.executable, *arguments]
        subprocess.run(line, cwd=folder, env=environment, check=True, stdout=subprocess.DEVNULL)
        return count, None

    return run


def _statsmodels(cell: Cell) -> Callable:
    import statsmodels.api as sm

    def fit(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        model = (sm.OLS if cell.family == "linear" else sm.Logit)(y, x, hasconst=True)
        result = model.fit() if cell.family == "linear" else model.fit(disp=False)
        return result.params, result.bse

    return fit


def _numba(cell: Cell) -> Callable:
    import numba

    @numba.njit(fastmath=True)
    def fit(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        coef = np.zeros(x.shape[1])
        for _ in range(25):
            fitted = 1 / (1 + np.exp(-(x @ coef)))
            information = x.T @ (x * (fitted * (1 - fitted))[:, None])
            step = np.linalg.solve(information, (y - fitted) @ x)
            coef += step
            if np.abs(step).max() < 1e-8:
                break
        return coef, np.sqrt(np.diag(np.linalg.inv(information)))

    return fit


def _adelie(cell: Cell, arrays: Arrays) -> Work:
    """The path in all rows, then in each training set at its penalties, of one data set a pass."""
    import adelie

    models = {"linear": "gaussian", "logistic": "binomial", "poisson": "poisson", "cox": "cox"}
    model, fold = getattr(adelie.glm, models[cell.family]), np.arange(cell.n) % FOLDS
    turns = itertools.cycle(range(len(arrays["x"])))

    def path(turn: int, rows: np.ndarray, **options: Any) -> np.ndarray:
        x, outcome = arrays["x"][turn, rows], [arrays["y"][turn, rows]]
        if cell.family == "cox":
            outcome = [np.zeros(len(x)), arrays["time"][turn, rows], *outcome]
        x = np.asfortranarray((x - x.mean(axis=0)) / x.std(axis=0))
        options |= {"intercept": cell.family != "cox", "progress_bar": False}
        return adelie.grpnet(x, model(*outcome), **options).lmdas

    def paths() -> tuple[int, None]:
        turn = next(turns)
        penalties = path(turn, fold >= 0, min_ratio=1e-2 if cell.n < cell.p else 1e-4)
        for left_out in range(FOLDS):
            path(turn, fold != left_out, lmda_path=penalties)
        return 1, None

    return paths


def peer(fit: Callable, arrays: Arrays) -> Work:
    """Fit data sets in turn for a short while. Adding the intercept is not timed."""
    designs = [np.column_stack([np.ones(len(x)), x]) for x in arrays.pop("x")]

    def some() -> tuple[int, Any]:
        end, found = time.perf_counter() + _PASS_SECONDS, []
        while time.perf_counter() < end:
            turn = len(found) % len(designs)
            found.append(fit(designs[turn], arrays["y"][turn])[0][1:])
        return len(found), found[: min(len(designs), COMPARED)]

    return some


def main(folder: Path, name: str, device: str) -> None:
    """Answer each line of input with a pass."""
    cell, arrays = data.read(folder)
    if name == OTHER:
        os.environ["PYTHONPATH"] = os.environ["OTHER_JAXSEL"]  # for commands
        sys.path.insert(0, os.environ["OTHER_JAXSEL"])
    if name in ("jaxsel", OTHER):
        work = ours(cell, arrays, folder, device)
    elif name == "adelie paths":
        work = _adelie(cell, arrays)
    elif name == "imports":
        work = _process(folder, cell.replicates, "-c", "import jax, pandas")
    else:
        work = peer({"statsmodels": _statsmodels, "numba": _numba}[name](cell), arrays)
    for _ in sys.stdin:
        start = time.perf_counter()
        count, answer = work()
        seconds = time.perf_counter() - start
        answer = answer() if callable(answer) else answer
        answer = None if answer is None else np.asarray(answer).tolist()
        found = {"seconds": seconds, "count": count, "answer": answer}
        if cell.interface == "command":
            found["child MB"] = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3
        print(json.dumps(found), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
