"""Degraded copies, the channel filter, honest memberships and the stress test. The speech here is synthetic."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal
from sklearn.decomposition import TruncatedSVD
from sklearn.linear_model import Ridge

import emonb
from emonb import audio, degrade, extraction, metrics
from emonb.core import Copies, Views, softmax
from emonb.evaluation import conditions
from emonb.evaluation.stress import stress
from emonb.systems.acoustic import calibration, channels


def decibels(x, y):
    return 20 * np.log10(x.std() / y.std())


def decay_seconds(response):
    """Schroeder's estimate of the time to fall by 60 dB, from the stretch between 5 and 25 dB down."""
    left = 10 * np.log10(np.cumsum(np.square(response[::-1], dtype=float))[::-1] + 1e-30)
    return 3 * np.count_nonzero((left < left[0] - 5) & (left > left[0] - 25)) / 16000


@given(st.integers(0, 10**6), st.integers(2400, 20000))
def test_a_copy_is_finite_as_loud_as_its_clip_and_follows_from_its_seed(demo, seed, samples):
    x = audio.read(demo.clips[0].path)[2000:][:samples]
    first, again, other = (degrade.copy(x, np.random.default_rng(s)) for s in (seed, seed, seed + 1))
    assert np.isfinite(first).all() and decibels(first, x) == pytest.approx(0, abs=0.01)
    assert np.array_equal(first, again) and not np.array_equal(first[:2400], other[:2400])


def test_rooms_ring_for_as_long_as_they_should(monkeypatch):
    monkeypatch.setattr(degrade, "REVERBERATION", (0.5, 0.5))
    random, click = np.random.default_rng(0), np.eye(1, 16000, dtype="f4")[0]
    assert all(0.3 < decay_seconds(degrade.room(random)[1:]) < 0.55 for _ in range(10))
    assert all(0.25 < decay_seconds(conditions.far_room(click, random)) < 1.1 for _ in range(5))


def test_the_conditions_are_what_they_say(demo):
    random, x = np.random.default_rng(0), audio.read(demo.clips[0].path)
    assert decibels(x, conditions.noise(x, random) - x) == pytest.approx(15, abs=0.01)
    hiss = random.normal(0, 0.01, 32000).astype("f4")
    frequencies, power = signal.welch(conditions.telephone(hiss, random), 16000)
    assert power[(frequencies > 200) & (frequencies < 4000)].sum() > 0.97 * power.sum()
    roomy = conditions.margins(np.concatenate([hiss, x]), random)
    assert len(roomy) == len(x) + 96000 and np.array_equal(roomy[64000:-32000], x)
    assert decibels(conditions.margins(hiss, random)[:32000], hiss) == pytest.approx(0, abs=2)


@given(st.lists(st.integers(0, 9), min_size=1, unique=True))
def test_a_copy_goes_wherever_its_clip_goes(rows):
    of = np.array([0, 0, 3, 4, 4, 4, 9])
    part = Views({"a": np.c_[:10]}, copies=Copies(Views({"a": of[:, None] + 0.5}), of))[rows]
    assert len(part.copies.of if part.copies else ()) == np.isin(of, rows).sum()
    if part.copies:
        np.testing.assert_array_equal(part.copies.views["a"], part["a"][part.copies.of] + 0.5)


def test_copies_of_test_clips_change_no_prediction(study):
    study = replace(study, folds=study.folds[:1])
    copies, system = study.views.copies, emonb.make(sets=["melody", "timbre"])

    def with_copies_spoilt(rows):
        spoilt = np.isin(copies.of, rows)[:, None]
        sets = {name: np.where(spoilt, 0, copies.views[name]) for name in system.sets}
        views = Views(study.views.sets, study.views.speakers, Copies(Views(sets), copies.of))
        return replace(study, views=views).run(system).memberships

    honest = study.run(system).memberships
    np.testing.assert_array_equal(with_copies_spoilt(study.folds[0].test), honest)
    assert not np.allclose(with_copies_spoilt(study.folds[0].train), honest, atol=0.01)


def test_copies_are_bounded_cached_and_blind_to_labels_and_order(demo, monkeypatch):
    monkeypatch.setattr(extraction, "COPIES", 12)
    corpus, views = emonb.extract(demo[:40], ["melody", "f0"])
    assert len(views.copies.of) == 12 and list(views.copies.views) == ["melody"]
    assert emonb.extract(corpus, ["melody"], copies=())[1].copies is None
    monkeypatch.setattr(extraction, "measure", None)
    other = emonb.extract(replace(corpus[::-1], labels=0 * corpus.labels), ["melody"])[1].copies
    np.testing.assert_array_equal(39 - other.of[::-1], views.copies.of)
    np.testing.assert_array_equal(other.views["melody"][::-1], views.copies.views["melody"])


