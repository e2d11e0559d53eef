"""A list of clips and what is known about them."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from emonb import metrics
from emonb.audio import Side, Signal, Source
from emonb.core import FEWEST_RATINGS, Array, EmonbError, Tabular, has_label
from emonb.corpora import voting
from emonb.corpora.cells import Target

if TYPE_CHECKING:
    import pandas

Key = tuple[str, float, float]


@dataclass(frozen=True)
class Clip:
    """A file, or the segment of one between two times in seconds."""

    file: str
    """The name as the user wrote it."""
    path: Path
    start: float | None = None
    end: float | None = None
    speaker: str = ""
    gender: str = ""
    row: int | None = None
    """The line of the manifest."""
    columns: dict[str, str] = field(default_factory=dict, compare=False)
    """The whole row of the manifest, by lower-case column name."""
    signal: Signal | None = field(default=None, repr=False)
    """The recording, if it is in memory. Then ``path`` only names it."""
    channel: int | None = None
    """The one to use, counted from zero. By default all are mixed."""
    votes: Mapping[str, Mapping[str, float]] = field(default_factory=dict, compare=False, repr=False)
    """By rater, the votes for each class, or the rating on each scale. Without a rater's name they are under ``""``."""
    disputed: frozenset[str] = field(default=frozenset(), compare=False, repr=False)
    """If several rows list the clip, the further ``columns`` in which they differ. Those hold the first row's cell."""

    @property
    def source(self) -> Source:
        """The recording, as :mod:`emonb.audio` reads it."""
        return self.signal or self.path if self.channel is None else Side(self.signal or self.path, self.channel)

    @property
    def track(self) -> str:
        """What the segments of one recording and channel have in common."""
        return str(self.path) if self.channel is None else f"{self.path} #{self.channel}"

    @property
    def is_segment(self) -> bool:
        """Whether the clip is only part of its recording."""
        return bool(self.start or self.end)

    @property
    def key(self) -> Key:
        """What identifies the clip, however its file was spelt, in an order that sorts by name and then by time."""
        return self.track, self.start or 0.0, self.end or np.inf

    @property
    def public_name(self) -> str:
        """The clip's name for a page that may be published, without the folders of an absolute path."""
        return str(replace(self, file=self.path.name) if Path(self.file).is_absolute() else self)

    def __str__(self) -> str:
        times = "" if self.start is None else f" from {self.start:g} s"
        times += "" if self.channel is None else f" in channel {self.channel}"
        return self.file + times + (f" (row {self.row})" if self.row is not None else "")


