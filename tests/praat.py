"""The columns of the set `phonetics`, as a phonetician would measure them in Praat, with the speech selected."""

import warnings

import numpy as np
import parselmouth
from parselmouth.praat import call


def sounding(sound):
    """The stretches within 25 dB of the loudest, between pauses of 0.15 s or more."""
    with warnings.catch_warnings(action="ignore"):  # That a sound has no pause at all.
        grid = call(sound, "To TextGrid (silences)", 100, 0, -25, 0.15, 0.05, "", "x")
    rows = [
        i for i in range(1, call(grid, "Get number of intervals", 1) + 1) if call(grid, "Get label of interval", 1, i)
    ]
    return np.array([[call(grid, f"Get {end} time of interval", 1, i) for end in ("start", "end")] for i in rows])


def nuclei(sound, pitch):
    """Count syllables as de Jong and Wempe (2009) do: voiced peaks of intensity, with dips of 2 dB between them."""
    from scipy.signal import find_peaks

    intensity = sound.to_intensity(50)
    level = intensity.values[0]
    peaks = find_peaks(level, height=np.quantile(level, 0.99) - 25, prominence=2)[0]
    return sum(np.isfinite(pitch.get_value_at_time(time)) for time in intensity.xs()[peaks])


def pitch_in_two_passes(sound):
    """Fit the range to the voice, which avoids most octave errors."""
    hertz = sound.to_pitch(0.01, 60, 750).selected_array["frequency"]
    low, high = np.percentile(hertz[hertz > 0], (25, 75)) if hertz.any() else (100, 300)
    return sound.to_pitch(0.01, max(0.7 * low, 55), min(2 * high, 800))


def measure(x):
    sound = parselmouth.Sound(x.astype(float), 16000)
    pitch, spans = pitch_in_two_passes(sound), sounding(sound)
    hertz = pitch.selected_array["frequency"]
    if (hertz > 0).sum() < 5:
        return {}
    semitones, times = 12 * np.log2(hertz[hertz > 0] / 100), pitch.xs()[hertz > 0]
    speech, pulses = sound.extract_part(spans[0, 0], spans[-1, 1]), call([sound, pitch], "To PointProcess (cc)")
    pauses, syllables = spans[1:, 0] - spans[:-1, 1], nuclei(sound, pitch)
    ltas = call(speech, "To Ltas", 100)
    trend = call(ltas, "Report spectral trend", 100, 5000, "Logarithmic", "Least squares")
    return {
        "f0_median": call(pitch, "Get quantile", 0, 0, 0.5, "semitones re 100 Hz"),
        "f0_range": np.ptp([call(pitch, "Get quantile", 0, 0, q, "semitones re 100 Hz") for q in (0.1, 0.9)]),
        "f0_slope": np.polyfit(times, semitones, 1)[0],
        "level": call(speech, "Get intensity (dB)") - 93.98,  # Praat takes full scale for one pascal.
        "duration": speech.duration,
        "speaking_rate": syllables / speech.duration,
        "articulation_rate": syllables / (speech.duration - pauses.sum()),
        "pauses": len(pauses),
        "pause_time": 100 * pauses.sum() / speech.duration,
        "voiced_time": len(times) / speech.duration,
        "tilt": float(trend.partition("Slope:")[2].split()[0]) * np.log10(2),
        "hnr": call(sound.to_harmonicity_cc(0.01, 75, 0.1, 1.0), "Get mean", 0, 0),
        "jitter": 100 * call(pulses, "Get jitter (local)", 0, 0, 0.0001, 0.02, 1.3),
        "shimmer": 100 * call([sound, pulses], "Get shimmer (local)", 0, 0, 0.0001, 0.02, 1.3, 1.6),
    }
