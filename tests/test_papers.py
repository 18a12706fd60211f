"""What a methods paper needs: fair comparisons, truths, mechanisms, measures and reports."""

import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from matplotlib.text import Text
from numpy.testing import assert_allclose
from pytest import approx
from scipy import stats
from scipy.special import expit

import jaxsel
from experiments.papers.__main__ import PAPERS
from jaxsel.batch.hardware import Hardware
from jaxsel.report import markup, presenter
from jaxsel.study.compute import Engine

NORMAL = {"distribution": "normal"}


def study(methods=("full",), keys=None, **scenario):
    table = {"name": "s", "covariates": {"x": {"count": 3}}, "effects": {"x1": 0.5}}
    table |= {"sample": {"size": 60}} | scenario
    return jaxsel.Study(name="paper", scenarios=[table], methods=list(methods), **keys or {})


def value(table, statistic, column="value", **where):
    rows = table[table["statistic"] == statistic]
    for name, wanted in where.items():
        rows = rows[rows[name] == wanted]
    return rows[column].item()


def logit(frame, terms=("x1", "x2", "x3"), **options):
    return sm.Logit(frame["y"], sm.add_constant(frame[list(terms)]), **options).fit(disp=False)


@pytest.fixture(scope="module")
def separated(tmp_path_factory):
    """Three estimators on the same small samples, which often separate."""
    rare = {"x": {"distribution": "binary", "probability": 0.1, "count": 3}}
    methods = [
        {"method": "full", "label": "ml"},
        {"method": "full", "label": "firth", "analysis": {"firth": True}},
        {"method": "full", "label": "either", "analysis": {"on_separation": "firth"}},
    ]
    made = study(methods, covariates=rare, effects={"x1": 1.4}, forced=["x1"])
    result = jaxsel.run(made, 300, out=tmp_path_factory.mktemp("run"))
    return result, {
        name: rows.set_index("replicate") for name, rows in result.replicates(0).groupby("method")
    }


@pytest.mark.slow
def test_methods_are_compared_on_the_replicates_that_all_share(separated):
    result, rows = separated
    shared = rows["ml"]["usable"]
    assert 100 < shared.sum() < 250
    bias = rows["firth"]["coef.x1"] - 1.4
    where = {"term": "x1", "method": "firth"}
    assert value(result.estimates, "bias", **where) == approx(bias.mean())
    assert value(result.shared_estimates, "bias", **where) == approx(bias[shared].mean())
    assert f"{bias[shared].mean():.3f}" in str(result)
    assert f"the {shared.sum()} replicates" in str(result)
    assert re.search(rf"No result +{100 - 100 * shared.mean():.1f} +0.0 +0.0", str(result))


@pytest.mark.slow
def test_the_fall_back_is_firths_fit_only_where_there_is_separation(separated):
    _, rows = separated
    usable, columns = rows["ml"]["usable"], ["coef.x1", "lower.x1", "upper.x1"]
    assert_allclose(
        rows["either"][columns], rows["ml"][columns].where(usable, rows["firth"][columns]), 1e-6
    )
    assert ((rows["either"]["status"] == "firth_fallback") == ~usable).all()


@pytest.mark.slow
def test_paired_differences_of_each_coefficient(separated):
    result, rows = separated
    first, second = (rows[name] for name in ("ml", "firth"))
    parts = {
        "bias": lambda r: r["coef.x1"],
        "squared_error": lambda r: (r["coef.x1"] - 1.4) ** 2,
        "coverage": lambda r: (1.0 * ((r["lower.x1"] <= 1.4) & (r["upper.x1"] >= 1.4))).where(
            r["coef.x1"].notna()
        ),
    }
    where = {"term": "x1", "method": "ml", "other_method": "firth"}
    for name, part in parts.items():
        gaps = part(first) - part(second)
        found = [value(result.estimate_differences, name, c, **where) for c in ("value", "mcse")]
        assert found == approx([gaps.mean(), gaps.sem()])


