"""Draw a scenario's samples. In a grid of shapes, the first ones come from a shared program."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsel.batch.executor import replicate_key, stream, to_host
from jaxsel.batch.hardware import Hardware
from jaxsel.batch.identity import identify
from jaxsel.batch.padding import Room
from jaxsel.batch.program import Program
from jaxsel.errors import StudyError
from jaxsel.models import Data
from jaxsel.pytrees import Values
from jaxsel.simulate import Copula, Derived, Population, null_data
from jaxsel.simulate.designs import Design, Parts
from jaxsel.simulate.null import NullScheme
from jaxsel.simulate.sampling import unfilled
from jaxsel.study.missing import Gaps
from jaxsel.study.scenario import Scenario, by_column

NUMBER = np.uint32(0)
ROLES_DRAWN = 4  # about the most columns that a sample has besides its covariates
_GAPS = 2**32 - 1  # a branch of a replicate's key that no design takes
_FAMILY_STEP, _LARGEST_FAMILY = 16, 128  # of those that are widened


class Drawn(NamedTuple):
    """A sample, and what a method is not told about it."""

    data: Data
    complete: Values
    predictor: Values  # (n,)
    effects: Values  # (p,) if each replicate has its own
    observed: Values  # (n, p) `data.x` with NaN, if values go missing


class _Source(NamedTuple):
    """What all replicates of a simulator share."""

    population: Population
    samples: Values  # the root of their stream
    effects: Values  # likewise
    gaps: Gaps | None
    parts: Parts | None  # in place of the job's design


@dataclass(frozen=True)
class _Simulate:
    """Each replicate is its number, and that of the part if it is drawn in parts."""

    design: Design | None
    columns: tuple[str, ...]

    def __call__(self, source: _Source, one: tuple[Array, ...]) -> Drawn:
        (number, *part), gaps = one, source.gaps
        own = source.population.realised(replicate_key(source.effects, number))
        key, draw = replicate_key(source.samples, number), source.parts or self.design
        people, complete = draw(key, own, *part)  # type: ignore[misc]
        drawn = None
        if source.population.drawn_effects:
            drawn = jnp.array(by_column(own.effects, self.columns))
        data, observed = people.data(self.columns), None
        if gaps is not None:
            lost = gaps.draw(jax.random.fold_in(key, _GAPS), people)
            observed = jnp.where(lost @ gaps.columns > 0, jnp.nan, data.x)
        return Drawn(data, complete, own.predictor(people.covariates), drawn, observed)


@dataclass(frozen=True)
class _Nullify:
    scheme: NullScheme

    def __call__(self, shared: tuple[Data, Array], number: Array) -> Data:
        return null_data(replicate_key(shared[1], number), shared[0], self.scheme)


class Simulator:
    """The samples of one scenario, `chunk` at a time. The first `shared` may be drawn in parts."""

    def __init__(
        self, scenario: Scenario, seed: int, hardware: Hardware, chunk: int, shared: int
    ) -> None:
        self._scenario, self._seed, self._hardware = scenario, seed, hardware
        self._chunk, self._shared = chunk, shared
        self._programs: dict[Any, Program] = {}

    def program(self, first: int = 0, design: Design | None = None) -> Program:
        """The one that draws the replicate numbered `first`."""
        job, source = self._job(design or self._scenario.design, first, stream())
        # It is found once, since a user's code may change its own state as it runs.
        if (key := (job, jax.tree.structure(source.parts))) not in self._programs:
            chunk = self._chunk
            if source.parts is not None:
                size = 8 * source.parts.rows * (len(job.columns) + ROLES_DRAWN)
                chunk = self._hardware.chunk(size, 2**10)
            one = (NUMBER,) * (1 if source.parts is None else 2)
            self._programs.setdefault(key, Program.of(job, source, one, self._hardware, chunk))
        return self._programs[key]

    def shapes(self, first: int, design: Design, columns: int) -> Data:
        """One data set of zeros."""
        like = self.program(first, design).output().data
        data = jax.tree.map(lambda a: np.zeros(design.size, a.dtype), like)
        return data._replace(x=np.zeros((design.size, columns)))

    def draw(self, piece: range, purpose: str = "data") -> Drawn:
        """A chunk of samples, of which the first ``len(piece)`` are those of `piece`."""
        scenario, root = self._scenario, self._stream(purpose)
        design = (purpose == "prediction" and scenario.test) or scenario.design
        if scenario.null is None:
            return self._sample(design, root, piece)
        source = self._sample(design, self._stream("covariates"), range(1))
        shared = jax.tree.map(lambda values: values[0], to_host(source.data, 1)), root
        job = _Nullify(scenario.null)
        if job not in self._programs:
            self._programs[job] = Program.of(job, shared, NUMBER, self._hardware, self._chunk)
        data = self._programs[job](shared, np.array(piece, np.uint32))
        return source._replace(data=data, predictor=np.zeros(data.y.shape))

    def _stream(self, purpose: str) -> np.ndarray:
        return stream(self._seed, self._scenario.name, purpose)

    def _job(self, design: Design, first: int, root: np.ndarray) -> tuple[_Simulate, _Source]:
        scenario = self._scenario
        source = _Source(scenario.population, root, self._stream("effects"), scenario.gaps, None)
        parts = design.in_parts(Room.grid_rows(design.size))
        if first >= self._shared or parts is None or self._widened is None:
            return _Simulate(design, scenario.layout.columns), source
        population, columns = self._widened
        return _Simulate(None, columns), source._replace(population=population, parts=parts)

    def _sample(self, design: Any, root: np.ndarray, piece: range) -> Drawn:
        (job, source), program = (
            self._job(design, piece.start, root),
            self.program(piece.start, design),
        )
        numbers = np.array(piece, np.uint32)
        if source.parts is None:
            drawn = program(source, (numbers,))
        else:
            parts = np.arange(-(-design.size // source.parts.rows), dtype=np.uint32)
            batch = np.repeat(numbers, len(parts)), np.tile(parts, len(numbers))
            found = to_host(program(source, batch), len(batch[0]))
            drawn = self._assembled(found, len(piece), design.size, job.columns)
        if not to_host(drawn.complete, len(piece)).all():
            limit = getattr(design, "population", None) or design.max_draws
            problem = unfilled(f" from {limit:,} people")
            raise StudyError(f"scenario {self._scenario.name!r}: {problem}")
        return drawn

    def _assembled(self, parts: Drawn, count: int, size: int, columns: tuple[str, ...]) -> Drawn:
        """Whole samples from their parts, with the scenario's own columns."""
        own = self._scenario.layout.columns
        wanted = slice(None) if own == columns else list(map(columns.index, own))
        data, predictor = jax.tree.map(
            lambda a: a.reshape(count, -1, *a.shape[2:])[:, :size], (parts.data, parts.predictor)
        )
        each = len(parts.complete) // count
        effects = None if parts.effects is None else parts.effects[::each, wanted]
        data = data._replace(x=data.x[..., wanted])
        return Drawn(data, parts.complete[::each], predictor, effects, None)

    @cached_property
    def _widened(self) -> tuple[Population, tuple[str, ...]] | None:
        """The population and its columns, with room in each family whose `count` varies.

        None unless each person is drawn apart from the others, by jaxsel's own code.
        """
        scenario = self._scenario
        population, columns = scenario.population, scenario.layout.columns
        apart = getattr(population.outcome, "by_person", False) and not population.stratified
        if not (apart and scenario.gaps is None and identify(jax.tree.structure(population)).ours):
            return None
        derived = population.covariates if isinstance(population.covariates, Derived) else None
        copula = derived.source if derived else population.covariates
        effects = dict(population.effects)
        for name, count in scenario.varying.families if isinstance(copula, Copula) else ():
            assert isinstance(copula, Copula)
            members = [f"{name}{j + 1}" for j in range(-(-count // _FAMILY_STEP) * _FAMILY_STEP)]
            taken = {
                *copula.names,
                *(derived.names if derived else ()),
                *population.consequence_names,
            }
            drawn = 0 < count <= _LARGEST_FAMILY and members[count - 1] in copula.names
            if drawn and not taken.intersection(members[count:]):
                copula = copula.extended(members[count - 1], members[count:])
                effects = dict.fromkeys(members, np.zeros(())) | effects
                columns = (*(c for c in columns if c not in members), *members)
        source = replace(derived, source=copula) if derived else copula
        return replace(population, covariates=source, effects=effects), columns
