"""A result as JSON, for programs."""

import dataclasses
import math
from collections.abc import Mapping
from enum import Enum
from typing import Any

import numpy as np
import pandas as pd

from jaxsel.analysis.result import Analysis
from jaxsel.selection import Method
from jaxsel.selection.options import shown
from jaxsel.versions import versions

_INTERNAL = ("dataset", "options", "manifest", "draws", "noted", "model", "intervals", "display")


def to_dict(result: Any) -> dict[str, Any]:
    """Every field of a result but SSVS's draws, with its settings and versions."""
    values = _plain(result) | _plain({"settings": result.settings, "versions": versions()})
    if isinstance(result, Analysis):
        values = _plain(result.facts()) | values
    elif result.manifest.study.get("verdict"):
        values["verdict"] = _plain(result.verdict)
    return values


def _plain(value: Any) -> Any:
    if isinstance(value, Enum):
        return value.name.lower()
    if isinstance(value, Method):
        return _plain({"name": value.name, **value.options()})
    if dataclasses.is_dataclass(value):
        notices = {"notices": value.notices} if isinstance(value, Analysis) else {}
        return _plain(notices) | {
            k: _plain(item)
            for k, item in vars(value).items()
            if k not in _INTERNAL and not k.startswith("_")
        }
    if isinstance(value, pd.Series):
        value = value.to_frame()
    if isinstance(value, pd.DataFrame):
        labelled = value.index.name and value.index.name not in value.columns
        return _plain((value.reset_index() if labelled else value).to_dict("records"))
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, bool | int | str) else shown(value)
