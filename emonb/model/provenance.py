"""What a model remembers of its training: which feature sets, and which recordings."""

import contextlib
import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from emonb import audio, features
from emonb._runtime import cache
from emonb.core import Array, EmonbError, Views
from emonb.corpora import Clip

SOUND_BITS, _FLIPS = 512, 32  # Re-encoding flips about 10, and another take of a sentence 60 or more.
_DIGITS = 16  # Of a recording's hash: 64 bits, which half a million recordings are far from exhausting.


@dataclass(frozen=True)
class TrainedSet:
    """A feature set as it was in training. A user's own may have no ``version``."""

    name: str
    version: str | None
    width: int

    @classmethod
    def of(cls, views: Views, name: str) -> TrainedSet:
        """Describe the set ``name`` of some ``views`` that have just been extracted."""
        return cls(name, features.lookup(name).version, views.width(name))

    @property
    def is_outdated(self) -> bool:
        """Whether the set has changed since."""
        return self.version not in (None, features.lookup(self.name).version)

    def check_version(self) -> None:
        """Raise unless today's set can stand in for this one. One of ours that has been corrected since can."""
        if not self.is_outdated:
            return
        today = features.lookup(self.name)
        change = f"The model was trained on version {self.version} of the feature set {self.name!r}"
        if not features.is_built_in(self.name):
            raise EmonbError(f"{change}, and yours is {today.version}. Register that version, or train again.")
        if str(self.version) not in map(str, range(int(today.version or 0))):
            raise EmonbError(f"{change}, which is from a newer emonb. Upgrade emonb.")

    def check_width(self, views: Views) -> None:
        """Raise unless this set is as wide in ``views`` as it was in training."""
        if (width := views.width(self.name)) != self.width:
            raise EmonbError(
                f"The feature set {self.name!r} had {self.width} dimensions in training, and has {width} now. "
                "Restore it, or train again."
            )


@dataclass(frozen=True)
class Recordings:
    """The recordings that a model was trained on, known by their content, so that they can be moved or renamed."""

    digests: frozenset[str] = frozenset()
    sizes: frozenset[int] = frozenset()
    """Of the files, in bytes. No file of another size needs to be read."""
    folders: frozenset[str] = frozenset()
    """Hashes of the folders' paths, which is all that model format 1 kept."""
    sounds: Array = field(default_factory=lambda: np.zeros((0, SOUND_BITS // 8), np.uint8), compare=False)
    """For each clip, its head start's too, a hash that stays nearly the same when the clip is re-encoded."""

    @classmethod
    def of(cls, clips: Sequence[Clip], fingerprints: Array) -> Recordings:
        """Remember the recordings of some ``clips``, whose feature set ``fingerprint`` is given."""
        sources = {clip.signal or clip.path for clip in clips}
        sizes = frozenset(source.stat().st_size for source in sources if isinstance(source, Path))
        return cls(frozenset(audio.digest(each)[:_DIGITS] for each in sources), sizes, sounds=_hashes(fingerprints))

    def __or__(self, other: Recordings) -> Recordings:
        sounds = np.vstack([self.sounds, other.sounds])
        return Recordings(self.digests | other.digests, self.sizes | other.sizes, self.folders | other.folders, sounds)

    def include(self, clips: Sequence[Clip], fingerprints: Array) -> Array:
        """Say ``(n,)`` which ``clips``, with these ``fingerprints``, were trained on, as they are or re-encoded."""
        ours, theirs = (
            2 * np.unpackbits(each, axis=1).astype(np.float32) - 1 for each in (self.sounds, _hashes(fingerprints))
        )
        blocks = np.array_split(theirs, 1 + len(theirs) // 500)
        agreement = np.concatenate([(block @ ours.T).max(axis=1, initial=0) for block in blocks])

        @functools.cache
        def same_file(source: Path | audio.Signal) -> bool:
            if isinstance(source, Path) and cache.digest(str(source.parent.resolve())) in self.folders:
                return True
            return (isinstance(source, audio.Signal) or source.stat().st_size in self.sizes) and self._heard(source)

        return (agreement >= SOUND_BITS - 2 * _FLIPS) | [same_file(clip.signal or clip.path) for clip in clips]

    def same_corpus(self, clips: Sequence[Clip]) -> Array:
        """Say ``(n,)`` which ``clips`` lie in a folder with a training recording, or are a training signal.

        Only there is a speaker's name believed, since another corpus may have a namesake.
        """

        @functools.cache
        def known(place: Path | audio.Signal) -> bool:
            return self._heard(place) if isinstance(place, audio.Signal) else self._holds_one(place)

        return np.array([known(clip.signal or clip.path.parent) for clip in clips], dtype=bool)

    def _heard(self, source: audio.Source) -> bool:
        return audio.digest(source)[:_DIGITS] in self.digests

    def _holds_one(self, folder: Path) -> bool:
        if cache.digest(str(folder.resolve())) in self.folders:
            return True
        for name in os.listdir(folder) if os.access(folder, os.R_OK) else ():
            with contextlib.suppress(OSError, audio.BadAudio):  # Not all that lies beside a clip can be read.
                if (folder / name).stat().st_size in self.sizes and self._heard(folder / name):
                    return True
        return False


def _hashes(fingerprints: Array) -> Array:
    """Return, as bits, on which side of some fixed planes each sketch lies. Like sketches differ in few."""
    # NumPy promises the stream of this old generator for ever, which stored hashes need.
    planes = np.random.RandomState(0).randn(fingerprints.shape[1] - 1, SOUND_BITS)
    return np.packbits(fingerprints[:, 1:] @ planes > 0, axis=1)
