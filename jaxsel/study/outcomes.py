"""A scenario's effects and outcome, from their tables."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxsel.errors import require
from jaxsel.models.families import FAMILIES
from jaxsel.simulate.covariates import factors
from jaxsel.simulate.margins import Standardised
from jaxsel.simulate.population import DrawnEffect
from jaxsel.study import schema
from jaxsel.study.covariates import Covariates, build_margin
from jaxsel.study.schema import parse, parse_kind, place

#: For each distribution: its outcome, and the first family that draws it.
_OUTCOMES: dict[str, tuple[Any, str]] = {
    family.distribution.name: (family.distribution, name)
    for name, family in reversed(FAMILIES.items())
    if family.distribution is not None
}
#: The keys of those that have more than an intercept.
_PARAMETERS = {
    "normal": schema.NormalKeys,
    "weibull": schema.WeibullKeys,
    "poisson": schema.PoissonKeys,
}
_MORE_ROLES = {"entry": "entry", "exposure": "offset"}


class Outcome(NamedTuple):
    """How outcomes are drawn, and what is known of them. A user's function tells nothing."""

    draw: Any
    intercept: float
    family: str | None  # the one that suits it
    binary: bool | None
    roles: tuple[str, ...] | None


def build_effects(
    table: Any, covariates: Covariates
) -> tuple[dict[str, float], dict[str, DrawnEffect]]:
    """The fixed effects, with 0 for each of the others; and those drawn for each replicate."""
    fixed, drawn = {}, {}
    for name, value in parse(dict[str, Any], table).items():
        for term in covariates.spelt_out([name]):
            columns = covariates.columns_of(term)
            require(
                columns == [term], f"{term!r} has several columns: name one, as {columns[0]!r}."
            )
            caused = set(factors(term, covariates.names)) & set(covariates.consequences)
            require(not caused, f"{term!r} follows from the outcome, so it cannot cause it.")
            with place(name):
                if isinstance(value, Mapping):
                    rest = dict(value)
                    absent = parse(schema.Probability, rest.pop("probability_zero", 0.0))
                    drawn[term] = DrawnEffect(build_margin(rest), absent)
                fixed[term] = 0.0 if isinstance(value, Mapping) else parse(schema.Number, value)
    return fixed, drawn


def build_outcome(
    table: dict[str, Any], covariates: Covariates, effects: dict[str, float] | None
) -> Outcome:
    """`effects` are None where they differ between replicates."""
    if callable(given := table.get("distribution")):
        rest = {key: value for key, value in table.items() if key != "distribution"}
        intercept = parse(schema.BernoulliKeys, rest).intercept
        if jax.tree_util.all_leaves([given]):  # not one of jaxsel's own records
            return Outcome(jax.tree_util.Partial(given), intercept, None, None, None)
        return Outcome(
            given, intercept, None, *(getattr(given, k, None) for k in ("binary", "draws"))
        )
    (make, family), rest = parse_kind(table, "distribution", _OUTCOMES, "bernoulli")
    options: dict[str, Any] = dict(parse(_PARAMETERS.get(make.name, schema.BernoulliKeys), rest))
    for key in ("follow_up", "entry", "exposure"):
        low, high = options.get(key) or (0, 0)
        require(low <= high, f"{key}: the shortest time comes first.")
    if options.get("errors") is not None:
        with place("errors"):
            options["errors"] = Standardised.of(build_margin(options["errors"]))
    if (snr := options.pop("snr", None)) is not None:
        with place("snr"):
            require("sd" not in table, "It sets `sd`: give only one of them.")
            require(effects, "It needs effects that are the same in every replicate.")
            values = np.array(list((effects or {}).values()))
            signal = values @ covariates.covariance(list(effects or ())) @ values
            options["sd"] = float(np.sqrt(signal / snr))
    intercept = options.pop("intercept")
    more = [role for key, role in _MORE_ROLES.items() if options.get(key)]
    return Outcome(make(**options), intercept, family, make.binary, (*make.draws, *more))
