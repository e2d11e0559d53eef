"""The paper's two long-term modulation spectra. Frames are 250 to 900 ms long, every 10 ms.

A segment's frames reach into the recording around it; at a recording's ends the signal is mirrored.
"""

import functools

import numpy as np
from numpy.typing import DTypeLike
from scipy import fft

from emonb._runtime.jit import kernel
from emonb.core import RATE, Array
from emonb.features import dsp
from emonb.features.analysis import Analysis
from emonb.features.dsp import HOP, lpc
from emonb.features.spectral import bark

ENVELOPE_RATE = 400
_STEP = RATE // ENVELOPE_RATE
_PIECE, _EDGE, _POLES = RATE, RATE // 20, 80  # FDLP is unreliable at a piece's edges, so they overlap.
_FLOOR = 1e-5
_MODULATION = np.array([4, 8, 16, 32, 64])  # Hz.
_GROUPS = np.repeat(np.eye(4), (4, 6, 5, 4), axis=1)
_ERB = 24.7 * 9.26449
CENTRES = (125 + _ERB) * ((3500 + _ERB) / (125 + _ERB)) ** np.linspace(0, 1, 19) - _ERB
"""Of LTMS(B)'s gammatone filters, in Hz."""


@functools.cache
def _bark_windows() -> tuple[Array, Array]:
    place = bark(np.arange(_PIECE) * RATE / 2 / _PIECE)
    gap = place - np.linspace(0, place[-1], 21)[:, None]
    spans = np.array([np.flatnonzero(np.abs(row) < 3)[[0, -1]] for row in gap])
    return np.exp(-np.minimum(gap**2, 9) / 2).astype(np.float32), spans


@kernel
def _band_predictors(spectra: Array, windows: Array, spans: Array) -> Array:
    out = np.empty((len(windows), len(spectra), _POLES + 1), np.float32)
    for piece in range(len(spectra)):
        for band in range(len(windows)):
            low, high = spans[band]
            a, error = lpc(spectra[piece, low:high] * windows[band, low:high], _POLES)
            for k in range(len(a)):
                out[band, piece, k] = a[k] / np.sqrt(error / _PIECE + 1e-14)
    return out


