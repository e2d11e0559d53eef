"""From one clip's samples to its features."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from emonb import audio
from emonb._runtime import cache
from emonb.core import RATE, Array, levelled
from emonb.features import FeatureSet

if TYPE_CHECKING:
    from emonb.features.analysis import Analysis

AT_ONCE = 8
"""Clips to :func:`measure` in one call, which is an encoder's batch."""

_WORD, _SLIVER = RATE // 4, RATE * 3 // 100  # Shorter words are widened, as in AVEC; slivers are refused.
_PHRASE = RATE // 2  # A shorter segment has no background to go by, and the detector needs this much on either side.
_OVERRUN = RATE // 2  # A segment may end this far past its recording, as times get rounded.

Outcome = list[Array] | str
"""A clip's features, set by set, or why it has none."""
Channel = Callable[[Array, np.random.Generator], Array]
"""Something that happens to a signal on its way to us, such as a room or a telephone."""


@dataclass(frozen=True)
class Hearing:
    """How a clip's samples become the signal that features are computed on."""

    any_sound: bool = False
    """Accept a clip that holds no speech."""
    keep_background: bool = False
    """Trim only near silence, for a model that was trained on clips with their margins and pauses."""
    channel: Channel | None = None
    """Pass the clip through this first."""
    loudness: Literal["recording", "clip", "rms"] = "recording"
    """What the sets that hear loudness measure it against. The peak of the ``recording`` tells a loud word from a soft
    one. A model that learnt from whole files knows only clips that reach their own peak, and one from before format 3
    only clips of one RMS."""
    lpc_dtype: Literal["float32", "float64"] = "float64"
    """The precision of linear prediction; see :class:`~emonb.features.analysis.Analysis`."""

    def digest(self, *, of_segment: bool) -> str | None:
        """Hash the settings and the code, for the cache; None for a user's own channel, whose code we cannot follow."""
        files = ["audio.py", "decoding.py", "measuring.py", "speech.py", "features/dsp.py"]
        if self.channel:
            package, _, module = self.channel.__module__.partition(".")
            if package != "emonb":
                return None
            files.append(module.replace(".", "/") + ".py")
        name = self.channel and self.channel.__name__
        loudness = "clip" if self.loudness == "recording" and not of_segment else self.loudness
        settings = (self.any_sound, self.keep_background, name, loudness, self.lpc_dtype)
        return cache.digest(cache.code_digest(*files), *settings)


@dataclass(frozen=True)
class Excerpt:
    """Samples ``(channels, samples)`` that hold a clip from ``start`` to ``stop``, and its recording on either side."""

    channels: Array
    start: int = 0
    stop: int | None = None
    recording_peak: Callable[[], float] | None = None
    """Measures the recording, unless the clip is all of it."""


def analyse(excerpt: Excerpt, hearing: Hearing, seed: int = 0) -> Analysis:
    """Cut the speech out of an excerpt, and bring it to a fixed level.

    Parameters
    ----------
    excerpt : Excerpt
    hearing : Hearing
    seed : int
        Seeds the random generator of ``hearing.channel``.

    Returns
    -------
    Analysis

    Raises
    ------
    BadAudio
        If the clip is of no use.
    """
    from emonb import speech
    from emonb.features.analysis import Analysis

    before, clip, after = np.split(audio.mono(excerpt.channels), _bounds(excerpt))
    is_word = excerpt.stop is not None and len(clip) < _PHRASE
    if hearing.channel:
        audio.locate(clip)
        clip = np.asarray(hearing.channel(clip, np.random.default_rng(seed)), np.float32)
    if is_word or hearing.keep_background:
        kept = np.arange(len(clip))[audio.locate(clip)]
        if not hearing.any_sound:  # This is only to refuse a clip that has no speech.
            speech.find(np.concatenate([before[-_PHRASE:], clip, after[:_PHRASE]]))
        sound = clip[kept]
        signal = levelled(sound, sound)
    else:
        kept = np.flatnonzero(speech.find(clip, any_sound=hearing.any_sound))
        sound = clip[kept]
        signal = speech.framed(sound)

    def gain() -> float:
        if hearing.loudness == "rms":
            return 1.0
        by_recording = excerpt.recording_peak if hearing.loudness == "recording" else None
        return (audio.peak([sound]) / by_recording() if by_recording else 1.0) / audio.peak([signal])

    # Only a segment has neighbours. What was trimmed from a whole file must not count.
    before = np.concatenate([before, clip[: kept[0]]]) if len(before) else before
    after = np.concatenate([clip[kept[-1] + 1 :], after]) if len(after) else after
    before, after = (levelled(each, sound) if len(each) else each for each in (before, after))
    return Analysis(
        signal,
        before,
        after,
        whole=lambda: audio.prepare(clip),
        gain=gain,
        recorded=clip[kept[0] : kept[-1] + 1],
        lpc_dtype=hearing.lpc_dtype,
    )


def recording_peak(source: audio.Source) -> Callable[[], float]:
    """Return a function that measures the peak of a recording, the ``source``, once and through the cache."""

    @functools.cache
    def measured() -> float:
        key = cache.digest("peak", cache.code_digest("audio.py", "decoding.py"), audio.digest(source))
        return float(cache.Store().remember(key, lambda: np.array([audio.recording_peak(source)]))[0])

    return measured


def _bounds(excerpt: Excerpt) -> tuple[int, int]:
    size, start = excerpt.channels.shape[1], excerpt.start
    end = size if excerpt.stop is None else excerpt.stop
    if end - start > audio.LONGEST * RATE:
        raise audio.BadAudio(audio.TOO_LONG)
    if end > size + _OVERRUN or 0 < start >= size:
        raise audio.BadAudio("its times lie past the end of the recording; give them in seconds")
    if excerpt.stop is not None and _SLIVER <= end - start < _WORD:
        start = max((start + end - _WORD) // 2, 0)
        end = start + _WORD
    return start, end


def measure(sets: Sequence[FeatureSet], excerpts: Sequence[tuple[Excerpt, int]], hearing: Hearing) -> list[Outcome]:
    """Compute the features of a few clips.

    Parameters
    ----------
    sets : sequence of FeatureSet
    excerpts : sequence of pairs
        Each clip's excerpt and seed; see :func:`analyse`.
    hearing : Hearing

    Returns
    -------
    list
        For each clip, each set's values, or why the clip is of no use.
    """
    found: list[Outcome] = []
    batched, waiting = [each for each in sets if each.batched], []
    for excerpt, seed in excerpts:
        try:
            clip = analyse(excerpt, hearing, seed)
            found.append(values := [each(clip) for each in sets if each not in batched])
        except audio.BadAudio as error:
            found.append(str(error))
            continue
        clip.memory.clear()
        waiting += [(clip, values)] * bool(batched)
    for each in batched if waiting else ():
        for (_, values), own in zip(waiting, each.of_each([clip for clip, _ in waiting])):
            values.insert(sets.index(each), own)
    return found
