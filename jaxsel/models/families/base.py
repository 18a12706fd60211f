"""What a model family is. Nothing else in jaxsel asks which family it has."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Collection
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsel.errors import DataError, InputError, require
from jaxsel.models.data import ROLES, Data, total_weight
from jaxsel.models.dispersion import KnownDispersion
from jaxsel.models.pattern import Pattern
from jaxsel.models.products import times

#: Whatever a family's `prepare` wants to keep about the outcome: any pytree.
Outcome = Any

_FROM_LIKELIHOOD = {
    "evaluate",
    "information",
    "sway",
    "separable",
    "saturated",
    "path_end",
    "by_rows",
    "row_deviances",
    "hazards",
    "with_events_scaled",
}


class Distribution(Protocol):
    """A pytree that draws outcomes, given each person's linear predictor.

    It may set `by_person` if a person's outcome depends only on their own element of each random
    array. One compiled simulator then serves samples of all sizes.
    """

    #: Its name in a study file.
    name: ClassVar[str]
    #: The roles that it draws, and whether `y` is 0 or 1.
    draws: ClassVar[tuple[str, ...]]
    binary: ClassVar[bool]

    def __call__(self, key: Array, predictor: Array) -> tuple:
        """`y` (n,), the time observed or None, and perhaps a dictionary of other roles."""


class PathEnd(NamedTuple):
    """When a path of penalties ends, by the share of the null deviance that a fit explains."""

    lag: int = 1  # the number of penalties over which the gain in that share is measured
    gain: float = 1e-5  # less than this ends the path
    relative: bool = True  # whether `gain` is a fraction of the share
    share: float = np.inf  # more than this ends it too


class Family(ABC):
    """A likelihood that depends on the coefficients through a linear predictor.

    A subclass needs only `log_likelihood`. Its derivatives then come from autodiff, and every
    selection method works with it. The built-in families override those for speed.

    Designs are stored as (columns, rows), with the intercept first if there is one.
    """

    name: ClassVar[str] = "custom"
    #: For reports. Default: the name.
    title: ClassVar[str | None] = None
    #: What exp(coefficient) is called, if it means anything.
    ratio: ClassVar[str | None] = None
    #: False where the likelihood conditions any constant away, as Cox's does.
    has_intercept: ClassVar[bool] = True
    #: True where `y` marks an event with 1 and is otherwise 0.
    binary: ClassVar[bool] = False
    #: What `y` must be, to end a sentence about a value that is `invalid`.
    expects: ClassVar[str] = "a value that the family allows"
    #: The roles that the data must have, besides `y`.
    needs: ClassVar[tuple[str, ...]] = ()
    #: Those that they may have. Default: whichever the log-likelihood reads.
    optional: ClassVar[tuple[str, ...] | None] = None
    #: The role that labels the independent units, where they are not rows.
    unit: ClassVar[str | None] = None
    #: True where leaving out an independent cause changes no other coefficient.
    collapsible: ClassVar[bool] = False
    #: True where one Newton step is exact.
    quadratic: ClassVar[bool] = False
    dispersion: ClassVar[KnownDispersion] = KnownDispersion()
    #: How a study draws this family's outcome.
    distribution: ClassVar[type[Distribution] | None] = None
    path_end: ClassVar[PathEnd] = PathEnd()

    def __init_subclass__(cls) -> None:
        # Derivatives that were written for a parent's likelihood are wrong for a new one.
        if "log_likelihood" in vars(cls):
            for name in _FROM_LIKELIHOOD - set(vars(cls)):
                setattr(cls, name, vars(Family)[name])

    # Equal families share a compiled program, so every attribute of a subclass must count.
    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash((type(self), *vars(self).values()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in vars(self).items())})"

    def changed(self, **attributes: Any) -> Self:
        """A copy, of the same class, with other attributes."""
        other = copy.copy(self)
        vars(other).update(attributes)
        return other

    # Before a fit, on NumPy arrays.

    @property
    def censored(self) -> bool:
        """Whether a row with no event has merely not had one yet."""
        return self.binary and "time" in self.needs

    def takes(self, role: str) -> bool:
        """Whether a role has any effect."""
        if role == "y" or role in self.needs:
            return True
        if role == "cluster":  # the sandwich alone reads it
            return True
        if role == "sampling_weights":
            return self.takes("weights")
        if self.optional is not None:
            return role in self.optional
        return _reads(self, "offset" if role == "exposure" else role)

    def check_roles(self, given: Collection[str]) -> None:
        """Refuse to go without a role that is needed, or to ignore one that is `given`."""
        for role in self.needs:
            require(role in given, f"The {self.name} family needs `{role}`.")
        for role in given:
            require(self.takes(role), f"The {self.name} family takes no `{role}`.")

    def invalid(self, y: np.ndarray) -> np.ndarray:
        """Marks the outcomes that cannot occur."""
        return (y != 0) & (y != 1) if self.binary else np.zeros(y.shape, bool)

    def check(self, data: Data) -> None:
        """Refuse values that cannot occur, in one data set or a batch. NaN is left to the fit."""
        odd = data.y[self.invalid(data.y)] if data.y.dtype != bool or not self.binary else []
        if len(odd := np.compress(np.isfinite(odd), odd)):
            found = f"in the {self.name} family, but it holds {odd[0]:g}."
            if self.binary:
                advice = "Pass `y == value` for the value that is the event."
                raise DataError(f"y must be 0 or 1 {found} {advice}", "ambiguous_event")
            raise DataError(f"The outcome must be {self.expects} {found}", "invalid_outcome")
        for name, values in data.roles().items():
            if ROLES[name].non_negative and (values < 0).any():
                raise DataError(f"{name} has negative values.", f"negative_{name}")
            if ROLES[name].whole and (values % 1 > 0).any():
                raise DataError(
                    f"`{name}` counts equal rows, so it must hold whole numbers. For survey, "
                    "case-cohort or inverse-probability weights, use `sampling_weights`.",
                    f"fractional_{name}",
                )
        if data.entry is not None:
            empty = (data.entry >= data.time) & (data.weights is None or data.weights > 0)
            if empty.any():
                message = "A row is at risk for entry < t <= time, so `entry` must be below `time`."
                raise DataError(message, "empty_interval")

    def with_ties(self, ties: str) -> "Family":
        """The family with a way to handle tied times."""
        raise InputError(f"The {self.name} family has no tied times to handle: unset `ties`.")

    def adapted(self, pattern: Pattern) -> "Family":
        """The family without the work that such data cannot need."""
        return self

    def information_count(self, data: Data) -> tuple[int, str]:
        """How much there is to estimate from, and what it is a count of."""
        rows = data.counts()
        rows = rows if data.sampling_weights is None else rows * (data.sampling_weights > 0)
        if not self.binary:
            return int(rows.sum()), "rows"
        events, others = int(rows @ data.y), int(rows @ (1 - data.y))
        return (events, "events") if self.censored or events <= others else (others, "non-events")

    def imitate(self, data: Data, predictor: np.ndarray, width: int) -> dict[str, Any]:
        """A scenario's `outcome`, for outcomes like those of `data` under a fitted model.

        The model has `width` coefficients. `predictor` holds any intercept, and is otherwise
        centred.
        """
        if self.distribution is None:
            raise InputError(f"Outcomes cannot be drawn from the {self.name} family.")
        return {"distribution": self.distribution.name}

    # In a fit, under JAX.

    @abstractmethod
    def log_likelihood(self, outcome: Outcome, predictor: Array) -> Array:
        """The log-likelihood of the whole data set. By default `outcome` is the `Data`."""

    def prepare(self, design: Array, data: Data) -> tuple[Array, Outcome]:
        """Do the work that all fits to one data set share. May reorder or compress the rows."""
        return design, data

    def varies(self, outcome: Outcome) -> Array:
        """Whether the outcome holds any information."""
        used = True if outcome.weights is None else outcome.weights > 0
        highest = jnp.where(used, outcome.y, -jnp.inf).max()
        return highest > jnp.where(used, outcome.y, jnp.inf).min()

    def null_intercept(self, outcome: Outcome) -> Array:
        """The intercept from which a fit starts."""
        return jnp.zeros(())

    def evaluate(self, outcome: Outcome, predictor: Array) -> tuple[Array, Array]:
        """The log-likelihood, and its derivative by each row's predictor."""
        return jax.value_and_grad(lambda eta: self.log_likelihood(outcome, eta))(predictor)

    def information(self, design: Array, outcome: Outcome, predictor: Array) -> tuple[Array, Array]:
        """The information matrix, and for each column the size against which it counts as zero."""
        _, curvature = jax.linearize(lambda eta: self.evaluate(outcome, eta)[1], predictor)
        matrix = -times(jax.vmap(curvature)(design), design.T)
        return matrix, jnp.diag(matrix)

    def separable(self, outcome: Outcome) -> bool:
        """Whether `outcome` is `Data`, and the log-likelihood is a weighted sum over its rows."""
        return False

    def sway(self, change: Array) -> Array:
        """A bound on how far a `change` (rows,) of the predictor moves any outcome's log odds.

        Where one is known, a search by AIC or BIC skips the refits that cannot matter.
        """
        return jnp.array(jnp.inf)

    def saturated(self, outcome: Outcome) -> Array:
        """The log-likelihood from which deviances are measured: the highest, if it is known."""
        return jnp.zeros(())

    def by_rows(self) -> "Family":
        """The same likelihood, with a `prepare` that keeps the rows."""
        return self

    def row_deviances(self, data: Data, predictor: Array) -> Array | None:
        """(..., n) the error in predicting one copy of each row, where rows are independent."""
        return None

    def scores(self, design: Array, outcome: Outcome, coef: Array) -> Array:
        """(k, n) each row's part of the score, with its copies, in the order of the data."""
        return design * self.evaluate(outcome, coef @ design)[1]

    def firth_outcome(
        self, design: Array, outcome: Outcome, coef: Array, inverse: Array
    ) -> Outcome:
        """The outcome whose information gives the standard errors of a Firth fit."""
        return outcome

    def outcome_columns(self, data: Data) -> list[Array]:
        """What an imputation model is told of the outcome. Each is (n,)."""
        return [values for name, values in data.roles().items() if ROLES[name].outcome]

    def hazards(self, outcome: Outcome, predictor: Array) -> Array | None:
        """(n,) in the order of the data: each row's part of any hazard at a predictor of 0."""
        return None

    def with_events_scaled(self, outcome: Outcome, factor: Array) -> Outcome | None:
        """Where there are risk sets: the same ones, with events that count `factor` (n,) times."""
        return None

    def mean(self, predictor: Array) -> Array | None:
        """The expected outcome, where the predictor alone decides it."""
        return None

    def measures(self, predictor: Array, data: Data) -> dict[str, Array]:
        """How well `predictor` (n,), to which any offset is yet to be added, predicts `data`."""
        rows, outcome = self.prepare(predictor[None], data)
        return {"log_likelihood": self.log_likelihood(outcome, rows[0]) / total_weight(data)}


@lru_cache(maxsize=64)
def _reads(family: Family, role: str) -> bool:
    """Whether the log-likelihood, as traced, differs with and without a role."""
    given = [name for name in Data._fields if name in ROLES and ROLES[name].given]
    given.remove("sampling_weights")
    rows = {name: np.ones(4, np.int32 if ROLES[name].labels else float) for name in given}

    def traced(**absent: None) -> str:
        def value(data: Data) -> Array:
            design, outcome = family.prepare(data.x.T, data._replace(**absent))
            return family.log_likelihood(outcome, design[0])

        with jax.enable_x64(True):
            return str(jax.make_jaxpr(value)(Data(np.ones((4, 1)), **rows)))

    try:
        return traced() != traced(**{role: None})
    except Exception:  # it cannot do without
        return True
