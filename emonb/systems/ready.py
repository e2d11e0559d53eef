"""A recogniser for corpora that it has never met: the mean of several corpora's linear regressions.

One regression on all the corpora together would learn what tells them apart. Each one's own knows only its emotions,
and what is peculiar to it averages out. Unlabelled ordinary speech, which we assume is neutral, shows each regression
what lies outside a studio. Nothing of a single clip is kept.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from emonb.core import Array, Copies, EmonbError, Views, has_label
from emonb.features import SYSTEM_SETS
from emonb.systems.acoustic import calibration, ridge
from emonb.systems.acoustic.adaptation import Adapter, sum_squared_weights
from emonb.systems.acoustic.embedding import Embedding
from emonb.systems.acoustic.linear import Calibrated, Scales
from emonb.systems.base import System
from emonb.systems.parts import Pool

# The loss weights are relative to a corpus's labelled clips. All constants were chosen by leaving out each of four
# corpora, with held-out telephone calls and meetings as ordinary speech.
PENALTY = 0.002
SPEAKER_WEIGHT = 3.0
"""On the differences in score among speakers."""
AUGMENTATION_WEIGHTS = (4.0, 2.5)
"""On the change in score that an augmentation causes, in the corpus's clips and in ordinary speech."""
ORDINARY_WEIGHT = 1.0
"""On the scores of ordinary speech, which should favour no class. A target of neutral would make the regression a
detector of studios, and it would then miss the emotions of any corpus that was recorded elsewhere."""
NEUTRAL = "neutral"
NEUTRAL_MARGIN = 0.1
"""The lead in score that an emotion needs over neutral. Most speech is neutral, and most acted speech is not."""
_CALIBRATION_ROWS = 300  # Of each corpus, so that all count alike.


class Ready(System):
    """The system of the models that come with emonb. :func:`learn` makes one, and it cannot be fitted otherwise."""

    representation_: Scales
    parts = "ready"

    def __init__(self, sets: Sequence[str] = SYSTEM_SETS["acoustic"]) -> None:
        self.sets = sets

    def make_pool(self, views: Views, labels: Array) -> Pool:
        """Refuse, since it is trained already."""
        raise EmonbError("`ready` is trained already. Predict with it, or build on it with --start ready.")

    def opinions(self, views: Views) -> tuple[Array, Array]:
        """Return all the emotions that any training corpus had, and their scores."""
        return self.representation_.emotions, self.transform(views).scores


@dataclass(frozen=True)
class TrainingCorpus:
    """The ``views`` of a corpus with speakers, their ``augmentations``, and ``labels`` ``(n, k)`` of ``classes``."""

    views: Views
    augmentations: Sequence[Copies]
    labels: Array
    classes: Sequence[str]


@dataclass(frozen=True)
class _EmbeddedCorpus:
    x: Array
    """``(n, dims)``"""
    augmentation_offsets: Array
    """``(augmentations, dims)``: each augmented vector less the vector of its clip."""
    labels: Array
    """``(n, emotions)``"""
    speakers: Array


def learn(corpora: Sequence[TrainingCorpus], ordinary: TrainingCorpus, classes: Sequence[str]) -> Ready:
    """Train on two ``corpora`` or more and on unlabelled ``ordinary`` speech.

    Every corpus must have the ``classes`` to predict, and one of these must be :data:`NEUTRAL`.
    """
    emotions = np.array([*classes, *sorted({name for corpus in corpora for name in corpus.classes} - {*classes})])
    embedding, _ = Embedding.fit(_sample([corpus.views for corpus in (*corpora, ordinary)]))
    embedded_ordinary = _embed_corpus(embedding, ordinary, emotions)
    embedded = [_embed_corpus(embedding, corpus, emotions) for corpus in corpora]
    fits = [_fit_regression(corpus, embedded_ordinary, len(classes)) for corpus in embedded]
    system = Ready(tuple(ordinary.views))
    system.classes_ = np.array(classes)
    system.representation_ = Scales(embedding, emotions, *_average(fits))
    system.head_ = _calibrate(embedded, fits, classes)
    return system


def _embed_corpus(embedding: Embedding, corpus: TrainingCorpus, emotions: Array) -> _EmbeddedCorpus:
    x = embedding.transform(corpus.views)
    offsets = np.vstack([embedding.moves(copies, x) for copies in corpus.augmentations])
    labels = corpus.labels @ (np.array(corpus.classes, dtype=str)[:, None] == emotions)
    return _EmbeddedCorpus(x, offsets, labels, corpus.views.speakers)


