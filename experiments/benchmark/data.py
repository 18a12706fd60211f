"""The data of a cell, as files of doubles that Python and R both read."""

import json
from dataclasses import asdict
from pathlib import Path

import numpy as np

from experiments.benchmark.cells import Cell

_EFFECTS = (0.9, 0.35, 0.35, -0.6, -0.25)
_SET = 3


def write(cell: Cell, folder: Path) -> None:
    """Correlated normal columns, two of them cut in two; five have effects and the rest none."""
    rng = np.random.default_rng(0)
    count = cell.replicates if cell.interface == "arrays" else 1
    x = rng.normal(size=(count, cell.n, cell.p))
    x += 0.5 * rng.normal(size=(count, cell.n, 1))
    x[..., :2] = 2.0 * (x[..., :2] > 0.3)
    predictor = x[..., : len(_EFFECTS)] @ _EFFECTS - 0.8
    noise = rng.logistic(size=predictor.shape)
    arrays = {"x": x, "y": predictor + noise if cell.family == "linear" else predictor + noise > 0}
    if cell.family == "cox":
        event, end = rng.exponential(np.exp(-predictor)), rng.exponential(size=predictor.shape)
        arrays |= {"y": event < end, "time": np.minimum(event, end)}
        if cell.entry:
            arrays["entry"] = rng.uniform(size=predictor.shape)
            arrays["time"] += arrays["entry"]
    elif cell.family == "poisson":
        arrays["y"] = rng.poisson(np.exp(predictor / 2))
    elif cell.family == "conditional_logistic":
        size = _SET * cell.cases
        utility = (predictor + rng.gumbel(size=predictor.shape)).reshape(count, -1, size)
        arrays["y"] = utility >= np.sort(utility)[..., -cell.cases, None]
        arrays["strata"] = np.tile(np.arange(cell.n) // size, (count, 1))
    save(cell, arrays, folder)


def save(cell: Cell, arrays: dict[str, np.ndarray], folder: Path) -> None:
    """Store `arrays`, each with a leading replicate axis."""
    for name, values in arrays.items():
        np.asarray(values, float).tofile(folder / f"{name}.bin")
    (folder / "cell.json").write_text(json.dumps(asdict(cell)))


def read(folder: Path) -> tuple[Cell, dict[str, np.ndarray]]:
    """The cell and its arrays."""
    cell = Cell(**json.loads((folder / "cell.json").read_text()))
    arrays = {path.stem: np.fromfile(path).reshape(-1, cell.n) for path in folder.glob("*.bin")}
    arrays["x"] = arrays["x"].reshape(-1, cell.n, cell.p)
    if "strata" in arrays:
        arrays["strata"] = arrays["strata"].astype(np.int32)
    return cell, arrays
