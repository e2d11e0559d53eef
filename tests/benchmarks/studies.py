"""The four corpora. EMONB_DATA holds emodb and cremad, and banglaser and nemo with a manifest `clips.csv` each."""

import functools

import emonb
from emonb import features
from emonb.model.shipped import locate_corpus

SEEDS = range(3)  # As in the chapter "Beyond the thesis".


def load(name, target="emotion"):
    return emonb.load(locate_corpus(name), target=target)


@functools.cache
def study(corpus, system="acoustic", folds="speakers", target="emotion"):
    return emonb.Study.of(load(corpus, target), features.SYSTEM_SETS[system], folds)
