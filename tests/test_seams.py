"""A family or a method of a user's own gives the same numbers through every interface."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from jax.scipy.special import gammaln
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx
from support import REFERENCE, part, simulated

import jaxsel
from experiments.own_family import Probit
from jaxsel import Coefficients, Status, models
from jaxsel.models.data import weighted
from jaxsel.pytrees import record

ONE = part(simulated("linear", seed=0), 0)
FRAME = pd.DataFrame(ONE["X"], columns=list("abcde")).assign(y=ONE["y"])
LINEAR = {"family": "linear", "outcome": "y"}


def study(methods, **scenario):
    table = {
        "name": "s",
        "covariates": {"x": {"count": 4}},
        "effects": {"x1": 1.0},
        "outcome": {"distribution": "normal"},
        "sample": {"size": 30},
    }
    return jaxsel.Study(name="seams", scenarios=[table | scenario], methods=methods)


@record
class Halving:
    inner: object

    def __call__(self, key, problem, terms):
        found = self.inner(key, problem, terms)
        return found._replace(estimates=found.estimates._replace(coef=found.estimates.coef / 2))


@dataclass(frozen=True)
class Halved(jaxsel.Backward):
    def selector(self, layout, model):
        return Halving(super().selector(layout, model))


def test_a_methods_own_estimates_are_never_refitted():
    expected = sm.OLS(FRAME["y"], sm.add_constant(ONE["X"])).fit().params.to_numpy()[1:] / 2
    assert_allclose(jaxsel.select_batch(**ONE, method=Halved(1.0)).coef[0], expected)
    assert_allclose(jaxsel.select(FRAME, method=Halved(1.0), **LINEAR).table["coef"][1:], expected)


def ridge(random, data, penalty=30.0, arrays=np):
    x = data.x - data.x.mean(axis=0)
    return Coefficients(arrays.linalg.solve(x.T @ x + penalty * np.eye(x.shape[1]), x.T @ data.y))


def compiled_ridge(key, data):
    return ridge(key, data, arrays=jnp)


@pytest.mark.parametrize(
    "method", [jaxsel.PythonSelector(ridge), jaxsel.JaxSelector(compiled_ridge)], ids=["py", "jax"]
)
def test_a_selectors_own_coefficients(method, tmp_path):
    expected = ridge(None, models.Data(ONE["X"], ONE["y"])).coef
    result = jaxsel.select(FRAME, method=method, **LINEAR)
    assert_allclose(result.table["coef"], [(ONE["y"] - ONE["X"] @ expected).mean(), *expected])
    assert result.table[["se", "lower", "upper", "p"]].isna().all(axis=None)
    assert (result.inference, result.details) == ("none", {"refitted": False})
    assert "refit" not in str(result)

    made = study([method])
    run = jaxsel.run(made, 5, out=tmp_path)
    frames = [made.replicate(0, r).to_numpy() for r in range(5)]
    by_hand = [ridge(None, models.Data(f[:, :4], f[:, 4])).coef - [1, 0, 0, 0] for f in frames]
    assert run.summary.set_index("statistic")["value"]["squared_error"] == approx(
        np.square(by_hand).sum() / 5
    )
    assert run.estimates.query("statistic == 'coverage'")["value"].isna().all()


@pytest.mark.slow
def test_a_selectors_own_errors_and_intervals():
    def given(rng, data, limits):
        coef, se = np.array([1.0, 0, 0.5, 0, 0]), np.full(5, 0.2)
        return Coefficients(coef, 3.0, se, *([coef - 0.1, coef + 0.7] if limits else []))

    for limits, upper in [(False, 1.96 * 0.2), (True, 0.7)]:
        method = jaxsel.PythonSelector(given, {"limits": limits})
        table = jaxsel.select(FRAME, method=method, **LINEAR).table
        assert table["coef"].to_dict() == {"(Intercept)": 3, "a": 1, "c": 0.5}
        assert_allclose(table["upper"][1:], np.add([1, 0.5], upper), atol=1e-4)
        batch = jaxsel.select_batch(**ONE, method=method, level=0.95)
        assert_array_equal(batch.upper[0, [0, 2]], table["upper"][1:])


def test_a_refit_says_so():
    def first(rng, data):
        return np.arange(data.x.shape[1]) == 0

    method = jaxsel.PythonSelector(first)
    assert "those of a refit" in str(jaxsel.select(FRAME, method=method, **LINEAR))
    assert "those of a refit" in str(jaxsel.run(study([method]), 2))


@pytest.mark.parametrize(
    ("method", "analysis"), [(jaxsel.Full(), {"firth": True}), (jaxsel.Backward(0.5), {})]
)
@pytest.mark.slow
def test_a_study_scores_the_interval_that_select_reports(method, analysis, tmp_path):
    made = study([method], outcome={}, analysis=analysis)
    stored = jaxsel.run(made, 3, out=tmp_path).replicates(0).iloc[2]
    table = jaxsel.select(made.replicate(0, 2), outcome="y", method=method, **analysis).table
    for limit in ("lower", "upper"):
        assert_allclose(stored[f"{limit}." + table.index].astype(float), table[limit], rtol=1e-6)


@pytest.mark.slow
def test_a_study_scores_credible_intervals_and_keeps_details(tmp_path):
    made = study([jaxsel.SSVS(draws=16384), jaxsel.Backward()], effects={"x1": 0.3})
    run = jaxsel.run(made, 4, out=tmp_path)
    stored = run.replicates(0).set_index(["method", "replicate"])
    frames = np.array([made.replicate(0, r) for r in range(4)])
    own = jaxsel.select_batch(
        frames[..., :4],
        frames[..., 4],
        family="linear",
        method=jaxsel.SSVS(draws=16384),
        history=True,
    )
    for r in range(4):
        limits = np.quantile(own.samples(r)["beta"][..., 0], [0.025, 0.975])
        row = stored.loc["ssvs", r]
        assert_allclose(row[["lower.x1", "upper.x1"]].astype(float), limits, atol=0.04)
        assert row["detail_inclusion.x1"] == approx(own.inclusion[r, 0], abs=0.04)
    assert stored.loc["backward", "detail_draws"].isna().all()
    assert run.summary.query("statistic == 'detail_draws'")["value"].tolist() == [16384]


@pytest.mark.parametrize("method", [jaxsel.ConfidenceInterval(), jaxsel.Backward(1.0, screen=0.95)])
def test_a_screened_column_is_held_at_its_mean(method):
    full = sm.OLS(FRAME["y"], sm.add_constant(FRAME.iloc[:, :5])).fit()
    kept = list(full.pvalues[1:].index[full.pvalues[1:] < 0.05])
    assert "e" not in kept
    for shift in (0, 100):
        table = jaxsel.select(FRAME.assign(e=FRAME["e"] + shift), method=method, **LINEAR).table
        intercept = (FRAME["y"] - FRAME[kept] @ full.params[kept]).mean()
        assert_allclose(table["coef"], [intercept, *full.params[kept]])


def test_probit_from_its_log_likelihood():
    one = part(simulated("logistic", seed=0), 0)
    expected = sm.Probit(one["y"], sm.add_constant(one["X"])).fit(disp=False)
    result = jaxsel.fit_batch(**one | {"family": Probit()})
    assert_allclose([result.coef[0], result.se[0]], [expected.params[1:], expected.bse[1:]], 1e-6)


class Counting(jaxsel.Family):
    """With nothing but its log-likelihood, and under a built-in's name."""

    name = "poisson"

    def log_likelihood(self, outcome, predictor):
        terms = outcome.y * predictor - jnp.exp(predictor) - gammaln(outcome.y + 1)
        return weighted(terms, outcome.weights).sum()


