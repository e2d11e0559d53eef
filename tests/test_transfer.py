"""The models that come with emonb, head starts, and several corpora at once."""

import csv
import io
import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from test_inputs import FORMS

import emonb
from emonb import EmonbError, audio, budgets
from emonb.core import Copies
from emonb.labelling import Labelling
from emonb.model.model import SHIPPED
from emonb.systems import ready
from emonb.systems.acoustic import training
from emonb.systems.acoustic.start import Start

QUICK = {"sets": ["melody", "timbre"], "robust": False}
CLASS_INDICES = {"anger": 0, "neutral": 1, "fear": 2}


def table(text):
    return list(csv.DictReader(io.StringIO(text)))


@pytest.fixture(scope="module")
def start(demo):
    """A model of three speakers."""
    return emonb.train(demo[:108], emonb.make(**QUICK))


@pytest.fixture(scope="module")
def others(study):
    return study.subset(np.arange(108, 216))


def test_predict_needs_no_model_and_no_torch(demo):
    code = "import sys, emonb.cli; emonb.cli.main(sys.argv[1:]); assert 'torch' not in sys.modules"
    done = subprocess.run([sys.executable, "-c", code, "predict", demo.clips[0].path], capture_output=True, text=True)
    assert not done.returncode and not done.stderr
    assert list(table(done.stdout)[0])[3:] == ["emotion", "anger", "happiness", "neutral", "sadness"]


def test_the_shipped_models_are_small_current_and_hold_no_clips():
    assert {"ready", "ready-pretrained"} < {path.stem for path in SHIPPED.iterdir()}
    for path in SHIPPED.iterdir():
        model = emonb.Model.load(path.stem)
        assert path.stat().st_size < 2e6 and not any(each.is_outdated for each in model.sets), "Run `make ready`."
        assert model.system.representation_.weights.shape[1] <= 8


def test_ready_transfers_to_another_corpus_and_calls_ordinary_speech_neutral():
    random = np.random.default_rng(0)
    shared_means = random.normal(0, 0.25, (3, 60))
    ordinary_offset = 3 * (shared_means[0] - shared_means[1]) * (np.arange(60) < 15)  # Some features resemble anger.

    def make_corpus(classes, offset=0.0):
        labels, speakers = np.arange(300) % len(classes), np.arange(300) // 30
        means = shared_means[[CLASS_INDICES[name] for name in classes]] + random.normal(0, 0.25, (len(classes), 60))
        x = offset + means[labels] + random.normal(0, 0.3, (10, 60))[speakers] + random.normal(size=(300, 60))
        views = emonb.Views({"x": x.astype("f4")}, speakers)
        copies = Copies(emonb.Views({"x": views["x"] + random.normal(0, 0.1, x.shape).astype("f4")}), np.arange(300))
        return ready.TrainingCorpus(views, [copies], np.eye(len(classes))[labels], classes)

    two_classes, three_classes = ["anger", "neutral"], ["anger", "neutral", "fear"]
    corpora = [make_corpus(classes) for classes in (three_classes, two_classes, two_classes, three_classes)]
    system = ready.learn(corpora, make_corpus(["neutral"], ordinary_offset), two_classes)
    probabilities = np.vstack([system.predict_proba(make_corpus(two_classes).views) for _ in range(10)])
    accuracy = np.mean(probabilities.argmax(axis=1) == np.arange(3000) % 2)
    assert system.classes_.tolist() == two_classes
    assert system.opinions(corpora[0].views)[1].shape == (300, 3)
    assert accuracy > 0.7
    assert probabilities.max(axis=1).mean() == pytest.approx(accuracy, abs=0.06)

    ordinary_views = [make_corpus(["neutral"], ordinary_offset).views for _ in range(10)]
    uninformed = ready.learn(corpora, make_corpus(["neutral"]), two_classes)
    informed_recall, uninformed_recall = (
        np.mean([model.predict(views) == "neutral" for views in ordinary_views]) for model in (system, uninformed)
    )
    assert informed_recall > uninformed_recall + 0.05


def test_a_start_helps_with_few_labels_by_any_names_and_costs_little_with_many(start, others):
    def few(study, **options):
        return np.mean([budgets.few_labels(study, emonb.make(**QUICK, **options), 1, s).uar for s in range(4)])

    def named(*classes):
        return replace(others, corpus=replace(others.corpus, classes=classes))

    plain, matched = few(others), few(others, start=start)
    assert few(named("angry", "bored", "afraid", "happy", "neutral", "sad"), start=start) == matched
    assert matched > plain + 0.1 and few(named(*"abcdef"), start=start) > plain + 0.02
    everything = [others.run(emonb.make(**QUICK, start=each)).uar for each in (start, None)]
    assert everything[0] > everything[1] - 0.01


