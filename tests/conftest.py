import os

import jax
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")

# Compiling is most of the tests' time, and this level takes a quarter off it.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=1")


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
