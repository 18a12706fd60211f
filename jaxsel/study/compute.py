"""Simulate a range of a scenario's replicates, and apply methods to them."""

import threading
from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np
import pandas as pd
from jax import Array

from jaxsel.batch.executor import pieces, replicate_key, stream, to_host
from jaxsel.batch.hardware import Hardware
from jaxsel.batch.jobs import Select, Task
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
        self.chunk = hardware.chunk(8 * rows * (columns + len(Data._fields)), replicates)
        self._programs: dict[Any, Program] = {}

    @property
    def has_quota(self) -> bool:
        """Whether drawing a sample can fail."""
        return hasattr(self.scenario.design, "max_draws")

    @property
    def simulator(self) -> Program:
        """The program that draws the samples."""
        job = _Simulate(self.scenario.design, self.scenario.layout.columns)
        return self._program(job, job, (self.scenario.population, stream()), _NUMBER)

    def _program(self, name: Any, job: Any, shared: Any, one: Any) -> Program:
        """Found once, since a user's code may change its own state as it runs."""
        if (program := self._programs.get(name)) is None:
            program = Program.of(job, shared, one, self.hardware, self.chunk)
        return self._programs.setdefault(name, program)

    def release(self) -> None:
        """Let go of the programs."""
        self._programs = {}

    def selection(self, variant: Variant) -> tuple[Program, Any]:
        """The program of a method, and its shared inputs."""
        scenario = self.scenario
        root = stream(self.seed, scenario.name, *variant.label)
        shared = Task.of(
            variant.method.repeated(),
            scenario.layout,
            scenario.model,
            root,
            LEVEL,
            stream(self.seed, scenario.name, "shared"),
            in_study=True,
        )
        data = self.simulator.output()[0]
        one = data, _NUMBER, *[data] * variant.method.needs_validation
        return self._program(variant.label, Select(scenario.model), shared, one), shared

    def validation(self) -> Program:
        """The program that tries coefficients on fresh data."""
        model, data = self.scenario.model, self.simulator.output()[0]
        coef = np.zeros(model.intercepts + len(self.scenario.layout.columns))
        return self._program("validation", _Validate(model), None, (data, coef))

    def preparations(self, variants: list[Variant]) -> list[Callable[[], None]]:
        """Steps that compile what `records` will need, slowest first, for threads to share."""

        def prepare(variant: Variant) -> None:
            self.selection(variant)[0].prepare()

        slow_first = sorted(variants, key=lambda variant: not variant.method.random)
        steps: list[Any] = [
            lambda: self.simulator.prepare(),
            *(partial(prepare, v) for v in slow_first),
        ]
        return steps + [lambda: self.validation().prepare()] * bool(self.scenario.prediction)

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
        model, programs = self.scenario.model, [self.selection(variant) for variant in variants]
        parts: list[dict[Label, Records]] = []
        for piece in pieces(len(replicates), self.chunk, 1):
            piece = replicates[piece.start : piece.stop]
            data, numbers, count = self.draw(piece), np.array(piece, np.uint32), len(piece)
            fresh = self.draw(piece, "prediction") if self.scenario.prediction else None
            tuned = any(variant.method.needs_validation for variant in variants)
            second = self.draw(piece, "validation") if tuned else None
            parts.append({})
            for variant, (program, shared) in zip(variants, programs, strict=True):
                if stop is not None and stop.is_set():
                    raise CancelledError
                found = program(
                    shared, (data, numbers, *[second] * variant.method.needs_validation), count
                )
                measures = {}
                if fresh is not None:
                    measures = self.validation()(None, (fresh, found.estimates.coef), count)
                found, measures = to_host((found, measures), count)
                parts[-1][variant.label] = records_of(found, measures, variant.method, model)
        return join(parts)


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
