"""Null calibration (Swartz, Yu and Shete, 2008): what each method selects when nothing is true."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Unpack, get_args

import numpy as np
import pandas as pd

from jaxsel.analysis.jobs import SelectInNull
from jaxsel.analysis.result import Analysis
from jaxsel.batch.executor import Work, compiling_ahead, stream
from jaxsel.batch.jobs import SelectEach
from jaxsel.batch.limits import check_fits, check_replicates
from jaxsel.batch.padding import Room
from jaxsel.batch.progress import counting
from jaxsel.batch.tasks import Task, Tasks, unstacked
from jaxsel.data.dataset import Dataset, Source, load_dataset
from jaxsel.data.notices import Notice
from jaxsel.errors import require, require_known
from jaxsel.options import AnalysisOptions, takes_options
from jaxsel.selection import (
    ABE,
    SSVS,
    Backward,
    ConfidenceInterval,
    Forward,
    Method,
    Selection,
    Stepwise,
)
from jaxsel.simulate.null import NullScheme
from jaxsel.status import count_causes

_PAPER_W = (0.25, 0.4, 0.5, 0.6)
_CHUNK = 64  # on a CPU, so that the slowest methods still show their progress


@dataclass(frozen=True, repr=False)
class Calibration(Analysis):
    """False-positive rates, in percent of the usable replicates. Forced terms do not count.

    Attributes
    ----------
    table
        For each method and setting: the ``mean`` rate over terms, the ``max`` with its
        ``max_term``, and how often ``any`` term is selected, each with its Monte Carlo error.
    terms
        The rate of each term.
    failures
        Replicates that did not end normally, by cause, and whether they were used.
    """

    table: pd.DataFrame
    terms: pd.DataFrame
    failures: pd.DataFrame


@takes_options
def calibrate(
    frame: Source,
    *,
    methods: Sequence[Method] | Method | None = None,
    w: Sequence[float] | None = None,
    replicates: int = 500,
    scheme: NullScheme = "permutation",
    seed: int = 0,
    **options: Unpack[AnalysisOptions],
) -> Calibration:
    """Apply methods to the user's covariates with null outcomes. Other options are `select`'s.

    Parameters
    ----------
    methods
        Default: the interval rule, backward, forward, stepwise, ABE, and SSVS at four values of w.
    w
        Run each SSVS method at these prior inclusion probabilities.
    scheme
        ``"permutation"`` shuffles the outcomes within strata or matched sets, each with its
        times, offset and sampling weight.
        ``"coin_flip"`` is the paper's, for logistic models: it makes half of the rows events.
    """
    require_known("scheme", scheme, get_args(NullScheme))
    check_replicates("replicates", replicates, least=2)
    require(
        options["imputations"] is None and options["imputation"] is None,
        "Imputed values carry the real outcome with them, so they cannot be given null outcomes. "
        "Calibrate on the complete cases, or use `compare` with `imputations`.",
    )
    dataset = load_dataset(frame, **options).spelt_out()
    require(
        dataset.data.cluster is None,
        "Shuffled outcomes would lose their dependence within clusters, and so hide the false "
        "selections that it causes. With `cluster`, use `stability`.",
    )
    layout, model = dataset.layout, dataset.specialised()
    flips = model.family.binary and not model.family.needs
    require(
        scheme == "permutation" or flips, "Coin flips need an unmatched 0/1 outcome, with no times."
    )
    if methods is None:
        usual = [ConfidenceInterval(), Backward(), Forward(), Stepwise(), ABE(), SSVS()]
        methods = [method for method in usual if not method.refusal(model)]
        w = _PAPER_W if w is None and any("w" in m.options() for m in methods) else w
    methods = [methods] if isinstance(methods, Method) else list(methods)
    require(
        all(isinstance(m, Method) for m in methods), "`methods` must be such as [jaxsel.ABE()]."
    )
    require(
        w is None or any("w" in m.options() for m in methods),
        "`w` needs a method that has it: SSVS.",
    )
    variants: list[tuple[Method, str]] = []
    for method in methods:
        check_fits(method, layout, model, dataset.n_used)
        if "w" in method.options() and w is not None:
            rest = method.with_options(w=getattr(type(method), "w", None)).label()
            tail = "" if rest == "default" else f", {rest}"
            variants += [
                (method.with_options(w=v), f"w={v:g}{tail}") for v in np.atleast_1d(w).tolist()
            ]
        else:
            variants.append((method, method.label()))

    for method in methods:
        free = method.offered(layout) & ~layout.arrays.forced
        require(free.any(), "Every term is forced, so there is nothing to calibrate.")
    runs = _select_in_null(dataset, variants, scheme, replicates, seed)
    rows, rates, failures = [], [], []
    for (method, setting), run in zip(variants, runs, strict=True):
        free = method.offered(layout) & ~layout.arrays.forced
        label = {"method": method.name, "setting": setting}
        chosen = (
            100.0
            * pd.DataFrame(run.selected, columns=list(layout.terms)).loc[
                np.asarray(model.usable(run.estimates.status)), free
            ]
        )
        by_term = pd.DataFrame({"percent": chosen.mean(), "mcse": chosen.sem()})
        worst = by_term["percent"].fillna(0).idxmax()
        rows.append(
            label
            | {
                "mean": chosen.mean(axis=1).mean(),
                "mean_mcse": chosen.mean(axis=1).sem(),
                "max": by_term["percent"][worst],
                "max_mcse": by_term["mcse"][worst],
                "max_term": worst,
                "any": chosen.max(axis=1).mean(),
                "any_mcse": chosen.max(axis=1).sem(),
                "replicates": len(chosen),
            }
        )
        rates += [label | {"term": term, **rate} for term, rate in by_term.to_dict("index").items()]
        failures += [
            (method.name, setting, status.cause, count, bool(model.usable(status)))
            for status, count in count_causes(run.estimates.status).items()
        ]
    failed = pd.DataFrame(failures, columns=["method", "setting", "cause", "replicates", "used"])
    notices = list(dataset.notices)
    if not failed["used"].all():
        notices.append(
            Notice("failed_replicates", "Replicates that failed are left out of the rates.")
        )
    settings = {"scheme": scheme, "replicates": replicates, "seed": seed}
    return Calibration(dataset, notices, settings, pd.DataFrame(rows), pd.DataFrame(rates), failed)


def _select_in_null(
    dataset: Dataset,
    variants: list[tuple[Method, str]],
    scheme: NullScheme,
    replicates: int,
    seed: int,
) -> list[Selection]:
    """Each method's selections, stacked over the replicates."""
    model, common = dataset.specialised(), stream(seed, "shared")
    hardware, rooms = dataset.hardware, []
    if hardware.in_turn:
        hardware = replace(hardware, chunk_size=_CHUNK * len(hardware.devices))
    for method, _ in variants:
        Task.of(method, dataset.layout, model, None)  # refuses, in the names of the real layout
        rooms.append(Room.for_many(*dataset.data.x.shape).allowed(model, method))

    def task(j: int, among_others: bool = True) -> Task:
        (method, setting), layout = variants[j], rooms[j].layout(dataset.layout)
        root = stream(seed, method.name, setting)
        return Task.of(
            method.repeated(), layout, model, root, None, common, among_others=among_others
        )

    def work(group: list[int]) -> Work:
        select = SelectEach(model, several=len(group) > 1)
        tasks = Tasks.of([task(j, select.several) for j in group])
        shared = tasks, rooms[group[0]].alone(dataset.data), stream(seed, "null")
        job, numbers = SelectInNull(select, scheme), partial(np.array, dtype=np.uint32)
        return Work(job, shared, numbers, replicates, hardware)

    groups, runs = Tasks.grouped(list(map(task, range(len(variants)))), rooms), {}
    works = list(map(work, groups))
    # From the last, which the caller will reach latest, and which by default is the slowest.
    ahead = compiling_ahead([work.program.prepare for work in works[::-1]], dataset.hardware)
    with ahead, counting("methods", len(variants)) as advance:
        for group, own in zip(groups, works, strict=True):
            for j, found in zip(group, own.run(partial(_apart, len(group))), strict=True):
                runs[j] = rooms[j].cropped(found, dataset.layout)
            advance(len(group))
    return [runs[j] for j in range(len(variants))]


def _apart(count: int, _: object, found: Selection) -> list[Selection]:
    return unstacked(found._replace(summary={}), count)
