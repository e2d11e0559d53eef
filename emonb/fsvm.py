"""The fuzzy-input, fuzzy-output support vector machine, F²SVM (thesis section 3.4.2)."""

import math
from itertools import combinations
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from emonb._runtime.archive import Stored, Tree
from emonb._runtime.estimator import Classifier
from emonb._runtime.jit import kernel
from emonb.core import Array, EmonbError, has_label, memberships

MOST_ROWS = 20_000
"""The kernel matrix of this many labelled rows takes 3.2 GB."""


def fermi(distance: Array, slope: float) -> Array:
    """Squash signed distances from a hyperplane into 0 to 1, keeping their shape.

    >>> fermi(np.array([-100.0, 0.0, 2.0]), 0.5).round(2).tolist()
    [0.0, 0.5, 0.73]
    """
    return 0.5 + 0.5 * np.tanh(slope * distance / 2)


@kernel
def couple(pairwise: Array) -> Array:
    """Return the memberships ``(n, k)`` that best explain ``pairwise[n, i, j]`` = P(i | i or j).

    This is Hastie and Tibshirani's iteration, steps I to V in the thesis. The diagonal is ignored.

    >>> p = np.array([0.5, 0.3, 0.2])
    >>> couple((p[:, None] / (p[:, None] + p))[None]).round(3).tolist()
    [[0.5, 0.3, 0.2]]
    """
    n, k = pairwise.shape[:2]
    out, wins = np.ones((n, k)), np.empty(k)
    for row in range(n if k > 1 else 0):
        p = out[row]
        for i in range(k):
            p[i] = wins[i] = max(pairwise[row, i].sum() - pairwise[row, i, i], 1e-9)
        for _ in range(200):
            change = 0.0
            for i in range(k):
                expected = -0.5
                for j in range(k):
                    expected += p[i] / (p[i] + p[j])
                change = max(change, abs(wins[i] / expected - 1))
                p[i] *= wins[i] / expected
            if change < 1e-5:
                break
        p /= p.sum()
    return out


