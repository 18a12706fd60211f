"""Firth's fit on separated and ill-conditioned data, against direct maximisation."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pytest import approx
from scipy import optimize, stats
from scipy.special import expit, log_expit, logsumexp, softmax
from support import REFERENCE, part, simulated

import jaxsel

FAULTS = REFERENCE / "faults"
CUT = stats.chi2.ppf(0.95, 1)


def penalised(coef, x, y):
    """Minus the penalised logistic log-likelihood, and its gradient."""
    eta = x @ coef
    fitted, weights = expit(eta), expit(eta) * expit(-eta)
    q, r = np.linalg.qr(x * np.sqrt(weights + 1e-300)[:, None])
    value = log_expit(np.where(y, eta, -eta)).sum() + np.log(np.abs(np.diag(r))).sum()
    return -value, -x.T @ (y - fitted + (q**2).sum(axis=1) * (0.5 - fitted))


def highest(x, y, column, value, around, starts):
    """The profile at one value of a coefficient, from several starts."""

    def held(others):
        loss, gradient = penalised(np.insert(others, column, value), x, y)
        return loss, np.delete(gradient, column)

    rng, others = np.random.default_rng(0), np.delete(around, column)
    points = [
        others,
        *(others * rng.uniform(0.2, 6) + 2 * rng.normal(size=4) for _ in range(starts)),
    ]
    return -min(optimize.minimize(held, point, jac=True).fun for point in points)


def test_profile_limits_on_separated_data_with_several_peaks():
    frame = pd.read_csv(FAULTS / "firth_limits.csv")
    result = jaxsel.fit(frame, outcome="y", firth=True)
    x, y = np.column_stack([np.ones(len(frame)), frame.iloc[:, :4]]), frame["y"].to_numpy()
    coef, table = result.table["coef"].to_numpy(), result.table.reset_index()
    assert result.log_likelihood == approx(-4.750579, abs=1e-6)  # logistf's
    for j, row in table.iterrows():
        falls = [
            2 * (result.log_likelihood - highest(x, y, j, value, coef, 12))
            for value in (row["lower"], row["upper"], 0)
        ]
        assert falls == approx([CUT, CUT, stats.chi2.isf(row["p"], 1)], abs=1e-3)


@pytest.mark.slow
def test_no_separated_data_set_loses_a_limit():
    x = np.random.default_rng(0).normal(size=(20, 120, 4))
    result = jaxsel.fit_batch(x, x @ [2, -1, 0, 0.3] > 0, firth=True, level=0.95)
    assert (result.status == jaxsel.Status.OK).all()
    assert ((result.lower < result.coef) & (result.coef < result.upper)).all()


def test_nearly_collinear_columns():
    table = jaxsel.fit(FAULTS / "firth_slow.csv", outcome="y", firth=True).table
    logistf = [[288.5838, -3610.818, 4212.0768], [0.5002039, 0.07615678, 0.9581726]]
    assert_allclose(table.loc[["x1", "x4"], ["coef", "lower", "upper"]], logistf, rtol=1e-6)


def test_a_year_and_its_square_give_what_the_centred_ones_do():
    frame = pd.read_csv(FAULTS / "firth_year.csv")
    result = jaxsel.fit(frame, outcome="y", firth=True)
    year = frame["year"] - 2018
    x, y = np.column_stack([year**0, year, year**2, frame["a"], frame["b"]]), frame["y"].to_numpy()
    best = optimize.minimize(penalised, np.zeros(5), (x, y), jac=True, tol=1e-9)
    assert result.log_likelihood == approx(-best.fun, abs=1e-7)
    assert_allclose(result.table["coef"].iloc[2:], best.x[2:], rtol=1e-4)
    for j, limit in enumerate(result.table["upper"].iloc[2:], 2):
        assert 2 * (-best.fun - highest(x, y, j, limit, best.x, 0)) == approx(CUT, abs=1e-4)


def assert_maximises(x, at_risk, events, table, log_likelihood):
    """For a partial likelihood: `at_risk` weighs each row in the risk set of each of `events`."""

    def value(coef):
        eta = x @ coef
        with np.errstate(divide="ignore"):
            shares = softmax(eta + np.log(at_risk), axis=1)
        spread = x - (shares @ x)[:, None]
        information = np.einsum("ei,eij,eik->jk", shares, spread, spread)
        logs = logsumexp(np.where(at_risk > 0, eta, -np.inf), axis=1, b=at_risk)
        return (eta[events] - logs).sum() + np.linalg.slogdet(information)[1] / 2

    coef, se = table["coef"].to_numpy(), table["se"].to_numpy()
    assert log_likelihood == approx(value(coef), abs=1e-6)
    for step in 1e-3 * np.diag(se):
        assert abs(value(coef + step) - value(coef - step)) < 1e-7
    limit = table["upper"].iloc[0]
    best = optimize.minimize(lambda u: -value(np.append(limit, coef[1:] + u * se[1:])), 0 * se[1:])
    assert 2 * (log_likelihood + best.fun) == approx(CUT, abs=1e-4)


@pytest.mark.slow
def test_cox_with_long_tails():
    frame = pd.read_csv(FAULTS / "firth_cox.csv")
    result = jaxsel.fit(frame, family="cox", outcome="y", time="t", firth=True)
    time, y = frame["t"].to_numpy(), frame["y"].to_numpy(bool)
    tied = (time == time[y, None]) & y
    gone = (tied & (np.arange(len(y)) < np.flatnonzero(y)[:, None])).sum(1) / tied.sum(1)
    at_risk = (time >= time[y, None]) - gone[:, None] * tied
    assert_maximises(frame.iloc[:, :4].to_numpy(), at_risk, y, result.table, result.log_likelihood)


@pytest.mark.slow
def test_matched_sets_under_separation():
    one = part(simulated("conditional_logistic", seed=0, rows=60, effects=(0.5, 0.0)), 0)
    one["X"][:, 1] = one["y"] & (one["strata"] < 4)
    frame = pd.DataFrame(one["X"], columns=["a", "b"]).assign(y=one["y"], set=one["strata"])
    options = {"family": "conditional_logistic", "outcome": "y", "strata": "set"}
    result = jaxsel.fit(frame, firth=True, **options)
    at_risk = 1.0 * (one["strata"] == one["strata"][one["y"], None])
    assert_maximises(one["X"], at_risk, one["y"], result.table, result.log_likelihood)
