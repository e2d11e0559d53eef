"""Cutting a recording of any length into utterances, at its pauses, while holding under a minute of it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from emonb import audio, speech
from emonb.core import RATE, Array, runs
from emonb.speech import STEP

PAUSE = 0.5
"""Seconds of quiet that end an utterance. Shorter pauses come within sentences too."""
LONGEST = 10.0
"""Seconds beyond which an utterance is cut at its quietest moment, as one label would no longer fit it."""
SHORTEST = 0.25
"""Seconds of speech that an utterance needs."""
MARGIN = 0.1
"""Seconds kept on either side, so that it is pleasant to listen to."""
CROSSTALK = (6.0, 0.85)
"""A channel only echoes another that is this many dB louder, and whose level correlates with its own this well."""

_PER_SECOND = RATE // STEP
_HELD = 40 * RATE
_NEARBY = 3 * _PER_SECOND  # Steps on either side in which the background is sought, as it changes over an hour.


@dataclass(frozen=True)
class Utterance:
    """Some ``samples`` ``(samples,)`` of a recording, from its sample ``start``."""

    start: int
    samples: Array

    @property
    def stop(self) -> int:
        """One past the last sample."""
        return self.start + len(self.samples)


@dataclass
class Cutting:
    """Iterate over this to get the utterances of a recording, in order and never overlapping.

    Loudness proposes stretches of sound, which is cheap. :func:`emonb.speech.find` then keeps the speech in each.
    """

    source: audio.Source
    channel: int | None = None
    """Cut only this channel, and leave out what it picks up of the others. By default all are mixed."""
    pause: float = PAUSE
    any_sound: bool = False
    """Keep noise and music too."""
    samples: int = 0
    """How many have been read so far."""

    def __iter__(self) -> Iterator[Utterance]:
        for offset, channels in self._stretches():
            x = _heard(channels, self.channel)
            for first, last in _shortened(x, 0, len(x)):
                for start, stop in first + _speech_in(x[first:last], self.pause, self.any_sound):
                    if self.channel is None or not _is_crosstalk(channels[:, start:stop], self.channel):
                        yield Utterance(offset + int(start), x[start:stop])

    def _stretches(self) -> Iterator[tuple[int, Array]]:
        """Yield the first sample and the ``(channels, samples)`` of each stretch of sound between clear pauses."""
        held, offset, self.samples = list[Array](), 0, 0
        blocks = audio.blocks(self.source)
        while True:
            while self.samples - offset < _HELD and (block := next(blocks, None)) is not None:
                held.append(block)
                self.samples += block.shape[1]
            if self.samples - offset < SHORTEST * RATE:
                return
            channels = np.concatenate(held, axis=1)
            level = speech.levels(_heard(channels, self.channel))
            spans = _sounding(level, self.pause)
            done = len(level) if channels.shape[1] < _HELD else _safe_end(level, spans)
            for start, stop in spans[spans[:, 0] < done].tolist():
                yield offset + start * STEP, channels[:, start * STEP : min(stop, done) * STEP]
            held, offset = [channels[:, done * STEP :]], offset + done * STEP


def _heard(channels: Array, channel: int | None) -> Array:
    return audio.mono(channels if channel is None else channels[channel, None])


def _sounding(level: Array, pause: float) -> Array:
    """Return the first step and the one past the last ``(stretches, 2)`` of what rises above the background."""
    floor = ndimage.minimum_filter1d(ndimage.uniform_filter1d(level, 10), 2 * _NEARBY)
    floor = np.maximum(floor, ndimage.maximum_filter1d(level, _NEARBY) - speech.FAINT - speech.ABOVE_FLOOR[0])
    high, low = (level > floor + rise for rise in speech.ABOVE_FLOOR)
    # Each is widened by half a pause, which joins near ones and gives the detector some background.
    return runs(ndimage.maximum_filter1d(ndimage.binary_propagation(high, mask=low), round(pause * _PER_SECOND) + 1))


def _safe_end(level: Array, spans: Array) -> int:
    """Return the step up to which nothing can depend on what is still to come: a pause, or else a quiet moment."""
    end = len(level) - _NEARBY
    (cut,) = np.nonzero((spans[:, 0] < end) & (spans[:, 1] > end))
    if not len(cut):
        return end
    start = int(spans[cut[0], 0])
    return start if start > len(level) // 4 else _quietest(level, len(level) // 2, end)


def _quietest(level: Array, start: int, stop: int) -> int:
    return start + int(ndimage.uniform_filter1d(level[start:stop], 20).argmin())


def _speech_in(x: Array, pause: float, any_sound: bool) -> Array:
    """Return the first sample and the one past the last ``(utterances, 2)`` of the speech in a stretch of sound."""
    try:
        kept = runs(speech.find(x, any_sound=any_sound, pause=pause, wary=True))
    except audio.BadAudio:
        kept = np.zeros((0, 2), int)
    margin = round(min(MARGIN, max(pause / 2 - speech.EDGE, 0)) * RATE)
    return np.clip(kept[kept[:, 1] - kept[:, 0] >= SHORTEST * RATE] + [-margin, margin], 0, len(x))


def _shortened(x: Array, start: int, stop: int) -> list[tuple[int, int]]:
    """Cut a stretch at its quietest moments, until no piece is longer than ``LONGEST``."""
    if stop - start <= LONGEST * RATE:
        return [(start, stop)]
    level = speech.levels(x[start:stop])
    cut = start + STEP * _quietest(level, len(level) // 5, len(level) * 4 // 5)
    return _shortened(x, start, cut) + _shortened(x, cut, stop)


def _is_crosstalk(channels: Array, channel: int) -> bool:
    amplitudes = 10 ** (np.array([speech.levels(x) for x in channels]) / 20)
    own, (louder, alike) = amplitudes[channel], CROSSTALK
    rivals = amplitudes[amplitudes.mean(axis=1) > own.mean() * 10 ** (louder / 20)]
    return any(np.corrcoef(own, other)[0, 1] > alike for other in rivals)