class F2SVM(Classifier):
    """One-against-one SVMs that learn from crisp or fuzzy labels and give fuzzy ones.

    Parameters
    ----------
    C : float
        The cost of an error, which each row pays in proportion to its membership (equation 3.46).
    kernel : {"rbf", "linear"}
    gamma : float, optional
        The RBF kernel is ``exp(-gamma * distance**2)``. The default, 1 / dims, suits standardised features.
    slope : float
        A of the Fermi function. Distances are in units of the margin.
    balanced : bool
        Give every class the same total weight, which suits unweighted average recall.
    solver : {"smo", "cvxpy"}
        Sequential minimal optimisation, or the dual of equations 3.50 to 3.52 handed to cvxpy as written.

    Examples
    --------
    >>> X, votes = [[0.0], [1.0], [2.0]], [[10, 0], [5, 5], [0, 10]]
    >>> F2SVM(kernel="linear").fit(X, votes).predict_proba([[0.0], [1.0]]).round(2).tolist()
    [[0.88, 0.12], [0.5, 0.5]]
    """

    def __init__(
        self,
        C: float = 3.0,
        kernel: str = "rbf",
        gamma: float | None = None,
        slope: float = 2.0,
        balanced: bool = False,
        solver: str = "smo",
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.slope = slope
        self.balanced = balanced
        self.solver = solver

    def fit(self, X: Any, y: Any) -> Self:
        """Train a machine for each pair of classes.

        Parameters
        ----------
        X : array-like of shape (n, dims)
        y : array-like of shape (n,) or (n, k)
            Class names or memberships, as :func:`~emonb.core.memberships` reads them. Unlabelled rows are left out.

        Returns
        -------
        F2SVM
            This one.
        """
        if self.kernel not in ("rbf", "linear") or self.solver not in ("smo", "cvxpy") or not self.C > 0:
            raise EmonbError("kernel must be 'rbf' or 'linear', solver 'smo' or 'cvxpy', and C above zero.")
        self.classes_, labels = memberships(y)
        X, labels = _finite(X)[has_label(labels)], labels[has_label(labels)]
        if not 0 < len(X) <= MOST_ROWS:
            raise EmonbError(f"An F²SVM takes 1 to {MOST_ROWS:,} labelled rows, not {len(X):,}. Try `acoustic`.")
        self.n_features_in_, self.seen_ = X.shape[1], np.flatnonzero(labels.any(axis=0))
        bounds = self.C * labels[:, self.seen_]
        if self.balanced:
            bounds *= bounds.sum() / len(self.seen_) / bounds.sum(axis=0)
        gram, solve = self._gram(X, X), _smo if self.solver == "smo" else _dual_in_cvxpy
        pairs = list(combinations(np.ascontiguousarray(bounds.T), 2))
        coefficients, self.intercept_ = np.zeros((len(pairs), len(X))), np.zeros(len(pairs))
        for pair, (plus, minus) in enumerate(pairs):
            coefficients[pair], self.intercept_[pair] = solve(gram, plus, minus)
        support = coefficients.any(axis=0)
        self.support_vectors_, self.dual_coef_ = X[support], coefficients[:, support]
        return self

    def distances(self, X: Any) -> Array:
        """Measure how far rows lie from each pair's hyperplane.

        Parameters
        ----------
        X : array-like of shape (n, dims)

        Returns
        -------
        ndarray of shape (n, pairs)
            In units of the margin, for the pairs (0, 1), (0, 2), and so on. Positive favours the first class.
        """
        check_is_fitted(self)
        return self._gram(_finite(X), self.support_vectors_) @ self.dual_coef_.T + self.intercept_

    def predict_proba(self, X: Any) -> Array:
        """Give each row a fuzzy label, by the Fermi function and pairwise coupling.

        Parameters
        ----------
        X : array-like of shape (n, dims)

        Returns
        -------
        ndarray of shape (n, k)
            Memberships. A class that had no weight in training gets zero.
        """
        wins = fermi(self.distances(X), self.slope)
        first, second = np.triu_indices(len(self.seen_), 1)
        pairwise = np.zeros((len(wins), len(self.seen_), len(self.seen_)))
        pairwise[:, first, second], pairwise[:, second, first] = wins, 1 - wins
        out = np.zeros((len(wins), len(self.classes_)))
        out[:, self.seen_] = couple(pairwise)
        return out

    def _gamma(self) -> float:
        return self.gamma or 1 / self.n_features_in_

    def _gram(self, A: Array, B: Array) -> Array:
        # scikit-learn's kernels spend longer on checking their input than this does on the whole job.
        gram = A @ B.T
        if self.kernel == "linear":
            return gram
        gram -= np.square(A).sum(axis=1)[:, None] / 2
        gram -= np.square(B).sum(axis=1) / 2
        gram *= 2 * self._gamma()
        return np.exp(gram, out=gram)

    def arrays(self) -> Tree:
        """Return what a model file stores of a fitted F²SVM with the RBF kernel."""
        machines = {"support": self.support_vectors_, "coefficients": self.dual_coef_, "biases": self.intercept_}
        return machines | {"seen": self.seen_, "gamma": float(self._gamma()), "slope": float(self.slope)}

    @classmethod
    def read(cls, stored: Stored, dims: int, classes: int) -> Self:
        """Rebuild a fitted F²SVM from its ``stored`` arrays, for so many ``dims`` and ``classes``."""
        svm = cls(gamma=float(stored.positive("gamma")), slope=float(stored.numbers("slope")))
        svm.n_features_in_, svm.classes_ = dims, np.arange(classes)
        svm.seen_ = stored.indices("seen", None, range(classes))
        pairs = math.comb(len(svm.seen_), 2)
        svm.support_vectors_ = stored.numbers("support", None, dims)
        svm.dual_coef_ = stored.numbers("coefficients", pairs, len(svm.support_vectors_))
        svm.intercept_ = stored.numbers("biases", pairs)
        return svm


def _finite(X: Any) -> Array:
    X = np.asarray(X, dtype=float)
    if X.ndim != 2 or not np.isfinite(X).all():
        raise EmonbError("An F²SVM needs a matrix (rows, dims) without NaN or infinity.")
    return X


def _dual_in_cvxpy(gram: Array, plus: Array, minus: Array) -> tuple[Array, float]:
    import cvxpy

    up, down = cvxpy.Variable(len(plus)), cvxpy.Variable(len(plus))
    gain = cvxpy.sum(up) + cvxpy.sum(down) - cvxpy.quad_form(up - down, cvxpy.psd_wrap(gram)) / 2
    balance = cvxpy.sum(up - down) == 0
    limits = [up >= 0, up <= plus, down >= 0, down <= minus]
    cvxpy.Problem(cvxpy.Maximize(gain), [balance, *limits]).solve(solver=cvxpy.CLARABEL)
    return up.value - down.value, float(balance.dual_value)  # The bias is the multiplier of equation 3.51.


@kernel
def _smo(gram: Array, plus: Array, minus: Array) -> tuple[Array, float]:
    """Solve the dual for β = α⁺ - α⁻, two rows at a time, chosen by second-order gain.

    For a given β, the best α⁺ + α⁻ is a tent that rises with slope 1 from β = -minus to a kink at
    plus - minus, then falls to β = plus. So one variable per row is enough.

    scikit-learn's ``SVC`` solves the same problem if each row is entered once for each of its classes, and the tests
    hold us to it. It takes 2 to 7 times as long on crisp labels and over 10 times on fuzzy ones, which more than
    doubles the time of an evaluation on listeners' votes.
    """
    rows = np.flatnonzero(plus + minus > 0)
    n = len(rows)
    high, low = plus[rows], -minus[rows]
    kink = high + low
    beta, output, own = np.zeros(n), np.zeros(n), np.array([gram[r, r] for r in rows])
    rise, fall = np.empty(n), np.empty(n)  # The tent's slope to the right and left of β; infinite at a bound.
    for i in range(n):
        rise[i], fall[i] = _slopes(0.0, low[i], kink[i], high[i])
    top = bottom = 0.0
    for _ in range(1_000_000):
        i, top = 0, -1e30
        for t in range(n):
            if rise[t] - output[t] > top:
                i, top = t, rise[t] - output[t]
        j, best, bottom, near = 0, 0.0, 1e30, gram[rows[i]]
        for t in range(n):
            bottom = min(bottom, fall[t] - output[t])
            gap = max(top - fall[t] + output[t], 0.0)
            bend = max(own[i] + own[t] - 2 * near[rows[t]], 1e-12)
            if gap * gap > best * bend:
                j, best = t, gap * gap / bend
        if top - bottom < 1e-3:
            break
        ceiling = kink[i] if beta[i] < kink[i] else high[i]
        floor = kink[j] if beta[j] > kink[j] else low[j]
        bend = max(own[i] + own[j] - 2 * near[rows[j]], 1e-12)
        room_up, room_down = ceiling - beta[i], beta[j] - floor
        step = min((top - fall[j] + output[j]) / bend, room_up, room_down)
        beta[i] = ceiling if step == room_up else beta[i] + step
        beta[j] = floor if step == room_down else beta[j] - step
        for t in (i, j):
            rise[t], fall[t] = _slopes(beta[t], low[t], kink[t], high[t])
        other = gram[rows[j]]
        for t in range(n):
            output[t] += step * (near[rows[t]] - other[rows[t]])
    out = np.zeros(len(plus))
    for t in range(n):
        out[rows[t]] = beta[t]
    return out, (top + bottom) / 2


@kernel
def _slopes(beta: float, low: float, kink: float, high: float) -> tuple[float, float]:
    rise = -1e30 if beta >= high else 1.0 if beta < kink else -1.0
    fall = 1e30 if beta <= low else -1.0 if beta > kink else 1.0
    return rise, fall
