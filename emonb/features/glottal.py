"""From speech back to the voice source: residual, polarity, closure instants and glottal flow."""

import numpy as np
from numpy.typing import DTypeLike

from emonb._runtime.jit import kernel
from emonb.core import RATE, Array
from emonb.features import dsp
from emonb.features.dsp import HOP, biquad, dot, inverse_filter, lpc


@kernel
def _residual(x: Array, model: Array, window: Array) -> Array:
    out = np.zeros(len(x), np.float32)
    size = len(window)
    for start in range(0, len(x) - size + 1, size // 4):
        frame = x[start : start + size] * window
        error = inverse_filter(frame, lpc(model[start : start + size] * window, RATE // 1000 + 2)[0])
        gain, target = np.float32(np.sqrt(dot(frame, frame) / (dot(error, error) + 1e-20))), out[start:]
        for n in range(size):
            target[n] += gain * error[n]
    return out


def residual(x: Array, model: Array, lpc_dtype: DTypeLike = np.float64) -> Array:
    """Inverse-filter ``x`` by linear prediction on ``model``, keeping each frame's energy; all ``(samples,)``.

    The windowed frames have the type ``lpc_dtype``, which sets the precision of :func:`~emonb.features.dsp.lpc`.
    """
    window = np.hanning(401)[:-1].astype(lpc_dtype)
    return _residual(dsp.pad(x, 400, 400), dsp.pad(model, 400, 400), window)[400:-400]


def polarity(x: Array, own_residual: Array, lpc_dtype: DTypeLike = np.float64) -> int:
    """Return 1, or -1 if the recording ``(samples,)`` is upside down, from the skew of two residuals (RESKEW)."""

    def skew(r: Array) -> float:
        r = r - r.mean()
        return float(np.mean(r * r * r) / (np.mean(r * r) ** 1.5 + 1e-20))

    return 1 if skew(own_residual) >= skew(residual(x, dsp.highpass(x, 490), lpc_dtype)) else -1


@kernel
def _largest_between(x: Array, starts: Array, stops: Array) -> Array:
    out = np.empty(len(starts), np.int64)
    for i in range(len(starts)):
        out[i] = starts[i] + np.argmax(x[starts[i] : stops[i] + 1])
    return out


def closures(x: Array, error: Array, f0: Array, typical_f0: float) -> Array:
    """Return the glottal closure instants in voiced frames, as sample numbers (SEDREAMS).

    ``x`` and its residual ``error`` are ``(samples,)`` with the polarity corrected; ``f0`` is ``(frames,)`` in Hz.
    """
    half = round(0.85 * RATE / typical_f0)
    slow = dsp.highpass(dsp.fir(dsp.pad(x, half, half), np.blackman(2 * half + 1).astype(np.float32), 1), 50)
    turns = np.diff((np.diff(slow) > 0).astype(np.int8))
    minima, maxima = np.flatnonzero(turns > 0) + 1, np.flatnonzero(turns < 0) + 1
    minima = minima[minima < maxima.max(initial=0)]
    strong = np.flatnonzero(error > 0.4 * np.abs(error).max())
    if not len(minima) or not len(strong):
        return np.zeros(0, np.int64)
    rise = maxima[np.searchsorted(maxima, minima)] - minima
    nearest = np.searchsorted((minima[1:] + minima[:-1]) / 2, strong)
    phase = np.median((strong - minima[nearest]) / rise[nearest])
    starts, stops = (np.rint(minima + (phase + s) * rise).astype(np.int64).clip(0, len(x) - 1) for s in (-0.35, 0.35))
    found = np.unique(_largest_between(error, starts, stops))
    return found[f0[np.minimum((found + HOP // 2) // HOP, len(f0) - 1)] > 0]


@kernel
def _iaif(x: Array, window: Array, lead: int, poles: int) -> Array:
    out = np.zeros(len(x), np.float32)
    size = len(window)
    for start in range(lead, len(x) - size + 1, size // 2):
        frame = x[start - lead : start + size]  # The lead lets the filters settle.
        level = biquad(frame, 1.0, 0.0, 0.0, -0.99, 0.0)
        for _ in range(1 + poles):  # The first undoes the integration.
            level = inverse_filter(level, lpc(level[lead:] * window, 1)[0])
        tract = lpc(level[lead:] * window, 20)[0]
        flow = biquad(inverse_filter(frame, tract), 1.0, 0.0, 0.0, -0.99, 0.0)
        source = lpc(flow[lead:] * window, 8)[0]
        rest = biquad(inverse_filter(frame, source), 1.0, 0.0, 0.0, -0.99, 0.0)
        derivative = inverse_filter(frame, lpc(rest[lead:] * window, 20)[0])[lead:]
        target = out[start:]
        for n in range(size):
            target[n] += derivative[n] * window[n]
    return out


def flow_derivative(x: Array, poles: int = 1, lpc_dtype: DTypeLike = np.float64) -> Array:
    """Estimate the glottal flow derivative ``(samples,)`` by iterative adaptive inverse filtering (IAIF).

    The first guess at the source's tilt has this many real ``poles``. Alku's one pole gives the better flow
    quotients, but lets the vocal tract take up the return phase, which an LF fit needs; two keep it. Frames are a
    fixed 32 ms, so accuracy falls where f0 nears the first formant. ``lpc_dtype`` is as in :func:`residual`.
    """
    window = np.hanning(513)[:-1].astype(lpc_dtype)
    return _iaif(dsp.pad(dsp.highpass(x, 40), 600, 600), window, 64, poles)[600:-600]
