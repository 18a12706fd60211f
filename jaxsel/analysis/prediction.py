"""A fitted model apart from its data: to predict with, validate, save and load."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, Self, Unpack

import numpy as np
import pandas as pd

from jaxsel.analysis.baseline import Baseline
from jaxsel.analysis.equation import ROLE_OPTIONS, Equation, Time, read_times
from jaxsel.analysis.validation import Validation, ValidationOptions, validate
from jaxsel.data.dataset import INTERCEPT, Dataset
from jaxsel.data.reading import Source, read_table
from jaxsel.data.request import as_list
from jaxsel.errors import require
from jaxsel.files import check_outputs, write_atomically
from jaxsel.options import ReadingOptions, takes_options
from jaxsel.versions import versions


@dataclass(frozen=True, repr=False)
class FittedModel(Equation):
    """A model that can be applied to new rows. It holds none of those that it was fitted to.

    Attributes
    ----------
    about
        The method, the numbers of rows and events, and the version of jaxsel.
    source
        The file that it was fitted to or loaded from, which no output may replace.
    """

    about: dict[str, Any]
    source: str | None = None

    @classmethod
    def of(cls, dataset: Dataset, coef: np.ndarray, baseline: Baseline | None, method: str) -> Self:
        """From a coefficient for each of `dataset.columns`. A missing one counts as 0."""
        values, layout = (
            pd.Series(np.nan_to_num(coef), dataset.columns, name="coef"),
            dataset.layout,
        )
        slopes = values.to_numpy()[dataset.model.intercepts :]
        recipe = dataset.recipe.only(
            [t for t, own in layout.terms.items() if slopes[list(own)].any()]
        )
        settings = dataset.settings
        about = {"method": method, "rows": dataset.n_used, "events": dataset.n_events}
        return cls(
            dataset.model.family,
            recipe,
            float(values.get(INTERCEPT, 0.0)),
            values[[column for term in recipe.terms for column in recipe.columns(term)]],
            {name: settings[name] for name in ROLE_OPTIONS if settings.get(name)},
            baseline,
            about | {"jaxsel": versions()["jaxsel"]},
            settings["data"],
        )

    def __repr__(self) -> str:
        terms = ", ".join(self.recipe.terms) or "no terms"
        return (
            f"<{self.family.title or self.family.name} of {self.roles.get('outcome')} on {terms}>"
        )

    @takes_options
    def predict(
        self,
        frame: Source,
        *,
        time: Time | Sequence[float] | None = None,
        start: Time | None = None,
        linear: bool = False,
        **options: Unpack[ReadingOptions],
    ) -> pd.Series | pd.DataFrame:
        """Each row's probability, mean or rate, or for Cox its risk. NaN for an incomplete row.

        Parameters
        ----------
        frame
            A DataFrame or a file, with the columns of the model's terms, strata and offset.
        time
            Cox: the time by which the risk is wanted, or a column of them. A list gives a table.
        start
            Cox: a time or a column. The risk is then that of someone with no event by then.
        linear
            Give the linear predictor instead.

        Raises
        ------
        DataError
            If a column is absent, a level or stratum is new, or `time` is past the follow-up.
        """
        table = read_table(frame, **options)
        predictor, index = self.predictor_of(table), table.frame.index
        if linear or self.baseline is None:
            what = "A linear predictor" if linear else f"The {self.family.name} family"
            require(time is None and start is None, f"{what} takes no `time` or `start`.")
            if linear:
                return pd.Series(predictor, index, name="linear_predictor")
            require(
                (mean := self.mean(predictor)) is not None,
                f"{what} gives no absolute risks or means. Ask for the linear predictor, with "
                "--linear (in Python, linear=True).",
            )
            name = "rate" if "exposure" in self.roles else "mean"
            return pd.Series(mean, index, name="probability" if self.family.binary else name)

        require(
            as_list(time),
            "Say by when the risk is wanted, with --time (in Python, time=), or ask for the linear "
            "predictor, with --linear (linear=True).",
        )
        strata, risks = self.strata_of(table), {}
        since = None if start is None else read_times(table, "start", start)
        for one in as_list(time):
            events = self.events(predictor, strata, read_times(table, "time", one), since)
            risks[f"risk_{one}" if isinstance(one, str) else f"risk_{one:.15g}"] = -np.expm1(
                -events
            )
        found = pd.DataFrame(risks, index)
        return found if np.ndim(time) else found.iloc[:, 0].rename("risk")  # type: ignore[arg-type]

    @takes_options
    def validate(
        self,
        frame: Source,
        *,
        horizon: float | None = None,
        groups: int = 10,
        resamples: int = 200,
        level: float = 0.95,
        seed: int = 0,
        **options: Unpack[ValidationOptions],
    ) -> Validation:
        """How well the model predicts new data, whose roles default to those of its own.

        Parameters
        ----------
        horizon
            Cox: the time by which risks are judged. Later follow-up is censored.
        groups
            The most points in the calibration plot.
        resamples, level, seed
            Of the bootstrap that gives the intervals. 0 resamples gives none.
        """
        own = {"horizon": horizon, "groups": groups, "resamples": resamples, "level": level}
        return validate(self, frame, own | {"seed": seed, "model": self.source}, options)

    def save(self, path: str | PathLike) -> None:
        """Write the model as JSON, for `jaxsel.load_model` and ``jaxsel predict``."""
        from jaxsel.analysis.model_file import to_json

        check_outputs([path], [self.source])
        write_atomically(path, to_json(self, self.about))


def load_model(path: str | PathLike) -> FittedModel:
    """Read a model that was saved. Nothing in the file is run."""
    from jaxsel.analysis.model_file import read_json

    equation, about = read_json(path)
    return FittedModel(**vars(equation), about=about, source=str(path))
