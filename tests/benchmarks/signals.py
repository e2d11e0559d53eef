"""Measure how well speech is found and cut, and how our features agree with other tools', and update the pages.

The sounds without speech are those of Debian's tuxpaint-stamps-default, supertux-data and asterisk-moh-opsound-wav,
under /usr/share or else EMONB_SOUNDS.
"""

import functools
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import opensmile
import pandas as pd
import parselmouth
import record
import soundfile
from record import TITLES, publish, table
from scipy.signal import lfilter
from studies import load, study

import emonb
from emonb import audio, extraction, speech
from emonb.features import avec, naming, phonetics, prosody
from emonb.features.analysis import Analysis
from emonb.measuring import Hearing

sys.path.append(str(Path(__file__).parent.parent))  # For what the tests have too.

SOUNDS = [f"tuxpaint/stamps/{kind}/**/*.ogg" for kind in ("animals", "hobbies", "household", "vehicles")]
SOUNDS += [f"games/supertux2/{files}" for files in ("music/*/*.ogg", "sounds/*.ogg", "sounds/*.wav")]
SOUNDS += ["asterisk/moh/*.wav"]


@functools.cache
def other_sounds():
    """The first five seconds of each. A stamp's description is spoken, and so is left out."""
    root = Path(os.environ.get("EMONB_SOUNDS", "/usr/share"))
    found = [sorted(path for path in root.glob(pattern) if "_desc" not in path.name) for pattern in SOUNDS]
    if not all(found):
        sys.exit(__doc__)
    return [audio.read(path, 0, 5) for paths in found for path in paths]


def taken_for_speech(clips):
    """How many, and of how many that are neither silent nor too short."""
    found = extraction.outcomes(clips, ["fingerprint"], Hearing())
    speaking = sum(not isinstance(each, str) for each in found)
    return speaking, speaking + found.count(audio.NO_SPEECH)


def run_sounds():
    found, judged = taken_for_speech([clip for name in TITLES for clip in load(name).clips])
    publish("speech found", f"speech is found in {found:,} of the {judged:,} clips that are not silent.")
    found, judged = taken_for_speech(emonb.load(other_sounds(), rate=16000).clips)
    publish("other sounds", f"It is also found in {found / judged:.0%} of {judged} other sounds")


def interview(clips, sounds, below, random):
    """Join the clips at uneven levels, with pauses and other sounds, over a noise. Return it and the speech's times."""
    pieces, times = [], []
    for x in (audio.read(clip.path) for clip in clips):
        spoken = np.flatnonzero(speech.find(x))
        pieces.append(np.zeros(round(16000 * random.uniform(0.5, 2))))
        if random.random() < 0.12:
            sound = sounds[random.integers(len(sounds))]
            pieces += [0.03 * sound / (sound.std() + 1e-9), np.zeros(12000)]
        times.append((sum(map(len, pieces)) + spoken[[0, -1]]) / 16000)
        pieces.append(0.05 * x / x[spoken].std() * 10 ** (random.uniform(-5, 5) / 20))
    x = np.concatenate([*pieces, np.zeros(9000)])
    noise = lfilter([1], [1, -0.9], random.normal(size=len(x)))
    return x + 0.05 * 10 ** (-below / 20) * noise / noise.std(), np.array(times)


def cutting_f1(corpus, below, random):
    """A hit is a segment that touches one utterance and holds 70% of it, where no other segment touches it."""
    clips = study(corpus).corpus.clips
    x, true = interview([clips[i] for i in random.permutation(len(clips))[:100]], other_sounds(), below, random)
    with tempfile.TemporaryDirectory() as place:
        soundfile.write(Path(place, "interview.wav"), x, 16000, "FLOAT")
        found = np.array([(clip.start, clip.end) for clip in emonb.segment(place).clips])
    shared = np.minimum(found[:, 1:], true[:, 1]) - np.maximum(found[:, :1], true[:, 0])
    touches = shared > 0.1
    alone = (touches.sum(axis=0) == 1) & (touches.sum(axis=1, keepdims=True) == 1)
    return 2 * np.sum(alone & (shared > 0.7 * np.diff(true).T)) / (len(found) + len(true))


def run_segments():
    random = np.random.default_rng(1)
    rows = [[f"{below} dB", *(cutting_f1(corpus, below, random) for corpus in TITLES)] for below in (35, 20)]
    table("segments", ["Noise below the speech", *TITLES.values()], rows)


