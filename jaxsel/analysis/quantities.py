"""The things whose effects are reported, and the design of made-up rows in which they vary."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from jaxsel.data.dataset import Dataset
from jaxsel.data.parts import Part
from jaxsel.data.table import tidy
from jaxsel.data.variables import Variable


@dataclass(frozen=True, eq=False)
class Quantity:
    """A factor or a number, with the `parts` that move when it does.

    Attributes
    ----------
    values
        In each row used: the number, or the position in `levels`. None for a group of columns that
        is no function of one variable, whose `levels` are then 0 and each column at 1.
    points
        What each level is, for a number that takes only two values.
    source
        The variable from which the parts are computed, unless the quantity is itself the one part.
    curved
        Whether the effect of one more unit can depend on where it starts.
    """

    name: str
    parts: Mapping[str, Part]
    values: np.ndarray | None
    levels: tuple[str, ...] = ()
    points: tuple[float, ...] = ()
    source: Variable | None = None
    curved: bool = False

    def bases(self, at: np.ndarray) -> dict[str, list[np.ndarray]]:
        """The basis of each part, for values like `values`."""
        at = self._number(at)
        if self.source is not None:
            row = replace(self.source, values=at)
            return {n: part.basis({part.piece.inputs[0]: row}) for n, part in self.parts.items()}
        ((name, part),) = self.parts.items()
        if part.is_number:
            return {name: [at]}
        return {name: [1.0 * (at == j + (self.values is None)) for j in range(len(part.names))]}

    def label(self, value: float) -> str:
        """One value, for people."""
        if self.levels and value in range(len(self.levels)):
            return self.levels[int(value)]
        return short(self._number(np.array(value)).item())

    def _number(self, at: np.ndarray) -> np.ndarray:
        if len(self.points) == 2:  # a number may be put between its two values
            return self.points[0] * (1 - at) + self.points[1] * at
        return np.take(self.points, at.astype(int)) if self.points else at


class Quantities:
    """All those of a data set, in the order of its terms."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset, self.recipe = dataset, dataset.recipe
        self._bases = self.recipe.bases(dataset.variables)
        by_inputs: dict[tuple, dict[str, Part]] = {}
        for name, part in self.recipe.parts.items():
            by_inputs.setdefault(part.piece.inputs, {})[name] = part
        self.all = [one for parts in by_inputs.values() for one in self._of(parts)]
        self._of_part = {name: one for one in self.all for name in one.parts}
        self._terms: dict[Quantity, list[str]] = {}
        for term in self.recipe.terms:
            for one in self.in_term(term):
                self._terms.setdefault(one, []).append(term)

    def terms_with(self, quantity: Quantity) -> list[str]:
        """All the candidate terms that hold it."""
        return self._terms[quantity]

    def in_term(self, term: str) -> set[Quantity]:
        """Those that a term multiplies."""
        return {self._of_part[part] for part in self.recipe.terms[term].parts}

    def quantiles(self, quantity: Quantity, shares: Sequence[float]) -> np.ndarray:
        """Values that occur in the rows used."""
        assert quantity.values is not None
        weights = self.dataset.data.weights
        return np.quantile(quantity.values, shares, method="inverted_cdf", weights=weights)

    def stated(self, quantity: Quantity) -> float | None:
        """Where `at` puts a quantity, as one of its `values`."""
        first, at = next(iter(quantity.parts.values())), self.dataset.at
        if not all(one.column in at for one in first.piece.inputs):
            return None
        row = {}
        for one in first.piece.inputs:
            like, value = self.recipe.inputs[one], at[one.column]
            row[one] = replace(
                like, values=np.array([like.find(value) if like.levels else value], float)
            )
        if quantity.source is not None:
            value = at[quantity.source.name]
            return quantity.levels.index(str(value)) if quantity.levels else float(value)
        basis = np.array(first.basis(row), float)[:, 0]
        if first.factor is not None:
            return float(basis.argmax())
        if quantity.points:
            return (basis[0] - quantity.points[0]) / (quantity.points[1] - quantity.points[0])
        return float(basis[0])

    def differences(
        self,
        quantity: Quantity,
        values: np.ndarray,
        origin: float,
        held: Mapping[Quantity, float],
    ) -> np.ndarray:
        """(m, k) the design at each of `values`, less that at `origin`.

        Any partner that is not `held` is at the means of its columns.
        """
        at = np.append(values, origin).astype(float)
        terms = self.terms_with(quantity)
        recipe = self.recipe.only(terms)
        bases = {n: [np.full(len(at), v.mean()) for v in self._bases[n]] for n in recipe.parts}
        for partner, value in held.items():
            bases |= partner.bases(np.full(len(at), float(value)))
        x = recipe.design(bases | quantity.bases(at))
        own = [j for term in terms for j in self.dataset.layout.terms[term]]
        weights = np.zeros((len(values), len(self.dataset.columns)))
        weights[:, np.add(own, self.dataset.model.intercepts)] = x[:-1] - x[-1]
        return weights

    def _of(self, parts: dict[str, Part]) -> list[Quantity]:
        """Parts that read the same columns move together, where that is one column."""
        first = next(iter(parts.values()))
        several = len(parts) > 1 or not (first.is_number or first.factor)
        if not several or len(first.piece.inputs) > 1 or not all(p.by_row for p in parts.values()):
            return [self._alone(name, part) for name, part in parts.items()]
        source = self.dataset.variables[first.piece.inputs[0]]
        whole = Quantity(source.name, parts, source.values, source=source, curved=True)
        if source.levels is None:
            return [whole]
        seen, values = np.unique(source.values, return_inverse=True)
        levels = tuple(source.levels[int(j)] for j in seen)
        return [replace(whole, values=values, levels=levels, points=tuple(seen), curved=False)]

    def _alone(self, name: str, part: Part) -> Quantity:
        basis, own = self._bases[name], {name: part}
        if part.factor is not None:
            return Quantity(name, own, np.argmax(basis, axis=0), part.factor.levels or ())
        if not part.is_number:
            return Quantity(name, own, None, ("0", *part.names))
        values = np.asarray(basis[0], float)
        low, high = values.min(), values.max()
        if low < high and ((values == low) | (values == high)).all():
            return Quantity(name, own, 1 * (values == high), (short(low), short(high)), (low, high))
        powers = (term.parts.count(name) for term in self.recipe.terms.values())
        return Quantity(name, own, values, curved=max(powers) > 1)


def short(value: float) -> str:
    """A value of a variable, to six digits."""
    return tidy(float(f"{value:.6g}"))
