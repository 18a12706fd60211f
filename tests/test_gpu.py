"""The programs that a GPU would run, as far as a machine without one can take them."""

import pytest

from experiments import compile_gpu


@pytest.mark.slow
def test_the_swartz_study_lowers_for_cuda():
    assert len(compile_gpu.lower("swartz2008")) >= 7


@pytest.mark.slow
def test_every_method_and_analysis_lowers_for_cuda():
    """The analyses are of a Cox model. `python -m experiments.compile_gpu` has every family."""
    titles = compile_gpu.lower("^logistic|select|firth|designs|imputation|stability|calibrate")
    for name in ("backward", "ssvs", "lasso", "best_subset", "validate"):
        assert any(title.startswith("logistic:") and name in title for title in titles)
