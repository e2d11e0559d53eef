"""Giving a manifest the answers about its audio, whatever has been renamed or moved since."""

import contextlib
import functools
import hashlib
import os
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from emonb.core import tell_once
from emonb.corpora import answers, ratings, voting
from emonb.corpora.answers import Answer
from emonb.corpora.cells import Target, columns_of, word
from emonb.corpora.corpus import Clip, Corpus
from emonb.corpora.manifest import find

_SAMPLE = 1 << 16


def signature(path: Path) -> str | None:
    """Return a file's size, and a hash of three pieces of it, which is quick for any length. None if it is missing."""
    with contextlib.suppress(OSError), open(path, "rb") as stream:
        size, state = os.fstat(stream.fileno()).st_size, hashlib.sha256()
        for place in (0, size // 2, max(size - _SAMPLE, 0)):
            stream.seek(place)
            state.update(stream.read(_SAMPLE))
        return f"{size}:{state.hexdigest()[:16]}"
    return None


class Matcher:
    """Finds the answers about the ``clips`` of a ``manifest``.

    It reads every answers file beside the manifest, in the folder that holds all its audio, and in the one above that.
    """

    def __init__(self, manifest: Path, clips: list[Clip]) -> None:
        self.manifest, self.clips = manifest.parent.resolve() / manifest.name, clips
        self.paths = {clip.path for clip in clips}
        self.folders = {self.manifest.parent}
        with contextlib.suppress(ValueError):  # On Windows, they may be on several drives.
            common = Path(os.path.commonpath({path.parent for path in self.paths}))
            self.folders |= {common, common.parent}
        self.strays: dict[Path, list[str]] = {}
        """By answers file, the recordings of labels that should have found a clip here, and did not."""
        self.signature, self._recording = functools.cache(signature), functools.cache(self._find_recording)

    def standing(self, target: str) -> dict[tuple[int, str], Answer]:
        """Read the disk afresh, and return each row and rater's standing answer about a ``target``, oldest first."""
        own, found = answers.path_for(self.manifest), []
        files = {file for folder in self.folders for file in folder.glob("*" + answers.SUFFIX)}
        for file in sorted(files, key=lambda file: (file == own, file)):
            lines, folder = answers.read(file, target), file.parent
            rows = [self._rows.get(_place(self._recording(folder, a.file, a.audio), a)) for a in lines]
            found += [(row, answer) for row, answer in zip(rows, lines) if row is not None]
            if file != own and any(row is not None for row in rows):
                tell_once(f"{self.manifest.name} also takes the answers about its audio from {file}.")
            if file == own or not file.with_name(file.name.removesuffix(answers.SUFFIX)).exists():
                lost = [a.file for a, row in zip(lines, rows) if row is None and a.labels]
                self.strays[file] = lost if file == own or len(lost) == len(lines) else []
        histories = defaultdict(list)
        for row, answer in sorted(found, key=lambda pair: pair[1].time):
            histories[row, answer.rater].append(answer)
        kept = {key: last for key, history in histories.items() if (last := answers.standing(history))}
        return dict(sorted(kept.items(), key=lambda item: item[1].time))

    @functools.cached_property
    def _rows(self) -> dict[tuple, int]:
        return {_place(clip.path, clip): row for row, clip in enumerate(self.clips)}

    @functools.cached_property
    def _by_size(self) -> dict[str, list[Path]]:
        found = defaultdict(list)
        for path in sorted(self.paths):
            with contextlib.suppress(OSError):
                found[str(path.stat().st_size)].append(path)
        return found

    def _find_recording(self, folder: Path, file: str, audio: str | None) -> Path | None:
        """Return which of our recordings an answer is about: by its content if we can, and else by its name."""
        named = find(folder, file)
        if named in self.paths and (audio is None or self.signature(named) == audio):
            return named
        alike = [
            path for path in self._by_size.get((audio or "").partition(":")[0], ()) if self.signature(path) == audio
        ]
        if alike or named in self.paths:
            return max(alike, key=lambda path: _shared_ending(path, named), default=named)
        if audio or named.exists():
            return None
        # Format 1 knows only the name. Take the file that ends most like it, if there is just one.
        namesakes = sorted((_shared_ending(path, named), path) for path in self._by_name.get(named.name, ()))
        return namesakes[-1][1] if len(namesakes) == 1 or namesakes and namesakes[-1][0] > namesakes[-2][0] else None

    @functools.cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        found = defaultdict(list)
        for path in self.paths:
            found[path.name].append(path)
        return found


def _shared_ending(a: Path, b: Path) -> int:
    return len(os.path.commonprefix([a.parts[::-1], b.parts[::-1]]))


def _place(path: Path | None, clip: Clip | Answer) -> tuple:
    return path, clip.channel, round(clip.start or 0, 3), clip.end and round(clip.end, 3)


def own_votes(clip: Clip, scale: str | None) -> Mapping[str, voting.Ballot]:
    """Return a ``clip``'s votes, or its ratings on one ``scale`` in the form of votes."""
    return clip.votes if scale is None else ratings.as_ballots(clip.votes, scale)


def own_label(votes: Mapping[str, voting.Ballot]) -> str:
    """Return what the manifest says of a clip, given its :func:`own_votes` before any answers, for ``Answer.was``."""
    return voting.spell(voting.total(votes.values()))


def merge(corpus: Corpus, manifest: Path) -> Corpus:
    """Return the ``corpus`` that a ``manifest`` lists, with the answers about its audio."""
    matcher, given = Matcher(manifest, corpus.clips), defaultdict[int, dict[str, dict[str, Answer]]](dict)
    for target in columns_of(corpus.target):
        for (row, rater), answer in matcher.standing(target).items():
            if answer.labels:
                given[row].setdefault(target, {})[rater] = answer
    doubts = tuple(
        f"{len(lost)} answers in {file.name} are for clips that it does not list, such as {lost[0]}, and go unused"
        for file, lost in matcher.strays.items()
        if lost
    )
    for doubt in doubts:
        tell_once(f"{corpus.name}: {doubt}.")
    if not given:
        return replace(corpus, doubts=doubts)
    clips = [_answered(clip, given[i], corpus.target) if i in given else clip for i, clip in enumerate(corpus.clips)]
    votes = [clip.votes for clip in clips]
    if corpus.scales:
        return replace(corpus, clips=clips, ratings=ratings.means(votes, corpus.scales), doubts=doubts)
    classes, labels = voting.count(corpus.name, votes, corpus.classes)
    return replace(corpus, clips=clips, classes=classes, labels=labels, doubts=doubts)


def _answered(clip: Clip, given: Mapping[str, Mapping[str, Answer]], target: Target) -> Clip:
    if isinstance(target, str):
        return replace(clip, votes=_votes(clip.votes, given[target]))
    ballots = {scale: _votes(own_votes(clip, scale), given.get(scale, {})) for scale in target}
    return replace(clip, votes=ratings.from_ballots(ballots))


def _votes(own: Mapping[str, voting.Ballot], given: Mapping[str, Answer]) -> dict[str, voting.Ballot]:
    """Add the answers that raters have ``given`` to a clip's ``own`` votes, unless those have corrected them since."""
    votes, now = dict(own), own_label(own)
    ballots = {
        rater: voting.total({word(c): 1 / len(a.labels)} for c in a.labels) for rater, a in given.items() if a.labels
    }
    # Format 1 does not say what the manifest held. A nameless rater is most likely whoever edits it.
    earlier = {rater for rater, a in given.items() if now and (a.was != now if a.was is not None else not rater)}
    if votes.keys() == {""} and earlier:  # A label without a name overrules all that came before it.
        agreeing = {rater for rater in earlier if voting.spell(ballots[rater]) == now}
        votes = {} if agreeing and sum(votes[""].values()) < len(agreeing) + 0.001 else votes
        earlier -= agreeing if not votes else set()
    else:
        earlier &= votes.keys()
    for rater, ballot in ballots.items():
        if rater not in earlier:
            votes[rater] = ballot if rater else voting.total([ballot, votes.get("", {})])
    return votes
