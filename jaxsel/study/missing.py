"""Missing covariates in a study: which go missing, and what each method does about it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsel.batch.executor import replicate_key
from jaxsel.batch.imputing import chain_of, impute
from jaxsel.batch.jobs import SelectEach
from jaxsel.batch.tasks import Tasks
from jaxsel.errors import require, require_known
from jaxsel.models import Data, Layout, Model
from jaxsel.selection import Selection
from jaxsel.simulate.covariates import Derived, Resampled, Source, factors
from jaxsel.simulate.missing import Mechanism, Mechanisms, Missingness, Patterns
from jaxsel.simulate.population import OUTCOME
from jaxsel.study.covariates import Covariates
from jaxsel.study.schema import MissingKeys, parse, place


class Gaps(NamedTuple):
    """How a scenario loses values."""

    draw: Missingness
    columns: Any  # (V, p) above zero for the design columns that each variable takes with it


def build_gaps(table: Any, covariates: Covariates, layout: Layout) -> Gaps | None:
    """From a scenario's `missing`."""
    if isinstance(table, Gaps) or not table:
        return table or None
    mechanisms = {}
    for names, entry in parse(dict[str, Any], table).items():
        with place(names):
            keys = parse(MissingKeys, entry if isinstance(entry, Mapping) else {"share": entry})
            for name in covariates.spelt_out([names]):
                require_known("covariate", name, covariates.variables)
                weights = {name if k == "itself" else k: w for k, w in keys.depends_on.items()}
                for term in weights:
                    factors(term, [*covariates.names, OUTCOME])
                mechanisms[name] = Mechanism(keys.share, weights)
    parts = {term: factors(term, covariates.names) for term in layout.terms}
    taken = np.array([[name in parts[term] for term in parts] for name in mechanisms])
    for name, terms in zip(mechanisms, taken, strict=True):
        require(terms.any(), f"{name!r} is in no term. Name the covariate that is analysed.")
    return _floats(Gaps(Mechanisms(tuple(mechanisms.values())), taken[:, layout.arrays.of_column]))


def gaps_like(dataset: Any) -> Gaps:
    """The patterns of a `Dataset` that was imputed, given an outcome above its median or not."""
    recipe, layout, y = dataset.recipe, dataset.layout, dataset.data.y
    sources = [
        {one.column for part in recipe.terms[term].parts for one in recipe.parts[part].piece.inputs}
        for term in layout.terms
    ]
    gaps = dataset.imputer.gaps
    gaps = gaps[[name for name in gaps if gaps[name].any() and any(name in s for s in sources)]]
    taken = np.array([[name in own for own in sources] for name in gaps])
    cut = np.median(y) if np.median(y) < y.max() else y[y < y.max()].max(initial=y.min())
    patterns = Patterns(
        gaps.to_numpy()[np.argsort(y > cut, kind="stable")], cut, int((y <= cut).sum())
    )
    return _floats(Gaps(patterns, taken[:, layout.arrays.of_column]))


def _floats(gaps: Gaps) -> Gaps:
    return jax.tree.map(lambda values: np.asarray(values, float), gaps)


@dataclass(frozen=True)
class CompleteCases:
    """A job, for data with NaN in `x`. Their rows become padding."""

    job: Any

    def __call__(self, tasks: Tasks, one: tuple) -> Selection:
        data, *rest = one
        complete = ~jnp.isnan(data.x).any(axis=1)
        x = jnp.where(complete[:, None], data.x, data.x[complete.argmax()])
        return self.job(tasks, (data._replace(x=x, weights=complete.astype(float)), *rest))


@dataclass(frozen=True)
class ImputeAndSelect:
    """`SelectEach`, after imputing the columns that are no products.

    All methods get the same values.

    Attributes
    ----------
    plain
        Those columns.
    incomplete
        The span among them of each variable that has gaps.
    products
        For each design column, the positions among them of its factors.
    """

    model: Model
    count: int
    cycles: int
    plain: tuple[int, ...]
    incomplete: tuple[range, ...]
    products: tuple[tuple[int, ...], ...]

    @classmethod
    def of(
        cls, model: Model, count: int, cycles: int, layout: Layout, gaps: Gaps, source: Source
    ) -> "ImputeAndSelect":
        """For one scenario."""
        require(model.family.unit is None, "The imputation models do not allow for matching.")
        names = [name for name in layout.columns if ":" not in name]
        for column in layout.columns:
            known = set(column.split(":")) <= set(names)
            require(known, f"To impute, the parts of {column!r} must be terms too.")
        lost, incomplete = gaps.columns.any(axis=0), []
        for term, members in layout.terms.items():
            own = [layout.columns[j] for j in members]
            if own[0] in names and lost[members[0]]:
                levels = len(own) == 1 or _are_levels(own, source)
                require(levels, f"A study cannot impute {term!r}, whose columns are not levels.")
                incomplete.append(range(names.index(own[0]), names.index(own[-1]) + 1))
        chain_of(incomplete, len(names), cycles)
        products = tuple(tuple(map(names.index, column.split(":"))) for column in layout.columns)
        return cls(
            model,
            count,
            cycles,
            tuple(map(layout.columns.index, names)),
            tuple(incomplete),
            products,
        )

    def __call__(self, tasks: Tasks, one: tuple[Data, Array]) -> Selection:
        data, number = one
        key = jax.random.fold_in(replicate_key(tasks.common.shared_root, number), 2)
        chain = jax.tree.map(jnp.asarray, chain_of(self.incomplete, len(self.plain), self.cycles))
        given = data._replace(x=data.x[:, np.array(self.plain)])
        values = impute(key, chain, given, self.model.family, self.count).values.swapaxes(0, 1)
        x = jnp.stack([values[..., np.array(own)].prod(axis=-1) for own in self.products], axis=-1)
        return SelectEach(self.model)(
            tasks, (data._replace(x=x[:, 0], imputed=Data(x, None)), number)
        )


def _are_levels(columns: list[str], source: Source) -> bool:
    """Whether a term's columns mark the levels of a factor. Only a user's data have others."""
    source = source.source if isinstance(source, Derived) else source
    if not isinstance(source, Resampled):
        return True
    values = source.table[:, list(map(source.names.index, columns))]
    return bool(np.isin(values, (0, 1)).all() and (values.sum(axis=1) <= 1).all())
