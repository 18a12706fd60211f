"""Study files, targets and measures."""

import copy
import tomllib

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from pytest import approx
from scipy import stats
from sklearn.metrics import roc_auc_score

import jaxsel
from jaxsel.study.definition import built_in

SPEC = tomllib.loads("""
name = "small"
methods = [{ method = "backward", alpha = 0.2 }, { method = "forward" }]
[[scenarios]]
name = "one"
sample = { size = 60 }
outcome = { distribution = "normal" }
effects = { x1 = 0.3, x2 = 0.2 }
covariates.x = { count = 4 }
correlations = [{ between = ["x"], value = 0.4 }]
prediction = true
""")


def study(**changes):
    spec = copy.deepcopy(SPEC)
    for key, value in changes.items():
        (spec if key == "methods" else spec["scenarios"][0])[key] = value
    return jaxsel.Study(**spec)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"efects": {}}, r"scenario 1 \(one\): Unknown key 'efects'. Did you mean 'effects'"),
        ({"effects": {"x9": 1.0}}, "effects: Unknown covariate 'x9'"),
        ({"effects": {"x1": "__import__('os')"}}, "effects: x1: .*valid number"),
        ({"correlations": [{"between": ["x"], "value": -0.6}]}, "correlations: .*not positive"),
        ({"covariates": {"x": {"distribution": "gama"}}}, "covariates.x: .*Did you mean 'gamma'"),
        ({"sample": {"size": 4}}, "method 1: .*more than the 4 rows"),
        ({"sample": {"design": "case_control", "cases": 5}}, "sample: The key 'controls'"),
        ({"targets": {"auc": 0.7}}, "targets: This outcome has no 'auc'"),
        ({"methods": [{"method": "abe", "tau": -1}]}, "method 1: `tau`"),
        ({"methods": ["abe", {"method": "abe", "alfa": 0.1}]}, "method 2: Unknown key 'alfa'"),
        ({"methods": ["abe", "abe"]}, "More than one method"),
        ({"sample": {"size": 10**9}}, "past the limits.*GB"),
        ({"covariates": {"x": {"count": 10**7}}}, "past the limits.*GB"),
        ({"grid": {name: list(range(100)) for name in "abcd"}}, "100,000,000 scenarios.*GB"),
    ],
)
def test_mistakes_are_named_with_their_place(changes, message):
    with pytest.raises(jaxsel.StudyError, match=message):
        study(**changes)


def test_grids_cross():
    grid = {"sample.size": [50, 80], "effects.x1": [0, 0.5, 1]}
    made = study(grid=grid, methods=[{"method": "abe", "grid": {"tau": [0.05, 0.1]}}])
    points = [(s.design.size, s.effects()[0]) for s in made.scenarios]
    assert points == [(n, b) for n in (50, 80) for b in (0, 0.5, 1)]
    assert [v.method.tau for v in made.methods(made.scenarios[0])] == [0.05, 0.1]
    assert {"dunkler2014", "swartz2008", "swartz2008-intercept", "wallisch2021"} <= set(built_in())


@pytest.mark.parametrize(
    ("outcome", "targets"),
    [
        ({"distribution": "bernoulli"}, {"prevalence": 0.1, "auc": 0.8}),
        ({"distribution": "normal"}, {"r2": 0.4}),
        ({"distribution": "weibull", "shape": 2.0, "follow_up": [1, 5]}, {"censoring": 0.7}),
    ],
)
@pytest.mark.slow
def test_targets_are_met_in_new_people(outcome, targets):
    people = study(outcome=outcome, targets=targets, sample={"size": 100_000}).replicate(0, 0)
    y, risk = people["y"], 0.3 * people["x1"] + 0.2 * people["x2"]
    measures = {
        "prevalence": y.mean,
        "censoring": lambda: 1 - y.mean(),
        "r2": lambda: y.corr(risk) ** 2,
        "auc": lambda: roc_auc_score(y, risk),
    }
    assert {name: measures[name]() for name in targets} == approx(targets, abs=0.008)


