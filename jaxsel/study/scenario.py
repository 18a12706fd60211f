"""A scenario: a population, a way to sample it, and the model that is fitted to each sample."""

import hashlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from jaxsel import simulate
from jaxsel.batch.limits import check_size
from jaxsel.errors import require, unknown
from jaxsel.models import Layout, Model
from jaxsel.models.factory import make_model
from jaxsel.models.pattern import Promised
from jaxsel.simulate import Population
from jaxsel.simulate.covariates import factors
from jaxsel.simulate.designs import Design
from jaxsel.simulate.null import NullScheme
from jaxsel.study import grids, schema
from jaxsel.study.covariates import Covariates, build_covariates
from jaxsel.study.fingerprint import fingerprint
from jaxsel.study.missing import Gaps, build_gaps
from jaxsel.study.outcomes import Outcome, build_effects, build_outcome
from jaxsel.study.own_measures import OwnMeasures
from jaxsel.study.samples import build_design, resized
from jaxsel.study.schema import parse, place

_TARGETS = {
    "prevalence": simulate.Bernoulli,
    "auc": simulate.Bernoulli,
    "r2": simulate.Gaussian,
    "censoring": simulate.Weibull,
}


@dataclass(frozen=True)
class Offer:
    """What a scenario's samples hold, which a model must suit."""

    family: Any  # the default
    binary: bool | None
    timed: bool
    stratified: bool
    pattern: Promised
    analysis: dict[str, Any]

    def model(self, changes: Mapping[str, Any] | None = None, resampled: bool = False) -> Model:
        """The scenario's model, with a method's own `changes`."""
        options = dict(parse(schema.AnalysisKeys, self.analysis | dict(changes or {})))
        family, ties = options.pop("family") or self.family, options.pop("ties")
        require(family is not None, "This outcome has no built-in family: give `family`.")
        model = make_model(family, **options)
        if model.family.takes("time") or "ties" in (changes or ()):  # scenarios may share `ties`
            model = make_model(family, ties, **options)
        needs, name = model.family.needs, model.family.name
        counted = self.binary is not False or not model.family.binary
        require(counted, f"The {name} family needs a 0/1 outcome.")
        require(self.timed or "time" not in needs, f"The {name} family needs event times.")
        require(
            self.stratified or "strata" not in needs, f"The {name} family needs a matched sample."
        )
        return model.adapted(replace(self.pattern, tied=self.pattern.tied or resampled))


@dataclass(frozen=True)
class Aims:
    """What a scenario's methods should find.

    Attributes
    ----------
    estimands
        By column: a number, or the name of the model whose large-sample value it is.
    true_terms
        If they are stated.
    applies
        By column, whether the generating coefficient is what a model of the terms estimates.
    terms_apply
        Whether the terms with an effect are the ones that a method should select.
    """

    estimands: dict[str, float | str]
    true_terms: list[str] | None
    applies: list[bool]
    terms_apply: bool


@dataclass(frozen=True)
class Varying:
    """What a scenario's grid changes about the shape of its samples."""

    rows: bool = False
    columns: bool = False
    families: tuple[tuple[str, int], ...] = ()  # those whose `count` it sets, with the count here

    @classmethod
    def of(cls, reached: Collection[tuple[str, ...]], covariates: Covariates) -> "Varying":
        """From `grids.reached`."""
        families = tuple(
            (name, len(members))
            for name, members in covariates.families.items()
            if ("covariates", name, "count") in reached
        )
        tables = {path[0] for path in reached}
        return cls("sample" in tables, bool(families) or "terms" in tables, families)


