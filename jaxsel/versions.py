"""The versions that a result depends on."""

import platform
from importlib.metadata import version

from jaxsel import __version__


def versions() -> dict[str, str]:
    """Of jaxsel, Python and the libraries that do the arithmetic."""
    libraries = {name: version(name) for name in ("jax", "jaxlib", "numpyro", "numpy", "pandas")}
    return {"jaxsel": __version__, "python": platform.python_version(), **libraries}
