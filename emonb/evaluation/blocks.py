"""Splitting a recording in time. Neighbouring segments sound and feel alike, so a gap parts test from training."""

import numpy as np

from emonb.core import Array
from emonb.corpora import Corpus

GAP = 10.0
"""Seconds on either side of a test clip in which nothing is trained on, unless the user says otherwise."""


def _times(corpus: Corpus) -> Array:
    return np.array([clip.key[1:] for clip in corpus.clips]).T


def numbers(corpus: Corpus, recordings: Array, count: int) -> Array:
    """Cut each of the ``recordings`` ``(n,)`` into a ``count`` of blocks with equally many scored clips.

    Returns each scored clip's block ``(n,)``, and -1 for the others.
    """
    rows = np.flatnonzero(corpus.scored)
    rows = rows[np.lexsort((_times(corpus)[0, rows], recordings[rows]))]
    _, first, own, sizes = np.unique(recordings[rows], return_index=True, return_inverse=True, return_counts=True)
    block = np.full(len(corpus), -1)
    block[rows] = (np.arange(len(rows)) - first[own]) * count // sizes[own]
    return block


def near(corpus: Corpus, recordings: Array, test: Array, gap: float) -> Array:
    """Say ``(n,)`` which clips come within ``gap`` seconds of one in the mask ``test``, in any channel."""
    (starts, ends), found = _times(corpus), test.copy()
    for recording in np.unique(recordings[test & (np.bincount(recordings)[recordings] > 1)]):
        own = np.flatnonzero(recordings == recording)
        tested = own[test[own]][np.argsort(starts[own[test[own]]])]
        # Of the test clips that start early enough, the one that ends last decides.
        latest = np.concatenate([[-np.inf], np.maximum.accumulate(ends[tested])])
        found[own] |= latest[np.searchsorted(starts[tested], ends[own] + gap)] > starts[own] - gap
    return found
