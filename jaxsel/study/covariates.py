"""The covariates of a scenario, from their tables."""

import itertools
import json
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from pydantic import Field, create_model
from scipy.sparse.csgraph import connected_components

from jaxsel import simulate
from jaxsel.batch.limits import MAX_COLUMNS, check_size
from jaxsel.errors import InputError, require, unknown
from jaxsel.models import Layout
from jaxsel.pytrees import record, static
from jaxsel.simulate.covariates import Assigned, Columns, Source, factors
from jaxsel.simulate.population import OUTCOME
from jaxsel.study.schema import (
    CorrelationKeys,
    Count,
    DerivedKeys,
    Number,
    Positive,
    Share,
    parse,
    parse_kind,
    place,
)

_TRANSFORMS: dict[str | None, Callable | None] = {
    None: None,
    "exp": jnp.exp,
    "log": jnp.log,
    "sqrt": jnp.sqrt,
    "square": jnp.square,
    "abs": jnp.abs,
    "step": lambda values: (values > 0).astype(float),
    "expit": jax.nn.sigmoid,
    "floor": jnp.floor,
    "positive": jax.nn.relu,
}


@lru_cache(maxsize=256)
def _scipy(name: str, *shapes: float, loc: float = 0, scale: float | None = None) -> Any:
    from scipy import stats

    require(scale is None or scale > 0, "`high` must be above `low`.")
    where = {"loc": loc} | ({} if scale is None else {"scale": scale})
    return simulate.from_scipy(getattr(stats, name)(*shapes, **where))


_LIST = list[Number]
#: For each distribution: how to make it, and its keys with their types and defaults.
_MARGINS: dict[str, tuple[Callable, dict[str, Any]]] = {
    "normal": (simulate.Normal, {"mean": (Number, 0.0), "sd": (Positive, 1.0)}),
    "binary": (simulate.binary, {"probability": Share}),
    "ordinal": (simulate.ordinal, {"probabilities": _LIST, "values": (_LIST | None, None)}),
    "categorical": (simulate.ordinal, {"probabilities": _LIST}),
    "uniform": (
        lambda low, high: _scipy("uniform", loc=low, scale=high - low),
        {"low": (Number, 0.0), "high": (Number, 1.0)},
    ),
    "lognormal": (
        lambda meanlog, sdlog: _scipy("lognorm", sdlog, scale=np.exp(meanlog)),
        {"meanlog": (Number, 0.0), "sdlog": (Positive, 1.0)},
    ),
    "exponential": (lambda rate: _scipy("expon", scale=1 / rate), {"rate": (Positive, 1.0)}),
    "gamma": (
        lambda shape, scale: _scipy("gamma", shape, scale=scale),
        {"shape": Positive, "scale": (Positive, 1.0)},
    ),
    "weibull": (
        lambda shape, scale: _scipy("weibull_min", shape, scale=scale),
        {"shape": Positive, "scale": (Positive, 1.0)},
    ),
    "beta": (lambda a, b: _scipy("beta", a, b), {"a": Positive, "b": Positive}),
    "t": (lambda df: _scipy("t", df), {"df": Annotated[Number, Field(ge=1)]}),
    "chi_squared": (lambda df: _scipy("chi2", df), {"df": Positive}),
    "poisson": (lambda mean: _scipy("poisson", mean), {"mean": Positive}),
    "binomial": (
        lambda trials, probability: _scipy("binom", trials, probability),
        {"trials": Count, "probability": Share},
    ),
    "negative_binomial": (
        lambda mean, size: _scipy("nbinom", size, size / (size + mean)),
        {"mean": Positive, "size": Positive},
    ),
}


@cache
def _keys(distribution: str) -> type:
    fields = {
        k: v if isinstance(v, tuple) else (v, ...) for k, v in _MARGINS[distribution][1].items()
    }
    return create_model(distribution, **fields)  # type: ignore[call-overload]


@record
class _Indicator:
    name: str = static()
    level: int = static()

    def __call__(self, columns: Columns) -> jax.Array:
        return (columns[self.name] == self.level).astype(float)


@dataclass(frozen=True)
class _Names(Collection[str]):
    """Variables and their columns. Finding one of a thousand variables lists nothing."""

    variables: dict[str, list[str]]

    def __contains__(self, name: object) -> bool:
        return name in self.variables or any(name in own for own in self.variables.values())

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys([*self.variables, *itertools.chain(*self.variables.values())]))

    def __len__(self) -> int:
        return sum(1 for _ in self)


