"""The thesis's static prosodic sets: f0, energy and periodicity (sections 3.1.3, 3.1.5 and 3.1.7)."""

import numpy as np

from emonb.core import RATE, Array, runs
from emonb.features import dsp, pitch
from emonb.features.analysis import Analysis
from emonb.features.spectral import mel_filters

UPPER, LOWER = 0.8, 0.3
"""The thresholds of the hysteresis, as shares of the maximum."""


def statistics(values: Array) -> Array:
    """Return mean, deviation, maximum and the three quartiles ``(6,)``; zeros if there are no values."""
    if not len(values):
        return np.zeros(6)
    return np.array([values.mean(), values.std(), values.max(), *np.percentile(values, [25, 50, 75])])


def f0(clip: Analysis) -> Array:
    """Return :func:`statistics` of f0 over the voiced frames, in Hz, ``(6,)``."""
    return statistics(clip.f0[clip.f0 > 0])


def frame_energy(clip: Analysis) -> Array:
    """Return the mean square of 32 ms frames every 16 ms, ``(frames,)`` (equation 3.6).

    As in the thesis's figures, the recording is scaled to a peak of one.
    """
    return dsp.frames(np.square(clip.gain * clip.signal), 512, 256).mean(axis=1)


def energy(clip: Analysis) -> Array:
    """Return :func:`statistics` of the frame energy, in dB, ``(6,)``."""
    return 10 * np.log10(statistics(frame_energy(clip)) + 1e-9)


def hysteresis(curve: Array) -> Array:
    """Return a state ``(frames,)`` that turns on above 80% of the curve's maximum and off below 30%.

    >>> hysteresis(np.array([0.5, 1.0, 0.5, 0.2, 0.5])).astype(int).tolist()
    [0, 1, 1, 0, 0]
    """
    high, low = curve > UPPER * curve.max(), curve < LOWER * curve.max()
    return high[np.maximum.accumulate(np.where(high | low, np.arange(len(curve)), 0))]


def periodicity_curve(clip: Analysis) -> Array:
    """Return the strength of periodicity ``(frames,)`` every 5 ms."""
    return pitch.periodicity(clip.signal, dsp.HOP // 2)


def envelope(clip: Analysis) -> Array:
    """Return the energy of the vowel band ``(frames,)`` every 10 ms, relative to its maximum within ±50 ms.

    Against the maximum of a whole sentence, only its stressed syllables would reach the upper threshold.
    """
    level = dsp.smooth(clip.power @ mel_filters(8)[:, 1:4].sum(axis=1), 3)
    return level / np.maximum(dsp.frames(level, 11, 1)[: len(level)].max(axis=1), 0.001 * level.max() + 1e-12)


def syllables(clip: Analysis) -> Array:
    """Return the start and end in seconds ``(syllables, 2)`` of each stretch of high energy that holds voice."""
    found = [(a, b) for a, b in runs(hysteresis(envelope(clip))) if clip.f0[a:b].any()]
    return np.reshape(found, (-1, 2)) * dsp.HOP / RATE


def periodicity(clip: Analysis) -> Array:
    """Return the rhythm of a clip, ``(21,)``, without its duration.

    First comes syllables per second. Then, for the periodic, aperiodic, loud and soft parts in turn: how many
    there are per second, their mean length and the largest difference in length in seconds, and their shares of
    the time and of the energy.
    """
    seconds = len(clip.signal) / RATE
    values = [len(syllables(clip)) / seconds]
    for curve, hop in ((periodicity_curve(clip), dsp.HOP // 2), (envelope(clip), dsp.HOP)):
        power, high = dsp.frames(np.square(clip.signal), hop, hop).sum(axis=1), hysteresis(curve)
        for state in (high, ~high):
            lengths = np.diff(runs(state)).ravel() * hop / RATE
            widths = [lengths.mean(), np.ptp(lengths)] if len(lengths) else [0, 0]
            values += [len(lengths) / seconds, *widths, state.mean(), power[state].sum() / (power.sum() + 1e-20)]
    return np.array(values)
