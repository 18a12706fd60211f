"""A study: scenarios crossed with methods, from a TOML file or from Python."""

import tomllib
from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from importlib import resources
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jaxsel.errors import StudyError, require, require_known, unknown
from jaxsel.files import resolved
from jaxsel.study import grids
from jaxsel.study.estimands import named_models, with_values
from jaxsel.study.fingerprint import OBJECT, uses
from jaxsel.study.ledger import Code, same
from jaxsel.study.outlines import outline
from jaxsel.study.records import Label, Outline
from jaxsel.study.scenario import Scenario, build_scenario
from jaxsel.study.schema import StudyKeys, parse, place
from jaxsel.study.setups import Setup
from jaxsel.study.store import Store
from jaxsel.study.variants import Variant, as_table, build_variants

if TYPE_CHECKING:
    import pandas as pd

MAX_SCENARIOS = 2_000
MAX_METHODS = 200
_BYTES_PER_CELL, _BYTES_PER_PAIR = 100_000, 2_000  # of tables, for a scenario of twenty terms
_BUILT_IN = resources.files("jaxsel.study") / "builtin"


def built_in() -> list[str]:
    """The names of the studies that come with jaxsel."""
    return sorted(entry.name.removesuffix(".toml") for entry in _BUILT_IN.iterdir())


class Study:
    """A checked study. The keyword arguments are the keys of a study file.

    In Python, a method may also be a `Method`, a family a `Family`, a covariate a frozen SciPy
    distribution or a JAX function of the covariates before it, `data.file` a DataFrame, and an
    outcome's `distribution` a function ``(key, predictor) -> (y, time or None)``. `measures` maps
    names to functions that take a `Replicate` and give a number.

    Raises
    ------
    StudyError
        For any mistake, with its place.
    """

    def __init__(self, **spec: Any) -> None:
        self.spec = spec
        keys: StudyKeys = parse(StudyKeys, spec)
        self.name, self.title, self.note = keys.name, keys.title, keys.note
        self.replicates, self.seed, self.benchmark = keys.replicates, keys.seed, keys.benchmark
        tables = _inherit(keys.defaults, keys.scenarios)
        for table in tables.values() if keys.measures else ():
            own = table.get("measures", {})
            table["measures"] = keys.measures | (
                own if isinstance(own, dict) else dict.fromkeys(own)
            )
        _check_size(tables, keys.methods)

        self.scenarios: list[Scenario] = []
        self.source: str | None = None
        #: The files that it was read from.
        self.inputs: list[object] = []
        self._tables: dict[str, Mapping[str, Any]] = {}
        for where, table in tables.items():
            with place(where):
                points, reached = list(grids.expand(table)), grids.reached(table)
            for parameters, point in points:
                with place(f"{where} at {grids.describe(parameters)}" if parameters else where):
                    self.scenarios.append(build_scenario(point, parameters, reached))
                self._tables[self.scenarios[-1].name] = {**point, "data": None}
                if isinstance(data := point.get("data"), Mapping):
                    self.inputs.append(data.get("file"))
                elif data is not None:
                    self.inputs.append(data.settings["data"])
        _refuse_repeats("scenario", [scenario.name for scenario in self.scenarios])

        self._variants: dict[str, list[Variant]] = {s.name: [] for s in self.scenarios}
        for number, entry in enumerate(keys.methods, 1):
            with place(f"method {number}"):
                for variant in build_variants(entry):
                    self._assign(variant)
        for scenario in self.scenarios:
            with place(f"scenario {scenario.name!r}"):
                self._check_methods(scenario)

    @classmethod
    def load(cls, source: "Study | str | PathLike") -> "Study":
        """A built-in study by its name, a study file, or the study in a folder of results."""
        if isinstance(source, Study):
            return source
        if source not in built_in() and Path(source).expanduser().is_dir():
            run = Store(source).manifest()
            with place(str(source)):
                require(
                    OBJECT not in str(run.study),
                    "This study was made in Python: use it from there.",
                )
                study = cls(**run.study | {"seed": run.seed, "replicates": run.replicates})
                for stored, now in zip(run.scenarios, study.outlines(), strict=True):
                    require(
                        same(stored, now),
                        f"The scenario {now.name!r} is no longer the one that was run: its data "
                        "file has changed. Restore the file, or run the study again elsewhere.",
                    )
                return study
        files: list[str] = []
        with place(str(source)):
            study = cls(**_read(source, Path(), files))
        study.source = None if source in built_in() else files[0]
        study.inputs += files
        return study

    def methods(self, scenario: Scenario) -> list[Variant]:
        """The methods that are applied to `scenario`."""
        return self._variants[scenario.name]

    def outlines(self) -> list[Outline]:
        """What the tables and the store need to know about each scenario."""
        return [outline(scenario, self.methods(scenario)) for scenario in self.tuned]

    def code(self, scenario: str) -> Code:
        """What the Python objects of a scenario and of its methods use at present."""
        parts: dict[Label | None, Any] = {v.label: v.definition for v in self._variants[scenario]}
        parts[None] = self._tables[scenario]
        return {label: found for label, part in parts.items() if (found := uses(part))}

    @cached_property
    def tuned(self) -> list[Scenario]:
        """The scenarios, with their targets met and their estimands found."""
        scenarios = self.scenarios
        if any(scenario.targets for scenario in scenarios):
            from jaxsel.study.targets import tune

            scenarios = tune(scenarios)
        return [with_values(scenario, self.methods(scenario)) for scenario in scenarios]

    def replicate(
        self, scenario: str | int, number: int, seed: int | None = None
    ) -> "pd.DataFrame":
        """Draw one replicate again, by itself: its design columns, ``y``, ``time`` and ``stratum``.

        `scenario` is a name or a position. Replicates count from 0.
        """
        from jaxsel.models.terms import positions
        from jaxsel.study.compute import regenerate

        (index,) = positions([scenario], [s.name for s in self.scenarios], "scenario")
        require(0 <= number < 2**32, f"Replicates count from 0, so there is no {number}.")
        return regenerate(self.tuned[index], number, self.seed if seed is None else seed)

    def __repr__(self) -> str:
        return f"Study({self.name!r}, {len(self.scenarios)} scenarios)"

    def _assign(self, variant: Variant) -> None:
        bases = dict.fromkeys(scenario.base for scenario in self.scenarios)
        for name in variant.scenarios or ():
            require_known("scenario", name, bases)
        for scenario in self.scenarios:
            if variant.scenarios is None or scenario.base in variant.scenarios:
                shared = sorted(set(variant.parameters) & set(scenario.parameters))
                require(not shared, f"The scenarios' grid has an axis {shared} too.")
                with place(f"in scenario {scenario.name!r}"):
                    Setup.of(scenario, variant).check()
                self._variants[scenario.name].append(variant)

    def _check_methods(self, scenario: Scenario) -> None:
        variants = self.methods(scenario)
        require(variants, "No method applies to it.")
        _refuse_repeats("method", [" ".join(variant.label) for variant in variants])
        named_models(scenario, variants)
        if self.benchmark is not None:
            names = [variant.name for variant in variants]
            require_known("benchmark method", self.benchmark, names)
            require(names.count(self.benchmark) == 1, "The benchmark must have only one setting.")


