"""A recipe as it is written in a saved model, and read back."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, model_validator

from jaxsel.data.arithmetic import Arithmetic
from jaxsel.data.parts import Part
from jaxsel.data.recipe import Recipe, Term
from jaxsel.data.request import Input, Piece
from jaxsel.data.variables import Variable
from jaxsel.errors import require


class Saved(BaseModel):
    """Part of a saved model. A key that is not known might change a prediction, so is refused."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class SavedVariable(Saved):
    """How a column is read."""

    name: str
    levels: tuple[str, ...] | None = None
    codes: tuple[str, ...] = ()
    logical: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(len(self.codes) == len(self.levels or ()), "Each level needs a code.")
        return self

    @classmethod
    def of(cls, variable: Variable) -> Self:
        """Without its rows."""
        return cls(**{name: getattr(variable, name) for name in cls.model_fields})

    def restored(self) -> Variable:
        """With no rows."""
        return Variable(self.name, np.empty(0), self.levels, self.codes, True, self.logical)


class SavedPart(Saved):
    """A `Part`. Its `inputs` are positions among the recipe's."""

    inputs: list[int]
    expression: str | None = None
    basis: tuple[str, ...]
    contrasts: dict[str, int | list[float]] | None = None
    factor: SavedVariable | None = None
    knots: tuple[float, ...] = ()
    state: Any = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        size = len(self.basis)
        for how in (self.contrasts or {}).values():
            fits = 0 <= how < size if isinstance(how, int) else len(how) == size
            require(fits, "The contrasts do not fit the basis.")
        ordered = self.knots == tuple(sorted(set(self.knots))) and len(self.knots) == size + 1 > 2
        require(not self.knots or ordered, "The knots do not fit the basis.")
        require(not self.factor or len(self.factor.codes) == size, "The levels do not fit it.")
        return self

    @classmethod
    def of(cls, part: Part, inputs: list[Input]) -> Self:
        """Among these `inputs`."""
        piece, contrasts = part.piece, part.contrasts or {}
        return cls(
            inputs=[inputs.index(one) for one in piece.inputs],
            expression=piece.expression.code if piece.expression else None,
            basis=part.names,
            contrasts={k: np.asarray(v).tolist() for k, v in contrasts.items()} or None,
            factor=SavedVariable.of(part.factor) if part.factor else None,
            knots=part.knots,
            state=_tagged(part.state) if part.state else None,
        )

    def restored(self, name: str, inputs: list[Input]) -> Part:
        """The part called `name`."""
        own = tuple(inputs[j] for j in self.inputs)
        columns = tuple(one.column for one in own)
        code = None if self.expression is None else Arithmetic(name, self.expression, columns)
        require(len(own) == 1 or (own and code), f"{name} must read one column.")
        contrasts: Any = self.contrasts and {
            column: how if isinstance(how, int) else np.array(how)
            for column, how in self.contrasts.items()
        }
        factor = self.factor.restored() if self.factor else None
        state = _untagged(self.state) or {}
        return Part(Piece(name, own, code), self.basis, contrasts, factor, self.knots, state)


class SavedRecipe(Saved):
    """A `Recipe`. Each term lists its parts, and whether each has a column for every level."""

    inputs: list[SavedVariable]
    parts: dict[str, SavedPart]
    terms: dict[str, list[tuple[str, bool]]]
    missing_values: dict[str, list[str]]
    not_missing: dict[str, list[str]]
    first_fastest: bool

    @classmethod
    def of(cls, recipe: Recipe) -> Self:
        """Refuses one that new rows cannot follow."""
        recipe.check_portable()
        return cls(
            inputs=[SavedVariable.of(variable) for variable in recipe.inputs.values()],
            parts={n: SavedPart.of(part, list(recipe.inputs)) for n, part in recipe.parts.items()},
            terms={name: list(zip(*term, strict=True)) for name, term in recipe.terms.items()},
            missing_values={name: texts for name, texts in recipe.missing_values.items() if texts},
            not_missing={name: texts for name, texts in recipe.not_missing.items() if texts},
            first_fastest=recipe.first_fastest,
        )

    def restored(self) -> Recipe:
        """It gives the same columns, and runs nothing that the file holds."""
        inputs = [Input(one.name, one.levels is not None) for one in self.inputs]
        for name, parts in self.terms.items():
            known = parts and all(part in self.parts for part, _ in parts)
            require(known, f"The parts of {name} are missing.")
        return Recipe(
            {one: saved.restored() for one, saved in zip(inputs, self.inputs, strict=True)},
            {name: part.restored(name, inputs) for name, part in self.parts.items()},
            {name: Term(*zip(*parts, strict=True)) for name, parts in self.terms.items()},
            {},
            self.missing_values,
            self.not_missing,
            self.first_fastest,
        )


def _tagged(value: Any) -> Any:
    """What a transform has learnt, in a form that keeps arrays, and keys that are numbers."""
    if isinstance(value, Mapping):
        return {"items": [[key, _tagged(item)] for key, item in value.items()]}
    if isinstance(value, np.ndarray):
        return {"array": value.tolist()}
    if isinstance(value, list | tuple):
        return [_tagged(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _untagged(value: Any) -> Any:
    if isinstance(value, dict) and "array" in value:
        return np.array(value["array"], float)
    if isinstance(value, dict):
        return {key: _untagged(item) for key, item in value["items"]}
    return [_untagged(item) for item in value] if isinstance(value, list) else value