def fdlp(x: Array, lpc_dtype: DTypeLike = np.float64) -> Array:
    """Return squared Hilbert envelopes ``(21, samples // 40)`` at 400 Hz, by linear prediction along frequency."""
    keep = _PIECE - 2 * _EDGE
    padded = np.pad(x, (_EDGE, _EDGE + -len(x) % keep), mode="reflect")
    pieces = np.lib.stride_tricks.sliding_window_view(padded, _PIECE)[::keep]
    predictors = _band_predictors(fft.dct(pieces, norm="ortho").astype(lpc_dtype), *_bark_windows())
    response = fft.rfft(predictors, 2 * _PIECE // _STEP)[:, :, _EDGE // _STEP : (_PIECE - _EDGE) // _STEP]
    return (1 / (np.square(np.abs(response)) + 1e-12)).reshape(21, -1)[:, : len(x) // _STEP]


@kernel
def adapt(envelopes: Array) -> Array:
    """Pass ``(samples, bands)`` at 400 Hz through five divisive loops, which stress onsets and compress the rest.

    >>> settled = adapt(np.full((4000, 1), 0.01, np.float32))[-1, 0]
    >>> round(float(settled), 3), round(0.01 ** (1 / 32), 3)
    (0.866, 0.866)
    """
    out = envelopes.copy()
    for stage, seconds in enumerate((0.005, 0.05, 0.129, 0.253, 0.5)):
        rest, memory = _FLOOR ** (0.5 ** (stage + 1)), np.exp(-1 / (seconds * ENVELOPE_RATE))
        limit, state = 10 * (1 - rest**2) - 1, np.full(out.shape[1], rest)
        for t in range(len(out)):
            for band in range(out.shape[1]):
                y = max(out[t, band], _FLOOR) / state[band]
                if y > 1:
                    y = 1 + limit * (1 - 2 / (np.exp(min(2 * (y - 1) / limit, 40.0)) + 1))  # A soft limit, by tanh.
                out[t, band], state[band] = y, memory * state[band] + (1 - memory) * y
    return out


def ltms_a(clip: Analysis, milliseconds: int = 600) -> Array:
    """Return Ganapathy's static and dynamic modulation spectrum, ``(frames, 588)``.

    For each of 21 bands, 14 cosine terms of the log envelope; then the same of the adapted envelope.
    """
    length = milliseconds * ENVELOPE_RATE // 1000
    lead = length // 2 + 24  # The loops get 60 ms to settle.
    envelopes = fdlp(dsp.biquad(clip.surrounded(lead * _STEP), 1.0, -0.97, 0.0, 0.0, 0.0), clip.lpc_dtype)
    scaled = np.ascontiguousarray((envelopes / envelopes.max()).T)
    streams = np.vstack([np.log(envelopes + 1e-10), adapt(scaled).T])[:, 24:]
    windows = np.lib.stride_tricks.sliding_window_view(streams, length, axis=1)[:, :: HOP // _STEP]
    out = np.empty((clip.count, len(streams), 14), np.float32)
    for stream, rows in enumerate(windows):
        out[:, stream] = np.ascontiguousarray(rows[: clip.count]) @ dsp.dct_basis(length, 14)
    return out.reshape(clip.count, -1)


def _gammatone_envelopes(x: Array) -> Array:
    """Return Hilbert envelopes (samples // 10, 19) at 1600 Hz, each from a slice of the signal's spectrum."""
    size = fft.next_fast_len(len(x) // 10 + 80)
    spectrum, offsets = fft.rfft(x, 10 * size), np.arange(size) - size // 2
    middles = np.rint(CENTRES * 10 * size / RATE).astype(int)
    spectrum = np.concatenate([np.zeros(size // 2, np.complex64), spectrum])
    detuning = (offsets * (RATE / 10 / size) / (1.019 * (24.7 + CENTRES / 9.26449))[:, None]).astype(np.float32)
    pole = (1 - 1j * detuning) / (1 + detuning**2)
    slices = np.array([spectrum[middle : middle + size] for middle in middles]) * np.square(np.square(pole))
    return np.ascontiguousarray(np.abs(fft.ifft(slices))[:, : len(x) // 10].T)


@kernel
def _modulation_blocks(envelopes: Array) -> Array:
    """Filter each envelope into the modulation bands (Q = 2), and sum the energy of every 10 ms."""
    bands = envelopes.shape[1]
    out = np.zeros((len(_MODULATION), len(envelopes) // 16 + 1, bands))
    for j in range(len(_MODULATION)):
        w = np.tan(np.pi * _MODULATION[j] / 1600)
        scale = 1 + w / 2 + w * w
        b, a1, a2 = w / 2 / scale, 2 * (w * w - 1) / scale, (1 - w / 2 + w * w) / scale
        s1, s2 = np.zeros(bands), np.zeros(bands)
        for n in range(len(envelopes)):
            row, total = envelopes[n], out[j, n // 16]
            for i in range(bands):
                y = b * row[i] + s1[i]
                s1[i], s2[i] = s2[i] - a1 * y, -b * row[i] - a2 * y
                total[i] += y * y
    return out


def modulation_energy(clip: Analysis, milliseconds: int = 600) -> Array:
    """Return the share of energy ``(frames, 5, 19)`` at 4 to 64 Hz of modulation in each gammatone band."""
    length = round(milliseconds / 10)
    lead = length // 2 + 20  # The filters get 200 ms to settle.
    blocks = _modulation_blocks(_gammatone_envelopes(clip.surrounded(lead * HOP)))[:, 20:]
    windows = np.lib.stride_tricks.sliding_window_view(blocks, length, axis=1)[:, : clip.count]
    energy = np.einsum("jtiw,w->tji", windows, np.hamming(length) ** 2) + 1e-20
    return energy / energy.sum(axis=(1, 2), keepdims=True)


def ltms_b(clip: Analysis, milliseconds: int = 600) -> Array:
    """Return Wu, Falk and Chan's modulation spectral features, ``(frames, 41)``. The definitions are our reading.

    Five means over the acoustic bands; flatness and centroid across them at three rates; centroid, slope and
    regression error across rates in four groups of bands; and six all-pole cepstra at three rates.
    """
    energy = modulation_energy(clip, milliseconds)
    odd, grouped, rates = energy[:, ::2], (energy @ _GROUPS.T).swapaxes(1, 2), np.arange(5) - 2
    flatness = np.exp(np.log(odd).mean(axis=2)) / odd.mean(axis=2)
    slope = grouped @ rates / 10
    error = (grouped - slope[:, :, None] * rates).std(axis=2)
    centroids = odd @ np.arange(1, 20) / odd.sum(axis=2), grouped @ (rates + 3) / grouped.sum(axis=2)
    cepstra = dsp.all_pole_cepstra(odd.reshape(-1, 19), 5).reshape(len(odd), -1)
    return np.hstack([energy.mean(axis=2), flatness, *centroids, slope, error, cepstra])
