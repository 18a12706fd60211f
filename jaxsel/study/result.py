"""The tables of a study, fresh from a run or read from its folder."""

from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxsel.errors import StudyError, require
from jaxsel.models.terms import positions
from jaxsel.presentable import Presentable
from jaxsel.status import Status
from jaxsel.study.measures import TABLES, combine, summarise
from jaxsel.study.migration import upgraded
from jaxsel.study.records import Label, Outline, Records, join
from jaxsel.study.store import Manifest, Store


@dataclass(frozen=True, repr=False)
class StudyResult(Presentable):
    """Tidy tables, as attributes or by name: ``result.selection`` or ``result["selection"]``.

    Attributes
    ----------
    selection
        How often each method selects each term, in percent.
    summary, estimates
        Measures of whole models, and of each coefficient.
    differences
        The summary measures of each method minus those of each later one, on the same replicates.
    failures
        Replicates that did not end normally, by cause, and whether they count in the other tables.
    scenarios
        The constants of each population, as given or as solved for.
    """

    selection: pd.DataFrame
    summary: pd.DataFrame
    estimates: pd.DataFrame
    differences: pd.DataFrame
    failures: pd.DataFrame
    scenarios: pd.DataFrame
    manifest: Manifest
    folder: Path | None

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """All the tables, by name."""
        return {name: getattr(self, name) for name in TABLES}

    def __getitem__(self, name: str) -> pd.DataFrame:
        return self.tables[name]

    @property
    def settings(self) -> dict[str, Any]:
        """What was run, and with which versions."""
        run = self.manifest
        return {
            "study": run.name,
            "replicates": run.replicates,
            "seed": run.seed,
            "versions": run.versions,
        }

    def replicates(self, scenario: str | int) -> pd.DataFrame:
        """The stored result of every replicate and method in one scenario, by name or position."""
        require(self.folder is not None, "Replicates are kept only when `run` is given `out`.")
        outlines = self.manifest.scenarios
        outline = outlines[positions([scenario], [o.name for o in outlines], "scenario")[0]]
        parts = _stored(Store(str(self.folder)), outline, self.manifest.replicates)
        columns = ["(Intercept)"] * outline.has_intercept + outline.columns
        by_column = ("coef", "se", "lower", "upper")
        frames = []
        for (method, setting), records in join(list(parts)).items():
            values: dict[str, Any] = {"method": method, "setting": setting}
            values["replicate"] = np.arange(self.manifest.replicates)
            for key, array in records.items():
                if array.ndim == 2:
                    names = columns if key in by_column else outline.terms
                    values |= {f"{key}.{name}": array[:, j] for j, name in enumerate(names)}
                else:
                    values[key] = array
            values["status"] = np.array([status.cause for status in Status])[records["status"]]
            frames.append(pd.DataFrame(values))
        return pd.concat(frames, ignore_index=True)


def load(folder: str | PathLike) -> StudyResult:
    """Open the results that `run` stored."""
    store = Store(folder)
    run = store.manifest()
    tables = [summarise(o, _stored(store, o, run.replicates), run.benchmark) for o in run.scenarios]
    return StudyResult(**combine(tables), manifest=run, folder=store.folder)


def _stored(store: Store, outline: Outline, replicates: int) -> Iterator[dict[Label, Records]]:
    chunks = store.chunks(outline.name)
    for segment, files in chunks.segments(replicates):
        found = chunks.read(segment, files)
        if not found.keys() >= set(outline.labels):
            raise StudyError(
                f"In {store.folder}, replicates {segment.start} to {segment.stop - 1} of "
                f"{outline.name!r} are missing or damaged. Run the study again to compute them."
            )
        yield {label: upgraded(found[label], outline.n, outline.family) for label in outline.labels}
