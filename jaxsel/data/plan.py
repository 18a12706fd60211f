"""Match a user's options to the columns of a table, and refuse those that cannot take effect."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from jaxsel.data.formula import from_formula
from jaxsel.data.notices import Notice, listing
from jaxsel.data.request import Request, as_list, from_terms
from jaxsel.data.stacks import BOOKKEEPING
from jaxsel.data.table import Table
from jaxsel.errors import DataError, require
from jaxsel.models.chained import CYCLES
from jaxsel.models.data import ROLES
from jaxsel.options import DesignOptions, declared

_MOST = 1_000


@dataclass(frozen=True)
class Plan:
    """What is to be read, under the table's own names.

    Attributes
    ----------
    roles
        The columns of each of the other `ROLES` that is given. Only labels may have several.
    references
        The columns that are declared factors, each with its reference level or None.
    """

    outcome: str
    roles: dict[str, list[str]]
    request: Request
    references: dict[str, Any]
    splines: dict[str, Any]
    at: dict[str, Any]
    imputation: str | None
    imputations: int
    auxiliary: list[str]
    cycles: int


def make_plan(table: Table, options: Mapping[str, Any]) -> Plan:
    """From the `DesignOptions`."""
    excluded = [table.name(name) for name in as_list(options["exclude"])]
    roles = {
        role: [table.name(name) for name in as_list(options[role])]
        for role in ("outcome", *ROLES)
        if role in declared(DesignOptions) and as_list(options[role])
    }
    taken = {name for names in roles.values() for name in names} | set(excluded)
    imputation, imputations, auxiliary, cycles = _imputing(table, options)
    taken |= set(auxiliary)
    if imputation:
        taken |= {imputation, *filter(None, map(table.find, BOOKKEEPING))}
    others = [name for name in table.frame.columns if name not in taken]
    forced = as_list(options["forced"])
    if options["formula"] is None:
        request = from_terms(table, options["terms"], others, forced, excluded)
    else:
        require(options["terms"] is None, "Give `formula` or `terms`, but not both.")
        request = from_formula(table, options["formula"], others, forced)
    for role, names in request.roles.items():
        require(roles.setdefault(role, names) == names, f"The formula has another {role}.")
    require("outcome" in roles, "Name the outcome column.")
    for role, names in roles.items():
        several = role in ROLES and ROLES[role].labels
        require(several or len(names) == 1, f"`{role}` is one column, not {listing(names)}.")
    (outcome,) = roles.pop("outcome")

    used = list(dict.fromkeys(one.column for one in request.inputs))
    require(used, "There are no terms to fit.")
    observed = [outcome, *roles.get("time", ())]
    if clash := [name for name in used if name in observed]:
        message = f"{listing(clash)} is the outcome, so it cannot be a term."
        raise DataError(message, "invalid", clash)
    if clash := [name for name in used if name in excluded]:
        where = "in the formula" if request.formula else "forced"
        raise DataError(f"{listing(clash)} is both excluded and {where}.", "invalid", clash)
    _check_weight(table, excluded, roles)
    require(
        roles.get("weights", 0) != roles.get("sampling_weights"),
        "One column cannot be both `weights` and `sampling_weights`.",
    )

    categorical = options["categorical"]
    if not isinstance(categorical, Mapping):
        categorical = dict.fromkeys(as_list(categorical))
    references = _by_column(table, "categorical", categorical)
    factors = [outcome, *(n for role, names in roles.items() if ROLES[role].labels for n in names)]
    for name, level in references.items():
        require(
            name in used or name in auxiliary or (name in factors and level is None),
            f"{name!r} is in `categorical`, but it is in no term.",
        )
    splines = _by_column(table, "splines", options["splines"])
    for name in splines:
        require(name in request.pieces, f"{name!r} is in `splines`, but no term has it as it is.")
    if clash := [name for name in auxiliary if name in (*used, *observed)]:
        raise DataError(
            f"{listing(clash)} is in the model, so it is not auxiliary.", "invalid", clash
        )
    at = _by_column(table, "at", options["at"])
    imputing = imputation, imputations, auxiliary, cycles
    return Plan(outcome, roles, request, references, splines, at, *imputing)


def _imputing(table: Table, options: Mapping[str, Any]) -> tuple[str | None, int, list[str], int]:
    column, count, cycles = (options[name] for name in ("imputation", "imputations", "cycles"))
    auxiliary = [table.name(name) for name in as_list(options["auxiliary"])]
    require(
        column is None or count is None,
        "Give `imputations` to impute here, or `imputation` for stacked data, but not both.",
    )
    require(
        column is None or isinstance(column, str),
        f"`imputation` names a column of stacked data. To impute, use imputations={column}.",
    )
    require(
        count is not None or (not auxiliary and cycles is None),
        "`auxiliary` and `cycles` have no effect without `imputations`.",
    )
    for name, value, least in (("imputations", count, 2), ("cycles", cycles, 1)):
        fits = value is None or least <= value <= _MOST
        require(fits, f"`{name}` must be from {least} to {_MOST:,}, not {value}.")
    return column and table.name(column), count or 0, auxiliary, cycles or CYCLES


def _by_column(table: Table, option: str, values: Any) -> dict[str, Any]:
    require(values is None or isinstance(values, Mapping), f"`{option}` maps columns to values.")
    return {table.name(name): value for name, value in (values or {}).items()}


def _check_weight(table: Table, excluded: list[str], roles: dict[str, list[str]]) -> None:
    """A file's own weight changes every result, so only the user may set it aside."""
    name = table.weight
    if name is None or (table.frame[name] == 1).all():
        return
    if [name] in (roles.get("weights"), roles.get("sampling_weights")):
        return
    if name not in excluded:
        raise DataError(
            f"The file's rows are weighted by {name!r}. Pass --weights {name} if it counts equal "
            f"rows, --sampling-weights {name} if it is a survey weight, or --exclude {name} to "
            "count each row once.",
            "weighted",
            [name],
        )
    message = f"The file's weight, {name!r}, was not used: each row counts once."
    table.notices.append(Notice("weight_unused", message, (name,)))
