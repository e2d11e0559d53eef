"""The conditions of a stress test: what a studio clip would sound like in worse places.

They share no code with the copies that systems train on, in :mod:`emonb.degrade`, since a test from the same
generator would flatter. Each takes a signal ``(samples,)`` at 16 kHz and a random generator, and returns a signal.
"""

import io

import numpy as np
import soxr
from scipy import signal

from emonb.core import RATE, Array

NOISE = 15.0
"""dB from the speech down to the noise."""
MARGIN = 2.0
"""Seconds of room tone on each side."""
_SPEED_OF_SOUND = 343.0  # m/s.
_ECHO = 0.6  # Seconds of reflections to trace.


def far_room(x: Array, random: np.random.Generator) -> Array:
    """Put the microphone across a room, 2 m or more away. The echo is traced through mirror images of the room."""
    size = random.uniform((5, 4, 2.5), (8, 6, 3.2))
    mouth, microphone = size * random.uniform(0.15, 0.3, 3), size * random.uniform(0.65, 0.85, 3)
    mouth[2], microphone[2] = 1.5, 0.9
    reach = np.ceil(_ECHO * _SPEED_OF_SOUND / size).astype(int)
    images = np.meshgrid(*(np.arange(-n, n + 1) for n in reach), indexing="ij", sparse=True)
    # Along each axis, image n has met |n| walls, and is mirrored if n is odd.
    gaps = [
        n * side + np.where(n % 2, side - source, source) - receiver
        for n, side, source, receiver in zip(images, size, mouth, microphone)
    ]
    metres = np.sqrt(gaps[0] ** 2 + gaps[1] ** 2 + gaps[2] ** 2)
    walls = np.abs(images[0]) + np.abs(images[1]) + np.abs(images[2])
    delays = ((metres - metres.min()) * (RATE / _SPEED_OF_SOUND)).astype(int)
    heard = delays < _ECHO * RATE
    # Alternating the sign keeps the reflections from adding up to a steady offset.
    response = np.bincount(delays[heard], (-random.uniform(0.8, 0.9)) ** walls[heard] / metres[heard])
    y = signal.fftconvolve(x, response)[: len(x) + RATE // 4]
    return (y * (x.std() / y.std())).astype(np.float32)


def noise(x: Array, random: np.random.Generator) -> Array:
    """Add a street, 15 dB below the clip: a pink roar, an engine that passes, and the hum of the mains."""
    time = np.arange(len(x)) / RATE
    roar = np.fft.irfft(np.fft.rfft(random.normal(size=len(x))) / np.sqrt(20 + np.arange(len(x) // 2 + 1)), len(x))
    body = signal.butter(1, random.uniform((80, 500), (250, 2500)), "bandpass", fs=RATE, output="sos")
    engine = signal.sosfilt(body, random.normal(size=len(x))) * (1.5 + np.sin(random.uniform(100, 300) * time))
    engine /= np.hypot(time - random.uniform(0, time[-1]), 0.7)
    hum = sum(np.sin(2 * np.pi * 50 * harmonic * time) / harmonic for harmonic in (1, 2, 3, 5, 7))
    parts = np.array([roar, engine, hum])
    street = random.uniform(0.2, (1, 1, 0.5)) @ (parts / parts.std(axis=1, keepdims=True))
    return (x + street * (x.std() / street.std() * 10 ** (-NOISE / 20))).astype(np.float32)


def telephone(x: Array, random: np.random.Generator) -> Array:
    """Keep 300 to 3400 Hz, and send it through the Opus codec at 8 kbit/s."""
    import av

    band = signal.butter(4, (300, 3400), "bandpass", fs=RATE, output="sos")
    narrow = soxr.resample(signal.sosfilt(band, x), RATE, 8000)
    gain = 0.5 / max(np.abs(narrow).max(), 1e-9)
    frame = av.AudioFrame.from_ndarray((gain * narrow).astype(np.float32)[None], "flt", "mono")
    frame.rate, call = 8000, io.BytesIO()
    with av.open(call, "w", format="ogg") as container:
        line = container.add_stream("libopus", 8000, {"application": "voip"}, layout="mono", bit_rate=8000)
        container.mux(line.encode(frame) + line.encode(None))  # type: ignore[union-attr]
    call.seek(0)
    with av.open(call, "r") as container:
        frames = list(container.decode(audio=0))
    return soxr.resample(np.concatenate([each.to_ndarray()[0] for each in frames]), frames[0].rate, RATE) / gain


def margins(x: Array, random: np.random.Generator) -> Array:
    """Add two seconds of the clip's own background on each side, and the click of the button that stops it."""
    length = round(MARGIN * RATE)
    frequencies, _, spectra = signal.spectrogram(x, RATE, "hann", 512, 256)
    quietest = spectra[:, np.argsort(spectra.sum(axis=0))[: 1 + spectra.shape[1] // 20]].mean(axis=1)
    colour = np.interp(np.fft.rfftfreq(length, 1 / RATE), frequencies, np.sqrt(quietest * RATE / 2))
    before, after = x.mean() + np.fft.irfft(np.fft.rfft(random.normal(size=(2, length))) * colour, length)
    after[-RATE // 2 :][:80] += np.abs(x).max() * random.uniform(-1, 1, 80) * np.linspace(1, 0, 80)
    return np.concatenate([before, x, after], dtype=np.float32)


CONDITIONS = {"far room": far_room, "noise": noise, "telephone": telephone, "margins": margins}
"""By the names under which ``emonb evaluate --stress`` reports them."""
