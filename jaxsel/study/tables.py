"""The tidy tables of a study."""

import copy
import tempfile
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from jaxsel.status import Status
from jaxsel.study.moments import Measure
from jaxsel.study.records import Outline, in_blocks
from jaxsel.study.tally import PAIRED, Tally
from jaxsel.study.truth import Block, Truth, about_benchmark

_METHOD, _OTHER = ("method", "setting"), ("other_method", "other_setting")
_VALUE = "statistic", "value", "mcse", "replicates"
TABLES = {
    "selection": ["scenario", "term", "is_true", *_METHOD, "percent", "mcse", "replicates"],
    "summary": ["scenario", *_METHOD, *_VALUE],
    "estimates": ["scenario", "term", *_METHOD, *_VALUE],
    "differences": ["scenario", *_METHOD, *_OTHER, *_VALUE],
    "failures": ["scenario", *_METHOD, "cause", "replicates", "used"],
    "scenarios": ["scenario", "title", "n", "constant", "value"],
}
#: Those that compare methods on the same replicates.
COMPARISONS = {f"shared_{name}": TABLES[name] for name in ("selection", "summary", "estimates")} | {
    "estimate_differences": ["scenario", "term", *_METHOD, *_OTHER, *_VALUE]
}

_BLOCK = 256
_HELD_BYTES = 2**25  # of replicates that wait for their benchmark; more go to a temporary file


def summarise(outline: Outline, parts: Iterable[Block], benchmark: str | None) -> dict[str, Any]:
    """Every table of a scenario, and its first intervals, from its replicates in order."""
    blocks, shared = in_blocks(parts, _BLOCK), None
    with tempfile.SpooledTemporaryFile(_HELD_BYTES) as waiting:
        truth = Truth.of(outline)
        if benchmark is not None:
            truth, blocks = about_benchmark(outline, benchmark, blocks, waiting)
        tally = Tally(outline, truth)
        for block in blocks:
            if shared is None and not all(records["usable"].all() for records in block.values()):
                shared = copy.deepcopy(tally)  # until the first failure, the two are the same
                shared.shared = True
            with np.errstate(all="ignore"):
                for sums in filter(None, (tally, shared)):
                    sums.add(block)
    methods = pd.DataFrame(
        [
            {"method": m["method"], "setting": m["setting"], **m["parameters"]}
            for m in outline.methods
        ]
    )
    with np.errstate(all="ignore"):
        own = _by_method(tally, methods)
        common = own if shared is None else _by_method(shared, methods)
        tables = own | {f"shared_{name}": table for name, table in common.items()}
        tables |= _others(tally, methods)
    about = {"scenario": outline.name, **outline.parameters}
    shown = [outline.columns[j] for j in tally.shown]
    intervals = dict(
        zip(shown, np.moveaxis(np.concatenate(tally.intervals, axis=1), 3, 0), strict=True)
    )
    return {name: pd.DataFrame(about | dict(t), t.index) for name, t in tables.items()} | {
        "intervals": intervals
    }


def combine(by_scenario: list[dict[str, Any]]) -> dict[str, Any]:
    """The tables of all scenarios, with the parameters that vary after the fixed columns."""
    tables: dict[str, Any] = {"intervals": [part["intervals"] for part in by_scenario]}
    for name, first in (TABLES | COMPARISONS).items():
        parts = [part[name] for part in by_scenario if len(part[name])]
        table = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=first)
        tables[name] = table[first + [column for column in table if column not in first]]
    return tables


def _by_method(tally: Tally, methods: pd.DataFrame) -> dict[str, pd.DataFrame]:
    outline, summary, estimates = tally.outline, tally.summary(), tally.estimates()
    true = np.nan if tally.truth.terms is None else tally.ever_true.astype(int)
    terms = pd.DataFrame({"term": outline.terms, "is_true": true})
    details = [
        _long(
            Measure(*np.reshape(moments.mean(), (3, 1, 1))),
            methods[j : j + 1],
            _named("statistic", [name]),
        )
        for (j, name), moments in sorted(tally.details.items())
    ]
    rates = _long(Measure(*(a.T for a in tally.selection())), terms, methods)
    whole = _long(_stack(summary), methods, _named("statistic", summary))
    return {
        "selection": rates.rename(columns={"value": "percent"}),
        "summary": pd.concat([whole, *details], ignore_index=True),
        "estimates": _long(
            Measure(*(a.swapaxes(0, 1)[tally.tabled] for a in _stack(estimates))),
            _named("term", [outline.columns[j] for j in tally.tabled]),
            methods,
            _named("statistic", estimates),
        ),
    }


def _others(tally: Tally, methods: pd.DataFrame) -> dict[str, pd.DataFrame]:
    outline, (first, second) = tally.outline, np.triu_indices(len(methods), 1)
    others = methods[list(_METHOD)].add_prefix("other_").iloc[second]
    pairs = methods.iloc[first].reset_index(drop=True).join(others.reset_index(drop=True))
    columns = _named("term", [outline.columns[j] for j in tally.paired])
    shape = len(pairs), len(columns), len(PAIRED)
    by_column = Measure(*(a.reshape(shape) for a in tally.column_differences.mean()))
    failures = [
        methods.iloc[j].to_dict() | {"cause": Status(code).cause, "replicates": n, "used": used}
        for (j, code, used), n in sorted(tally.failures.items())
    ]
    stated = zip(outline.columns, outline.estimands or (), strict=False)
    constants = outline.constants | {f"estimand of {c}": v for c, v in stated if v is not None}
    about = {"title": outline.title, "n": outline.n}
    return {
        "differences": _long(
            tally.differences.mean(), pairs, _named("statistic", tally.statistics)
        ),
        "estimate_differences": _long(by_column, pairs, columns, _named("statistic", PAIRED)),
        "failures": pd.DataFrame(failures),
        "scenarios": pd.DataFrame(
            [about | {"constant": k, "value": v} for k, v in constants.items()]
        ),
    }


def _named(column: str, values: Iterable[Any]) -> pd.DataFrame:
    return pd.DataFrame({column: list(values)})


def _stack(measures: dict[str, Measure]) -> Measure:
    return Measure(*(np.stack(arrays, axis=-1) for arrays in zip(*measures.values(), strict=True)))


def _long(measure: Measure, *axes: pd.DataFrame) -> pd.DataFrame:
    """A row for each entry of `measure`, labelled by one table for each of its axes."""
    index = np.indices(measure.value.shape).reshape(len(axes), -1)
    labels = {
        name: column.array.take(rows)
        for axis, rows in zip(axes, index, strict=True)
        for name, column in axis.items()
    }
    value, mcse, replicates = (array.ravel() for array in measure)
    return pd.DataFrame(
        labels | {"value": value, "mcse": mcse, "replicates": replicates.astype(int)}
    )
