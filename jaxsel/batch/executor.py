"""Run a job over any number of replicates, with memory bounded by the chunk."""

import hashlib
import itertools
import json
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import jax
import numpy as np
from jax import Array

from jaxsel.batch.hardware import Footprint, Hardware
from jaxsel.batch.program import Job, Program

T = TypeVar("T")
U = TypeVar("U")


def stream(*labels: object) -> np.ndarray:
    """The root of the random stream that `labels` name, as key data."""
    digest = hashlib.sha256(json.dumps([str(label) for label in labels]).encode()).digest()
    return np.frombuffer(digest[:8], "<u4").astype(np.uint32)


def replicate_key(root: Array, number: Array | int) -> Array:
    """The key of one replicate, which depends on nothing but its stream and its number."""
    return jax.random.fold_in(jax.random.wrap_key_data(root, impl="threefry2x32"), number)


def in_order(
    work: Callable[[T], U],
    items: Iterable[T],
    workers: int,
    on_exit: Callable[[], None] | None = None,
) -> Generator[U, None, None]:
    """`map` on threads, only a few items ahead of the consumer.

    However it ends, it waits for the work that has begun, which `on_exit` may cut short.
    """
    if workers == 1:
        yield from map(work, items)
        return
    pool = ThreadPoolExecutor(workers)
    pending: deque[Future[U]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) >= 4 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        if on_exit is not None:
            on_exit()
        pool.shutdown(cancel_futures=True)


def pieces(replicates: int, chunk: int, workers: int) -> list[range]:
    """Split the replicates into ranges of at most `chunk`, enough of them to keep all busy."""
    size = min(chunk, -(-replicates // workers))
    edges = [*range(0, replicates, size), replicates]
    return [range(start, stop) for start, stop in itertools.pairwise(edges)]


def to_host(results: Any, count: int) -> Any:
    """The first `count` rows of a program's outputs, as NumPy arrays."""
    return jax.tree.map(lambda values: np.asarray(values)[:count], results)


def map_replicates(
    job: Job,
    shared: Any,
    inputs: Callable[[range], Any],
    replicates: int,
    footprint: Footprint,
    hardware: Hardware,
) -> Any:
    """Stack ``job(shared, one)`` over the replicates, whose arrays `inputs` gives by range."""
    one = jax.tree.map(lambda rows: rows[0], inputs(range(1)))
    chunk = hardware.chunk(footprint, replicates)
    program = Program.of(job, shared, one, hardware, chunk)

    def work(piece: range) -> Any:
        return to_host(program(shared, inputs(piece)), len(piece))

    ranges = pieces(replicates, chunk, hardware.workers)
    results = None
    workers = min(hardware.workers, len(ranges))
    for piece, part in zip(ranges, in_order(work, ranges, workers), strict=True):
        if results is None:
            results = jax.tree.map(lambda a: np.empty((replicates, *a.shape[1:]), a.dtype), part)
        for whole, rows in zip(jax.tree.leaves(results), jax.tree.leaves(part), strict=True):
            whole[piece.start : piece.stop] = rows
    return results
