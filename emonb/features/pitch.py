"""Fundamental frequency, by normalised cross-correlation and dynamic programming (after Talkin's RAPT).

A first pass at 4 kHz proposes periods, a second at the full rate refines them, and the Viterbi algorithm picks
one period, or none, per frame. Unlike RAPT, the window is 20 ms and centred on the frame at every lag, long
lags pay by their logarithm, and the cost of a change of voicing does not look at spectral stationarity. Each period
is also judged with the treble turned down, where the ringing of a formant cannot pass for the voice.
"""

import numpy as np

from emonb._runtime.jit import kernel
from emonb.core import RATE, Array
from emonb.features.dsp import HOP, biquad, decimate, frames, highpass, pad, running_energy

LOWEST, HIGHEST = 55, 800  # Hz. Shouts of anger and surprise pass 700.

_FACTOR = 4
_WIDTH = 320
_MIN_LAG, _MAX_LAG = RATE // HIGHEST // _FACTOR, RATE // LOWEST // _FACTOR + 1  # At 4 kHz.
_MARGIN = 2 * _WIDTH
_QUIET = 1e-5  # Power that damps the correlation of frames 30 dB or more below the clip's level.
_CANDIDATES = 5
_OCTAVE_COST = 0.1  # Per unit of log lag.
_VOICING_BIAS = 0.045  # What it costs to call a frame unvoiced.
_FAINT_DB, _FAINT_COST = 20, 0.015  # That cost falls by so much for each dB that a frame is further below the loudest.
_TILT = 0.95  # The pole that turns the treble down: by 6 dB an octave above 130 Hz.


