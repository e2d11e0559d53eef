"""What the thesis's and the paper's systems share: a classifier per feature set, and a weighted sum of log scores."""

from abc import abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from emonb import fusion
from emonb.core import Array, EmonbError, Views, has_label, softmax, speaker_folds
from emonb.systems.base import System
from emonb.systems.parts import Head, Pool

INNER_FOLDS = 3
"""Each refits the whole system, and three already give a held-out score for every clip."""


@dataclass(frozen=True)
class FusedHead(Head):
    """A classifier for each feature set, and the ``weights`` ``(sets,)`` of their log scores."""

    weights: Array

    @abstractmethod
    def scores(self, clips: Views) -> Array:
        """Return the log scores ``(sets, n, k)`` of represented ``clips``."""

    def soften(self, scores: Array, clips: Views) -> Array:
        """Turn the log ``scores`` ``(..., n, k)`` of some ``clips`` into memberships."""
        return softmax(scores)

    def memberships(self, clips: Views) -> Array:
        """Return the memberships ``(n, k)`` of the weighted sum."""
        return self.soften(fusion.fuse(self.scores(clips), self.weights), clips)


class Ensemble(System):
    """A system that fuses one classifier per feature set, with ``weights`` that are equal, ``mce`` or ``mmi``."""

    weights: str
    head_: FusedHead

    def equal_head(self, pool: Pool, labels: Array) -> FusedHead:
        """Train the classifiers on the ``labels`` ``(n, k)`` of a ``pool``, and give them equal weights."""
        raise NotImplementedError

    def make_head(self, pool: Pool, labels: Array) -> FusedHead:
        """Train the classifiers; trained weights come from :meth:`held_out_scores`."""
        if self.weights not in ("equal", *fusion.TRAINED):
            raise EmonbError(f"The weights are equal, mce or mmi, not {self.weights!r}.")
        head = self.equal_head(pool, labels)
        if self.weights == "equal":
            return head
        scores, rows = self.held_out_scores(pool.views, labels)
        seen = labels.any(axis=0)
        weights = fusion.TRAINED[self.weights](scores[:, :, seen], labels[rows][:, seen])
        # If no set does better than chance, all weights are zero, and nothing could be decided.
        return replace(head, weights=weights) if weights.sum() > 1e-9 else head

    def held_out_scores(self, views: Views, labels: Array) -> tuple[Array, Array]:
        """Score training clips by classifiers that never heard their speaker.

        With too few named speakers, the inner folds are equal parts of each class.

        Parameters
        ----------
        views : Views
        labels : ndarray of shape (n, k)

        Returns
        -------
        scores : ndarray of shape (sets, m, k)
        rows : ndarray of shape (m,)
            The labelled rows, less those of any fold that holds all of a class.
        """
        labelled = np.flatnonzero(has_label(labels))
        fold = speaker_folds(views.speakers[labelled], INNER_FOLDS)
        if fold.max() + 1 < INNER_FOLDS:
            place_by_class = np.argsort(np.argsort(labels[labelled].argmax(axis=1), kind="stable"))
            fold = place_by_class % INNER_FOLDS
        scores, rows = [], []
        for number in np.unique(fold):
            train, test = labelled[fold != number], labelled[fold == number]
            if np.array_equal(labels[train].any(axis=0), labels.any(axis=0)):
                pool = self.make_pool(views[train], labels[train])
                scores.append(self.equal_head(pool, labels[train]).scores(pool.representation.transform(views[test])))
                rows.append(test)
        if not rows:
            raise EmonbError("Trained weights need every class from several speakers. Use weights=equal.")
        return np.concatenate(scores, axis=1), np.concatenate(rows)

    def alone(self, clips: Views, labels: Array) -> dict[str, Array]:
        """Return the memberships ``(n, k)`` of each set's own classifier."""
        return dict(zip(clips, self.head_.soften(self.head_.scores(clips), clips)))


def require_some(labels: Array) -> None:
    """Raise if there are no ``labels`` ``(n, k)``, for a representation that is fitted to labelled clips."""
    if not labels.any():
        raise EmonbError("This system needs some labels to start from. Use `acoustic`, which needs none.")
