"""Simulate a range of a scenario's replicates, and apply methods to them."""

import itertools
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np
import pandas as pd
from jax import Array

from jaxsel.batch.executor import replicate_key, stream, to_host
from jaxsel.batch.hardware import Hardware
from jaxsel.batch.jobs import Select, Task
from jaxsel.batch.padding import may_pad, padded, padded_alone, rows_for_grid
from jaxsel.batch.program import Program
from jaxsel.errors import StudyError
from jaxsel.models import Data, Model
from jaxsel.models.data import ROLES
from jaxsel.models.performance import performance
from jaxsel.simulate import Population, null_data
from jaxsel.simulate.designs import Design
from jaxsel.simulate.null import NullScheme
from jaxsel.simulate.sampling import unfilled
from jaxsel.study.records import LEVEL, Label, Records, join, records_of
from jaxsel.study.scenario import Scenario
from jaxsel.study.variants import Variant

_NUMBER = np.uint32(0)


@dataclass(frozen=True)
class _Simulate:
    design: Design
    columns: tuple[str, ...]

    def __call__(self, shared: tuple[Population, Array], number: Array) -> tuple[Data, Array]:
        people, complete = self.design(replicate_key(shared[1], number), shared[0])
        return people.data(self.columns), complete


@dataclass(frozen=True)
class _Nullify:
    scheme: NullScheme

    def __call__(self, shared: tuple[Data, Array], number: Array) -> Data:
        return null_data(replicate_key(shared[1], number), shared[0], self.scheme)


@dataclass(frozen=True)
class _Validate:
    model: Model

    def __call__(self, shared: None, one: tuple[Data, Array]) -> dict[str, Array]:
        return performance(one[0], self.model, one[1])


