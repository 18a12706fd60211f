"""Impute the variables of a table. Terms are derived from them afterwards."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from jaxsel.batch.executor import map_replicates, stream, to_host
from jaxsel.batch.hardware import Hardware
from jaxsel.batch.imputing import Impute, chain_of
from jaxsel.batch.program import Program
from jaxsel.data.notices import Notice, listing
from jaxsel.data.variables import Variable
from jaxsel.errors import DataError
from jaxsel.models import Data, Family
from jaxsel.models.chained import Chain, Imputed

_SPARE_ROWS = 3


@dataclass(frozen=True)
class _Coded:
    """A variable in the imputation model: itself, or an indicator of each later value."""

    variable: Variable
    span: range
    choices: np.ndarray | None  # its values, if it is a factor or has only two

    @classmethod
    def of(cls, variable: Variable, start: int) -> "_Coded":
        seen = np.unique(variable.values[~np.isnan(variable.values)])
        if variable.levels is None and len(seen) != 2:
            return cls(variable, range(start, start + 1), None)
        return cls(variable, range(start, start + len(seen) - 1), seen)

    @property
    def gaps(self) -> np.ndarray:
        return np.isnan(self.variable.values)

    def columns(self) -> np.ndarray:
        values = self.variable.values[:, None]
        if self.choices is None:
            return values
        return np.where(np.isnan(values), np.nan, values == self.choices[1:])

    def decoded(self, table: np.ndarray) -> np.ndarray:
        """From (..., P) imputed columns. A failed imputation gives NaN."""
        own = table[..., self.span.start : self.span.stop]
        if self.choices is None:
            return own[..., 0]
        position = own @ np.arange(1.0, len(self.choices))
        return self.choices[np.nan_to_num(position).astype(int)] + 0 * position


@dataclass(frozen=True)
class Imputer:
    """Chained equations for one table, and for resamples of its rows."""

    coded: Mapping[str, _Coded]
    data: Data  # `x` holds the columns of the imputation model, with NaN
    chain: Chain
    family: Family
    count: int

    @classmethod
    def of(
        cls, variables: list[Variable], roles: Data, family: Family, count: int, cycles: int
    ) -> "Imputer":
        """Every variable helps to impute every other one, and so does the outcome."""
        coded, width = {}, 0
        for variable in variables:
            if variable.name not in coded:
                coded[variable.name] = _Coded.of(variable, width)
                width = coded[variable.name].span.stop
        incomplete = [one for one in coded.values() if one.gaps.any()]
        chain = chain_of([one.span for one in incomplete], width, cycles)
        for one in incomplete:
            _check(one.variable, width)
        x = np.hstack([one.columns() for one in coded.values()])
        return cls(coded, roles._replace(x=x), chain, family, count)

    @property
    def gaps(self) -> pd.DataFrame:
        """By row and variable, which values are missing."""
        return pd.DataFrame({name: one.gaps for name, one in self.coded.items()})

    def run(self, seed: int, hardware: Hardware) -> Imputed:
        """Impute the table itself. Each imputation depends only on the seed and its number."""
        rows = np.arange(len(self.data.y), dtype=np.int32)

        def inputs(piece: range) -> tuple[np.ndarray, np.ndarray]:
            return np.array(piece, np.uint32), np.tile(rows, (len(piece), 1))

        shared = self.chain, stream(seed, "imputation"), self.data
        found = map_replicates(Impute(self.family, 1), shared, inputs, self.count, hardware)
        return Imputed(*(values[:, 0] for values in found))

    def in_resamples(
        self, root: np.ndarray, size: int, hardware: Hardware
    ) -> Callable[[int, np.ndarray], np.ndarray]:
        """Gives a function from a resample's number and rows to its (m, size, P) columns."""
        shared, one = (self.chain, root, self.data), (np.uint32(0), np.zeros(size, np.int32))
        alone = replace(hardware, devices=hardware.devices[:1])
        program = Program.of(Impute(self.family, self.count), shared, one, alone, 1)

        def imputed(number: int, rows: np.ndarray) -> np.ndarray:
            inputs = np.array([number], np.uint32), np.array([rows], np.int32)
            return to_host(program(shared, inputs).values, 1)[0]

        return imputed

    def filled(self, variables: Mapping[Any, Variable], table: np.ndarray) -> dict[Any, Variable]:
        """`variables`, with their values in the (m, n, P) `table`, one imputation after another."""
        return {
            key: replace(v, values=self.coded[v.name].decoded(table).ravel())
            for key, v in variables.items()
        }

    def trace(self, found: Imputed) -> pd.DataFrame:
        """The mean and the SD of the imputed values, by imputation, cycle and column."""
        count, cycles, *_ = found.trace.shape
        axes = range(1, count + 1), range(1, cycles + 1), self._steps()
        index = pd.MultiIndex.from_product(axes, names=["imputation", "cycle", "column"])
        return pd.DataFrame(found.trace.reshape(-1, 2), index, ["mean", "sd"]).reset_index()

    def notices(self, found: Imputed) -> list[Notice]:
        """What was imputed, and where a model needed help. A model that failed is an error."""
        steps, counts = np.array(self._steps(), object), self.gaps.sum()
        if np.isnan(np.asarray(found.values)).any():
            failed = np.isnan(np.asarray(found.trace[..., 0])).any(axis=0)
            lost = steps[failed.ravel().argmax() % len(steps)]
            raise DataError(f"The model that imputes {lost!r} cannot be fitted.", "not_imputable")
        counts = counts[counts > 0]
        text = ", ".join(f"{name!r} in {count}" for name, count in counts.items())
        message = (
            f"Values were imputed {self.count} times, as if missing at random: {text} of "
            f"{len(self.data.y)} rows."
        )
        notices = [Notice("imputed", message, tuple(counts.index))]
        for kind, marks, what in (
            (
                "separated",
                found.separated,
                "were separated, so a few rows of prior data were added",
            ),
            ("collinear", found.collinear, "lost a collinear predictor, or fitted exactly"),
        ):
            if names := list(steps[marks.any(axis=0)]):
                message = f"The models that impute {listing(names)} {what}."
                notices.append(Notice(f"imputation_{kind}", message, tuple(names)))
        return notices

    def _steps(self) -> list[str]:
        names = []
        for name, one in self.coded.items():
            if one.gaps.any() and one.choices is not None and one.variable.levels is not None:
                names += [f"{name}[{one.variable.levels[int(j)]}]" for j in one.choices[1:]]
            elif one.gaps.any():
                names.append(name)
        return names


def _check(variable: Variable, width: int) -> None:
    seen, name = variable.values[~np.isnan(variable.values)], variable.name
    if len(np.unique(seen)) < 2:
        has = "only one value" if len(seen) else "no observed value"
        message = f"{name!r} has {has}, so it cannot be imputed. Leave it out."
        raise DataError(message, "not_imputable", [name])
    if len(seen) < width + _SPARE_ROWS:
        raise DataError(
            f"{name!r} is observed in {len(seen)} rows, which is too few to impute it from "
            f"{width} columns. Leave it out, or use fewer terms.",
            "not_imputable",
            [name],
        )
