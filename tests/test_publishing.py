"""Effects, baseline hazards, predictions and validation, against R (reference/publishing)."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support import REFERENCE, reference

import jaxsel
from jaxsel.analysis.kaplan_meier import KaplanMeier

R = reference("publishing")
OLD, NEW = (
    pd.read_csv(REFERENCE / "publishing" / f"{n}.csv") for n in ("development", "validation")
)
TERMS = ["age", "treated", "stage"]
COX = {"family": "cox", "outcome": "died", "time": "time"}
CURVED = COX | {
    "formula": "rcs(age, c(45, 55, 65, 75)) + treated * stage + marker",
}
QUICK = ("efron none", "efron strata entry sampling_weights")
slow = pytest.mark.slow


@pytest.fixture(scope="module")
def cox():
    return jaxsel.fit(OLD, terms=TERMS, **COX)


@pytest.fixture(scope="module")
def logistic():
    return jaxsel.fit(OLD, outcome="ill", terms=TERMS)


def _cox_case(case):
    return pytest.param(case, id=case["id"], marks=() if case["id"] in QUICK else slow)


@pytest.mark.parametrize("case", list(map(_cox_case, R["cases"])))
def test_hazards_risks_and_their_test_match_r(case):
    roles = {"strata": "site"} if case["strata"] else {}
    roles |= {"entry": "entry"} if case["entry"] else {}
    columns = {"weights": "copies", "sampling_weights": "sampling"}
    roles |= {role: column for role, column in columns.items() if role == case["weights"]}
    result = jaxsel.fit(OLD, terms=TERMS, ties=case["ties"], **COX, **roles)
    assert_allclose(result.table["coef"], case["coef"], rtol=1e-6)
    baseline = result.baseline_hazard
    at_zero = baseline["cumulative_hazard"] * np.exp(-result.model.baseline.centre)
    assert_allclose(baseline["time"], case["time"])
    assert_allclose(at_zero, case["hazard"], rtol=1e-6)
    risks = result.predict(NEW[:6], time=[5, 12])
    assert_allclose(risks.T, [case["risk_5"], case["risk_12"]], rtol=1e-6)
    assert_allclose(result.proportional_hazards, case["zph"], rtol=1e-6)
    assert list(result.proportional_hazards.index) == [*TERMS, "GLOBAL"]
    *by_term, overall = (p for *_, p in case["zph"])
    failed = overall < 0.05 or min(by_term) < 0.05 / len(by_term)
    assert failed == ("non_proportional_hazards" in [notice.kind for notice in result.notices])


def test_effects_match_r():
    result, expected = jaxsel.fit(OLD, **CURVED), R["effects"]
    effects = result.effects.reset_index().set_index(["variable", "contrast", "subgroup"])
    low, high = np.quantile(OLD[["age", "marker"]], [0.25, 0.75], 0, method="inverted_cdf")
    rows = {
        "age": ("age", f"{high[0]} vs {low[0]}", ""),
        "marker": ("marker", f"per {high[1] - low[1]} (IQR)", ""),
        "treated in c": ("treated", "1", "stage = c"),
        "b in treated": ("stage", "b", "treated = 1"),
    }
    for name, row in rows.items():
        found = effects.loc[row, ["coef", "se", "crude_coef", "crude_se"]].astype(float)
        assert_allclose(found, expected[name], rtol=1e-6, err_msg=name)
    group = OLD.query("treated == 1 and stage == 'b'")
    assert list(effects.loc[rows["b in treated"], ["rows", "events"]]) == [
        len(group),
        group.died.sum(),
    ]
    assert_allclose(result.curves[["coef", "se"]].iloc[0], expected["curve_start"], rtol=1e-6)
    assert_allclose(result.nonlinearity.loc["age"][:2], [expected["nonlinearity"], 2], rtol=1e-6)
    assert set(result.figures()) == {"forest", "curve_age"}
    assert not any(
        "spline" in t.get_text() for t in result.figures()["forest"].axes[0].get_yticklabels()
    )


def test_non_linearity_in_least_squares_is_an_f_test():
    result = jaxsel.fit(OLD, family="linear", formula="score ~ poly(age, 3) + treated")
    assert_allclose(result.nonlinearity.loc["age"], R["effects"]["nonlinearity_f"], rtol=1e-6)


@slow
def test_many_partners_vary_one_at_a_time():
    result = jaxsel.fit(OLD, family="linear", formula="score ~ treated * (stage + site + years)")
    own = result.effects.loc["treated"].query("~reference").set_index("subgroup")["coef"]
    coef, shares = result.table["coef"], OLD.stage.value_counts(normalize=True)
    expected = (
        coef["treated"] + coef["treated:site[south]"] + coef["treated:years"] * OLD.years.mean()
    )
    expected += sum(coef[f"treated:stage[{level}]"] * shares[level] for level in "bc")
    assert len(own) == 3 + 2 + 3
    assert_allclose(own["site = south"], expected)


@pytest.mark.slow
def test_large_data_give_the_same_crude_effects(logistic, monkeypatch):
    monkeypatch.setattr("jaxsel.data.dataset._SMALL_WORK", 0)
    narrow = jaxsel.fit(OLD, outcome="ill", terms=TERMS).effects
    table = pd.crosstab(OLD.treated, OLD.ill).to_numpy()
    crude = narrow.loc["treated"].iloc[1]
    assert_allclose(crude["crude_odds_ratio"], np.diag(table).prod() / table[0, 1] / table[1, 0])
    assert_allclose(crude["crude_se"], np.sqrt((1 / table).sum()), rtol=1e-6)
    assert_allclose(narrow["crude_coef"], logistic.effects["crude_coef"], rtol=1e-6)


def test_a_stated_unit(logistic):
    effect = jaxsel.fit(OLD, outcome="ill", terms=TERMS, per={"AGE": 10}).effects.loc["age"]
    assert effect["contrast"] == "per 10"
    columns = ["coef", "lower", "upper"]
    assert_allclose(effect[columns].astype(float), 10 * logistic.table.loc["age", columns])
    for per, cause in [
        ({"stage": 2}, "no effect"),
        ({"agee": 2}, "Did you"),
        ({"age": 0}, "than 0"),
    ]:
        with pytest.raises(jaxsel.InputError, match=cause):
            jaxsel.fit(OLD, outcome="ill", terms=TERMS, per=per)


@pytest.mark.parametrize(
    ("family", "roles", "name"),
    [
        ("logistic", {"outcome": "ill"}, "probability"),
        pytest.param("linear", {"outcome": "score"}, "mean", marks=slow),
        pytest.param("poisson", {"outcome": "visits", "exposure": "years"}, "rate", marks=slow),
    ],
)
def test_predictions_and_validation_match_r(family, roles, name):
    result, expected = jaxsel.fit(OLD, family=family, terms=TERMS, **roles), R["validation"][family]
    predicted = result.predict(NEW[TERMS])
    assert predicted.name == name
    assert_allclose(predicted[:6], expected["predicted"], rtol=1e-6)
    found = result.validate(NEW, resamples=0).table["estimate"]
    for measure in set(expected) - {"predicted"}:
        assert_allclose(found[measure], expected[measure], rtol=1e-6, err_msg=measure)


def test_validation_at_a_horizon_matches_r(cox, tmp_path):
    renamed = NEW.rename(columns={"time": "months", "died": "dead"})
    found = cox.validate(renamed, horizon=10.5, time="months", outcome="dead", resamples=100)
    expected = pd.Series(R["validation"]["cox"])
    assert_allclose(found.table["estimate"][expected.index], expected, rtol=1e-6)
    assert_allclose(
        found.table["se"][R["validation_se"].keys()], [*R["validation_se"].values()], rtol=0.25
    )
    assert found.groups["rows"].sum() == len(NEW)
    found.report(tmp_path / "page.html")
    assert 'alt="calibration"' in (tmp_path / "page.html").read_text()


@slow
def test_validation_with_entry_strata_an_offset_and_sampling_weights_matches_r(tmp_path):
    old, new = (frame.assign(known=frame.years / 4) for frame in (OLD, NEW))
    roles = {"entry": "entry", "strata": "site", "offset": "known"}
    jaxsel.fit(old, terms=TERMS, **COX, **roles).save(tmp_path / "model.json")
    model, expected = jaxsel.load_model(tmp_path / "model.json"), pd.Series(R["validation"]["late"])
    found = model.validate(new, horizon=10.5, sampling_weights="sampling", resamples=20)
    assert_allclose(found.table["estimate"][expected.index], expected, rtol=1e-6)
    assert "brier" not in found.table.index
    unnamed = model.validate(new.drop(columns="entry"), horizon=10.5, resamples=0)
    assert "role_absent" in [notice.kind for notice in unnamed.notices]


def test_a_row_without_a_value_has_no_prediction(cox):
    rows = NEW[:3].assign(age=[60, np.nan, 70]).set_axis(["a", "a", "b"])
    assert cox.predict(rows, time=5).isna().to_list() == [False, True, False]
    assert list(cox.predict(rows, time=5).index) == ["a", "a", "b"]


def test_a_later_start_conditions_on_no_event(cox):
    early, late = cox.predict(NEW, time=[5, 12]).to_numpy().T
    assert_allclose(cox.predict(NEW.assign(t=12), time="t", start=5), 1 - (1 - late) / (1 - early))


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        ({"stage": "d"}, {"time": 5}, "no level 'd'"),
        ({}, {}, "by when"),
        ({}, {"time": 21}, "ended at 20"),
        ({}, {"time": -1}, "not negative"),
        ({}, {"time": 5, "start": 6}, "after its"),
        ({}, {"time": 5, "linear": True}, "takes no"),
    ],
)
def test_what_cannot_be_predicted_is_refused(cox, change, options, cause):
    with pytest.raises(jaxsel.InputError, match=cause):
        cox.predict(NEW.assign(**change), **options)


def test_what_cannot_be_validated_is_refused(cox, logistic):
    for result, frame, options, cause in [
        (cox, NEW, {}, "by when"),
        (cox, NEW[NEW.time < 9], {"horizon": 10}, "before the horizon"),
        (cox, NEW.drop(columns="died"), {"horizon": 10}, "'died'"),
        (logistic, NEW, {"horizon": 10}, "no `horizon`"),
    ]:
        with pytest.raises(jaxsel.InputError, match=cause):
            result.validate(frame, **options)


@slow
@pytest.mark.parametrize("method", [jaxsel.Backward(), jaxsel.Lasso(), jaxsel.SSVS()], ids=type)
def test_every_method_predicts_from_its_own_coefficients(method):
    frame = OLD[["ill", "age", "treated", "years", "copies"]]
    result = jaxsel.select(frame, outcome="ill", method=method)
    coef = result.table["coef"]
    predictor = coef.iloc[0] + NEW[coef.index[1:]] @ coef[1:]
    assert_allclose(result.predict(NEW[coef.index[1:]]), 1 / (1 + np.exp(-predictor)))
    assert_allclose(result.effects.loc["age", "coef"], coef["age"])


@slow
def test_stability_states_effects_with_bootstrap_limits():
    rows = np.random.default_rng(0).integers(len(OLD), size=(5, len(OLD)))
    model = {"outcome": "ill", "formula": "treated * stage + age"}
    stable = jaxsel.stability(OLD, method=jaxsel.Full(), rows=rows, level=0.5, **model)
    fits = [jaxsel.fit(OLD.iloc[own], **model) for own in rows]
    in_c = [fit.table["coef"][["treated", "treated:stage[c]"]].sum() for fit in fits]
    found = stable.effects.loc["treated"].iloc[-1]
    names = ["resampled_ratio_lower", "resampled_odds_ratio", "resampled_ratio_upper"]
    assert_allclose(found[names].astype(float), np.exp(np.sort(in_c)[1:4]), rtol=1e-6)
    slopes = [fit.validate(OLD, resamples=0).table["estimate"]["calibration_slope"] for fit in fits]
    assert_allclose(
        stable.performance["corrected"]["calibration_slope"], np.mean(slopes), rtol=1e-6
    )


@given(st.lists(st.tuples(*[st.integers(0, 4)] * 3, st.booleans()), min_size=1, max_size=12))
def test_kaplan_meier_is_the_product_over_risk_sets(rows):
    entry, length, weights, event = np.array(rows, float).T
    time, share = entry + length + 1, 1.0
    curve = KaplanMeier.of(time, event, weights, entry)
    for t in range(1, 10):
        assert_allclose(curve.before(t), share, atol=1e-12)
        if died := weights @ (event * (time == t)):
            share *= 1 - died / (weights @ ((entry < t) & (t <= time)))
        assert_allclose(curve.at(t), share, atol=1e-12)
