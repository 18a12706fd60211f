"""Writing files, so that no input is lost and a crash or a full disk leaves no part of one."""

import os
import shutil
import uuid
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jaxsel.errors import require

if TYPE_CHECKING:
    import pandas as pd

PARTIAL = ".partial"
#: What a folder of results cannot do without.
MANIFEST, CHUNKS = "manifest.json", "chunks"
_FORMULA = ("=", "+", "-", "@", "\t", "\r", "\n")


def resolved(path: str | PathLike) -> Path:
    """The file that `path` ends at, through links and through folders that do not exist yet."""
    return Path(os.path.realpath(os.path.expanduser(path)))


def write_atomically(path: str | PathLike, content: bytes) -> None:
    """Write beside `path`, then rename over it. A link stays a link, and permissions stay."""
    target = resolved(path)
    partial = target.parent / f".{uuid.uuid4().hex}{PARTIAL}"
    try:
        if _stream(path):
            Path(path).write_bytes(content)
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            if target.exists():
                shutil.copymode(target, partial)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, f"Cannot write {path}: {error.strerror}") from error
    finally:
        if os.path.exists(partial):
            partial.unlink()


def to_csv(table: "pd.DataFrame") -> bytes:
    """UTF-8, with the byte-order mark that Excel needs if any text is not ASCII.

    Text that a spreadsheet would run as a formula gets an apostrophe before it.
    """

    def safe(value: Any) -> Any:
        risky = isinstance(value, str) and (
            value.startswith(_FORMULA) or value.lstrip().startswith(_FORMULA)
        )
        return f"'{value}" if risky else value

    table = (table.reset_index() if table.index.name else table).rename(columns=safe)
    for name in table.select_dtypes(exclude=["number", "bool"]):
        table[name] = table[name].map(safe)
    text = table.to_csv(index=False, lineterminator="\n")
    return text.encode("ascii" if text.isascii() else "utf-8-sig")


def check_outputs(outputs: Iterable[str | PathLike | None], inputs: Iterable[object] = ()) -> None:
    """Refuse files that cannot be written, or would replace an input, a result or each other."""
    taken = [resolved(source) for source in inputs if isinstance(source, str | PathLike)]
    sources = [source for source in taken if os.path.exists(source)]
    earlier: list[Path] = []
    for output in (o for o in outputs if o is not None and not _stream(o)):
        path, name = resolved(output), repr(str(output))
        other = "Choose another name for the output."
        require(not path.is_dir(), f"{name} is a folder. Name a file for the output.")
        require(not any(_same(path, s) for s in sources), f"{name} is the input file. {other}")
        clash = any(_same(path, e) or e in path.parents or path in e.parents for e in earlier)
        require(not clash, f"{name} is named for two outputs. {other}")
        require(not _stored(path), f"{name} is part of a study's stored results. {other}")
        nearest = next(place for place in (path, *path.parents) if place.exists())
        require(nearest == path or nearest.is_dir(), f"Cannot write {name}: {nearest} is a file.")
        require(os.access(nearest, os.W_OK), f"Cannot write {name}: {nearest} is read-only.")
        earlier.append(path)


def _stream(path: str | PathLike) -> bool:
    """Whether it is such as a pipe, which cannot be replaced and has nothing to lose."""
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


def _same(first: Path, second: Path) -> bool:
    if first.exists() and second.exists():
        return first.samefile(second)
    return str(first).casefold() == str(second).casefold()  # as some file systems will have it


def _stored(path: Path) -> bool:
    return any(
        place.name.casefold() in (MANIFEST, CHUNKS)
        and (place.parent / MANIFEST).is_file()
        and (place.parent / CHUNKS).is_dir()
        for place in (path, *path.parents)
    )