@pytest.mark.slow
def test_measures_of_prediction_by_hand(tmp_path):
    seen = []

    def keep(one):
        seen.append(one)
        return one.upper["x1"] - one.lower["x1"]

    made = study(keys={"measures": {"wide": keep}}, prediction=500, outcome={"intercept": -0.5})
    result = jaxsel.run(made, 4, out=tmp_path, workers=1)
    stored = result.replicates(0)
    for one, (r, row) in zip(seen, stored.iterrows(), strict=True):
        fit = logit(made.replicate(0, r))
        assert_allclose(one.data.y, fit.model.endog)
        assert len(one.test.y) == 500
        eta, y = sm.add_constant(one.test.x) @ fit.params, one.test.y
        expected = {
            "prediction_calibration_slope": sm.Logit(y, sm.add_constant(eta))
            .fit(disp=False)
            .params[1],
            "prediction_calibration_intercept": sm.Logit(y, eta**0, offset=eta)
            .fit(disp=False)
            .params[0],
            "prediction_predictor_error": np.mean((eta + 0.5 - 0.5 * one.test.x[:, 0]) ** 2),
            "measure_wide": 2 * stats.norm.ppf(0.975) * fit.bse["x1"],
        }
        assert row[list(expected)].to_dict() == approx(expected, rel=1e-6)
    assert value(result.summary, "wide") == approx(stored["measure_wide"].mean())
    assert value(result.estimates, "width", term="x1") == approx(stored["measure_wide"].mean())


@pytest.mark.slow
def test_hasties_measures_by_hand(tmp_path):
    names = ["relative_risk", "relative_test_error", "variance_explained", "f1"]
    correlated = [{"between": ["x"], "ar1": 0.5}]
    effects, outcome = {"x1": 1.0, "x3": 0.3}, NORMAL | {"snr": 0.5}
    made = study(
        ["backward"], measures=names, correlations=correlated, effects=effects, outcome=outcome
    )
    rows = jaxsel.run(made, 20, out=tmp_path).replicates(0)
    sigma, true = 0.5 ** abs(np.arange(3) - np.arange(3)[:, None]), np.array([1, 0, 0.3])
    signal, errors = true @ sigma @ true, rows.filter(like="coef.x").to_numpy() - true
    risk, chosen = np.diag(errors @ sigma @ errors.T), rows.filter(like="selected.").to_numpy()
    f1 = 2 * chosen[:, [0, 2]].sum(axis=1) / (chosen.sum(axis=1) + 2)
    expected = risk / signal, 1 + risk / (2 * signal), 1 - (risk + 2 * signal) / (3 * signal), f1
    assert_allclose(rows[[f"measure_{name}" for name in names]].T, expected)


@pytest.mark.slow
def test_a_method_with_splines_of_its_own(tmp_path):
    covariates = {"z": {}, "curve": {"weights": {"z": 1}, "transform": "square"}, "e": {}}
    covariates["x"] = {"weights": {"curve": 0.5, "e": 1}}
    options = {"covariates": covariates, "terms": ["x", "z"], "estimands": {"x": 0.5}}
    options |= {"effects": {"x": 0.5, "curve": 1.0}, "outcome": NORMAL, "prediction": True}
    made = study([{"method": "full", "analysis": {"splines": {"z": 4}}}, "full"], **options)
    result = jaxsel.run(made, 50, out=tmp_path)
    row = result.replicates(0).iloc[7]
    table = jaxsel.fit(made.replicate(0, 7), outcome="y", family="linear", splines={"z": 4}).table
    assert [row["coef.x"], row["upper.x"]] == approx(list(table.loc["x", ["coef", "upper"]]))
    assert np.isnan(row["coef.z"])
    bias = result.estimates.query("term == 'x' and statistic == 'bias'")["value"]
    assert list(bias) == approx([0, 2 / 3], abs=0.15)


MISMEASURED = {
    "covariates": {
        "c": {},
        "e": {"count": 2},
        "x": {"weights": {"c": 1, "e1": 1}},
        "w": {"weights": {"c": 1, "e2": 1}},
    },
    "effects": {"x": 0.5, "c": 0.9},
    "terms": ["x", "w"],
    "outcome": NORMAL,
}


@pytest.mark.slow
def test_no_measure_is_about_a_truth_that_does_not_apply():
    result = jaxsel.run(study(**MISMEASURED), 20)
    assert result.estimates.query("statistic in ('bias', 'rmse', 'coverage')")["value"].isna().all()
    assert np.isnan(value(result.summary, "false_positive_rate"))
    assert result.estimates.query("statistic == 'mean'")["value"].notna().all()
    assert "`estimands`" in str(result)
    stated = jaxsel.run(study(**MISMEASURED, true_terms=["x", "w"], estimands={"x": 0.5}), 200)
    assert value(stated.summary, "true_positive_rate") == 1
    assert value(stated.estimates, "bias", term="x") == approx(0.3, abs=0.03)
    assert np.isnan(value(stated.estimates, "bias", term="w"))


@pytest.mark.slow
def test_the_large_sample_value_of_a_named_model():
    """c is (x + w) / 3 plus what is independent of both."""
    result = jaxsel.run(study(**MISMEASURED, estimands="full"), 400)
    constants = result.scenarios.set_index("constant")["value"]
    assert list(constants[["estimand of x", "estimand of w"]]) == approx([0.8, 0.3], abs=0.003)
    assert value(result.estimates, "coverage", term="w") == approx(0.95, abs=0.035)
    assert list(result.selection["is_true"]) == [1, 1]


