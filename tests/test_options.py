"""Each option is declared once, and reaches the calls, the command line and study files."""

import inspect
import subprocess
import sys

import pytest

import jaxsel
from jaxsel.cli.data import DataOptions
from jaxsel.options import AnalysisOptions, BatchOptions, declared
from jaxsel.study.schema import AnalysisKeys, DataKeys, parse

CALLS = dict.fromkeys(("fit", "select", "stability", "calibrate", "compare"), AnalysisOptions)
CALLS |= dict.fromkeys(("fit_batch", "select_batch"), BatchOptions)


@pytest.mark.parametrize("name", CALLS)
def test_help_shows_every_option(name):
    call = getattr(jaxsel, name)
    parameters = inspect.signature(call).parameters
    assert parameters["family"].default == "logistic"
    assert "options" not in parameters
    for option in declared(CALLS[name]):
        assert option in parameters
        assert f"\n{option}\n" in call.__doc__


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outcom": "y"}, r"fit\(\): Unknown option 'outcom'. Did you mean 'outcome'"),
        ({"firth": "no"}, "True or False"),
        ({"ties": "effron"}, "Did you mean 'efron'"),
        ({"skip_rows": "2"}, "whole number"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(jaxsel.InputError, match=message):
        jaxsel.fit(jaxsel.example_path(), **options)


def test_the_command_line_has_every_option():
    assert set(inspect.signature(DataOptions).parameters) == {"file", *declared(AnalysisOptions)}
    typed = {"terms": ["age,bmi"], "categorical": ["smoking=never"], "splines": ["age,bmi=2:3:4"]}
    _, options = DataOptions("example", **typed).read()
    assert options["terms"] == ["age", "bmi"]
    assert options["categorical"] == {"smoking": "never"}
    assert options["splines"] == {"age": 3, "bmi": [2, 3, 4]}


def test_study_files_take_the_options_but_no_code():
    assert parse(AnalysisKeys, {"centre_products": False}).family is None
    assert parse(DataKeys, {"file": "a.csv", "splines": {"x": [1, 2, 3]}}).skip_rows == 0
    with pytest.raises(jaxsel.StudyError, match="Unknown key 'formula'"):
        parse(DataKeys, {"file": "a.csv", "formula": "y ~ x"})


def test_the_declarations_load_neither_jax_nor_pandas():
    code = "import sys, jaxsel.options; assert not {'jax', 'pandas'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
