"""Multiple imputation: pooling against R's mice, and imputing against known truths."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.linear_model import Lasso

import jaxsel
from jaxsel.data.dataset import load_dataset
from jaxsel.errors import InputError
from jaxsel.study.setups import Setup

FOLDER = Path(__file__).parent / "reference" / "imputation"
STACK, ESTIMATES, TESTS, STEPS = (
    pd.read_csv(FOLDER / f"{name}.csv") for name in ("stack", "estimates", "tests", "steps")
)
ORIGINAL = STACK[STACK[".imp"] == 0].drop(columns=[".imp", ".id"])
TERMS = ["a", "b", "c", "g"]
MODELS = {
    "linear": {"family": "linear", "outcome": "level", "terms": TERMS},
    "logistic": {"outcome": "ill", "terms": TERMS},
    "cox": {"family": "cox", "outcome": "ill", "time": "time", "terms": TERMS},
}
slow = pytest.mark.slow


@pytest.mark.parametrize(
    "family", ["linear", *(pytest.param(name, marks=slow) for name in ("logistic", "cox"))]
)
def test_pooling_matches_mice(family):
    estimates, tests, steps = (t[t["family"] == family] for t in (ESTIMATES, TESTS, STEPS))
    shuffled = STACK.sample(frac=1, random_state=0)
    full = jaxsel.fit(shuffled, imputation=".imp", **MODELS[family])
    columns = ["coef", "se", "df", "missing_information"]
    assert_allclose(full.table[columns], estimates[columns], rtol=1e-6)
    assert_allclose(full.term_tests[["statistic", "p"]], tests[["statistic", "p"]], rtol=1e-6)
    found = jaxsel.select(STACK[STACK[".imp"] > 0], imputation=".imp", **MODELS[family]).steps
    assert list(found["term"]) == list(steps["term"])
    assert_allclose(found["p"], steps["p"], rtol=1e-6)


@slow
def test_a_pooled_cox_model_predicts_from_the_mean_baseline_hazard():
    result = jaxsel.fit(STACK, imputation=".imp", ties="breslow", **MODELS["cox"])
    rows, coef = STACK[STACK[".imp"] > 0], result.table["coef"].to_numpy()
    rows = rows.assign(
        risk=np.exp(pd.get_dummies(rows[TERMS], drop_first=True).to_numpy(float) @ coef)
    )
    hazards = [
        sum(
            1 / part["risk"][part["time"] >= t].sum()
            for t in part.query("ill == 1 and time <= 10")["time"]
        )
        for _, part in rows.groupby(".imp")
    ]
    expected = 1 - np.exp(-np.mean(hazards) * rows["risk"][:5])
    assert_allclose(result.predict(rows[:5], time=10), expected, rtol=1e-7)
    assert_allclose(result.effects.loc["b", "p"].iloc[1], result.table.loc["b", "p"])
    assert "What the missing values cost" in str(result)


@slow
def test_a_lasso_weighs_the_stacked_rows():
    rows = STACK[STACK[".imp"] > 0]
    options = {"family": "linear", "outcome": "level", "terms": ["a", "b", "c"]}
    method = jaxsel.Lasso(penalty=0.05, standardize=False)
    found = jaxsel.select(STACK, method=method, imputation=".imp", **options).table["coef"]
    expected = Lasso(0.05, tol=1e-12).fit(rows[options["terms"]], rows["level"]).coef_
    assert_allclose(found.reindex(options["terms"], fill_value=0.0), expected, atol=1e-6)


@slow
def test_ssvs_mixes_the_posteriors():
    options = MODELS["linear"] | {"method": jaxsel.SSVS()}
    each = [jaxsel.select(part, **options) for _, part in STACK.groupby(".imp") if _]
    found = jaxsel.select(STACK, imputation=".imp", **options)
    assert_allclose(found.inclusion, np.mean([one.inclusion for one in each], axis=0), atol=0.02)
    draws = np.concatenate([one.draws["beta"][:, :50, 0].ravel() for one in each])
    row = found.table.loc["a"]
    assert_allclose(row[["coef", "se"]].astype(float), [draws.mean(), draws.std()], rtol=0.07)


def cohort(rows=4000):
    """Gaps that depend on the outcome, so that the complete cases are biased."""
    generator = np.random.default_rng(3)
    a, level = generator.normal(size=rows), generator.choice(3, rows)
    b = generator.uniform(size=rows) < 1 / (1 + np.exp(-a))
    y = a + b + (level == 2) + generator.normal(size=rows)
    frame = pd.DataFrame({"a": a, "b": 1.0 + b, "g": np.array(["p", "q", "r"])[level], "y": y})
    for name in "abg":
        frame[name] = frame[name].mask(generator.uniform(size=rows) < 0.5 * (y > 0.5))
    return frame


@slow
@pytest.mark.optimised
def test_imputing_removes_the_bias_of_complete_cases():
    frame, options = cohort(), {"family": "linear", "outcome": "y"}
    truth, dropped = [0.0 - 1, 1, 1, 0, 1], jaxsel.fit(frame, **options)
    assert "imputations=" in dropped.notices[0].message
    assert (abs(dropped.table["coef"] - truth) > 4 * dropped.table["se"]).any()
    result = jaxsel.fit(frame, imputations=10, **options)
    assert (abs(result.table["coef"] - truth) < 3 * result.table["se"]).all()
    assert result.n_used == len(frame)
    x = result.dataset.data.imputed.x
    assert set(x[..., 0].ravel()) <= set(frame["a"].dropna())
    assert set(x[..., 1].ravel()) == {1.0, 2.0}
    assert x[..., 2:].sum(axis=-1).max() == 1
    assert len(result.trace) == 10 * 10 * 4
    assert_frame_equal(jaxsel.fit(frame, imputations=10, **options).table, result.table)
    other = jaxsel.fit(frame, imputations=10, seed=1, **options).table
    assert (other["coef"] != result.table["coef"]).all()


@slow
def test_awkward_imputation_models_are_reported():
    frame = ORIGINAL.assign(twice=2 * ORIGINAL["b"], high=(ORIGINAL["a"] > 0).astype(float))
    frame.loc[frame["a"].isna() | (frame.index % 7 == 0), "high"] = np.nan
    frame["a"] = frame["a"].fillna(0.1)
    result = jaxsel.fit(frame, imputations=5, auxiliary=["twice", "high"], **MODELS["logistic"])
    kinds = {notice.kind: notice.columns for notice in result.notices}
    assert "high" in kinds["imputation_separated"]
    assert "c" in kinds["imputation_collinear"]
    assert result.table["missing_information"]["c"] > 0.02


@slow
def test_stability_imputes_each_resample():
    options = MODELS["logistic"] | {"imputations": 5, "method": jaxsel.Full()}
    stable = jaxsel.stability(ORIGINAL, resamples=150, **options)
    assert stable.failures["resamples"].sum() <= 3
    assert_allclose(stable.table["sd"], stable.table["full_se"], rtol=0.6)
    assert stable.performance.loc["concordance", "optimism"] > 0


@slow
def test_a_study_pairs_complete_cases_imputation_and_the_whole_data():
    scenario = {
        "name": "s",
        "covariates": {"x": {"count": 2}},
        "correlations": [{"between": ["x"], "value": 0.5}],
        "effects": {"x1": 1.0, "x2": 0.5},
        "outcome": {"distribution": "normal"},
        "sample": {"size": 300},
        "missing": {"x1": {"share": 0.3, "depends_on": {"outcome": 1.0}}},
    }
    ways = ["before_deletion", "complete_cases", "impute"]
    methods = [{"method": "full", "missing": way} for way in ways]
    study = jaxsel.Study(name="gaps", scenarios=[scenario], methods=methods)
    table = jaxsel.run(study, 300).estimates.query("term == 'x1'").set_index("statistic")
    whole, dropped, imputed = table.loc["bias", "value"]
    assert abs(whole) < 0.015
    assert abs(imputed) < 0.025 < 0.08 < -dropped
    assert 0.88 < table.loc["coverage", "value"].iloc[2] < 0.985
    shares = [study.replicate(0, number)["x1"].isna().mean() for number in range(20)]
    assert abs(np.mean(shares) - 0.3) < 0.02


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (ORIGINAL.assign(c=np.nan), {"imputations": 5}, "no observed value|empty"),
        (ORIGINAL.assign(c=ORIGINAL["c"] * 0), {"imputations": 5}, "only one value"),
        (ORIGINAL, {"imputations": 1}, "from 2 to"),
        (ORIGINAL, {"cycles": 3}, "no effect"),
        (ORIGINAL, {"imputations": 5, "firth": True}, "true likelihood"),
        (ORIGINAL, {"imputations": 5, "cluster": "time"}, "allow for clusters"),
        (ORIGINAL, {"imputations": 5, "auxiliary": ["a"]}, "not auxiliary"),
        (STACK[:-1], {"imputation": ".imp"}, "has 120 and number 6 has 119"),
        (STACK.assign(k=STACK[".imp"] + 1), {"imputation": "k"}, "still have missing values"),
        (STACK[STACK[".imp"] < 2], {"imputation": ".imp"}, "at least two"),
        (STACK, {"imputation": ".imp", "method": jaxsel.BestSubset()}, "true likelihood"),
        (STACK, {"imputation": ".imp", "method": jaxsel.Backward(criterion="aic")}, "pooled Wald"),
        (STACK, {"imputation": ".imp", "method": jaxsel.JaxSelector(max)}, "no sound way"),
    ],
)
def test_refusals(frame, options, message):
    with pytest.raises(InputError, match=message):
        jaxsel.select(frame, **MODELS["logistic"] | options)


@pytest.mark.slow
def test_compare_passes_its_cycles_on(monkeypatch):
    studies = []
    monkeypatch.setattr("jaxsel.study.compare.run", lambda study, *_, **__: studies.append(study))
    frame = pd.read_csv(jaxsel.example_path()).drop(columns="years")
    frame.loc[::5, "age"] = None
    frame["smoking"] += " (self-reported)"
    frame.loc[::7, "smoking"] = None
    jaxsel.compare(frame, outcome="stroke", methods=[jaxsel.Full()], imputations=2, cycles=3)
    scenario = studies[0].scenarios[0]
    assert Setup.of(scenario, studies[0].methods(scenario)[-1]).job().cycles == 3


def test_a_stack_in_capitals_is_matched_by_its_ids():
    stack = STACK[[".imp", ".id", "level", "a"]].rename(columns=str.upper)
    found = load_dataset(
        stack.sample(frac=1, random_state=0), family="linear", outcome="LEVEL", imputation=".IMP"
    )
    expected = stack[stack[".IMP"] > 0].pivot_table("A", ".IMP", ".ID")
    assert list(found.layout.terms) == ["A"]
    assert_allclose(
        np.sort(found.data.imputed.x[..., 0].std(axis=1)), np.sort(expected.std(ddof=0)), atol=1e-12
    )
