"""Simulate a range of a scenario's replicates, and apply methods to them."""

import itertools
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from jaxsel.batch.executor import replicate_key, stream, to_host
from jaxsel.batch.hardware import Hardware
from jaxsel.batch.jobs import Task
from jaxsel.batch.padding import may_pad, padded, padded_alone, rows_for_grid
from jaxsel.batch.program import Program
from jaxsel.errors import StudyError
from jaxsel.models import Data
from jaxsel.models.data import ROLES
from jaxsel.pytrees import Values
from jaxsel.simulate import Population, null_data
from jaxsel.simulate.designs import Design
from jaxsel.simulate.null import NullScheme
from jaxsel.simulate.sampling import unfilled
from jaxsel.study.missing import Gaps
from jaxsel.study.prediction import Validate
from jaxsel.study.records import LEVEL, Label, Records, join, records_of
from jaxsel.study.scenario import Scenario, by_column
from jaxsel.study.setups import Setup
from jaxsel.study.variants import Variant

_NUMBER = np.uint32(0)
_ROLES_DRAWN = 4  # about the most columns that a sample has besides its covariates
_GAPS = 2**32 - 1  # a branch of a replicate's key that no design takes


class Drawn(NamedTuple):
    """A sample, and what a method is not told about it."""

    data: Data
    complete: Values
    predictor: Values  # (n,)
    effects: Values  # (p,) if each replicate has its own
    observed: Values  # (n, p) `data.x` with NaN, if values go missing


@dataclass(frozen=True)
class _Simulate:
    """Shared: the population, the streams of its samples and of its effects, and any gaps."""

    design: Design
    columns: tuple[str, ...]

    def __call__(
        self, shared: tuple[Population, Array, Array, Gaps | None], number: Array
    ) -> Drawn:
        population, samples, effects, gaps = shared
        own = population.realised(replicate_key(effects, number))
        people, complete = self.design(replicate_key(samples, number), own)
        drawn = (
            jnp.array(by_column(own.effects, self.columns)) if population.drawn_effects else None
        )
        data, observed = people.data(self.columns), None
        if gaps is not None:
            lost = gaps.draw(jax.random.fold_in(replicate_key(samples, number), _GAPS), people)
            observed = jnp.where(lost @ gaps.columns > 0, jnp.nan, data.x)
        return Drawn(data, complete, own.predictor(people.covariates), drawn, observed)


@dataclass(frozen=True)
class _Nullify:
    scheme: NullScheme

    def __call__(self, shared: tuple[Data, Array], number: Array) -> Data:
        return null_data(replicate_key(shared[1], number), shared[0], self.scheme)


