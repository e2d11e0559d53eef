"""The models that come with emonb. ``python -m emonb.model.shipped`` builds them again, from ``$EMONB_DATA``."""

import os
from pathlib import Path

import numpy as np

from emonb import corpora, degrade, extraction, features
from emonb.core import tell
from emonb.corpora import Corpus
from emonb.measuring import Hearing
from emonb.model.fitted import Fitted
from emonb.model.model import SHIPPED, Model
from emonb.model.provenance import Recordings, TrainedSet
from emonb.systems import ready

CORPORA = ("emodb", "cremad", "banglaser")
"""Their licences allow it. nEMO's and RAVDESS's do not."""
CLASSES = ("anger", "happiness", "neutral", "sadness")
AUGMENTATIONS = (degrade.limit_to_narrowband, degrade.add_noise, degrade.add_reverberation, degrade.crop_speech)
"""Each changes one thing. Mixed faults, as in :func:`~emonb.degrade.copy`, leave the classes' recalls less stable."""
AUGMENTED_CLIP_COUNT = 300
"""The clips of each corpus that get every augmentation."""


def locate_corpus(name: str) -> str | Path:
    """Return the ``name`` of a public corpus as it is, or else the manifest ``$EMONB_DATA/<name>/clips.csv``."""
    return name if name in corpora.NAMES else Path(os.environ.get("EMONB_DATA", ""), name, "clips.csv")


def load_corpus(name: str) -> Corpus:
    """Load the corpus that :func:`locate_corpus` finds for ``name``, in sorted order."""
    return corpora.load(locate_corpus(name)).sorted()


def load_ordinary_speech(split: str) -> Corpus:
    """Return the clips of ordinary speech whose column ``split`` has this value."""
    corpus = load_corpus("ordinary")
    return corpus[np.array([clip.columns["split"] == split for clip in corpus.clips])]


def build(system: str, without: str | None = None) -> Model:
    """Train a ready model with the features of a ``system``, on all of :data:`CORPORA` but the one ``without``."""
    sets, extractor = features.SYSTEM_SETS[system], extraction.Extractor()
    training_corpora, recordings = [], Recordings()
    for source in (*(load_corpus(name) for name in CORPORA if name != without), load_ordinary_speech("train")):
        corpus, views = extraction.extract(source, [*sets, "fingerprint"], copies=())
        rows = extractor.sample_rows(corpus, AUGMENTED_CLIP_COUNT)
        augmentations = [
            copies for channel in AUGMENTATIONS if (copies := extractor.augment(corpus, rows, sets, channel))
        ]
        training_corpora.append(ready.TrainingCorpus(views.only(sets), augmentations, corpus.labels, corpus.classes))
        recordings |= Recordings.of(corpus.clips, views["fingerprint"])
    *acted, ordinary = training_corpora
    fitted = Fitted.of(ready.learn(acted, ordinary, CLASSES))
    trained_sets = [TrainedSet.of(ordinary.views, name) for name in sets]
    return Model(fitted, list(CLASSES), trained_sets, recordings, Hearing(loudness="clip"))


if __name__ == "__main__":
    plans = {"ready": ("acoustic", None), "ready-pretrained": ("pretrained", None)}
    for title, plan in (plans | {f"ready-without-{name}": ("acoustic", name) for name in CORPORA}).items():
        build(*plan).save(SHIPPED / f"{title}.emonb")
        tell(f"Built {title}.")
