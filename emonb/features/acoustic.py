"""Our own sets, for the ``acoustic`` system: many frame-level tracks, each summarised in many ways.

Tracks are laid out ``(tracks, frames)``, so that sorting and summing run along memory.
"""

import functools

import numpy as np
from scipy import fft

from emonb._runtime.jit import kernel
from emonb.core import Array
from emonb.features import dsp
from emonb.features.analysis import Analysis, shared
from emonb.features.spectral import FLOOR, mel_filters

_BANDS = 26
_TOP = 7600  # Hz. Resamplers and codecs differ in what they leave above it.
_QUANTILES = np.array([0.03, 0.15, 0.5, 0.85, 0.97])
_RATES = (0.3, 1.5, 3, 5, 8, 13, 22, 50)  # Edges of the modulation bands, in Hz.
_NARROW_BIN = 4000 / 256  # Hz.


@shared
def _mel(clip: Analysis) -> Array:
    return np.log(mel_filters(_BANDS, _TOP).T @ clip.power.T + 10 * FLOOR)


@shared
def _cepstra(clip: Analysis) -> Array:
    return dsp.dct_basis(_BANDS, 15).T @ _mel(clip)


@shared
def _narrowband(clip: Analysis) -> Array:
    """Log power (frames, 129) up to 2 kHz, under a 50 ms window that resolves the harmonics."""
    windowed = dsp.frames(dsp.decimate(clip.signal, 4), 200, dsp.HOP // 4) * dsp.hamming(200)
    return np.log(np.square(np.abs(fft.rfft(windowed, 256))) + 1e-6)


@kernel
def _harmonics(level: Array, f0: Array) -> Array:
    """Return the first three harmonics' levels, and their height above the gaps in three bands: (6, frames)."""
    out = np.zeros((6, len(level)), np.float32)
    for t in range(len(level)):
        step, row = f0[t] / _NARROW_BIN, level[t]
        for h in range(3):
            k = min(round(step * (h + 1)), 127)
            out[h, t] = max(row[k - 1], row[k], row[k + 1])
        for band, (low, high) in enumerate(((3, 32), (32, 64), (64, 104))):
            first = max(round(low / step), 1)
            last = max(int(high / step), first)
            for h in range(first, last + 1):
                gaps = row[min(round((h - 0.5) * step), 128)] + row[min(round((h + 0.5) * step), 128)]
                out[3 + band, t] += (row[min(round(h * step), 128)] - gaps / 2) / (last - first + 1)
    return out


@functools.cache
def _band_sums() -> Array:
    edges = np.array([(0, _TOP), (50, 1000), (1000, 5000), (0, 500), (500, 1500), (250, 650), (1000, 4000)])
    inside = (edges[:, :1] <= dsp.FREQUENCIES) & (edges[:, 1:] > dsp.FREQUENCIES)
    return np.vstack([inside, inside[0] * dsp.FREQUENCIES, inside[0] * dsp.FREQUENCIES**2], dtype=np.float32)


@shared
def _timbre(clip: Analysis) -> Array:
    sums, mel = _band_sums() @ clip.power.T + 10 * FLOOR, _mel(clip)
    energy, low, high, bass, middle, first, upper = np.log(sums[:7])
    centroid = sums[7] / sums[0]
    spread = np.maximum(sums[8] / sums[0] - centroid**2, 0)
    amplitude = np.exp((mel - energy) / 2)
    flux = np.sqrt(np.square(np.diff(amplitude, prepend=amplitude[:, :1])).sum(axis=0))
    entropy = -(amplitude**2 * (mel - energy)).sum(axis=0)
    harmonics = _harmonics(_narrowband(clip), clip.f0_contour)
    balance = [low - high, bass - middle, first - energy, upper - energy, mel.mean(axis=0) - energy]
    source = [harmonics[0] - harmonics[1], harmonics[0] - energy, harmonics[0] - harmonics[2], *harmonics[3:]]
    shape = [flux, np.log(centroid + 50), np.log(spread + 2500), entropy]
    return np.array([*source, *shape, *balance, np.exp(mel / 3).mean(axis=0), energy], np.float32)


@shared
def _melody(clip: Analysis) -> Array:
    pitch = np.log(clip.f0_contour)
    slope = np.gradient(pitch)
    movement = np.log(np.abs([slope, np.gradient(slope)]) + 1e-3)
    clarity = -np.log(1.005 - clip.voicing)
    relative = pitch - np.log(clip.median_f0)
    return np.array([pitch, clarity, relative, _timbre(clip)[-1], clip.voicing, *movement], np.float32)


@kernel
def _describe(ordered: Array) -> Array:
    """Return mean, log deviation, squashed skew and five quantiles, (tracks, 8), of sorted tracks."""
    n = ordered.shape[1]
    out = np.empty((len(ordered), 3 + len(_QUANTILES)), np.float32)
    for i in range(len(ordered)):
        x = ordered[i]
        mean = second = third = np.float32(0)
        for t in range(n):
            mean += x[t]
        mean /= np.float32(n)
        for t in range(n):
            gap = x[t] - mean
            second += gap * gap
            third += gap * gap * gap
        deviation = np.sqrt(second / n) + 1e-3
        out[i, 0], out[i, 1], out[i, 2] = mean, np.log(deviation), np.tanh(third / n / deviation**3 / 2)
        for q in range(len(_QUANTILES)):
            at = _QUANTILES[q] * (n - 1)
            out[i, 3 + q] = x[int(at)] + (at - int(at)) * (x[min(int(at) + 1, n - 1)] - x[int(at)])
    return out


@functools.cache
def _rate_bands(size: int) -> Array:
    """Return which of the modulation bands each bin of a real transform falls in, (bins, 7)."""
    return (np.digitize(fft.rfftfreq(size, 0.01), _RATES, right=True)[:, None] == np.arange(1, 8)).astype("f4")


def _transform_size(frames: int) -> int:
    return 128 * (1 + frames // 128)


@shared
def _summaries(clip: Analysis) -> list[Array]:
    """Summarise all tracks in one go, 44 numbers each, and split the result by family."""
    families = [_mel(clip), _cepstra(clip)[1:], _timbre(clip)[:-1], _melody(clip)]
    tracks, voiced = np.concatenate(families), clip.f0 > 0
    parts = [np.compress(mask, tracks, axis=1) if mask.sum() > 2 else tracks for mask in (voiced, ~voiced)]
    slopes = tracks[:, 3:] - tracks[:, :-3]
    columns = [_describe(np.sort(part)) for part in (tracks, *parts, slopes)]
    centred, size = tracks - columns[0][:, :1], _transform_size(clip.count)
    rhythm = np.square(np.abs(fft.rfft(centred, size))) @ _rate_bands(size) / (size * clip.count)
    arcs = np.cos(np.pi * np.outer((np.arange(clip.count) + 0.5) / clip.count, range(1, 6)), dtype=np.float32)
    table = np.concatenate([*columns, np.log(rhythm + 1e-5), centred @ arcs / clip.count], axis=1)
    return [part.ravel() for part in np.split(table, np.cumsum([len(family) for family in families[:-1]]))]


def spectrum(clip: Analysis) -> Array:
    """Summarise 26 log mel bands, ``(26 * 44,)``.

    A track's summary is the mean, deviation, skew and five quantiles of all frames, the voiced, the unvoiced and
    the slopes; its modulation energy in seven bands; and five cosine terms of its course through the clip.
    """
    return _summaries(clip)[0]


def cepstrum(clip: Analysis) -> Array:
    """Summarise MFCCs 1 to 14 as :func:`spectrum` does, ``(14 * 44,)``."""
    return _summaries(clip)[1]


def timbre(clip: Analysis) -> Array:
    """Summarise harmonic levels and clarity, spectral shape and loudness as :func:`spectrum` does, ``(16 * 44,)``."""
    return _summaries(clip)[2]


def melody(clip: Analysis) -> Array:
    """Summarise pitch, its movement, energy and voicing as :func:`spectrum` does, ``(7 * 44,)``."""
    return _summaries(clip)[3]


@functools.cache
def _ripples(width: int) -> tuple[Array, Array]:
    """Return tapered complex ripples across ``width`` bands, (12, width), and how they pool, (5, 12)."""
    cycles = np.array([0, 0.5, 1, 1.5, 2, 2.75, 3.5, 4.25, 5, 6, 7, 8]) * (1 if width < 20 else 1.8)
    waves = np.exp(2j * np.pi * np.outer(cycles, np.arange(width)) / width) * np.hanning(width + 2)[1:-1]
    return waves.astype(np.complex64), (np.array([0, 1, 1, 2, 2, 3, 3, 3, 4, 4, 4, 4]) == np.c_[:5]).astype("f4")


def texture(clip: Analysis) -> Array:
    """Return the log energy of rising and falling ripples in the spectrogram, by rate and density, ``(420,)``.

    Three stretches of the mel spectrogram show how formants move, and three of the narrowband one how harmonics do.
    """
    size, out = _transform_size(clip.count), []
    for picture, width in ((_mel(clip), 16), (_narrowband(clip).T[2:114], 56)):
        picture = picture - picture.mean(axis=1, keepdims=True)
        waves, pooling = _ripples(width)
        starts = np.linspace(0, len(picture) - width, 3).astype(int)
        ripples = np.array([waves @ picture[start : start + width] for start in starts])
        power = pooling @ np.square(np.abs(fft.fft(ripples, size))) / (size * clip.count)
        out += [power[..., 1 : size // 2 + 1], power[..., : size // 2 - 1 : -1]]
    return np.log(np.array(out) @ _rate_bands(size)[1:] + 1e-4).ravel()


def coupling(clip: Analysis) -> Array:
    """Return how 17 tracks and their slopes move together, in all frames and in the voiced, ``(1190,)``.

    Each half is the upper triangle of the matrix logarithm of their correlations.
    """
    tracks = np.concatenate([_cepstra(clip)[:12], _melody(clip)[:2], _timbre(clip)[[0, 1, 6]]])
    tracks = np.concatenate([tracks[:, 2:-2], tracks[:, 4:] - tracks[:, :-4]])
    voiced, out = clip.f0[2:-2] > 0, []
    for part in (tracks, tracks[:, voiced] if voiced.sum() > 2 else tracks):
        part = part - part.mean(axis=1, keepdims=True)
        part /= np.sqrt(np.square(part).sum(axis=1, keepdims=True)) + 1e-3
        values, vectors = np.linalg.eigh(part @ part.T)
        out.append(((vectors * np.log(values + 0.05)) @ vectors.T)[np.tri(len(part), dtype=bool)])
    return np.concatenate(out)


def trajectory(clip: Analysis) -> Array:
    """Return MFCCs 0 to 12, log f0 and clarity, less their means over the clip, ``(frames, 15)``."""
    tracks = np.concatenate([_cepstra(clip)[:13], _melody(clip)[:2]])
    return (tracks - tracks.mean(axis=1, keepdims=True)).T
