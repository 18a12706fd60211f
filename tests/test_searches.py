"""Stepwise and purposeful selection, step by step, against loops around statsmodels."""

from dataclasses import dataclass

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx
from scipy import stats
from support import simulated

import jaxsel
from jaxsel.pytrees import record
from jaxsel.selection.stepping import Stepping

EFFECTS = (0.6, -0.5, 0.3, 0.2, 0.0, 0.0)


class Oracle:
    def __init__(self, x, y):
        self.x, self.y = x, y

    def model(self, terms):
        return sm.Logit(self.y, np.column_stack([np.ones(len(self.y)), self.x[:, terms]]))

    def fit(self, terms):
        """By term: the coefficient, and the Wald p-value."""
        found = self.model(terms).fit(disp=False)
        return (dict(zip(terms, a[1:], strict=True)) for a in (found.params, found.pvalues))

    def wald(self, terms):
        return list(self.fit(terms))[1]

    def score(self, terms, term):
        larger, at = self.model([*terms, term]), [*self.model(terms).fit(disp=False).params, 0]
        score = larger.score(at)
        return stats.chi2.sf(score @ np.linalg.solve(-larger.hessian(at), score), 1)

    def stepwise(self, enter, stay):
        inside, seen = [], [set()]
        while True:
            wald = self.wald(inside)
            if inside and wald[term := max(wald, key=wald.get)] > stay:
                inside.remove(term)
                yield "remove", term, wald[term]
                if set(inside) in seen:
                    return
            else:
                score = {j: self.score(inside, j) for j in range(6) if j not in inside}
                if not score or score[term := min(score, key=score.get)] > enter:
                    return
                if {*inside, term} in seen:
                    return
                inside.append(term)
                yield "enter", term, score[term]
            seen.append(set(inside))

    def reduce(self, inside, open_):
        while weak := {j: p for j, p in self.wald(inside).items() if j in open_ and p > 0.1}:
            term = max(weak, key=weak.get)
            open_.remove(term)
            before, after = (
                next(self.fit([j for j in inside if j != out])) for out in (None, term)
            )
            confounds = any(abs(after[j] / before[j] - 1) > 0.15 for j in after)
            yield "keep_confounder" if confounds else "remove", term, weak[term]
            if not confounds:
                inside.remove(term)

    def purposeful(self):
        inside = [j for j in range(6) if self.wald([j])[j] <= 0.25]
        waiting = [j for j in range(6) if j not in inside]
        yield from self.reduce(inside, list(inside))
        again = {j: self.wald([*inside, j])[j] for j in waiting}
        yield from (("enter" if p <= 0.15 else "leave_out", j, p) for j, p in again.items())
        readmitted = [j for j, p in again.items() if p <= 0.15]
        yield from self.reduce(inside + readmitted, readmitted)


@pytest.mark.parametrize(
    ("method", "search", "actions"),
    [
        (jaxsel.Stepwise(alpha_enter=0.3, alpha_stay=0.1), lambda o: o.stepwise(0.3, 0.1), 2),
        (jaxsel.Purposeful(), Oracle.purposeful, 4),
    ],
    ids=["stepwise", "purposeful"],
)
def test_every_step(method, search, actions):
    arrays = simulated("logistic", seed=3, replicates=12, effects=EFFECTS)
    result, seen = jaxsel.select_batch(**arrays, method=method, history=True), set()
    for r in range(12):
        expected, steps = list(search(Oracle(arrays["X"][r], arrays["y"][r]))), result.steps(r)
        assert list(steps["action"] + steps["term"]) == [f"{a}x{j + 1}" for a, j, _ in expected]
        assert list(steps["p"]) == approx([p for *_, p in expected], rel=1e-5)
        seen |= set(steps["action"])
    assert len(seen) == actions


def test_without_the_hierarchy_an_interaction_is_just_a_column():
    arrays = simulated("logistic", seed=0, replicates=12, effects=(0, 0, 1.5, 0, 0, 0))
    names, method = ["a", "b", "a:b", "c", "d", "e"], jaxsel.Stepwise(0.1, hierarchy=False)
    result = jaxsel.select_batch(**arrays, names=names, method=method)
    for r in range(12):
        inside = np.zeros(6, bool)
        for _, term, _ in Oracle(arrays["X"][r], arrays["y"][r]).stepwise(0.1, 0.1):
            inside[term] ^= True
        assert_array_equal(result.selected[r], inside)
    assert (result.selected[:, 2] & ~result.selected[:, 0]).any()


@record
class Short(Stepping):
    def max_steps(self, count):
        return 3


@dataclass(frozen=True)
class Hurried(jaxsel.Backward):
    def selector(self, layout, model):
        return Short(**vars(super().selector(layout, model)))


def test_a_search_that_reaches_its_limit_reports_the_model_that_it_has():
    arrays = simulated("logistic", seed=3, replicates=1, effects=EFFECTS)
    result = jaxsel.select_batch(**arrays, method=Hurried(0.0))
    oracle, inside = Oracle(arrays["X"][0], arrays["y"][0]), list(range(6))
    for _ in range(2):
        wald = oracle.wald(inside)
        inside.remove(max(wald, key=wald.get))
    assert (result.status_counts(), result.usable[0]) == ({"step_limit": 1}, True)
    assert_allclose(result.coef[0, inside], list(next(oracle.fit(inside)).values()), rtol=1e-6)