def test_mechanisms():
    covariates = {
        "c": {},
        "e": {},
        "treated": {"distribution": "binary", "weights": {"c": 0.8}, "constant": -1},
        "symptom": {"weights": {"outcome": 0.7, "e": 1}},
    }
    outcome = NORMAL | {"sd": 2, "errors": {"distribution": "gamma", "shape": 4}}
    options = {"covariates": covariates, "effects": {"treated": 1.0}, "outcome": outcome}
    people = study(**options, sample={"size": 100_000}).replicate(0, 0)
    errors = people["y"] - people["treated"]
    assert [errors.mean(), errors.std(), stats.skew(errors)] == approx([0, 2, 1], abs=0.04)
    assert (people["treated"] - expit(0.8 * people["c"] - 1)).mean() == approx(0, abs=0.005)
    assert list(logit(people.assign(y=people["treated"]), ["c"]).params) == approx(
        [-1, 0.8], abs=0.03
    )
    assert_allclose(people["symptom"], 0.7 * people["y"] + people["e"])


@pytest.mark.slow
def test_effects_drawn_for_each_replicate(tmp_path):
    effects = {"x": {"mean": 1, "sd": 0.5, "probability_zero": 0.4}}
    result = jaxsel.run(
        study(["backward", "full"], effects=effects, outcome=NORMAL, prediction=True),
        600,
        out=tmp_path,
    )
    rows = result.replicates(0).query("method == 'backward'")
    true, chosen = (rows.filter(like=name).to_numpy() for name in ("effects.", "selected."))
    assert [(true == 0).mean(), true[true != 0].mean(), true[true != 0].std()] == approx(
        [0.4, 1, 0.5], abs=0.05
    )
    some = (true != 0).any(axis=1)
    rate = (chosen & (true != 0))[some].sum(axis=1) / (true != 0)[some].sum(axis=1)
    assert value(result.summary, "true_positive_rate", method="backward") == approx(rate.mean())
    assert value(result.estimates, "coverage", term="x1", method="full") == approx(0.95, abs=0.03)
    assert value(result.summary, "prediction_predictor_error", method="full") == approx(
        4 / 55, rel=0.15
    )


def test_sizes_as_events_per_variable_and_as_an_axis():
    def size(**scenario):
        return [s.design.size for s in study(**scenario).scenarios]

    assert size(sample={"events_per_variable": 10}, targets={"prevalence": 0.8}) == [150]
    cases = {"design": "case_control", "events_per_variable": 5, "controls_per_case": 2}
    assert size(sample=cases) == [45]
    assert size(sample={}, grid={"n": [30, 40]}) == [30, 40]
    with pytest.raises(jaxsel.StudyError, match="share of events must be known"):
        size(sample={"events_per_variable": 10})


@pytest.mark.slow
def test_bootstrap_intervals_are_those_of_stability(tmp_path):
    methods = [
        {"method": "backward", "alpha": 0.2, "resampling": {"resamples": 4000}},
        {
            "method": "backward",
            "alpha": 0.2,
            "resampling": {"resamples": 4000, "scheme": "subsample"},
        },
    ]
    made = study(methods, outcome=NORMAL, effects={"x1": 0.5, "x2": 0.2})
    rows = jaxsel.run(made, 1, out=tmp_path).replicates(0)
    options = {
        "family": "linear",
        "outcome": "y",
        "method": jaxsel.Backward(0.2),
        "resamples": 4000,
    }
    own = jaxsel.stability(made.replicate(0, 0), scheme="wallisch", **options)
    for name, column in {"lower": "lower", "upper": "upper", "se": "sd"}.items():
        assert_allclose(rows.filter(like=f"{name}.x").iloc[0], own.table[column][1:], atol=0.025)
    assert_allclose(rows.filter(like="resampled.").iloc[1], own.inclusion, atol=0.04)


@pytest.mark.slow
def test_monte_carlo_errors_of_the_new_measures():
    options = {"outcome": NORMAL, "prediction": 200, "measures": ["relative_risk", "f1"]}
    made = study(["full", {"method": "backward", "alpha": 0.3}], forced=["x1"], **options)
    runs = [jaxsel.run(made, 150, seed) for seed in range(60)]
    for name in ("summary", "estimates", "estimate_differences"):
        rows = pd.concat([run[name] for run in runs]).eval("square = mcse ** 2").groupby(level=0)
        table = rows.agg(
            statistic=("statistic", "first"), spread=("value", "var"), variance=("square", "mean")
        )
        sums = table[table["variance"] > 0].groupby("statistic").sum()
        ratio = np.sqrt(sums["spread"] / sums["variance"])
        assert ratio.between(0.7, 1.35).all(), ratio[~ratio.between(0.7, 1.35)].to_dict()


