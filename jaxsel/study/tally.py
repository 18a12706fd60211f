"""Running sums of a scenario's measures, block by block."""

from collections import Counter, defaultdict

import numpy as np

from jaxsel.study.measures import PROPORTIONS, by_column, by_model
from jaxsel.study.moments import Differences, Measure, Moments
from jaxsel.study.records import DETAIL, MEASURE, Outline, Records
from jaxsel.study.truth import Block, Truth, having

PAIRED = ("bias", "squared_error", "coverage")
_ALWAYS = ("status", "usable", "selected", "coef", "se", "lower", "upper")
_MOST_PAIRED = 5000  # pairs of methods times columns
_MANY_COLUMNS = 100  # from which the estimates of noise would be most of a study's output
_SHOWN_COLUMNS, _SHOWN_REPLICATES = 3, 512


class Tally:
    """With `shared`, only the replicates in which every method has a result count."""

    def __init__(self, outline: Outline, truth: Truth) -> None:
        self.outline, self.truth, self.shared = outline, truth, False
        self.moments: dict[str, Moments] = defaultdict(Moments)
        self.details: dict[tuple[int, str], Moments] = defaultdict(Moments)
        self.differences, self.column_differences = Differences(), Differences()
        self.statistics: list[str] = []
        self.failures: Counter[tuple[int, int, bool]] = Counter()
        self.ever_true = np.zeros(len(outline.terms), bool)
        #: (4, replicates, methods, shown columns) estimates, limits and truths of the first few.
        self.intervals: list[np.ndarray] = []

        true = having(outline, np.array(outline.effects)) if truth.terms is None else truth.terms
        rank = (2 * np.array(outline.forced) + true)[outline.term_of_column]
        self.by_interest = np.argsort(-rank, kind="stable")
        pairs = max(len(outline.methods) * (len(outline.methods) - 1) // 2, 1)
        stated = np.array([value is not None for value in outline.estimands or [None]])
        noted = (rank > 0) | stated | (np.arange(len(rank)) == self.by_interest[0])
        #: The columns that have rows in the tables of estimates.
        own = any(name.startswith(MEASURE) for name in outline.measures or ())
        self.tabled = np.flatnonzero(noted | (len(rank) < _MANY_COLUMNS or not own) | outline.drawn)
        paired = self.by_interest[np.isin(self.by_interest, self.tabled)]
        self.paired = np.sort(paired[: max(_MOST_PAIRED // pairs, 1)])
        self.shown = self.by_interest[:_SHOWN_COLUMNS]

    def add(self, block: Block) -> None:
        """Take in some replicates."""
        outline = self.outline
        found = self._stacked(block)
        usable = found["usable"]
        if self.shared:
            usable = usable & usable.all(axis=1, keepdims=True)
        coef, terms = self.truth.in_block(outline, block[outline.labels[0]])
        models, columns = (
            by_model(found, outline, self.truth, coef, terms),
            by_column(found, outline, self.truth, coef),
        )
        self.statistics = list(models)
        values = {"selected": found["selected"], "summary": np.stack(list(models.values()), axis=2)}
        values = {k: np.where(usable[..., None], a, np.nan) for k, a in (values | columns).items()}
        for name, array in values.items():
            self.moments[name].add(array)
        for j, label in enumerate(outline.labels):
            for name, detail in block[label].items():
                if name.startswith(DETAIL) and detail.ndim == 1:
                    self.details[j, name].add(np.where(usable[:, j], detail, np.nan))
        if terms is not None:
            self.ever_true |= terms.any(axis=(0, 1))
        if not self.shared:
            self._compare(found, values, coef)

    def _stacked(self, block: Block) -> Records:
        """(replicates, methods, ...) arrays. What a method's records lack is missing."""
        records, outline = [block[label] for label in self.outline.labels], self.outline
        own = outline.measures
        own = (
            [name for name in records[0] if name.startswith("prediction_")] if own is None else own
        )
        shapes = dict.fromkeys(own, records[0]["status"].shape)
        if any("resampled" in one for one in records):
            shapes["resampled"] = records[0]["selected"].shape
        found = {name: np.stack([one[name] for one in records], axis=1) for name in _ALWAYS}
        for name, shape in shapes.items():
            found[name] = np.stack(
                [one.get(name, np.full(shape, np.nan)) for one in records], axis=1
            )
        return found

    def _compare(self, found: Records, values: Records, true: np.ndarray) -> None:
        status, usable = found["status"], found["usable"]
        failed = np.nonzero(status)
        self.failures.update(
            zip(failed[1].tolist(), status[failed].tolist(), usable[failed].tolist(), strict=True)
        )
        self.differences.add(values["summary"].swapaxes(0, 1))
        error, covers = (values[name][..., self.paired] for name in ("error", "covers"))
        paired = np.stack([error, error**2, covers], axis=3).reshape(*status.shape, -1)
        self.column_differences.add(paired.swapaxes(0, 1))
        if sum(a.shape[1] for a in self.intervals) < _SHOWN_REPLICATES:
            parts = [
                found[k][..., self.outline.has_intercept :] for k in ("coef", "lower", "upper")
            ]
            self.intervals.append(
                np.array(np.broadcast_arrays(*parts, true), np.float32)[..., self.shown]
            )

    def selection(self) -> Measure:
        """(methods, terms) in percent."""
        return self.moments["selected"].proportion().times(100)

    def estimates(self) -> dict[str, Measure]:
        """(methods, columns) for each statistic."""
        of = self.moments
        error, chosen = of["error"], of["error_selected"]
        spread = ("error", "error_selected") if self.outline.drawn else ("coef", "coef_selected")
        measures = {
            "mean": of["coef"].mean(),
            "bias": of.get("paired", error).mean(),
            "rmse": error.mean_square().root(),
            "empirical_se": of[spread[0]].sd(),
            "coverage": of["covers"].proportion(),
            "power": of["rejects"].proportion(),
            "bias_selected": chosen.mean(),
            "rmse_selected": chosen.mean_square().root(),
            "empirical_se_selected": of[spread[1]].sd(),
            "model_se": of["variance_selected"].mean().root(),
            "coverage_selected": of["covers_selected"].proportion(),
        }
        if self.outline.measures is not None:  # the tables of format 1 keep their rows
            measures |= {name: of[name].mean() for name in ("width", "width_selected")}
        if "resampled" in of:
            measures["resampled_inclusion"] = of["resampled"].mean()
        return measures

    def summary(self) -> dict[str, Measure]:
        """(methods,) for each statistic."""
        means, shares = self.moments["summary"].mean(), self.moments["summary"].proportion()
        measures = {
            name: Measure(*(a[:, j] for a in (shares if name in PROPORTIONS else means)))
            for j, name in enumerate(self.statistics)
        }
        if "true_positive_rate" in measures and "avg_incorrect" in measures:
            wrong, error, count = measures["avg_incorrect"]
            measures["ratio"] = Measure(100 / wrong - 1, 100 * error / wrong**2, count)
        if "avg_false_positive" in measures:
            rates, noise = self.selection(), ~self.ever_true & ~np.array(self.outline.forced)
            worst = np.where(noise, np.nan_to_num(rates.value), -1).argmax(axis=1)
            known = 1 if noise.any() and self.truth.terms is not None else np.nan
            measures["max_false_positive"] = Measure(
                *(a[range(len(a)), worst] for a in rates)
            ).times(known)
        return measures
