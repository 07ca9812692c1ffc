"""The step from a table's columns to a matrix of features."""

import logging
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin

from .._extras import needs_extra
from .cells import CellError, distinct, is_number_type, to_numbers, to_text
from .names import MISSING, listing, loosely, match, note_look_alikes

with needs_extra("tables"):
    import pyarrow as pa

log = logging.getLogger(__name__)

_MOST_DENSE_CATEGORIES = 256
_ROW_NUMBER_NAME = r"(?i)id|index|row|no\.?|#|unnamed: 0|column 1"


class Preparation(TransformerMixin, BaseEstimator):
    """Fill missing numbers with their column's mean, and one-hot encode text.

    Takes a pandas, Polars or Arrow table, matched by name, or an array of the columns in order.
    The numbers come first in the result, which is sparse when there are many categories.

    Parameters
    ----------
    columns : list of str, optional
        Every column of the training file in order, to place those of a file with no header.
    target : str, optional
        The column that held the labels.
    has_header : bool
        Whether the training file named its columns.

    Attributes
    ----------
    numbers_ : list of str
        The columns of numbers.
    fill_ : ndarray
        What replaces a missing value in each of them.
    categories_ : dict
        The categories of each text column. Any other value encodes as zeros.
    summary_ : dict
        What is done to each column, in words.
    """

    def __init__(
        self, columns: list[str] | None = None, target: str | None = None, has_header: bool = True
    ) -> None:
        self.columns = columns
        self.target = target
        self.has_header = has_header

    def fit(self, X: Any, y: Any = None) -> "Preparation":
        table = _as_table(X, self.columns)
        self.numbers_: list[str] = []
        self.categories_: dict[str, list[str]] = {}
        self.summary_: dict[str, str] = {}
        means: list[float] = []
        for name, column in zip(table.column_names, table.columns, strict=True):
            if is_number_type(column.type):
                self.summary_[name] = self._fit_numbers(name, column, means)
            else:
                self.summary_[name] = self._fit_text(name, column)
        self.fill_ = np.array(means)
        if not self.numbers_ and not self.categories_:
            reasons = "; ".join(f"{name!r} is {what}" for name, what in self.summary_.items())
            raise ValueError(f"no column is left to learn from: {reasons}")
        return self

    def _fit_numbers(self, name: str, column: Any, means: list[float]) -> str:
        values = np.asarray(to_numbers(column, name))
        _refuse_infinity(values[:, None], [name])
        n_missing = int(np.isnan(values).sum())
        if n_missing == len(values):
            return "left out: empty"
        # In a file sorted by class, row numbers would give the label away.
        named_so = self.has_header and re.fullmatch(_ROW_NUMBER_NAME, name)
        if named_so and len(values) > 2 and (np.diff(values) == 1).all():
            return "left out: row numbers"
        self.numbers_.append(name)
        if not n_missing:
            means.append(values.mean())
            return "number"
        from sklearn.impute import SimpleImputer

        means.append(SimpleImputer().fit(values[:, None]).statistics_[0])
        return f"number, {n_missing:,} missing filled with the mean, {means[-1]:.6g}"

    def _fit_text(self, name: str, column: Any) -> str:
        values, _ = distinct(to_text(column, name))
        if len(values) == 1 and values[0].lower() in MISSING:
            return "left out: empty"
        if len(values) == len(column) > 20:
            return "left out: text that differs in every row"
        note_look_alikes(f"column {name!r}", values)
        self.categories_[name] = values = sorted(values)
        return f"text, one-hot encoded: {listing(values, 4)}"

    def transform(self, X: Any) -> Any:
        names = [*self.numbers_, *self.categories_]
        table = _as_table(X, list(self.summary_))
        table = table.select(find_columns(names, table.column_names)).rename_columns(names)
        parts = [self._one_hot(name, table[name]) for name in self.categories_]
        if self.numbers_:
            parts.insert(0, self._filled(table))
        if sum(map(len, self.categories_.values())) > _MOST_DENSE_CATEGORIES:
            return sparse.hstack([sparse.csr_matrix(part) for part in parts], format="csr")
        parts = [part.toarray() if sparse.issparse(part) else part for part in parts]
        return np.hstack(parts) if len(parts) > 1 else parts[0]

    def _filled(self, table: pa.Table) -> NDArray[np.float64]:
        columns = [to_numbers(table[name], name) for name in self.numbers_]
        X = np.empty((len(table), len(columns)))
        start = 0
        # Short batches are transposed within the cache.
        for batch in pa.Table.from_arrays(columns, self.numbers_).to_batches(2048):
            if len(batch):
                X[start : start + len(batch)] = batch.to_tensor(True, row_major=False).to_numpy()
                start += len(batch)
        if not np.isfinite(X).all():
            _refuse_infinity(X, self.numbers_)
            np.copyto(X, self.fill_, where=np.isnan(X))
        return X

    def _one_hot(self, name: str, column: Any) -> Any:
        from sklearn.preprocessing import OneHotEncoder

        categories = self.categories_[name]
        values, codes = distinct(to_text(column, name))
        places = np.array(match(values, categories, _category_key))
        if unseen := [value for value, place in zip(values, places, strict=True) if place < 0]:
            log.warning(
                "column %r: values unseen in training add nothing: %s", name, listing(unseen)
            )
        encoder = OneHotEncoder(categories=[np.arange(len(categories))], handle_unknown="ignore")
        return encoder.fit_transform(places[:, None])[codes]

    def get_feature_names_out(self, input_features: Any = None) -> NDArray:
        encoded = [f"{name}={c}" for name, values in self.categories_.items() for c in values]
        return np.array(self.numbers_ + encoded, dtype=object)


def find_columns(wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    places = match(wanted, names)
    # Two columns that differ only in case cannot both be served by one.
    owners = {place: name for name, place in zip(wanted, places, strict=True) if place >= 0}
    if absent := [w for w, place in zip(wanted, places, strict=True) if owners.get(place) != w]:
        raise ValueError(f"there is no column {listing(absent)}; the columns are {listing(names)}")
    return places


def _category_key(text: str) -> object:
    return "" if text.lower() in MISSING else loosely(text)


def _refuse_infinity(X: NDArray, names: Sequence[str]) -> None:
    if (infinite := np.isinf(X)).any():
        row, column = np.argwhere(infinite)[0]
        raise CellError(int(row), f"column {names[column]!r} holds an infinite number")


def _as_table(X: Any, names: Sequence[str] | None) -> pa.Table:
    if isinstance(X, pa.Table):
        return X
    if isinstance(X, dict) or hasattr(X, "columns"):
        return pa.table(X)
    rows = X if isinstance(X, np.ndarray) else np.array(X, dtype=object)
    if names is None or rows.ndim != 2 or rows.shape[1] != len(names):
        raise ValueError(f"expected a table with the columns {listing(names or [])}")
    return pa.Table.from_arrays([pa.array(column, from_pandas=True) for column in rows.T], names)
