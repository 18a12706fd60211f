"""One replicate's recorded steps or draws, in a form for people."""

from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxsel.models import Layout
from jaxsel.selection.driver import Action, Step

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = ["step", "action", "term", "statistic", "df", "p", "change", "protected", "reason"]
_SCREEN = (Action.PASS_SCREEN, Action.FAIL_SCREEN)
_REASONS = {
    Action.ENTER: "meets the criterion to enter",
    Action.REMOVE: "fails the criterion to stay",
    Action.LEAVE_OUT: "fails the criterion to be included",
    Action.PASS_SCREEN: "passes the screen",
    Action.FAIL_SCREEN: "fails the screen",
}


def steps_table(
    steps: Any, layout: Layout, intercepts: int, screen: bool = False
) -> "pd.DataFrame":
    """A row for each action of a search or, with `screen`, for each test of a first screen."""
    import pandas as pd

    rows = []
    names = list(layout.terms)
    if isinstance(steps, Step):

        def turn(cell: tuple[int, int]) -> tuple[int, bool, float]:
            vetoed = steps.action[cell] == Action.KEEP_CONFOUNDER
            return cell[0], not vetoed, -steps.log_p[cell] if vetoed else 0.0

        for cell in sorted(zip(*np.nonzero(steps.action), strict=True), key=turn):
            code, statistic, df, log_p, change, column = (values[cell] for values in steps)
            action = Action(code)
            if (action in _SCREEN) != screen:
                continue
            if action not in (Action.REMOVE, Action.KEEP_CONFOUNDER):
                change = np.nan
            protected, reason = None, _REASONS.get(action)
            if action == Action.KEEP_CONFOUNDER:
                protected = layout.columns[column - intercepts]
                reason = f"removal would change {protected} by {change:.3g}"
            test = float(statistic), int(df), float(np.exp(log_p))
            rows.append(
                [cell[0], action.name.lower(), names[cell[1]], *test, change, protected, reason]
            )
    numbers = {turn: j + 1 for j, turn in enumerate(dict.fromkeys(row[0] for row in rows))}
    if not rows:
        return _no_steps().copy()
    return pd.DataFrame([[numbers[turn], *rest] for turn, *rest in rows], columns=_COLUMNS)


@cache
def _no_steps() -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(columns=_COLUMNS).astype({"step": int})


def draws_of(history: Any, intercepts: int) -> dict[str, np.ndarray]:
    """SSVS draws by name, each chains x draws x (columns or terms)."""
    coef, gamma = (np.swapaxes(rows[: history.rows], 0, 1) for rows in history[:2])
    return {"beta": coef[..., intercepts:], "gamma": gamma}
