"""A function of one replicate, compiled for a chunk of them."""

import re
import threading
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxsel.backend import for_one_core, joined
from jaxsel.batch.cache import traced
from jaxsel.batch.hardware import Hardware, aligned_empty
from jaxsel.precision import double_precision
from jaxsel.pytrees import blank, nbytes, put

#: ``job(shared, one)``: pure and hashable. Equal jobs on equal shapes share a compiled program.
Job = Callable[[Any, Any], Any]

# Without these, XLA leaves half of an AVX-512 register unused, splits every long sum into windows
# that it does not vectorise, and hands short sums to a library that is slow to start.
_CPU_OPTIONS: dict[str, Any] = {
    "xla_cpu_prefer_vector_width": 512,
    "xla_disable_hlo_passes": "tree_reduction_rewriter",
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
}
if jax.__version_info__ < (0, 11):  # the older code generator, while it lasts, takes half as long
    _CPU_OPTIONS["xla_cpu_use_fusion_emitters"] = False
# Up to this many bytes of input, a replicate is left to one core, and its loops can be joined.
_ONE_CORE_BYTES = 32 * 2**20
_ONE_CORE = {"xla_disable_hlo_passes": "tree_reduction_rewriter,cpu-parallel-task-assigner"}
_HASTY = {"xla_backend_optimization_level": 0}

# LAPACK on a stack of matrices, as a user's selector may call it, blocks a thread of XLA's pool
# while it waits for the others. One such call on each core would never end.
_BATCHED_LAPACK = re.compile(r'@lapack_.*num_batch_dims = "[1-9]')
_ONE_AT_A_TIME = threading.Lock()


class Program:
    """Call it with the shared inputs and at most `chunk` replicates, from any thread."""

    def __init__(
        self, job: Job, signature: Any, devices: tuple, chunk: int, in_turn: bool, hasty: bool
    ) -> None:
        self.chunk, self._in_turn, self._hasty = chunk, in_turn, hasty
        self._job, self._signature, self._devices = job, signature, devices
        structure, shapes = signature
        self._inputs = structure.unflatten([jax.ShapeDtypeStruct(*shape) for shape in shapes])
        self._one_core = in_turn and not hasty and nbytes(self._inputs) <= _ONE_CORE_BYTES
        self._lock = threading.Lock()
        self._compiled: Any = None
        self._exclusive = False

    @staticmethod
    def of(job: Job, shared: Any, one: Any, hardware: Hardware, chunk: int) -> "Program":
        """The program for inputs shaped like `shared` and like the single replicate `one`."""
        leaves, structure = jax.tree.flatten((shared, one))
        signature = structure, tuple((leaf.shape, leaf.dtype) for leaf in leaves)
        return _cached(job, signature, hardware.devices, chunk, hardware.in_turn, hardware.hasty)

    def compile(self) -> Any:
        """Compile now, unless that has been done."""
        with self._lock:
            if self._compiled is None:
                # Accelerators must not round products to TF32. A CPU would only slow down.
                precision = None if self._devices[0].platform == "cpu" else "highest"
                with double_precision(), jax.default_matmul_precision(precision):
                    with for_one_core(self._one_core):
                        lowered = self._lower()
                    self._exclusive = bool(_BATCHED_LAPACK.search(lowered.as_text()))
                    self._compiled = lowered.compile()
        return self._compiled

    def output(self) -> Any:
        """The shapes of one replicate's outputs."""
        return jax.tree.map(
            lambda a: jax.ShapeDtypeStruct(a.shape[1:], a.dtype), self.compile().out_info
        )

    def __call__(self, shared: Any, batch: Any, count: int | None = None) -> Any:
        """Compute the first `count` replicates of `batch`. Outputs have `chunk` rows."""
        count = len(jax.tree.leaves(batch)[0]) if count is None else count
        compiled = self.compile()
        arguments = np.int32(count), shared, jax.tree.map(self._padded, batch)
        with double_precision():
            if not self._exclusive:
                return compiled(*arguments)
            with _ONE_AT_A_TIME:
                return jax.block_until_ready(compiled(*arguments))

    def _padded(self, rows: Any) -> Any:
        if len(rows) == self.chunk:
            return rows
        padded = aligned_empty((self.chunk, *rows.shape[1:]), rows.dtype)  # the rest is never read
        padded[: len(rows)] = rows
        return padded

    def _lower(self) -> Any:
        shared, one = self._inputs
        batch = jax.tree.map(lambda a: jax.ShapeDtypeStruct((self.chunk, *a.shape), a.dtype), one)
        arguments = jax.ShapeDtypeStruct((), np.int32), shared, batch
        platform = self._devices[0].platform
        mesh = Mesh(np.array(self._devices), ("replicates",))
        whole, part = PartitionSpec(), PartitionSpec("replicates")
        if len(self._devices) == 1:
            parts = self._job, self._signature, self.chunk, self._in_turn, self._one_core
            run, part = traced(self._run, arguments, platform, parts), whole
        else:
            specs: dict[str, Any] = {"in_specs": (whole, whole, part), "out_specs": part}
            run = jax.shard_map(self._run_shard, mesh=mesh, check_vma=False, **specs)
        everywhere, split = NamedSharding(mesh, whole), NamedSharding(mesh, part)
        options = _CPU_OPTIONS | (_ONE_CORE if self._one_core else _HASTY if self._hasty else {})
        jitted = jax.jit(
            run,
            in_shardings=(everywhere, everywhere, split),
            out_shardings=split,
            compiler_options=options if platform == "cpu" else None,
        )
        return jitted.lower(*arguments)

    def _run_shard(self, count: Array, shared: Any, batch: Any) -> Any:
        each = self.chunk // len(self._devices)
        return self._run(
            jnp.clip(count - each * lax.axis_index("replicates"), 0, each), shared, batch
        )

    def _run(self, count: Array, shared: Any, batch: Any) -> Any:
        size, job = self.chunk // len(self._devices), jax.jit(self._job)

        def inputs(rows: Array | int) -> Any:
            return jax.tree.map(lambda a: jnp.take(a, rows, axis=0, mode="clip"), batch)

        def in_turn() -> Any:
            # Without vmap, a loop stops when its one replicate is done and a cond takes one branch.
            return lax.fori_loop(0, count, lambda r, out: put(out, r, job(shared, inputs(r))), none)

        def side_by_side() -> Any:
            # Padding repeats a real replicate, so that it is no slower than one.
            return jax.vmap(job, (None, 0))(shared, inputs(jnp.arange(size) % count))

        none = blank(jax.eval_shape(job, shared, inputs(0)), size)
        return joined(in_turn) if self._in_turn else lax.cond(count > 0, side_by_side, lambda: none)


_cached = lru_cache(maxsize=256)(Program)
