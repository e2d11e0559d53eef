"""The score again in worse conditions: training is as always, and only the test clips suffer."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from emonb import extraction, metrics
from emonb.core import Array, Views
from emonb.corpora import Corpus
from emonb.evaluation.conditions import CONDITIONS
from emonb.evaluation.folds import Fold
from emonb.evaluation.rated import RatedResult
from emonb.evaluation.study import Study
from emonb.measuring import Channel, Hearing
from emonb.systems import System

AS_RECORDED = "as recorded"
MOST_CLIPS = 2000
"""A larger corpus is tested on a sample of this many clips, whose score is good to about two points."""


def stress(
    study: Study,
    system: System,
    conditions: Mapping[str, Channel] = CONDITIONS,
    *,
    scheduler: str | None = None,
) -> dict[str, dict[str, Any]]:
    """Cross-validate a system, with its test clips put through worse conditions.

    Parameters
    ----------
    study : Study
    system : System
    conditions : mapping from name to function, optional
        Each takes a signal at 16 kHz and a random generator, and returns a signal. By default a far room, noise, a
        telephone and long margins.
    scheduler : str, optional
        See :func:`~emonb.extraction.extract`.

    Returns
    -------
    dict
        The scores by condition, starting with ``as recorded``. For classes they are ``uar``, ``accuracy``, the mean
        ``top_membership``, and ``recall``, a dictionary by class; for ratings the mean ``ccc``, ``r`` and ``coverage``.
        ``kept`` is the share of the UAR or CCC as recorded. ``refused`` is the share of clips in which no speech was
        found any more, which count as errors for classes, and are left out for ratings.
    """
    trial = Trial(study, system, conditions, scheduler)
    study.run(system, then=trial.test)
    return trial.scores()


class Trial:
    """A study's test clips in each condition, and the folds' predictions for them. See :func:`stress`."""

    def __init__(self, study: Study, system: System, conditions: Mapping[str, Channel], scheduler: str | None) -> None:
        sets, tested = study.entered(system).sets, np.concatenate([fold.test for fold in study.folds])
        self.corpus, self.rows = study.corpus, np.sort(np.random.default_rng(0).permutation(tested)[:MOST_CLIPS])
        self.heard = {AS_RECORDED: (self.rows, study.views[self.rows])}
        self.heard |= {
            name: _through(study, self.rows, sets, channel, scheduler) for name, channel in conditions.items()
        }
        shape = (len(self.corpus.scales), 3) if self.corpus.scales else (len(self.corpus.classes),)
        self.found = {name: np.full((len(self.corpus), *shape), np.nan) for name in self.heard}

    def test(self, fold: Fold, fitted: System) -> None:
        """Predict the test clips of a ``fold``, with the system that was ``fitted`` to its others."""
        for name, (usable, views) in self.heard.items():
            if (own := np.isin(usable, fold.test)).any():
                self.found[name][usable[own]] = fitted.decide(fitted.transform(views[own]))

    def scores(self) -> dict[str, dict[str, Any]]:
        """Return the scores by condition, once every fold has been tested."""
        measure, main = (_of_ratings, "ccc") if self.corpus.scales else (_of_classes, "uar")
        scores = {name: measure(self.corpus[self.rows], each[self.rows]) for name, each in self.found.items()}
        before = scores[AS_RECORDED][main]
        return {name: each | {"kept": each[main] / before if before else 0.0} for name, each in scores.items()}


def _through(
    study: Study, rows: Array, sets: Sequence[str], channel: Channel, scheduler: str | None
) -> tuple[Array, Views]:
    """Return those of the ``rows`` that are still usable after a channel, and their views."""
    corpus, hearing = study.corpus[rows], Hearing(study.corpus.any_sound, channel=channel)
    found = extraction.outcomes(corpus.clips, sets, hearing, jobs=study.jobs, scheduler=scheduler)
    usable = np.array([not isinstance(outcome, str) for outcome in found])
    return rows[usable], extraction.as_views(sets, found, corpus.speakers[usable])


def _of_classes(corpus: Corpus, memberships: Array) -> dict[str, Any]:
    refused = np.isnan(memberships[:, 0])
    predicted = np.where(refused, -1, memberships.argmax(axis=1))
    true = corpus.crisp
    recall = {corpus.classes[index]: float(np.mean(predicted[true == index] == index)) for index in np.unique(true)}
    return {
        "uar": metrics.uar(true, predicted),
        "recall": recall,
        "accuracy": float(np.mean(predicted == true)),
        "top_membership": float(np.nan_to_num(memberships).max(axis=1).mean()),
        "refused": float(refused.mean()),
    }


def _of_ratings(corpus: Corpus, estimates: Array) -> dict[str, float]:
    refused = np.isnan(estimates[:, 0, 0])
    result = RatedResult(corpus, "random", estimates)
    means = {name: result.mean(name, ~refused) for name in ("ccc", "r", "coverage")}
    return means | {"refused": float(refused.mean())}
