"""The options that name and set methods."""

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Annotated, Any

from jaxsel.cli.options import number, numbers, panel, split
from jaxsel.errors import InputError, require, unknown

if TYPE_CHECKING:
    from jaxsel.selection import Method

_method = panel("Method")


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
                given[name] = {term: number(name, value) for term, _, value in by_term}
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
