"""The types that every other module shares."""

from __future__ import annotations

import functools
import hashlib
import html
import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import pandas

type Array = NDArray[Any]

RATE = 16_000
"""Samples per second of every signal inside the package."""
LEVEL = 0.1
"""RMS of every prepared clip."""
MOST_HELD = 12_000
"""The most clips whose features are in memory at once, about 1 GB with all that is made of them."""
FEWEST_RATINGS = 5
"""A scale can be learnt from this many clips."""


class EmonbError(ValueError):
    """A problem that the user can fix. The message names the cause and the remedy."""

    def _render_traceback_(self) -> list[str]:
        # A notebook shows these lines in place of a traceback, under which the remedy would be buried.
        return [f"{type(self).__name__}: {self}"]


def tell(message: str) -> None:
    """Give the user one line on stderr, leaving stdout to results."""
    print(message, file=sys.stderr)


@functools.cache
def tell_once(message: str) -> None:
    """Give the user a line on stderr, unless this process already has."""
    tell(message)


class Views:
    """The feature sets of some utterances, by name.

    It holds no labels and no paths, since file names often spell the emotion. It indexes by row and has a
    ``shape``, so scikit-learn's ``cross_val_score`` and ``GridSearchCV`` accept it.

    Parameters
    ----------
    sets : mapping from name to features
        Each is an ``(n, dims)`` array, or a list of n arrays ``(frames, dims)``.
    speakers : sequence of n strings, optional
        Who speaks each utterance; empty where unknown.
    copies : Copies, optional
        The features of degraded copies of some utterances. Indexing keeps each copy with its utterance, so that none
        can cross a fold.

    Examples
    --------
    >>> views = Views({"pitch": np.zeros((3, 2)), "mfcc": [np.zeros((t, 12)) for t in (50, 80, 60)]})
    >>> views.shape, len(views[[2, 0]]["mfcc"][0])
    ((3, 2), 60)
    """

    def __init__(
        self, sets: Mapping[str, Any], speakers: Sequence[str] | Array | None = None, copies: Copies | None = None
    ) -> None:
        self.sets, self.copies = dict(sets), copies
        sizes = {len(rows) for rows in self.sets.values()} | (set() if speakers is None else {len(speakers)})
        if len(sizes) != 1:
            raise EmonbError("Every feature set, and the speakers, need one entry per utterance.")
        self.shape = (sizes.pop(), len(self.sets))
        self.speakers = np.full(len(self), "") if speakers is None else np.asarray(speakers, dtype=str)
        self._digests: dict[str, str] = {}

    def only(self, names: Sequence[str]) -> Views:
        """Return the same utterances with only the sets of these ``names``, in that order."""
        return Views({name: self[name] for name in names}, self.speakers, self.copies)

    def is_sequence(self, name: str) -> bool:
        """Say whether the set ``name`` holds a sequence of frames for each utterance, and not one vector."""
        return isinstance(self[name], list)

    def width(self, name: str) -> int:
        """Return how many numbers a vector, or a frame, of the set ``name`` has."""
        return int(self[name][0].shape[-1])

    def digest(self, name: str) -> str:
        """Return a hash of the values of the set ``name``, for cache keys."""
        if name not in self._digests:
            state = hashlib.sha256()
            for row in self[name]:
                state.update(repr(row.shape).encode() + row.tobytes())
            self._digests[name] = state.hexdigest()
        return self._digests[name]

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[str]:
        return iter(self.sets)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            if key not in self.sets:
                raise EmonbError(f"The feature set {key!r} was not extracted; there are: {', '.join(self)}.")
            return self.sets[key]
        rows = np.atleast_1d(np.arange(len(self))[key])
        picked = {
            name: [values[i] for i in rows] if isinstance(values, list) else values[rows]
            for name, values in self.sets.items()
        }
        return Views(picked, self.speakers[rows], self.copies and self.copies.of_rows(rows))

    def __repr__(self) -> str:
        return f"<Views of {len(self)} utterances: {', '.join(self)}>"


