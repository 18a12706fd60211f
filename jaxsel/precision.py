"""Double precision, without touching the caller's JAX settings."""

from collections.abc import Iterator
from contextlib import contextmanager

import jax


@contextmanager
def double_precision() -> Iterator[None]:
    """Use float64 and full-precision products (no TF32) in this thread."""
    with jax.enable_x64(True), jax.default_matmul_precision("highest"):
        yield


def require_float64() -> None:
    """Refuse to trace a core function in single precision."""
    if jax.dtypes.canonicalize_dtype(float) != "float64":
        raise RuntimeError(
            "jaxsel computes in float64, which is off. Call this inside "
            "`with jax.enable_x64(True):`, or run `jax.config.update('jax_enable_x64', True)`."
        )
