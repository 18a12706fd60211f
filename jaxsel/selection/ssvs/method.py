"""SSVS, as users name and set it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from jaxsel.errors import require
from jaxsel.models import Layout, Model
from jaxsel.selection.base import Detail, Method, Selector
from jaxsel.selection.options import Default, option
from jaxsel.selection.ssvs.noise import CHAINS
from jaxsel.selection.ssvs.posterior import SpikeAndSlab
from jaxsel.selection.ssvs.prior import IndicatorPrior

_DRAWS, _POSITIVE = (4 * CHAINS, 2**26), (0, math.inf)
_KEPT = 1024  # of each chain, when the run's length is not fixed in advance
_DEFAULT_W = Default(0.5)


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

    w: float | Mapping[str, float] = option(_DEFAULT_W, "The prior inclusion probability.", (0, 1))
    slab_mean: float | Mapping[str, float] = option(
        0.0, "The prior mean of an effect.", (-math.inf, math.inf), False
    )
    spike_variance: float | None = option(None, "Default: 0.01 / n.", _POSITIVE, False)
    slab_variance: float = option(1.0, "Default: 1.", _POSITIVE, False)
    standardize: bool = option(True, "Take each column per SD (the default).")
    w_beta: tuple[float, float] | None = option(None, "A,B of a Beta prior on w.")
    heredity: bool = option(False, "An interaction can be in only while its parts are.")
    draws: int | None = option(None, "A fixed number of draws.", _DRAWS)
    max_draws: int = option(2**19, "The limit on draws.", _DRAWS)
    mcse: float | None = option(None, "The Monte Carlo error to reach.", _POSITIVE, False)
    rhat: float | None = option(None, "The split R-hat to reach.", (1, math.inf), False)

    name = "ssvs"
    pads = True
    random = True
    details: ClassVar[Mapping[str, Detail]] = {"inclusion": Detail("terms"), "draws": Detail()}

    def __post_init__(self) -> None:
        super().__post_init__()
        narrower = (self.spike_variance or 0) < self.slab_variance
        require(narrower, "`spike_variance` must be below `slab_variance`.")
        if self.w_beta is not None:
            shapes = np.asarray(self.w_beta)
            require(
                shapes.shape == (2,) and (shapes > 0).all() and np.isfinite(shapes).all(),
                "`w_beta` must be two positive numbers.",
            )

    def unused(self) -> dict[str, str]:
        reasons = {} if self.w_beta is None else {"w": "`w_beta` gives w a prior"}
        return reasons | ({} if self.draws is None else {"max_draws": "`draws` fixes the length"})

    def refusal(self, model: Model) -> str | None:
        if model.firth:
            return "SSVS has a proper prior and needs no penalty: unset `firth`."
        if model.spoilt_by:
            return model.no_likelihood("SSVS")
        return "SSVS reports posterior SDs: unset `robust`." if model.robust else None

    def brings_parts(self, layout: Layout) -> np.ndarray:
        """Every part has a coefficient, if only the spike's."""
        return self.has_parts(layout) & self.standardize

    def pooled(self, selector: Selector, model: Model) -> Selector:
        from jaxsel.selection.ssvs.mixture import Mixture

        return Mixture(selector)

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
        from jaxsel.selection.ssvs.sampler import Sampler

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
