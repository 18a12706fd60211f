"""The two reruns, the calibration of SSVS, and the worked extensions."""

import sys

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import data_file

import jaxsel
from experiments import (
    changed_prior,
    dunkler,
    hastie,
    own_family,
    own_selector,
    ranking,
    sbc,
    swartz,
)
from experiments.benchmark import __main__ as benchmark
from experiments.benchmark.cells import Cell


@pytest.mark.slow
@pytest.mark.optimised
def test_swartz_agrees_with_the_paper():
    result = jaxsel.run("swartz2008", replicates=200)
    cells = swartz.compare(result, "as_published")
    assert len(cells["published"]) == len(result.selection) == 812
    assert cells["published"]["agrees"].sum() >= 775
    assert cells["independent"]["agrees"].mean() >= 0.98
    assert "omit the intercept" in str(result)


@pytest.mark.slow
@pytest.mark.optimised
def test_swartz_with_an_intercept():
    spec = jaxsel.Study.load("swartz2008-intercept").spec
    methods = [method for method in spec["methods"] if method["method"] != "ssvs"]
    result = jaxsel.run(jaxsel.Study(**spec | {"methods": methods}))
    cells = swartz.compare(result, "intercept")["independent"].query("method != 'ssvs'")
    assert cells["agrees"].mean() >= 0.98


@pytest.mark.slow
@pytest.mark.optimised
def test_dunkler_agrees_with_an_independent_rerun():
    z = dunkler.compare(jaxsel.run("dunkler2014"))["z"]
    assert len(z) == 12 * 15 * 6
    assert (z < 3).mean() > 0.98
    assert z.max() < 4.5


@pytest.mark.slow
@pytest.mark.parametrize("family", sbc.FAMILIES)
@pytest.mark.optimised
def test_ssvs_is_calibrated(family):
    found = sbc.p_values(family, 500)
    assert found.pop("usable") > 0.995
    assert min(found.values()) > 0.001


@pytest.mark.slow
@pytest.mark.optimised
def test_calibration_fails_without_the_acceptance_step():
    assert min(sbc.p_values("logistic", 500, sbc.Broken).values()) < 1e-4


@pytest.mark.slow
def test_a_changed_prior_under_nuts():
    found = changed_prior.main(replicates=4)
    assert found["strong"] > 0.99 > found["weak"] > found["noise"]


def test_own_selectors():
    summary = jaxsel.run(own_selector.STUDY, 40).summary
    assert list(summary.query("method == 'top' and statistic == 'mean_size'")["value"]) == [2, 4]
    assert (
        summary.query("method == 'lasso' and statistic == 'true_positive_rate'")["value"].item()
        > 0.9
    )


@pytest.mark.slow
def test_own_family():
    means = jaxsel.run(own_family.STUDY).estimates.query("term == 'x1' and statistic == 'mean'")
    assert_allclose(means["value"], 0.6, atol=0.07)


def test_rs_normals():
    assert_allclose(hastie.r_normals()(3), [1.26295428, -0.32623336, 1.32979926])


@pytest.mark.slow
@pytest.mark.optimised
def test_hastie_replicate_by_replicate():
    published = pd.read_csv(data_file("hastie2020_replicates.csv")).query("setting == 'low'")
    found = hastie.agreement(hastie.rerun("low"), published)
    exact = found.loc[["best_subset", "forward"], ["risk within 1e-5", "same size"]]
    assert (exact == 1200).all(axis=None)
    assert found.loc["lasso", "within 1%"] >= 1190


def test_the_ranking_study_has_its_sizes():
    made = ranking.study([100, 300], [12, 30], ["disease1"])
    shapes = [(s.design.size, len(s.layout.terms)) for s in made.scenarios]
    assert shapes == [(200, 12), (600, 12), (200, 30), (600, 30)]


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
@pytest.mark.slow
def test_the_benchmark_checks_answers_and_reports_missing_peers(monkeypatch):
    monkeypatch.setenv("PATH", "")
    cell = Cell("logistic", "fit", 200, 5, 4, only=("statsmodels", "fastglm"))
    _, present, absent = benchmark.rows(cell, benchmark.race(cell, rounds=1))
    assert (present["verdict"], absent["verdict"]) == ("", "missing")
    assert float(present["difference"].split()[0]) < 1e-8
