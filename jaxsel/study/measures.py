"""The tidy tables of one scenario (Morris, White and Crowther, 2019), summed block by block."""

import pickle
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple

import numpy as np
import pandas as pd

from jaxsel.status import Status
from jaxsel.study.moments import Differences, Measure, Moments
from jaxsel.study.records import DETAIL, Label, Outline, Records, in_blocks

TABLES = {
    "selection": [
        "scenario",
        "term",
        "is_true",
        "method",
        "setting",
        "percent",
        "mcse",
        "replicates",
    ],
    "summary": ["scenario", "method", "setting", "statistic", "value", "mcse", "replicates"],
    "estimates": [
        "scenario",
        "term",
        "method",
        "setting",
        "statistic",
        "value",
        "mcse",
        "replicates",
    ],
    "differences": [
        *("scenario", "method", "setting", "other_method", "other_setting"),
        *("statistic", "value", "mcse", "replicates"),
    ],
    "failures": ["scenario", "method", "setting", "cause", "replicates", "used"],
    "scenarios": ["scenario", "title", "n", "constant", "value"],
}

_BLOCK = 256
_HELD_BYTES = 2**25  # of replicates that wait for their benchmark; more go to a temporary file
_SHARED = ("status", "usable", "selected", "coef", "se", "lower", "upper")
_PROPORTIONS = ("true_model_rate", "biased", "correct", "inflated")


class Truth(NamedTuple):
    """What every measure of a scenario is about."""

    coef: np.ndarray  # (p,)
    terms: np.ndarray  # (T,) those that a method should select
    benchmark: int | None = None  # the method whose mean estimate `coef` is

    @classmethod
    def generating(cls, outline: Outline) -> "Truth":
        """The model from which the outcomes were drawn."""
        effects = np.array(outline.effects)
        return cls(
            effects, np.bincount(outline.term_of_column, effects != 0, len(outline.terms)) > 0
        )


def summarise(
    outline: Outline, parts: Iterable[dict[Label, Records]], benchmark: str | None
) -> dict[str, pd.DataFrame]:
    """Every table of a scenario, from its replicates in order."""
    blocks = in_blocks(parts, _BLOCK)
    with tempfile.SpooledTemporaryFile(_HELD_BYTES) as waiting:
        truth = Truth.generating(outline)
        if benchmark is not None:
            truth, blocks = _about_benchmark(outline, benchmark, blocks, waiting)
        tally = _Tally(outline, truth)
        for block in blocks:
            with np.errstate(all="ignore"):
                tally.add(block)
    with np.errstate(all="ignore"):
        return tally.tables()


def _about_benchmark(
    outline: Outline, benchmark: str, blocks: Iterable[dict[Label, Records]], waiting: IO[bytes]
) -> tuple[Truth, Iterator[dict[Label, Records]]]:
    """The truth is known only after a first pass, so the blocks wait in a file for a second.

    A term that the benchmark never has is not true, whatever its generating effect.
    """
    method = [name for name, _ in outline.labels].index(benchmark)
    means, ever, count = Moments(), np.zeros(len(outline.terms), bool), 0
    for block in blocks:
        records = block[outline.labels[method]]
        means.add(records["coef"][:, outline.has_intercept :])
        ever |= records["selected"].any(axis=0)
        pickle.dump(block, waiting)
        count += 1
    waiting.seek(0)
    with np.errstate(all="ignore"):
        truth = Truth(means.mean().value, Truth.generating(outline).terms & ever, method)
    return truth, (pickle.load(waiting) for _ in range(count))


def combine(by_scenario: list[dict[str, pd.DataFrame]]) -> dict[str, pd.DataFrame]:
    """The tables of all scenarios, with the parameters that vary after the fixed columns."""
    tables = {}
    for name, first in TABLES.items():
        parts = [part[name] for part in by_scenario if len(part[name])]
        table = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=first)
        tables[name] = table[first + [column for column in table if column not in first]]
    return tables