def test_a_family_refuses_what_it_cannot_use():
    one = part(simulated("poisson", seed=0), 0)
    own = jaxsel.fit_batch(**one | {"family": Counting()})
    assert_allclose(own.coef[0], sm.Poisson(one["y"], sm.add_constant(one["X"])).fit().params[1:])
    with pytest.raises(jaxsel.InputError, match="takes no `time`"):
        jaxsel.fit_batch(**one | {"family": Counting()}, time=np.ones(120))
    negative = {"y": one["y"] - 1}
    assert jaxsel.fit_batch(**one | negative | {"family": Counting()}).status == Status.NOT_FINITE
    for wrong in (negative, {"y": one["y"] / 2}):
        with pytest.raises(jaxsel.DataError, match="must be a count"):
            jaxsel.fit_batch(**one | wrong)


@pytest.mark.parametrize("parent", [models.Logistic, models.Cox])
def test_a_subclass_keeps_its_own_likelihood_and_attributes(parent):
    class Tempered(parent):
        def __init__(self, power):
            self.power = power

        def log_likelihood(self, outcome, predictor):
            return self.power * super().log_likelihood(outcome, predictor)

    one = part(simulated(parent.name, seed=0), 0)
    x, y = one["X"], one["y"]
    peer = (
        sm.PHReg(one["time"], x, y, ties="efron")
        if "time" in one
        else sm.Logit(y, sm.add_constant(x))
    )
    errors = peer.fit().bse[-5:]
    for power in (4, 9):
        result = jaxsel.fit_batch(**one | {"family": Tempered(power)})
        assert_allclose(result.se[0], errors / power**0.5, rtol=1e-5)


