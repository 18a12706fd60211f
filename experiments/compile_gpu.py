"""Compile jaxsel's programs for an NVIDIA H100, on a machine that need not have one.

It needs the cuda12 or cuda13 extra. Nothing is run on a card, so it shows only that each program
compiles and can be cached, and how much memory it needs. With ``--lower`` it needs no extra, and
stops before the compiler.
"""

import argparse
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import MISSING, fields
from pathlib import Path
from unittest import mock

import jax
import pandas as pd
from jax.experimental import topologies

import jaxsel
from jaxsel.batch.hardware import Hardware
from jaxsel.batch.program import Program
from jaxsel.models.families import FAMILIES
from jaxsel.selection import METHODS
from jaxsel.study.compute import Engine

REPLICATES = 1024
_MEMORY = 80 * 2**30
_JAX_SHARE = 0.75  # of a card's memory, by default
#: The 80 GB SXM model, in the fields of XLA's GpuDeviceInfoProto.
_H100 = {
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "device_memory_size": _MEMORY,
    "memory_bandwidth": 3_350 * 10**9,
    "l2_cache_size": 50 * 2**20,
    "threads_per_warp": 32,
    "threads_per_block_limit": 2**10,
    "threads_per_core_limit": 2**11,
    "registers_per_block_limit": 2**16,
    "registers_per_core_limit": 2**16,
    "shared_memory_per_block": 48 * 2**10,
    "shared_memory_per_block_optin": 227 * 2**10,
    "shared_memory_per_core": 228 * 2**10,
    **{f"block_dim_limit_{a}": n - 1 for a, n in zip("xyz", (2**31, 2**16, 2**16), strict=True)},
    "cuda_compute_capability": "{ major: 9 }",
}

Named = Iterator[tuple[str, Program]]


class Card(Hardware):
    """Devices that are used as an H100 is, whatever they are."""

    in_turn = False

    def memory(self) -> int:
        return int(_JAX_SHARE * _MEMORY)


def h100() -> Card:
    """A card that JAX can compile for, but not run on."""
    jax.devices()  # finds the CUDA plugin
    about = " ".join(f"{name}: {value}" for name, value in _H100.items())
    text = f'platform_name: "CUDA" gpu_device_info {{ {about} }} dnn_version_info {{ major: 9 }}'
    found = topologies.get_topology_desc(platform="cuda", topology="1x1x1", target_config=text)
    return Card(tuple(found.devices), 1)


def family_study(name: str) -> jaxsel.Study:
    """Every method, on 1,000 rows and 12 columns with a family's own outcome."""
    family = FAMILIES[name]
    matched = {"design": "matched", "sets": 250, "cases": 2, "controls": 2, "match": {"x12": 1}}
    scenario = {
        "name": name,
        "covariates": {"x": {"count": 12}},
        "effects": {"x1": 0.5},
        "outcome": {"distribution": family.distribution.name} if family.distribution else {},
        "sample": matched if "strata" in family.needs else {"size": 1000},
        "analysis": {"family": name},
        "prediction": True,
    }
    tables = [
        {"method": method}
        | {field.name: ["x1"] for field in fields(METHODS[method]) if field.default is MISSING}
        for method in METHODS
    ]
    return jaxsel.Study(name=name, scenarios=[scenario], methods=tables)


def of_study(study: jaxsel.Study, card: Card) -> Named:
    """The programs that running `study` needs."""
    for scenario in study.scenarios:
        engine = Engine(scenario, study.seed, card, REPLICATES)
        title = " ".join(dict.fromkeys([study.name, scenario.base, scenario.model.family.name]))
        yield f"{title}: simulate", engine.simulator.program()
        for group in engine.groups(study.methods(scenario)):
            names = dict.fromkeys(sorted(setup.variant.name for setup in group.setups))
            yield f"{title}: {', '.join(names)}", engine.selection(group)
            if scenario.test:
                yield f"{title}: validate", engine.validation(group)


def of_call(title: str, call: Callable[[], object], card: Card) -> Named:
    """The programs that a call uses on the CPU, for the card."""
    with mock.patch.object(Program, "of", wraps=Program.of) as made:
        call()
    for job, shared, one, _, chunk in (made_with.args for made_with in made.call_args_list):
        name = getattr(job, "__name__", type(job).__name__).strip("_")
        yield f"{title}: {name}", Program.of(job, shared, one, card, min(chunk, REPLICATES))


def programs(card: Card, only: str = "") -> Named:
    """Each distinct program of the groups that `only` matches: families, studies and analyses."""
    example = {"frame": jaxsel.example_path(), "family": "cox", "outcome": "stroke"}
    example |= {"time": "years", "device": "cpu"}
    few = {"methods": [jaxsel.Backward()], "replicates": 2, **example}
    cohort = pd.read_csv(example["frame"])
    gaps = cohort.assign(age=cohort["age"].where(cohort.index % 5 > 0))
    cohort = cohort.assign(
        start=cohort["years"] / 2, site=cohort.index // 4, w=1 + cohort.index % 3
    )
    roles = {"entry": "start", "cluster": "site", "sampling_weights": "w"}
    calls = {
        "select": lambda: jaxsel.select(method=jaxsel.SSVS(), **example),
        "firth": lambda: jaxsel.fit(firth=True, **example),
        "robust": lambda: jaxsel.fit(robust=True, **example),
        "designs": lambda: jaxsel.select(**example | {"frame": cohort} | roles),
        "imputation": lambda: jaxsel.select(imputations=2, **example | {"frame": gaps}),
        "stability": lambda: jaxsel.stability(resamples=2, **example),
        "calibrate": lambda: jaxsel.calibrate(**few),
        "compare": lambda: jaxsel.compare(**few),
    }
    groups = {name: lambda n=name: of_study(family_study(n), card) for name in FAMILIES}
    for name in ("swartz2008", "dunkler2014"):
        groups[name] = lambda n=name: of_study(jaxsel.Study.load(n), card)
    groups |= {name: lambda n=name: of_call(n, calls[n], card) for name in calls}
    seen = set()
    for name, group in groups.items():
        for title, program in group() if re.search(only, name) else ():
            if program not in seen:
                seen.add(program)
                yield title, program


def lower(only: str = "") -> list[str]:
    """Lower the programs for CUDA, and give their names."""
    titles = []
    for title, program in programs(Card(tuple(jax.devices("cpu")[:1]), 1), only):
        program.lower(REPLICATES, "cuda")
        titles.append(title)
    return titles


def main() -> None:
    """Print a line for each program. Any that fails ends the run."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression for the groups' names")
    parser.add_argument("--lower", action="store_true", help="stop before the compiler")
    options = parser.parse_args()
    jax.config.update("jax_platforms", "cpu")
    if options.lower:
        print(*lower(options.only), sep="\n")
        return
    with tempfile.TemporaryDirectory() as cache:
        os.environ["JAXSEL_CACHE_DIR"] = cache
        print(f"{'program':52}{'chunk':>6}{'MB':>9}{'MB each':>9}")
        for title, program in programs(h100(), options.only):
            before = set(Path(cache).glob("*/*"))
            size = program.memory() / 1e6
            if before == set(Path(cache).glob("*/*")):
                raise SystemExit(f"{title} was not cached.")
            print(
                f"{title[:51]:52}{program.chunk:6}{size:9.1f}{size / program.chunk:9.3f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
