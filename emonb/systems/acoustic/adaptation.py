"""Unsupervised adaptation: removing the offset that a speaker or a room adds to the scores of a group of clips.

A group's mean score is that offset plus the effect of its class distribution. Subtracting the whole mean from a group
of angry clips would remove the anger. So the offset is estimated without the predicted classes' contribution, and it is
removed only as far as the group shows several classes.
"""

from dataclasses import dataclass

import numpy as np

from emonb._runtime.archive import Stored, Tree
from emonb.core import Array, softmax
from emonb.systems.parts import voice_of

SPEAKER_DIVERSITY = (0.25, 0.8)
"""The diversities at which a speaker's adaptation starts and is complete. Diversity is 0 for a typical group of one
class, and 1 for a typical group of all classes."""
DIRECTORY_DIVERSITY = (0.75, 2.5)
"""The same for a directory. It may hold any number of speakers, whose differences are easily taken for classes."""
SHARPNESS_EXPONENT = 0.4
"""Classes are less distinct in another domain, so the expected coherence is scaled by this power of the sharpness."""
EVIDENCE_PENALTY = 0.5
"""Divided by the root of a group's size, this is about half the standard error of its coherence, and is subtracted."""
_MIN_DEGREES_OF_FREEDOM = 10
_MIN_COHERENCE_GAP = 0.3  # Between one class and all, in nats. It bounds the diversity if the model has little skill.
_TYPICAL_COHERENCE_GAP = 1.0  # Assumed if too few labels share a speaker and a class.


def sum_squared_weights(weights: Array) -> Array:
    """Return how much each feature ``(dims,)`` affects the probabilities, given linear ``weights`` ``(dims, k)``."""
    return np.square(_centre_rows(weights)).sum(axis=1).astype(np.float32)


def measure_coherence(scores: Array, x: Array, feature_weights: Array, groups: Array) -> float:
    """Return the log of the variance of ``scores`` within ``groups``, over its value for uncorrelated features.

    A change of class moves many features together, which makes the ratio large. Dividing by the features' own variance
    makes it comparable between corpora.

    Parameters
    ----------
    scores : ndarray of shape (n, k)
    x : ndarray of shape (n, dims)
        The feature vectors.
    feature_weights : ndarray of shape (dims,)
        From :func:`sum_squared_weights`.
    groups : ndarray of shape (n,)
    """
    scores = _centre_rows(scores)
    score_variance = independent_variance = 1e-12
    for group in np.unique(groups):
        group_mask = groups == group
        score_variance += group_mask.sum() * scores[group_mask].var(axis=0).sum()
        independent_variance += group_mask.sum() * x[group_mask].var(axis=0) @ feature_weights
    return float(np.log(score_variance / independent_variance))


@dataclass(frozen=True)
class Adapter:
    """Statistics of a model's held-out scores, with which a new group's scores are compared."""

    feature_weights: Array
    """``(dims,)``: from :func:`sum_squared_weights`."""
    coherence: Array
    """``(2, 2)``: rows are directories and speakers, and columns are groups of one class and of all classes."""
    class_means: Array
    """``(k, k)``: row c is the mean score of class c, less the mean of all clips."""

    @classmethod
    def fit(
        cls, scores: Array, normalised_scores: Array, labels: Array, x: Array, weights: Array, speakers: Array
    ) -> Adapter:
        """Measure the statistics on labelled clips.

        Parameters
        ----------
        scores, normalised_scores : ndarray of shape (n, k)
            Held-out scores of the clips as they are, and with each speaker's mean removed.
        labels : ndarray of shape (n, k)
        x : ndarray of shape (n, dims)
        weights : ndarray of shape (dims, k)
            The linear weights of the model without adaptation, or an approximation of them.
        speakers : ndarray of shape (n,)
        """
        feature_weights = sum_squared_weights(weights)
        speaker_indices = np.unique(speakers, return_inverse=True)[1]
        overall = measure_coherence(scores, x, feature_weights, np.zeros(len(x)))

        def measure_within(groups: Array, default: float) -> float:
            if len(groups) - len(np.unique(groups)) < _MIN_DEGREES_OF_FREEDOM:
                return default
            return measure_coherence(scores, x, feature_weights, groups)

        coherence = []
        for groups in (np.zeros(len(x), int), speaker_indices):
            all_classes = measure_within(groups, overall)
            class_groups = groups * labels.shape[1] + labels.argmax(axis=1)
            one_class = measure_within(class_groups, all_classes - _TYPICAL_COHERENCE_GAP)
            coherence.append([one_class, max(all_classes, one_class + _MIN_COHERENCE_GAP)])
        from emonb.systems.acoustic import calibration  # It imports scipy.optimize, which prediction does not need.

        class_means = calibration.compute_class_means(_centre_rows(normalised_scores), labels)
        return cls(feature_weights, np.array(coherence), class_means)

    def adapt(
        self,
        scores: Array,
        normalised_scores: Array,
        x: Array,
        sharpness: Array,
        *,
        is_speaker: bool,
        max_strength: float = 1.0,
    ) -> tuple[Array, float]:
        """Adapt to one group of clips.

        Parameters
        ----------
        scores, normalised_scores : ndarray of shape (n, k)
            Calibrated scores of the clips as they are, and with the group's mean removed.
        x : ndarray of shape (n, dims)
        sharpness : ndarray of shape (n,)
            The inverse temperature of each clip, which is below one outside the training domain.
        is_speaker : bool
            Whether the group is one speaker, and not a directory.
        max_strength : float

        Returns
        -------
        probabilities : ndarray of shape (n, k)
        strength : float
            From 0, which leaves the probabilities as they were, to ``max_strength``.
        """
        probabilities = softmax(sharpness[:, None] * scores)
        coherence = measure_coherence(scores, x, self.feature_weights, np.zeros(len(x)))
        coherence -= SHARPNESS_EXPONENT * np.log(sharpness.mean())
        coherence -= EVIDENCE_PENALTY / np.sqrt(len(scores))
        one_class, all_classes = self.coherence[int(is_speaker)]
        diversity = (coherence - one_class) / (all_classes - one_class)
        diversity_range = SPEAKER_DIVERSITY if is_speaker else DIRECTORY_DIVERSITY
        strength = float(np.interp(diversity, diversity_range, (0, max_strength)))
        class_contribution = voice_of(probabilities @ self.class_means)  # It was removed with the mean, so restore it.
        adapted_scores = (1 - strength) * scores + strength * (normalised_scores + class_contribution)
        return softmax(sharpness[:, None] * adapted_scores), strength

    def arrays(self) -> Tree:
        """Return what a model file stores."""
        return {"feature_weights": self.feature_weights, "coherence": self.coherence, "class_means": self.class_means}

    @classmethod
    def read(cls, stored: Stored, feature_count: int, class_count: int) -> Adapter:
        """Rebuild an adapter from its ``stored`` arrays."""
        return cls(
            stored.numbers("feature_weights", feature_count),
            stored.numbers("coherence", 2, 2),
            stored.numbers("class_means", class_count, class_count),
        )


def _centre_rows(scores: Array) -> Array:
    """Remove the part of each row that softmax ignores."""
    return scores - scores.mean(axis=1, keepdims=True)
