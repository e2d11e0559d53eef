"""Zhou, Hansen and Kaiser's Teager energy features.

The band edges are theirs. The filters, and how the envelope's area is measured, are our reading.
"""

import numpy as np

from emonb._runtime.jit import kernel
from emonb.core import RATE, Array
from emonb.features import dsp
from emonb.features.analysis import Analysis
from emonb.features.dsp import dot

_RATE = RATE // 2
_EDGES = (100, 200, 300, 400, 510, 630, 770, 920, 1080, 1270, 1480, 1720, 2000, 2320, 2700, 3150, 3700)
CENTRES = (150, 250, 350, 450, 570, 700, 840, 1000, 1170, 1370, 1600, 1850, 2150, 2500, 2900, 3400)
"""Of the sixteen critical bands, in Hz."""


def energy(x: Array) -> Array:
    """Return x[n]² - x[n-1] x[n+1] along the last axis, zero at the ends.

    >>> round(float(energy(2 * np.cos(np.pi / 6 * np.arange(9)))[4]), 6)  # A² sin² Ω
    1.0
    """
    out = np.zeros_like(x)
    out[..., 1:-1] = np.square(x[..., 1:-1]) - x[..., :-2] * x[..., 2:]
    return out


def gabor(centres: Array, widths: Array) -> Array:
    """Return Gabor filters ``(bands, taps)`` for 8 kHz, with centres and bandwidths ``(bands,)`` in Hz."""
    t = np.arange(-256, 257)[:, None] / _RATE
    bell = np.exp(-2 * np.pi * (widths * t) ** 2)
    return (bell * np.cos(2 * np.pi * centres * t) / bell.sum(axis=0)).T


_QUARTERS = np.sinc(np.arange(-256, 257) / 8) * np.hamming(513) / 4
_FIXED = np.vstack(
    [
        _QUARTERS * np.cos(2 * np.pi * np.outer((500, 1500, 2500, 3500), np.arange(-256, 257)) / _RATE),
        gabor(np.array(CENTRES), np.diff(_EDGES)),
    ]
)


def frequency_variance(x: Array) -> Array:
    """Return the variance of instantaneous frequency in Hz², per 25 ms frame ``(frames,)``, of a signal at 8 kHz."""
    x = x.astype(float)
    own, rise = energy(x), energy(np.diff(x, prepend=x[0]))
    usable = own > 1e-6 * np.abs(own).mean()
    ratio = (rise + np.roll(rise, -1)) / (4 * np.where(usable, own, 1))
    hertz = np.arccos(np.clip(1 - ratio, -1, 1)) * _RATE / (2 * np.pi)
    hertz = (hertz - hertz.mean()) * usable
    count, first, second = dsp.frames(np.array([usable, hertz, hertz**2]), 200, 80).sum(axis=2)
    return np.maximum(second / np.maximum(count, 1) - (first / np.maximum(count, 1)) ** 2, 0)


@kernel
def _areas(x: Array, length: int, hop: int) -> Array:
    out = np.empty((len(x), (x.shape[1] - length) // hop + 1))
    r = np.zeros(length + 1, np.float32)
    for band in range(len(x)):
        for t in range(out.shape[1]):
            frame = x[band, t * hop : t * hop + length]
            for lag in range(length):
                r[lag] = dot(frame[: length - lag], frame[lag:])
            area, last = 0.0, 0
            for lag in range(1, length + 1):
                if lag == length or (r[lag] > 0 and r[lag - 1] < r[lag] >= r[lag + 1]):
                    area, last = area + (r[last] + r[lag]) * (lag - last), lag
            if area == r[0] * length:  # With no peak, the curve is its own envelope.
                area = 2 * np.abs(r).sum() - r[0]
            out[band, t] = area / (r[0] * length) if r[0] > 0 else 0.0
    return out


def envelope_area(x: Array, factor: int) -> Array:
    """Return the area ``(bands, frames)`` under the envelope of each 25 ms frame's autocorrelation; 1 if steady.

    ``x`` is ``(bands, samples)`` at 8 kHz, slow enough that every ``factor``-th sample describes it.
    """
    length = 200 // factor
    slow = x[:, ::factor] / (np.abs(x).max(axis=1, keepdims=True) + 1e-30)
    return _areas(dsp.pad(slow, length // 2, length), length, 80 // factor)


def teo(clip: Analysis) -> Array:
    """Return ``(frames, 21)``: the logarithm of TEO-FM-Var, four of TEO-Auto-Env, and sixteen of TEO-CB-Auto-Env."""
    x = dsp.decimate(clip.signal, 2)
    teager = energy(dsp.filter_bank(x, _FIXED))
    at_pitch = gabor(np.array([clip.median_f0]), np.array([clip.median_f0 / 2]))
    fundamental, *wide = (dsp.filter_bank(band, at_pitch)[0] for band in (x, *teager[:4]))
    tracks = [
        np.log1p(frequency_variance(fundamental)),
        *envelope_area(np.array(wide), 2),
        *envelope_area(teager[4:], 4),
    ]
    return np.column_stack([track[: clip.count] for track in tracks])
