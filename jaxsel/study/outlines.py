"""A scenario and its methods, as the plain values that a manifest holds."""

from jaxsel.study.prediction import test_measures
from jaxsel.study.records import Outline
from jaxsel.study.scenario import Scenario
from jaxsel.study.variants import Variant


def outline(scenario: Scenario, variants: list[Variant]) -> Outline:
    """The outline of a scenario whose targets have been met, and whose estimands found."""
    layout, population, aims = scenario.layout, scenario.population, scenario.aims
    constants = {"intercept": population.intercept}
    if hasattr(population.outcome, "sd"):
        constants["sd"] = population.outcome.sd
    constants |= {
        f"effect of {term}": value
        for term, value in population.effects.items()
        if term not in (population.drawn_effects or ())
    }
    return Outline(
        scenario.name,
        scenario.title,
        scenario.parameters,
        scenario.fingerprint,
        scenario.design.size,
        scenario.model.family.name,
        bool(scenario.model.intercepts),
        list(layout.terms),
        layout.arrays.forced.tolist(),
        list(layout.columns),
        layout.arrays.of_column.tolist(),
        scenario.effects().tolist(),
        {name: float(value) for name, value in constants.items()},
        [
            {
                "method": v.name,
                "setting": v.setting,
                "parameters": v.parameters,
                "fingerprint": v.fingerprint,
            }
            for v in variants
        ],
        scenario.model.centre_products,
        scenario.base,
        [f"prediction_{name}" for name in test_measures(scenario)] + scenario.measures.names,
        [
            None if (value := aims.estimands.get(c)) is None else float(value)
            for c in layout.columns
        ],
        aims.applies,
        None if aims.true_terms is None else layout.mask(aims.true_terms).tolist(),
        aims.terms_apply,
        bool(population.drawn_effects),
    )