class Engine:
    """The programs of one scenario. Data stay on the device from simulation to selection."""

    def __init__(self, scenario: Scenario, seed: int, hardware: Hardware, replicates: int) -> None:
        self.scenario, self.seed, self.hardware = scenario, seed, hardware
        rows, columns = scenario.design.size, len(scenario.layout.columns)
        self._programs: dict[Any, Program] = {}
        # In a grid of sizes, the first replicates are padded to a size that others share.
        self._rows, self.shared = rows_for_grid(rows, columns)
        if not (_sized_by_grid(scenario) and may_pad(scenario.model)):
            self.shared = 0
        self.chunk, self._padded_chunk = (
            hardware.chunk(8 * size * (columns + len(Data._fields)), replicates)
            for size in (rows, self._rows)
        )

    @property
    def has_quota(self) -> bool:
        """Whether drawing a sample can fail."""
        return hasattr(self.scenario.design, "max_draws")

    @property
    def simulator(self) -> Program:
        """The program that draws the samples."""
        job = _Simulate(self.scenario.design, self.scenario.layout.columns)
        return self._program(job, job, (self.scenario.population, stream()), _NUMBER)

    def _program(self, name: Any, job: Any, shared: Any, one: Any, pad: bool = False) -> Program:
        """Found once, since a user's code may change its own state as it runs."""
        if (program := self._programs.get((name, pad))) is None:
            chunk = self._padded_chunk if pad else self.chunk
            program = Program.of(job, shared, one, self.hardware, chunk)
        return self._programs.setdefault((name, pad), program)

    def release(self) -> None:
        """Let go of the programs."""
        self._programs = {}

    def _data(self, pad: bool) -> Data:
        """The shapes of one data set."""
        data = self.simulator.output()[0]
        if not pad:
            return data
        return padded_alone(jax.tree.map(lambda a: np.zeros(a.shape, a.dtype), data), self._rows)

    def _pads(self, variant: Variant, replicate: int) -> bool:
        wanted = replicate < self.shared and not variant.method.needs_validation
        return wanted and may_pad(self.scenario.model, variant.method)

    def selection(self, variant: Variant, pad: bool = False) -> tuple[Program, Any]:
        """The program of a method, and its shared inputs."""
        scenario = self.scenario
        root = stream(self.seed, scenario.name, *variant.label)
        method, common = variant.method.repeated(), stream(self.seed, scenario.name, "shared")
        shared = Task.of(
            method, scenario.layout, scenario.model, root, LEVEL, common, in_study=True
        )
        data = self._data(pad)
        one = data, _NUMBER, *[data] * method.needs_validation
        return self._program(variant.label, Select(scenario.model), shared, one, pad), shared

    def validation(self, pad: bool = False) -> Program:
        """The program that tries coefficients on fresh data."""
        model = self.scenario.model
        coef = np.zeros(model.intercepts + len(self.scenario.layout.columns))
        return self._program("validation", _Validate(model), None, (self._data(pad), coef), pad)

    def _spans(self, replicates: range) -> list[range]:
        """The replicates that are padded, then those that are not."""
        cut = max(0, self.shared - replicates.start)
        return [span for span in (replicates[:cut], replicates[cut:]) if span]

    def preparations(self, variants: list[Variant], replicates: range) -> list[Callable[[], None]]:
        """Steps that compile what `records` will need, slowest first, for threads to share."""

        def search(variant: Variant, first: int) -> None:
            self.selection(variant, self._pads(variant, first))[0].prepare()

        def validate(first: int) -> None:
            self.validation(first < self.shared).prepare()

        slow_first = sorted(variants, key=lambda variant: not variant.method.random)
        steps: list[Callable[[], None]] = [lambda: self.simulator.prepare()]
        for span in self._spans(replicates):
            steps += [partial(search, variant, span.start) for variant in slow_first]
            steps += [partial(validate, span.start)] * bool(self.scenario.prediction)
        return steps

    def draw(self, piece: range, purpose: str = "data") -> Data:
        """A chunk of data sets, of which the first ``len(piece)`` are those of `piece`."""
        scenario, numbers = self.scenario, np.array(piece, np.uint32)
        root = stream(self.seed, scenario.name, purpose)
        if scenario.null is None:
            return self._sample(root, numbers)
        source = self._sample(
            stream(self.seed, scenario.name, "covariates"), np.zeros(1, np.uint32)
        )
        shared = jax.tree.map(lambda values: values[0], to_host(source, 1)), root
        return self._program("null", _Nullify(scenario.null), shared, _NUMBER)(shared, numbers)

    def _sample(self, root: np.ndarray, numbers: np.ndarray) -> Data:
        data, complete = self.simulator((self.scenario.population, root), numbers)
        if not to_host(complete, len(numbers)).all():
            design: Any = self.scenario.design
            limit = getattr(design, "population", None) or design.max_draws
            raise StudyError(
                f"scenario {self.scenario.name!r}: {unfilled(f' from {limit:,} people')}"
            )
        return data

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
        model, pad = self.scenario.model, span.start < self.shared
        pads = [self._pads(variant, span.start) for variant in variants]
        programs = [self.selection(*pair) for pair in zip(variants, pads, strict=True)]
        validation = self.validation(pad) if self.scenario.prediction else None
        chunk = self._padded_chunk if pad else self.chunk

        def longer(data: Data, count: int) -> Data:
            return padded(to_host(data, count), self._rows, chunk) if pad else data

        for start in range(0, len(span), chunk):
            piece = span[start : start + chunk]
            numbers, count = np.array(piece, np.uint32), len(piece)
            data = self.draw(piece)
            forms = {False: data, True: longer(data, count)}
            fresh = validation and longer(self.draw(piece, "prediction"), count)
            tuned = any(variant.method.needs_validation for variant in variants)
            second = self.draw(piece, "validation") if tuned else None
            part = {}
            for variant, (program, shared), form in zip(variants, programs, pads, strict=True):
                if stop is not None and stop.is_set():
                    raise CancelledError
                one = forms[form], numbers, *[second] * variant.method.needs_validation
                found = program(shared, one, count)
                measures = {}
                if validation is not None:
                    measures = validation(None, (fresh, found.estimates.coef), count)
                found, measures = to_host((found, measures), count)
                part[variant.label] = records_of(found, measures, variant.method, model)
            yield part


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
    chunk = Engine(scenario, seed, Hardware.find(), 1).draw(range(number, number + 1))
    data = jax.tree.map(lambda values: np.array(values[0]), to_host(chunk, 1))
    frame = pd.DataFrame(data.x, columns=list(scenario.layout.columns))
    for role, values in data.roles().items():
        if name := ROLES[role].column:
            while name in frame:
                name += "_"
            frame[name] = values
    return frame
