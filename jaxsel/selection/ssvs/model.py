"""SSVS as a NumPyro model, for stock samplers and for changed priors."""

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array

from jaxsel.errors import require
from jaxsel.selection.ssvs.posterior import Posterior


def ssvs_model(posterior: Posterior, slab: dist.Distribution | None = None) -> None:
    """The model that `SSVSKernel` samples, with the indicators summed out so that NUTS can run.

    Its sites are ``coef`` (k,), for the centred design with any intercept first; ``beta`` (p,),
    the covariates' coefficients; and ``inclusion`` (T,), each term's probability of being in
    given `beta`, whose posterior mean is the inclusion probability.

    Parameters
    ----------
    posterior
        From ``SSVS(...).prior(layout).posterior(problem, layout.arrays)``.
    slab
        A distribution for each of the p coefficients, in place of the normal slab.
    """
    prior, offset = posterior.indicators, posterior.problem.model.intercepts
    require(prior.parts is None, "Under heredity the indicators cannot be summed out one by one.")
    anywhere = dist.ImproperUniform(dist.constraints.real_vector, (), posterior.used.shape)
    coef = numpyro.sample("coef", anywhere)
    beta = numpyro.deterministic("beta", coef[offset:])

    w = prior.w
    if prior.beta is not None:
        w = jnp.where(prior.free, numpyro.sample("w", dist.Beta(*prior.beta)), w)
    spike = dist.Normal(0.0, jnp.sqrt(posterior.spike_variance[offset:]))
    if slab is None:
        slab = dist.Normal(posterior.slab_mean[offset:], jnp.sqrt(posterior.slab_variance[offset:]))

    def by_term(part: dist.Distribution, probability: Array) -> Array:
        density = jax.ops.segment_sum(part.log_prob(beta), posterior.terms.of_column, len(w))
        possible = probability > 0
        return density + jnp.where(possible, jnp.log(jnp.where(possible, probability, 1)), -jnp.inf)

    inside, outside = by_term(slab, w), by_term(spike, 1 - w)
    numpyro.factor("spike_and_slab", jnp.logaddexp(inside, outside).sum())
    numpyro.deterministic("inclusion", jax.nn.sigmoid(inside - outside))
    if offset:
        intercept = dist.Normal(posterior.intercept_mean, jnp.sqrt(posterior.intercept_variance))
        numpyro.factor("intercept", intercept.log_prob(posterior.intercept_loading @ coef))
    numpyro.factor("likelihood", posterior.log_likelihood(coef))
