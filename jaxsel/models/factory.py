"""A model from the options of the public calls."""

from collections.abc import Collection

from jaxsel.errors import InputError, require, require_known
from jaxsel.models.data import ROLES
from jaxsel.models.families import FAMILIES, Family, Ties
from jaxsel.models.problem import Model


def make_model(
    family: str | Family = "logistic",
    ties: Ties | None = None,
    intercept: bool = True,
    firth: bool = False,
    robust: bool = False,
    on_separation: str = "stop",
    centre_products: bool = True,
    roles: Collection[str] = (),
    pooled: bool = False,
) -> Model:
    """Check the options, each of which must be able to take effect in data with these `roles`."""
    choices = ("stop", "continue", "firth")
    require_known("on_separation", on_separation, choices)
    if not isinstance(family, Family):
        require_known("family", family, FAMILIES)
        family = FAMILIES[family]()
    try:
        hash(family)
    except TypeError as error:
        raise InputError(f"A family's attributes must be hashable: {error}.") from None
    if ties is not None:
        family = family.with_ties(ties)
    require(
        not (firth and family.quadratic),
        f"Firth's penalty does not apply to the {family.name} family.",
    )
    require(not (firth and robust), "Choose `firth` or `robust`: they cannot be combined.")
    fall_back = on_separation == "firth" and not family.quadratic
    require(not (fall_back and robust), "Firth's fit has no robust errors to fall back on.")
    require(on_separation != "firth" or not firth, "Firth's fit is on: unset `on_separation`.")
    intercept = bool(intercept) or not family.has_intercept
    keep = on_separation == "continue"
    spoilt_by = next((r for r in ROLES if r in roles and ROLES[r].spoils_likelihood), None)
    switches = bool(firth), bool(robust or spoilt_by), keep, bool(centre_products), fall_back
    model = Model(family, intercept, *switches, spoilt_by, pooled)
    if (firth or fall_back) and (refusal := model.no_likelihood("Firth's fit")):
        raise InputError(refusal)
    return model
