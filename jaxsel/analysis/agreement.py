"""Check an accelerator against the CPU, on the same data."""

import time
from typing import Any

import numpy as np
import pandas as pd

from jaxsel.analysis.arrays import select_batch
from jaxsel.analysis.batch_result import BatchResult
from jaxsel.batch.hardware import Hardware
from jaxsel.batch.limits import check_replicates
from jaxsel.selection import ABE, SSVS, Backward, Full, Stepwise

#: Classical results on two devices agree to this, in standard errors.
TOLERANCE = 1e-6
_SSVS_ERRORS = 6  # SSVS chains part ways at the first rounding difference: allow Monte Carlo error
_SSVS_SHARE = 16
_ROWS, _EFFECTS = 1000, np.array([1.0, 0.4, 0.4, -0.6, 0.2, 0.1, 0, 0, 0, 0, 0, 0])


def compare_devices(device: str, replicates: int) -> pd.DataFrame:
    """For each family and kind of method: the largest difference, and the warm time on both."""
    name = Hardware.find(device).devices[0].device_kind
    check_replicates("replicates", replicates)
    rng = np.random.default_rng(0)
    x = rng.normal(size=(replicates, _ROWS, len(_EFFECTS)))
    latent = x @ _EFFECTS + rng.logistic(size=x.shape[:2])
    ill, few = latent > 0, slice(-(-replicates // _SSVS_SHARE))
    sets = {"family": "conditional_logistic", "strata": np.arange(_ROWS) // 4}
    survival = {"family": "cox", "time": np.exp(-latent).round(1), "y": rng.random(ill.shape) < 0.7}
    work: dict[str, dict[str, Any]] = {
        "logistic fit": {"method": Full()},
        "logistic backward": {"method": Backward()},
        "linear stepwise": {"method": Stepwise(), "family": "linear", "y": latent},
        "Cox ABE": {"method": ABE(), **survival},
        "conditional logistic fit": {"method": Full(), "X": x[few], "y": ill[few], **sets},
        "logistic SSVS": {"method": SSVS(), "X": x[few], "y": ill[few]},
    }
    rows = []
    for title, options in work.items():
        options = {"X": x, "y": ill} | options
        (cpu, cpu_time), (other, other_time) = (_timed(options, d) for d in ("cpu", device))
        if isinstance(options["method"], SSVS):
            error = np.hypot(cpu.inclusion_mcse, other.inclusion_mcse) + 1e-3
            gap, limit = np.abs(cpu.inclusion - other.inclusion) / error, float(_SSVS_ERRORS)
        else:
            gap, limit = (
                np.abs(cpu.coef - other.coef) / np.where(cpu.selected, cpu.se, 1),
                TOLERANCE,
            )
            gap = np.where(
                (cpu.selected == other.selected) & (cpu.status == other.status)[:, None],
                gap,
                np.inf,
            )
        times = {"cpu s": cpu_time, "device s": other_time, "speed-up": cpu_time / other_time}
        verdict = {"difference in SEs": gap.max(), "agree": gap.max() <= limit}
        rows.append({"work": title, "device": name, "replicates": len(gap), **times, **verdict})
    return pd.DataFrame(rows)


def _timed(options: dict[str, Any], device: str) -> tuple[BatchResult, float]:
    select_batch(**options, device=device)
    start = time.perf_counter()
    return select_batch(**options, device=device), time.perf_counter() - start
