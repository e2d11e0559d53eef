"""The paper's voice quality set: glottal flow quotients, peak slope, creak measures and maxima dispersion."""

import functools

import numpy as np
from scipy import fft

from emonb._runtime.jit import kernel
from emonb.core import RATE, Array
from emonb.features import dsp, lf
from emonb.features.analysis import Analysis
from emonb.features.dsp import HOP, dot

FLOW_COLUMNS = ("OQ1", "OQ2", "OQa", "QOQ", "AQ", "NAQ", "ClQ", "SQ1", "SQ2", "H1-H2", "HRF")
COLUMNS = (*FLOW_COLUMNS, "peak slope", "glottal peak slope", "RPP", "H2-H1", "MDQ")


@kernel
def _harmonic_levels(derivative: Array) -> Array:
    """Return the flow's harmonic amplitudes up to half the sampling rate, by Goertzel's recursion on one period."""
    count = len(derivative) // 2
    twice_cosine, s1, s2 = np.empty(count), np.zeros(count), np.zeros(count)
    step = 2 * np.cos(2 * np.pi / len(derivative))
    previous, current = 2.0, step
    for k in range(count):
        twice_cosine[k] = current
        previous, current = current, step * current - previous
    for sample in derivative:
        for k in range(count):
            s1[k], s2[k] = sample + twice_cosine[k] * s1[k] - s2[k], s1[k]
    for k in range(count):
        s1[k] = np.sqrt(abs(s1[k] ** 2 + s2[k] ** 2 - twice_cosine[k] * s1[k] * s2[k])) / (k + 1) + 1e-12
    return s1


@kernel
def _openings(flow: Array, top: int, floor: float, height: float) -> tuple[int, int]:
    """Return the primary and the secondary opening of a cycle of flow."""
    n, opened = len(flow), top
    step = max(1, round(0.05 * n))
    while opened > 0 and flow[opened] > floor + 0.2 * height:
        opened -= 1
    while opened > 0:  # Back to a minimum, and past it only if a deeper one is near.
        falling = flow[opened - 1] < flow[opened] - 1e-4 * height
        if not falling and flow[max(opened - step, 0) : opened].min() > flow[opened] - 0.01 * height:
            break
        opened -= 1
    bend = np.empty(6 * step + 1)  # The second derivative of a Gaussian finds the knee of the opening phase.
    for i in range(len(bend)):
        u = 20 * (i - 3 * step) / n
        bend[i] = (2 * u * u - 1) * np.exp(-u * u)
    around, first = np.concatenate((flow, flow, flow)), min(opened + step, top - 1)
    curvature = np.empty(top - first)
    for i in range(first, top):
        curvature[i - first] = dot(around[n + i - 3 * step : n + i + 3 * step + 1], bend)
    return opened, first + int(np.argmax(curvature))


@kernel
def quotients(derivative: Array) -> Array:
    """Return ``FLOW_COLUMNS`` ``(11,)`` for one period of flow derivative, cut so that its closure comes late.

    The definitions are TKK Aparat's. AQ is in ms and the last two are in dB. NaN marks a cycle that is not one pulse,
    as when inverse filtering has failed.
    """
    n = len(derivative)
    slope, flow = np.empty(n), np.empty(n)
    mean, total = derivative.mean(), 0.0
    for i in range(n):
        slope[i] = derivative[i] - mean
        total += slope[i]
        flow[i] = total - slope[i] / 2
    peak = np.argmin(slope)
    top, floor = np.argmax(flow[: peak + 1]), flow.min()
    height, rise, fall = flow[top] - floor, slope[: top + 1].max(), -slope[peak]
    if top < 2 or top == peak or not (height > 0 and rise > 0 and fall > 0):
        return np.full(11, np.nan)
    closed = peak
    while closed < n - 1 and slope[closed] < -0.01 * fall:
        closed += 1
    closing, aq, oqa = closed - top, height / fall, height / n * (np.pi / (2 * rise) + 1 / fall)
    if aq > closing or oqa > 1:  # The flow's height is that of a drift: the pulse could not rise or fall so far.
        return np.full(11, np.nan)
    opened, knee = _openings(flow, top, floor, height)
    above = 0.0
    for i in range(n - 1):
        a, b = flow[i] - floor - height / 2, flow[i + 1] - floor - height / 2
        above += (max(a, 0.0) + max(b, 0.0)) / (abs(a) + abs(b) + 1e-30)
    levels, out = _harmonic_levels(slope), np.empty(11)
    out[:7] = ((closed - opened) / n, (closed - knee) / n, oqa, above / n, 1000 * aq / RATE, aq / n, closing / n)
    out[7:9] = (top - opened) / closing, (top - knee) / closing
    out[9:] = 20 * np.log10(levels[0] / levels[1]), 20 * np.log10(levels[1:].sum() / levels[0])
    return out


@kernel
def _all_quotients(source: Array, closures: Array, periods: Array) -> Array:
    out = np.full((len(closures), 11), np.nan)
    for i in range(len(closures)):
        start = lf.cycle(source, closures[i], periods[i])[0]
        if start >= 0:
            out[i] = quotients(source[start : start + round(periods[i])])
    return out


@functools.cache
def wavelet(octave: int) -> Array:
    """Return Kane and Gobl's wavelet ``(8 * 2**octave + 1,)``, centred on 8000 / 2**octave Hz and not normalised."""
    n = np.arange(-4 * 2**octave, 4 * 2**octave + 1) / 2**octave
    return (-np.cos(np.pi * n) * np.exp(-n * n / 2)).astype(np.float32)


