"""Adaptation to new speakers and directories, and balancing of rare classes. The features here are synthetic."""

import csv
import io
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from test_models import STORED, shares

import emonb
from emonb.systems.acoustic import Acoustic, adaptation, calibration
from emonb.systems.parts import adapt_groups

FEATURE_COUNT = 200
CLASS_MEANS = np.random.default_rng(0).normal(0, 0.2, (4, FEATURE_COUNT))


def make_views(labels, speakers, seed):
    """Each speaker's offset lies along the class means, so that no classifier can ignore it."""
    random = np.random.default_rng(seed)
    speaker_offsets = random.normal(0, 0.4, (speakers.max() + 1, 4)) @ CLASS_MEANS
    x = CLASS_MEANS[labels] + speaker_offsets[speakers] + random.normal(size=(len(labels), FEATURE_COUNT))
    return emonb.Views({"x": x.astype("f4")}, [f"{seed}-{speaker}" for speaker in speakers])


@pytest.fixture(scope="module")
def system():
    labels, speakers = np.arange(640) % 4, np.arange(640) // 40
    return Acoustic(sets=["x"]).fit(make_views(labels, speakers, seed=1), labels)


def measure_accuracy_gain(system, labels, speakers, directories=None):
    clips = system.transform(make_views(labels, speakers, seed=2))
    before = system.decide(clips)
    named_speakers = clips.speakers if directories is None else np.full(len(labels), "")
    after = adapt_groups(system.head_, clips, before, named_speakers, directories).outputs
    return np.mean(after.argmax(axis=1) == labels) - np.mean(before.argmax(axis=1) == labels)


