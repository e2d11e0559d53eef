"""The three things that a recogniser is made of. Each is made once, and never changed.

A *representation* turns features into what a learner can use. A *pool* is a representation with the clips that it
was fitted to. A *head* is learnt from a pool and labels, and turns represented clips into memberships. New labels
need only a new head, which is what makes a round of active learning cheap.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from emonb._runtime.archive import Tree
from emonb.core import Array, EmonbError, Views

FEWEST_CLIPS = 5
"""A speaker needs this many clips to be centred. As many average clips are added to their mean, since the mean of a
few clips is mostly their emotions and their words."""
_MIN_STRENGTH = 0.01  # A group with less keeps its outputs, and is reported as not adapted.


class Adaptation(NamedTuple):
    """A head's ``outputs`` ``(n, ...)`` after adaptation, and its ``strengths`` from 0 to 1 by group name."""

    outputs: Array
    strengths: dict[str, float]


def adapt_groups(
    head: Any, clips: Any, outputs: Array, speakers: Array, directories: Array | None = None
) -> Adaptation:
    """Adapt a ``head`` to each speaker of some represented ``clips``, or to the directory of those without a speaker.

    Parameters
    ----------
    head : Head or RatingHead
    clips : object
    outputs : ndarray of shape (n, ...)
        The head's outputs without adaptation, which the clips of no group keep.
    speakers, directories : ndarray of shape (n,)
        Empty strings where they are unknown.
    """
    outputs, strengths = outputs.copy(), {}
    groups = speakers if directories is None else np.where(speakers != "", speakers, directories)
    for group in sorted(set(groups.tolist()) - {""}):
        rows = np.flatnonzero(groups == group)
        strengths[group] = 0.0
        if len(rows) >= FEWEST_CLIPS:
            adapted_outputs, strength = head.adapt(clips[rows], is_speaker=speakers[rows[0]] != "")
            if strength >= _MIN_STRENGTH:
                outputs[rows], strengths[group] = adapted_outputs, strength
    return Adaptation(outputs, strengths)


def describe_adaptation(strengths: Mapping[str, float]) -> str:
    """Say which groups were adapted, given their ``strengths`` by name, and which were not.

    >>> describe_adaptation({"ana": 0.8, "bo": 0.0})[:45]
    'Adapted 1 of 2 groups: ana (80%). Not adapted'
    """
    adapted = [f"{group} ({strength:.0%})" for group, strength in strengths.items() if strength]
    unchanged = [group for group, strength in strengths.items() if not strength]
    message = f"Adapted {len(adapted)} of {len(strengths)} groups"
    message += f": {', '.join(adapted)}." if adapted else "."
    if unchanged:
        message += (
            f" Not adapted: {', '.join(unchanged)}. A group needs {FEWEST_CLIPS} clips of varied classes, and a "
            "speaker from training needs no adaptation. A directory needs more variety than a speaker."
        )
    return message


def voice_of(x: Array) -> Array:
    """Return the mean ``(dims,)`` of one speaker's vectors ``x`` ``(n, dims)``, shrunk towards the average voice."""
    return x.sum(axis=0) / (len(x) + FEWEST_CLIPS)


class Representation(ABC):
    """Turns the feature sets of utterances into vectors or sequences."""

    @abstractmethod
    def transform(self, views: Views) -> Any:
        """Return the represented clips of ``views``, in a form that indexes by row."""

    @abstractmethod
    def arrays(self) -> Tree:
        """Return what a model file stores, as arrays by name."""

    def vectors(self, clips: Any, name: str | None = None) -> Array:
        """Return represented ``clips`` as ``(n, dims)``, to compare them by: in all sets, or in the set ``name``."""
        raise EmonbError("This system has no vectors to compare clips by. Use `acoustic` or `thesis`.")


class Head(ABC):
    """Turns represented clips into memberships."""

    @abstractmethod
    def memberships(self, clips: Any) -> Array:
        """Return memberships ``(n, k)`` for represented ``clips``. Rows sum to one."""

    @abstractmethod
    def arrays(self) -> Tree:
        """Return what a model file stores, as arrays by name."""

    @property
    def can_adapt(self) -> bool:
        """Whether :meth:`adapt` does anything."""
        return False

    def adapt(self, clips: Any, *, is_speaker: bool) -> tuple[Array, float]:
        """Return the adapted memberships of one speaker's or directory's ``clips``, and the strength from 0 to 1."""
        return self.memberships(clips), 0.0


@dataclass(frozen=True)
class Pool:
    """The clips that heads learn from, with whatever repeated fits can share."""

    representation: Representation
    views: Views
    """The clips' features as they came."""
    clips: Any
    """The clips as represented."""

    def memberships(self, head: Head) -> Array:
        """Return the memberships ``(n, k)`` that a ``head`` made from this pool gives to its clips."""
        return head.memberships(self.clips)

    def vectors(self, rows: Array | slice = slice(None), name: str | None = None) -> Array:
        """Return some ``rows`` as vectors ``(rows, dims)``: of all feature sets, or of the set ``name``."""
        return self.representation.vectors(self.clips[rows], name)

    def only_for(self, clips: Any) -> Self:
        """Return a pool whose heads need serve only its own clips and these ``clips``, which may save work."""
        return self
