"""Splitting a corpus so that no test clip, nor its recording or a copy of it, is ever trained on."""

import warnings
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from emonb import audio, extraction
from emonb.core import Array, EmonbError, speaker_folds
from emonb.corpora import Corpus
from emonb.corpora.cells import require_column, tidy, word
from emonb.evaluation import blocks
from emonb.measuring import Hearing

TITLES = {
    "speakers": "held-out speakers",
    "random": "random folds",
    "recordings": "held-out recordings",
    "blocks": "held-out blocks of time",
    "split": "the test split",
    "development": "the development split",
    "across": "another corpus",
}
GROUP = "group:"
"""A protocol that starts so holds out the values of the column that follows, as in ``group:session``."""
HOST = 0.75
"""Holding a speaker out loses every recording that they are in. One who would cost this share of the other speakers'
clips, as an interviewer does, always trains and is not scored."""
SEED = 0
"""Of the random folds."""
FOLDS = 10
"""The most that a corpus is split into, as in the thesis."""
ALIKE = 0.975
"""Fingerprints of one sound, re-encoded or with noise added, correlate above this. Two takes of a sentence do not."""
LONGER = 1.05
"""One copy of a sound may measure this many times as long as another."""
_BLOCK = 256  # Fingerprints compared with the others at once.
_PARTS = {"train": "train", "dev": "development", "val": "development", "test": "split"}


@dataclass(frozen=True)
class Fold:
    """Row numbers to train on, unlabelled ones included, and labelled ones to test."""

    train: Array
    test: Array


def sounds(fingerprints: Array) -> Array:
    """Find the clips that hold the same audio, even if re-encoded, padded, noisier or at another level.

    Parameters
    ----------
    fingerprints : ndarray of shape (n, 257)
        From the feature set ``fingerprint``.

    Returns
    -------
    ndarray of shape (n,)
        A number that copies share. So does a copy of a copy, however far it has drifted from the first.
    """
    order = np.argsort(fingerprints[:, 0], kind="stable")
    seconds, sketches = fingerprints[order, 0], fingerprints[order, 1:]
    group = np.arange(len(order))
    for start in range(0, len(order), _BLOCK):
        block = slice(start, start + _BLOCK)
        near = slice(start, np.searchsorted(seconds, LONGER * seconds[block][-1], side="right"))
        alike = (sketches[block] @ sketches[near].T > ALIKE) & (seconds[near] <= LONGER * seconds[block, None])
        a, b = np.nonzero(np.triu(alike, 1))
        if len(a):
            links = coo_array((np.ones(len(a)), (group[order[start + a]], group[order[start + b]])), [len(group)] * 2)
            group = connected_components(links, directed=False)[1][group]
    return group


def copies(fingerprints: Array) -> list[tuple[int, int]]:
    """Return pairs of rows that hold the same :func:`sounds`: the first of each sound, and each later one."""
    _, first, sound = np.unique(sounds(fingerprints), return_index=True, return_inverse=True)
    return sorted((int(original), row) for row, original in enumerate(first[sound]) if original != row)


def kin(corpus: Corpus, fingerprints: Array) -> Array:
    """Find the clips that must stay on one side of a split.

    Parameters
    ----------
    corpus : Corpus
    fingerprints : ndarray of shape (n, 257)
        Of its clips.

    Returns
    -------
    ndarray of shape (n, 2)
        A number that the segments of a recording share, also with its copies, and one that copies of a clip share.
    """
    return np.column_stack([_recordings(corpus), sounds(fingerprints)])


def _recordings(corpus: Corpus) -> Array:
    if not any(clip.is_segment or clip.channel is not None for clip in corpus.clips):
        return np.arange(len(corpus))
    # A recording may be listed under two names, whole under one and in segments under the other.
    wholes = {clip.path: replace(clip, start=None, end=None, channel=None) for clip in corpus.clips}
    identity = {path: audio.digest(whole.source) for path, whole in wholes.items()}
    found = zip(wholes, extraction.outcomes(list(wholes.values()), ["fingerprint"], Hearing(any_sound=True)))
    # One that is too long to be a clip has no fingerprint, and is known by its bytes alone.
    if fingerprints := {path: outcome[0] for path, outcome in found if not isinstance(outcome, str)}:
        identity |= zip(fingerprints, map(str, sounds(np.array(list(fingerprints.values())))))
    first: dict[str, int] = {}
    return np.array([first.setdefault(identity[clip.path], row) for row, clip in enumerate(corpus.clips)])


