import os

import jax
import pytest
from hypothesis import HealthCheck, settings

from jaxsel import backend

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")

# Compiling is most of the tests' time, and the lowest level takes 60% off it. With XLA_FLAGS set,
# even to nothing, all is compiled as it is for users.
LOWEST = "--xla_backend_optimization_level=0"
HASTY = os.environ.setdefault("XLA_FLAGS", LOWEST) == LOWEST
OPTIMISED = backend._LEVELS | {"full": 1}


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Before the test's fixtures, of any scope."""
    if HASTY:
        optimised = item.get_closest_marker("optimised")
        backend._LEVELS = OPTIMISED if optimised else dict.fromkeys(OPTIMISED, 0)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """All workers, and the commands they start, share one cache, and leave the user's alone."""
    own = tmp_path_factory.getbasetemp()
    run = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    os.environ["JAXSEL_CACHE_DIR"] = os.environ.get("JAXSEL_TEST_CACHE", str(run / "cache"))


@pytest.fixture
def float64():
    with jax.enable_x64(True):
        yield