class Engine:
    """The programs of one scenario. Data stay on the device from simulation to selection."""

    def __init__(self, scenario: Scenario, seed: int, hardware: Hardware, replicates: int) -> None:
        self.scenario, self.seed, self.hardware = scenario, seed, hardware
        rows, columns = scenario.design.size, len(scenario.layout.columns)
        self._programs: dict[Any, Program] = {}
        largest = max(rows, scenario.test.size if scenario.test else 0)
        # In a grid of sizes, the first replicates are padded to a size that others share.
        self._rows, self.shared = rows_for_grid(rows, columns)
        if not (_sized_by_grid(scenario) and may_pad(scenario.model)):
            self.shared = 0
        self.chunk, self._padded_chunk = (
            hardware.chunk(8 * size * (columns + _ROLES_DRAWN), replicates)
            for size in (largest, max(largest, self._rows))
        )

    @property
    def has_quota(self) -> bool:
        """Whether drawing a sample can fail."""
        return hasattr(self.scenario.design, "max_draws")

    @property
    def simulator(self) -> Program:
        """The program that draws the samples."""
        return self._simulator(self.scenario.design)

    def _simulator(self, design: Design) -> Program:
        job = _Simulate(design, self.scenario.layout.columns)
        shared = self.scenario.population, stream(), stream(), self.scenario.gaps
        return self._program(job, job, shared, _NUMBER)

    def _program(self, name: Any, job: Any, shared: Any, one: Any, pad: bool = False) -> Program:
        """Found once, since a user's code may change its own state as it runs."""
        if (program := self._programs.get((name, pad))) is None:
            chunk = self._padded_chunk if pad else self.chunk
            program = Program.of(job, shared, one, self.hardware, chunk)
        return self._programs.setdefault((name, pad), program)

    def release(self) -> None:
        """Let go of the programs."""
        self._programs = {}

    def _shapes(self, setup: Setup, design: Design, pad: bool) -> Data:
        """One data set of zeros, as a method gets it."""
        data = jax.tree.map(
            lambda a: np.zeros(a.shape, a.dtype), self._simulator(design).output().data
        )
        data = data._replace(x=np.zeros((design.size, len(setup.layout.columns))))
        return padded_alone(data, self._rows) if pad else data

    def _pads(self, variant: Variant, replicate: int) -> bool:
        setup = Setup.of(self.scenario, variant)
        wanted = replicate < self.shared and setup.plain and not variant.method.needs_validation
        return wanted and may_pad(setup.model, variant.method)

    def _pads_test(self, variant: Variant, replicate: int) -> bool:
        setup, own_size = (
            Setup.of(self.scenario, variant),
            self.scenario.test != self.scenario.design,
        )
        return replicate < self.shared and not (own_size or setup.splines) and may_pad(setup.model)

    def selection(self, variant: Variant, pad: bool = False) -> tuple[Program, Any]:
        """The program of a method, and its shared inputs."""
        scenario, setup = self.scenario, Setup.of(self.scenario, variant)
        root = stream(self.seed, scenario.name, *variant.label)
        method, common = variant.method.repeated(), stream(self.seed, scenario.name, "shared")
        shared = Task.of(method, setup.layout, setup.model, root, LEVEL, common, in_study=True)
        data = self._shapes(setup, scenario.design, pad)
        one = data, _NUMBER, *[data] * method.needs_validation
        return self._program(variant.label, setup.job(), shared, one, pad), shared

    def validation(self, variant: Variant, pad: bool = False) -> Program:
        """The program that tries a method's coefficients on the test sample."""
        scenario, setup = self.scenario, Setup.of(self.scenario, variant)
        data = self._shapes(setup, scenario.test or scenario.design, pad)
        coef = np.zeros(setup.model.intercepts + len(setup.layout.columns))
        job = Validate.of(scenario, setup.model)
        return self._program((job, len(coef)), job, None, (data, data.y, coef), pad)

    def _spans(self, replicates: range) -> list[range]:
        """The replicates that are padded, then those that are not."""
        cut = max(0, self.shared - replicates.start)
        return [span for span in (replicates[:cut], replicates[cut:]) if span]

    def preparations(self, variants: list[Variant], replicates: range) -> list[Callable[[], None]]:
        """Steps that compile what `records` will need, slowest first, for threads to share."""

        def search(variant: Variant, first: int) -> None:
            self.selection(variant, self._pads(variant, first))[0].prepare()

        def validate(first: int) -> None:
            self.validation(variants[0], self._pads_test(variants[0], first)).prepare()

        slow_first = sorted(variants, key=lambda variant: not variant.method.random)
        steps: list[Callable[[], None]] = [lambda: self.simulator.prepare()]
        for span in self._spans(replicates):
            steps += [partial(search, variant, span.start) for variant in slow_first]
            steps += [partial(validate, span.start)] * (self.scenario.test is not None)
        return steps

    def draw(self, piece: range, purpose: str = "data") -> Drawn:
        """A chunk of samples, of which the first ``len(piece)`` are those of `piece`."""
        scenario, numbers = self.scenario, np.array(piece, np.uint32)
        root = stream(self.seed, scenario.name, purpose)
        design = (purpose == "prediction" and scenario.test) or scenario.design
        if scenario.null is None:
            return self._sample(design, root, numbers)
        source = self._sample(
            design, stream(self.seed, scenario.name, "covariates"), np.array([_NUMBER])
        )
        shared = jax.tree.map(lambda values: values[0], to_host(source.data, 1)), root
        data = self._program("null", _Nullify(scenario.null), shared, _NUMBER)(shared, numbers)
        return source._replace(data=data, predictor=np.zeros(data.y.shape))

    def _sample(self, design: Any, root: np.ndarray, numbers: np.ndarray) -> Drawn:
        scenario = self.scenario
        shared = (
            scenario.population,
            root,
            stream(self.seed, scenario.name, "effects"),
            scenario.gaps,
        )
        drawn = self._simulator(design)(shared, numbers)
        if not to_host(drawn.complete, len(numbers)).all():
            limit = getattr(design, "population", None) or design.max_draws
            raise StudyError(f"scenario {scenario.name!r}: {unfilled(f' from {limit:,} people')}")
        return drawn

    def records(
        self, variants: list[Variant], replicates: range, stop: threading.Event | None = None
    ) -> dict[Label, Records]:
        """Each method's results in `replicates`."""
        parts = [self._records(variants, span, stop) for span in self._spans(replicates)]
        return join(list(itertools.chain(*parts)))

    def _records(
        self, variants: list[Variant], span: range, stop: threading.Event | None
    ) -> Iterator[dict[Label, Records]]:
        """Chunk by chunk, in replicates that are all padded or all as they are."""
        scenario, chunk = (
            self.scenario,
            self._padded_chunk if span.start < self.shared else self.chunk,
        )
        setups = [Setup.of(scenario, variant) for variant in variants]
        pads = [(self._pads(v, span.start), self._pads_test(v, span.start)) for v in variants]
        programs = [self.selection(v, pad) for v, (pad, _) in zip(variants, pads, strict=True)]
        score = scenario.measures.scorer(scenario.population.outcome)
        for start in range(0, len(span), chunk):
            samples, part = _Samples(self, span[start : start + chunk], self._rows, chunk), {}
            for setup, (program, shared), (pad, pad_test) in zip(
                setups, programs, pads, strict=True
            ):
                if stop is not None and stop.is_set():
                    raise CancelledError
                variant, count = setup.variant, samples.count
                second = (
                    [samples.data("validation", setup)] if variant.method.needs_validation else []
                )
                found = program(
                    shared, (samples.data("data", setup, pad), samples.numbers, *second), count
                )
                measures = {}
                if scenario.test is not None:
                    one = samples.data("prediction", setup, pad_test), samples.predictor(pad_test)
                    measures = self.validation(variant, pad_test)(
                        None, (*one, found.estimates.coef), count
                    )
                found, measures = to_host((found, measures), count)
                records = setup.restated(records_of(found, measures, variant.method, setup.model))
                part[variant.label] = records | samples.scores(records, score)
            yield part


