"""Running a chapter once for every combination of some parameters."""

import functools
import itertools
import json
import math
import re
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode

from emonb import corpora, extraction, features
from emonb._runtime import cache, files, parallel
from emonb.core import EmonbError, tell
from emonb.notebook import chapters, report

MOST_POINTS = 10_000

Values = dict[str, Any]


def sweep(
    chapter: str | Path,
    grid: Mapping[str, Sequence[object]],
    out: str | Path,
    corpus: str = "demo",
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> list[Values]:
    """Run a chapter at each point of a grid.

    A point whose notebook is already there is not run again, unless the corpus, the chapter, the package or its
    numerical libraries have changed.

    Parameters
    ----------
    chapter : str or path
        A chapter's name, or a notebook file.
    grid : mapping
        The values to try, by the parameter's name.
    out : path
        The folder for ``results.csv``, ``index.html`` and every executed notebook.
    corpus : str
        A corpus's name, or a manifest.
    jobs, scheduler
        See :func:`~emonb.extraction.extract`.

    Returns
    -------
    list of dict
        The rows of ``results.csv``. A point that fails has its cause under ``error``, and the others go on.
    """
    notebook, out = chapters.read(chapter), Path(out)
    declared = chapters.parameters(notebook)
    axes = {name: list(dict.fromkeys(chapters.parse(declared, name, str(v)) for v in grid[name])) for name in grid}
    if not 0 < math.prod(map(len, axes.values())) <= MOST_POINTS:
        raise EmonbError(f"A sweep has 1 to {MOST_POINTS:,} points. Give fewer values.")
    points = [dict(zip(axes, values)) for values in itertools.product(*axes.values())]
    fixed = {"corpus": chapters.parse(declared, "corpus", str(corpus))} if "corpus" in declared else {}
    fixed |= {"overview": False} if "overview" in declared else {}
    code = (cache.code_digest("**/*.py"), [version(name) for name in ("numpy", "scipy", "scikit-learn", "numba", "av")])
    text, describe = [cell.source for cell in notebook.cells], functools.cache(_describe)
    tasks = {}
    for point in points:
        values = fixed | point
        data = describe(values["corpus"], values.get("target", "emotion")) if "corpus" in values else ""
        slug = re.sub(r"[^A-Za-z0-9.-]+", "_", "_".join(f"{n}-{report.shown(n, v)}" for n, v in point.items()))
        tasks[f"runs/{slug[:80].lstrip('.')}_{cache.digest(code, text, data, sorted(values.items()))[:12]}"] = values
    files.claim(out, ["results.csv", "index.html", *(name + end for name in tasks for end in (".ipynb", ".html"))])
    results = {name: _finished(out / f"{name}.ipynb") for name in tasks}
    missing = [name for name, result in results.items() if result is None]
    tell(f"{len(points)} points: {len(points) - len(missing)} already done, {len(missing)} to run.")
    if len(missing) > 1:
        _extract_once(notebook, [tasks[name] for name in missing], jobs, scheduler)
    work = functools.partial(_run, notebook)
    with chapters.sharing_cores(len(missing), jobs):
        pending = [(name, tasks[name]) for name in missing]
        for name, executed in parallel.run(
            work, pending, jobs=jobs, scheduler=scheduler, title="Points", ordered=False
        ):
            settings = {key: each.default for key, each in declared.items()} | tasks[name]
            report.write_run(out / f"{name}.html", executed, Path(chapter).stem, settings, list(axes))
            with files.replacing(out / f"{name}.ipynb") as draft:
                nbformat.write(executed, draft)
            results[name] = executed.metadata.emonb
    rows = []
    for point, (name, result) in zip(points, results.items()):
        assert result is not None
        shown = {key: report.shown(key, value) for key, value in point.items()}
        rows.append(shown | {"uar": ""} | result["results"] | {"error": result["error"], "notebook": f"{name}.ipynb"})
        if result["error"]:
            tell(f"The point {shown} failed: {result['error']}")
    header = list(
        dict.fromkeys([*(key for row in rows for key in row if key not in ("error", "notebook")), "error", "notebook"])
    )
    files.save_csv(out / "results.csv", header, ([row.get(key, "") for key in header] for row in rows))
    sources = {values["corpus"]: values.get("target", "emotion") for values in tasks.values() if "corpus" in values}
    used = [corpora.load(source, target=target) for source, target in sources.items()]
    meanings = {name: declared[name].meaning for name in axes} | notebook.metadata.get("emonb", {}).get("columns", {})
    report.write_index(out / "index.html", Path(chapter).stem, used, list(axes), meanings, rows)
    return rows


def _describe(source: str, target: str) -> str:
    """Hash all that a chapter can learn of a corpus."""
    corpus = corpora.load(source, target=target)
    contents = [cache.file_digest(path) if path.is_file() else "" for path in sorted({c.path for c in corpus.clips})]
    return cache.digest(
        contents, [sorted(clip.columns.items()) for clip in corpus.clips], corpus.classes, corpus.labels
    )


def _extract_once(notebook: NotebookNode, points: list[Values], jobs: int | None, scheduler: str | None) -> None:
    """Fill the cache with the features of the system that the chapter's metadata names, if it names one."""
    sets = features.SYSTEM_SETS.get(notebook.metadata.get("emonb", {}).get("system"), ())
    for source, any_sound in {(values["corpus"], values.get("any_sound", False)) for values in points} if sets else ():
        corpus = corpora.load(source, any_sound=any_sound)
        extraction.extract(corpus, [*sets, "fingerprint"], jobs=jobs, scheduler=scheduler)


def _finished(path: Path) -> Values | None:
    try:
        result = json.loads(path.read_bytes())["metadata"]["emonb"]
        return None if result["error"] or not path.with_suffix(".html").exists() else result
    except OSError, ValueError, KeyError:
        return None


def _run(notebook: NotebookNode, task: tuple[str, Values]) -> tuple[str, NotebookNode]:
    executed, failure = chapters.execute(notebook, task[1])
    results: Values = {}
    for output in (output for cell in executed.cells for output in cell.get("outputs", ())):
        results |= output.get("metadata", {}).get("emonb", {})
    error = " ".join(": ".join(failure).removeprefix("EmonbError: ").split()) if failure else ""
    executed.metadata["emonb"] = {"format": 1, "results": {} if failure else results, "error": error}
    return task[0], executed
