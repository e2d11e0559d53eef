"""The labelling widget for JupyterLab."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import anywidget
import nbformat
import numpy as np
import traitlets
from ipykernel.kernelspec import write_kernel_spec

from emonb import audio, corpora, questions
from emonb.core import RATE, EmonbError
from emonb.corpora.cells import target_of
from emonb.labelling import Labelling

CONTEXT = 3.0
"""Seconds of its recording that a rater can hear on either side of a segment."""
_BARS = 400  # In the waveform.


class Labeller(anywidget.AnyWidget):
    """Plays clips and takes answers. Its arguments are those of :class:`~emonb.labelling.Labelling`."""

    _esm = Path(__file__).with_name("widget.js")
    _css = Path(__file__).with_name("widget.css")
    view: Any = traitlets.Dict().tag(sync=True)

    def __init__(self, path: str | Path, classes: Sequence[str] = (), **options: Any) -> None:
        super().__init__()
        self.labelling = Labelling(path, classes, **options)
        self.on_msg(self._receive)
        self._show(0)

    def _receive(self, _widget: Any, message: dict[str, Any], _buffers: Any) -> None:
        if message["turn"] != self.view["turn"]:  # A second click on a clip that has been answered.
            return
        labels, saved, problem = message["labels"], "", ""
        try:
            if message["action"] == "undo":
                saved = "Undone." if self.labelling.undo() else "Nothing to undo in this sitting."
            else:
                self.labelling.answer(labels)
                scales = self.labelling.corpus.scales
                said = [f"{scale} {value:g}" for scale, value in zip(scales, labels)] if scales else labels
                saved = f"Saved: {' and '.join(said)}." if labels else "Skipped."
        except (EmonbError, OSError) as error:
            problem = str(error)
        self._show(self.view["turn"] + 1, saved, problem)

    def _show(self, turn: int, saved: str = "", problem: str = "") -> None:
        state = self.labelling
        sounds: dict[str, Any] = {"sound": b"", "around": b"", "waveform": [], "span": [0, 1], "seconds": 0}
        if state.row is not None:
            try:
                sounds |= _sounds(state.corpus.clips[state.row])
            except audio.BadAudio as error:
                problem = f"{state.corpus.clips[state.row]}: {error}. Skip it."
        # The file's name is not shown, since it may spell the emotion.
        self.view = sounds | {
            "turn": turn,
            "question": asdict(state.question),
            "finished": state.row is None,
            "progress": state.progress(),
            "stage": state.stage(),
            "notes": [state.accuracy(), state.outlook()],
            "saved": saved,
            "problem": problem or state.problem,
        }


def _sounds(clip: corpora.Clip) -> dict[str, Any]:
    """Return a clip's ``sound``, and for a segment the sound ``around`` it, with the ``waveform`` of the longer."""
    x, inside = audio.around(clip.source, clip.start, clip.end, CONTEXT * clip.is_segment)
    if not clip.is_segment:
        x = audio.prepare(x)
        inside = slice(0, len(x))
    if inside.stop <= inside.start:
        raise audio.BadAudio("its times lie past the end of the recording")
    swings = np.array([np.ptp(piece) for piece in np.array_split(x, min(_BARS, len(x)))], dtype=float)
    return {
        "sound": audio.audible(x[inside]),
        "around": audio.audible(x) if clip.is_segment else b"",
        "waveform": np.minimum(swings / max(np.ptp(x[inside]), 1e-9), 1).round(2).tolist(),
        "span": [inside.start / len(x), inside.stop / len(x)],
        "seconds": len(x) / RATE,
    }


def launch(path: str | Path, classes: Sequence[str], lab_options: Sequence[str] = (), **options: Any) -> None:
    """Run JupyterLab, open on a notebook that holds the widget for a manifest."""
    if not Path(path).is_file():
        raise EmonbError(f"{path} is not a manifest file. Make one with `emonb manifest` or `emonb segment`.")
    target = target_of(options.get("target", "emotion"), options.get("ratings", ()))
    offered = getattr(questions.pose(Path(path), target, classes, options.get("scale")), "classes", [])
    arguments = ", ".join(
        [repr(str(Path(path).absolute())), repr(offered), *(f"{k}={v!r}" for k, v in options.items())]
    )
    notebook = nbformat.v4.new_notebook(metadata={"kernelspec": {"name": "python3", "display_name": "Python 3"}})
    notebook.cells = [
        nbformat.v4.new_markdown_cell(
            "# Label your clips\nChoose **Run ▸ Run All Cells**. Each answer is saved at once, beside the manifest, "
            "so you can stop whenever you like."
        ),
        nbformat.v4.new_code_cell(f"from emonb.notebook.widget import Labeller\n\nLabeller({arguments})"),
    ]
    file = Path(tempfile.mkdtemp(prefix="emonb-"), "label.ipynb")
    nbformat.write(notebook, file)
    # A kernel that runs this very Python goes before any of the user's own.
    write_kernel_spec(file.with_name(".jupyter") / "kernels" / "python3")
    places = filter(None, [str(file.with_name(".jupyter")), os.environ.get("JUPYTER_PATH")])
    command = [sys.executable, "-m", "jupyterlab", str(file), *lab_options]
    environment = os.environ | {"JUPYTER_PATH": os.pathsep.join(places)}
    if os.name == "nt":  # There, exec splits a path at its spaces.
        sys.exit(subprocess.call(command, env=environment))
    os.execve(sys.executable, command, environment)
