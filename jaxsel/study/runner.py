"""Run a study: cut it into tasks, reuse what is stored, compute the rest, and make the tables."""

import itertools
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from os import PathLike
from typing import Any

from jaxsel.batch.executor import background, in_order, pieces
from jaxsel.batch.hardware import Hardware
from jaxsel.batch.limits import check_replicates
from jaxsel.batch.progress import counting
from jaxsel.files import check_outputs, to_csv, write_atomically
from jaxsel.study.chunks import Chunks
from jaxsel.study.cluster import Order, connect
from jaxsel.study.compute import Engine
from jaxsel.study.definition import Study
from jaxsel.study.fingerprint import plain
from jaxsel.study.migration import reusable
from jaxsel.study.records import Label, Records, count
from jaxsel.study.result import StudyResult
from jaxsel.study.store import Manifest, Store
from jaxsel.study.tables import combine, summarise
from jaxsel.study.variants import Variant
from jaxsel.versions import versions

_TASK_CHUNKS, _TASK_REPLICATES = 4, 128  # a task is some chunks, if that stays below this size
_GPU_CLUSTER_TASK = 4096
_COMPILED_AHEAD = 16  # scenarios

Results = dict[Label, Records]


@dataclass(frozen=True)
class _Task:
    engine: Engine
    variants: list[Variant]
    replicates: range
    chunks: Chunks | None
    files: list[int]


class _Gate:
    """Shut when a run ends, so that work which is still under way stores nothing."""

    def __init__(self) -> None:
        self.stop, self.lock = threading.Event(), threading.Lock()

    def shut(self) -> None:
        self.stop.set()
        with self.lock:
            pass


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
    store = None if out is None else Store(out)
    if store is not None and not store.folder.is_file():
        check_outputs(store.tables.values(), study.inputs)

    with ExitStack() as stack:
        total = replicates * len(study.scenarios)
        advance = stack.enter_context(counting(study.name, total, progress))
        outlines = study.outlines()
        about = study.name, study.title, study.note, study.benchmark, plain(seed), int(replicates)
        manifest = Manifest(*about, plain(study.spec), outlines, [versions()], source=study.source)
        if store is not None:
            manifest = stack.enter_context(store.claim(manifest, study.code))
        least = _GPU_CLUSTER_TASK if scheduler is not None and device == "gpu" else 1
        engines = [Engine(scenario, seed, hardware, replicates) for scenario in study.tuned]
        tasks = [_tasks(e, study.methods(e.scenario), replicates, store, least) for e in engines]
        gate = _Gate()
        stack.callback(gate.shut)
        if scheduler is None:
            reached = stack.enter_context(_compiling_ahead(tasks, hardware.compilers))
            results = in_order(
                lambda task: _perform(task, gate), itertools.chain(*tasks), hardware.workers
            )
        else:
            cluster = stack.enter_context(connect(scheduler, seed, device, chunk_size))
            results = cluster.in_order(_order(task, gate) for task in itertools.chain(*tasks))
        stack.enter_context(closing(results))

        by_scenario = []
        for outline, own in zip(outlines, tasks, strict=True):
            parts = _counted(itertools.islice(results, len(own)), advance)
            by_scenario.append(summarise(outline, parts, study.benchmark))
            own[0].engine.release()
            if scheduler is None:
                reached()
        tables = combine(by_scenario)
        if store is not None:
            for name, path in store.tables.items():
                write_atomically(path, to_csv(tables[name]))
    return StudyResult(**tables, manifest=manifest, folder=None if store is None else store.folder)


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


@contextmanager
def _compiling_ahead(tasks: list[list[_Task]], threads: int) -> Iterator[Callable[[], None]]:
    """Compile the coming scenarios' programs on all cores, while the finished programs run.

    Gives a function that looks one scenario further.
    """
    fresh = [[task for task in own if not task.files] for own in tasks]
    coming = iter(fresh)

    def further() -> None:
        if own := next(coming, None):
            span = range(own[0].replicates.start, own[-1].replicates.stop)
            for step in own[0].engine.preparations(own[0].variants, span):
                start(step)

    with background(threads) as start:
        for _ in range(_COMPILED_AHEAD):
            further()
        # One replicate shows a quota that cannot be filled, before any time is spent.
        risky = [own[0].engine for own in fresh if own and own[0].engine.has_quota]
        for _ in in_order(lambda engine: engine.simulator.draw(range(1)), risky, threads):
            pass
        yield further


def _order(task: _Task, gate: _Gate) -> Order:
    """Read what is stored of a task, and say what is missing."""
    scenario, chunks = task.engine.scenario, task.chunks
    found = {} if chunks is None else chunks.read(task.replicates, task.files, repair=True)
    found = reusable(found, task.variants, scenario)

    def finish(new: Results) -> Results:
        if new and chunks is not None:
            with gate.lock:
                if gate.stop.is_set():
                    raise CancelledError
                chunks.write(scenario.name, task.replicates, new)
        return {v.label: new.get(v.label) or found[v.label] for v in task.variants}

    missing = [variant for variant in task.variants if variant.label not in found]
    return Order(scenario, missing, task.replicates, finish)


def _perform(task: _Task, gate: _Gate) -> Results:
    _, missing, replicates, finish = _order(task, gate)
    return finish(task.engine.records(missing, replicates, gate.stop) if missing else {})


def _counted(parts: Iterable[Results], advance: Callable[[int], None]) -> Iterator[Results]:
    for part in parts:
        advance(count(part))
        yield part
