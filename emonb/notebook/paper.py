"""An evaluation's report: one page, whose figures are also PDF and whose tables are also CSV and LaTeX."""

import base64
import io
import platform
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure
from pandas import DataFrame

from emonb import __version__, audio, extraction, features
from emonb._runtime import files, outputs
from emonb.core import Array, EmonbError
from emonb.evaluation import Comparison, Scores, effects, folds, tables
from emonb.evaluation.scores import BESIDE
from emonb.notebook import figures, latex, plots
from emonb.notebook.report import PAGES

ERRORS = 12
"""Clips to listen to, for each system."""
_LISTENING = 15  # Seconds of a clip.
_LONG_TABLE = 16  # Rows beyond which a table is folded away.
_LIBRARIES = ("numpy", "scipy", "scikit-learn", "numba", "av", "soxr", "hmmlearn")
_PERCENT = {"UAR", "accuracy", "macro F1", "recall", "precision", "F1", "coverage", "top membership", "membership"}
_PERCENT |= {"kept", "refused"}


def report(scores: Scores | Comparison, out: str | Path, *, jobs: int | None = None) -> Path:
    """Write a page about an evaluation, with its figures as PDF and its tables as CSV and LaTeX.

    The page holds the sound of the clips that were most surely wrong, so share it only if the speakers agree.

    Parameters
    ----------
    scores : Scores or Comparison
        From :func:`~emonb.evaluation.evaluate` or :func:`~emonb.evaluation.compare`.
    out : path
        A folder. The files of an earlier report there are replaced, unless they have been edited.
    jobs : int, optional
        Cores to use.

    Returns
    -------
    Path
        Of the page.
    """
    comparison = (
        scores if isinstance(scores, Comparison) else Comparison(systems={scores.get("system"): scores}, differences=[])
    )
    first = next(iter(comparison["systems"].values()))
    if not hasattr(first, "result"):
        raise EmonbError("A report needs what `evaluate` or `compare` returns, and not a copy of it.")
    measured = extraction.extract(first.result.corpus, ["phonetics"], jobs=jobs)[1]["phonetics"]
    with tempfile.TemporaryDirectory() as scratch, plt.rc_context({"pdf.fonttype": 42}):
        plots.use_style()
        page = _Page(Path(scratch), comparison)
        for section in (_scores, _agreement if "ratings" in first else _confusions, _speakers, _calibration, _errors):
            section(page, first)
        _effects(page, first, measured)
        files.save_columns(page.folder / "predictions.csv", comparison.predictions())
        title, method = f"Evaluation on {first['corpus']}", dict(_method(comparison, first))
        files.save_csv(page.folder / "method.csv", ["item", "value"], method.items())
        text = PAGES.get_template("paper.html").render(title=title, method=method, parts=page.parts)
        (page.folder / "index.html").write_text(text, encoding="utf-8")
        outputs.publish(page.folder, Path(out))
    return Path(out, "index.html")


class _Page:
    """Gathers the page's ``parts`` in order, and writes their files into a ``folder``."""

    def __init__(self, folder: Path, comparison: Comparison) -> None:
        self.folder, self.comparison, self.parts = folder, comparison, list[dict[str, Any]]()
        self.systems: dict[str, Scores] = comparison["systems"]

    def begin(self, heading: str, *paragraphs: str) -> None:
        self.parts.append({"heading": heading, "paragraphs": paragraphs})

    def of_each(self, make: Callable[[Scores], DataFrame]) -> DataFrame:
        return tables.of_each(self.comparison, make)

    def figure(self, name: str, figure: Figure, caption: str) -> None:
        figure.savefig(self.folder / f"{name}.pdf", metadata={"CreationDate": None})
        figure.savefig(picture := io.BytesIO(), format="png")
        plt.close(figure)
        self.parts.append({"name": name, "caption": caption, "png": base64.b64encode(picture.getvalue()).decode()})

    def table(self, name: str, table: DataFrame, caption: str, sounds: list[bytes] | None = None) -> None:
        plain = table.round(6).astype(object).where(table.notna(), "")
        files.save_csv(self.folder / f"{name}.csv", list(table), plain.itertuples(index=False))
        columns = _as_text(
            table if len(self.systems) > 1 or name == "scores" else table.drop(columns="system", errors="ignore")
        )
        rows = [[heading for heading, _, _ in columns], *zip(*(cells for _, cells, _ in columns))]
        alignment = "".join(side for _, _, side in columns)
        (self.folder / f"{name}.tex").write_text(latex.table(rows, alignment, caption, name), encoding="utf-8")
        part = {"name": name, "caption": caption, "rows": rows, "alignment": alignment}
        part |= {"sounds": [base64.b64encode(sound).decode() for sound in sounds or ()]}
        self.parts.append(part | {"folded": len(table) > _LONG_TABLE and not sounds})


