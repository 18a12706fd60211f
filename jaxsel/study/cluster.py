"""Send a study's tasks to a Dask cluster. Results come back to the caller, who stores them."""

import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from typing import Any

from jaxsel.errors import InputError, StudyError
from jaxsel.study.compute import compute
from jaxsel.study.records import Label, Records
from jaxsel.study.scenario import Scenario
from jaxsel.study.variants import Variant

_LEAST_IN_FLIGHT = 64  # workers may join later, as batch jobs start


class Cluster:
    """Dask schedules the tasks, and repeats those of a worker that dies."""

    def __init__(self, client: Any, seed: int, device: str | None, chunk_size: int | None) -> None:
        self._client, self._options = client, (seed, device, chunk_size)

    @property
    def in_flight(self) -> int:
        """How many tasks to keep submitted."""
        return max(_LEAST_IN_FLIGHT, 2 * sum(self._client.nthreads().values()))

    def records(
        self, scenario: Scenario, variants: list[Variant], replicates: range, stop: threading.Event
    ) -> dict[Label, Records]:
        """Run one task, and wait for it."""
        from distributed import KilledWorker

        arguments = scenario, variants, replicates, *self._options
        future = self._client.submit(
            _run, _Opaque(arguments), pure=False, priority=-replicates.start
        )
        while not stop.is_set():
            try:
                return future.result(timeout=1)
            except TimeoutError:
                continue
            except KilledWorker as error:
                raise StudyError(
                    f"Workers keep dying on one task; they may lack memory. {error}"
                ) from error
        future.cancel()
        raise CancelledError


class _Opaque:
    """Keeps Dask from looking inside a task's arguments, and rebuilding them."""

    def __init__(self, arguments: tuple) -> None:
        self.arguments = arguments


def _run(task: _Opaque) -> dict[Label, Records]:
    return compute(*task.arguments)


@contextmanager
def connect(
    scheduler: Any, seed: int, device: str | None, chunk_size: int | None
) -> Iterator[Cluster]:
    """Use a `Client`, or connect to a scheduler's address."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError("A scheduler needs Dask: install jaxsel with its dask extra.") from None
    with ExitStack() as stack:
        if not isinstance(scheduler, Client):
            scheduler = stack.enter_context(Client(scheduler, set_as_default=False))
        yield Cluster(scheduler, seed, device, chunk_size)
