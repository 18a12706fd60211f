"""Apply methods to a range of a scenario's replicates."""

import itertools
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd

from jaxsel.batch.executor import stream, to_host
from jaxsel.batch.hardware import Hardware
from jaxsel.batch.padding import Room
from jaxsel.batch.program import Program
from jaxsel.batch.tasks import MAX_TOGETHER, Task, Tasks, unstacked
from jaxsel.models import Data
from jaxsel.models.data import ROLES
from jaxsel.pytrees import Values
from jaxsel.study.prediction import Validate
from jaxsel.study.records import LEVEL, Label, Records, join, records_of
from jaxsel.study.scenario import Scenario
from jaxsel.study.setups import Setup
from jaxsel.study.simulator import NUMBER, ROLES_DRAWN, Simulator
from jaxsel.study.variants import Variant


class Group(NamedTuple):
    """Methods that take the samples in one form, and that one call of a program applies."""

    setups: list[Setup]
    tasks: Tasks
    room: Room
    test_room: Room
    first: int  # a replicate that it serves


class Engine:
    """The programs of one scenario. Unless they are padded, data stay on the device."""

    def __init__(self, scenario: Scenario, seed: int, hardware: Hardware, replicates: int) -> None:
        self.scenario, self.seed, self.hardware = scenario, seed, hardware
        rows, columns, varying = (
            scenario.design.size,
            len(scenario.layout.columns),
            scenario.varying,
        )
        largest = max(rows, scenario.test.size if scenario.test else 0)
        # The first replicates are padded to a shape that other scenarios share.
        self._room, self.shared = Room.for_study(rows, columns, varying.rows, varying.columns)
        padded = max(largest, self._room.rows or 0), self._room.columns or columns
        self.chunk, self._padded_chunk = (
            hardware.chunk(8 * size * (width + ROLES_DRAWN), replicates)
            for size, width in ((largest, columns), padded)
        )
        self.release()

    @property
    def has_quota(self) -> bool:
        """Whether drawing a sample can fail."""
        return hasattr(self.scenario.design, "max_draws")

    def release(self) -> None:
        """Let go of the programs."""
        self._programs: dict[Any, Program] = {}
        self._groups: dict[Any, list[Group]] = {}
        in_parts = self.shared if self._room.rows else 0
        self.simulator = Simulator(self.scenario, self.seed, self.hardware, self.chunk, in_parts)

    def groups(self, variants: list[Variant], first: int = 0) -> list[Group]:
        """The calls that apply `variants` to the replicate numbered `first`, slowest first."""
        key = tuple(variant.label for variant in variants), first < self.shared
        if key not in self._groups:
            slow_first = sorted(variants, key=lambda variant: not variant.method.random)
            setups = [Setup.of(self.scenario, variant) for variant in slow_first]
            rooms = [self._rooms(setup, first) for setup in setups]
            tasks = [
                self._task(setup, room) for setup, (room, _) in zip(setups, rooms, strict=True)
            ]
            kinds = [(setup.form, room) for setup, room in zip(setups, rooms, strict=True)]
            self._groups[key] = [
                Group([setups[j] for j in g], Tasks.of([tasks[j] for j in g]), *rooms[g[0]], first)
                for g in Tasks.grouped(tasks, kinds)
            ]
        return self._groups[key]

    def _rooms(self, setup: Setup, first: int) -> tuple[Room, Room]:
        """The padding of a method's sample, and of its test sample."""
        room, method = self._room if first < self.shared else Room(), setup.variant.method
        own = room.allowed(setup.model, method)
        own = own if setup.plain and not method.needs_validation else Room()
        test = Room() if setup.splines else room.allowed(setup.model)
        own_size = self.scenario.test != self.scenario.design
        return own, test._replace(rows=None) if own_size else test

    def _task(self, setup: Setup, room: Room) -> Task:
        name, variant = self.scenario.name, setup.variant
        root, common = stream(self.seed, name, *variant.label), stream(self.seed, name, "shared")
        method, layout = variant.method.repeated(), room.layout(setup.layout)
        return Task.of(
            method, layout, setup.model, root, LEVEL, common, in_study=True, among_others=True
        )

    def _program(self, name: Any, group: Group, job: Any, shared: Any, one: Callable) -> Program:
        """Found once, since a user's code may change its own state as it runs."""
        key = name, group.setups[0].variant.label, group.first < self.shared
        if key not in self._programs:
            program = Program.of(job, shared, one(), self.hardware, self._chunk_at(group.first))
            self._programs.setdefault(key, program)
        return self._programs[key]

    def _chunk_at(self, first: int) -> int:
        return self._padded_chunk if first < self.shared else self.chunk

    def selection(self, group: Group) -> Program:
        """The program of some methods."""
        setup, design = group.setups[0], self.scenario.design

        def one() -> tuple:
            data = self.simulator.shapes(group.first, design, len(setup.layout.columns))
            data = group.room.alone(data)
            return data, NUMBER, *[data] * setup.variant.method.needs_validation

        return self._program("select", group, setup.job(), group.tasks, one)

    def validation(self, group: Group) -> Program:
        """The program that tries their coefficients on the test sample."""
        setup, design = group.setups[0], self.scenario.test or self.scenario.design

        def one() -> tuple:
            data = self.simulator.shapes(group.first, design, len(setup.layout.columns))
            data = group.test_room.alone(data)
            return data, data.y, np.zeros((MAX_TOGETHER, setup.model.intercepts + data.x.shape[1]))

        job = Validate.of(self.scenario, setup.model)
        return self._program("validate", group, job, group.tasks.number, one)

    def _spans(self, replicates: range) -> list[range]:
        """The replicates that are padded, then those that are not."""
        cut = max(0, self.shared - replicates.start)
        return [span for span in (replicates[:cut], replicates[cut:]) if span]

    def preparations(self, variants: list[Variant], replicates: range) -> list[Callable[[], None]]:
        """Steps that compile what `records` will need, slowest first, for threads to share."""

        def prepare(find: Callable[..., Program], argument: Any) -> None:
            find(argument).prepare()

        steps: list[Callable[[], None]] = []
        for span in self._spans(replicates):
            groups = self.groups(variants, span.start)
            steps += [partial(prepare, self.simulator.program, span.start)]
            steps += [partial(prepare, self.selection, group) for group in groups]
            if self.scenario.test is not None:
                steps += [partial(prepare, self.validation, group) for group in groups]
        return steps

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
        scenario, chunk = self.scenario, self._chunk_at(span.start)
        score = scenario.measures.scorer(scenario.population.outcome)
        for start in range(0, len(span), chunk):
            samples, part = _Samples(self, span[start : start + chunk], chunk), {}
            for group in self.groups(variants, span.start):
                if stop is not None and stop.is_set():
                    raise CancelledError
                for setup, found, measures in self._apply(group, samples):
                    method = setup.variant.method
                    records = setup.restated(records_of(found, measures, method, setup.model))
                    part[setup.variant.label] = records | samples.scores(records, score)
            yield {variant.label: part[variant.label] for variant in variants}

    def _apply(self, group: Group, samples: "_Samples") -> Iterator[tuple]:
        """For each method, its setup, its selections and their measures of prediction."""
        first, count, measures = group.setups[0], samples.count, {}
        second = (
            [samples.data("validation", first)] if first.variant.method.needs_validation else []
        )
        batch = samples.data("data", first, group.room), samples.numbers, *second
        found = to_host(self.selection(group)(group.tasks, batch, count), count)
        if self.scenario.test is not None:
            room, intercepts = group.test_room, first.model.intercepts
            coef = found.estimates.coef[..., : intercepts + len(first.layout.columns)]
            test = samples.data("prediction", first, room), samples.predictor(room)
            batch = *test, room.wider(coef, intercepts)
            measures = to_host(self.validation(group)(group.tasks.number, batch, count), count)
        each = unstacked((found, measures), len(group.setups))
        for setup, (own, measured) in zip(group.setups, each, strict=True):
            yield setup, group.room.cropped(own, setup.layout), measured


