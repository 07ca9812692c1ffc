"""scikit-learn's checks of the width and the column names of X."""

from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from .._arrays import Matrix
from .._features import column_names, feature_matrix
from .._kernels.runtime.native import is_readable


def checked_features(
    estimator: Any, X: Any, *, reset: bool, only_products: bool = False, allow_nan: bool = False
) -> Matrix:
    """`feature_matrix(X)`, whose width and names the estimator takes on `reset`, or else has."""
    # validate_data takes longer than a whole small fit, so sound input goes around it.
    known = estimator.__dict__.get("feature_names_in_")
    # Even the checks below would add a third to the time of predicting one row.
    is_plain = type(X) is np.ndarray and known is None and not reset and X.ndim == 2
    if is_plain and X.shape[1] == estimator.n_features_in_ and len(X) and is_readable(X):
        return X
    names = None if type(X) is np.ndarray else column_names(X)
    kinds = set(map(type, names or ()))
    if kinds <= {int} and (reset or known is None):
        if known is not None:
            del estimator.feature_names_in_
    elif reset and names and kinds == {str} and len(set(names)) == len(names):
        estimator.feature_names_in_ = np.array(names, object)
    elif reset or known is None or known.tolist() != names:
        # A wrong shape is named better below.
        named = X if names else feature_matrix(X, only_products=True)
        validate_data(estimator, named, reset=reset, skip_check_array=True)
    X = feature_matrix(X, only_products=only_products, allow_nan=allow_nan)
    if reset:
        estimator.n_features_in_ = X.shape[1]
    elif X.shape[1] != estimator.n_features_in_:
        raise ValueError(
            f"X has {X.shape[1]} features, but {type(estimator).__name__} is expecting "
            f"{estimator.n_features_in_} features as input."
        )
    return X
