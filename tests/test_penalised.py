"""The penalised methods as they are used: folds, terms, options, and each kind of analysis."""

import jax
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx
from sklearn.linear_model import lasso_path
from support import part, simulated

import jaxsel
from jaxsel.models import ConditionalLogistic, Data, Layout, Linear, Logistic, Model, prepare
from jaxsel.selection.penalised.folds import random_folds

slow = pytest.mark.slow
COHORT = {"family": "cox", "outcome": "stroke", "time": "years"}


def folds(family, count=5, **roles):
    data = Data(None, **{name: np.asarray(values) for name, values in roles.items()})
    return np.asarray(
        jax.jit(lambda d: random_folds(jax.random.key(3), count, d, Model(family)))(data)
    )


@pytest.mark.usefixtures("float64")
class TestFolds:
    y = (np.arange(103) % 9 == 0).astype(float)

    def test_are_balanced_and_ignore_padding(self):
        held = folds(Logistic(), y=self.y)
        assert (held.sum(axis=0) == 1).all()
        assert np.ptp(held.sum(axis=1)) == np.ptp(held @ self.y) == 1
        padded = folds(Logistic(), y=np.pad(self.y, (0, 400)), weights=np.arange(503) < 103)
        assert_array_equal(padded, np.pad(held, ((0, 0), (0, 400))))

    def test_keep_copies_and_matched_sets_together(self):
        rows = np.random.default_rng(0).integers(103, size=103)
        for held in (
            folds(Logistic(), y=self.y[rows], origin=rows),
            folds(ConditionalLogistic(), y=self.y, strata=rows, weights=1.0 + rows % 3),
        ):
            assert ((held > 0).sum(axis=0) == 1).all()
            assert pd.Series(held.argmax(axis=0)).groupby(rows).nunique().max() == 1

    def test_share_out_a_frequency(self):
        held = folds(Linear(), y=[0.0, 1.0], weights=[5000.0, 1.0])
        assert held.sum(axis=0).tolist() == [5000, 1]
        assert np.abs(held[:, 0] - 1000).max() < 4 * np.sqrt(5000 * 0.2 * 0.8)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: jaxsel.Lasso(penalty=0.1, criterion="bic"), "fixed: leave `criterion` unset"),
        (lambda: jaxsel.Lasso(criterion="aic", rule="1se"), "has no folds: leave `rule` unset"),
        (lambda: jaxsel.Lasso(penalty=0), "strictly between 0"),
        (lambda: jaxsel.Lasso(folds=1), "2 to 1000 folds, not 1"),
        (lambda: jaxsel.Lasso(folds=[1.5, 2]), "whole number for each row"),
        (lambda: jaxsel.Lasso(penalty_factors={"x1": -1}), "between 0 and inf"),
        (lambda: jaxsel.RelaxedLasso(gamma=0, gammas=3), "leave `gammas` unset"),
        (lambda: batch(jaxsel.Lasso(folds=[1, 2])), "2 fold numbers, but 120 rows"),
        (lambda: batch(jaxsel.Lasso(penalty_factors={"x9": 2})), "Unknown term 'x9'"),
        (lambda: batch(jaxsel.Lasso(penalty_factors={"x1": 2}), forced=["x1"]), "is forced"),
        (lambda: batch(jaxsel.Lasso(), firth=True), "leave `firth` unset"),
        (lambda: batch(jaxsel.Ridge(), robust=True), "no standard errors"),
        (lambda: batch(jaxsel.Lasso(criterion="validation")), "Only a study"),
    ],
)
def test_bad_options(make, message):
    with pytest.raises(jaxsel.InputError, match=message):
        make()


def batch(method, family="logistic", **options):
    return jaxsel.select_batch(**simulated(family, 1), method=method, **options)


@pytest.mark.slow
def test_a_selection_with_its_path_and_figures():
    result = jaxsel.select(jaxsel.example_path(), method=jaxsel.Lasso(), **COHORT)
    assert result.inference == "none"
    assert result.table[["se", "p", "lower", "upper"]].isna().all(axis=None)
    assert_allclose(result.path.loc[result.penalty][result.table.index], result.table["coef"])
    assert result.tuning.set_index("penalty")["score"].idxmin() == result.penalty
    smoking = result.path.filter(like="smoking") != 0
    assert (smoking.all(axis=1) == smoking.any(axis=1)).all()
    assert set(result.figures()) == {"forest", "path", "tuning"}
    assert "<- selected" in str(result)
    assert result.to_dict()["details"] == {"penalty": result.penalty}

    other = {"categorical": {"smoking": "never"}, "method": jaxsel.Lasso()}
    recoded = jaxsel.select(jaxsel.example_path(), **other, **COHORT)
    assert recoded.table["coef"]["age"] == approx(result.table["coef"]["age"], rel=1e-5)


@slow
def test_troubles_have_their_statuses():
    given = simulated("logistic", 2, replicates=6)
    x, y = given["X"], given["y"]
    x[0, :, 0], x[1, :, 1], x[2, 5, 3], y[3], x[4, :, 2] = y[0], x[1, :, 0], np.nan, 0, y[4]
    y[5] = np.arange(120) == 7  # its fold's training set has no event
    x[5, 7] = 0.0
    result = jaxsel.select_batch(**given, method=jaxsel.Lasso(), forced=["x1", "x2"])
    causes = [jaxsel.Status(code).cause for code in result.status]
    assert causes == ["separation", "aliased", "not_finite", "constant_outcome", "ok", "ok"]
    assert result.separating[0].tolist() == [True, False, False, False, False]
    assert np.isnan(result.coef[1]).tolist() == [False, True, False, False, False]


