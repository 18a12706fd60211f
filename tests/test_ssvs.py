"""SSVS against exact posteriors."""

import itertools

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from numpyro.infer import MCMC, NUTS
from pytest import approx
from scipy import special, stats
from support import cases, data_file, part, reference, simulated

import jaxsel
from jaxsel import SSVS, Status, models
from jaxsel.selection.ssvs import noise
from jaxsel.selection.ssvs.draws import Draws
from jaxsel.selection.ssvs.kernel import SSVSKernel
from jaxsel.selection.ssvs.model import ssvs_model
from jaxsel.selection.ssvs.warmup import first_state

TOLERANCE = reference("ssvs")["tolerance"]


@cases("ssvs")
@pytest.mark.slow
@pytest.mark.optimised
def test_reference_posteriors_over_ten_seeds(case):
    frame, terms = pd.read_csv(data_file(case["data"], "ssvs")), case["terms"]
    result = jaxsel.select_batch(
        frame[terms],
        np.tile(frame["y"], (10, 1)),
        intercept=case["intercept"],
        method=SSVS(**case["prior"]),
    )
    inclusion, mean, sd = (pd.Series(case[k])[terms].values for k in ("inclusion", "mean", "sd"))
    assert (result.status == Status.OK).all()
    assert np.abs(result.inclusion - inclusion).max() < TOLERANCE["inclusion_absolute"]
    assert np.abs((result.coef - mean) / sd).max() < TOLERANCE["mean_in_posterior_sds"]
    assert np.abs(result.se / sd - 1).max() < TOLERANCE["sd_relative"]
    spread, stated = result.inclusion.var(axis=0, ddof=1), (result.inclusion_mcse**2).mean(axis=0)
    assert 0.25 < spread.sum() / stated.sum() < 2.5


@pytest.mark.slow
def test_agrees_with_nuts(float64):
    case = reference("ssvs")["cases"][0]
    frame = pd.read_csv(data_file(case["data"], "ssvs"))
    x, y, method = frame[case["terms"]].to_numpy(), frame["y"].to_numpy(), SSVS(**case["prior"])
    layout, problem = models.Layout.of(5), models.prepare(models.Data(x, y), models.Model())
    posterior = method.prior(layout).posterior(problem, layout.arrays)
    mcmc = MCMC(NUTS(ssvs_model), num_warmup=500, num_samples=20_000, progress_bar=False)
    mcmc.run(jax.random.key(0), posterior)
    ours = jaxsel.select_batch(x, np.tile(y, (10, 1)), method=method)
    assert_allclose(mcmc.get_samples()["inclusion"].mean(axis=0), ours.inclusion[0], atol=0.04)
    assert_allclose(mcmc.get_samples()["beta"].mean(axis=0), ours.coef[0], atol=0.02)


@pytest.mark.slow
def test_the_kernel_under_stock_mcmc_with_every_kind_of_move(float64):
    """Separated data, whose posterior is far from normal, against numerical integration."""
    x = np.array([[-1.0, 0.4], [-0.5, -0.6], [0.2, 0.9], [0.6, 0.5], [1.0, 1.4], [1.5, 1.1]]) + 0.5
    y, slab_mean, variances = np.array([0.0, 0, 0, 1, 1, 1]), 0.5, np.array([0.04, 4.0])
    method = SSVS(0.4, slab_mean, *variances, standardize=False)
    layout, problem = models.Layout.of(2), models.prepare(models.Data(x, y), models.Model())
    posterior = jax.jit(method.prior(layout).posterior)(problem, layout.arrays)
    position, tuning = jax.jit(first_state)(posterior)
    tuning = tuning._replace(stiffness=1.2, tempered_share=0.3, stretches=2)
    kernel = SSVSKernel(posterior, tuning)
    kernel.surrogate = kernel.surrogate._replace(close_ranks=np.array([[0.0, 1], [1, 1]]))
    mcmc = MCMC(kernel, num_warmup=100, num_samples=20_000, progress_bar=False)
    mcmc.run(jax.random.key(0), init_params=position)
    beta, gamma = mcmc.get_samples()["coef"][..., 1:], mcmc.get_samples()["gamma"]

    nodes, weights = special.roots_hermitenorm(40)
    grid = np.stack(np.meshgrid(nodes, nodes), axis=-1).reshape(-1, 2)
    intercepts = np.linspace(-30, 30, 241)
    gammas, masses, means = np.array(list(itertools.product([0, 1], repeat=2))), [], []
    for inside in gammas:
        values = slab_mean * inside + grid * np.sqrt(variances[inside])
        predictor = values @ x.T + intercepts[:, None, None]
        likelihood = special.expit((2 * y - 1) * predictor).prod(axis=2)
        mass = stats.norm.pdf(intercepts, 0, 10) @ likelihood * np.outer(weights, weights).ravel()
        masses.append(mass.sum() * (0.4 / 0.6) ** inside.sum())
        means.append(mass @ values / mass.sum())
    assert_allclose(gamma.mean(axis=(0, 1)), averaged(gammas, np.log(masses)), atol=0.008)
    assert_allclose(beta.mean(axis=(0, 1)), averaged(means, np.log(masses)), atol=0.03)