def test_sandwich_errors_of_matched_sets():
    one = part(simulated("conditional_logistic", seed=0), 0)
    model = sm.ConditionalLogit(1 * one["y"], one["X"], groups=one["strata"])
    fit = model.fit(method="newton")
    scores = np.array([model.score_grp(g, fit.params) for g in range(40)])
    expected = np.diag(fit.cov_params() @ scores.T @ scores @ fit.cov_params()) ** 0.5
    shuffled = part(one, np.random.default_rng(0).permutation(120))
    assert_allclose(jaxsel.fit_batch(**shuffled, robust=True).se[0], expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jaxsel.Backward(0.05, criterion="aic"), "leave `alpha` unset"),
        (lambda: jaxsel.Stepwise(alpha_stay=0.1, criterion="bic"), "leave `alpha_stay` unset"),
        (lambda: jaxsel.Stepwise(0.1, 0.2, 0.3), "leave `alpha` unset"),
        (lambda: jaxsel.Backward(True), "must be a number"),
        (lambda: jaxsel.Backward(hierarchy="no"), "true or false"),
        (lambda: jaxsel.Fixed(["a"], candidates=["b"]), "leave `candidates` unset"),
        (lambda: jaxsel.SSVS(w=0.5, w_beta=(1, 1)), "leave `w` unset"),
        (lambda: jaxsel.SSVS(draws=1000, max_draws=2000), "leave `max_draws` unset"),
        (lambda: study([{"method": "backward", "alpha": True}]), "must be a number"),
        (
            lambda: study([{"method": "abe", "criterion": "aic", "grid": {"alpha": [0.2]}}]),
            "leave `alpha` unset",
        ),
        (lambda: jaxsel.fit(FRAME, ties="efron", **LINEAR), "unset `ties`"),
        (lambda: jaxsel.stability(FRAME, fraction=0.5, **LINEAR), "leave `fraction` unset"),
        (lambda: jaxsel.stability(FRAME, pair_test_level=7, **LINEAR), "`pair_test_level`"),
        (
            lambda: jaxsel.stability(
                FRAME, method=jaxsel.ABE(criterion="aic"), alpha=[0.1, 0.2], **LINEAR
            ),
            "`alpha` cannot be varied",
        ),
    ],
)
def test_an_option_that_cannot_take_effect_is_an_error(call, message):
    with pytest.raises(jaxsel.InputError, match=message):
        call()


@pytest.mark.slow
def test_one_truth_serves_every_measure(tmp_path):
    result = jaxsel.run(REFERENCE / "faults" / "mediator.toml", out=tmp_path)
    rows = result.replicates(0).query("method == 'DAG set'")
    truth = rows.filter(regex=r"^coef\.[^(]").mean()
    covered = (rows["lower.x"] <= truth["coef.x"]) & (truth["coef.x"] <= rows["upper.x"])
    found = result.estimates.query("method == 'DAG set' and term == 'x'").set_index("statistic")
    assert found["value"]["coverage"] == approx(covered.mean())
    assert 0.92 < covered.mean() < 0.97
    summary = result.summary.query("method == 'DAG set'").set_index("statistic")["value"]
    assert summary["squared_error"] == approx(((rows[truth.index] - truth) ** 2).sum(axis=1).mean())
    assert summary["true_model_rate"] == 1
