"""Time and memory against replicates, n, p, cores and devices. Linux only.

python -m experiments.scaling [--device gpu]
"""

import argparse
import tempfile
import timeit
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

from experiments.benchmark.cells import Cell
from experiments.benchmark.race import race
from experiments.benchmark.studies import timed_run

BASE = Cell("logistic", "fit", 1000, 12, only=("fastglm", "statsmodels"))
AXES = {
    "replicates": [replace(BASE, replicates=r) for r in (1, 10, 100, 1000, 10_000)],
    "n": [replace(BASE, n=n, replicates=10**6 // n) for n in (100, 1000, 10_000, 100_000)],
    "p": [replace(BASE, p=p, replicates=10_000 // p) for p in (5, 12, 50, 200)],
}
_INFORMATIONS, _SCORES = 2, 10  # evaluations in a typical fit


def peak_flops() -> float:
    """What one core reaches in a large matrix product, in double precision."""
    matrix = np.ones((1500, 1500))
    other = matrix.copy()
    with threadpool_limits(1):
        return 2 * 1500**3 / min(timeit.repeat(lambda: matrix @ other, number=1, repeat=5))


def fits(device: str) -> pd.DataFrame:
    """Logistic fits along each axis, on one core."""
    rows, peak = [], peak_flops()
    for axis, cells in AXES.items():
        for cell in cells:
            ours, *peers = race(cell, device, rounds=3)
            start_up, k = ours.cold - ours.warm * cell.replicates, cell.p + 1
            flops = cell.n * k * ((k + 1) * _INFORMATIONS + 4 * _SCORES)  # a triangle of each
            point = {"axis": axis, "value": getattr(cell, axis)}
            own = {"cold ms": 1e3 * ours.cold / cell.replicates, "MB": ours.megabytes}
            own["% of peak"] = 100 * flops / ours.warm / peak
            rows.append(point | {"entrant": "jaxsel", "warm ms": 1e3 * ours.warm} | own)
            for peer in peers:
                even = start_up / (peer.warm - ours.warm) if peer.warm > ours.warm else np.nan
                own = {"warm ms": 1e3 * peer.warm, "overtaken at": even}
                rows.append(point | {"entrant": peer.name} | own)
    print(f"One core's peak: {peak / 1e9:.0f} GFLOP/s")
    return pd.DataFrame(rows)


def studies(device: str) -> pd.DataFrame:
    """The whole command ``jaxsel run dunkler2014``, with its programs already compiled."""
    rows = []
    with tempfile.TemporaryDirectory() as cache:
        for replicates, cores, devices in [
            (500, 2, 1),
            (5000, 2, 1),
            (5000, 1, 1),
            (5000, 2, 2),
        ]:
            line, hardware = (
                ["dunkler2014", "--device", device],
                {"cores": cores, "devices": devices},
            )
            timed_run(
                cache, *line, "--replicates", 1 if device == "cpu" else replicates, **hardware
            )
            seconds, megabytes = timed_run(cache, *line, "--replicates", replicates, **hardware)
            rows.append({"replicates": replicates, **hardware, "seconds": seconds, "MB": megabytes})
    return pd.DataFrame(rows)


def plot(table: pd.DataFrame, runs: pd.DataFrame) -> Figure:
    """Time above and memory below."""
    figure = Figure((12, 5.5), layout="constrained")
    times, memories = figure.subplots(2, len(AXES) + 1)
    for (axis, points), top, bottom in zip(
        table.groupby("axis", sort=False), times, memories, strict=False
    ):
        for entrant, line in points.groupby("entrant", sort=False):
            top.loglog(line["value"], line["warm ms"], marker=".", label=entrant)
        ours = points[points["entrant"] == "jaxsel"]
        if axis == "replicates":
            top.loglog(ours["value"], ours["cold ms"], "C0--", label="jaxsel, with compiling")
        bottom.semilogx(ours["value"], ours["MB"], marker=".")
        bottom.set(xlabel=axis, ylim=(0, None))
    times[0].set_ylabel("Milliseconds for a fit")
    memories[0].set_ylabel("Peak MB, with all the input")
    times[0].legend(frameon=False, fontsize=8)
    labels = [f"{r.replicates}\n{r.cores} cores\n{r.devices} dev." for r in runs.itertuples()]
    for axes, column in [(times[-1], "seconds"), (memories[-1], "MB")]:
        axes.bar(labels, runs[column])
        axes.set_ylabel(f"dunkler2014: {column}")
    return figure


def main() -> None:
    """Print both tables, and write them with the plot."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--out", type=Path, default=Path("results/scaling"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    tables = {"fits": fits(options.device), "studies": studies(options.device)}
    for name, table in tables.items():
        print(table.to_string(index=False, na_rep="", float_format="{:.5g}".format))
        table.to_csv(options.out / f"{name}.csv", index=False)
    plot(*tables.values()).savefig(options.out / "scaling.png", dpi=90)


if __name__ == "__main__":
    main()
