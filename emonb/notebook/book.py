"""Running every chapter on a corpus and publishing the result as a static site."""

import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from html import escape
from pathlib import Path
from typing import Any

import nbformat
import yaml
from nbformat import NotebookNode

from emonb import corpora, extraction, features
from emonb._runtime import files, parallel
from emonb.core import EmonbError, tell
from emonb.notebook import chapters

_SLOW_FIRST = ("late-integration", "beyond", "robustness", "active-learning", "fusion", "semi-supervised", "transfer")
# Of MathJax's 24 MB, pages need only the combined script, its fonts and the TeX extensions.
_UNUSED = re.compile(r"_static/mathjax/(?!tex-chtml\.js|output/chtml/fonts/woff|input/tex/ext)|_sources/|\.map$")
# JupyterLab knows none of MyST's roles and directives.
_PLAIN_MARKDOWN: list[tuple[str, Any]] = [
    (
        r"\{doc\}`(?:[^`<]*<)?([\w-]+)>?`",
        lambda m: f"[{m[1]}]({m[1]}.ipynb)" if m[1] in chapters.available() else f"*{m[1]}* in the book",
    ),
    (r"\{cite:t\}`cullen`", "Cullen and Harte"),
    (r"\{cite:t\}`meng2011`", "Meng and Bianchi-Berthouze"),
    (r"\s\{cite:p\}`[^`]*`", ""),
    (r"\{\{ repository \}\}", "its repository"),
    (r"```\{index\}.*?```", ""),
]


def build(
    corpus: str = "demo",
    parameters: Mapping[str, str] | None = None,
    out: str | Path = "_build/html",
    *,
    repository: str | None = None,
    jobs: int | None = None,
) -> Path:
    """Run every chapter, and typeset the book. A chapter that needs what the corpus lacks says so.

    Parameters
    ----------
    corpus : str
        A corpus's name, or a manifest.
    parameters : mapping, optional
        Each goes to every chapter that has it.
    out : path
        The folder for the site. Files there that emonb did not write are never touched.
    repository : str, optional
        The web address of emonb's source, for each page to link to.
    jobs : int, optional
        Cores to use.

    Returns
    -------
    Path
        The front page.
    """
    if repository and not re.fullmatch(r"https?://[\w.:~/-]+", repository):
        raise EmonbError(f"The repository must be a web address like https://host/owner/emonb, not {repository!r}.")
    notebooks = {name: chapters.read(name) for name in chapters.available()}
    declared = {name: chapters.parameters(notebook) for name, notebook in notebooks.items()}
    given = {"corpus": str(corpus), **(parameters or {})}
    everyones = {key: parameter for own in declared.values() for key, parameter in own.items()}
    checked = {key: chapters.parse(everyones, key, str(text)) for key, text in given.items()}
    values = {
        name: {k: chapters.parse(own, k, str(v)) for k, v in given.items() if k in own}
        for name, own in declared.items()
    }
    options = {key: checked[key] for key in ("target", "any_sound") if key in checked}
    loaded, out = corpora.load(checked["corpus"], **options), Path(out)
    files.claim(out, ["index.html"])
    # Extracting here uses all cores once, where the chapters would each start on the same clips.
    sets = [name for system in ("thesis", "acoustic") for name in features.SYSTEM_SETS[system]]
    extraction.extract(loaded, [*sets, "fingerprint"], jobs=jobs)
    order = sorted(notebooks, key=lambda name: name not in _SLOW_FIRST)

    def run(name: str) -> NotebookNode:
        executed, failure = chapters.execute(notebooks[name], values[name])
        if failure and failure[0] not in ("EmonbError", "BadAudio"):
            raise EmonbError(f"The chapter {name} failed with {failure[0]}: {failure[1]}")
        if failure:
            tell(f"The chapter {name} stops early: {failure[1]}")
        return _for_readers(executed, values[name] | {"corpus": loaded.name})

    crowd = min(len(order), parallel.cores(jobs)) // 2  # Chapters differ in length, so the longest needs spare cores.
    with tempfile.TemporaryDirectory(prefix="emonb-") as folder, chapters.sharing_cores(crowd, jobs):
        stage, downloads = Path(folder), Path(folder, "downloads")
        downloads.mkdir()
        shutil.copytree(chapters.ROOT / "book", stage / "book", ignore=shutil.ignore_patterns(".*", "*.ipynb"))
        for name, executed in zip(order, parallel.run(run, order, jobs=jobs, title="Chapters")):
            (stage / "book" / f"{name}.md").unlink()
            nbformat.write(_for_jupyterlab(name, values[name] | {"corpus": loaded.name}), downloads / f"{name}.ipynb")
            link = f"{{download}}`Download this page as a notebook <../downloads/{name}.ipynb>`"
            executed.cells[0].source += f"\n\n{link}"
            nbformat.write(executed, stage / "book" / f"{name}.ipynb")
        files.publish(_typeset(stage, repository), out)
    return out / "index.html"


