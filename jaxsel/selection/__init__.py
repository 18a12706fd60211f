"""Selection methods: pure functions of one data set."""

from jaxsel.selection.base import Method, Selection, Selector
from jaxsel.selection.classical import (
    ABE,
    Backward,
    ConfidenceInterval,
    Fixed,
    Forward,
    Full,
    Purposeful,
    Stepwise,
    Univariable,
)
from jaxsel.selection.custom import Coefficients, JaxSelector, PythonSelector
from jaxsel.selection.ssvs.method import SSVS

METHODS: dict[str, type[Method]] = {
    method.name: method
    for method in (
        Backward,
        Forward,
        Stepwise,
        ABE,
        Purposeful,
        Univariable,
        ConfidenceInterval,
        SSVS,
        Full,
        Fixed,
    )
}

__all__ = [
    "ABE",
    "METHODS",
    "SSVS",
    "Backward",
    "Coefficients",
    "ConfidenceInterval",
    "Fixed",
    "Forward",
    "Full",
    "JaxSelector",
    "Method",
    "Purposeful",
    "PythonSelector",
    "Selection",
    "Selector",
    "Stepwise",
    "Univariable",
]
