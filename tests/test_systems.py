"""The systems as estimators, and proof that no label leaks."""

import os
from dataclasses import replace

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score

import emonb
from emonb import budgets
from emonb.active import Learner
from emonb.evaluation import conversations, folds
from emonb.systems.acoustic import self_training, training
from emonb.systems.late import LateHMM

SYSTEMS = ["thesis", "late-hmm", "acoustic"]


def one_fold(study):
    return replace(study, folds=study.folds[:1])


def relabelled(study, labels):
    return replace(study, corpus=replace(study.corpus, labels=labels))


@pytest.mark.parametrize("name", SYSTEMS)
def test_systems_learn_and_shuffled_labels_score_at_chance(study, name):
    study = replace(study, folds=study.folds[:3])
    result = study.run(emonb.make(name), alone=True)
    assert result.uar > 0.55 and set(result.alone) == set(emonb.make(name).sets)
    np.testing.assert_allclose(result.memberships.sum(axis=1), 1)
    shuffled = relabelled(study, np.random.default_rng(0).permutation(study.corpus.labels))
    assert shuffled.run(emonb.make(name)).uar == pytest.approx(1 / 6, abs=0.1)


@pytest.mark.parametrize("name, options", [*((name, {}) for name in SYSTEMS), ("thesis", {"weights": "mmi"})])
def test_test_labels_and_other_test_clips_change_no_prediction(study, name, options):
    study, system = one_fold(study), emonb.make(name, **options)
    fold, labels = study.folds[0], study.corpus.labels.copy()
    labels[fold.test] = np.roll(labels[fold.test], 1, axis=1)
    plain = study.run(system).memberships
    np.testing.assert_array_equal(relabelled(study, labels).run(system).memberships, plain)
    lonely = replace(study, folds=[folds.Fold(fold.train, fold.test[:1])])
    np.testing.assert_allclose(lonely.run(system).memberships, plain[:1], atol=1e-4)


@pytest.mark.parametrize("name, per_class, strategy", [("thesis", 2, "highest"), ("acoustic", 0, "diverse")])
def test_unbought_labels_change_nothing(study, name, per_class, strategy, monkeypatch):
    study, bought = one_fold(study), set()
    start = budgets.draw(study.corpus.labels[study.folds[0].train], per_class, 0)
    monkeypatch.setattr(budgets, "draw", lambda *_: start)
    sell = budgets.Oracle.__call__
    monkeypatch.setattr(budgets.Oracle, "__call__", lambda self, rows: (bought.update(rows), sell(self, rows))[1])

    def curve(of):
        return budgets.learning_curves(of, emonb.make(name), [strategy], per_class=per_class, budget=32)[strategy]

    honest = curve(study)
    assert honest.spent[-1] == len(bought) == 32
    labels, kept = np.roll(study.corpus.labels, 2, axis=1), study.folds[0].train[sorted(bought)]
    labels[kept] = study.corpus.labels[kept]
    np.testing.assert_array_equal(
        curve(relabelled(study, labels)).results[-1].memberships, honest.results[-1].memberships
    )


@pytest.mark.parametrize("name", ["acoustic", "thesis"])
def test_few_labels_and_self_training_use_only_the_drawn_labels(study, name, monkeypatch):
    study, rounds = one_fold(study.split("random")), []
    start = budgets.draw(study.corpus.labels[study.folds[0].train], 8, 0)
    monkeypatch.setattr(budgets, "draw", lambda *_: start)
    guess = self_training.self_train
    monkeypatch.setattr(self_training, "self_train", lambda *given: (rounds.append(1), guess(*given))[1])
    honest = budgets.few_labels(study, emonb.make(name), 8, 0).memberships
    assert bool(rounds) == (name == "acoustic")
    labels, kept = np.roll(study.corpus.labels, 2, axis=1), study.folds[0].train[start]
    labels[kept] = study.corpus.labels[kept]
    np.testing.assert_array_equal(
        budgets.few_labels(relabelled(study, labels), emonb.make(name), 8, 0).memberships, honest
    )


