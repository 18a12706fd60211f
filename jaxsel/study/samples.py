"""A scenario's sampling design, from its table."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from jaxsel import simulate
from jaxsel.errors import require, require_known
from jaxsel.simulate.designs import Design
from jaxsel.study import schema
from jaxsel.study.covariates import Covariates
from jaxsel.study.outcomes import Outcome
from jaxsel.study.schema import parse, parse_kind, place

_DESIGNS: dict[str, tuple[type, Callable]] = {
    "cohort": (schema.CohortKeys, simulate.Cohort),
    "case_control": (schema.CaseControlKeys, simulate.CaseControl),
    "matched": (schema.MatchedKeys, simulate.Matched),
}
_EPV = "events_per_variable"


def build_design(
    table: dict[str, Any],
    covariates: Covariates,
    outcome: Outcome,
    targets: dict[str, float],
    width: int,
) -> Design:
    """For `width` candidate columns."""
    (kind, make), rest = parse_kind(table, "design", _DESIGNS, "cohort")
    if _EPV in rest:
        with place(_EPV):
            events = parse(schema.Positive, rest.pop(_EPV)) * width
            sizes = _for_events(events, make, rest, outcome, targets)
            require(
                not sizes.keys() & rest.keys(), f"It sets {next(iter(sizes))!r}: give only one."
            )
            rest |= sizes
    options: dict[str, Any] = dict(parse(kind, rest))
    if "match" in options:
        for name in options["match"]:
            require_known("covariate", name, covariates.names)
        options["match"] = tuple(options["match"].items())
    if "cases" in options:
        plain = outcome.binary is not False and "time" not in (outcome.roles or ())
        require(plain, "Cases and controls need a bernoulli outcome.")
    return make(**options)


def _for_events(
    events: float, make: Callable, rest: dict, outcome: Outcome, targets: dict[str, float]
) -> dict[str, int]:
    """The sizes that give this many events, on average. In a linear model, every row is one."""

    def whole(count: float) -> int:
        return math.ceil(round(count, 6))

    if make is simulate.Matched:
        return {"sets": whole(events / parse(schema.Count, rest.get("cases", 1)))}
    if make is simulate.CaseControl:
        ratio = parse(schema.Positive, rest.pop("controls_per_case", 1.0))
        return {"cases": whole(events), "controls": whole(whole(events) * ratio)}
    if "prevalence" in targets:
        return {"size": whole(events / min(targets["prevalence"], 1 - targets["prevalence"]))}
    require(
        outcome.binary is False or "censoring" in targets,
        "The share of events must be known: give `targets.prevalence` or `targets.censoring`.",
    )
    return {"size": whole(events / (1 - targets.get("censoring", 0.0)))}


def resized(design: Any, size: int) -> Design:
    """The same design with about `size` people."""
    factor = size / design.size
    names = (
        ("sets",) if "sets" in vars(design) else {"size", "cases", "controls"} & set(vars(design))
    )
    changes = {name: max(1, round(factor * vars(design)[name])) for name in names}
    for name in ("population", "max_draws"):
        if vars(design).get(name) and factor > 1:
            changes[name] = math.ceil(factor * vars(design)[name])
    return replace(design, **changes)
