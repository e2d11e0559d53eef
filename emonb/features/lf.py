"""The Liljencrants-Fant model of the glottal pulse, and the thesis's voice quality set (section 3.1.4)."""

import numpy as np

from emonb._runtime.jit import kernel
from emonb.core import Array
from emonb.features.analysis import Analysis
from emonb.features.dsp import dot

# A fit moves Ra / (1 - Te), Rk, Te, and a shift in samples. Times are fractions of the period.
_LOW, _HIGH = np.array([0.002, 0.1, 0.3, -4.0]), np.array([0.9, 0.6, 0.95, 4.0])
_LEAD = 0.8  # Share of a fitted cycle that lies before its closure.


@kernel
def shape(rd: float) -> tuple[float, float, float]:
    """Return (Ra, Rk, Rg) for Fant's single parameter Rd: 0.3 is tense, 1 modal, 2.7 breathy.

    >>> [round(value, 3) for value in shape(1.0)]
    [0.038, 0.342, 1.032]
    """
    ra, rk = (4.8 * rd - 1) / 100, (22.4 + 11.8 * rd) / 100
    return ra, rk, rk / (4 * (0.11 * rd / (0.5 + 1.2 * rk) - ra))


@kernel
def constants(ra: float, rk: float, rg: float) -> tuple[float, float]:
    """Return growth α and decay ε, per period, that make the pulse continuous and its net flow zero."""
    te, omega = (1 + rk) / (2 * rg), 2 * np.pi * rg
    tb, epsilon = 1 - te, 1 / ra
    for _ in range(30):
        tail = np.exp(-epsilon * tb)
        step = (epsilon * ra - 1 + tail) / (ra - tb * tail)
        epsilon -= step
        if abs(step) < 1e-9 * epsilon:
            break
    closing = 1 / epsilon - tb * np.exp(-epsilon * tb) / (epsilon * ra)
    sine, cosine = np.sin(omega * te), np.cos(omega * te)
    alpha, low, high = 3.0, -20.0, 200.0
    for _ in range(60):  # Newton's method, kept inside a shrinking bracket. Compiled code cannot call SciPy's.
        rise = omega * np.exp(-alpha * te) / sine
        area = alpha - omega * cosine / sine + rise + closing * (alpha**2 + omega**2)
        step = area / (1 - te * rise + 2 * closing * alpha)
        if abs(step) < 1e-9:
            break
        low, high = (alpha, high) if area < 0 else (low, alpha)
        alpha = alpha - step if low < alpha - step < high else (low + high) / 2
    return alpha, epsilon


@kernel
def pulses(count: int, period: float, closure: float, ra: float, rk: float, rg: float) -> Array:
    """Return ``(count,)`` samples of the periodic LF flow derivative, whose negative peak is 1 deep.

    ``period`` and the position of one ``closure`` are in samples and may be fractional.
    """
    alpha, epsilon = constants(ra, rk, rg)
    te, pole = (1 + rk) / (2 * rg), complex(alpha, 2 * np.pi * rg)
    turn, decay, floor = np.exp(pole / period), np.exp(-epsilon / period), np.exp(-epsilon * (1 - te))
    depth = np.exp(pole * te).imag
    out = np.empty(count)
    n, t = 0, (te - closure / period) % 1.0
    while n < count:  # Each phase is one exponential, so a multiplication steps it.
        wave = -np.exp(pole * t) / depth
        while n < count and t <= te:
            out[n] = wave.imag
            n, t, wave = n + 1, t + 1 / period, wave * turn
        tail = np.exp(-epsilon * (t - te))
        while n < count and t < 1:
            out[n] = (floor - tail) / (epsilon * ra)
            n, t, tail = n + 1, t + 1 / period, tail * decay
        t -= 1
    return out


@kernel
def _unpack(p: Array) -> tuple[float, float, float]:
    return p[0] * (1 - p[2]), p[1], (1 + p[1]) / (2 * p[2])


