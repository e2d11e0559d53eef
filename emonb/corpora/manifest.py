"""From a table's rows to a corpus: paths, times, channels, speakers, and labels or ratings."""

import contextlib
import functools
import os
import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from emonb import audio
from emonb.core import EmonbError, tell
from emonb.corpora import columns, ratings, voting
from emonb.corpora.cells import Row, Target, number_in, require_column, tidy, word
from emonb.corpora.corpus import Clip, Corpus, Key

_GENDERS = {"m": "male", "man": "male", "f": "female", "w": "female", "woman": "female"}
_CHANNELS = {"left": 0, "l": 0, "right": 1, "r": 1} | {str(number): number for number in range(64)}
_ALL_CHANNELS = ("", "both", "all", "mono", "stereo", "mix")
_OWN = ("file", "start", "end", "channel", "speaker")  # Columns that are read into a clip, however they are spelt.

Reader = Callable[[dict[str, str]], Mapping[str, voting.Ballot]]
"""From a row's cells to its votes or ratings, by rater."""


def build(
    name: str,
    rows: list[Row],
    folder: Path,
    target: Target,
    *,
    signals: Mapping[Any, audio.Signal] | None = None,
    answered: bool = False,
) -> Corpus:
    """Make a corpus of a manifest's rows.

    Parameters
    ----------
    name : str
        What messages call it.
    rows : list of Row
        Rows of the same clip are votes.
    folder : Path
        What their paths are relative to.
    target : Target
        The column of labels, or the columns of ratings.
    signals : mapping, optional
        For rows whose audio is in memory, the signal by row number.
    answered : bool
        The labels come from elsewhere, so the column need not exist.

    Returns
    -------
    Corpus
    """
    rows = columns.standardise(name, rows, target)
    header = list(rows[0][1])
    if isinstance(target, str):
        declared = [word(column[len(target) + 1 :]) for column in header if column.startswith(f"{target}:")]
        if not (target == "emotion" or declared or answered):
            require_column(name, header, target)
        rows = _high_or_low(name, rows, target) if target != "emotion" and target in header else rows
        clips = _clips(name, rows, folder, functools.partial(voting.of_row, target=target), signals)
        classes, labels = voting.count(name, [clip.votes for clip in clips], declared)
        if target != "emotion":  # Those labels may never be used, as in predicting.
            voting.judge_numbers(name, target, classes)
        return Corpus(name, clips, classes, labels, target=target)
    raters = {scale: ratings.rater_columns([c for c in header if c not in target], scale) for scale in target}
    for scale in target:
        if not (raters[scale] or answered):
            require_column(name, header, scale)
        ratings.refuse_strays(name, rows, scale, [scale, *raters[scale].values()])
    clips = _clips(name, rows, folder, functools.partial(ratings.of_row, columns=raters), signals, rated=True)
    means = ratings.means([clip.votes for clip in clips], target)
    return Corpus(name, clips, (), means[:, :0], target=target, ratings=means)


def _clips(
    name: str,
    rows: list[Row],
    folder: Path,
    votes_of: Reader,
    signals: Mapping[Any, audio.Signal] | None,
    rated: bool = False,
) -> list[Clip]:
    """Return the clips that some rows list, once each. If they are ``rated``, each scale may have a row of its own."""
    # A column `channel` may also say something else, such as "phone".
    sided = "channel" in rows[0][1] and any(word(cells["channel"]) in _CHANNELS for _, cells in rows)
    clips: dict[Key, Clip] = {}
    first_vote: dict[tuple[Key, str], int | None] = {}
    for line, cells in rows:
        try:
            clip = _clip(line, cells, folder, sided, votes_of(cells))
            if signals:
                clip = replace(clip, path=Path(signals[line].name), signal=signals[line])
            first = clips.setdefault(clip.key, clip)
            if first.speaker != clip.speaker and first.speaker and clip.speaker:
                raise ValueError(f"row {first.row} gives this clip another speaker. Keep one")
            for rater, ballot in clip.votes.items():
                earlier, before = first_vote.setdefault((clip.key, rater), line), first.votes.get(rater, ballot)
                if {**before, **ballot} != {**ballot, **before} if rated else before != ballot:
                    raise ValueError(f"row {earlier} labels this clip otherwise. Keep one, or name each `rater`")
        except ValueError as error:
            raise EmonbError(f"{name}, row {line}: {error}.") from error
        if first is not clip:
            clips[clip.key] = _with_row(first, clip)
    _refuse_channels_from_one(name, list(clips.values()))
    return list(clips.values())


