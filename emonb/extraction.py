"""Computing feature sets for a corpus: on all cores, through the cache, leaving out audio that is no use."""

import functools
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import numpy as np

from emonb import audio, features
from emonb._runtime import cache, parallel
from emonb.core import RATE, Array, Copies, EmonbError, Views, tell
from emonb.corpora import Clip, Corpus
from emonb.features import FeatureSet
from emonb.measuring import AT_ONCE, Channel, Excerpt, Hearing, Outcome, measure, recording_peak

COPIES = 1100
"""About how many degraded copies a corpus gets, however large. They show how channels move the features, which is
much the same for all clips, so more add nothing."""
MOST_TAKES = 3
"""Copies of one clip, in a small corpus."""

_CONTEXT = RATE  # Samples read on either side of a segment: more than half of the longest frame.
_FILES_PER_TASK, _SEGMENTS_PER_TASK = 8, 400  # Segments stay together, since each task decodes from the start.
_TASKS_WORTH_PROCESSES = 30  # With fewer, threads are done before processes have started.


def extract(
    corpus: Corpus,
    sets: Sequence[str],
    *,
    copies: Sequence[str] | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> tuple[Corpus, Views]:
    """Compute feature sets for every usable clip.

    Parameters
    ----------
    corpus : Corpus
    sets : sequence of str
        Names of feature sets.
    copies : sequence of str, optional
        Those to measure on degraded copies too, from which ``acoustic`` learns to ignore the channel. By default the
        sets of ``acoustic`` and ``pretrained``. Give ``()`` if you will not train.
    jobs : int, optional
        Cores to use; by default ``$EMONB_JOBS``, else all.
    scheduler : str, optional
        The address of a Dask cluster whose workers see the audio under the same paths.

    Returns
    -------
    corpus : Corpus
        The usable clips. One that is missing, unreadable, too short or without speech is named on stderr and in
        ``left_out``.
    views : Views
        Their features, row for row.
    """
    extractor = Extractor(jobs, scheduler)
    found = extractor.outcomes(corpus.clips, sets, Hearing(corpus.any_sound))
    kept = replace(corpus[extractor.sift(corpus.clips, found)], left_out=(*corpus.left_out, *extractor.left_out))
    extractor.require_some(corpus)
    return kept, Views(as_views(sets, found).sets, kept.speakers, extractor.copies(kept, sets, copies))


def as_views(sets: Sequence[str], found: Sequence[Outcome], speakers: Array | None = None) -> Views:
    """Gather those outcomes in ``found`` that hold the features of ``sets`` into views, with their ``speakers``."""
    usable = [outcome for outcome in found if not isinstance(outcome, str)]
    columns = {name: [outcome[i] for outcome in usable] for i, name in enumerate(sets)}
    return Views({name: np.array(c) if c and c[0].ndim == 1 else c for name, c in columns.items()}, speakers)


def outcomes(clips: Sequence[Clip], sets: Sequence[str], hearing: Hearing, **where: Any) -> list[Outcome]:
    """Return the features of each of the ``clips`` under a ``hearing``, or why it has none. See :func:`extract`."""
    return Extractor(**where).outcomes(clips, sets, hearing)


def derive_seeds(clips: Sequence[Clip], base_seed: int = 0) -> list[int]:
    """Return a seed for each clip, from ``base_seed`` and the clip's file stem, span and channel.

    The samples take no part, so neither rounding nor a change of file format changes a random draw. The directory
    takes no part either, so a corpus can be moved. Clips with equal stems and spans are numbered in sorted order,
    which also gives each repetition of one clip its own seed.
    """
    seeds = [0] * len(clips)
    occurrence_counts = Counter[str]()
    for index, clip in sorted(enumerate(clips), key=lambda pair: pair[1].key):
        start, stop = audio.span(clip.start, clip.end)
        stem = Path(clip.file).stem if clip.signal else clip.path.stem  # A signal may keep the name of its file.
        clip_id = f"{stem} {start} {stop} {clip.channel}"
        seeds[index] = int(cache.digest(base_seed, clip_id, occurrence_counts[clip_id])[:15], 16)
        occurrence_counts[clip_id] += 1
    return seeds


@dataclass(frozen=True)
class _Request:
    """A clip that is waiting for its features."""

    row: int
    clip: Clip
    seed: int
    """Seeds the channel; zero if there is none."""
    key: str | None
    """A digest of what is heard and how; None if that cannot be cached."""


class _Entries:
    """One clip's entries in the cache. Sets that rest on the same code share one, as small files are slow."""

    def __init__(self, store: cache.Store, key: str | None, sets: Sequence[FeatureSet]) -> None:
        self.store, self.sets = store, sets
        self.keys = {each.code: cache.digest(key, each.code) for each in sets if key and each.version}
        self.held = {code: store.get(entry) for code, entry in self.keys.items()}

    def values(self) -> list[Array | None]:
        return [self.held.get(each.code, {}).get(_label(each.name, each.version)) for each in self.sets]

    def add(self, found: dict[FeatureSet, Array]) -> None:
        for code, entry in self.keys.items():
            if new := [each for each in found if each.code == code and each.version]:
                self.store.put(entry, self.held[code] | {_label(each.name, each.version): found[each] for each in new})


_label = functools.cache(cache.digest)


class Extractor:
    """Extracts on so many ``jobs``, or through a ``scheduler``. It hashes each recording only once.

    ``base_seed`` selects the clips to augment and their channels; see :func:`derive_seeds`.
    """

    def __init__(self, jobs: int | None = None, scheduler: str | None = None, base_seed: int = 0) -> None:
        self.base_seed = base_seed
        self.jobs, self.scheduler, self.left_out = jobs, scheduler, list[str]()
        self._digest, self._store = functools.cache(audio.digest), cache.Store()

    def outcomes(self, clips: Sequence[Clip], sets: Sequence[str], hearing: Hearing) -> list[Outcome]:
        """Return the features of each of the ``clips`` under a ``hearing``, or why it has none."""
        if not sets:
            raise EmonbError(f"Name at least one feature set, from: {', '.join(features.names())}.")
        chosen = [features.lookup(name) for name in sets]
        found, waiting = self._look_up(clips, chosen, hearing)
        tasks = _share_out(waiting)
        # A cluster's workers have their own idea of where the cache is.
        work = functools.partial(_compute, chosen, hearing, None if self.scheduler else self._store)
        # PyTorch releases the GIL, and threads share one copy of the weights.
        processes = len(tasks) >= _TASKS_WORTH_PROCESSES and not any(each.batched for each in chosen)
        title = "Degraded copies" if hearing.channel else "Features"
        for done in parallel.run(
            work, tasks, jobs=self.jobs, scheduler=self.scheduler, title=title, processes=processes
        ):
            found |= done
        return [found[row] for row in range(len(clips))]

    def sift(self, clips: Sequence[Clip], found: Sequence[Outcome]) -> Array:
        """Say ``(n,)`` which ``clips`` were ``found`` usable, and add the others to ``left_out``."""
        self.left_out += [f"{clip}: {why}" for clip, why in zip(clips, found) if isinstance(why, str)]
        return np.array([not isinstance(outcome, str) for outcome in found], dtype=bool)

    def require_some(self, corpus: Corpus) -> None:
        """Name the clips that were left out of a ``corpus``. Raises if all were."""
        if len(self.left_out) == len(corpus):
            raise EmonbError(
                f"None of the {len(corpus)} clips of {corpus.name} is usable. {''.join(self.left_out[:1])}"
            )
        for problem in self.left_out:
            tell(f"Left out {problem}")

    def copies(self, corpus: Corpus, sets: Sequence[str], chosen: Sequence[str] | None) -> Copies | None:
        """Measure the ``chosen`` sets, or the usual ones of ``sets``, on degraded copies of some of a corpus."""
        if not (names := [name for name in sets if features.is_copied(name)] if chosen is None else chosen):
            return None
        from emonb import degrade

        takes = np.clip(round(COPIES / len(corpus)), 1, MOST_TAKES)
        rows = np.repeat(self.sample_rows(corpus, COPIES), takes)
        return self.augment(corpus, rows, names, degrade.copy)

    def sample_rows(self, corpus: Corpus, count: int) -> Array:
        """Return up to ``count`` rows of a corpus at random. Most stay selected, and so cached, when it grows."""
        return np.sort(np.argsort(derive_seeds(corpus.clips, self.base_seed), kind="stable")[:count])

    def augment(self, corpus: Corpus, rows: Array, sets: Sequence[str], channel: Channel) -> Copies | None:
        """Measure ``sets`` on the given ``rows`` of a corpus after a ``channel``. A row may be repeated."""
        hearing = Hearing(any_sound=True, channel=channel)  # We know that there is speech in it.
        found = self.outcomes(corpus[rows].clips, sets, hearing)
        usable = [not isinstance(outcome, str) for outcome in found]
        return Copies(as_views(sets, found), rows[usable]) if any(usable) else None

    def _look_up(
        self, clips: Sequence[Clip], sets: list[FeatureSet], hearing: Hearing
    ) -> tuple[dict[int, Outcome], list[_Request]]:
        """Return the outcomes that need no decoding, by row, and requests for the others, by recording and time."""
        found: dict[int, Outcome] = {}
        waiting, code = [], cache.code_digest("extraction.py")
        seeds = derive_seeds(clips, self.base_seed) if hearing.channel else [0] * len(clips)
        hearings = {kind: hearing.digest(of_segment=kind) for kind in (False, True)}
        for row in sorted(range(len(clips)), key=lambda row: clips[row].key):
            clip = clips[row]
            try:
                content = self._digest(clip.source)
            except audio.BadAudio as error:
                found[row] = str(error)
                continue
            how = hearings[clip.is_segment]
            key = how and cache.digest(content, audio.span(clip.start, clip.end), code, how, seeds[row])
            known = [values for values in _Entries(self._store, key, sets).values() if values is not None]
            if clip.end and clip.end - (clip.start or 0) > audio.LONGEST:
                found[row] = audio.TOO_LONG
            elif len(known) == len(sets):
                found[row] = known
            else:
                waiting.append(_Request(row, clip, seeds[row], key))
        return found, waiting


def _share_out(requests: list[_Request]) -> list[list[_Request]]:
    tasks: list[list[_Request]] = [[]]
    for request in requests:
        same_recording = tasks[-1] and tasks[-1][-1].clip.track == request.clip.track
        if len(tasks[-1]) >= (_SEGMENTS_PER_TASK if same_recording else _FILES_PER_TASK):
            tasks.append([])
        tasks[-1].append(request)
    return tasks if requests else []


def _compute(
    sets: list[FeatureSet], hearing: Hearing, store: cache.Store | None, task: list[_Request]
) -> dict[int, Outcome]:
    """Do one task, and return its outcomes by row."""
    store, done = store or cache.Store(), dict[int, Outcome]()
    decoded = _decoded(task, done)
    while batch := list(islice(decoded, AT_ONCE)):
        entries = [_Entries(store, request.key, sets) for request, _ in batch]
        known = [each.values() for each in entries]
        lacking = [each for i, each in enumerate(sets) if any(values[i] is None for values in known)]
        found = measure(lacking, [(excerpt, request.seed) for request, excerpt in batch], hearing)
        for (request, _), own, old, outcome in zip(batch, entries, known, found):
            if not isinstance(outcome, str):
                own.add(new := dict(zip(lacking, outcome)))
                outcome = [new[each] if values is None else values for each, values in zip(sets, old)]
            done[request.row] = outcome
    return done


def _decoded(task: list[_Request], failed: dict[int, Outcome]) -> Iterator[tuple[_Request, Excerpt]]:
    """Yield each request with its samples. Those whose recording cannot be read so far go to ``failed``."""
    for _, group in groupby(task, lambda request: request.clip.track):
        requests = deque(group)
        try:
            for excerpt in _excerpts([request.clip for request in requests]):
                yield requests.popleft(), excerpt
        except audio.BadAudio as error:
            failed |= {request.row: str(error) for request in requests}


def _excerpts(clips: list[Clip]) -> Iterator[Excerpt]:
    """Decode a recording once, and yield the samples around each of its ``clips``."""
    spans = [audio.span(clip.start, clip.end) for clip in clips]
    widened = [(max(start - _CONTEXT, 0), stop + _CONTEXT) for start, stop in spans]
    pieces, peak = audio.excerpts(clips[0].source, widened), recording_peak(clips[0].source)
    for clip, (start, stop), (first, _), channels in zip(clips, spans, widened, pieces):
        yield Excerpt(channels, start - first, stop - first if clip.end else None, peak if clip.is_segment else None)
