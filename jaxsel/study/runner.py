"""Run a study: cut it into tasks, reuse what is stored, compute the rest, and make the tables."""

import itertools
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from os import PathLike
from typing import Any

from jaxsel.batch.executor import in_order, pieces
from jaxsel.batch.hardware import Hardware
from jaxsel.batch.jobs import check_replicates
from jaxsel.files import write_atomically
from jaxsel.report.export import to_csv
from jaxsel.report.text import printable
from jaxsel.study.chunks import Chunks
from jaxsel.study.cluster import Cluster, connect
from jaxsel.study.compute import Engine
from jaxsel.study.definition import Study
from jaxsel.study.fingerprint import plain
from jaxsel.study.measures import combine, summarise
from jaxsel.study.records import Label, Outline, Records, count
from jaxsel.study.result import StudyResult
from jaxsel.study.scenario import Scenario
from jaxsel.study.store import Manifest, Store
from jaxsel.study.variants import Variant
from jaxsel.versions import versions

_TASK_CHUNKS, _TASK_REPLICATES = 4, 128  # a task is some chunks, if that stays below this size
_GPU_CLUSTER_TASK = 4096
_COMPILED_AHEAD = 32  # scenarios


@dataclass(frozen=True)
class _Task:
    engine: Engine
    variants: list[Variant]
    replicates: range
    chunks: Chunks | None
    files: list[int]


def run(
    study: Study | str | PathLike,
    replicates: int | None = None,
    seed: int | None = None,
    out: str | PathLike | None = None,
    *,
    device: str | None = None,
    workers: int | None = None,
    chunk_size: int | None = None,
    scheduler: Any = None,
    progress: bool = True,
) -> StudyResult:
    """Run a study, and return its tables.

    Parameters
    ----------
    study
        A built-in study's name, the path of a study file, or a `Study`.
    replicates, seed
        Default: the study's own.
    out
        A folder for every replicate's results and for the tables as CSV. Running again computes
        only what it lacks.
    device, workers, chunk_size
        As in `select_batch`.
    scheduler
        A Dask `Client`, or a scheduler's address.
    progress
        Show a progress bar, if there is a terminal or a notebook to show it in.
    """
    study = Study.load(study)
    replicates = study.replicates if replicates is None else replicates
    seed = study.seed if seed is None else seed
    check_replicates("replicates", replicates)
    hardware = Hardware.find(device if scheduler is None else "cpu", workers, chunk_size)
    outlines = [_outline(scenario, study.methods(scenario)) for scenario in study.tuned]
    about = study.name, study.title, study.note, study.benchmark, plain(seed), int(replicates)
    manifest = Manifest(*about, plain(study.spec), outlines, [versions()])
    store = None if out is None else Store(out)

    with ExitStack() as stack:
        if store is not None:
            manifest = stack.enter_context(store.claim(manifest))
        cluster = None
        if scheduler is not None:
            cluster = stack.enter_context(connect(scheduler, seed, device, chunk_size))
        least = _GPU_CLUSTER_TASK if cluster and device == "gpu" else 1
        tasks = [
            _tasks(
                Engine(s, seed, hardware, replicates), study.methods(s), replicates, store, least
            )
            for s in study.tuned
        ]
        advance = stack.enter_context(_progress(study.name, replicates * len(tasks), progress))
        if cluster is None:
            _prepare(tasks, hardware.workers)
        stop = threading.Event()
        results = in_order(
            lambda task: _perform(task, cluster, stop),
            itertools.chain(*tasks),
            hardware.workers if cluster is None else cluster.in_flight,
        )
        stack.callback(stop.set)
        stack.enter_context(closing(results))
        by_scenario = [
            summarise(outline, map(advance, itertools.islice(results, len(own))), study.benchmark)
            for outline, own in zip(outlines, tasks, strict=True)
        ]
        tables = combine(by_scenario)
        if store is not None:
            for name, table in tables.items():
                write_atomically(store.folder / f"{name}.csv", to_csv(table))
    return StudyResult(**tables, manifest=manifest, folder=None if store is None else store.folder)


