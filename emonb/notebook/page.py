"""What a chapter puts on its page. Everything given here is shown as text, never read as markup or maths."""

import base64
import io
from collections.abc import Callable, Iterable, Mapping, Sequence
from html import escape
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from IPython import get_ipython
from IPython.display import display
from matplotlib.figure import Figure

from emonb import audio, corpora
from emonb.core import RATE, Array, EmonbError
from emonb.corpora import Clip, Corpus
from emonb.evaluation.results import Runs, lead
from emonb.features.analysis import Analysis
from emonb.measuring import Excerpt, Hearing, analyse
from emonb.notebook import plots

_LISTENING = 10  # Seconds.
_PIXELS_PER_INCH = 110  # On a wide page. A figure's text is then as large as the page's.


def _html(markup: str, text: str, kind: str = "", metadata: dict[str, Any] | None = None) -> None:
    markup = f'<div class="emonb {kind} tex2jax_ignore mathjax_ignore">{markup}</div>'
    display({"text/html": markup, "text/plain": text}, raw=True, metadata=metadata or {})


def _text(value: object) -> str:
    return escape(str(value)).replace("$", "<span>$</span>")


def begin(corpus: str, target: str = "emotion", any_sound: bool = False) -> Corpus:
    """Set the style of figures, load a corpus, and say on the page which it is."""
    plots.use_style()
    loaded = corpora.load(corpus, target=target, any_sound=any_sound).sorted()
    text = f"This page ran on the corpus {loaded.name}: {len(loaded)} clips. {loaded.credit}"
    _html(f"<p>{_text(text)}</p>", text, "emonb-corpus")
    return loaded


def heard(clip: Clip) -> Analysis:
    """Return a ``clip`` as the feature sets get it, with its speech cut out and levelled."""
    return analyse(Excerpt(audio.read(clip.source, clip.start, clip.end)[None]), Hearing(any_sound=True))


def need(condition: object, message: str) -> None:
    """Stop the chapter, saying what the corpus lacks, unless the condition holds. A book's build goes on."""
    if not condition:
        raise EmonbError(message)


def say(text: str, **results: float) -> None:
    """Show a paragraph whose numbers come from the run. ``results`` are kept for a sweep's table."""
    _html(f"<p>{_text(text)}</p>", text, metadata={"emonb": {name: float(value) for name, value in results.items()}})


def verdict(name: str, runs: Runs, rival: str, rivals_runs: Runs) -> str:
    """Return a sentence that says which of two named results has the higher UAR, unless that may be luck."""
    ahead, margin = (100 * value for value in lead(runs, rivals_runs))
    if abs(ahead) <= margin:
        return f"There is no clear difference between {name} and {rival} ({ahead:+.1f} ± {margin:.1f} points)."
    side = "ahead of" if ahead > 0 else "behind"
    return f"{name[0].upper()}{name[1:]} is {abs(ahead):.1f} ± {margin:.1f} points {side} {rival}."


def agree(ours: Array, tolerance: float, others: Mapping[str, Array]) -> None:
    """Say whether a teaching version's result, ``ours``, equals each of the named ``others`` within a ``tolerance``."""
    gap = max(float(np.abs(np.subtract(ours, other)).max()) for other in others.values())
    if gap <= tolerance:
        say(f"Our version equals {' and '.join(others)}" + (f", to within {gap:.0e}." if gap else " exactly."))
    else:
        say(f"Our version does not match {' and '.join(others)}: the largest difference is {gap:.2g}.")


def table(header: Sequence[str], rows: Iterable[Sequence[object]], caption: str) -> None:
    """Show a table with a caption."""
    lines = [list(map(str, row)) for row in (header, *rows)]
    head = "".join(f"<th>{_text(cell)}</th>" for cell in lines[0])
    body = "".join("<tr>" + "".join(f"<td>{_text(cell)}</td>" for cell in line) + "</tr>" for line in lines[1:])
    markup = f'<table class="table"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>'
    _html(markup, "\n".join(map("\t".join, lines)), "emonb-table")
    _html(f"<p>{_text(caption)}</p>", caption, "emonb-caption")


def show(figure: Figure, caption: str) -> None:
    """Show a figure with a caption, which is also its alternative text."""
    stream = io.BytesIO()
    figure.savefig(stream, format="png")
    plt.close(figure)
    picture = {"image/png": base64.b64encode(stream.getvalue()).decode(), "text/plain": caption}
    size = {"alt": caption, "width": round(figure.get_figwidth() * _PIXELS_PER_INCH)}
    display(picture, raw=True, metadata={"image/png": size})
    _html(f"<p>{_text(caption)}</p>", caption, "emonb-caption")


def listen(clip: Clip, caption: str) -> None:
    """Show a player for up to ten seconds of a clip. The sound is stored in the page."""
    _player(audio.playable(clip.source, clip.start, clip.end, seconds=_LISTENING), caption)


def play(signal: Array, caption: str) -> None:
    """Show a player for up to ten seconds of a ``signal`` at 16 kHz, margins and all."""
    _player(audio.wav_bytes(0.8 * signal[: _LISTENING * RATE] / np.abs(signal).max()), caption)


def _player(wav: bytes, caption: str) -> None:
    sound = base64.b64encode(wav).decode()
    player = f'<audio controls aria-label="{escape(caption)}" src="data:audio/wav;base64,{sound}"></audio>'
    _html(f"{player} <span>{_text(caption)}</span>", caption, "emonb-listen")


def slider(draw: Callable[..., None], **ranges: Any) -> None:
    """Offer sliders for the arguments of ``draw`` in a live notebook; when nobody is there, draw it once."""
    kernel = getattr(get_ipython(), "kernel", None)
    if not (kernel and kernel.get_parent()["content"].get("allow_stdin")):
        return draw()
    import ipywidgets

    controls = ipywidgets.interactive(draw, **ranges)
    for control in controls.children[:-1]:
        control.continuous_update = False
    display(controls)
