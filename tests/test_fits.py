"""Fits against statsmodels, R and direct maximisation."""

from itertools import combinations

import jax
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from pytest import approx
from scipy import optimize, stats
from scipy.special import logsumexp, softmax
from support import REFERENCE, part, reference, simulated

import jaxsel
from jaxsel.models.performance import performance
from jaxsel.models.tails import chi_squared_log_p, f_log_p

R = reference("r")


def peer(family, X, y, time=None, strata=None, **options):
    if family == "cox":
        return sm.PHReg(time, X, y, ties="efron").fit(tol=1e-12)
    if family == "conditional_logistic":
        return sm.ConditionalLogit(y.astype(int), X, groups=strata).fit(method="newton")
    model = {"logistic": sm.Logit, "linear": sm.OLS, "poisson": sm.Poisson}[family]
    return model(y.astype(float), sm.add_constant(X)).fit(disp=False, **options)


@pytest.mark.parametrize("family", jaxsel.models.families.FAMILIES)
def test_fits_match_statsmodels(family):
    arrays = simulated(family, seed=1)
    result = jaxsel.fit_batch(**arrays)
    for r in range(4):
        expected = peer(**part(arrays, r))
        assert_allclose(result.coef[r], expected.params[-5:], rtol=1e-6)
        # statsmodels differentiates the conditional likelihood's score numerically.
        assert_allclose(result.se[r], expected.bse[-5:], rtol=1e-4 if "strata" in arrays else 1e-6)
        assert result.log_likelihood[r] == approx(expected.llf, rel=1e-9)
        assert result.intercept[r] == approx(expected.params[:-5].sum())


@pytest.mark.parametrize("family", ["logistic", "linear", "poisson"])
def test_sandwich_errors(family):
    arrays = simulated(family, seed=2, replicates=1)
    expected = peer(**part(arrays, 0), cov_type="HC0")
    assert_allclose(jaxsel.fit_batch(**arrays, robust=True).se[0], expected.bse[1:], rtol=1e-6)


