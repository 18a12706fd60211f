"""A scenario: a population, a way to sample it, and the model that is fitted to each sample."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from jaxsel import simulate
from jaxsel.batch.jobs import check_size
from jaxsel.errors import require, unknown
from jaxsel.models import Layout, Model
from jaxsel.models.factory import make_model
from jaxsel.models.families import FAMILIES
from jaxsel.models.pattern import Promised
from jaxsel.simulate import Population
from jaxsel.simulate.covariates import factors
from jaxsel.simulate.designs import Design
from jaxsel.simulate.null import NullScheme
from jaxsel.study import grids, schema
from jaxsel.study.covariates import Covariates, build_covariates
from jaxsel.study.fingerprint import fingerprint
from jaxsel.study.schema import parse, parse_kind, place

#: For each distribution: its outcome, and the first family that draws it.
_OUTCOMES: dict[str, tuple[Any, str]] = {
    family.distribution.name: (family.distribution, name)
    for name, family in reversed(FAMILIES.items())
    if family.distribution is not None
}
#: The keys of those that have more than an intercept.
_PARAMETERS = {"normal": schema.NormalKeys, "weibull": schema.WeibullKeys}
_DESIGNS: dict[str, tuple[type, Callable]] = {
    "cohort": (schema.CohortKeys, simulate.Cohort),
    "case_control": (schema.CaseControlKeys, simulate.CaseControl),
    "matched": (schema.MatchedKeys, simulate.Matched),
}
_TARGETS = {
    "prevalence": simulate.Bernoulli,
    "auc": simulate.Bernoulli,
    "r2": simulate.Gaussian,
    "censoring": simulate.Weibull,
}


@dataclass(frozen=True)
class Scenario:
    """One point of a study's grid of scenarios.

    Attributes
    ----------
    base
        The name without the grid's parameters.
    targets
        Properties that the population is still to be tuned to.
    fingerprint
        Changes whenever the scenario's replicates would.
    """

    name: str
    base: str
    title: str
    parameters: dict[str, Any]
    population: Population
    targets: dict[str, float]
    design: Design
    null: NullScheme | None
    layout: Layout
    model: Model
    prediction: bool
    fingerprint: str

    def effects(self) -> np.ndarray:
        """The true coefficient of each column. ``a:b`` and ``b:a`` are the same."""
        by_factors: dict[tuple[str, ...], float] = {}
        for term, value in {} if self.null else self.population.effects.items():
            key = tuple(sorted(term.split(":")))
            by_factors[key] = by_factors.get(key, 0.0) + float(value)
        return np.array(
            [by_factors.get(tuple(sorted(c.split(":"))), 0.0) for c in self.layout.columns]
        )


def build_scenario(spec: Mapping[str, Any], parameters: dict[str, Any]) -> Scenario:
    """Check one scenario's table, and make everything in it."""
    keys: schema.ScenarioKeys = parse(schema.ScenarioKeys, spec)
    identity = {key: value for key, value in spec.items() if key != "title"}
    identity["order"] = list(keys.covariates)
    if "analysis" in identity:  # format 1 had no such key, so the outline holds it instead
        identity["analysis"] = {k: v for k, v in keys.analysis.items() if k != "centre_products"}
    resampled, relations = None, {}
    if keys.data is not None:
        from jaxsel.study import like_data

        with place("data"):
            dataset = like_data.load(keys.data)
            resampled, relations = like_data.resampled(dataset), dict(dataset.layout.factors)
            implied: dict[str, Any] = {"sample": {"design": "cohort", "size": dataset.n_used}}
            if keys.effects == "fitted":
                implied |= like_data.fitted(dataset, keys.true_terms, keys.forced)
                spec = {key: value for key, value in spec.items() if key != "effects"}
        keys = parse(schema.ScenarioKeys, grids.merge(implied, spec))
        arrays = (np.ascontiguousarray(a).data for a in jax.tree.leaves(dataset.data))
        identity["data"] = [dataset.layout.columns, [hashlib.sha256(a).hexdigest() for a in arrays]]
    else:
        require(keys.effects != "fitted" and not keys.true_terms, "Fitted effects need `data`.")

    covariates = build_covariates(keys.covariates, keys.correlations, resampled)
    with place("effects"):
        effects: dict[str, float] = parse(dict[str, schema.Number], keys.effects)
        for term in effects:
            columns = covariates.columns_of(term)
            require(
                columns == [term], f"{term!r} has several columns: name one, as {columns[0]!r}."
            )
    with place("outcome"):
        outcome, intercept, family = _outcome(keys.outcome)
    with place("sample"):
        design = _design(keys.sample, covariates, outcome)
    with place("targets"):
        targets: dict[str, float] = parse(schema.TargetKeys, keys.targets).model_dump(
            exclude_none=True
        )
        for name in targets:
            require(isinstance(outcome, _TARGETS[name]), f"This outcome has no {name!r}.")
    with place("terms"):
        layout = _layout(keys, covariates, relations)
    drawn = max(design.size, getattr(design, "population", None) or 0)
    check_size(drawn, max(len(layout.columns), len(covariates.variables)))
    with place("analysis"):
        model = _model(parse(schema.AnalysisKeys, keys.analysis), family, outcome, design)
    flips = _properties(outcome) == (True, ("y",)) and not isinstance(design, simulate.Matched)
    require(keys.null != "coin_flip" or flips, "null: coin flips need an unmatched 0/1 outcome.")
    population = Population(covariates.source, effects, outcome, intercept)
    return Scenario(
        f"{keys.name} ({grids.describe(parameters)})" if parameters else keys.name,
        keys.name,
        keys.title,
        parameters,
        jax.tree.map(lambda values: np.asarray(values, float), population),
        targets,
        design,
        keys.null,
        layout,
        model,
        keys.prediction,
        fingerprint(identity),
    )