def test_adaptation_gains_on_balanced_speakers(system):
    assert measure_accuracy_gain(system, np.arange(1600) % 4, np.arange(1600) // 40) > 0.03


@pytest.mark.parametrize("class_distribution", [(1, 0, 0, 0), (0.85, 0.05, 0.05, 0.05), (0.5, 0.5, 0, 0)])
def test_adaptation_does_no_harm_on_skewed_speakers(system, class_distribution):
    speakers = np.arange(1600) // 40
    labels = (np.random.default_rng(0).choice(4, 1600, p=class_distribution) + speakers) % 4
    assert measure_accuracy_gain(system, labels, speakers) > -0.03


def test_adaptation_does_no_harm_with_a_directory_for_each_class(system):
    labels = np.arange(1600) % 4
    assert measure_accuracy_gain(system, labels, np.arange(1600) // 40, labels.astype(str)) > -0.01


@given(st.integers(0, 10**6), st.integers(1, 30))
def test_adaptation_gives_probabilities_and_ignores_other_groups(system, seed, clip_count):
    labels = np.random.default_rng(seed).integers(4, size=clip_count + 20)
    clips = system.transform(make_views(labels, (np.arange(len(labels)) >= clip_count).astype(int), seed + 2))
    before, group = system.decide(clips), clips[:clip_count]
    together = adapt_groups(system.head_, clips, before, clips.speakers)
    alone = adapt_groups(system.head_, group, before[:clip_count], group.speakers)
    np.testing.assert_allclose(together.outputs.sum(axis=1), 1)
    np.testing.assert_allclose(together.outputs[:clip_count], alone.outputs, atol=1e-6)
    assert all(0 <= strength <= 1 for strength in together.strengths.values())
    if not alone.strengths[group.speakers[0]]:
        np.testing.assert_allclose(alone.outputs, before[:clip_count], atol=1e-5)


@pytest.mark.parametrize("correlation, expected_ratio", [(0, 1), (0.5, 5.5)])
def test_coherence_matches_the_variance_of_a_sum(correlation, expected_ratio):
    """Ten features with equal weights and correlation r have a ratio of 1 + 9 r."""
    random = np.random.default_rng(0)
    x = (1 - correlation) ** 0.5 * random.normal(size=(20000, 10)) + correlation**0.5 * random.normal(size=(20000, 1))
    weights, groups = np.tile([1.0, -1.0], (10, 1)), np.arange(20000) % 2
    x += 5 * groups[:, None]
    coherence = adaptation.measure_coherence(x @ weights, x, adaptation.sum_squared_weights(weights), groups)
    assert np.exp(coherence) == pytest.approx(expected_ratio, rel=0.03)


def test_predict_names_the_adapted_groups(demo, model_file, write_manifest, run, tmp_path):
    rows = []
    for index, clip in enumerate(demo.clips[:36]):
        speaker = "few-clips" if index < 4 else "varied"
        rows.append({"file": shutil.copy(clip.path, tmp_path), "speaker": speaker})
    _, _, stderr = run("predict", model_file, write_manifest(rows), "--adapt")
    assert stderr.startswith("Adapted 1 of 2 groups: varied (")
    assert "Not adapted: few-clips." in stderr


def test_a_directory_for_each_emotion_keeps_its_accuracy(demo, model_file, run, tmp_path):
    for clip in demo.clips[:36]:
        (directory := tmp_path / clip.columns["emotion"]).mkdir(exist_ok=True)
        shutil.copy(clip.path, directory)
    correct_counts = []
    for options in ([], ["--adapt"]):
        _, stdout, stderr = run("predict", model_file, tmp_path, *options)
        rows = csv.DictReader(io.StringIO(stdout))
        correct_counts.append(sum(Path(row["file"]).parent.name == row["emotion"] for row in rows))
    assert correct_counts[1] >= correct_counts[0] - 1
    assert str(tmp_path / "sadness") in stderr.partition("Not adapted")[2]


def test_evaluate_reports_each_speakers_strength(run):
    _, stdout, stderr = run("evaluate", "demo", "--sets", "melody,timbre", "-p", "robust=false", "--adapt", "--json")
    assert list(json.loads(stdout)["adaptation"]) == ["s1", "s2", "s3", "s4", "s5", "s6"]
    assert "Adapted 6 of 6 groups" in stderr


def test_saved_adapter_predicts_the_same(demo, tmp_path):
    model = emonb.train(demo[36:], emonb.make(sets=["melody"], robust=False))
    model.save(tmp_path / "model")
    expected = shares(model, demo[:36], adapt=True)
    assert not np.allclose(expected, shares(model, demo[:36]), atol=0.01)
    np.testing.assert_allclose(shares(emonb.Model.load(tmp_path / "model"), demo[:36], adapt=True), expected, atol=1e-5)


@pytest.mark.parametrize("name", ["format-1-speakers", "format-4-ready", "format-5-acoustic"])
def test_stored_models_keep_their_adapted_predictions(name, demo):
    """The expected values come from version 0.2.0, or for format 5 from 0.3.0."""
    expected = json.loads((STORED / "adapted.json").read_text())[name]
    clips = [replace(clip, speaker="unseen") for clip in demo.clips[:6]]
    actual = shares(emonb.Model.load(STORED / f"{name}.emonb"), replace(demo[:6], clips=clips), adapt=True)
    np.testing.assert_allclose(actual, expected, atol=5e-3)


def test_balancing_equalises_the_recall_of_a_rare_class():
    recalls = []
    for seed in range(20):
        train_labels, test_labels = (np.arange(70) % 10 == 0).astype(int), np.arange(200) % 2
        views = make_views(np.append(train_labels, test_labels), np.arange(270) // 10, seed)
        correct = Acoustic(sets=["x"]).fit(views[:70], train_labels).predict(views[70:]) == test_labels
        recalls.append([correct[test_labels == label].mean() for label in (0, 1)])
    common_recall, rare_recall = np.mean(recalls, axis=0)
    assert common_recall == pytest.approx(rare_recall, abs=0.08)


def test_balanced_threshold_lies_midway_between_the_class_means():
    labels = np.eye(2)[(np.arange(30) < 3).astype(int)]
    scores = labels - labels.mean(axis=0)
    factors, offsets = calibration.class_factors(scores, labels, balanced=True)
    first_logit, second_logit = factors * (scores[0] + scores[-1]) / 2 + offsets
    assert first_logit == pytest.approx(second_logit)
