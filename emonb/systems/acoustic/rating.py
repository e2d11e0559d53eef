"""From points to ratings on the user's scale, each with an interval."""

from dataclasses import dataclass

import numpy as np

from emonb._runtime.archive import Stored, Tree
from emonb.core import Array
from emonb.systems.acoustic import ridge
from emonb.systems.acoustic.head import BLOCK
from emonb.systems.acoustic.novelty import Novelty
from emonb.systems.acoustic.speakers import Points, SpeakerSpace
from emonb.systems.parts import voice_of

COVERAGE = 0.9
"""The share of clips whose rating should lie in its interval."""
MOST_STRETCH = 2.0
"""A regression shrinks its values towards the mean, which the CCC punishes, so they are stretched to the ratings' own
spread. Up to this factor, their squared error stays below that of always giving the mean."""
_TRUSTED = 20  # Ratings at which the held-out slope counts as much as the regression's own.
_SHAPES = {"mean": (), "ends": (2,), "slope": (2,), "gain": (2,), "reach": (2,), "spread": ()}


@dataclass(frozen=True)
class Scale:
    """From a regression's scores to the user's scale. Each pair ``(2,)`` is for new speakers, and for known ones."""

    mean: Array | float
    ends: Array
    """The lowest and the highest rating in training."""
    slope: Array
    """On scores, for the expected rating."""
    gain: Array
    """On scores, for the value that is given."""
    reach: Array
    """Of the interval, on either side of the expected rating."""
    spread: Array
    """The reach that the mean alone would need."""

    @classmethod
    def fit(cls, ratings: Array, held_out: Array) -> Scale:
        """Calibrate on ``ratings`` ``(n,)``, and their scores ``held_out`` ``(2, n)`` by speaker and one by one."""
        gaps, belief = ratings - ratings.mean(), len(ratings) / (len(ratings) + _TRUSTED)
        power = np.square(held_out).sum(axis=1) + 1e-30
        slope = belief * np.maximum(held_out @ gaps / power, 0) + 1 - belief
        gain = np.minimum(np.sqrt(gaps @ gaps / power), (1 + belief * (MOST_STRETCH - 1)) * slope)
        ends = np.array([ratings.min(), ratings.max()])
        return cls(ratings.mean(), ends, slope, gain, _reach(gaps - slope[:, None] * held_out), _reach(gaps))

    def estimates(self, scores: Array, familiar: Array, sharpness: Array | float) -> Array:
        """Return the value, low and high ``(n, 3)`` for ``scores`` ``(n,)``.

        As a clip's ``sharpness`` falls from one, because it is unlike those of training, its interval widens.
        """
        kind = familiar.astype(int)
        value, expected = self.gain[kind] * scores, sharpness * self.slope[kind] * scores
        reach = sharpness * self.reach[kind] + (1 - sharpness) * self.spread
        found = [value, np.minimum(expected - reach, value), np.maximum(expected + reach, value)]
        return np.clip(self.mean + np.transpose(found), *self.ends)

    def arrays(self) -> Tree:
        """Return what a model file stores."""
        return {name: getattr(self, name) for name in _SHAPES}


def _reach(errors: Array) -> Array:
    """Return the size that a new error stays within, as conformal prediction finds it from ``errors`` ``(..., n)``."""
    count = errors.shape[-1]
    return np.quantile(np.abs(errors), min(COVERAGE * (count + 1) / count, 1), axis=-1, method="inverted_cdf")


@dataclass(frozen=True)
class RatingHead:
    """A kernel's ``width``, ``weights`` ``(support, scales)`` on it, and the ``leaning`` on a head start's hints."""

    space: SpeakerSpace
    support: Points
    width: float
    weights: Array
    leaning: Array
    scales: list[Scale]
    novelty: Novelty | None
    can_adapt = True

    def ratings(self, clips: Points) -> Array:
        """Return ``(n, scales, 3)``: each clip's value, and the low and high end of its interval."""
        return np.concatenate([self._block(clips[start : start + BLOCK]) for start in range(0, len(clips), BLOCK)])

    def _block(self, points: Points) -> Array:
        inner = points.x @ self.support.x.T
        distances = ridge.squared_distances(inner, points.squares, self.support.squares)
        scores = ridge.kernel(distances, self.width) @ self.weights + points.hints @ self.leaning
        sharpness = self.novelty.sharpness(points, self.support, inner) if self.novelty else 1.0
        familiar = points.familiar & np.isin(points.speakers, self.support.speakers)
        return np.stack([scale.estimates(own, familiar, sharpness) for scale, own in zip(self.scales, scores.T)], 1)

    def adapt(self, clips: Points, *, is_speaker: bool) -> tuple[Array, float]:
        """Move an unseen group of ``clips`` to the average voice. Return its ratings, and the strength of 0 or 1."""
        if clips.familiar.any():
            return self.ratings(clips), 0.0
        return self.ratings(self.space.points(clips.x - voice_of(clips.x), clips.speakers, clips.hints)), 1.0

    def arrays(self) -> Tree:
        """Return the ``support`` and its ``voice`` numbers, the regression, and each scale's calibration by number."""
        tree = {**self.space.stored_points(self.support), "width": self.width, "weights": self.weights}
        tree |= {"leaning": self.leaning, "scales": {str(i): scale.arrays() for i, scale in enumerate(self.scales)}}
        return tree | ({"novelty": self.novelty.arrays()} if self.novelty else {})

    @classmethod
    def read(cls, stored: Stored, space: SpeakerSpace, count: int) -> RatingHead:
        """Rebuild a head from its ``stored`` arrays, for a ``space`` and this ``count`` of scales."""
        support, hints = space.read_points(stored), len(space.start.emotions) if space.start else 0
        weights, leaning = stored.numbers("weights", len(support), count), stored.numbers("leaning", hints, count)
        scales = [
            Scale(**{name: stored["scales"][str(i)].numbers(name, *shape) for name, shape in _SHAPES.items()})
            for i in range(count)
        ]
        novelty = Novelty.read(stored["novelty"]) if "novelty" in stored else None
        return cls(space, support, float(stored.positive("width")), weights, leaning, scales, novelty)