def _outcome(table: dict[str, Any]) -> tuple[Any, float, str | None]:
    if callable(custom := table.get("distribution")):
        rest = {key: value for key, value in table.items() if key != "distribution"}
        return jax.tree_util.Partial(custom), parse(schema.BernoulliKeys, rest).intercept, None
    (make, family), rest = parse_kind(table, "distribution", _OUTCOMES, "bernoulli")
    options: dict[str, Any] = dict(parse(_PARAMETERS.get(make.name, schema.BernoulliKeys), rest))
    low, high = options.get("follow_up") or (0, 0)
    require(low <= high, "follow_up: the shortest time comes first.")
    intercept = options.pop("intercept")
    return make(**options), intercept, family


def _design(table: dict[str, Any], covariates: Covariates, outcome: Any) -> Design:
    (kind, make), rest = parse_kind(table, "design", _DESIGNS, "cohort")
    options: dict[str, Any] = dict(parse(kind, rest))
    if "match" in options:
        for name in options["match"]:
            require(name in covariates.names, unknown("covariate", name, covariates.names))
        options["match"] = tuple(options["match"].items())
    if "cases" in options:
        binary, draws = _properties(outcome)
        require(
            binary is not False and "time" not in (draws or ()),
            "Cases and controls need a bernoulli outcome.",
        )
    return make(**options)


def _layout(keys: schema.ScenarioKeys, covariates: Covariates, relations: dict) -> Layout:
    terms = list(covariates.variables) if keys.terms is None else covariates.spelt_out(keys.terms)
    require(terms, "There must be at least one.")
    require(len(set(terms)) == len(terms), "A term is listed twice.")
    groups = {term: covariates.columns_of(term) for term in terms}
    columns = [column for members in groups.values() for column in members]
    check_size(1, len(columns))
    with place("forced"):
        layout = Layout.of(columns, groups, covariates.spelt_out(keys.forced))
    own = {term: frozenset(factors(term, covariates.names)) for term in terms}
    return replace(layout, factors=own | relations)


def _properties(outcome: Any) -> tuple[bool | None, tuple[str, ...] | None]:
    """Whether an outcome is 0 or 1, and the roles that it draws. A user's function does not say."""
    if isinstance(outcome, jax.tree_util.Partial):
        return None, None
    return outcome.binary, outcome.draws


def _model(keys: schema.AnalysisKeys, default: str | None, outcome: Any, design: Design) -> Model:
    matched = isinstance(design, simulate.Matched)
    options = dict(keys)
    family: Any = options.pop("family") or ("conditional_logistic" if matched else default)
    require(family is not None, "This outcome has no built-in family: give `family`.")
    ties, (binary, draws) = options.pop("ties"), _properties(outcome)
    model = make_model(family, **options)
    if model.family.takes("time"):  # scenarios of several families may share `ties`
        model = make_model(family, ties, **options)
    family, name = model.family, model.family.name
    require(binary is not False or not family.binary, f"The {name} family needs a 0/1 outcome.")
    timed = draws is None or "time" in draws
    require(timed or "time" not in family.needs, f"The {name} family needs event times.")
    require(matched or "strata" not in family.needs, f"The {name} family needs a matched sample.")
    cases = design.cases if isinstance(design, simulate.Matched) else 1
    return model.adapted(Promised(tied=draws is None, most_cases=cases))
