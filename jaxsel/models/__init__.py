"""Families, the Newton fit and test statistics: pure functions of one data set."""

from jaxsel.models.data import Data
from jaxsel.models.estimates import Estimates, Inference, fit
from jaxsel.models.families import ConditionalLogistic, Cox, Family, Linear, Logistic, Poisson
from jaxsel.models.newton import Fit, fit_columns
from jaxsel.models.problem import Model, Problem, prepare
from jaxsel.models.significance import TermTests, term_tests
from jaxsel.models.terms import Layout, Terms

__all__ = [
    "ConditionalLogistic",
    "Cox",
    "Data",
    "Estimates",
    "Family",
    "Fit",
    "Inference",
    "Layout",
    "Linear",
    "Logistic",
    "Model",
    "Poisson",
    "Problem",
    "TermTests",
    "Terms",
    "fit",
    "fit_columns",
    "prepare",
    "term_tests",
]