def apart(groups: Array, train: Array, test: Array) -> Array:
    """Return the rows of the mask ``train`` that have no :func:`kin` in the mask ``test``."""
    related = [np.isin(numbers, numbers[test]) for numbers in groups.T]
    return np.flatnonzero(train & ~np.any(related, axis=0))


def default(corpus: Corpus) -> str:
    """Return the strictest protocol that a corpus allows: its own split, else speakers, else random folds."""
    if any(clip.columns.get("split") for clip in corpus.clips):
        return "split"
    return "speakers" if has_speakers(corpus) else "random"


def resolve(corpus: Corpus, groups: Array, protocol: str) -> str:
    """Return the protocol that will run in place of one that is asked for, given the corpus's :func:`kin`.

    Random folds keep a recording's segments together, and so hold out recordings, or else blocks of the only one.
    """
    if protocol not in ("random", "recordings"):
        return "speakers" if protocol == f"{GROUP}speaker" else protocol
    counts = np.bincount(groups[corpus.scored, 0], minlength=1)
    return "random" if counts.max() < 2 else "recordings" if np.count_nonzero(counts) > 1 else "blocks"


def title(protocol: str, gap: float) -> str:
    """Return what to call a ``protocol``, with the ``gap`` in seconds if it has blocks."""
    if protocol.startswith(GROUP):
        return f"held-out values of {protocol.removeprefix(GROUP)}"
    return TITLES[protocol] + f" with gaps of {gap:g} s" * (protocol == "blocks")


def has_speakers(corpus: Corpus) -> bool:
    """Say whether the labelled clips all name their speaker, and there are several besides any :func:`hosts`."""
    names = set(corpus.speakers[corpus.labelled])
    return len(names - hosts(corpus)) > 1 and "" not in names


def hosts(corpus: Corpus) -> set[str]:
    """Return the speakers who share so many recordings with the others that they cannot be held out."""
    present, labelled = defaultdict[Path, Counter[str]](Counter), Counter[str]()
    for clip in corpus[corpus.labelled].clips:
        present[clip.path][clip.speaker] += 1
        labelled[clip.speaker] += 1
    lost = Counter[str]()
    for speakers in present.values():
        lost.update({name: speakers.total() - count for name, count in speakers.items()})
    return {name for name, count in lost.items() if count > HOST * (labelled.total() - labelled[name])}


def parts(corpus: Corpus, *, strict: bool = True) -> Array:
    """Return each clip's part ``(n,)`` by the ``split`` column: train, development, split (the test), or empty.

    Any other word is refused if ``strict``.
    """
    out = []
    for clip in corpus.clips:
        cell = tidy(clip.columns.get("split", ""))
        out.append(next((part for start, part in _PARTS.items() if cell.startswith(start)), ""))
        if cell and not out[-1] and strict:
            raise EmonbError(f"{corpus.name}: {clip} has the split {cell!r}. Write train, development or test.")
    return np.array(out)


