"""A name for every column of every set: the set, what is measured, and its unit, as in ``phonetics.jitter.percent``.

``ln`` is a natural logarithm, and ``rel`` a value on the levelled signal, which has no unit of its own. The names hold
only letters, digits, dots and underscores, so that R and other programs leave them as they are.
"""

from collections.abc import Callable, Iterable
from itertools import pairwise, product

import numpy as np

from emonb import features
from emonb.core import Array, EmonbError

Columns = list[tuple[str, str]]
"""What each column measures, and its unit."""

PITCH: Columns = [("f0_median", "st_re_100Hz"), ("f0_range", "st"), ("f0_slope", "st_per_s")]
PHONETICS: Columns = [
    *PITCH,
    *[("level", "dBFS"), ("duration", "s"), ("speaking_rate", "syll_per_s"), ("articulation_rate", "syll_per_s")],
    *[("pauses", "count"), ("pause_time", "percent"), ("voiced_time", "percent"), ("tilt", "dB_per_octave")],
    *[("hnr", "dB"), ("jitter", "percent"), ("shimmer", "percent")],
]
_NONE, _LOG_POWER, _LOG_RATIO = "unitless", "ln_power", "ln_ratio"
_RATES = [f"{low}_{high}Hz" for low, high in pairwise(("0p3", "1p5", 3, 5, 8, 13, 22, 50))]
_STATISTICS = ("mean", "sd", "max", "p25", "median", "p75")


def _all(names: str | Iterable[str], unit: str) -> Columns:
    return [(name, unit) for name in (names.split() if isinstance(names, str) else names)]


def _numbered(stem: str, first: int, last: int, unit: str) -> Columns:
    return _all((f"{stem}{number:0{len(str(last))}}" for number in range(first, last + 1)), unit)


def _cepstra(first: int, last: int, unit: str = _LOG_POWER) -> Columns:
    return _numbered("c", first, last, unit)


_TIMBRE = [
    *_all("h1_over_h2 h1_over_energy h1_over_h3", _LOG_RATIO),
    *_all((f"harmonic_peaks_{band}Hz" for band in ("50_500", "500_1000", "1000_1600")), _LOG_RATIO),
    *[("flux", _NONE), ("centroid", "ln_Hz"), ("spread", "ln_Hz2"), ("entropy", "nats")],
    *_all("below_over_above_1000Hz below_over_above_500Hz share_250_650Hz share_1000_4000Hz flatness", _LOG_RATIO),
    ("loudness", "rel"),
]
_MELODY = [("f0", "ln_Hz"), ("clarity", _LOG_RATIO), ("f0_over_median", _LOG_RATIO), ("energy", _LOG_POWER)]
_MELODY += [("voicing", _NONE), ("f0_speed", _LOG_RATIO), ("f0_acceleration", _LOG_RATIO)]


def _summaries(tracks: Columns) -> Columns:
    out = Columns()
    for track, unit in tracks:
        for part in ("all", "voiced", "unvoiced", "change_30ms"):
            out += [
                (f"{track}_{part}_mean", unit),
                (f"{track}_{part}_sd", f"ln_{unit}"),
                (f"{track}_{part}_skew", _NONE),
            ]
            out += _all((f"{track}_{part}_{quantile}" for quantile in ("p03", "p15", "median", "p85", "p97")), unit)
        out += _all((f"{track}_modulation_{rate}" for rate in _RATES), _LOG_POWER)
        out += _numbered(f"{track}_course_cos", 1, 5, unit)
    return out


def _mel_bands() -> Columns:
    centres = 700 * ((1 + 7600 / 700) ** (np.arange(1, 27) / 27) - 1)
    return _all((f"band_{centre:.0f}Hz" for centre in centres), _LOG_POWER)


def _texture() -> Columns:
    places = product(("formants", "harmonics"), ("rising", "falling"), ("low", "middle", "high"), range(5), _RATES)
    return _all(("{}_{}_{}_density{}_{}".format(*place) for place in places), _LOG_POWER)


def _coupling() -> Columns:
    tracks = [name for name, _ in (*_cepstra(0, 11), *_MELODY[:2], *_TIMBRE[:2], _TIMBRE[6])]
    tracks += [f"{name}_slope" for name in tracks]
    pairs = [f"{a}_with_{b}" for i, a in enumerate(tracks) for b in tracks[: i + 1]]
    return _all((f"{pair}_{part}" for part in ("all", "voiced") for pair in pairs), "ln_correlation")


def _periodicity() -> Columns:
    measures = [("rate", "per_s"), ("mean_length", "s"), ("length_range", "s"), ("time", "share"), ("energy", "share")]
    parts = product(("periodic", "aperiodic", "loud", "soft"), measures)
    return [("syllable_rate", "per_s"), *((f"{part}_{measure}", unit) for part, (measure, unit) in parts)]


def _phonation() -> Columns:
    flow = [
        *_all("OQ1 OQ2 OQa QOQ", "ratio"),
        ("AQ", "ms"),
        *_all("NAQ ClQ SQ1 SQ2", "ratio"),
        *_all("H1_H2 HRF", "dB"),
    ]
    slopes = _all("peak_slope glottal_peak_slope", "log10_per_octave")
    return [*flow, *slopes, ("RPP", "ratio"), ("residual_H2_H1", "dB"), ("MDQ", "periods")]


