"""The share of a GPU's lane-steps that do useful work, counted on a CPU.

A lane-step is one replicate's place in a fit of a search, or in a step of SSVS. The replicates are
run one after another, which wastes none, and then side by side as a GPU would.
"""

import argparse
from collections import Counter
from collections.abc import Callable
from typing import Any
from unittest import mock

import jax
import jax.numpy as jnp

import jaxsel
from experiments.compile_gpu import Card
from jaxsel.batch import program
from jaxsel.batch.hardware import Hardware
from jaxsel.selection import driver
from jaxsel.selection.ssvs.transition import Transition
from jaxsel.study.compute import Engine


def counted(function: Callable, name: str, counts: Counter) -> Callable:
    """`function`, which adds the lanes that it is run in to `counts`."""

    def note(value: jax.Array, lanes: int = 1) -> jax.Array:
        def add(_: Any) -> bool:
            counts[name] += lanes
            return False

        # The result is used, and depends on the step, so the call is neither dropped nor moved.
        return jax.pure_callback(add, jax.ShapeDtypeStruct((), bool), (value > 0).any())

    tick = jax.custom_batching.custom_vmap(lambda value: note(value))
    tick.def_vmap(lambda lanes, _, value: (note(value, lanes), False))

    def wrapped(*arguments: Any) -> Any:
        leaves, structure = jax.tree.flatten(function(*arguments))
        first = jnp.where(tick(leaves[1]), jnp.zeros_like(leaves[0]), leaves[0])
        return structure.unflatten([first, *leaves[1:]])

    return wrapped


def lane_steps(study: jaxsel.Study, hardware: Hardware, replicates: int) -> Counter:
    """By the kind of step."""
    counts: Counter = Counter()
    jaxsel.keep_programs(False)
    program._cached.cache_clear()
    with (
        mock.patch.object(driver, "fit_columns", counted(driver.fit_columns, "search", counts)),
        mock.patch.object(Transition, "step", counted(Transition.step, "SSVS", counts)),
    ):
        for scenario in study.tuned:
            engine = Engine(scenario, study.seed, hardware, replicates)
            engine.records(study.methods(scenario), range(replicates))
    program._cached.cache_clear()
    return counts


def main() -> None:
    """Print a line for each study and kind of step."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=["dunkler2014", "swartz2008"])
    parser.add_argument("--replicates", type=int, help="default: the study's own")
    options, cpu = parser.parse_args(), tuple(jax.devices("cpu")[:1])
    for study in map(jaxsel.Study.load, options.studies):
        replicates = options.replicates or study.replicates
        useful, taken = (lane_steps(study, kind(cpu, 1), replicates) for kind in (Hardware, Card))
        for name in useful:
            share = useful[name] / taken[name]
            print(
                f"{study.name}, {name}: {useful[name]:,} of {taken[name]:,}, {share:.0%}",
                flush=True,
            )


if __name__ == "__main__":
    main()
