"""Model families. Each is one file, and one line below."""

from jaxsel.models.families.base import Family
from jaxsel.models.families.conditional import ConditionalLogistic
from jaxsel.models.families.cox import Cox, Ties
from jaxsel.models.families.linear import Linear
from jaxsel.models.families.logistic import Logistic
from jaxsel.models.families.poisson import Poisson

FAMILIES: dict[str, type[Family]] = {
    family.name: family for family in (Logistic, Linear, Cox, ConditionalLogistic, Poisson)
}

__all__ = [
    "FAMILIES",
    "ConditionalLogistic",
    "Cox",
    "Family",
    "Linear",
    "Logistic",
    "Poisson",
    "Ties",
]
