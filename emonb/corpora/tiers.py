"""Between annotations and manifests: which tier holds labels, whose they are, and which recording they are of."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from emonb.core import EmonbError, tell
from emonb.corpora import annotations, listing, manifest
from emonb.corpora.annotations import Annotation, Interval
from emonb.corpora.cells import Row, Target, columns_of, tidy
from emonb.corpora.corpus import Clip

_LABELS = "emotions?|labels?"
_NO_SPEAKER = re.compile(r"|default|(tier|track) ?\d*|silences|speech|vad|segments?|utterances?|sentences?|turns?")
_WORDS = re.compile(r"\b(words?|phones?|phonemes?|syllables?|text|transcript\w*|translation|comments?|notes?)\b")
_NUMBERED = re.compile(r"(speaker|spk|s)?[ _]?(\d+|[a-z])")  # A diariser's names, which hold for one recording only.
_TURNS = ("speaker", "speakers")
_PAUSES = ("silent", "silence", "sil", "<sil>", "sp", "pause", "<p:>")
_MOST_LABELS = 20  # A tier with more different texts, few of which repeat, is a transcript.
_SUFFIXES = re.compile(r"(.*?)(?: \(channel (\d+)\))?(?: \[\d+\])?")


def rows(path: Path, target: Target) -> list[Row]:
    """Return a manifest row for each interval of an annotation file, with the path of the recording beside it."""
    found, names = [], columns_of(target)
    for annotation in annotations.read(path):
        file = manifest.spell(_recording(path, annotation.hints), path.absolute().parent)
        for name in names:
            own = annotation if len(names) == 1 else _of_scale(path, annotation, name)
            found += [{"file": file} | cells for cells in intervals(path, own, name)]
    if not found:
        raise EmonbError(f"{path} has no interval with a text in it. Write ? in those that have no label yet.")
    columns = dict.fromkeys(name for cells in found for name in cells if name in names or cells[name])
    return [(None, {name: cells.get(name, "") for name in columns}) for cells in found]


def _named_after(target: str) -> re.Pattern[str]:
    return re.compile(rf"(?:^|[\W_]+)(?:{_LABELS if target == 'emotion' else re.escape(target)})(?:$|[\W_]+)")


def _of_scale(path: Path, annotation: Annotation, scale: str) -> Annotation:
    """Keep only the tiers of one ``scale``, and of speakers' turns. Among several scales, each must be named."""
    named = {name for name in annotation.tiers if _named_after(scale).search(tidy(name))}
    if not named:
        raise EmonbError(f"{path} has no tier named {scale!r}. It has: {', '.join(annotation.tiers)}.")
    tiers = {name: each for name, each in annotation.tiers.items() if name in named or tidy(name) in _TURNS}
    return replace(annotation, tiers=tiers)


def intervals(path: Path, annotation: Annotation, target: str) -> list[dict[str, str]]:
    """Return the cells, all but ``file``, for the intervals of an ``annotation`` from this ``path``, in order.

    Tiers that are named after the ``target`` hold the labels. If there is none, each tier is a speaker's.
    """
    pattern = _named_after(target)
    tiers = {
        name: _spoken(each, () if pattern.search(tidy(name)) else _PAUSES) for name, each in annotation.tiers.items()
    }
    tiers = {name: each for name, each in tiers.items() if each}
    turns = next((tiers[name] for name in tiers if tidy(name) in _TURNS), [])
    chosen = [name for name in tiers if pattern.search(tidy(name))]
    others = [name for name in tiers if tiers[name] is not turns]
    chosen = chosen or [name for name in others if not _WORDS.search(tidy(name))] or others or list(tiers)
    if len(chosen) < len(tiers) - bool(turns):
        tell(f"{path.name}: reading only the tiers {', '.join(map(repr, chosen))}.")
    found = []
    for tier in chosen:
        name, channel = _SUFFIXES.fullmatch(tidy(tier)).groups("")  # type: ignore[union-attr]
        kind = pattern if pattern.search(name) else _WORDS
        speaker = annotation.speakers.get(tier) or kind.sub(" ", name).strip(" -@_")
        speaker = "" if _NO_SPEAKER.fullmatch(speaker) or tiers[tier] is turns else speaker
        if path.suffix.lower() == ".rttm" and _NUMBERED.fullmatch(tidy(speaker)):
            speaker = f"{annotation.hints[0]} {speaker}"
        labelled = bool(pattern.search(name)) or not (tiers[tier] is turns or _is_transcript(name, tiers[tier]))
        for start, end, text in tiers[tier]:
            cells = {"start": repr(start), "end": repr(end), "channel": channel}
            cells |= {"speaker": speaker or _most_overlapping(start, end, turns)}
            found.append(cells | {target: text if labelled and text != "?" else "", "text": "" if labelled else text})
    return sorted(found, key=lambda cells: float(cells["start"]))


