"""Run a job over any number of replicates, with memory bounded by the chunk."""

import hashlib
import itertools
import json
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from typing import Any, TypeVar

import jax
import numpy as np
from jax import Array

from jaxsel.batch import progress
from jaxsel.batch.hardware import Hardware
from jaxsel.batch.program import Job, Program
from jaxsel.pytrees import nbytes

T = TypeVar("T")
U = TypeVar("U")

_GLANCE = 0.2  # seconds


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
) -> Generator[U, None, None]:
    """`map` on threads, only a few items ahead of the consumer.

    Compiled code cannot be interrupted, so none runs in the consumer's thread. When the consumer
    stops, as at Ctrl-C, work that has begun is left to end by itself.
    """
    pool = ThreadPoolExecutor(workers)
    pending: deque[Future[U]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) >= 4 * workers:
                yield _awaited(pending.popleft())
        while pending:
            yield _awaited(pending.popleft())
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _awaited(future: Future[U]) -> U:
    while not wait([future], _GLANCE).done:  # on Windows, Ctrl-C does not end a wait
        pass
    return future.result()


def pieces(replicates: int, chunk: int, workers: int) -> list[range]:
    """Split the replicates into ranges of at most `chunk`, enough of them to keep all busy."""
    size = min(chunk, -(-replicates // workers))
    edges = [*range(0, replicates, size), replicates]
    return [range(start, stop) for start, stop in itertools.pairwise(edges)]


def to_host(results: Any, count: int) -> Any:
    """The first `count` rows of a program's outputs, as NumPy arrays."""
    with jax.transfer_guard_device_to_host("allow"):
        return jax.tree.map(lambda values: np.asarray(values)[:count], results)


class Work:
    """``job(shared, one)`` for each replicate, whose arrays `inputs` gives by range.

    `like` has the shapes of one replicate, where those of the first would take long to make.
    """

    def __init__(
        self,
        job: Job,
        shared: Any,
        inputs: Callable[[range], Any],
        replicates: int,
        hardware: Hardware,
        like: Any = None,
    ) -> None:
        one = jax.tree.map(lambda rows: rows[0], inputs(range(1))) if like is None else like
        chunk = hardware.chunk(nbytes((shared, one)), replicates)
        self.program = Program.of(job, shared, one, hardware, chunk)
        self._shared, self._inputs = shared, inputs
        self._pieces = pieces(replicates, chunk, hardware.workers)
        self._workers = min(hardware.workers, len(self._pieces))

    def run(self, kept: Callable[[Any, Any], Any] = lambda _, results: results) -> Any:
        """The results, stacked; or what is `kept` of each piece, given its inputs and results."""

        def part_of(piece: range) -> Any:
            batch = self._inputs(piece)
            return kept(batch, self.at(self._shared, batch))

        results, replicates = None, self._pieces[-1].stop
        parts = in_order(part_of, self._pieces, self._workers)
        with progress.counting("replicates", replicates) as advance, closing(parts):
            for piece, part in zip(self._pieces, parts, strict=True):
                if len(piece) == replicates:
                    return jax.tree.map(np.array, part)
                if results is None:
                    results = jax.tree.map(
                        lambda a: np.empty((replicates, *a.shape[1:]), a.dtype), part
                    )
                for whole, rows in zip(*map(jax.tree.leaves, (results, part)), strict=True):
                    whole[piece.start : piece.stop] = rows
                advance(len(piece))
        return results

    def at(self, shared: Any, batch: Any) -> Any:
        """The results of the same program for other inputs."""
        return to_host(self.program(shared, batch), len(jax.tree.leaves(batch)[0]))


def map_replicates(
    job: Job, shared: Any, inputs: Callable[[range], Any], replicates: int, hardware: Hardware
) -> Any:
    """Do one piece of `Work` now."""
    return Work(job, shared, inputs, replicates, hardware).run()


@contextmanager
def background(workers: int) -> Iterator[Callable[[Callable[[], object]], object]]:
    """Gives a function that starts a step, such as compiling, which nobody waits for.

    An error is left for whoever needs the step to meet.
    """
    pool = ThreadPoolExecutor(workers)
    try:
        yield pool.submit
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@contextmanager
def compiling_ahead(steps: Iterable[Callable[[], None]], hardware: Hardware) -> Iterator[None]:
    """Compile on the cores that the caller's first piece of work leaves idle."""
    with background(max(1, hardware.compilers - 1)) as start:
        for step in steps if hardware.compilers > 1 else ():
            start(step)
        yield
