"""The search over C and the L1 ratio, by cross-validation."""

from collections.abc import Callable
from functools import partial
from operator import add
from typing import Any

import numpy as np

from .._arrays import Array
from .._kernels.proximal.norms import row_lengths
from ..data.dataset import Dataset, Fold
from ..losses import loss_named
from ..models.selection import leading_features
from ..solvers.newton.path import Guide
from ..solvers.newton.problem import Model
from ._exact import ExactClassifier
from ._scoring import scorer_on
from .regression import SoftmaxRegression

_MOST_EXTENSIONS = 12
_TIE = 1e-4  # of the spread of the mean scores
_CERTAIN = 40.0  # a lead in score that rounds the other probabilities away


class Search:
    """Scores values of C on one fold at a time, so that one solver's memory is enough."""

    def __init__(
        self,
        owner: ExactClassifier,
        folds: list[Fold],
        ratios: Array,
        scoring: Any,
        report: Callable[..., None],
    ) -> None:
        self.owner, self.folds, self.ratios = owner, folds, ratios.tolist()
        self.scoring, self.report, self.done = scoring, report, 0
        self.scores: dict[float, Array] = {}  # by C, of shape (folds, ratios)
        self.sums: dict[tuple[int, float], list[Any]] = {}  # models, coefficients, intercepts
        self.sizes: dict[tuple[int, float], list[Any]] = {}  # models, lengths, features in use
        self.ends: dict[tuple[int, int, float], Model] = {}  # by fold, to extend its own path from
        self.troubles: list[str] = []
        self.may_extend = False

    def best_of(self, Cs: Array) -> tuple[int, float]:
        """The position of the best ratio, and the best C. A tie goes to the stronger penalty."""
        self._score(Cs)
        return self._best(Cs, self._means(Cs))

    def best_from(self, Cs: Array) -> tuple[int, float]:
        """As `best_of`, but go on past either end while that one is clearly the best."""
        self.may_extend = True
        self._score(Cs)
        steps = min(Cs[1] / Cs[0] if len(Cs) > 1 else 10, 10) ** np.arange(1.0, 3)
        for extensions in range(_MOST_EXTENSIONS + 1):
            Cs = np.array(sorted(self.scores))
            means = self._means(Cs)
            inner, finite = means[:, 1:-1], means[np.isfinite(means)]
            if inner.size and inner.max() >= means.max() - _TIE * np.ptp(finite):
                return self._best(Cs[1:-1], inner)
            if extensions < _MOST_EXTENSIONS:
                rises = means[:, -1].max() >= means[:, 0].max()
                end = Cs[-1] if rises else Cs[0]
                self._score(end * steps if rises else end / steps, end)
        row, C = self._best(Cs, means)
        self.troubles.insert(
            0, f"did not converge: the score still improved at C={C:.4g}, where the search ended"
        )
        return row, C

    def mean_model(self, row: int, C: float) -> Model | None:
        """The mean of the folds' models, which lies near the model of all rows."""
        return self._mean(row, C) if (row, C) in self.sums else None

    def outline(self, row: int, Cs: Array) -> dict[str, Array] | None:
        """The folds' mean path, for a plot: its leading features' lengths, and how many are in."""
        if not self.sizes:
            return None
        models, lengths, counts = map(np.array, zip(*(self.sizes[row, C] for C in Cs), strict=True))
        lengths = lengths / models[:, None]
        features = leading_features(lengths)
        return {"features": features, "lengths": lengths[:, features], "counts": counts / models}

    def _mean(self, row: int, C: float) -> Model:
        count, coef, intercept = self.sums[row, C]
        return coef / count, intercept / count

    def _guide(self, row: int, Cs: Array) -> Guide | None:
        """The earlier folds' mean path, as long as fits converge and so forget their start."""
        is_known = not self.troubles and all((row, C) in self.sums for C in Cs.tolist())
        return partial(self._mean, row) if is_known else None

    @staticmethod
    def _best(Cs: Array, means: Array) -> tuple[int, float]:
        column, row = np.unravel_index(means.T.argmax(), means.T.shape)
        return int(row), float(Cs[column])

    def _means(self, Cs: Array) -> Array:
        """Over the folds that have any score. A NaN among those rules out its C."""
        scores = np.stack([self.scores[C] for C in Cs], axis=-1)
        scores = scores[~np.isnan(scores).all(axis=(1, 2))]
        if not len(scores) or not np.isfinite(means := scores.mean(axis=0)).any():
            raise ValueError(
                "No C has a score: cv gave no fold with weight on both sides, or scoring gave NaN."
            )
        return np.where(np.isnan(means), -np.inf, means)

    def _score(self, Cs: Array, near: float = 0.0) -> None:
        """`near` is a C already scored, whose model is a good start."""
        scores = np.full((len(Cs), len(self.folds), len(self.ratios)), np.nan)
        for number, fold in enumerate(self.folds):
            train, test = fold()
            if train.totals().any() and test.totals().any():
                self._score_fold(number, train, test, Cs, near, scores[:, number])
        self.scores.update(zip(Cs.tolist(), scores, strict=True))

    def _score_fold(
        self, number: int, train: Dataset, test: Dataset, Cs: Array, near: float, out: Array
    ) -> None:
        owner, score = self.owner, scorer_on(test, self.scoring)
        train = train.with_class_weight(owner.class_weight)
        present = train.summary().class_totals > 0
        if present.sum() < 2:
            coef = np.zeros((len(present), owner.n_features_in_))
            out[:] = score(self._model(train.classes, Cs[0], 0, coef, _CERTAIN * present))
            return
        for row, ratio in enumerate(self.ratios):
            start = self.ends.pop((number, row, near), None)
            fits = owner._path(train, Cs, ratio, self.troubles, start, self._guide(row, Cs))
            for column, (C, fit) in enumerate(zip(Cs.tolist(), fits, strict=True)):
                model = self._model(train.classes, C, ratio, fit.coef, fit.intercept)
                out[column, row] = score(model)
                if present.all() and loss_named(owner.loss).is_convex:  # see solve_path
                    sums = self.sums.setdefault((row, C), [0, 0, 0])
                    for i, part in enumerate((1, fit.coef, fit.intercept)):
                        sums[i] += part
                if self.may_extend and column in (0, len(Cs) - 1):
                    self.ends[number, row, C] = fit.coef, fit.intercept
                lengths = row_lengths(fit.coef.T)
                parts = 1, lengths, np.count_nonzero(lengths)
                self.sizes[row, C] = list(map(add, self.sizes.get((row, C), (0, 0, 0)), parts))
                self.done += 1
                self.report(self.done, C=C, score=out[column, row])

    def _model(
        self, classes: Array, C: float, ratio: float, coef: Array, intercept: Array
    ) -> SoftmaxRegression:
        model = SoftmaxRegression(C=C, l1_ratio=ratio, n_threads=self.owner.n_threads)
        model.classes_, model.n_features_in_ = classes, coef.shape[1]
        model.coef_, model.intercept_ = coef, intercept
        return model