@kernel
def _correlation(x: Array, energy: Array, centre: int, lag: int, width: int) -> float:
    # Unsigned places need no check for counting from the end. With slices, this takes a third longer.
    a, size = np.uint64(centre - (width + lag) // 2), np.uint64(width)
    b, product = a + np.uint64(lag), np.float32(0)
    for n in range(size):
        product += x[a + n] * x[b + n]
    scale = (energy[a + size] - energy[a]) * (energy[b + size] - energy[b])
    return product / np.sqrt(scale + (_QUIET * width) ** 2)


@kernel
def _coarse(low: Array, count: int, hop: int) -> Array:
    energy = running_energy(low)
    out = np.zeros((count, _MAX_LAG + 2), np.float32)
    for t in range(count):
        for lag in range(_MIN_LAG - 1, _MAX_LAG + 2):
            out[t, lag] = _correlation(low, energy, (_MARGIN + t * hop) // _FACTOR, lag, _WIDTH // _FACTOR)
    return out


@kernel
def _candidates(x: Array, coarse: Array) -> tuple[Array, Array]:
    """Refine each frame's best peaks. Column 0 is kept for the unvoiced state."""
    energy = running_energy(x)
    lags, heights = np.zeros((len(coarse), _CANDIDATES + 1)), np.zeros((len(coarse), _CANDIDATES + 1))
    merit = np.zeros(coarse.shape[1])
    for t in range(len(coarse)):
        row, centre = coarse[t], _MARGIN + t * HOP
        for lag in range(_MIN_LAG, _MAX_LAG + 1):
            peak = row[lag] > 0.25 and row[lag - 1] < row[lag] >= row[lag + 1]
            merit[lag] = row[lag] * (1 - 0.3 * lag / _MAX_LAG) if peak else 0.0
        for c in range(1, _CANDIDATES + 1):
            k = np.argmax(merit)
            if merit[k] == 0:
                break
            merit[k] = 0
            lag = round(_FACTOR * (k + vertex(row[k - 1], row[k], row[k + 1])))
            left = _correlation(x, energy, centre, lag - 1, _WIDTH)
            top = _correlation(x, energy, centre, lag, _WIDTH)
            right = _correlation(x, energy, centre, lag + 1, _WIDTH)
            for _ in range(_FACTOR - 1):
                if left > top:
                    lag, top, right = lag - 1, left, top
                    left = _correlation(x, energy, centre, lag - 1, _WIDTH)
                elif right > top:
                    lag, left, top = lag + 1, top, right
                    right = _correlation(x, energy, centre, lag + 1, _WIDTH)
            shift = vertex(left, top, right)
            if LOWEST <= RATE / (lag + shift) <= HIGHEST:
                lags[t, c], heights[t, c] = lag + shift, top + shift * (right - left) / 4
    return lags, heights


@kernel
def _heights_at(x: Array, lags: Array) -> Array:
    energy, heights = running_energy(x), np.zeros(lags.shape)
    for t in range(len(lags)):
        for c in range(lags.shape[1]):
            if lags[t, c]:
                heights[t, c] = _correlation(x, energy, _MARGIN + t * HOP, round(lags[t, c]), _WIDTH)
    return heights


@kernel
def vertex(left: float, top: float, right: float) -> float:
    """Return where the parabola through three neighbours peaks, in steps from the middle one, within ±0.5."""
    bend = left - 2 * top + right
    return max(-0.5, min(0.5, (left - right) / (2 * bend))) if bend < 0 else 0.0


@kernel
def _viterbi(lags: Array, heights: Array, unvoiced: Array) -> Array:
    count, states = lags.shape
    cost, back = np.zeros((count, states)), np.zeros((count, states), np.int64)
    logs = np.log(lags + 1e-9)
    for t in range(count):
        for j in range(states):
            if j and lags[t, j] == 0:
                cost[t, j] = 1e30
                continue
            best = 1e30 if t else 0.0
            for i in range(states if t else 0):
                if i and j:
                    jump = abs(logs[t, j] - logs[t - 1, i])
                    step = 2 * min(jump, 0.35 + abs(jump - np.log(2)))
                else:
                    step = 0.4 if i or j else 0.0
                if cost[t - 1, i] + step < best:
                    best, back[t, j] = cost[t - 1, i] + step, i
            if j:  # Multiples of the period correlate as well as it does, so longer lags pay a little.
                cost[t, j] = best + 1 - heights[t, j] * (1 - _OCTAVE_COST * (logs[t, j] - np.log(RATE / HIGHEST)))
            else:
                cost[t, j] = best + unvoiced[t]
    f0 = np.zeros(count)
    state = np.argmin(cost[-1])
    for t in range(count - 1, -1, -1):
        f0[t] = RATE / lags[t, state] if state else 0.0
        state = back[t, state]
    return f0


def _bands(signal: Array) -> tuple[Array, Array]:
    x = pad(highpass(signal, 60), _MARGIN, _MARGIN)
    return x, decimate(x, _FACTOR)


def track(signal: Array) -> tuple[Array, Array]:
    """Return f0 in Hz, zero where unvoiced, and the highest correlation, 0 to 1, each ``(frames,)`` at 10 ms.

    ``signal`` is float32 ``(samples,)`` at 16 kHz with an RMS near 0.1.

    >>> t = np.arange(8000) / 16000
    >>> no_fundamental = sum(np.sin(2 * np.pi * 120 * k * t) for k in range(2, 11)) / 20
    >>> round(track(no_fundamental.astype(np.float32))[0][25])
    120
    """
    x, low = _bands(signal)
    lags, heights = _candidates(x, _coarse(low, 1 + len(signal) // HOP, HOP))
    merits = (heights + _heights_at(biquad(x, 1.5 * (1 - _TILT), 0.0, 0.0, -_TILT, 0.0), lags)) / 2
    level = 10 * np.log10(frames(np.square(signal)).mean(axis=1) + 1e-12)
    faintness = np.maximum(level.max() - _FAINT_DB - level, 0)
    unvoiced = merits.max(axis=1) + _VOICING_BIAS - _FAINT_COST * faintness
    return _viterbi(lags, merits, unvoiced), heights.max(axis=1).clip(0, 1)


def periodicity(signal: Array, hop: int) -> Array:
    """Return the highest correlation at a lag of one pitch period, ``(frames,)``, every ``hop`` samples."""
    return _coarse(_bands(signal)[1], 1 + len(signal) // hop, hop).max(axis=1)
