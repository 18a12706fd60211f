"""The commands that write, run and report studies."""

import re
from importlib import resources
from pathlib import Path
from typing import Annotated, Any

import typer

import jaxsel
from jaxsel.cli.options import Device, Workers, grouped, split
from jaxsel.cli.reports import Reports
from jaxsel.errors import require
from jaxsel.files import check_outputs, resolved, to_csv, write_atomically

Seed = Annotated[int | None, typer.Option(help="Default: the study's own.")]


def _check_new(path: Path) -> None:
    require(not resolved(path).exists(), f"{path} exists already. Choose another name.")
    check_outputs([path])


@grouped
def run(
    study: Annotated[
        str,
        typer.Argument(
            help="A study file, or swartz2008, swartz2008-intercept, dunkler2014, "
            "hastie2020 or wallisch2021."
        ),
    ],
    replicates: Annotated[int | None, typer.Option(help="Default: the study's own.")] = None,
    seed: Seed = None,
    out: Annotated[
        Path | None, typer.Option(help="The folder for results. Default: under results/.")
    ] = None,
    device: Device = None,
    workers: Workers = None,
    chunk_size: Annotated[int | None, typer.Option(help="Replicates in one call.")] = None,
    scheduler: Annotated[str | None, typer.Option(help="The address of a Dask scheduler.")] = None,
) -> None:
    """Run a study, print its tables and write them. Running it again resumes."""
    loaded = jaxsel.Study.load(study)
    if out is None:
        name = re.sub(r"[^\w-]+", "-", loaded.name)
        out = Path("results", name if seed in (None, loaded.seed) else f"{name}-seed{seed}")
    hardware: dict[str, Any] = {
        "device": device,
        "workers": workers,
        "chunk_size": chunk_size,
        "scheduler": scheduler,
    }
    print(jaxsel.run(loaded, replicates, seed, out, **hardware))
    print(f"\nThe tables are in {out}. For figures: jaxsel report {out}")


def new(
    file: Annotated[Path, typer.Argument(help="The file to write.")] = Path("study.toml"),
) -> None:
    """Write a commented study file to start from."""
    _check_new(file)
    write_atomically(file, (resources.files("jaxsel.study") / "template.toml").read_bytes())
    print(f"Wrote {file}. Edit it, then: jaxsel run {file}")


def report(
    folder: Annotated[Path, typer.Argument(help="The folder that a run wrote.")],
    measures: Annotated[
        list[str] | None, typer.Option(help="Such as true_positive_rate,coverage:age,selected:age.")
    ] = None,
    x: Annotated[str | None, typer.Option(help="The axis of the grid to draw along.")] = None,
    panels: Annotated[list[str] | None, typer.Option(help="Axes for the rows of panels.")] = None,
    figures: Annotated[Path | None, typer.Option(help="A folder for the figures as PDF.")] = None,
) -> None:
    """Write report.html, report.md and report.tex into a study's folder."""
    from jaxsel.report import markup, presenter

    result, reports = jaxsel.load(folder).view(split(measures), x, split(panels)), Reports(folder)
    reports.check()
    tables = presenter.document(result, complete=True)
    reports.write({"md": markup.markdown(tables), "tex": markup.latex(tables)})
    result.report(reports.path("html"))
    print(f"Wrote report.html, report.md and report.tex in {folder}.")
    if figures is not None:
        print(f"Wrote {len(result.save_figures(figures))} figures in {figures}.")


@grouped
def export(
    study: Annotated[str, typer.Argument(help="A study, or the folder that a run wrote.")],
    replicate: Annotated[int, typer.Option(help="Its number, from 0.")],
    out: Annotated[Path, typer.Option(help="The CSV file to write.")],
    scenario: Annotated[str, typer.Option(help="Its name, or its position from 0.")] = "0",
    seed: Seed = None,
) -> None:
    """Draw one replicate again, as a CSV file for R or SAS."""
    _check_new(out)
    loaded = jaxsel.Study.load(study)
    named = not scenario.isdecimal() or any(s.name == scenario for s in loaded.scenarios)
    write_atomically(
        out, to_csv(loaded.replicate(scenario if named else int(scenario), replicate, seed))
    )


@grouped
def check_device(
    device: Annotated[str, typer.Option(help="The device to check against the CPU.")] = "gpu",
    replicates: Annotated[int, typer.Option(help="For each classical method.")] = 2048,
) -> None:
    """Check that a GPU gives the CPU's results, and time both."""
    from jaxsel.analysis.agreement import compare_devices

    table = compare_devices(device, replicates)
    print(table.to_string(index=False, float_format="{:.3g}".format))
    if not table["agree"].all():
        raise typer.Exit(1)


COMMANDS = (run, new, report, export, check_device)