@pytest.mark.optimised
def test_an_unreachable_target_is_an_error():
    binary = {"x": {"distribution": "binary", "probability": 0.05, "count": 4}}
    made = study(covariates=binary, outcome={}, targets={"prevalence": 0.5, "auc": 0.95})
    with pytest.raises(jaxsel.StudyError, match="cannot be reached"):
        jaxsel.run(made)


def test_measures_match_their_formulas(tmp_path):
    result, count = jaxsel.run(study(), 700, out=tmp_path), 700
    rows = result.replicates("one")
    backward, forward = (rows[rows["method"] == m].reset_index() for m in ("backward", "forward"))
    chosen, coef = backward.filter(like="selected.").to_numpy(), backward["coef.x1"]
    false, se, inside = chosen[:, 2:].sum(axis=1), backward["se.x1"], backward["selected.x1"]
    margin = (se * stats.t.ppf(0.975, 59 - chosen.sum(axis=1))).fillna(0)
    summary = {
        "true_positive_rate": chosen[:, :2].mean(axis=1),
        "false_positive_rate": false / 2,
        "false_discovery_rate": false / np.maximum(chosen.sum(axis=1), 1),
        "true_model_rate": (chosen == [1, 1, 0, 0]).all(axis=1),
        "mean_size": chosen.sum(axis=1),
    }
    estimates = {
        "bias": coef - 0.3,
        "bias_selected": coef[inside] - 0.3,
        "coverage": abs(coef - 0.3) <= margin,
        "coverage_selected": (abs(coef - 0.3) <= margin)[inside],
        "power": abs(coef) > margin,
    }
    by_term = result.estimates.query("term == 'x1'")
    for table, expected in [(result.summary, summary), (by_term, estimates)]:
        table = table.query("method == 'backward'").set_index("statistic")
        for name, values in expected.items():
            found = table.loc[name, ["value", "mcse", "replicates"]].to_numpy(float)
            assert found[0] == approx(np.mean(values)), name
            assert found[1:] == approx([stats.sem(1.0 * values), len(values)], rel=2e-3), name
    assert table["value"]["rmse"] == approx(np.sqrt(((coef - 0.3) ** 2).mean()))
    assert table["value"]["empirical_se"] == approx(coef.std())
    assert table["value"]["model_se"] == approx(np.sqrt((se**2).mean()))
    assert result.selection["percent"][0] == approx(100 * inside.mean())
    gap = chosen.sum(axis=1) - forward.filter(like="selected.").sum(axis=1)
    paired = result.differences.set_index("statistic").loc["mean_size"]
    assert list(paired[["value", "mcse", "replicates"]]) == approx([gap.mean(), gap.sem(), count])

    people = study().replicate("one", 613)
    terms = [f"x{j + 1}" for j in np.flatnonzero(chosen[613])]
    fit = sm.OLS(people["y"], sm.add_constant(people[terms])).fit()
    assert_allclose(backward.loc[613, [f"coef.{t}" for t in terms]].astype(float), fit.params[1:])


@pytest.mark.slow
def test_monte_carlo_errors_match_the_spread_over_seeds():
    made = study()
    runs = [jaxsel.run(made, 300, seed) for seed in range(40)]
    for name in ("summary", "estimates", "differences"):
        tables = pd.concat([run[name] for run in runs])
        rows = tables.groupby(level=0).agg(
            statistic=("statistic", "first"), spread=("value", "var"), error=("mcse", "mean")
        )
        rows = rows[rows["error"] > 0].assign(variance=lambda t: t["error"] ** 2)
        sums = rows.groupby("statistic")[["spread", "variance"]].sum()
        ratio = np.sqrt(sums["spread"] / sums["variance"])
        assert ratio.between(0.65, 1.4).all(), ratio
        assert ratio.median() == approx(1, abs=0.15)
