"""SSVS in several imputations: the posterior is the mixture of theirs (Zhou and Reiter, 2010)."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsel.models import Problem, Terms
from jaxsel.models.trouble import Trouble
from jaxsel.pytrees import record
from jaxsel.selection.base import Selection
from jaxsel.selection.ssvs.draws import Draws

_KEPT = 128  # draws of each chain of each imputation


@record
class Mixture:
    """The chains of all imputations are kept side by side. Diagnostics are within imputations."""

    sampler: Any

    def __call__(self, key: Array, problem: Problem, terms: Terms) -> Selection:
        assert problem.imputed is not None
        sampler = replace(self.sampler, capacity=min(self.sampler.capacity, _KEPT))
        count, model = len(problem.imputed.size), replace(problem.model, pooled=False)

        def run(pair: tuple[Array, Problem]) -> Selection:
            return sampler(pair[0], replace(pair[1], model=model, basis=problem.basis), terms)

        _, each, summaries, kept, _ = lax.map(run, (jax.random.split(key, count), problem.imputed))
        coef, gamma = (
            a.swapaxes(0, 1).reshape(a.shape[1], -1, a.shape[3]) for a in (kept.coef, kept.gamma)
        )
        draws = Draws(coef, gamma, kept.rows.min(), kept.stride.max())
        result = jax.tree.map(lambda values: values[0], each)._replace(
            coef=each.coef.mean(axis=0),
            se=jnp.sqrt((each.se**2).mean(axis=0) + each.coef.var(axis=0)),
            status=Trouble.worst(each.status, each.coef).status,
        )
        if problem.level is not None:
            result = result._replace(limits=draws.limits(problem.level, result.coef, result.se))

        summary = {name: values.mean(axis=0) for name, values in summaries.items()}
        summary["draws"] = summaries["draws"].sum()
        means = {"inclusion": summaries["inclusion"], "coef": each.coef[:, model.intercepts :]}
        for name, values in means.items():
            summary[f"{name}_mcse"] = values.std(axis=0, ddof=1) / jnp.sqrt(count)
            summary[f"{name}_ess"] = summaries[f"{name}_ess"].sum(axis=0)
            summary[f"{name}_rhat"] = summaries[f"{name}_rhat"].max(axis=0)
        return Selection(summary["inclusion"] >= 0.5, result, summary, draws)
