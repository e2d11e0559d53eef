"""A recogniser as scikit-learn sees it."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted, validate_data

from emonb import systems
from emonb._runtime.archive import Stored
from emonb._runtime.estimator import Classifier
from emonb.core import Array, EmonbError, Views, memberships
from emonb.systems.parts import Head, Pool, Representation

OWN_FEATURES = "features"
"""The name of the one feature set that a plain matrix becomes."""


class System(Classifier):
    """A scikit-learn classifier of :class:`~emonb.core.Views`, or of a plain matrix of your own features.

    It holds parameters, and says how to make a pool and a head from them. A subclass writes :meth:`make_pool` and
    :meth:`make_head`, and for model files :meth:`read_representation` and :meth:`read_head`. None of these may
    change the system.

    Attributes
    ----------
    classes_ : ndarray of shape (k,)
    representation_ : Representation
    pool_ : Pool
        Not kept in a model file.
    head_ : Head
    """

    sets: Sequence[str]
    adapt = False
    """Whether new speakers are centred on their own clips, in a system that has this parameter."""
    start: Any = None
    """A :class:`~emonb.model.Model` to take a head start from, in a system that has this parameter."""
    median: ClassVar[int] = 1
    """Width of the median filter that this system's protocol runs over a recording's segments."""
    parts: ClassVar[str] = ""
    """For some of our own systems, the key in :data:`emonb.systems.PARTS` of the classes that read a model file."""
    slow_to_represent: ClassVar[bool] = False
    """Whether a study should cache this system's pool, which must then be a plain one of ``Views`` of vectors."""

    def copied_sets(self) -> Sequence[str]:
        """Return the feature sets whose degraded copies :meth:`make_pool` wants to find in ``views.copies``."""
        return ()

    def make_pool(self, views: Views, labels: Array) -> Pool:
        """Fit a representation.

        Parameters
        ----------
        views : Views
            The training clips, with exactly the feature sets to use.
        labels : ndarray of shape (n, k)
            Their memberships so far, for a representation that needs them.

        Returns
        -------
        Pool
        """
        raise NotImplementedError

    def make_head(self, pool: Any, labels: Array) -> Head:
        """Learn from labels.

        Parameters
        ----------
        pool : Pool
            From :meth:`make_pool`.
        labels : ndarray of shape (n, k)
            Memberships of the pool's clips; zero where there is no label.

        Returns
        -------
        Head
        """
        raise NotImplementedError

    def read_representation(self, stored: Stored, widths: Mapping[str, int]) -> Representation:
        """Rebuild a representation from its ``stored`` arrays, for feature sets of these ``widths``."""
        return systems.part(self.parts, "representation").read(stored, widths)

    def read_head(self, stored: Stored, representation: Any, classes: int) -> Head:
        """Rebuild a head from its ``stored`` arrays, for a ``representation`` and this many ``classes``."""
        return systems.part(self.parts, "head").read(stored, representation, classes)

    def restore(self, stored: Stored, widths: Mapping[str, int], classes: Sequence[str]) -> Self:
        """Become fitted to some ``classes``, from a ``stored`` representation and head and the sets' ``widths``."""
        self.classes_ = np.array(classes)
        self.representation_ = self.read_representation(stored["representation"], widths)
        self.head_ = self.read_head(stored["head"], self.representation_, len(classes))
        return self

    def name_classes(self, names: Sequence[str]) -> Self:
        """Tell the system the ``names`` of the columns of its labels. Only a head start needs them."""
        return self

    def for_ratings(self) -> System:
        """Return a system with the same parameters that learns ratings in place of classes."""
        raise EmonbError("Only the systems acoustic and pretrained can learn ratings. Choose one with --system.")

    def for_corpus(self, corpus: Any) -> System:
        """Return a fresh copy that learns what a ``corpus`` holds, classes or ratings, and knows their names."""
        return (self.for_ratings() if corpus.scales else clone(self)).name_classes(corpus.scales or corpus.classes)

    def opinions(self, views: Views) -> tuple[Array, Array]:
        """Return the names ``(m,)`` of what it can score, and its scores ``(n, m)`` of ``views``, as a head start."""
        logs = np.log(self.predict_proba(Views(views.only(self.sets).sets)) + 1e-6)
        return self.classes_, logs - logs.mean(axis=1, keepdims=True)

    def alone(self, clips: Any, labels: Array) -> dict[str, Array]:
        """Return the memberships ``(n, k)`` that each feature set gives ``clips``, trained on the pool's ``labels``."""
        return {}

    def fit(self, X: Any, y: Any) -> Self:
        """Train on utterances, of which some may be unlabelled.

        Parameters
        ----------
        X : Views, or array-like of shape (n, dims)
            A plain matrix takes the place of ``sets``.
        y : array-like of shape (n,) or (n, k)
            Class names or memberships, as :func:`~emonb.core.memberships` reads them.

        Returns
        -------
        System
            This one.
        """
        classes, labels = self._read_labels(y)
        views = self._views(X, fitting=True)
        if len(labels) != len(views):
            raise EmonbError(f"There are {len(views)} utterances and {len(labels)} labels; give one label each.")
        pool = self.make_pool(views, labels)
        named = copy.copy(self).name_classes(classes.tolist()) if classes.dtype.kind == "U" else self
        self.head_ = named._head(pool, labels)
        self.classes_, self.representation_, self.pool_ = classes, pool.representation, pool
        return self

    def prepare(self, X: Any, pool: Array, labels: Array, test: Array | None = None) -> Any:
        """Do the first half of :meth:`fit`, and drop any earlier head.

        Parameters
        ----------
        X : Views, or array-like of shape (n, dims)
        pool : ndarray of shape (m,)
            The rows of ``X`` to learn from.
        labels : ndarray of shape (m, k)
            Their memberships so far, which may all be zero.
        test : ndarray, optional
            Other rows of ``X``.

        Returns
        -------
        object
            The rows ``test`` as represented, or None.
        """
        views = self._views(X, fitting=True)
        self.pool_ = self.make_pool(views if np.array_equal(pool, range(len(views))) else views[pool], labels)
        self.representation_ = self.pool_.representation
        if hasattr(self, "head_"):
            del self.head_
        return None if test is None else self.representation_.transform(views[test])

    def relabel(self, labels: Array) -> Self:
        """Do the second half of :meth:`fit`: swap in a new head.

        Parameters
        ----------
        labels : ndarray of shape (n, k)
            Memberships of the pool's clips. The classes keep their names, unless their number has changed.

        Returns
        -------
        System
            This one.
        """
        check_is_fitted(self, "pool_")
        self.head_ = self._head(self.pool_, labels)
        if len(getattr(self, "classes_", ())) != labels.shape[1]:
            self.classes_ = np.arange(labels.shape[1])
        return self

    def on(self, pool: Pool) -> Self:
        """Return a system with these parameters that is prepared with a ``pool``. Many can share one."""
        system = clone(self)
        system.pool_, system.representation_ = pool, pool.representation
        return system

    def pool_memberships(self) -> Array:
        """Return memberships ``(n, k)`` for the pool's own clips."""
        return self.pool_.memberships(self.head_)

    def transform(self, X: Any) -> Any:
        """Return the utterances ``X`` as represented, which is what :meth:`decide` takes."""
        check_is_fitted(self, "representation_")
        return self.representation_.transform(self._views(X, fitting=False))

    def decide(self, clips: Any) -> Array:
        """Return memberships ``(n, k)`` for represented ``clips``."""
        check_is_fitted(self, "head_")
        return self.head_.memberships(clips)

    def predict_proba(self, X: Any) -> Array:
        """Give each utterance its memberships.

        Parameters
        ----------
        X : Views, or array-like of shape (n, dims)
            Of the same kind as in training.

        Returns
        -------
        ndarray of shape (n, k)
            Rows sum to one, and columns follow ``classes_``.
        """
        return self.decide(self.transform(X))

    def _read_labels(self, y: Any) -> tuple[Array, Array]:
        return memberships(y)

    def _views(self, X: Any, *, fitting: bool) -> Views:
        if isinstance(X, Views):
            return X.only(self.sets) if fitting else X
        return Views({OWN_FEATURES: validate_data(self, X, reset=fitting, dtype=[np.float64, np.float32])})

    def _head(self, pool: Pool, labels: Array) -> Head:
        if not labels.any():
            raise EmonbError("Training needs labelled clips, and there are none.")
        return self.make_head(pool, labels)
