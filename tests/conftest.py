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
    """Commands that the tests start share one cache of programs, and leave the user's alone."""
    os.environ["JAXSEL_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def float64():
    with jax.enable_x64(True):
        yield
