"""Keep programs between processes, in a folder that only the user can read.

JAX's persistent cache saves compiling. Tracing takes as long as a whole small analysis should,
so the traced programs are exported to the same folder. Neither holds any data.
"""

import hashlib
import inspect
import io
import os
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import jax
import platformdirs

from jaxsel.files import write_atomically

_folder: Path | None = None


def keep_programs() -> None:
    """Turn both caches on for this process, unless the folder cannot be made private.

    The folder is ``JAXSEL_CACHE_DIR``, or else the user's cache folder.
    """
    global _folder
    folder = (
        Path(os.environ.get("JAXSEL_CACHE_DIR") or platformdirs.user_cache_dir("jaxsel"))
        / "programs"
    )
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        about = folder.stat()
        if hasattr(os, "getuid") and (about.st_uid != os.getuid() or about.st_mode & 0o077):
            return
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        _folder = folder


def traced(function: Callable, arguments: tuple, platform: str, parts: Any) -> Callable:
    """`function` for `arguments`, traced by an earlier process if it was made of equal `parts`."""
    if _folder is None or (identity := _identity(parts)) is None:
        return function
    key = hashlib.sha256(f"{_code()} {platform} {identity}".encode()).hexdigest()
    path = _folder / f"traced-{key}"
    structure: Any
    leaves, structure = jax.tree.flatten(arguments)
    try:
        content, outputs = pickle.loads(path.read_bytes())
        exported = jax.export.deserialize(content)
    except Exception:  # absent or damaged
        found = []

        def flat(*values: Any) -> list:
            results, outputs = jax.tree.flatten(function(*structure.unflatten(values)))
            found.append(outputs)
            return results

        content = jax.export.export(jax.jit(flat), platforms=[platform])(*leaves).serialize()
        exported, outputs = jax.export.deserialize(content), found[0]
        with suppress(OSError):
            write_atomically(path, pickle.dumps((content, outputs)))
    return lambda *values: outputs.unflatten(exported.call(*jax.tree.leaves(values)))


class _OwnCodeOnly(pickle.Pickler):
    """Visits every class and function that an object refers to."""

    def reducer_override(self, value: Any) -> Any:
        if inspect.isclass(value) or inspect.isroutine(value):
            package = (value.__module__ or "builtins").partition(".")[0]
            if package not in ("jaxsel", "jax", "jaxlib", "numpy", "builtins", "copyreg"):
                raise pickle.PicklingError
        return NotImplemented


def _identity(parts: Any) -> str | None:
    """Text that names `parts` in any process, unless they hold a user's code, which may change."""
    try:
        _OwnCodeOnly(io.BytesIO()).dump(parts)
    except (pickle.PicklingError, AttributeError, TypeError):
        return None
    return None if " at 0x" in (text := repr(parts)) else text


@cache
def _code() -> str:
    """Changes with jaxsel's source, and with the libraries that trace it."""
    from importlib.metadata import version

    digest = hashlib.sha256(f"{jax.__version__} {version('numpyro')}".encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()
