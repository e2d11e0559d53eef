"""Mixtures of diagonal Gaussians, which HMMs and Fisher vectors share. Each log density is one matrix product."""

import numpy as np

from emonb._runtime.jit import kernel
from emonb.core import Array


@kernel
def powers(X: Array, origin: Array) -> Array:
    """Lay out x, x² and 1, in which a diagonal Gaussian's log density is linear; x is measured from ``origin``."""
    dims = X.shape[1]
    out = np.empty((len(X), 2 * dims + 1))
    for t in range(len(X)):
        frame, first, second = X[t], out[t], out[t, dims:]
        for d in range(dims):
            first[d] = frame[d] - origin[d]
        for d in range(dims):
            second[d] = (frame[d] - origin[d]) ** 2
        second[dims] = 1.0
    return out


def coefficients(weights: Array, means: Array, variances: Array) -> Array:
    """Return the factors ``(..., 2 * dims + 1)`` on :func:`powers` for Gaussians of ``means`` ``(..., dims)``."""
    constant = np.log(weights) - (means**2 / variances + np.log(2 * np.pi * variances)).sum(axis=-1) / 2
    return np.concatenate([means / variances, -0.5 / variances, constant[..., None]], axis=-1)


def mix(logs: Array) -> tuple[Array, Array]:
    """Add up weighted log densities ``(gaussians, ...)``. Return the log of the sum, and in place their shares."""
    top = logs.max(axis=0)
    logs -= top
    shares = np.exp(np.maximum(logs, -60, out=logs), out=logs)  # The bound avoids slow subnormal numbers.
    total = shares.sum(axis=0)
    shares /= total
    return top + np.log(total), shares
