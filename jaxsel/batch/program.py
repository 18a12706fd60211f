"""A function of one replicate, compiled for a chunk of them."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.experimental import serialize_executable
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxsel import backend
from jaxsel.batch import cache, progress
from jaxsel.batch.hardware import Hardware, aligned_empty, is_aligned
from jaxsel.batch.identity import Identity, identify
from jaxsel.pytrees import blank, nbytes, put

#: ``job(shared, one)``: pure and hashable. Equal jobs on equal shapes share a compiled program.
Job = Callable[[Any, Any], Any]

# Up to this many bytes of input, a replicate is left to one core, and its loops can be joined.
_ONE_CORE_BYTES = 32 * 2**20
_ONE_AT_A_TIME = threading.Lock()
# Machine code takes up to some hundreds of a process's memory maps, of which Linux allows 65,530.
_MOST_IN_MEMORY = 64
_in_memory: "WeakKeyDictionary[Program, None]" = WeakKeyDictionary()  # the latest used is last
_LISTING = threading.Lock()


@dataclass(frozen=True)
class _Plan:
    """How a job is compiled."""

    chunk: int
    room: int
    in_turn: bool
    one_core: bool
    options: tuple[tuple[str, Any], ...]


class _Built(NamedTuple):
    compiled: Any
    chunk: int
    lapack: bool
    exclusive: bool


class Program:
    """Call it with the shared inputs and any number of replicates, from any thread."""

    def __init__(
        self, job: Job, signature: Any, identity: Identity, devices: tuple, plan: _Plan
    ) -> None:
        self.job, self._identity, self._devices, self._plan = job, identity, devices, plan
        self._structure, shapes = signature
        self.inputs = self._structure.unflatten([jax.ShapeDtypeStruct(*s) for s in shapes])
        # JAX knows a traced job by equality, which misses a change in what a user's code reads.
        self._traced = jax.jit(lambda shared, one: job(shared, one))
        self._lock = threading.Lock()
        self._buffers = threading.local()
        self._built: _Built | None = None

    @staticmethod
    def of(job: Job, shared: Any, one: Any, hardware: Hardware, chunk: int) -> "Program":
        """The program for inputs shaped like `shared` and like the single replicate `one`.

        It computes `chunk` replicates at a time, or as many as fit in the device's memory.
        """
        leaves, structure = jax.tree.flatten((shared, one))
        signature = structure, tuple((leaf.shape, leaf.dtype) for leaf in leaves)
        in_turn, hasty = hardware.in_turn, hardware.effort == "hasty"
        one_core = in_turn and not hasty and nbytes(leaves) <= _ONE_CORE_BYTES and backend.tuned()
        cpu = hardware.devices[0].platform == "cpu"
        options = backend.cpu_options(one_core, hardware.effort) if cpu else {}
        plan = _Plan(chunk, hardware.room(), in_turn, one_core, tuple(options.items()))
        if not (identity := _first_identity(job, signature)).ours:
            identity = identify((job, signature))  # what a user's code reads may have changed
        make = Program if identity.digest is None else _cached
        return make(job, signature, identity, hardware.devices, plan)

    @property
    def chunk(self) -> int:
        """The replicates in one call of the compiled program."""
        return self._build().chunk

    def compile(self) -> Any:
        """Compile now, unless that has been done here or by an earlier process."""
        return self._build().compiled

    def prepare(self) -> None:
        """`compile`, without waiting for another thread that is already doing so."""
        if not self._lock.locked():
            self._build()

    def output(self) -> Any:
        """The shapes of one replicate's outputs."""
        return jax.tree.map(
            lambda a: jax.ShapeDtypeStruct(a.shape[1:], a.dtype), self.compile().out_info
        )

    def memory(self) -> int:
        """The bytes that one call needs on each device."""
        return _memory(self.compile())

    def __call__(self, shared: Any, batch: Any, count: int | None = None) -> Any:
        """Compute the first `count` replicates of `batch`. Outputs may have further rows."""
        count = len(jax.tree.leaves(batch)[0]) if count is None else count
        while True:
            built = self._build()
            try:
                return self._in_chunks(built, shared, batch, count)
            except jax.errors.JaxRuntimeError as error:
                smaller = self._halved(built.chunk, error)
            with self._lock:
                if self._built is built:  # another thread may have met the same limit
                    self._built = self._fitting(smaller)

    def _in_chunks(self, built: _Built, shared: Any, batch: Any, count: int) -> Any:
        common, arrays = jax.tree.leaves(shared), jax.tree.leaves(batch)

        def part(start: int) -> Any:
            size = min(built.chunk, count - start)
            rows = [self._placed(j, a, start, size, built.chunk) for j, a in enumerate(arrays)]
            with backend.own_settings(), _ONE_AT_A_TIME if built.exclusive else nullcontext():
                results = built.compiled(np.int32(size), *common, *rows)
                return jax.block_until_ready(results)

        if count <= built.chunk:
            return part(0)
        parts = [jax.device_get(part(start)) for start in range(0, count, built.chunk)]
        return jax.tree.map(lambda *rows: np.concatenate(rows), *parts)

    def _placed(self, position: int, rows: Any, start: int, size: int, chunk: int) -> Any:
        """`chunk` rows, of which the first `size` are those from `start`. The rest are never read.

        JAX would copy an array that is not aligned into new pages, which takes longer than a small
        fit. So each thread has arrays of its own, which it fills again for each call.
        """
        whole = start == 0 and len(rows) == chunk
        if whole and (not isinstance(rows, np.ndarray) or is_aligned(rows)):
            return rows
        own: Any = vars(self._buffers)
        shape = (chunk, *rows.shape[1:])
        if position not in own or own[position].shape != shape:
            own[position] = aligned_empty(shape, rows.dtype)
        own[position][:size] = jax.device_get(rows)[start : start + size]
        return own[position]

    def _halved(self, chunk: int, error: Exception) -> int:
        """The chunk to try after `error`, which is raised if a smaller one would not help."""
        if not backend.out_of_memory(error):
            raise error
        if self._plan.in_turn or chunk == len(self._devices):
            raise MemoryError(
                f"The {self._devices[0].platform.upper()} has too little free memory for one "
                f"replicate. {str(error).splitlines()[0]}"
            ) from error
        return self._share(chunk, 0.5)

    def _share(self, chunk: int, share: float) -> int:
        count = len(self._devices)
        return count * max(1, int(chunk // count * min(share, 1)))

    def _build(self) -> _Built:
        with self._lock:
            built = self._built = self._built or self._fitting(self._plan.chunk)
        with _LISTING:
            _in_memory[self] = _in_memory.pop(self, None)
            # One that is dropped and needed again comes back from the cache.
            if len(_in_memory) > _MOST_IN_MEMORY:
                del _in_memory[stale := next(iter(_in_memory))]
                stale._built, stale._buffers = None, threading.local()
        return built

    def _settings(self) -> Any:
        # Accelerators must not round products to TF32. A CPU would only slow down.
        precision = None if self._devices[0].platform == "cpu" else "highest"
        return backend.own_settings(jax_default_matmul_precision=precision)

    @contextmanager
    def _tracing(self) -> Iterator[None]:
        with (
            backend.for_one_core(self._plan.one_core),
            backend.side_by_side(not self._plan.in_turn),
        ):
            yield

    def _fitting(self, chunk: int) -> _Built:
        """The program for at most `chunk` replicates: from the cache, or else put there."""
        with self._settings():
            path = None
            if self._identity.ours:
                machine = backend.machine(self._devices)
                path = cache.entry(repr((self._identity, self._plan, chunk)), machine)
            if path is not None:
                with suppress(Exception):  # whatever is wrong with an entry, it is replaced
                    return self._loaded(_Built(*cache.read(path)))
            with progress.compiling():
                built = self._compiled(chunk)
            if path is not None:
                with suppress(OSError, jax.errors.JaxRuntimeError, NotImplementedError):
                    cache.write(path, (serialize_executable.serialize(built.compiled), *built[1:]))
            return built

    def _loaded(self, kept: _Built) -> _Built:
        if kept.lapack:
            backend.start_lapack()
        where = {"backend": self._devices[0].client, "execution_devices": self._devices}
        compiled = serialize_executable.deserialize_and_load(*kept.compiled, **where)
        return kept._replace(compiled=compiled)

    def _compiled(self, chunk: int) -> _Built:
        plan, count = self._plan, len(self._devices)
        with self._tracing():
            outputs = nbytes(self._traced.eval_shape(*self.inputs)) * chunk // count
        chunk = self._share(chunk, plan.room / max(outputs, 1))
        while True:
            lowered = self.lower(chunk)
            try:
                compiled = backend.compile_with(lowered, dict(plan.options))
            except jax.errors.JaxRuntimeError as error:
                chunk = self._halved(chunk, error)
                continue
            if plan.in_turn or chunk == count or (need := _memory(compiled)) <= plan.room:
                return _Built(compiled, chunk, *backend.lapack_use(lowered))
            chunk = self._share(chunk, 0.95 * plan.room / need)

    def lower(self, chunk: int, platform: str | None = None) -> Any:
        """The program for `chunk` replicates, ready for its own compiler or another platform's."""
        shared, one = self.inputs
        batch = jax.tree.map(lambda a: jax.ShapeDtypeStruct((chunk, *a.shape), a.dtype), one)
        each = chunk // len(self._devices)
        mesh = Mesh(np.array(self._devices), ("replicates",))
        whole = PartitionSpec()
        part = whole if each == chunk else PartitionSpec("replicates")
        specs = whole, *jax.tree.leaves((_like(shared, whole), _like(batch, part)))

        def run(count: Array, *leaves: Array) -> Any:  # flat, so that it holds no column's name
            if each < chunk:
                count = jnp.clip(count - each * lax.axis_index("replicates"), 0, each)
            return self._run(each, count, *self._structure.unflatten(leaves))

        sharded = jax.shard_map(run, mesh=mesh, in_specs=specs, out_specs=part, check_vma=False)
        jitted = jax.jit(
            run if each == chunk else sharded,
            in_shardings=[NamedSharding(mesh, spec) for spec in specs],
            out_shardings=NamedSharding(mesh, part),
        )
        with self._settings(), self._tracing():
            count = jax.ShapeDtypeStruct((), np.int32)
            traced = jitted.trace(count, *jax.tree.leaves((shared, batch)))
            return traced.lower(lowering_platforms=(platform,) if platform else None)

    def _run(self, size: int, count: Array, shared: Any, batch: Any) -> Any:
        job = self._traced

        def inputs(rows: Array | int) -> Any:
            return jax.tree.map(lambda a: jnp.take(a, rows, axis=0, mode="clip"), batch)

        def in_turn() -> Any:
            # Without vmap, a loop stops when its one replicate is done and a cond takes one branch.
            return lax.fori_loop(0, count, lambda r, out: put(out, r, job(shared, inputs(r))), none)

        def side_by_side() -> Any:
            # Padding repeats a real replicate, so that it is no slower than one.
            return jax.vmap(job, (None, 0))(shared, inputs(jnp.arange(size) % count))

        none = blank(jax.eval_shape(job, shared, inputs(0)), size)
        if self._plan.in_turn:
            return backend.joined(in_turn)
        return lax.cond(count > 0, side_by_side, lambda: none)


def _like(tree: Any, value: Any) -> Any:
    return jax.tree.map(lambda _: value, tree)


def _memory(compiled: Any) -> int:
    sizes = compiled.memory_analysis()
    return sizes.argument_size_in_bytes + sizes.output_size_in_bytes + sizes.temp_size_in_bytes


@lru_cache(maxsize=256)
def _first_identity(job: Job, signature: Any) -> Identity:
    return identify((job, signature))


_cached = lru_cache(maxsize=256)(Program)