class _Samples:
    """The samples of one chunk of replicates, each drawn and put in a form only when asked for."""

    def __init__(self, engine: Engine, piece: range, chunk: int) -> None:
        self.numbers, self.count = np.array(piece, np.uint32), len(piece)
        self._scenario = engine.scenario
        drawn = self._drawn = cache(partial(engine.simulator.draw, piece))
        host = self._host = cache(lambda purpose: to_host(drawn(purpose), len(piece)))
        self._padded = cache(lambda purpose, room: room.batch(host(purpose).data, chunk))

    def data(self, purpose: str, setup: Setup, room: Room | None = None) -> Data:
        """As a method takes them."""
        if setup.incomplete and purpose == "data":
            return self._drawn(purpose).data._replace(x=self._drawn(purpose).observed)
        if setup.splines:
            return setup.expanded(self._host(purpose).data, knots_from=self._host("data").data)
        return self._padded(purpose, room) if room and any(room) else self._drawn(purpose).data

    def predictor(self, room: Room) -> Values:
        """The true one, in the test sample."""
        if room.rows is None:
            return self._drawn("prediction").predictor
        values = self._host("prediction").predictor
        return np.pad(values, ((0, 0), (0, room.rows - values.shape[1])))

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
    drawn = Engine(scenario, seed, Hardware.find(), 1).simulator.draw(range(number, number + 1))
    chunk = drawn.data if drawn.observed is None else drawn.data._replace(x=drawn.observed)
    data = jax.tree.map(lambda values: np.array(values[0]), to_host(chunk, 1))
    frame = pd.DataFrame(data.x, columns=list(scenario.layout.columns))
    for role, values in data.roles().items():
        if name := ROLES[role].column:
            while name in frame:
                name += "_"
            frame[name] = values
    return frame
