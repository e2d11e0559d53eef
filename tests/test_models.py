"""Model files of every format, and what a model remembers of its training."""

import csv
import hashlib
import io
import json
import os
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile

import emonb
from emonb import EmonbError, audio, features, systems
from emonb._runtime import archive, files
from emonb.features.analysis import Analysis
from emonb.systems.vectors import VectorSystem

STORED = Path(__file__).parent / "stored"


def shares(model, source, **options):
    return np.array([list(each.memberships.values()) for each in model.predict(source, **options)])


def rewritten(source, target, change):
    """Copy a model file, after `change(description, arrays)`."""
    with zipfile.ZipFile(source) as file:
        description, tree = json.loads(file.read("model.json")), archive.read(file)
    change(description, tree)
    with zipfile.ZipFile(target, "w") as file:
        file.writestr("model.json", json.dumps(description))
        archive.write(file, tree)
    return target


@pytest.mark.parametrize("system", ["acoustic", "thesis", "late-hmm"])
def test_a_saved_model_predicts_the_same(system, own_rows, write_manifest, run, tmp_path):
    rows = [row | {"emotion": {"anger": "=zorn()", "sadness": "file"}[row["emotion"]]} for row in own_rows]
    model = emonb.train(write_manifest(rows[:24]), system)
    model.save(tmp_path / "model")
    tested = write_manifest(rows[24:], "test.csv")
    printed = list(csv.DictReader(io.StringIO(run("predict", tmp_path / "model", tested)[1])))
    assert list(printed[0]) == ["file", "start", "end", "emotion", "'=zorn()", "emotion:file"]
    assert np.mean([files.unguard(p["emotion"]) == row["emotion"] for p, row in zip(printed, rows[24:])]) > 0.9
    everyone = write_manifest(rows, "all.csv")
    np.testing.assert_allclose(
        shares(emonb.Model.load(tmp_path / "model"), everyone), shares(model, everyone), atol=1e-5
    )


@pytest.mark.parametrize("path", sorted(STORED.glob("*.emonb")), ids=lambda path: path.name)
def test_models_of_every_format_still_predict_the_same_and_save_again(path, tmp_path):
    expected = json.loads(path.with_suffix(".json").read_text())
    emonb.Model.load(path).save(tmp_path / "again")
    for file in (path, tmp_path / "again"):
        (found,) = emonb.Model.load(file).predict([STORED / "synthetic.flac"])
        # Corrections to the features move them a little, and so does the processor's rounding in an LF fit.
        ratings = {f"{scale} {end}": v for scale, each in found.ratings.items() for end, v in each._asdict().items()}
        assert found.memberships | ratings == pytest.approx(expected, abs=0.02)


def test_format_1_still_knows_its_speakers_in_its_folder(tmp_path, write_manifest):
    def trained_here(description, _):  # Format 1 kept this hash of the folder's path.
        folder = hashlib.sha256(repr(str(tmp_path.resolve())).encode() + b"\0").hexdigest()[:32]
        description["contents"]["items"]["folders"] = [folder]

    shutil.copy(STORED / "synthetic.flac", tmp_path)
    manifest = write_manifest([{"file": "synthetic.flac", "speaker": "s2"}])
    emonb.Model.load(rewritten(STORED / "format-1-speakers.emonb", tmp_path / "old", trained_here)).save(
        tmp_path / "new"
    )
    for name in ("old", "new"):  # The numbers are those that version 0.1 gave.
        np.testing.assert_allclose(
            shares(emonb.Model.load(tmp_path / name), manifest), [[0.0484, 0.127, 0.8245]], atol=1e-3
        )
    elsewhere = emonb.Model.load(STORED / "format-1-speakers.emonb")
    np.testing.assert_allclose(shares(elsewhere, manifest), [[0.0768, 0.0725, 0.8507]], atol=1e-3)


