"""Fitting a system to a whole corpus, and asking it what to label next."""

from typing import Any

import numpy as np

from emonb import core, corpora, streaming, systems
from emonb._runtime import parallel
from emonb.active import Learner, RatingLearner
from emonb.core import EmonbError, Views, has_label, tell
from emonb.corpora import Clip, Corpus
from emonb.evaluation import confounds
from emonb.measuring import Hearing
from emonb.model.fitted import Fitted
from emonb.model.model import Model
from emonb.model.provenance import Recordings, TrainedSet
from emonb.systems import System


def train(
    corpus: Any,
    system: str | System = "acoustic",
    *,
    rate: float | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Model:
    """Fit a system to all the usable clips of a corpus. ``acoustic`` learns from the unlabelled ones too.

    Parameters
    ----------
    corpus
        Anything that :func:`~emonb.corpora.load` takes. To learn ratings, load it with them first.
    system : str or System
        It is copied, and not changed.
    rate : float, optional
        Samples per second of any NumPy signals.
    jobs, scheduler
        See :func:`~emonb.extraction.extract`.

    Returns
    -------
    Model
    """
    corpus = corpora.load(corpus, rate=rate).sorted()
    fitted = (systems.make(system) if isinstance(system, str) else system).for_corpus(corpus)
    corpus.require_labels()
    confounds.warn(corpus)
    names, copies = [*fitted.sets, "fingerprint"], fitted.copied_sets()
    corpus, views = streaming.extract(corpus, names, copies=copies, jobs=jobs, scheduler=scheduler)
    corpus.require_labels()
    learnt = list(corpus.scales or corpus.classes)
    with parallel.within(jobs):
        fitted.fit(views, corpus.truth)
    tell(f"Trained on {corpus.labelled.sum()} labelled clips of {len(corpus)}: {', '.join(learnt)}.")
    sets = [TrainedSet.of(views, name) for name in fitted.sets]
    segmented = any(clip.is_segment for clip in corpus.clips)
    hearing = Hearing(corpus.any_sound, loudness="recording" if segmented else "clip")
    heard = Recordings.of(corpus.clips, views["fingerprint"])
    heard |= Recordings(sounds=fitted.start.recordings.sounds) if fitted.start else Recordings()
    return Model(Fitted.of(fitted), learnt, sets, heard, hearing)


def pool_learner(corpus: Corpus, views: Views, system: System, seed: int = 0) -> Learner:
    """Return a learner whose pool is a whole ``corpus``, given its ``views``, with the labels that it has so far."""
    system = system.for_corpus(corpus)
    pool, kind = system.make_pool(views, corpus.truth), RatingLearner if corpus.scales else Learner
    return kind(system.on(pool.only_for(pool.clips)), corpus.truth, seed=seed)


def suggest(
    corpus: Any,
    count: int = 10,
    system: str | System = "acoustic",
    *,
    seed: int = 0,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> list[Clip]:
    """Choose the clips to label next. It needs no labels to start.

    Parameters
    ----------
    corpus
        Anything that :func:`~emonb.corpora.load` takes.
    count : int
        The most clips to choose.
    system : str or System
    seed : int
        Breaks ties, and draws the 12,000 clips to choose from if there are more.
    jobs, scheduler
        See :func:`~emonb.extraction.extract`.

    Returns
    -------
    list of Clip
        Clips that lack a label, or some rating, best first.
    """
    corpus = corpora.load(corpus).sorted()
    system = (systems.make(system) if isinstance(system, str) else system).for_corpus(corpus)
    if count < 1:
        raise EmonbError(f"Ask for one clip or more, not {count}.")
    open_rows = np.flatnonzero(~corpus.labelled | has_label(np.isnan(corpus.truth)))
    if not len(open_rows):
        tell(f"Every clip of {corpus.name} has a label.")
        return []
    spare = np.random.default_rng(seed).permutation(open_rows)[max(core.MOST_HELD, 2 * count) :]
    corpus = corpus[np.setdiff1d(np.arange(len(corpus)), spare)]
    corpus, views = streaming.extract(corpus, system.sets, copies=system.copied_sets(), jobs=jobs, scheduler=scheduler)
    with parallel.within(jobs):
        return [corpus.clips[row] for row in pool_learner(corpus, views, system, seed).ask(count)]