@dataclass(frozen=True)
class Copies:
    """The ``views`` of degraded copies, and the row ``(copies,)`` of the utterance that each is ``of``."""

    views: Views
    of: Array

    def of_rows(self, rows: Array) -> Copies | None:
        """Return the copies of these ``rows``, numbered by their place among them; None if there is none."""
        place = {row: i for i, row in enumerate(rows.tolist())}
        of = np.array([place.get(row, -1) for row in self.of.tolist()])
        return Copies(self.views[of >= 0], of[of >= 0]) if (of >= 0).any() else None


class Tabular:
    """A result that converts to a pandas DataFrame, and that a notebook shows as one."""

    def to_frame(self) -> pandas.DataFrame:
        """Return the result as a table."""
        raise NotImplementedError

    def _repr_html_(self) -> str:
        return as_html(self.to_frame())


def as_html(table: pandas.DataFrame, caption: str = "") -> str:
    """Return the ends of a table under a caption, as HTML in which no text is taken for markup or maths."""
    markup = table.to_html(max_rows=20, max_cols=30, na_rep="", float_format="{:.3f}".format, border=0)
    markup = (f"<p>{html.escape(caption)}</p>" if caption else "") + markup
    return f'<div class="tex2jax_ignore mathjax_ignore">{markup.replace("$", "<span>$</span>")}</div>'


def memberships(y: Any) -> tuple[Array, Array]:
    """Turn crisp or fuzzy labels into a membership matrix.

    Parameters
    ----------
    y : array-like of shape (n,) or (n, k)
        Class names or whole numbers, or else votes or shares. A row is unlabelled if it is empty, None, NaN, all
        zeros, or -1 as in scikit-learn. Only beside 1 alone, or on a scale that goes lower, is -1 a class.

    Returns
    -------
    classes : ndarray of shape (k,)
        The sorted names. For votes, a DataFrame's column names, or else the columns' numbers.
    labels : ndarray of shape (n, k)
        Rows sum to one, or to zero if they are unlabelled.

    Raises
    ------
    EmonbError
        If the labels are ratings with decimals, or a vote is negative.

    Examples
    --------
    >>> memberships(["sad", "glad", ""])[1].tolist()
    [[0.0, 1.0], [1.0, 0.0], [0.0, 0.0]]
    >>> memberships([0, 1, -1])[0].tolist(), memberships([1, -1])[0].tolist()
    ([0, 1], [-1, 1])
    """
    if np.ndim(y) == 1:
        classes = _classes(y)
        return classes, one_hot(y, classes)
    votes = np.asarray(y, dtype=float)
    if votes.ndim != 2 or np.isinf(votes).any() or (votes < 0).any():
        raise EmonbError("Fuzzy labels must be a matrix of finite numbers, none of them negative.")
    votes = np.nan_to_num(votes)
    classes = np.array(list(getattr(y, "columns", range(votes.shape[1]))))
    return classes, votes / np.maximum(votes.sum(axis=1, keepdims=True), 1e-300)


def one_hot(y: Any, classes: Array) -> Array:
    """Return memberships ``(n, k)`` for crisp labels ``(n,)``. One that is not among ``classes`` gets zeros."""
    column = {name: i for i, name in enumerate(classes.tolist())}
    return (np.array([column.get(label, -1) for label in y])[:, None] == np.arange(len(classes))).astype(float)


def is_blank(label: Any) -> bool:
    """Say whether a crisp label is missing: empty, None, NaN or pandas's NA."""
    if isinstance(label, str):
        return not label
    return not isinstance(label, (Real, np.bool_)) or math.isnan(label)


