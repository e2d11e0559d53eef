"""Who voted for what: from a row's cells to ballots, from ballots to memberships, and back to cells."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from emonb.core import Array, EmonbError, memberships, tell_once
from emonb.corpora.cells import number, number_in, tidy, word

MOST_CLASSES = 200
MOST_NUMBERED = (20, 10)
"""Whole numbers are taken for classes up to the first count, or up to the second if most numbers between are unused."""
UNNAMED = "unnamed"
"""What an exported column calls the labels that came with no rater's name."""

Ballot = Mapping[str, float]
"""The votes for each class."""
_SHARE = r"([^=]+?) ?= ?(\d*\.?\d+(?:e-\d+)?)"


def spell(ballot: Ballot) -> str:
    """Return a ``ballot`` as the text of one cell, which :func:`read` understands.

    >>> spell({"anger": 3}), spell({"fear": 1, "anger": 3})
    ('anger', 'anger=0.75, fear=0.25')
    """
    total = sum(ballot.values())
    return "".join(ballot) if len(ballot) < 2 else ", ".join(f"{c}={ballot[c] / total:.6g}" for c in sorted(ballot))


def read(text: str) -> Ballot:
    """Return the one vote that a cell's ``text`` casts, whole or in shares; it is empty if the cell is blank."""
    if "=" in text and re.fullmatch(rf"{_SHARE}(?:[,;] ?{_SHARE})+", text):
        return _scaled({word(c): float(share) for c, share in re.findall(rf"{_SHARE}[,;]? ?", text)}, 1)
    return {word(text): 1.0} if word(text) else {}


def total(ballots: Iterable[Ballot]) -> dict[str, float]:
    """Add up some ``ballots``."""
    sums: dict[str, float] = defaultdict(float)
    for ballot in ballots:
        for name, votes in ballot.items():
            sums[name] += votes
    return dict(sums)


def _scaled(ballot: Ballot, votes: float) -> Ballot:
    return {name: votes * count / sum(ballot.values()) for name, count in ballot.items() if count}


def of_row(cells: dict[str, str], target: str) -> dict[str, Ballot]:
    """Return the ballots, by rater, that a row's ``cells`` cast for a ``target``. Raises ValueError if one is wrong."""
    counts = {word(c[len(target) + 1 :]): number_in(cells, c) or 0.0 for c in cells if c.startswith(f"{target}:")}
    if any(count < 0 for count in counts.values()) or "" in counts:
        raise ValueError(f"votes need a class after `{target}:` and cannot be negative. Correct them")
    label = read(cells.get(target, ""))
    ballot = {name: count for name, count in counts.items() if count} or label
    if votes := number_in(cells, f"{target}_votes"):  # The row was exported.
        if label and label.keys().isdisjoint(c for c in ballot if ballot[c] == max(ballot.values())):
            ballot, votes = label, 1  # Its winner has been corrected since.
        ballot = _scaled(ballot, abs(votes))
    prefix = f"{target}_by:"
    raters = {c.removeprefix(prefix): read(cells[c]) for c in cells if c.startswith(prefix) and word(cells[c])}
    if (unnamed := (votes or 0) - len(raters) + 1) > 0 and UNNAMED in raters:  # It may stand for several votes.
        raters[""] = _scaled(raters.pop(UNNAMED), unnamed)
    sums = total(raters.values())
    if sums and sums.keys() == ballot.keys() and all(abs(sums[c] - ballot[c]) < 1e-3 for c in sums):
        return raters
    return {tidy(cells.get("rater", "")): ballot} if ballot else {}


def as_cells(votes: Sequence[Mapping[str, Ballot]], target: str) -> list[dict[str, str]]:
    """Return the cells that say, for each clip's ``votes``, how many there are and who cast which."""
    raters = sorted({rater for ballots in votes for rater in ballots})
    counts = [sum(total(ballots.values()).values()) for ballots in votes]
    if not any(raters) and max(counts) < 1.001:
        return [{} for _ in votes]
    return [
        {f"{target}_votes": f"{count:.6g}"}
        | {f"{target}_by:{rater or UNNAMED}": spell(ballots.get(rater, {})) for rater in raters if any(raters)}
        for ballots, count in zip(votes, counts)
    ]


def count(name: str, votes: Sequence[Mapping[str, Ballot]], declared: Iterable[str]) -> tuple[tuple[str, ...], Array]:
    """Return the classes of the corpus ``name``, with any that are ``declared``, and each clip's memberships."""
    sums = [total(ballots.values()) for ballots in votes]
    # Capitals lose the Turkish dotless i and the German ß, so a spelling that has one stands for those without.
    spellings = sorted({c for each in sums for c in each} | {*declared})
    standard = {_folded(c): c for c in spellings}
    classes = sorted(standard.values())
    if len(classes) > MOST_CLASSES:
        raise EmonbError(
            f"{name} has {len(classes)} classes; the limit is {MOST_CLASSES}. Merge some, or use --ratings."
        )
    column, table = {c: classes.index(standard[_folded(c)]) for c in spellings}, np.zeros((len(votes), len(classes)))
    for row, each in zip(table, sums):
        for label, share in each.items():
            row[column[label]] += share
    return tuple(classes), memberships(table)[1]


def judge_numbers(name: str, target: str, classes: Sequence[str]) -> None:
    """Raise if the ``classes`` of the corpus ``name`` are so many whole numbers that ``target`` must be a rating."""
    if len(classes) < 3 or not all(re.fullmatch(r"[-+\u2212]?\d+", each) for each in classes):
        return
    low, *_, high = sorted(map(number, classes))
    found = f"{name} has {len(classes)} different numbers from {low:g} to {high:g} as its labels"
    remedy = "If they are ratings, " + (
        "name their column in --ratings" if target == "emotion" else f"give --ratings {target}"
    )
    if len(classes) > MOST_NUMBERED[high - low > 2 * len(classes)]:
        raise EmonbError(f"{found}, too many to be classes. {remedy}. If they are classes, give them names.")
    if target != "emotion":
        tell_once(f"{found}, which become classes in no order. {remedy}.")


def _folded(label: str) -> str:
    return label.casefold().replace("ı", "i")
