"""Degraded copies of a clip: the same speech in a made-up room, in noise, through a microphone and a codec.

Each copy draws its own channel from a seed. The ranges are those of phones, laptops and ordinary rooms.

The arithmetic is in float64. The codec turns a change in one quantised sample into a different signal, and float32
rounding, which differs between libraries and processors, is large enough to cause one in most clips.
"""

import functools
import io

import numpy as np
import soundfile
import soxr
from scipy import fft

from emonb import speech
from emonb.core import RATE, Array
from emonb.features import dsp

CHANCES = {"room": 0.6, "noise": 0.75, "band limit": 0.3, "codec": 0.2, "overload": 0.1}
"""How often a copy has each fault. Every copy has a microphone of its own."""
REVERBERATION = (0.15, 1.0)
"""Seconds for a room's echo to fall by 60 dB: from a bedroom to a hall."""
DIRECTNESS = (-14.0, 8.0)
"""The direct sound over the echo, in dB: from across the room to arm's length."""
SIGNAL_TO_NOISE = (8.0, 35.0)
"""In dB: from a café to a quiet office."""
COLOUR = 4.0
"""The deviation of a microphone's response, in dB, at each octave."""
_OCTAVES = np.log([50, 100, 200, 400, 800, 1600, 3200, 5000, 8000])
_SLACK = RATE // 4  # The most samples added to a clip, in which its echo dies and the noise is heard alone.


