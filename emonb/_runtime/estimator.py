"""What our scikit-learn classifiers have in common."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from emonb.core import Array, EmonbError, has_label, is_blank, memberships


class Classifier(ClassifierMixin, BaseEstimator):
    """A classifier that gives memberships, and whose labels may be fuzzy or missing."""

    classes_: Array

    def predict_proba(self, X: Any) -> Array:
        """Return memberships ``(n, k)`` for the rows of ``X``."""
        raise NotImplementedError

    def predict(self, X: Any) -> Array:
        """Give each row its class.

        Parameters
        ----------
        X
            As for ``predict_proba``.

        Returns
        -------
        ndarray of shape (n,)
            The class with the highest membership.
        """
        winners = self.predict_proba(X).argmax(axis=1)
        return self.classes_[winners]

    def score(self, X: Any, y: Any, sample_weight: Array | None = None) -> float:
        """Measure the accuracy on the labelled rows.

        Parameters
        ----------
        X, y
            As for ``fit``. A fuzzy label counts by its membership of the predicted class.
        sample_weight : ndarray of shape (n,), optional

        Returns
        -------
        float
            From 0 to 1.
        """
        if np.ndim(y) == 1:
            minus_one_is_blank = -1 not in self.classes_.tolist()
            labelled = np.array([not (is_blank(label) or (minus_one_is_blank and label == -1)) for label in y])
            right = np.asarray(y, dtype=object)[labelled] == self.predict(X)[labelled]
        else:
            labels = memberships(y)[1]
            labelled = has_label(labels)
            right = labels[np.arange(len(labels)), self.predict_proba(X).argmax(axis=1)][labelled]
        if not labelled.any():
            raise EmonbError("None of these rows has a label to be scored against.")
        return float(np.average(right, weights=None if sample_weight is None else np.asarray(sample_weight)[labelled]))
