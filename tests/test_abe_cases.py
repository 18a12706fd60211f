"""Augmented backward elimination against R's abe and step."""

import math

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from support import cases, data_file, reference

import jaxsel

TOLERANCE = reference("abe")["tolerance"]


def arguments(case):
    options, outcome = case["options"], case["outcome"]
    frame, terms = pd.read_csv(data_file(case["data"], "abe")), case["terms"]
    categorical = {name: levels[0] for name, levels in case["categorical"].items()}
    if options.get("categorical_handling") == "per_dummy":
        for name, levels in case["categorical"].items():
            indicators = {f"{name}[{level}]": frame[name] == level for level in levels[1:]}
            frame = frame.assign(**indicators)
            terms = [new for old in terms for new in (indicators if old == name else [old])]
        categorical = {}
    method = jaxsel.ABE(
        **({} if options["alpha"] is None else {"alpha": options["alpha"]}),
        tau=math.inf if options["tau"] is None else options["tau"],
        **{name: options[name] for name in ("criterion", "test", "change", "active_only")},
    )
    return frame, {
        "family": case["family"],
        "outcome": outcome.get("y") or outcome["event"],
        "time": outcome.get("time"),
        "ties": options.get("ties"),
        "terms": terms,
        "categorical": categorical,
        "forced": options["passive_only"],
        "method": method,
    }


def assert_model(table, expected):
    table = table.rename({"(Intercept)": "(intercept)"})
    assert set(table.index) == set(expected["coef"])
    for name, se in expected["se"].items():
        margin = TOLERANCE["coef_in_se_units"] * se
        assert table["coef"][name] == approx(expected["coef"][name], abs=margin)
        assert table["se"][name] == approx(se, rel=TOLERANCE["se_relative"])


@cases("abe", quick=("linear_01_r", "logistic_01_wald", "cox_01_wald"))
def test_selection(case):
    frame, options = arguments(case)
    result, expected = jaxsel.select(frame, **options), case["expected"]
    steps = result.steps
    assert set(result.selected) == set(expected["selected"])
    assert list(steps["term"][steps["action"] == "remove"]) == expected["dropped"]
    assert_model(result.table, expected["final"])
    assert_model(result.full, expected["full"])
    assert result.log_likelihood == approx(expected["final"]["loglik"], abs=1e-6)

    price = {"aic": 2, "bic": math.log(case["n"])}.get(case["options"]["criterion"])
    margin = TOLERANCE["step_values_absolute"]
    for number, step in enumerate(expected.get("steps", ()), 1):
        ours = steps[steps["step"] == number].set_index("term")
        assert list(ours.index) == step["candidates"][: len(ours)]
        assert set(ours.index) >= set(step["max_change"])
        for term, row in ours.iterrows():
            score = row["p"] if price is None else row["statistic"] - price * row["df"]
            assert score == approx(step["scores"][term], abs=margin)
            assert row["action"] == ("remove" if term == step["dropped"] else "keep_confounder")
            if term in step["max_change"] and case["options"]["tau"] is not None:
                assert row["change"] == approx(step["max_change"][term], abs=margin)


@pytest.mark.parametrize("given", reference("abe")["resampling"], ids=lambda c: c["base_case"])
@pytest.mark.slow
def test_resampling(given):
    case = next(c for c in reference("abe")["cases"] if c["id"] == given["base_case"])
    frame, options = arguments(case)
    result = jaxsel.stability(
        frame,
        scheme="wallisch",
        rows=(given["subsample_rows"], given["bootstrap_rows"]),
        pair_test_level=given["pair_test_level"],
        **options,
    )
    expected = given["expected"]
    columns = [name.replace("(intercept)", "(Intercept)") for name in expected["columns"]]
    np.testing.assert_allclose(result.coef[columns], expected["bootstrap_coef"], atol=1e-5)
    names = {"q025": "lower", "q975": "upper"}
    for name in ("median", "q025", "q975", "mean", "sd", "rmsd_ratio", "relative_conditional_bias"):
        found = result.table.loc[columns, names.get(name, name)]
        np.testing.assert_allclose(found, np.array(expected[name], float), rtol=1e-5, atol=1e-6)
    for column, share in zip(columns, expected["inclusion_subsample"], strict=True):
        assert result.inclusion.get(column, 1.0) == approx(share)
    pairs = {frozenset(row[:2]): row for row in result.pairs.itertuples(index=False)}
    for first, second, share, flag in expected["pairs_subsample"]:
        row = pairs[frozenset((first, second))]
        assert (row.frequency, row.flag) == (approx(share), flag)
    counts = dict(zip(map(frozenset, result.models["terms"]), result.models["count"], strict=True))
    for terms, count in expected["model_counts_subsample"]:
        assert counts[frozenset(terms)] == count


def by_id(name):
    return arguments(next(c for c in reference("abe")["cases"] if c["id"] == name))


@pytest.mark.parametrize(
    ("name", "robust_se", "percent", "size"),
    [
        ("urine_paper_be", 0.346, [93, 73, 61, 34, 36, 32, 32], 6.6),
        ("urine_paper_abe", 0.340, [95, 76, 67, 49, 46, 41, 40], 7.1),
    ],
)
@pytest.mark.slow
@pytest.mark.optimised
def test_urine_osmolarity(name, robust_se, percent, size):
    frame, options = by_id(name)
    result = jaxsel.stability(frame, resamples=4000, **options)
    terms = ["pkd", "bblock", "diur", "acei", "age10", "gender", "map"]
    np.testing.assert_allclose(100 * result.inclusion[terms], percent, atol=4)
    assert result.table["sd"]["log2Uosm"] == approx(0.40, abs=0.025)
    assert result.sizes @ result.sizes.index == approx(size, abs=0.12)
    robust = jaxsel.select(frame, robust=True, **options)
    assert robust.table["se"]["log2Uosm"] == approx(robust_se, abs=5e-4)
    if name == "urine_paper_abe":
        veto = robust.steps.iloc[-1]
        assert (veto["term"], veto["protected"]) == ("acei", "log2Prot")
        assert (veto["p"], math.exp(veto["change"])) == approx((0.344, 1.0555), abs=5e-4)


def test_body_fat():
    frame, options = by_id("bodyfat_step")
    result = jaxsel.stability(frame, resamples=4000, **options)
    terms = ["wrist", "age", "neck", "forearm", "chest", "thigh", "biceps", "hip", "ankle", "knee"]
    assert set(result.result.selected) == {"abdomen", "height_cm", *terms[:5]}
    percent = [97.6, 84.6, 62.9, 54.0, 50.9, 47.9, 43.1, 41.4, 33.5, 17.8]
    ratios = [1.07, 1.14, 1.24, 1.14, 1.14, 1.13, 1.15, 1.08, 1.11, 0.78]
    np.testing.assert_allclose(100 * result.inclusion[terms], percent, atol=5.5)
    np.testing.assert_allclose(result.table["rmsd_ratio"][terms], ratios, atol=0.09)
    assert result.models["frequency"].iloc[0] == approx(0.032, abs=0.015)
    assert result.models["cumulative"].iloc[19] == approx(0.295, abs=0.05)
