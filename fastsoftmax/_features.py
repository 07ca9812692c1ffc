"""Turns any X that users pass into an array that the kernels read, or into CSR."""

from typing import Any

import numpy as np

from ._arrays import (
    FLOAT64,
    Array,
    Matrix,
    compute_dtype,
    is_dask,
    is_sparse,
    readable_array,
    require_finite,
)
from ._kernels.data.compressed import check_indices, has_duplicates

_MOST_SPARSE_FEATURES = 2**31 - 1
_PREPARE = "fs.Preparation turns text, categories, dates and missing values into numbers."


def column_names(table: Any) -> list[Any] | None:
    """Those of a pandas, Polars or Arrow table, or None for anything else."""
    if _library(table) == "pyarrow":
        return getattr(table, "column_names", None)
    if not hasattr(type(table), "columns"):
        return None
    columns = table.columns
    return columns.tolist() if hasattr(columns, "tolist") else list(columns)


def feature_matrix(X: Any, *, only_products: bool = False, allow_nan: bool = False) -> Matrix:
    """X with rows and columns, copied only if the kernels could not read it as it lies.

    Duplicate sparse entries are added up, unless X is for `only_products`, which add them anyway.
    The values of an array are left for the first pass over them to check. A table's are checked
    here, where the columns still have names, unless `allow_nan`.
    """
    if type(X) is np.ndarray:
        X = readable_array(X, "X")
    elif is_sparse(X):
        X = _as_csr(X, only_products)
    elif is_dask(X):
        raise TypeError(
            "X is a Dask collection, which this call would have to compute whole. Pass "
            "X.compute(), give its blocks to partial_fit, or fit SoftmaxRegression, which takes it."
        )
    elif (names := column_names(X)) is not None and 0 not in X.shape:
        X = _from_table(X, names)
        if not allow_nan:
            require_finite(X, "X", names, advice_on_nan=_PREPARE)
    else:
        X = readable_array(X, "X")
    if X.ndim != 2 or 0 in X.shape:
        raise ValueError(_wrong_shape(X.shape))
    return X


def _wrong_shape(shape: tuple[int, ...]) -> str:
    """In scikit-learn's words, which its checks expect."""
    if len(shape) < 2:
        return (
            f"X must be a matrix (a 2D array); got the shape {shape}. Reshape your data with "
            "X.reshape(-1, 1) if it is one feature, or X.reshape(1, -1) if it is one row."
        )
    if len(shape) > 2:
        return f"X must be a matrix; found an array with dim {len(shape)}. Flatten each row."
    missing, unit = ("rows", "sample") if shape[0] == 0 else ("columns", "feature")
    return (
        f"X must be a matrix of values, but X has no {missing}: "
        f"0 {unit}(s) (shape={shape}) while a minimum of 1 is required."
    )


def _library(value: Any) -> str:
    return type(value).__module__.partition(".")[0]


def _as_csr(X: Any, only_products: bool) -> Matrix:
    if X.ndim != 2:
        raise ValueError(_wrong_shape(X.shape))
    if X.dtype.kind not in "biuf":
        raise ValueError(f"X must hold real numbers, not {X.dtype}.")
    rows, columns = X.shape
    if columns > _MOST_SPARSE_FEATURES:
        raise ValueError(f"X has {columns:,} features; the limit is {_MOST_SPARSE_FEATURES:,}.")
    # SciPy's conversions trust a matrix's indices, so those are checked first.
    is_canonical = True
    if X.format in ("csr", "csc", "bsr"):
        height, width = getattr(X, "blocksize", (1, 1))
        major, minor = (columns, rows) if X.format == "csc" else (rows // height, columns // width)
        is_canonical = check_indices(X.indptr, X.indices, major, minor, len(X.data))
    elif X.format == "coo":
        X = type(X)((X.data, (X.row, X.col)), shape=X.shape)
    X = X.tocsr()
    is_bool = X.dtype.kind == "b"  # True and True make True, which no product would find
    if is_canonical or (only_products and not is_bool):
        return X
    if not has_duplicates(X.indptr, X.indices, columns):
        return X
    values = X.data[: X.nnz].astype(bool if is_bool else compute_dtype(X.dtype))
    X = type(X)((values, X.indices[: X.nnz].copy(), X.indptr.copy()), shape=X.shape)
    X.sum_duplicates()
    return X


def _from_table(table: Any, names: list[Any]) -> Matrix:
    is_pandas, is_polars = hasattr(table, "iloc"), _library(table) == "polars"
    # Polars is slow to compare its types' instances.
    types: set[Any] = set(
        table.dtypes if is_pandas else map(type, table.dtypes if is_polars else ())
    )
    if is_pandas and all(isinstance(one, np.dtype) and one.kind in "biuf" for one in types):
        X = readable_array(table.to_numpy(np.result_type(*types)), "X")
    elif is_pandas and {getattr(one, "fill_value", None) for one in types} == {0}:
        X = _as_csr(table.sparse.to_coo(), False)
    elif is_polars and all(one.is_float() or one.is_integer() for one in types):
        X = readable_array(table, "X")
    else:
        columns = [one for _, one in table.items()] if is_pandas else [table[n] for n in names]
        X = np.stack(list(map(_numbers, columns, names))).T
    return X


def _numbers(column: Any, name: Any) -> Array:
    values = np.asarray(column)
    if values.dtype.kind in "biuf" and values.ndim == 1:
        return values
    found = getattr(column, "dtype", values.dtype)
    if values.dtype.kind in "OU" and values.ndim == 1:
        if hasattr(column, "isna"):
            values = np.where(column.isna(), np.nan, values)
        try:
            return values.astype(FLOAT64)
        except (TypeError, ValueError) as error:
            found = error
    raise ValueError(f"X must hold numbers, but its column {name!r} does not ({found}). {_PREPARE}")