@dataclass(frozen=True)
class Scenario:
    """One point of a study's grid of scenarios.

    Attributes
    ----------
    base
        The name without the grid's parameters.
    targets
        Properties that the population is still to be tuned to.
    test
        The design of the sample in which predictions are tried, if there is one.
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
    offer: Offer
    aims: Aims
    test: Design | None
    measures: OwnMeasures
    fingerprint: str
    gaps: Gaps | None
    varying: Varying

    def effects(self) -> np.ndarray:
        """The generating coefficient of each column."""
        effects = {} if self.null else self.population.effects
        return np.array(by_column(effects, self.layout.columns), float)


def by_column(effects: Mapping[str, Any], columns: tuple[str, ...]) -> list:
    """The effect of each column. ``a:b`` and ``b:a`` are the same."""
    by_factors: dict[tuple[str, ...], Any] = {}
    for term, value in effects.items():
        by_factors[_key(term)] = by_factors.get(_key(term), 0.0) + value
    return [by_factors.get(_key(column), 0.0) for column in columns]


def _key(term: str) -> tuple[str, ...]:
    return tuple(sorted(term.split(":")))


def build_scenario(
    spec: Mapping[str, Any], parameters: dict[str, Any], reached: Collection[tuple[str, ...]] = ()
) -> Scenario:
    """Check one scenario's table, and make everything in it."""
    keys: schema.ScenarioKeys = parse(schema.ScenarioKeys, spec)
    identity, fitted = _identity(spec, keys), isinstance(keys.effects, str)
    resampled, like = None, None
    if keys.data is not None:
        from jaxsel.study import like_data

        with place("data"):
            dataset = like_data.load(keys.data)
            resampled, like = like_data.resampled(dataset), dataset.layout
            keys = parse(schema.ScenarioKeys, like_data.completed(spec, keys, dataset))
        arrays = (np.ascontiguousarray(a).data for a in jax.tree.leaves(dataset.data))
        identity["data"] = [dataset.layout.columns, [hashlib.sha256(a).hexdigest() for a in arrays]]
    else:
        require(not fitted, "Fitted effects need `data`.")

    covariates = build_covariates(keys.covariates, keys.correlations, resampled)
    with place("effects"):
        effects, drawn = build_effects(keys.effects, covariates)
    with place("outcome"):
        outcome = build_outcome(keys.outcome, covariates, None if drawn else effects)
    with place("targets"):
        targets = parse(schema.TargetKeys, keys.targets).model_dump(exclude_none=True)
        for name in targets:
            require(isinstance(outcome.draw, _TARGETS[name]), f"This outcome has no {name!r}.")
        shifted = bool({"entry", "offset"} & set(outcome.roles or ()))
        shifted = shifted or (like is not None and dataset.data.offset is not None)
        require(not (targets and shifted), "They cannot be met with delayed entry or an offset.")
        require(not (targets and drawn), "They cannot be met by effects that are drawn.")
    with place("terms"):
        choice = keys.terms is None, tuple(keys.terms or ()), tuple(keys.forced)
        layout = covariates.layouts.get(choice) or _layout(keys, covariates, like)
        covariates.layouts[choice] = layout
    with place("missing"):
        gaps = build_gaps(keys.missing, covariates, layout)
        require(gaps is None or keys.null is None, "It cannot be joined with `null`.")
    if isinstance(keys.missing, Gaps):
        identity["missing"] = [
            hashlib.sha256(a.tobytes()).hexdigest() for a in jax.tree.leaves(gaps)
        ]
    with place("sample"):
        design = build_design(keys.sample, covariates, outcome, targets, len(layout.columns))
    test = None
    if keys.prediction:
        test = design if keys.prediction is True else resized(design, keys.prediction)
    for sample in filter(None, (design, test)):
        people = max(sample.size, getattr(sample, "population", None) or 0)
        check_size(people, max(len(layout.columns), len(covariates.variables)))
    stratified = like is not None and dataset.data.strata is not None
    offer = _offer(keys, outcome, design, stratified)
    with place("analysis"):
        model = offer.model()
    flips = outcome.binary and not (offer.timed or offer.stratified)
    require(keys.null != "coin_flip" or flips, "null: coin flips need an unmatched 0/1 outcome.")
    require(
        not keys.null or test in (None, design), "null: `prediction` cannot have a size of its own."
    )
    require(not (keys.null and drawn), "null: there are no effects to draw.")

    after = covariates.consequences
    population = Population(
        covariates.source,
        effects,
        outcome.draw,
        outcome.intercept,
        drawn or None,
        tuple(after.values()),
        tuple(after),
        stratified,
    )
    causes = [] if keys.null else [term for term in effects if effects[term] or term in drawn]
    with place("measures"):
        measures = OwnMeasures.of(keys.measures, covariates, layout, causes, outcome)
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
        offer,
        _aims(keys, fitted, covariates, layout, causes, model, outcome),
        test,
        measures,
        fingerprint(identity),
        gaps,
        Varying.of(reached, covariates),
    )


