"""The methods of a study, at each point of their grids."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from jaxsel.errors import require, unknown
from jaxsel.models.chained import CYCLES
from jaxsel.selection import METHODS, Method
from jaxsel.study import grids
from jaxsel.study.fingerprint import fingerprint
from jaxsel.study.resampled import Resampling
from jaxsel.study.schema import MethodKeys, OwnAnalysisKeys, parse, place

_IMPUTATIONS = 10
_MISSING: dict[str | None, str] = {
    "complete_cases": "complete cases",
    "impute": "imputed",
    "before_deletion": "before deletion",
}


@dataclass(frozen=True)
class Variant:
    """A method with its settings. `name` and `setting` label it in the tables."""

    name: str
    setting: str
    parameters: dict[str, Any]
    method: Method
    scenarios: list[str] | None
    analysis: dict[str, Any]  # over the scenario's
    resampling: Resampling | None
    imputations: int = 0  # in a scenario with missing values; none for complete cases
    before_deletion: bool = False
    cycles: int = CYCLES

    @property
    def label(self) -> tuple[str, str]:
        """What identifies it within a scenario."""
        return self.name, self.setting

    @property
    def definition(self) -> list:
        """All that decides its results."""
        own: list = [self.analysis, self.resampling and vars(self.resampling)]
        own += [self.imputations and {"imputations": self.imputations}]
        own += [self.cycles != CYCLES and {"cycles": self.cycles}]
        own += [self.before_deletion and "before_deletion"]
        return [type(self.method), self.method.changed_options(), *filter(None, own)]

    @property
    def fingerprint(self) -> str:
        """Changes whenever the method, as it was written, does."""
        return fingerprint(self.definition)


def as_table(entry: Any) -> Mapping[str, Any]:
    """A method may be given as a table, or just as a name or a `Method`."""
    return entry if isinstance(entry, Mapping) else {"method": entry}


def build_variants(entry: Any) -> Iterator[Variant]:
    """Check one method's table, and make each point of its grid."""
    for parameters, table in grids.expand(as_table(entry)):
        options = {key: value for key, value in table.items() if key not in MethodKeys.model_fields}
        keys: MethodKeys = parse(MethodKeys, {k: v for k, v in table.items() if k not in options})
        method = _method(keys.method, options)
        with place("analysis"):
            parse(OwnAnalysisKeys, keys.analysis)
        with place("resampling"):
            resampling = None if keys.resampling is None else Resampling.of(keys.resampling)
            require(
                not (resampling and method.needs_validation), "A resample has no validation sample."
            )
        setting = keys.setting or ("" if parameters else _setting(method, keys))
        setting = ", ".join(filter(None, [setting, grids.describe(parameters)]))
        name = keys.label or method.name
        imputes = keys.missing == "impute" or keys.imputations is not None
        require(
            not imputes or keys.missing in (None, "impute"),
            f"missing = {keys.missing!r} makes no `imputations`.",
        )
        require(
            not (imputes and (resampling or method.needs_validation or "splines" in keys.analysis)),
            "In a study, imputation cannot be joined with resampling, validation or splines.",
        )
        require(imputes or keys.cycles is None, "`cycles` needs `imputations`.")
        missing = imputes * (keys.imputations or _IMPUTATIONS), keys.missing == "before_deletion"
        own = keys.scenarios, keys.analysis, resampling, *missing, keys.cycles or CYCLES
        yield Variant(name, setting, parameters, method, *own)


def _setting(method: Method, keys: MethodKeys) -> str:
    resampled = {} if keys.resampling is None else keys.resampling or {"scheme": "bootstrap"}
    counted = keys.model_dump(include={"imputations", "cycles"}, exclude_none=True)
    own = grids.describe(keys.analysis | resampled | counted)
    missing = "" if keys.imputations else _MISSING.get(keys.missing, "")
    return (
        ", ".join(part for part in (method.label(), own, missing) if part not in ("", "default"))
        or "default"
    )


def _method(given: Any, options: dict[str, Any]) -> Method:
    if isinstance(given, Method):
        return given.with_options(**options)
    require(isinstance(given, str) and given in METHODS, unknown("method", given, METHODS))
    # Parsing turns lists into tuples, but would also take `true` or "1" for the number 1.
    as_written = {name: v for name, v in options.items() if isinstance(v, bool | str)}
    return parse(METHODS[given], options).with_options(**as_written)
