"""Sets computed from the short-time spectrum: MFCC, modulation spectrum, PLP and modified group delay."""

import functools

import numpy as np
from scipy import fft

from emonb.core import RATE, Array
from emonb.features import dsp
from emonb.features.analysis import Analysis, shared

FLOOR = 1e-5
"""Added to band energies, some 60 dB below those of a vowel, so that a codec's holes do not dominate a logarithm."""


def mel(hertz: Array | float) -> Array:
    """Convert Hz to mel (thesis equation 3.1).

    >>> round(mel(1000))
    1000
    """
    return 2595 * np.log10(1 + np.asarray(hertz) / 700)


def bark(hertz: Array | float) -> Array:
    """Convert Hz to Bark (thesis equation 3.7)."""
    return 6 * np.arcsinh(np.asarray(hertz) / 600)


def triangles(edges: Array, axis: Array) -> Array:
    """Return filters ``(len(axis), bands)`` that rise and fall between ``bands + 2`` edges."""
    return np.column_stack([np.interp(axis, edges[i : i + 3], [0, 1, 0]) for i in range(len(edges) - 2)])


@functools.cache
def mel_filters(bands: int, top: float = RATE / 2) -> Array:
    """Return triangular filters ``(257, bands)`` of height one, evenly spaced in mel from 0 to ``top`` Hz."""
    # These equal librosa.filters.mel(htk=True, norm=None). Importing that takes over a second, in every process.
    edges = 700 * (10 ** (np.linspace(0, mel(top), bands + 2) / 2595) - 1)
    return triangles(edges, dsp.FREQUENCIES).astype(np.float32)


def log_mel(clip: Analysis, bands: int = 26) -> Array:
    """Return the natural logarithm of the energy in mel bands, ``(frames, bands)``."""
    return np.log(clip.power @ mel_filters(bands) + FLOOR)


@shared
def mfcc(clip: Analysis) -> Array:
    """Return mel-frequency cepstral coefficients 1 to 20 of 26 bands, ``(frames, 20)`` (equation 3.2)."""
    return log_mel(clip) @ dsp.dct_basis(26, 21)[:, 1:]


def mfcc12(clip: Analysis) -> Array:
    """Return MFCCs 1 to 12, ``(frames, 12)``: the paper's set."""
    return mfcc(clip)[:, :12]


def delta_mfcc(clip: Analysis) -> Array:
    """Return the slope of the MFCCs per frame, over five frames, ``(frames, 20)``."""
    return dsp.delta(mfcc(clip), 2)


def modulation_spectrum(clip: Analysis) -> Array:
    """Return each of eight mel bands' share of the log modulation energy, ``(windows, 8)`` (section 3.1.2).

    A second Fourier transform runs along each band's log energy, in windows of 160 ms every 20 ms. Its constant
    term is left out. The thesis gives neither the band count nor the window.
    """
    energy = log_mel(clip, 8)
    windows = energy[np.clip(np.arange(0, len(energy), 2)[:, None] + np.arange(-8, 8), 0, len(energy) - 1)]
    change = np.log1p(np.square(np.abs(fft.rfft(windows, axis=1)[:, 1:])).sum(axis=1)) + 1e-6
    return change / change.sum(axis=1, keepdims=True)


def equal_loudness(hertz: Array | float) -> Array:
    """Return the ear's sensitivity to power at a frequency in Hz, 0 to 1."""
    squared = np.square(np.asarray(hertz, dtype=float))
    return (squared / (squared + 1.6e5)) ** 2 * (squared + 1.44e6) / (squared + 9.61e6)


@functools.cache
def bark_filters() -> Array:
    """Return Hermansky's critical bands ``(257, 21)``, weighted for equal loudness."""
    centres = np.linspace(0, bark(RATE / 2), int(np.ceil(bark(RATE / 2))) + 1)
    above = bark(dsp.FREQUENCIES)[:, None] - centres
    skirts = 10 ** np.minimum(0, np.minimum(above + 0.5, -2.5 * (above - 0.5)))
    return (skirts * equal_loudness(600 * np.sinh(centres / 6))).astype(np.float32)


def auditory_spectrum(clip: Analysis) -> Array:
    """Return loudness ``(frames, 21)``: critical bands, equal loudness, and the power 0.33."""
    loudness = (clip.power @ bark_filters() + 1e-12) ** 0.33
    loudness[:, 0], loudness[:, -1] = loudness[:, 1], loudness[:, -2]
    return loudness


def plp_frames(clip: Analysis) -> Array:
    """Return cepstra 0 to 12 of perceptual linear prediction, ``(frames, 13)`` (section 3.1.6)."""
    return dsp.all_pole_cepstra(auditory_spectrum(clip), 12)


def plp(clip: Analysis) -> Array:
    """Return the mean and deviation of the PLP cepstra, ``(26,)``, since the thesis counts the set as static."""
    cepstra = plp_frames(clip)
    return np.concatenate([cepstra.mean(axis=0), cepstra.std(axis=0)])


def group_delay(frames: Array, alpha: float = 0.4, gamma: float = 0.9) -> Array:
    """Return the modified group delay ``(frames, 257)`` of windowed frames, in samples to the power ``alpha``.

    Dividing by a smoothed spectrum, to the power ``2 * gamma``, tames the spikes of the true group delay.
    """
    plain = fft.rfft(frames, dsp.FFT_SIZE)
    ramped = fft.rfft(frames * np.arange(frames.shape[1], dtype=np.float32), dsp.FFT_SIZE)
    level = np.pad(np.log(np.abs(plain) + 1e-6), ((0, 0), (2, 2)), mode="edge")
    level = np.sort(np.lib.stride_tricks.sliding_window_view(level, 5, axis=1), axis=2)[:, :, 2]
    basis = dsp.dct_basis(level.shape[1], 30)
    delay = (plain * ramped.conj()).real * np.exp(-2 * gamma * (level @ basis @ basis.T))
    return np.sign(delay) * np.abs(delay) ** alpha


def phase(clip: Analysis) -> Array:
    """Return cepstra 1 to 12 of the modified group delay, ``(frames, 12)``: the phase set that section 5.2 asks for."""
    emphasised = dsp.biquad(clip.signal, 1.0, -0.97, 0.0, 0.0, 0.0)
    return group_delay(dsp.frames(emphasised) * dsp.hamming(dsp.WINDOW)) @ dsp.dct_basis(257, 13)[:, 1:]


def fingerprint(clip: Analysis) -> Array:
    """Return about how many seconds the sound lasts, and a unit-length sketch of it, ``(257,)``, to find copies by.

    Where a sound starts and ends depends on the noise around it. So the sketch is laid on the centre and the spread in
    time of the loud parts, and does not look at faint ones.
    """
    bands = Analysis(clip.whole).power @ mel_filters(8, 3400)
    amplitude, time = np.sqrt(dsp.smooth(bands[:, 1:].sum(axis=1), 5) + 1e-20), np.arange(len(bands))
    loud = np.maximum(amplitude / amplitude.max() - 0.15, 0)
    centre = np.average(time, weights=loud)
    spread = np.sqrt(np.average(np.square(time - centre), weights=loud)) + 2
    cells = triangles(centre + np.linspace(-2, 2, 34) * spread, time).T @ bands
    sketch = np.log(cells + 0.03 * cells.mean() + 1e-12)
    sketch -= sketch.mean(axis=0)
    sketch -= sketch.mean(axis=1, keepdims=True)
    # An even sound lasts √12 times its spread.
    return np.append(np.sqrt(12) * spread * dsp.HOP / RATE, sketch / (np.linalg.norm(sketch) + 1e-12))
