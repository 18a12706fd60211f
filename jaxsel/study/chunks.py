"""The Parquet files of one scenario. Each holds some methods' results in a range of replicates."""

import hashlib
import itertools
import logging
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from jaxsel.files import write_atomically
from jaxsel.status import Status
from jaxsel.study.records import Label, Records, rows

_NAME = re.compile(r"(\d+)-(\d+)-([0-9a-f]{16})\.parquet")
_CAUSES = [status.cause for status in Status]


class Chunks:
    """A file's name is its range and its checksum, so one that is damaged is never believed."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        names = (_NAME.fullmatch(path.name) for path in sorted(folder.glob("*.parquet")))
        self._files = [(range(int(m[1]), int(m[2])), m[0], m[3]) for m in names if m]

    def __bool__(self) -> bool:
        return bool(self._files)

    def segments(self, replicates: int) -> list[tuple[range, list[int]]]:
        """Cut the replicates wherever a file starts or ends, with the files that cover each cut."""
        edges = {0, replicates} | {
            edge for span, *_ in self._files for edge in (span.start, span.stop)
        }
        starts = sorted(edge for edge in edges if edge <= replicates)
        position = {edge: j for j, edge in enumerate(starts)}
        found: list[tuple[range, list[int]]] = [
            (range(*pair), []) for pair in itertools.pairwise(starts)
        ]
        for number, (span, *_) in enumerate(self._files):
            if span.start < replicates:
                for _, covering in found[
                    position[span.start] : position[min(span.stop, replicates)]
                ]:
                    covering.append(number)
        return found

    def read(self, segment: range, files: list[int], repair: bool = False) -> dict[Label, Records]:
        """Whatever `files` hold for `segment`. With `repair`, damaged ones are removed."""
        found: dict[Label, Records] = {}
        for span, name, checksum in (self._files[number] for number in files):
            path = self.folder / name
            try:
                content = path.read_bytes()
            except FileNotFoundError:  # removed as damaged while another segment was read
                continue
            if _checksum(content) == checksum:
                own = _decode(content, len(span))
                own = rows(own, segment.start - span.start, segment.stop - span.start)
                # Results of format 1 give way to those that were computed to replace them.
                found = own | {k: v for k, v in found.items() if k not in own or "lower" in v}
            elif repair:
                logging.getLogger("jaxsel").warning("%s is damaged, and is computed again.", path)
                path.unlink(missing_ok=True)
        return found

    def write(self, scenario: str, span: range, results: dict[Label, Records]) -> None:
        """Add a file."""
        content = _encode(scenario, span, results)
        name = f"{span.start:09d}-{span.stop:09d}-{_checksum(content)}.parquet"
        write_atomically(self.folder / name, content)

    def keep(self, scenario: str, wanted: Callable[[Label], bool]) -> None:
        """Remove the results of every method but those `wanted`."""
        for number, (span, name, _) in enumerate(self._files):
            found = self.read(span, [number], repair=True)
            kept = {label: records for label, records in found.items() if wanted(label)}
            if len(kept) < len(found):
                if kept:
                    self.write(scenario, span, kept)
                (self.folder / name).unlink()


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _encode(scenario: str, span: range, results: dict[Label, Records]) -> bytes:
    which = np.repeat(np.arange(len(results)), len(span))
    columns = {
        "scenario": pa.repeat(scenario, len(which)),
        "method": pa.array([method for method, _ in results]).take(which),
        "setting": pa.array([setting for _, setting in results]).take(which),
        "replicate": pa.array(np.tile(np.arange(span.start, span.stop), len(results))),
    }
    for name, like in {k: a for records in results.values() for k, a in records.items()}.items():
        kind = _column(name, like[:0]).type
        columns[name] = pa.concat_arrays(
            [
                _column(name, records[name]) if name in records else pa.nulls(len(span), kind)
                for records in results.values()
            ]
        )
    sink = pa.BufferOutputStream()
    words = ["scenario", "method", "setting", "status"]
    pq.write_table(pa.table(columns), sink, use_dictionary=words, store_schema=False)
    return sink.getvalue().to_pybytes()


def _column(name: str, values: np.ndarray) -> pa.Array:
    if name == "status":
        return pa.array(_CAUSES).take(values)
    if values.ndim == 1:
        return pa.array(values)
    starts = values.shape[1] * np.arange(len(values) + 1, dtype=np.int32)
    return pa.ListArray.from_arrays(starts, values.ravel())


def _decode(content: bytes, length: int) -> dict[Label, Records]:
    table = pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False)
    starts = range(0, len(table), length)
    labels = [(table["method"][j].as_py(), table["setting"][j].as_py()) for j in starts]
    found: dict[Label, Records] = {label: {} for label in labels}
    for name in table.column_names[4:]:
        column = table[name].combine_chunks()
        owners = [label for label, j in zip(labels, starts, strict=True) if column[j].is_valid]
        column = column.drop_null()
        if name == "status":
            causes = column.dictionary_encode()
            codes = np.array([_CAUSES.index(c) for c in causes.dictionary.to_pylist()], np.int32)
            values = codes[causes.indices.to_numpy()]
        elif pa.types.is_nested(column.type):
            values = column.flatten().to_numpy(zero_copy_only=False).reshape(len(column), -1)
        else:
            values = column.to_numpy(zero_copy_only=False)
        for number, label in enumerate(owners):
            found[label][name] = values[number * length : (number + 1) * length]
    return found
