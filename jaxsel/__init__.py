"""Which variable-selection method can I trust?

Names load on first use, so that importing jaxsel is quick and changes no JAX setting.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from jaxsel._api import *  # noqa: F403

_MODULES = {
    "batch.arrays": ("fit_batch", "select_batch"),
    "batch.results": ("BatchResult",),
    "errors": ("DataError", "InputError", "StudyError"),
    "models": ("Family",),
    "selection": (
        "ABE",
        "SSVS",
        "Backward",
        "ConfidenceInterval",
        "Fixed",
        "Forward",
        "Full",
        "Purposeful",
        "Stepwise",
        "Univariable",
    ),
    "status": ("Status",),
}
_HOME = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOME)


def __getattr__(name: str) -> Any:
    if name not in _HOME:
        raise AttributeError(f"module 'jaxsel' has no attribute {name!r}")
    return getattr(import_module(f"jaxsel.{_HOME[name]}"), name)


def __dir__() -> list[str]:
    return __all__