def _outline(scenario: Scenario, variants: list[Variant]) -> Outline:
    layout, population = scenario.layout, scenario.population
    constants = {"intercept": population.intercept}
    if hasattr(population.outcome, "sd"):
        constants["sd"] = population.outcome.sd
    constants |= {f"effect of {term}": value for term, value in population.effects.items()}
    return Outline(
        scenario.name,
        scenario.title,
        scenario.parameters,
        scenario.fingerprint,
        scenario.design.size,
        scenario.model.family.name,
        bool(scenario.model.intercepts),
        list(layout.terms),
        layout.arrays.forced.tolist(),
        list(layout.columns),
        layout.arrays.of_column.tolist(),
        scenario.effects().tolist(),
        {name: float(value) for name, value in constants.items()},
        [
            {
                "method": v.name,
                "setting": v.setting,
                "parameters": v.parameters,
                "fingerprint": v.fingerprint,
            }
            for v in variants
        ],
    )


def _tasks(
    engine: Engine, variants: list[Variant], replicates: int, store: Store | None, least: int
) -> list[_Task]:
    """A scenario's tasks in order: one for each stored range, and even ones over the gaps."""
    chunks = None if store is None else store.chunks(engine.scenario.name)
    size = max(least, engine.chunk * max(1, min(_TASK_CHUNKS, _TASK_REPLICATES // engine.chunk)))
    tasks = []
    for segment, files in (
        [(range(replicates), [])] if chunks is None else chunks.segments(replicates)
    ):
        cuts = (
            [range(len(segment))] if files else pieces(len(segment), size, engine.hardware.workers)
        )
        tasks += [_Task(engine, variants, segment[c.start : c.stop], chunks, files) for c in cuts]
    return tasks


def _prepare(tasks: list[list[_Task]], workers: int) -> None:
    """Draw one replicate of each scenario, which shows a quota that cannot be filled at once, and
    compile on all cores, which tasks would do one after another."""
    fresh = [own[0] for own in tasks if not all(task.files for task in own)]
    for _ in in_order(lambda task: task.engine.draw(range(1)), fresh, workers):
        pass
    pairs = ((t.engine, v) for t in fresh[:_COMPILED_AHEAD] for v in t.variants)
    slow_first = sorted(pairs, key=lambda pair: not pair[1].method.random)
    programs = dict.fromkeys(engine.selection(variant)[0] for engine, variant in slow_first)
    for _ in in_order(lambda program: program.compile(), programs, workers):
        pass


def _perform(task: _Task, cluster: Cluster | None, stop: threading.Event) -> dict[Label, Records]:
    scenario, chunks = task.engine.scenario, task.chunks
    found = {} if chunks is None else chunks.read(task.replicates, task.files, repair=True)
    if missing := [variant for variant in task.variants if variant.label not in found]:
        if cluster is None:
            new = task.engine.records(missing, task.replicates, stop)
        else:
            new = cluster.records(scenario, missing, task.replicates, stop)
        if chunks is not None:
            chunks.write(scenario.name, task.replicates, new)
        found |= new
    return {variant.label: found[variant.label] for variant in task.variants}


@contextmanager
def _progress(name: str, total: int, shown: bool) -> Iterator[Callable]:
    """Gives a function that passes results through, and counts them."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress, TextColumn

    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), *Progress.get_default_columns()[1:]
    hidden = not (shown and (console.is_terminal or console.is_jupyter))
    with Progress(
        *columns, MofNCompleteColumn(), console=console, transient=True, disable=hidden
    ) as bar:
        row = bar.add_task(printable(name), total=total)

        def advance(part: dict[Label, Records]) -> dict[Label, Records]:
            bar.advance(row, count(part))
            return part

        yield advance
