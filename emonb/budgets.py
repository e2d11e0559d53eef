"""Experiments with few labels. A learner gets labels only from an oracle that counts them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import clone

from emonb.active import Learner, Oracle
from emonb.core import Array, EmonbError, Tabular, has_label
from emonb.evaluation import Result, Study
from emonb.evaluation.folds import Fold
from emonb.semisupervised import co_train, keep_confident, knn_labels
from emonb.systems import System

if TYPE_CHECKING:
    import pandas


def draw(labels: Array, per_class: int, seed: int) -> Array:
    """Choose the clips that an experiment starts from. The learner is charged for every one.

    Parameters
    ----------
    labels : ndarray of shape (n, k)
    per_class : int
        How many to draw from each class, as in the thesis. A class with fewer gives all that it has.
    seed : int

    Returns
    -------
    ndarray
        Row numbers.
    """
    order = np.random.default_rng(seed).permutation(np.flatnonzero(has_label(labels)))
    winners = labels[order].argmax(axis=1)
    return np.concatenate([order[winners == c][:per_class] for c in range(labels.shape[1])])


def starting_labels(study: Study, fold: Fold, per_class: int, seed: int) -> Oracle:
    """Return an oracle for the training rows of a ``fold``, which has already sold ``per_class`` labels a class."""
    labels = study.corpus.labels[fold.train]
    own_seed = 1000 * seed + int(fold.test[0])  # So that the folds draw independently.
    oracle = Oracle(labels)
    oracle(draw(labels, per_class, own_seed))
    return oracle


def few_labels(study: Study, system: System, per_class: int, seed: int, *, unlabelled: bool = True) -> Result:
    """Cross-validate a system that gets only a few labels.

    Parameters
    ----------
    study : Study
    system : System
    per_class : int
        Labels of each class, drawn at random in each fold.
    seed : int
        Seeds the draw.
    unlabelled : bool
        Give the system the other training clips too, without their labels.

    Returns
    -------
    Result
    """
    system = study.entered(system)

    def work(fold: Fold) -> Array:
        labels = starting_labels(study, fold, per_class, seed).bought
        rows = has_label(labels) | unlabelled
        fitted = clone(system).fit(study.views[fold.train[rows]], labels[rows])
        return fitted.predict_proba(study.views[fold.test])

    return study.pool(study.each_fold(work))


@dataclass(frozen=True)
class Curve(Tabular):
    """A result for each round of labelling, and the most labels that any fold had bought by then."""

    spent: Array
    results: list[Result]

    @property
    def uar(self) -> Array:
        """UAR ``(rounds,)``."""
        return np.array([result.uar for result in self.results])

    def to_frame(self) -> pandas.DataFrame:
        """Return a row for each round, with its ``labels`` and ``uar``."""
        import pandas

        return pandas.DataFrame({"labels": self.spent, "uar": self.uar})


@dataclass(frozen=True)
class _Round:
    """One fold after a round of labelling: the labels spent, and the memberships of its test clips."""

    spent: int
    memberships: Array


def learning_curves(
    study: Study,
    system: System,
    strategies: Sequence[str],
    *,
    per_class: int = 0,
    batch: int = 10,
    budget: int = 100,
    seed: int = 0,
) -> dict[str, Curve]:
    """Run active learning in every fold, and score it after every round.

    Parameters
    ----------
    study : Study
    system : System
    strategies : sequence of str
        See :class:`~emonb.active.Learner`.
    per_class : int
        Labels of each class to start from. They are the same for every strategy.
    batch, budget : int
        Labels in a round, and in all, counting those at the start.
    seed : int

    Returns
    -------
    dict
        A :class:`Curve` for each strategy.
    """
    if batch < 1 or budget < 1:
        raise EmonbError("The batch and the budget must each be at least one label.")
    system = study.entered(system)

    def work(fold: Fold) -> dict[str, list[_Round]]:
        pool, tested = study.represent(system, fold, starting_labels(study, fold, per_class, seed).bought)
        unanswerable = np.flatnonzero(~study.corpus.labelled[fold.train]).tolist()
        rounds = {}
        for strategy in strategies:
            oracle = starting_labels(study, fold, per_class, seed)
            learner = Learner(system.on(pool), oracle.bought, strategy, seed)
            steps = _spend(learner, oracle, batch, budget, unanswerable)
            rounds[strategy] = [_Round(spent, _best_guess(learner, tested)) for spent in steps]
        return rounds

    by_fold = study.each_fold(work)
    return {strategy: _curve(study, [fold[strategy] for fold in by_fold]) for strategy in strategies}


def _spend(learner: Learner, oracle: Oracle, batch: int, budget: int, unanswerable: list[int]) -> Iterator[int]:
    """Ask and tell until the budget or the pool runs out. Yield the labels spent, each time the learner has more."""
    if oracle.spent:
        yield oracle.spent
    while oracle.spent < budget:
        rows = learner.ask(min(batch, budget - oracle.spent), unanswerable)
        if not len(rows):
            return
        learner.tell(rows, oracle(rows))
        yield oracle.spent


def _best_guess(learner: Learner, tested: Any) -> Array:
    if learner.trained:
        return learner.system.decide(tested)
    only_class_seen = learner.labels.sum(axis=0) / learner.labels.sum()
    return np.tile(only_class_seen, (len(tested), 1))


def _curve(study: Study, by_fold: list[list[_Round]]) -> Curve:
    """Pool the folds round by round. A fold that ran out of clips early stays at its last round."""
    spent, results = [], []
    for number in range(max(map(len, by_fold))):
        rounds = [own[min(number, len(own) - 1)] for own in by_fold]
        spent.append(max(each.spent for each in rounds))
        results.append(study.pool([each.memberships for each in rounds]))
    return Curve(np.array(spent), results)


@dataclass(frozen=True)
class KnnFold:
    """One fold of the k-NN experiment: points ``(n, dims)``, and labels ``(n, k)`` of four kinds."""

    points: Array
    bought: Array
    shown: Array
    guessed: Array
    true: Array


@dataclass(frozen=True)
class KnnResults(Tabular):
    """The results of :func:`knn_experiment`."""

    by_p: dict[float, Result]
    """With p = 1 no k-NN label is kept, so that is the labelled-only baseline."""
    kept: dict[float, float]
    """How many k-NN labels passed the threshold, on average."""
    whole_reference: Result
    """The F²SVMs trained on every label that was bought, and no other."""
    spent: int
    """The labels that were bought, at most, in a fold."""
    shown: int
    """How many of those the F²SVMs of ``by_p`` saw."""
    labellings: list[KnnFold]

    def to_frame(self) -> pandas.DataFrame:
        """Return a row for each threshold ``p``, with the labels ``kept`` and the ``uar``."""
        import pandas

        return pandas.DataFrame([{"p": p, "kept": self.kept[p], "uar": each.uar} for p, each in self.by_p.items()])


def knn_experiment(
    study: Study,
    system: System,
    *,
    k: int,
    ps: Sequence[float],
    per_class: int,
    share: float = 1.0,
    space: str = "mfcc",
    measure: str = "highest",
    seed: int = 0,
) -> KnnResults:
    """Label each fold's other training clips by fuzzy k-NN, and train on the confident ones (thesis section 4.2.1).

    Parameters
    ----------
    study : Study
    system : System
    k : int
        Neighbours.
    ps : sequence of float
        Thresholds that a label's confidence must exceed. 1 is always added.
    per_class : int
        Labels of each class in the reference set, which the reference HMMs are trained on too.
    share : float
        How much of the reference set the F²SVMs see besides the k-NN labels: all in the thesis's first experiment,
        and a tenth in its second.
    space : str
        The feature set in which neighbours are sought.
    measure : {"highest", "margin", "entropy"}
        Of a label's confidence. The first is the thesis's.
    seed : int

    Returns
    -------
    KnnResults
    """
    system, thresholds = study.entered(system), list(dict.fromkeys([*ps, 1.0]))

    def work(fold: Fold) -> tuple[KnnFold, dict[float, Array], Array]:
        bought = starting_labels(study, fold, per_class, seed).bought
        pool, tested = study.represent(system, fold, bought)

        def trained_on(labels: Array) -> Array:
            return system.on(pool).relabel(labels).decide(tested)

        points = pool.vectors(name=space)
        guessed = knn_labels(points, bought, k, seed) - bought
        shown = Oracle(bought)
        shown(draw(bought, max(1, round(share * per_class)), seed))
        by_p = {p: trained_on(shown.bought + keep_confident(guessed, p, measure)) for p in thresholds}
        whole = trained_on(bought) if share < 1 else by_p[1.0]
        return KnnFold(points, bought, shown.bought, guessed, study.corpus.labels[fold.train]), by_p, whole

    folds, by_fold, wholes = zip(*study.each_fold(work))
    by_p = {p: study.pool([own[p] for own in by_fold]) for p in thresholds}
    counts = {p: [has_label(keep_confident(fold.guessed, p, measure)).sum() for fold in folds] for p in thresholds}
    kept = {p: float(np.mean(each)) for p, each in counts.items()}
    spent = max(int(has_label(fold.bought).sum()) for fold in folds)
    shown = max(int(has_label(fold.shown).sum()) for fold in folds)
    return KnnResults(by_p, kept, study.pool(wholes) if share < 1 else by_p[1.0], spent, shown, list(folds))


def co_training(study: Study, system: System, *, k: int, per_class: int, space: str = "mfcc", seed: int = 0) -> Result:
    """Cross-validate a system that labels its other training clips together with k-NN (thesis section 5.2).

    Parameters
    ----------
    study, system, k, per_class, space, seed
        See :func:`knn_experiment`, which starts from the same labels.

    Returns
    -------
    Result
    """
    system = study.entered(system)

    def work(fold: Fold) -> Array:
        bought = starting_labels(study, fold, per_class, seed).bought
        pool, tested = study.represent(system, fold, bought)
        own = system.on(pool)
        taught = co_train(pool.vectors(name=space), bought, k, lambda labels: own.relabel(labels).pool_memberships())
        return own.relabel(taught).decide(tested)

    return study.pool(study.each_fold(work))
