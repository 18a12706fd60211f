"""The array core needs double precision."""

import jax


def require_float64() -> None:
    """Refuse to trace a core function in single precision."""
    if jax.dtypes.canonicalize_dtype(float) != "float64":
        raise RuntimeError(
            "jaxsel computes in float64, which is off. Call this inside "
            "`with jax.enable_x64(True):`, or run `jax.config.update('jax_enable_x64', True)`."
        )
