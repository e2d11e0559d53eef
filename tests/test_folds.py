"""Splits that leak nothing, and intervals that allow for speakers."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import StratifiedKFold

import emonb
from emonb import audio
from emonb.corpora import Clip, Corpus
from emonb.evaluation import Result, folds


def test_random_folds_are_the_thesis_protocol(study):
    expected = StratifiedKFold(10, shuffle=True, random_state=0).split(study.corpus.crisp, study.corpus.crisp)
    assert [fold.test.tolist() for fold in study.split("random").folds] == [test.tolist() for _, test in expected]
    for fold in study.folds:
        assert not set(study.corpus.speakers[fold.train]) & set(study.corpus.speakers[fold.test])


@pytest.mark.parametrize("protocol", ["random", "speakers"])
def test_copies_stay_on_one_side(own_rows, write_manifest, tmp_path, protocol):
    x = audio.read(tmp_path / own_rows[0]["file"])
    soundfile.write(tmp_path / "z1.mp3", np.pad(x / 3, 9000), 16000)
    shutil.copy(tmp_path / own_rows[0]["file"], tmp_path / "z2.wav")
    rows = own_rows + [{"file": name, "emotion": "anger", "speaker": "s3"} for name in ("z1.mp3", "z2.wav")]
    study = emonb.Study.of(write_manifest(rows), ["f0"], protocol)
    assert folds.copies(study.views["fingerprint"]) and len(set(study.kin[:, 1])) == 36
    for fold in study.folds:
        assert not ({0, 36, 37} & set(fold.train) and {0, 36, 37} & set(fold.test))
    assert sorted(np.concatenate([fold.test for fold in study.folds])) == list(range(38))


def test_two_copies_that_are_unlike_each_other_are_both_linked_to_the_original():
    angles = np.array([0, 0.15, -0.15])
    fingerprints = np.column_stack([[1.0, 1.01, 1.02], np.cos(angles), np.sin(angles)])
    assert folds.copies(fingerprints) == [(0, 1), (0, 2)]


@given(st.integers(0, 999))
def test_sounds_equal_the_components_of_all_pairs(seed):
    random = np.random.default_rng(seed)
    seconds, sketches = random.uniform(1, 2, 600), random.normal(size=(600, 3))
    sketches /= np.linalg.norm(sketches, axis=1, keepdims=True)
    close = np.maximum.outer(seconds, seconds) <= 1.05 * np.minimum.outer(seconds, seconds)
    expected = connected_components((sketches @ sketches.T > folds.ALIKE) & close)[1]
    found = folds.sounds(np.column_stack([seconds, sketches]))
    np.testing.assert_array_equal(found[:, None] == found, expected[:, None] == expected)


@pytest.mark.parametrize("copy", ["copy.wav", "copy.mp3"])
def test_a_whole_recording_is_not_trained_on_while_segments_of_its_copy_are_tested(
    own_rows, write_manifest, tmp_path, copy
):
    original = tmp_path / own_rows[0]["file"]
    soundfile.write(tmp_path / copy, soundfile.read(original, dtype="int16")[0], 16000)
    rows = [row | {"start": "", "end": "", "split": "train"} for row in own_rows]
    rows += [{"file": copy, "emotion": "anger", "start": t, "end": t + 0.4, "split": "test"} for t in (0, 0.4)]
    study = emonb.Study.of(write_manifest(rows), ["f0"])
    trained = {study.corpus.clips[row].path for row in study.folds[0].train}
    assert len(trained) == 35 and original not in trained


def made_up(speakers, classes):
    clips = [Clip(f"{i}.wav", Path(f"{i}.wav"), speaker=str(name)) for i, name in enumerate(speakers)]
    return Corpus("made up", clips, ("a", "b"), (np.array(classes)[:, None] == [0, 1]).astype(float))


def test_the_few_speakers_with_labels_get_folds_of_their_own():
    speakers = np.repeat(np.arange(1, 13), 4)
    corpus = made_up(speakers, np.where(np.isin(speakers, [1, 11]), np.arange(48) % 2, -1))
    made = folds.make(corpus, np.column_stack([np.arange(48)] * 2), "speakers")
    assert [(set(corpus.speakers[fold.test]), len(fold.train)) for fold in made] == [({"1"}, 44), ({"11"}, 44)]


@pytest.mark.parametrize("protocol", ["speakers", "split", "development", "across"])
def test_intervals_allow_for_the_luck_of_who_was_tested(protocol):
    speakers, true = np.repeat(np.arange(8), 100), np.arange(800) % 2
    memberships = np.eye(2)[np.where(speakers < 4, true, 1 - true)]  # Four are always right, and four never.
    low, high = Result(made_up(speakers, true), protocol, memberships).interval
    assert low <= 0.25 and high >= 0.75
    assert np.ptp(Result(made_up(speakers, true), "random", memberships).interval) < 0.08
    unnamed = made_up([""] * 800, true)
    segments = [replace(clip, path=Path(f"{name}.wav")) for clip, name in zip(unnamed.clips, speakers)]
    assert np.ptp(Result(replace(unnamed, clips=segments), protocol, memberships).interval) >= 0.5


@pytest.mark.parametrize("decibels", [30, 20])
def test_a_copy_with_noise_added_is_found(demo, decibels):
    random, clips = np.random.default_rng(0), [audio.read(clip.path) for clip in demo.clips[:30]]
    padded = [np.pad(x, 8000) for x in clips]
    noisy = [y + random.normal(0, x.std() / 10 ** (decibels / 20), len(y)) for x, y in zip(clips, padded)]
    prints = emonb.extract(emonb.load([*clips, *noisy], rate=16000), ["fingerprint"])[1]["fingerprint"]
    assert folds.copies(prints) == [(i, i + 30) for i in range(30)]
