"""Delayed entry, offsets, weights and clusters, against R's survival and sandwich."""

from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import logsumexp

import jaxsel
from jaxsel.errors import InputError
from jaxsel.models.performance import performance

FOLDER = Path(__file__).parent / "reference" / "designs"
DATA, FITS, STEPS = (pd.read_csv(FOLDER / f"{name}.csv") for name in ("data", "fits", "steps"))
SWITCHES = ["kind", "entry", "strata", "offset", "weights", "sampling", "cluster"]
TERMS = ["a", "b", "c", "g"]
COX = {"family": "cox", "outcome": "dead", "time": "stop"}
KINDS = {
    "efron": COX,
    "breslow": COX | {"ties": "breslow"},
    "untied": COX | {"time": "fine"},
    "logistic": {"outcome": "ill"},
    "poisson": {"family": "poisson", "outcome": "count", "exposure": "years"},
    "linear": {"family": "linear", "outcome": "level"},
    "conditional_logistic": {"family": "conditional_logistic", "outcome": "ill", "strata": "set"},
}
COLUMNS = {
    "entry": "start",
    "strata": "site",
    "offset": "o",
    "weights": "f",
    "sampling_weights": "s",
    "cluster": "family",
}


def options_of(kind, *switches):
    chosen = {role: name for (role, name), on in zip(COLUMNS.items(), switches, strict=True) if on}
    return chosen | KINDS[kind] | {"terms": TERMS}


def cases():
    """Each is a program of its own, so only a spread of them is run."""
    for number, (case, expected) in enumerate(FITS.groupby(SWITCHES, sort=False)):
        name = "-".join([case[0], *(s for s, on in zip(SWITCHES[1:], case[1:], strict=True) if on)])
        if (whole := all(case[3:]) and case[1] == case[2]) or number % 17 == 3 or number > 239:
            quick = whole and case[0] == "poisson"
            yield pytest.param(case, expected, id=name, marks=[] if quick else [pytest.mark.slow])


@pytest.mark.parametrize(("case", "expected"), list(cases()))
def test_fits_match_r(case, expected):
    result = jaxsel.select(DATA, method=jaxsel.Full(), **options_of(*case))
    assert_allclose(result.table[["coef", "se"]], expected[["coef", "se"]], rtol=1e-7)
    if expected["concordance"].notna().all():
        dataset, coef = result.dataset, result.table["coef"].to_numpy()
        with jax.enable_x64(True):
            found = jax.jit(performance, static_argnums=1)(dataset.data, dataset.model, coef)
        assert_allclose(found["concordance"], expected["concordance"].iloc[0], 1e-9)


@pytest.mark.parametrize("kind", ["cox", "logistic"])
@pytest.mark.slow
def test_selection_uses_robust_wald_tests(kind):
    options = COX | {"entry": "start"} if kind == "cox" else {"outcome": "ill"}
    options |= {"cluster": "family", "sampling_weights": "s", "terms": [*TERMS, "o"]}
    for method in (jaxsel.Backward(), jaxsel.Forward(0.3)):
        steps = jaxsel.select(DATA, method=method, **options).steps
        expected = STEPS[(STEPS["kind"] == kind) & (STEPS["method"] == method.name)]
        assert list(steps["term"]) == list(expected["term"])
        assert_allclose(steps["p"], expected["p"], rtol=1e-6)


@pytest.mark.slow
def test_a_formula_and_arrays_name_the_same_roles():
    expected = FITS.set_index(SWITCHES).sort_index().loc["efron", 1, 1, 1, 1, 1, 1][["coef", "se"]]
    formula = "Surv(start, stop, dead) ~ a + b + c + g + strata(site) + offset(o) + cluster(family)"
    result = jaxsel.select(
        DATA, method=jaxsel.Full(), family="cox", formula=formula, weights="f", sampling_weights="s"
    )
    assert_allclose(result.table[["coef", "se"]], expected, rtol=1e-7)
    x = pd.get_dummies(DATA[TERMS], drop_first=True).to_numpy(float)
    roles = {role: DATA[name].to_numpy() for role, name in COLUMNS.items()}
    roles["sampling_weights"] = 1e6 * roles["sampling_weights"]
    batch = jaxsel.fit_batch(x[None], DATA["dead"], family="cox", time=DATA["stop"], **roles)
    assert_allclose(np.stack([batch.coef[0], batch.se[0]], 1), expected, rtol=1e-7)


