"""A small set that a phonetician can read, in the units and with the definitions that are usual in Praat.

It looks at the speech as it was recorded, from its first sound to its last, with its level and all its pauses.
"""

import numpy as np

from emonb._runtime.jit import kernel
from emonb.core import RATE, Array, levelled, runs
from emonb.features import dsp, prosody
from emonb.features.analysis import Analysis
from emonb.features.dsp import HOP, dot
from emonb.features.pitch import vertex

QUIET = 25.0
"""dB below the loudest moment at which a pause begins."""
SHORTEST_PAUSE, SHORTEST_SOUND = 0.15, 0.05
"""In seconds. A shorter gap is most often the closure of a stop."""
PERIOD_STEP, AMPLITUDE_STEP = 1.3, 1.6
"""Neighbouring cycles that differ by more than these factors are errors of measurement, and are passed over."""
_LIKENESS, _LAST_LIKENESS = 0.3, 0.7  # The least correlation of neighbouring cycles: in the voice, and just past it.
_TILT_BANDS = np.arange(100, 5001, 100)  # Edges in Hz.
_FAINT_VOICE, _FAINT = 0.04, 0.1  # Of the largest sample: frames that stay below these have no pitch, and no HNR.
_RANGE = (0.7, 2.0)  # Factors on a clip's lower and upper quartile of f0. Beyond lie creak and octave errors.
_HNR_WINDOW = RATE // 75  # Praat's, which is one period of its lowest pitch.


@kernel
def _repeat(x: Array, time: float, period: float, width: int, direction: int) -> tuple[float, float]:
    """Return where the ``width`` samples around ``time`` best repeat, about a period on or back, and how closely."""
    start = round(time - width / 2)
    lags = np.arange(int(0.8 * period) - 1, int(1.25 * period) + 3)
    if start < 0 or start + width > len(x) or not 0 <= start + direction * lags[-1] <= len(x) - width:
        return time + direction * period, -1.0
    own, likeness = x[start : start + width], np.empty(len(lags))
    for i in range(len(lags)):
        other = x[start + direction * lags[i] : start + direction * lags[i] + width]
        likeness[i] = dot(own, other) / np.sqrt(dot(own, own) * dot(other, other) + 1e-30)
    best = 1 + np.argmax(likeness[1:-1])
    shift = vertex(likeness[best - 1], likeness[best], likeness[best + 1])
    height = likeness[best] + shift * (likeness[best + 1] - likeness[best - 1]) / 4
    return time + direction * (lags[best] + shift), height


