"""The command line: argument parsing, and nothing else."""

import gc
import os
import sys

import typer

from jaxsel import __version__
from jaxsel.batch import progress
from jaxsel.cli import analyses, fitted, studies
from jaxsel.errors import InputError

_INTERRUPTED = 130  # Typer's exit code after Ctrl-C

app = typer.Typer(
    help="Which variable-selection method can I trust?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (*studies.COMMANDS, *analyses.COMMANDS, *fitted.COMMANDS):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(
        False, "--version", callback=_show_version, help="Show the version."
    ),
) -> None:
    pass


def main() -> None:
    """Run a command. Bad input ends with a message and the exit code 1, never a traceback."""
    gc.set_threshold(100_000)  # importing and tracing make many objects, and little garbage
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(windows_expand_args=False)  # a formula's ~ and * are not paths
    except (InputError, OSError, MemoryError) as error:
        from jaxsel.report.text import printable

        sys.exit(f"Error: {printable(' '.join(str(error).splitlines()))}")
    except SystemExit as end:
        if end.code == _INTERRUPTED:  # Python would wait for a thread that is still compiling
            progress.hide()
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(_INTERRUPTED)
        raise
    finally:
        gc.freeze()  # spares a last collection on the way out