def _avec() -> Columns:
    energy = [("loudness", "rel"), ("zero_crossings", "per_sample"), *_all("power_250_650Hz power_1000_4000Hz", "rel")]
    shape = [("flux", "rel"), ("entropy", "bits"), ("variance", "Hz2"), *_all("skewness kurtosis", _NONE)]
    voice = [("f0", "Hz"), ("voicing", _NONE), *_all("jitter delta_jitter shimmer", "ratio"), ("hnr", "dB")]
    return [*energy, *_all((f"roll_off_{share}" for share in (25, 50, 75, 90)), "Hz"), *shape, *voice]


def _teo() -> Columns:
    wide = _all((f"envelope_area_{low}_{low + 1}kHz" for low in range(4)), "ratio")
    return [("fm_variance", "ln_Hz2"), *wide, *_numbered("envelope_area_critical_band", 1, 16, "ratio")]


def _ltms_a() -> Columns:
    streams = product((("static", _LOG_POWER), ("dynamic", "rel")), range(1, 22))
    return [each for (kind, unit), band in streams for each in _numbered(f"{kind}_band{band:02}_cos", 0, 13, unit)]


def _ltms_b() -> Columns:
    out = _all((f"mean_{rate}Hz" for rate in (4, 8, 16, 32, 64)), "share")
    for name, unit in (("flatness", "ratio"), ("centroid", "band_number")):
        out += _all((f"{name}_{rate}Hz" for rate in (4, 16, 64)), unit)
    for name, unit in (("rate_centroid", "band_number"), ("rate_slope", "share_per_octave"), ("rate_error", "share")):
        out += _numbered(f"{name}_group", 1, 4, unit)
    return out + [each for rate in (4, 16, 64) for each in _numbered(f"lpc_{rate}Hz_c", 0, 5, _LOG_POWER)]


_COLUMNS: dict[str, Callable[[], Columns]] = {
    "phonetics": lambda: PHONETICS,
    "spectrum": lambda: _summaries(_mel_bands()),
    "cepstrum": lambda: _summaries(_cepstra(1, 14)),
    "timbre": lambda: _summaries(_TIMBRE),
    "melody": lambda: _summaries(_MELODY),
    "texture": _texture,
    "coupling": _coupling,
    "trajectory": lambda: [(f"{name}_centred", unit) for name, unit in (*_cepstra(0, 12), *_MELODY[:2])],
    "mfcc": lambda: _cepstra(1, 20),
    "delta_mfcc": lambda: _cepstra(1, 20, "ln_power_per_10ms"),
    "mfcc12": lambda: _cepstra(1, 12),
    "modulation_spectrum": lambda: _numbered("mel_band", 1, 8, "share"),
    "plp": lambda: [(f"{name}_{summary}", unit) for summary in ("mean", "sd") for name, unit in _cepstra(0, 12)],
    "phase": lambda: _numbered("group_delay_c", 1, 12, "rel"),
    "fingerprint": lambda: [("duration", "s"), *_numbered("sketch", 1, 256, _NONE)],
    "f0": lambda: _all(_STATISTICS, "Hz"),
    "energy": lambda: _all(_STATISTICS, "dB_re_peak"),
    "periodicity": _periodicity,
    "voice_quality": lambda: [("EE", "rel"), *_all("Rg Rk Ra", "ratio")],
    "phonation": _phonation,
    "avec": _avec,
    "teo": _teo,
    "ltms_a": _ltms_a,
    "ltms_b": _ltms_b,
}


def _of_encoder(model: str, width: int) -> Columns:
    from emonb.features import pretrained

    used = pretrained.middle_layers(model)
    return [
        each for layer in used for each in _numbered(f"layer{layer + 1:02}_mean_unit", 1, width // len(used), _NONE)
    ]


def columns(name: str, width: int, summary: str = "") -> list[str]:
    """Name the columns of a feature set.

    Parameters
    ----------
    name : str
    width : int
        How many it has, as ``views.width(name)`` says.
    summary : str, optional
        What has been taken over the frames of a sequence, such as ``mean``.

    Returns
    -------
    list of str

    Examples
    --------
    >>> columns("f0", 6)[:2]
    ['f0.mean.Hz', 'f0.sd.Hz']
    """
    known, base = features.lookup(name), features.family(name)
    if not features.is_built_in(name):
        own = _all(known.columns or map(str, range(width)), "")
        if len(own) != width:
            raise EmonbError(
                f"The feature set {name!r} has {width} columns, and {len(own)} names. Register one for each."
            )
    else:
        own = _of_encoder(known.settings[0], width) if base == "encoder" else _COLUMNS[base]()
    title = base if base == "encoder" else name.replace(":", "_")
    return [".".join(filter(None, (title, what + f"_{summary}" * bool(summary), unit))) for what, unit in own]


def blanked(name: str, values: Array) -> Array:
    """Return the vectors ``values`` of the set ``name`` with NaN where a zero only says that nothing was voiced."""
    if name == "f0":
        return np.where(values[:, :1] > 0, values, np.float32("nan"))
    if name != "phonetics":
        return values
    names, out = [what for what, _ in PHONETICS], values.copy()
    out[values[:, names.index("voiced_time")] == 0, : len(PITCH)] = np.nan
    out[values[:, names.index("shimmer")] == 0, names.index("jitter") :] = np.nan
    return out


def as_table(name: str, values: Array | list[Array]) -> tuple[list[str], Array]:
    """Return the columns' names and a row for each clip. Of sequences, that is each column's mean and deviation."""
    width = values[0].shape[-1]
    if not isinstance(values, list):
        return columns(name, width), blanked(name, values)
    table = np.array([np.concatenate([frames.mean(axis=0), frames.std(axis=0)]) for frames in values])
    return columns(name, width, "mean") + columns(name, width, "sd"), table
