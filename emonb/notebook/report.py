"""A sweep's pages. They need no network and no other file."""

import base64
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas
from matplotlib.figure import Figure

from emonb._runtime.files import replacing
from emonb.corpora import Corpus
from emonb.notebook import plots

Row = dict[str, Any]

PAGES = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True)
_PERCENT = " (%)"  # A column whose meaning ends in this holds shares of one.
_MEANINGS = {
    "uar": "unweighted average recall: the share of each class that is recognised, averaged over the classes (%)",
    "noise": "half the width of the UAR's 95% interval (%)",
    "error": "why the point failed",
}


def shown(name: str, value: Any) -> Any:
    """Return a parameter's value as pages show it: a manifest by its name, without its folder."""
    return Path(value).name if name == "corpus" else value


def _write(path: Path, **parts: Any) -> None:
    with replacing(path) as draft:
        draft.write_text(PAGES.get_template("report.html").render(**parts), encoding="utf-8")


def _spell(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {shown(name, value)}" for name, value in values.items())


def write_run(path: Path, notebook: Any, chapter: str, settings: Row, axes: list[str]) -> None:
    """Write the outputs of an executed notebook as a page, under its ``settings``, of which ``axes`` were swept."""
    outputs = []
    cells = [cell for cell in notebook.cells if "hide-cell" not in cell.metadata.get("tags", ())]  # Not the exercises.
    for output in (output for cell in cells for output in cell.get("outputs", ())):
        data = output.get("data", {})
        text = data.get("text/plain") or output.get("evalue") or (output.get("name") == "stdout" and output.text)
        outputs += [{"png": data.get("image/png"), "html": data.get("text/html"), "text": text}] if text else []
    title = f"{chapter}: {_spell({name: settings[name] for name in axes}) or 'defaults'}"
    lead = f"One point of a sweep of {chapter}, with {_spell(settings) or 'no parameters'}."
    links = [("Notebook", path.with_suffix(".ipynb").name), ("All points", "../index.html")]
    _write(path, title=title, paragraphs=[lead], links=links, outputs=outputs)


def write_index(
    path: Path, chapter: str, used: list[Corpus], axes: list[str], meanings: Mapping[str, str], rows: list[Row]
) -> None:
    """Write a sweep's front page: its best point, a heat map or curve of UAR, and a table that links to each run."""
    failed = sum(bool(row["error"]) for row in rows)
    titles = " and ".join(sorted(corpus.name + ", which is synthetic speech" * corpus.synthetic for corpus in used))
    count = "One point" if len(rows) == 1 else f"{len(rows)} points"
    paragraphs = [f"{count}{titles and ' on the corpus '}{titles}" + f"; {failed} failed" * bool(failed) + "."]
    varied = [name for name in axes if len({row[name] for row in rows}) > 1] or axes[:1]
    rows = [row | {"run": row["notebook"].removesuffix(".ipynb"), "mark": ""} for row in rows]
    parts: dict[str, Any] = {}
    if varied and (scored := [row for row in rows if row["uar"] != ""]):
        paragraphs.append(_mark_the_best(scored, varied))
        parts = {"outputs": [_curve(varied[0], rows)]} if len(varied) == 1 else {"heat": _heat_map(varied, rows)}
    hidden = {"notebook", "run", "mark", "error"}
    columns = [*dict.fromkeys(key for row in rows for key in row if key not in hidden), *["error"] * bool(failed)]
    meanings = {name: meanings.get(name) or _MEANINGS.get(name, "") for name in columns}
    percent = {name for name in columns if name not in axes and meanings[name].endswith(_PERCENT)}
    parts |= {
        "header": [name + _PERCENT * (name in percent) for name in columns],
        "rows": [(row, [_cell(row.get(name, ""), name in percent) for name in columns]) for row in rows],
        "meanings": {name: text.removesuffix(_PERCENT) for name, text in meanings.items() if text},
    }
    _write(path, title=f"Sweep of {chapter}", paragraphs=paragraphs, links=[("results.csv", "results.csv")], **parts)


def _cell(value: Any, percent: bool) -> Any:
    if not isinstance(value, float):
        return value
    return f"{100 * value:.1f}" if percent else f"{value:.4g}"


def _mark_the_best(rows: list[Row], varied: list[str]) -> str:
    """Mark the ``rows`` of the best setting and those within its noise, and say which it is. A seed is no setting."""
    names = [name for name in varied if name != "seed"]
    table = pandas.DataFrame(rows)
    if not names:
        return f"The seed alone moves the UAR from {table['uar'].min():.1%} to {table['uar'].max():.1%}."
    means = table.groupby(names)["uar"].transform("mean")
    best = rows[means.argmax()]
    noise = best.get("noise", 0.0)
    for row, mean in zip(rows, means):
        row["mark"] = "★" if mean == means.max() else "≈" if mean >= means.max() - noise else ""
    text = f"The best point (★) is {_spell({name: best[name] for name in names})}, with a UAR of {means.max():.1%}"
    text += ", as a mean over the seeds. " if "seed" in varied else ". "
    if noise:
        text += f"Its noise is ±{100 * noise:.1f} points, and those marked ≈ lie within that. "
    return text + "It was picked by its test score, so expect less of it on new clips."


def _heat_map(varied: list[str], rows: list[Row]) -> dict[str, Any]:
    """The last parameter runs across; the others, combined, run down."""
    scores = [row["uar"] for row in rows if row["uar"] != ""]
    lines: dict[str, list[tuple[Row, float]]] = {}
    for row in rows:
        depth = (row["uar"] - min(scores)) / (np.ptp(scores) or 1) if row["uar"] != "" else 0.0
        lines.setdefault(_spell({name: row[name] for name in varied[:-1]}), []).append((row, depth))
    return {"across": list(dict.fromkeys(_spell({varied[-1]: row[varied[-1]]}) for row in rows)), "lines": lines}


def _curve(name: str, rows: list[Row]) -> dict[str, str]:
    uar = np.array([np.nan if row["uar"] == "" else 100 * row["uar"] for row in rows])
    plots.use_style()
    figure = Figure(figsize=(plots.WIDTH, 2.6))
    ax = figure.subplots()
    ax.errorbar(range(len(rows)), uar, [100 * row.get("noise", 0) for row in rows], fmt="o-", capsize=3)
    best = [i for i, row in enumerate(rows) if row["mark"] == "★"]
    ax.plot(best, uar[best], "*", markersize=14, color=plots.RED, zorder=3)
    ax.set_xticks(range(len(rows)), [str(row[name]) for row in rows])
    ax.set(xlabel=name, ylabel="UAR (%)")
    figure.savefig(stream := io.BytesIO(), format="png")
    return {"png": base64.b64encode(stream.getvalue()).decode(), "text": f"UAR by {name}, with bars for its noise"}
