"""Simulation-based calibration of SSVS (Talts and others, 2018), intact and deliberately broken.

Draw the truth from the prior and data from the truth. If the sampler is right, the truth's rank
among independent posterior draws is uniform. The data sets are tiny, to be far from Gaussian.

python -m experiments.sbc [REPLICATES]
"""

import sys
from dataclasses import dataclass, replace

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import special, stats

import jaxsel
from jaxsel.models import Layout, Model
from jaxsel.selection import Selector
from jaxsel.selection.ssvs.transition import Transition

FAMILIES = ("logistic", "linear", "cox", "conditional_logistic")
PRIOR = {"w": 0.4, "spike_variance": 0.01, "slab_variance": 4.0, "standardize": False}
_ROWS, _COLUMNS = 15, 3


class _Credulous(Transition):
    def accepts(self, log_ratio: Array, uniform: Array) -> Array:
        return jnp.isfinite(log_ratio) | (log_ratio > 0)


@dataclass(frozen=True)
class Broken(jaxsel.SSVS):
    """SSVS that accepts every proposal."""

    def selector(self, layout: Layout, model: Model) -> Selector:
        return replace(super().selector(layout, model), kernel=_Credulous)


def from_the_prior(family: str, count: int, seed: int) -> tuple[np.ndarray, np.ndarray, dict]:
    """Indicators, coefficients and data. Keeping data sets by their outcomes alone is harmless."""
    rng, tries = np.random.default_rng(seed), 20 * count
    gamma = rng.random((tries, _COLUMNS)) < PRIOR["w"]
    beta = rng.normal(0, np.sqrt(np.where(gamma, PRIOR["slab_variance"], PRIOR["spike_variance"])))
    x = rng.normal(size=(tries, _ROWS, _COLUMNS)) + rng.normal(size=(tries, _ROWS, 1))
    predictor, intercept = np.einsum("rij,rj->ri", x, beta), rng.normal(0, 10, (tries, 1))
    arrays, keep = {"X": x}, np.ones(tries, bool)
    if family == "logistic":
        arrays["y"] = rng.random(predictor.shape) < special.expit(intercept + predictor)
        keep = np.ptp(1 * arrays["y"], axis=1) > 0
    elif family == "linear":
        precision = np.maximum(rng.gamma(0.01, 100, (tries, 1)), 1e-100)
        arrays["y"] = rng.normal(intercept + predictor, precision**-0.5)
        keep = arrays["y"].std(axis=1) < 10
    elif family == "cox":
        arrays |= {"y": np.ones(predictor.shape), "time": rng.exponential(np.exp(-predictor))}
    else:
        utility = (predictor + rng.gumbel(size=predictor.shape)).reshape(tries, -1, 3)
        arrays["y"] = (utility == utility.max(axis=2, keepdims=True)).reshape(predictor.shape)
        arrays["strata"] = np.broadcast_to(np.arange(_ROWS) // 3, predictor.shape)
    rows = np.flatnonzero(keep)[:count]
    return gamma[rows], beta[rows], {name: values[rows] for name, values in arrays.items()}


def p_values(family: str, count: int, kind: type = jaxsel.SSVS, seed: int = 0) -> dict[str, float]:
    """Tests of uniform ranks among the chains' last draws, and of the inclusion probabilities."""
    gamma, beta, arrays = from_the_prior(family, count, seed)
    method = kind(**PRIOR, draws=1024)
    result = jaxsel.select_batch(**arrays, family=family, method=method, history=True, seed=seed)
    usable = np.flatnonzero(result.usable)
    draws = np.array([result.samples(r)["beta"][:, -1] for r in usable])
    found = {"usable": len(usable) / count}
    quantities = {"beta": lambda b: b[..., 0], "length": lambda b: (b**2).sum(axis=-1)}
    for name, quantity in quantities.items():
        ranks = (quantity(draws) < quantity(beta[usable])[:, None]).sum(axis=1)
        found[name] = stats.chisquare(np.bincount(ranks, minlength=draws.shape[1] + 1)).pvalue
    surprise = (gamma - result.inclusion)[usable].sum(axis=1)
    return found | {"inclusion": stats.ttest_1samp(surprise, 0).pvalue}


if __name__ == "__main__":
    replicates = int(sys.argv[1]) if len(sys.argv) > 1 else 5000
    for name in FAMILIES:
        for sampler in (jaxsel.SSVS, Broken):
            values = p_values(name, replicates, sampler).items()
            print(
                f"{name:21}{sampler.__name__:7}", *(f"{k} {v:<8.2g}" for k, v in values), flush=True
            )