def _classes(y: Any) -> Array:
    given = {label for label in y if not is_blank(label)}
    names = {label for label in given if isinstance(label, str)}
    numbers = given - names
    if any(not float(number).is_integer() for number in numbers):
        raise EmonbError(
            "These labels are ratings with decimals, and not classes. Learn them with make().for_ratings(), or turn "
            'them into classes first, as in np.where(y > y.mean(), "high", "low").'
        )
    if given != {-1, 1} and min(numbers, default=0) == -1:
        numbers.remove(-1)
    if names and numbers:
        raise EmonbError(f"The labels mix names and numbers, such as {min(names)!r} and {min(numbers)}. Use one kind.")
    return np.array(sorted(names or numbers))


def has_label(labels: Array) -> Array:
    """Say ``(n,)`` which rows of a membership matrix ``(n, k)`` are labelled."""
    return np.asarray(labels.any(axis=1))


def speaker_folds(speakers: Array, count: int) -> Array:
    """Deal speakers into folds, like cards, so that no speaker is in two.

    Parameters
    ----------
    speakers : ndarray of shape (n,)
        Who speaks each utterance. They are dealt in the order of their names, with ``2`` before ``10``.
    count : int
        The most folds. With fewer speakers, each has a fold alone.

    Returns
    -------
    ndarray of shape (n,)
        Each utterance's fold, from zero.

    Examples
    --------
    >>> speaker_folds(np.array(["10", "2", "3", "10"]), 2).tolist()
    [0, 0, 1, 0]
    """
    names = sorted(set(speakers), key=lambda name: (len(name), name))
    fold = {name: place % count for place, name in enumerate(names)}
    return np.array([fold[name] for name in speakers], dtype=int)


def draw_rows(priority: Array, most: int) -> Array:
    """Draw at ``most`` so many rows, always the same ones, first from those of the highest ``priority`` ``(n,)``.

    >>> draw_rows(np.array([0, 1, 0, 1]), 2).tolist()
    [1, 3]
    """
    shuffled = np.random.default_rng(0).permutation(len(priority))
    return np.sort(shuffled[np.argsort(-1.0 * priority[shuffled], kind="stable")][:most])


def softmax(scores: Array) -> Array:
    """Turn log scores ``(..., k)`` into memberships of the same shape that sum to one."""
    shares = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return shares / shares.sum(axis=-1, keepdims=True)


def moments(x: Array) -> tuple[Array, Array]:
    """Return the mean and deviation ``(dims,)`` that standardise ``x`` ``(n, dims)``.

    A column that is constant, up to rounding, gets a deviation of one.
    """
    mean, deviation = x.mean(axis=0, dtype=float), x.std(axis=0).astype(float)
    return mean, np.where(deviation > 1e-5 * np.abs(mean) + 1e-9, deviation, 1.0)


def levelled(x: Array, sound: Array) -> Array:
    """Shift and scale the samples ``x`` of a recording, so that its ``sound`` has no offset and an RMS of ``LEVEL``."""
    return ((x - sound.mean()) * (LEVEL / max(sound.std(), 1e-12))).astype(np.float32)


def narrowest(values: Array) -> Array:
    """Return ``values`` as float16 if that changes none of them, and else as float32."""
    with np.errstate(over="ignore"):
        halved = values.astype("<f2")
    return halved if (halved == values).all() else values.astype("<f4", copy=False)


def runs(state: Array) -> Array:
    """Return the first place of each run of True in ``state`` ``(n,)``, and the one past its last, ``(runs, 2)``."""
    return np.flatnonzero(np.diff(state, prepend=False, append=False)).reshape(-1, 2)


def sample_frames(sequences: Sequence[Array], most: int) -> Array:
    """Return about ``most`` frames ``(frames, dims)``, or all there are, spread evenly over the sequences."""
    step = 1 + sum(map(len, sequences)) // most
    starts = -np.cumsum([0, *map(len, sequences)]) % step
    return np.concatenate([sequence[start::step] for sequence, start in zip(sequences, starts)], dtype=float)
