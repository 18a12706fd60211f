"""The options of an analysis, each declared once with its type, default and help.

Editors read these declarations as they stand. `takes_options` gives them to `help`, and the command
line and the keys of a study file are made from `declared`.
"""

import functools
import inspect
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import (
    Annotated,
    Any,
    Literal,
    ParamSpec,
    Protocol,
    TypeAlias,
    TypedDict,
    TypeVar,
    get_args,
    get_origin,
    get_type_hints,
    runtime_checkable,
)

from jaxsel.errors import InputError, require, require_known, unknown

P = ParamSpec("P")
R = TypeVar("R")

Names: TypeAlias = Sequence[str] | str
Value: TypeAlias = str | bool | int | float
#: Values in any column, or in the columns named.
Cells: TypeAlias = Sequence[Value] | Mapping[str, Sequence[Value] | Value] | Value


@runtime_checkable
class FamilyLike(Protocol):
    """A `jaxsel.Family`, described so that this module need not load JAX."""

    def log_likelihood(self, outcome: Any, predictor: Any) -> Any: ...


@dataclass(frozen=True)
class Option:
    """What is said about an option beside its type. `declared` fills in `kind`."""

    help: str
    default: Any = None
    kind: Any = Any


class ReadingOptions(TypedDict, total=False):
    """How to read a file, where that is not plain."""

    sep: Annotated[str | None, Option("The separator of a text file: a character, tab or space.")]
    decimal: Annotated[str | None, Option("The decimal mark of numbers that are written as text.")]
    encoding: Annotated[str | None, Option("Such as cp1252. Default: UTF-8.")]
    skip_rows: Annotated[int, Option("The number of lines above the header.", 0)]
    sheet: Annotated[str | None, Option("The worksheet. Default: the first that is not hidden.")]
    missing_values: Annotated[
        Cells | None, Option("Codes or labels that mean missing, in any column or by column.")
    ]
    not_missing: Annotated[
        Cells | None, Option("Real values, such as a level NA or a labelled amount.")
    ]


class RoleOptions(TypedDict, total=False):
    """The roles that new data may have under other names."""

    outcome: Annotated[str | None, Option("The outcome column.")]
    event: Annotated[Value | None, Option("The value that is modelled, unless it is 1 or true.")]
    time: Annotated[str | None, Option("Cox: the column of follow-up times.")]
    entry: Annotated[str | None, Option("Cox: a row is at risk for entry < t <= time.")]
    exposure: Annotated[str | None, Option("Poisson: person-time, whose logarithm is an offset.")]
    weights: Annotated[str | None, Option("Frequencies: the same as repeated rows.")]
    sampling_weights: Annotated[
        str | None, Option("Survey or inverse-probability weights. Errors and tests are robust.")
    ]
    cluster: Annotated[
        Names | None, Option("Columns of the independent units. Errors and tests are robust.")
    ]


class DesignOptions(RoleOptions, total=False):
    """The role of each column, and the terms that are made of them."""

    offset: Annotated[str | None, Option("A column that is added to the predictor as it is.")]
    strata: Annotated[Names | None, Option("Columns of Cox strata, or of the matched sets.")]
    terms: Annotated[
        Names | None, Option("Columns, and interactions as a:b. Default: all other columns.")
    ]
    exclude: Annotated[Names, Option("Columns to leave out.", ())]
    formula: Annotated[str | None, Option("In place of terms: 'y ~ a * b + log(c)'.")]
    categorical: Annotated[
        Mapping[str, Value | None] | Names,
        Option("Factors, with their reference levels if you like. Text is a factor anyway.", ()),
    ]
    splines: Annotated[
        Mapping[str, int | Sequence[float]] | None,
        Option("Restricted cubic splines: columns, with their degrees of freedom or their knots."),
    ]
    forced: Annotated[Names, Option("Terms that are always kept.", ())]
    at: Annotated[
        Mapping[str, Value] | None,
        Option(
            "The values at which effects inside interactions are stated. "
            "Default: each level, or the quartiles."
        ),
    ]


class MissingOptions(TypedDict, total=False):
    """What is done about missing covariates, if their rows are not to be dropped."""

    imputations: Annotated[int | None, Option("Impute this many times, such as 20, and pool.")]
    auxiliary: Annotated[Names, Option("Columns that only help to impute.", ())]
    cycles: Annotated[int | None, Option("Of the chained equations. Default: 10.")]
    imputation: Annotated[
        str | None, Option("The column that numbers imputations which were made elsewhere.")
    ]


class ModelOptions(TypedDict, total=False):
    """The model, and how it is fitted."""

    family: Annotated[
        str | FamilyLike,
        Option("logistic (default), linear, poisson, cox or conditional_logistic.", "logistic"),
    ]
    ties: Annotated[Literal["efron", "breslow"] | None, Option("Cox: efron (default) or breslow.")]
    intercept: Annotated[bool, Option("Fit an intercept (the default).", True)]
    firth: Annotated[bool, Option("Firth's penalised fit, the remedy for separation.", False)]
    robust: Annotated[bool, Option("Sandwich standard errors.", False)]
    on_separation: Annotated[
        Literal["stop", "continue", "firth"],
        Option("stop (default), continue from the last iterate, or start again by firth.", "stop"),
    ]
    centre_products: Annotated[
        bool, Option("Judge interactions as products of centred columns (the default).", True)
    ]