class _Tally:
    def __init__(self, outline: Outline, truth: Truth) -> None:
        self.outline, self.labels = outline, outline.labels
        self.effects, self.true, self.benchmark = truth
        self.details: dict[tuple[int, str], Moments] = defaultdict(Moments)
        self.free = ~np.array(outline.forced)
        self.moments: dict[str, Moments] = defaultdict(Moments)
        self.differences = Differences()
        self.statistics: list[str] = []
        self.failures: Counter[tuple[int, int, bool]] = Counter()

    def add(self, block: dict[Label, Records]) -> None:
        """Arrays here are (replicates, methods, ...)."""
        names = [
            name
            for name in block[self.labels[0]]
            if name in _SHARED or name.startswith("prediction_")
        ]
        for j, label in enumerate(self.labels):
            for name, detail in block[label].items():
                if name.startswith(DETAIL) and detail.ndim == 1:
                    self.details[j, name].add(np.where(block[label]["usable"], detail, np.nan))
        found = {n: np.stack([block[label][n] for label in self.labels], axis=1) for n in names}
        status, usable = found["status"], found["usable"]
        failed = np.nonzero(status)
        self.failures.update(
            zip(failed[1].tolist(), status[failed].tolist(), usable[failed].tolist(), strict=True)
        )
        by_model = self._by_model(found)
        self.statistics = list(by_model)
        values = {
            "selected": found["selected"],
            "summary": np.stack(list(by_model.values()), axis=2),
        }
        for name, array in (values | self._by_column(found)).items():
            array = np.where(usable[..., None], array, np.nan)
            self.moments[name].add(array)
            if name == "summary":
                self.differences.add(array.swapaxes(0, 1))

    def _by_model(self, found: Records) -> dict[str, np.ndarray]:
        selected, free = found["selected"], self.free
        true, noise = self.true & free, ~self.true & free
        hits, false = selected[..., true].sum(axis=2), selected[..., noise].sum(axis=2)
        wrong = true.sum() - hits + false
        values = {}
        if free.any():
            values["avg_correct"] = 100 - 100 * wrong / free.sum()
            values["avg_incorrect"] = 100 * wrong / free.sum()
        if noise.any():
            values["avg_false_positive"] = 100 * false / noise.sum()
            values["false_positive_rate"] = false / noise.sum()
        if true.any():
            values["true_positive_rate"] = hits / true.sum()
        values["false_discovery_rate"] = false / np.maximum(hits + false, 1)
        values["true_model_rate"] = wrong == 0
        values["mean_size"] = selected.sum(axis=2)
        errors = found["coef"][..., self.outline.has_intercept :] - self.effects
        values["squared_error"] = (errors**2).sum(axis=2)
        if self.benchmark is not None:
            wanted, known = (found[name][:, [self.benchmark]] for name in ("selected", "usable"))
            lacks, same = (wanted & ~selected).any(axis=2), (wanted == selected).all(axis=2)
            kinds = {"biased": lacks, "correct": same, "inflated": ~lacks & ~same}
            values |= {name: np.where(known, kind, np.nan) for name, kind in kinds.items()}
        return values | {name: a for name, a in found.items() if name.startswith("prediction_")}

    def _by_column(self, found: Records) -> dict[str, np.ndarray]:
        outline = self.outline
        coef, se, lower, upper = (
            found[name][..., outline.has_intercept :] for name in ("coef", "se", "lower", "upper")
        )
        known, selected = ~np.isnan(lower), found["selected"][..., outline.term_of_column]
        covers = np.where(known, (lower <= self.effects) & (self.effects <= upper), np.nan)
        values = {
            "coef": coef,
            "covers": covers,
            "rejects": np.where(known, selected & ((lower > 0) | (upper < 0)), np.nan),
            "coef_selected": np.where(selected, coef, np.nan),
            "variance_selected": np.where(selected, se**2, np.nan),
            "covers_selected": np.where(selected, covers, np.nan),
        }
        if self.benchmark is not None:
            values["from_benchmark"] = coef - coef[:, [self.benchmark]]
        return values

    def _estimates(self) -> dict[str, Measure]:
        of, target = self.moments, self.effects
        coef, chosen = of["coef"], of["coef_selected"]
        bias = coef.mean(target)
        if self.benchmark is not None:
            bias = of["from_benchmark"].mean()
        return {
            "mean": coef.mean(),
            "bias": bias,
            "rmse": coef.mean_square(target).root(),
            "empirical_se": coef.sd(),
            "coverage": of["covers"].proportion(),
            "power": of["rejects"].proportion(),
            "bias_selected": chosen.mean(target),
            "rmse_selected": chosen.mean_square(target).root(),
            "empirical_se_selected": chosen.sd(),
            "model_se": of["variance_selected"].mean().root(),
            "coverage_selected": of["covers_selected"].proportion(),
        }

    def _summary(self, rates: Measure) -> dict[str, Measure]:
        means, shares = self.moments["summary"].mean(), self.moments["summary"].proportion()
        measures = {
            name: Measure(*(a[:, j] for a in (shares if name in _PROPORTIONS else means)))
            for j, name in enumerate(self.statistics)
        }
        if "true_positive_rate" in measures:
            wrong, error, count = measures["avg_incorrect"]
            measures["ratio"] = Measure(100 / wrong - 1, 100 * error / wrong**2, count)
        if "avg_false_positive" in measures:
            worst = np.where(~self.true & self.free, np.nan_to_num(rates.value), -1).argmax(axis=1)
            measures["max_false_positive"] = Measure(*(a[range(len(a)), worst] for a in rates))
        return measures

    def tables(self) -> dict[str, pd.DataFrame]:
        outline = self.outline
        methods = pd.DataFrame(
            [
                {"method": m["method"], "setting": m["setting"], **m["parameters"]}
                for m in outline.methods
            ]
        )
        terms = pd.DataFrame({"term": outline.terms, "is_true": self.true.astype(int)})
        rates = self.moments["selected"].proportion().times(100)
        summary, estimates = self._summary(rates), self._estimates()
        first, second = np.triu_indices(len(methods), 1)
        others = methods[["method", "setting"]].add_prefix("other_").iloc[second]
        pairs = methods.iloc[first].reset_index(drop=True).join(others.reset_index(drop=True))
        failures = [
            methods.iloc[j].to_dict() | {"cause": Status(code).cause, "replicates": n, "used": used}
            for (j, code, used), n in sorted(self.failures.items())
        ]
        details = [
            _long(
                Measure(*np.reshape(moments.mean(), (3, 1, 1))),
                methods[j : j + 1],
                _named("statistic", [name]),
            )
            for (j, name), moments in sorted(self.details.items())
        ]
        about = {"title": outline.title, "n": outline.n}
        tables = {
            "selection": _long(Measure(*(a.T for a in rates)), terms, methods).rename(
                columns={"value": "percent"}
            ),
            "summary": pd.concat(
                [_long(_stack(summary), methods, _named("statistic", summary)), *details],
                ignore_index=True,
            ),
            "estimates": _long(
                Measure(*(a.swapaxes(0, 1) for a in _stack(estimates))),
                _named("term", outline.columns),
                methods,
                _named("statistic", estimates),
            ),
            "differences": _long(
                self.differences.mean(), pairs, _named("statistic", self.statistics)
            ),
            "failures": pd.DataFrame(failures),
            "scenarios": pd.DataFrame(
                [about | {"constant": k, "value": v} for k, v in outline.constants.items()]
            ),
        }
        own = {"scenario": outline.name, **outline.parameters}
        return {name: pd.DataFrame(own, table.index).join(table) for name, table in tables.items()}


def _named(column: str, values: Iterable[Any]) -> pd.DataFrame:
    return pd.DataFrame({column: list(values)})


def _stack(measures: dict[str, Measure]) -> Measure:
    return Measure(*(np.stack(arrays, axis=-1) for arrays in zip(*measures.values(), strict=True)))


def _long(measure: Measure, *axes: pd.DataFrame) -> pd.DataFrame:
    """A row for each entry of `measure`, labelled by one table for each of its axes."""
    index = np.indices(measure.value.shape).reshape(len(axes), -1)
    labels = [
        axis.iloc[rows].reset_index(drop=True) for axis, rows in zip(axes, index, strict=True)
    ]
    values = pd.DataFrame({name: array.ravel() for name, array in measure._asdict().items()})
    return pd.concat([*labels, values.astype({"replicates": int})], axis=1)
