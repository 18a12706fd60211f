"""The penalised methods against glmnet 5.0 and grpreg 3.5.0."""

import jax
import numpy as np
import pandas as pd
import pytest
from support import REFERENCE, reference

import jaxsel

FAMILIES = {"gaussian": "linear", "binomial": "logistic", "poisson": "poisson", "cox": "cox"}
CASES = [case for case in reference("penalised")["cases"] if case["method"] != "best_subset"]
QUICK = ("gaussian_lasso_cv", "binomial_enet_forced_cv", "cox_group")


def each(cases):
    marks = {case["id"]: [] if case["id"] in QUICK else [pytest.mark.slow] for case in cases}
    return pytest.mark.parametrize(
        "case", [pytest.param(case, id=case["id"], marks=marks[case["id"]]) for case in cases]
    )


def arrays(case):
    """The arguments of `select_batch`, and each row's fold."""
    settings, frame = case["settings"], pd.read_csv(REFERENCE / "penalised" / case["data"])
    names = settings["columns"]
    given = {"X": frame[names].to_numpy()[None], "family": FAMILIES[case["family"]], "names": names}
    if case["family"] == "cox":
        given |= {
            "y": frame["status"],
            "time": frame["time"],
            "ties": settings.get("ties", "efron"),
        }
    else:
        given |= {"y": frame[settings["outcome"]], "intercept": settings.get("intercept", True)}
    groups = np.array(settings.get("groups", settings.get("penalty_factor", [1] * len(names))))
    given["forced"] = [name for name, group in zip(names, groups, strict=True) if group == 0]
    if "groups" in settings:
        given["terms"] = {f"g{g}": np.flatnonzero(groups == g).tolist() for g in set(groups) - {0}}
    return given | {"history": True}, frame["fold"]


def method(case, **options):
    settings, name = case["settings"], case["method"].replace("group_", "")
    if factors := settings.get("penalty_factor"):
        pairs = zip(settings["columns"], factors, strict=True)
        options["penalty_factors"] = {column: factor for column, factor in pairs if factor}
    if name == "elastic_net":
        options["l1_ratio"] = settings["alpha"]
    return jaxsel.selection.METHODS[name](standardize=settings.get("standardize", True), **options)


def assert_fit(case, given, result, expected):
    unit = given["y"].std() if case["family"] == "gaussian" else 1.0
    tolerance = unit * (1e-4 if case["family"] == "cox" else 1e-5)
    x, coef = given["X"][0], np.array(expected["coef"])
    assert result.status[0] == 0
    assert np.abs((result.coef[0] - coef) * x.std(axis=0)).max() < tolerance
    assert (result.selected[0] == (np.abs(coef) > 1e-14)).all()
    middle = result.intercept[0] - expected.get("intercept", 0)
    if case["family"] != "cox":
        assert abs(middle + x.mean(axis=0) @ (result.coef[0] - coef)) < 2 * tolerance
    assert np.isnan(result.se).all()


def grpreg_units(case):
    """grpreg does not raise the other terms' penalty when some are forced."""
    return np.mean(np.array(case["settings"].get("groups", 1)) > 0)


@each(CASES)
def test_fits_at_given_penalties(case):
    given, _ = arrays(case)
    for expected in case["expected"]["fits"]:
        penalty = expected["lambda"] * grpreg_units(case)
        blends = [expected | {"gamma": 1}, *expected.get("relaxed", [])]
        for blend in blends:
            options = {"gamma": blend["gamma"]} if "relaxed" in expected else {}
            result = jaxsel.select_batch(**given, method=method(case, penalty=penalty, **options))
            assert_fit(case, given, result, blend)
    top = case["expected"].get("path", case["expected"])["lambda_max"] * grpreg_units(case)
    assert result.history.penalties[0, 0] == pytest.approx(top, rel=1e-5)


@each([case for case in CASES if "path" in case["expected"]])
def test_paths_and_cross_validation(case):
    given, folds = arrays(case)
    expected = case["expected"].get("cv_common_grid")
    for rule in ("min", "1se"):
        options = {"folds": folds, "rule": rule} if expected else {"criterion": "bic"}
        result = jaxsel.select_batch(**given, method=method(case, **options))
        path = jax.tree.map(lambda values: values[0], result.history)
        assert path.length == case["expected"]["path"]["length"]
        # glmnet scores an Efron fit by Breslow's deviance.
        if expected is None or given.get("ties") == "efron":
            return
        for ours, name in (path.score, "mean"), (path.se, "se"):
            theirs = np.atleast_2d(expected[name])[::-1]
            np.testing.assert_allclose(ours[:, : path.length], theirs, rtol=1e-4)
        assert path.chosen == expected[rule]["index"]
        assert result.penalty[0] == pytest.approx(expected[rule]["lambda"], rel=1e-5)
        assert result.summary.get("gamma", [1])[0] == expected[rule].get("gamma", 1)
        assert_fit(case, given, result, expected[rule])
