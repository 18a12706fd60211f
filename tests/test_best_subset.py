"""Best subset against leaps, and against enumeration."""

import itertools

import numpy as np
import pytest
from support import reference, simulated
from test_penalised_cases import arrays

import jaxsel

CASES = [case for case in reference("penalised")["cases"] if case["method"] == "best_subset"]
FAMILIES = ("logistic", "linear", "poisson", "cox", "conditional_logistic")
slow = pytest.mark.slow


@pytest.mark.parametrize(
    "case", [CASES[0], *(pytest.param(c, marks=slow) for c in CASES[1:])], ids=lambda c: c["id"]
)
def test_reference_cases(case):
    given, _ = arrays(case)
    names = np.array(given["names"])
    for criterion in ("aic", "bic"):
        expected = case["expected"][criterion]
        result = jaxsel.select_batch(**given, method=jaxsel.BestSubset(criterion))
        assert result.exact[0]
        assert names[result.selected[0]].tolist() == expected["columns"]
        np.testing.assert_allclose(result.coef[0], expected["coef"], rtol=1e-6)
    sizes = result.history
    for size, expected in enumerate(case["expected"]["by_size"]):
        columns = sizes.included[0, size][result.layout.arrays.of_column]
        assert names[columns].tolist() == expected["columns"]
        assert -2 * sizes.log_likelihood[0, size] == pytest.approx(expected["minus_2_log_lik"])
    if "bic_events" in case["expected"]:
        by_events = -2 * sizes.log_likelihood[0] + np.log(given["y"].sum()) * sizes.df[0]
        assert by_events.min() == pytest.approx(case["expected"]["bic_events"]["value"])


def awkward(family, seed):
    """A factor, an interaction, a forced term, and in one replicate each a copy and a constant."""
    given = simulated(family, seed, replicates=6, effects=(0.6, -0.4, 0.3, 0.2, 0, 0.2, 0, 0))
    x = given["X"]
    x[..., 7] = x[..., 0] * x[..., 1]
    x[0, :, 6], x[1, :, 4] = x[0, :, 0] - x[0, :, 2], 0.0
    names = ["a", "b", "c", "f1", "f2", "d", "e", "a:b"]
    return given | {"names": names, "terms": {"f": ["f1", "f2"]}, "forced": ["d"]}


@slow
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("hierarchy", [True, False])
def test_equals_enumeration(family, hierarchy):
    given, free = awkward(family, 5), ["a", "b", "c", "f", "e", "a:b"]
    given["centre_products"] = False
    subsets = [s for size in range(7) for s in itertools.combinations(free, size)]
    subsets = [s for s in subsets if not hierarchy or "a:b" not in s or {"a", "b"} <= set(s)]
    fits = [jaxsel.select_batch(**given, method=jaxsel.Fixed(subset)) for subset in subsets]
    deviance = np.array([-2 * fit.log_likelihood for fit in fits])
    df = np.array([fit.selected.sum(axis=1) for fit in fits])
    for criterion, price in ("aic", 2), ("bic", np.log(120)):
        method = jaxsel.BestSubset(criterion, hierarchy)
        result = jaxsel.select_batch(**given, method=method, history=True)
        assert result.exact.all()
        found = -2 * result.log_likelihood + price * result.selected.sum(axis=1)
        np.testing.assert_allclose(found, (deviance + price * df).min(axis=0), rtol=1e-10)
    for size in range(7):
        least = deviance[[len(subset) == size for subset in subsets]].min(axis=0)
        np.testing.assert_allclose(-2 * result.history.log_likelihood[:, size], least, rtol=1e-10)


@pytest.mark.slow
def test_an_exhausted_budget_is_never_called_exact():
    given = awkward("logistic", 5) | {"centre_products": False, "history": True}
    result = jaxsel.select_batch(**given, method=jaxsel.BestSubset(max_models=3))
    assert (result.status == jaxsel.Status.STEP_LIMIT).all()
    assert not result.exact.any()
    assert not result.history.exact.any()


def test_too_many_terms_are_refused():
    with pytest.raises(jaxsel.InputError, match="at most 40 terms, and there are 41"):
        jaxsel.select_batch(np.zeros((1, 99, 41)), np.zeros(99), method=jaxsel.BestSubset())
