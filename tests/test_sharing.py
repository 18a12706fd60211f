"""Work that is shared or skipped changes no answer: one program, one path, and bounds on refits."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import stats
from support import simulated

import jaxsel
from jaxsel import backend, models
from jaxsel.batch import program
from jaxsel.batch.hardware import Hardware
from jaxsel.models.concordance import concordance
from jaxsel.models.families import FAMILIES
from jaxsel.models.neighbours import approximate, ratio_bounds
from jaxsel.models.tails import chi_squared_log_p
from jaxsel.passes import DONE, in_passes
from jaxsel.selection import driver
from jaxsel.study.compute import Engine

GREEDY = [
    jaxsel.Full(),
    jaxsel.Backward(0.3),
    jaxsel.Backward(0.01),
    jaxsel.Backward(criterion="bic"),
    jaxsel.Backward(0.5, screen=0.9),
    jaxsel.ABE(),
    jaxsel.ABE(change="exact"),
    jaxsel.ConfidenceInterval(),
    jaxsel.Forward(0.01),
    jaxsel.Forward(criterion="aic"),
    jaxsel.Stepwise(0.3, test="likelihood_ratio"),
    jaxsel.Univariable(),
]


def study(methods, outcome="bernoulli"):
    scenario = {
        "name": "s",
        "covariates": {"x": {"count": 5}},
        "correlations": [{"between": ["x"], "value": 0.4}],
        "effects": {"x1": 0.8, "x2": -0.4, "x3": 0.2},
        "outcome": {"distribution": outcome},
        "sample": {"size": 100},
    }
    return jaxsel.Study(name="s", scenarios=[scenario], methods=methods)


def records(made, count=8):
    (scenario,) = made.scenarios
    engine = Engine(scenario, 0, Hardware.find(), count)
    return list(engine.records(made.methods(scenario), range(count)).values())


@pytest.mark.slow
@pytest.mark.parametrize(("outcome", "family"), [("bernoulli", "logistic"), ("normal", "linear")])
def test_methods_in_one_program_give_what_their_own_programs_do(outcome, family):
    made = study(GREEDY, outcome)
    frames = np.array([made.replicate("s", r) for r in range(8)])
    for method, found in zip(GREEDY, records(made), strict=True):
        alone = jaxsel.select_batch(frames[..., :-1], frames[..., -1], family=family, method=method)
        assert_array_equal(found["selected"], alone.selected)
        assert_allclose(found["coef"][:, 1:], alone.coef, atol=1e-7)
        assert_allclose(found["se"][:, 1:], alone.se, atol=1e-7)


@pytest.mark.optimised
@pytest.mark.slow
def test_a_methods_digits_do_not_depend_on_its_company():
    together = records(study(GREEDY))
    compiled = program._cached.cache_info().misses
    for method, found in zip(GREEDY, together, strict=True):
        assert_array_equal(records(study([method]))[0]["coef"], found["coef"])
    assert program._cached.cache_info().misses == compiled


@pytest.mark.slow
def test_priors_that_share_a_start_keep_their_own_draws():
    priors = [jaxsel.SSVS(0.2), jaxsel.SSVS(0.5), jaxsel.SSVS(0.5, slab_variance=4.0)]
    for prior, found in zip(priors, records(study(priors), 2), strict=True):
        assert_array_equal(records(study([prior]), 2)[0]["coef"], found["coef"])


def test_thresholds_are_prefixes_of_one_path(monkeypatch):
    """Three levels need the fits of the strictest: one for each term that leaves, and the first."""
    fits, fit_columns = [], driver.fit_columns

    def counted(problem, columns, guess):
        jax.debug.callback(fits.append, columns)
        return fit_columns(problem, columns, guess)

    monkeypatch.setattr(driver, "fit_columns", counted)
    monkeypatch.setattr("jaxsel.batch.cache._on", False)
    monkeypatch.setattr(program, "_cached", program.Program)
    found = records(study([jaxsel.Backward(a) for a in (0.5, 0.001, 0.1)], "normal"))
    jax.effects_barrier()
    assert len(fits) == (1 + (~found[1]["selected"]).sum(axis=1)).sum()


def log_likelihood(family, arrays, columns):
    x, y = arrays["X"][0][:, columns], arrays["y"][0] * 1.0
    if family == "cox":
        model = sm.PHReg(arrays["time"][0], x, y, ties="efron")
        return model.fit().llf if x.size else None
    kind = sm.Logit if family == "logistic" else sm.Poisson
    return kind(y, np.column_stack([np.ones(len(y)), x])).fit(disp=False).llf


@pytest.mark.parametrize("family", ["logistic", "poisson", "cox"])
@pytest.mark.slow
def test_bounds_hold_the_likelihood_ratio(float64, family):
    inside, tight = np.array([True, False, True, False, True]), []
    terms, model = models.Layout.of(5).arrays, models.Model(FAMILIES[family]())

    @jax.jit
    def bounds(data):
        problem = models.prepare(data, model)
        fit = models.fit_columns(problem, problem.with_intercept(jnp.asarray(inside), True))
        return ratio_bounds(problem, fit, approximate(problem, terms, fit))

    for seed in range(12):
        arrays = simulated(family, seed, replicates=1, rows=80)
        arrays["X"][0, 0] *= 1 + seed % 2  # a row with much leverage
        time = arrays["time"][0] if family == "cox" else None
        least, most = bounds(models.Data(arrays["X"][0], arrays["y"][0], time))
        own = log_likelihood(family, arrays, inside)
        others = [log_likelihood(family, arrays, inside ^ (np.arange(5) == j)) for j in range(5)]
        ratios = 2 * np.abs(own - np.array(others))
        assert (least <= ratios).all()
        assert (ratios <= most).all()
        tight += list(most - least < 0.5)
    assert np.mean(tight) > 0.1


@pytest.mark.parametrize("method", [jaxsel.Forward, jaxsel.Backward])
@pytest.mark.slow
def test_a_search_by_aic_takes_the_steps_of_one_that_refits_all(method):
    arrays = simulated("logistic", seed=5, replicates=6, rows=300, effects=(0.5, 0.2, 0.15, 0, 0))
    result = jaxsel.select_batch(**arrays, method=method(criterion="aic"))
    for r, selected in enumerate(result.selected):
        one = {"X": arrays["X"][r : r + 1], "y": arrays["y"][r : r + 1]}
        inside = np.full(5, method is jaxsel.Backward)
        while True:
            moves = np.flatnonzero(inside == (method is jaxsel.Backward))
            tried = [inside, *(inside ^ (np.arange(5) == j) for j in moves)]
            aic = [2 * c.sum() - 2 * log_likelihood("logistic", one, c) for c in tried]
            if np.argmin(aic) == 0:
                break
            inside = tried[np.argmin(aic)]
        assert_array_equal(selected, inside)


def test_regrouping_gives_each_lane_its_own_result(float64):
    """The Collatz steps of 1 to 30, with odd and even ones as stages."""

    def steps(start, factor):
        def step(state):
            return jnp.where(state[0] % 2, factor * state[0] + 1, state[0] // 2), state[1] + 1

        return in_passes(lambda s: jnp.where(s[0] == 1, DONE, s[0] % 2), step, (start, 0 * factor))

    with backend.side_by_side(True):
        found = jax.jit(jax.vmap(steps, (0, None)))(jnp.arange(1, 31), jnp.array(3))[1]
    expected = [0, 1, 7, 2, 5, 8, 16, 3, 19, 6, 14, 9, 9, 17, 17, 4, 12, 20, 20, 7, 7, 15, 15, 10]
    assert found.tolist() == [*expected, 23, 10, 111, 18, 18, 18]


@pytest.mark.slow
def test_a_study_side_by_side_gives_the_same_results(monkeypatch):
    made = study([*GREEDY, jaxsel.SSVS(0.2), jaxsel.SSVS()])
    looped = records(made, 20)
    monkeypatch.setattr(Hardware, "in_turn", False)
    monkeypatch.setattr(Hardware, "memory", lambda self: 10**9)
    for found, expected in zip(records(made, 20), looped, strict=True):
        assert_allclose(found["coef"], expected["coef"], atol=1e-6)


@pytest.mark.parametrize("method", [jaxsel.ABE(), jaxsel.SSVS(draws=2048)], ids=str)
@pytest.mark.slow
def test_stability_reports_the_selection_that_select_does(method):
    arrays = simulated("linear", seed=3, replicates=1, rows=90)
    frame = pd.DataFrame(arrays["X"][0]).add_prefix("x").assign(y=arrays["y"][0])
    options = {"family": "linear", "outcome": "y", "method": method}
    ours, alone = jaxsel.stability(frame, resamples=2, **options), jaxsel.select(frame, **options)
    assert_frame_equal(ours.result.table, alone.table, rtol=1e-7)
    assert_frame_equal(ours.result.steps, alone.steps, rtol=1e-7)


@given(st.lists(st.floats(0, 1e3), min_size=4, max_size=4))
def test_the_tail_of_chi_squared(statistics):
    with jax.enable_x64(True):
        found = chi_squared_log_p(jnp.array(statistics), jnp.ones(4), 1)
    assert_allclose(found, stats.chi2.logsf(statistics, 1), rtol=1e-13, atol=1e-13)


@pytest.mark.parametrize("rows", [30, 600])
def test_the_area_under_the_curve_counts_pairs(float64, rows):
    rng = np.random.default_rng(rows)
    score, y = rng.normal(size=rows).round(1), rng.random(rows).round()
    weights = rng.integers(0, 3, rows).astype(float)
    pairs = np.outer(weights * y, weights * (1 - y))
    expected = (pairs * (1 + np.sign(score[:, None] - score)) / 2).sum() / pairs.sum()
    assert_allclose(jax.jit(concordance)(score, models.Data(None, y, weights=weights)), expected)
