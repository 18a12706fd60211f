"""The batch layer and the array interface."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from support import part, python, simulated

import jaxsel
from jaxsel import models
from jaxsel.batch import program
from jaxsel.batch.hardware import Hardware

ARRAYS = simulated("logistic", seed=0, replicates=40)


def test_chunks_and_threads_change_no_result():
    whole = jaxsel.fit_batch(**ARRAYS, workers=1)
    assert_array_equal(jaxsel.fit_batch(**ARRAYS, workers=3, chunk_size=16).coef, whole.coef)
    assert_array_equal(jaxsel.fit_batch(**part(ARRAYS, 37)).coef[0], whole.coef[37])


def test_batched_linear_algebra_on_all_cores_ends():
    script = """if True:
        import jax.numpy as jnp, numpy as np, jaxsel
        def choose(key, data):
            return jnp.linalg.qr(data.x * jnp.arange(1.0, 33)[:, None, None], "r").sum(axis=(0, 1))
        x = np.random.default_rng(0).normal(size=(1000, 120, 8))
        options = {"family": "linear", "method": jaxsel.JaxSelector(choose)}
        print(jaxsel.select_batch(x[..., 1:], x[..., 0], **options).usable.sum())
    """
    assert python("-c", script).stdout.strip() == "1000"


def test_a_changed_family_is_never_served_from_a_cache():
    script = """if True:
        import jaxsel
        class Scaled(jaxsel.Family):
            def __init__(self, factor):
                self.factor = factor
            def log_likelihood(self, data, predictor):
                return -((self.factor * SCALE * data.y - predictor) ** 2).sum()
        jaxsel.keep_programs()
        for factor in (1, 2):
            print(jaxsel.fit_batch([[0], [1], [2]], [0, 1, 2], family=Scaled(factor)).coef[0, 0])
    """
    for scale in (1, 10):
        slopes = python("-c", script.replace("SCALE", str(scale))).stdout.split()
        assert_allclose(np.array(slopes, float), [scale, 2 * scale])


def test_a_grid_compiles_once():
    jaxsel.select_batch(**ARRAYS, method=jaxsel.ABE())
    compiled = program._cached.cache_info().misses
    for alpha, tau in [(0.05, 0.1), (0.157, 0), (1, 0.05)]:
        jaxsel.select_batch(**part(ARRAYS, slice(3)), method=jaxsel.ABE(alpha, tau))
        jaxsel.select_batch(**ARRAYS, method=jaxsel.Stepwise(alpha), forced=[2])
    assert program._cached.cache_info().misses == compiled


def test_candidates_limit_a_method():
    result = jaxsel.select_batch(**ARRAYS, method=jaxsel.Backward(1.0, candidates=["x2", 3]))
    assert (result.selected == [False, True, False, True, False]).all()


@pytest.mark.parametrize(
    "method",
    [jaxsel.Stepwise(), pytest.param(jaxsel.SSVS(draws=8192), marks=pytest.mark.slow)],
    ids=str,
)
def test_the_accelerator_path_gives_the_same_results(monkeypatch, method):
    """Whole chunks under one vmap, as on a GPU."""
    arrays = part(ARRAYS, slice(3))
    looped = jaxsel.select_batch(**arrays, method=method)
    monkeypatch.setattr(Hardware, "in_turn", False)
    monkeypatch.setattr(Hardware, "memory", lambda self: 10**9)
    whole = jaxsel.select_batch(**arrays, method=method)
    assert_allclose(whole.coef, looped.coef, atol=0.03 if method.random else 1e-9)


def test_the_core_works_under_a_callers_vmap(float64):
    fit = jax.jit(jax.vmap(lambda x, y: models.fit(models.Data(x, y), models.Model())))
    expected = sm.Logit(ARRAYS["y"][2], sm.add_constant(ARRAYS["X"][2])).fit(disp=False)
    assert_allclose(fit(ARRAYS["X"], ARRAYS["y"]).coef[2], expected.params, rtol=1e-6)


def test_single_precision_is_left_on_and_refused():
    assert jaxsel.fit_batch(**ARRAYS).coef.dtype == np.float64
    assert jnp.ones(1).dtype == np.float32
    with pytest.raises(RuntimeError, match="enable_x64"):
        models.fit(models.Data(ARRAYS["X"][0], ARRAYS["y"][0]), models.Model())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": ARRAYS["y"] + 1}, "must be 0 or 1"),
        ({"y": ARRAYS["y"][:, 1:]}, r"shape \(40, 120\)"),
        ({"X": ARRAYS["X"][0, 0]}, "replicates, n, p"),
        ({"X": [["a"]]}, "real numbers"),
        ({"family": "logistc"}, "Did you mean 'logistic'"),
        ({"family": "cox"}, "needs `time`"),
        ({"family": "cox", "time": -np.ones(120)}, "negative"),
        ({"time": np.ones(120)}, "takes no `time`"),
        ({"forced": ["x9"]}, "Unknown term"),
        ({"X": np.ones((40, 120, 120))}, "more than the 120 rows"),
        ({"X": np.broadcast_to(0.0, (40, 120, 1001))}, "past the limits.*GB"),
        ({"device": "tpu"}, "cpu"),
        ({"workers": 0}, "positive whole number"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(jaxsel.InputError, match=message):
        jaxsel.fit_batch(**ARRAYS | changes)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (jaxsel.Backward, {"alpha": 5}),
        (jaxsel.Backward, {"alpha": float("nan")}),
        (jaxsel.Forward, {"test": "rao"}),
        (jaxsel.Stepwise, {"criterion": "aic", "test": "wald"}),
        (jaxsel.ABE, {"tau": -1}),
        (jaxsel.ConfidenceInterval, {"level": 95}),
        (jaxsel.SSVS, {"w": {"x1": 2}}),
        (jaxsel.SSVS, {"spike_variance": 2.0}),
    ],
)
def test_bad_settings_are_named(kind, options):
    with pytest.raises(jaxsel.InputError, match=next(iter(options))):
        kind(**options)


def test_a_selector_that_raises_costs_only_its_replicate():
    def picky(rng, data):
        return [True, False, 1 // int(data.x[0, 0] > 0), False, False]

    result = jaxsel.select_batch(**ARRAYS, method=jaxsel.PythonSelector(picky))
    assert_array_equal(result.status == jaxsel.Status.SELECTOR_ERROR, ARRAYS["X"][:, 0, 0] <= 0)
    assert (result.selected[result.usable] == [True, False, True, False, False]).all()
