"""A saved model predicts the same, holds no rows, and runs nothing from its file."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import REFERENCE, command, reference

import jaxsel
from jaxsel.analysis.prediction import FittedModel
from jaxsel.data.dataset import load_dataset

FOLDER, FORMAT_1 = REFERENCE / "publishing", REFERENCE / "model-format-1.json"
OLD, NEW = (pd.read_csv(FOLDER / f"{name}.csv") for name in ("development", "validation"))
(CASE,) = [case for case in reference("publishing")["cases"] if case["id"] == "efron strata none"]


def unfitted(formula, frame=OLD, **options):
    """Any coefficients will do for a round trip, and these need no compiling."""
    dataset = load_dataset(frame, outcome="ill", formula=formula, **options)
    coef = np.random.default_rng(0).normal(size=len(dataset.columns))
    return FittedModel.of(dataset, coef, None, "full"), coef[0] + dataset.data.x @ coef[1:]


def edited(tmp_path, model, change):
    model.save(path := tmp_path / "model.json")
    change(values := json.loads(path.read_text()))
    path.write_text(json.dumps(values))
    return path


@pytest.mark.parametrize(
    "formula",
    [
        "rcs(age, 4) * stage + log(marker, 2)",
        "poly(age, 3) + scale(marker):site + center(years)",
        "bs(age, df=5) + cr(marker, df=3) + cc(years, df=3)",
        "C(stage, contr.sum) * factor(copies) + relevel(site, ref='south')",
        "I((age > 50) & (stage == 'b')) + ifelse(treated > 0, -years, 2 / years) + I(age^2)",
        "np.tanh(years) + pmin(age, 70) + I(age^-1)",
        "factor(floor(years)) + scale(site == 'north')",
    ],
)
def test_a_loaded_model_gives_the_same_columns(formula, tmp_path):
    model, expected = unfitted(formula)
    model.save(tmp_path / "model.json")
    loaded = jaxsel.load_model(tmp_path / "model.json")
    assert_allclose(loaded.predict(OLD[:7], linear=True), expected[:7], rtol=1e-12)


def test_missing_codes_and_booleans_are_read_as_before(tmp_path):
    frame = OLD.assign(flag=OLD.treated > 0, age=OLD.age.mask(OLD.index == 0, -9))
    model, expected = unfitted("age + flag", frame, missing_values=[-9])
    model.save(tmp_path / "model.json")
    found = jaxsel.load_model(tmp_path / "model.json").predict(frame, linear=True)
    assert_allclose(found, [np.nan, *expected])


def test_the_file_does_not_grow_with_the_rows(tmp_path):
    for name, frame in {"few": OLD, "many": pd.concat([OLD] * 4)}.items():
        unfitted("age * stage + site", frame)[0].save(tmp_path / name)
    assert (tmp_path / "few").stat().st_size == (tmp_path / "many").stat().st_size < 3000


def test_format_1_still_gives_the_risks_of_r():
    model = jaxsel.load_model(FORMAT_1)
    assert_allclose(model.predict(NEW[:6], time=5), CASE["risk_5"], rtol=1e-6)
    with pytest.raises(jaxsel.DataError, match="no level 'east'"):
        model.predict(NEW.assign(site="east"), time=5)


@pytest.mark.parametrize(
    "code",
    [
        "open('ran', 'w')",
        "np.save('ran', _c0_)",
        "_c0_.to_csv('ran')",
        "[_c0_ for _ in 'a'][0]",
        "(lambda: _c0_)()",
        "scale(_c0_, _context=1)",
        "log(**{'x': _c0_})",
        "_c1_",
        "log(",
    ],
)
def test_code_in_a_file_is_refused(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def change(values):
        values["recipe"]["parts"]["log(age)"]["expression"] = code

    with pytest.raises(jaxsel.InputError, match="Cannot load the model"):
        jaxsel.load_model(edited(tmp_path, unfitted("log(age)")[0], change))
    assert [path.name for path in tmp_path.iterdir()] == ["model.json"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda values: values.update(format=2), "format 2"),
        (lambda values: values.pop("kind"), "not a saved model"),
        (lambda values: values.update(family="cox"), "baseline"),
        (lambda values: values.update(intercept=float("nan")), "intercept"),
        (lambda values: values["roles"].update(formula="exit()"), "Unknown role"),
        (lambda values: values["coefficients"].popitem(), "do not match"),
        (lambda values: values["recipe"]["inputs"].pop(), "Cannot load"),
        (lambda values: values["recipe"]["parts"].pop("age"), "parts of age"),
    ],
)
def test_a_damaged_file_is_refused(change, cause, tmp_path):
    with pytest.raises(jaxsel.InputError, match=cause):
        jaxsel.load_model(edited(tmp_path, unfitted("age + stage")[0], change))


@pytest.mark.parametrize(
    ("formula", "cause"),
    [("I(age - age.mean())", "depends on all the rows"), ("I(age.clip(50))", "as a column")],
)
def test_what_could_not_be_loaded_is_not_saved(formula, cause, tmp_path):
    with pytest.raises(jaxsel.InputError, match=cause):
        unfitted(formula)[0].save(tmp_path / "model.json")
    assert not list(tmp_path.iterdir())


def test_the_command_line_predicts_and_keeps_its_inputs(tmp_path):
    model, rows = shutil.copy(FORMAT_1, tmp_path), tmp_path / "rows.csv"
    NEW[:6].assign(id=["007", "=1+1", *"cdef"]).to_csv(rows, index=False)
    lines = command("predict", model, rows, "--time", "5,12", "--keep", "id").stdout.splitlines()
    assert [line.split(",")[0] for line in lines[:3]] == ["id", "007", "'=1+1"]
    assert_allclose([float(line.split(",")[2]) for line in lines[1:]], CASE["risk_12"], rtol=1e-6)
    done = command("predict", model, rows, "--time", "5", "--csv", model, check=False)
    assert "is the input file" in done.stderr
    with pytest.raises(jaxsel.InputError, match="is the input file"):
        unfitted("age", rows)[0].save(rows)