def _identity(spec: Mapping[str, Any], keys: schema.ScenarioKeys) -> dict[str, Any]:
    """What decides the stored results. A truth only decides how they are scored."""
    scoring = ("title", "estimands", *["true_terms"] * (not isinstance(keys.effects, str)))
    identity = {key: value for key, value in spec.items() if key not in scoring}
    if "analysis" in identity:  # format 1 had no such key, so the outline holds it instead
        identity["analysis"] = {k: v for k, v in keys.analysis.items() if k != "centre_products"}
    return identity | {"order": list(keys.covariates)}


def _layout(keys: schema.ScenarioKeys, covariates: Covariates, like: Layout | None) -> Layout:
    terms = list(covariates.variables) if keys.terms is None else covariates.spelt_out(keys.terms)
    require(terms, "There must be at least one.")
    require(len(set(terms)) == len(terms), "A term is listed twice.")
    groups = {term: covariates.columns_of(term) for term in terms}
    columns = [column for members in groups.values() for column in members]
    check_size(1, len(columns))
    with place("forced"):
        layout = Layout.of(columns, groups, covariates.spelt_out(keys.forced))
    own = {term: frozenset(factors(term, covariates.names)) for term in terms}
    if like is None:
        return replace(layout, factors=own)
    centring = like.centring if like.columns == layout.columns else None
    return replace(layout, factors=own | dict(like.factors), centring=centring)


def _offer(keys: schema.ScenarioKeys, outcome: Outcome, design: Design, stratified: bool) -> Offer:
    matched = isinstance(design, simulate.Matched)
    cases = (
        design.cases
        if isinstance(design, simulate.Matched)
        else np.max(getattr(outcome.draw, "cases", 1))
    )
    return Offer(
        "conditional_logistic" if matched else outcome.family,
        outcome.binary,
        outcome.roles is None or "time" in outcome.roles,
        matched or stratified,
        Promised(tied=outcome.family is None, most_cases=int(cases)),
        keys.analysis,
    )


def _aims(
    keys: schema.ScenarioKeys,
    fitted: bool,
    covariates: Covariates,
    layout: Layout,
    causes: list[str],
    model: Model,
    outcome: Outcome,
) -> Aims:
    """A cause that is left out biases the terms that it depends on, and attenuates the others."""
    present = set(map(_key, layout.columns))
    missing = [cause for cause in causes if _key(cause) not in present]
    confounded = any(covariates.related(cause, term) for cause in missing for term in layout.terms)
    suited = model.family.distribution is None or outcome.family is None
    suited = suited or isinstance(outcome.draw, model.family.distribution or object)
    same_scale = suited and (model.family.collapsible or not missing)
    effective = set(map(_key, causes))
    applies = [not confounded and (same_scale or _key(c) not in effective) for c in layout.columns]

    estimands: Any = keys.estimands
    estimands = (
        dict.fromkeys(layout.columns, estimands) if isinstance(estimands, str) else estimands
    )
    for column in estimands:
        require(column in layout.columns, f"estimands: {unknown('column', column, layout.columns)}")
    true_terms = (
        None if fitted or keys.true_terms is None else covariates.spelt_out(keys.true_terms)
    )
    with place("true_terms"):
        layout.mask(true_terms or ())
    return Aims(estimands, true_terms, applies, not confounded)
