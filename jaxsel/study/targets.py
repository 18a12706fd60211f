"""Solve a population's constants for a prevalence, censoring share, R² or AUC.

Given the covariates, each of these has a smooth expectation over the outcome. Its mean over one
large fixed sample is therefore differentiable, and L-BFGS solves for the constants. The answer is
then checked on new people whose outcomes are really drawn.
"""

from collections.abc import Callable
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax
from jax.scipy.special import logit

from jaxsel.batch.executor import in_order, map_replicates, replicate_key, stream
from jaxsel.batch.hardware import Hardware
from jaxsel.batch.identity import identify
from jaxsel.errors import StudyError
from jaxsel.models import Data
from jaxsel.models.concordance import concordance
from jaxsel.simulate import Gaussian, Population, Weibull
from jaxsel.study.scenario import Scenario

_BLOCK, _BLOCKS = 2**14, 16
_STEPS = 100
_SOLVED = 1e-4  # on the logit scale
_CHECK = 6  # standard errors


def tune(scenarios: list[Scenario]) -> list[Scenario]:
    """The scenarios with their targets met. Those that ask the same question share its answer.

    Prevalence and censoring move the intercept, AUC multiplies all effects, and R² sets the
    outcome's SD. The answer does not depend on the study's seed.
    """
    hardware = Hardware.find()
    alone = Hardware(hardware.devices[:1], hardware.workers, 1)
    questions = {s.name: identify((s.population, s.targets)).digest or s.name for s in scenarios}
    first = {questions[s.name]: s for s in reversed(scenarios)}
    asked = [s for s in scenarios if s.targets and first[questions[s.name]] is s]

    def answer(scenario: Scenario) -> Population:
        shared = scenario.population, jax.tree.map(np.float64, scenario.targets)
        found = map_replicates(_solve, shared, lambda _: stream("targets")[None], 1, alone)
        constants, *checks = jax.tree.map(lambda values: values[0, ...], found)
        _check(scenario, *checks)
        return jax.tree.unflatten(jax.tree.structure(scenario.population), constants)

    found = in_order(answer, asked, hardware.workers)
    answers = dict(zip((questions[s.name] for s in asked), found, strict=True))
    return [replace(s, population=answers.get(questions[s.name], s.population)) for s in scenarios]


def _check(scenario: Scenario, expected: dict, drawn: dict, errors: dict) -> None:
    for name, target in scenario.targets.items():
        solved = abs(expected[name] - target) <= _SOLVED * target * (1 - target)
        if not (solved and abs(drawn[name] - target) <= _CHECK * errors[name]):
            nearest = (
                f" The nearest that was found is {drawn[name]:.4g}."
                if np.isfinite(drawn[name])
                else ""
            )
            raise StudyError(
                f"scenario {scenario.name!r}: targets: {name} = {target:g} cannot be reached with "
                f"these covariates, effects and follow-up.{nearest}"
            )


def _solve(shared: tuple[Population, dict[str, Array]], root: Array) -> tuple:
    population, targets = shared

    def risks(number: Array) -> Array:
        covariates = population.covariates(replicate_key(root, number), _BLOCK)
        return replace(population, intercept=0.0).predictor(covariates)

    risk, fresh = lax.map(risks, jnp.arange(2 * _BLOCKS)).reshape(2, -1)
    risk = jnp.sort(risk) if "auc" in targets else risk
    centre, spread = risk.mean(), risk.std()
    outcome, ends = population.outcome, jnp.full(len(risk), jnp.inf)
    if isinstance(outcome, Weibull):
        ends = outcome.end_of_follow_up(replicate_key(root, 2 * _BLOCKS), len(risk))

    def factor(free: Array) -> Array | float:
        return jnp.exp(free[1]) / spread if "auc" in targets else 1.0

    def tuned(free: Array) -> Population:
        """`free` is the mean predictor, and the log of its SD or of the outcome's."""
        scale = factor(free)
        moved = replace(population, effects=jax.tree.map(lambda b: b * scale, population.effects))
        if isinstance(outcome, Gaussian):
            return replace(moved, outcome=replace(outcome, sd=spread * jnp.exp(free[1])))
        if targets.keys() & {"prevalence", "censoring"}:
            return replace(moved, intercept=free[0] - scale * centre)
        return moved

    def expected(free: Array) -> dict[str, Array]:
        now = tuned(free)
        predictor = now.intercept + risk * factor(free)
        if isinstance(now.outcome, Gaussian):
            return {"r2": spread**2 / (spread**2 + now.outcome.sd**2)}
        if isinstance(outcome, Weibull):
            hazard = outcome.rate * jnp.exp(predictor + outcome.shape * jnp.log(ends))
            return {"censoring": jnp.exp(-hazard).mean()}
        ill = jax.nn.sigmoid(predictor)
        well_below = jnp.cumsum(1 - ill) - (1 - ill) / 2
        return {"prevalence": ill.mean(), "auc": ill @ well_below / (ill.sum() * (1 - ill).sum())}

    def loss(free: Array) -> Array:
        found = expected(free)
        return jnp.stack([(logit(found[k]) - logit(targets[k])) ** 2 for k in targets]).sum()

    start = jnp.zeros(2)
    if isinstance(outcome, Weibull):
        start = start.at[0].set(-jnp.log(outcome.rate) - outcome.shape * jnp.log(jnp.mean(ends)))
    free = _minimise(loss, start)
    solved = tuned(free)
    predictors = solved.intercept + factor(free) * fresh.reshape(_BLOCKS, _BLOCK)
    checks = _measure(replicate_key(root, 2 * _BLOCKS + 1), solved, predictors, list(targets))
    # The constants go without their names, which the cache must not hold.
    return jax.tree.leaves(solved), expected(free), *checks


def _minimise(loss: Callable[[Array], Array], start: Array) -> Array:
    solver, value_and_grad = optax.lbfgs(), optax.value_and_grad_from_state(loss)

    def step(carry: tuple) -> tuple:
        free, state, count, _ = carry
        value, grad = value_and_grad(free, state=state)
        move, state = solver.update(grad, state, free, value=value, grad=grad, value_fn=loss)
        return jnp.where(value > 1e-16, free + move, free), state, count + 1, value

    carry = start, solver.init(start), 0, jnp.array(jnp.inf)
    return lax.while_loop(lambda c: (c[2] < _STEPS) & (c[3] > 1e-16), step, carry)[0]


def _measure(
    key: Array, population: Population, predictors: Array, names: list[str]
) -> tuple[dict, dict]:
    """Each property in fresh blocks of people: its mean, and the error of the whole exercise."""

    def block(pair: tuple[Array, Array]) -> dict[str, Array]:
        y, predictor = population.outcome(*pair)[0], pair[1]
        measures = {
            "prevalence": y.mean,
            "censoring": lambda: 1 - y.mean(),
            "r2": lambda: 1 - jnp.mean((y - predictor) ** 2) / y.var(),
            "auc": lambda: concordance(predictor, Data(None, y)),
        }
        return {name: measures[name]() for name in names}

    blocks = lax.map(block, (jax.random.split(key, _BLOCKS), predictors))
    errors = {
        k: jnp.nanstd(v, ddof=1) * (2 / _BLOCKS) ** 0.5 + 1 / (_BLOCK * _BLOCKS)
        for k, v in blocks.items()
    }
    return jax.tree.map(jnp.nanmean, blocks), errors
