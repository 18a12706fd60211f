"""Time real work from an empty cache on two cores, as ratios to another checkout. Linux only.

For example: ``git worktree add ../old COMMIT; python -m experiments.benchmark.waiting ../old``
"""

import argparse
import math
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from experiments.benchmark.cells import verdict
from experiments.benchmark.race import ROOT, start

_HERE = Path(__file__).parent
_EXAMPLE = "example", "--family", "cox", "--outcome", "stroke", "--time", "years"


class Workload(NamedTuple):
    """Python's arguments, and target ratios to the other checkout's time from an empty cache."""

    arguments: tuple[object, ...]
    targets: dict[str, float | None]


def _run(study: object, **targets: float | None) -> Workload:
    return Workload(("-m", "jaxsel", "run", study, "--out", "OUT"), targets)


WORKLOADS = {
    "grid": _run(_HERE / "grid.toml", cold=5, first_chunk=12, again=None),
    "widths": _run(_HERE / "widths.toml", cold=5, first_chunk=12, again=None),
    "notebook": Workload((_HERE / "notebook.py",), {"cold": 2.5, "again": 8}),
    "swartz2008": _run("swartz2008", cold=2, again=None),
    "compare": Workload(("-m", "jaxsel", "compare", *_EXAMPLE), {"cold": 2, "again": None}),
    "calibrate": Workload(("-m", "jaxsel", "calibrate", *_EXAMPLE), {"cold": 2, "again": None}),
}


def timed(workload: Workload, checkout: Path, cache: str) -> tuple[float, float]:
    """The seconds until the work ends, and until it has stored a chunk."""
    with tempfile.TemporaryDirectory() as out:
        arguments = [out if word == "OUT" else word for word in workload.arguments]
        environment = {"PYTHONPATH": str(checkout), "JAXSEL_CACHE_DIR": cache}
        begun, stored = time.perf_counter(), math.nan
        line = [sys.executable, "-P", *arguments]
        process = start(line, 2, env=environment, stdout=subprocess.DEVNULL)
        while process.poll() is None:
            if math.isnan(stored) and any(Path(out).glob("chunks/*/*.parquet")):
                stored = time.perf_counter() - begun
            time.sleep(0.02)
        if process.returncode:
            raise RuntimeError(f"{arguments} failed in {checkout}.")
        return time.perf_counter() - begun, stored


def rows(name: str, other: Path) -> list[dict]:
    """`again` is a second process, which finds the programs of the first."""
    workload = WORKLOADS[name]
    with tempfile.TemporaryDirectory() as theirs, tempfile.TemporaryDirectory() as ours:
        before = timed(workload, other, theirs)[0]
        seconds = dict(zip(("cold", "first_chunk"), timed(workload, ROOT, ours), strict=True))
        seconds["again"] = timed(workload, ROOT, ours)[0]
    return [
        {"work": name, "measure": measure, "other s": before, "s": seconds[measure]}
        | {"ratio": (ratio := before / seconds[measure]), "target": target}
        | {"verdict": verdict(ratio, target)}
        for measure, target in workload.targets.items()
    ]


def main() -> None:
    """Print a table for each workload."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="the checkout to compare with")
    parser.add_argument("--only", default="", help="a regular expression for the workloads' names")
    parser.add_argument("--out", type=Path, default=Path("results/waiting.csv"))
    options, tables = parser.parse_args(), []
    if not (options.other / "jaxsel" / "__init__.py").is_file():
        parser.error(f"{options.other} is not a checkout of jaxsel.")
    if not (names := [name for name in WORKLOADS if re.search(options.only, name)]):
        parser.error(f"--only matches none of {', '.join(WORKLOADS)}.")
    for name in names:
        tables.append(pd.DataFrame(rows(name, options.other.resolve())))
        print(
            tables[-1].to_string(index=False, na_rep="", float_format="{:.3g}".format), flush=True
        )
    options.out.parent.mkdir(parents=True, exist_ok=True)
    pd.concat(tables).to_csv(options.out, index=False)


if __name__ == "__main__":
    main()
