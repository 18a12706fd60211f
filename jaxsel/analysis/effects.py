"""A model's effects as a paper states them: by level, per unit, in subgroups and as curves."""

import itertools
import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxsel.analysis.alone import fit_submodels
from jaxsel.analysis.contrasts import COLUMNS, Fitted, combine, with_ratios
from jaxsel.analysis.quantities import Quantities, Quantity, short
from jaxsel.data.dataset import Dataset
from jaxsel.errors import require, require_known
from jaxsel.status import WITH_ESTIMATES

_QUARTILES = (0.25, 0.5, 0.75)
_WIDE = 50  # an interquartile range of more units than this leaves one unit with nothing to show
_CURVE, _CURVE_POINTS = (0.01, 0.5, 0.99), 100
_MOST_SUBGROUPS = 12
_MOST_UNSELECTED = 50  # past which they are left out of the table, since each needs a fit


class _Comparisons(NamedTuple):
    """Some values of a quantity against one other, in one subgroup."""

    quantity: Quantity
    labels: pd.DataFrame
    weights: np.ndarray


@dataclass(frozen=True)
class Effects:
    """Those of the model `fitted`, which holds `terms`. `per` has the units that the user chose."""

    dataset: Dataset
    terms: Collection[str]
    fitted: Fitted
    full: Fitted | None
    per: Mapping[str, float]

    @cached_property
    def quantities(self) -> Quantities:
        """Everything that can have an effect."""
        return Quantities(self.dataset)

    @cached_property
    def table(self) -> pd.DataFrame:
        """See `Result.effects`."""
        ratio, weights = self.dataset.model.family.ratio, self._weights(self._comparisons)
        labels = [one.labels for one in self._comparisons] or [pd.DataFrame(columns=_LABELS)]
        table = pd.concat(labels, ignore_index=True).astype({"reference": bool, "selected": bool})
        own = self.fitted.estimate(weights)
        own[~table["selected"]] = np.nan
        models = {"": own, "crude_": self._crude()}
        models |= {} if self.full is None else {"full_": self.full.estimate(weights)}
        for prefix, estimates in models.items():
            estimates.loc[table["reference"], COLUMNS[1:]] = np.nan
            table = table.join(with_ratios(estimates, ratio).add_prefix(prefix))
        return table.set_index("variable")

    @cached_property
    def curves(self) -> pd.DataFrame:
        """See `Result.curves`."""
        tables = [
            one.labels.join(self.fitted.estimate(one.weights).drop(columns="p"))
            for one in self._curves
        ]
        empty = pd.DataFrame(columns=["variable", "subgroup", "value", "versus", *COLUMNS])
        table = pd.concat(tables or [empty.drop(columns="p")]).set_index("variable")
        return with_ratios(table, self.dataset.model.family.ratio)

    @cached_property
    def nonlinearity(self) -> pd.DataFrame:
        """See `Result.nonlinearity`."""
        tests = {}
        for quantity in filter(self._bends, self.quantities.all):
            knots = [knot for part in quantity.parts.values() for knot in part.knots]
            grid = self.quantities.quantiles(quantity, np.linspace(0, 1, _CURVE_POINTS).tolist())
            grid = np.append(grid, knots if _as_it_is(quantity) else [])
            line = np.linalg.qr(np.column_stack([np.ones(len(grid)), grid - grid.mean()]))[0]
            whole = np.array(
                [
                    self.quantities.differences(quantity, grid, grid[0], held)
                    for held in self._subgroups(quantity, every=True)
                ]
            )
            bends = np.concatenate(whole - line @ (line.T @ whole))
            if test := self.fitted.test(bends, np.abs(whole).max(axis=(0, 1))):
                tests[quantity.name] = test
        index = pd.Index(list(tests), name="variable")
        return pd.DataFrame(list(tests.values()), index, ["statistic", "df", "p"])

    def resampled(
        self, coef: np.ndarray, view: np.ndarray | None, selected: pd.DataFrame
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """`table` and `curves`, with their medians and percentile limits in resamples.

        `coef` (resamples, k) are `view` times the coefficients. `selected` has a column by term.
        """
        tail, ratio = (1 - self.fitted.level) / 2, self.dataset.model.family.ratio

        def joined(table: pd.DataFrame, comparisons: list[_Comparisons]) -> pd.DataFrame:
            weights = self._weights(comparisons)
            weights = weights if view is None else weights @ np.linalg.inv(view)
            weights[np.abs(weights) < 1e-12 * np.abs(weights).max(axis=1, keepdims=True)] = 0
            found = pd.DataFrame(combine(coef, weights)).quantile([0.5, tail, 1 - tail]).T
            found = with_ratios(found.set_axis(["coef", "lower", "upper"], axis=1), ratio)
            return table.assign(**{f"resampled_{k}": v.to_numpy() for k, v in found.items()})

        shares = [
            selected[self.quantities.terms_with(one.quantity)].any(axis=1).mean()
            for one in self._comparisons
            for _ in one.weights
        ]
        table = joined(self.table.assign(inclusion=shares), self._comparisons)
        limits = [name for name in table if re.fullmatch("resampled_.*(lower|upper)", name)]
        table.loc[table["reference"].to_numpy(), limits] = np.nan
        return table, joined(self.curves, self._curves)

    def _weights(self, comparisons: list[_Comparisons]) -> np.ndarray:
        empty = np.zeros((0, len(self.dataset.columns)))
        return np.concatenate([empty, *(one.weights for one in comparisons)])

    def terms_of(self, quantity: Quantity) -> list[str]:
        """The terms of the model that hold a quantity."""
        return [term for term in self.quantities.terms_with(quantity) if term in self.terms]

    @cached_property
    def _comparisons(self) -> list[_Comparisons]:
        chosen = [one for one in self.quantities.all if self.terms_of(one)]
        few = len(self.quantities.all) - len(chosen) <= _MOST_UNSELECTED
        return [
            self._compare(quantity, held)
            for quantity in (self.quantities.all if few else chosen)
            for held in self._subgroups(quantity)
        ]

    @cached_property
    def _curves(self) -> list[_Comparisons]:
        curves = []
        for quantity in filter(self._bends, self.quantities.all):
            low, middle, high = self.quantities.quantiles(quantity, _CURVE)
            grid = np.unique(np.append(np.linspace(low, high, _CURVE_POINTS), middle))
            for held in self._subgroups(quantity):
                labels = {"variable": quantity.name, "subgroup": _described(held)}
                labels = pd.DataFrame(labels | {"value": grid, "versus": middle})
                weights = self.quantities.differences(quantity, grid, middle, held)
                curves.append(_Comparisons(quantity, labels, weights))
        return curves

    def _bends(self, quantity: Quantity) -> bool:
        """Whether the model still has more of a curved quantity than the column itself."""
        for term in self.terms_of(quantity) if quantity.curved else ():
            own = [
                quantity.parts[p]
                for p in self.dataset.recipe.terms[term].parts
                if p in quantity.parts
            ]
            if len(own) > 1 or own[0].piece.expression or own[0].knots:
                return True
        return False

    def _partners(self, quantity: Quantity) -> list[Quantity]:
        together = set().union(*map(self.quantities.in_term, self.terms_of(quantity))) - {quantity}
        return [one for one in self.quantities.all if one in together and one.values is not None]

    def _subgroups(self, quantity: Quantity, every: bool = False) -> list[dict[Quantity, float]]:
        """Where `at` puts the partners, or else at their levels and quartiles.

        Where that makes too many, one partner varies at a time and the rest are at their means.
        `every` way in which the effect can vary is wanted for a test.
        """
        shares = (0, *_QUARTILES, 1) if every else _QUARTILES
        stated, free = {}, {}
        for one in self._partners(quantity):
            if not every and (at := self.quantities.stated(one)) is not None:
                stated[one] = at
            else:
                values: Any = one.values if one.levels else self.quantities.quantiles(one, shares)
                free[one] = np.unique(values)
        if math.prod(map(len, free.values())) > _MOST_SUBGROUPS ** (1 + every):
            return [stated | {one: at} for one, values in free.items() for at in values]
        combinations = itertools.product(*free.values())
        return [stated | dict(zip(free, at, strict=True)) for at in combinations]

    def _compare(self, quantity: Quantity, held: dict[Quantity, float]) -> _Comparisons:
        labels: dict[str, Any] = dict.fromkeys(_LABELS, np.nan)
        labels |= {"variable": quantity.name, "subgroup": _described(held), "reference": False}
        labels["selected"] = bool(self.terms_of(quantity))
        if quantity.levels:
            values = np.arange(len(quantity.levels), dtype=float)
            origin, values = 0.0, values[quantity.values is None :]
            labels |= {"contrast": list(map(quantity.label, values)), "reference": values == 0}
            if quantity.values is not None:
                labels |= self._counts(quantity.values, len(values), held)
        else:
            origin, value, labels["contrast"] = self._step(quantity)
            values = np.array([value])
        weights = self.quantities.differences(quantity, values, origin, held)
        return _Comparisons(quantity, pd.DataFrame(labels, range(len(values))), weights)

    def _step(self, quantity: Quantity) -> tuple[float, float, str]:
        """The values of a number that are compared, and what that is called."""
        least, low, middle, high, most = self.quantities.quantiles(quantity, (0, *_QUARTILES, 1))
        if quantity.curved:
            low, high = (low, high) if low < high else (least, most)
            return low, high, f"{short(high)} vs {short(low)}"
        unit, name = self.per.get(quantity.name, 1.0), ""
        useless = high - low > _WIDE or 0 < most - least <= 1
        if (
            self.dataset.model.family.ratio
            and useless
            and low < high
            and quantity.name not in self.per
        ):
            unit, name = high - low, " (IQR)"
        return middle, middle + unit, f"per {short(unit)}{name}"

    def _counts(self, levels: np.ndarray, count: int, held: dict[Quantity, float]) -> dict:
        """Rows and events by level, among those with the subgroup's levels of any factors."""
        data, family = self.dataset.data, self.dataset.model.family
        turns = len(levels) // len(data.y)  # of imputations, over which they are averaged
        rows = np.tile(data.counts(), turns)
        rows, y = rows / turns, np.tile(data.y, turns)
        for partner, value in held.items():
            if partner.levels and value in range(len(partner.levels)):
                rows = rows * (partner.values == value)
        counts = {"rows": np.bincount(levels, rows, count).round()}
        counted = family.binary or family.ratio
        return counts | (
            {"events": np.bincount(levels, rows * y, count).round()} if counted else {}
        )

    def _crude(self) -> pd.DataFrame:
        """Each quantity with nothing but its partners, coded as in the model.

        With no intercept there are none: each would be forced through the origin.
        """
        dataset, level, models = self.dataset, self.fitted.level, {}
        for quantity in dict.fromkeys(one.quantity for one in self._comparisons):
            block = {quantity, *self._partners(quantity)}
            among = self.terms if self.terms_of(quantity) else dataset.recipe.terms
            models[quantity] = tuple(t for t in among if self.quantities.in_term(t) <= block)
        distinct, fits = (
            [terms for terms in dict.fromkeys(models.values()) if terms and dataset.model.centred],
            {},
        )
        for terms, (positions, found) in zip(
            distinct, fit_submodels(dataset, distinct, level), strict=True
        ):
            if found.estimates.status in WITH_ESTIMATES:
                fits[terms] = Fitted.of(found, level).placed(positions, len(dataset.columns))
        tables = [
            fits[terms].estimate(one.weights)
            if (terms := models[one.quantity]) in fits
            else pd.DataFrame(np.nan, one.labels.index, COLUMNS)
            for one in self._comparisons
        ]
        return pd.concat(tables or [pd.DataFrame(columns=COLUMNS, dtype=float)], ignore_index=True)


_LABELS = ["variable", "contrast", "subgroup", "reference", "selected", "rows", "events"]


def checked_units(dataset: Dataset, per: Mapping[str, float] | None) -> dict[str, float]:
    """The option `per`, each entry of which must be able to take effect."""
    require(per is None or isinstance(per, Mapping), "`per` maps variables to numbers of units.")
    known = {one.name: one for one in Quantities(dataset).all} if per else {}
    units = {}
    for wanted, unit in (per or {}).items():
        alike = [name for name in known if name.casefold() == str(wanted).casefold()]
        name = alike[0] if len(alike) == 1 else wanted
        require_known("variable in `per`", name, known)
        require(
            not (known[name].levels or known[name].curved),
            f"`per` has no effect for {name!r}, which is not a straight line in a number.",
        )
        usable = isinstance(unit, Real) and math.isfinite(unit) and unit != 0
        require(usable, f"In `per`, {name!r} needs a number other than 0, not {unit!r}.")
        units[name] = float(unit)
    return units


def _as_it_is(quantity: Quantity) -> bool:
    """Whether its parts' knots are values of the quantity itself."""
    return not any(part.knots and part.piece.expression for part in quantity.parts.values())


def _described(held: Mapping[Quantity, float]) -> str:
    return ", ".join(f"{one.name} = {one.label(value)}" for one, value in held.items())
