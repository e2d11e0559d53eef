"""What keeps emonb quick and small: streaming, narrow files, lean imports, and other people's processes."""

import multiprocessing
import os
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from test_models import STORED, shares
from threadpoolctl import threadpool_info, threadpool_limits

import emonb
from emonb import core, extraction, features, streaming
from emonb._runtime import cache, files
from emonb.systems import ratings
from emonb.systems.acoustic import head, training

SETS = ["melody", "timbre", "trajectory"]


@pytest.fixture
def little_memory(monkeypatch):
    """Make the demo corpus a large one. Return the sizes of the batches that are read."""
    sizes, as_views = [], extraction.as_views
    for module, name, value in (
        *((core, "MOST_HELD", 90), (streaming, "BATCH", 50), (extraction, "COPIES", 40)),
        *((training, "MOST_SUPPORT", 80), (training, "BLOCK", 50), (head, "BLOCK", 50), (ratings, "BLOCK", 50)),
    ):
        monkeypatch.setattr(module, name, value)
    monkeypatch.setattr(extraction, "as_views", lambda sets, found: sizes.append(len(found)) or as_views(sets, found))
    return sizes


def test_a_large_corpus_is_learnt_from_whole_but_never_held(study, little_memory, monkeypatch):
    known, new = study.corpus[36:], study.corpus[:36]
    streamed = emonb.train(known, emonb.make(sets=SETS))
    assert max(little_memory) == 90 and len(streamed.recordings.sounds) == 180
    monkeypatch.setattr(streaming, "extract", extraction.extract)
    held = emonb.train(known, emonb.make(sets=SETS))
    monkeypatch.undo()
    np.testing.assert_allclose(shares(streamed, new), shares(held, new), atol=1e-6)
    assert np.mean(shares(streamed, new).argmax(axis=1) == new.crisp) > 0.6


def test_ratings_suggestions_and_files_of_a_large_corpus(study, little_memory, run, tmp_path, write_manifest):
    rows = [
        {"file": c.path, "emotion": c.columns["emotion"] * (i < 24), "f0": c.columns["f0"]}
        for i, c in enumerate(study.corpus.clips)
    ]
    manifest, sets = write_manifest([*rows[:60], {"file": "lost.wav"}, *rows[60:]]), ["--sets", ",".join(SETS)]
    assert len(run("suggest", manifest, *sets)[1].splitlines()) == 11
    assert "216 labelled" in run("train", manifest, *sets, "--ratings", "f0", "-o", tmp_path / "model")[2]
    for name in ("f.npz", "f.csv"):
        assert "lost.wav" in run("features", manifest, *sets, "-o", tmp_path / name)[2]
    assert max(little_memory) <= 90
    arrays = np.load(tmp_path / "f.npz")
    np.testing.assert_array_equal(arrays["trajectory"], np.concatenate(study.views["trajectory"]))
    table = np.loadtxt(tmp_path / "f.csv", delimiter=",", skiprows=1, usecols=range(4, 5 + 308))
    np.testing.assert_allclose(table, np.column_stack([arrays["manifest_f0"].astype(float), arrays["melody"]]), 1e-6)


def test_one_job_means_one_core_for_matrix_products_too(own_rows, write_manifest, monkeypatch):
    threads, train = [], training.train
    monkeypatch.setattr(training, "train", lambda *a, **k: threads.extend(threadpool_info()) or train(*a, **k))
    manifest = write_manifest([*own_rows[1:], own_rows[0] | {"emotion": ""}])
    with threadpool_limits(2, "blas"):
        emonb.train(manifest, emonb.make(sets=["melody"], robust=False), jobs=1)
        emonb.suggest(manifest, 1, emonb.make(sets=["melody"], robust=False), jobs=1)
    assert {each["num_threads"] for each in threads if each["user_api"] == "blas"} == {1}


def test_predicting_in_batches_changes_nothing(demo, model_file, monkeypatch):
    model, corpus = emonb.Model.load(model_file), demo[:72][np.random.default_rng(0).permutation(72)]
    whole = shares(model, corpus, adapt=True)
    monkeypatch.setattr(streaming, "BATCH", 10)
    np.testing.assert_allclose(shares(model, corpus, adapt=True), whole, atol=1e-5)


def test_a_models_vectors_take_a_byte_a_number_and_lose_nothing(own_rows, write_manifest, tmp_path):
    model = emonb.train(manifest := write_manifest(own_rows))
    model.save(tmp_path / "model")
    assert zipfile.ZipFile(tmp_path / "model").getinfo("head/support.npy").file_size < 36 * 6400
    np.testing.assert_array_equal(shares(emonb.Model.load(tmp_path / "model"), manifest), shares(model, manifest))


def test_the_cache_halves_only_what_loses_nothing():
    store, key = cache.Store(), cache.digest("a test")
    arrays = {cache.digest(1): np.full((500, 2), 0.5, "f4"), cache.digest(2): np.array([0.1, 1e6], "f4")}
    store.put(key, arrays)
    np.testing.assert_equal(store.get(key), arrays)
    assert len(store.read(key)) < 2200


def test_rounding_does_not_move_a_prediction(study, model_file):
    system, views = emonb.Model.load(model_file).system, study.views[:6]
    nudged = emonb.Views(views.sets | {"melody": views["melody"] + np.float32(1e-7)})
    np.testing.assert_allclose(system.predict_proba(nudged), system.predict_proba(emonb.Views(views.sets)), atol=1e-4)


def test_predicting_does_without_scikit_learn():
    code = "import sys, emonb.cli; emonb.cli.main(sys.argv[1:]); print({'sklearn', 'pandas'} & {*sys.modules})"
    printed = subprocess.check_output([sys.executable, "-c", code, "predict", STORED / "synthetic.flac"], text=True)
    assert printed.startswith("file,") and printed.endswith("set()\n")


def extract_inside(corpus):
    extraction._TASKS_WORTH_PROCESSES = 1
    features.register("where", lambda clip: [os.getpid()])
    return set(emonb.extract(corpus, ["where"], jobs=2)[1]["where"].ravel()) == {os.getpid()}


def test_extraction_inside_a_users_pool(demo, capfd):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.map(extract_inside, [demo[:20]]) == [True] and not capfd.readouterr().err


def test_a_file_that_excel_holds_is_not_a_full_disk(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError(13, "Access is denied")

    (tmp_path / "open.csv").touch()
    monkeypatch.setattr(type(tmp_path), "replace", refuse)
    with pytest.raises(emonb.EmonbError, match="Close it in any other program"):
        files.save_csv(tmp_path / "open.csv", ["file"], [])
