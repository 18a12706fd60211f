"""Code that is arranged for a CPU's speed, against the plain formulas."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support import part, simulated

import jaxsel
from jaxsel.backend import for_one_core, joined
from jaxsel.batch.program import Program
from jaxsel.models.products import _circle, cross_products
from jaxsel.selection.ssvs.noise import box_muller

marks = pytest.mark.skipif(jax.__version_info__ >= (0, 11), reason="needs no marked calls")


@settings(max_examples=12)
@given(st.integers(1, 40), st.sampled_from([1, 7, 300, 3001, 6000]), st.booleans())
def test_cross_products(float64, width, count, weigh):
    rng = np.random.default_rng(width)
    rows, weights = rng.normal(size=(width, count)), rng.normal(size=count) if weigh else None
    with for_one_core(True):
        found = jax.jit(cross_products)(rows, weights)
    for sums in (found, jax.jit(_circle)(rows, weights)):  # which later versions of JAX use
        assert_allclose(sums, (rows * weights if weigh else rows) @ rows.T, atol=1e-10)


def test_box_and_mullers_normals(float64):
    first, second = np.linspace(1e-17, 1, 10_001), np.linspace(0, 1, 10_001)
    expected = np.sqrt(-2 * np.log(first)) * np.exp(1j * np.pi * (2 * second - 1))
    assert_allclose(box_muller(first, second), [expected.real, expected.imag], 0, 1e-14)


@marks
@pytest.mark.parametrize(
    ("work", "joins"), [(lambda x: x @ x[0], True), (lambda x: x @ x, False), (jnp.sort, False)]
)
def test_only_what_needs_no_runtime_is_joined(float64, work, joins):
    x = np.random.default_rng(0).normal(size=(5, 5))
    with for_one_core(True):
        lowered = jax.jit(lambda x: joined(lambda: work(x))).lower(x)
    assert ("xla_cpu_small_call" in lowered.as_text()) == joins
    assert_allclose(lowered.compile()(x), work(x), atol=1e-12)


@marks
def test_a_search_is_one_kernel_that_uses_every_input(monkeypatch):
    programs, make = [], Program.of
    monkeypatch.setattr(Program, "of", lambda *given: programs.append(make(*given)) or programs[-1])
    jaxsel.select_batch(**simulated("logistic", seed=0), method=jaxsel.Stepwise())
    text = programs[0].compile().as_text()
    assert " while(" not in text.partition("\nENTRY")[2]
    assert 'outer_dimension_partitions":["' not in text
    for body in re.findall(r"^%xla_metadata_call.*?\n(.*?)^}", text, re.DOTALL | re.MULTILINE):
        names = re.findall(r"%[\w.-]+", body)
        assert all(names.count(name) > 1 for name in re.findall(r"(%\S+) = \S+ parameter\(", body))


def test_a_wide_search_after_a_sort():
    """Its constants are large, and it is joined apart from the sort."""
    one = part(simulated("cox", seed=0, rows=500, effects=np.full(64, 0.02)), 0)
    expected = sm.PHReg(one["time"], one["X"], one["y"], ties="efron").fit(tol=1e-12)
    assert_allclose(jaxsel.fit_batch(**one).coef[0], expected.params, atol=1e-8)
