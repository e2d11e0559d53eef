"""Held-out predictions of ratings, and the scores that follow from them."""

from dataclasses import dataclass, field, replace

import numpy as np

from emonb import metrics
from emonb.core import Array
from emonb.corpora.corpus import rating_columns
from emonb.evaluation.results import Tested, smooth
from emonb.evaluation.scores import Scores


@dataclass(frozen=True)
class RatedResult(Tested):
    """The ``estimates`` ``(n, scales, 3)`` for the tested clips: each value, and the ends of its 90% interval."""

    estimates: Array = field(repr=False)

    @property
    def values(self) -> Array:
        """The predicted ratings, ``(n, scales)``."""
        return self.estimates[:, :, 0]

    @property
    def covered(self) -> Array:
        """Whether each rating lies in its interval, ``(n, scales)``; False where there is none."""
        return (self.estimates[:, :, 1] <= self.corpus.truth) & (self.corpus.truth <= self.estimates[:, :, 2])

    @property
    def score(self) -> float:
        """The CCC, as a mean over the scales."""
        return self.mean("ccc")

    @property
    def _terms(self) -> Array:
        return metrics.sums(self.corpus.truth, self.values)

    def figures(self, rows: Array | slice = slice(None)) -> dict[str, dict[str, float]]:
        """Score each scale.

        Parameters
        ----------
        rows : ndarray, optional
            Row numbers or a mask, such as one speaker's clips.

        Returns
        -------
        dict
            By scale: the rated ``clips``, ``ccc``, Pearson's ``r``, ``mae``, and the intervals' ``coverage`` and mean
            ``width``. A scale without any rating is left out.
        """
        totals, known = self._terms[rows].sum(axis=0), np.isfinite(self.corpus.truth[rows])
        by_clip = {"mae": np.abs(self.corpus.truth - self.values), "coverage": self.covered}
        by_clip["width"] = self.estimates[:, :, 2] - self.estimates[:, :, 1]
        return {
            scale: {
                "clips": int(own.sum()),
                "ccc": float(metrics.ccc(totals[i])),
                "r": float(metrics.pearson(totals[i])),
            }
            | {name: float(values[rows, i][own].mean()) for name, values in by_clip.items()}
            for i, (scale, own) in enumerate(zip(self.corpus.scales, known.T))
            if own.any()
        }

    def mean(self, figure: str, rows: Array | slice = slice(None)) -> float:
        """Return one of the :meth:`figures` of some ``rows``, as a mean over the scales."""
        return float(np.mean([each[figure] for each in self.figures(rows).values()]))

    def smoothed(self, width: int = 7) -> RatedResult:
        """Return the result after a median filter over a ``width`` of segments in each recording."""
        return replace(self, estimates=smooth(self.corpus.clips, self.estimates, width))

    def summary(self) -> Scores:
        """Return the mean ``ccc`` with its 95% ``interval``, and under ``ratings`` each scale's own figures."""
        found = [metrics.jackknife(_each_and_mean, self._terms, groups) for groups in self.draws.values()]
        values, margins = found[0][0], np.max([margin for _, margin in found], axis=0)
        *intervals, overall = np.transpose([values - margins, values + margins]).clip(-1, 1).tolist()
        ends, genders = dict(zip(self.corpus.scales, intervals)), self.corpus.genders
        return Scores(
            super().summary(),
            ccc=self.score,
            interval=overall,
            ratings={scale: own | {"interval": ends[scale]} for scale, own in self.figures().items()},
            genders={str(g): self.mean("ccc", genders == g) for g in sorted(set(genders)) if g},
        )

    def columns(self) -> dict[str, Array]:
        """Return, for a scale like ``arousal``, the true rating and ``arousal_predicted``, ``_low`` and ``_high``."""
        table = dict(zip(self.corpus.scales, self.corpus.truth.T))
        return table | dict(
            zip(rating_columns(self.corpus.scales, "_predicted"), self.estimates.reshape(len(self.corpus), -1).T)
        )

    def leads(self, other: RatedResult, groups: Array | None) -> dict[str, tuple[float, float]]:
        """Return the lead in CCC over an ``other`` result, by scale and as a mean, with its margin by ``groups``."""

        def lead(totals: Array) -> Array:
            return _each_and_mean(totals[..., 0]) - _each_and_mean(totals[..., 1])

        values, margins = metrics.jackknife(lead, np.stack([self._terms, other._terms], axis=-1), groups)
        names = [f"ccc:{scale}" for scale in self.corpus.scales] + ["ccc"] * (len(self.corpus.scales) > 1)
        return dict(zip(names, zip(values.tolist(), margins.tolist())))


def _each_and_mean(totals: Array) -> Array:
    each = metrics.ccc(totals)
    return np.concatenate([each, each.mean(axis=-1, keepdims=True)], axis=-1)
