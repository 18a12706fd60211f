"""Which rows of a table are analysed, and what stands in their gaps."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from jaxsel.batch.hardware import Hardware
from jaxsel.batch.limits import check_size
from jaxsel.data.identifiers import refuse_identifier
from jaxsel.data.imputation import Imputer
from jaxsel.data.notices import Notice
from jaxsel.data.plan import Plan
from jaxsel.data.request import Input
from jaxsel.data.roles import of_rows, read_roles
from jaxsel.data.stacks import refuse_gaps, stacked_rows
from jaxsel.data.table import Table
from jaxsel.data.variables import Variable, read_covariate, read_levels
from jaxsel.errors import DataError, require
from jaxsel.models import Data, Family

_MANY_DROPPED = 0.1
_NOT_IMPUTED = {
    "weights": "each copy of a row needs imputations of its own",
    "cluster": "the imputation models do not allow for clusters",
}


@dataclass(frozen=True)
class Rows:
    """The n rows that are used.

    Attributes
    ----------
    variables
        With the values of the first imputation, then of the second and so on, if there are `count`.
    roles
        All of the data but `x`.
    """

    variables: dict[Input, Variable]
    roles: Data
    strata: tuple[Variable, ...]
    total: int
    dropped: pd.Series
    count: int = 0
    imputer: Imputer | None = None
    trace: pd.DataFrame | None = None

    def data(self, x: np.ndarray) -> Data:
        """With the design of `variables`. Over imputations, `x` itself is its mean."""
        if not self.count:
            return self.roles._replace(x=x)
        each = x.reshape(self.count, -1, x.shape[1])
        imputed = (self.roles.imputed or Data(None, None))._replace(x=each.swapaxes(0, 1))
        return self.roles._replace(x=each.mean(axis=0), imputed=imputed)


def choose_rows(
    table: Table, plan: Plan, y: np.ndarray, family: Family, seed: int, hardware: Hardware
) -> Rows:
    """The complete rows, unless the plan has imputations."""
    variables = {
        one: read_covariate(table, one.column, one.factor or one.column in plan.references)
        for one in plan.request.inputs
    }
    found, covariates = (
        read_roles(table, plan.roles),
        {v.name: v.values for v in variables.values()},
    )
    needed = {plan.outcome: y} | {name: values for (_, name), values in found.items()}
    weights = {name: a for (role, name), a in found.items() if role.endswith("weights")}
    stack = None if plan.imputation is None else stacked_rows(table, plan.imputation)
    if stack is None:
        required = needed if plan.imputations else covariates | needed
        keep, dropped = _complete(table, required, weights, needed)
    else:
        first = replace(table, frame=table.frame.iloc[stack[0]], notices=table.notices)
        needs, counts = ({k: a[stack[0]] for k, a in group.items()} for group in (needed, weights))
        kept, dropped = _complete(first, needs, counts, needs)
        stack = stack[:, kept]
        refuse_gaps(covariates | needed, stack)
        keep = stack[0]

    def of(variable: Variable, rows: Any = keep) -> Variable:
        return replace(variable, values=variable.values[rows])

    for variable in map(of, variables.values()):
        seen = of(variable, ~np.isnan(variable.values)) if plan.imputations else variable
        refuse_identifier(seen, implicit=variable.name in plan.request.implicit)
    rows = Rows(
        {one: of(variable) for one, variable in variables.items()},
        Data.of(None, y=y[keep], **of_rows(found, plan.roles, keep)),
        tuple(of(read_levels(table, name)) for name in plan.roles.get("strata", ())),
        len(y[keep]) + len(dropped),
        dropped,
    )
    if stack is not None:
        each = [Data.of(None, y=y[own], **of_rows(found, plan.roles, own)) for own in stack]
        roles = rows.roles._replace(imputed=_differences(each, family))
        whole = {one: of(variable, stack.ravel()) for one, variable in variables.items()}
        return replace(rows, variables=whole, roles=roles, count=len(stack))
    if not plan.imputations:
        return rows
    others = [of(read_covariate(table, name, name in plan.references)) for name in plan.auxiliary]
    return _imputed(rows, others, table, plan, family, seed, hardware)


def _differences(each: list[Data], family: Family) -> Data:
    """The outcome may have been imputed too. The rest must be the same in all imputations."""
    values = {name: np.stack([one.roles()[name] for one in each], 1) for name in each[0].roles()}
    varying = {name: a for name, a in values.items() if (a != a[:, :1]).any()}
    for name in varying:
        if name not in ("y", "time", "entry", "offset") or family.unit is not None:
            raise DataError(
                f"The imputations differ in `{name}`. Their rows must be in the same order, or "
                "have an ID in a column named .id.",
                "stack",
            )
    for one in each if varying else ():
        family.check(one)
    return Data(None, **({"y": values["y"]} | varying if varying else {"y": None}))


def _imputed(
    rows: Rows,
    auxiliary: list[Variable],
    table: Table,
    plan: Plan,
    family: Family,
    seed: int,
    hardware: Hardware,
) -> Rows:
    reasons = [why for role, why in _NOT_IMPUTED.items() if role in plan.roles]
    reasons += ["the imputation models do not allow for matching"] * (family.unit is not None)
    advice = "Impute elsewhere, and give the stacked data with `imputation`."
    require(not reasons, f"These data cannot be imputed here: {' and '.join(reasons)}. {advice}")
    variables = list(rows.variables.values())
    names = [variable.name for variable in variables]
    for variable in variables:
        require(
            names.count(variable.name) == 1,
            f"To impute, use {variable.name!r} as a number or as a factor, but not as both.",
        )
    for variable in auxiliary:
        refuse_identifier(
            replace(variable, values=variable.values[~np.isnan(variable.values)]), False
        )
    check_size(plan.imputations * len(rows.roles.y), len(variables))
    if not any(np.isnan(variable.values).any() for variable in variables):
        table.notices.append(Notice("nothing_imputed", "No term has a missing value to impute."))
        return rows
    everything = [*variables, *auxiliary, *rows.strata]
    imputer = Imputer.of(everything, rows.roles, family, plan.imputations, plan.cycles)
    found = imputer.run(seed, hardware)
    table.notices.extend(imputer.notices(found))
    filled, trace = imputer.filled(rows.variables, np.asarray(found.values)), imputer.trace(found)
    return replace(rows, variables=filled, count=plan.imputations, imputer=imputer, trace=trace)


def _complete(
    table: Table,
    columns: Mapping[str, np.ndarray],
    weights: Mapping[str, np.ndarray],
    essential: Mapping[str, np.ndarray],
) -> tuple[Any, pd.Series]:
    """The rows that have all `columns`, and why the others go. A row of weight zero is no row."""
    gaps = {name: np.isnan(values) for name, values in columns.items() if np.isnan(values.sum())}
    none = np.zeros(len(table.frame), bool)
    incomplete = np.any([*gaps.values(), none], axis=0)
    missing = np.array([gap[incomplete] for gap in gaps.values()]).T
    names = np.array(list(gaps), object)
    reasons = ["missing " + ", ".join(names[row]) for row in missing]
    counts = ", ".join(f"{name!r} in {gap.sum()}" for name, gap in gaps.items())
    if (~incomplete).sum() < 2:
        detail = f" Values are missing from {counts}." if gaps else ""
        raise DataError(f"Fewer than two rows are complete.{detail}", "empty", gaps)
    if gaps:
        message = (
            f"{len(missing)} of {len(incomplete)} rows were dropped for missing values: {counts}."
        )
        lost = np.any([none, *(gaps[name] for name in essential if name in gaps)], axis=0)
        if incomplete.mean() > _MANY_DROPPED and (incomplete & ~lost).any():
            message += " To keep rows that lack only covariates, pass imputations=20."
        table.notices.append(Notice("rows_dropped", message, tuple(gaps)))
    dropped = pd.Series(reasons, table.frame.index[incomplete], object)
    for name, values in weights.items():
        if (zero := (values == 0) & ~incomplete).any():
            dropped = pd.concat([dropped, pd.Series(f"{name} is 0", table.frame.index[zero])])
            incomplete |= zero
            if (~incomplete).sum() < 2:
                raise DataError(f"{name!r} is above 0 in fewer than two rows.", "empty", [name])
    dropped = dropped.astype(object).rename("reason").rename_axis(table.unit)
    return ~incomplete if len(dropped) else slice(None), dropped
