"""A data set made ready for fitting: checked, centred, transposed and handed to its family."""

from dataclasses import dataclass, field

import jax.numpy as jnp
from jax import Array

from jaxsel.models.data import Data, column_means, standard_deviation, total_weight
from jaxsel.models.families import Family, Logistic
from jaxsel.models.families.base import Outcome
from jaxsel.precision import require_float64
from jaxsel.pytrees import Values, record, static
from jaxsel.status import Status


@dataclass(frozen=True)
class Model:
    """What is fitted, whichever terms are selected.

    Attributes
    ----------
    family
        The likelihood.
    intercept
        Ignored by families that have none.
    firth
        Penalise the likelihood by half the log determinant of the information.
    robust
        Report sandwich standard errors. Selection still uses the model-based tests.
    keep_separated
        Carry on from the last iterate of a separated fit, instead of stopping.
    """

    family: Family = field(default_factory=Logistic)
    intercept: bool = True
    firth: bool = False
    robust: bool = False
    keep_separated: bool = False

    @property
    def intercepts(self) -> int:
        """The number of design columns before the covariates: 1 with an intercept, else 0."""
        return int(self.intercept and self.family.has_intercept)

    @property
    def centred(self) -> bool:
        """Whether shifting a column leaves the model as it is."""
        return self.intercept or not self.family.has_intercept

    def usable(self, status: Values) -> Values:
        """Whether a result with this status has estimates."""
        return status < Status.SEPARATION + self.keep_separated


@record
class Problem:
    """One prepared data set. k counts the p covariates and the intercept, which comes first."""

    model: Model = static()
    data: Data
    design: Array  # (k, rows), centred, in the family's order of rows
    outcome: Outcome
    centre: Array  # (k,), what was subtracted from each column
    means: Array  # (k,), of the columns as they were given
    scale: Array  # (k,), each column's standard deviation
    size: Array  # the number of rows, counting weights
    status: Array  # OK, or why nothing can be fitted

    def with_intercept(self, values: Array, fill: float) -> Array:
        """Extend a (p,) array over the covariates to (k,)."""
        return jnp.pad(values, (self.model.intercepts, 0), constant_values=fill)

    def null_coef(self) -> Array:
        """The coefficients from which a fit starts."""
        zeros = jnp.zeros(len(self.design))
        if not self.model.intercepts:
            return zeros
        return zeros.at[0].set(self.model.family.null_intercept(self.outcome))

    def uncentre(self, coef: Array) -> Array:
        """Coefficients (k, ...) of the centred columns, as those of the original ones."""
        return (
            coef.at[0].add(-jnp.tensordot(self.centre, coef, 1)) if self.model.intercepts else coef
        )


def prepare(data: Data, model: Model) -> Problem:
    """Prepare one data set for any number of fits."""
    require_float64()
    x, y, time, weights = (
        None if values is None else jnp.asarray(values, float)
        for values in (data.x, data.y, data.time, data.weights)
    )
    data = Data(x, y, time, data.strata, weights)
    means = column_means(data)
    centre = jnp.where(model.centred, means, 0.0)
    before = model.intercepts, 0  # the intercept
    design = jnp.pad((data.x - centre).T, (before, (0, 0)), constant_values=1.0)
    centre, means = jnp.pad(centre, before), jnp.pad(means, before, constant_values=1.0)
    scale = standard_deviation(design, data, means - centre)
    design, outcome = model.family.prepare(design, data)
    # Any missing or infinite value reaches this sum.
    checksum = means.sum() + data.y.sum() + (0.0 if time is None else time.sum())
    status = jnp.where(model.family.varies(outcome), Status.OK, Status.CONSTANT_OUTCOME)
    status = jnp.where(jnp.isfinite(checksum), status, Status.NOT_FINITE).astype(jnp.int32)
    return Problem(model, data, design, outcome, centre, means, scale, total_weight(data), status)
