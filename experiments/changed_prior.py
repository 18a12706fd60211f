"""A Student-t slab in place of the normal one: stock NUTS, vmapped over replicates.

python -m experiments.changed_prior
"""

import jax
import numpy as np
import numpyro.distributions as dist
from jax import Array
from numpyro.infer import MCMC, NUTS

import jaxsel
from jaxsel import models, simulate
from jaxsel.selection.ssvs.model import ssvs_model

NAMES = ["strong", "weak", "noise"]
POPULATION = simulate.Population(
    simulate.Copula.of(dict.fromkeys(NAMES, simulate.Normal())),
    {"strong": 1.2, "weak": 0.4},
    simulate.Bernoulli(),
)
LAYOUT = models.Layout.of(NAMES)
# NUTS crosses between spike and slab only if the spike is not too narrow.
PRIOR = jaxsel.SSVS(spike_variance=0.005, standardize=False).prior(LAYOUT)


def inclusion(key: Array) -> Array:
    """Draw one data set, and give each term's inclusion probability in it."""
    data_key, chain_key = jax.random.split(key)
    data = simulate.draw_population(data_key, POPULATION, 200).data(NAMES)
    posterior = PRIOR.posterior(models.prepare(data, models.Model()), LAYOUT.arrays)
    mcmc = MCMC(NUTS(ssvs_model), num_warmup=300, num_samples=1000, progress_bar=False)
    mcmc.run(chain_key, posterior, slab=dist.StudentT(3.0))
    return mcmc.get_samples()["inclusion"].mean(axis=0)


def main(replicates: int = 32) -> dict[str, float]:
    """The mean inclusion probability of each term."""
    with jax.enable_x64(True):
        found = jax.jit(jax.vmap(inclusion))(jax.random.split(jax.random.key(0), replicates))
    return dict(zip(NAMES, np.asarray(found).mean(axis=0).round(3).tolist(), strict=True))


if __name__ == "__main__":
    print(main())
