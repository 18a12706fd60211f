"""The large-sample values of the models that a scenario names as its estimands."""

from dataclasses import replace

import numpy as np

from jaxsel.batch.hardware import Hardware
from jaxsel.errors import require, unknown
from jaxsel.study.compute import Engine
from jaxsel.study.samples import resized
from jaxsel.study.scenario import Scenario, Varying
from jaxsel.study.variants import Variant

_PEOPLE, _CELLS, _SAMPLES = 2**17, 2**22, 16


def named_models(scenario: Scenario, variants: list[Variant]) -> dict[str, Variant]:
    """The methods that the estimands name, each of which must be a model chosen in advance."""
    found, names = {}, [variant.name for variant in variants]
    for name in {name for name in scenario.aims.estimands.values() if isinstance(name, str)}:
        require(name in names, f"estimands: {unknown('method', name, names)}")
        found[name] = variants[names.index(name)]
        alone = names.count(name) == 1 and not found[name].method.selects
        require(alone, f"estimands: {name!r} must be a fixed or full model, with one setting.")
        require(
            not scenario.population.drawn_effects, "estimands: drawn effects have no one value."
        )
    return found


def with_values(scenario: Scenario, variants: list[Variant]) -> Scenario:
    """With numbers for names: the mean of a few very large samples, whatever the study's seed.

    If one model is the estimand of every column, its terms are by default the true ones.
    """
    if not (models := named_models(scenario, variants)):
        return scenario
    aims, columns = scenario.aims, scenario.layout.columns
    size = max(min(_PEOPLE, _CELLS // len(columns)), scenario.design.size)
    whole = getattr(scenario.population.covariates, "whole", False)
    require(not whole, "estimands: matched sets that are used as they are have no large sample.")
    large = replace(
        scenario, design=resized(scenario.design, size), test=None, varying=Varying(), gaps=None
    )
    large = replace(
        large, measures=replace(large.measures, functions={}, named=(), covariates=None)
    )
    plain = {name: replace(variant, resampling=None) for name, variant in models.items()}
    found = Engine(large, 0, Hardware.find(), _SAMPLES).records(
        list(plain.values()), range(_SAMPLES)
    )
    estimands = dict(aims.estimands)
    for column, name in aims.estimands.items():
        if isinstance(name, str):
            values = found[plain[name].label]["coef"][:, columns.index(column) - len(columns)]
            require(
                np.isfinite(values).all(), f"estimands: {name!r} has no estimate of {column!r}."
            )
            estimands[column] = float(values.mean())
    true_terms = aims.true_terms
    if true_terms is None and list(aims.estimands.values()) == [next(iter(models))] * len(columns):
        offered = next(iter(models.values())).method.offered(scenario.layout)
        true_terms = [
            term for term, true in zip(scenario.layout.terms, offered, strict=True) if true
        ]
    return replace(scenario, aims=replace(aims, estimands=estimands, true_terms=true_terms))
