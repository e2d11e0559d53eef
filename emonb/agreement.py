"""How far raters agree: Krippendorff's α, and each rater against the rest.

Tests hold α to the package ``krippendorff``. We do not call that, as it needs a column for every distinct rating, and
its licence is the GPL.
"""

from collections.abc import Iterator

import numpy as np

from emonb import metrics
from emonb.core import Array
from emonb.corpora import Corpus, voting

FEWEST_CLIPS = 5
"""With fewer clips that were judged twice, there is nothing worth reporting."""


def nominal_alpha(counts: Array) -> float:
    """Return α for classes, from each clip's ``counts`` ``(clips, classes)`` of two votes or more.

    One is full agreement and zero is chance: α is one less the disagreement within clips over that among all votes.

    >>> nominal_alpha(np.array([[2, 0], [0, 2]]))
    1.0
    """
    votes, totals = counts.sum(axis=1), counts.sum(axis=0)
    within = ((votes**2 - np.square(counts).sum(axis=1)) / (votes - 1)).sum()
    overall = (totals.sum() ** 2 - totals @ totals) / (totals.sum() - 1)
    return float(1 - within / overall) if overall else np.nan


def interval_alpha(clip: Array, ratings: Array) -> float:
    """Return α for ``ratings`` ``(n,)``, each of a ``clip`` numbered from zero that has two or more."""
    counts = np.bincount(clip)
    squares = np.square(ratings - (np.bincount(clip, ratings) / counts)[clip])
    within = (squares * (counts / (counts - 1))[clip]).mean()
    return float(1 - within / ratings.var(ddof=1)) if np.ptp(ratings) else np.nan


def describe(corpus: Corpus) -> Iterator[str]:
    """Yield lines on the agreement about a corpus's classes or each of its scales; none if there is one rater."""
    for scale in corpus.scales:
        yield from _of_scale(corpus, scale)
    if corpus.classes:
        yield from _of_classes(corpus)


def _of_scale(corpus: Corpus, scale: str) -> Iterator[str]:
    given = ({rater: own[scale] for rater, own in clip.votes.items() if scale in own} for clip in corpus.clips)
    if len(shared := [each for each in given if len(each) > 1]) < FEWEST_CLIPS:
        return
    clip, rater, rating = map(np.array, zip(*((i, *pair) for i, each in enumerate(shared) for pair in each.items())))
    yield _headline(scale, interval_alpha(clip, rating), "interval", len(shared))
    rest = (np.bincount(clip, rating)[clip] - rating) / (np.bincount(clip)[clip] - 1)
    for name in np.unique(rater):
        own = rater == name
        r = metrics.pearson(metrics.sums(rating[own], rest[own]).sum(axis=0))
        offset = np.mean(rating[own] - rest[own])
        figures = f"r {r:.2f}, mean difference {offset:+.2f}, on {own.sum()} clips"
        yield f"  {name or voting.UNNAMED} against the rest: {figures}"


def _of_classes(corpus: Corpus) -> Iterator[str]:
    totals = [voting.total(clip.votes.values()) for clip in corpus.clips]
    # Shares or percentages do not say how many voted.
    counted = [(clip, each) for clip, each in zip(corpus.clips, totals) if _is_count(sum(each.values()))]
    if len(counted) < FEWEST_CLIPS:
        return
    names = sorted({name for _, each in counted for name in each})
    counts = np.array([[each.get(name, 0) for name in names] for _, each in counted])
    yield _headline(str(corpus.target), nominal_alpha(counts), "nominal", len(counted))
    matches: dict[str, list[float]] = {}
    for clip, total in counted:
        for rater, ballot in clip.votes.items() if len(clip.votes) > 1 else ():
            mine, others = sum(ballot.values()), sum(total.values()) - sum(ballot.values())
            same = sum(votes * (total[name] - votes) for name, votes in ballot.items())
            matches.setdefault(rater or voting.UNNAMED, []).append(same / mine / others)
    for rater, shares in sorted(matches.items()):
        yield f"  {rater} against the rest: the same class in {np.mean(shares):.0%} of votes, on {len(shares)} clips"


def _is_count(votes: float) -> bool:
    return 2 <= round(votes) < 98 and abs(votes - round(votes)) < 0.01


def _headline(name: str, alpha: float, kind: str, clips: int) -> str:
    return (
        f"agreement on {name}: Krippendorff's α {alpha:.2f} ({kind}), on {clips} clips that were judged twice or more"
    )
