"""Designs against R's, recipes on new rows, and interactions as products of centred columns."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support import REFERENCE, cases, reference

import jaxsel
from jaxsel.data.dataset import load_dataset

FRAME = pd.read_csv(REFERENCE / "formulas" / "data.csv")
PROBES = np.sin(np.outer(np.arange(1, len(FRAME) + 1), np.arange(1, 5)))
TERMS = st.lists(
    st.lists(st.sampled_from(["a", "b", "flag", "x", "z"]), min_size=1, max_size=3, unique=True),
    min_size=1,
    max_size=5,
    unique_by=frozenset,
)
HIERARCHICAL = ["x * z", "a * x * z", "(a + b + x)^2", "a / x + x:z + z + x", "a * (x + I(x^2))"]


def load(formula=None, frame=FRAME, **options):
    return load_dataset(frame, **{"outcome": "y", "family": "linear"} | options, formula=formula)


def columns(dataset):
    """The design by name, with the intercept."""
    ones = [np.ones(dataset.n_used)] * dataset.model.intercepts
    return pd.DataFrame(np.column_stack([*ones, dataset.data.x]), columns=dataset.columns)


def centred(dataset, at=None):
    return pd.DataFrame(columns(dataset).to_numpy() @ dataset.centring(at), columns=dataset.columns)


def pieces(term):
    plain = re.sub(r"[ '\"]|as\.", "", term).replace("**", "^")
    return frozenset(plain.split(":"))


def same_span(a, b):
    ranks = {np.linalg.matrix_rank(m) for m in (a, b, np.hstack([a, b]))}
    return len(ranks) == 1


@cases("formulas")
def test_each_term_has_the_columns_that_r_gives_it(case):
    dataset = load(case["id"])
    found = {pieces(term): list(at) for term, at in dataset.layout.terms.items()}
    assert set(found) == set(map(pieces, case["terms"]))
    for term, expected in case["terms"].items():
        ours = dataset.data.x[:, found[pieces(term)]].T @ PROBES
        ours, expected = (sorted(m, key=lambda v: v.sum()) for m in (ours, np.array(expected)))
        assert_allclose(ours, expected, rtol=1e-8, atol=1e-8, err_msg=term)


@cases("formulas")
def test_the_recipe_gives_rows_their_own_design(case):
    dataset = load(case["id"])
    assert_array_equal(dataset.recipe.apply(FRAME), dataset.data.x)
    few = dataset.recipe.apply(FRAME.drop(columns="y").iloc[[7, 2]])
    assert list(few.columns) == list(dataset.layout.columns)
    assert_allclose(few, dataset.data.x[[7, 2]], atol=1e-12)
    assert json.loads(json.dumps(dataset.settings["recipe"])) == dataset.settings["recipe"]


@pytest.mark.parametrize("case", reference("formulas")["knots"], ids=lambda case: case["id"])
def test_knots_are_those_of_hmisc(case):
    frame = pd.DataFrame({"x": case["x"], "y": 1.0})
    for count, expected in case["knots"].items():
        dataset = load(frame=frame, splines={"x": int(count) - 1})
        assert_allclose(dataset.settings["recipe"]["parts"]["x"]["knots"], expected, atol=1e-9)
        told = any(notice.kind == "spline_knots" for notice in dataset.notices)
        assert told == (len(expected) != int(count))


def test_splines_combine_with_a_formula():
    by_option = load("x * b", splines={"x": [40, 50, 60]})
    assert_array_equal(by_option.data.x, load("rcs(x, c(40, 50, 60)) * b").data.x)
    assert list(by_option.layout.terms) == ["x", "b", "x:b"]


@given(terms=TERMS, order=st.randoms(), intercept=st.booleans())
def test_the_order_of_terms_changes_no_model(terms, order, intercept):
    shuffled = [order.sample(term, len(term)) for term in order.sample(terms, len(terms))]
    first, second = ([":".join(term) for term in listed] for listed in (terms, shuffled))
    one = load(terms=first, intercept=intercept)
    assert same_span(columns(one), columns(load(terms=second, intercept=intercept)))
    by_formula = load(" + ".join(first), intercept=intercept)
    pd.testing.assert_frame_equal(columns(one), columns(by_formula), check_like=True)
    assert one.layout.factors == by_formula.layout.factors
    assert_array_equal(one.recipe.apply(FRAME), one.data.x)


@given(order=st.permutations(["a", "b", "x", "a:b", "a:x", "b:x", "a:b:x"]))
def test_under_the_hierarchy_it_changes_no_column(order):
    expected = columns(load("a * b * x"))
    pd.testing.assert_frame_equal(columns(load(" + ".join(order))), expected, check_like=True)


def test_a_numeric_product_does_not_stand_in_for_a_slope():
    """R gives `a` contrasts here, which fixes one slope at 0, but not if `a:x` is written first."""
    assert load("x:z + a:x").layout.columns == ("x:z", "a[p]:x", "a[q]:x", "a[r]:x")


@given(formula=st.sampled_from(HIERARCHICAL), shift=st.floats(-100, 100))
def test_a_shift_changes_no_centred_product(formula, shift):
    before, after = (centred(load(formula, FRAME.assign(x=FRAME["x"] + s))) for s in (0, shift))
    assert_allclose(after - after.mean(), before - before.mean(), atol=1e-7)


@given(cells=st.lists(st.sampled_from(["1,3", "2,5", "1.234", "", "NA", "x", "#REF!"]), min_size=1))
def test_an_unused_column_changes_nothing(tmp_path, cells):
    path = tmp_path / "data.csv"
    FRAME.assign(other=np.resize(cells, len(FRAME))).to_csv(path, index=False)
    assert_allclose(load("a * x + z", path).data.x, load("a * x + z").data.x)


def test_centred_products():
    x, z = FRAME["x"] - FRAME["x"].mean(), FRAME["z"] - FRAME["z"].mean()
    q = (FRAME["a"] == "q") - 1 / 3
    found = centred(load("a:x:z + a * x * z"))
    assert_allclose(found["x"], FRAME["x"])
    assert_allclose(found["x:z"], x * z, atol=1e-9)
    assert_allclose(found["a[q]:x:z"], q * x * z, atol=1e-9)
    assert_allclose(centred(load("x + I(x^2) + I(x^3)"))["I(x ** 3)"], x**3, atol=1e-7)
    assert_allclose(centred(load(terms=["x", "x:x"]))["x:x"], x**2, atol=1e-9)
    curved = load("x * C(a, contr.sum)", splines={"x": 3})
    parts = columns(curved)[["x[spline 2]", "C(a, contr.sum)[S.q]"]]
    assert_allclose(
        centred(curved)[":".join(parts)], (parts - parts.mean()).prod(axis=1), atol=1e-9
    )


def test_a_part_is_centred_only_where_the_model_stays_the_same():
    nested = load("a + a:x")
    expected = (FRAME["a"] == "p") * (FRAME["x"] - FRAME["x"].mean())
    assert_allclose(centred(nested)["a[p]:x"], expected, atol=1e-9)
    assert nested.partners == {"a": {"x": pytest.approx(FRAME["x"].mean())}}
    assert_array_equal(load("x:z").centring(), np.eye(2))
    assert load("x + z").centring() is None
    assert load("x * z - 1").centring() is None
    assert load("x * b - 1").partners == {"x": {"b": "u"}, "b": {"x": 0}}
    cox = load("x * w", family="cox", outcome="flag", time="z")
    assert_allclose(cox.centring()[:, 2], [-FRAME["w"].mean(), -FRAME["x"].mean(), 1])


def test_effects_at_stated_values():
    dataset = load("a * log(x) + a * z", at={"X": "60", "a": "q"})
    assert dataset.at == {"x": 60, "a": "q"}
    mean = pytest.approx(FRAME["z"].mean())
    assert dataset.partners == {"a": {"x": 60, "z": mean}, "log(x)": {"a": "q"}, "z": {"a": "q"}}
    expected = ((FRAME["a"] == "q") - 1) * np.log(FRAME["x"] / 60)
    assert_allclose(centred(dataset, dataset.at)["a[q]:log(x)"], expected, atol=1e-12)
    assert load("a * x").partners["x"] == {"a": "its average over levels"}


def test_the_hierarchy():
    layout = load("a * (x + I(x^2)) + log(x)").layout
    names = np.array(list(layout.terms))
    inside = {term: set(names[row]) for term, row in zip(names, layout.arrays.parts, strict=True)}
    assert inside["I(x ** 2)"] == {"x"}
    assert inside["a:I(x ** 2)"] == {"a", "x", "I(x ** 2)", "a:x"}
    assert inside["log(x)"] == set()


def test_names_and_their_order():
    assert load(terms=["a", "g", "center", "a:center"], categorical="center").columns[-4:] == [
        *("a[q]:center[2]", "a[q]:center[3]", "a[r]:center[2]", "a[r]:center[3]")
    ]
    assert load("a * center", categorical="center").columns[-4:-2] == [
        *("a[q]:center[2]", "a[r]:center[2]")
    ]
    assert load("C(Treatment, Treatment('B')) + flag + log(ph.ecog + 1)").columns[1:] == [
        *("C(Treatment, Treatment('B'))[A]", "flag", "log(ph.ecog + 1)")
    ]
    awkward = FRAME.rename(columns={"x": "age (y)", "z": "class"})
    assert load("log(`age (y)`) + `age (y)` + sqrt(class) + Q('class')", awkward).columns[1:] == [
        *("log(`age (y)`)", "age (y)", "sqrt(class)", "Q('class')")
    ]


def test_forced_terms_in_any_spelling():
    dataset = load("x * a + C(center) + poly(z, 2)", forced=["a:x", "center", "poly(z,2)"])
    assert dataset.layout.forced == ("x:a", "C(center)", "poly(z, 2)")
    assert load(terms=["x", "a", "x:a"], forced=["a:x"]).layout.forced == ("x:a",)


def test_a_basis_that_adds_up_to_one_is_not_aliased_with_the_intercept():
    design = columns(load("cr(x, df=4)"))
    assert np.linalg.matrix_rank(design) == design.shape[1] == 4


def test_survival_formulas():
    frame = FRAME[["z", "flag", "a", "x", "w"]]
    dataset = load_dataset(frame, family="cox", formula="Surv(z, flag) ~ . + strata(a)")
    assert dataset.columns == ["x", "w"]
    assert_array_equal(dataset.data.time, FRAME["z"])
    assert_array_equal(dataset.data.strata, FRAME["a"].map("pqr".index))


def test_new_rows():
    recipe = load("a + x", missing_values={"x": -9}).recipe
    found = recipe.apply(pd.DataFrame({"a": ["R ", "p", None], "x": [1, -9, 3]}))
    assert_array_equal(found, [[0, 1, 1], [np.nan] * 3, [np.nan] * 3])
    with pytest.raises(jaxsel.DataError, match="no level 's' in column 'a', row 0"):
        recipe.apply(pd.DataFrame({"a": ["s"], "x": [1]}))
    with pytest.raises(jaxsel.DataError, match="level '9'"):
        load("C(center + 0)").recipe.apply(pd.DataFrame({"center": [9]}))
    with pytest.raises(jaxsel.InputError, match="depends on all the rows"):
        load("I(x - x.mean())").recipe.apply(FRAME)


def test_a_long_formula():
    frame = pd.DataFrame(np.eye(3, 1001)).add_prefix("x").rename(columns={"x0": "y"})
    assert len(load(" + ".join(frame.columns[1:]), frame).layout.terms) == 1000
    for formula in (".^2", ".^30", " * ".join(frame.columns[1:40])):
        with pytest.raises(jaxsel.DataError, match="limit"):
            load(formula, frame)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("x + I(x > 0)", {}, "no columns"),
        ("x + I(a == 'z')", {}, "no columns"),
        ("1", {}, "no terms"),
        ("x + I(2)", {}, "uses no column"),
        ("x + I(z.sum())", {}, "a value for each row"),
        ("x + (1 | a)", {}, "formula"),
        ("x + ", {}, "Cannot read"),
        ("x + log(", {}, "Cannot read"),
        ("log(w)", {}, "undefined"),
        ("log(a)", {}, "Cannot evaluate log"),
        ("logg(x)", {}, "Did you mean 'log'"),
        ("log(ph.ecgo)", {}, "Did you mean 'ph.ecog'"),
        ("bs(x, df=10**7)", {}, "past the limits"),
        ("poly(center, 3)", {}, "distinct values"),
        ("I(x > 50 & z > 3)", {}, "in brackets"),
        ("ns(x, 3)", {}, "rcs"),
        ("log(y) ~ x", {}, "left of a formula"),
        ("w ~ x", {}, "another outcome"),
        ("x + log(y)", {}, "is the outcome"),
        ("rcs(a, 3)", {}, "is a factor"),
        ("factor(a, levels=c('p', 'q'))", {}, "must list each"),
        ("x + a", {"exclude": "a"}, "both excluded and in the formula"),
        ("x + a", {"forced": "z"}, "Unknown term 'z'"),
        ("x", {"terms": "x"}, "not both"),
        ("log(x)", {"splines": {"x": 3}}, "in `splines`"),
        (None, {"exclude": "a", "forced": "a:x"}, "both excluded and forced"),
        (None, {"terms": "x", "categorical": "a"}, "in no term"),
        (None, {"terms": ["a:x", "x:a"]}, "twice"),
        (None, {"terms": "a:a"}, "no powers"),
        (None, {"terms": "x", "splines": {"x": [1, 2, 2]}}, "different numbers"),
        (None, {"terms": "x", "splines": {"x": 1}}, "2 to 10"),
        (None, {"terms": "center", "splines": {"center": 3}}, "too few distinct"),
        ("x * z + w", {"at": {"w": 1}}, "no effect for 'w'"),
        ("x * z - 1", {"at": {"x": 1}}, "no effect"),
        ("x * a", {"at": {"a": "s"}}, "one of 'p'"),
        ("x * a", {"at": {"x": "old"}}, "a number"),
        ("log(x) * a", {"at": {"x": 0}}, "no value"),
    ],
)
def test_errors_name_the_cause(formula, options, message):
    with pytest.raises(jaxsel.InputError, match=message):
        load(formula, **options)
