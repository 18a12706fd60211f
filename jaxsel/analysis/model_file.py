"""A fitted model as JSON. It holds no rows of data, and reading it runs nothing that it holds."""

import json
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import ValidationError, model_validator

from jaxsel.analysis.baseline import Baseline, Steps
from jaxsel.analysis.equation import ROLE_OPTIONS, Equation
from jaxsel.data.saved import Saved, SavedRecipe, SavedVariable
from jaxsel.errors import InputError, require, require_known
from jaxsel.models.families import FAMILIES

KIND, FORMAT = "jaxsel model", 1


class _Curve(Saved):
    stratum: tuple[int, ...]
    time: list[float]
    cumulative_hazard: list[float]
    end: float

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(len(self.time) == len(self.cumulative_hazard), "Each time needs a hazard.")
        rising = (np.diff([self.time, self.cumulative_hazard], prepend=0) >= 0).all()
        require(rising, "Times and cumulative hazards must rise from 0.")
        return self


class _Baseline(Saved):
    centre: float
    strata: list[SavedVariable]
    curves: list[_Curve]

    @model_validator(mode="after")
    def _check(self) -> Self:
        for curve in self.curves:
            pairs = zip(curve.stratum, self.strata, strict=True)
            require(all(0 <= j < len(one.codes) for j, one in pairs), "A stratum has no level.")
        return self


class _File(Saved):
    kind: str
    format: int
    family: str
    about: dict[str, str | int | None]
    roles: dict[str, str | list[str]]
    intercept: float
    coefficients: dict[str, float]
    recipe: SavedRecipe
    baseline: _Baseline | None = None


def to_json(equation: Equation, about: dict[str, Any]) -> bytes:
    """Refuses a model that could not be read back."""
    family, baseline = equation.family, None
    require(
        type(family) is FAMILIES.get(family.name),
        "A model of a family of your own cannot be saved: a saved model holds no code.",
    )
    if (own := equation.baseline) is not None:
        curves = [
            _Curve(stratum=key, time=times.tolist(), cumulative_hazard=hazard.tolist(), end=end)
            for key, (times, hazard, end) in own.curves.items()
        ]
        strata = [SavedVariable.of(one) for one in own.strata]
        baseline = _Baseline(centre=own.centre, strata=strata, curves=curves)
    saved = _File(
        kind=KIND,
        format=FORMAT,
        family=family.name,
        about=about,
        roles=dict(equation.roles),
        intercept=equation.intercept,
        coefficients=equation.coef.to_dict(),
        recipe=SavedRecipe.of(equation.recipe),
        baseline=baseline,
    )
    _restored(saved)
    return json.dumps(saved.model_dump(exclude_defaults=True), indent=1).encode() + b"\n"


def read_json(path: str | PathLike) -> tuple[Equation, dict[str, Any]]:
    """The equation, and what the file says about where it came from."""
    file = Path(path).expanduser()
    require(file.is_file(), f"There is no file {str(path)!r}.")
    advice = f"{file.name} is not a saved model. Make one with --save, or with result.save(path)."
    try:
        values = json.loads(file.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{advice} It is not JSON: {error}") from error
    require(isinstance(values, dict) and values.get("kind") == KIND, advice)
    require(
        values.get("format") == FORMAT,
        f"{file.name} is a model of format {values.get('format')!r}, and this version of jaxsel "
        f"reads format {FORMAT}. Upgrade jaxsel.",
    )
    try:
        saved = _File.model_validate(values)
        return _restored(saved), saved.about
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    except (ValueError, LookupError, TypeError) as error:
        cause = str(error)
    raise InputError(f"Cannot load the model in {file.name}. {cause}")


def _restored(saved: _File) -> Equation:
    require_known("family", saved.family, FAMILIES)
    family, recipe, baseline = FAMILIES[saved.family](), saved.recipe.restored(), None
    for role in saved.roles:
        require_known("role", role, ROLE_OPTIONS)
    if "ties" in saved.roles:
        family = family.with_ties(str(saved.roles["ties"]))
    columns = [column for term in recipe.terms for column in recipe.columns(term)]
    require(set(columns) == set(saved.coefficients), "The coefficients do not match the terms.")
    require(family.censored == bool(saved.baseline), "The baseline does not match the family.")
    if (own := saved.baseline) is not None:
        curves = {
            one.stratum: Steps(np.array(one.time), np.array(one.cumulative_hazard), one.end)
            for one in own.curves
        }
        baseline = Baseline(own.centre, tuple(one.restored() for one in own.strata), curves)
    coef = pd.Series(saved.coefficients, columns, float, "coef")
    return Equation(family, recipe, saved.intercept, coef, saved.roles, baseline)
