"""Covariates, outcomes and sampling designs: pure functions of a key."""

from jaxsel.simulate.covariates import Combination, Copula, Derived, Function, Resampled
from jaxsel.simulate.designs import CaseControl, Cohort, Matched
from jaxsel.simulate.margins import Normal, binary, from_scipy, ordinal
from jaxsel.simulate.null import null_data
from jaxsel.simulate.outcomes import Bernoulli, Counts, Gaussian, Weibull
from jaxsel.simulate.population import People, Population, draw_population
from jaxsel.simulate.sampling import Sample, draw_case_control, draw_matched, sample_case_control

__all__ = [
    "Bernoulli",
    "CaseControl",
    "Cohort",
    "Combination",
    "Copula",
    "Counts",
    "Derived",
    "Function",
    "Gaussian",
    "Matched",
    "Normal",
    "People",
    "Population",
    "Resampled",
    "Sample",
    "Weibull",
    "binary",
    "draw_case_control",
    "draw_matched",
    "draw_population",
    "from_scipy",
    "null_data",
    "ordinal",
    "sample_case_control",
]
