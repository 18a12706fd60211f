"""How a design's columns were made, as a table from which a reader could make them again."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from jaxsel.report.document import Section

_SPLINE = (
    "With knots k(1) to k(m), a spline's first column is x. Column j + 1 is c(j) - c(m-1) (k(m) - "
    "k(j)) / (k(m) - k(m-1)) + c(m) (k(m-1) - k(j)) / (k(m) - k(m-1)), where c(j) is "
    "max(x - k(j), 0)^3 / (k(m) - k(1))^2."
)


def recipe_section(recipe: Mapping[str, Any]) -> Section:
    """From `Recipe.to_dict`."""
    parts = recipe["parts"]
    rows = [[", ".join(part["from"]), _coding(part)] for part in parts.values()]
    table = pd.DataFrame(rows, list(parts), ["From", "Coding"])
    notes = [_SPLINE] * any("knots" in part for part in parts.values())
    return Section("How the variables were coded", table, notes, folded=True)


def _coding(part: Mapping[str, Any]) -> str:
    described = {
        "Levels": part.get("levels"),
        "Codes": part.get("codes"),
        "Restricted cubic spline with knots": part.get("knots"),
        **{f"Contrast {name}": weights for name, weights in part.get("contrasts", {}).items()},
        **part.get("transforms", {}),
    }
    return ". ".join(f"{k}: {_listed(v)}" for k, v in described.items() if v) or "A number"


def _listed(value: Any) -> str:
    if isinstance(value, Mapping):
        return "; ".join(f"{k} = {_listed(v)}" for k, v in value.items() if v is not None)
    if isinstance(value, list):
        return ", ".join(map(_listed, value))
    return f"{value:.10g}" if isinstance(value, float) else str(value)
