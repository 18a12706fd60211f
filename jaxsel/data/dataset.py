"""A user's data, with everything settled that all analyses of it share."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Unpack

import jax
import numpy as np
import pandas as pd

from jaxsel.batch.hardware import Hardware
from jaxsel.batch.limits import check_size
from jaxsel.data.centring import Interactions
from jaxsel.data.design import build_design
from jaxsel.data.imputation import Imputer
from jaxsel.data.notices import Notice
from jaxsel.data.outcome import read_event
from jaxsel.data.plan import make_plan
from jaxsel.data.reading import Source, read_table
from jaxsel.data.recipe import Recipe
from jaxsel.data.request import Input
from jaxsel.data.roles import cluster_notices, joined
from jaxsel.data.rows import choose_rows
from jaxsel.data.table import Table
from jaxsel.data.variables import Variable, read_numbers
from jaxsel.errors import DataError, require
from jaxsel.models import Data, Family, Layout, Model
from jaxsel.models.data import ROLES, weighted
from jaxsel.models.factory import make_model
from jaxsel.models.pattern import Observed
from jaxsel.options import AnalysisOptions, ModelOptions, ReadingOptions, among, takes_options

INTERCEPT = "(Intercept)"
_EVENTS_PER_COLUMN = 10
_SMALL_WORK = 2_000_000  # rows times squared columns, up to which a search takes milliseconds


@dataclass(frozen=True)
class Dataset:
    """The complete rows as arrays, with their names and the model to fit.

    Attributes
    ----------
    recipe
        Gives the same columns for new rows.
    at
        The values that the user chose for variables in interactions.
    variables, strata
        The columns behind the terms, and those of the strata, as they were read. With imputations,
        `variables` hold one after another.
    """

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
    recipe: Recipe = field(repr=False)
    interactions: Interactions = field(repr=False)
    at: dict[str, float | str]
    variables: Mapping[Input, Variable] = field(repr=False)
    strata: tuple[Variable, ...] = field(repr=False)
    imputer: Imputer | None = field(repr=False)
    trace: pd.DataFrame | None = field(repr=False)

    @property
    def n_used(self) -> int:
        """The number of complete rows."""
        return len(self.data.y)

    @property
    def columns(self) -> list[str]:
        """The names of all coefficients."""
        return [INTERCEPT] * self.model.intercepts + list(self.layout.columns)

    @property
    def partners(self) -> dict[str, dict[str, float | str]]:
        """For each term inside an interaction, its partners' values under ``centring(self.at)``."""
        return self.interactions.partners(self.at)

    def centring(self, at: Mapping[str, float | str] | None = None) -> np.ndarray | None:
        """(k, k) over `columns`: the design times this has products of centred columns.

        Each part of an interaction is centred at its mean, or where `at` puts its variable, as far
        as the lower terms can make up the difference. The matrix is the identity, plus entries
        that add lower terms to higher ones. None if there is no interaction, or if
        ``intercept=False`` has fixed the origin.
        """
        matrix, start = self.interactions.matrix(at or {}), 1 - self.model.intercepts
        return None if matrix is None else matrix[start:, start:]

    def effects_view(self) -> np.ndarray | None:
        """(k, k) turns coefficients into effects at the stated values, given interactions."""
        if not self.model.centre_products or (centring := self.centring(self.at)) is None:
            return None
        view = np.linalg.inv(centring)
        return np.where(np.linalg.matrix_power(centring != 0, len(view)), view, 0.0)  # no rounding

    def spelt_out(self) -> "Dataset":
        """With each row, or each matched set, as often as its frequency says."""
        if (weights := self.data.weights) is None:
            return self
        check_size(int(weights.sum()), self.data.x.shape[1])
        rows = np.repeat(np.arange(self.n_used), weights.astype(int))
        data = jax.tree.map(lambda values: values[rows], self.data._replace(weights=None))
        if (unit := self.model.family.unit) is not None:
            copy = np.arange(len(rows)) - np.searchsorted(rows, rows)
            data = data._replace(**{unit: joined([getattr(data, unit), copy])})
        variables = {one: replace(v, values=v.values[rows]) for one, v in self.variables.items()}
        strata = tuple(replace(v, values=v.values[rows]) for v in self.strata)
        return replace(self, data=data, variables=variables, strata=strata)

    def completions(self) -> list["Dataset"]:
        """Each imputation as a data set of its own; or, with none, this one."""
        if (imputed := self.data.imputed) is None:
            return [self]
        own = {name: values for name, values in imputed._asdict().items() if values is not None}
        model, shared = replace(self.model, pooled=False), self.data._replace(imputed=None)
        return [
            replace(self, model=model, data=shared._replace(**{k: a[:, j] for k, a in own.items()}))
            for j in range(imputed.x.shape[1])
        ]

    def batch(self) -> Data:
        """The data as a batch of one."""
        return jax.tree.map(lambda values: values[None], self.data)

    def hardware_for_one(self) -> Hardware:
        """For a few fits to the data themselves: one device, and no room for more replicates."""
        cells = self.data.x.size * (self.settings["imputations"] or 1)
        small = cells * len(self.columns) <= _SMALL_WORK
        return Hardware(
            self.hardware.devices[:1], self.hardware.workers, 1, "hasty" if small else "brisk"
        )

    def specialised(self) -> Model:
        """The model with what the data say about ties and matched sets."""
        return self.model.adapted(Observed(self.batch()))


