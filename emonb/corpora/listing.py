"""Making a manifest from the names in a folder."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from emonb.core import EmonbError, tell
from emonb.corpora import manifest

_SOUND = "wav wave w64 rf64 bwf flac mp3 mp2 mpga ogg oga opus spx aif aiff aifc m4a m4b aac ac3 weba mka caf"
_SOUND += " wma amr au sph wv"
_VIDEO = "mp4 m4v mov mkv avi webm flv wmv mpg mpeg mts m2ts 3gp 3gpp ogv"
AUDIO = frozenset(f".{ending}" for ending in f"{_SOUND} {_VIDEO}".split())
"""The endings of the files that are listed."""
_PAPERS = (".csv", ".tsv", ".txt", ".md", ".json", ".jsonl", ".xlsx", ".textgrid", ".eaf", ".rttm", ".emonb")


def is_audio(path: Path) -> bool:
    """Say whether a file's name is that of a recording."""
    return path.suffix.lower() in AUDIO and not path.name.startswith(".")


def recordings(root: Path) -> list[Path]:
    """Return the recordings in and below a folder, also through links. Other kinds of file are counted on stderr."""
    found, others, visited = [], Counter[str](), set()
    for top, folders, names in os.walk(root, followlinks=True, onerror=lambda error: tell(f"Passed over {error}.")):
        repeated = (real := os.path.realpath(top)) in visited  # A link may lead in a circle.
        visited.add(real)
        folders[:] = [] if repeated else sorted(name for name in folders if name[0] != ".")
        for path in (Path(top, name) for name in names if name[0] != "." and not repeated):
            if is_audio(path):
                found.append(path)
            elif path.suffix.lower() not in _PAPERS:
                others[path.suffix.lower() or "no ending"] += 1
    if others:
        tell(
            "Passed over files that do not look like audio: "
            + ", ".join(f"{n} with {e}" for e, n in others.items())
            + "."
        )
    if not found:
        raise EmonbError(f"{root} is not a folder with audio files in it. Check the path.")
    return sorted(found)


def _compile(pattern: str) -> re.Pattern[str]:
    pieces = re.split(r"(\{[^{}]*\}|\*)", pattern.replace("\\", "/"))
    expression = ""
    for i, piece in enumerate(pieces):
        field = re.fullmatch(r"\{([^\W\d]\w*)?(?::([1-9]\d?))?\}", piece)
        if i % 2 == 0 and not set(piece) & set("{}"):
            expression += re.escape(piece)
        elif piece == "*":
            expression += "[^/]*?"
        elif field and (field[1] or "").lower() != "file" and f"<{field[1]}>".lower() not in expression:
            # A field stops at its neighbouring separators, so that a name with a part too many does not fit.
            stops = "".join(re.escape(c) for c in pieces[i - 1][-1:] + pieces[i + 1][:1] if not c.isalnum())
            body = f"[^/]{{{field[2]}}}" if field[2] else f"[^/{stops}]+?"
            expression += f"(?P<{field[1].lower()}>{body})" if field[1] else body
        else:
            raise EmonbError(
                f"Cannot use {piece!r} in a pattern. Name each column once, as in {{speaker}}_{{emotion}}."
            )
    return re.compile(f"(?:^|/){expression}$", re.IGNORECASE)


def list_audio(
    places: Sequence[str | Path], pattern: str | None = None, *, relative_to: Path | None = None
) -> list[dict[str, str]]:
    """Return a manifest row for each audio file that is one of the ``places``, or in or below one.

    ``pattern`` is matched against the end of each path, with or without its extension. ``{name}`` takes a column,
    ``{name:2}`` one of two characters, and ``*`` skips anything. A file that does not fit is named on stderr and
    keeps its row, with blanks. Paths are absolute unless they are to be ``relative_to`` a folder.
    """
    expression, rows = _compile(pattern or "*"), {}
    blank = dict.fromkeys([*expression.groupindex, "emotion"], "")
    for root in (Path(place).expanduser().absolute() for place in places):
        root = root.resolve() if root.is_dir() else root.parent.resolve() / root.name
        for path in recordings(root) if root.is_dir() or not root.suffix else [root]:
            name = path.relative_to(root.parent) if path != root else path
            match = expression.search(name.with_suffix("").as_posix()) or expression.search(name.as_posix())
            if not match:
                tell(f"{name} does not fit {pattern}; its columns are left blank.")
            rows[path] = {"file": manifest.spell(path, relative_to)} | blank | (match.groupdict() if match else {})
    return list(rows.values())