def _as_text(table: DataFrame) -> list[tuple[str, list[str], str]]:
    """Return each column's heading, its cells, and its alignment. ``low`` and ``high`` become one interval."""
    columns, digits = [], 3
    in_points = "paired by" in table and table["measure"].iloc[0] == "UAR"
    for name, values in table.items():
        if values.dtype.kind != "f":
            columns.append((str(name), list(map(str, values)), "r" if values.dtype.kind == "i" else "l"))
        elif name == "low":
            ends = zip(_numbers(values, digits), _numbers(table["high"], digits))
            columns.append(("95% interval", [f"{low} to {high}" for low, high in ends], "r"))
        elif name != "high":
            digits = 1 if name in _PERCENT or in_points else 3 if name in ("CCC", "r", "difference") else 2
            columns.append(
                (str(name) + " (%)" * (name in _PERCENT) + " (points)" * in_points, _numbers(values, digits), "r")
            )
    return columns


def _numbers(values: Any, digits: int) -> list[str]:
    return ["" if np.isnan(value) else f"{value:z.{digits}f}".replace("-", "−") for value in values]


def _method(comparison: Comparison, first: Scores) -> Iterator[tuple[str, str]]:
    result, corpus = first.result, first.result.corpus
    named, left_out = set(corpus.speakers) - {""}, len(first["left_out"])
    yield "Corpus", f"{first['corpus']}{' (synthetic speech)' * first['synthetic']}. {corpus.credit}".strip()
    tested = f"{len(corpus)} clips" + f" of {len(named)} speakers" * bool(named)
    yield "Tested", tested + f"; {left_out} unusable clips were left out" * bool(left_out)
    known = "are also" if first["known_speakers"] else "are not" if named else "are not named, and may be"
    count = "one fold" if result.fold.max() == 1 else f"{result.fold.max()} folds, pooled"
    yield "Protocol", f"{first['protocol']}: {count}. Test speakers {known} in training."
    yield "Intervals", f"95%, by {' and by '.join(result.draws)}: a {'jackknife' if corpus.scales else 'bootstrap'}"
    yield "Seed", f"{folds.SEED}, for any random folds and for the bootstrap"
    for name, scores in comparison["systems"].items():
        settings = scores.system.get_params(deep=False) | {"median": scores["median"]}
        sets = [f"{features.public_name(each)} v{features.lookup(each).version}" for each in settings.pop("sets")]
        settings |= {"start": "a model of " + ", ".join(scores.system.start.classes)} if scores.system.start else {}
        unused = ["classes", *["balanced", "self_train"] * bool(corpus.scales)]
        shown = (f"{key}={value}" for key, value in settings.items() if value is not None and key not in unused)
        yield f"System {name}", f"{', '.join(shown)}. Feature sets: {', '.join(sets)}"
    encoded = any(features.family(name) == "encoder" for s in comparison["systems"].values() for name in s.system.sets)
    libraries = (f"{name} {metadata.version(name)}" for name in (*_LIBRARIES, *("torch", "transformers") * encoded))
    yield "Versions", f"emonb {__version__}, Python {platform.python_version()}, {', '.join(libraries)}"


def _scores(page: _Page, first: Scores) -> None:
    meaning = "UAR is the share of each class that is recognised, averaged over the classes."
    if "ratings" in first:
        meaning = "CCC is Lin's concordance correlation, r Pearson's, and MAE the mean absolute error on the ratings' "
        meaning += "own scale. Coverage is the share of ratings that lie in their predicted 90% interval."
    beside = [
        f"With {BESIDE[key]}, {name} has a {scores.measure.upper()} of {scores.spell(value)}."
        for name, scores in page.systems.items()
        for key, value in scores["beside"].items()
    ]
    page.begin("Scores", meaning, *beside)
    page.table("scores", page.of_each(tables.main), f"Scores on {first.setting()}.")
    if page.comparison["differences"]:
        caption = (
            "The first system less the second, on the same folds. An interval that holds zero shows no clear lead."
        )
        page.table("differences", tables.differences(page.comparison), caption)
    if "stress" in first:
        page.table("stress", page.of_each(tables.stress), "Scores with the test clips in simulated worse conditions.")
    if "stress" in first and "uar" in first:
        caption = "The recall of each class in those conditions. One can rise and another fall while the UAR holds."
        page.table("stress-recall", page.of_each(tables.tabulate_stress_recall), caption)


