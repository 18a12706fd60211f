"""The penalised methods against glmnet 5.0 and grpreg 3.5.0."""

from dataclasses import dataclass, replace

import jax
import numpy as np
import pandas as pd
import pytest
from support import REFERENCE, reference

import jaxsel

FAMILIES = {"gaussian": "linear", "binomial": "logistic", "poisson": "poisson", "cox": "cox"}
CASES = [case for case in reference("penalised")["cases"] if case["method"] != "best_subset"]
QUICK = ("gaussian_lasso_cv", "binomial_enet_forced_cv", "cox_group")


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


@dataclass(frozen=True)
class Pinned(jaxsel.Method):
    """A tuned method, held at one penalty and gamma. It needs no program of its own."""

    tuned: jaxsel.Method
    penalty: float
    gamma: float

    name = "pinned"

    def selector(self, layout, model):
        selector = self.tuned.selector(layout, model)
        gammas = None if selector.gammas is None else np.full(5, float(self.gamma))
        return replace(selector, penalty=np.float64(self.penalty), gammas=gammas)


@pytest.mark.parametrize(
    "case",
    [pytest.param(c, id=c["id"], marks=[pytest.mark.slow] * (c["id"] not in QUICK)) for c in CASES],
)
def test_reference_case(case):
    (given, folds), expected = arrays(case), case["expected"]
    curve = expected.get("cv_common_grid")
    tuned = method(case, **({"folds": folds} if curve else {"criterion": "bic"}))
    for fit in expected["fits"]:
        for blend in [fit | {"gamma": 1}, *fit.get("relaxed", [])]:
            pinned = Pinned(tuned, fit["lambda"] * grpreg_units(case), blend["gamma"])
            assert_fit(case, given, jaxsel.select_batch(**given, method=pinned), blend)

    path = jax.tree.map(lambda a: a[0], jaxsel.select_batch(**given, method=tuned).history)
    top = expected.get("path", expected)["lambda_max"] * grpreg_units(case)
    assert path.penalties[0] == pytest.approx(top, rel=1e-5)
    assert "path" not in expected or path.length == expected["path"]["length"]
    if curve is None or given.get("ties") == "efron":  # which glmnet scores as if by Breslow
        return
    for ours, name in (path.score, "mean"), (path.se, "se"):
        theirs = np.atleast_2d(curve[name])[::-1]
        np.testing.assert_allclose(ours[:, : path.length], theirs, rtol=1e-4)
    for rule in ("min", "1se"):
        result = jaxsel.select_batch(**given, method=tuned.with_options(rule=rule))
        assert result.history.chosen[0] == curve[rule]["index"]
        assert result.penalty[0] == pytest.approx(curve[rule]["lambda"], rel=1e-5)
        assert result.summary.get("gamma", [1])[0] == curve[rule].get("gamma", 1)
        assert_fit(case, given, result, curve[rule])
