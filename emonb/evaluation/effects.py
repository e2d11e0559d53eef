"""Which readable features go with the classes or the ratings, once the differences between speakers are set aside."""

import numpy as np

from emonb import metrics
from emonb.core import Array
from emonb.corpora import Corpus

FEWEST_SPEAKERS = 3
"""With fewer, intervals go by the clips, and hold for these speakers only."""


def by_speaker(corpus: Corpus) -> bool:
    """Say whether the intervals of :func:`within_speakers` count each speaker as one draw."""
    return len(set(corpus.speakers)) >= FEWEST_SPEAKERS


def within_speakers(corpus: Corpus, values: Array) -> Array:
    """Measure each feature's effect, comparing every clip only with the same speaker's.

    Parameters
    ----------
    corpus : Corpus
        Of scored clips. Those that name no speaker count as one speaker's.
    values : ndarray of shape (n, features)
        NaN where a feature is undefined.

    Returns
    -------
    ndarray of shape (features, classes or scales, 3)
        The effect, and the ends of its 95% interval. For a class it is Cohen's d against the other classes, and for
        a scale Pearson's r. It is NaN if no speaker shows the contrast.
    """
    outcomes = corpus.truth if corpus.scales else np.eye(len(corpus.classes))[corpus.crisp]
    speaker = np.unique(corpus.speakers, return_inverse=True)[1]
    grouped = by_speaker(corpus)
    out = np.full((values.shape[1], outcomes.shape[1], 3), np.nan)
    for feature, column in np.ndindex(out.shape[:2]):
        known = np.isfinite(values[:, feature] + outcomes[:, column])
        own = np.unique(speaker[known], return_inverse=True)[1]
        counts = np.bincount(own)
        x, y = (
            each - (np.bincount(own, each) / counts)[own] for each in (outcomes[known, column], values[known, feature])
        )
        if x @ x > 1e-9 and y @ y > 0:
            parts = np.column_stack([x * x, x * y, y * y, 1 - 1 / counts[own]])
            statistic = _correlation if corpus.scales else _cohens_d
            effect, margin = metrics.jackknife(statistic, parts, own if grouped else None)
            out[feature, column] = effect, effect - margin, effect + margin
    return out.clip(-1, 1) if corpus.scales else out


def _correlation(sums: Array) -> Array:
    xx, xy, yy, _ = np.moveaxis(sums, -1, 0)
    return xy / np.sqrt(np.maximum(xx * yy, 1e-300))


def _cohens_d(sums: Array) -> Array:
    """With x one in the class and zero outside, the slope is the difference of means. It is given in residual SDs."""
    xx, xy, yy, freedom = np.moveaxis(sums, -1, 0)
    slope = xy / np.maximum(xx, 1e-9)
    return slope / np.sqrt(np.maximum(yy - slope * xy, 1e-30) / np.maximum(freedom - 1, 1))
