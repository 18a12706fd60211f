"""What a selection method is, and what it returns. Nothing else asks which method it has."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from enum import IntEnum
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, runtime_checkable

import numpy as np
from jax import Array

from jaxsel.errors import InputError, require, require_known
from jaxsel.models import Estimates, Fit, Layout, Model, Problem, Terms
from jaxsel.models.terms import TermName
from jaxsel.pytrees import Values
from jaxsel.selection.options import Default, check, option, shown


class Selection(NamedTuple):
    """The result for one data set. Every interface reports its `estimates` as they are."""

    selected: Values  # (T,) all false when the status rules the result out
    estimates: Estimates
    summary: dict[str, Values]  # small results: by term, or by column if named "coef_..."
    history: Any = None  # the steps or the draws, which are large and kept only on request
    fit: Fit | None = None  # the maximum likelihood fit behind the estimates, if there is one

    def cropped(self, terms: int, columns: int) -> "Selection":
        """Selections with a first axis of replicates, without so many last terms and columns."""

        def crop(name: str, values: Any) -> Any:
            if isinstance(values, dict):
                return {key: crop(name, item) for key, item in values.items()}
            count = columns if name.startswith("coef_") else terms
            return values[:, *(slice(size - count) for size in values.shape[1:])]

        return Selection(
            crop("selected", self.selected),
            self.estimates.cropped(columns),
            {name: crop(name, values) for name, values in self.summary.items()},
            None if self.history is None else self.history.cropped(terms, columns),
        )


class Selector(Protocol):
    """A pytree that selects terms in one data set.

    Its array leaves are inputs of the compiled program, so a grid over them compiles once.
    """

    def __call__(self, key: Array, problem: Problem, terms: Terms) -> Selection: ...


@runtime_checkable
class Sharing(Protocol):
    """A selector that can reuse what one with other settings found in the same data set.

    A trail holds only what it would otherwise compute itself, so sharing changes no digit.
    """

    def empty_trail(self, problem: Problem, terms: Terms) -> Any:
        """A pytree in which nothing has been found yet."""

    def along(
        self, key: Array, problem: Problem, terms: Terms, trail: Any
    ) -> tuple[Selection, Any]:
        """The selection, and the trail for the next selector."""


class Detail(NamedTuple):
    """An entry of a selection's `summary` that results report and studies store."""

    over: Literal["model", "terms"] = "model"
    codes: type[IntEnum] | None = None  # what its values stand for, if they are not amounts


@dataclass(frozen=True, kw_only=True)
class Method(ABC):
    """The settings of a selection method, in a user's terms.

    Attributes
    ----------
    candidates
        The terms that this method may select, besides the forced ones. Default: all.
    """

    candidates: Sequence[TermName] | None = option(None, "The terms that may be selected.")

    name: ClassVar[str]
    #: Whether the method fits all its candidates together, which needs more rows than columns.
    needs_full_fit: ClassVar[bool] = False
    #: Whether the method draws random numbers.
    random: ClassVar[bool] = False
    #: Whether rows of weight zero can be added to the data, and change no result.
    pads: ClassVar[bool] = False
    #: The same for columns that are no candidates. Any history then needs a method `cropped`.
    pads_columns: ClassVar[bool] = True
    #: Whether one data set may take longer than compiling does. A random method's is assumed to.
    lengthy: ClassVar[bool] = False
    #: False where the method may not heed the rows' weights.
    counts_weights: ClassVar[bool] = True
    #: False for a model that is chosen in advance.
    selects: ClassVar[bool] = True
    #: The options that a printed result states even at their defaults.
    headline: ClassVar[tuple[str, ...]] = ()
    details: ClassVar[Mapping[str, Detail]] = {}

    def __post_init__(self) -> None:
        defaults: dict[str, Any] = {field.name: field.default for field in fields(self)}
        for field in fields(self):
            check(field, getattr(self, field.name))
        for name, reason in self.unused().items():
            value, default = getattr(self, name), defaults[name]
            unset = isinstance(value, Default) or (
                not isinstance(default, Default) and np.array_equal(value, default)
            )
            require(unset, f"{reason}: leave `{name}` unset.")

    @abstractmethod
    def selector(self, layout: Layout, model: Model) -> Selector:
        """Resolve names and defaults for one design."""

    def selector_among_others(self, layout: Layout, model: Model) -> Selector:
        """The same, in the form that shares a compiled program with the most other methods."""
        return self.selector(layout, model)

    @property
    def needs_validation(self) -> bool:
        """Whether the method is tuned in a second sample, which only a study can draw."""
        return False

    def unused(self) -> dict[str, str]:
        """The options that cannot take effect beside the others, and why not."""
        return {}

    def refusal(self, model: Model) -> str | None:
        """Why the method cannot be used with `model`, if it cannot."""
        return None

    def pooled(self, selector: Selector, model: Model) -> Selector:
        """`selector`, for data with several imputations."""
        raise InputError(
            f"The method {self.name!r} has no sound way to choose one model for all imputations. "
            "Use a method that selects by tests, a penalised method or SSVS."
        )

    def options(self) -> dict[str, Any]:
        """The settings that take effect, by name."""
        unused = self.unused()
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name not in unused}

    def changed_options(self) -> dict[str, Any]:
        """The settings that are not the defaults."""
        defaults: dict[str, Any] = {field.name: field.default for field in fields(self)}
        return {k: v for k, v in self.options().items() if not np.array_equal(v, defaults[k])}

    def label(self, headline: bool = False) -> str:
        """Those settings as text, after the `headline` ones if they are wanted."""
        always = {k: v for k, v in self.options().items() if headline and k in self.headline}
        changed = always | self.changed_options()
        return ", ".join(f"{name}={shown(value)}" for name, value in changed.items()) or "default"

    def with_options(self, **options: Any) -> "Method":
        """The method with some of its settings changed."""
        known = [field.name for field in fields(self)]
        for name in options:
            require_known("key", name, known)
        return replace(self, **options)

    def repeated(self) -> "Method":
        """The method with the defaults for a study or resampling, where errors average out."""
        return self

    def offered(self, layout: Layout) -> np.ndarray:
        """(T,) the candidates and the forced terms."""
        if self.candidates is None:
            return np.arange(len(layout.terms)) < len(layout.terms) - layout.padding
        return layout.mask(self.candidates) | layout.arrays.forced

    def brings_parts(self, layout: Layout) -> np.ndarray:
        """(T,) the terms that no result can have without their parts."""
        terms = layout.arrays
        return self.has_parts(layout) & ~(terms.forced & (terms.parts & ~terms.forced).any(axis=1))

    def has_parts(self, layout: Layout) -> np.ndarray:
        """(T,) the terms that are offered together with all their parts."""
        offered = self.offered(layout)
        return offered & ~(layout.arrays.parts & ~offered).any(axis=1)

    def centred(self, layout: Layout, model: Model) -> np.ndarray:
        """(T,) the interactions that are judged as products of centred columns."""
        allowed = model.centred and model.centre_products
        return self.brings_parts(layout) & layout.arrays.parts.any(axis=1) & allowed
