"""Time and peak memory on many clips and on one long recording. The clips are perturbed copies of EmoDB's.

Beyond the first size, further clips are links. That takes as much memory, but finds their features cached.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import soundfile
from record import publish, table

import emonb
from emonb import audio
from emonb._runtime import files

SIZES = (7441, 200_000, 500_000)


def measure(folder, *words):
    """Return a command's time, and the peak memory of it and its workers together."""
    start, environment, peak = time.perf_counter(), os.environ | {"EMONB_CACHE": str(folder / "cache")}, 0
    child = psutil.Popen(
        [sys.executable, "-m", "emonb", *words], cwd=folder, env=environment, stdout=subprocess.DEVNULL
    )
    while child.poll() is None:
        with contextlib.suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(each.memory_info().rss for each in (child, *child.children(recursive=True))))
        time.sleep(0.1)
    assert child.returncode == 0
    return f"{time.perf_counter() - start:.0f} s, {peak / 1e9:.1f} GB"


def megabytes(paths):
    return f"{sum(path.stat().st_blocks for path in paths) * 512 / 1e6:.0f} MB"


if __name__ == "__main__":
    corpus, random = emonb.load("emodb"), np.random.default_rng(0)
    signals, rows, found = [audio.read(clip.path) for clip in corpus.clips], [], []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for size in SIZES:
            for i in range(len(rows), size):
                original = i % SIZES[0]
                clip, x = corpus.clips[original % len(corpus)], signals[original % len(corpus)][random.integers(1600) :]
                if original < i:
                    os.link(folder / f"{original}.wav", folder / f"{i}.wav")
                else:
                    soundfile.write(folder / f"{i}.wav", 0.8 * x + 0.003 * random.random(len(x), np.float32), 16000)
                rows.append([f"{i}.wav", clip.columns["emotion"], f"{clip.speaker}-{i // 2000}"])
            few = ([file, emotion * (i < 200), speaker] for i, (file, emotion, speaker) in enumerate(rows))
            for name, listed in (("all.csv", rows), ("few.csv", few)):
                files.save_csv(folder / name, ["file", "emotion", "speaker"], listed)
            measure(folder, "cache", "--clear")
            jobs = [["features", "all.csv", "-o", "f.npz"], ["train", "all.csv", "-o", "model"], ["suggest", "few.csv"]]
            cells = [measure(folder, *job) for job in jobs]
            (folder / "f.npz").unlink()
            cached = megabytes(folder.glob("cache/arrays/*/*")) if size == SIZES[0] else ""
            found.append([f"{size:,}", *cells, megabytes([folder / "model"]), cached])
            print(*found[-1], sep="; ", flush=True)
        jobs = "`features`, empty cache", "`train`, all labelled", "`suggest`, 200 labelled"
        table("scale", ["Clips", *jobs, "Model", "Cache"], found)
        timelines = []
        for minutes in (6, 60):
            with soundfile.SoundFile(folder / "long.wav", "w", 16000, 1) as recording:
                while recording.frames < minutes * 960_000:
                    recording.write(signals[random.integers(len(signals))])
            timelines.append(measure(folder, "predict", "model", "long.wav").replace(",", " and"))
        publish("timeline", "a timeline takes {} for six minutes of speech, and {} for an hour.".format(*timelines))