def test_knn_experiment_uses_only_its_reference_set(study, monkeypatch):
    study = one_fold(study)

    def experiment(of):
        return budgets.knn_experiment(of, emonb.make("thesis"), k=3, ps=[0.5], per_class=4)

    honest = experiment(study)
    start = np.flatnonzero(honest.labellings[0].bought.any(axis=1))
    assert honest.spent == len(start) == 24 and honest.kept[1.0] == 0 < honest.kept[0.5]
    labels, kept = np.roll(study.corpus.labels, 2, axis=1), study.folds[0].train[start]
    labels[kept] = study.corpus.labels[kept]
    monkeypatch.setattr(budgets, "draw", lambda *_: start)
    np.testing.assert_array_equal(
        experiment(relabelled(study, labels)).by_p[0.5].memberships, honest.by_p[0.5].memberships
    )
    only_labelled = (
        emonb.make("thesis").fit(study.views[kept], labels[kept]).predict_proba(study.views[study.folds[0].test])
    )
    np.testing.assert_allclose(honest.by_p[1.0].memberships, only_labelled, atol=0.01)


def test_scikit_learn_accepts_views_and_names(study):
    names = np.array(study.corpus.classes)[study.corpus.crisp]
    assert cross_val_score(emonb.make("thesis", sets=["mfcc", "f0"]), study.views, names, cv=3).mean() > 0.4


@pytest.mark.parametrize("name", ["thesis", "acoustic"])
def test_any_number_of_jobs_gives_the_same_numbers(study, name):
    one, three = (replace(study, jobs=jobs, folds=study.folds[:3]).run(emonb.make(name)) for jobs in (1, 3))
    np.testing.assert_array_equal(one.memberships, three.memberships)


def test_centring_in_the_kernel_equals_centring_the_vectors(study):
    support = emonb.make().fit(study.views, study.corpus.labels).head_.support
    pool = support.points
    x = pool.x - (support.trust[:, None] * support.space.voices)[pool.voice]
    expected = np.square(x[:9, None] - x).sum(axis=2)
    assert support.trust[:-1].min() > 0.9
    np.testing.assert_allclose(support.distances(pool[:9], support.inner(pool[:9]), centred=True), expected, atol=1e-4)


def test_a_speaker_with_one_emotion_is_not_centred_away(study):
    speaker = np.unique(study.corpus.speakers, return_inverse=True)[1]
    rows = np.flatnonzero(study.corpus.crisp == speaker)
    labels = study.corpus.labels[rows] * (np.arange(len(rows)) % 2)[:, None]
    system = emonb.make().fit(study.views[rows], labels)
    assert system.head_.support.trust.max() < 0.05
    assert np.mean(system.predict(study.views[rows]) == study.corpus.crisp[rows]) > 0.9


def test_landmarks_come_close_to_the_exact_fit(study, monkeypatch):
    exact = study.run(emonb.make()).uar
    monkeypatch.setattr(training, "MOST_SUPPORT", 120)
    assert study.run(emonb.make()).uar > exact - 0.06
    assert budgets.few_labels(study, emonb.make(), 5, 0).uar > 0.45


def test_unlabelled_clips_help_and_memberships_are_calibrated(study):
    known = study.split("random")
    assert (
        budgets.few_labels(known, emonb.make(), 4, 0).uar
        > budgets.few_labels(known, emonb.make(), 4, 0, unlabelled=False).uar
    )
    result = study.run(emonb.make())
    assert result.memberships.max(axis=1).mean() == pytest.approx(result.accuracy, abs=0.07)


def test_ask_gives_the_least_confident_and_never_repeats(study):
    labels = study.corpus.labels * (np.arange(len(study.corpus)) % 7 == 0)[:, None]
    system = emonb.make("thesis").fit(study.views, labels)
    learner = Learner(system, labels, "highest")
    sureness = np.where(labels.any(axis=1), 2, system.predict_proba(study.views).max(axis=1))
    first = learner.ask(10)
    assert first.tolist() == np.argsort(sureness)[:10].tolist()
    learner.tell(first, study.corpus.labels[first])
    assert not set(learner.ask(1000)) & set(first) and len(learner.ask(1000)) == (~labels.any(axis=1)).sum() - 10