class _Samples:
    """The samples of one chunk of replicates, each drawn and put in a form only when asked for."""

    def __init__(self, engine: Engine, piece: range, rows: int, chunk: int) -> None:
        self.numbers, self.count = np.array(piece, np.uint32), len(piece)
        self._scenario, self._rows = engine.scenario, rows
        drawn = self._drawn = cache(partial(engine.draw, piece))
        host = self._host = cache(lambda purpose: to_host(drawn(purpose), len(piece)))
        self._padded = cache(lambda purpose: padded(host(purpose).data, rows, chunk))

    def data(self, purpose: str, setup: Setup, pad: bool = False) -> Data:
        """As a method takes them."""
        if setup.incomplete and purpose == "data":
            return self._drawn(purpose).data._replace(x=self._drawn(purpose).observed)
        if setup.splines:
            return setup.expanded(self._host(purpose).data, knots_from=self._host("data").data)
        return self._padded(purpose) if pad else self._drawn(purpose).data

    def predictor(self, pad: bool) -> Values:
        """The true one, in the test sample."""
        if not pad:
            return self._drawn("prediction").predictor
        values = self._host("prediction").predictor
        return np.pad(values, ((0, 0), (0, self._rows - values.shape[1])))

    def scores(self, records: Records, score: Callable) -> Records:
        """The scenario's own measures, and the effects if they were drawn."""
        scenario = self._scenario
        effects = to_host(self._drawn("data").effects, self.count)
        found = {} if effects is None else {"effects": effects}
        if not scenario.measures.names:
            return found
        effects = np.tile(scenario.effects(), (self.count, 1)) if effects is None else effects
        wanted = (
            ["data", "prediction"][: 1 + bool(scenario.test)] if scenario.measures.functions else []
        )
        data, test, *_ = [self._host(purpose).data for purpose in wanted] + [None] * 2
        return found | score(records, effects, data, test)


def _sized_by_grid(scenario: Scenario) -> bool:
    """Whether a parameter of the scenario's grid is one of the numbers of its sample."""
    numbers = [value for value in vars(scenario.design).values() if isinstance(value, int)]
    return any(isinstance(v, int) and v > 1 and v in numbers for v in scenario.parameters.values())


def compute(
    scenario: Scenario,
    variants: list[Variant],
    replicates: range,
    seed: int,
    device: str | None,
    chunk_size: int | None,
    threads: int,
) -> dict[Label, Records]:
    """One task on a worker of a cluster, whose `threads` share any card that it has."""
    hardware = Hardware.find(device, threads, chunk_size)
    return Engine(scenario, seed, hardware, len(replicates)).records(variants, replicates)


def regenerate(scenario: Scenario, number: int, seed: int) -> pd.DataFrame:
    """One replicate's data."""
    drawn = Engine(scenario, seed, Hardware.find(), 1).draw(range(number, number + 1))
    chunk = drawn.data if drawn.observed is None else drawn.data._replace(x=drawn.observed)
    data = jax.tree.map(lambda values: np.array(values[0]), to_host(chunk, 1))
    frame = pd.DataFrame(data.x, columns=list(scenario.layout.columns))
    for role, values in data.roles().items():
        if name := ROLES[role].column:
            while name in frame:
                name += "_"
            frame[name] = values
    return frame
