"""Every point of a path meets the conditions of optimality, by gradients that are written here."""

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from support import simulated

import jaxsel
from jaxsel.models.data import weighted

KINDS = ("plain", "separated", "collinear", "scaled")


class Robust(jaxsel.Family):
    """A user's family, whose curvature vanishes far from the fit."""

    name = "robust"

    def log_likelihood(self, outcome, predictor):
        return -weighted(jnp.sqrt(1 + (outcome.y - predictor) ** 2), outcome.weights).sum()


def residuals(family, data, eta):
    """The derivative of the log-likelihood by each row's predictor."""
    y = data["y"].astype(float)
    if family in ("cox", "conditional_logistic"):
        if family == "cox":
            at_risk = data["time"] >= data["time"][:, None]
        else:
            at_risk = data["strata"] == data["strata"][:, None]
        within = np.where(at_risk, eta, -np.inf)
        risk = np.exp(within - within.max(axis=1, keepdims=True))
        return y - y @ (risk / risk.sum(axis=1, keepdims=True))
    if family == "robust":
        return (y - eta) / np.hypot(1, y - eta)
    return y - {"linear": np.positive, "logistic": expit, "poisson": np.exp}[family](eta)


def awkward(family, kind, seed, rows, width):
    effects = np.pad([0.8, -0.5, 0.25], (0, width - 3))
    arrays = simulated(family.replace("robust", "linear"), seed, 1, rows, effects)
    data = {name: a[0] for name, a in arrays.items() if name != "family"}
    x, rng = data["X"], np.random.default_rng(seed)
    if kind == "separated":
        x[:, 3] = -data["time"] if family == "cox" else data["y"]
    elif kind == "collinear":
        x[:, 3], x[:, 4] = x[:, 0], x[:, 0] + x[:, 1]
        x[:, 7] = x[:, 1] + 1e-4 * rng.normal(size=rows)
    elif kind == "scaled":
        x[:] = (x + 1000 * rng.normal(size=width)) * 10.0 ** rng.integers(-6, 7, width)
    return data


def assert_optimal(family, data, l1_ratio, groups):
    x = data["X"]
    rows, centred = len(x), x - x.mean(axis=0)
    result = jaxsel.select_batch(
        **data | {"X": x[None]},
        family=Robust() if family == "robust" else family,
        **({"ties": "breslow"} if family == "cox" else {}),
        terms={f"g{group[0]}": group for group in groups},
        method=jaxsel.ElasticNet(l1_ratio, penalty=1e-4),
        history=True,
    )
    assert result.status[0] == 0
    grouped = {j for group in groups for j in group}
    terms = [*groups, *([j] for j in range(x.shape[1]) if j not in grouped)]
    bases = [np.linalg.qr(centred[:, term])[0] * np.sqrt(rows) for term in terms]
    path, first = result.history, result.model.intercepts
    unit = data["y"].std() if family == "linear" else 1
    assert path.penalties[0, path.length[0] - 1] == 1e-4
    for penalty, coef in list(zip(path.penalties[0], path.coef[0], strict=True))[
        1 : path.length[0]
    ]:
        slopes = coef[first:]
        middle = coef[0] + x.mean(axis=0) @ slopes if first else 0
        pull = residuals(family, data, middle + centred @ slopes) / rows
        errors = [pull.sum()]
        for term, basis in zip(terms, bases, strict=True):
            b, score = basis.T @ centred[:, term] @ slopes[term] / rows, pull @ basis
            limit = penalty * l1_ratio * np.sqrt(len(term))
            if b.any():
                held = limit * b / np.linalg.norm(b) + penalty * (1 - l1_ratio) * b / unit
                errors.append(np.abs(score - held).max())
            else:
                errors.append(np.linalg.norm(score) - limit)
        assert max(errors) < 3e-6 * path.penalties[0, 0] * l1_ratio


def families(quick, *others):
    slow = [pytest.param(name, marks=pytest.mark.slow) for name in others]
    return pytest.mark.parametrize("family", [quick, *slow])


SEEDS = st.integers(0, 10**6)


@families("logistic", "linear", "poisson", "cox", "conditional_logistic", "robust")
@settings(max_examples=12)
@given(st.sampled_from(KINDS), SEEDS)
def test_lasso(family, kind, seed):
    assert_optimal(family, awkward(family, kind, seed, 45, 8), 1.0, [])


@families("linear", "logistic", "poisson", "cox", "conditional_logistic", "robust")
@settings(max_examples=8)
@given(st.sampled_from(KINDS), SEEDS)
def test_lasso_with_more_columns_than_rows(family, kind, seed):
    assert_optimal(family, awkward(family, kind, seed, 24, 70), 1.0, [])


@families("conditional_logistic", "logistic", "robust")
@settings(max_examples=8)
@given(st.sampled_from(KINDS), SEEDS, st.sampled_from([0.05, 0.5, 0.999]))
def test_elastic_net_with_groups(family, kind, seed, l1_ratio):
    size = (24, 70) if family == "logistic" else (45, 8)
    assert_optimal(family, awkward(family, kind, seed, *size), l1_ratio, [[0, 2], [1, 5, 6]])