def _spoken(tier: list[Interval], pauses: Sequence[str]) -> list[Interval]:
    return [(a, b, text.strip()) for a, b, text in tier if b > a and tidy(text) not in ("", *pauses)]


def _is_transcript(name: str, tier: list[Interval]) -> bool:
    """Labels are short and repeat. Praat's own detector of silences writes ``sounding``."""
    texts = [tidy(text) for _, _, text in tier if text != "?" and "=" not in text]
    wordy = sum(len(text.split()) > 3 for text in texts) > len(texts) / 3
    varied = len(set(texts)) > max(_MOST_LABELS, len(texts) / 2)
    return bool(_WORDS.search(name)) or wordy or varied or set(texts) in ({"sounding"}, {"speech"})


def _most_overlapping(start: float, end: float, turns: list[Interval]) -> str:
    overlap, text = max(((min(end, b) - max(start, a), text) for a, b, text in turns), default=(0, ""))
    return text if overlap > 0 else ""


def _recording(path: Path, hints: list[str]) -> Path:
    folder = path.absolute().parent.resolve()
    for hint in hints:
        if (named := manifest.find(folder, hint)).is_file() and listing.is_audio(named):
            return named
    for places in (folder.glob("*"), folder.glob("*/*"), folder.parent.glob("*"), folder.parent.glob("*/*")):
        files = sorted(filter(listing.is_audio, places))
        if found := recordings_of(hints, files):
            return min(found, key=lambda file: file.suffix.lower() != ".wav")
    if len(beside := list(filter(listing.is_audio, folder.glob("*")))) == 1:
        return beside[0]
    raise EmonbError(f"Cannot find the recording of {path}. Put the two in one folder, under one name.")


def recordings_of(hints: Sequence[str], files: Iterable[Path]) -> list[Path]:
    """Return those of the ``files`` that an annotation's ``hints`` name. ``talk.labels`` names ``talk.wav`` too."""
    files = list(files)
    for hint in hints:
        name = tidy(hint.replace("\\", "/").rpartition("/")[2])
        named = [file for file in files if re.match(re.escape(tidy(file.stem)) + r"($|\.|[ _-]+labels?$)", name)]
        if named:
            return [file for file in named if len(file.stem) == max(len(each.stem) for each in named)]
    return []


def of_clips(
    labelled: Iterable[tuple[Clip, str]], seconds: float, target: str, rated: bool
) -> dict[str, list[Interval]]:
    """Return a tier for each speaker of one recording's clips and their labels. It lasts so many ``seconds``.

    If they are ``rated``, the ``target`` is a scale, and is always in the tiers' names.
    """
    labelled, tiers = sorted(labelled, key=lambda pair: pair[0].key), defaultdict[str, list[Interval]](list)
    # Beside a tier that is named after the target, one with a bare name would be passed over: so all are, or none.
    bare = not rated and all(_reads_back(clip.speaker, label, target) for clip, label in labelled)
    bare &= len({label for _, label in labelled if "=" not in label}) <= _MOST_LABELS
    for clip, label in labelled:
        name = clip.speaker if bare else f"{clip.speaker} - {target}" if clip.speaker else target
        name += "" if clip.channel is None else f" (channel {clip.channel})"
        start, end, free, number = clip.start or 0.0, clip.end or seconds, name, 1
        while tiers[free] and tiers[free][-1][1] > start:
            number += 1
            free = f"{name} [{number}]"
        tiers[free].append((start, end, label or "?"))
    return dict(tiers)


def _reads_back(speaker: str, label: str, target: str) -> bool:
    """Say whether a tier with only this speaker's name, and this label in it, would be read as just that."""
    taken = re.search(rf"\b({_LABELS}|speakers?$|{re.escape(target)})\b", speaker) or _NO_SPEAKER.fullmatch(speaker)
    return not (taken or label in _PAUSES or _is_transcript(speaker, [(0, 1, label)]))
