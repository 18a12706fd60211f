"""The programs that a GPU would run, as far as a machine without one can take them."""

import pytest

from experiments import compile_gpu
from jaxsel.models.families import FAMILIES


@pytest.mark.slow
def test_the_swartz_study_lowers_for_cuda():
    assert len(compile_gpu.lower("swartz2008")) >= 9


@pytest.mark.slow
def test_every_program_lowers_for_cuda():
    titles = compile_gpu.lower()
    for family in FAMILIES:
        assert {f"{family}: {name}" for name in ("backward", "ssvs", "validate")} <= set(titles)
