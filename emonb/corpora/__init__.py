"""Corpora by name, from a manifest or an annotation, or from a DataFrame."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from emonb.core import EmonbError
from emonb.corpora import annotations, cells, demo, frames, listing, manifest, matching, public, table, tiers
from emonb.corpora.cells import Target
from emonb.corpora.corpus import Clip, Corpus
from emonb.corpora.joining import join

__all__ = ["NAMES", "Clip", "Corpus", "is_corpus", "join", "load", "read"]

NAMES = ("demo", *public.SOURCES)
_LISTS = (".csv", ".tsv", ".rttm", *table.WORKBOOKS, *annotations.FORMATS)


def is_corpus(name: str | Path) -> bool:
    """Say whether a name stands for a corpus or a manifest, and not for an audio file."""
    return str(name) in NAMES or Path(name).suffix.lower() in _LISTS


def load(
    source: Any,
    *,
    target: str = "emotion",
    ratings: str | Sequence[str] = (),
    rate: float | None = None,
    any_sound: bool = False,
) -> Corpus:
    """List the clips of a corpus, with their labels. No audio is read yet.

    Parameters
    ----------
    source : str, path, DataFrame, signals or Corpus
        A corpus's name, the path of a manifest or an annotation, or a pandas DataFrame with a manifest's columns. In
        place of ``file``, a DataFrame may have a column ``signal`` of NumPy arrays. One array, a pair of an array and
        its rate, or a list of such or of audio files, makes a corpus without labels. A corpus is returned as it is.
    target : str
        The column to take labels from. The named corpora have ``emotion``, ``arousal``, ``valence`` and ``power``;
        ``cremad`` also has its listeners' ``votes``.
    ratings : sequence of str, optional
        Columns of numbers to learn in place of classes, such as ``["arousal", "valence"]``. ``cremad`` has its
        listeners' ``intensity``.
    rate : float, optional
        Samples per second of the arrays. A DataFrame may give each its own in a column ``rate``.
    any_sound : bool
        Use clips that hold no speech too, to classify laughs or cries. A model that is trained on them remembers this.

    Returns
    -------
    Corpus
    """
    corpus = _list(source, cells.target_of(target, ratings), rate)
    return replace(corpus, any_sound=True) if any_sound else corpus


def _list(source: Any, target: Target, rate: float | None) -> Corpus:
    if isinstance(source, Corpus):
        return source
    if frames.is_frame(source):
        return frames.of_frame(source, target, rate)
    if not isinstance(source, (str, os.PathLike)):
        return frames.of_audio([source] if frames.is_signal(source) else list(source), rate)
    if str(source) in NAMES:
        return _named(str(source), target)
    path = Path(source).expanduser()
    corpus = matching.merge(read(path, target, answered=True), path)
    # Without any label, it is read again only to report a target that is misspelt.
    if unrated := tuple(scale for scale, column in zip(corpus.scales, corpus.truth.T) if np.isnan(column).all()):
        read(path, unrated)
    return (
        corpus
        if corpus.classes or corpus.scales or target == "emotion"
        else replace(read(path, target), doubts=corpus.doubts)
    )


def read(path: Path, target: Target, *, answered: bool = False) -> Corpus:
    """Return what the file at this ``path`` lists, without the widget's answers. See :func:`manifest.build`."""
    if path.is_dir():
        raise EmonbError(f"{path} is a folder. List it in a manifest first, with `emonb manifest` or `emonb segment`.")
    if not path.exists():
        raise EmonbError(f"{path} is neither a manifest file nor one of: {', '.join(NAMES)}. Check the path.")
    if listing.is_audio(path):
        raise EmonbError(f"{path} is a recording. List it in a manifest first, with `emonb segment`.")
    rows = tiers.rows(path, target) if annotations.is_annotation(path) else table.read_rows(path)
    return manifest.build(path.name, rows, path.parent.resolve(), target, answered=answered)


def _named(name: str, target: Target) -> Corpus:
    if name in public.SOURCES:
        folder, credit = public.find(name), public.SOURCES[name].credit
        rows = public.SOURCES[name].rows(folder)
    else:
        (folder, rows), credit = demo.synthesise(), demo.CREDIT
    if not rows:
        raise EmonbError(f"{folder} holds no file named as those of {name} are. Put the corpus there.")
    corpus = manifest.build(name, [(None, row) for row in rows], folder, target)
    return replace(corpus, credit=credit, synthetic=name not in public.SOURCES)
