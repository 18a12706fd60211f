"""Where zero lies changes no selection, and an effect is stated at a value of its partner."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx

import jaxsel
from jaxsel.selection import METHODS

OPTIONS = {"formula": "y ~ trt * age + g * dose + noise"}
QUICK = ("backward", "forward", "stepwise", "abe")


def trial(seed=1, rows=200):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "trt": rng.integers(2, size=rows),
            "age": rng.normal(60, 8, rows),
            "g": rng.choice(list("ABC"), rows),
            "dose": rng.gamma(4, size=rows),
            "noise": rng.normal(size=rows),
        }
    )
    eta = (frame["age"] - 60) * (0.03 + 0.05 * frame["trt"]) + 0.2 * (frame["dose"] - 4)
    return frame.assign(y=1 * (eta + rng.logistic(size=rows) > 0))


def selecting():
    methods = [kind() for kind in METHODS.values() if kind.selects]
    return [*methods, jaxsel.Backward(0.3, screen=0.9)]


@pytest.mark.parametrize(
    "method",
    [
        pytest.param(m, marks=[pytest.mark.slow] * (m.name not in QUICK), id=m.name)
        for m in selecting()
    ],
)
@settings(max_examples=6)
@given(st.integers(0, 1000), st.floats(-2000, 2000), st.floats(-50, 50))
def test_a_shift_changes_no_selection(method, seed, years, units):
    frame = trial(seed)
    moved = frame.assign(age=frame["age"] + years, dose=frame["dose"] + units, trt=frame["trt"] + 1)
    plain, shifted = (jaxsel.select(f, method=method, **OPTIONS) for f in (frame, moved))
    if plain.inclusion is not None:
        assert_allclose(plain.inclusion, shifted.inclusion, atol=1e-3)
    assert plain.selected == shifted.selected
    assert_allclose(plain.centred["coef"][1:], shifted.centred["coef"][1:], atol=1e-5)


@pytest.mark.parametrize("at", [None, 70])
def test_the_table_is_rs_and_the_effects_are_at_the_stated_value(at):
    frame = trial()
    result = jaxsel.fit(frame, formula="y ~ trt * age", at=at and {"age": at})
    centred = frame.assign(
        age=frame["age"] - (at or frame["age"].mean()), trt=frame["trt"] - frame["trt"].mean()
    )
    for table, data in [(result.table, frame), (result.centred, centred)]:
        expected = smf.logit("y ~ trt * age", data).fit(disp=False)
        found = table[["coef", "se", "p"]].to_numpy().T[:, 1:]
        assert_allclose(
            found, np.array([expected.params, expected.bse, expected.pvalues])[:, 1:], 1e-5
        )
    assert f"trt: 1, where age = {at or ''}" in str(result)


@pytest.mark.slow
def test_the_bootstrap_is_of_the_effect_at_the_mean():
    frame, rows = trial(), np.random.default_rng(0).integers(200, size=(8, 200))
    result = jaxsel.stability(
        frame, formula="y ~ trt * age", method=jaxsel.Backward(0.2), rows=rows
    )
    centred, kept = (
        frame.assign(age=frame["age"] - frame["age"].mean()),
        result.coef["trt:age"] != 0,
    )
    assert 0 < kept.sum() < 8
    for drawn, found in zip(rows, result.coef.to_dict("records"), strict=True):
        terms = [term for term in ("trt", "age", "trt:age") if found[term]]
        fit = smf.logit("y ~ " + " + ".join(terms), centred.iloc[drawn]).fit(disp=False)
        assert found["trt"] == approx(fit.params.get("trt", 0), abs=1e-6)


@settings(max_examples=10)
@given(st.integers(0, 1000), st.floats(-500, 500))
def test_arrays_find_their_products_by_name(seed, shift):
    rng = np.random.default_rng(seed)
    a, b, c = rng.normal(size=(3, 8, 150))
    y = 0.4 * a + 0.3 * a * b + rng.normal(size=a.shape)

    def search(a, b):
        x = np.dstack([a, b, c, a * b, a * c, b * c, a * b * c])
        names = ["a", "b", "c", "a:b", "a:c", "b:c", "a:b:c"]
        result = jaxsel.select_batch(x, y, family="linear", names=names, method=jaxsel.ABE())
        design = np.column_stack([np.ones(150), x[0][:, result.selected[0]]])
        fitted = result.intercept[0] + x[0] @ result.coef[0]
        assert_allclose(fitted, design @ np.linalg.lstsq(design, y[0])[0], atol=1e-6)
        return result.selected

    assert_array_equal(search(a, b), search(a + shift, b - 3))
