from . import models, selection, simulate
from .analysis.arrays import fit_batch, select_batch
from .analysis.batch_result import BatchResult
from .analysis.calibration import Calibration, calibrate
from .analysis.prediction import FittedModel, load_model
from .analysis.single import Result, fit, select
from .analysis.stability import Stability, stability
from .analysis.validation import Validation
from .batch.cache import keep_programs
from .data.examples import example_path
from .errors import DataError, InputError, StudyError
from .models import Family
from .selection import (
    ABE,
    SSVS,
    AdaptiveLasso,
    Backward,
    BestSubset,
    Coefficients,
    ConfidenceInterval,
    ElasticNet,
    Fixed,
    Forward,
    Full,
    JaxSelector,
    Lasso,
    Method,
    Purposeful,
    PythonSelector,
    RelaxedLasso,
    Ridge,
    Stepwise,
    Univariable,
)
from .status import Status
from .study.compare import compare
from .study.definition import Study
from .study.own_measures import Replicate
from .study.result import StudyResult, load
from .study.runner import run

__version__: str
__all__ = [
    "ABE",
    "SSVS",
    "AdaptiveLasso",
    "Backward",
    "BatchResult",
    "BestSubset",
    "Calibration",
    "Coefficients",
    "ConfidenceInterval",
    "DataError",
    "ElasticNet",
    "Family",
    "FittedModel",
    "Fixed",
    "Forward",
    "Full",
    "InputError",
    "JaxSelector",
    "Lasso",
    "Method",
    "Purposeful",
    "PythonSelector",
    "RelaxedLasso",
    "Replicate",
    "Result",
    "Ridge",
    "Stability",
    "Status",
    "Stepwise",
    "Study",
    "StudyError",
    "StudyResult",
    "Univariable",
    "Validation",
    "calibrate",
    "compare",
    "example_path",
    "fit",
    "fit_batch",
    "keep_programs",
    "load",
    "load_model",
    "models",
    "run",
    "select",
    "select_batch",
    "selection",
    "simulate",
    "stability",
]