def _read(source: str | PathLike, folder: Path, chain: list[str]) -> dict[str, Any]:
    """The tables of a study file, over those of the study that it `extends`.

    The files that are read are added to `chain`.
    """
    named = resolved(folder / Path(source).expanduser())
    path: Any = _BUILT_IN / f"{source}.toml" if source in built_in() else named
    if not path.is_file():
        raise StudyError(
            f"There is no such file. {unknown('built-in study', str(source), built_in())}"
        )
    require(str(path) not in chain, "The study extends itself.")
    chain.append(str(path))
    try:
        spec = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeError, OSError) as error:
        raise StudyError(f"This cannot be read as TOML in UTF-8: {error}") from error
    folder = Path(str(path)).parent
    spec = {"name": Path(str(path)).stem} | _anchor(spec, folder)
    if (parent := spec.pop("extends", None)) is None:
        return spec
    with place(f"extends {parent!r}"):
        return grids.merge(_read(str(parent), folder, chain), spec)


def _anchor(value: Any, folder: Path, key: str = "") -> Any:
    """Make each `data.file` relative to the study file, not to where the command is run."""
    if isinstance(value, list):
        return [_anchor(item, folder) for item in value]
    if not isinstance(value, dict):
        return value
    if key == "data" and isinstance(value.get("file"), str):
        return value | {"file": str(folder / Path(value["file"]).expanduser())}
    return {name: _anchor(item, folder, name) for name, item in value.items()}


def _inherit(defaults: Mapping[str, Any], scenarios: list[dict]) -> dict[str, dict]:
    """Each scenario's whole table, by place: over the defaults, or the scenario it is `like`."""
    whole: dict[str, dict] = {}
    tables = {}
    for number, table in enumerate(scenarios, 1):
        name, like = table.get("name"), table.get("like")
        where = f"scenario {number}" + (f" ({name})" if name else "")
        with place(where):
            require(isinstance(name, str), "It needs a `name`.")
            require(like is None or str(like) in whole, unknown("earlier scenario", like, whole))
        base = defaults if like is None else whole[like] | {"title": ""}
        own = {key: value for key, value in table.items() if key != "like"}
        whole[str(name)] = tables[where] = grids.merge(base, own)
    return tables


def _check_size(scenarios: dict[str, dict], methods: list) -> None:
    counts = [0, 0]
    by_place: list[Mapping] = [
        scenarios,
        {f"method {j}": as_table(entry) for j, entry in enumerate(methods, 1)},
    ]
    for kind, tables in enumerate(by_place):
        for where, table in tables.items():
            with place(where):
                counts[kind] += grids.size(table)
    memory = counts[0] * counts[1] * (_BYTES_PER_CELL + counts[1] * _BYTES_PER_PAIR)
    if counts[0] > MAX_SCENARIOS or counts[1] > MAX_METHODS or memory > 4e9:
        raise StudyError(
            f"The grids make {counts[0]:,} scenarios and {counts[1]:,} methods, whose tables would "
            f"need about {memory / 1e9:,.1f} GB of memory. The limits are {MAX_SCENARIOS:,} "
            f"scenarios, {MAX_METHODS} methods and 4 GB. Split the study."
        )


def _refuse_repeats(kind: str, names: list[str]) -> None:
    twice = [name for name, count in Counter(names).items() if count > 1]
    require(
        not twice, f"More than one {kind} is called {twice[:1]}. Give each its own name or setting."
    )
