"""Where a batch runs, and in what pieces."""

import math
import os
import sys
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from numpy.typing import DTypeLike

from jaxsel.backend import Effort
from jaxsel.errors import InputError, require

_CPU_CHUNK_BYTES = 4 * 2**20  # large enough to hide a call's overhead, small enough to stay cached
_CPU_CHUNK = 1024
_GPU_SHARE = 0.5  # of the device's memory, for all threads together
_GPU_CHUNK = 2**14
_GPU_COMPILERS = 8
_UNKNOWN_MEMORY = 8 * 2**30  # too much for a card only costs halving the chunk


def cores() -> int:
    """The CPU cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike = float) -> np.ndarray:
    """An array on a 64-byte boundary, which XLA can use without copying it."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.empty(size + 64, np.uint8)
    start = -room.ctypes.data % 64
    return room[start : start + size].view(dtype).reshape(shape)


def is_aligned(values: np.ndarray) -> bool:
    """Whether an array is like those of `aligned_empty`."""
    return values.flags.c_contiguous and values.ctypes.data % 64 == 0


@dataclass(frozen=True)
class Hardware:
    """Devices, and the threads that feed them.

    A CPU works through a chunk one replicate at a time, which stays in its cache. An accelerator
    computes them all side by side. Several devices share each chunk.
    """

    devices: tuple[Any, ...]
    workers: int
    chunk_size: int | None = None
    effort: Effort = "brisk"

    @classmethod
    def find(
        cls, device: str | None = None, workers: int | None = None, chunk_size: int | None = None
    ) -> "Hardware":
        """All local devices of the kind `device`: "cpu", "gpu", or by default JAX's choice."""
        for name, value in {"workers": workers, "chunk_size": chunk_size}.items():
            whole = value is None or (isinstance(value, int) and value > 0)
            require(whole, f"`{name}` must be a positive whole number, not {value!r}.")
        require(device in (None, "cpu", "gpu"), f'`device` is "cpu" or "gpu", not {device!r}.')
        try:
            devices = tuple(jax.local_devices(backend=device))
        except RuntimeError as error:
            raise InputError(
                f"JAX finds no {device} device. For an NVIDIA GPU, install jaxsel with its "
                "cuda12 or cuda13 extra."
            ) from error
        default = max(1, cores() // len(devices)) if devices[0].platform == "cpu" else 1
        return cls(devices, workers or default, chunk_size)

    @property
    def in_turn(self) -> bool:
        """Whether the replicates of a chunk are computed one after another."""
        return self.devices[0].platform == "cpu"

    @property
    def compilers(self) -> int:
        """The programs to compile at once. One thread feeds a card, and leaves the cores idle."""
        return self.workers if self.in_turn else min(cores(), _GPU_COMPILERS)

    def chunk(self, each_reads: int, replicates: int) -> int:
        """The most replicates in one call over all devices, if one reads so many bytes.

        On a CPU it does not depend on `replicates`, so that any number uses one compiled program.
        A `Program` takes fewer if they do not fit in `room`.
        """
        count = len(self.devices)
        if self.chunk_size is not None:
            each = -(-self.chunk_size // count)
        elif self.in_turn:
            each = min(_CPU_CHUNK, _CPU_CHUNK_BYTES // max(each_reads, 1))
        else:
            enough = 1 << (-(-replicates // count) - 1).bit_length()
            each = min(_GPU_CHUNK, self.room() // max(each_reads, 1), enough)
        return count * max(1, each)

    def room(self) -> int:
        """The bytes for one call on one device: all it needs on a card, or a CPU's outputs."""
        if self.in_turn:
            return 2 * _CPU_CHUNK_BYTES if self.chunk_size is None else sys.maxsize
        return int(_GPU_SHARE * self.memory() / self.workers)

    def memory(self) -> int:
        """The bytes that JAX may use on the smallest accelerator. Not every allocator says."""
        statistics = (device.memory_stats() or {} for device in self.devices)
        return min(known.get("bytes_limit") or _UNKNOWN_MEMORY for known in statistics)