def _with_row(first: Clip, later: Clip) -> Clip:
    votes = {rater: {**first.votes.get(rater, {}), **ballot} for rater, ballot in later.votes.items()}
    filled = {name: cell or later.columns[name] for name, cell in first.columns.items()}
    differing = {name for name, cell in later.columns.items() if cell and word(cell) != word(filled[name])}
    return replace(
        first,
        speaker=first.speaker or later.speaker,
        gender=first.gender or later.gender,
        columns=filled,
        votes={**first.votes, **votes},
        disputed=first.disputed | differing - {*_OWN},
    )


def find(folder: Path, file: str) -> Path:
    """Return the path of a ``file`` as a manifest in this ``folder`` spells it."""
    path = os.path.normpath(os.path.join(folder, os.path.expanduser(file.replace("\\", "/"))))
    if not path.isascii():  # macOS and Windows spell accents with different code points.
        spellings = (path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path))
        path = next(filter(os.path.exists, spellings), path)
    return Path(path)


def spell(path: Path, folder: Path | None) -> str:
    """Return a ``path`` as a manifest in this ``folder`` should spell it: absolute if there is none."""
    with contextlib.suppress(ValueError):  # On Windows, it may be on another drive.
        path = Path(os.path.relpath(path, folder.resolve())) if folder else path
    return path.as_posix()


def _clip(
    line: int | None, cells: dict[str, str], folder: Path, sided: bool, votes: Mapping[str, voting.Ballot]
) -> Clip:
    file = cells["file"]
    if not file or "\0" in file:
        raise ValueError("the `file` cell is empty or damaged. Fill it in")
    start, end = number_in(cells, "start"), number_in(cells, "end")
    if (start or 0) < 0 or (end is not None and end <= (start or 0)):
        raise ValueError("a segment must start at 0 s or later, and end after it starts. Correct its times")
    side = word(cells["channel"]) if sided else ""
    if side not in _CHANNELS and side not in _ALL_CHANNELS:
        raise ValueError(f"channel is {side!r}. Write left, right or a number from 0, or leave it blank for all")
    speaker, gender = word(cells.get("speaker", "")), word(cells.get("gender", ""))
    clip = (file, find(folder, file), start, end, speaker, _GENDERS.get(gender, gender), line, cells)
    return Clip(*clip, channel=_CHANNELS.get(side), votes=votes)


def _refuse_channels_from_one(name: str, clips: list[Clip]) -> None:
    """If the channels are counted from 1, every clip that seems fine would be the wrong side."""
    if (numbered := [clip for clip in clips if clip.channel is not None]) and all(clip.channel for clip in numbered):
        last = max(numbered, key=lambda clip: clip.channel or 0)
        with contextlib.suppress(audio.BadAudio):
            if audio.channel_count(last.signal or last.path) == last.channel:
                raise EmonbError(f"{name}: {last} counts channels from 1. Count from 0, or write left and right.")


def _high_or_low(name: str, rows: list[Row], target: str) -> list[Row]:
    """Split continuous ratings at their mean, as AVEC 2011 does. Words and whole numbers stay as they are."""
    if not any(re.fullmatch(r"[-+\u2212]?\d*[.,]\d*[1-9]\d*", cells[target]) for _, cells in rows):
        return rows
    values = []
    for line, cells in rows:
        try:
            values.append(number_in(cells, target))
        except ValueError as error:
            raise EmonbError(f"{name}, row {line}: {error}, as in the other rows.") from error
    known = [(r, tidy(cells.get("split", ""))) for r, (_, cells) in zip(values, rows) if r is not None]
    mean = np.mean([r for r, split in known if split.startswith("train")] or [r for r, _ in known])
    tell(
        f"{name}: {target} holds ratings, so clips above their mean of {mean:.3g} are `high` and the rest `low`. To "
        f"learn the numbers, give --ratings {target}."
    )
    words = ["" if rating is None else "high" if rating > mean else "low" for rating in values]
    return [(line, cells | {target: level}) for level, (line, cells) in zip(words, rows)]
