"""How stable a selection is (Heinze, Wallisch and Dunkler, 2018; Wallisch and others, 2021)."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Unpack, get_args

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from jaxsel.analysis.bayes import model_frequencies
from jaxsel.analysis.repeating import Repeated, Repeater
from jaxsel.analysis.resampling import Resamples, Scheme
from jaxsel.analysis.result import Analysis
from jaxsel.analysis.single import Result, select_in
from jaxsel.analysis.survival import drift_notices
from jaxsel.batch.executor import compiling_ahead
from jaxsel.batch.limits import check_replicates
from jaxsel.batch.progress import counting
from jaxsel.data.dataset import Source, load_dataset
from jaxsel.data.notices import Notice
from jaxsel.errors import DataError, require, require_known
from jaxsel.options import AnalysisOptions, takes_options
from jaxsel.selection import Backward, Method
from jaxsel.status import Status, count_causes


@dataclass(frozen=True, repr=False)
class Stability(Analysis):
    """A selection repeated in resamples. Frequencies are fractions of the usable resamples.

    Attributes
    ----------
    result
        The selection in the original data.
    terms
        By term: ``selected``, ``inclusion`` and its ``mcse``.
    table
        By column: the selected and full models' ``coef`` and ``se``; the resamples' ``mean``,
        ``median``, ``sd`` (the bootstrap standard error), ``lower`` and ``upper``, all with zeros
        where the term was not selected; ``rmsd_ratio``; ``relative_conditional_bias``; and the
        number of ``resamples`` behind them. As in `Result.centred`, a term inside an
        interaction has its effect at the stated value of its partners.
    models, pairs, sizes
        Frequencies of whole models, of pairs of terms and of model sizes.
    performance
        The ``apparent`` value of each measure, its ``optimism`` and the ``corrected`` value. It
        needs resamples of full size, so only the bootstrap and Wallisch schemes have it.
    failures
        Resamples that did not end normally, by scheme and cause, and whether they were used.
    coef
        The coefficients in every resample.
    grid
        With `alpha` or `tau`, the analysis at every combination, which `at` picks from.
    """

    result: Result
    terms: pd.DataFrame
    table: pd.DataFrame
    models: pd.DataFrame
    pairs: pd.DataFrame
    sizes: pd.Series
    performance: pd.DataFrame | None
    failures: pd.DataFrame
    coef: pd.DataFrame
    _selected: pd.DataFrame  # in the usable resamples among those of `coef`
    grid: list["Stability"] = field(default_factory=list)

    @property
    def inclusion(self) -> pd.Series:
        """Inclusion frequencies, by term."""
        return self.terms["inclusion"]

    @property
    def effects(self) -> pd.DataFrame:
        """`Result.effects`, with ``inclusion`` and, after ``resampled_``, medians and limits."""
        return self._resampled[0]

    @property
    def curves(self) -> pd.DataFrame:
        """`Result.curves`, with medians and limits after ``resampled_``."""
        return self._resampled[1]

    @property
    def notices(self) -> list[Notice]:
        return self.noted + drift_notices(self.result.proportional_hazards)

    @cached_property
    def _resampled(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        coef, view = self.coef.loc[self._selected.index].to_numpy(), self.dataset.effects_view()
        return self.result._effects.resampled(coef, view, self._selected)

    def facts(self) -> dict[str, Any]:
        own = {
            "inclusion": self.inclusion.to_dict(),
            "effects": self.effects,
            "curves": self.curves,
        }
        return super().facts() | own

    def at(self, **setting: float) -> "Stability":
        """The analysis at one point of the grid, such as ``at(alpha=0.2, tau=0.05)``."""
        found = [s for s in self.grid if all(s.options.get(k) == v for k, v in setting.items())]
        require(len(found) == 1, f"{len(found)} points of the grid match {setting}.")
        return found[0]

    def paths(self) -> pd.DataFrame:
        """For each point of the grid and column: inclusion, and the coefficient per SD."""
        layout, scale = self.dataset.layout, self.dataset.data.x.std(axis=0, ddof=1)
        terms = np.array(list(layout.terms), object)[layout.arrays.of_column]
        return pd.concat(
            [
                pd.DataFrame(
                    {name: point.options[name] for name in self.options.get("grid", ())}
                    | {
                        "term": terms,
                        "column": layout.columns,
                        "inclusion": point.inclusion.to_numpy()[layout.arrays.of_column],
                        "standardised_coef": point.table["coef"].to_numpy()[-len(scale) :] * scale,
                    }
                )
                for point in self.grid or [self]
            ],
            ignore_index=True,
        )


@takes_options
def stability(
    frame: Source,
    *,
    method: Method | None = None,
    resamples: int = 1000,
    scheme: Scheme = "bootstrap",
    fraction: float | None = None,
    alpha: Sequence[float] | None = None,
    tau: Sequence[float] | None = None,
    rows: Any = None,
    pair_test_level: float = 0.01,
    level: float = 0.95,
    seed: int = 0,
    per: Mapping[str, float] | None = None,
    **options: Unpack[AnalysisOptions],
) -> Stability:
    """Repeat a selection, its settings unchanged, in resamples. Other options are `select`'s.

    Parameters
    ----------
    scheme
        ``"bootstrap"``; ``"m_of_n"`` or ``"subsample"``, which draw `fraction` (0.5) of the rows
        with or without replacement; or ``"wallisch"``, which takes frequencies from subsamples and
        coefficients from the bootstrap. Matched sets are drawn whole.
    alpha, tau
        Values of the method's settings to try as well, in every combination, on the same resamples.
    rows
        Resamples to use instead of drawing them: (resamples, size) positions among the complete
        rows. The Wallisch scheme takes a pair: the subsamples, then the bootstrap.
    pair_test_level
        Pairs of terms are flagged when a chi-squared test of independence falls below this.
    """
    require_known("scheme", scheme, get_args(Scheme))
    sized = scheme != "bootstrap" and rows is None
    require(sized or fraction is None, "These resamples have their size: leave `fraction` unset.")
    fraction = 0.5 if fraction is None else fraction
    for name, share in {"fraction": fraction, "pair_test_level": pair_test_level}.items():
        require(0 < share < 1, f"`{name}` must lie strictly between 0 and 1, not {share}.")
    check_replicates("resamples", resamples, least=2)
    method = method or Backward()
    axes = {
        name: sorted(set(np.atleast_1d(values).astype(float).tolist()))
        for name, values in {"alpha": alpha, "tau": tau}.items()
        if values is not None
    }
    for name in axes:
        reason = method.unused().get(name, f"The method {method.name!r} has no `{name}`")
        require(name in method.options(), f"{reason}, so `{name}` cannot be varied.")
    points = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    variants = [method.with_options(**point) for point in points if point]

    dataset = load_dataset(frame, seed, **options)
    require(
        dataset.imputer is not None or not dataset.model.pooled,
        "Each resample must be imputed afresh, which stacked imputations do not allow. Give the "
        "original rows, with `imputations`.",
    )
    names = ["subsample", "bootstrap"] if scheme == "wallisch" else [scheme]
    if rows is None:
        drawn = [Resamples.draw(dataset, name, resamples, fraction, seed) for name in names]
    else:
        tables = rows if scheme == "wallisch" else [rows]
        require(len(tables) == len(names), "The Wallisch scheme takes a pair of tables as `rows`.")
        drawn = [Resamples.given(dataset, *pair) for pair in zip(names, tables, strict=True)]
    settings: dict[str, Any] = {"scheme": scheme, "resamples": drawn[0].count, "seed": seed}
    settings |= {"fraction": fraction} if sized else {}

    def analyse(method: Method) -> Stability:
        repeaters = [Repeater(dataset, method, resamples, level, seed) for resamples in drawn]
        last = repeaters[-1]
        search = last.original if last.holds_original else None
        with compiling_ahead(
            [step for r in repeaters for step in r.preparations], dataset.hardware
        ):
            result = select_in(dataset, method, level, seed, per, search)
            runs = [repeater.run() for repeater in repeaters]
        coef = result.table["coef"].reindex(dataset.columns, fill_value=0.0).to_numpy()
        apparent = last.apparent(coef) if runs[-1].optimism else None
        advance(1)
        options = settings | {"pair_test_level": pair_test_level}
        return _summarise(result, drawn, runs, apparent, options)

    with counting("settings", len(variants) + (method not in variants)) as advance:
        grid = [analyse(variant) for variant in variants]
        main = grid[variants.index(method)] if method in variants else analyse(method)
    return replace(main, grid=grid, options=main.options | ({"grid": axes} if axes else {}))


def _summarise(
    result: Result,
    drawn: list[Resamples],
    runs: list[Repeated],
    apparent: dict[str, float] | None,
    settings: dict[str, Any],
) -> Stability:
    dataset = result.dataset
    failures = pd.DataFrame(
        [
            (resamples.name, status.cause, count, bool(dataset.model.usable(status)))
            for resamples, run in zip(drawn, runs, strict=True)
            for status, count in count_causes(run.selection.estimates.status).items()
        ],
        columns=["scheme", "cause", "resamples", "used"],
    )
    usable = [np.asarray(dataset.model.usable(run.selection.estimates.status)) for run in runs]
    notices = [notice for notice in result.noted if notice.kind != "post_selection"]
    if not all(mask.all() for mask in usable):
        lost = failures[~failures["used"]].groupby("cause")["resamples"].sum()
        message = "Resamples that failed are left out: " + ", ".join(
            f"{n} ({c})" for c, n in lost.items()
        )
        message += ". Firth's fit avoids separation." if Status.SEPARATION.cause in lost else "."
        if min(mask.sum() for mask in usable) < min(2, drawn[0].count):
            raise DataError(f"Too few resamples can be analysed. {message}", str(lost.idxmax()))
        notices.append(Notice("failed_resamples", message))

    names, selected = list(dataset.layout.terms), runs[0].selection.selected[usable[0]]
    inclusion = selected.mean(axis=0)
    mcse = np.sqrt(inclusion * (1 - inclusion) / len(selected))
    terms = pd.DataFrame(
        {
            "selected": [name in result.selected for name in names],
            "inclusion": inclusion,
            "mcse": mcse,
        },
        pd.Index(names, name="term"),
    )
    models = model_frequencies(selected, names)
    models["selected"] = [list(model) == result.selected for model in models["terms"]]
    sizes = pd.Series(selected.sum(axis=1), name="size").value_counts(normalize=True).sort_index()
    coef = _coefficients(result, runs[-1])
    return Stability(
        dataset,
        notices,
        result.options | settings,
        result,
        terms,
        _coefficient_table(result, coef[usable[-1]], runs[-1].selection.selected[usable[-1]]),
        models,
        _pairs(selected, names, settings["pair_test_level"]),
        sizes.rename("frequency"),
        None
        if apparent is None
        else _optimism(apparent, pd.DataFrame(runs[-1].optimism)[usable[-1]]),
        failures,
        coef,
        pd.DataFrame(runs[-1].selection.selected, columns=names)[usable[-1]],
    )


def _coefficients(result: Result, run: Repeated) -> pd.DataFrame:
    """A column that is absent loses its own coefficient. Any other new aliasing, such as an absent
    reference level, changes what the remaining coefficients mean, so none of them is kept."""
    dataset, coef = result.dataset, run.selection.estimates.coef
    always = [
        name for notice in result.noted if notice.kind == "aliased" for name in notice.columns
    ]
    absent = np.pad(run.absent, ((0, 0), (dataset.model.intercepts, 0)))
    relabelled = (np.isnan(coef) & ~absent & ~np.isin(dataset.columns, always)).any(axis=1)
    coef = np.where(relabelled[:, None] | absent, np.nan, coef)
    if (view := dataset.effects_view()) is not None:
        lost = np.isnan(coef)
        spoilt = (lost & ~np.isin(dataset.columns, always)) @ (view != 0).T
        coef = np.where(lost | spoilt, np.nan, np.nan_to_num(coef) @ view.T)
    return pd.DataFrame(coef, columns=dataset.columns).rename_axis("resample")


def _coefficient_table(result: Result, coef: pd.DataFrame, selected: np.ndarray) -> pd.DataFrame:
    dataset, tail = result.dataset, (1 - result.level) / 2
    by_column = selected[:, dataset.layout.arrays.of_column]
    by_column = np.pad(by_column, ((0, 0), (dataset.model.intercepts, 0)), constant_values=True)
    chosen = pd.DataFrame(by_column, coef.index, coef.columns)
    full = result.centred[:0] if result.full_centred is None else result.full_centred
    full = full.reindex(coef.columns)
    table = pd.DataFrame(
        {
            "coef": result.centred["coef"].reindex(coef.columns, fill_value=0.0),
            "se": result.centred["se"].reindex(coef.columns),
            "full_coef": full["coef"],
            "full_se": full["se"],
            "mean": coef.mean(),
            "median": coef.median(),
            "sd": coef.std(),
            "lower": coef.quantile(tail),
            "upper": coef.quantile(1 - tail),
            "rmsd_ratio": ((coef - full["coef"]) ** 2).mean() ** 0.5 / full["se"],
            "relative_conditional_bias": coef.where(chosen).mean() / full["coef"] - 1,
            "resamples": coef.count(),
        }
    )
    return table.rename_axis("column")


def _pairs(selected: np.ndarray, names: list[str], level: float) -> pd.DataFrame:
    """Joint inclusion against independence, by the chi-squared test with Yates's correction."""
    count, share = len(selected), selected.mean(axis=0)
    j, k = np.triu_indices(len(names), 1)
    both = (selected.T.astype(float) @ selected)[j, k] / count
    expected, spread = share[j] * share[k], (share * (1 - share))[j] * (share * (1 - share))[k]
    excess = np.maximum(np.abs(both - expected) - 0.5 / count, 0)
    p = chdtrc(1, count * excess**2 / np.where(spread > 0, spread, np.nan))
    flag = np.where(p < level, np.where(both > expected, "+", "-"), "")
    labels = np.array(names, object)
    columns = {"frequency": both, "expected": expected, "p": p, "flag": flag}
    return pd.DataFrame({"first": labels[j], "second": labels[k], **columns})


def _optimism(apparent: dict[str, float], gaps: pd.DataFrame) -> pd.DataFrame:
    table = pd.DataFrame({"apparent": apparent, "optimism": gaps.mean(), "mcse": gaps.sem()})
    table["corrected"] = table["apparent"] - table["optimism"]
    return table.rename_axis("measure")
