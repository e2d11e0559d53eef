"""Ratings on scales: from a row's cells to each rater's numbers, from those to a clip's means, and back to cells."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from emonb.core import Array, EmonbError
from emonb.corpora.cells import Row, number, number_in, tidy
from emonb.corpora.voting import UNNAMED, Ballot

Votes = Mapping[str, Ballot]
"""By rater, a clip's rating on each scale."""
STRAY = 5
"""A rating that lies this many times the others' whole range away from them is a slip, or a code such as 999."""
_ENOUGH = 20  # Ratings, to know their range by.
_RATER = r"[_ ]by:(.+)|[ _.-]?((?:r|rater|annotator|judge|coder|listener)?[ _]?\d+)"


def rater_columns(header: Sequence[str], scale: str) -> dict[str, str]:
    """Return the columns of a ``header`` that each hold one rater's ratings on a ``scale``, by the rater's name.

    >>> rater_columns(["arousal_by:ana", "arousal_r2", "arousal_sd"], "arousal")
    {'ana': 'arousal_by:ana', 'r2': 'arousal_r2'}
    """
    found = (re.fullmatch(rf"{re.escape(scale)}(?:{_RATER})", column) for column in header)
    return {each[1] or each[2]: each[0] for each in found if each}


def of_row(cells: dict[str, str], columns: Mapping[str, Mapping[str, str]]) -> dict[str, dict[str, float]]:
    """Return the ratings in a row's ``cells``, given each scale's :func:`rater_columns`. Raises ValueError for text."""
    votes: dict[str, dict[str, float]] = {}
    for scale, raters in columns.items():
        given = {
            "" if rater == UNNAMED else rater: value
            for rater, column in raters.items()
            if (value := number_in(cells, column)) is not None
        }
        own = number_in(cells, scale)
        if own is not None and not (given and _is_their_mean(cells[scale], list(given.values()))):
            given = {tidy(cells.get("rater", "")): own}
        for rater, value in given.items():
            votes.setdefault(rater, {})[scale] = value
    return votes


def _is_their_mean(text: str, values: list[float]) -> bool:
    """A mean may be rounded. A whole number that is not exactly the mean is somebody's correction."""
    decimals = re.search(r"[.,](\d+)$", text)
    return bool(abs(number(text) - np.mean(values)) <= (0.51 / 10 ** len(decimals[1]) if decimals else 1e-6))


def means(votes: Sequence[Votes], scales: Sequence[str]) -> Array:
    """Return each clip's mean rating ``(clips, scales)`` over its raters; NaN where it has none."""
    table = np.full((len(votes), len(scales)), np.nan)
    for row, raters in zip(table, votes):
        for column, scale in enumerate(scales):
            if given := [ballot[scale] for ballot in raters.values() if scale in ballot]:
                row[column] = sum(given) / len(given)
    return table


def spell(value: float) -> str:
    """Return a rating as text; empty for NaN."""
    return "" if np.isnan(value) else f"{value:.6g}"


def as_cells(votes: Sequence[Votes], scales: Sequence[str]) -> list[dict[str, str]]:
    """Return the cells that give each clip's mean ratings, and each rater's own if any has a name."""
    raters = sorted({rater for each in votes for rater in each})
    named = [(scale, rater) for scale in scales for rater in raters if any(raters)]
    return [
        dict(zip(scales, map(spell, row)))
        | {f"{scale}_by:{rater or UNNAMED}": spell(each.get(rater, {}).get(scale, np.nan)) for scale, rater in named}
        for each, row in zip(votes, means(votes, scales))
    ]


def refuse_strays(name: str, rows: Sequence[Row], scale: str, columns: Sequence[str]) -> None:
    """Raise if the table ``name`` has a rating far off the ``scale`` of its other ``rows``, in these ``columns``."""
    values = np.array([[number(cells.get(column, "")) for column in columns] for _, cells in rows])
    distinct = np.unique(values[np.isfinite(values)])
    if len(distinct) < 4 or np.isfinite(values).sum() < _ENOUGH:
        return
    for stray, others in ((distinct[0], distinct[1:]), (distinct[-1], distinct[:-1])):
        if np.abs(others - stray).min() > STRAY * np.ptp(others):
            line = rows[(values == stray).any(axis=1).argmax()][0]
            raise EmonbError(
                f"{name}, row {line}: {scale} is {stray:g}, and all other ratings lie from {others[0]:g} to "
                f"{others[-1]:g}. Correct it, or leave it blank if it stands for no rating."
            )


def as_ballots(votes: Votes, scale: str) -> dict[str, Ballot]:
    """Return each rater's rating on a ``scale`` as a vote for the class that spells it, as an answer gives it."""
    return {rater: {spell(ballot[scale]): 1.0} for rater, ballot in votes.items() if scale in ballot}


def from_ballots(ballots: Mapping[str, Votes]) -> dict[str, dict[str, float]]:
    """Undo :func:`as_ballots`, given the ``ballots`` on each scale. A rater with several votes gives their mean."""
    votes: dict[str, dict[str, float]] = {}
    for scale, raters in ballots.items():
        for rater, ballot in raters.items():
            value = float(np.average(list(map(number, ballot)), weights=list(ballot.values())))
            if np.isnan(value):
                raise EmonbError(
                    f"The answers about {scale} are classes, such as {min(ballot)!r}. Use --target for them."
                )
            votes.setdefault(rater, {})[scale] = value
    return votes
