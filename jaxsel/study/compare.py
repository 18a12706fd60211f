"""Which method can I trust on data like mine?"""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Unpack

from jaxsel.data.dataset import Source, load_dataset
from jaxsel.options import AnalysisOptions, HardwareOptions, among, takes_options
from jaxsel.selection import ABE, SSVS, Backward, Forward, Full, Method, Stepwise, Univariable
from jaxsel.study.definition import Study
from jaxsel.study.result import StudyResult
from jaxsel.study.runner import run


@takes_options
def compare(
    frame: Source,
    *,
    methods: Sequence[Method] | None = None,
    true_terms: Sequence[str] | None = None,
    size: int | None = None,
    replicates: int = 500,
    seed: int = 0,
    out: str | PathLike | None = None,
    progress: bool = True,
    **options: Unpack[AnalysisOptions],
) -> StudyResult:
    """Compare methods on the user's covariates, resampled, with outcomes from a known model.

    Other options are `select`'s.

    Parameters
    ----------
    true_terms
        The terms of the model that is fitted to the data and then taken as the truth. Default:
        the forced terms, and those with p < 0.05 in the full model.
    size
        The rows of each replicate. Default: as many as the data have.
    """
    dataset = load_dataset(frame, **options)
    settings, model = dataset.settings, dataset.model
    if methods is None:
        methods = [
            Full(),
            Backward(),
            Backward(criterion="aic"),
            Forward(),
            Stepwise(),
            ABE(),
            Univariable(),
        ]
        methods += [] if model.firth or model.robust else [SSVS()]
    source = Path(settings["data"]).name
    scenario = {
        "name": "like_data",
        "title": f"Data like {source}",
        "data": dataset,
        "effects": "fitted",
        "true_terms": None if true_terms is None else list(true_terms),
        "forced": list(dataset.layout.forced),
        "sample": {} if size is None else {"size": size},
        "analysis": {name: settings[name] for name in ("firth", "robust", "on_separation")}
        | {"intercept": model.intercept},
        "prediction": True,
    }
    note = (
        "The truth is a model fitted to these data. Terms outside it count as noise here, though "
        "they may matter in reality: try other true terms as well."
    )
    note = " ".join([note, *(notice.message for notice in dataset.notices)])
    study = Study(name="compare", note=note, scenarios=[scenario], methods=list(methods))
    hardware = among(HardwareOptions, options)
    return run(study, replicates, seed, out, progress=progress, **hardware)
