"""The options that name and set methods. They are made from the methods' own fields."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import MISSING, Field, fields, make_dataclass
from typing import Annotated, Any

from jaxsel.cli.options import number, panel, split
from jaxsel.errors import InputError, require, require_known
from jaxsel.selection import METHODS, Method
from jaxsel.selection.options import kinds

_method = panel("Method")
_NOT_HERE = ("level",)  # the command's own option sets it
#: Those that can be named without giving anything else.
_KNOWN = {
    name: kind
    for name, kind in METHODS.items()
    if all(field.default is not MISSING for field in fields(kind))
}


def _declared() -> list[tuple[str, Any, None]]:
    """An option for each field that some method has, with the methods that it is for."""
    owners: dict[str, dict[str, Field]] = defaultdict(dict)
    for name, kind in _KNOWN.items():
        for field in fields(kind):
            if field.name not in _NOT_HERE:
                owners[field.name][name] = field
    options = [("method", Annotated[list[str] | None, _method(", ".join(_KNOWN) + ".")], None)]
    for name, by_method in owners.items():
        by_text: dict[str, list[str]] = defaultdict(list)
        for method, field in by_method.items():
            by_term = " Or TERM=VALUE." * (Mapping in kinds(field))
            by_text[field.metadata.get("help", "") + by_term].append(method)
        text = " ".join(
            words if len(methods) == len(_KNOWN) else f"{', '.join(methods)}: {words}"
            for words, methods in by_text.items()
        )
        flag = all(kinds(field) == (bool,) for field in by_method.values())
        options.append(
            (name, Annotated[bool | None if flag else list[str] | None, _method(text)], None)
        )
    return options


class _Builder:
    """Turns the options into methods."""

    def build(
        self, columns: Collection[str], level: float | None = None, grids: tuple[str, ...] = ()
    ) -> tuple[list[Method], dict[str, list[float]]]:
        """The methods named, and the axes among `grids` that were given several values."""
        given = {name: value for name, value in vars(self).items() if value not in (None, [])}
        names = split(given.pop("method", None))
        names = names or (["ssvs" if "w" in given else "backward"] if given else [])
        methods, unused, axes = [], set(given), {}
        for name in names:
            require_known("method", name, _KNOWN)
            settings: dict[str, Any] = {}
            for field in fields(_KNOWN[name]):
                if field.name in _NOT_HERE and level:
                    settings[field.name] = level
                elif field.name in given:
                    settings[field.name], *more = _values(field, given[field.name], columns)
                    if more:
                        require(
                            field.name in grids, f"This command takes only one {_flag(field.name)}."
                        )
                        axes[field.name] = [settings[field.name], *more]
            methods.append(_KNOWN[name](**settings))
            unused -= set(settings)
        for name in sorted(unused):
            raise InputError(f"{_flag(name)} is not a setting of --method {','.join(names)}.")
        return methods, axes


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _values(field: Field, given: Any, columns: Collection[str]) -> list[Any]:
    """The value that the words `given` spell for a field, or several for a grid."""
    if isinstance(given, bool):
        return [given]
    allowed, items = kinds(field), split(given, columns)
    require(items, f"{_flag(field.name)} needs a value.")
    if Mapping in allowed and (float not in allowed or any("=" in item for item in items)):
        pairs = [item.rpartition("=") for item in items]
        require(all(term for term, *_ in pairs), f"{_flag(field.name)} takes TERM=VALUE here.")
        return [{term: number(field.name, value) for term, _, value in pairs}]
    if tuple in allowed:
        return [tuple(number(field.name, item) for item in items)]
    if numeric := [kind for kind in (float, int) if kind in allowed]:
        return [number(field.name, item, numeric[0]) for item in items]
    return [items] if Sequence in allowed else items


MethodOptions: Any = make_dataclass("MethodOptions", _declared(), bases=(_Builder,))
