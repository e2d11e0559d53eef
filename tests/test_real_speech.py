"""Tests on real corpora. They run when EMONB_DATA is set."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import parselmouth
import praat
import pytest
import soxr
from test_inputs import FORMS

import emonb
from emonb import audio, budgets, features, speech
from emonb.evaluation import conditions
from emonb.evaluation.stress import stress
from emonb.features import avec, naming, phonation, prosody
from emonb.features.analysis import Analysis
from emonb.model import shipped

DATA = Path(os.environ.get("EMONB_DATA") or "unset")
UNHEARD = ["3", "8", "10"]
pytestmark = pytest.mark.skipif(not (DATA / "emodb").is_dir(), reason="needs EmoDB under EMONB_DATA")


@pytest.fixture(scope="module")
def emodb():
    return emonb.Study.of("emodb", [*features.SYSTEM_SETS["thesis"], *features.SYSTEM_SETS["acoustic"]], "random")


def analysed(clips):
    return [Analysis(audio.prepare(audio.read(clip.path))) for clip in clips]


def test_emodb_is_read_whole(emodb):
    assert np.bincount(emodb.corpus.crisp).tolist() == [127, 81, 46, 69, 71, 79, 62]
    assert [emonb.load("emodb", target=t).labels.sum(axis=0).tolist() for t in ("arousal", "valence")] == [
        [267, 268],
        [150, 385],
    ]


def test_pitch_agrees_with_praat(emodb):
    pairs = []
    for clip in analysed(emodb.corpus.clips[::5]):
        track = parselmouth.Sound(clip.signal.astype(float), 16000).to_pitch(0.01, 55, 600)
        pairs.append([clip.f0[np.rint(track.xs() * 100).astype(int)], track.selected_array["frequency"]])
    ours, theirs = np.hstack(pairs)
    both = (ours > 0) & (theirs > 0)
    assert np.mean((ours > 0) == (theirs > 0)) > 0.93 and np.mean(np.abs(ours[both] / theirs[both] - 1) > 0.2) < 0.02


def test_the_phonetic_measures_agree_with_praat(emodb):
    corpus, views = emonb.extract(emodb.corpus[::7], ["phonetics"])
    ours, rows = pd.DataFrame(views["phonetics"], columns=[name for name, _ in naming.PHONETICS]), []
    for x in (audio.read(clip.path) for clip in corpus.clips):
        spoken = np.flatnonzero(speech.find(x))
        rows.append(praat.measure(x[spoken[0] : spoken[-1] + 1]))
    theirs = pd.DataFrame(rows)
    found, rough = ours.corrwith(theirs), ["speaking_rate", "articulation_rate", "f0_range"]
    # Where creak is taken for an octave, one clip's range can be off by twenty semitones.
    assert found.drop(rough).min() > 0.88 and ours.corrwith(theirs, method="spearman")[rough].min() > 0.6
    offsets = {"f0_median": 0.2, "f0_range": 0.5, "level": 0.5, "hnr": 2.5, "jitter": 0.3, "shimmer": 0.6}
    assert not [name for name, most in offsets.items() if abs((ours - theirs)[name].median()) > most]


@pytest.mark.skipif(not (DATA / "emodb/silb").is_dir(), reason="needs EmoDB's syllable labels")
def test_syllables_agree_with_the_corpus_authors(emodb):
    clips = emodb.corpus.clips[::3]
    marked = [
        (DATA / "emodb/silb" / c.path.name).with_suffix(".silb").read_text("latin-1").split()[1::2] for c in clips
    ]
    true = np.array([len(names) - names.count(".") for names in marked])
    found = np.array([len(prosody.syllables(clip)) for clip in analysed(clips)])[true > 0]
    assert np.corrcoef(found, true[true > 0])[0, 1] > 0.85 and 0.7 < found.sum() / true.sum() < 1.1


def test_every_feature_of_both_sources_stays_in_its_physical_range(emodb):
    def within(values, low, high):
        return low - 1e-4 <= np.min(values) and np.max(values) <= high + 1e-4

    rows = [i for i, clip in enumerate(emodb.corpus.clips) if i % 9 == 0 or clip.path.stem == "13b09Ec"]
    paper = emonb.extract(emodb.corpus[rows], [*features.SYSTEM_SETS["late-hmm"], "ltms_a"])[1]
    frames = {name: np.vstack(paper[name]).T for name in paper}
    track = dict(zip(phonation.COLUMNS, frames["phonation"])) | dict(zip(avec.COLUMNS, frames["avec"]))
    limits = dict.fromkeys(["OQ1", "OQ2", "OQa", "QOQ", "NAQ", "ClQ", "RPP", "voicing", "zero crossings"], (0, 1))
    limits |= dict.fromkeys([f"roll-off {share}" for share in (25, 50, 75, 90)], (0, 8000))
    limits |= dict.fromkeys(["H1-H2", "H2-H1", "HRF", "log HNR"], (-70, 70))
    limits |= dict.fromkeys(["loudness", "250-650 Hz", "1-4 kHz", "flux"], (0, 100))
    limits |= {"AQ": (0, 1000 / 55), "SQ1": (0, 30), "SQ2": (0, 30), "MDQ": (0, 0.2), "f0": (55, 800)}
    limits |= {"peak slope": (-1, 1), "glottal peak slope": (-1, 1), "entropy": (0, 8), "variance": (0, 4000**2)}
    limits |= {"jitter": (0, 0.5), "delta jitter": (0, 1), "shimmer": (0, 2), "skewness": (-300, 300)}
    limits |= {"kurtosis": (1, 300**2)}
    assert not [name for name in track if not within(track[name], *limits[name])]
    assert within(track["ClQ"] - track["NAQ"], 0, 1) and within(track["OQ1"] - track["OQ2"], 0, 1)
    assert within(frames["teo"][0], 0, np.log(4000**2)) and within(frames["teo"][1:], 0, 2)
    means, flatness, bands, rates = np.split(frames["ltms_b:600"][:15], [5, 8, 11])
    assert within(means, 0, 1 / 19) and within(flatness, 0, 1) and within(bands, 1, 19) and within(rates, 1, 5)
    assert within(frames["ltms_a"], -400, 400)

    views = emodb.views
    ee, rg, rk, ra = np.vstack(views["voice_quality"]).T
    assert within(ee, 0, 3) and within(rk, 0, 1) and within(ra, 0, 1) and within((1 + rk) / (2 * rg) + ra, 0, 1)
    assert within(np.delete(views["f0"], 1, axis=1), 55, 800) and within(views["energy"], -90, 0)
    assert views["energy"][:, 0].std() > 1 and within(np.vstack(views["modulation_spectrum"]), 0, 1)
    assert within(views["periodicity"][:, 0], 1, 9) and within(views["periodicity"][:, 1:].reshape(-1, 5)[:, 3:], 0, 1)
    assert within(np.vstack(views["mfcc"]), -40, 40) and within(np.vstack(views["delta_mfcc"]), -15, 15)
    assert within(views["plp"], -10, 10)


def test_scores_on_emodb(emodb):
    assert emodb.run(emonb.make("thesis")).uar >= 0.773
    assert emodb.split("speakers").run(emonb.make()).uar >= 0.887
    assert budgets.few_labels(replace(emodb, folds=emodb.folds[::2]), emonb.make(), 5, 0).uar >= 0.8


@pytest.mark.parametrize("form", ["a.mp3", "a.m4a", "a.webm", "quiet.wav", "offset.wav", "padded.wav"])
def test_a_changed_copy_of_a_new_speakers_clip_keeps_its_emotion(emodb, emodb_model, form, tmp_path):
    paths = [clip.path for clip in emodb.corpus.clips if clip.speaker in UNHEARD]
    for i, path in enumerate(paths):
        FORMS[form](tmp_path / f"{i} {form}", 0.8 * audio.read(path))
    changed = emodb_model.predict([tmp_path / f"{i} {form}" for i in range(len(paths))])
    same = np.mean([a.emotion == b.emotion for a, b in zip(changed, emodb_model.predict(paths))])
    assert same >= (0.97 if form.endswith(".wav") else 0.88)


def test_the_score_holds_outside_the_studio_and_memberships_stay_honest(emodb):
    study = emodb.split("speakers")
    scores = stress(replace(study, folds=study.folds[::3]), emonb.make())
    assert np.mean([each["kept"] for name, each in scores.items() if name != "as recorded"]) > 0.88
    assert all(each["top_membership"] - each["accuracy"] < 0.1 and each["refused"] < 0.02 for each in scores.values())


@pytest.mark.skipif(not (DATA / "cremad").is_dir(), reason="needs CREMA-D under EMONB_DATA")
def test_another_corpus_keeps_its_speech_and_gets_flat_memberships_that_margins_do_not_move(emodb_model):
    corpus, random = emonb.load("cremad")[::8], np.random.default_rng(0)
    signals = [audio.read(clip.path) for clip in corpus.clips]
    plain = emodb_model.predict(signals, rate=16000).to_frame()
    roomy = emodb_model.predict([conditions.margins(x, random) for x in signals], rate=16000).to_frame()
    accuracy = np.mean(plain["emotion"] == corpus.to_frame()["emotion"])
    assert plain["emotion"].notna().mean() >= 0.99 and np.mean(plain["emotion"] == roomy["emotion"]) > 0.85
    assert plain[emodb_model.classes].max(axis=1).mean() < accuracy + 0.12


@pytest.fixture(scope="module")
def emodb_model(emodb):
    return emonb.train(emodb.corpus[~np.isin(emodb.corpus.speakers, UNHEARD)])


@pytest.mark.skipif(not (DATA / "cremad").is_dir(), reason="needs CREMA-D under EMONB_DATA")
def test_cremad_has_votes_and_its_known_defects():
    votes = emonb.load("cremad", target="votes")
    row = [clip.path.stem for clip in votes.clips].index("1006_IEO_NEU_XX")
    assert votes.labels[row].tolist() == [0, 0, 0, 0.1, 0.9, 0]
    assert emonb.load("cremad", ratings="intensity").ratings[row] == 48
    report = str(emonb.check(votes[[clip.path.stem.startswith(("1006_TIE", "1076_MTI")) for clip in votes.clips]]))
    assert "1076_MTI_SAD_XX" in report and report.count("duplicates") == 1


def test_ready_knows_the_corpus_that_it_heard_and_carries_to_one_that_it_did_not(emodb, tmp_path):
    ready, unheard = (emonb.Model.load(name) for name in ("ready", "ready-without-emodb"))
    assert emodb.heard_by(ready).all() and not emodb.heard_by(unheard).any()
    for i, clip in enumerate(emodb.corpus.clips[::20]):
        FORMS["a.mp3"](tmp_path / f"{i}.mp3", 0.8 * audio.read(clip.path))
    copies, views = emonb.extract(emonb.load(sorted(tmp_path.iterdir())), ["fingerprint"])
    assert ready.recordings.include(copies.clips, views["fingerprint"]).all()

    known = emodb.corpus[np.isin(np.array(emodb.corpus.classes)[emodb.corpus.crisp], unheard.classes)]
    said = [emodb.corpus.classes.index(each.emotion) for each in unheard.predict(known)]
    assert emonb.metrics.uar(known.crisp, np.array(said)) > 0.6
    started, plain = (
        budgets.few_labels(emodb.split("speakers"), emonb.make(start=s), 1, 0).uar for s in (unheard, None)
    )
    assert started > plain + 0.03


@pytest.mark.skipif(not (DATA / "ordinary").is_dir(), reason="needs ordinary speech under EMONB_DATA")
@pytest.mark.parametrize("adapt", [False, True])
def test_ready_calls_held_out_ordinary_speech_neutral(adapt):
    predictions = emonb.Model.load("ready").predict(shipped.load_ordinary_speech("test"), adapt=adapt)
    emotions = [prediction.emotion for prediction in predictions if prediction.answered]
    assert len(emotions) > 100
    assert emotions.count("neutral") > 0.7 * len(emotions)


def test_ready_limits_the_change_in_recall_at_8_khz(emodb):
    model = emonb.Model.load("ready-without-emodb")
    labels = np.array(emodb.corpus.classes)[emodb.corpus.crisp]
    corpus, labels = emodb.corpus[np.isin(labels, model.classes)], labels[np.isin(labels, model.classes)]
    narrowband = [soxr.resample(audio.read(clip.path), 16000, 8000) for clip in corpus.clips]
    before, after = (model.predict(source, rate=8000).to_frame()["emotion"] for source in (corpus, narrowband))
    changes = [
        np.mean(after[labels == name] == name) - np.mean(before[labels == name] == name) for name in model.classes
    ]
    assert np.abs(changes).mean() < 0.1
    assert np.abs(changes).max() < 0.25
