"""Methods on data like a user's: the two truths, the data's own outcomes, and the verdict."""

import jax
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from pytest import approx
from scipy.special import softmax
from support import part, simulated

import jaxsel
from jaxsel.models.families.conditional import WithinSets

NAMES = list("abcde")


def frame_of(family, rows, effects=(0.8, -0.5, 0.25, 0.0, 0.0)):
    one = part(simulated(family, seed=5, rows=rows, effects=effects), 0)
    return pd.DataFrame(one["X"], columns=NAMES).assign(
        **{k: one[k] for k in ("y", "time", "strata") if k in one}
    )


def test_two_truths_and_a_verdict_that_follows_from_the_replicates(tmp_path):
    frame = frame_of("linear", 120, (0.5, 0.15, 0.18, 0.03, 0.01))
    methods = [jaxsel.Full(), jaxsel.Backward(), jaxsel.Backward(0.051)]
    result = jaxsel.compare(
        frame, family="linear", outcome="y", forced=["a"], methods=methods, out=tmp_path
    )
    full, least = (
        sm.OLS(frame["y"], sm.add_constant(frame[terms])).fit() for terms in (NAMES, ["a"])
    )
    factor = 1 - 4 / (2 * (full.llf - least.llf))
    dense = factor * full.params + (1 - factor) * least.params.reindex(
        full.params.index, fill_value=0
    )
    sparse, shrunken = result.manifest.scenarios
    assert_allclose(shrunken.effects, dense[1:])
    assert list(np.nonzero(sparse.effects)[0]) == [
        j for j, p in enumerate(full.pvalues[1:]) if p < 0.05 or not j
    ]

    verdict = result.verdict.set_index(["measure", "scenario"])
    for scenario in ("like_data", "dense"):
        errors = result.replicates(scenario).pivot(
            index="replicate", columns=["method", "setting"], values="prediction_predictor_error"
        )
        errors.columns = ["full", "backward", "backward alpha=0.051"]
        gaps = errors.sub(errors[best := errors.mean().idxmin()], axis=0).drop(columns=best)
        row = verdict.loc["prediction_predictor_error", scenario]
        assert (row["best"], row["as_good"]) == (
            best,
            list(gaps.columns[gaps.mean() <= 1.96 * gaps.sem()]),
        )
        assert row["truths_disagree"]
    assert set(result.verdict["aim"]) == {"effect of a", "prediction", "finding the true terms"}
    assert "The truths disagree." in " ".join(str(result).split())


@pytest.mark.slow
def test_it_is_said_when_no_interval_covers():
    frame = frame_of("linear", 60, (0.5, 0.3, 0.3, 0.3, 0.3))
    result = jaxsel.compare(
        frame, family="linear", outcome="y", forced=["a"], methods=[jaxsel.Backward(1e-6)]
    )
    assert "No method's 95% intervals for a cover" in " ".join(str(result).split())


@pytest.mark.slow
def test_cox_times_and_censoring_are_the_datas_own_in_each_stratum():
    frame = frame_of("cox", 900).assign(site=np.arange(900) % 2)
    frame["time"] *= 1 + 5 * frame["site"]
    data = {"file": frame, "family": "cox", "outcome": "y", "time": "time", "strata": "site"}
    scenario = {
        "name": "s",
        "data": data,
        "effects": "fitted",
        "true_terms": NAMES,
        "sample": {"size": 40_000},
    }
    drawn = jaxsel.Study(name="like", scenarios=[scenario], methods=["full"]).replicate(0, 0)
    for site in (0, 1):
        pair = frame[frame["site"] == site], drawn[drawn["stratum"] == site]
        assert set(pair[1]["time"]) <= set(pair[0]["time"])
        times = pair[0]["time"].quantile([0.3, 0.5, 0.7, 0.9]).to_numpy()[:, None]
        real, like = (
            [(rows["time"].to_numpy() <= times).mean(axis=1), rows["y"].mean()] for rows in pair
        )
        assert_allclose(like[0], real[0], atol=0.06)
        assert like[1] == approx(real[1], abs=0.06)


@pytest.mark.slow
def test_matched_sets_keep_their_effects():
    frame = frame_of("conditional_logistic", 600)
    roles = {"family": "conditional_logistic", "outcome": "y", "strata": "strata"}
    result = jaxsel.compare(frame, methods=[jaxsel.Full()], true_terms=NAMES, **roles)
    fit = sm.ConditionalLogit(1 * frame["y"], frame[NAMES], groups=frame["strata"]).fit(
        method="newton"
    )
    found = result.estimates.pivot(index="term", columns="statistic", values="value")
    assert_allclose(found["mean"], fit.params, atol=0.04)
    assert_allclose(found["empirical_se"], fit.bse, rtol=0.15)


def test_cases_within_sets_have_their_conditional_probabilities(float64):
    eta, sets = np.array([1.0, 0.0, -1.0, 2.0, 0.5, 0.0]), np.array([0, 0, 0, 1, 1, 1])
    draw = jax.jit(jax.vmap(lambda key: WithinSets(np.array([1.0, 2.0]))(key, eta, sets)[0]))
    y = np.asarray(draw(jax.random.split(jax.random.key(0), 20_000)))
    assert (y.reshape(-1, 2, 3).sum(axis=2) == [1, 2]).all()
    assert_allclose(y.mean(axis=0), [*softmax(eta[:3]), *(1 - softmax(-eta[3:]))], atol=0.012)
