"""A data set made ready for fitting: checked, centred, transposed and handed to its family."""

import operator
from dataclasses import dataclass, field, replace
from functools import reduce

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsel.models.centring import Centring
from jaxsel.models.data import Data, column_means, stacked, standard_deviation, total_weight
from jaxsel.models.families import Family, Logistic
from jaxsel.models.families.base import Outcome
from jaxsel.models.pattern import Pattern
from jaxsel.models.products import cross_products, times
from jaxsel.models.sweep import ALIASED, sweep
from jaxsel.precision import require_float64
from jaxsel.pytrees import Values, record, static
from jaxsel.status import WITH_ESTIMATES, Status

#: Variation below about 1e-13 of a column's mean is rounding error: (1e-13)**2 / ALIASED.
ROUNDING = 1e-16


@dataclass(frozen=True)
class Model:
    """What is fitted, whichever terms are selected. `jaxsel.select` describes the options."""

    family: Family = field(default_factory=Logistic)
    intercept: bool = True
    firth: bool = False
    robust: bool = False
    keep_separated: bool = False
    centre_products: bool = True
    firth_fallback: bool = False
    spoilt_by: str | None = None  # a role under which the likelihood is not a true one
    pooled: bool = False  # over imputations

    @property
    def wald_only(self) -> bool:
        """Whether the only valid tests are those of `wald_tests`."""
        return self.pooled or self.spoilt_by is not None

    @property
    def unit(self) -> str | None:
        """The role that labels the independent units, where they are not rows."""
        return "cluster" if self.spoilt_by == "cluster" else self.family.unit

    def no_likelihood(self, what: str) -> str | None:
        """Why `what`, which needs a true likelihood, cannot be used, if it cannot."""
        if not self.wald_only:
            return None
        cause, kind = (
            (f"`{self.spoilt_by}`", "robust") if self.spoilt_by else ("imputations", "pooled")
        )
        return (
            f"{what} needs a true likelihood, and with {cause} there is none. Select by the "
            f"default {kind} Wald tests, or by a cross-validated lasso."
        )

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
        allowed = (*WITH_ESTIMATES, Status.SEPARATION) if self.keep_separated else WITH_ESTIMATES
        return reduce(operator.or_, (status == code for code in allowed))

    def fallback(self) -> "Model | None":
        """The model to use for a data set that is separated, if there is one."""
        return replace(self, firth=True, firth_fallback=False) if self.firth_fallback else None

    def adapted(self, pattern: Pattern) -> "Model":
        """The model without the work that such data cannot need."""
        return replace(self, family=self.family.adapted(pattern))


@record
class Problem:
    """One prepared data set. k counts the p covariates and the intercept, which comes first.

    Fits work on the columns of `design`, which `centre`, `means` and `scale` describe. `reported`
    turns their coefficients into those of the data's own columns.
    """

    model: Model = static()
    data: Data
    columns: Array  # (k, n), centred, in the order of the data
    design: Array  # (k, rows), centred, in the family's order of rows
    outcome: Outcome
    centre: Array  # (k,), what was subtracted from each column
    means: Array  # (k,), before that
    scale: Array  # (k,), each column's standard deviation
    size: Array  # the number of rows, counting weights
    status: Array  # OK, or why nothing can be fitted
    basis: Array | None = None  # (k, k), the rest of `reported` where there are interactions
    level: Array | None = None  # of intervals that only a method can find, if they are wanted
    shared_key: Array | None = None  # the same for all methods on this data set, as for folds
    validation: Data | None = None  # a second sample, for a method that `needs_validation`
    imputed: "Problem | None" = None  # one for each imputation; the rest is then of them stacked

    def with_intercept(self, values: Array, fill: float) -> Array:
        """Extend a (p,) array over the covariates to (k,)."""
        return jnp.pad(values, (self.model.intercepts, 0), constant_values=fill)

    def null_coef(self) -> Array:
        """The coefficients from which a fit starts."""
        zeros = jnp.zeros(len(self.design))
        if not self.model.intercepts:
            return zeros
        return zeros.at[0].set(self.model.family.null_intercept(self.outcome))

    def reported(self, coef: Array) -> Array:
        """Coefficients (k, ...) of the design's columns, as those of the data's."""
        if self.model.intercepts:
            coef = coef.at[0].add(-jnp.tensordot(self.centre, coef, 1))
        if self.basis is None:
            return coef
        return times(self.basis, coef) if coef.ndim == 2 else jnp.tensordot(self.basis, coef, 1)

    def restated(self, view: Array) -> "Problem":
        """The same problem, with ``view @ coef`` reported in place of the coefficients."""
        return replace(self, basis=view if self.basis is None else times(view, self.basis))


def prepare(data: Data, model: Model, centring: Centring | None = None) -> Problem:
    """Prepare one data set for any number of fits."""
    require_float64()
    if data.imputed is not None:
        return _prepare_each(data, model, centring)
    data = data._replace(**{name: jnp.asarray(a, float) for name, a in data.numbers().items()})
    data = data.weighed()
    means = column_means(data)
    centre = jnp.where(model.centred, means, 0.0)
    columns, before, basis = (data.x - centre).T, (model.intercepts, 0), None
    if centring is not None:
        higher, lower, factors = centring.higher, centring.lower, centring.factors(means)
        factors *= _estimable(columns, means, data)[lower]  # or an effect would go unreported
        columns = columns.at[higher].add(factors[:, None] * columns[lower])
        centre = means = means.at[higher].add(factors * means[lower])
        basis = jnp.eye(len(means) + model.intercepts)
        basis = basis.at[lower + model.intercepts, higher + model.intercepts].add(factors)
    design = jnp.pad(columns, (before, (0, 0)), constant_values=1.0)
    centre, means = jnp.pad(centre, before), jnp.pad(means, before, constant_values=1.0)
    scale = standard_deviation(design, data, means - centre)
    rows, outcome = model.family.prepare(design, data)
    # Any missing or infinite value reaches this sum.
    checksum = means.sum() + sum(a.sum() for name, a in data.numbers().items() if name != "x")
    status = jnp.where(model.family.varies(outcome), Status.OK, Status.CONSTANT_OUTCOME)
    status = jnp.where(jnp.isfinite(checksum), status, Status.NOT_FINITE).astype(jnp.int32)
    size = total_weight(data)
    return Problem(model, data, design, rows, outcome, centre, means, scale, size, status, basis)


def _prepare_each(data: Data, model: Model, centring: Centring | None) -> Problem:
    """All imputations are centred alike, so that their coefficients mean the same."""
    each = jax.vmap(Data.weighed)(data.completed())
    whole = prepare(stacked(each, model.family.takes("strata")), model, centring)

    def one(data: Data, columns: Array) -> Problem:
        rows, outcome = model.family.prepare(columns, data)
        return replace(whole, data=data, columns=columns, design=rows, outcome=outcome)

    columns = whole.columns.reshape(-1, *each.y.shape).swapaxes(0, 1)
    return replace(whole, imputed=lax.map(lambda pair: one(*pair), (each, columns)))


def _estimable(columns: Array, means: Array, data: Data) -> Array:
    """(p,) the centred `columns` that are no combination of earlier ones."""
    matrix = cross_products(columns, data.weights)
    least = ALIASED * (jnp.diag(matrix) + ROUNDING * total_weight(data) * means**2)
    return sweep(matrix, jnp.ones(len(means), bool), least).pivots > least
