"""Framing, filtering and linear prediction: the pieces that the feature sets are made of.

Frames are centred: frame ``t`` lies around sample ``t * hop``, and a signal has ``1 + samples // hop``.
"""

import functools

import numpy as np
from scipy import fft

from emonb._runtime.jit import kernel
from emonb.core import RATE, Array

HOP = 160
WINDOW = 400
FFT_SIZE = 512
FREQUENCIES = np.arange(FFT_SIZE // 2 + 1) * (RATE / FFT_SIZE)


def pad(x: Array, before: int, after: int) -> Array:
    """Put zeros around the last axis, as float32."""
    out = np.zeros((*x.shape[:-1], before + x.shape[-1] + after), np.float32)
    out[..., before : before + x.shape[-1]] = x
    return out


def frames(x: Array, length: int = WINDOW, hop: int = HOP) -> Array:
    """View ``(..., samples)`` as ``(..., frames, length)``, with zeros past the ends."""
    padded = pad(x, length // 2, length - length // 2)
    return np.lib.stride_tricks.sliding_window_view(padded, length, axis=-1)[..., ::hop, :]


@functools.cache
def hamming(length: int) -> Array:
    """Return the periodic Hamming window ``(length,)``."""
    return np.hamming(length + 1)[:-1].astype(np.float32)


@functools.cache
def dct_basis(size: int, count: int) -> Array:
    """Return the first ``count`` vectors of the orthonormal DCT-II, as ``(size, count)``."""
    return np.ascontiguousarray(fft.dct(np.eye(size, dtype=np.float32), norm="ortho")[:, :count])


@kernel
def delta(x: Array, reach: int = 1) -> Array:
    """Return the slope per frame of ``(frames, dims)``, by regression over ``2 * reach + 1`` frames.

    >>> delta(np.arange(4.0)[:, None]).ravel().tolist()
    [0.5, 1.0, 1.0, 0.5]
    """
    # This equals librosa.feature.delta(mode="nearest"), which takes a second to import and far longer to run.
    out, scale = np.zeros_like(x), 2 * np.square(np.arange(reach + 1)).sum()
    for t in range(len(x)):
        for k in range(1, reach + 1):
            later, earlier = min(t + k, len(x) - 1), max(t - k, 0)
            for d in range(x.shape[1]):
                out[t, d] += k * (x[later, d] - x[earlier, d]) / scale
    return out


def smooth(x: Array, length: int) -> Array:
    """Return the moving average of ``(frames,)`` over an odd number of frames, holding the ends."""
    held = x[np.clip(np.arange(-(length // 2), len(x) + length // 2), 0, len(x) - 1)]
    return np.convolve(held, np.full(length, 1 / length), "valid")


def fill(times: Array, values: Array, count: int) -> Array:
    """Interpolate ``values`` ``(m, dims)``, known at ``times`` in frames, to ``(count, dims)``; zeros if m is 0."""
    if not len(times):
        return np.zeros((count, values.shape[1]))
    return np.column_stack([np.interp(np.arange(count), times, column) for column in values.T])


def filter_bank(x: Array, taps: Array) -> Array:
    """Filter ``(samples,)`` without delay by each row of ``taps`` ``(bands, odd)``, giving ``(bands, samples)``."""
    width = taps.shape[1]
    size = 4 << int(np.ceil(np.log2(width - 1)))
    step = size - width + 1
    padded = pad(x, width // 2, size)
    spectra = fft.rfft(np.lib.stride_tricks.sliding_window_view(padded, size)[: len(x) : step])
    out = np.empty((len(taps), len(spectra), step), np.float32)
    for band, response in zip(out, fft.rfft(taps.astype(np.float32), size)):
        band[:] = fft.irfft(spectra * response, size, overwrite_x=True)[:, width - 1 :]
    return out.reshape(len(taps), -1)[:, : len(x)]


@kernel
def dot(a: Array, b: Array) -> float:
    """Return the inner product of two equally long vectors, accumulated in their own precision."""
    total = a.dtype.type(0)
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@kernel
def running_energy(x: Array) -> Array:
    """Return the sum of the squares before each sample of ``(samples,)``, and then of all, ``(samples + 1,)``."""
    out, total = np.zeros(len(x) + 1), 0.0
    for n in range(len(x)):  # np.cumsum takes four times as long.
        total += x[n] * x[n]
        out[n + 1] = total
    return out


def window_energy(x: Array, length: int) -> Array:
    """Return the energy of every stretch of this ``length`` in ``(samples,)``, ``(samples - length + 1,)``.

    >>> window_energy(np.array([1, 2, 0, 3], np.float32), 2).tolist()
    [5.0, 4.0, 9.0]
    """
    total = running_energy(x)
    return total[length:] - total[:-length]


@kernel
def fir(x: Array, taps: Array, hop: int) -> Array:
    """Slide ``taps`` along float32 ``x`` in steps of ``hop`` and return the inner products."""
    out = np.empty((len(x) - len(taps)) // hop + 1, np.float32)
    for t in range(len(out)):
        out[t] = dot(x[t * hop : t * hop + len(taps)], taps)
    return out


def decimate(x: Array, factor: int) -> Array:
    """Low-pass ``(samples,)`` and keep every ``factor``-th sample, without delay."""
    half = 16 if factor == 2 else 4 * factor
    taps = np.sinc(0.9 * np.arange(-half, half) / factor) * hamming(2 * half)
    return fir(pad(x, half, half), (taps / taps.sum()).astype(np.float32), factor)[: len(x) // factor]


@functools.partial(kernel, ordered=True)
def biquad(x: Array, b0: float, b1: float, b2: float, a1: float, a2: float) -> Array:
    """Filter float32 ``(samples,)`` by (b0 + b1/z + b2/z²) / (1 + a1/z + a2/z²)."""
    out = np.empty(len(x), np.float32)
    x1 = x2 = y1 = y2 = 0.0
    for n in range(len(x)):
        y = b0 * x[n] + b1 * x1 + b2 * x2 - a2 * y2 - a1 * y1  # In this order, only the last step waits for y1.
        x1, x2, y1, y2 = x[n], x1, y, y1
        out[n] = y
    return out


def resonate(x: Array, centre: float, width: float) -> Array:
    """Pass float32 ``(samples,)`` through a formant of this ``centre`` and ``width`` in Hz, whose gain at 0 Hz is 1."""
    radius = np.exp(-np.pi * width / RATE)
    a1, a2 = -2 * radius * np.cos(2 * np.pi * centre / RATE), radius**2
    return biquad(x, 1 + a1 + a2, 0.0, 0.0, a1, a2)


def highpass(x: Array, cutoff: float) -> Array:
    """Apply a second-order Butterworth high-pass at ``cutoff`` Hz to ``(samples,)``, forwards and backwards."""
    k = np.tan(np.pi * cutoff / RATE)
    gain = 1 / (1 + 2**0.5 * k + k * k)
    for _ in range(2):
        x = biquad(x, gain, -2 * gain, gain, 2 * (k * k - 1) * gain, (1 - 2**0.5 * k + k * k) * gain)
        x = x[::-1].copy()
    return x


@kernel
def levinson(r: Array) -> tuple[Array, float]:
    """Return the inverse filter ``(order + 1,)`` and prediction error for an autocorrelation ``(order + 1,)``."""
    a = np.zeros(len(r))
    a[0] = 1.0
    error = r[0] + 1e-30
    for m in range(1, len(r)):
        k = 0.0
        for i in range(m):
            k -= a[i] * r[m - i]
        k /= error
        if not abs(k) < 1:  # Rounding has used up the signal; the filter so far is stable.
            break
        for i in range(m // 2 + 1):
            a[i], a[m - i] = a[i] + k * a[m - i], a[m - i] + k * a[i]
        error *= 1 - k * k
    return a, error


@kernel
def lpc(x: Array, order: int) -> tuple[Array, float]:
    """Fit linear prediction to a windowed frame ``(samples,)`` by the autocorrelation method.

    The autocorrelation is summed in the precision of ``x``. The normal equations of speech are ill-conditioned, so
    with float32 the coefficients depend on the order of summation, which differs between processors.
    """
    r = np.zeros(order + 1)
    for lag in range(min(order + 1, len(x))):
        r[lag] = dot(x[: len(x) - lag], x[lag:])
    r[0] *= 1 + 1e-6  # A white floor just above the rounding noise of float32.
    return levinson(r)


@kernel
def inverse_filter(x: Array, a: Array) -> Array:
    """Apply the FIR filter ``a`` to float32 ``(samples,)``, starting from rest."""
    out = np.zeros(len(x), np.float32)
    for k in range(len(a)):
        gain, later = np.float32(a[k]), out[k:]
        for n in range(len(later)):
            later[n] += gain * x[n]
    return out


@kernel
def _cepstra(autocorrelations: Array) -> Array:
    out = np.empty(autocorrelations.shape)
    for t in range(len(out)):
        a, error = levinson(autocorrelations[t])
        out[t, 0] = np.log(error)
        for n in range(1, len(a)):
            total = a[n]
            for k in range(1, n):
                total += k * out[t, k] * a[n - k] / n
            out[t, n] = -total
    return out


def all_pole_cepstra(spectra: Array, order: int) -> Array:
    """Fit all-pole models to power spectra ``(frames, bands)``; return cepstra ``(frames, order + 1)``.

    The zeroth is the logarithm of the prediction error.
    """
    return _cepstra(np.ascontiguousarray(fft.irfft(spectra.astype(float))[:, : order + 1]))
