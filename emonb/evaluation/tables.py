"""The tables that a paper wants, from held-out predictions: DataFrames of plain numbers, with shares in percent."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from pandas import DataFrame, concat

from emonb import metrics
from emonb._runtime.files import distinct
from emonb.core import Array
from emonb.evaluation import effects
from emonb.evaluation.rated import RatedResult
from emonb.evaluation.results import Result
from emonb.evaluation.scores import Comparison, Scores
from emonb.features import naming

BINS = 10
"""Of equally many clips, to judge calibration in. A small corpus gets fewer, of at least twenty clips."""


def of_each(comparison: Comparison, make: Callable[[Scores], DataFrame]) -> DataFrame:
    """Stack the table that ``make`` gives for each system, under a column ``system``."""
    parts = {name: make(scores) for name, scores in comparison["systems"].items()}
    return concat(parts, names=["system"]).reset_index("system").reset_index(drop=True)


def main(scores: Scores) -> DataFrame:
    """Return the main figures: one row for classes, or one for each scale."""
    if "ratings" in scores:
        return DataFrame(
            {"scale": scale} | _of_scale(figures, low=figures["interval"][0], high=figures["interval"][1])
            for scale, figures in scores["ratings"].items()
        )
    shares = {"UAR": scores["uar"], **dict(zip(("low", "high"), scores["interval"])), "accuracy": scores["accuracy"]}
    shares["macro F1"] = classes(scores)["F1"].mean() / 100
    return DataFrame([{"clips": scores["clips"]} | {name: 100 * share for name, share in shares.items()}])


def _of_scale(figures: Mapping[str, Any], **interval: float) -> dict[str, Any]:
    named = {"r": figures["r"], "MAE": figures["mae"], "coverage": 100 * figures["coverage"]}
    return {"clips": figures["clips"], "CCC": figures["ccc"], **interval, **named}


def differences(comparison: Comparison) -> DataFrame:
    """Return how far the first of each pair of systems is ahead of the second."""
    rows = []
    for each in comparison["differences"]:
        measure, _, scale = each["measure"].partition(":")
        figures = np.multiply([each["difference"], *each["interval"]], 100 if measure == "uar" else 1)
        names = {"first": each["first"], "second": each["second"], "measure": f"{measure.upper()} {scale}".strip()}
        rows.append(names | dict(zip(("difference", "low", "high"), figures)) | {"paired by": each["paired_by"]})
    return DataFrame(rows)


def classes(scores: Scores) -> DataFrame:
    """Return the recall, precision and F1 of each class that was tested."""
    counts = np.array(scores["confusion"])
    hits, true, predicted = 100 * counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0)
    table = DataFrame({"class": scores["classes"], "clips": true, "recall": hits / np.maximum(true, 1)})
    table["precision"] = hits / np.where(predicted, predicted, np.nan)
    return table.assign(F1=2 * hits / np.maximum(true + predicted, 1))[true > 0]


def confusions(scores: Scores) -> DataFrame:
    """Return the counts, with a row for each true class and a column for each predicted one."""
    rows = [[name, *row] for name, row in zip(scores["classes"], scores["confusion"])]
    return DataFrame(rows, columns=distinct(["system", "true", *scores["classes"]])[1:])


def by(scores: Scores, column: str) -> DataFrame:
    """Return the main figures of each ``speaker`` or ``gender``. A UAR is over the classes that they have."""
    result, rows = scores.result, []
    names, crisp = getattr(result.corpus, f"{column}s"), result.corpus.crisp
    for name in sorted(set(names) - {""}, key=lambda name: (len(name), name)):
        own = names == name
        if isinstance(result, RatedResult):
            rows += [{column: name, "scale": s} | _of_scale(figures) for s, figures in result.figures(own).items()]
        else:
            true, predicted = crisp[own], result.memberships[own].argmax(axis=1)
            shares = {"UAR": 100 * metrics.uar(true, predicted), "accuracy": 100 * np.mean(true == predicted)}
            rows.append({column: name, "clips": own.sum()} | shares)
    return DataFrame(rows)


def _bins(values: Array) -> list[Array]:
    return np.array_split(np.argsort(values, kind="stable"), np.clip(len(values) // 20, 1, BINS))


def calibration(scores: Scores) -> DataFrame:
    """Return bins of clips: by top membership with their accuracy, or by predicted rating with their coverage."""
    result = scores.result
    if isinstance(result, Result):
        top, right = 100 * result.memberships.max(axis=1), 100 * (result.predicted == result.corpus.crisp)
        return DataFrame(
            {"clips": len(rows), "top membership": top[rows].mean(), "accuracy": right[rows].mean()}
            for rows in _bins(top)
        )
    found = []
    for scale, true, value, covered in zip(
        result.corpus.scales, result.corpus.truth.T, result.values.T, result.covered.T
    ):
        known = np.flatnonzero(np.isfinite(true))
        for rows in (known[each] for each in _bins(value[known]) if len(each)):
            means = {
                "predicted": value[rows].mean(),
                "rated": true[rows].mean(),
                "coverage": 100 * covered[rows].mean(),
            }
            found.append({"scale": scale, "clips": len(rows)} | means)
    return DataFrame(found)


def stress(scores: Scores) -> DataFrame:
    """Return the figures in each worse condition."""
    table = DataFrame.from_dict(scores["stress"], orient="index").drop(columns="recall", errors="ignore")
    table[[name for name in table if name not in ("ccc", "r")]] *= 100
    names = {"uar": "UAR", "ccc": "CCC", "top_membership": "top membership"}
    return table.rename(columns=names).rename_axis("condition").reset_index()


def tabulate_stress_recall(scores: Scores) -> DataFrame:
    """Return the recall of each class, with a column for each condition."""
    return (100 * DataFrame(scores.get_stress_recall())).rename_axis("class").reset_index()


def errors(result: Result | RatedResult, count: int) -> DataFrame:
    """Return up to ``count`` of the surest errors, or of the ratings furthest outside their interval, by row."""
    corpus = result.corpus
    if isinstance(result, Result):
        names, top = np.array(corpus.classes), 100 * result.memberships.max(axis=1)
        table = DataFrame({"label": names[corpus.crisp], "predicted": names[result.predicted], "membership": top})
        table = table[table.label != table.predicted].nlargest(count, "membership")
    else:
        value, low, high = np.moveaxis(result.estimates, -1, 0)
        outside = np.nan_to_num(np.maximum(low - corpus.truth, corpus.truth - high) / np.nanstd(corpus.truth, axis=0))
        worst = np.arange(len(corpus)), outside.argmax(axis=1)
        table = DataFrame(
            {"scale": np.array(corpus.scales)[worst[1]], "rated": corpus.truth[worst], "predicted": value[worst]}
        )
        table = table.iloc[np.argsort(-outside[worst], kind="stable")[: min(count, (outside[worst] > 0).sum())]]
    table.insert(0, "clip", [corpus.clips[row].public_name for row in table.index])
    return table


def effect_sizes(result: Result | RatedResult, values: Array) -> DataFrame:
    """Return :func:`~emonb.evaluation.effects.within_speakers` for the set ``phonetics``, the largest effects first."""
    corpus = result.corpus
    found = effects.within_speakers(corpus, naming.blanked("phonetics", values).astype(float))
    kind, size = ("scale", "r") if corpus.scales else ("class", "d")
    return DataFrame(
        {"feature": naming.PHONETICS[feature][0], kind: name} | dict(zip((size, "low", "high"), row))
        for feature in np.argsort(-np.square(np.nan_to_num(found[:, :, 0])).sum(axis=1), kind="stable")
        for name, row in zip(corpus.scales or corpus.classes, found[feature])
        if np.isfinite(row[0])
    )
