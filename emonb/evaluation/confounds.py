"""Faults in a corpus's labels that give a wrong model or a flattering score, without any error."""

import difflib
from itertools import combinations

import numpy as np

from emonb.core import tell
from emonb.corpora import Corpus
from emonb.evaluation import folds

RARE = 2
"""A class with no more clips than this, whose name is like another's, is taken for a slip of the finger."""
FOLLOWING = 0.5
"""From 0, where a speaker's clips agree no more than any two, to 1, where each speaker has one class."""


def confounds(corpus: Corpus) -> list[str]:
    """Describe each such fault of a ``corpus``, with its remedy."""
    return [*_typos(corpus), *_labels_by_speaker(corpus), *_speakers_across_the_split(corpus)]


def warn(corpus: Corpus) -> None:
    """Tell the user of a corpus's :func:`confounds`."""
    for line in confounds(corpus):
        tell(f"Warning: {line}.")


def misspelt(a: str, b: str) -> bool:
    """Say whether the labels ``a`` and ``b`` look like spellings of one word.

    >>> misspelt("angr", "anger"), misspelt("sad", "sadness"), misspelt("high", "low"), misspelt("level 1", "level 2")
    (True, True, False, False)
    """
    a, b = sorted((a, b), key=len)
    if any(c.isdigit() for c in a + b) or len(a) < 3:
        return False
    shuffled = sorted(a) == sorted(b)
    return shuffled or b.startswith(a[:-1] if len(a) > 3 else a) or difflib.SequenceMatcher(None, a, b).ratio() >= 0.66


def _typos(corpus: Corpus) -> list[str]:
    counts, found = (corpus.labels > 0).sum(axis=0), []
    for rare, common in combinations(np.argsort(counts, kind="stable"), 2):
        names = corpus.classes[rare], corpus.classes[common]
        if 0 < counts[rare] <= RARE < counts[common] and misspelt(*names):
            clip = corpus.clips[corpus.labels[:, rare].argmax()]
            found.append(f"the label {names[0]!r} of {clip} looks like a typo for {names[1]!r}; correct it")
    return found


def _labels_by_speaker(corpus: Corpus) -> list[str]:
    if corpus.scales:
        return []
    rows = (corpus.crisp >= 0) & (corpus.speakers != "")
    names, speaker = np.unique(corpus.speakers[rows], return_inverse=True)
    counts = np.zeros((len(names), len(corpus.classes)))
    np.add.at(counts, (speaker, corpus.crisp[rows]), 1)

    def agreement(table: np.ndarray) -> float:  # The chance that two clips of one row have the same class.
        sizes = table.sum(axis=1)
        return float((table * (table - 1)).sum() / max((sizes * (sizes - 1)).sum(), 1))

    within, overall = agreement(counts), agreement(counts.sum(axis=0, keepdims=True))
    if rows.sum() < len(names) + 5 or overall == 1 or (within - overall) / (1 - overall) < FOLLOWING:
        return []
    return [
        f"the labels follow the speakers: two clips of one speaker share their class {within:.0%} of the time, and any "
        f"two {overall:.0%}. A model may learn the voices; label several emotions from each, and hold speakers out"
    ]


def _speakers_across_the_split(corpus: Corpus) -> list[str]:
    part = folds.parts(corpus, strict=False)
    trained, tested = (set(corpus.speakers[np.isin(part, kinds)]) for kinds in (["train"], ["split", "development"]))
    if not (both := sorted(trained & tested - {""})):
        return []
    return [
        f"{len(both)} speakers, such as {both[0]}, are on both sides of the `split`, so its score holds only for known "
        "voices; move them, or use --folds speakers"
    ]
