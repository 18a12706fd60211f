"""Populations and samples against their theory."""

from dataclasses import replace

import jax
import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx
from scipy import stats

import jaxsel
from jaxsel import simulate
from jaxsel.models import Data

pytestmark = pytest.mark.usefixtures("float64")

MARGINS = {
    "age": simulate.Normal(60.0, 10.0),
    "smoker": simulate.binary(0.2),
    "dose": simulate.from_scipy(stats.gamma(2, scale=3)),
    "visits": simulate.from_scipy(stats.poisson(3)),
}
POPULATION = simulate.Population(
    simulate.Copula.of(MARGINS, [("age", "dose", 0.6), ("age", "smoker", 0.3)]),
    {"age": 0.03, "smoker": 1.0, "smoker:dose": 0.1},
    simulate.Bernoulli(),
    -4.0,
)


def drawn(population, size=100_000):
    draw = jax.jit(simulate.draw_population, static_argnums=2)
    return jax.device_get(draw(jax.random.key(0), population, size))


def many(design, count):
    keys = jax.random.split(jax.random.key(1), count)
    return jax.device_get(jax.jit(jax.vmap(design, (0, None)))(keys, POPULATION))


def test_margins_correlations_and_effects():
    people = drawn(POPULATION)
    x = people.covariates
    assert stats.kstest(x["age"], stats.norm(60, 10).cdf).pvalue > 0.001
    assert stats.kstest(x["dose"], stats.gamma(2, scale=3).cdf).pvalue > 0.001
    assert x["smoker"].mean() == approx(0.2, abs=0.005)
    biserial = 0.3 * stats.norm.pdf(stats.norm.ppf(0.8)) / np.sqrt(0.2 * 0.8)
    assert np.corrcoef(x["age"], x["smoker"])[0, 1] == approx(biserial, abs=0.01)
    assert (x["visits"].mean(), x["visits"].var()) == approx((3, 3), abs=0.06)
    assert stats.spearmanr(x["age"], x["dose"])[0] == approx(6 / np.pi * np.arcsin(0.3), abs=0.01)
    design = np.column_stack([x["age"], x["smoker"], x["smoker"] * x["dose"]])
    fit = sm.Logit(people.y, sm.add_constant(design)).fit(disp=False)
    assert (np.abs(fit.params - [-4, 0.03, 1, 0.1]) < 4 * fit.bse).all()


def test_censored_weibull_times():
    population = replace(POPULATION, effects={}, intercept=0.5)
    people = drawn(replace(population, outcome=simulate.Weibull(3.0, 0.125, (1.0, 3.0))))
    event = stats.weibull_min(3, scale=(0.125 * np.exp(0.5)) ** (-1 / 3))
    end = stats.uniform(1, 2)
    assert stats.kstest(people.time, lambda t: 1 - event.sf(t) * end.sf(t)).pvalue > 0.001
    assert people.y.mean() == approx(end.expect(event.cdf), abs=0.006)


@pytest.mark.slow
def test_the_literal_and_fast_routes_agree():
    literal, fast = (
        many(simulate.CaseControl(30, 50, population), 400).people for population in (2000, None)
    )
    for people in (literal, fast):
        assert (people.y == (np.arange(80) < 30)).all()
        assert (np.diff(np.sort(people.covariates["age"]), axis=1) > 0).all()  # nobody twice
    for name in MARGINS:
        for rows in (np.s_[:, :30], np.s_[:, 30:]):
            first, second = literal.covariates[name][rows], fast.covariates[name][rows]
            assert stats.ks_2samp(first.ravel(), second.ravel()).pvalue > 0.001
            assert stats.ks_2samp(first.mean(axis=1), second.mean(axis=1)).pvalue > 0.001


@pytest.mark.parametrize("population", [None, 1000])
@pytest.mark.slow
def test_a_quota_that_cannot_be_filled_is_an_error(population):
    design, rare = simulate.CaseControl(500, 5, population), replace(POPULATION, intercept=-40.0)
    with pytest.raises(jaxsel.DataError, match="cannot be filled"):
        design(jax.random.key(0), rare)
    people, complete = jax.jit(design)(jax.random.key(0), rare)
    assert not complete
    assert np.isnan(people.y).all()


@pytest.mark.slow
def test_matched_sets_are_alike_and_recover_the_effects():
    people = many(simulate.Matched(100, (("age", 10.0), ("visits", 0.0)), 2, 2), 8).people
    x = people.covariates
    assert (people.y.reshape(-1, 4) == [1, 1, 0, 0]).all()
    for values in (x["age"] // 10, x["visits"], people.strata):
        assert not np.ptp(values.reshape(-1, 4), axis=1).any()
    design = np.column_stack([a.ravel() for a in (x["age"], x["smoker"], x["smoker"] * x["dose"])])
    fit = sm.ConditionalLogit(people.y.ravel(), design, groups=np.arange(3200) // 4).fit()
    assert (np.abs(fit.params - [0.03, 1, 0.1]) < 4 * fit.bse).all()


def test_null_outcomes():
    rows = np.arange(600.0)
    data = Data(None, 1.0 * (rows % 5 == 0), rows, rows.astype(int) % 7)
    shuffled = simulate.null_data(jax.random.key(0), data)
    assert_array_equal(np.sort(shuffled.time), rows)
    assert_array_equal(shuffled.time % 7, data.strata)
    assert_array_equal(shuffled.y, shuffled.time % 5 == 0)
    assert abs(np.corrcoef(shuffled.time, rows)[0, 1]) < 0.15
    flipped = simulate.null_data(jax.random.key(0), data, "coin_flip")
    assert_allclose(flipped.y.mean(), 0.5, atol=0.07)
