"""A folder of results: a manifest that says whose they are, chunks, and the tables."""

import hashlib
import json
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

import filelock
import pydantic

from jaxsel.errors import StudyError, require
from jaxsel.files import CHUNKS, MANIFEST, PARTIAL, resolved, write_atomically
from jaxsel.study.chunks import Chunks
from jaxsel.study.ledger import Code, Entry, Redefined, resolve
from jaxsel.study.records import Label, Outline
from jaxsel.study.tables import COMPARISONS, TABLES

FORMAT = 2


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
        By scenario, how it and its methods were defined, for every run in the folder.
    source
        The study's file.
    """

    name: str
    title: str
    note: str
    benchmark: str | None
    seed: Any
    replicates: int
    study: dict[str, Any]
    scenarios: list[Outline]
    versions: list[dict[str, str]]
    stored: dict[str, Entry] = field(default_factory=dict)
    source: str | None = None


class Store:
    """One run at a time may add to a folder. Anyone may read it."""

    def __init__(self, folder: str | PathLike) -> None:
        self.folder = Path(folder).expanduser()
        self._manifest = self.folder / MANIFEST
        self.tables = {name: self.folder / f"{name}.csv" for name in TABLES | COMPARISONS}

    def chunks(self, scenario: str) -> Chunks:
        """The files of a scenario, as they are now."""
        return Chunks(self.folder / CHUNKS / hashlib.sha256(scenario.encode()).hexdigest()[:16])

    def check_beside(self, outputs: list[Path | None]) -> None:
        """Refuse other outputs of a command that would replace the files of its run."""
        own = [resolved(p) for p in (self._manifest, self.folder / CHUNKS, *self.tables.values())]
        for output in filter(None, outputs):
            path = resolved(output)
            require(
                not any(path.is_relative_to(p) or p.is_relative_to(path) for p in own),
                f"{str(output)!r} is needed for the study's results. Choose another name for it.",
            )

    def manifest(self) -> Manifest:
        """Read the manifest."""
        try:
            values = json.loads(self._manifest.read_bytes())
            if (found := values.pop("format")) > FORMAT:
                raise StudyError(
                    f"{self.folder} has format {found}, from a later jaxsel. Upgrade to open it."
                )
            run = pydantic.TypeAdapter(Manifest).validate_python(values)
            if not (run.replicates > 0 and run.scenarios and all(o.labels for o in run.scenarios)):
                raise KeyError("it lists no results")
            return run
        except (FileNotFoundError, NotADirectoryError):
            raise StudyError(f"{self.folder} holds no study: it has no {MANIFEST}.") from None
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
        except (json.JSONDecodeError, UnicodeError, AttributeError, KeyError, TypeError) as error:
            cause = str(error)
        raise StudyError(f"{self._manifest} is damaged, or is not jaxsel's ({cause}).")

    @contextmanager
    def claim(self, run: Manifest, code: Callable[[str], Code]) -> Iterator[Manifest]:
        """Lock the folder for `run`, and record it. Another study's folder is left untouched.

        Until the run ends well, the manifest goes on describing an earlier one that is whole.
        `code` tells what the Python objects of a scenario use at present.
        """
        self._merged(run, code)
        self.folder.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.folder / ".lock", thread_local=False)
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise StudyError(
                f"Another run is writing to {self.folder}. Wait for it to end."
            ) from None
        try:
            manifest, doubtful = self._merged(run, code)
            for left_over in self.folder.glob(f"{CHUNKS}/*/.*{PARTIAL}"):
                left_over.unlink()
            for scenario, labels in doubtful.items():
                self._forget(scenario, labels)
            shown = manifest
            if not doubtful and self._manifest.exists() and self._whole(old := self.manifest()):
                shown = replace(old, versions=manifest.versions, stored=manifest.stored)
            self._write(shown)
            try:
                yield manifest
                shown = manifest
            finally:
                for outline in run.scenarios:
                    manifest.stored[outline.name].note(code(outline.name))
                self._write(shown)
        finally:
            lock.release()

    def _write(self, manifest: Manifest) -> None:
        content = json.dumps({"format": FORMAT, **asdict(manifest)}, indent=1).encode()
        if not (self._manifest.exists() and self._manifest.read_bytes() == content):
            write_atomically(self._manifest, content)

    def _whole(self, run: Manifest) -> bool:
        spans = (self.chunks(o.name).segments(run.replicates) for o in run.scenarios)
        return all(files for segments in spans for _, files in segments)

    def _forget(self, scenario: str, labels: list[Label | None]) -> None:
        names = ", ".join("all methods" if k is None else " ".join(k) for k in labels)
        logging.getLogger("jaxsel").warning(
            "In scenario %r, jaxsel cannot tell whether the Python code has changed, so it "
            "computes again: %s.",
            scenario,
            names,
        )
        self.chunks(scenario).keep(scenario, lambda label: not {label, None} & set(labels))

    def _merged(
        self, run: Manifest, code: Callable[[str], Code]
    ) -> tuple[Manifest, dict[str, list[Label | None]]]:
        """`run` with what the folder holds, which must agree; and the results that are in doubt."""
        stored: dict[str, Entry] = {}
        if self._manifest.exists():
            old = self.manifest()
            stored = {name: known for name, known in old.stored.items() if self.chunks(name)}
            for outline in old.scenarios:
                if self.chunks(outline.name) and outline.name not in stored:
                    raise self._refusal(f"results of {outline.name!r} that its manifest omits")
                if known := stored.get(outline.name):
                    known.resolved = known.resolved or resolve(outline)
            if stored:
                self._check_owner(old, run)
                added = [v for v in run.versions if v not in old.versions]
                run = replace(run, versions=old.versions + added, source=run.source or old.source)
        elif self.folder.is_file():
            raise StudyError(f"{self.folder} is a file, not a folder.")
        elif taken := [p for p in (self.folder / CHUNKS, *self.tables.values()) if p.exists()]:
            raise self._refusal(f"{taken[0].name!r}, but no manifest to say whose it is")
        doubtful = {}
        for outline in run.scenarios:
            known = stored.setdefault(outline.name, Entry(outline.fingerprint, {}))
            try:
                if labels := known.admit(outline, code(outline.name)):
                    doubtful[outline.name] = labels
            except Redefined as what:
                raise self._refusal(f"another definition of {what}") from None
        return replace(run, stored=stored), doubtful

    def _check_owner(self, old: Manifest, run: Manifest) -> None:
        if old.name != run.name or not any(s.name in old.stored for s in run.scenarios):
            raise self._refusal(f"another study, {old.name!r}")
        if old.seed != run.seed:
            raise self._refusal(f"this study with another seed, {old.seed}")
        # A name may be only that of a file. One that was moved or edited is still the same study.
        if old.source and run.source and old.study != run.study:
            first, second = Path(old.source), Path(run.source)
            lost = first.name == second.name or not _cells(old) <= _cells(run)
            if lost and first.exists() and not first.samefile(second):
                raise self._refusal(f"the results of another file, {first}")

    def _refusal(self, holding: str) -> StudyError:
        return StudyError(
            f"{self.folder} holds {holding}. It was not changed: choose another --out."
        )


def _cells(run: Manifest) -> set[tuple[str, Label]]:
    return {(outline.name, label) for outline in run.scenarios for label in outline.labels}
