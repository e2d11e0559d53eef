"""From points to memberships: one regression for speakers whom we have met, and one for strangers."""

from dataclasses import dataclass, replace

import numpy as np

from emonb._runtime.archive import Stored, Tree
from emonb.core import Array, softmax
from emonb.systems.acoustic import ridge
from emonb.systems.acoustic.adaptation import Adapter
from emonb.systems.acoustic.novelty import Novelty
from emonb.systems.acoustic.speakers import Deferred, Points, SpeakerSpace
from emonb.systems.parts import Head, voice_of

BLOCK = 2000
"""Rows whose kernel is held at once, which bounds the memory."""


@dataclass(frozen=True)
class Regression:
    """A kernel's ``width``, calibrated ``weights`` ``(support, seen)`` on it, and class ``offsets`` ``(seen,)``."""

    width: float
    weights: Array
    offsets: Array
    leaning: Array
    """``(emotions, seen)``: the weights on a head start's hints."""

    def scores(self, distances: Array, hints: Array) -> Array:
        """Return log memberships ``(n, seen)``, but for a constant, from squared ``distances`` ``(n, support)``."""
        return ridge.kernel(distances, self.width) @ self.weights + hints @ self.leaning + self.offsets

    def arrays(self) -> Tree:
        """Return what a model file stores."""
        return {"width": self.width, "weights": self.weights, "offsets": self.offsets, "leaning": self.leaning}

    @classmethod
    def read(cls, stored: Stored, support: int, hints: int, seen: int) -> Regression:
        """Rebuild it from its ``stored`` arrays, for so many ``support`` points, ``hints`` and ``seen`` classes."""
        weights, offsets = stored.numbers("weights", support, seen), stored.numbers("offsets", seen)
        leaning = stored.numbers("leaning", hints, seen) if hints else np.zeros((0, seen))
        return cls(float(stored.positive("width")), weights, offsets, leaning)


@dataclass(frozen=True)
class Support:
    """The training ``points`` that kernels are measured against, and the ``trust`` ``(voices + 1,)`` in each voice."""

    space: SpeakerSpace
    points: Points
    trust: Array

    def inner(self, points: Points) -> Array:
        """Return the inner products ``(n, support)`` of some ``points``."""
        return points.x @ self.points.x.T

    def distances(self, points: Points, inner: Array, *, centred: bool) -> Array:
        """Return squared distances ``(n, support)`` from ``inner`` products; if ``centred``, without the voices."""
        if centred:
            return self.space.centred_distances(points, self.points, inner, self.trust)
        return ridge.squared_distances(inner, points.squares, self.points.squares)


@dataclass(frozen=True)
class RidgeHead(Head):
    """Regressions on a support, for the classes that were ``seen`` in training, of so many ``classes``."""

    support: Support
    familiar: Regression | None
    """On centred points. None if no speaker has a voice."""
    stranger: Regression | None
    """On points as they are. None if the pool was promised that there would be no strangers."""
    novelty: Novelty | None
    """None if memberships are never flattened."""
    seen: Array
    classes: int
    adapter: Adapter | None
    """None without both regressions. Also None in a model of format 4 or earlier, which subtracts a group's mean."""

    def memberships(self, clips: Points | Deferred, inner: Array | None = None) -> Array:
        """Return calibrated memberships ``(n, k)``. The ``inner`` products with the support may be known already."""
        scores, sharpness = self._score_clips(clips, inner)
        out = np.zeros((len(clips), self.classes))
        out[:, self.seen] = softmax(sharpness[:, None] * scores)
        return out

    def _score_clips(self, clips: Points | Deferred, inner: Array | None = None) -> tuple[Array, Array]:
        """Return the scores ``(n, seen)``, and the sharpness ``(n,)`` that flattens those of a novel clip."""
        scores, sharpness = np.zeros((len(clips), len(self.seen))), np.ones(len(clips))
        for start in range(0, len(clips), BLOCK):
            rows = slice(start, start + BLOCK)
            points = clips[rows]
            block_inner = self.support.inner(points) if inner is None else inner[rows]
            scores[rows] = self._score_block(points, block_inner)
            if self.novelty:
                sharpness[rows] = self.novelty.sharpness(points, self.support.points, block_inner)
        return scores, sharpness

    def _score_block(self, points: Points, inner: Array) -> Array:
        out = np.zeros((len(points), len(self.seen)))
        for regression, centred in ((self.familiar, True), (self.stranger, False)):
            rows = points.familiar == centred
            if rows.any():
                assert regression, "Pool.only_for was not told of these clips."
                distances = self.support.distances(points, inner, centred=centred)
                out[rows] = regression.scores(distances[rows], points.hints[rows])
        return out

    @property
    def can_adapt(self) -> bool:
        """Whether any training speaker was centred, so that there is a regression for centred clips."""
        return self.familiar is not None

    def adapt(self, clips: Points, *, is_speaker: bool) -> tuple[Array, float]:
        """Return the adapted memberships of one group's ``clips``, and the strength. Known speakers need none."""
        if not self.familiar or clips.familiar.any():
            return self.memberships(clips), 0.0
        # If each training speaker kept to one class, the trust is zero, and so is the strength.
        trust = float(self.support.trust[:-1].mean())
        centred = self.support.space.points(clips.x - trust * voice_of(clips.x), clips.speakers, clips.hints)
        centred = replace(centred, familiar=np.ones(len(clips), bool))
        if not self.adapter:
            return self.memberships(centred), trust
        scores, sharpness = self._score_clips(clips)
        normalised_scores, _ = self._score_clips(centred)
        memberships = np.zeros((len(clips), self.classes))
        memberships[:, self.seen], strength = self.adapter.adapt(
            scores, normalised_scores, clips.x, sharpness, is_speaker=is_speaker, max_strength=trust
        )
        return memberships, strength

    def arrays(self) -> Tree:
        """Return the ``support`` and its ``voice`` numbers, the ``trust``, the classes ``seen`` and its parts."""
        tree = {
            **self.support.space.stored_points(self.support.points),
            "trust": self.support.trust[:-1],
            "seen": self.seen,
        }
        parts = {"familiar": self.familiar, "stranger": self.stranger, "novelty": self.novelty, "adapter": self.adapter}
        return tree | {name: each.arrays() for name, each in parts.items() if each}

    @classmethod
    def read(cls, stored: Stored, space: SpeakerSpace, classes: int) -> RidgeHead:
        """Rebuild a head from its ``stored`` arrays, for a ``space`` and this many ``classes``."""
        voices = len(space.names)
        support = Support(space, space.read_points(stored), np.pad(stored.numbers("trust", voices), (0, 1)))
        seen = stored.indices("seen", None, range(classes))
        shape = len(support.points), len(space.start.emotions) if space.start else 0, len(seen)
        familiar = Regression.read(stored["familiar"], *shape) if voices else None
        stranger = Regression.read(stored["stranger"], *shape)
        novelty = Novelty.read(stored["novelty"]) if "novelty" in stored else None
        adapter = Adapter.read(stored["adapter"], space.embedding.width, len(seen)) if "adapter" in stored else None
        return cls(support, familiar, stranger, novelty, seen, classes, adapter)
