"""A small synthetic corpus: LF pulses through formant filters, with known pitch, pulse shape and syllable count."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from emonb._runtime import cache
from emonb._runtime.files import replacing
from emonb.core import RATE, Array
from emonb.corpora.public import Rows, describe

CREDIT = "Synthetic speech made by emonb. Its scores say nothing about real voices."

VOWELS = ((730, 1090, 2440), (530, 1840, 2480), (570, 840, 2410), (440, 1020, 2240), (660, 1720, 2410))
"""The first three formants of five vowels, in Hz."""
# Gender, f0 in Hz, and a factor on the formants.
_SPEAKERS = [("male", 105, 0.96), ("female", 185, 1.12), ("male", 120, 1.0), ("female", 205, 1.16)]
_SPEAKERS += [("male", 135, 1.03), ("female", 170, 1.09)]
# Pitch and its swing in octaves, Rd, syllables per second, and breath noise.
_EMOTIONS = {
    "anger": (0.45, 0.22, 0.6, 5.2, 0.02),
    "boredom": (-0.1, 0.1, 1.3, 3.7, 0.02),
    "fear": (0.55, 0.08, 1.3, 5.8, 0.05),
    "happiness": (0.45, 0.3, 0.9, 4.8, 0.025),
    "neutral": (0.0, 0.12, 1.05, 4.6, 0.02),
    "sadness": (-0.12, 0.06, 1.8, 3.4, 0.045),
}
_TAKES = 6


def vowel(
    samples: int, f0: float, rd: float, formants: Sequence[float] = VOWELS[0], breath: Array | float = 0
) -> Array:
    """Return a steady vowel ``(samples,)`` at ``f0`` Hz whose pulse has the shape ``rd``; closures start at sample 0.

    ``breath`` is noise ``(samples,)`` to add to the source, whose own peak is 1.
    """
    from emonb.features import dsp, lf

    x = (lf.pulses(samples, RATE / f0, 0.0, *lf.shape(rd)) + breath).astype(np.float32)
    for centre, width in zip((*formants, 3400, 4500), (80, 90, 120, 170, 250)):
        x = dsp.resonate(x, centre, width)
    return x


def _speak(seed: int, voice: Array, syllables: int, tract: float) -> Array:
    f0, swing, rd, rate, breath = voice
    random = np.random.default_rng([1, seed])
    pieces = [np.zeros(1200)]
    for step in random.permutation(np.linspace(-1, 1, syllables)):
        length = round(RATE / rate * random.uniform(0.85, 1.15))
        voiced = int(0.7 * length)
        formants = np.multiply(VOWELS[random.integers(len(VOWELS))], tract * random.uniform(0.97, 1.03, 3))
        x = vowel(voiced, f0 * 2 ** (swing * step), rd, list(formants), breath * random.normal(size=voiced))
        pieces.append(0.02 * np.diff(random.normal(size=length - voiced + 1)) * np.hanning(length - voiced))
        pieces.append(x / x.std() * np.hanning(voiced) ** 0.4 * 2 ** (2 * swing * step))
    x = np.concatenate([*pieces, np.zeros(1200)])
    return 0.8 * x / np.abs(x).max() + 2e-4 * random.normal(size=len(x))


def synthesise() -> tuple[Path, Rows]:
    """Write any clip that the cache lacks; return the folder, and rows with the true f0, rd and syllables."""
    code = cache.code_digest("corpora/demo.py", "features/lf.py", "features/dsp.py")
    folder = cache.folder() / "corpora" / f"emonb-demo-{code[:8]}"
    random, rows = np.random.default_rng(0), Rows()
    for speaker, (gender, base, tract) in enumerate(_SPEAKERS, 1):
        habit = random.normal(size=5) * (0, 0.1, 0.1, 0.04, 0.2)
        for emotion, (rise, *manner) in _EMOTIONS.items():
            for take in range(_TAKES):
                drift = habit + random.normal(size=5) * (0.09, 0.3, 0.2, 0.1, 0.35)
                voice, syllables = (np.array([base * 2**rise, *manner]) * np.exp(drift), int(random.integers(4, 8)))
                voice[2] = voice[2].clip(0.35, 2.6)
                file = Path(f"s{speaker}_{take}_{emotion}.wav")
                if not (folder / file).exists():
                    _write(folder / file, _speak(len(rows), voice, syllables, tract))
                truth = {"f0": f"{voice[0]:.1f}", "rd": f"{voice[2]:.2f}", "syllables": str(syllables)}
                rows.append(describe(file, emotion, f"s{speaker}", gender) | truth)
    return folder, sorted(rows, key=lambda row: row["file"])


def _write(path: Path, signal: Array) -> None:
    from emonb.audio import wav_bytes

    with replacing(path, remedy=cache.REMEDY) as draft:
        draft.write_bytes(wav_bytes(signal))
