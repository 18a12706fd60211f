"""Send a study's tasks to a Dask cluster. Results come back to the caller, who stores them."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from jaxsel.errors import InputError, StudyError
from jaxsel.study.compute import compute
from jaxsel.study.records import Label, Records
from jaxsel.study.scenario import Scenario
from jaxsel.study.variants import Variant

_SPARE = 64  # tasks that wait for workers who may join later, as batch jobs start
_WAITING = 4  # results that wait for an earlier one, for each task in flight


class Order(NamedTuple):
    """The methods that are missing in some replicates, and what to do with their results."""

    scenario: Scenario
    variants: list[Variant]
    replicates: range
    finish: Callable[[dict[Label, Records]], dict[Label, Records]]


class Cluster:
    """Dask schedules the tasks, and repeats those of a worker that dies."""

    def __init__(self, client: Any, seed: int, device: str | None, chunk_size: int | None) -> None:
        self._client, self._options = client, (seed, device, chunk_size)

    def in_order(self, orders: Iterator[Order]) -> Generator[dict[Label, Records], None, None]:
        """Finish each order as soon as it is computed, and give the results in turn."""
        from distributed import KilledWorker, as_completed

        client, computed = self._client, as_completed(loop=self._client.loop)
        flying: dict[Any, tuple[Order, list]] = {}
        results: deque[list] = deque()  # each is empty until its result has come
        numbered = enumerate(orders)
        try:
            while True:
                room = _SPARE + 2 * sum(client.nthreads().values())
                while len(flying) < room and len(results) < _WAITING * room:
                    if (item := next(numbered, None)) is None:
                        break
                    number, order = item
                    results.append([] if order.variants else [order.finish({})])
                    if order.variants:
                        task = _Opaque((*order[:3], *self._options))
                        future = client.submit(_run, task, pure=False, priority=-number)
                        flying[future] = order, results[-1]
                        computed.add(future)
                if not results:
                    return
                if not results[0]:
                    batch = computed.next_batch()
                    for future, new in zip(batch, client.gather(batch), strict=True):
                        order, result = flying.pop(future)
                        result.append(order.finish(new))
                while results and results[0]:
                    yield results.popleft()[0]
        except KilledWorker as error:
            raise StudyError(
                f"Workers keep dying on one task; they may lack memory. {error}"
            ) from error
        finally:
            if flying and client.status == "running":
                client.cancel(list(flying))


class _Opaque:
    """Keeps Dask from looking inside a task's arguments, and rebuilding them."""

    def __init__(self, arguments: tuple) -> None:
        self.arguments = arguments


def _run(task: _Opaque) -> dict[Label, Records]:
    from distributed import get_worker

    scenario, variants, replicates, seed, device, chunk_size = task.arguments
    threads = get_worker().state.nthreads
    return compute(scenario, variants, replicates, seed, device, chunk_size, threads)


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
