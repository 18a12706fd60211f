"""A folder of results: a manifest that says whose they are, chunks, and the tables."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

import filelock

from jaxsel.errors import StudyError
from jaxsel.files import PARTIAL, write_atomically
from jaxsel.study.chunks import Chunks
from jaxsel.study.measures import TABLES
from jaxsel.study.records import Outline

FORMAT = 1


@dataclass(frozen=True)
class Manifest:
    """The latest run in a folder.

    Attributes
    ----------
    study
        The study as it was written.
    versions
        Of the libraries, for each distinct set that has added results.
    stored
        By scenario, its fingerprint and those of its methods, for every run in the folder.
    """

    name: str
    title: str
    note: str
    benchmark: str | None
    seed: int
    replicates: int
    study: dict[str, Any]
    scenarios: list[Outline]
    versions: list[dict[str, str]]
    stored: dict[str, dict[str, Any]] = field(default_factory=dict)


class Store:
    """One run at a time may add to a folder. Anyone may read it."""

    def __init__(self, folder: str | PathLike) -> None:
        self.folder = Path(folder).expanduser()
        self._manifest = self.folder / "manifest.json"

    def chunks(self, scenario: str) -> Chunks:
        """The files of a scenario, as they are now."""
        return Chunks(self.folder / "chunks" / hashlib.sha256(scenario.encode()).hexdigest()[:16])

    def manifest(self) -> Manifest:
        """Read the manifest."""
        try:
            values = json.loads(self._manifest.read_bytes())
            if (found := values.pop("format")) > FORMAT:
                raise StudyError(
                    f"{self.folder} has format {found}, from a later jaxsel. Upgrade to open it."
                )
            return Manifest(**values | {"scenarios": [Outline(**s) for s in values["scenarios"]]})
        except FileNotFoundError:
            raise StudyError(f"{self.folder} holds no study: it has no manifest.json.") from None
        except (json.JSONDecodeError, UnicodeError, AttributeError, KeyError, TypeError) as error:
            raise StudyError(
                f"{self._manifest} is damaged, or is not jaxsel's ({error})."
            ) from error

    @contextmanager
    def claim(self, run: Manifest) -> Iterator[Manifest]:
        """Lock the folder for `run`, and record it. Another study's folder is left untouched."""
        self._merged(run)
        self.folder.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.folder / ".lock", thread_local=False)
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise StudyError(
                f"Another run is writing to {self.folder}. Wait for it to end."
            ) from None
        try:
            manifest = self._merged(run)
            for left_over in self.folder.glob(f"chunks/*/.*{PARTIAL}"):
                left_over.unlink()
            content = json.dumps({"format": FORMAT, **asdict(manifest)}, indent=1)
            write_atomically(self._manifest, content.encode())
            yield manifest
        finally:
            lock.release()

    def _merged(self, run: Manifest) -> Manifest:
        """`run`, with what the folder already holds, which must agree with it."""
        stored: dict[str, dict[str, Any]] = {}
        versions = run.versions
        if self._manifest.exists():
            old = self.manifest()
            stored = {name: known for name, known in old.stored.items() if self.chunks(name)}
            if stored:
                if old.name != run.name or not any(s.name in old.stored for s in run.scenarios):
                    raise self._refusal(f"another study, {old.name!r}")
                if old.seed != run.seed:
                    raise self._refusal(f"this study with another seed, {old.seed}")
                versions = old.versions + [v for v in versions if v not in old.versions]
        elif self.folder.is_file():
            raise StudyError(f"{self.folder} is a file, not a folder.")
        elif taken := [
            n for n in ("chunks", *(f"{t}.csv" for t in TABLES)) if (self.folder / n).exists()
        ]:
            raise self._refusal(f"{taken[0]!r}, but no manifest to say whose it is")
        for outline in run.scenarios:
            known = stored.setdefault(
                outline.name, {"fingerprint": outline.fingerprint, "methods": {}}
            )
            if known["fingerprint"] != outline.fingerprint:
                raise self._refusal(f"another definition of the scenario {outline.name!r}")
            for method in outline.methods:
                label = f"{method['method']} | {method['setting']}"
                if (
                    known["methods"].setdefault(label, method["fingerprint"])
                    != method["fingerprint"]
                ):
                    raise self._refusal(f"another definition of the method {label!r}")
        return replace(run, versions=versions, stored=stored)

    def _refusal(self, holding: str) -> StudyError:
        return StudyError(
            f"{self.folder} holds {holding}. It was not changed: choose another --out."
        )
