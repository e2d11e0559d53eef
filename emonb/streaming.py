"""Features of a corpus that is too large to hold. They are computed once, and read from the cache when needed."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from emonb import core, extraction
from emonb.core import Array, Copies, Views
from emonb.corpora import Corpus
from emonb.measuring import Hearing

BATCH = 2000
"""Clips whose features are held at once, while all pass by."""


@dataclass(repr=False, eq=False)
class Streamed(Views):
    """Views that hold only the ``fingerprints``. A few rows of them are plain views, which ``fetch`` reads.

    Asking for a whole set by name reads every set of every row, so any system can use them, given the memory.
    """

    fetch: Callable[[Array, Sequence[str]], Views]
    rows: Array
    names: Sequence[str]
    fingerprints: Array
    speakers: Array
    copies: Copies | None

    def __post_init__(self) -> None:
        self.shape, self._digests = (len(self.rows), len(self.names)), {}

    @functools.cached_property
    def sets(self) -> dict[str, Any]:  # type: ignore[override]
        """Every set, of all rows."""
        return self.fetch(self.rows, self.names).sets

    def only(self, names: Sequence[str]) -> Views:
        """Return the same utterances with only the sets of these ``names``."""
        return replace(self, names=names)

    def width(self, name: str) -> int:
        """Return how many numbers a vector, or a frame, of the set ``name`` has."""
        return self[:1].width(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return self.fingerprints[self.rows] if key == "fingerprint" else super().__getitem__(key)
        picked = np.atleast_1d(np.arange(len(self))[key])
        speakers, copies = self.speakers[picked], self.copies and self.copies.of_rows(picked)
        if len(picked) > core.MOST_HELD:
            return replace(self, rows=self.rows[picked], speakers=speakers, copies=copies)
        return Views(self.fetch(self.rows[picked], self.names).sets, speakers, copies)


def batches(corpus: Corpus, sets: Sequence[str], extractor: extraction.Extractor) -> Iterator[tuple[Array, Views]]:
    """Yield the rows and views of a corpus's usable clips, batch by batch. The ``extractor`` notes those left out."""
    for start in range(0, len(corpus), BATCH):
        found = extractor.outcomes(corpus.clips[start : start + BATCH], sets, Hearing(corpus.any_sound))
        rows = start + np.flatnonzero(extractor.sift(corpus.clips[start : start + BATCH], found))
        if len(rows):
            yield rows, extraction.as_views(sets, found)
    extractor.require_some(corpus)


def extract(corpus: Corpus, sets: Sequence[str], *, copies: Sequence[str] | None, **where: Any) -> tuple[Corpus, Views]:
    """Do as :func:`emonb.extraction.extract`, but give :class:`Streamed` views if there are too many clips to hold."""
    if len(corpus) <= core.MOST_HELD:
        return extraction.extract(corpus, sets, copies=copies, **where)
    extractor, names = extraction.Extractor(**where), list(dict.fromkeys([*sets, "fingerprint"]))
    rows, prints = zip(*((rows, views["fingerprint"]) for rows, views in batches(corpus, names, extractor)))
    kept = replace(corpus[np.concatenate(rows)], left_out=(*corpus.left_out, *extractor.left_out))

    def fetch(rows: Array, names: Sequence[str]) -> Views:
        clips = [kept.clips[row] for row in rows]
        found = extractor.outcomes(clips, names, Hearing(kept.any_sound))
        if not extractor.sift(clips, found).all():
            raise core.EmonbError(f"The audio of {kept.name} has changed while it was in use. Run this again.")
        return extraction.as_views(names, found)

    copied = extractor.copies(kept, sets, copies)
    return kept, Streamed(fetch, np.arange(len(kept)), sets, np.concatenate(prints), kept.speakers, copied)
