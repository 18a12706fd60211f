"""Time the entrants of one cell. Each has its own process, and they take turns on the same cores.

Taking turns exposes all to the same load from outside, and the best pass of each is reported.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from experiments.benchmark import data
from experiments.benchmark.cells import OTHER, Cell
from jaxsel.selection.ssvs.noise import CHAINS

ROOT = Path(__file__).parents[2]
_IN_PYTHON = ("jaxsel", OTHER, "statsmodels", "numba", "adelie paths", "imports")
_ENOUGH_SECONDS = 4
_ABSENT = ("there is no package called", "ModuleNotFoundError")


def start(line: list[Any], cores: int, devices: int = 1, **options: Any) -> subprocess.Popen:
    """Start a process on the first `cores` cores."""
    everywhere = os.sched_getaffinity(0)
    environment = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS")}
    environment |= {"OMP_NUM_THREADS": str(cores), "JAX_NUM_CPU_DEVICES": str(devices)}
    environment |= options.pop("env", {})
    os.sched_setaffinity(0, sorted(everywhere)[:cores])  # of this thread, which a child inherits
    try:
        return subprocess.Popen(map(str, line), cwd=ROOT, env=environment, text=True, **options)
    finally:
        os.sched_setaffinity(0, everywhere)


def peak_megabytes(process: subprocess.Popen) -> float:
    """The largest resident size of a running process so far, or 0 if it has ended."""
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    return int(found[1]) / 1e3 if found else 0.0


@dataclass
class Timing:
    """One entrant's result. An entrant that is not installed has no `passes`."""

    name: str
    passes: list[dict[str, Any]] = field(default_factory=list)
    megabytes: float = np.nan
    ess: float = np.nan

    @property
    def cold(self) -> float:
        """Seconds of the first pass, with any compiling."""
        return self.passes[0]["seconds"] if self.passes else np.nan

    @property
    def warm(self) -> float:
        """Seconds for each replicate in the best pass."""
        return min((one["seconds"] / one["count"] for one in self.passes), default=np.nan)

    @property
    def rate(self) -> float:
        """Replicates in a second or, for a sampler, the smallest effective sample size."""
        return (1 if np.isnan(self.ess) else self.ess) / self.warm


def race(
    cell: Cell,
    device: str = "cpu",
    cores: int = 1,
    rounds: int = 7,
    arrays: dict[str, np.ndarray] | None = None,
    ours: bool = True,
) -> list[Timing]:
    """jaxsel first if `ours`, then each peer; on the cell's own data unless `arrays` are given."""
    timings = [Timing(name) for name in ["jaxsel"] * ours + list(cell.peers)]
    with tempfile.TemporaryDirectory() as name, tempfile.TemporaryFile("w+") as errors:
        folder, running = Path(name), []
        data.write(cell, folder) if arrays is None else data.save(cell, arrays, folder)

        def one_pass(timing: Timing, process: subprocess.Popen) -> bool:
            os.write(process.stdin.fileno(), b"\n")
            if line := process.stdout.readline():
                timing.passes.append(json.loads(line))
                return True
            errors.seek(0)
            text = errors.read()
            if timing.name != OTHER and not any(words in text for words in _ABSENT):
                raise RuntimeError(f"{timing.name} failed in {cell.name}:\n{text}")
            errors.truncate(0)
            return False

        for timing in timings:
            line = [sys.executable, "-m", "experiments.benchmark.entrant"]
            if timing.name == "adelie paths":  # it needs NumPy 1, which JAX does not allow
                line[0] = os.environ.get("ADELIE_PYTHON", sys.executable)
            elif timing.name not in _IN_PYTHON:
                line = ["Rscript", Path(__file__).with_name("peers.R")]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": errors}
            cache = {"JAXSEL_CACHE_DIR": name}
            try:
                process = start([*line, folder, timing.name, device], cores, env=cache, **pipes)
            except FileNotFoundError:
                continue
            running.append((timing, process))
            if one_pass(timing, process) and cell.method == "ssvs":
                shape = CHAINS if timing.name in ("jaxsel", OTHER) else 1, -1, 2 * cell.p
                timing.ess = smallest_ess(np.fromfile(folder / "draws").reshape(shape))
        for _ in range(rounds):
            for timing, process in running:
                spent = sum(one["seconds"] for one in timing.passes[1:])
                compiles = timing.name in ("jaxsel", OTHER, "numba")
                if timing.passes and spent + (0 if compiles else timing.cold) < _ENOUGH_SECONDS:
                    one_pass(timing, process)
        for timing, process in running:
            if timing.passes:
                timing.megabytes = timing.passes[-1].get("child MB") or peak_megabytes(process)
            process.communicate()
    return timings


def smallest_ess(draws: np.ndarray) -> float:
    """Over the quantities in (chains, draws, Q) that vary, by NumPyro's estimator for everyone."""
    from numpyro.diagnostics import effective_sample_size

    ess = effective_sample_size(draws[..., draws.std(axis=(0, 1)) > 0])
    return float(ess[ess > 0].min())


def disagreement(cell: Cell, ours: Timing, peer: Timing) -> tuple[str, bool]:
    """How far a peer's answers are from jaxsel's, and whether that is close enough."""
    theirs = peer.passes[-1]["answer"]
    if theirs is None or ours.passes[-1]["answer"] is None:
        return "", True
    first, second = np.array(ours.passes[-1]["answer"]), np.array(theirs)
    first, second = first[: len(second)], second[: len(first)]
    if peer.name == "Rfast" and cell.method != "fit":  # its tests are likelihood-ratio tests
        share = np.mean((first != 0) != (second != 0))
        return f"{100 * share:.1f}% of choices", share < 0.05
    if cell.method == "best_subset":
        share = np.mean((first != 0) != (second != 0))
        return f"{100 * share:.1f}% of choices", share == 0
    if cell.method == "lasso":  # glmnet's folds have grids of their own, which can move its choice
        gap = np.median(np.abs(first - second).max(axis=1))
        return f"{gap:.0e} in coef (median)", gap < 0.05
    gap = np.abs(first - second).max()
    if cell.method == "ssvs":  # the spikes differ: a point mass, 1e-6, and 0.001 for JAGS to mix
        return f"{gap:.2f} in inclusion", gap < 0.05 + 2 / np.sqrt(peer.ess)
    return f"{gap:.0e} in coef", gap < 1e-4
