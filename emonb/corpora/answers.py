"""The labelling widget's answers: files that are only ever added to, with a JSON object on each line.

A rater's latest label for a clip stands, so undoing is one more line. The manifest itself is never written to.
"""

import functools
import json
import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

from emonb.core import EmonbError, tell_once

FORMAT = 2
SUFFIX = ".answers.jsonl"


@dataclass(frozen=True)
class Answer:
    """What one rater said about one clip. Format 1 has the fields up to ``guess``."""

    file: str
    start: float | None
    end: float | None
    target: str
    rater: str
    labels: list[str] | None
    """The classes that share the vote, or one rating as text. Empty for a skip; None for an undo."""
    guess: str | None = None
    """For a clip drawn at random as a check, the model's guess before it knew the answer. Empty for a skipped clip
    that has come back."""
    channel: int | None = None
    audio: str | None = None
    """What the recording is known by if it moves; see :func:`emonb.corpora.matching.signature`."""
    was: str | None = None
    """The manifest's own label at the time. If that changes, it is a correction."""
    time: float = 0.0
    """Seconds since 1970. It orders the answers of several files, and names this one."""
    undoes: float | None = None
    """The ``time`` of the answer that an undo withdraws. Without it, all of this rater's for the clip are."""


def path_for(manifest: Path) -> Path:
    """Return where a manifest's new answers go: ``clips.csv`` has ``clips.csv.answers.jsonl``."""
    return manifest.with_name(manifest.name + SUFFIX)


def append(manifest: Path, *answers: Answer) -> None:
    """Put some answers on the disk in one go, and return only when they are there."""
    from filelock import FileLock

    path = path_for(manifest)
    lines = b"".join(json.dumps({"format": FORMAT, **asdict(answer)}).encode() + b"\n" for answer in answers)
    try:
        with FileLock(path.with_name(f".{path.name}.lock")), open(path, "a+b") as stream:
            stream.seek(max(stream.tell() - 1, 0))
            torn = stream.read() not in (b"", b"\n")  # A writer was killed in the middle of a line.
            stream.write(b"\n" * torn + lines)
            stream.flush()
            os.fsync(stream.fileno())
    except OSError as error:
        raise EmonbError(f"The answer was not saved to {path}: {error.strerror}. Fix that and retry.") from error


def read(path: Path, target: str) -> list[Answer]:
    """Return every line of the answers file at this ``path`` that is about a ``target``, oldest first."""
    found = []
    for number, line in enumerate(path.read_bytes().splitlines(), 1):
        try:
            answer = _parse(line)
        except ValueError, TypeError, KeyError, AttributeError:
            if line.strip():
                tell_once(f"{path}, row {number} was not written to its end, and is passed over.")
            continue
        if answer is None:
            raise EmonbError(f"{path} was written by a newer emonb. Upgrade emonb to read it.")
        found += [answer] if answer.target == target else []
    return found


@functools.lru_cache(100_000)  # The widget reads the file again after every answer.
def _parse(line: bytes) -> Answer | None:
    fields = json.loads(line)
    return Answer(**fields) if int(fields.pop("format")) <= FORMAT else None


def standing(history: Iterable[Answer]) -> Answer | None:
    """Return what is left of one rater's ``history`` with one clip: the last label, or else a skip, or else None."""
    kept: list[Answer] = []
    for answer in history:
        if answer.labels is not None:
            kept.append(answer)
        else:
            kept = [each for each in kept if answer.undoes not in (None, each.time)]
    return next((each for each in reversed(kept) if each.labels), kept[-1] if kept else None)
