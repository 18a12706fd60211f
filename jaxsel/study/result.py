"""The tables of a study, fresh from a run or read from its folder."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxsel.errors import StudyError, require, unknown
from jaxsel.models.terms import positions
from jaxsel.presentable import Presentable
from jaxsel.status import Status
from jaxsel.study.display import Display, pivot
from jaxsel.study.migration import upgraded
from jaxsel.study.records import Label, Outline, Records, join
from jaxsel.study.store import Manifest, Store
from jaxsel.study.tables import COMPARISONS, TABLES, combine, summarise
from jaxsel.study.verdict import verdict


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
    shared_selection, shared_summary, shared_estimates
        The first three again, over the replicates in which every method has a result. These are
        what is printed and plotted.
    estimate_differences
        Paired differences in each coefficient's bias, squared error and coverage.
    """

    selection: pd.DataFrame
    summary: pd.DataFrame
    estimates: pd.DataFrame
    differences: pd.DataFrame
    failures: pd.DataFrame
    scenarios: pd.DataFrame
    shared_selection: pd.DataFrame
    shared_summary: pd.DataFrame
    shared_estimates: pd.DataFrame
    estimate_differences: pd.DataFrame
    intervals: list[dict[str, np.ndarray]]  # by scenario and column: see `Tally.intervals`
    manifest: Manifest
    folder: Path | None
    display: Display = field(default_factory=Display)

    def view(
        self,
        measures: Sequence[str] | str | None = None,
        x: str | None = None,
        panels: Sequence[str] | str | None = None,
    ) -> "StudyResult":
        """The same results, to be printed, drawn and reported in another way.

        Parameters
        ----------
        measures
            Statistics of `summary`; or of `estimates` with their term, as ``"bias:age"``; or
            ``"selected:age"``.
        x
            The axis of the grid along which they are drawn, or ``"scenario"``.
        panels
            The axes that make the rows of panels. The other axes make their columns.
        """
        return replace(self, display=Display.of(self, measures, x, panels))

    def pivot(self, measure: str, value: str = "value") -> pd.DataFrame:
        """One measure, named as in `view`, or its ``"mcse"``: scenarios by methods."""
        return pivot(self, measure, value)

    @cached_property
    def verdict(self) -> pd.DataFrame:
        """For each aim and scenario: the best method, and those that cannot be told from it."""
        return verdict(self)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The six main tables, by name."""
        return {name: getattr(self, name) for name in TABLES}

    def __getitem__(self, name: str) -> pd.DataFrame:
        if name not in TABLES | COMPARISONS:
            raise KeyError(unknown("table", name, TABLES | COMPARISONS))
        return getattr(self, name)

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
        names = dict.fromkeys(("coef", "se", "lower", "upper"), columns) | {
            "effects": outline.columns
        }
        frames = []
        for (method, setting), records in join(list(parts)).items():
            values: dict[str, Any] = {"method": method, "setting": setting}
            values["replicate"] = np.arange(self.manifest.replicates)
            for key, array in records.items():
                if array.ndim == 2:
                    own = names.get(key, outline.terms)
                    values |= {f"{key}.{name}": array[:, j] for j, name in enumerate(own)}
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
