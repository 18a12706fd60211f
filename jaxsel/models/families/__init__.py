"""Model families: log-likelihood, score and information."""

from jaxsel.models.families.base import Family
from jaxsel.models.families.conditional import ConditionalLogistic
from jaxsel.models.families.cox import Cox, Ties
from jaxsel.models.families.linear import Linear
from jaxsel.models.families.logistic import Logistic

FAMILIES: dict[str, type[Family]] = {
    "logistic": Logistic,
    "linear": Linear,
    "cox": Cox,
    "conditional_logistic": ConditionalLogistic,
}

__all__ = ["FAMILIES", "ConditionalLogistic", "Cox", "Family", "Linear", "Logistic", "Ties"]
