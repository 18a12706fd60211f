"""What is timed, against whom, and toward which ratio."""

import math
from dataclasses import dataclass, field

_PEERS = {
    ("logistic", "fit"): ("fastglm", "Rfast", "statsmodels", "numba"),
    ("logistic", "backward"): ("Rfast", "fastglm"),
    ("logistic", "forward"): ("Rfast",),
    ("logistic", "abe"): ("fastglm",),
    ("logistic", "ssvs"): ("BoomSpikeSlab DA", "BoomSpikeSlab mixed", "BoomSpikeSlab TIM"),
    ("linear", "fit"): ("lm.fit", "Rfast", "statsmodels"),
    ("linear", "backward"): ("lm.fit",),
    ("linear", "forward"): ("Rfast",),
}
#: Not packages that do the job, so the general target does not apply to them.
YARDSTICKS = ("numba", "one coxph.fit", "imports")
OTHER = "other checkout"
FOLDS = 10  # of a lasso, which every entrant deals out to the rows in turn


@dataclass(frozen=True)
class Cell:
    """One piece of work. `targets` are speed ratios, by the start of a peer's name."""

    family: str
    method: str
    n: int
    p: int
    replicates: int = 1
    interface: str = "arrays"  # or "frame", or "command"
    call: str = "select"  # of a frame or a command: or "stability", "calibrate" or "compare"
    entry: bool = False  # delayed, in a Cox model
    cases: int = 1  # in each matched set, with twice as many controls
    w: float = 0.5
    draws: int = 16_384
    peer_draws: int = 3000
    targets: dict[str, float] = field(default_factory=dict)
    only: tuple[str, ...] | None = None

    @property
    def name(self) -> str:
        """What ``--only`` matches."""
        shape = f"n={self.n} p={self.p} R={self.replicates}" + " entry" * self.entry
        call = "" if self.call == "select" else f" {self.call}"
        cases = "" if self.cases == 1 else f" cases={self.cases}"
        return f"{self.family} {self.method} {self.interface} {shape}{call}{cases}"

    @property
    def peers(self) -> tuple[str, ...]:
        """Those that can do the same work, and any that has a target."""
        if self.only is not None:
            return self.only
        usual = _PEERS.get((self.family, self.method), ("survival",))
        return usual + tuple(k for k in self.targets if not any(u.startswith(k) for u in usual))

    def target(self, peer: str) -> float | None:
        """The ratio to reach against `peer`, if there is one."""
        general = 2.0 if self.replicates >= 100 and peer not in YARDSTICKS else None
        return next((v for k, v in self.targets.items() if peer.startswith(k)), general)


def verdict(ratio: float, target: float | None) -> str:
    """Whether a ratio reaches its target, if it has one."""
    if math.isnan(ratio):
        return "missing"
    return "" if target is None else "met" if ratio >= target else "missed"


def _lasso(family: str, n: int, p: int) -> Cell:
    """Ten-fold cross-validation. A peer's "paths" are the eleven fits, with nothing scored."""
    narrow, targets = p <= 20, {"cv.glmnet": 3.0, "glmnet paths": 2.0, "adelie paths": 2.0}
    if narrow:
        targets = {"cv.glmnet": 40.0 if family == "linear" else 12.0}
    return Cell(family, "lasso", n, p, 100 if narrow else 10, targets=targets, only=(*targets,))


_BOOM = "BoomSpikeSlab"
CELLS = [
    Cell("logistic", "fit", 1000, 12, 1000, targets={"fastglm": 8, "numba": 2}),
    Cell("logistic", "fit", 100, 5, 10_000),
    Cell("logistic", "fit", 10_000, 50, 100),
    Cell("logistic", "fit", 2000, 200, 100),
    Cell("logistic", "fit", 100_000, 20),
    Cell("logistic", "backward", 1000, 12, 1000, targets={"Rfast": 40}),
    Cell("logistic", "backward", 2000, 50, 100, only=("fastglm",)),
    Cell("logistic", "forward", 1000, 12, 1000, targets={"Rfast": 15}),
    Cell("logistic", "forward", 2000, 200, 100),
    Cell("logistic", "abe", 120, 7, 1000),
    Cell("linear", "fit", 100, 5, 10_000),
    Cell("linear", "fit", 1000, 12, 1000),
    Cell("linear", "fit", 10_000, 50, 100),
    Cell("linear", "backward", 250, 13, 1000),
    Cell("linear", "forward", 1000, 50, 100),
    Cell("cox", "fit", 120, 7, 10_000, targets={"survival": 3}),
    Cell("cox", "fit", 2000, 20, 100),
    Cell("cox", "fit", 100_000, 7, targets={"survival": 1}),
    Cell("cox", "fit", 500, 7, 1000, entry=True, targets={"survival": 3}),
    Cell("cox", "fit", 100_000, 7, entry=True, targets={"survival": 1}),
    Cell("cox", "abe", 120, 7, 1000, targets={"one coxph.fit": 0.5}),
    Cell("conditional_logistic", "fit", 600, 10, 1000),
    Cell("conditional_logistic", "fit", 600, 10, 100, cases=2),
    Cell("conditional_logistic", "backward", 600, 10, 100),
    Cell("logistic", "ssvs", 1000, 12, 8, targets={_BOOM: 1000, "JAGS": 300}),
    Cell("logistic", "ssvs", 200, 50, 1, w=0.2, draws=65_536, targets={_BOOM: 5}),
    Cell("logistic", "ssvs", 1000, 100, 1, w=0.2, draws=32_768, targets={_BOOM: 5}),
    Cell("logistic", "ssvs", 2000, 500, 1, w=0.01, draws=4096, peer_draws=150, targets={_BOOM: 5}),
    *(
        _lasso(family, n, p)
        for n, p in ((250, 20), (1000, 12), (1000, 100), (100, 1000))
        for family in ("linear", "logistic", "poisson", "cox")
    ),
    Cell("linear", "best_subset", 250, 20, 100, targets={"leaps": 2}, only=("leaps",)),
    Cell("logistic", "best_subset", 250, 20, 100, targets={"leaps": 0.05}, only=("leaps",)),
    Cell("logistic", "fit", 250, 10, interface="frame"),
    Cell("cox", "abe", 250, 10, interface="frame"),
    Cell("cox", "abe", 250, 10, 1000, "frame", "stability"),
    Cell("cox", "abe", 250, 10, 1000, "frame", "calibrate"),
    Cell("cox", "abe", 250, 10, 1000, "frame", "compare"),
    # A study with 500 bootstrap samples in each replicate. Here each of them counts as one.
    Cell(
        "logistic",
        "backward",
        200,
        7,
        50_000,
        "frame",
        "coverage",
        targets={"fastglm": 20},
        only=("fastglm",),
    ),
    Cell(
        "logistic", "fit", 10**6, 30, 1, "frame", targets={"statsmodels": 2}, only=("statsmodels",)
    ),
    Cell("cox", "abe", 250, 10, 1, "command", targets={"imports": 0.5}, only=("imports",)),
    Cell("cox", "abe", 250, 10, 1000, "command", "stability", only=("imports",)),
    Cell("logistic", "backward", 100_000, 20, 1, "command", only=("imports",)),
]