def test_the_log_of_an_offset_is_an_exposure():
    expected = FITS.set_index(SWITCHES).sort_index().loc["poisson", 0, 0, 0, 0, 0, 0]
    formula = "count ~ a + b + c + g + offset(log(years))"
    result = jaxsel.select(DATA, method=jaxsel.Full(), family="poisson", formula=formula)
    assert_allclose(result.table["coef"], expected["coef"], rtol=1e-7)
    assert "Exposure: years" in str(result)


@given(st.integers(0, 2**32 - 1), st.sampled_from([0.0, 3.0, 35.0]))
def test_entry_loses_no_digits_to_rows_that_have_not_entered(seed, rise):
    """The offset rises with time, so the early risk sets are tiny parts of the running sums."""
    generator = np.random.default_rng(seed)
    entry, x = generator.uniform(0, 1, 60), generator.normal(size=60)
    time, y = entry + generator.uniform(0.05, 0.3, 60), np.arange(60) % 3 > 0
    found = jaxsel.fit_batch(
        x[:, None], y, family="cox", time=time, entry=entry, offset=rise * entry
    )
    eta = found.coef[0, 0] * x + rise * entry
    at_risk = np.where((entry < time[y, None]) & (time >= time[y, None]), eta, -np.inf)
    shares = np.exp(at_risk - logsumexp(at_risk, axis=1, keepdims=True))
    assert_allclose((x[y] - shares @ x).sum(), 0, atol=1e-7)
    assert_allclose(found.se[0, 0] ** -2, (shares @ x**2 - (shares @ x) ** 2).sum(), rtol=1e-7)


@pytest.mark.parametrize(
    ("change", "method", "options", "message"),
    [
        ({}, jaxsel.Full(), {"weights": "s"}, "use `sampling_weights`"),
        ({"s": -1.0}, jaxsel.Full(), {"sampling_weights": "s"}, "cannot be negative"),
        ({"start": DATA["stop"]}, jaxsel.Full(), COX | {"entry": "start"}, "239 more"),
        ({}, jaxsel.Full(), {"entry": "start"}, "takes no `entry`"),
        ({}, jaxsel.Full(), {"exposure": "years"}, "takes no `exposure`"),
        ({"years": 0}, jaxsel.Full(), KINDS["poisson"], "exposure above zero"),
        ({}, jaxsel.Full(), {"cluster": "site"}, "more clusters"),
        ({}, jaxsel.Full(), {"cluster": "family", "firth": True}, "true likelihood"),
        ({}, jaxsel.Backward(criterion="aic"), {"cluster": "family"}, "true likelihood"),
        ({}, jaxsel.Forward(test="score"), {"sampling_weights": "s"}, "true likelihood"),
        ({}, jaxsel.SSVS(), {"cluster": "family"}, "true likelihood"),
        ({}, jaxsel.BestSubset(), {"cluster": "family"}, "true likelihood"),
        ({}, jaxsel.Lasso(criterion="bic"), {"cluster": "family"}, "true likelihood"),
        ({}, jaxsel.Full(), KINDS["conditional_logistic"] | {"cluster": "family"}, "one cluster"),
    ],
)
def test_refusals(change, method, options, message):
    with pytest.raises(InputError, match=message):
        jaxsel.select(
            DATA.assign(**change), method=method, **{"outcome": "ill", "terms": TERMS} | options
        )


