"""Combining classifiers: the thesis's product rule and the paper's weighted sum are one function on log scores."""

import numpy as np

from emonb.core import Array, EmonbError, softmax


def fuse(scores: Array, weights: Array) -> Array:
    """Return the sum ``(n, k)`` of log scores ``(views, n, k)`` under some ``weights`` (paper equation 1)."""
    return np.tensordot(weights, scores, 1)


def logs(memberships: Array) -> Array:
    """Return log scores of the same shape. Memberships are floored at 1e-12, so vetoes cannot rule out all."""
    return np.log(np.maximum(memberships, 1e-12))


def product_rule(memberships: Array) -> Array:
    """Multiply the views' memberships ``(views, n, k)`` and normalise, giving ``(n, k)`` (thesis section 3.5).

    >>> product_rule(np.array([[[0.6, 0.4]], [[0.75, 0.25]]])).round(2).tolist()
    [[0.82, 0.18]]
    """
    return softmax(fuse(logs(memberships), np.ones(len(memberships))))


def mmi_weights(scores: Array, labels: Array) -> Array:
    """Return the weights ``(views,)``, none negative, of maximum mutual information.

    They maximise the log posterior of ``labels`` ``(n, k)`` given log scores ``(views, n, k)``, which is
    concave. A slight penalty keeps them finite when the scores separate the classes.
    """
    import cvxpy

    centred = scores - scores.mean(axis=2, keepdims=True)
    spread = centred.std(axis=(1, 2)) + 1e-12
    unit = centred / spread[:, None, None]
    weights = cvxpy.Variable(len(scores), nonneg=True)
    fused = cvxpy.reshape(unit.reshape(len(unit), -1).T @ weights, labels.shape, order="C")
    loss = cvxpy.sum(cvxpy.log_sum_exp(fused, axis=1)) - (unit * labels).sum(axis=(1, 2)) @ weights
    cvxpy.Problem(cvxpy.Minimize((loss + 0.1 * cvxpy.sum_squares(weights)) / len(labels))).solve(cvxpy.CLARABEL)
    return np.maximum(weights.value, 0) / spread


def mce_weights(scores: Array, labels: Array) -> Array:
    """Return the weights ``(views,)``, summing to one, of minimum classification error.

    They minimise a smoothed count of errors against ``labels`` ``(n, k)``, given log scores ``(views, n, k)``.
    That is not convex, so the search starts from equal weights. The smoothing is our reading of the method.
    """
    from scipy.optimize import minimize
    from scipy.special import expit, logsumexp

    true = labels.argmax(axis=1)[:, None] == np.arange(labels.shape[1])

    def lead(weights: Array) -> Array:
        fused = fuse(scores, weights)
        return fused[true] - logsumexp(fused, axis=1, b=~true / (labels.shape[1] - 1))

    equal = np.full(len(scores), 1 / len(scores))
    steepness = 4 / (np.sqrt(np.square(lead(equal)).mean()) + 1e-12)
    return minimize(
        lambda weights: expit(-steepness * lead(weights)).mean(),
        equal,
        method="SLSQP",
        bounds=[(0, 1)] * len(scores),
        constraints={"type": "eq", "fun": lambda weights: weights.sum() - 1},
    ).x


TRAINED = {"mce": mce_weights, "mmi": mmi_weights}


def median_filter(memberships: Array, recordings: Array, times: Array, width: int = 7) -> Array:
    """Smooth memberships ``(n, k)`` over ``width`` neighbouring segments, in time order, within each recording.

    With two classes, the winner is the median of the neighbours' winners, as in the paper. With more, each
    class's membership takes its median. Towards a recording's ends the window shrinks evenly.

    >>> high = np.array([0.9, 0.8, 0.1, 0.7, 0.9])
    >>> median_filter(np.column_stack([high, 1 - high]), np.zeros(5), np.arange(5), 3).argmax(axis=1).tolist()
    [0, 0, 0, 0, 0]
    """
    out = running_median(memberships, recordings, times, width) + 1e-300
    return memberships if width == 1 else out / out.sum(axis=1, keepdims=True)


def running_median(values: Array, recordings: Array, times: Array, width: int) -> Array:
    """Do the smoothing of :func:`median_filter` on any ``values`` ``(n, ...)``, such as ratings."""
    if width < 1 or width % 2 == 0:
        raise EmonbError(f"The median filter needs an odd width from 1 up, not {width}.")
    if width == 1:
        return values
    out = values.copy()
    order = np.lexsort((times, recordings))
    for rows in np.split(order, np.flatnonzero(recordings[order][1:] != recordings[order][:-1]) + 1):
        for i, row in enumerate(rows):
            reach = min(width // 2, i, len(rows) - 1 - i)
            out[row] = np.median(values[rows[i - reach : i + reach + 1]], axis=0)
    return out