def make(corpus: Corpus, groups: Array, protocol: str, gap: float = blocks.GAP) -> list[Fold]:
    """Split a sorted corpus, whose :func:`kin` are ``groups``, by a ``protocol`` from :func:`resolve`.

    Blocks and a column's values may part one recording. Then training keeps ``gap`` seconds away from the test.
    """
    if not (protocol in TITLES.keys() - {"across"} or protocol.startswith(GROUP)):
        raise EmonbError(f"Folds are speakers, random, blocks, split or development, not {protocol!r}.")
    if not 0 <= gap < np.inf:
        raise EmonbError(f"The gap is a number of seconds from 0 up, not {gap:g}.")
    corpus.require_labels()
    folds, scored, labelled = [], corpus.scored, corpus.labelled
    for train, test in _sides(corpus, groups, protocol):
        if protocol == "blocks" or protocol.startswith(GROUP):
            rows = apart(groups[:, 1:], train & ~blocks.near(corpus, groups[:, 0], test, gap), test)
        else:
            rows = apart(groups, train, test)
        if not (test & scored).any() or not labelled[rows].any():
            raise EmonbError(
                f"{corpus.name} leaves no labelled clip to train on or to test with {title(protocol, gap)}. Add "
                "recordings, or choose other --folds. Those of one long recording can be blocks, with a small --gap."
            )
        folds.append(Fold(rows, np.flatnonzero(test & scored)))
    return folds


def _sides(corpus: Corpus, groups: Array, protocol: str) -> list[tuple[Array, Array]]:
    """Return masks of the clips that may train and of those to test, for each fold."""
    if protocol in ("split", "development"):
        part = parts(corpus)
        return [(part == "train", part == protocol)]
    safe = np.ones(len(corpus), bool)
    if protocol in ("random", "recordings"):
        number = _at_random(corpus, groups)
    elif protocol == "blocks":
        number = blocks.numbers(corpus, groups[:, 0], FOLDS)
    else:
        names = _speakers(corpus) if protocol == "speakers" else values(corpus, protocol.removeprefix(GROUP))
        # Those with nothing to score are in no fold, and so always train.
        scored = np.setdiff1d(names[corpus.scored], list(hosts(corpus)) if protocol == "speakers" else [])
        fold = dict(zip(scored, speaker_folds(scored, FOLDS)))
        # An unlabelled clip without a name might be the held-out one's.
        number, safe = np.array([fold.get(name, -1) for name in names]), names != ""
    return [(safe & (number != n), number == n) for n in np.unique(number[corpus.scored]) if n >= 0]


def _speakers(corpus: Corpus) -> Array:
    if not has_speakers(corpus):
        raise EmonbError(
            f"Holding speakers out needs a `speaker` for every labelled clip of {corpus.name}, and two or more who do "
            "not share all their recordings. Add them, or use --folds random."
        )
    return corpus.speakers


def values(corpus: Corpus, column: str) -> Array:
    """Return each clip's value ``(n,)`` in a ``column`` that is to be held out. Raises if a labelled clip has none."""
    require_column(corpus.name, corpus.header, column)
    read = {"file": [str(clip.path) for clip in corpus.clips], "gender": corpus.genders}
    names = np.array(read.get(column, [word(clip.columns.get(column, "")) for clip in corpus.clips]))
    for clip, name, labelled in zip(corpus.clips, names, corpus.labelled):
        if labelled and (not name or column in clip.disputed):
            raise EmonbError(f"{corpus.name}: {clip} needs one value of {column!r}, to be held out by it. Fill it in.")
    if len(set(names[corpus.scored])) < 2:
        raise EmonbError(f"All labelled clips of {corpus.name} have one value of {column!r}. Hold out another column.")
    return names


def _at_random(corpus: Corpus, groups: Array) -> Array:
    from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

    recording, sound = groups.T
    groups = np.where(np.bincount(recording)[recording] > 1, -1 - recording, sound)
    rows = np.flatnonzero(corpus.scored)
    true, distinct = corpus.crisp[rows].clip(0), len(set(groups[rows]))
    count = min(FOLDS, distinct, int(np.bincount(true).max(initial=0)))
    if count < 2:
        raise EmonbError(f"{corpus.name} has too few labelled recordings to split. Label or record more.")
    number = np.full(len(corpus), -1)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # A class may be rarer than the folds.
        if distinct == len(rows):
            splits = StratifiedKFold(count, shuffle=True, random_state=SEED).split(rows, true)
        else:
            splits = StratifiedGroupKFold(count, shuffle=True, random_state=SEED).split(rows, true, groups[rows])
        for n, (_, test) in enumerate(splits):
            number[rows[test]] = n
    return number