def copy(signal: Array, random: np.random.Generator) -> Array:
    """Pass a clip through a random channel.

    Parameters
    ----------
    signal : ndarray of shape (samples,)
        At 16 kHz.
    random : Generator
        Draws the channel.

    Returns
    -------
    ndarray
        A little longer, and at the same level.
    """
    has = {fault: random.random() < chance for fault, chance in CHANCES.items()}
    sound = signal[speech.find(signal, any_sound=True)].astype(float)
    x = np.pad(signal.astype(float) - sound.mean(), random.integers((_SLACK // 2, _SLACK)))
    if has["room"]:
        x = _convolve(x, room(random))
    if has["noise"]:
        x = x + noise(len(x), random) * (sound.std() * 10 ** (-random.uniform(*SIGNAL_TO_NOISE) / 20))
    low, high = (random.uniform(100, 400), random.uniform(3300, 7000)) if has["band limit"] else (30, RATE)
    x = _filter(x, random.normal(0, COLOUR, len(_OCTAVES)), low, high)
    if has["overload"]:
        x = np.tanh(x * (random.uniform(1, 3) / np.abs(x).max()))
    if has["codec"]:
        x = _mobile_phone(x * (random.uniform(0.2, 0.9) / np.abs(x).max()))
    return ((x - x.mean()) * (signal.std() / x.std())).astype(np.float32)


def limit_to_narrowband(signal: Array, random: np.random.Generator) -> Array:
    """Return ``signal`` ``(samples,)`` sampled at 8 kHz: unfiltered, band-passed, or band-passed and coded.

    Unlike :func:`copy`, this adds no room or noise, so a model can learn the effect of the bandwidth alone.
    """
    x = signal.astype(float) - signal.mean(dtype=float)
    line_type = random.choice(["resampled", "band-pass", "codec"])
    if line_type != "resampled":
        x = _filter(x, np.zeros(len(_OCTAVES)), random.uniform(100, 400), random.uniform(3300, 4000))
    if line_type == "codec":
        return _mobile_phone(x * (random.uniform(0.2, 0.9) / np.abs(x).max()))
    return soxr.resample(soxr.resample(x, RATE, 8000), 8000, RATE)


def add_noise(signal: Array, random: np.random.Generator) -> Array:
    """Return ``signal`` ``(samples,)`` with :func:`noise` 8 to 30 dB below it, and no other change."""
    return signal + noise(len(signal), random) * (signal.std() * 10 ** (-random.uniform(8, 30) / 20))


def add_reverberation(signal: Array, random: np.random.Generator) -> Array:
    """Return ``signal`` ``(samples,)`` as recorded in a :func:`room`, with no other change."""
    return _convolve(np.pad(signal.astype(float), (0, _SLACK)), room(random))


def crop_speech(signal: Array, random: np.random.Generator) -> Array:
    """Return a random 30% to 80% of the speech in ``signal`` ``(samples,)``, but at least 0.75 s if it has that."""
    first, last = np.flatnonzero(speech.find(signal, any_sound=True))[[0, -1]]
    length = min(max(int((last - first) * random.uniform(0.3, 0.8)), RATE * 3 // 4), last - first)
    start = first + int(random.random() * (last - first - length))
    return signal[start : start + length]


def room(random: np.random.Generator) -> Array:
    """Return an impulse response ``(samples,)``: the direct sound, and an echo of noise whose treble dies sooner."""
    seconds = random.uniform(*REVERBERATION)
    time = np.arange(round(0.7 * seconds * RATE)) / RATE  # By then the echo is 42 dB down.
    white = random.standard_normal(len(time), np.float32)
    white *= random.random(len(time)) < 0.03 + (time / random.uniform(0.01, 0.08)) ** 2  # Early echoes are sparse.
    bass = dsp.biquad(white, 0.3, 0.0, 0.0, -0.7, 0.0)
    echo = bass * 10 ** (-3 * time / seconds) + (white - bass) * 10 ** (-3 * time / seconds / random.uniform(0.5, 1))
    echo *= 10 ** (-random.uniform(*DIRECTNESS) / 20) / np.linalg.norm(echo)
    return np.concatenate([[1], np.zeros(random.integers(16, 200)), echo])


def noise(samples: int, random: np.random.Generator) -> Array:
    """Return noise ``(samples,)`` with an RMS of one: steady, and perhaps with gusts, knocks, tones or babble."""
    x = _coloured(samples, random)
    kind = (None, _gusts, _knocks, _tones, _babble)[random.choice(5, p=[0.35, 0.2, 0.15, 0.15, 0.15])]
    if kind:
        other = kind(samples, random)
        x = x * random.uniform(0.05, 0.7) + other / (other.std() + 1e-9)
    return x / x.std()


def _coloured(samples: int, random: np.random.Generator) -> Array:
    tilt = random.uniform(-7, 0) * np.arange(len(_OCTAVES))  # From brown to white, in dB an octave.
    x = _filter(random.standard_normal(samples), tilt + random.normal(0, COLOUR, len(_OCTAVES)), 40, RATE)
    return x / x.std()


def _gusts(samples: int, random: np.random.Generator) -> Array:
    knots = random.normal(0, 0.8, 2 + round(random.uniform(0.5, 8) * samples / RATE))
    return _coloured(samples, random) * np.interp(
        np.linspace(0, len(knots) - 1, samples), range(len(knots)), np.exp(knots)
    )


def _knocks(samples: int, random: np.random.Generator) -> Array:
    strikes = np.zeros(samples, np.float32)
    places = random.integers(samples, size=1 + random.poisson(3 * samples / RATE))
    strikes[places] = random.lognormal(size=len(places))
    decay = np.exp(-1 / (RATE * random.uniform(0.003, 0.08)))
    return _coloured(samples, random) * dsp.biquad(strikes, 1.0, 0.0, 0.0, -decay, 0.0)


def _tones(samples: int, random: np.random.Generator) -> Array:
    """Three voices of hum or music, each holding a note or changing it a few times a second."""
    x = np.zeros(samples)
    for _ in range(3):
        notes = 2 ** random.uniform(5.6, 10, 1 + random.integers(1 + 4 * samples // RATE))  # 50 to 1000 Hz.
        phase = np.cumsum(notes[np.arange(samples) * len(notes) // samples]) % RATE / RATE
        wave = np.sin(2 * np.pi * phase)
        x += np.tanh(random.uniform(0.5, 3) * wave + random.random())  # Distortion adds the harmonics.
    return x - x.mean()


def _babble(samples: int, random: np.random.Generator) -> Array:
    """Synthetic talkers. Other clips would do better, but then a copy could carry them across a fold."""
    talk = _talk()
    starts = random.integers(len(talk), size=random.integers(2, 7))
    return talk.take(starts[:, None] + np.arange(samples), mode="wrap").sum(axis=0)


@functools.cache
def _talk() -> Array:
    """Return 20 s of synthetic syllables, in many voices."""
    random, syllables = np.random.default_rng(0), []
    for _ in range(100):
        samples = random.integers(1600, 4800)
        pitch = np.linspace(1, random.uniform(0.85, 1.15), samples) * random.uniform(90, 240)
        x = (np.cumsum(pitch / RATE) % 1 - 0.5).astype(np.float32)  # A sawtooth falls off as a voice does.
        for centre in random.uniform((300, 900, 2200, 3200), (800, 2100, 3000, 3900)):
            x = dsp.resonate(x, centre, 129)
        syllables.append(x / x.std(dtype=float) * np.hanning(samples) * random.lognormal(0, 0.4))
    return np.concatenate(syllables)


def _convolve(x: Array, response: Array) -> Array:
    # This is scipy.signal.fftconvolve, whose module takes half a second to import in every worker.
    size = fft.next_fast_len(len(x) + len(response), real=True)
    return fft.irfft(fft.rfft(x, size) * fft.rfft(response, size), size)[: len(x)]


def _filter(x: Array, gains: Array, low: float, high: float) -> Array:
    """Apply ``gains`` in dB at each of the octaves, and keep the band from ``low`` to ``high`` Hz."""
    size = fft.next_fast_len(len(x), real=True)
    coarse = np.linspace(1, RATE / 2, 512)
    response = 10 ** (np.interp(np.log(coarse), _OCTAVES, gains) / 20)
    response /= np.sqrt((1 + (low / coarse) ** 6) * (1 + (coarse / high) ** 24))
    response = np.interp(fft.rfftfreq(size, 1 / RATE), coarse, response)
    return fft.irfft(fft.rfft(x, size) * response, size)[: len(x)]


def _mobile_phone(x: Array) -> Array:
    """Send a signal between -1 and 1 through GSM 06.10, at 8 kHz and 13 kbit/s."""
    stream = io.BytesIO()
    narrowband = soxr.resample(x, RATE, 8000, quality="VHQ")  # The lower qualities compute in float32.
    soundfile.write(stream, narrowband, 8000, format="WAV", subtype="GSM610")
    stream.seek(0)
    return soxr.resample(soundfile.read(stream, dtype="float32")[0], 8000, RATE)[: len(x)]
