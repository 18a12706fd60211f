"""Keep compiled programs between processes, in a folder that only the user can read.

An entry is a checksum and the pickled machine code. Data are a program's inputs, so it holds none.
"""

import hashlib
import os
import pickle
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import platformdirs

from jaxsel.files import write_atomically

MOST_BYTES = 2**30
_SUFFIX = ".program"
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_on = True


def keep_programs(on: bool = True) -> None:
    """Say whether this process keeps compiled programs for later ones, as it does by default.

    They are in ``JAXSEL_CACHE_DIR``, or else in the user's cache folder.
    """
    global _on
    _on = on


def entry(*parts: str) -> Path | None:
    """The file for the program that `parts` name. None if the cache is off, or is not private."""
    if not _on:
        return None
    root = os.environ.get("JAXSEL_CACHE_DIR") or platformdirs.user_cache_dir("jaxsel")
    folder = Path(root).expanduser() / "programs"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        about = folder.stat()
    except OSError:
        return None
    if hasattr(os, "getuid") and (about.st_uid != os.getuid() or about.st_mode & 0o077):
        return None
    return folder / (hashlib.sha256(repr((_source(), parts)).encode()).hexdigest() + _SUFFIX)


def read(path: Path) -> Any:
    """What `write` was given. Raises if the file is absent or damaged."""
    content = path.read_bytes()
    if content[:_CHECKSUM_BYTES] != _checksum(path, content[_CHECKSUM_BYTES:]):
        raise ValueError(f"{path} is damaged.")
    with suppress(OSError):
        path.touch()
    return pickle.loads(content[_CHECKSUM_BYTES:])


def write(path: Path, value: Any) -> None:
    """Add or replace an entry, and remove the least recently used ones beyond `MOST_BYTES`."""
    content = pickle.dumps(value)
    write_atomically(path, _checksum(path, content) + content)
    entries = []
    for other in path.parent.glob(f"*{_SUFFIX}"):
        with suppress(FileNotFoundError):  # another process may be removing it
            entries.append((other.stat(), other))
    total = 0
    for about, other in sorted(entries, key=lambda pair: -pair[0].st_mtime_ns):
        if (total := total + about.st_size) > MOST_BYTES:
            other.unlink(missing_ok=True)


def _checksum(path: Path, content: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + content).digest()


@cache
def _source() -> str:
    """Changes with jaxsel's source, and with the libraries whose code is traced with it."""
    libraries = [version(name) for name in ("numpy", "numpyro", "optax")]
    digest = hashlib.sha256(repr(libraries).encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()
