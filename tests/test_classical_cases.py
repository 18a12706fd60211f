"""Fits and searches against SAS listings and R, and files that each hold a known trap."""

import math

import pandas as pd
import pytest
from pytest import approx
from support import cases, data_file, roles

import jaxsel


def analyse(frame, case):
    options = case["options"]
    levels = {k: v for k, v in options.items() if k.startswith(("alpha", "max_"))}
    if case["method"] == "fit":
        return jaxsel.fit(frame, **roles(case))
    if case["method"] in ("backward", "forward"):
        levels = {"alpha": levels.popitem()[1]}
    method = jaxsel.selection.METHODS[case["method"]](**levels)
    return jaxsel.select(frame, method=method, **roles(case))


def assert_steps(steps, expected):
    assert list(zip(steps["action"], steps["term"], strict=True)) == [
        (step["action"], step["term"]) for step in expected
    ]
    for row, step in zip(steps.itertuples(), expected, strict=True):
        assert (row.statistic, row.df, row.p) == approx((step["statistic"], step["df"], step["p"]))
        if "max_change" in step:
            assert row.change == approx(step["max_change"])


def assert_model(result, expected):
    assert result.n_used == expected["n_used"]
    table = result.table.dropna(subset="coef")
    assert table["coef"].to_dict() == approx(expected["coef"], rel=1e-6, abs=0)
    assert table["se"].to_dict() == approx(expected["se"], rel=1e-6, abs=0)
    assert_steps(result.steps, expected.get("steps", []))
    if "selected" in expected:
        assert result.selected == expected["selected"]


@cases("sas")
def test_worked_example(case):
    path, expected = data_file(case["data"]), case["computed"]
    if case.get("needs_sas_separation_rule"):
        with pytest.raises(jaxsel.DataError, match="Firth") as caught:
            analyse(path, case)
        marked = [bool(step.get("separated_after")) for step in expected["steps"]]
        reached = 0 if case["method"] == "backward" else marked.index(True) + 1
        assert caught.value.cause == "separation"
        assert_steps(caught.value.steps, expected["steps"][:reached])
        return
    result = analyse(path, case)
    assert_model(result, expected)
    assert result.stop == expected.get("stop")
    n = result.n_used
    deviance = expected.get("minus2loglik") or n * (math.log(2 * math.pi * expected["rss"] / n) + 1)
    assert -2 * result.log_likelihood == approx(deviance)
    if "screen_p" in expected:
        found = result.screening.set_index("term")["p"].to_dict()
        assert found == approx(expected["screen_p"], rel=1e-5, abs=0)
    published = case.get("published") or {}
    for name in {"coef", "se"} & set(published):
        limits = published["tolerance"]
        for column, value in published[name].items():
            if value is not None:
                margin = limits["abs"] + limits["rel"] * abs(value)
                assert result.table[name][column] == approx(value, abs=margin)


@cases("pitfalls")
@pytest.mark.slow
def test_pitfall(case):
    source, expected = data_file(case["data"], "pitfalls"), case["expected"]
    if "resample_rows" in case:
        source = pd.read_csv(source, dtype=dict.fromkeys(case["categorical"], "category"))
        source = source.iloc[case["resample_rows"]]
    if expected["result"] == "refuse":
        with pytest.raises(jaxsel.DataError) as caught:
            analyse(source, case)
        assert (caught.value.cause, caught.value.columns) == (
            expected["cause"],
            expected["columns"],
        )
        return
    result = analyse(source, case)
    assert_model(result, expected)
    assert (result.n_rows, result.n_events) == (expected["n_rows"], expected.get("n_events"))
    notices = {notice.kind: list(notice.columns) for notice in result.notices}
    for notice in expected.get("notices", ()):
        assert notice["kind"] in notices
        if "columns" in notice:
            assert notices[notice["kind"]] == notice["columns"]
    for term, test in expected.get("term_tests", {}).items():
        for name in ("statistic", "df", "p"):
            assert result.term_tests[name][term] == approx(test[name], rel=1e-6, abs=0)
