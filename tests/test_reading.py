"""Files as people save and type them: the same data as the clean file, or a clear error."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import jaxsel
from jaxsel.data.dataset import load_dataset

AGE = [61.5, 47.25, 55.0, 70.5, 38.75, 66.0, 52.5, 59.0]
SMOKER = ["yes", "no", "no", "yes", "no", "yes", "yes", "no"]
CASE = [1, 0, 0, 1, 1, 0, 1, 0]
FRAME = pd.DataFrame({"age": AGE, "smoker": SMOKER, "case": CASE})
CLEAN = FRAME.to_csv(index=False, lineterminator="\n")


def load(tmp_path, text, **options):
    path = tmp_path / "data.csv"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_dataset(path, **{"outcome": "case"} | options)


def assert_clean(dataset):
    assert [name.lower() for name in dataset.layout.columns] == ["age", "smoker[yes]"]
    assert_array_equal(dataset.data.x, np.column_stack([AGE, np.array(SMOKER) == "yes"]))
    assert_array_equal(dataset.data.y, CASE)


@given(
    sep=st.sampled_from(",;\t|"),
    comma=st.booleans(),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
    mark=st.sampled_from(["", "\ufeff"]),
    cell=st.sampled_from(["{}", " {} ", '"{}"', "{} "]),
    blank=st.lists(st.integers(0, 9), max_size=3),
    full_width=st.booleans(),
)
def test_dialects(tmp_path, sep, comma, end, mark, cell, blank, full_width):
    rows = [line.split(",") for line in CLEAN.splitlines()]
    if comma and (sep != "," or '"' in cell):
        rows = [[value.replace(".", ",") for value in row] for row in rows]
    lines = [sep.join(map(cell.format, row)) for row in rows]
    for position in blank:
        lines.insert(position, 2 * sep * full_width)
    assert_clean(load(tmp_path, mark + end.join(lines) + end))


@pytest.mark.parametrize("spelling", ["Yes", "yes ", "yes.", "\uff59\uff45\uff53", "yes\u200b"])
def test_spellings_of_a_level(tmp_path, spelling):
    assert_clean(load(tmp_path, CLEAN.replace("yes", spelling, 1)))


def test_a_mistyped_level_is_pointed_out(tmp_path):
    assert "'yse'" in load(tmp_path, CLEAN.replace("yes", "yse", 1)).notices[0].message


@pytest.mark.parametrize("missing", [".", "", "NA", " . "])
def test_missing_values(tmp_path, missing):
    dataset = load(tmp_path, CLEAN + f"{missing},yes,1\n50,{missing},0\n")
    assert_clean(dataset)
    assert dataset.dropped.to_dict() == {10: "missing age", 11: "missing smoker"}


def test_options_settle_what_is_ambiguous(tmp_path):
    titled = "Stroke study, 2020\n\n" + CLEAN
    with pytest.raises(jaxsel.DataError, match="--skip-rows"):
        load(tmp_path, titled)
    assert_clean(load(tmp_path, titled, skip_rows=1))
    with pytest.raises(jaxsel.DataError, match="--encoding"):
        load(tmp_path, CLEAN.encode("utf-16"))
    assert_clean(load(tmp_path, CLEAN.encode("utf-16"), encoding="utf-16"))
    grouped = "dose;case\n1,250;1\n2,500;0\n1,750;1\n"
    with pytest.raises(jaxsel.DataError, match="--decimal"):
        load(tmp_path, grouped)
    assert list(load(tmp_path, grouped, decimal=",").data.x[:, 0]) == [1.25, 2.5, 1.75]
    assert list(load(tmp_path, grouped, decimal=".").data.x[:, 0]) == [1250, 2500, 1750]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (CLEAN.replace("55.0", "<0.5"), {}, r"'<0.5' in column 'age', line 4"),
        (CLEAN.replace("55.0", "n.d."), {}, r"'n.d.' in column 'age', line 4"),
        (CLEAN.replace("55.0", "inf"), {}, "infinite.*line 4"),
        (CLEAN.replace("55.0", "55,0"), {}, "separat"),
        (CLEAN.replace("smoker", "age"), {}, "More than one column is named 'age'"),
        (CLEAN, {"terms": ["smokr"]}, "Did you mean 'smoker'"),
        (CLEAN, {"terms": ["case"]}, "is the outcome"),
        (CLEAN, {"outcome": "smoker"}, "--event"),
        (CLEAN, {"outcome": "age"}, "two values"),
        (CLEAN, {"categorical": {"smoker": "never"}}, "does not occur"),
        (CLEAN.replace("55.0", "-5"), {"family": "cox", "time": "age"}, "negative.*line 4"),
        (CLEAN + "Total,,4\n", {}, "'Total' row"),
        ("age,case\n", {}, "no rows"),
        ("", {}, "no rows"),
        ("who,case\n" + "".join(f"P{j},{j % 2}\n" for j in range(40)), {}, "'who'"),
        ("id,case\n" + "".join(f"{j},{j % 2}\n" for j in range(40)), {}, "'id'.*identifier"),
    ],
)
def test_errors_name_the_cause(tmp_path, text, options, message):
    with pytest.raises(jaxsel.DataError, match=message):
        load(tmp_path, text, **options)


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "dta", "sav", "xpt"])
def test_other_formats(tmp_path, suffix):
    path = tmp_path / f"data.{suffix}"
    coded = FRAME.assign(smoker=1.0 + (FRAME["smoker"] == "yes"))
    labels = {"variable_value_labels": {"smoker": {1: "no", 2: "yes"}}}
    {
        "xlsx": lambda: FRAME.to_excel(path, index=False),
        "parquet": lambda: FRAME.to_parquet(path),
        "dta": lambda: pyreadstat.write_dta(coded, str(path), **labels),
        "sav": lambda: pyreadstat.write_sav(coded, str(path), **labels),
        "xpt": lambda: pyreadstat.write_xport(FRAME, str(path)),
    }[suffix]()
    assert_clean(load_dataset(path, outcome="case"))
    path.write_bytes(b"damaged")
    with pytest.raises(jaxsel.DataError, match="Cannot read"):
        load_dataset(path, outcome="case")


def test_nullable_and_categorical_types():
    frame = FRAME.astype({"age": "Float64", "smoker": "category", "case": "boolean"})
    frame.loc[8] = [pd.NA, "no", True]
    assert_clean(load_dataset(frame, outcome="case"))


def test_a_formula_gives_the_design_of_its_terms():
    by_formula = load_dataset(FRAME, formula="case ~ age * smoker + log(age)")
    by_terms = load_dataset(FRAME, outcome="case", terms=["age", "smoker", "age:smoker"])
    assert by_formula.layout.columns[:3] == by_terms.layout.columns
    assert_allclose(by_formula.data.x, np.column_stack([by_terms.data.x, np.log(AGE)]))
    for dataset in (by_formula, by_terms):
        assert list(dataset.layout.arrays.parts[2, :3]) == [True, True, False]


def test_a_spline_is_one_term_and_spans_the_natural_cubics():
    from scipy.interpolate import CubicSpline

    x = np.linspace(0, 10, 101)
    frame = pd.DataFrame({"x": x, "y": x})
    dataset = load_dataset(frame, outcome="y", family="linear", splines={"x": 3})
    assert dataset.layout.terms == {"x": (0, 1, 2)}
    curve = CubicSpline([0.5, 3.5, 6.5, 9.5], [1, -2, 3, 0], bc_type="natural")
    inside = x.clip(0.5, 9.5)
    values = curve(inside) + curve(inside, 1) * (x - inside)
    assert np.linalg.lstsq(np.column_stack([x**0, dataset.data.x]), values)[1] < 1e-18
