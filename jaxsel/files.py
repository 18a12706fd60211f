"""Writing files so that a crash or a full disk leaves the old one, or none."""

import os
import uuid
from os import PathLike
from pathlib import Path

from jaxsel.errors import InputError

PARTIAL = ".partial"


def write_atomically(path: str | PathLike, content: bytes) -> None:
    """Write beside `path`, then rename over it."""
    path = Path(path)
    partial = path.with_name(f".{uuid.uuid4().hex}{PARTIAL}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, f"Cannot write {path}: {error.strerror}") from error
    finally:
        if partial.exists():
            partial.unlink()


def refuse_overwriting(output: str | PathLike | None, source: object) -> None:
    """Refuse an output path that is the input file."""
    if output is not None and isinstance(source, str | PathLike):
        paths = Path(output).expanduser(), Path(source).expanduser()
        if all(path.exists() for path in paths) and paths[0].samefile(paths[1]):
            raise InputError(
                f"{str(output)!r} is the input file. Choose another name for the output."
            )