def test_a_learner_keeps_the_names_of_the_classes(study):
    names = np.array(study.corpus.classes)[study.corpus.crisp]
    known = np.arange(len(names)) % 5 == 0
    system = emonb.make().fit(study.views, np.where(known, names, ""))
    learner = Learner(system, study.corpus.labels * known[:, None])
    learner.tell(rows := learner.ask(10), study.corpus.labels[rows])
    assert np.mean(system.predict(study.views) == names) > 0.7


@pytest.mark.parametrize("name", SYSTEMS)
def test_prepare_and_relabel_are_the_two_halves_of_fit(study, name):
    system, fold = emonb.make(name, sets=["mfcc", "plp"]), study.folds[0]
    labels, strangers = study.corpus.labels[fold.train], study.views[fold.test]
    expected = clone(system).fit(study.views[fold.train], labels).predict_proba(strangers)
    system.fit(strangers, study.corpus.labels[fold.test])  # Nothing of this may be left over.
    system.prepare(study.views, fold.train, labels)
    with pytest.raises(NotFittedError):
        system.predict(strangers)
    np.testing.assert_allclose(system.relabel(labels).predict_proba(strangers), expected, atol=1e-6)


def test_a_cached_pool_equals_a_fresh_one_and_can_predict(study, tmp_path, monkeypatch):
    monkeypatch.setenv("EMONB_CACHE", str(tmp_path))
    system, fold = emonb.make("thesis", sets=["mfcc", "plp"]), study.folds[0]
    labels = study.corpus.labels[fold.train]
    expected = clone(system).fit(study.views[fold.train], labels).predict_proba(study.views[fold.test])
    study.represent(system, fold, labels)
    monkeypatch.setattr(type(system), "make_pool", None)
    pool, tested = study.represent(system, fold, labels)
    fitted = system.on(pool).relabel(labels)
    np.testing.assert_allclose(fitted.decide(tested), expected, atol=1e-9)
    np.testing.assert_allclose(fitted.predict_proba(study.views[fold.test]), expected, atol=1e-9)


def test_late_hmm_sums_whole_log_likelihoods_of_nearly_all_the_variance():
    frames = [np.random.default_rng(row).normal(size=(20 + row % 9, 60)) for row in range(36)]
    views = emonb.Views({"wide": frames, "mfcc12": [x[:, :12] for x in frames]})
    system = LateHMM(list(views), states=1, mixtures=1).fit(views, np.arange(36) % 2)
    clips = system.transform(views[:5])
    expected = [[[each.score(x) for each in system.head_.models[name]] for x in clips[name]] for name in views]
    np.testing.assert_allclose(system.head_.scores(clips), expected, rtol=1e-6)
    assert system.decide(clips).argmax(axis=1).tolist() == np.sum(expected, axis=0).argmax(axis=1).tolist()
    assert system.representation_.matrices["wide"].shape[1] >= 58


def test_training_development_and_test_have_different_speakers(study):
    test, development = (conversations.fixed_split(study, part).folds[0] for part in ("split", "development"))
    groups = [set(study.corpus.speakers[rows]) for rows in (test.train, development.test, test.test)]
    assert list(map(len, groups)) == [3, 1, 2] and len(set.union(*groups)) == 6
    system, labels = emonb.make("late-hmm", sets=["avec", "mfcc12"], states=1), study.corpus.labels.copy()
    labels[test.test] = np.roll(labels[test.test], 1, axis=1)
    honest, scrambled = (conversations.compare_weights(of, system) for of in (study, relabelled(study, labels)))
    assert all(np.array_equal(honest[way].weights, scrambled[way].weights) for way in honest)
    assert not np.allclose(honest["mmi"].weights, honest["mmi on training"].weights, atol=1e-3)


def test_a_thesis_model_without_whitening_can_be_stored(demo, tmp_path):
    model = emonb.train(demo[:72], emonb.make("thesis", sets=["mfcc"], whiten=False))
    model.save(tmp_path / "model")
    before, after = (each.predict(demo[100])[0].memberships for each in (model, emonb.Model.load(tmp_path / "model")))
    assert after == pytest.approx(before) and model.system.representation_.scalers["mfcc"].scale.ndim == 1