@kernel
def _misfit(y: Array, period: float, closure: float, p: Array) -> tuple[Array, float]:
    ra, rk, rg = _unpack(p)
    model = pulses(len(y), period, closure + p[3], ra, rk, rg)
    ee = max(dot(y, model) / dot(model, model), 0.0)
    for n in range(len(y)):
        model[n] = y[n] - ee * model[n]
    return model, ee


@kernel
def _solve(system: Array) -> Array:
    """Gauss-Jordan on a small positive definite system whose last column is the right-hand side."""
    size = len(system)
    for i in range(size):
        for j in range(size):
            factor = system[j, i] / system[i, i] if j != i else 0.0
            for k in range(size + 1):
                system[j, k] -= factor * system[i, k]
    return np.array([system[i, size] / system[i, i] for i in range(size)])


@kernel
def fit(y: Array, period: float, closure: float, steps: int) -> tuple[float, float, float, float, float]:
    """Fit one cycle ``(samples,)``; return EE, Rg, Rk, Ra and the share of its energy left unexplained.

    The best of a few Rd templates starts at most ``steps`` steps of bounded Levenberg-Marquardt.
    """
    p, error, ee = np.zeros(4), y, 0.0
    for rd in (0.4, 0.7, 1.1, 1.7, 2.5):
        ra, rk, rg = shape(rd)
        te = (1 + rk) / (2 * rg)
        trial = np.array([ra / (1 - te), rk, te, -0.25])
        new, gain = _misfit(y, period, closure, trial)
        if p[2] == 0 or dot(new, new) < dot(error, error):
            p, error, ee = trial, new, gain
    damping, slopes = 1e-2, np.empty((5, len(y)))
    for _ in range(steps):
        before = dot(error, error)
        for i in range(4):
            trial = p.copy()
            trial[i] += 1e-5
            new = _misfit(y, period, closure, trial)[0]
            for n in range(len(y)):
                slopes[i, n], slopes[4, n] = (error[n] - new[n]) / 1e-5, error[n]
        for _ in range(4):
            system = np.empty((4, 5))
            for i in range(4):
                for j in range(5):
                    system[i, j] = dot(slopes[i], slopes[j])
                system[i, i] = system[i, i] * (1 + damping) + 1e-20
            trial = np.minimum(np.maximum(p + _solve(system), _LOW), _HIGH)
            new, gain = _misfit(y, period, closure, trial)
            if dot(new, new) < before:
                p, error, ee, damping = trial, new, gain, max(damping / 5, 1e-5)
                break
            damping *= 8
        if dot(error, error) > 0.99 * before:
            break
    ra, rk, rg = _unpack(p)
    return ee, rg, rk, ra, dot(error, error) / (dot(y, y) + 1e-30)


@kernel
def cycle(source: Array, closure: int, period: float) -> tuple[int, int]:
    """Return the first sample of the cycle around a closure and its negative peak; -1 if it is cut off."""
    reach = int(0.1 * period)
    if closure - period < 0 or closure + 0.4 * period >= len(source):
        return -1, -1
    peak = closure - reach + int(np.argmin(source[closure - reach : closure + reach + 1]))
    return peak - int(_LEAD * period), peak


@kernel
def _fit_cycles(source: Array, closures: Array, periods: Array) -> Array:
    out = np.ones((len(closures), 5))
    due = 0
    for i in range(len(closures)):
        start, peak = cycle(source, closures[i], periods[i])
        if start >= 0 and closures[i] >= due:
            y = source[start : start + round(periods[i])].astype(np.float64)
            out[i] = fit(y - y.mean(), periods[i], float(peak - start), 20)
            due = closures[i] + 320
    return out


def voice_quality(clip: Analysis) -> Array:
    """Return EE, Rg, Rk and Ra ``(cycles, 4)`` for one glottal cycle in every 20 ms of voice.

    EE is relative to the clip's level. Fits that explain less than half of a cycle's energy are dropped. A clip
    with no usable cycle gets one row: a modal pulse of strength zero.
    """
    fits = _fit_cycles(clip.lf_source, clip.closures, clip.periods)
    good = fits[fits[:, 4] < 0.5, :4]
    return good if len(good) else np.array([[0.0, *shape(1.0)[::-1]]])
