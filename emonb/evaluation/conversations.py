"""Word-level experiments for the paper, and a stand-in for the conversations that it used."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from sklearn.base import clone

from emonb import audio, fusion, speech
from emonb._runtime import cache, parallel
from emonb._runtime.files import replacing
from emonb.core import RATE, Array, EmonbError, speaker_folds
from emonb.corpora import Corpus, manifest
from emonb.corpora.cells import Row
from emonb.evaluation import folds
from emonb.evaluation.folds import Fold
from emonb.evaluation.results import Result
from emonb.evaluation.study import Study
from emonb.systems.late import LateHMM

WORD = 0.3
"""Seconds in a stand-in word. SEMAINE's average 0.263."""
_PAUSE = np.zeros(RATE // 5)


def stand_in(corpus: Corpus, target: str, dimensions: Sequence[str], most: int = 300) -> dict[str, Corpus]:
    """Join each speaker's clips into one recording, in random order and at their own levels, and cut it into words.

    ``corpus`` was loaded with labels from ``target``; about ``most`` of its clips are used, and unlabelled ones
    only if all are. A word is a piece of about ``WORD`` seconds between pauses, and inherits its clip's columns.
    The result has the same words for each of the columns ``dimensions``. The recordings go to the cache.
    """
    import librosa

    random, rows = np.random.default_rng(0), list[Row]()
    chosen = np.flatnonzero(corpus.labelled | ~corpus.labelled.any())
    corpus = corpus[random.permutation(chosen)[:most]]
    for speaker in np.unique(corpus.speakers):
        pieces, words, position = [], [], 0
        for row in np.flatnonzero(corpus.speakers == speaker):
            clip = corpus.clips[row]
            cells = clip.columns | {f"{target}:{c}": str(share) for c, share in zip(corpus.classes, corpus.labels[row])}
            x = audio.read(clip.source, clip.start, clip.end)
            x = x[speech.find(x, any_sound=True)] - x.mean()
            for start, stop in librosa.effects.split(x, top_db=25, frame_length=800, hop_length=160):
                edges = (position + np.linspace(start, stop, 1 + round((stop - start) / WORD / RATE))) / RATE
                words += [cells | {"start": f"{a:.3f}", "end": f"{b:.3f}"} for a, b in zip(edges, edges[1:])]
            pieces += [x, _PAUSE]
            position += len(x) + len(_PAUSE)
        path = _keep(np.concatenate(pieces))
        rows += [(None, word | {"file": path.name, "split": "", "channel": ""}) for word in words]
    built = {name: manifest.build(corpus.name, rows, path.parent, name) for name in dimensions}
    # A piece may be a lone consonant, in which no detector would hear speech.
    return {
        name: replace(each, credit=corpus.credit, synthetic=corpus.synthetic, any_sound=True)
        for name, each in built.items()
    }


def _keep(signal: Array) -> Path:
    sound = audio.wav_bytes(0.9 * signal / np.abs(signal).max())
    path = cache.folder() / "corpora" / "emonb-conversations" / f"{cache.digest(sound)}.wav"
    if not (path.exists() and path.read_bytes() == sound):
        with replacing(path, remedy=cache.REMEDY) as draft:
            draft.write_bytes(sound)
    return path


def fixed_split(study: Study, part: str = "split") -> Study:
    """Return the study with one fold, as the paper has, which tests the ``part`` ``split`` or ``development``.

    A manifest's own ``split`` column is kept. Otherwise the speakers are dealt into four hands: one for the test,
    one for development, and the rest for training.
    """
    if folds.default(study.corpus) == "split":
        return study.split(part)
    hand = speaker_folds(study.corpus.speakers, 4)
    if hand.max() < 2:
        raise EmonbError("A split into training, development and test needs three speakers or more, or a `split`.")
    tested = hand == (1 if part == "split" else hand.max())
    train = folds.apart(study.kin, (hand != 1) & (hand != hand.max()), tested)
    return replace(study, protocol=part, folds=[Fold(train, np.flatnonzero(tested & (study.corpus.crisp >= 0)))])


def compare(corpora: Mapping[str, Corpus], systems: Sequence[LateHMM], median: int) -> Array:
    """Return the word accuracy ``(systems, corpora)`` of some ``systems`` on each corpus's development split."""
    sets = list(dict.fromkeys(name for system in systems for name in system.sets))
    studies = [fixed_split(Study.of(corpus, sets), "development") for corpus in corpora.values()]
    pairs = [(system, study) for system in systems for study in studies]
    scores = parallel.run(lambda pair: pair[1].run(pair[0]).smoothed(median).accuracy, pairs)
    return np.reshape(list(scores), (len(systems), -1))


@dataclass(frozen=True)
class Weighting:
    """A way of weighting the classifiers: its result, and its weights ``(sets,)``, which sum to one."""

    result: Result
    weights: Array


def compare_weights(study: Study, system: LateHMM) -> dict[str, Weighting]:
    """Fuse the same HMMs with equal weights, and with MCE and MMI weights from development and from training scores.

    The keys are ``equal``, ``mce``, ``mmi``, ``mce on training`` and ``mmi on training``, all on the test split.
    ``development`` has equal weights on that split. Each result also holds each set alone.
    """
    test, development, labels = fixed_split(study), fixed_split(study, "development"), study.corpus.labels
    train = np.intersect1d(test.folds[0].train, development.folds[0].train)
    train = train[study.corpus.labelled[train]]
    fitted = clone(system).set_params(weights="equal").fit(study.views[train], labels[train])
    head, weights = fitted.head_, {"equal": fitted.head_.weights}
    for suffix, rows in (("", development.folds[0].test), (" on training", train)):
        scores = head.scores(fitted.transform(study.views[rows]))
        weights |= {name + suffix: learn(scores, labels[rows]) + 1e-12 for name, learn in fusion.TRAINED.items()}

    def weighted(of: Study, ways: Mapping[str, Array]) -> dict[str, Weighting]:
        clips = fitted.transform(study.views[of.folds[0].test])
        scores, out = head.scores(clips), {}
        alone = dict(zip(system.sets, head.soften(scores, clips)))
        for name, way in ways.items():
            fused = head.soften(fusion.fuse(scores, way / way.sum()), clips)
            out[name] = Weighting(replace(of.pool([fused]), alone=alone), way / way.sum())
        return out

    return weighted(test, weights) | weighted(development, {"development": head.weights})
