"""From any audio file to one form: mono, at 16 kHz, and at a fixed level."""

import io
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import soxr

from emonb import decoding
from emonb._runtime import cache
from emonb.core import RATE, Array, EmonbError, levelled
from emonb.decoding import BadAudio

SHORTEST = 0.1
"""Seconds of sound that a clip needs."""
LONGEST = 600.0
"""Seconds that a clip may last. Longer recordings are cut into segments or given a timeline."""
TOO_LONG = f"longer than {LONGEST:.0f} s; cut it into utterances with `emonb segment`"
NO_SPEECH = "no speech in it; to classify other sounds, such as laughs, use --any-sound"
TOO_SHORT = f"too short (a clip needs {SHORTEST} s of sound); use a longer one"

_SILENT_DB, _HISS_DB = -75.0, -50.0  # Below full scale, for the loudest 10 ms.
_TRIM_DB = 40.0  # Margins this far below the loudest 10 ms are cut off.
_WINDOW = RATE // 100
_RATES = (1000, 768_000)  # Anything else was given in the wrong unit.
_MOST_CHANNELS = 8  # As in 7.1 sound. A matrix with more rows is surely several clips.


@dataclass(frozen=True, eq=False)
class Signal:
    """A recording that is in memory, and not in a file."""

    name: str
    channels: Array = field(repr=False)
    """``(channels, samples)``, as floats from -1 to 1 or as integers of any width."""
    rate: int

    @classmethod
    def of(cls, name: str, samples: Array, rate: float | None) -> Signal:
        """Check a user's ``samples``, which may have channels on either axis, and their ``rate`` in Hz."""
        if rate is None or not _RATES[0] <= rate <= _RATES[1]:
            raise EmonbError(f"{name} needs its samples per second, as in rate=44100, and not {rate}.")
        channels = np.atleast_2d(samples)
        if channels.ndim == 2 and len(channels) > channels.shape[1] > 0:
            channels = channels.T
        if channels.ndim > 2 or len(channels) > _MOST_CHANNELS:
            raise EmonbError(f"{name} has the shape {samples.shape}. Give several signals as a list of arrays.")
        if channels.dtype.kind != "f" and channels.dtype.name not in ("uint8", "int8", "int16", "int32"):
            raise EmonbError(f"{name} holds {channels.dtype}, whose full scale is unknown. Give floats from -1 to 1.")
        return cls(name, channels, round(rate))


@dataclass(frozen=True)
class Side:
    """One ``channel`` of a ``recording``, counted from zero, such as one side of a call."""

    recording: Path | Signal
    channel: int


Source = Path | Signal | Side


def digest(source: Source) -> str:
    """Hash the content of a recording, the ``source``. Raises :class:`BadAudio` if it cannot be read."""
    if isinstance(source, Side):
        return cache.digest(digest(source.recording), source.channel)
    if isinstance(source, Signal):
        return cache.digest(source.channels, source.rate)
    try:
        if not source.is_file():
            raise BadAudio("missing; check the path")
        return cache.file_digest(source)
    except OSError as error:
        raise BadAudio(f"unreadable ({error.strerror}); check its permissions") from error


def decode(source: Source, damage: set[str] | None = None, skip: float = 0.0) -> decoding.Pieces:
    """Decode a recording of any kind piece by piece. See :func:`emonb.decoding.decode`."""
    if isinstance(source, Side):
        for rate, block in decode(source.recording, damage, skip):
            if source.channel >= len(block):
                raise BadAudio(f"has no channel {source.channel}; count from 0, or write left and right")
            yield rate, block[source.channel, None]
    elif isinstance(source, Signal):
        for start in range(round(skip * source.rate), source.channels.shape[1], source.rate):
            yield source.rate, decoding.unit_scale(source.channels[:, start : start + source.rate])
    else:
        yield from decoding.decode(source, set() if damage is None else damage, skip)


def blocks(source: Source, skip: float = 0.0) -> Iterator[Array]:
    """Decode a recording piece by piece, from ``skip`` seconds in, as ``(channels, samples)`` at 16 kHz."""
    count = 0
    # A file that was joined from others may change its rate or its channels midway.
    for (rate, own), pieces in itertools.groupby(decode(source, skip=skip), lambda piece: (piece[0], len(piece[1]))):
        count = count or own
        conformed = (x if own == count else x.mean(axis=0, keepdims=True).repeat(count, axis=0) for _, x in pieces)
        yield from conformed if rate == RATE else _resampled(conformed, rate, count)


def _resampled(pieces: Iterable[Array], rate: int, channels: int) -> Iterator[Array]:
    stream = soxr.ResampleStream(rate, RATE, channels)  # PyAV's resampler would start a pool of threads for every file.
    for piece in pieces:
        yield stream.resample_chunk(np.ascontiguousarray(piece.T)).T
    yield stream.resample_chunk(np.zeros((0, channels), np.float32), last=True).T


def channel_count(source: Source) -> int:
    """Return how many channels a recording, the ``source``, starts with."""
    return next((len(block) for _, block in decode(source)), 1)


def excerpts(source: Source, spans: Iterable[tuple[int, int]], skip: float = 0.0) -> Iterator[Array]:
    """Yield ``(channels, samples)`` for each span of samples, given in order of their starts.

    The file is decoded once, and only as far as needed. Spans count from ``skip`` seconds, and stop where it ends.
    """
    pieces = blocks(source, skip)
    held: list[Array] = []
    first = last = 0  # The samples held.
    for start, stop in spans:
        while last < stop and (block := next(pieces, None)) is not None:
            held.append(block)
            last += block.shape[1]
            if last <= start:
                held, first = [], last
        samples = np.concatenate(held, axis=1) if held else np.zeros((1, 0), np.float32)
        passed = min(max(start - first, 0), samples.shape[1])
        held, first = [samples[:, passed:]] if held else [], first + passed
        yield samples[:, passed : passed + stop - start]