def _calibrate(corpora: list[_EmbeddedCorpus], fits: list[tuple[Array, Array]], classes: Sequence[str]) -> Calibrated:
    """Score each corpus by the other corpora's regressions, to find how the model behaves on an unseen one."""
    class_count = len(classes)
    margins = NEUTRAL_MARGIN * (np.array(classes) == NEUTRAL)
    scores, labels, adapters = [], [], []
    for index, corpus in enumerate(corpora):
        weights, offsets = _average(fits[:index] + fits[index + 1 :])
        weights, offsets = weights[:, :class_count], offsets[:class_count]
        rows = np.flatnonzero(has_label(corpus.labels[:, :class_count]))
        x, corpus_labels = corpus.x[rows], corpus.labels[rows, :class_count]
        corpus_scores = x @ weights + offsets
        adapters.append(Adapter.fit(corpus_scores, corpus_scores, corpus_labels, x, weights, corpus.speakers[rows]))
        sample = np.random.default_rng(0).permutation(len(rows))[:_CALIBRATION_ROWS]
        scores.append(corpus_scores[sample])
        labels.append(corpus_labels[sample])
    centred_scores = [corpus_scores - corpus_scores.mean(axis=0) for corpus_scores in scores]
    factor, _ = calibration.common_factor(np.vstack(scores) + margins, np.vstack(labels), balanced=True)
    adapted_factor, _ = calibration.common_factor(np.vstack(centred_scores), np.vstack(labels), balanced=True)
    adapter = Adapter(
        sum_squared_weights(factor * _average(fits)[0][:, :class_count]),
        np.mean([adapter.coherence for adapter in adapters], axis=0),
        np.mean([adapter.class_means for adapter in adapters], axis=0) * adapted_factor,
    )
    return Calibrated(class_count, np.array([factor, adapted_factor]), margins, adapter)


def _sample(corpora: Sequence[Views]) -> Views:
    """Return about equally many clips of each corpus, as one."""
    parts = [views[:: round(len(views) / min(map(len, corpora)))] for views in corpora]
    joined = {name: [row for part in parts for row in part[name]] for name in parts[0]}
    return Views({name: rows if parts[0].is_sequence(name) else np.array(rows) for name, rows in joined.items()})


def _fit_regression(corpus: _EmbeddedCorpus, ordinary: _EmbeddedCorpus, class_count: int) -> tuple[Array, Array]:
    """Return one corpus's weights ``(dims, emotions)``, zero for emotions that it lacks, and its centre ``(dims,)``."""
    seen = corpus.labels.any(axis=0)
    labels = corpus.labels[:, seen]
    class_weights = labels / labels.sum(axis=0)
    class_means = class_weights.T @ corpus.x
    centre = class_means[:class_count].mean(axis=0)
    residuals = corpus.x - labels @ (class_means - centre)
    speaker_names, speaker_indices = np.unique(corpus.speakers, return_inverse=True)
    speaker_means = np.array([residuals[corpus.speakers == name].mean(axis=0) for name in speaker_names])

    # The labelled rows come first. Each further row is a direction that should change no score, so its target is zero.
    rows = [corpus.x - speaker_means[speaker_indices]]
    row_weights = [class_weights.sum(axis=1) / seen.sum()]
    for directions, weight in (
        (speaker_means - centre, SPEAKER_WEIGHT),
        (corpus.augmentation_offsets, AUGMENTATION_WEIGHTS[0]),
        (ordinary.augmentation_offsets, AUGMENTATION_WEIGHTS[1]),
        (ordinary.x - centre, ORDINARY_WEIGHT),
    ):
        rows.append(directions)
        row_weights.append(np.full(len(directions), weight / len(directions)))
    design = np.vstack(rows, dtype=np.float32)
    targets = np.pad(labels - 1 / seen.sum(), ((0, len(design) - len(labels)), (0, 0)))
    weights = np.zeros((design.shape[1], len(seen)))
    weights[:, seen] = design.T @ (ridge.inverse(design @ design.T, PENALTY / np.concatenate(row_weights)) @ targets)
    weights[:, seen] -= weights[:, :class_count].mean(axis=1, keepdims=True)  # So that all corpora share one origin.
    return weights, centre


def _average(fits: Sequence[tuple[Array, Array]]) -> tuple[Array, Array]:
    """Return the mean weights ``(dims, emotions)`` of the corpora that have each emotion, and their offsets."""
    weights, centres = map(np.array, zip(*fits))
    mean = weights.sum(axis=0) / np.maximum(weights.any(axis=1).sum(axis=0), 1)
    return mean.astype(np.float32), (-centres.mean(axis=0) @ mean).astype(np.float32)