def test_damaged_and_newer_models_are_refused(model_file, tmp_path):
    whole = model_file.read_bytes()
    flipped = whole[: len(whole) // 2] + bytes([whole[len(whole) // 2] ^ 1]) + whole[len(whole) // 2 + 1 :]
    for damaged in (whole[:-100], flipped, b""):
        (tmp_path / "model").write_bytes(damaged)
        with pytest.raises(EmonbError, match="damaged"):
            emonb.Model.load(tmp_path / "model")
    with pytest.raises(EmonbError, match="Upgrade"):
        emonb.Model.load(rewritten(model_file, tmp_path / "model", lambda description, _: description.update(emonb=99)))


@pytest.mark.parametrize(
    "change, cause",
    [
        (lambda description, _: description.pop("classes"), "classes"),
        (lambda description, _: description["classes"].pop(), "head/seen points outside"),
        (lambda description, _: description["parameters"].update(colour=1), "colour"),
        (lambda description, _: description["feature_sets"][0].update(width=7), "spectrum/mean has the shape"),
        (lambda _, tree: tree["head"].pop("stranger"), "head/stranger is missing"),
        (lambda _, tree: tree["head"]["stranger"]["weights"].fill(np.nan), "stranger/weights holds"),
        (lambda _, tree: tree["representation"]["sets"]["melody"]["deviation"].fill(0), "above zero"),
    ],
)
def test_a_model_that_breaks_the_schema_is_refused_with_the_place(model_file, tmp_path, change, cause):
    with pytest.raises(EmonbError, match=f"damaged.*{cause}"):
        emonb.Model.load(rewritten(model_file, tmp_path / "model", change))


def test_a_failed_write_keeps_the_old_file(model_file, tmp_path, monkeypatch):
    def full(stream, *_, **__):
        stream.write(b"half")
        raise OSError(28, "No space left on device")

    (tmp_path / "model").write_bytes(b"old")
    monkeypatch.setattr(np.lib.format, "write_array", full)
    with pytest.raises(EmonbError, match="No space left.*Free some space"):
        emonb.Model.load(model_file).save(tmp_path / "model")
    assert os.listdir(tmp_path) == ["model"] and (tmp_path / "model").read_bytes() == b"old"


def test_a_changed_feature_set_never_changes_answers_in_silence(demo, model_file, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(features, "_ADDED", {})
    for version, width, cause in (
        ("1", 1, "version 1 of the feature set 'mine', and yours is 2"),
        (None, 2, "has 2 now"),
    ):
        features.register("mine", lambda clip: [clip.median_f0], version=version)
        model = emonb.train(demo[:40], emonb.make(sets=["mine"]))
        features.register("mine", lambda clip, width=width: [1.0] * width, version=version and "2")
        with pytest.raises(EmonbError, match=cause):
            model.predict(demo[:1])
    newer = rewritten(model_file, tmp_path / "model", lambda d, _: d["feature_sets"][0].update(version="99"))
    with pytest.raises(EmonbError, match="newer emonb"):
        emonb.Model.load(newer).predict(demo[:1])
    monkeypatch.setitem(features._BUILT_IN["acoustic"], "melody", 99)
    emonb.core.tell_once.cache_clear()
    assert emonb.Model.load(model_file).predict(demo[:1])[0].emotion and "corrected" in capsys.readouterr().err


def test_each_version_of_a_feature_set_keeps_its_values():
    """If this fails because you changed a set, raise its version in `features`, and add its new figures."""
    pinned, clip = json.loads((STORED / "features.json").read_text()), Analysis(audio.read(STORED / "synthetic.flac"))
    for name in set(features.names()) - {"encoder"}:
        values = features.lookup(name)(clip).astype(float)
        width, level, spread = pinned[f"{name} {features.lookup(name).version}"]
        assert values.shape[-1] == width
        assert [np.abs(values).mean(), values.std()] == pytest.approx([level, spread], rel=2e-3), name


def test_moving_or_renaming_a_corpus_changes_no_prediction(own_rows, write_manifest, tmp_path, tmp_path_factory):
    model, tested = emonb.train(write_manifest(own_rows[4:])), write_manifest(own_rows[:4], "test.csv")
    before = shares(model, tested)
    assert not np.allclose(before, shares(model, [tmp_path / row["file"] for row in own_rows[:4]]), atol=1e-4)
    moved = tmp_path.rename(tmp_path_factory.mktemp("elsewhere") / "moved")
    for row in own_rows[4:]:
        (moved / row["file"]).rename(moved / f"renamed {row['file']}")
    np.testing.assert_array_equal(shares(model, moved / "test.csv"), before)


def test_a_namesake_from_another_corpus_is_a_stranger(model_file, demo, write_manifest, tmp_path):
    model, others = emonb.Model.load(model_file), demo[:6]
    for clip in others.clips:
        shutil.copy(clip.path, tmp_path)
    twin = soundfile.read(demo.clips[40].path)[0][::-1]  # As long as a training file, and not the same.
    soundfile.write(tmp_path / demo.clips[40].file, twin, 16000)
    elsewhere = write_manifest([{"file": clip.file, "speaker": "s2"} for clip in others.clips])
    nameless = shares(model, [clip.path for clip in others.clips])
    np.testing.assert_allclose(shares(model, elsewhere), nameless, atol=1e-5)
    at_home = replace(others, clips=[replace(clip, speaker="s2") for clip in others.clips])
    assert not np.allclose(shares(model, at_home), nameless, atol=1e-4)
    assert not np.allclose(shares(model, elsewhere, adapt=True), nameless, atol=1e-4)


class NearestMean(VectorSystem):
    def __init__(self, sets=("f0", "plp"), sharpness=10.0):
        self.sets, self.sharpness = sets, sharpness

    def learn(self, vectors, labels):
        return {"means": labels.T @ vectors / (labels.sum(axis=0)[:, None] + 1e-9)}

    def apply(self, learnt, vectors):
        return emonb.core.softmax(-self.sharpness * np.square(vectors[:, None] - learnt["means"]).sum(axis=2))


def test_one_class_and_one_registration_make_a_system(demo, own_rows, write_manifest, tmp_path, monkeypatch):
    monkeypatch.setattr(systems, "_SYSTEMS", dict(systems._SYSTEMS))
    with pytest.raises(EmonbError, match="systems.register"):
        emonb.train(demo, NearestMean()).save(tmp_path / "model")
    systems.register("nearest", NearestMean)
    assert emonb.evaluate(demo, "nearest")["uar"] > 0.4
    model = emonb.train(demo, emonb.make("nearest", sharpness=3))
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(shares(emonb.Model.load(tmp_path / "model"), demo[:5]), shares(model, demo[:5]))
    assert len(emonb.suggest(write_manifest([row | {"emotion": ""} for row in own_rows]), 3, "nearest")) == 3
    del systems._SYSTEMS["nearest"]
    with pytest.raises(EmonbError, match="no system 'nearest'.*register"):
        emonb.Model.load(tmp_path / "model")