def mono(channels: Array) -> Array:
    """Mix ``(channels, samples)`` to ``(samples,)``, first turning over any channel that is inverted."""
    if not np.abs(channels).max(initial=0) < 1e12:
        raise BadAudio("holds NaN or infinite samples; export it again")
    if len(channels) == 1 or not channels.size:
        return channels[0]
    centred = channels - channels.mean(axis=1, keepdims=True)
    power = np.square(centred).sum(axis=1)
    lead = centred[np.argmax(power >= power.max() / 2)]
    return np.where(centred @ lead < 0, -1, 1).astype(np.float32) @ channels / len(channels)


def peak(pieces: Iterable[Array]) -> float:
    """Return the amplitude that the loudest hundredth of a sound reaches, given its ``pieces`` ``(samples,)``.

    Unlike the largest sample, it does not feel a click. Nor does it feel an offset, or how long the pauses are.
    """
    swings = np.concatenate([np.ptp(x[: len(x) - len(x) % _WINDOW].reshape(-1, _WINDOW), axis=1) for x in pieces])
    sounding = swings[swings >= np.percentile(swings, 99.9) / 30]
    return max(float(np.percentile(sounding, 99)) / 2, 1e-9)


def recording_peak(source: Source) -> float:
    """Return the :func:`peak` of a whole recording, the ``source``, which is read ten seconds at a time."""
    spans = ((start, start + 10 * RATE) for start in itertools.count(0, 10 * RATE))
    return peak(map(mono, itertools.takewhile(np.size, excerpts(source, spans))))


def unpadded(x: Array) -> slice:
    """Return where ``x`` ``(samples,)`` starts and stops changing, which leaves out margins of digital silence."""
    return slice(int(np.argmax(x != x[0])), len(x) - int(np.argmax(x[::-1] != x[-1])))


def locate(x: Array) -> slice:
    """Return where ``x`` ``(samples,)`` is not silent. Raises :class:`BadAudio` if it has too little sound."""
    from emonb.features import dsp  # With it comes numba, which reading a manifest does without.

    if len(x) < SHORTEST * RATE:
        raise BadAudio(TOO_SHORT)
    # Digital silence goes first, so that neither it nor the step down to it biases the offset.
    inside = unpadded(x)
    if len(body := x[inside]) <= _WINDOW:
        raise BadAudio("silent; record it again")
    energy = dsp.window_energy(body - body.mean(), _WINDOW)[1:]
    loudest = energy.max()
    level = 10 * np.log10(loudest / _WINDOW + 1e-30)
    if level < _SILENT_DB or (level < _HISS_DB and loudest < 4 * np.median(energy)):
        raise BadAudio("silent; record it again")
    loud = energy > loudest * 10 ** (-_TRIM_DB / 10)
    start, stop = inside.start + int(loud.argmax()), inside.stop - int(loud[::-1].argmax())
    if stop - start < SHORTEST * RATE:
        raise BadAudio(TOO_SHORT)
    return slice(start, stop)


def prepare(x: Array) -> Array:
    """Trim the silent margins of ``(samples,)``, take out the offset, and bring the RMS to ``core.LEVEL``.

    Only near silence is trimmed. :func:`emonb.speech.prepare` cuts out the background too.

    >>> tone = np.sin(np.arange(8000) / 5)
    >>> round(float(prepare(np.pad(0.01 * tone, 16000) + 0.3).std()), 3)
    0.1
    """
    sound = x[locate(x)]
    return levelled(sound, sound)


def read(source: Source | str, start: float | None = None, end: float | None = None) -> Array:
    """Return a recording, or the part between two times in seconds, as mono ``(samples,)`` at 16 kHz, untrimmed."""
    return mono(next(excerpts(Path(source) if isinstance(source, str) else source, [span(start, end)])))


def span(start: float | None, end: float | None) -> tuple[int, int]:
    """Turn times in seconds into samples. An open end reaches one sample past the longest clip."""
    first = round((start or 0) * RATE)
    return first, first + int(LONGEST * RATE) + 1 if end is None else round(end * RATE)


def wav_bytes(x: Array) -> bytes:
    """Encode ``(samples,)`` at 16 kHz, between -1 and 1, as a 16-bit WAV file."""
    import soundfile

    stream = io.BytesIO()
    soundfile.write(stream, x, RATE, format="WAV", subtype="PCM_16")
    return stream.getvalue()


def around(source: Source, start: float | None, end: float | None, context: float = 0.0) -> tuple[Array, slice]:
    """Return a clip to listen to, with ``context`` seconds of its recording on either side, and its place in that.

    It seeks to the place, so the end of a long recording comes as fast as its start.
    """
    skip = max((start or 0) - context, 0)
    first, last = (each - round(skip * RATE) for each in span(start, end))
    x = mono(next(excerpts(source, [(0, last + round(context * RATE))], skip)))
    return x, slice(first, min(last, len(x)))


def audible(x: Array) -> bytes:
    """Return ``(samples,)`` as a WAV file at a comfortable level."""
    x = x - x.mean() if len(x) else x
    return wav_bytes(0.8 * x / max(np.abs(x).max(initial=0), 1e-9))


def playable(source: Source, start: float | None = None, end: float | None = None, seconds: float = LONGEST) -> bytes:
    """Return the first ``seconds`` of a clip as a WAV file, without its silent margins."""
    x = around(source, start, end)[0]
    return audible((prepare(x) if len(x) >= RATE // 2 else x)[: round(seconds * RATE)])
