"""The options that say which file to read, and what to fit to it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from jaxsel.cli.options import Device, Workers, number, panel, split

_model, _file = panel("Model"), panel("Reading the file")
_LIST = "Separate names with commas, or repeat the option."


@dataclass
class DataOptions:
    """The file, and the model to fit to it."""

    file: Annotated[
        str, typer.Argument(help="CSV, TSV, Excel, Parquet, SAS, Stata or SPSS; or 'example'.")
    ]
    outcome: Annotated[str | None, _model("The outcome column.")] = None
    family: Annotated[str, _model("logistic (default), linear, cox or conditional_logistic.")] = (
        "logistic"
    )
    event: Annotated[str | None, _model("The value that is modelled, unless it is 1 or true.")] = (
        None
    )
    time: Annotated[str | None, _model("Cox: the column of follow-up times.")] = None
    strata: Annotated[
        list[str] | None, _model("Columns of Cox strata, or of the matched sets.")
    ] = None
    terms: Annotated[
        list[str] | None, _model(f"Columns and interactions (a:b). {_LIST} Default: all others.")
    ] = None
    exclude: Annotated[list[str] | None, _model("Columns to leave out.")] = None
    formula: Annotated[str | None, _model("Instead of --terms: 'y ~ a * b + log(c)'.")] = None
    categorical: Annotated[list[str] | None, _model("Factors, as COLUMN or COLUMN=REFERENCE.")] = (
        None
    )
    splines: Annotated[list[str] | None, _model("Restricted cubic splines, as COLUMN=DF.")] = None
    forced: Annotated[list[str] | None, _model("Terms that are always kept.")] = None
    intercept: Annotated[bool, _model("Fit an intercept (the default).")] = True
    ties: Annotated[str, _model("Cox: efron (default) or breslow.")] = "efron"
    firth: Annotated[
        bool, _model("Firth's penalised fit, the remedy for separation.", "--firth")
    ] = False
    robust: Annotated[bool, _model("Sandwich standard errors.", "--robust")] = False
    on_separation: Annotated[str, _model("stop (default) or continue.")] = "stop"
    sep: Annotated[str | None, _file("The separator, or 'tab'.")] = None
    decimal: Annotated[str | None, _file("The decimal mark.")] = None
    encoding: Annotated[str | None, _file("Such as cp1252. Default: UTF-8.")] = None
    skip_rows: Annotated[int, _file("Lines above the header.")] = 0
    sheet: Annotated[str | None, _file("The worksheet. Default: the first.")] = None
    device: Device = None
    workers: Workers = None

    def read(self) -> tuple[Any, dict[str, Any]]:
        """The table, and the keyword arguments of the analysis."""
        from jaxsel.data.examples import example_path
        from jaxsel.data.reading import read_table

        options = vars(self).copy()
        path = options.pop("file")
        if path == "example" and not Path(path).exists():
            path = example_path()
        reading = {
            name: options.pop(name) for name in ("sep", "decimal", "encoding", "skip_rows", "sheet")
        }
        table = read_table(path, **reading)
        self.columns = columns = set(table.frame.columns)
        for name in ("strata", "terms", "exclude", "forced", "categorical", "splines"):
            options[name] = split(options[name], columns)
        pairs = {
            name: [
                (i, "") if i in columns or "=" not in i else i.split("=", 1) for i in options[name]
            ]
            for name in ("categorical", "splines")
        }
        options["categorical"] = {column: level or None for column, level in pairs["categorical"]}
        options["splines"] = {
            column: number("splines", df or "3", int) for column, df in pairs["splines"]
        }
        options["terms"] = options["terms"] or None
        return table, options
