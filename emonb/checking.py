"""What is wrong with a corpus, before any time is spent on it."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from emonb import agreement, audio, corpora, extraction
from emonb._runtime import parallel
from emonb.core import RATE, Array
from emonb.corpora import Clip, Corpus
from emonb.evaluation import confounds, folds
from emonb.measuring import Hearing


@dataclass(frozen=True)
class Report:
    """Facts about a corpus, the clips that cannot be used, and what is merely doubtful."""

    facts: list[str]
    problems: list[str]
    warnings: list[str]

    def __str__(self) -> str:
        findings = [f"problem: {line}" for line in self.problems] + [f"warning: {line}" for line in self.warnings]
        return "\n".join(self.facts + (findings or ["Nothing is wrong."]))


@dataclass(frozen=True)
class _File:
    """A recording's sampling ``rates``, the share of its samples that is ``clipped``, and any other ``faults``."""

    rates: set[int]
    clipped: float
    faults: set[str]
    channels_differ: bool


def _inspect(source: audio.Source) -> _File:
    rates, faults, peaks, flat, count = set[int](), set[str](), [], [], 0
    products = np.zeros((2, 2))  # Of the first two channels.
    with contextlib.suppress(audio.BadAudio):
        for rate, block in audio.decode(source, faults):
            level = np.abs(block).max(axis=0)
            near = level >= 0.999 * level.max()
            peaks.append(level.max())
            flat.append((near[2:] & near[1:-1] & near[:-2]).sum())
            count += len(level)
            rates.add(rate)
            products += block[:2] @ block[:2].T if len(block) > 1 else 0
    if len(rates) > 1:
        faults.add("changes its sampling rate midway")
    clipped = float(np.dot(flat, np.array(peaks) >= 0.999 * max(peaks)) / count) if count else 0.0
    powers = np.diag(products)
    differ = powers.min() > 0.003 * powers.max() and abs(products[0, 1]) < 0.3 * np.sqrt(powers.prod())
    return _File(rates, clipped, faults, bool(differ))


def _tally(counts: Counter[str]) -> str:
    return ", ".join(f"{name} {count}" for name, count in sorted(counts.items())) or "none"


def check(corpus: Any, *, jobs: int | None = None) -> Report:
    """Read every clip of a corpus, and report on its audio, labels, speakers and raters.

    Parameters
    ----------
    corpus
        Anything that :func:`~emonb.corpora.load` takes.
    jobs : int, optional
        Cores to use.

    Returns
    -------
    Report
        Lists of ``facts``, ``problems`` and ``warnings``. Print it to read them.
    """
    corpus = corpora.load(corpus)
    found = extraction.outcomes(corpus.clips, ["fingerprint"], Hearing(corpus.any_sound), jobs=jobs)
    problems = [f"{clip}: {why}" for clip, why in zip(corpus.clips, found) if isinstance(why, str)]
    good = [clip for clip, outcome in zip(corpus.clips, found) if not isinstance(outcome, str)]
    prints = np.array([outcome[0] for outcome in found if not isinstance(outcome, str)]).reshape(-1, 257)
    files = {clip.signal or clip.path: clip for clip in good}
    inspected = dict(zip(files.values(), parallel.run(_inspect, list(files), jobs=jobs, title="Files")))
    rates = Counter(f"{max(file.rates, default=0)} Hz:" for file in inspected.values())
    winners = corpus.labels[corpus.labelled].argmax(axis=1) if corpus.classes else ()
    classes = Counter(corpus.classes[c] for c in winners)
    speakers = Counter(f"{name}:" for name in corpus.speakers if name)
    unlabelled = len(corpus) - classes.total()
    facts = [
        f"{corpus.name}: {len(corpus)} clips, {len(good)} usable, about {prints[:, 0].sum() / 60:.1f} minutes of sound",
        *map(_of_scale, corpus.scales, corpus.truth.T),
        *[f"classes ({len(corpus.classes)}): {_tally(classes)}; unlabelled {unlabelled}"] * (not corpus.scales),
        f"speakers ({len(speakers)}): {_tally(speakers)}",
        f"sampling rates: {_tally(rates)}",
        *agreement.describe(corpus),
    ]
    warnings = [*corpus.doubts, *_of_files(inspected), *_of_clips(good, prints), *_of_labels(corpus, classes)]
    return Report(facts, problems, warnings)


def _of_scale(scale: str, ratings: Array) -> str:
    known = ratings[np.isfinite(ratings)]
    spread = (
        f" from {known.min():g} to {known.max():g}, mean {known.mean():.3g}, SD {known.std():.3g}" if len(known) else ""
    )
    return f"{scale}: {len(known)} clips rated{spread}; unrated {len(ratings) - len(known)}"


def _of_files(inspected: dict[Clip, _File]) -> Iterator[str]:
    for clip, file in inspected.items():
        if file.clipped > 0.001:
            yield f"{clip.file}: clipped in {file.clipped:.1%} of its samples; record at a lower level"
        if file.faults:
            yield f"{clip.file}: {', and '.join(sorted(file.faults)[:3])}; the rest is used"
        if file.channels_differ and clip.channel is None:
            yield f"{clip.file}: its channels differ, and are mixed; if each is a speaker, add a column `channel`"
    if len({max(file.rates, default=0) for file in inspected.values()}) > 1:
        yield "mixed sampling rates; if they go with the classes, a model will learn the microphone"
    if any(rate < RATE for file in inspected.values() for rate in file.rates):
        yield "some files are sampled below 16 kHz and lack the upper band; train on audio like them"


def _of_clips(clips: list[Clip], prints: Array) -> Iterator[str]:
    for clip, seconds in zip(clips, prints[:, 0]):
        if seconds < 0.3 and not clip.end:
            yield f"{clip}: very short ({seconds:.2f} s); expect little of it"
    for a, b in folds.copies(prints):
        yield f"{clips[a]} and {clips[b]}: duplicates, the same audio; list only one"


def _of_labels(corpus: Corpus, classes: Counter[str]) -> Iterator[str]:
    yield from (found := confounds.confounds(corpus))
    for a, b in combinations(corpus.classes, 2):
        if confounds.misspelt(a, b) and not any(repr(a) in line and repr(b) in line for line in found):
            yield f"the labels {a!r} and {b!r} look like misspellings of each other; keep one"
    for name in corpus.classes:
        if classes[name] < 5:
            yield f"the class {name!r} has {classes[name]} clips; label more"
    if nameless := int((corpus.speakers == "").sum()):
        yield f"{nameless} clips name no `speaker`; held-out speakers need them all"
