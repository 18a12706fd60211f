"""Where a batch runs, and in what pieces."""

import math
import os
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from numpy.typing import DTypeLike

from jaxsel.errors import InputError, require

_CPU_CHUNK_BYTES = 4 * 2**20  # large enough to hide a call's overhead, small enough to stay cached
_CPU_CHUNK = 512
_GPU_SHARE = 0.5  # of the device's memory
_GPU_CHUNK = 2**14


def cores() -> int:
    """The CPU cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike = float) -> np.ndarray:
    """An array on a 64-byte boundary, which XLA can use without copying it."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.empty(size + 64, np.uint8)
    start = -room.ctypes.data % 64
    return room[start : start + size].view(dtype).reshape(shape)


@dataclass(frozen=True)
class Footprint:
    """The bytes of one replicate's inputs and outputs, and those in use while it is computed."""

    stored: int
    working: int


@dataclass(frozen=True)
class Hardware:
    """Devices, and the threads that feed them.

    A CPU works through a chunk one replicate at a time, which stays in its cache. An accelerator
    computes them all side by side. Several devices share each chunk.

    `hasty` halves the time to compile for a CPU and slows the program severalfold, which suits one
    small data set.
    """

    devices: tuple[Any, ...]
    workers: int
    chunk_size: int | None = None
    hasty: bool = False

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

    def chunk(self, footprint: Footprint, replicates: int) -> int:
        """The replicates in one call, over all devices.

        On a CPU it does not depend on `replicates`, so that any number uses one compiled program.
        """
        count = len(self.devices)
        if self.chunk_size is not None:
            each = -(-self.chunk_size // count)
        elif self.in_turn:
            each = min(_CPU_CHUNK, _CPU_CHUNK_BYTES // footprint.stored)
        else:
            room = _GPU_SHARE * self.memory() / (footprint.stored + footprint.working)
            enough = 1 << (-(-replicates // count) - 1).bit_length()
            each = min(_GPU_CHUNK, int(room), enough)
        return count * max(1, each)

    def memory(self) -> int:
        """The bytes that JAX may use on the smallest accelerator."""
        return min(device.memory_stats()["bytes_limit"] for device in self.devices)
