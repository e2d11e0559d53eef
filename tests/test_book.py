"""The book, and every command and example in the README and the guide."""

import ast
import importlib
import inspect
import os
import pkgutil
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import numpy as np
import parselmouth
import pytest
import soundfile
from parselmouth.praat import call
from test_interviews import interview

from emonb import audio, cli, features, systems
from emonb.notebook import book, chapters

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "book").glob("*.md"))]
HOSTILE = "<b>$x$ {y} `z`"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)


def shell(line, folder):
    """Run a documented line, with the demo corpus standing in for EmoDB."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = [shutil.which("bash"), "-o", "pipefail", "-c", line.replace("emodb", "demo")]
    done = subprocess.run(command, cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert done.returncode == 0, f"{line}\n{done.stderr}"
    return done


def test_the_guide_from_three_interviews_to_praat_and_a_book(demo, tmp_path):
    (tmp_path / "interviews").mkdir()
    names, truth = {"anger": "anger", "sadness": "sadness", "neutral": HOSTILE}, []
    for name, speaker in {"ana": "s1", "bo": "s2", "cem": "s3"}.items():
        clips = [c for c in demo.clips if c.speaker == speaker and c.columns["emotion"] in names][:12]
        soundfile.write(tmp_path / f"interviews/{name}_1.wav", interview([audio.read(c.path) for c in clips])[0], 16000)
        truth += [names[clip.columns["emotion"]] for clip in clips]
    for line in "".join(blocks(ROOT / "book/your-recordings.md", "bash")).splitlines():
        if line.startswith("emonb label"):  # Run in a browser by test_labelling; here the rater is a spreadsheet.
            cli.parser().parse_args(shlex.split(line)[1:])
            rows = (tmp_path / "clips.csv").read_text().splitlines()
            rows[1:-3] = [row + label for row, label in zip(rows[1:-3], truth[:-3], strict=True)]
            (tmp_path / "clips.csv").write_text("\n".join(rows))
        else:
            line = line.replace("anger=angry,sadness=sad", "boredom=")  # Our rater uses the demo's own names.
            shell(line + " -p repeats=1 -p budget=20 -p rounds=2" * line.startswith("emonb book"), tmp_path)
    grid = parselmouth.read(str(tmp_path / "interviews/cem_1.predicted.TextGrid"))
    said = [call(grid, "Get label of interval", 1, 2 * i) for i in range(1, 13)]
    assert call(grid, "Get tier name", 1) == "cem" and np.mean(np.array(said) == truth[-12:]) > 0.9
    pages = {page.stem: page.read_text() for page in (tmp_path / "my-site/book").glob("*.html")}
    assert (tmp_path / "my-site/index.html").exists() and len(pages) == len(PAGES) - 1
    assert not any("<b>$x" in text or str(tmp_path) in text or "Traceback" in text for text in pages.values())
    assert all("ran on the corpus clips.csv" in pages[name] for name in chapters.available())
    assert "&lt;b&gt;" in pages["corpora"] and "this corpus lacks" in pages["fusion"]


def test_the_demo_book_builds_whole(tmp_path):
    (line,) = [line for line in "".join(blocks(ROOT / "book/sweeps.md", "bash")).splitlines() if "emonb book" in line]
    assert (
        shell(f"{line} -p repeats=1 -p budget=30 -p rounds=2 --repository https://example.org/emonb", tmp_path).stderr
        == ""
    )
    for name in chapters.available():
        page = (tmp_path / f"site/book/{name}.html").read_text()
        assert "Synthetic speech" in page and "could not run" not in page and "<audio" in page
        pictures = re.findall(r'<img alt="(.*?)"[^>]*_images/', page)
        assert pictures and all(len(alt.split()) > 4 for alt in pictures)
        assert "does not match" not in page and ("Our version equals" in page or name == "intro")
        for kind in (r"<p>Figure (\d+)\. ", r"<p>Table (\d+)\. ", r"\\tag\{(\d+)\}"):
            numbers = [int(number) for number in re.findall(kind, page)]
            assert numbers == list(range(1, len(numbers) + 1)), (name, kind)
        (download,) = re.findall(r'href="\.\./(_downloads/.*?)"', page)
        assert chapters.parameters(nbformat.read(tmp_path / "site" / download, 4))["corpus"].default == "demo"
        assert "https://example.org/emonb" in page and "THEBE" not in page
        assert not re.search(r'<(script|link)[^>]*(src|href)="http', page)
    assert (tmp_path / "site/_static/mathjax/tex-chtml.js").exists()


def test_a_chapter_that_lacks_something_says_so(own_rows, write_manifest):
    manifest = write_manifest([{"file": row["file"], "emotion": row["emotion"]} for row in own_rows])
    executed, failure = chapters.execute(chapters.read("late-integration"), {"corpus": str(manifest)})
    text = nbformat.writes(book._for_readers(executed, {"corpus": "clips.csv"}))
    assert failure[0] == "EmonbError" and "could not run on this corpus. This chapter needs speakers" in text
    assert "Traceback" not in text and str(manifest) not in text


@pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")
@pytest.mark.parametrize("target", ["book", "test"])
def test_make_runs_the_windows_command_and_installs_missing_uv(target, tmp_path):
    shutil.copy(ROOT / "Makefile", tmp_path)
    (uv_arguments,) = re.findall(rf"`make {target}` \| `py -m uv (.+?)`", (ROOT / "README.md").read_text())
    dry_run = [shutil.which("make"), "--dry-run", target]
    output = subprocess.check_output(dry_run, cwd=tmp_path, env={"PATH": str(tmp_path)}, text=True)
    *install_commands, run_command = map(shlex.split, output.splitlines())
    assert install_commands[-1][-1] == "uv"
    assert shlex.join(run_command).startswith(f".uv/bin/uv {uv_arguments}")


def test_the_other_documented_commands(tmp_path):
    shutil.copytree(ROOT / "book", tmp_path / "book")
    shutil.copy(ROOT / "tests/stored/synthetic.flac", tmp_path / "clip.wav")
    lines = "".join(blocks(ROOT / "README.md", "bash") + blocks(ROOT / "book/sweeps.md", "bash")).splitlines()
    for line in (line.partition("  #")[0] for line in lines):
        if line.startswith("emonb book"):
            cli.parser().parse_args(shlex.split(line)[1:])
        elif not line.startswith("source"):
            shell(line.replace("k=1,3,5,9", "k=3").replace("0.1,0.5,0.8,1", "0.5"), tmp_path)
    assert "k = 3 and p = 0.8" in (tmp_path / "run.ipynb").read_text()
    assert {path.stem for path in (tmp_path / "my-book").iterdir()} == set(chapters.available())


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_python_examples(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(features, "_ADDED", {})
    monkeypatch.setattr(systems, "_SYSTEMS", dict(systems._SYSTEMS))
    exec("\n".join(blocks(page, "python")), {})
    assert capsys.readouterr().out


@pytest.mark.parametrize("name", chapters.available())
def test_chapters_pass_ruff(name):
    code = "\n".join(cell.source for cell in chapters.read(name).cells if cell.cell_type == "code")
    # A chapter's parameters come before its imports, and captions are one string each.
    command = [sys.executable, "-m", "ruff", "check", "--ignore", "D,E402,E501,I", "--stdin-filename", "chapter.py"]
    done = subprocess.run(command, input=code, text=True, capture_output=True, cwd=ROOT)
    assert done.returncode == 0, done.stdout


def test_the_reference_is_complete():
    text = (ROOT / "book/commands.md").read_text()
    for name, command in cli.parser()._subparsers._group_actions[0].choices.items():
        assert f"`emonb {name}" in text
        assert all(f"`{action.option_strings[0]}" in text for action in command._actions[1:] if action.option_strings)
    assert all(f"`{name}" in (ROOT / "book/new-feature-set.md").read_text() for name in features.names())
    for module, name in re.findall(r"`([\w.]+)\.(\w+)`", (ROOT / "book/sources.md").read_text()):
        assert hasattr(importlib.import_module(f"emonb.{module}"), name)


def test_the_python_reference_documents_every_argument_and_result():
    pattern = r"\.\. auto\w+:: ([\w.]+)(?:\n +:members: (.+))?"
    for name, members in re.findall(pattern, (ROOT / "book/api.md").read_text()):
        owner = pkgutil.resolve_name(name)
        listed = [getattr(owner, member) for member in re.findall(r"\w+", members)]
        for function in filter(inspect.isroutine, [owner, *listed]):
            text, signature = inspect.getdoc(function), inspect.signature(function)
            arguments = set(signature.parameters) - {"self"}
            assert arguments <= set(re.findall(r"\w+", text.partition("Parameters\n---")[2])), function
            gives = arguments and signature.return_annotation not in (None, "None")
            assert not gives or "Returns\n---" in text or "Yields\n---" in text, function


def test_imports_point_one_way():
    table = (ROOT / "CONTRIBUTING.md").read_text().partition("| Layer |")[2]
    order = re.findall(r"`(\w+)/?`", table.partition("\n\n")[0])
    for path in (ROOT / "emonb").rglob("*.py"):
        own = path.relative_to(ROOT / "emonb").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())) if not own.startswith("__") else ():
            if isinstance(node, ast.ImportFrom) and node.module.startswith("emonb"):
                for name in node.module.split(".")[1:2] or {alias.name for alias in node.names} - {"__version__"}:
                    assert order.index(name) >= order.index(own), f"{path.name} imports {name}"
