"""The commands that apply a saved model to a file."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

import jaxsel
from jaxsel.cli.data import FileOptions, with_options
from jaxsel.cli.options import grouped, split
from jaxsel.cli.outputs import OutputOptions
from jaxsel.errors import require
from jaxsel.files import check_outputs, to_csv, write_atomically
from jaxsel.options import HardwareOptions, ReadingOptions, RoleOptions


@dataclass
class Saved:
    """A saved model."""

    model: Annotated[Path, typer.Argument(help="A file that fit or select wrote with --save.")]


@dataclass
@with_options({ReadingOptions: "Reading the file"})
class NewRows(FileOptions):
    """A file of rows to predict for."""


@dataclass
@with_options(
    {RoleOptions: "Columns", ReadingOptions: "Reading the file", HardwareOptions: "Options"}
)
class NewSample(FileOptions):
    """A file of rows with their outcomes."""


@grouped
def predict(
    saved: Saved,
    data: NewRows,
    time: Annotated[
        list[str] | None, typer.Option(help="Cox: the risk by these times, or by this column's.")
    ] = None,
    start: Annotated[
        str | None, typer.Option(help="Cox: given no event by this time, or by this column's.")
    ] = None,
    linear: Annotated[bool, typer.Option("--linear", help="Give the linear predictor.")] = False,
    keep: Annotated[
        list[str] | None, typer.Option(help="Columns to copy beside it, such as an ID.")
    ] = None,
    csv: Annotated[
        Path | None, typer.Option(help="Write to this file, and not the screen.")
    ] = None,
) -> None:
    """Give each row's probability, mean, rate or risk under a saved model, as CSV."""
    import pandas as pd

    from jaxsel.report.text import printable

    check_outputs([csv], [saved.model, data.file])
    model, (table, _) = jaxsel.load_model(saved.model), data.read()
    times = [_time(text) for text in split(time, data.columns)]
    found = pd.DataFrame(
        model.predict(
            table,
            time=times if len(times) > 1 else next(iter(times), None),
            start=start and _time(start),
            linear=linear,
        )
    )
    names = [table.name(name) for name in split(keep, data.columns)]
    for name in set(names) & set(found):
        require(False, f"--keep cannot copy {name!r}, which is the name of the prediction.")
    kept = {name: table.written(name) if table.written else table.frame[name] for name in names}
    shown = pd.DataFrame(kept, found.index).join(found)
    content = to_csv(shown.rename_axis(None if names else table.unit))
    if csv:
        write_atomically(csv, content)
    else:
        print("\n".join(map(printable, content.decode("utf-8-sig").split("\n"))), end="")
    if gaps := int(found.isna().any(axis=1).sum()):
        print(f"{gaps} of {len(found)} rows lack a value, and have no prediction.", file=sys.stderr)


@grouped
def validate(
    saved: Saved,
    data: NewSample,
    output: OutputOptions,
    horizon: Annotated[
        float | None, typer.Option(help="Cox: the time by which risks are judged.")
    ] = None,
    groups: Annotated[int, typer.Option(help="The most points in the calibration plot.")] = 10,
    resamples: Annotated[int, typer.Option(help="For the intervals. 0 gives none.")] = 200,
    level: Annotated[float, typer.Option(help="Of the intervals.")] = 0.95,
    seed: Annotated[int, typer.Option(help="For the resamples.")] = 0,
) -> None:
    """How well does a saved model predict the outcomes in another file?"""
    check_outputs([output.report, output.csv], [saved.model, data.file])
    model, (table, options) = jaxsel.load_model(saved.model), data.read()
    options |= {"horizon": horizon, "groups": groups, "resamples": resamples, "level": level}
    output.show(model.validate(table, seed=seed, **options))


def _time(text: str) -> Any:
    """A number, or else the name of a column."""
    try:
        return float(text)
    except ValueError:
        return text


COMMANDS = (predict, validate)