@pytest.fixture(scope="module")
def gridded():
    def short(rng, data):
        return np.arange(3) < 2

    scenarios = [
        {"name": "Müller & 肾", "outcome": NORMAL, "grid": {"effects.x2": [0.1, 0.3]}},
        {"name": "second", "outcome": NORMAL},
    ]
    defaults = {
        "covariates": {"x": {"count": 3}},
        "effects": {"x1": 0.5},
        "grid": {"n": list(range(40, 110, 10))},
    }
    methods = [
        "full",
        {"method": "backward", "grid": {"alpha": np.linspace(0.02, 0.3, 9).round(3).tolist()}},
    ]
    methods.append(
        {"method": jaxsel.PythonSelector(short), "label": "short", "scenarios": ["second"]}
    )
    return jaxsel.run(
        jaxsel.Study(name="grid", defaults=defaults, scenarios=scenarios, methods=methods), 20
    )


@pytest.mark.slow
def test_a_report_leads_with_measures_against_the_grid(gridded, monkeypatch, tmp_path):
    figures = gridded.figures()
    assert list(figures)[:3] == ["bias:x1", "rmse:x1", "coverage:x1"]
    assert "zip: x1" in figures
    assert len(figures) < 15
    words = " | ".join(text.get_text() for f in figures.values() for text in f.findobj(Text))
    assert not re.search(
        "nan|default|short short", words + markup.markdown(presenter.document(gridded, True))
    )

    chosen = gridded.view("selected:x2", x="effects.x2", panels="n")
    line = chosen.figures()["selected:x2"].axes[0].lines[1]
    rows = gridded.selection.query(
        "term == 'x2' and n == 40 and alpha == 0.02 and `effects.x2` > 0"
    )
    assert_allclose(line.get_xydata(), rows[["effects.x2", "percent"]])
    assert [path.read_bytes()[:4] for path in chosen.save_figures(tmp_path)] == [b"%PDF"]
    with pytest.raises(jaxsel.InputError, match="Name the term"):
        gridded.view("bias")
    monkeypatch.setenv("COLUMNS", "72")
    assert max(map(len, str(gridded).splitlines())) <= 72


@pytest.mark.slow
def test_markdown_holds_the_numbers(gridded):
    text = markup.markdown(presenter.document(gridded.view("mean_size"), True))
    header, _, *rows = (line.split(" | ") for line in text.splitlines() if line.startswith("|"))
    assert (header[1], rows[-1][0], rows[-1][1]) == ("full", "| second (n=100)", "3.00 (0.00)")
    assert rows[0][0].startswith(r"| Müller \& 肾")


@pytest.mark.slow
def test_latex_compiles_alone_and_as_a_part_and_fits_the_page(gridded, tmp_path):
    text = gridded.to_latex()
    assert r"Müller \& \jaxselchar{80BE}" in text
    assert text.count(r"\begin{tabular}") == text.count(r"\bottomrule") > 10
    if not shutil.which("pdflatex"):
        pytest.skip("Compiling needs pdflatex.")
    (tmp_path / "tables.tex").write_text(text, encoding="utf-8")
    whole = (
        r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{tables}A\end{document}"
    )
    (tmp_path / "paper.tex").write_text(whole)
    for name in ("paper", "tables"):
        done = subprocess.run(
            ["pdflatex", "-halt-on-error", name], cwd=tmp_path, capture_output=True, input=b""
        )
        assert done.returncode == 0, done.stdout[-2000:]
    assert not re.search(b"Overfull|Float too large", done.stdout)


@pytest.mark.parametrize("name", PAPERS)
def test_the_papers_are_studies(name):
    made = jaxsel.Study.load(PAPERS[name][0])
    assert len(made.scenarios) > 4


@pytest.mark.slow
def test_wallischs_population():
    """The authors' R² of 0.47, prevalence of one half, and events in one half."""
    scenarios = {s.name: s for s in jaxsel.Study.load("wallisch2021").scenarios}
    drawn = {
        name: Engine(scenarios[f"{name} (n=10000)"], 0, Hardware.find(), 1).simulator.draw(range(1))
        for name in ("linear", "logistic", "cox")
    }
    y, predictor = (np.asarray(a)[0] for a in (drawn["linear"].data.y, drawn["linear"].predictor))
    shares = [np.asarray(drawn[name].data.y)[0].mean() for name in ("logistic", "cox")]
    assert [predictor.var() / y.var(), *shares] == approx([0.47, 0.5, 0.5], abs=0.025)
