"""How a fit or a selection ended."""

from enum import IntEnum

import numpy as np


class Status(IntEnum):
    """The outcome of one replicate. The codes are fixed, and their order means nothing."""

    OK = 0
    ALIASED = 1
    POOR_MIXING = 2
    STEP_LIMIT = 3
    SEPARATION = 4
    NOT_CONVERGED = 5
    PERFECT_FIT = 6
    CONSTANT_OUTCOME = 7
    NOT_FINITE = 8
    SELECTOR_ERROR = 9
    FIRTH_FALLBACK = 10

    @property
    def cause(self) -> str:
        """The word for this status in tables and in `DataError.cause`."""
        return self.name.lower()

    @property
    def explanation(self) -> str:
        """What happened, in a sentence."""
        return _EXPLANATIONS[self]


_EXPLANATIONS = {
    Status.OK: "The analysis finished normally.",
    Status.ALIASED: "A constant or collinear column was left out; its coefficient is missing.",
    Status.POOR_MIXING: "The sampler stopped before its Monte Carlo errors were small.",
    Status.STEP_LIMIT: "The search reached its step limit.",
    Status.SEPARATION: "The outcome is separated, so an estimate is infinite.",
    Status.NOT_CONVERGED: "The fit did not converge.",
    Status.PERFECT_FIT: "The model fits the outcome exactly, so there is no error to test against.",
    Status.CONSTANT_OUTCOME: "The outcome does not vary, or there are no informative events.",
    Status.NOT_FINITE: "The data hold values that are missing, infinite or impossible here.",
    Status.SELECTOR_ERROR: "The user's selector raised an error, or gave coefficients of no use.",
    Status.FIRTH_FALLBACK: "The outcome is separated, so Firth's penalised fit was used instead.",
}


#: Those that leave estimates to report.
WITH_ESTIMATES = (
    Status.OK,
    Status.ALIASED,
    Status.FIRTH_FALLBACK,
    Status.POOR_MIXING,
    Status.STEP_LIMIT,
)
#: From harmless to fatal. A replicate with several troubles reports the last of them.
BY_SEVERITY = (
    *WITH_ESTIMATES,
    Status.SEPARATION,
    Status.NOT_CONVERGED,
    Status.PERFECT_FIT,
    Status.CONSTANT_OUTCOME,
    Status.NOT_FINITE,
    Status.SELECTOR_ERROR,
)


def count_causes(codes: np.ndarray) -> dict[Status, int]:
    """How often each status but OK occurs."""
    return {Status(code): int(n) for code, n in enumerate(np.bincount(codes)) if code and n}
