"""Options that several commands share. They carry the names of the Python arguments."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import fields
from typing import Annotated, Any

import typer

from jaxsel.errors import InputError

Device = Annotated[str | None, typer.Option(help="cpu or gpu. Default: a GPU if JAX has one.")]
Workers = Annotated[int | None, typer.Option(help="Threads. Default: one for each core.")]


def panel(title: str) -> Callable[..., Any]:
    return lambda text, *names: typer.Option(
        *names, help=text, rich_help_panel=title, show_default=False
    )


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


def number(name: str, text: str, kind: type = float) -> Any:
    try:
        return kind(text)
    except ValueError:
        raise InputError(f"--{name.replace('_', '-')} needs a number, not {text!r}.") from None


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
        built = {
            name: kind(**{f.name: values.pop(f.name) for f in fields(kind)})
            for name, kind in groups.items()
        }
        command(**built, **values)

    run.__signature__ = inspect.Signature(spread)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in spread}
    return run
