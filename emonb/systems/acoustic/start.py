"""A head start: another model's scores, which we call hints, as a first guess and as a few more features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from emonb import systems
from emonb._runtime.archive import Stored, Tree
from emonb.core import Array, Views

if TYPE_CHECKING:
    from emonb.systems.base import System

FIRST_GUESS = 0.25
"""The score that a class starts with, for a hint of one deviation. The regression fits only what that gets wrong."""
LIKENESS = 0.15
"""What clips with like hints add to their kernel. Through this, a class that the start never had gains too."""

_SYNONYMS = (
    "anger angry ang mad rage",
    "happiness happy hap joy joyful glad",
    "sadness sad sorrow",
    "neutral neu neutrality calm",
    "fear fearful fea afraid scared anxiety anxious",
    "disgust disgusted dis",
    "surprise surprised sur",
    "boredom bored",
)
_FAMILY = {name: words.split()[0] for words in _SYNONYMS for name in words.split()}


@dataclass(frozen=True)
class Start:
    """A fitted ``system``, the ``emotions`` that it scores, and the ``deviation`` of those scores in our own clips."""

    system: System
    emotions: Array
    deviation: float

    @classmethod
    def fit(cls, system: System, views: Views) -> Start:
        """Measure how widely the scores of a fitted ``system`` vary among some ``views``."""
        emotions, scores = system.opinions(views[:: 1 + len(views) // 2000])
        return cls(system, emotions, float(np.sqrt(scores.var(axis=0).mean())) + 1e-3)

    def hints(self, views: Views) -> Array:
        """Return ``(n, emotions)`` for some ``views``, with a deviation of about one."""
        return (self.system.opinions(views)[1] / self.deviation).astype(np.float32)

    def first_guess(self, classes: Sequence[str]) -> Array:
        """Return the weights ``(emotions, classes)`` that start each of our ``classes`` from its namesake's hint."""
        weights = np.zeros((len(self.emotions), len(classes)))
        for column, name in enumerate(classes):
            alike = [_FAMILY.get(name, name) == _FAMILY.get(each, each) for each in self.emotions]
            match = self.emotions == name if name in self.emotions else np.array(alike)
            weights[:, column] = FIRST_GUESS * match / max(match.sum(), 1)
        return weights

    def arrays(self) -> Tree:
        """Return the whole of the other model, since predicting needs it, with the ``emotions`` and ``deviation``."""
        system = self.system
        names = {"system": systems.name_of(system), "sets": list(system.sets), "classes": system.classes_}
        parts = {"representation": system.representation_.arrays(), "head": system.head_.arrays()}
        return names | parts | {"emotions": self.emotions, "deviation": self.deviation}

    @classmethod
    def read(cls, stored: Stored, widths: Mapping[str, int]) -> Start:
        """Rebuild a start from its ``stored`` arrays, given the ``widths`` of all our feature sets."""
        system = systems.class_of(str(stored.array("system", (), "U")))()
        sets, classes = (stored.array(name, (None,), "U").tolist() for name in ("sets", "classes"))
        system.set_params(sets=tuple(sets)).restore(stored, {name: widths[name] for name in sets}, classes)
        return cls(system, stored.array("emotions", (None,), "U"), float(stored.positive("deviation")))
