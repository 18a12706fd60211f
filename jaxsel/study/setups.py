"""How one method analyses a scenario's samples, where it has an `analysis` of its own."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxsel.batch.jobs import SelectEach
from jaxsel.batch.limits import check_fits
from jaxsel.batch.tasks import Task
from jaxsel.data.splines import place_knots, restricted_cubic
from jaxsel.errors import InputError, require, require_known
from jaxsel.models import Data, Layout, Model
from jaxsel.study.missing import CompleteCases, ImputeAndSelect
from jaxsel.study.records import Records
from jaxsel.study.resampled import SelectAndResample
from jaxsel.study.scenario import Scenario
from jaxsel.study.schema import place
from jaxsel.study.variants import Variant


@dataclass(frozen=True)
class Setup:
    """The job, the model and the columns of one method in one scenario."""

    scenario: Scenario
    variant: Variant
    model: Model
    layout: Layout
    splines: dict[str, Any]

    @classmethod
    def of(cls, scenario: Scenario, variant: Variant) -> "Setup":
        """Only what can be checked without a sample is."""
        changes, model, layout = dict(variant.analysis), scenario.model, scenario.layout
        splines = changes.pop("splines", {})
        with place("analysis"):
            if changes or variant.resampling:
                model = scenario.offer.model(changes, resampled=variant.resampling is not None)
            if variant.imputations and scenario.gaps is not None:
                model = replace(model, pooled=True)
                if model.firth or model.firth_fallback:
                    raise InputError(model.no_likelihood("Firth's fit"))
            if splines:
                layout = _with_splines(layout, splines)
        return cls(scenario, variant, model, layout, splines)

    def check(self) -> None:
        """Refuse a method that cannot be applied."""
        rows, plan = self.scenario.design.size, self.variant.resampling
        check_fits(self.variant.method, self.layout, self.model, plan.size(rows) if plan else rows)
        Task.of(self.variant.method, self.layout, self.model, None, in_study=True)
        self.job()

    @property
    def incomplete(self) -> bool:
        """Whether the method gets samples with values missing."""
        return self.scenario.gaps is not None and not self.variant.before_deletion

    @property
    def plain(self) -> bool:
        """Whether the method takes the scenario's samples as they are, one fit to each."""
        return not (self.splines or self.incomplete) and self.variant.resampling is None

    @property
    def form(self) -> Hashable:
        """Equal for the methods that take the same samples in the same way."""
        return self.job(), repr(self.splines), self.variant.method.needs_validation

    def job(self) -> Any:
        """What is compiled."""
        gaps, variant = self.scenario.gaps, self.variant
        if gaps is None or not self.incomplete:
            return self._selection()
        if variant.imputations:
            return ImputeAndSelect.of(
                self.model,
                variant.imputations,
                variant.cycles,
                self.layout,
                gaps,
                self.scenario.population.covariates,
            )
        require(
            variant.method.counts_weights and self.model.family.takes("weights"),
            "Complete cases are kept by their weights, which this method or family may not read.",
        )
        require(
            not (self.splines or variant.resampling or self.model.family.unit),
            "In a study, missing values cannot be joined with splines, resampling or matching.",
        )
        return CompleteCases(self._selection())

    def _selection(self) -> Any:
        if (plan := self.variant.resampling) is None:
            return SelectEach(self.model)
        design, outcome = self.scenario.design, self.scenario.population.outcome
        units = design.size
        if self.model.family.unit is not None:
            units = getattr(design, "sets", None) or len(vars(outcome)["cases"])
        return SelectAndResample(self.model, plan, units)

    def expanded(self, batch: Data, knots_from: Data) -> Data:
        """A batch on the host, with splines whose knots come from the same replicate of another."""
        blocks = []
        for j, name in enumerate(self.scenario.layout.columns):
            block = batch.x[:, None, :, j]
            if name in self.splines:
                knots = (self._knots(name, x) for x in knots_from.x[..., j])
                block = np.array(list(map(restricted_cubic, batch.x[..., j], knots)))
            blocks.append(block.swapaxes(1, 2))
        return batch._replace(x=np.concatenate(blocks, axis=2))

    def _knots(self, name: str, x: np.ndarray) -> tuple[float, ...]:
        knots = place_knots(name, x, self.splines[name])
        fits = len(knots) == len(self.layout.terms[name]) + 1
        require(
            fits, f"Ties in {name!r} change the number of its knots: give the knots themselves."
        )
        return knots

    def restated(self, records: Records) -> Records:
        """Over the scenario's columns. A spline that is in the model has no one coefficient."""
        own, intercepts = self.scenario.layout, self.scenario.model.intercepts
        if not self.splines and self.model.intercepts == intercepts:
            return records
        first = {c: self.layout.terms[c][0] for c in self.splines}
        position = [first[c] if c in first else self.layout.columns.index(c) for c in own.columns]
        chosen = records["selected"][:, own.arrays.of_column] & np.isin(own.columns, list(first))
        restated = {}
        for name in ("coef", "se", "lower", "upper"):
            intercept, rest = np.split(records[name], [self.model.intercepts], axis=1)
            columns = np.where(chosen, np.nan, rest[:, position])
            intercept = intercept if self.model.intercepts else np.full((len(rest), 1), np.nan)
            restated[name] = np.hstack([intercept[:, :intercepts], columns])
        return records | restated


def _with_splines(layout: Layout, splines: dict[str, Any]) -> Layout:
    inside = layout.arrays.parts.any(axis=0) | layout.arrays.parts.any(axis=1)
    single = [
        t for t, held in zip(layout.terms, inside, strict=True) if t in layout.columns and not held
    ]
    groups = {term: [layout.columns[j] for j in members] for term, members in layout.terms.items()}
    for name, wanted in splines.items():
        require_known("numeric term outside any interaction", name, single)
        width = len(place_knots(name, np.arange(200.0), wanted)) - 1
        groups[name] = [f"{name}[spline {j + 1}]" for j in range(width)]
    columns = [column for members in groups.values() for column in members]
    return replace(Layout.of(columns, groups, layout.forced), factors=layout.factors)
