"""SSVS, as users name and set it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np

from jaxsel.errors import require
from jaxsel.models import Layout, Model
from jaxsel.selection.base import Method, Selector, require_within
from jaxsel.selection.ssvs.posterior import SpikeAndSlab
from jaxsel.selection.ssvs.prior import IndicatorPrior

CHAINS = 16
_MOST_DRAWS = 2**26
_KEPT = 1024  # of each chain, when the run's length is not fixed in advance
_DEFAULT_W = 0.5


@dataclass(frozen=True)
class SSVS(Method):
    """Stochastic search variable selection (George and McCulloch, 1993).

    Each term has an indicator. Its coefficients are normal about 0 with `spike_variance` when it
    is out, and about `slab_mean` with `slab_variance` when it is in. The terms with a posterior
    inclusion probability of at least one half are selected.

    Attributes
    ----------
    w
        The prior inclusion probability: a number, or a mapping by term (others get 0.5).
    slab_mean
        A number or a mapping by term (others get 0), always in the data's units.
    spike_variance
        Default: 0.01 / n, times `slab_variance` if that is below 1.
    standardize
        Apply the variances to columns, and a linear outcome, of SD 1.
    w_beta
        ``(a, b)`` for a Beta prior on one w common to all terms, in place of `w`.
    heredity
        An interaction can be in only while all its parts are.
    draws
        A fixed number of draws in all chains together, rounded up to a multiple of 32. Default:
        as many as `mcse` and `rhat` need, up to `max_draws`.
    mcse, rhat
        Limits for every inclusion probability's Monte Carlo error and every split R-hat. A result
        that misses them has the status ``POOR_MIXING``. Defaults: 0.01 and 1.01, or 0.025 and
        1.05 in studies and resampling.
    """

    w: float | Mapping[str, float] = _DEFAULT_W
    slab_mean: float | Mapping[str, float] = 0.0
    spike_variance: float | None = None
    slab_variance: float = 1.0
    standardize: bool = True
    w_beta: tuple[float, float] | None = None
    heredity: bool = False
    draws: int | None = None
    max_draws: int = 2**19
    mcse: float | None = None
    rhat: float | None = None

    name = "ssvs"
    random = True

    def __post_init__(self) -> None:
        require_within(self, 0, 1, "w")
        require_within(self, -math.inf, math.inf, "slab_mean", closed=False)
        require_within(self, 0, math.inf, "slab_variance", "mcse", closed=False)
        require_within(self, 0, self.slab_variance, "spike_variance", closed=False)
        require_within(self, 1, math.inf, "rhat", closed=False)
        require_within(self, 4 * CHAINS, _MOST_DRAWS, "draws", "max_draws")
        require(
            isinstance(self.draws or 0, Integral) and isinstance(self.max_draws, Integral),
            "`draws` and `max_draws` must be whole numbers.",
        )
        if self.w_beta is not None:
            shapes = np.asarray(self.w_beta)
            require(
                shapes.shape == (2,) and (shapes > 0).all() and np.isfinite(shapes).all(),
                "`w_beta` must be two positive numbers.",
            )
            require(self.w == _DEFAULT_W, "Give `w` or `w_beta`, not both.")

    def repeated(self) -> "SSVS":
        return replace(self, mcse=self.mcse or 0.025, rhat=self.rhat or 1.05)

    def prior(self, layout: Layout) -> SpikeAndSlab:
        """The priors for one design."""
        terms = layout.arrays
        indicators = IndicatorPrior(
            np.where(terms.forced, 1.0, layout.by_term(self.w, _DEFAULT_W)),
            None if self.w_beta is None else np.array(self.w_beta, float),
            terms.parts if self.heredity else None,
        )
        return SpikeAndSlab(
            indicators,
            self.offered(layout),
            layout.by_term(self.slab_mean, 0.0),
            np.float64(self.slab_variance),
            np.float64(self.spike_variance or np.nan),
            np.bool_(self.standardize),
        )

    def selector(self, layout: Layout, model: Model) -> Selector:
        from jaxsel.selection.ssvs.sampler import Sampler  # NumPyro is slow to import

        require(not model.firth, "SSVS has a proper prior and needs no penalty: unset `firth`.")
        require(not model.robust, "SSVS reports posterior SDs: unset `robust`.")
        mcse = self.mcse or 0.01
        if self.draws is None:
            # Fewer draws than this could not meet `mcse` for a probability near one half.
            needed = 2 ** math.ceil(math.log2(max(0.25 / mcse**2, 1024)))
            longest = self.max_draws // (2 * CHAINS)
            shortest, capacity = min(needed // (2 * CHAINS), longest, _KEPT // 2), _KEPT
        else:
            shortest = longest = -(-self.draws // (2 * CHAINS))
            capacity = 2 * shortest
        limits = np.float64(mcse), np.float64(self.rhat or 1.01), np.bool_(self.mcse is None)
        return Sampler(self.prior(layout), np.int32(shortest), np.int32(longest), *limits, capacity)
