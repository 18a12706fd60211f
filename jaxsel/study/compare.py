"""Which method can I trust on data like mine?"""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

from jaxsel.batch.tasks import Task
from jaxsel.data.dataset import Dataset, Source, load_dataset
from jaxsel.errors import InputError, StudyError, require
from jaxsel.options import AnalysisOptions, HardwareOptions, MissingOptions, among, takes_options
from jaxsel.selection import (
    ABE,
    SSVS,
    Backward,
    Forward,
    Full,
    Lasso,
    Method,
    Stepwise,
    Univariable,
)
from jaxsel.study.definition import Study
from jaxsel.study.missing import gaps_like
from jaxsel.study.result import StudyResult
from jaxsel.study.runner import run
from jaxsel.study.store import Store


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
        The terms of the one model that is fitted to the data and then taken as the truth. By
        default there are two truths. The sparse one has the forced terms and those with p < 0.05
        in the full model; the dense one is the full model, shrunken.
    size
        The rows of each replicate. Default: as many as the data have.

    With `imputations`, each replicate gets gaps like those of the data, and each method is run on
    the complete cases and, if it can be, after imputation.
    """
    require(options["imputation"] is None, "Stacked imputations do not say what was missing.")
    complete: Any = {**options, **among(MissingOptions, {})}
    dataset, imputed = load_dataset(frame, **complete), None
    if options["imputations"] is not None:
        imputed = load_dataset(frame, seed, **options)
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
            Lasso(),
            SSVS(),
        ]
        methods = [method for method in methods if not method.refusal(model)]
        if dataset.n_used <= len(dataset.columns):
            methods = [method for method in methods if not method.needs_full_fit]
    source = Path(settings["data"])
    analysis = ("firth", "robust", "on_separation", "centre_products")
    sparse: dict[str, Any] = {
        "name": "like_data",
        "title": "Sparse truth" if true_terms is None else "The stated truth",
        "data": dataset,
        "effects": "fitted",
        "true_terms": None if true_terms is None else list(true_terms),
        "forced": list(dataset.layout.forced),
        "sample": {} if size is None else {"size": size},
        "analysis": {name: settings[name] for name in analysis} | {"intercept": model.intercept},
        "prediction": True,
    }
    entries: list[Any] = list(methods)
    if imputed is not None and imputed.imputer is not None:
        require(not options["auxiliary"], "Auxiliary columns cannot be simulated: leave them out.")
        sparse |= {"missing": gaps_like(imputed), "sample": {"size": size or imputed.n_used}}
        entries = [{"method": method, "missing": "complete_cases"} for method in methods]
        imputing = {"imputations": options["imputations"], "cycles": options["cycles"]}
        entries += [{"method": method} | imputing for method in methods if _pools(method, imputed)]
    exponential = model.family.censored and _has_exponential_times(out)
    if model.family.censored and not exponential:
        sparse["outcome"] = {"distribution": "own"}
    scenarios, note = [sparse], "The truth is the model of the stated terms, fitted to these data."
    if true_terms is None:
        scenarios.append(sparse | {"name": "dense", "title": "Dense truth", "effects": "shrunken"})
        note = (
            "Two truths are fitted to these data. In the sparse one, terms with p > 0.05 have no "
            "effect, which favours selecting at 0.05. In the dense one every term has a shrunken "
            "effect, which favours keeping them."
        )
    if exponential:
        note += " Event times are exponential, as in the results that were already in this folder."
    study = Study(
        name="compare",
        title=f"Methods on data like {source.name if source.suffix else 'yours'}",
        note=" ".join([note, *(notice.message for notice in dataset.notices)]),
        scenarios=scenarios,
        methods=entries,
        verdict=True,
    )
    hardware = among(HardwareOptions, options)
    return run(study, replicates, seed, out, progress=progress, **hardware)


def _pools(method: Method, dataset: Dataset) -> bool:
    """Whether a method can select one model for all imputations."""
    try:
        Task.of(method, dataset.layout, dataset.model, None)
    except InputError:
        return False
    return True


def _has_exponential_times(out: str | PathLike | None) -> bool:
    """Whether a folder was begun by version 0.1, which did not take the data's own hazard."""
    try:
        scenarios = [] if out is None else Store(out).manifest().study.get("scenarios", [])
    except StudyError:  # there is nothing to resume, or the run will say what is wrong
        return False
    return any(s.get("name") == "like_data" and "outcome" not in s for s in scenarios)
