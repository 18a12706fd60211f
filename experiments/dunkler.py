"""Set the Dunkler study beside an independent rerun of 20,000 replicates.

python -m experiments.dunkler [--replicates 1000] [--seed 2014]
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd

import jaxsel

_REFERENCE = Path(__file__).parents[1] / "tests" / "reference" / "abe" / "cases.json"
_KEYS = ["family", "vif", "beta1", "method", "alpha", "tau", "without_x5"]
_MEASURES = ["bias", "rmse", "biased", "correct", "inflated", "mean_size"]
_REFERENCE_REPLICATES = 20_000


def compare(result: jaxsel.StudyResult) -> pd.DataFrame:
    """Each measure beside the rerun's, with their difference `z` in standard errors."""
    other = pd.DataFrame(json.loads(_REFERENCE.read_text(encoding="utf-8"))["simulation"])
    other = other.replace({"method": {"be": "backward"}}).melt(
        _KEYS, _MEASURES, "statistic", "other"
    )
    ours = pd.concat([result.estimates.query("term == 'x1'"), result.summary])
    cells = other.merge(ours, "left", [*_KEYS, "statistic"], validate="1:1")
    # A share near 0 or 1 takes its error from the larger run, and both are rounded.
    binomial = np.sqrt((cells["other"] * (1 - cells["other"])).clip(0) / cells["replicates"])
    error = cells["mcse"].mask(cells["statistic"].isin(_MEASURES[2:5]), binomial)
    error *= np.sqrt(1 + cells["replicates"] / _REFERENCE_REPLICATES)
    gap = (cells["value"] - cells["other"]).abs()
    return cells.assign(z=gap / np.hypot(error, 0.5 / cells["replicates"]))


def main() -> None:
    """Print the agreement, and the counterpart of the article's Table 1."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int)
    parser.add_argument("--seed", type=int)
    options = parser.parse_args()
    cells = compare(jaxsel.run("dunkler2014", options.replicates, options.seed))
    print(
        f"{(cells['z'] < 3).sum()} of {len(cells)} values are within 3 standard errors; the "
        f"largest difference is {cells['z'].max():.1f}."
    )
    shown = cells.query("not without_x5 and alpha != 0.05 and tau != 0.1 and method != 'correct'")
    shown = shown[shown["statistic"] != "mean_size"]
    table = shown.pivot_table("value", _KEYS[:3], ["statistic", "method"], sort=False)
    print((100 * table).round(1).to_string())


if __name__ == "__main__":
    main()