def test_the_channel_filter_equals_scikit_learn_and_removes_most_of_a_move(monkeypatch):
    monkeypatch.setattr(channels, "DIRECTIONS", 4)
    random, of = np.random.default_rng(0), np.repeat(np.arange(60), 2)
    basis = random.normal(size=(4, 300)) / 300**0.5
    x, moves = random.normal(size=(80, 300)) / 300**0.5, random.choice([-0.5, 0.5], (140, 4)) @ basis
    found = channels.ChannelFilter.fit(x, of, moves[:120], labels_per_class=5)
    svd = TruncatedSVD(4, algorithm="arpack").fit(moves[:120])
    ridge = Ridge(channels.PENALTY, fit_intercept=False)
    ridge.fit(np.vstack([x[of] + moves[:120], x[:60]]), np.vstack([svd.transform(moves[:120]), np.zeros((60, 4))]))
    new = x[60:] + moves[120:]
    np.testing.assert_allclose(found.apply(new), new - svd.inverse_transform(ridge.predict(new)), atol=2e-4)
    assert np.linalg.norm(found.apply(new) - x[60:]) < 0.15 * np.linalg.norm(moves[120:])
    np.testing.assert_array_equal(found.apply(x[:60]), x[:60])


def test_class_factors_recover_known_ones():
    random, true = np.random.default_rng(0), np.array([2.0, 3.0, 5.0])
    scores = random.normal(size=(20000, 3))
    labels = random.multinomial(1, softmax(true * scores + [0, 1, 0])).astype(float)
    factors, offsets = calibration.class_factors(scores, labels, balanced=False)
    assert factors == pytest.approx(true, rel=0.07) and offsets - offsets[0] == pytest.approx([0, 1, 0], abs=0.1)
    assert len(set(calibration.class_factors(scores[:30], labels[:30], balanced=True)[0])) == 1


def test_an_unlike_clip_is_flattened_alone_and_keeps_its_emotion(study):
    fold = study.folds[0]
    system = emonb.make().fit(study.views[fold.train], study.corpus.labels[fold.train])
    near, plain = system.transform(study.views[fold.test]), replace(system.head_, novelty=None)
    noise = np.random.default_rng(0).normal(0, 3 * near.x.std(), near.x.shape).astype("f4")
    both = system.representation_.points(np.vstack([near.x, near.x + noise]), np.tile(near.speakers, 2))
    ours, unflattened = system.decide(both), plain.memberships(both)
    np.testing.assert_array_equal(ours.argmax(axis=1), unflattened.argmax(axis=1))
    np.testing.assert_allclose(ours[: len(near)], system.decide(near), atol=1e-4)
    assert ours[len(near) :].max() < 0.35 < 0.6 < ours[: len(near)].max(axis=1).mean()


def test_training_on_copies_keeps_the_score_under_stress(study):
    study = replace(study, folds=study.folds[:2])
    robust, fragile = (stress(study, emonb.make(robust=on)) for on in (True, False))
    assert robust["as recorded"]["uar"] == study.run(emonb.make()).uar and robust["margins"]["kept"] > 0.95

    def kept(scores):
        return np.mean([scores[name]["kept"] for name in ("far room", "noise", "telephone")])

    assert kept(robust) > max(0.7, kept(fragile) + 0.15)


def test_a_refused_clip_counts_as_an_error(study):
    study = replace(study, folds=study.folds[:1])
    muted = stress(study, emonb.make(sets=["melody"]), {"muted": lambda x, _: 0 * x})["muted"]
    assert muted["refused"] == 1 and muted["uar"] == metrics.uar(np.zeros(1, int), -np.ones(1, int)) == 0


def test_a_users_own_condition_is_never_taken_from_the_cache(study):
    study, system = replace(study, folds=study.folds[:1]), emonb.make(sets=["melody"])
    found = [stress(study, system, {"own": lambda x, _, gain=gain: gain * x})["own"] for gain in (1, 0)]
    assert [each["kept"] for each in found] == [1, 0]


def test_stress_from_the_command_line(run, own_rows, write_manifest):
    manifest = write_manifest(own_rows)
    summary = json.loads(run("evaluate", manifest, "--stress", "--json")[1])
    assert list(summary["stress"]) == ["as recorded", *conditions.CONDITIONS]
    assert summary["stress"]["as recorded"]["uar"] == summary["uar"]
    for scores in summary["stress"].values():
        assert list(scores["recall"]) == ["anger", "sadness"]
        assert np.mean(list(scores["recall"].values())) == pytest.approx(scores["uar"])
    stdout = run("evaluate", manifest, "--stress", "--system", "thesis", "--sets", "f0")[1]
    assert "\nfar room " in stdout
    assert stdout.splitlines()[-3].split()[:3] == ["Recall", "as", "recorded"]


def test_single_fault_augmentations_change_one_property(demo):
    random, x = np.random.default_rng(0), audio.read(demo.clips[0].path)
    for _ in range(6):
        frequencies, power = signal.welch(degrade.limit_to_narrowband(random.normal(0, 0.1, 16000), random), 16000)
        assert power[frequencies > 4100].sum() < 1e-4 * power.sum()
        assert 8 <= decibels(x, degrade.add_noise(x, random) - x) <= 30
        assert degrade.add_reverberation(x, random)[-4000:-3000].std() > x[-1000:].std()
        cropped = degrade.crop_speech(x, random)
        assert len(cropped) < 0.8 * len(x)
        assert cropped.tobytes() in x.tobytes()