def _band(x: Array, octave: int, hop: int) -> Array:
    return dsp.fir(dsp.pad(x, 4 * 2**octave, 4 * 2**octave + HOP), wavelet(octave), hop)


def peak_slope(x: Array) -> Array:
    """Return how log peak amplitude falls per octave across seven wavelet bands, ``(frames,)`` of 40 ms.

    ``x`` is ``(samples,)``. A breathier voice has a steeper, more negative slope.
    """
    count, peaks = 1 + len(x) // HOP, []
    for octave in range(6, -1, -1):
        hop = max(1, 2**octave // 8)  # Sixteen samples to a cycle miss its peak by 2% at most.
        blocks = np.abs(_band(x, octave, hop)[: count * HOP // hop]).reshape(count, -1).max(axis=1)
        peaks.append(dsp.frames(blocks, 4, 1)[:count].max(axis=1))
    return (np.arange(7) - 3) / 28 @ np.log10(np.array(peaks) + 1e-6)


@kernel
def _offsets(band: Array, hop: int, closures: Array, periods: Array) -> Array:
    out = np.empty(len(closures))
    for i in range(len(closures)):
        first = max(int(np.ceil((closures[i] - 0.2 * periods[i]) / hop)), 0)
        found = first + np.argmax(band[first : int((closures[i] + 0.2 * periods[i]) / hop) + 1])
        out[i] = abs(found * hop - closures[i]) / periods[i]
    return out


def maxima_dispersion(residual: Array, closures: Array, periods: Array) -> Array:
    """Return the MDQ ``(cycles,)``: how far, in periods, five wavelet bands' maxima lie from each closure."""
    hops = {octave: max(1, 2**octave // 16) for octave in range(2, 7)}
    return np.mean([_offsets(_band(residual, i, hop), hop, closures, periods) for i, hop in hops.items()], axis=0)


def _resonate(residual: Array, f0: float, radius: float) -> Array:
    return dsp.biquad(residual, 1.0, 0.0, 0.0, -2 * radius * np.cos(2 * np.pi * f0 / RATE), radius**2)


@kernel
def _prominences(x: Array, count: int, length: int) -> Array:
    out = np.zeros(count)
    for t in range(count):
        start = length + 2 * HOP * t - length // 2
        centre = start + np.argmax(np.abs(x[start : start + length]))
        rival = 0.0
        for step in range(length // 5, length // 2):
            rival = max(rival, x[centre - step] / x[centre], x[centre + step] / x[centre])
        out[t] = 1 - min(rival, 1.0) if x[centre] else 0.0
    return out


def peak_prominence(residual: Array, f0: float) -> Array:
    """Return the RPP ``(frames,)``, 0 to 1: high where a residual peak has no rival within a creak's long period.

    ``f0`` is the typical pitch in Hz. The source takes the speaker's; we take the clip's, as clips stand alone.
    """
    length, count = round(2 * RATE / (90 if f0 > 100 else 65 if f0 >= 85 else 55)), 1 + len(residual) // HOP
    raw = _prominences(dsp.pad(_resonate(residual, f0, 0.8), length, 2 * length), (count + 1) // 2, length)
    return np.repeat(np.sort(dsp.frames(raw, 5, 1)[: len(raw)], axis=1)[:, 2], 2)[:count]


def h2_h1(residual: Array, f0: float) -> Array:
    """Return the second harmonic's level over the first's, in dB ``(frames,)``, in the resonated residual."""
    size, window, lags = 200, np.hanning(200).astype(np.float32), np.arange(200)  # 50 ms at 4 kHz.

    def autocorrelation(radius: float, taper: Array) -> Array:
        frames = dsp.frames(dsp.decimate(_resonate(residual, f0, radius), 4), size, HOP // 4) * taper
        return fft.irfft(np.square(np.abs(fft.rfft(frames, 2 * size))).astype(np.complex64))[:, :size]

    broad = autocorrelation(0.8, window) / (size - lags).astype(np.float32)
    broad -= broad[:, :100].mean(axis=1, keepdims=True)
    past_zero = np.maximum.accumulate(broad < 0, axis=1) & (lags >= 7)
    local = RATE / 4 / (7 + np.where(past_zero, broad, -np.inf)[:, 7:].argmax(axis=1))
    spectrum, rows = np.abs(fft.rfft(autocorrelation(0.97, window**2), 512)) + 1e-12, np.arange(len(broad))
    first, second = (spectrum[rows, np.rint(h * local * 512 * 4 / RATE).astype(int)] for h in (1, 2))
    return dsp.smooth(20 * np.log10(second / first), 11)


def phonation(clip: Analysis) -> Array:
    """Return ``COLUMNS`` as ``(frames, 16)``. Measures of a glottal cycle are interpolated between cycles.

    Applying peak slope to the inverse-filtered source is our reading of the paper's "glottal" variant.
    """
    flow = _all_quotients(clip.source, clip.closures, clip.periods)
    good, times = np.isfinite(flow).all(axis=1), clip.closures / HOP
    dispersion = maxima_dispersion(clip.residual, clip.closures, clip.periods)
    per_frame = [peak_slope(clip.signal), peak_slope(clip.source)]
    per_frame += [peak_prominence(clip.residual, clip.median_f0), h2_h1(clip.residual, clip.median_f0)]
    return np.column_stack(
        [dsp.fill(times[good], flow[good], clip.count), *per_frame, dsp.fill(times, dispersion[:, None], clip.count)]
    )