@kernel
def _pulses(x: Array, f0: Array, first: int, last: int) -> Array:
    """Mark the cycles of one voiced stretch of frames, walking out from the largest swing at its middle."""
    frames, periods = np.arange(first, last) * HOP, RATE / f0[first:last]
    middle, half = frames[len(frames) // 2], round(periods[len(frames) // 2] / 2)
    low = max(middle - half, 0)
    found = [float(low + np.argmax(np.abs(x[low : middle + half])))]
    for direction in (-1, 1):
        time = found[0]
        while frames[0] - HOP / 2 <= time <= frames[-1] + HOP / 2:
            period = np.interp(time, frames, periods)
            time, likeness = _repeat(x, time, period, round(period), direction)
            inside = frames[0] - HOP / 2 <= time <= frames[-1] + HOP / 2
            if likeness > (_LIKENESS if inside else _LAST_LIKENESS):
                found.append(time)
    return np.sort(np.array(found))


@kernel
def _amplitudes(x: Array, pulses: Array) -> Array:
    """Return the RMS around each pulse but the first and last, under a Hann window of a fifth of a period each way."""
    out = np.zeros(len(pulses) - 2)
    for i in range(1, len(pulses) - 1):
        before, after = 0.2 * (pulses[i] - pulses[i - 1]), 0.2 * (pulses[i + 1] - pulses[i])
        energy = weight = 0.0
        for n in range(int(pulses[i] - before) + 1, int(pulses[i] + after) + 1):
            window = 0.5 + 0.5 * np.cos(np.pi * (n - pulses[i]) / (before if n < pulses[i] else after))
            energy, weight = energy + (window * x[n]) ** 2, weight + window**2
        out[i - 1] = np.sqrt(energy / (weight + 1e-30))
    return out


def _alike(values: Array, factor: float) -> Array:
    return (values[1:] <= factor * values[:-1]) & (values[:-1] <= factor * values[1:])


def perturbation(x: Array, f0: Array) -> tuple[float, float]:
    """Return local jitter and shimmer in percent: the mean change between neighbouring cycles, over the mean cycle.

    ``x`` is ``(samples,)`` and ``f0`` its pitch ``(frames,)``. Both are zero if there are too few cycles.
    """
    periods, amplitudes, period_steps, amplitude_steps = [], [], [], []
    for first, last in runs(f0 > 0):
        if len(pulses := _pulses(x, f0, first, last)) > 2:
            lengths, heights = np.diff(pulses), _amplitudes(x, pulses)
            regular = _alike(lengths, PERIOD_STEP) & (np.maximum(lengths[1:], lengths[:-1]) < 0.02 * RATE)
            periods += list(lengths[np.append(regular, False) | np.append(False, regular)])
            period_steps += list(np.abs(np.diff(lengths))[regular])
            amplitudes += list(heights[regular])
            steady = regular[1:] & regular[:-1] & _alike(heights, AMPLITUDE_STEP)
            amplitude_steps += list(np.abs(np.diff(heights))[steady])
    if not amplitude_steps:
        return 0.0, 0.0
    return 100 * np.mean(period_steps) / np.mean(periods), 100 * np.mean(amplitude_steps) / np.mean(amplitudes)


def sounding(x: Array) -> Array:
    """Return the first frame of each stretch of sound in ``x`` ``(samples,)``, and the one past its last."""
    power = dsp.frames(np.square(dsp.highpass(x, 80)), 1024) @ np.kaiser(1024, 20).astype(np.float32)
    loud = power > power.max() * 10 ** (-QUIET / 10)
    for start, stop in runs(loud):
        loud[start:stop] = (stop - start) * HOP >= SHORTEST_SOUND * RATE
    for start, stop in runs(~loud):
        loud[start:stop] = start > 0 and stop < len(loud) and (stop - start) * HOP < SHORTEST_PAUSE * RATE
    return runs(loud) if loud.any() else np.array([[0, len(loud)]])


def tilt(power: Array) -> float:
    """Return the slope in dB an octave of the mean of a spectrogram ``(frames, 257)``, from 100 to 5000 Hz."""
    below = np.interp(_TILT_BANDS, dsp.FREQUENCIES + dsp.FREQUENCIES[1] / 2, np.cumsum(power.mean(axis=0), dtype=float))
    return np.polyfit(np.log2(_TILT_BANDS[1:] - 50), 10 * np.log10(np.diff(below) + 1e-12), 1)[0]


def _swings(clip: Analysis, width: int) -> Array:
    return dsp.frames(np.abs(clip.signal), width).max(axis=1) / np.abs(clip.signal).max()


def harmonicity(clip: Analysis) -> float:
    """Return the mean HNR in dB over the frames that are not faint, from their correlation a period apart."""
    strong, periods = np.flatnonzero(_swings(clip, _HNR_WINDOW) > _FAINT), RATE / clip.f0_contour
    close = [_repeat(clip.signal, t * HOP - periods[t] / 2, periods[t], _HNR_WINDOW, 1)[1] for t in strong]
    share = np.maximum(close, clip.voicing[strong]).clip(1e-3, 1 - 1e-4)
    return float(np.mean(10 * np.log10(share / (1 - share))))


def steady_f0(clip: Analysis) -> Array:
    """Return f0 ``(frames,)`` with zeros also where it is faint, or far outside the clip's own range."""
    f0 = clip.f0 * (_swings(clip, 2 * HOP) > _FAINT_VOICE)
    low, high = np.percentile(f0[f0 > 0], (25, 75)) * _RANGE if f0.any() else (0, 0)
    f0 = f0 * ((low < f0) & (f0 < high))
    return f0 * (np.count_nonzero(f0) > 2)


def _pitch(f0: Array) -> list[float]:
    if not len(voiced := np.flatnonzero(f0)):
        return [0.0, 0.0, 0.0]
    semitones = 12 * np.log2(f0[voiced] / 100)
    low, median, high = np.percentile(semitones, (10, 50, 90))
    return [median, high - low, np.polyfit(voiced * HOP / RATE, semitones, 1)[0]]


def phonetics(clip: Analysis) -> Array:
    """Return the columns of :data:`emonb.features.naming.PHONETICS`, ``(14,)``. Those of no voice are zero."""
    spans = sounding(clip.recorded) * HOP
    x = clip.recorded[spans[0, 0] : spans[-1, 1]]
    own, seconds = Analysis(levelled(clip.recorded, x)), len(x) / RATE
    pauses, syllables, f0 = (spans[1:, 0] - spans[:-1, 1]) / RATE, len(prosody.syllables(own)), steady_f0(own)
    rates = [syllables / seconds, syllables / (seconds - pauses.sum())]
    shares = [100 * pauses.sum() / seconds, min(100 * np.count_nonzero(f0) * HOP / len(x), 100)]
    voice = [tilt(own.power), harmonicity(own), *perturbation(own.signal, f0)]
    return np.array([*_pitch(f0), 20 * np.log10(x.std() + 1e-12), seconds, *rates, len(pauses), *shares, *voice])