def run_agreement():
    names = ["audspec_lengthL1norm", "pcm_zcr", "fband250-650", "fband1000-4000"]
    names += [f"RollOff{share}" for share in (25, 50, 75, 90)]
    names += [f"spectral{name}" for name in ("Flux", "Entropy", "Variance", "Skewness", "Kurtosis")]
    names += ["F0final", "voicingFinalUnclipped", "jitterLocal", "jitterDDP", "shimmerLocal", "logHNR"]
    smile = opensmile.Smile(opensmile.FeatureSet.ComParE_2016, opensmile.FeatureLevel.LowLevelDescriptors)
    columns = [next(i for i, name in enumerate(smile.feature_names) if part in name) for part in names]
    frames, means, pitches, syllables = [], [], [], []
    for clip in emonb.load("emodb").clips:
        sound = Analysis(audio.prepare(audio.read(clip.path)))
        theirs = smile.process_signal(sound.signal, 16000).to_numpy()[:, columns]
        # openSMILE's frames start where ours are centred: 20 ms long for the spectrum, 60 ms for the voice.
        own, count = avec.avec(sound), len(theirs) - 3
        pair = np.array([np.hstack([own[1 : count + 1, :13], own[3 : count + 3, 13:]]), theirs[:count]])
        unvoiced = (pair[1, :, 13] == 0) | (sound.f0[3 : count + 3] == 0)
        pair[:, np.outer(unvoiced, np.isin(range(19), [13, 15, 16, 17, 18]))] = np.nan
        frames.append(pair)
        means.append(np.nanmean(pair, axis=1, keepdims=True))
        praat = parselmouth.Sound(sound.signal.astype(float), 16000).to_pitch(0.01, 55, 600)
        pitches.append([sound.f0[np.rint(praat.xs() * 100).astype(int)], praat.selected_array["frequency"]])
        if (marks := clip.path.parent.parent / "silb" / f"{clip.path.stem}.silb").exists():
            syllables.append(
                [len(prosody.syllables(sound)), sum(w != "." for w in marks.read_text("latin-1").split()[1::2])]
            )
    levels, rows = [np.concatenate(level, axis=1) for level in (frames, means)], []
    groups = {"loudness, band energies, roll-offs, flux, entropy and moments": [0, *range(2, 13)]}
    for title, own in (groups | {avec.COLUMNS[i]: [i] for i in (1, *range(13, 19))}).items():
        found = [[np.corrcoef(level[:, np.isfinite(level[0, :, i]), i])[0, 1] for i in own] for level in levels]
        rows.append([title, *(" to ".join(dict.fromkeys(f"{r:.2f}" for r in (min(rs), max(rs)))) for rs in found)])
    table("avec", ["AVEC descriptor", "Correlation with openSMILE, by frame", "By clip mean"], rows)
    ours, praat = np.hstack(pitches)
    gap = np.abs(ours / np.maximum(praat, 1) - 1)[(ours > 0) & (praat > 0)]
    publish("voicing", f"agree on voicing in {np.mean((ours > 0) == (praat > 0)):.1%} of frames.")
    publish(
        "f0", f"by a median of {np.median(gap):.1%}, and by more than a fifth in {np.mean(gap > 0.2):.1%} of frames."
    )
    found, true = np.transpose([pair for pair in syllables if pair[1]])
    publish("syllables", f"finds {found.sum() / true.sum():.0%} as many syllables")
    publish("syllable counts", f"correlate with theirs at {np.corrcoef(found, true)[0, 1]:.2f}.")


def run_phonetics():
    """Correlations by clip with Praat, on about 250 clips of each corpus, and with the truth on synthetic vowels."""
    import praat
    from test_paper import perturbed

    smile = opensmile.Smile(opensmile.FeatureSet.ComParE_2016, opensmile.FeatureLevel.LowLevelDescriptors)

    def others(x):
        frames, clip = smile.process_signal(x, 16000).query("F0final_sma > 0"), Analysis(emonb.core.levelled(x, x))
        theirs = frames[["jitterLocal_sma", "shimmerLocal_sma"]].mean()
        return 100 * np.array([*np.nanmean(avec.perturbation(clip.signal, clip.f0)[:, [0, 2]], axis=0), *theirs])

    rivals, columns = [f"{name} of {tool}" for tool in ("`avec`", "openSMILE") for name in ("jitter", "shimmer")], {}
    ours, theirs = {}, {}
    for name, title in TITLES.items():
        corpus, views = emonb.extract(load(name)[:: len(load(name)) // 250], ["phonetics"])
        spoken = [(x, np.flatnonzero(speech.find(x))) for x in (audio.read(clip.path) for clip in corpus.clips)]
        signals = [x[kept[0] : kept[-1] + 1] for x, kept in spoken]
        values = np.hstack([naming.blanked("phonetics", views["phonetics"]), list(map(others, signals))])
        ours[name] = pd.DataFrame(values, columns=[*(what for what, _ in naming.PHONETICS), *rivals])
        theirs[name] = pd.DataFrame(list(map(praat.measure, signals)))
        theirs[name][rivals] = theirs[name][["jitter", "shimmer"] * 2].to_numpy()
        columns[title] = ours[name].corrwith(theirs[name])
    ours, theirs = pd.concat(ours), pd.concat(theirs)
    columns |= {"All": ours.corrwith(theirs), "Median difference": (ours - theirs).median()}
    figures = pd.DataFrame(columns).loc[list(ours)].map("{:.2f}".format).rename(lambda name: name.replace("_", " "))
    table("praat", ["Correlation with Praat", *columns], figures.itertuples())

    random, rows = np.random.default_rng(0), []
    for column, name in enumerate(("jitter", "shimmer")):
        sizes = np.eye(2)[column] * random.uniform(0.1, 1, (40, 1)) * (0.025, 0.1)
        vowels = [perturbed(*size, int(random.uniform(90, 260)), seed) for seed, size in enumerate(sizes)]
        true = np.array([each[column] for _, each in vowels])
        found = [
            [phonetics.perturbation(x, Analysis(x).f0)[column], *others(x)[column::2], praat.measure(x)[name]]
            for x, _ in vowels
        ]
        cells = (f"{np.corrcoef(each, true)[0, 1]:.2f} (×{np.median(each / true):.2f})" for each in np.transpose(found))
        rows.append([name.capitalize(), *cells])
    table("vowels", ["Synthetic vowels", "`phonetics`", "`avec`", "openSMILE", "Praat"], rows)


if __name__ == "__main__":
    record.main(__doc__, globals())