@takes_options
def load_dataset(source: Source, seed: int = 0, **options: Unpack[AnalysisOptions]) -> Dataset:
    """Read and check the data. `seed` is that of any imputations."""
    table = read_table(source, **among(ReadingOptions, options))
    table = replace(table, notices=list(table.notices))
    plan = make_plan(table, options)
    request, roles = plan.request, plan.roles
    intercept = options["intercept"] and request.intercept
    pooled = bool(plan.imputations or plan.imputation)
    given = among(ModelOptions, {**options, "intercept": intercept})
    model = make_model(**given, roles=roles, pooled=pooled)
    model.family.check_roles(roles)

    y, event = _read_outcome(table, plan.outcome, model.family, options["event"])
    hardware = Hardware.find(options["device"], options["workers"])
    rows = choose_rows(table, plan, y, model.family, seed, hardware)
    model, variables = replace(model, pooled=bool(rows.count)), rows.variables

    copies = None if rows.roles.weights is None else np.tile(rows.roles.weights, rows.count or 1)
    recipe, x = build_design(
        table, request, variables, plan.references, plan.splines, model.intercept, copies
    )
    interactions = Interactions(recipe, model.intercept)
    at, layout = (
        interactions.checked(plan.at),
        _layout(recipe, request.forced, interactions.matrix({})),
    )
    data = rows.data(x)
    model.family.check(data)
    table.notices.extend(cluster_notices(data, len(layout.columns) + model.intercepts))

    settings = {
        **table.origin,
        **among(ModelOptions, options),
        "family": model.family.name,
        "outcome": plan.outcome,
        "event": event,
        **{
            role: roles.get(role) if kind.labels else roles.get(role, [None])[0]
            for role, kind in ROLES.items()
            if kind.given and role != "y"
        },
        "robust": model.robust,
        "imputations": rows.count or None,
        "imputation": plan.imputation,
        **(
            {"auxiliary": plan.auxiliary, "cycles": plan.cycles, "seed": seed}
            if rows.imputer
            else {}
        ),
        "ties": getattr(model.family, "ties", None),
        "formula": options["formula"],
        "terms": list(layout.terms),
        "forced": list(layout.forced),
        "reference_levels": recipe.reference_levels(),
        "splines": plan.splines,
        "at": at,
        "intercept": bool(model.intercepts),
        "recipe": recipe.to_dict(),
    }
    return Dataset(
        data,
        layout,
        model,
        hardware,
        rows.total,
        int(weighted(data.y, data.weights).sum()) if model.family.binary else None,
        event,
        rows.dropped,
        (*dict.fromkeys(table.notices), *_information_notices(data, layout, model)),
        settings,
        recipe,
        interactions,
        at,
        variables,
        rows.strata,
        rows.imputer,
        rows.trace,
    )


def _read_outcome(
    table: Table, name: str, family: Family, event: object
) -> tuple[np.ndarray, str | None]:
    if family.binary:
        return read_event(table, name, event, censored=family.censored)
    require(event is None, f"The {family.name} family has no event: unset `event`.")
    values = read_numbers(table, name).values
    if (odd := family.invalid(values) & ~np.isnan(values)).any():
        cell = table.cell(table.frame[name], int(odd.argmax()))
        message = f"In the {family.name} family the outcome must be {family.expects}, not {cell}."
        raise DataError(message, "invalid_outcome", [name])
    return values, None


def _layout(recipe: Recipe, forced: list[str], centring: np.ndarray | None) -> Layout:
    groups = {term: recipe.columns(term) for term in recipe.terms}
    names = [name for columns in groups.values() for name in columns]
    require(INTERCEPT not in names, f"A column cannot be named {INTERCEPT!r}.")
    layout = Layout.of(names, groups, forced)
    return replace(
        layout,
        factors={term: recipe.factors(term) for term in groups},
        centring=None if centring is None else centring[1:, 1:],
    )


def _information_notices(data: Data, layout: Layout, model: Model) -> list[Notice]:
    """Say when there is little to estimate from."""
    notices, (events, unit) = [], model.family.information_count(data)
    if model.family.binary and model.family.unit == "strata":
        cases, sizes = np.bincount(data.strata, data.y), np.bincount(data.strata)
        if idle := int(((cases == 0) | (cases == sizes)).sum()):
            message = (
                f"{idle} of {len(sizes)} matched sets lack a case or a control, and add nothing."
            )
            notices.append(Notice("uninformative_sets", message))
    width = len(layout.columns)
    if events < _EVENTS_PER_COLUMN * width:
        message = (
            f"There are {events} {unit} for {width} candidate coefficients, {events / width:.1f} "
            "each. Below ten, estimates and selection are unstable."
        )
        notices.append(Notice("few_events", message))
    return notices
