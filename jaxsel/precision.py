"""Double precision, without touching the caller's JAX settings."""

from contextlib import AbstractContextManager

import jax


def double_precision() -> AbstractContextManager:
    """Use float64 in this thread."""
    return jax.enable_x64(True)


def require_float64() -> None:
    """Refuse to trace a core function in single precision."""
    if jax.dtypes.canonicalize_dtype(float) != "float64":
        raise RuntimeError(
            "jaxsel computes in float64, which is off. Call this inside "
            "`with jax.enable_x64(True):`, or run `jax.config.update('jax_enable_x64', True)`."
        )
