import csv
import itertools
import os
import shutil

import numpy as np
import pytest
from hypothesis import settings

import emonb
from emonb import cli, features

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def cache_folder(tmp_path_factory):
    """One cache for all of pytest's workers, and never the user's own."""
    root = tmp_path_factory.getbasetemp()
    folder = (root.parent if "PYTEST_XDIST_WORKER" in os.environ else root) / "cache"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EMONB_CACHE", str(folder))
        yield folder


@pytest.fixture(scope="session")
def demo(cache_folder):
    return emonb.load("demo")


@pytest.fixture(scope="session")
def study(demo):
    sets = [name for system in ("thesis", "acoustic", "late-hmm") for name in features.SYSTEM_SETS[system]]
    return emonb.Study.of(demo, sets, "speakers")


@pytest.fixture(scope="session")
def model_file(demo, tmp_path_factory):
    """A model that has not heard the first speaker, whose clips come first in `demo`."""
    path = tmp_path_factory.mktemp("model") / "demo.emonb"
    emonb.train(demo[demo.speakers != "s1"]).save(path)
    return path


@pytest.fixture
def seeded(monkeypatch):
    """Each sitting of labelling draws its own random clips. This makes them the same in every run of a test."""
    seeds, generator = itertools.count(), np.random.default_rng
    monkeypatch.setattr(np.random, "default_rng", lambda seed=None: generator(next(seeds) if seed is None else seed))


@pytest.fixture
def write_manifest(tmp_path):
    def write(rows, name="clips.csv"):
        with open(tmp_path / name, "w", newline="", encoding="utf-8") as stream:
            writer = csv.DictWriter(stream, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
        return tmp_path / name

    return write


@pytest.fixture
def own_rows(demo, tmp_path):
    """Rows for 36 clips of three speakers and two emotions, copied beside the manifest."""
    rows = []
    for clip in demo.clips:
        if clip.speaker in ("s1", "s2", "s3") and clip.columns["emotion"] in ("anger", "sadness"):
            shutil.copy(clip.path, tmp_path)
            rows.append({"file": clip.file, "emotion": clip.columns["emotion"], "speaker": clip.speaker})
    return rows


@pytest.fixture
def run(capsys):
    """Run the command line; return its status, stdout and stderr."""

    def call(*words):
        capsys.readouterr()
        try:
            status = cli.main([str(word) for word in words])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return call
