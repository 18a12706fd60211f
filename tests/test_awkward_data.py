"""Outliers, long tails, near collinearity, heavy ties and weights, against R's stored fits."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from scipy.special import gammaln, log_expit, logsumexp
from support import REFERENCE, reference, simulated

import jaxsel
from jaxsel import Status

R = reference("awkward")
FAULTS = REFERENCE / "faults"


def log_likelihood(family, one, coef):
    """From the definitions, with no regard for speed. `coef` has the intercept first."""
    eta, y = one["x"] @ coef[1:] + coef[0], one["y"]
    if family == "logistic":
        return log_expit(np.where(y, eta, -eta)).sum()
    if family == "poisson":
        return (y * eta - np.exp(eta) - gammaln(y + 1)).sum()
    total = eta @ y
    if family.startswith("conditional"):
        for own, cases in zip(eta.reshape(-1, 5), y.reshape(-1, 5).sum(axis=1), strict=True):
            total -= logsumexp([sum(some) for some in combinations(own, int(cases))])
        return total
    for time in np.unique(one["time"][y == 1]):
        at_risk, tied = one["time"] >= time, (one["time"] == time) & (y == 1)
        for gone in np.arange(tied.sum()) / tied.sum() * (family == "efron"):
            total -= logsumexp(eta[at_risk], b=(1 - gone * tied)[at_risk])
    return total


@pytest.mark.parametrize("family", dict.fromkeys(case["family"] for case in R["cases"]))
def test_no_wrong_number_and_no_failure_where_r_has_none(family):
    own = np.array([case["family"] == family for case in R["cases"]])
    table = pd.read_csv(REFERENCE / "awkward" / "data.csv.gz").to_numpy(float)
    table = table.reshape(len(own), R["rows"], -1)[own]
    x, (y, time, sets, weights) = table[..., :3], np.moveaxis(table[..., 3:], -1, 0)
    options = {"family": family}
    if family in ("efron", "breslow"):
        options = {"family": "cox", "ties": family, "time": time}
    elif family.startswith("conditional"):
        options = {"family": "conditional_logistic", "strata": sets.astype(int)}
    result = jaxsel.fit_batch(x, y, weights=weights, **options)
    for r, case in enumerate(np.array(R["cases"])[own]):
        where = f"{case['kind']} {r}: {case['complaint']}"
        if not case["complaint"]:
            assert result.status[r] == Status.OK, where
            assert_allclose(
                (result.coef[r] - case["coef"]) / case["se"], 0, atol=1e-5, err_msg=where
            )
            assert_allclose(result.se[r], case["se"], rtol=1e-4, err_msg=where)
        elif result.usable[r]:  # R could not be trusted, so this must be the maximum itself
            assert result.status[r] == Status.OK, where
            assert (weights[r] == 1).all()
            one, coef = (
                {"x": x[r], "y": y[r], "time": time[r]},
                [result.intercept[r], *result.coef[r]],
            )
            best = log_likelihood(family, one, np.array(coef))
            assert result.log_likelihood[r] == pytest.approx(best, abs=1e-6), where
            for step in 1e-3 * np.diag([0, *result.se[r]])[1:]:
                assert max(log_likelihood(family, one, coef + s) for s in (step, -step)) < best


def test_a_cox_predictor_that_would_overflow():
    result = jaxsel.fit(
        FAULTS / "cox_outlier.csv", family="cox", outcome="y", time="t", exclude="s"
    )
    assert_allclose(result.table["coef"], [0.813918, -0.491035, 0.076696, 0.213706], atol=1e-6)


def test_the_full_model_keeps_a_log_normal_term():
    result = jaxsel.run(FAULTS / "lognormal.toml")
    assert (result.selection.query("method == 'full'")["percent"] == 100).all()
    assert "aliased" not in set(result.failures["cause"])
    assert result.failures["replicates"].sum() <= 4


def test_squares_that_overflow_are_not_aliasing():
    arrays = simulated("logistic", seed=0)
    arrays["X"][0, 0, 0] = 1e200
    assert jaxsel.fit_batch(**arrays).status[0] == Status.NOT_FINITE


@pytest.mark.optimised
@pytest.mark.slow
def test_large_matched_sets():
    """With one 0/1 exposure, each set is a two-by-two table with a hypergeometric likelihood."""
    rng, size = np.random.default_rng(0), 2000
    x, sets = rng.random(10 * size) < 0.4, np.arange(10 * size) // size
    y = rng.random(len(x)) < 1 / (1 + np.exp(sets / 10 - 0.5 * x))
    tables = []
    for exposed, ill in zip(x.reshape(10, -1), y.reshape(10, -1), strict=True):
        n, m = exposed.sum(), ill.sum()
        a = np.arange(max(0, n + m - size), min(n, m) + 1)
        ways = -sum(gammaln(cell + 1) for cell in (a, n - a, m - a, size - n - m + a))
        tables.append(((exposed & ill).sum(), a, ways))

    def moments(b):
        shares = [np.exp(w + b * a - logsumexp(w + b * a)) for _, a, w in tables]
        means = [p @ a for p, (_, a, _) in zip(shares, tables, strict=True)]
        parts = list(zip(tables, shares, means, strict=True))
        return sum(t[0] - m for t, _, m in parts), sum(p @ (t[1] - m) ** 2 for t, p, m in parts)

    slope = optimize.brentq(lambda b: moments(b)[0], 0, 1, xtol=1e-13)
    result = jaxsel.fit_batch(x[:, None], y, family="conditional_logistic", strata=sets)
    assert_allclose([result.coef[0, 0], result.se[0, 0]], [slope, moments(slope)[1] ** -0.5], 1e-7)