def test_the_noise_is_split_mix_and_normal(float64):
    places = np.arange(1, 4, dtype=np.uint64)
    assert noise.split_mix(jax.numpy.uint64(1234567), places).tolist() == [
        6457827717110365317,
        3203168211198807973,
        9817491932198370423,
    ]
    drawn = jax.jit(lambda: noise.draw(jax.numpy.uint64(7), 2000, 3, 2)[1])()
    normals = np.column_stack([*drawn.normals, drawn.trust[0]])
    uniforms = np.column_stack([stats.norm.cdf(normals), drawn.trust[1], drawn.scan])
    assert stats.kstest(uniforms.ravel(), "uniform").pvalue > 0.001
    assert_allclose(np.corrcoef(uniforms.T), np.eye(13), atol=0.09)


def test_thinned_draws_and_their_quantiles(float64):
    values = np.random.default_rng(0).normal(size=(320, 4, 3)).round(2)
    room = jax.numpy.zeros((100, 4, 3))
    draws = Draws(room, room > 0, np.int32(0), np.int32(1))
    for index in np.split(np.arange(320), [80, 160]):
        part = values[index]
        draws = draws.with_room(index[-1] + 1).extended(index, index >= 0, part, part > 0)
    assert_allclose(draws.coef[: draws.rows], values[::4])
    shares = np.array([0.025, 0.5, 0.9])
    found = draws.quantiles(shares, np.full(3, 9.0), np.zeros(3))
    assert_allclose(found, np.quantile(values[::4], shares, axis=(0, 1)), atol=1e-12)


@pytest.mark.slow
@pytest.mark.optimised
def test_a_wide_logistic_model_mixes():
    effects = [1.0, -0.8, 0.5] + [0] * 97
    arrays = simulated("logistic", seed=0, replicates=8, rows=200, effects=effects)
    result = jaxsel.select_batch(**arrays, method=SSVS(0.25, max_draws=2**14).repeated())
    assert (result.status == Status.POOR_MIXING).sum() <= 1


def averaged(models, log_weights):
    return special.softmax(log_weights) @ np.array(models)


def linear_evidence(x, y, inside):
    """The log marginal likelihood under the default priors, up to a constant."""
    z, target = stats.zscore(x, ddof=1), stats.zscore(y, ddof=1)
    variances = np.exp(np.linspace(-9, 5, 400))
    values, vectors = np.linalg.eigh(100 + (z * np.where(inside, 1.0, 0.01 / len(y))) @ z.T)
    density = stats.norm.logpdf(target @ vectors, scale=np.sqrt(values + variances[:, None]))
    error = stats.invgamma.logpdf(variances, 0.01, scale=0.01) + np.log(variances)
    return special.logsumexp(density.sum(axis=1) + error)


@pytest.mark.slow
def test_more_columns_than_rows_match_enumeration():
    one = part(simulated("linear", seed=1, rows=8, effects=[2.5, -1.5] + [0] * 8), 0)
    gammas = list(itertools.product([0, 1], repeat=10))
    weights = [linear_evidence(one["X"], one["y"], g) + sum(g) * np.log(0.25) for g in gammas]
    result = jaxsel.select_batch(**one, method=SSVS(0.2))
    assert_allclose(result.inclusion[0], averaged(gammas, weights), atol=0.025)


@pytest.mark.parametrize("strength", [1, 1e4])
@pytest.mark.optimised
@pytest.mark.slow
def test_a_wide_linear_model_mixes_and_finds_its_terms(strength):
    effects = [2 * strength, -1.5 * strength, strength] + [0] * 97
    arrays = simulated("linear", seed=0, rows=60, effects=effects)
    result = jaxsel.select_batch(**arrays, method=SSVS(0.05).repeated())
    assert (result.status == Status.OK).all()
    assert (result.selected == np.array(effects, bool)).all()


