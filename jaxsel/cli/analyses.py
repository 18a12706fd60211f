"""The commands that analyse a user's file."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import jaxsel
from jaxsel.cli.data import DataOptions
from jaxsel.cli.methods import MethodOptions
from jaxsel.cli.options import grouped, number, panel, split
from jaxsel.cli.outputs import OutputOptions
from jaxsel.errors import require
from jaxsel.files import check_outputs

if TYPE_CHECKING:
    from jaxsel.selection import Method

Level = Annotated[float, typer.Option(help="Of the intervals.")]
Seed = Annotated[int, typer.Option(help="For all random draws.")]
Replicates = Annotated[int, typer.Option(help="The number of simulated data sets.")]
Per = Annotated[
    list[str] | None, panel("Output")("The units for which effects are stated, as age=10.")
]
Save = Annotated[Path | None, panel("Output")("Write the model as JSON, for predict and validate.")]


def _read(
    data: DataOptions, output: OutputOptions, folder: Path | None = None, save: Path | None = None
) -> tuple[Any, dict[str, Any]]:
    output.check(data.file, folder)
    check_outputs([output.report, output.csv, save], [data.file])
    return data.read()


def _units(per: list[str] | None) -> dict[str, float]:
    pairs = [item.rpartition("=") for item in split(per)]
    require(all(name for name, _, _ in pairs), "Write --per as VARIABLE=UNITS, such as age=10.")
    return {name: number("per", unit) for name, _, unit in pairs}


def _show(result: "jaxsel.Result", output: OutputOptions, save: Path | None) -> None:
    output.show(result)
    if save:
        result.save(save)


def _one(methods: list["Method"]) -> "Method | None":
    require(len(methods) <= 1, "This command takes only one --method.")
    return methods[0] if methods else None


@grouped
def fit(
    data: DataOptions,
    output: OutputOptions,
    level: Level = 0.95,
    per: Per = None,
    save: Save = None,
) -> None:
    """Fit the full model to a file."""
    table, options = _read(data, output, save=save)
    _show(jaxsel.fit(table, level=level, per=_units(per), **options), output, save)


@grouped
def select(
    data: DataOptions,
    settings: MethodOptions,
    output: OutputOptions,
    level: Level = 0.95,
    seed: Seed = 0,
    per: Per = None,
    save: Save = None,
) -> None:
    """Select a model for a file. The default method is backward elimination."""
    table, options = _read(data, output, save=save)
    options["per"] = _units(per)
    methods, _ = settings.build(data.columns, level)
    result = jaxsel.select(table, method=_one(methods), level=level, seed=seed, **options)
    _show(result, output, save)


@grouped
def stability(
    data: DataOptions,
    settings: MethodOptions,
    output: OutputOptions,
    resamples: Annotated[int, typer.Option(help="The number of resamples.")] = 1000,
    scheme: Annotated[
        str, typer.Option(help="bootstrap, m_of_n, subsample or wallisch.")
    ] = "bootstrap",
    fraction: Annotated[
        float | None, typer.Option(help="The size of resamples that are not bootstraps: 0.5.")
    ] = None,
    pair_test_level: Annotated[float, typer.Option(help="For flagging pairs of terms.")] = 0.01,
    level: Level = 0.95,
    seed: Seed = 0,
    per: Per = None,
) -> None:
    """Repeat a selection in resamples. Several --alpha or --tau make a grid; the first lead."""
    table, options = _read(data, output)
    methods, axes = settings.build(data.columns, level, ("alpha", "tau"))
    options |= {
        "resamples": resamples,
        "scheme": scheme,
        "fraction": fraction,
        "seed": seed,
        "per": _units(per),
        **axes,
    }
    result = jaxsel.stability(
        table, method=_one(methods), pair_test_level=pair_test_level, level=level, **options
    )
    output.show(result)


@grouped
def calibrate(
    data: DataOptions,
    settings: MethodOptions,
    output: OutputOptions,
    replicates: Replicates = 500,
    scheme: Annotated[str, typer.Option(help="permutation or coin_flip.")] = "permutation",
    seed: Seed = 0,
) -> None:
    """False-positive rates on the file's covariates, for several --method and --w."""
    table, options = _read(data, output)
    methods, axes = settings.build(data.columns, grids=("w",))
    options |= {"replicates": replicates, "scheme": scheme, "seed": seed, **axes}
    output.show(jaxsel.calibrate(table, methods=methods or None, **options))


@grouped
def compare(
    data: DataOptions,
    settings: MethodOptions,
    output: OutputOptions,
    true_terms: Annotated[
        list[str] | None,
        typer.Option(help="The true model. Default: a sparse one and a dense one."),
    ] = None,
    size: Annotated[
        int | None, typer.Option(help="Rows in a replicate. Default: as the file.")
    ] = None,
    replicates: Replicates = 500,
    seed: Seed = 0,
    out: Annotated[Path | None, typer.Option(help="A folder for all results.")] = None,
) -> None:
    """Which method can I trust on data like mine? Simulates from a model fitted to the file."""
    table, options = _read(data, output, out)
    methods, _ = settings.build(data.columns)
    options |= {"size": size, "replicates": replicates, "seed": seed, "out": out}
    truth = split(true_terms, data.columns) if true_terms else None
    result = jaxsel.compare(table, methods=methods or None, true_terms=truth, **options)
    output.show(result, "summary")


COMMANDS = (fit, select, stability, calibrate, compare)
