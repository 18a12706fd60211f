"""Time jaxsel beside its peers, and check that their answers agree. Linux only."""

import argparse
import os
import re
import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd

from experiments.benchmark import studies
from experiments.benchmark.cells import CELLS, OTHER, Cell, verdict
from experiments.benchmark.race import Timing, disagreement, race


def rows(cell: Cell, timings: list[Timing]) -> list[dict]:
    """One for each entrant. `ratio` is jaxsel's speed over the peer's."""
    ours, found = timings[0], []
    for timing in timings:
        row = {"cell": cell.name, "entrant": timing.name, "cold s": timing.cold}
        row |= {"warm ms": 1e3 * timing.warm, "MB": timing.megabytes}
        row |= {"ESS/s": timing.rate if cell.method == "ssvs" else None}
        if not timing.passes:
            row["verdict"] = "missing"
        elif timing is not ours:
            ratio, target = ours.rate / timing.rate, cell.target(timing.name)
            gap, close = disagreement(cell, ours, timing)
            row |= {"ratio": ratio, "target": target, "difference": gap}
            row["verdict"] = verdict(ratio, target) if close else "DISAGREES"
        found.append(row)
    return found


def show(found: list[dict]) -> list[dict]:
    """Print one cell's rows, and pass them on."""
    shown = pd.DataFrame(found).drop(columns="cell").dropna(axis=1, how="all")
    text = shown.to_string(index=False, na_rep="", float_format="{:.4g}".format)
    print(f"{found[0]['cell']}\n{text}\n", flush=True)
    return found


def main() -> None:
    """Print a table for each cell."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression for the cells' names")
    parser.add_argument("--device", default="cpu", help="cpu or gpu, for jaxsel")
    parser.add_argument("--cores", type=int, default=1)
    parser.add_argument("--replicates", type=int, help="for every cell of arrays")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--other", type=Path, help="a checkout of jaxsel to race too")
    parser.add_argument("--no-peers", action="store_true", help="with --other, race nothing else")
    parser.add_argument("--out", type=Path, default=Path("results/benchmark.csv"))
    options, table = parser.parse_args(), []
    for cell in CELLS:
        if re.search(options.only, cell.name):
            if options.replicates and cell.interface == "arrays":
                cell = replace(cell, replicates=options.replicates)
            if options.other:
                os.environ["OTHER_JAXSEL"] = str(options.other.resolve())
                peers = () if options.no_peers else cell.peers
                cell = replace(cell, only=(*peers, OTHER), targets=cell.targets | {OTHER: 1 / 1.1})
            table += show(rows(cell, race(cell, options.device, options.cores, options.rounds)))
    if re.search(options.only, "studies") and not options.no_peers:
        table += show(studies.rows(options.device))
    options.out.parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(table).to_csv(options.out, index=False)
    sys.exit(any(row.get("verdict") == "DISAGREES" for row in table))


if __name__ == "__main__":
    main()