@pytest.mark.parametrize("common_w", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.optimised
def test_linear_matches_enumeration(common_w):
    """With the default priors, a factor, a forced term and heredity."""
    rng, n = np.random.default_rng(3), 60
    a, b, level, forced = *rng.normal(size=(2, n)), rng.integers(3, size=n), rng.normal(size=n)
    x = np.column_stack([100 * a + 500, b, (100 * a + 500) * b, level == 1, level == 2, forced])
    y = 40 + 7 * (0.4 * a + 0.3 * b + 0.45 * a * b + 0.9 * (level == 2) + rng.normal(size=n))
    centred = x.copy()
    centred[:, 2] = (a - a.mean()) * (b - b.mean())
    allowed = [g for g in itertools.product([0, 1], repeat=4) if g[2] <= g[0] * g[1]]
    log_weights = []
    for gamma in allowed:
        free, size = 3 + gamma[0] * gamma[1], sum(gamma)
        odds = size * np.log(0.3) + (free - size) * np.log(0.7)
        odds = special.betaln(2 + size, 3 + free - size) if common_w else odds
        log_weights.append(linear_evidence(centred, y, [*gamma, gamma[3], 1]) + odds)
    expected = averaged(allowed, log_weights)
    assert ((expected > 0.1) & (expected < 0.9)).sum() >= 2
    result = jaxsel.select_batch(
        x,
        y,
        family="linear",
        names=["a", "b", "a:b", "f1", "f2", "forced"],
        terms={"factor": ["f1", "f2"]},
        forced=["forced"],
        method=SSVS(heredity=True, mcse=0.004, **{"w_beta": (2, 3)} if common_w else {"w": 0.3}),
    )
    assert_allclose(result.inclusion[0], [*expected, 1], atol=0.015)


@pytest.mark.parametrize("family", ["cox", "conditional_logistic"])
@pytest.mark.slow
def test_partial_likelihoods_match_numerical_integration(family):
    one = part(simulated(family, seed=2, rows=48, effects=(0.45, -0.35)), 0)
    cases, x = np.flatnonzero(one["y"]), one["X"]
    if family == "cox":
        at_risk = one["time"] >= one["time"][cases, None]
    else:
        at_risk = one["strata"] == one["strata"][cases, None]
    nodes, weights = special.roots_hermitenorm(120)
    grid = np.stack(np.meshgrid(nodes, nodes), axis=-1).reshape(-1, 2)
    models, log_weights = list(itertools.product([0, 1], repeat=2)), []
    for gamma in models:
        predictor = (grid * np.sqrt(np.where(gamma, 0.25, 0.001))) @ x.T
        value = (predictor[:, cases] - np.log(np.exp(predictor) @ at_risk.T)).sum(axis=1)
        log_weights.append(special.logsumexp(value, b=np.outer(weights, weights).ravel()))
    method = SSVS(spike_variance=0.001, slab_variance=0.25, standardize=False, mcse=0.004)
    result = jaxsel.select_batch(**one, ties="breslow" if family == "cox" else None, method=method)
    assert_allclose(result.inclusion[0], averaged(models, log_weights), atol=0.015)


@pytest.mark.optimised
@pytest.mark.slow
def test_units_do_not_matter_and_results_are_whole():
    one = part(simulated("logistic", seed=8, rows=200), 0)
    frame = pd.DataFrame(one["X"], columns=list("abcde")).assign(y=one["y"])
    plain = jaxsel.select(frame, outcome="y", method=SSVS(w=0.25))
    other = frame.assign(b=1e6 * frame["b"] + 3e7, c=frame["c"] / 1e5)
    scaled = jaxsel.select(other, outcome="y", method=SSVS(w=0.25))
    assert_allclose(scaled.inclusion, plain.inclusion, atol=1e-3)
    assert scaled.table["coef"]["b"] * 1e6 == approx(plain.table["coef"]["b"], abs=1e-3)

    terms, beta = plain.posterior.terms, plain.draws["beta"]
    share = terms["inclusion"]["d"]
    assert terms["bayes_factor"]["d"] == approx(3 * share / (1 - share))
    assert plain.selected == list(terms.index[terms["inclusion"] >= 0.5])
    assert_allclose(plain.table["upper"].iloc[1:], np.quantile(beta, 0.975, axis=(0, 1)))
    arviz = pytest.importorskip("arviz")
    ess = arviz.ess(plain.to_arviz(), method="mean")["beta"].to_numpy()
    assert_allclose(np.log(plain.posterior.columns["ess"] / ess), 0, atol=0.8)

    short = jaxsel.select(frame, outcome="y", method=SSVS(max_draws=64, mcse=0.001))
    assert "poor_mixing" in [notice.kind for notice in short.notices]


@pytest.mark.parametrize("rows", [200, 100_000])
@pytest.mark.optimised
@pytest.mark.slow
def test_six_standard_errors_are_selected_at_any_size(rows):
    rng = np.random.default_rng(0)
    x, noise = stats.zscore(rng.normal(size=(rows, 3))), rng.normal(size=rows)
    noise -= x @ np.linalg.lstsq(x, noise)[0]
    y = 6 / np.sqrt(rows) * x[:, 0] + noise
    inclusion = jaxsel.select_batch(x, y, family="linear", method=SSVS()).inclusion[0]
    assert inclusion[0] > 0.99
    assert (inclusion[1:] < 0.15).all()
