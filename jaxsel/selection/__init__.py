"""Selection methods: pure functions of one data set."""

from jaxsel.selection.base import Method, Selection, Selector
from jaxsel.selection.best_subset import BestSubset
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
from jaxsel.selection.penalised.methods import AdaptiveLasso, ElasticNet, Lasso, RelaxedLasso, Ridge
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
        Lasso,
        Ridge,
        ElasticNet,
        AdaptiveLasso,
        RelaxedLasso,
        BestSubset,
        Full,
        Fixed,
    )
}

__all__ = [
    "ABE",
    "METHODS",
    "SSVS",
    "AdaptiveLasso",
    "Backward",
    "BestSubset",
    "Coefficients",
    "ConfidenceInterval",
    "ElasticNet",
    "Fixed",
    "Forward",
    "Full",
    "JaxSelector",
    "Lasso",
    "Method",
    "Purposeful",
    "PythonSelector",
    "RelaxedLasso",
    "Ridge",
    "Selection",
    "Selector",
    "Stepwise",
    "Univariable",
]
