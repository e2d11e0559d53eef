"""The paper's prosodic and spectral set: the low-level descriptors of the AVEC 2011 challenge."""

import functools

import numpy as np

from emonb._runtime.jit import kernel
from emonb.core import RATE, Array, runs
from emonb.features import dsp
from emonb.features.analysis import Analysis
from emonb.features.dsp import HOP, dot
from emonb.features.pitch import vertex
from emonb.features.spectral import bark, equal_loudness, triangles

COLUMNS = (
    *("loudness", "zero crossings", "250-650 Hz", "1-4 kHz"),
    *("roll-off 25", "roll-off 50", "roll-off 75", "roll-off 90"),
    *("flux", "entropy", "variance", "skewness", "kurtosis"),
    *("f0", "voicing", "jitter", "delta jitter", "shimmer", "log HNR"),
)
_HERTZ = dsp.FREQUENCIES[1:]
_REACH = 3 * HOP  # Periods within 30 ms of a frame's centre count towards it.


@functools.cache
def _loudness_bands() -> Array:
    edges = np.linspace(bark(20), bark(RATE / 2), 28)
    return (triangles(edges, bark(_HERTZ)) * equal_loudness(600 * np.sinh(edges[1:-1] / 6))).astype(np.float32)


@kernel
def _roll_offs(shares: Array) -> Array:
    out = np.zeros((len(shares), 4))
    for t in range(len(shares)):
        k, total = 0, shares[t, 0]
        for column, wanted in enumerate((0.25, 0.5, 0.75, 0.9)):
            while total < wanted and k < shares.shape[1] - 1:
                k += 1
                total += shares[t, k]
            out[t, column] = _HERTZ[k]
    return out


def spectral_shape(power: Array) -> Array:
    """Return the columns from the band energies to kurtosis, ``(frames, 11)``, of a spectrogram ``(frames, 257)``.

    Roll-offs are in Hz, entropy in bits and variance in Hz².
    """
    power = power[:, 1:] + 1e-12
    shares = power / power.sum(axis=1, keepdims=True)
    bands = power @ np.array([(a <= _HERTZ) & (b >= _HERTZ) for a, b in ((250, 650), (1000, 4000))], "f4").T / 256
    magnitude = np.sqrt(power)
    flux = np.sqrt(np.square(np.diff(magnitude, axis=0, prepend=magnitude[:1])).mean(axis=1))
    gap = _HERTZ.astype(np.float32) - (shares @ _HERTZ.astype(np.float32))[:, None]
    weighted = shares * gap * gap
    variance = weighted.sum(axis=1) + 1e-6
    skewness = np.einsum("ij,ij->i", weighted, gap) / variance**1.5
    kurtosis = np.einsum("ij,ij->i", weighted * gap, gap) / variance**2
    entropy = -np.einsum("ij,ij->i", shares, np.log2(shares))
    return np.column_stack([bands, _roll_offs(shares), flux, entropy, variance, skewness, kurtosis])


@kernel
def _match(x: Array, start: int, length: int) -> float:
    a, b = x[start : start + length], x[start + length : start + 2 * length]
    return dot(a, b) / np.sqrt(dot(a, a) * dot(b, b) + 1e-20)


@kernel
def cycles(x: Array, f0: Array, start: int, stop: int) -> Array:
    """Walk the periods of a voiced stretch; return each one's first sample, length and swing, ``(periods, 3)``.

    A period's length, within 25% of the pitch track's, is the one under which it best matches what follows.
    """
    out, count = np.empty(((stop - start) // 14 + 1, 3)), 0
    while True:
        expected = RATE / f0[min((start + HOP // 2) // HOP, len(f0) - 1)]
        if not (start + expected < stop and start + 2.5 * expected + 8 < len(x)):
            return out[:count]
        low, high, stride = int(0.75 * expected), int(1.25 * expected), max(1, int(expected) // 40)
        best, length = -2.0, 0
        for step in (stride, 1):  # A coarse search, then a fine one around its winner.
            for trial in range(low, high + 1, step):
                score = _match(x, start, trial)
                if score > best:
                    best, length = score, trial
            low, high = length - step + 1, min(length + step - 1, high)
        exact = length + vertex(_match(x, start, length - 1), best, _match(x, start, length + 1))
        out[count, 0], out[count, 1] = start, exact
        out[count, 2] = x[start : start + length].max() - x[start : start + length].min()
        count, start = count + 1, start + length


@kernel
def _perturbation(x: Array, periods: Array, first: int, last: int, out: Array) -> None:
    low = high = 0
    for t in range(first, last):
        while low < len(periods) and periods[low, 0] + periods[low, 1] / 2 < t * HOP - _REACH:
            low += 1
        while high < len(periods) and periods[high, 0] + periods[high, 1] / 2 <= t * HOP + _REACH:
            high += 1
        n = high - low
        if n < 2:
            continue
        lengths, swings = periods[low:high, 1], periods[low:high, 2]
        change = wobble = flutter = 0.0
        for i in range(1, n):
            change += abs(lengths[i] - lengths[i - 1])
            flutter += abs(swings[i] - swings[i - 1])
            wobble += abs(abs(lengths[i] - lengths[i - 1]) - abs(lengths[i - 1] - lengths[i - 2])) if i > 1 else 0.0
        average, total = np.zeros(int(lengths.min()), np.float32), 0.0
        for i in range(low, high):
            period = x[int(periods[i, 0]) : int(periods[i, 0]) + len(average)]
            total += dot(period, period) / n
            for k in range(len(average)):
                average[k] += period[k] / n
        harmonic = dot(average, average) + 1e-20
        out[t, 0], out[t, 1] = change / (n - 1) / lengths.mean(), wobble / max(n - 2, 1) / lengths.mean()
        out[t, 2] = flutter / (n - 1) / (swings.mean() + 1e-20)
        out[t, 3] = 10 * np.log10(harmonic / max(total - harmonic, 1e-6 * harmonic))


def perturbation(x: Array, f0: Array) -> Array:
    """Return jitter, delta jitter, shimmer and HNR in dB, ``(frames, 4)``; NaN where there are too few periods."""
    out = np.full((len(f0), 4), np.nan)
    for first, last in runs(f0 > 0):
        _perturbation(x, cycles(x, f0, first * HOP, (last - 1) * HOP + HOP // 2), first, last, out)
    return out


def avec(clip: Analysis) -> Array:
    """Return ``COLUMNS`` as ``(frames, 19)``, each averaged over three frames.

    Loudness, the band energies and flux are relative to the recording's peak. f0 and voicing come from our correlation
    tracker, where openSMILE sums subharmonics. Voice measures are interpolated across unvoiced frames, since a Gaussian
    cannot model openSMILE's zeros.
    """
    power = clip.power * clip.gain**2
    loudness = ((power[:, 1:] @ _loudness_bands()) ** 0.33).mean(axis=1)
    crossings = dsp.frames(np.diff(np.signbit(clip.signal), append=False)).mean(axis=1)
    voice = perturbation(clip.signal, clip.f0)
    known = np.flatnonzero(np.isfinite(voice[:, 0]))
    filled = dsp.fill(known, voice[known], clip.count)
    table = np.column_stack([loudness, crossings, spectral_shape(power), clip.f0_contour, clip.voicing, filled])
    return (np.vstack([table[:1], table[:-1]]) + table + np.vstack([table[1:], table[-1:]])) / 3
