"""What every selection method is, and what it returns."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
from jax import Array

from jaxsel.errors import require
from jaxsel.models import Estimates, Layout, Model, Problem, Terms
from jaxsel.models.terms import TermName
from jaxsel.pytrees import Values


class Selection(NamedTuple):
    """The result for one data set."""

    selected: Values  # (T,) all false when the status rules the result out
    estimates: Estimates
    summary: dict[str, Values]  # small results that are particular to the method
    history: Any = None  # the steps or the draws, which are large and kept only on request


class Selector(Protocol):
    """A pytree that selects terms in one data set.

    Its array leaves are inputs of the compiled program, so a grid over them compiles once.
    """

    def __call__(self, key: Array, problem: Problem, terms: Terms) -> Selection: ...


@dataclass(frozen=True, kw_only=True)
class Method(ABC):
    """The settings of a selection method, in a user's terms.

    Attributes
    ----------
    candidates
        The terms that this method may select, besides the forced ones. Default: all.
    """

    candidates: Sequence[TermName] | None = None

    name: ClassVar[str]
    #: Whether the method fits all its candidates together, which needs more rows than columns.
    needs_full_fit: ClassVar[bool] = False
    #: Whether the method draws random numbers.
    random: ClassVar[bool] = False

    @abstractmethod
    def selector(self, layout: Layout, model: Model) -> Selector:
        """Resolve names and defaults for one design."""

    def options(self) -> dict[str, Any]:
        """The settings, by name."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def changed_options(self) -> dict[str, Any]:
        """The settings that are not the defaults."""
        defaults: dict[str, Any] = {field.name: field.default for field in fields(self)}
        return {k: v for k, v in self.options().items() if not np.array_equal(v, defaults[k])}

    def label(self, always: Mapping[str, Any] | None = None) -> str:
        """Those settings as text, after any that must `always` be shown."""
        changed = {**(always or {}), **self.changed_options()}
        return ", ".join(f"{name}={shown(value)}" for name, value in changed.items()) or "default"

    def repeated(self) -> "Method":
        """The method with the defaults for a study or resampling, where errors average out."""
        return self

    def offered(self, layout: Layout) -> np.ndarray:
        """(T,) the candidates and the forced terms."""
        names = layout.terms if self.candidates is None else self.candidates
        return layout.mask(names) | layout.arrays.forced


def require_within(
    method: Method, low: float, high: float, *names: str, closed: bool = True
) -> None:
    """Check the range of each named setting that `method` has: a number, or numbers by term."""
    for name in names:
        setting = getattr(method, name, None)
        for value in setting.values() if isinstance(setting, Mapping) else [setting]:
            if value is None:
                continue
            require(isinstance(value, Real), f"`{name}` must be a number, not {value!r}.")
            inside = low <= value <= high if closed else low < value < high
            ends = "" if closed else "strictly "
            require(inside, f"`{name}` must lie {ends}between {low} and {high}, not {value}.")


def shown(value: object) -> str:
    """A setting's value, as short text."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{name}: {shown(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(shown, value)) + "]"
    return f"{value:.10g}" if isinstance(value, float) else getattr(value, "__name__", str(value))
