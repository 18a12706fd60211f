"""A user's data, with everything settled that all analyses of it share."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any, TypeAlias, Unpack

import jax
import numpy as np
import pandas as pd

from jaxsel.batch.hardware import Hardware, aligned_empty
from jaxsel.data import design
from jaxsel.data.notices import Notice, listing
from jaxsel.data.outcome import read_event, read_time
from jaxsel.data.reading import Table, read_table
from jaxsel.data.variables import read_covariate, read_levels, read_numbers
from jaxsel.errors import DataError, require
from jaxsel.models import ConditionalLogistic, Cox, Data, Layout, Model
from jaxsel.models.factory import make_model
from jaxsel.models.pattern import Observed
from jaxsel.options import AnalysisOptions, ModelOptions, ReadingOptions, among, takes_options

Source: TypeAlias = Table | pd.DataFrame | str | PathLike

INTERCEPT = "(Intercept)"
_EVENTS_PER_COLUMN = 10
_SMALL_WORK = 2_000_000  # rows times squared columns, up to which a search takes milliseconds


@dataclass(frozen=True)
class Dataset:
    """The complete rows as arrays, with their names and the model to fit."""

    data: Data
    layout: Layout
    model: Model
    hardware: Hardware
    n_rows: int
    n_events: int | None
    event: str | None
    dropped: pd.Series  # why each dropped row was dropped, by its line or index label
    notices: tuple[Notice, ...]
    settings: dict[str, Any]

    @property
    def n_used(self) -> int:
        """The number of complete rows."""
        return len(self.data.y)

    @property
    def columns(self) -> list[str]:
        """The names of all coefficients."""
        return [INTERCEPT] * self.model.intercepts + list(self.layout.columns)

    def batch(self) -> Data:
        """The data as a batch of one."""
        return jax.tree.map(lambda values: values[None], self.data)

    def hardware_for_one(self) -> Hardware:
        """For a few fits to the data themselves: one device, and no room for more replicates."""
        small = self.data.x.size * len(self.columns) <= _SMALL_WORK
        return Hardware(self.hardware.devices[:1], self.hardware.workers, 1, small)

    def specialised(self) -> Model:
        """The model with what the data say about ties and matched sets."""
        return self.model.adapted(Observed(self.batch()))


@takes_options
def load_dataset(source: Source, **options: Unpack[AnalysisOptions]) -> Dataset:
    """Read and check the data."""
    table = read_table(source, **among(ReadingOptions, options))
    outcome, event, time = options["outcome"], options["event"], options["time"]
    strata, terms, formula = options["strata"], options["terms"], options["formula"]
    exclude, categorical, splines = options["exclude"], options["categorical"], options["splines"]
    forced, intercept = options["forced"], options["intercept"]
    time = None if time is None else table.name(time)
    groups = [table.name(name) for name in _names(strata)]
    excluded = [table.name(name) for name in _names(exclude)]
    roles = [name for name in (time, *groups) if name is not None]
    parsed = None
    if formula is not None:
        require(
            terms is None and not splines, "Give `formula`, or `terms` and `splines`: not both."
        )
        named = [] if outcome is None else [table.name(outcome)]
        parsed = design.Formula(formula, table, [*named, *roles, *excluded])
        require(outcome in (None, parsed.outcome or outcome), "The formula has another outcome.")
        outcome, intercept = parsed.outcome or outcome, intercept and parsed.intercept
    require(outcome is not None, "Name the outcome column.")
    outcome = table.name(outcome)
    model = make_model(**among(ModelOptions, {**options, "intercept": intercept}))
    model.family.check_roles([name for name in ("time", "strata") if options[name]])

    forced, parts = _names(forced), {}
    if parsed is None:
        others = [name for name in table.frame.columns if name not in (outcome, *roles)]
        parts = _split_terms(table, others if terms is None else _names(terms), forced, excluded)
        forced = [":".join(design.split_term(term, table)) for term in forced]
    used = parsed.variables if parsed else list(dict.fromkeys(n for p in parts.values() for n in p))
    require(used, "There are no terms to fit.")
    if clash := [name for name in used if name in (outcome, time)]:
        raise DataError(
            f"{listing(clash)} is the outcome, so it cannot be a term.", "invalid", clash
        )

    if not isinstance(categorical, Mapping):
        categorical = dict.fromkeys(_names(categorical))
    references = {table.name(name): level for name, level in categorical.items()}
    variables = {name: read_covariate(table, name, name in references) for name in used}
    if model.family.binary:
        y, event = read_event(table, outcome, event, censored=isinstance(model.family, Cox))
    else:
        require(event is None, f"The {model.family.name} family has no event: unset `event`.")
        y = read_numbers(table, outcome).values
    needed = {outcome: y} | {name: read_levels(table, name).values for name in groups}
    needed |= {} if time is None else {time: read_time(table, time)}
    keep, dropped = _complete_rows(table, {n: v.values for n, v in variables.items()} | needed)

    for name, variable in variables.items():
        variable = replace(variable, values=variable.values[keep])
        design.refuse_identifier(variable, implicit=terms is None and formula is None)
        if variable.levels is not None:
            variable = design.with_reference(variable, references.get(name), table.notices)
        variables[name] = variable
    curves: dict[str, Any] = {table.name(name): df for name, df in (splines or {}).items()}
    require(set(curves) <= set(used), "Each column in `splines` must be among the terms.")
    blocks = (
        parsed.blocks(variables) if parsed else design.blocks_of_terms(parts, variables, curves)
    )
    x, layout = _assemble(blocks, forced, check_finite=parsed is not None or len(parts) > len(used))
    sets = None
    if groups:
        keys = np.stack([needed[name][keep] for name in groups], axis=1)
        sets = np.unique(keys, axis=0, return_inverse=True)[1].ravel().astype(np.int32)
    data = Data(x, y[keep], None if time is None else needed[time][keep], sets)
    model.family.check(data)

    settings = {
        **table.origin,
        "family": model.family.name,
        "outcome": outcome,
        "event": event,
        "time": time,
        "ties": (options["ties"] or "efron") if time else None,
        "strata": groups or None,
        "formula": formula,
        "terms": list(layout.terms),
        "forced": list(layout.forced),
        "reference_levels": {n: v.levels[0] for n, v in variables.items() if v.levels},
        "splines": curves,
        "intercept": bool(model.intercepts),
        "firth": options["firth"],
        "robust": options["robust"],
        "on_separation": options["on_separation"],
        "centre_products": options["centre_products"],
    }
    return Dataset(
        data,
        layout,
        model,
        Hardware.find(options["device"], options["workers"]),
        len(table.frame),
        int(data.y.sum()) if model.family.binary else None,
        None if event is None else str(event),
        dropped,
        (*table.notices, *_information_notices(data, layout, model)),
        settings,
    )


def _names(names: str | Iterable[str] | None) -> list[str]:
    return [] if names is None else [names] if isinstance(names, str | int) else list(names)


def _split_terms(
    table: Table, terms: list[str], forced: list[str], excluded: list[str]
) -> dict[str, list[str]]:
    """The variables of each term. A forced term that is not listed is put first."""
    listed = [design.split_term(term, table) for term in terms]
    listed = [parts for parts in listed if not set(parts) & set(excluded)]
    extra = [parts for term in forced if (parts := design.split_term(term, table)) not in listed]
    seen: set[tuple[str, ...]] = set()
    for parts in extra + listed:
        if tuple(sorted(parts)) in seen:
            raise DataError(
                f"The term {':'.join(parts)!r} is given twice.", "duplicate_names", parts
            )
        seen.add(tuple(sorted(parts)))
    return {":".join(parts): parts for parts in extra + listed}


def _complete_rows(table: Table, columns: dict[str, np.ndarray]) -> tuple[Any, pd.Series]:
    """Fix the rows once, on the outcome and all candidates."""
    gaps = {name: np.isnan(values) for name, values in columns.items() if np.isnan(values.sum())}
    incomplete = np.any([*gaps.values(), np.zeros(len(table.frame), bool)], axis=0)
    missing = pd.DataFrame(gaps, index=table.frame.index)[incomplete]
    names = np.array(list(gaps), object)
    reasons = ["missing " + ", ".join(names[row]) for row in missing.to_numpy(bool)]
    counts = ", ".join(f"{name!r} in {gap.sum()}" for name, gap in gaps.items())
    if (~incomplete).sum() < 2:
        detail = f" Values are missing from {counts}." if gaps else ""
        raise DataError(f"Fewer than two rows are complete.{detail}", "empty", gaps)
    if gaps:
        message = (
            f"{len(missing)} of {len(incomplete)} rows were dropped for missing values: {counts}."
        )
        table.notices.append(Notice("rows_dropped", message, tuple(gaps)))
    dropped = pd.Series(reasons, missing.index.rename(table.unit), object, "reason")
    return ~incomplete if gaps else slice(None), dropped


def _assemble(
    blocks: dict[str, design.Block], forced: list[str], check_finite: bool
) -> tuple[np.ndarray, Layout]:
    named = [item for block in blocks.values() for item in block.columns.items()]
    names, rows = [name for name, _ in named], len(named[0][1])
    if check_finite and (bad := [name for name, values in named if not np.isfinite(values).all()]):
        raise DataError(f"{listing(bad)} is infinite or undefined in some rows.", "infinite", bad)
    x = aligned_empty((rows, len(names)))
    for start in range(0, rows, 4096):  # a stretch at a time, which stays in the cache
        for j, (_, values) in enumerate(named):
            x[start : start + 4096, j] = values[start : start + 4096]
    require(INTERCEPT not in names, f"A column cannot be named {INTERCEPT!r}.")
    layout = Layout.of(names, {term: list(block.columns) for term, block in blocks.items()}, forced)
    return x, replace(layout, factors={term: block.factors for term, block in blocks.items()})


def _information_notices(data: Data, layout: Layout, model: Model) -> list[Notice]:
    """Say when there is little to estimate from."""
    notices, events, unit = [], len(data.y), "rows"
    if model.family.binary:
        events, unit = int(data.y.sum()), "events"
        if data.time is None and len(data.y) - events < events:
            events, unit = len(data.y) - events, "non-events"
    if isinstance(model.family, ConditionalLogistic):
        cases, sizes = np.bincount(data.strata, data.y), np.bincount(data.strata)
        if idle := int(((cases == 0) | (cases == sizes)).sum()):
            message = (
                f"{idle} of {len(sizes)} matched sets lack a case or a control, and add nothing."
            )
            notices.append(Notice("uninformative_sets", message))
        events = int(np.minimum(cases, sizes - cases).sum())
    width = len(layout.columns)
    if events < _EVENTS_PER_COLUMN * width:
        message = (
            f"There are {events} {unit} for {width} candidate coefficients, {events / width:.1f} "
            "each. Below ten, estimates and selection are unstable."
        )
        notices.append(Notice("few_events", message))
    return notices