def _for_readers(notebook: NotebookNode, values: dict[str, Any]) -> NotebookNode:
    """Show the values that were used in place of papermill's cells, and a note in place of a traceback."""
    added = {"injected-parameters", "papermill-error-cell-tag"}
    notebook.cells = [cell for cell in notebook.cells if not added & set(cell.metadata.get("tags", ()))]
    chapters.set_defaults(notebook, values)
    for cell in notebook.cells:
        for i, output in enumerate(cell.get("outputs", ())):
            if output.output_type == "error":
                note = f"The rest of this chapter could not run on this corpus. {escape(output.evalue)}"
                markup = f'<p class="emonb-corpus tex2jax_ignore mathjax_ignore"><strong>{note}</strong></p>'
                cell.outputs[i] = nbformat.v4.new_output("display_data", {"text/html": markup})
            elif alt := output.get("metadata", {}).get("image/png", {}).get("alt"):
                cell.metadata["mystnb"] = {"image": {"alt": alt}}
        if "hide-cell" in cell.metadata.get("tags", ()):  # An exercise's solution.
            cell.metadata.setdefault("mystnb", {}).update(
                code_prompt_show="Show the answer", code_prompt_hide="Hide it"
            )
    return notebook


def _typeset(stage: Path, repository: str | None) -> Path:
    config = yaml.safe_load((chapters.ROOT / "_config.yml").read_text(encoding="utf-8"))
    config["execute"]["execute_notebooks"] = "off"
    if repository:
        link = {"name": "Source of emonb", "url": repository, "icon": "fa-solid fa-code-branch"}
        config["sphinx"]["config"]["html_theme_options"]["icon_links"] = [link]
        config["sphinx"]["config"]["myst_substitutions"]["repository"] = f"<{repository}>"
    (stage / "_config.yml").write_text(yaml.safe_dump(config), "utf-8")
    shutil.copy(chapters.ROOT / "_toc.yml", stage)
    command = [sys.executable, "-c", "from jupyter_book.cli.main import main; main()", "build", str(stage)]
    done = subprocess.run([*command, "-W", "-n", "--keep-going", "-q"], capture_output=True, text=True)
    if done.returncode:
        complaints = [line for line in done.stderr.splitlines() if "WARNING" in line or "ERROR" in line]
        raise EmonbError("Typesetting the book failed: " + ("\n".join(complaints) or done.stderr[-2000:]))
    site = stage / "_build" / "html"
    for path in [path for path in site.rglob("*") if path.is_file()]:
        if _UNUSED.search(path.relative_to(site).as_posix()):
            path.unlink()
    (site / ".nojekyll").touch()
    return site


def copy(folder: str | Path, corpus: str = "demo") -> list[Path]:
    """Write each chapter into a folder as a notebook set to a corpus, and return their paths. None is overwritten."""
    paths = {name: Path(folder, f"{name}.ipynb") for name in chapters.available()}
    if taken := [path for path in paths.values() if path.exists()]:
        raise EmonbError(f"{taken[0]} exists, and may hold your work. Choose an empty folder.")
    for name, path in paths.items():
        source = chapters.parse(chapters.parameters(chapters.read(name)), "corpus", corpus)
        with files.replacing(path) as draft:
            nbformat.write(_for_jupyterlab(name, {"corpus": source}), draft)
    return list(paths.values())


def _for_jupyterlab(name: str, values: dict[str, Any]) -> NotebookNode:
    """Return a chapter in plain Markdown, with these values for its parameters and its set-up folded away."""
    notebook = chapters.read(name)
    notebook.metadata.pop("jupytext", None)
    for cell in notebook.cells:
        for pattern, plain in _PLAIN_MARKDOWN if cell.cell_type == "markdown" else ():
            cell.source = re.sub(pattern, plain, cell.source, flags=re.DOTALL)
        if {"hide-input", "hide-cell"} & set(tags := cell.metadata.get("tags", ())) and "parameters" not in tags:
            cell.metadata["jupyter"] = {"source_hidden": True}
    chapters.set_defaults(notebook, values)
    return notebook