def test_names_reach_the_start_through_fit_and_through_landmarks(start, others, monkeypatch):
    assert Start(None, np.array(["anger", "calm", "neutral"]), 1).first_guess(["calm", "x"])[:, 0].tolist() == [
        0,
        0.25,
        0,
    ]
    views, names = others.views, np.array(others.corpus.classes)[others.corpus.crisp]
    few = np.where(np.arange(108) < 6, names, "")
    by_name = emonb.make(**QUICK, start=start).fit(views, few).predict_proba(views)
    system = emonb.make(**QUICK, start=start, classes=others.corpus.classes)
    np.testing.assert_allclose(
        system.fit(views, others.corpus.labels * (few != "")[:, None]).predict_proba(views), by_name
    )
    exact = others.run(system).uar
    monkeypatch.setattr(training, "MOST_SUPPORT", 40)
    assert others.run(system).uar > exact - 0.08


@pytest.mark.parametrize("name", ["ready", "own"])
def test_a_started_model_needs_no_other_file(name, start, demo, tmp_path):
    options = {"start": emonb.Model.load("ready")} if name == "ready" else QUICK | {"start": start}
    model = emonb.train(demo[108:150], emonb.make(**options))
    model.save(tmp_path / "model")
    before, after = (each.predict(demo[200:203]).to_frame() for each in (model, emonb.Model.load(tmp_path / "model")))
    np.testing.assert_allclose(after[model.classes], before[model.classes], atol=1e-5)


def test_a_start_is_never_scored_on_its_own_audio_however_encoded(start, demo, write_manifest, run, tmp_path):
    start.save(tmp_path / "start")
    rows = [{"file": c.path, "emotion": c.columns["emotion"], "speaker": c.speaker} for c in demo.clips[108:]]
    for i, form in enumerate(["a.mp3", "a.m4a", "a.webm", "quiet.wav", "padded.wav", "24 bit, 44 kHz.wav"]):
        FORMS[form](tmp_path / form, 0.8 * audio.read(demo.clips[7 * i].path))
        rows.append({"file": form, "emotion": demo.clips[7 * i].columns["emotion"], "speaker": f"x{i % 2}"})
    options = ["--sets", "melody,timbre", "-p", "robust=false", "--start", tmp_path / "start", "--json"]
    _, out, err = run("evaluate", write_manifest(rows), *options)
    assert json.loads(out)["clips"] == 108 and "Left out 6 clips that the start was trained on" in err
    assert "was trained on 6 of the 6 clips" in run("evaluate", write_manifest(rows[-6:]), *options)[2]
    second = emonb.train(demo[108:130], emonb.make(**QUICK, start=start))
    with pytest.raises(EmonbError, match="would mean nothing"):
        budgets.few_labels(emonb.Study.of(demo[:72], QUICK["sets"], copies=()), emonb.make(**QUICK, start=second), 1, 0)


def test_commands_take_a_start_and_say_when_they_cannot(own_rows, write_manifest, run, tmp_path):
    manifest = write_manifest([row | {"emotion": row["emotion"] * (i % 9 == 0)} for i, row in enumerate(own_rows)])
    assert len(table(run("suggest", manifest, "--start", "ready", "-n", 3)[1])) == 3
    labelling = Labelling(manifest, start="ready")
    assert not labelling.problem and labelling._learner.system.classes == ("anger", "sadness")
    for words, cause in (
        (["--system", "thesis"], "cannot take a head start"),
        (["--sets", "f0"], "needs the feature set"),
    ):
        assert cause in run("train", manifest, "--start", "ready", *words, "-o", tmp_path / "model")[2]


def test_several_corpora_keep_their_speakers_apart(own_rows, write_manifest, run, tmp_path):
    first = write_manifest([row | {"speaker": "03"} for row in own_rows[:12]], "a.csv")
    other = {"anger": "Angry", "sadness": "sad"}
    second = write_manifest(
        [row | {"speaker": 3, "emotion": other[row["emotion"]]} for row in own_rows[12:24]], "b.csv"
    )
    joined = emonb.join([emonb.load(first), emonb.load(second)], rename={"angry": "anger", "sad": ""})
    assert set(joined.speakers) == {"a.csv 3", "b.csv 3"} and joined.labels.sum(axis=0).tolist() == [12, 6]
    options = ["--sets", "melody", "-p", "robust=false", "--rename", "angry=anger,sad=sadness"]
    summary = json.loads(run("evaluate", first, second, *options, "--json")[1])
    assert (summary["folds"], summary["clips"], summary["classes"]) == ("speakers", 24, ["anger", "sadness"])
    assert "24 labelled clips" in run("train", first, second, *options, "-o", tmp_path / "model")[2]
    assert "Did you mean 'angry'" in run("evaluate", second, "--rename", "angri=anger")[2]
    shutil.copy(first, tmp_path / "c.csv")
    assert "in two of the corpora" in run("evaluate", first, tmp_path / "c.csv")[2]
    third = write_manifest([own_rows[24] | {"emotion": "glee"}, *own_rows[25:]], "d.csv")
    out = run("evaluate", second, "--test", third, *options)[1]
    assert "Chance is 50.0%" in out and "only one corpus has them: glee" in out
