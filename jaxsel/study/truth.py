"""What the measures of a scenario are about. One truth serves them all."""

import pickle
from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple

import numpy as np

from jaxsel.study.moments import Moments
from jaxsel.study.records import Label, Outline, Records

Block = dict[Label, Records]


class Truth(NamedTuple):
    """A stated estimand comes first, then a benchmark's mean, then the generating coefficient.

    Attributes
    ----------
    coef : (p,)
        NaN where none applies, or where each replicate has its `own`.
    terms : (T,), optional
        Those that a method should select, if that is known.
    benchmarked : (p,)
        The columns whose truth is the mean estimate of the method at `benchmark`.
    """

    coef: np.ndarray
    terms: np.ndarray | None
    own: np.ndarray
    benchmarked: np.ndarray
    benchmark: int | None = None

    @classmethod
    def of(cls, outline: Outline) -> "Truth":
        """Without a benchmark."""
        effects, stated = np.array(outline.effects), _estimands(outline)
        generating = np.isnan(stated) & np.array(outline.applies or True)
        own = generating & outline.drawn
        coef = np.where(generating & ~own, effects, stated)
        terms = having(outline, effects) if outline.terms_apply else None
        terms = terms if outline.true_terms is None else np.array(outline.true_terms)
        return cls(coef, terms, own, np.zeros_like(own))

    def in_block(self, outline: Outline, records: Records) -> tuple[np.ndarray, np.ndarray | None]:
        """The true coefficients and terms, each with axes for replicates and methods."""
        if not outline.drawn:
            return self.coef[None, None], None if self.terms is None else self.terms[None, None]
        effects = records["effects"][:, None]
        coef = np.where(self.own, effects, self.coef)
        if self.terms is None or outline.true_terms is not None or self.benchmark is not None:
            return coef, None if self.terms is None else self.terms[None, None]
        return coef, having(outline, effects)


def having(outline: Outline, coef: np.ndarray) -> np.ndarray:
    """(..., T) the terms that have a coefficient (..., p) other than 0."""
    return (coef != 0) @ (
        np.array(outline.term_of_column)[:, None] == np.arange(len(outline.terms))
    )


def about_benchmark(
    outline: Outline, benchmark: str, blocks: Iterable[Block], waiting: IO[bytes]
) -> tuple[Truth, Iterator[Block]]:
    """The truth is known only after a first pass, so the blocks wait in a file for a second.

    A term that the benchmark never has is not true, whatever its generating effect.
    """
    method = [name for name, _ in outline.labels].index(benchmark)
    means, ever, count = Moments(), np.zeros(len(outline.terms), bool), 0
    for block in blocks:
        records = block[outline.labels[method]]
        means.add(records["coef"][:, outline.has_intercept :])
        ever |= records["selected"].any(axis=0)
        pickle.dump(block, waiting)
        count += 1
    waiting.seek(0)
    plain, stated = Truth.of(outline), _estimands(outline)
    with np.errstate(all="ignore"):
        coef = np.where(np.isnan(stated), means.mean().value, stated)
    terms = plain.terms
    if outline.true_terms is None:
        terms = ever if terms is None or outline.drawn else terms & ever
    truth = Truth(coef, terms, np.zeros_like(plain.own), np.isnan(stated), method)
    return truth, (pickle.load(waiting) for _ in range(count))


def _estimands(outline: Outline) -> np.ndarray:
    return np.array(outline.estimands or [None] * len(outline.columns), float)