def test_what_cannot_imitate_a_design_says_why():
    with pytest.raises(InputError, match="dependence within clusters"):
        jaxsel.calibrate(DATA, outcome="ill", terms=TERMS, cluster="family")
    with pytest.raises(InputError, match="how the sample was drawn"):
        jaxsel.compare(DATA, outcome="ill", terms=TERMS, sampling_weights="s")


@pytest.mark.slow
@pytest.mark.parametrize("unit", ["family", None])
def test_a_resample_is_its_units_repeated(unit):
    """A cluster that is drawn twice is two clusters. A row of frequency 3 is three units."""
    options = COX | {"terms": TERMS, "entry": "start", "sampling_weights": "s"}
    people = DATA.loc[DATA.index.repeat(DATA["f"])]
    units = [part for _, part in people.groupby(unit or np.arange(len(people)))]
    drawn = np.random.default_rng(0).choice(len(units), (3, len(units)))
    method = jaxsel.Backward(0.2)
    found = jaxsel.stability(
        DATA, method=method, scheme="bootstrap", rows=drawn, weights="f", cluster=unit, **options
    )
    for positions, coef in zip(drawn, found.coef.to_numpy(), strict=True):
        sample = pd.concat([units[j].assign(copy=i) for i, j in enumerate(positions)])
        alone = jaxsel.select(sample.reset_index(), method=method, cluster="copy", **options)
        expected = alone.table["coef"].reindex(found.coef.columns, fill_value=0.0)
        assert_allclose(coef, expected, rtol=1e-7)


@pytest.mark.slow
def test_studies_simulate_entry_and_person_time():
    base = {"covariates": {"x": {"distribution": "normal"}}, "effects": {"x": 0.8}}
    outcomes = {
        "late": {"distribution": "weibull", "shape": 3, "entry": [0, 1], "follow_up": [0.1, 0.6]},
        "rates": {"distribution": "poisson", "intercept": -3, "exposure": [1, 40]},
    }
    scenarios = [
        base | {"name": name, "outcome": outcome, "sample": {"design": "cohort", "size": 500}}
        for name, outcome in outcomes.items()
    ]
    study = jaxsel.Study(name="designs", methods=["full"], scenarios=scenarios)
    table = jaxsel.run(study, 400).estimates.set_index(["statistic", "scenario"])
    assert (table.loc["bias", "value"].abs() < 0.015).all()
    assert table.loc["coverage", "value"].between(0.915, 0.98).all()


@pytest.mark.slow
def test_frequencies_place_knots_and_null_outcomes_as_repeated_rows_do():
    people, options = DATA.loc[DATA.index.repeat(DATA["f"])].reset_index(), KINDS["poisson"]
    options = options | {"terms": ["a", "c"], "splines": {"c": 3}}
    counted, repeated = jaxsel.fit(DATA, weights="f", **options), jaxsel.fit(people, **options)
    assert_allclose(counted.table, repeated.table, rtol=1e-6)
    options |= {"methods": [jaxsel.Backward()], "replicates": 50}
    counted, repeated = (
        jaxsel.calibrate(DATA, weights="f", **options),
        jaxsel.calibrate(people, **options),
    )
    pd.testing.assert_frame_equal(counted.table, repeated.table)


@pytest.mark.slow
def test_a_comparison_of_rates_keeps_the_person_time():
    options = KINDS["poisson"] | {"terms": ["a", "b"], "forced": ["a"], "true_terms": ["a", "b"]}
    expected = jaxsel.fit(DATA, terms=["a", "b"], **KINDS["poisson"]).table.loc["a"]
    table = jaxsel.compare(DATA, methods=[jaxsel.Full()], **options).estimates
    found = table[table["term"] == "a"].set_index("statistic")["value"]
    assert_allclose(
        found[["mean", "empirical_se"]], expected[["coef", "se"]].astype(float), rtol=0.12
    )
