"""The representation and head of the ready-made models: linear scores, and their calibration."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from emonb._runtime.archive import Stored, Tree
from emonb.core import Array, Views, softmax
from emonb.systems.acoustic.adaptation import Adapter
from emonb.systems.acoustic.embedding import Embedding
from emonb.systems.parts import Head, Representation, voice_of


@dataclass(frozen=True)
class Scored:
    """The ``scores`` ``(n, emotions)`` of some clips, and their feature vectors ``x`` ``(n, dims)``."""

    scores: Array
    x: Array

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: Array) -> Scored:
        return Scored(self.scores[rows], self.x[rows])


@dataclass(frozen=True)
class Scales(Representation):
    """An ``embedding``, and the ``weights`` ``(dims, emotions)`` and ``offsets`` that score the ``emotions``."""

    embedding: Embedding
    emotions: Array
    weights: Array
    offsets: Array

    def transform(self, views: Views) -> Scored:
        """Return the scores of the utterances in ``views``."""
        x = self.embedding.transform(views)
        return Scored(x @ self.weights + self.offsets, x)

    def arrays(self) -> Tree:
        """Return the embedding's ``sets``, and the ``emotions`` with their ``weights`` and ``offsets``."""
        return {
            "sets": self.embedding.arrays(),
            "emotions": self.emotions,
            "weights": self.weights,
            "offsets": self.offsets,
        }

    @classmethod
    def read(cls, stored: Stored, widths: Mapping[str, int]) -> Scales:
        """Rebuild the embedding and the weights from their ``stored`` arrays, for feature sets of these ``widths``."""
        embedding, emotions = Embedding.read(stored["sets"], widths), stored.array("emotions", (None,), "U")
        weights = stored.numbers("weights", embedding.width, len(emotions))
        return cls(embedding, emotions, weights, stored.numbers("offsets", len(emotions)))


@dataclass(frozen=True)
class Calibrated(Head):
    """Class probabilities from the first ``classes`` scores."""

    classes: int
    factors: Array
    """``(2,)``: the inverse temperatures without adaptation and with it."""
    margins: Array
    """``(classes,)``: added to the scores. A class with a margin wins unless another leads by more than that."""
    adapter: Adapter | None
    """None in a model of format 4 or earlier, which subtracts a group's mean."""

    def memberships(self, clips: Scored) -> Array:
        """Return probabilities ``(n, k)``, calibrated on corpora that were left out."""
        return softmax(self.factors[0] * (clips.scores[:, : self.classes] + self.margins))

    @property
    def can_adapt(self) -> bool:
        """It always can."""
        return True

    def adapt(self, clips: Scored, *, is_speaker: bool) -> tuple[Array, float]:
        """Return the adapted probabilities of one group's ``clips``, and the strength, at which the margins fade."""
        normalised_scores = self.factors[1] * clips.scores[:, : self.classes]
        normalised_scores -= voice_of(normalised_scores)
        if not self.adapter:
            return softmax(normalised_scores), 1.0
        scores = self.factors[0] * (clips.scores[:, : self.classes] + self.margins)
        return self.adapter.adapt(scores, normalised_scores, clips.x, np.ones(len(clips)), is_speaker=is_speaker)

    def arrays(self) -> Tree:
        """Return the ``factors``, the ``margins`` and the ``adapter``."""
        tree = {"factors": self.factors, "margins": self.margins}
        return tree | ({"adapter": self.adapter.arrays()} if self.adapter else {})

    @classmethod
    def read(cls, stored: Stored, scales: Scales, classes: int) -> Calibrated:
        """Rebuild the calibration from its ``stored`` arrays, for so many ``classes`` of some ``scales``."""
        if classes > len(scales.emotions):
            raise ValueError("it has more classes than scores")
        margins = stored.numbers("margins", classes) if "margins" in stored else np.zeros(classes)
        adapter = Adapter.read(stored["adapter"], scales.embedding.width, classes) if "adapter" in stored else None
        return cls(classes, stored.positive("factors", 2), margins, adapter)
