"""What must hold for any data, in every family."""

import math
import warnings

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog
from scipy.special import expit
from support import part, simulated

import jaxsel
from jaxsel import ABE, Backward, Status, select_batch

families = pytest.mark.parametrize("family", jaxsel.models.families.FAMILIES)
seeds, levels = st.integers(0, 2**31), st.floats(0.01, 0.6)
searches = st.sampled_from(
    [ABE(), Backward(0.2, test="wald"), jaxsel.Stepwise(0.15), jaxsel.Forward(0.3)]
)


@families
@given(seeds, levels)
@pytest.mark.slow
def test_abe_without_a_veto_is_backward_elimination(family, seed, alpha):
    arrays = simulated(family, seed)
    abe = select_batch(**arrays, method=ABE(alpha, tau=math.inf))
    backward = select_batch(**arrays, method=Backward(alpha, test="wald"))
    assert_array_equal(abe.coef, backward.coef)
    assert select_batch(**arrays, method=ABE(alpha=1.0)).selected.all()
    assert not select_batch(**arrays, method=ABE(alpha=0.0, tau=math.inf)).selected.any()


@families
@given(seeds, searches, st.permutations(range(5)))
@pytest.mark.slow
def test_units_and_order_change_nothing(family, seed, method, columns):
    arrays, rng = simulated(family, seed), np.random.default_rng(seed)
    scale = 10.0 ** rng.uniform(-8, 8, 5) * rng.choice([-1, 1], 5)
    other = part(arrays, np.s_[:, rng.permutation(120)])
    other["X"] = ((other["X"] + rng.uniform(-1e4, 1e4, 5)) * scale)[..., columns]
    plain, changed = (select_batch(**given, method=method) for given in (arrays, other))
    assert_array_equal(plain.selected[:, columns], changed.selected)
    assert_allclose(plain.coef[:, columns], changed.coef * scale[columns], atol=1e-6)


@families
@given(seeds, st.sampled_from(["missing", "constant", "separated"]))
@pytest.mark.slow
def test_a_failed_replicate_leaves_its_neighbours_untouched(family, seed, fault):
    arrays = simulated(family, seed)
    before = select_batch(**arrays, method=ABE())
    if fault == "missing":
        arrays["X"][1, 7, 2], status = np.nan, Status.NOT_FINITE
    elif fault == "constant":
        arrays["y"][1], status = 0, Status.CONSTANT_OUTCOME
    else:
        arrays["X"][1, :, 3] = arrays["y"][1] if family == "linear" else arrays["y"][1] > 0
        status = Status.PERFECT_FIT if family == "linear" else Status.SEPARATION
    after = select_batch(**arrays, method=ABE())
    assert after.status[1] == status
    assert np.isnan(after.coef[1]).all()
    assert not after.selected[1].any()
    assert_array_equal(after.coef[[0, 2, 3]], before.coef[[0, 2, 3]])


@families
@given(seeds, st.floats(-1e3, 1e3))
def test_the_later_of_collinear_columns_is_aliased(family, seed, shift):
    arrays = simulated(family, seed)
    arrays["X"][..., 3] = shift + 0.1 * arrays["X"][..., 0] - 3 * arrays["X"][..., 2]
    arrays["X"][..., 4] = shift
    result = select_batch(**arrays, method=ABE(alpha=1.0))
    assert (result.status == Status.ALIASED).all()
    assert np.isfinite(result.coef[:, :3]).all()
    assert np.isnan(result.coef[:, 3:]).all()


def separable(x, y):
    """By linear programming: some direction puts no row on the wrong side, and one on the right."""
    signed = np.column_stack([np.ones(len(y)), x]) * np.where(y, 1, -1)[:, None]
    return -linprog(-signed.sum(axis=0), -signed, np.zeros(len(y)), bounds=(-1, 1)).fun > 1e-6


@given(seeds, st.floats(1, 8))
def test_separation_is_found_exactly_when_it_is_there(seed, strength):
    rng = np.random.default_rng(seed)
    x = np.dstack([rng.normal(size=(16, 40, 2)), rng.random((16, 40)) < 0.15])
    y = rng.random((16, 40)) < expit(strength * x[..., 0] + x[..., 2])
    found = jaxsel.fit_batch(x, y).status
    expected = np.array([separable(*one) for one in zip(x, y, strict=True)])
    assert (found[expected] == Status.SEPARATION).all()
    for r in np.flatnonzero(~expected & (found > Status.ALIASED)):
        # A finite maximum may be called separation only if it has no information worth the name.
        assert found[r] == Status.SEPARATION
        with warnings.catch_warnings(action="ignore"):
            assert sm.Logit(1.0 * y[r], sm.add_constant(x[r])).fit(maxiter=200).bse.max() > 1e4


@given(seeds, searches)
def test_an_interaction_never_stands_without_its_parts(seed, method):
    arrays = simulated("logistic", seed, effects=(0, 0, 1.5, 0, 0))
    names = ["a", "b", "a:b", "c", "d"]
    selected = select_batch(**arrays, names=names, forced=["d"], method=method).selected
    assert (selected[:, :2].all(axis=1) >= selected[:, 2]).all()
    assert selected[:, 4].all()


@families
def test_batched_equals_one_at_a_time(family):
    arrays = simulated(family, seed=7, replicates=21)
    together = select_batch(**arrays, method=ABE())
    for r in (0, 9, 20):
        assert_array_equal(select_batch(**part(arrays, r), method=ABE()).coef[0], together.coef[r])
