import csv
import os
import re
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import nbformat
import numpy as np
import pytest

import emonb
from emonb._runtime import parallel
from emonb.notebook import chapters
from emonb.notebook.sweep import sweep

CODE = """
import json, pathlib, time
from IPython.display import display
with open(log, "a") as stream:
    stream.write(f"{x}\\n")
time.sleep(0.3)
display({"text/plain": word}, raw=True, metadata={"emonb": {"uar": 1 / x}})
"""


@pytest.fixture
def chapter(tmp_path):
    """A quick notebook that logs each run, and fails at x = 0."""
    parameters = f'corpus = "demo"\nx = 1  # [0, 9]\nword = "a"\nlog = {str(tmp_path / "log")!r}'
    cells = [nbformat.v4.new_code_cell(parameters, metadata={"tags": ["parameters"]}), nbformat.v4.new_code_cell(CODE)]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), tmp_path / "quick.ipynb")
    (tmp_path / "log").touch()
    return tmp_path / "quick.ipynb"


def runs(tmp_path):
    return (tmp_path / "log").read_text().split()


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_real_chapter(run, tmp_path):
    assert run("sweep", "semi-supervised", "-p", "k=1,5", "-p", "p=0.5,1", "--out", tmp_path)[0] == 0
    rows = list(csv.DictReader((tmp_path / "results.csv").read_text().splitlines()))
    assert [(row["k"], row["p"]) for row in rows] == [("1", "0.5"), ("1", "1.0"), ("5", "0.5"), ("5", "1.0")]
    assert rows[1]["uar"] == rows[3]["uar"] == rows[0]["baseline"] != rows[0]["uar"]
    page = (tmp_path / "index.html").read_text()
    links = re.findall(r'href="(.*?)"', page)
    assert len(links) == 13 and all((tmp_path / link).exists() for link in links)
    best = max(rows, key=lambda row: float(row["uar"]))
    assert f"is k = {best['k']}, p = {best['p']}, with a UAR of {float(best['uar']):.1%}" in page and "±" in page
    assert f"<td>{100 * float(best['baseline']):.1f}</td>" in page and "<dd>the UAR without borrowed labels" in page
    assert "a sweep of semi-supervised, with corpus = demo" in (tmp_path / links[0]).read_text()
    assert "image/png" not in (tmp_path / rows[0]["notebook"]).read_text()


def test_one_failure_stops_no_other_and_text_stays_text(chapter, run, tmp_path):
    status, _, err = run("sweep", chapter, "-p", "x=0,2", "-p", "word=03,=<b>", "--out", tmp_path / "out")
    rows = list(csv.DictReader((tmp_path / "out/results.csv").read_text().splitlines()))
    assert status == 1 and err.count("ZeroDivisionError") == 2
    assert [(row["word"], row["uar"]) for row in rows] == [("03", ""), ("'=<b>", ""), ("03", "0.5"), ("'=<b>", "0.5")]
    assert not any("<b>" in page.read_text() for page in (tmp_path / "out").rglob("*.html"))


def test_a_chapter_runs_under_our_python_whatever_kernels_and_folders_the_user_has(chapter, tmp_path, monkeypatch):
    (kernel := tmp_path / "jupyter/kernels/python3").mkdir(parents=True)
    (kernel / "kernel.json").write_text('{"argv": ["false"], "display_name": "Another", "language": "python"}')
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path / "jupyter"))
    (long := tmp_path / ("long " * 22 + "name")).mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(long))
    assert sweep(chapter, {"x": [4]}, tmp_path / "out")[0]["uar"] == 0.25


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such sockets.")
def test_a_kernel_has_private_sockets_even_if_the_temporary_folder_has_a_long_name(tmp_path, monkeypatch):
    (long := tmp_path / ("long " * 22 + "name")).mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(long))
    seen = []

    def look(*_, config, **__):
        seen.append((config.KernelManager.transport, Path(config.KernelManager.ip).parent.stat().st_mode & 0o777))
        raise InterruptedError

    monkeypatch.setattr("papermill.execute_notebook", look)
    with pytest.raises(InterruptedError):
        chapters.execute(nbformat.v4.new_notebook(), {})
    assert seen == [("ipc", 0o700)]


def test_a_killed_sweep_resumes_and_changes_are_never_answered_from_old_results(
    chapter, own_rows, write_manifest, tmp_path
):
    manifest, out = write_manifest(own_rows), tmp_path / "out"
    words = ["sweep", chapter, "--corpus", manifest, "-p", "x=1,2,3", "--jobs", "1", "--out", out]
    with subprocess.Popen([sys.executable, "-m", "emonb", *words]) as process:
        wait_for(lambda: any(out.glob("runs/x*.ipynb")))
        process.kill()
    assert [row["uar"] for row in sweep(chapter, {"x": [1, 2, 3]}, out, manifest)] == [1, 1 / 2, 1 / 3]
    assert runs(tmp_path).count("1") == 1
    (tmp_path / own_rows[0]["file"]).write_bytes((tmp_path / own_rows[1]["file"]).read_bytes())
    sweep(chapter, {"x": [1]}, out, manifest)
    chapter.write_text(chapter.read_text().replace("1 / x", "0.25 / x"))
    assert sweep(chapter, {"x": [1]}, out, manifest)[0]["uar"] == 0.25 and runs(tmp_path).count("1") == 3


def test_a_cluster_that_loses_a_worker_gives_the_same_results(chapter, study, tmp_path, monkeypatch):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    address, dask = f"tcp://127.0.0.1:{port}", Path(sys.executable).with_name("dask")
    monkeypatch.setenv("EMONB_CACHE", str(tmp_path / "cache"))
    quiet = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:

        def start(*words):
            process = stack.enter_context(subprocess.Popen(words, cwd=tmp_path))
            stack.callback(process.kill)
            return process

        monkeypatch.setenv("DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES", "1")
        start(dask, "scheduler", "--port", str(port), *quiet)
        workers = [start(dask, "worker", address, "--nthreads", "1", "--no-nanny", *quiet) for _ in range(2)]
        views = emonb.extract(study.corpus, ["plp"], scheduler=address)[1]
        np.testing.assert_array_equal(views["plp"], study.views["plp"])
        words = ["sweep", chapter, "-p", "x=1,2,4,5,8", "--scheduler", address, "--out", tmp_path / "out"]
        client = start(sys.executable, "-m", "emonb", *words)
        wait_for(lambda: len(runs(tmp_path)) >= 2)
        workers[0].kill()
        assert client.wait(120) == 0
        start(dask, "worker", address, "--nthreads", "1", *quiet)  # Its nanny starts it again when it dies.
        with pytest.raises(emonb.EmonbError, match="killed several workers"):
            list(parallel.run(os._exit, [1], scheduler=address))
    rows = csv.DictReader((tmp_path / "out/results.csv").read_text().splitlines())
    assert [float(row["uar"]) for row in rows] == [1, 0.5, 0.25, 0.2, 0.125]
