"""The feature selector for scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator
from support import part, simulated

import jaxsel
from jaxsel.sklearn import FeatureSelector


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:No features were selected", "ignore:Skipping check")
@pytest.mark.parametrize("options", [{}, {"family": "linear"}], ids=str)
def test_scikit_learns_own_checks(options):
    check_estimator(FeatureSelector(**options))


@pytest.mark.slow
def test_a_grid_search_reaches_the_method():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(90, 4)), columns=list("abcd"))
    y = 3 * x["a"] + rng.normal(size=90)
    selector = FeatureSelector(family="linear", terms={"pair": ["a", "b"]}, forced=["d"])
    grid = {"featureselector__method__alpha": [1e-300, 0.001]}
    search = GridSearchCV(make_pipeline(selector, LinearRegression()), grid, cv=2).fit(x, y)
    assert search.best_estimator_[0].method == jaxsel.Backward(0.001)
    assert list(search.best_estimator_[0].get_feature_names_out()) == ["a", "b", "d"]


@pytest.mark.slow
def test_survival_outcomes_are_structured_arrays():
    data = part(simulated("cox", 0, rows=300, effects=(1.0, 0.0, 0.0)), 0)
    y = np.rec.fromarrays([data["y"], data["time"]], names="event,time")
    selector = FeatureSelector(jaxsel.Backward(0.001), family="cox").fit(data["X"], y)
    assert list(selector.get_support()) == [True, False, False]
