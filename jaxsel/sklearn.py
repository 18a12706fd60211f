"""Any selection method as a scikit-learn feature selector. Needs the ``sklearn`` extra."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import ClassifierTags, Tags
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from jaxsel.analysis.arrays import select_batch
from jaxsel.errors import DataError, require
from jaxsel.models import Family
from jaxsel.models.factory import make_model
from jaxsel.selection import Backward, Method
from jaxsel.status import Status

__all__ = ["FeatureSelector"]


class FeatureSelector(SelectorMixin, BaseEstimator):
    """Keep the columns of the terms that a method selects.

    Parameters
    ----------
    method
        Default: ``Backward()``. A grid search reaches its options, as ``method__alpha``.
    family
        As in `jaxsel.select`. For a binary one, the later of the two classes is the event. For
        Cox, `y` is scikit-survival's array: a field for the event, then one for the time.
    terms, forced
        Groups of columns that move together, and the terms that are always kept. Columns go by
        position, or by name in a data frame.
    firth, on_separation
        As in `jaxsel.select`, but by default separated data get Firth's fit, so that one fold
        does not end a cross-validation.
    random_state
        The seed of a method that draws random numbers.

    Attributes
    ----------
    support_ : (features,)
        Whether each column is kept.
    coef_ : (features,)
        The method's estimates.
    result_
        The `jaxsel.BatchResult`, of one replicate.
    """

    def __init__(
        self,
        method: Method | None = None,
        *,
        family: str | Family = "logistic",
        terms: Mapping[str, Sequence[str | int]] | None = None,
        forced: Iterable[str | int] = (),
        firth: bool = False,
        on_separation: str | None = None,
        random_state: int = 0,
    ) -> None:
        self.method = method
        self.family = family
        self.terms = terms
        self.forced = forced
        self.firth = firth
        self.on_separation = on_separation
        self.random_state = random_state

    def set_params(self, **params: Any) -> Self:
        """A method cannot be changed in place, so ``method__`` options make a new one."""
        own = {k.removeprefix("method__"): v for k, v in params.items() if k.startswith("method__")}
        super().set_params(**{k: v for k, v in params.items() if not k.startswith("method__")})
        if own:
            self.method = (self.method or Backward()).with_options(**own)
        return self

    def fit(self, X: Any, y: Any, **roles: Any) -> Self:
        """Select. `roles` are arrays by row, as `jaxsel.select_batch` takes them: ``strata``, say.

        Raises
        ------
        DataError
            If the selection fails, as under separation.
        """
        way: Any = self.on_separation or ("stop" if self.firth else "firth")
        model = make_model(self.family, firth=self.firth, on_separation=way)
        if fields := getattr(getattr(y, "dtype", None), "names", None):
            require(len(fields) == 2, "A structured `y` has two fields: the event, then the time.")
            y, roles = y[fields[0]], roles | {"time": y[fields[1]]}
        binary = model.family.binary
        X, y = validate_data(self, X, y, dtype=float, y_numeric=not binary, ensure_min_samples=2)
        if binary and not model.family.censored:
            kind, classes = type_of_target(y, "y", raise_unknown=True), np.unique(y)
            require(
                kind == "binary" and len(classes) == 2,
                f"Only binary classification is supported by the {model.family.name} family, and "
                f"y is {kind if len(classes) > 1 else 'one class'}. Choose another `family`.",
            )
            y = y == classes[1]
        names = getattr(self, "feature_names_in_", None)
        names = None if names is None else list(names)
        result = select_batch(
            X,
            y,
            method=self.method or Backward(),
            family=self.family,
            names=names,
            terms=self.terms,
            forced=self.forced,
            firth=self.firth,
            on_separation=way,
            seed=self.random_state,
            **roles,
        )
        if not model.usable(status := Status(result.status[0])):
            advice = " Use firth=True." * (status == Status.SEPARATION)
            raise DataError(status.explanation + advice, status.cause)
        self.result_, self.support_, self.coef_ = result, result.selected[0], result.coef[0]
        return self

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        if make_model(self.family).family.binary:
            tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags
