"""Stability, calibration and comparison on a user's data, and how results show themselves."""

import io
import json
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from pytest import approx
from sklearn.metrics import roc_auc_score
from support import command, part, simulated

import jaxsel
from jaxsel.cli import main

NAMES = ["<script>x</script>", "=1+1", "$a^$", "_b\x1b[31m", "age, years"]


def frame_of(family, rows=120):
    one = part(simulated(family, seed=11, rows=rows), 0)
    extra = {name: one[name] for name in ("y", "time", "strata") if name in one}
    return pd.DataFrame(one["X"], columns=NAMES).assign(**extra)


FRAME = frame_of("logistic")


@pytest.mark.slow
def test_optimism_by_hand():
    rows = np.random.default_rng(0).integers(120, size=(20, 120))
    result = jaxsel.stability(FRAME, outcome="y", method=jaxsel.Backward(1.0), rows=rows)
    x, y = sm.add_constant(FRAME[NAMES].to_numpy()), 1.0 * FRAME["y"].to_numpy()
    fits = np.array([sm.Logit(y[r], x[r]).fit(disp=False).params for r in rows])
    gaps = [
        roc_auc_score(y[r], x[r] @ b) - roc_auc_score(y, x @ b)
        for r, b in zip(rows, fits, strict=True)
    ]
    apparent = roc_auc_score(y, sm.Logit(y, x).fit(disp=False).fittedvalues)
    assert result.performance["corrected"]["concordance"] == approx(apparent - np.mean(gaps))
    assert_allclose(result.table["sd"], fits.std(axis=0, ddof=1), rtol=1e-6)