def _confusions(page: _Page, first: Scores) -> None:
    page.begin("Confusions")
    matrices = {name: np.array(scores["confusion"]) for name, scores in page.systems.items()}
    page.figure(
        "confusions", plots.confusions(matrices, first["classes"]), "Confusions, in percent of each true class."
    )
    page.table("confusions", page.of_each(tables.confusions), "Clips by true class, and by predicted class across.")
    page.table("classes", page.of_each(tables.classes), "Scores by class.")


def _agreement(page: _Page, first: Scores) -> None:
    page.begin("Predictions against ratings")
    for number, (name, scores) in enumerate(page.systems.items(), 1):
        caption = (
            f"Each clip's held-out prediction by {name}, against its mean rating. On the dotted line they are equal."
        )
        page.figure("agreement" + f"-{number}" * (number > 1), figures.agreement(scores.result), caption)


def _speakers(page: _Page, first: Scores) -> None:
    speakers, genders = (page.of_each(partial(tables.by, column=column)) for column in ("speaker", "gender"))
    lacking = [
        f"No clip names its {name}." for name, table in (("speaker", speakers), ("gender", genders)) if table.empty
    ]
    page.begin("Speakers and genders", *lacking)
    if len(speakers):
        page.figure(
            "speakers", figures.by_speaker(speakers), "Each speaker's score. With few clips, it is mostly luck."
        )
        page.table("speakers", speakers, "Scores by speaker.")
    if len(genders):
        page.table("genders", genders, "Scores by gender.")


def _calibration(page: _Page, first: Scores) -> None:
    table = page.of_each(tables.calibration)
    if "ratings" in first:
        page.begin("Calibration", "Nine ratings in ten should lie in their interval, however high the prediction.")
        caption = "Coverage of the 90% intervals, in bins of equally many clips."
    else:
        gaps = table.assign(gap=(table["top membership"] - table.accuracy).abs() * table.clips / first["clips"])
        errors = ", ".join(
            f"{gap:.1f} points for {name}" for name, gap in gaps.groupby("system", sort=False).gap.sum().items()
        )
        page.begin("Calibration", f"Top membership and accuracy should be equal. Their mean gap (ECE) is {errors}.")
        caption = "Accuracy against top membership, in bins of equally many clips."
    page.figure("calibration", figures.calibration(table), caption)
    page.table("calibration", table, caption)


def _errors(page: _Page, first: Scores) -> None:
    page.begin(
        "Errors to listen to",
        "Where a system is sure and wrong, the label is often at fault. Mending only these would flatter the score, so "
        "have all clips judged again before you report a new one.",
    )
    found = {name: tables.errors(scores.result, ERRORS) for name, scores in page.systems.items()}
    clips = [first.result.corpus.clips[row] for table in found.values() for row in table.index]
    sounds = [audio.playable(clip.source, clip.start, clip.end, _LISTENING) for clip in clips]
    caption = "The ratings furthest outside their interval." if "ratings" in first else "The surest errors."
    page.table("errors", page.of_each(lambda s: found[s["system"]]), caption if clips else "There is no error.", sounds)


def _effects(page: _Page, first: Scores, values: Array) -> None:
    table, corpus = tables.effect_sizes(first.result, values), first.result.corpus
    what = "correlation with the rating" if corpus.scales else "difference between a class and the others, as Cohen's d"
    draws = "speakers" if effects.by_speaker(corpus) else "clips, as fewer than three speakers are named"
    page.begin(
        "What differs in the voice",
        f"This is each feature's {what}. A clip is compared only with the same speaker's, and no system is involved. "
        f"The intervals are a jackknife over {draws}, and not corrected for the number of comparisons.",
        "Level is as recorded, so it means something only if each speaker's gain and distance were fixed."
        if len(table)
        else "No speaker has clips that differ in their labels, so there is nothing to compare.",
    )
    if len(table):
        caption = "Effect sizes within speakers, with 95% intervals, the largest first."
        page.figure("effects", figures.effects(table), caption + " A filled dot's interval does not hold zero.")
        page.table("effects", table, caption)