class HardwareOptions(TypedDict, total=False):
    """Where the work is done."""

    device: Annotated[str | None, Option("cpu or gpu. Default: a GPU if JAX has one.")]
    workers: Annotated[int | None, Option("Threads. Default: one for each core.")]


class AnalysisOptions(
    DesignOptions, MissingOptions, ModelOptions, ReadingOptions, HardwareOptions, total=False
):
    """Everything that an analysis of one table takes."""


class BatchOptions(ModelOptions, HardwareOptions, total=False):
    """Everything that an analysis of many data sets, given as arrays, takes beside X and y."""

    time: Annotated[Any, Option("(replicates, n) Cox follow-up times.")]
    strata: Annotated[Any, Option("(replicates, n) Cox strata, or the matched sets.")]
    weights: Annotated[Any, Option("(replicates, n) frequency weights, zero for padding.")]
    entry: Annotated[Any, Option("(replicates, n) a Cox row is at risk for entry < t <= time.")]
    offset: Annotated[Any, Option("(replicates, n) added to the predictor.")]
    exposure: Annotated[Any, Option("(replicates, n) Poisson person-time.")]
    cluster: Annotated[Any, Option("(replicates, n) the independent units.")]
    sampling_weights: Annotated[
        Any, Option("(replicates, n) survey or inverse-probability weights.")
    ]
    names: Annotated[
        Sequence[str] | None,
        Option("The columns' names. Default: x1, x2 and so on. A term a:b is an interaction."),
    ]
    terms: Annotated[
        Mapping[str, Sequence[str | int]] | None,
        Option("Groups of columns that move together, such as {'stage': [2, 3]}."),
    ]
    forced: Annotated[
        Iterable[str | int], Option("Terms, by name or position, that are in every model.", ())
    ]
    seed: Annotated[
        int, Option("A replicate's random draws depend only on this and on its position.", 0)
    ]
    level: Annotated[float | None, Option("Find intervals too, at this level.")]
    history: Annotated[bool, Option("Keep each replicate's steps or draws.", False)]
    chunk_size: Annotated[int | None, Option("Replicates in one call. It changes no result.")]


@functools.cache
def declared(group: type) -> Mapping[str, Option]:
    """The options of `group`, by name."""
    hints = get_type_hints(group, include_extras=True)
    return {
        name: replace(get_args(hint)[1], kind=get_args(hint)[0]) for name, hint in hints.items()
    }


def among(group: type, options: Mapping[str, Any]) -> dict[str, Any]:
    """The values that `options` has for the options of `group`, or else their defaults."""
    return {name: options.get(name, option.default) for name, option in declared(group).items()}


def takes_options(function: Callable[P, R]) -> Callable[P, R]:
    """Spell out the ``**options: Unpack[Group]`` of `function` in its signature and docstring.

    The function gets every option of the group, and no other.
    """
    signature = inspect.signature(function)
    *own, rest = signature.parameters.values()
    (group,) = get_args(rest.annotation)
    options = declared(group)
    spelt = [
        inspect.Parameter(name, rest.KEYWORD_ONLY, default=option.default, annotation=option.kind)
        for name, option in options.items()
    ]
    names = [parameter.name for parameter in (*own, *spelt)]

    @functools.wraps(function)
    def call(*arguments: Any, **given: Any) -> R:
        for name, value in given.items():
            if name not in names:
                raise UnknownOption(f"{function.__name__}(): {unknown('option', name, names)}")
            if name in options and value is not options[name].default:
                _check(name, options[name].kind, value)
        return function(*arguments, **among(group, given) | given)

    call.__signature__ = signature.replace(parameters=own + spelt)  # type: ignore[attr-defined]
    call.__doc__ = "\n".join(
        [inspect.getdoc(function) or "", "", "Other Parameters", "----------------"]
        + [f"{name}\n{textwrap.indent(option.help, '    ')}" for name, option in options.items()]
    )
    return call


class UnknownOption(InputError, TypeError):
    """A keyword that a call does not take. Python itself would raise `TypeError`."""


def _check(name: str, kind: Any, value: Any) -> None:
    """Refuse a value that would otherwise be taken for another, as "no" would for true."""
    if value is None and type(None) in get_args(kind):
        return
    if literals := [part for part in (kind, *get_args(kind)) if get_origin(part) is Literal]:
        require_known(name, value, get_args(literals[0]))
    elif kind is bool:
        require(value in (True, False), f"`{name}` is True or False, not {value!r}.")
    elif kind in (int, int | None):
        require(isinstance(value, Integral), f"`{name}` must be a whole number, not {value!r}.")