@slow
def test_frequencies_padding_and_other_columns_change_nothing():
    given = part(simulated("cox", 3), slice(1))
    copies = np.arange(120) % 3
    method = jaxsel.ElasticNet(criterion="aic", candidates=["x1", "x2", "x4"])
    weighted = jaxsel.select_batch(**given, weights=copies, method=method)
    repeated = part(given, (slice(1), np.repeat(np.arange(120), copies)))
    repeated["X"] = repeated["X"][..., [0, 1, 3]]
    plain = jaxsel.select_batch(**repeated, method=jaxsel.ElasticNet(criterion="aic"))
    assert weighted.penalty == approx(plain.penalty)
    assert_allclose(weighted.coef[:, [0, 1, 3]], plain.coef, atol=1e-6)


@slow
def test_information_criteria():
    given = part(simulated("linear", 4), slice(1))
    x, y = given["X"][0], given["y"][0] - given["y"].mean()
    z = (x - x.mean(axis=0)) / x.std(axis=0)
    for method in jaxsel.Lasso(criterion="bic"), jaxsel.Ridge(criterion="bic"):
        path = jaxsel.select_batch(**given, method=method, history=True).history
        penalties = path.penalties[0, 1 : path.length[0]]
        if method.name == "lasso":
            coef = lasso_path(z, y, alphas=penalties, tol=1e-14)[1]
            fitted, df = (z @ coef).T, (coef != 0).sum(axis=0)
        else:
            ridges = 120 * penalties[:, None, None] / y.std() * np.eye(5)
            hats = z @ np.linalg.inv(z.T @ z + ridges) @ z.T
            fitted, df = hats @ y, np.trace(hats, axis1=1, axis2=2)
        deviance = 120 * (np.log(2 * np.pi * ((y - fitted) ** 2).mean(axis=1)) + 1)
        expected = deviance + np.log(120) * (df + 2)
        assert_allclose(path.score[0, 0, 1 : path.length[0]], expected, rtol=1e-6)


@slow
def test_the_adaptive_lasso_starts_from_ridge_under_separation():
    given = part(simulated("logistic", 5), slice(1))
    given["y"] = given["X"][..., 0] > given["X"][..., 1]
    ridge = jaxsel.select_batch(**given, method=jaxsel.Ridge())
    sizes = np.abs(ridge.coef[0]) * given["X"][0].std(axis=0)
    factors = dict(zip(ridge.layout.terms, 1 / sizes, strict=True))
    expected = jaxsel.select_batch(**given, method=jaxsel.Lasso(penalty_factors=factors))
    found = jaxsel.select_batch(**given, method=jaxsel.AdaptiveLasso())
    assert_allclose(found.coef, expected.coef, rtol=1e-4)


@pytest.mark.parametrize(
    "method", [jaxsel.RelaxedLasso(folds=3), jaxsel.BestSubset("aic")], ids=lambda m: m.name
)
@pytest.mark.usefixtures("float64")
@slow
def test_under_vmap(method):
    given, layout, model = simulated("logistic", 6), Layout.of(5), Model()
    method = method.with_options(folds=np.arange(120) % 3) if method.random else method
    selector = method.selector(layout, model)

    def one(x, y):
        return selector(jax.random.key(0), prepare(Data(x, y), model), layout.arrays).estimates.coef

    found = jax.jit(jax.vmap(one))(given["X"], given["y"])
    assert_allclose(found[:, 1:], jaxsel.select_batch(**given, method=method).coef, atol=1e-6)


@slow
def test_a_bootstrap_of_noise_selects_little():
    """Were a row's copies in different folds, noise would seem to predict, and most would stay."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(100, 31))).add_prefix("v")
    options = {"family": "linear", "outcome": "v0", "method": jaxsel.Lasso(), "resamples": 100}
    assert jaxsel.stability(frame, **options).inclusion.mean() < 0.25


@slow
def test_tuning_in_a_validation_sample():
    """With a validation sample, the chosen forward model is a least-squares fit of its terms."""
    scenario = {
        "name": "s",
        "covariates": {"x": {"count": 6, "mean": 3.0}},
        "effects": {"x1": 1.0, "x2": 0.3},
        "outcome": {"distribution": "normal"},
        "sample": {"size": 40},
        "forced": ["x6"],
    }
    study = jaxsel.Study(
        name="s", scenarios=[scenario], methods=[jaxsel.Forward(criterion="validation")]
    )
    estimates = jaxsel.run(study, replicates=1).estimates.pivot(
        index="term", columns="statistic", values="value"
    )
    chosen, people = estimates[estimates["mean"] != 0], study.replicate(0, 0)
    expected = sm.OLS(people["y"], sm.add_constant(people[chosen.index])).fit()
    assert {"x1", "x6"} <= set(chosen.index)
    assert_allclose(chosen["mean"], expected.params[1:])
    assert_allclose(chosen["model_se"], expected.bse[1:])
