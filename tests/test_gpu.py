"""The programs that a GPU would run, as far as a machine without one can take them."""

import pytest

from experiments import compile_gpu
from jaxsel.models.families import FAMILIES


@pytest.mark.slow
def test_the_swartz_study_lowers_for_cuda():
    assert len(compile_gpu.lower("swartz2008")) >= 7


@pytest.mark.slow
def test_every_program_lowers_for_cuda():
    titles = compile_gpu.lower()
    for family in FAMILIES:
        for name in ("backward", "ssvs", "validate"):
            assert any(title.startswith(f"{family}:") and name in title for title in titles)
