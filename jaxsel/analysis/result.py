"""What all results for a user's data have in common."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from jaxsel.data.dataset import Dataset
from jaxsel.data.notices import Notice
from jaxsel.presentable import Presentable


@dataclass(frozen=True, repr=False)
class Analysis(Presentable):
    """The data that were analysed, the notices for the reader, and the options of the call."""

    dataset: Dataset
    noted: list[Notice]
    options: dict[str, Any]

    @property
    def notices(self) -> list[Notice]:
        """What a reader must be told: those `noted` on the way, and any from later checks."""
        return self.noted

    @property
    def n_rows(self) -> int:
        """The rows in the data, complete or not."""
        return self.dataset.n_rows

    @property
    def n_used(self) -> int:
        """The complete rows."""
        return self.dataset.n_used

    @property
    def n_events(self) -> int | None:
        """The events among the complete rows."""
        return self.dataset.n_events

    @property
    def event(self) -> str | None:
        """The value of the outcome that was modelled."""
        return self.dataset.event

    @property
    def dropped(self) -> pd.Series:
        """Why each dropped row was dropped, by its line in the file or its index label."""
        return self.dataset.dropped

    @property
    def settings(self) -> dict[str, Any]:
        """Everything needed to repeat the analysis."""
        return self.dataset.settings | self.options

    def facts(self) -> dict[str, Any]:
        """What belongs in the JSON beside the fields."""
        names = ("n_rows", "n_used", "n_events", "event", "dropped")
        return {name: getattr(self, name) for name in names}
