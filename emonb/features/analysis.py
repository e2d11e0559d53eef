"""What the feature sets share, computed once per clip and only on demand."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy import fft

from emonb.core import RATE, Array
from emonb.features import dsp, glottal, pitch


def shared[T](compute: Callable[[Analysis], T]) -> Callable[[Analysis], T]:
    """Make a function of a clip compute its result once per clip, however many feature sets ask for it."""

    @functools.wraps(compute)
    def remembered(clip: Analysis) -> T:
        if compute not in clip.memory:
            clip.memory[compute] = compute(clip)
        return clip.memory[compute]

    return remembered


class Analysis:
    """One clip, and the measurements that feature sets are built from. Frames last 25 ms, every 10 ms.

    Parameters
    ----------
    signal : ndarray of shape (samples,)
        At 16 kHz, as :func:`emonb.speech.prepare` gives it.
    before, after : ndarray of shape (samples,), optional
        The recording on either side of a segment, for features whose frames are longer than a word.
    whole : callable, optional
        Returns the clip with its background left in, for :attr:`whole`.
    gain : callable, optional
        Returns :attr:`gain`, which may take a pass through the whole recording. By default that is one.
    recorded : ndarray of shape (samples,), optional
        The speech from its first sound to its last, at its own level and with all its pauses. By default ``signal``.
    lpc_dtype : dtype
        The precision of linear prediction. Models of format 4 or earlier were trained with float32.
    """

    def __init__(
        self,
        signal: Array,
        before: Array | None = None,
        after: Array | None = None,
        whole: Callable[[], Array] | None = None,
        gain: Callable[[], float] | None = None,
        recorded: Array | None = None,
        lpc_dtype: DTypeLike = np.float64,
    ) -> None:
        self.signal = np.array(signal, dtype=np.float32)
        self.before = np.zeros(0) if before is None else before
        self.after = np.zeros(0) if after is None else after
        self.recorded = self.signal if recorded is None else recorded
        self.lpc_dtype = lpc_dtype
        self.count = 1 + len(signal) // dsp.HOP
        self.memory: dict[object, Any] = {}
        self._whole, self._gain = whole, gain

    @property
    def whole(self) -> Array:
        """The clip ``(samples,)`` with its background left in, as :func:`emonb.audio.prepare` gives it."""
        return self._whole() if self._whole else self.signal

    @property
    @shared
    def gain(self) -> float:
        """The factor that takes ``signal`` back to its level in its recording, whose peak counts as one."""
        return self._gain() if self._gain else 1.0

    def surrounded(self, margin: int) -> Array:
        """Return the signal with ``margin`` more samples each side: the recording's own, then their mirror image."""
        before, after = self.before[-margin:], self.after[:margin]
        joined = np.concatenate([before, self.signal, after], dtype=np.float32)
        return np.pad(joined, (margin - len(before), margin - len(after)), mode="reflect")

    @property
    @shared
    def power(self) -> Array:
        """Power spectrogram ``(frames, 257)`` under a Hamming window."""
        windowed = np.zeros((self.count, dsp.FFT_SIZE), np.float32)
        np.multiply(dsp.frames(self.signal), dsp.hamming(dsp.WINDOW), out=windowed[:, : dsp.WINDOW])
        return np.square(np.abs(fft.rfft(windowed)))

    @property
    @shared
    def _pitch(self) -> tuple[Array, Array]:
        return pitch.track(self.signal)

    @property
    def f0(self) -> Array:
        """Fundamental frequency ``(frames,)`` in Hz; zero where unvoiced."""
        return self._pitch[0]

    @property
    def voicing(self) -> Array:
        """Strength of periodicity ``(frames,)``, 0 to 1."""
        return self._pitch[1]

    @property
    @shared
    def median_f0(self) -> float:
        """Median fundamental frequency in Hz; 150 if nothing is voiced."""
        return float(np.median(self.f0[self.f0 > 0])) if self.f0.any() else 150.0

    @property
    @shared
    def f0_contour(self) -> Array:
        """Fundamental frequency ``(frames,)`` in Hz, interpolated across unvoiced frames."""
        voiced = np.flatnonzero(self.f0)
        if not len(voiced):
            return np.full(self.count, self.median_f0)
        return np.interp(np.arange(self.count), voiced, self.f0[voiced])

    @property
    @shared
    def _upright(self) -> tuple[Array, Array]:
        residual = glottal.residual(self.signal, self.signal, self.lpc_dtype)
        sign = glottal.polarity(self.signal, residual, self.lpc_dtype)
        return sign * self.signal, sign * residual

    @property
    def residual(self) -> Array:
        """Linear prediction residual ``(samples,)``, with its peaks pointing up."""
        return self._upright[1]

    @property
    @shared
    def closures(self) -> Array:
        """Glottal closure instants ``(cycles,)``, as sample numbers."""
        return glottal.closures(self._upright[0], self.residual, self.f0, self.median_f0)

    @property
    @shared
    def periods(self) -> Array:
        """Pitch period in samples ``(cycles,)`` at each closure."""
        return RATE / self.f0[np.minimum((self.closures + dsp.HOP // 2) // dsp.HOP, self.count - 1)]

    @property
    @shared
    def source(self) -> Array:
        """Derivative of the glottal flow ``(samples,)``, by inverse filtering."""
        return glottal.flow_derivative(self._upright[0], lpc_dtype=self.lpc_dtype)

    @property
    @shared
    def lf_source(self) -> Array:
        """The same with its return phase kept, for fitting the LF model to."""
        return glottal.flow_derivative(self._upright[0], poles=2, lpc_dtype=self.lpc_dtype)
