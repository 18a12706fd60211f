"""Resampling inside a study: each replicate's selection, repeated in resamples of its data."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsel.backend import joined
from jaxsel.batch.executor import replicate_key
from jaxsel.batch.jobs import Select
from jaxsel.batch.tasks import Task, Tasks
from jaxsel.errors import require
from jaxsel.models import Data, Inference, Model
from jaxsel.selection import Selection
from jaxsel.study.schema import ResamplingKeys, parse


@dataclass(frozen=True)
class Resampling:
    """`count` resamples, each a `fraction` of the rows or of the matched sets."""

    count: int
    fraction: float
    replace: bool

    @classmethod
    def of(cls, table: Any) -> "Resampling":
        """From a method's `resampling` table."""
        keys: ResamplingKeys = parse(ResamplingKeys, table)
        whole = keys.scheme == "bootstrap"
        require(not (whole and keys.fraction), "A bootstrap has its size: leave `fraction` unset.")
        return cls(
            keys.resamples, 1.0 if whole else keys.fraction or 0.5, keys.scheme != "subsample"
        )

    def size(self, units: int) -> int:
        """The units in one resample."""
        return round(self.fraction * units)


@dataclass(frozen=True)
class SelectAndResample:
    """`Select`, with how often the resamples have each term, and the bootstrap's own intervals.

    Those are the ones that `stability` gives: percentiles, with zeros where a term is not selected.
    A replicate in which most resamples fail has none.
    """

    model: Model
    resampling: Resampling
    units: int  # the rows, or the matched sets, of a replicate

    def __call__(self, tasks: Tasks, one: tuple[Data, Array]) -> Selection:
        return tasks.each(lambda task, _: (self._resampled(task, one), None))

    def _resampled(self, task: Task, one: tuple[Data, Array]) -> Selection:
        (data, number), plan, unit = one, self.resampling, self.model.family.unit
        root = jax.random.fold_in(replicate_key(task.shared_root, number), 1)

        def select(turn: Array) -> tuple[Array, Array]:
            key = jax.random.fold_in(root, turn)
            size = plan.size(self.units)
            if plan.replace:
                drawn = (self.units * jax.random.uniform(key, (size,), float)).astype(jnp.int32)
            else:
                drawn = jax.random.permutation(key, jnp.arange(self.units, dtype=jnp.int32))[:size]
            if unit is None:
                sample = data.take(drawn)._replace(origin=drawn)
            else:
                sample = data._replace(
                    weights=jnp.zeros(self.units).at[drawn].add(1)[getattr(data, unit)]
                )
            own = jax.random.key_data(jax.random.fold_in(replicate_key(task.root, number), turn))
            inner = task._replace(root=own, shared_root=jax.random.key_data(key), level=None)
            found = Select(self.model)(inner, (sample, number))
            usable = self.model.usable(found.estimates.status)
            return found.estimates.coef, jnp.where(usable, found.selected, jnp.nan)

        coefs, selected = joined(lambda: lax.map(select, jnp.arange(plan.count)))
        found = Select(self.model)(task, one)
        summary = found.summary | {"resampled": jnp.nanmean(selected, axis=0)}
        if not (plan.replace and plan.fraction == 1):
            return found._replace(summary=summary)
        shares = jnp.stack([1 - task.level, 1 + task.level]) / 2
        limits = jnp.pad(
            jnp.nanquantile(coefs, shares, axis=0), ((0, 1), (0, 0)), constant_values=jnp.nan
        )
        known = (jnp.isnan(coefs).mean(axis=0) < 0.5) & ~jnp.isnan(found.estimates.coef)
        estimates = found.estimates._replace(
            se=jnp.where(known, jnp.nanstd(coefs, axis=0, ddof=1), jnp.nan),
            limits=jnp.where(known, limits, jnp.nan),
            inference=jnp.int32(Inference.GIVEN),
        )
        return found._replace(estimates=estimates, summary=summary)