@pytest.mark.parametrize("family", ["logistic", "linear", "poisson"])
def test_weights_are_frequencies(family):
    one, counts = part(simulated(family, seed=3), 0), np.arange(120) % 3
    expected = peer(**part(one, np.repeat(np.arange(120), counts)))
    result = jaxsel.fit_batch(**one, weights=counts)
    assert_allclose([result.coef[0], result.se[0]], [expected.params[1:], expected.bse[1:]], 1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_cox_matches_survival(ties):
    frame = pd.read_csv(REFERENCE / "pitfalls" / "tied_status12.csv")
    frame["group"], x = frame.index % 3, frame[["treated", "age"]]
    arrays = {"family": "cox", "time": frame["years"], "ties": ties}
    settings = {
        "robust": {"robust": True},
        "strata_robust": {"robust": True, "strata": frame["group"]},
        "weights": {"weights": 1 + frame.index % 4},
        "weights_robust": {
            "weights": 1 + frame.index % 4,
            "robust": True,
            "strata": frame["group"],
        },
    }
    for name, options in settings.items():
        result, expected = jaxsel.fit_batch(x, frame["status"] == 2, **arrays, **options), R[ties]
        assert_allclose(result.coef[0], expected[name]["coef"], rtol=1e-6)
        assert_allclose(result.se[0], expected[name]["se"], rtol=1e-6)
    roles = {"outcome": "status", "event": 2, "time": "years", "strata": "group"}
    result = jaxsel.fit(frame, family="cox", ties=ties, terms=list(x), **roles)
    assert_allclose(result.table["se"], R[ties]["strata"]["se"], rtol=1e-6)
    assert result.log_likelihood == approx(R[ties]["strata"]["loglik"])
    with jax.enable_x64(True):
        measure = jax.jit(performance, static_argnums=1)
        found = measure(result.dataset.data, result.dataset.model, result.table["coef"].to_numpy())
    assert found["concordance"] == approx(R[ties]["strata"]["concordance"])


def test_several_cases_in_a_set_are_exact():
    frame = pd.read_csv(REFERENCE / "abe" / "logistic_01.csv")
    frame = frame.assign(set=frame.index // 6).sample(frac=1, random_state=0)
    options = {"family": "conditional_logistic", "strata": "set", "terms": ["x1", "x2", "x3"]}
    result = jaxsel.fit(frame, outcome="y", **options)
    for name in ("coef", "se"):
        assert_allclose(result.table[name], R["conditional"][name], rtol=1e-6)
    assert result.log_likelihood == approx(R["conditional"]["loglik"])


@pytest.mark.parametrize("outlier", [0, -3000, 3000])
def test_matched_sets_with_a_level_of_their_own_and_an_outlier(outlier):
    """Against every subset of each set. The heavy weights leave the outlier its large predictor."""
    one, sets = part(simulated("logistic", seed=4, effects=[1.0]), 0), np.arange(120) // 6
    x, y, weights = one["X"][:, 0], one["y"], np.where(sets == 0, 1, 10_000)
    y[:6], x[0], x[5] = np.arange(6) < 3, x[0] + min(outlier, 0), x[5] + max(outlier, 0)
    totals = [
        (w[0], own[case].sum(), np.array([sum(c) for c in combinations(own, case.sum())]))
        for own, case, w in zip(*(a.reshape(-1, 6) for a in (x, y, weights)), strict=True)
    ]
    slope = optimize.brentq(
        lambda b: sum(w * (seen - softmax(b * sums) @ sums) for w, seen, sums in totals), 0, 5
    )
    value = sum(w * (slope * seen - logsumexp(slope * sums)) for w, seen, sums in totals)
    options = {"family": "conditional_logistic", "strata": sets, "weights": weights}
    result = jaxsel.fit_batch((x + 100 * sets)[:, None], y, **options)
    assert_allclose([result.coef[0, 0], result.log_likelihood[0]], [slope, value], rtol=1e-8)


def test_firth_matches_logistf_under_separation():
    result = jaxsel.fit(REFERENCE / "pitfalls" / "empty_cell.csv", outcome="case", firth=True)
    for name in ("coef", "se", "lower", "upper", "p"):
        assert_allclose(result.table[name], R["firth"][name], rtol=1e-6, err_msg=name)
    assert result.log_likelihood == approx(R["firth"]["loglik"])


@pytest.mark.slow
def test_firth_selection_uses_penalised_ratio_tests():
    path = REFERENCE / "pitfalls" / "empty_cell.csv"
    result = jaxsel.select(path, outcome="case", firth=True)
    assert result.selected == ["smoker", "rare_drug"]
    assert list(result.steps["p"]) == approx([R["firth"]["p"][1]])


@pytest.mark.slow
def test_firth_cox_maximises_the_penalised_partial_likelihood():
    one = part(simulated("cox", seed=4, rows=40, effects=(0.5, 0.0)), 0)
    one["X"][:, 1] = ~one["y"] & (np.arange(40) % 2 == 0)  # a group with no events
    model = sm.PHReg(one["time"], one["X"], one["y"], ties="efron")

    def loss(coef):
        return -model.loglike(coef) - 0.5 * np.linalg.slogdet(-model.hessian(coef))[1]

    tight = {"xatol": 1e-9, "fatol": 1e-13}
    expected = optimize.minimize(loss, [0.1, -0.1], method="Nelder-Mead", options=tight)
    result = jaxsel.fit_batch(**one, firth=True)
    assert_allclose(result.coef[0], expected.x, atol=1e-6)
    assert result.log_likelihood[0] == approx(-expected.fun)


def test_univariable_screening():
    arrays = simulated("logistic", seed=5)
    result = jaxsel.select_batch(**arrays, method=jaxsel.Univariable(alpha=0.2), forced=[0])
    for r, (x, y) in enumerate(zip(arrays["X"], arrays["y"], strict=True)):
        kept = [j == 0 or peer("logistic", x[:, [0, j]], y).pvalues[2] <= 0.2 for j in range(5)]
        assert list(result.selected[r]) == kept
        assert_allclose(result.coef[r, kept], peer("logistic", x[:, kept], y).params[1:], 1e-6)


def test_forward_selection_with_more_columns_than_rows():
    one = part(simulated("linear", seed=5, rows=20, effects=[2, -1.5, 1] + [0] * 37), 0)
    chosen, x = [], one["X"]
    while True:
        fits = {j: peer("linear", x[:, [*chosen, j]], one["y"]) for j in set(range(40)) - {*chosen}}
        best = min(fits, key=lambda j: fits[j].pvalues[-1])
        if fits[best].pvalues[-1] > 0.02:
            break
        chosen, expected = [*chosen, best], fits[best]
    result = jaxsel.select_batch(**one, method=jaxsel.Forward(0.02))
    assert result.selected.sum() == len(chosen) >= 3
    assert_allclose(result.coef[0, chosen], expected.params[1:], rtol=1e-8)


@pytest.mark.parametrize("criterion", ["aic", "bic"])
@pytest.mark.slow
def test_forward_selection_by_information_criteria(criterion):
    arrays = simulated("logistic", seed=6)
    result = jaxsel.select_batch(**arrays, method=jaxsel.Forward(criterion=criterion))
    for r, (x, y) in enumerate(zip(arrays["X"], arrays["y"], strict=True)):
        best, chosen = None, []
        while best != chosen:
            best = chosen
            models = [best] + [[*best, j] for j in range(5) if j not in best]
            chosen = min(models, key=lambda m: getattr(peer("logistic", x[:, m], y), criterion))
        assert list(np.flatnonzero(result.selected[r])) == sorted(best)


@pytest.mark.parametrize("df", [1, 2, 5, 30, 400])
def test_f_tails(float64, df):
    statistic = np.array([0, 1e-6, 0.3, 1.0, 1.3, 4.0, 30.0, 900.0])[:, None]
    residual = np.array([1, 2, 3.5, 10, 40, 1000, 1e6])
    expected = stats.f.logsf(statistic, df, residual)
    found = jax.jit(f_log_p, static_argnums=3)(statistic, df, residual, df)
    assert_allclose(found[expected > -600], expected[expected > -600], rtol=1e-8, atol=1e-8)
    assert (np.diff(found[2:], axis=0) <= 1e-8).all()


def test_chi_squared_tails(float64):
    statistic, df = np.array([0.0, 0.3, 4.0, 30.0, 900.0])[:, None], np.arange(1, 8)
    found = jax.jit(chi_squared_log_p, static_argnums=2)(statistic, df, 7)
    assert_allclose(found, stats.chi2.logsf(statistic, df), 1e-9, 1e-14)


def test_many_columns_with_an_aliased_one():
    one = part(simulated("logistic", seed=9, rows=1500, effects=[0.5, -0.5] + [0] * 73), 0)
    one["X"][:, 62] = one["X"][:, 3] - one["X"][:, 40]
    kept, result = np.arange(75) != 62, jaxsel.fit_batch(**one)
    expected = peer("logistic", one["X"][:, kept], one["y"])
    assert np.isnan(result.coef[0, 62])
    assert_allclose(result.coef[0, kept], expected.params[1:], rtol=1e-6)
    assert_allclose(result.se[0, kept], expected.bse[1:], rtol=1e-6)


def test_a_nearly_exact_linear_fit_keeps_its_digits():
    one = part(simulated("linear", seed=9), 0)
    one["y"] = 1e3 + one["X"] @ np.arange(1.0, 6) + 1e-7 * one["y"] ** 2
    assert_allclose(jaxsel.fit_batch(**one).se[0], peer(**one).bse[1:], rtol=1e-6)


@pytest.mark.parametrize("gap", [0.0, 1e-15], ids=["packed", "too close to pack"])
def test_many_rows_are_sorted_exactly(gap):
    one = part(simulated("cox", seed=9, rows=600), 0)
    one["time"] *= 1 + gap * (np.arange(600) % 5)
    assert_allclose(jaxsel.fit_batch(**one).coef[0], peer(**one).params, rtol=1e-6)
