"""Whole studies from the command line, and what the Swartz study would take its peers."""

import subprocess
import sys
import tempfile
import time
from dataclasses import replace

import numpy as np

from experiments.benchmark.cells import Cell, verdict
from experiments.benchmark.race import peak_megabytes, race, smallest_ess, start

_SAMPLE = 3  # replicates of each scenario on which the peers are timed
#: A Swartz replicate's calls of each peer. Forward selection stands in for stepwise.
_CALLS = {"fit": 1, "backward": 3, "forward": 6, "ssvs": 4}


def timed_run(
    cache: str, *options: object, cores: int = 2, devices: int = 1
) -> tuple[float, float]:
    """The seconds and megabytes of ``jaxsel run``, into a new folder."""
    with tempfile.TemporaryDirectory() as out:
        line, begun = [sys.executable, "-m", "jaxsel", "run", *options, "--out", out], time.time()
        quiet = {"env": {"JAXSEL_CACHE_DIR": cache}, "stdout": subprocess.DEVNULL}
        process = start(line, cores, devices, **quiet)
        megabytes = 0.0
        while process.poll() is None:
            megabytes = max(megabytes, peak_megabytes(process))
            time.sleep(0.05)
        if process.returncode:
            raise RuntimeError(f"jaxsel run {options} failed.")
        return time.time() - begun, megabytes


def peers_seconds() -> float:
    """One core's time for the whole study with Rfast and BoomSpikeSlab, from a few replicates.

    BoomSpikeSlab runs until its smallest effective sample size is jaxsel's. Simulation is free.
    """
    import jaxsel

    study, total = jaxsel.Study.load("swartz2008"), 0.0
    for scenario in study.scenarios:
        frames = np.array([study.replicate(scenario.name, r) for r in range(_SAMPLE)])
        x, y = frames[..., :-1], frames[..., -1]
        sampler = next(v.method for v in study.methods(scenario) if v.name == "ssvs").repeated()
        ours = jaxsel.select_batch(x, y, method=sampler, intercept=False, history=True)
        ess = np.mean([smallest_ess(np.dstack([*ours.samples(r).values()])) for r in range(len(x))])
        for method, calls in _CALLS.items():
            cell = Cell("logistic", method, *x.shape[1:], len(x), w=0.25)
            cell = replace(cell, only=("BoomSpikeSlab DA" if method == "ssvs" else "Rfast",))
            (peer,) = race(cell, rounds=1, arrays={"x": x, "y": y}, ours=False)
            total += study.replicates * calls * (ess if method == "ssvs" else 1) / peer.rate
    return total


def rows(device: str) -> list[dict]:
    """Both built-in studies on two cores, with nothing compiled and with everything compiled."""
    found = []
    for name in ("swartz2008", "dunkler2014"):
        with tempfile.TemporaryDirectory() as cache:
            (cold, megabytes), (warm, _) = (
                timed_run(cache, name, "--device", device) for _ in "cw"
            )
        found.append({"entrant": name, "cold s": cold, "warm ms": 1e3 * warm, "MB": megabytes})
    found[1] |= {"ratio": found[0]["cold s"] / found[1]["cold s"], "target": 1}
    seconds = peers_seconds() / 2
    peers = {"entrant": "Rfast + BoomSpikeSlab, extrapolated", "cold s": seconds}
    found.append(peers | {"ratio": seconds / found[0]["cold s"], "target": 400})
    for row in found[1:]:
        row["verdict"] = verdict(row["ratio"], row["target"])
    return [{"cell": "studies"} | row for row in found]
