"""The keys of a study file, and messages that say where one is wrong."""

import dataclasses
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    StrictBool,
    TypeAdapter,
    ValidationError,
    create_model,
)

from jaxsel.batch.limits import MAX_CELLS, MAX_COLUMNS, MAX_REPLICATES
from jaxsel.errors import InputError, StudyError, unknown
from jaxsel.options import DesignOptions, ModelOptions, ReadingOptions, declared
from jaxsel.simulate.null import NullScheme
from jaxsel.simulate.sampling import MAX_DRAWS

T = TypeVar("T")

Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Positive = Annotated[Number, Field(gt=0)]
Share = Annotated[Number, Field(gt=0, lt=1)]
Probability = Annotated[Number, Field(ge=0, le=1)]
Count = Annotated[int, Field(strict=True, gt=0)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", arbitrary_types_allowed=True)


class StudyKeys(_Table):
    name: str = Field(min_length=1)
    title: str = ""
    note: str = ""
    replicates: Count = Field(1000, le=MAX_REPLICATES)
    seed: int = 0
    benchmark: str | None = None
    measures: dict[str, Callable] = {}
    verdict: bool = False
    defaults: dict[str, Any] = {}
    scenarios: list[dict[str, Any]] = Field(min_length=1)
    methods: list[Any] = Field(min_length=1)


class MethodKeys(_Table):
    """The keys of a method's table that are not its options."""

    method: Any
    label: str | None = None
    setting: str | None = None
    scenarios: list[str] | None = None
    analysis: dict[str, Any] = {}
    resampling: dict[str, Any] | None = None
    missing: Literal["complete_cases", "impute", "before_deletion"] | None = None
    imputations: Count | None = Field(None, ge=2, le=1_000)
    cycles: Count | None = Field(None, le=1_000)


class MissingKeys(_Table):
    share: Share
    depends_on: dict[str, Number] = Field({})


class ResamplingKeys(_Table):
    resamples: Count = Field(500, ge=20, le=100_000)
    scheme: Literal["bootstrap", "m_of_n", "subsample"] = "bootstrap"
    fraction: Share | None = None


class DerivedKeys(_Table):
    weights: dict[str, Number] = Field(min_length=1)
    constant: Number = 0.0
    transform: str | None = None
    distribution: Literal["binary"] | None = None


class CorrelationKeys(_Table):
    between: list[str] = Field(min_length=1)
    value: Number | None = None
    ar1: Number | None = None
    matrix: list[list[Number]] | None = None


def _keys(*groups: type, without: Collection[str] = ()) -> dict[str, Any]:
    """The options of an analysis as the fields of a table."""
    return {
        name: (option.kind, option.default)
        for group in groups
        for name, option in declared(group).items()
        if name not in without
    }


# A formula would be code. The others could not take effect here: they belong to the scenario.
_NOT_DATA = ("formula", "forced", "at", "robust", "on_separation", "centre_products")
DataKeys = create_model(
    "DataKeys",
    __base__=_Table,
    file=(Any, ...),
    **_keys(DesignOptions, ModelOptions, ReadingOptions, without=_NOT_DATA),
)


class BernoulliKeys(_Table):
    intercept: Number = 0.0


class NormalKeys(BernoulliKeys):
    sd: Positive = 1.0
    snr: Positive | None = None
    errors: dict[str, Any] | None = None


class WeibullKeys(BernoulliKeys):
    shape: Positive = 1.0
    rate: Positive = 1.0
    follow_up: tuple[Annotated[Number, Field(ge=0)], Positive] | None = None
    entry: tuple[Annotated[Number, Field(ge=0)], Positive] | None = None


class PoissonKeys(BernoulliKeys):
    exposure: tuple[Positive, Positive] | None = None


class CohortKeys(_Table):
    size: Count = Field(ge=2)


class CaseControlKeys(_Table):
    cases: Count
    controls: Count
    population: Count | None = Field(None, le=MAX_CELLS)
    max_draws: Count = Field(MAX_DRAWS, le=10**11)


class MatchedKeys(_Table):
    sets: Count
    match: dict[str, Annotated[Number, Field(ge=0)]] = Field(min_length=1)
    cases: Count = 1
    controls: Count = 1
    max_draws: Count = Field(MAX_DRAWS, le=10**11)


class TargetKeys(_Table):
    prevalence: Share | None = None
    auc: Annotated[Number, Field(gt=0.5, lt=1)] | None = None
    r2: Share | None = None
    censoring: Share | None = None


_ModelKeys: Any = create_model("_ModelKeys", __base__=_Table, **_keys(ModelOptions))


class AnalysisKeys(_ModelKeys):
    family: Any = None  # the outcome's own


class OwnAnalysisKeys(AnalysisKeys):
    """Of one method, over the scenario's."""

    splines: dict[str, int | list[Number]] = Field({})


class ScenarioKeys(_Table):
    name: str = Field(min_length=1)
    title: str = ""
    covariates: dict[str, Any] = Field({}, max_length=MAX_COLUMNS)
    correlations: list[Any] = []
    data: Any = None
    effects: Any = {}
    true_terms: list[str] | None = None
    estimands: dict[str, Number | str] | str = {}
    measures: dict[str, Callable | None] | list[str] = []
    outcome: dict[str, Any] = {}
    targets: dict[str, Any] = {}
    sample: dict[str, Any] = {}
    null: NullScheme | None = None
    missing: Any = None
    terms: list[str] | None = None
    forced: list[str] = []
    analysis: dict[str, Any] = {}
    prediction: StrictBool | Annotated[Count, Field(ge=2)] = False


@contextmanager
def place(where: str) -> Iterator[None]:
    """Put `where` before the message of any error in the input."""
    try:
        yield
    except InputError as error:
        raise StudyError(f"{where}: {error}") from error


def parse(kind: Any, values: Any) -> Any:
    """Check `values` against a table of keys, a dataclass or a type."""
    known = getattr(kind, "model_fields", None)
    if dataclasses.is_dataclass(kind):
        known = [field.name for field in dataclasses.fields(kind)]
    if known is not None and isinstance(values, Mapping):
        for key in values:
            if key not in known:
                raise StudyError(unknown("key", key, known))
    try:
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            return kind.model_validate(values)
        return TypeAdapter(kind).validate_python(values)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(str(part) for part in first["loc"] if "[" not in str(part))
        if first["type"] == "value_error":
            raise StudyError(str(first["ctx"]["error"])) from None
        if first["type"] == "missing":
            raise StudyError(f"The key {where!r} is missing.") from None
        lead = f"{where}: " if where else ""
        raise StudyError(f"{lead}{first['msg']}, not {first['input']!r:.80}.") from None


def parse_kind(
    table: Mapping[str, Any], key: str, kinds: Mapping[str, T], default: str
) -> tuple[T, dict]:
    """The entry of `kinds` that `table[key]` names, and the rest of the table."""
    rest = dict(table)
    name = rest.pop(key, default)
    if not isinstance(name, str) or name not in kinds:
        raise StudyError(unknown(key, name, kinds))
    return kinds[name], rest
