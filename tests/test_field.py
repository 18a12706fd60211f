"""Situations from public bug reports: R's coefficients, or an error that names the cause."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from support import REFERENCE, cases

import jaxsel
from jaxsel.data.dataset import load_dataset

#: What the error says, and the options with which R's result then follows.
REFUSED = {
    "labelled_outcome": ("'weight'.*999 = Refused.*missing_values", {"missing_values": [999]}),
    "thousands_point": ("'grams'.*--decimal", {"decimal": ","}),
    "spss_weight": ("weighted by 'count'", None),
    "missed_id": ("'StudyID' looks like an identifier", None),
    "text_dates": ("'visit' holds dates(?!.*--decimal)", None),
}


def coefficients(dataset):
    """Fitted by statsmodels, so that only the reading and the design are tested."""
    data, family = dataset.data, dataset.settings["family"]
    if family == "cox":
        return sm.PHReg(data.time, data.x, data.y, ties="efron").fit(tol=1e-12).params
    if family == "conditional_logistic":  # with one case in a set, this is Cox's likelihood
        return sm.PHReg(2 - data.y, data.x, data.y, strata=data.strata).fit(tol=1e-12).params
    x = np.column_stack([data.y**0] * dataset.model.intercepts + [data.x])
    return (sm.OLS(data.y, x).fit() if family == "linear" else sm.Logit(data.y, x).fit()).params


@cases("field")
def test_field_case(case):
    path, options, expected = REFERENCE / "field" / case["data"], case["call"], case["expected"]
    if case["id"] in REFUSED:
        message, remedy = REFUSED[case["id"]]
        with pytest.raises(jaxsel.DataError, match=message):
            getattr(jaxsel, case["function"])(path, **options)
        if remedy is None:
            return
        options = options | remedy
    if case["function"] == "select":
        result = jaxsel.select(path, **options)
        assert result.selected == expected["selected"]
        found, rows = result.table["coef"], result.n_used
    else:
        dataset = load_dataset(path, **options)
        found, rows = pd.Series(coefficients(dataset), dataset.columns), dataset.n_used
    assert rows == expected["n_used"]
    assert list(found.index) == list(expected["coef"])
    assert_allclose(found, list(expected["coef"].values()), rtol=1e-6)
