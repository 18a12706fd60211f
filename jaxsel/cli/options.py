"""Options that several commands share. They carry the names of the Python arguments."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from jaxsel.errors import InputError, require, unknown

if TYPE_CHECKING:
    from jaxsel.selection import Method

T = TypeVar("T")

Device = Annotated[str | None, typer.Option(help="cpu or gpu. Default: a GPU if JAX has one.")]
Workers = Annotated[int | None, typer.Option(help="Threads. Default: one for each core.")]


def _panel(title: str) -> Callable[..., Any]:
    return lambda text, *names: typer.Option(
        *names, help=text, rich_help_panel=title, show_default=False
    )


_model, _file, _method, _output = map(_panel, ("Model", "Reading the file", "Method", "Output"))
_LIST = "Separate names with commas, or repeat the option."


def split(values: list[str] | None, whole: Any = ()) -> list[str]:
    """The items of a repeatable, comma-separated option. An item in `whole` may hold commas."""
    items: list[str] = []
    for value in values or ():
        pieces = value.split(",")
        while pieces:
            joined = (",".join(pieces[:end]).strip() for end in range(len(pieces), 0, -1))
            known = (n for n in joined if all(p in whole for p in n.partition("=")[0].split(":")))
            item = next(known, pieces[0].strip()) if "=" not in pieces[0] else pieces[0].strip()
            items.append(item)
            del pieces[: item.count(",") + 1]
    return [item for item in items if item]


def numbers(name: str, values: list[str] | None) -> list[float]:
    """A list of numbers."""
    return [_number(name, item) for item in split(values)]


def _number(name: str, text: str, kind: type = float) -> Any:
    try:
        return kind(text)
    except ValueError:
        raise InputError(f"--{name.replace('_', '-')} needs a number, not {text!r}.") from None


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
        from jaxsel.analysis.examples import example_path
        from jaxsel.analysis.reading import read_table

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
            column: _number("splines", df or "3", int) for column, df in pairs["splines"]
        }
        options["terms"] = options["terms"] or None
        return table, options


@dataclass
class MethodOptions:
    """A method and its settings. Those that are lists may be grids where the command has them."""

    method: Annotated[
        list[str] | None,
        _method("backward, forward, stepwise, abe, purposeful, univariable, ci, ssvs or full."),
    ] = None
    alpha: Annotated[list[str] | None, _method("The significance level.")] = None
    alpha_enter: Annotated[float | None, _method("Stepwise: the level to enter.")] = None
    alpha_stay: Annotated[float | None, _method("Stepwise, purposeful: the level to stay.")] = None
    criterion: Annotated[str | None, _method("p_value (default), aic or bic.")] = None
    test: Annotated[str | None, _method("wald, score, likelihood_ratio or f.")] = None
    hierarchy: Annotated[bool | None, _method("Interactions need their parts (the default).")] = (
        None
    )
    screen: Annotated[float | None, _method("The level of a final interval screen.")] = None
    tau: Annotated[list[str] | None, _method("ABE: the change-in-estimate threshold.")] = None
    change: Annotated[str | None, _method("ABE: approximate (default) or exact.")] = None
    active_only: Annotated[list[str] | None, _method("ABE: terms that are not protected.")] = None
    alpha_screen: Annotated[float | None, _method("Purposeful: the screening level.")] = None
    max_change: Annotated[
        float | None, _method("Purposeful: the change that marks a confounder.")
    ] = None
    alpha_readmit: Annotated[float | None, _method("Purposeful: the level to readmit.")] = None
    w: Annotated[list[str] | None, _method("SSVS: the prior inclusion probability, or TERM=W.")] = (
        None
    )
    slab_mean: Annotated[list[str] | None, _method("SSVS: a number, or TERM=MEAN.")] = None
    spike_variance: Annotated[float | None, _method("SSVS. Default: 0.01 / n.")] = None
    slab_variance: Annotated[float | None, _method("SSVS. Default: 1.")] = None
    standardize: Annotated[bool | None, _method("SSVS: priors per SD (the default).")] = None
    w_beta: Annotated[list[str] | None, _method("SSVS: A,B of a Beta prior on w.")] = None
    heredity: Annotated[
        bool | None, _method("SSVS: interactions need their parts.", "--heredity")
    ] = None
    draws: Annotated[int | None, _method("SSVS: a fixed number of draws.")] = None
    max_draws: Annotated[int | None, _method("SSVS: the limit on draws.")] = None

    def build(
        self, columns: set[str], level: float | None = None, grids: tuple[str, ...] = ()
    ) -> tuple[list["Method"], dict[str, list[float]]]:
        """The methods named, and the axes among `grids` that were given several values."""
        from jaxsel.selection import METHODS

        given = {name: value for name, value in vars(self).items() if value not in (None, [])}
        names = split(given.pop("method", None))
        axes: dict[str, list[float]] = {}
        for name in ("alpha", "tau", "w", "slab_mean"):
            items = split(given.get(name), columns)
            if any("=" in item for item in items):
                by_term = (item.rpartition("=") for item in items)
                given[name] = {term: _number(name, value) for term, _, value in by_term}
            elif values := numbers(name, items):
                require(len(values) == 1 or name in grids, f"This command takes only one --{name}.")
                given[name] = values[0]
                axes |= {name: values} if len(values) > 1 else {}
        if "w_beta" in given:
            given["w_beta"] = tuple(numbers("w_beta", given["w_beta"]))
        if "active_only" in given:
            given["active_only"] = split(given["active_only"], columns)

        known = {name: kind for name, kind in METHODS.items() if name != "fixed"}
        names = names or (["ssvs" if "w" in given else "backward"] if given else [])
        methods, unused = [], set(given)
        for name in names:
            require(name in known, unknown("method", name, known))
            takes = {field.name for field in fields(known[name])}
            settings: dict[str, Any] = given | ({"level": level} if level else {})
            methods.append(known[name](**{k: v for k, v in settings.items() if k in takes}))
            unused -= takes
        for name in unused:
            raise InputError(
                f"--{name.replace('_', '-')} is not a setting of --method {','.join(names)}."
            )
        return methods, axes


@dataclass
class OutputOptions:
    """Where a result goes."""

    json: Annotated[bool, _output("Print the whole result as JSON.", "--json")] = False
    report: Annotated[Path | None, _output("Write a self-contained HTML page.")] = None
    csv: Annotated[Path | None, _output("Write the main table as CSV.")] = None

    def check(self, source: str) -> None:
        """Refuse, before any work, outputs that would overwrite the input or each other."""
        from jaxsel.files import refuse_overwriting

        for path in (self.report, self.csv):
            refuse_overwriting(path, source)
        same = self.report and self.csv and self.report.resolve() == self.csv.resolve()
        require(not same, "--report and --csv name the same file.")

    def show(self, result: Any) -> None:
        """Print, then write the files."""
        import json

        from jaxsel.files import write_atomically
        from jaxsel.report.export import to_csv

        print(json.dumps(result.to_dict(), allow_nan=False) if self.json else result)
        if self.csv:
            write_atomically(
                self.csv, to_csv(result.table if hasattr(result, "table") else result.summary)
            )
        if self.report:
            result.report(self.report)


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Spread each dataclass parameter of `command` into options of its own, for Typer."""
    own = inspect.signature(command).parameters
    groups = {
        n: p.annotation for n, p in own.items() if hasattr(p.annotation, "__dataclass_fields__")
    }
    spread = [
        parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for name, whole in own.items()
        for parameter in (
            inspect.signature(groups[name]).parameters.values() if name in groups else [whole]
        )
    ]

    @functools.wraps(command)
    def run(**values: Any) -> None:
        from jaxsel.batch.cache import keep_programs

        keep_programs()
        built = {
            name: kind(**{f.name: values.pop(f.name) for f in fields(kind)})
            for name, kind in groups.items()
        }
        command(**built, **values)

    run.__signature__ = inspect.Signature(spread)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in spread}
    return run
