"""How well a fitted model predicts data that it has not seen."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array
from scipy.special import ndtri

from jaxsel.analysis.alone import room_for_one
from jaxsel.analysis.equation import OF_THE_SAMPLE, Equation
from jaxsel.analysis.forecasts import EventsForecast, Forecast, RiskForecast
from jaxsel.analysis.resampling import bootstrap_weights
from jaxsel.analysis.result import Analysis
from jaxsel.batch.executor import map_replicates
from jaxsel.batch.limits import check_replicates
from jaxsel.batch.padding import Room
from jaxsel.data.dataset import Dataset, load_dataset
from jaxsel.data.notices import Notice
from jaxsel.data.reading import Source, read_table
from jaxsel.data.table import Table
from jaxsel.errors import DataError, require
from jaxsel.models import Data, Model
from jaxsel.models.data import with_offset
from jaxsel.models.pattern import Observed
from jaxsel.models.performance import calibration, performance
from jaxsel.options import HardwareOptions, ReadingOptions, RoleOptions, among

_ROW = "a term of the model"
_ORDER = ("concordance", "calibration_slope", "calibration_intercept")
_FEW_EVENTS = 100


class ValidationOptions(RoleOptions, ReadingOptions, HardwareOptions, total=False):
    """Everything that a validation takes about its data."""


@dataclass(frozen=True, repr=False)
class Validation(Analysis):
    """A model's predictions, against the outcomes of other data.

    Attributes
    ----------
    table
        By measure: its ``estimate``, and the bootstrap's ``se``, ``lower`` and ``upper``.
    groups
        The points of the calibration plot: ``rows``, the mean ``predicted``, and the ``observed``
        with its ``lower`` and ``upper``. None where the family predicts nothing absolute.
    predicted
        What those are of.
    events_by_horizon
        For Cox.
    """

    table: pd.DataFrame
    groups: pd.DataFrame | None
    predicted: str | None
    events_by_horizon: int | None


@dataclass(frozen=True)
class _Judge:
    """Each replicate is the rows' frequencies. The data's one column is the linear predictor."""

    model: Model

    def __call__(self, data: Data, weights: Array) -> dict[str, Array]:
        data, slope = data._replace(weights=weights), jnp.eye(1 + self.model.intercepts)[-1]
        return performance(data, self.model, slope) | calibration(data, self.model, data.x[:, 0])


def validate(
    model: Equation, frame: Source, settings: dict[str, Any], options: Mapping[str, Any]
) -> Validation:
    """See `FittedModel.validate`, whose own options are the `settings`."""
    _check(model, **{k: settings[k] for k in ("horizon", "groups", "resamples", "level")})
    table = read_table(frame, **among(ReadingOptions, options))
    whole, rows = _load(model, table, options)
    notices = [n for n in whole.notices if n.kind != "few_events"]
    dataset, forecast = _forecast(model, table, whole, rows, settings["horizon"])
    data, count, level = dataset.data, settings["resamples"], settings["level"]
    own = data.counts()
    drawn = bootstrap_weights(dataset, settings["seed"])

    def weights(number: int) -> np.ndarray:
        return drawn(number - 1) if number else own

    padded = Room(room_for_one(dataset).rows).alone(data)
    padding = (0, len(padded.y) - len(own))
    repeated = data._replace(weights=2 * own)
    pattern = Observed(jax.tree.map(lambda values: values[None], repeated), resamples=True)
    measures = pd.DataFrame(
        map_replicates(
            _Judge(dataset.model.adapted(pattern)),
            padded,
            lambda piece: np.array([np.pad(weights(j), padding) for j in piece], float),
            count + 1,
            dataset.hardware,
        )
    )
    groups = None
    if forecast is not None:
        sampling = 1.0 if data.sampling_weights is None else data.sampling_weights
        members = _groups(forecast.predicted, own * sampling, settings["groups"])
        more, observed = [], []
        for number in range(count + 1):
            more.append(forecast.measures(both := weights(number) * sampling))
            observed.append([forecast.observed(both, group) for group in members])
        measures, spread = measures.join(pd.DataFrame(more)), pd.DataFrame(observed)[1:]
        predicted = Forecast(forecast.predicted, forecast.predicted)
        columns = {
            "rows": [int(own[group].sum()) for group in members],
            "predicted": [predicted.observed(own * sampling, group) for group in members],
            "observed": observed[0],
            "lower": spread.quantile((1 - level) / 2).to_numpy(),
            "upper": spread.quantile((1 + level) / 2).to_numpy(),
        }
        groups = pd.DataFrame(columns, pd.RangeIndex(1, len(members) + 1, name="group"))

    first = [name for name in _ORDER if name in measures]
    measures = measures[first + [name for name in measures if name not in first]]
    estimate, se = measures.iloc[0], measures[1:].replace([-np.inf, np.inf], np.nan).std()
    margin = ndtri((1 + level) / 2) * se
    columns = {
        "estimate": estimate,
        "se": se,
        "lower": estimate - margin,
        "upper": estimate + margin,
    }
    return Validation(
        whole,
        notices + _notices(dataset, forecast),
        settings | {"terms": list(model.recipe.terms), "recipe": model.recipe.to_dict()},
        pd.DataFrame(columns).rename_axis("measure"),
        groups,
        forecast.what if forecast else None,
        None if settings["horizon"] is None else int(own @ data.y),
    )


def _check(model: Equation, horizon: Any, groups: Any, resamples: Any, level: Any) -> None:
    if model.baseline is None:
        require(horizon is None, f"The {model.family.name} family takes no `horizon`.")
    else:
        require(
            isinstance(horizon, Real) and 0 < float(horizon) < np.inf,
            "Say by when risks are judged, with --horizon (in Python, horizon=): a positive time.",
        )
    require(isinstance(groups, Integral) and int(groups) > 0, "`groups` must be a positive count.")
    check_replicates("resamples", resamples, least=0)
    require(0 < level < 1, f"`level` must lie strictly between 0 and 1, not {level}.")


def _load(model: Equation, table: Table, options: Mapping[str, Any]) -> tuple[Dataset, np.ndarray]:
    """The outcomes and roles of the complete rows, and their positions in the table."""
    given = {k: v for k, v in among(RoleOptions, options).items() if v is not None}
    roles, notices = {k: v for k, v in model.roles.items() if k != "ties"}, []
    if "outcome" in given or roles.get("event") in ("1", "True"):
        roles.pop("event", None)
    for role in OF_THE_SAMPLE:
        names = np.atleast_1d(roles.get(role, []))
        if role not in given and not all(map(table.find, names)):
            message = (
                f"The model was fitted with {role} = {', '.join(names)}, which these data lack, so "
                f"they were validated without. If they have it under another name, pass `{role}`."
            )
            notices.append(Notice("role_absent", message, tuple(map(str, names))))
            del roles[role]
    position = np.arange(len(table.frame)) + 0 * sum(
        [model.predictor_of(table), *model.strata_of(table)]
    )
    table = replace(table, frame=table.frame.assign(**{_ROW: position}))
    table.not_missing = table.not_missing | {_ROW: sorted(table.missing(_ROW))}
    dataset = load_dataset(
        table, family=model.family, terms=[_ROW], **roles | given, **among(HardwareOptions, options)
    )
    dataset = replace(dataset, notices=(*dataset.notices, *notices))
    return dataset, dataset.data.x[:, 0].astype(int)


def _forecast(
    model: Equation, table: Table, dataset: Dataset, rows: np.ndarray, horizon: float | None
) -> tuple[Dataset, Forecast | None]:
    """The data up to any horizon, with the predictor as their column, and what was predicted."""
    data = dataset.data._replace(x=model.terms_of(table)[rows, None])
    predictor = np.asarray(with_offset(data.x[:, 0], data.offset))
    if horizon is None:
        mean = model.mean(predictor)
        return replace(dataset, data=data), None if mean is None else Forecast(data.y, mean)

    if horizon > (end := data.time.max()):
        message = f"Follow-up in these data ends at {end:g}, before the horizon of {horizon:g}."
        raise DataError(message, "beyond_follow_up", [dataset.settings["time"]])
    data = data._replace(y=data.y * (data.time <= horizon), time=np.minimum(data.time, horizon))
    if not data.y.any():
        raise DataError(f"These data have no event by {horizon:g}.", "constant_outcome")
    if data.entry is not None:
        early = data.entry < horizon
        data, rows, predictor = jax.tree.map(lambda v: v[early], (data, rows, predictor))
    strata = [levels[rows] for levels in model.strata_of(table)]
    expected = model.events(predictor, strata, data.time, data.entry)
    if data.entry is not None:
        return replace(dataset, data=data), EventsForecast(data.y, expected)
    risk = -np.expm1(-model.events(predictor, strata, np.full(len(rows), float(horizon))))
    return replace(dataset, data=data), RiskForecast(data.y, risk, data.time, horizon, expected)


def _groups(predicted: np.ndarray, weights: np.ndarray, most: int) -> list[np.ndarray]:
    """The rows between quantiles of the prediction. Equal predictions stay together."""
    shares = np.arange(1, most) / most
    edges = np.empty(0)
    if most > 1:
        edges = np.quantile(predicted, shares, method="inverted_cdf", weights=weights)
    group = np.searchsorted(edges, predicted)
    return [np.flatnonzero(group == j) for j in np.unique(group[weights > 0])]


def _notices(dataset: Dataset, forecast: Forecast | None) -> list[Notice]:
    notices, (count, unit) = [], dataset.model.family.information_count(dataset.data)
    if count < _FEW_EVENTS:
        message = f"There are {count} {unit} to judge by. Below 100, a validation says little."
        notices.append(Notice("few_events", message))
    if isinstance(forecast, EventsForecast):
        message = (
            "With entry times, events are compared with those expected in each row's own time at "
            "risk, and there is no Brier score."
        )
        notices.append(Notice("delayed_entry", message))
    return notices