def test_the_papers_protocol_on_synthetic_conversations(demo, write_manifest):
    words = conversations.stand_in(demo, "emotion", ["arousal"])["arousal"]
    parts = {"s1": "Train", "s2": "train", "s3": "train", "s4": "devel", "s5": "test", "s6": "test"}
    rows = [
        {"file": str(clip.path), "start": clip.start, "end": clip.end, "split": parts[clip.speaker]}
        | {"activation": clip.columns["arousal"], "power": clip.columns["power"], "valence": clip.columns["valence"]}
        | {"expectation": float(clip.columns["rd"]) / 10}
        for clip in words.clips
    ]
    manifest = write_manifest(list(np.random.default_rng(0).permutation(rows)))
    for target in ("activation", "expectation", "power", "valence"):
        corpus = emonb.load(manifest, target=target)
        summary = emonb.evaluate(corpus, emonb.make("late-hmm", states=2, mixtures=2))
        assert summary["folds"] == "split" and summary["classes"] == ["high", "low"] and summary["uar"] > 0.55
        assert set(summary["beside"]) == {"development", "unfiltered"}
        assert summary["clips"] == (corpus.labelled & (folds.parts(corpus) == "split")).sum()
    study = emonb.Study.of(corpus, ["mfcc12"], "random")
    for fold in study.folds:
        assert not {study.corpus.clips[i].path for i in fold.train} & {study.corpus.clips[i].path for i in fold.test}


@pytest.mark.skipif(not os.environ.get("EMONB_TEST_ENCODER"), reason="set EMONB_TEST_ENCODER=openai/whisper-tiny")
def test_pretrained(own_rows, write_manifest, run, tmp_path):
    import torch
    import transformers

    from emonb.features import pretrained

    name, x = os.environ["EMONB_TEST_ENCODER"], np.random.default_rng(0).normal(0, 0.1, 480000).astype("f4")
    model, front = transformers.AutoModel.from_pretrained(name).encoder, pretrained._load(name)[1]
    with torch.inference_mode():
        own = model(front(x, sampling_rate=16000, return_tensors="pt").input_features, output_hidden_states=True)
    expected = torch.cat(own.hidden_states[2:4]).mean(dim=1).flatten()
    alone, (short, whole) = pretrained.layer_means(name, [x[:9000]]), pretrained.layer_means(name, [x[:9000], x])
    rounding = 0.05 if pretrained._hardware()[1] else 1e-3
    np.testing.assert_allclose(whole, expected, atol=rounding, rtol=rounding)
    np.testing.assert_allclose(short, alone[0], atol=rounding, rtol=rounding)
    manifest = write_manifest(own_rows[:24])
    assert run("train", manifest, "--system", "pretrained", "--encoder", name, "-o", tmp_path / "m")[0] == 0
    found = emonb.Model.load(tmp_path / "m").predict([tmp_path / row["file"] for row in own_rows[24:]])
    assert np.mean([each.emotion == row["emotion"] for each, row in zip(found, own_rows[24:])]) > 0.9


@pytest.mark.skipif(not os.environ.get("EMONB_TEST_ENCODER"), reason="set EMONB_TEST_ENCODER=openai/whisper-tiny")
def test_an_encoder_whose_weights_are_missing_is_refused(own_rows, write_manifest, run, tmp_path):
    import transformers
    from safetensors.torch import load_file, save_file

    name, folder = os.environ["EMONB_TEST_ENCODER"], tmp_path / "encoder"
    transformers.AutoModel.from_pretrained(name).save_pretrained(folder)
    transformers.AutoFeatureExtractor.from_pretrained(name).save_pretrained(folder)
    weights = load_file(folder / "model.safetensors")
    save_file({f"backbone.{key}": value.clone() for key, value in weights.items()}, folder / "model.safetensors")
    options = ["--system", "pretrained", "--encoder", folder, "-o", tmp_path / "f.npz"]
    status, _, err = run("features", write_manifest(own_rows[:2]), *options)
    assert status == 1 and "lacks" in err and "save_pretrained" in err and not (tmp_path / "f.npz").exists()
