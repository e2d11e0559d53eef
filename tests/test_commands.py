"""The command line, model files, the cache, and what happens when things go wrong."""

import csv
import io
import json
import os
import shutil
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soundfile
from praatio import textgrid

import emonb
from emonb import audio, extraction, features
from emonb._runtime import cache, files


def table(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_help_and_import_load_nothing_heavy():
    code = "import sys, emonb, emonb.cli; emonb.cli.parser(); print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_evaluate(run, own_rows, write_manifest):
    summary = json.loads(run("evaluate", "demo", "--system", "thesis", "--folds", "random", "--json")[1])
    counts = np.array(summary["confusion"])
    assert summary["uar"] == pytest.approx((counts.diagonal() / counts.sum(axis=1)).mean())
    assert summary["interval"][0] < summary["uar"] < summary["interval"][1] and len(summary["sets"]) == 8
    assert 0.5 < summary["beside"]["speakers"] < 1 and set(summary["genders"]) == {"male", "female"}
    assert "(synthetic speech), held-out speakers, 108 clips" in run("evaluate", "demo", "--gender", "male")[1]


def test_another_corpus(run, demo, own_rows, write_manifest):
    others = [{"file": c.path, "emotion": c.columns["emotion"]} for c in demo.clips if c.speaker in ("s4", "s5", "s6")]
    train = write_manifest(others, "others.csv")
    status, out, err = run("evaluate", train, "--test", write_manifest(own_rows), "--json")
    summary = json.loads(out)
    assert status == 0 and summary["classes"] == ["anger", "sadness"] and "boredom" in err
    assert summary["clips"] == 36 and summary["uar"] > 0.9
    swapped = [row | {"emotion": {"anger": "sadness", "sadness": "anger"}[row["emotion"]]} for row in own_rows]
    assert emonb.evaluate(train, test=write_manifest(swapped))["uar"] == pytest.approx(1 - summary["uar"])


@pytest.mark.parametrize(
    "line, cause",
    [
        ("evaluate nowhere.csv", "neither a manifest"),
        ("evaluate demo --system svm", "Choose from: acoustic"),
        ("evaluate demo --target arousel", "Did you mean 'arousal'"),
        ("evaluate demo --folds ten", "invalid choice"),
        ("evaluate demo --jobs 0", "from 1 up"),
        ("evaluate demo --system late-hmm -p state=2", "It has: mixtures, states"),
        ("evaluate demo --system late-hmm -p states=two", "a value like 3"),
        ("features demo --sets mfc -o x.npz", "no feature set 'mfc'"),
        ("features demo --sets ltms_a:100 -o x.npz", "250 to 900"),
        ("features demo -o x.txt", ".npz or .csv"),
        ("predict nowhere a.wav", "Cannot read the model"),
        ("predict nowhere .", "not a folder with audio"),
        ("book -p kk=3", "Did you mean 'k'"),
        ("sweep semi-supervised -p p=0.5,1.5 --out x", "from 0 to 1"),
        ("sweep semi-supervised -p k=2.5 --out x", "whole number"),
        ("sweep semi-supervised -p q=1 --out x", "Valid: corpus, target, any_sound, k, p"),
        ("sweep semisupervised -p k=1 --out x", "Choose from: active-learning"),
    ],
)
def test_bad_input_gets_one_line(run, line, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, out, err = run(*line.split())
    assert status and not out and cause in err and len(err.splitlines()) == 1 and not os.listdir()


def test_features(run, own_rows, write_manifest, tmp_path):
    manifest = write_manifest(own_rows[:3])
    for name in ("f.npz", "f.csv", "f.npz", "f.csv"):
        assert run("features", manifest, "--sets", "mfcc,f0", "-o", tmp_path / name)[0] == 0
    arrays, rows = np.load(tmp_path / "f.npz"), table((tmp_path / "f.csv").read_text())
    assert arrays["file"].tolist() == [row["file"] for row in rows] and arrays["f0"].shape == (3, 6)
    first = arrays["mfcc"][: arrays["mfcc_lengths"][0]]
    assert float(rows[0]["mfcc.c02_mean.ln_power"]) == pytest.approx(first[:, 1].mean(), rel=1e-4)
    assert arrays["f0_names"][0] == "f0.mean.Hz" and arrays["manifest_speaker"][0] == rows[0]["speaker"] == "s1"
    before = manifest.read_bytes()
    assert run("features", manifest, "-o", manifest)[0] == run("train", "demo", "-o", manifest)[0] == 1
    assert manifest.read_bytes() == before


def test_no_output_replaces_a_file_that_we_did_not_write(run, own_rows, write_manifest, model_file, tmp_path):
    manifest, clip, table = write_manifest(own_rows[:3]), tmp_path / own_rows[0]["file"], tmp_path / "f.csv"
    commands = {
        "paper.pdf": ["predict", model_file, clip, "--plot"],
        "f.csv": ["features", manifest, "--sets", "f0", "-o"],
        "notes.txt": ["predict", model_file, clip, "-o"],
        "mine.TextGrid": ["predict", model_file, clip, "--textgrid"],
        "all.csv": ["export", manifest, "-o"],
    }
    for name, words in commands.items():
        assert [run(*words, tmp_path / name)[0] for _ in range(2)] == [0, 0]
        edited = (tmp_path / name).read_bytes() + b"\n"
        (tmp_path / name).write_bytes(edited)
        status, _, err = run(*words, tmp_path / name)
        assert status == 1 and "delete" not in err and (tmp_path / name).read_bytes() == edited
    table.unlink()
    run(*commands["f.csv"], table)
    assert "what this command reads" in run("features", table, "-o", table)[2]


def test_labels_that_mislead_are_named_wherever_they_are_used(run, own_rows, write_manifest, tmp_path):
    followed = [row | {"emotion": "sadness" if row["speaker"] == "s2" else "anger"} for row in own_rows]
    cases = {
        "follow the speakers": followed,
        "on both sides of the `split`": [
            row | {"split": ("train", "test")[i % 4 // 2]} for i, row in enumerate(own_rows)
        ],
        "(row 2) looks like a typo for 'anger'": [own_rows[0] | {"emotion": "angr"}, *own_rows[1:]],
    }
    for words, rows in cases.items():
        manifest, quick = write_manifest(rows), ["--sets", "f0", "-p", "robust=false"]
        assert words in run("check", manifest)[1] and words in run("evaluate", manifest, *quick)[2]
        assert words in run("train", manifest, *quick, "-o", tmp_path / "model")[2]
    assert "Nothing is wrong" in run("check", write_manifest(own_rows))[1]


def test_suggest_from_no_labels_onwards(run, own_rows, write_manifest):
    truth, known = {row["file"]: row["emotion"] for row in own_rows}, {}
    for _ in range(3):
        manifest = write_manifest([row | {"emotion": known.get(row["file"], "")} for row in own_rows])
        picked = table(run("suggest", manifest, "-n", 4)[1])
        assert len({row["file"] for row in picked} - set(known)) == 4 and list(picked[0]) == list(own_rows[0])
        known |= {row["file"]: truth[row["file"]] for row in picked}
        assert set(known.values()) == {"anger", "sadness"}
    assert run("suggest", write_manifest(own_rows))[1] == "file,emotion,speaker\n"


def test_timeline(run, demo, model_file, tmp_path):
    def said(emotion):
        return [audio.read(c.path) for c in demo.clips if c.columns["emotion"] == emotion][:9]

    angry, sad = np.concatenate(said("anger")), np.concatenate(said("sadness"))
    room = np.random.default_rng(0).normal(0, 0.01, 12 * 16000)
    soundfile.write(tmp_path / "long.flac", np.concatenate([angry, room, sad]), 16000)
    options = ["--plot", tmp_path / "t.png", "--textgrid", tmp_path / "t.TextGrid"]
    rows = table(run("predict", model_file, tmp_path / "long.flac")[1])
    assert rows == table(run("predict", model_file, tmp_path / "long.flac", *options)[1])
    assert [row["start"] for row in rows[1:]] == [row["end"] for row in rows[:-1]]
    assert float(rows[-1]["end"]) == (len(angry) + len(room) + len(sad)) / 16000
    spoken = [row for row in rows if row["emotion"]]
    before, after = ([row for row in spoken if (16000 * float(row["start"]) < len(angry)) == b] for b in (True, False))
    assert {row["emotion"] for row in before} <= {"anger", "happiness"} and {r["emotion"] for r in after} == {"sadness"}
    assert float(after[0]["start"]) - float(before[-1]["end"]) == pytest.approx(12, abs=1)
    tier = textgrid.openTextgrid(tmp_path / "t.TextGrid", False).getTier("emotion")
    assert [entry.label for entry in tier.entries] == [row["emotion"] for row in rows if row["emotion"]]
    assert (tmp_path / "t.png").read_bytes()[1:4] == b"PNG"


def test_timeline_memory_does_not_grow(demo, model_file, tmp_path):
    model, peaks = emonb.Model.load(model_file), []
    model.predict([demo.clips[0].path])
    for minutes in (4, 12):
        turn = np.pad(audio.read(demo.clips[0].path), (0, 32000))
        soundfile.write(tmp_path / "long.wav", np.resize(turn, minutes * 960000), 16000)
        tracemalloc.start()
        assert sum(1 for _ in model.timeline(tmp_path / "long.wav")) > 15 * minutes
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("EMONB_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_the_cache_follows_content_and_survives_damage(own_rows, write_manifest, own_cache, tmp_path, run):
    corpus = emonb.load(write_manifest(own_rows[:2]))
    before = emonb.extract(corpus, ["plp"])[1]["plp"]
    first, second = own_cache.glob("arrays/*/*")
    first.write_bytes(first.read_bytes()[:30])
    second.write_bytes(second.read_bytes()[:20] + b"\1\2\3\4" + second.read_bytes()[24:])
    np.testing.assert_array_equal(emonb.extract(corpus, ["plp"])[1]["plp"], before)
    corpus.clips[0].path.write_bytes(corpus.clips[1].path.read_bytes())
    np.testing.assert_array_equal(emonb.extract(corpus, ["plp"])[1]["plp"], before[[1, 1]])
    (own_cache / "arrays" / "mine.txt").touch()
    assert "arrays: 0.0 MB" in run("cache", "--clear", "all")[1]
    assert [path.name for path in own_cache.rglob("*") if path.is_file()] == ["mine.txt"]


@pytest.mark.parametrize("sets", ["f0", "mine"])
def test_an_edit_to_the_analysis_reaches_compiled_loops_and_users_sets(sets, demo, tmp_path):
    shutil.copytree(Path(emonb.__file__).parent, tmp_path / "emonb", ignore=shutil.ignore_patterns("__pycache__"))
    # A loop in one file that calls a loop in another, as the real ones do, but quick to compile.
    (tmp_path / "emonb/features/prosody.py").write_text(
        "from emonb._runtime.jit import kernel\nfrom emonb.features.dsp import dot\n"
        "@kernel\ndef power(x):\n    return dot(x, x) / len(x)\n"
        "def f0(clip):\n    return [power(clip.signal)]\n"
    )
    code = (
        "import emonb; from emonb.features import prosody, register; register('mine', prosody.f0, version='1');"
        f"print(emonb.extract(emonb.load([{str(demo.clips[0].path)!r}]), [{sets!r}])[1][{sets!r}].item())"
    )

    def power():
        return float(subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path))

    assert power() == pytest.approx(0.01, rel=1e-3)
    dsp = tmp_path / "emonb/features/dsp.py"
    dsp.write_text(dsp.read_text().replace("total += a[i] * b[i]", "total += 2 * a[i] * b[i]"))
    assert power() == pytest.approx(0.02, rel=1e-3)


def test_processes_give_the_same_features_as_threads(demo, own_cache, monkeypatch):
    monkeypatch.setattr(features, "_ADDED", {})
    features.register("where", lambda clip: [os.getpid(), clip.median_f0], version="1")
    monkeypatch.setattr(extraction, "_TASKS_WORTH_PROCESSES", 1)
    found = emonb.extract(demo[:24], ["where"], jobs=2)[1]["where"]
    assert os.getpid() not in found[:, 0] and len(list(own_cache.glob("arrays/*/*"))) == 24
    features.register("here", lambda clip: [clip.median_f0])
    np.testing.assert_array_equal(found[:, 1:], emonb.extract(demo[:24], ["here"], jobs=1)[1]["here"])


def test_an_unwritable_cache_costs_only_time(own_rows, write_manifest, own_cache, run, tmp_path, monkeypatch):
    own_cache.touch()  # A file where the folder should be stops even root.
    status, _, err = run("train", write_manifest(own_rows), "-o", tmp_path / "model")
    assert status == 0 and "set EMONB_CACHE" in err
    assert "set EMONB_CACHE" in run("check", "demo")[2]
    monkeypatch.setenv("EMONB_CACHE", "")
    assert cache.folder() != Path.cwd()


def test_killed_and_concurrent_extractions_share_a_cache(study, own_cache, tmp_path):
    def start(name):
        return subprocess.Popen(
            [sys.executable, "-m", "emonb", "features", "demo", "--sets", "plp,teo", "-o", tmp_path / name]
        )

    victim = start("killed.npz")
    while victim.poll() is None and not any(own_cache.glob("arrays/*/*")):
        time.sleep(0.01)
    victim.kill()
    assert victim.wait() != 0 and not (tmp_path / "killed.npz").exists()
    assert 0 < len(list(own_cache.glob("arrays/*/*"))) < 2 * len(study.corpus)
    assert [process.wait() for process in [start("a.npz"), start("b.npz")]] == [0, 0]
    for name in ("a.npz", "b.npz"):
        np.testing.assert_array_equal(np.load(tmp_path / name)["teo"], np.concatenate(study.views["teo"]))


def test_publishing_never_touches_other_files(tmp_path):
    site, out = tmp_path / "site", tmp_path / "out"
    site.mkdir()
    out.mkdir()
    (out / "notes.txt").write_text("mine")
    (site / "old.html").touch()
    files.publish(site, out)
    (site / "old.html").rename(site / "new.html")
    files.publish(site, out)
    assert {path.name for path in out.glob("[!.]*")} == {"notes.txt", "new.html"}
    (site / "notes.txt").touch()
    with pytest.raises(emonb.EmonbError, match="not written by emonb"):
        files.publish(site, out)
    assert (out / "notes.txt").read_text() == "mine"