@dataclass(frozen=True)
class Corpus(Tabular):
    """Clips with their labels, or their ratings. Index it by rows, or by a mask, for a smaller corpus."""

    name: str
    clips: list[Clip] = field(repr=False)
    classes: tuple[str, ...]
    labels: Array = field(repr=False)
    """Memberships ``(clips, classes)``. A row sums to one, or to zero if the clip is unlabelled."""
    credit: str = field(default="", repr=False)
    left_out: tuple[str, ...] = ()
    """For each clip that extraction refused, its name and the cause."""
    synthetic: bool = False
    """Whether this is emonb's own synthetic speech."""
    any_sound: bool = False
    """Whether clips without speech are usable, as in a corpus of laughs or cries."""
    doubts: tuple[str, ...] = ()
    """What was passed over while it was read, for ``check`` to repeat."""
    target: Target = "emotion"
    """The column that the labels came from, or a tuple of the rating scales."""
    ratings: Array | None = field(default=None, repr=False)
    """Each clip's mean rating ``(clips, scales)``, NaN where it has none. A corpus with these has no classes."""

    @classmethod
    def of_files(cls, files: Iterable[str | Path | Signal]) -> Corpus:
        """Make an unlabelled corpus.

        Parameters
        ----------
        files : iterable of paths

        Returns
        -------
        Corpus
            With a clip for each, in order.
        """
        clips = [
            Clip(file.name, Path(file.name), signal=file)
            if isinstance(file, Signal)
            else Clip(str(file), Path(file).absolute())
            for file in files
        ]
        return cls("files", clips, (), np.zeros((len(clips), 0)))

    def __len__(self) -> int:
        return len(self.clips)

    def __getitem__(self, key: Any) -> Corpus:
        rows = np.atleast_1d(np.arange(len(self))[key])
        ratings = None if self.ratings is None else self.ratings[rows]
        return replace(self, clips=[self.clips[i] for i in rows], labels=self.labels[rows], ratings=ratings)

    def sorted(self) -> Corpus:
        """Return the corpus in order of file name and time, so that results do not depend on the order of rows."""
        return self[sorted(range(len(self)), key=lambda i: self.clips[i].key)]

    def to_frame(self) -> pandas.DataFrame:
        """Return a row for each clip: its place, speaker, gender, and its ratings or ``emotion`` and any shares."""
        import pandas

        table = pandas.DataFrame(places(self.clips))
        table["speaker"], table["gender"] = self.speakers, self.genders
        if self.scales:
            return table.assign(**dict(zip(self.scales, self.truth.T)))
        table["emotion"] = [self.classes[c] if c >= 0 else None for c in self.crisp]
        if self.is_fuzzy:
            table[[f"emotion:{name}" for name in self.classes]] = self.labels
        return table

    @property
    def header(self) -> list[str]:
        """The names of the manifest's columns."""
        return list(dict.fromkeys(name for clip in self.clips for name in clip.columns))

    @property
    def is_fuzzy(self) -> bool:
        """Whether any clip's label is shared between classes."""
        return bool(((self.labels > 0).sum(axis=1) > 1).any())

    @property
    def scales(self) -> tuple[str, ...]:
        """The names of the ratings; empty in a corpus of classes."""
        return () if isinstance(self.target, str) else self.target

    @property
    def truth(self) -> Array:
        """What a system learns from: the ``ratings`` if there are any, else the ``labels``."""
        return self.labels if self.ratings is None else self.ratings

    @property
    def labelled(self) -> Array:
        """Whether each clip has a label, or any rating, ``(clips,)``."""
        return has_label(self.labels if self.ratings is None else np.isfinite(self.ratings))

    @property
    def scored(self) -> Array:
        """Whether each clip can be tested on, ``(clips,)``: it is labelled, and its votes are not tied."""
        return self.labelled if self.scales else self.crisp >= 0

    @property
    def crisp(self) -> Array:
        """The number of each clip's class, ``(clips,)``; -1 if it has no label or its votes are tied."""
        if not self.classes:
            return np.full(len(self), -1)
        winners = metrics.majority(self.labels)
        return np.where(winners.max(axis=1) == 1, winners.argmax(axis=1), -1)

    @property
    def speakers(self) -> Array:
        """Each clip's speaker, ``(clips,)``; empty where unknown."""
        return np.array([clip.speaker for clip in self.clips], dtype=str)

    @property
    def genders(self) -> Array:
        """Each clip's gender, ``(clips,)``; empty where unknown."""
        return np.array([clip.gender for clip in self.clips], dtype=str)

    def require_labels(self) -> None:
        """Raise unless clips are labelled with two classes or more, or rated unequally on every scale."""
        voting.judge_numbers(self.name, str(self.target), self.classes)
        for scale, column in zip(self.scales, self.truth.T):
            if len(given := column[np.isfinite(column)]) < FEWEST_RATINGS or not np.ptp(given):
                raise EmonbError(
                    f"{self.name} has {len(given)} clips with a rating of {scale}, and learning needs "
                    f"{FEWEST_RATINGS} that are not all alike. Fill in that column, or run `emonb label`."
                )
        if not self.scales and (found := int(self.labels.any(axis=0).sum())) < 2:
            raise EmonbError(
                f"{self.name} has labelled clips of {found} {'class' if found == 1 else 'classes'}, and learning "
                "needs two. Fill in the `emotion` column, name another with --target, or run `emonb label`."
            )


def places(clips: Sequence[Clip]) -> dict[str, Any]:
    """Return the columns ``file``, ``start``, ``end`` and perhaps ``channel`` for some ``clips``. A blank is NaN."""
    starts, ends = np.array([[clip.start for clip in clips], [clip.end for clip in clips]], dtype=float)
    table = {"file": [clip.file for clip in clips], "start": starts, "end": ends}
    if any(clip.channel is not None for clip in clips):
        table["channel"] = np.array([clip.channel for clip in clips], dtype=float)
    return table


def class_columns(classes: Sequence[str], taken: Container[str]) -> list[str]:
    """Name a table's columns after the ``classes``, with ``emotion:`` before any name that is ``taken``."""
    return [f"emotion:{name}" if name in taken else name for name in classes]


def rating_columns(scales: Sequence[str], value: str = "") -> list[str]:
    """Name a table's columns for each of the ``scales``: its ``value``, by that ending, and its interval's ends."""
    return [scale + ending for scale in scales for ending in (value, "_low", "_high")]
