"""Sampling designs: how one replicate's people are taken from a population."""

from dataclasses import dataclass
from typing import Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsel.pytrees import Values, record, static
from jaxsel.simulate.population import Population, draw_population
from jaxsel.simulate.sampling import (
    MAX_DRAWS,
    Sample,
    draw_case_control,
    draw_matched,
    sample_case_control,
)
from jaxsel.simulate.windows import window

_PART = 256  # rows of a cohort


class Parts(Protocol):
    """A pytree that draws a sample in parts of so many `rows`, of which the last may be too long.

    The sample's size is an input of the program. The population must be drawn person by person.
    """

    @property
    def rows(self) -> int: ...

    def __call__(self, key: Array, population: Population, part: Array) -> Sample: ...


class Design(Protocol):
    """A hashable recipe for a sample of `size` people."""

    @property
    def size(self) -> int: ...

    def __call__(self, key: Array, population: Population) -> Sample: ...

    def in_parts(self, room: int) -> Parts | None:
        """The same draws, by a program for all sizes up to `room`, if there can be one."""


@record
class _CohortParts:
    size: Values
    rows: int = static(default=_PART)

    def __call__(self, key: Array, population: Population, part: Array) -> Sample:
        return Cohort(self.rows)(window(key, self.size, part * self.rows), population)


@record
class _CaseControlPart:
    cases: Values
    controls: Values
    rows: int = static()
    max_draws: int = static()

    def __call__(self, key: Array, population: Population, part: Array) -> Sample:
        return draw_case_control(
            key, population, self.cases, self.controls, self.max_draws, self.rows
        )


@dataclass(frozen=True)
class Cohort:
    """A plain random sample."""

    size: int

    def __call__(self, key: Array, population: Population) -> Sample:
        return Sample(draw_population(key, population, self.size), jnp.array(True))

    def in_parts(self, room: int) -> Parts:
        return _CohortParts(np.uint32(self.size))


@dataclass(frozen=True)
class CaseControl:
    """Fixed numbers of cases and controls, from a `population` of that size if one is given."""

    cases: int
    controls: int
    population: int | None = None
    max_draws: int = MAX_DRAWS

    @property
    def size(self) -> int:
        return self.cases + self.controls

    def __call__(self, key: Array, population: Population) -> Sample:
        if self.population is None:
            return draw_case_control(key, population, self.cases, self.controls, self.max_draws)
        people_key, sample_key = jax.random.split(key)
        people = draw_population(people_key, population, self.population)
        return sample_case_control(sample_key, people, self.cases, self.controls)

    def in_parts(self, room: int) -> Parts | None:
        part = _CaseControlPart(np.int32(self.cases), np.int32(self.controls), room, self.max_draws)
        return part if self.population is None else None


@dataclass(frozen=True)
class Matched:
    """Matched sets. `match` pairs each matching covariate with its band width, or 0 for exact."""

    sets: int
    match: tuple[tuple[str, float], ...]
    cases: int = 1
    controls: int = 1
    max_draws: int = MAX_DRAWS

    @property
    def size(self) -> int:
        return self.sets * (self.cases + self.controls)

    def __call__(self, key: Array, population: Population) -> Sample:
        quotas = self.cases, self.controls, self.max_draws
        return draw_matched(key, population, self.sets, dict(self.match), *quotas)

    def in_parts(self, room: int) -> None:
        return None