@dataclass
class Covariates:
    """How to draw a scenario's covariates, and what they are called.

    Attributes
    ----------
    variables
        The columns of each variable: itself, or a factor's indicators.
    families
        The variables that one table with a `count` stands for.
    roots
        The independent draws on which each variable depends, where that is known.
    consequences
        The variables that are derived from the outcome, in order.
    layouts
        Those made so far, by their terms, for the points of a grid to share.
    """

    source: Source
    variables: dict[str, list[str]]
    families: dict[str, list[str]] = field(default_factory=dict)
    roots: dict[str, frozenset[str]] = field(default_factory=dict)
    consequences: dict[str, Any] = field(default_factory=dict)
    layouts: dict[tuple, Layout] = field(default_factory=dict)
    _covariances: dict[tuple[str, ...], np.ndarray] = field(default_factory=dict)

    @property
    def names(self) -> Collection[str]:
        """Everything that an effect, a weight or a match may name."""
        return _Names(self.variables)

    def spelt_out(self, names: list[str]) -> list[str]:
        """`names`, with each family replaced by its members."""
        return [member for name in names for member in self.families.get(name, [name])]

    def related(self, first: str, second: str) -> bool:
        """Whether two terms may depend on each other."""
        parts = [factors(term, self.names) for term in (first, second)]
        if not self.roots.keys() >= {*parts[0], *parts[1]}:
            return True
        one, other = (frozenset().union(*map(self.roots.__getitem__, names)) for names in parts)
        return bool(one & other) or OUTCOME in one | other

    def covariance(self, names: list[str]) -> np.ndarray:
        """The exact covariance matrix of normal covariates."""
        if (known := self._covariances.get(tuple(names))) is not None:
            return known
        copula = self.source.source if isinstance(self.source, simulate.Derived) else self.source
        drawn = copula.margin_of() if isinstance(copula, simulate.Copula) else {}
        for name in names:
            normal = isinstance(drawn.get(name), simulate.Normal)
            require(
                normal, f"This is exact only for drawn, normal covariates, which {name!r} is not."
            )
        assert isinstance(copula, simulate.Copula)
        position = {name: j for j, name in enumerate(drawn)}
        root = np.array([copula.root[position[name]] * vars(drawn[name])["sd"] for name in names])
        return self._covariances.setdefault(tuple(names), root @ root.T)

    def columns_of(self, term: str) -> list[str]:
        """The design columns of a variable or an interaction."""
        parts = [self.variables.get(name, [name]) for name in factors(term, self.names)]
        check_size(1, int(np.prod([float(len(part)) for part in parts])))
        return [":".join(choice) for choice in itertools.product(*parts)]


def build_covariates(
    tables: Mapping[str, Any], correlations: list, resampled: Covariates | None
) -> Covariates:
    """Drawn covariates, or else `resampled` ones, followed by those derived from them."""
    try:
        text = json.dumps([tables, correlations])
    except (TypeError, ValueError):  # they hold a user's own objects
        return _build(tables, correlations, resampled)
    return _from_text(text) if resampled is None else _build(tables, correlations, resampled)


@lru_cache(maxsize=16)
def _from_text(text: str) -> Covariates:
    """The points of a grid share one correlation matrix, which may take megabytes."""
    tables, correlations = json.loads(text)
    return _build(tables, correlations, None)


