"""Finding chapters, checking their parameters, and running them through papermill.

A parameter's comment states its limits: ``k = 5  # neighbours [1, 100]``, or ``{random, speakers}`` for a choice.
"""

import ast
import logging
import math
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jupytext
import nbformat
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbformat import NotebookNode

from emonb import corpora
from emonb._runtime import parallel
from emonb.core import EmonbError
from emonb.corpora.cells import closest

_PACKAGE = Path(__file__).parent.parent
ROOT = _PACKAGE / "_source" if (_PACKAGE / "_source" / "_toc.yml").exists() else _PACKAGE.parent
"""Where ``_config.yml``, ``_toc.yml`` and ``book/`` are: inside an installed package, or in a checkout."""
_LONGEST_SOCKET_FOLDER = 75  # Bytes, before our own folder and file. A socket's whole path may have 104 on macOS.
_ASSIGNMENT = re.compile(r"^(\w+) *= *(.+?)(?: +# *(.*))?$", re.MULTILINE)


@dataclass(frozen=True)
class Parameter:
    """A name in a chapter's parameters cell, with its default and comment."""

    name: str
    default: Any
    comment: str

    @property
    def meaning(self) -> str:
        """The comment without its limits."""
        return re.sub(r" *(\[\S+, \S+\]|\{.*\})$", "", self.comment)

    def parse(self, text: str) -> Any:
        """Convert text to the type of the default, so that ``03`` stays text, and check the limits."""
        text, kind = text.strip(), type(self.default)
        limits, choice = re.search(r"\[(\S+), (\S+)\]$", self.comment), re.search(r"\{(.*)\}$", self.comment)
        low, high = map(float, limits.groups()) if limits else (-math.inf, math.inf)
        wanted = {bool: "true or false", int: "a whole number", float: "a number"}.get(kind, "text")
        try:
            value = {"true": True, "false": False}[text.lower()] if kind is bool else kind(text)
            allowed = text in choice[1].split(", ") if choice else kind is str or low <= value <= high
        except KeyError, ValueError, TypeError:
            allowed = False
        if not allowed:
            wanted = f"one of {choice[1]}" if choice else wanted + (f" from {low:g} to {high:g}" if limits else "")
            raise EmonbError(f"{self.name} must be {wanted}, not {text!r}.")
        return value


def available() -> dict[str, Path]:
    """Return the pages of the book that run, by name."""
    return {p.stem: p for p in sorted((ROOT / "book").glob("*.md")) if "{code-cell}" in p.read_text(encoding="utf-8")}


def read(chapter: str | Path) -> NotebookNode:
    """Return a chapter as a notebook, given its name or the path of a MyST or ``.ipynb`` file."""
    path = available().get(str(chapter), Path(chapter))
    if not (path.is_file() and path.suffix in (".md", ".ipynb")):
        raise EmonbError(f"There is no chapter {str(chapter)!r}. Choose from: {', '.join(available())}.")
    return jupytext.read(path)


def parameters(notebook: NotebookNode) -> dict[str, Parameter]:
    """Return the parameters that a notebook declares."""
    source = "\n".join(cell.source for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ()))
    try:
        return {n: Parameter(n, ast.literal_eval(value), note) for n, value, note in _ASSIGNMENT.findall(source)}
    except (ValueError, SyntaxError) as error:
        raise EmonbError("A parameters cell may hold only plain values, one on each line.") from error


def parse(declared: Mapping[str, Parameter], name: str, text: str) -> Any:
    """Return the checked value of a parameter. A manifest's path is made absolute."""
    if name not in declared:
        raise EmonbError(
            f"There is no parameter {name!r}.{closest(name, list(declared))} Valid: {', '.join(declared)}."
        )
    if name == "corpus":
        return text if text in corpora.NAMES else str(Path(text).expanduser().absolute())
    return declared[name].parse(text)


def set_defaults(notebook: NotebookNode, values: Mapping[str, Any]) -> None:
    """Write values into a notebook's own parameters cell."""

    def rewrite(match: re.Match[str]) -> str:
        return f"{match[1]} = {values[match[1]]!r}  # {match[3]}" if match[1] in values else match[0]

    for cell in notebook.cells:
        if "parameters" in cell.metadata.get("tags", ()):
            cell.source = _ASSIGNMENT.sub(rewrite, cell.source)


@contextmanager
def sharing_cores(kernels: int, jobs: int | None) -> Iterator[None]:
    """Divide the cores among the kernels that are started inside the block."""
    each = str(max(parallel.cores(jobs) // max(kernels, 1), 1))
    before = {name: os.environ.get(name) for name in ("EMONB_JOBS", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS")}
    os.environ.update(dict.fromkeys(before, "1"), EMONB_JOBS=each)
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name) if value is None else os.environ.update({name: value})


class _OwnPython(AsyncKernelManager):
    """Finds no installed kernel, and so starts the Python that runs this. A user's ``python3`` may be another."""

    def __init__(self, **options: Any) -> None:
        super().__init__(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **options)


def execute(notebook: NotebookNode, values: Mapping[str, Any]) -> tuple[NotebookNode, tuple[str, str] | None]:
    """Run a notebook with these parameters; return it with its outputs, and the type and text of any error."""
    import papermill
    from traitlets.config import Config

    logging.getLogger("papermill").setLevel(logging.CRITICAL)
    posix = os.name == "posix"
    too_long = posix and len(os.fsencode(tempfile.gettempdir())) > _LONGEST_SOCKET_FOLDER
    with (
        tempfile.TemporaryDirectory(prefix="emonb-") as folder,
        tempfile.TemporaryDirectory(prefix="emonb-", dir="/tmp" if too_long else None) as sockets,
    ):
        source, result, failure = Path(folder, "in.ipynb"), Path(folder, "out.ipynb"), None
        nbformat.write(notebook, source)
        # Sockets in a private folder keep other users out, and kernels from racing for the same port.
        transport = {"transport": "ipc", "ip": f"{sockets}/kernel"} if posix else {}
        options: dict[str, Any] = {
            "progress_bar": False,
            "request_save_on_cell_execute": False,
            "autosave_cell_every": 0,
        }
        options |= {"shutdown_kernel": "immediate", "config": Config({"KernelManager": transport})}
        options["kernel_manager_class"] = _OwnPython
        try:
            papermill.execute_notebook(
                source, result, dict(values), kernel_name="python3", language="python", **options
            )
        except papermill.PapermillExecutionError as error:
            failure = error.ename, error.evalue
        except RuntimeError as error:  # The kernel died, or never started.
            failure = type(error).__name__, f"{error}. It may have run out of memory; try --jobs 1."
        executed = nbformat.read(result if result.exists() else source, 4)
    executed.metadata.pop("papermill", None)  # It holds temporary paths.
    return executed, failure
