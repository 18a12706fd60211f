"""Programs that serve many sizes give what a program for each size does."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from support import simulated

import jaxsel
from jaxsel.batch import padding, program
from jaxsel.models import Logistic


def example(family, rows=90):
    arrays = simulated(family, seed=3, replicates=1, rows=rows)
    frame = pd.DataFrame(arrays.pop("X")[0] + [2000, 0, 0, 0, 0]).add_prefix("x")
    roles = {name: name for name in ("time", "strata") if name in arrays}
    frame = frame.assign(**{name: arrays[name][0] * 1 for name in ("y", *roles)})
    return frame, {"family": family, "outcome": "y", **roles}


def with_and_without(monkeypatch, call):
    found = call()
    monkeypatch.setattr(padding, "_MOST_CELLS", 0)
    monkeypatch.setattr(padding, "_COMPILING", 0)
    return found, call()


def assert_close(first, second):
    assert_frame_equal(first, second, rtol=1e-7, atol=1e-9)


slow = pytest.mark.slow


@pytest.mark.parametrize(
    ("family", "method", "options"),
    [
        ("linear", jaxsel.Backward(criterion="bic"), {}),
        pytest.param("cox", jaxsel.ABE(), {"robust": True}, marks=slow),
        pytest.param("logistic", jaxsel.Stepwise(), {"firth": True}, marks=slow),
        pytest.param("conditional_logistic", jaxsel.Purposeful(), {}, marks=slow),
        pytest.param("cox", jaxsel.SSVS(draws=1024), {}, marks=slow),
    ],
    ids=lambda value: getattr(value, "name", None),
)
def test_padding_changes_no_statistic(monkeypatch, family, method, options):
    frame, roles = example(family)
    ours, exact = with_and_without(
        monkeypatch, lambda: jaxsel.select(frame, method=method, **roles, **options)
    )
    assert_close(ours.table, exact.table)
    assert_close(ours.steps, exact.steps)
    assert_allclose(ours.log_likelihood, exact.log_likelihood)


@pytest.mark.parametrize(
    ("family", "scheme"),
    [
        ("linear", "bootstrap"),
        ("cox", "wallisch"),
        ("poisson", "m_of_n"),
        ("conditional_logistic", "bootstrap"),
    ],
)
@pytest.mark.slow
def test_padding_changes_no_resample(monkeypatch, family, scheme):
    frame, roles = example(family)
    ours, exact = with_and_without(
        monkeypatch, lambda: jaxsel.stability(frame, resamples=30, scheme=scheme, **roles)
    )
    assert_close(ours.coef, exact.coef)
    if scheme != "m_of_n":
        assert_close(ours.performance, exact.performance)


@slow
@pytest.mark.parametrize(
    ("family", "names"),
    [
        ("cox", ["entry", "cluster", "offset"]),
        ("linear", ["weights", "sampling_weights", "cluster"]),
    ],
)
def test_padding_goes_with_every_role(monkeypatch, family, names):
    frame, roles = example(family)
    rng, rows = np.random.default_rng(0), len(frame)
    columns = {
        "entry": rng.random(rows) * frame.get("time", 0),
        "cluster": np.arange(rows) // 3,
        "offset": rng.normal(size=rows),
        "weights": rng.integers(1, 4, rows),
        "sampling_weights": rng.lognormal(size=rows),
    }
    frame = frame.assign(**{name: columns[name] for name in names})
    roles |= {name: name for name in names}
    ours, exact = with_and_without(
        monkeypatch, lambda: jaxsel.stability(frame, resamples=10, **roles)
    )
    assert_close(ours.result.table, exact.result.table)
    assert_close(ours.coef, exact.coef)
    assert_close(ours.performance, exact.performance)


def test_a_row_or_a_column_fewer_compiles_nothing():
    frame, roles = example("linear")
    jaxsel.stability(frame, resamples=2, **roles)
    jaxsel.select(frame, **roles)
    compiled = program._cached.cache_info().misses
    jaxsel.stability(frame[1:].drop(columns="x3"), resamples=2, **roles)
    jaxsel.select(frame[40:].drop(columns=["x1", "x3"]), **roles)
    assert program._cached.cache_info().misses == compiled


def grid(*methods, sizes=(40, 70), **keys):
    scenario = {"name": "s", "covariates": {"x": {"count": 3}}, "effects": {"x1": 0.5}}
    scenario |= {"sample": {"size": "$size"}, "grid": {"size": sizes}, "prediction": True}
    return jaxsel.Study(name="grid", scenarios=[scenario | keys], methods=list(methods))


@pytest.mark.parametrize(
    "keys",
    [
        {"outcome": {"distribution": "normal"}},
        {"outcome": {"distribution": "weibull", "follow_up": [0, 2]}},
        {"sample": {"design": "case_control", "cases": "$size", "controls": 30}},
        {"sample": {"design": "matched", "sets": "$size", "cases": 2, "match": {"x3": 1}}},
    ],
)
@pytest.mark.slow
def test_padding_changes_no_study(monkeypatch, keys):
    study = grid({"method": "backward", "criterion": "bic"}, **keys)
    ours, exact = with_and_without(monkeypatch, lambda: jaxsel.run(study, 20))
    for name, table in exact.tables.items():
        assert_close(ours[name], table)


@pytest.mark.slow
@pytest.mark.optimised
def test_a_grid_shares_its_search_and_a_top_up_gives_the_same_digits(monkeypatch, tmp_path):
    monkeypatch.setattr(padding, "_COMPILING", 70_000)  # so about 40 replicates are padded
    normal = {"outcome": {"distribution": "normal"}}
    jaxsel.run(grid("full", sizes=[41], **normal), 2)
    compiled = program._cached.cache_info().misses
    jaxsel.run(study := grid("full", sizes=[41, 53], **normal), 30, out=tmp_path, workers=1)
    assert program._cached.cache_info().misses == compiled
    topped_up, fresh = jaxsel.run(study, 90, out=tmp_path), jaxsel.run(study, 90, chunk_size=7)
    for name, table in fresh.tables.items():
        assert_frame_equal(topped_up[name], table, check_exact=True)


@pytest.mark.parametrize(
    "keys",
    [
        {"sample": {"size": 300}},
        {"sample": {"design": "case_control", "cases": 40, "controls": 270}},
        pytest.param(
            {"sample": {"size": 700}, "outcome": {"distribution": "weibull", "entry": [0, 1]}},
            marks=slow,
        ),
    ],
)
def test_one_simulator_draws_the_data_of_each_shape(monkeypatch, keys):
    covariates = {"x": {"count": "$p"}, "g": {"distribution": "categorical"}}
    covariates["g"]["probabilities"] = [0.5, 0.3, 0.2]
    keys = keys | {
        "covariates": covariates,
        "grid": {"p": [3, 11]},
        "effects": {"x2": 1, "g[1]": 1},
    }
    keys["correlations"] = [{"between": ["x", "g"], "ar1": 0.5}]
    study = grid("full", **keys)
    study.replicate(0, 5)
    compiled = program._cached.cache_info().misses
    shared = study.replicate(1, 5)
    assert program._cached.cache_info().misses == compiled
    monkeypatch.setattr(padding, "_COMPILING", 0)
    assert_frame_equal(shared, study.replicate(1, 5), rtol=1e-13, atol=1e-14)


@slow
def test_one_simulator_resamples_a_file_at_each_size(monkeypatch):
    scenario = {"name": "s", "data": {"file": example("linear")[0]}, "effects": {"x1": 1}}
    study = jaxsel.Study(name="s", scenarios=[scenario | {"grid": {"n": [300]}}], methods=["full"])
    assert_frame_equal(*with_and_without(monkeypatch, lambda: study.replicate(0, 2)), rtol=1e-13)


@slow
def test_padded_columns_change_no_study(monkeypatch):
    keys = {"covariates": {"x": {"count": "$p"}}, "grid": {"p": [6]}, "sample": {"size": 80}}
    study = grid("stepwise", "ssvs", outcome={"distribution": "normal"}, **keys)
    ours, exact = with_and_without(monkeypatch, lambda: jaxsel.run(study, 10))
    for name, table in exact.tables.items():
        assert_close(ours[name], table)


@slow
def test_padding_changes_no_calibration(monkeypatch):
    frame, roles = example("conditional_logistic", rows=99)
    ours, exact = with_and_without(
        monkeypatch, lambda: jaxsel.calibrate(frame, methods=jaxsel.Backward(0.3), **roles)
    )
    assert_close(ours.terms, exact.terms)


@pytest.mark.slow
def test_a_users_code_sees_no_padding():
    shapes = set()

    def look(rng, data):
        shapes.add((len(data.y), data.weights is None))
        return np.ones(data.x.shape[1])

    class Watched(Logistic):
        def prepare(self, design, data):
            shapes.add((len(data.y), data.weights is None))
            return design, data

    frame, roles = example("logistic", rows=70)
    jaxsel.fit(frame, **roles | {"family": Watched()})
    jaxsel.run(grid("full", jaxsel.PythonSelector(look), sizes=[70], prediction=False), 2)
    assert shapes == {(70, True)}