@pytest.mark.slow
def test_matched_sets_are_resampled_whole():
    frame, sets = (
        frame_of("conditional_logistic"),
        np.random.default_rng(0).integers(40, size=(2, 40)),
    )
    roles = {"family": "conditional_logistic", "outcome": "y", "strata": "strata"}
    result = jaxsel.stability(frame, method=jaxsel.Full(), rows=sets, **roles)
    drawn = frame.iloc[(3 * sets[0][:, None] + np.arange(3)).ravel()]
    model = sm.ConditionalLogit(1 * drawn["y"], drawn[NAMES], groups=np.arange(120) // 3)
    assert_allclose(result.coef.iloc[0], model.fit(method="newton").params, rtol=1e-6)


@pytest.mark.slow
def test_failed_resamples_are_counted_and_left_out():
    frame = FRAME.copy()
    carriers = [*np.flatnonzero(frame["y"])[:12], np.flatnonzero(~frame["y"])[0]]
    frame[NAMES[4]] = 1.0 * frame.index.isin(carriers)
    rows = np.random.default_rng(0).integers(120, size=(50, 120))
    separated = int((rows != carriers[-1]).all(axis=1).sum())
    result = jaxsel.stability(frame, outcome="y", rows=rows)
    assert result.failures.values.tolist() == [["bootstrap", "separation", separated, False]]
    assert (result.table["resamples"] == 50 - separated).all()


@pytest.mark.parametrize("scheme", ["subsample", "m_of_n"])
@pytest.mark.slow
def test_smaller_resamples_have_the_spread_of_their_size(scheme):
    frame = frame_of("linear", rows=600)
    options = {"family": "linear", "outcome": "y", "method": jaxsel.Full(), "fraction": 0.25}
    table = jaxsel.stability(frame, scheme=scheme, **options).table
    expected = np.sqrt(3 if scheme == "subsample" else 4)
    assert (table["sd"] / table["se"]).mean() == approx(expected, rel=0.08)


@pytest.mark.parametrize("scheme", ["permutation", "coin_flip"])
@pytest.mark.slow
def test_calibration_finds_the_nominal_level(scheme):
    methods = [jaxsel.ConfidenceInterval(0.9), jaxsel.ConfidenceInterval(0.5)]
    options = {"outcome": "y", "forced": NAMES[:1], "replicates": 2000}
    result = jaxsel.calibrate(FRAME, methods=methods, scheme=scheme, **options)
    assert list(result.table["mean"]) == approx([10, 50], abs=2.5)
    assert set(result.terms["term"]) == set(NAMES[1:])
    assert result.table["max"][0] == result.terms["percent"][:4].max()
    assert "false_positives" in result.figures()


def test_names_stay_text_everywhere(tmp_path):
    options = {"method": jaxsel.ABE(), "alpha": [0.05, 0.2], "tau": [0.05, 0.1], "resamples": 50}
    result = jaxsel.stability(FRAME, outcome="y", **options)
    assert len(result.grid) == 4
    assert result.at(alpha=0.05, tau=0.1).inclusion.sum() < result.inclusion.sum()
    result.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    for html in (page, result._repr_html_()):
        assert "<script" not in html
        assert "&lt;script&gt;" in html
    assert page.count('src="data:image/png') == 8
    assert "http" not in page.replace("http-equiv", "").split("<h2>Figures")[0]
    assert "\x1b" not in str(result)
    assert list(json.loads(json.dumps(result.to_dict(), allow_nan=False))["inclusion"]) == NAMES


@pytest.fixture
def path(tmp_path):
    FRAME.to_csv(tmp_path / "data.csv", index=False)
    return tmp_path / "data.csv"


def test_the_command_gives_what_python_does(path):
    line = ["select", path, "--outcome=y", "--method=abe", "--forced=age, years", "--json"]
    expected = jaxsel.select(FRAME, outcome="y", method=jaxsel.ABE(), forced=NAMES[4:])
    for _ in ("compiling", "from the cache"):
        found = json.loads(command(*line, "--csv", path.with_name("out.csv")).stdout)
        assert found["selected"] == expected.selected
        assert [row["coef"] for row in found["table"]] == approx(list(expected.table["coef"]))
    assert list(Path(os.environ["JAXSEL_CACHE_DIR"]).glob("programs/*.program"))
    assert "'=1+1" in list(pd.read_csv(path.with_name("out.csv"))["column"])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("select {} --outcome yy", "Did you mean 'y'"),
        ("select {}", "Name the outcome"),
        ("select {}x --outcome y", "no file"),
        ("select {} --outcome y --report {}", "is the input file"),
        ("fit {} --outcome y --csv {}", "is the input file"),
        ("select {} --outcome y --method backwards", "Did you mean 'backward'"),
        ("select {} --outcome y --alpha five", "needs a number"),
        ("select {} --outcome y --method forward --tau 0.1", "not a setting"),
        ("stability {} --outcome y --resamples 0", "whole number"),
        ("run swartz2080", "Did you mean 'swartz2008'"),
        ("run {}", "TOML"),
        ("report {}.folder", "holds no study"),
        ("new {}", "exists already"),
    ],
)
def test_bad_commands_end_with_a_message(path, monkeypatch, line, message):
    before = path.read_bytes()
    monkeypatch.setattr(
        sys, "argv", ["jaxsel", *(w.replace("{}", str(path)) for w in line.split())]
    )
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO()))
    monkeypatch.setattr(sys, "stderr", io.TextIOWrapper(io.BytesIO()))
    monkeypatch.setattr("jaxsel.batch.cache.keep_programs", lambda: None)
    with pytest.raises(SystemExit, match=f"^Error: .*{message}"):
        main()
    assert path.read_bytes() == before


def test_compare_takes_the_fitted_model_as_the_truth():
    frame, true = frame_of("linear"), NAMES[:2]
    options = {"family": "linear", "outcome": "y", "true_terms": true, "replicates": 2000}
    result = jaxsel.compare(frame, methods=[jaxsel.Full()], **options)
    fit = sm.OLS(frame["y"], sm.add_constant(frame[true])).fit()
    means = result.estimates.query("statistic == 'mean'").set_index("term")
    assert (abs(means["value"] - fit.params.reindex(NAMES).fillna(0)) < 4 * means["mcse"]).all()
    error = result.summary.set_index("statistic")["value"]["prediction_mse"]
    assert error == approx(fit.scale * (1 + 6 / 114), rel=0.02)