def _build(
    tables: Mapping[str, Any], correlations: list, resampled: Covariates | None
) -> Covariates:
    built = resampled or Covariates(None, {})  # type: ignore[arg-type]
    margins: dict[str, Any] = {}
    derived: dict[str, Any] = {}
    causes: dict[str, list[str]] = {}
    for name, table in tables.items():
        with place(f"covariates.{name}"):
            require(":" not in name, "A colon marks an interaction, so a name cannot hold one.")
            members, made = [name], table
            if isinstance(table, Mapping):
                table = dict(table)
                if "count" in table:
                    with place("count"):
                        count: int = parse(
                            Annotated[int, Field(strict=True, ge=0)], table.pop("count")
                        )
                    check_size(1, count + len(built.variables))
                    members = built.families[name] = [f"{name}{j + 1}" for j in range(count)]
                made = _from_table(table, built.names)
            elif hasattr(table, "ppf"):
                made = simulate.from_scipy(table)
            else:
                require(callable(table), 'Must be a table, such as { distribution = "normal" }.')
                made = _Derivation(simulate.Function(table), [*margins, *derived], False)
            for member in members:
                require(member not in built.variables, f"{member!r} is defined twice.")
                built.variables[member] = [member]
                if isinstance(made, _Derivation):
                    causes[member] = made.causes
                    function = made.function
                    if made.binary:
                        require(resampled is None, "With `data`, a covariate cannot be drawn.")
                        margins[lot := f"({member})"] = simulate.Normal()
                        function, causes[member] = Assigned(function, lot), [*made.causes, lot]
                    after = {OUTCOME, *built.consequences} - (set(margins) | set(derived))
                    (built.consequences if after & set(made.causes) else derived)[member] = function
                    continue
                require(resampled is None, "With `data`, other covariates must be derived ones.")
                margins[member] = made
                if isinstance(table, Mapping) and table.get("distribution") == "categorical":
                    levels = {f"{member}[{j}]": j for j in range(1, len(made.values))}
                    built.variables[member] = list(levels)
                    derived |= {column: _Indicator(member, j) for column, j in levels.items()}
                    causes |= {column: [member] for column in levels}
    require(len(built.variables) <= MAX_COLUMNS, f"There are more than {MAX_COLUMNS:,} covariates.")
    with place("correlations"):
        require(
            resampled is None or not correlations, "Resampled rows have their own correlations."
        )
        matrix = np.eye(len(margins))
        for table in correlations:
            places, block = _correlations(table, built, list(margins))
            matrix[np.ix_(places, places)] = block
        if resampled is None:
            built.source = simulate.Copula.of_matrix(margins, matrix)
            built.roots = _roots(list(margins), matrix, causes)
    require(resampled or margins, "Give `covariates` to draw, or `data` to resample.")
    if derived:
        built.source = simulate.Derived(built.source, tuple(derived.values()), tuple(derived))
    return built


class _Derivation(NamedTuple):
    function: Any
    causes: list[str]
    binary: bool


def _from_table(table: dict[str, Any], earlier: Collection[str]) -> Any:
    if "weights" not in table:
        return build_margin(table)
    keys: DerivedKeys = parse(DerivedKeys, table)
    require(keys.transform in _TRANSFORMS, unknown("transform", keys.transform, [*_TRANSFORMS][1:]))
    binary = keys.distribution is not None
    require(not (binary and keys.transform), "The weights of a binary covariate give its log odds.")
    with place("weights (which may name only the outcome, and covariates defined above)"):
        causes = [name for term in keys.weights for name in factors(term, [*earlier, OUTCOME])]
    function = simulate.Combination(keys.weights, keys.constant, _TRANSFORMS[keys.transform])
    return _Derivation(function, causes, binary)


def build_margin(table: Mapping[str, Any]) -> Any:
    """The distribution that a table names."""
    (make, _), rest = parse_kind(table, "distribution", _MARGINS, "normal")
    return make(**dict(parse(_keys(table.get("distribution", "normal")), rest)))


def _roots(
    drawn: list[str], matrix: np.ndarray, causes: dict[str, list[str]]
) -> dict[str, frozenset[str]]:
    """Covariates that are joined by correlations share one root."""
    groups = connected_components(matrix != 0, directed=False)[1]
    roots = {name: frozenset([str(group)]) for name, group in zip(drawn, groups, strict=True)}
    for name, own in causes.items():
        roots[name] = frozenset().union(*(roots.get(cause, [OUTCOME]) for cause in own))
    return roots


def _correlations(table: Any, built: Covariates, drawn: list[str]) -> tuple[list[int], np.ndarray]:
    """The positions of the covariates that a table names, and their correlation matrix."""
    keys: CorrelationKeys = parse(CorrelationKeys, table)
    names = built.spelt_out(keys.between)
    for name in sorted(set(names) - set(drawn)):
        raise InputError(unknown("drawn covariate", name, drawn))
    given = [form for form in (keys.value, keys.ar1, keys.matrix) if form is not None]
    require(len(given) == 1, "Give one of `value`, `ar1` and `matrix`.")
    lags = np.abs(np.subtract.outer(*[np.arange(len(names))] * 2))
    if keys.matrix is None:
        matrix = np.full(lags.shape, keys.value) if keys.ar1 is None else keys.ar1**lags
    else:
        square = len(keys.matrix) == len(names) and all(len(r) == len(names) for r in keys.matrix)
        require(square, f"The matrix must have {len(names)} rows and columns, one for each name.")
        matrix = np.array(keys.matrix)
        proper = (matrix == matrix.T).all() and (np.diag(matrix) == 1).all()
        require(proper, "The matrix must be symmetric, with ones on its diagonal.")
    for name, times in Counter(names).items():
        require(times == 1, f"{name!r} cannot be correlated with itself.")
    return [drawn.index(name) for name in names], np.where(lags == 0, 1.0, matrix)
