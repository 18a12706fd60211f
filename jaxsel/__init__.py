"""Which variable-selection method can I trust?

Names load on first use, so that importing jaxsel is quick and changes no JAX setting.
"""

import functools
import importlib

import lazy_loader

from jaxsel.presentable import Presentable

__version__ = "0.1.0"

Presentable.presenter = functools.partial(importlib.import_module, "jaxsel.report.presenter")

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
