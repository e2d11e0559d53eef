"""Rounding, file formats and the state of numba's cache change no random draw and no feature."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
import soundfile
import yaml
from hypothesis import given
from hypothesis import strategies as st

import emonb
from emonb import audio, degrade, extraction, measuring
from emonb.corpora import Clip
from emonb.features import dsp
from emonb.features.analysis import Analysis

ROOT = Path(__file__).parent.parent
STORED = ROOT / "tests/stored"


def add_rounding_error(samples, relative_error):
    return samples * (1 + relative_error * np.random.default_rng(0).normal(size=len(samples)))


def write_corpus(directory, clips, suffix, subtype, relative_error):
    directory.mkdir()
    paths = [directory / clip.path.with_suffix(suffix).name for clip in clips]
    for clip, path in zip(clips, paths):
        soundfile.write(path, add_rounding_error(audio.read(clip.path), relative_error), 16000, subtype)
    return emonb.load(paths)


@pytest.mark.parametrize("suffix, subtype, relative_error", [(".flac", "PCM_16", 0), (".wav", "FLOAT", 1e-7)])
def test_augmentation_ignores_directory_format_and_rounding(
    demo, tmp_path, monkeypatch, suffix, subtype, relative_error
):
    monkeypatch.setattr(extraction, "COPIES", 8)
    monkeypatch.setitem(degrade.CHANCES, "codec", 0)  # A codec amplifies rounding in its input.
    converted = write_corpus(tmp_path / "converted", demo.clips[:20], suffix, subtype, relative_error)
    expected = emonb.extract(demo[:20], ["texture"])[1].copies
    actual = emonb.extract(converted, ["texture"])[1].copies
    np.testing.assert_array_equal(actual.of, expected.of)
    np.testing.assert_allclose(actual.views["texture"], expected.views["texture"], atol=0.02)


def test_base_seed_changes_augmentation(demo):
    first, second = (extraction.Extractor(base_seed=seed).copies(demo[:2], ["texture"], None) for seed in (0, 1))
    assert np.abs(first.views["texture"] - second.views["texture"]).max(axis=1).min() > 0.1


@given(st.lists(st.sampled_from(["a/1.wav", "a/2.wav", "b/1.wav", "b/1.flac"]), min_size=1, max_size=12))
def test_clips_with_equal_stems_get_distinct_seeds(file_names):
    seeds = extraction.derive_seeds([Clip(name, Path(name)) for name in file_names])
    assert len(set(seeds)) == len(file_names)


def test_coded_augmentation_survives_rounding_in_the_fft(demo, monkeypatch):
    def perturb_irfft(*arguments):
        samples = irfft(*arguments)
        return add_rounding_error(samples, np.finfo(samples.dtype).eps).astype(samples.dtype)

    monkeypatch.setitem(degrade.CHANCES, "codec", 1)
    signal, irfft = audio.read(demo.clips[0].path), degrade.fft.irfft
    expected = [degrade.copy(signal, np.random.default_rng(seed)) for seed in range(10)]
    monkeypatch.setattr(degrade.fft, "irfft", perturb_irfft)
    for seed in range(10):
        np.testing.assert_allclose(degrade.copy(signal, np.random.default_rng(seed)), expected[seed], atol=1e-6)


def test_glottal_source_is_well_conditioned():
    signal = audio.read(STORED / "synthetic.flac")
    expected = Analysis(signal).lf_source
    actual = Analysis(add_rounding_error(signal, 1e-7)).lf_source
    assert np.std(actual - expected) < 1e-4 * np.std(expected)


@pytest.mark.parametrize("path", sorted(STORED.glob("format-*.emonb")), ids=lambda path: path.name)
def test_stored_models_keep_their_lpc_precision(path):
    expected = np.float32 if path.name < "format-5" else np.float64
    excerpt = measuring.Excerpt(audio.read(STORED / "synthetic.flac")[None])
    clip = measuring.analyse(excerpt, emonb.Model.load(path).hearing)
    np.testing.assert_array_equal(clip.lf_source, Analysis(clip.signal, lpc_dtype=expected).lf_source)


def test_compiled_and_cached_loops_round_alike(tmp_path):
    script = (
        "import numpy as np; from emonb.features import pitch; "
        "noise = np.random.default_rng(0).normal(0, 0.1, 8000).astype('f4'); "
        "print(pitch.periodicity(noise, 160).tolist(), pitch.track(noise)[1].tolist())"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    compiled, cached = (subprocess.check_output([sys.executable, "-c", script], env=environment) for _ in range(2))
    assert list(tmp_path.rglob(f"*{dsp.fir.__qualname__}*"))
    assert compiled == cached


def test_conda_and_pip_require_the_same_versions():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    major, minor = map(int, re.fullmatch(r"(\d+)\.(\d+)\n", (ROOT / ".python-version").read_text()).groups())
    assert project["requires-python"] == f">={major}.{minor},<{major}.{minor + 1}"
    python, _pip, *libraries, _editable = yaml.safe_load((ROOT / "environment.yml").read_text())["dependencies"]
    assert python == f"python={major}.{minor}"
    assert {library.replace("-base", "") for library in libraries} <= set(project["dependencies"])
