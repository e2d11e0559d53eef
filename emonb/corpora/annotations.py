"""Labelled stretches of one recording, in the files of Praat, ELAN and Audacity, and speakers' turns in RTTM."""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, unquote

from emonb._runtime.files import replacing
from emonb.core import EmonbError
from emonb.corpora import manifest, table
from emonb.corpora.cells import number

FORMATS = (".textgrid", ".eaf", ".txt")
"""The endings that can be written."""

Interval = tuple[float, float, str]
"""A start and an end in seconds, and a text."""
_AUDACITY = re.compile(r"([-+\d.,eE]+)\t([-+\d.,eE]+)(?:\t(.*))?")
_RECORDING = re.compile(r"^! recording: (\S+)", re.MULTILINE)  # Praat takes this for a comment.


@dataclass(frozen=True)
class Annotation:
    """The ``tiers`` of one recording, by name, and the ``hints`` of what that recording is called, best first."""

    tiers: dict[str, list[Interval]]
    hints: list[str]
    speakers: dict[str, str] = field(default_factory=dict)
    """By tier, for a format that names them."""


def is_annotation(path: Path) -> bool:
    """Say whether a file is one of these formats. A ``.txt`` may also be a manifest."""
    if path.suffix.lower() != ".txt":
        return path.suffix.lower() in (".textgrid", ".eaf", ".rttm")
    with open(path, "rb") as stream:
        return bool(re.match(rb"[^\w]*[\d.,][-+\d.,eE]*\t[-+\d.,eE]+[\t\r\n]", stream.read(200).replace(b"\0", b"")))


def read(path: Path) -> list[Annotation]:
    """Return what a file says about each recording. Only RTTM can hold several."""
    reader = {".textgrid": _praat, ".eaf": _elan, ".rttm": _rttm}.get(path.suffix.lower(), _audacity)
    try:
        return reader(path)
    except EmonbError:
        raise
    except Exception as error:  # The libraries raise whatever their parsing runs into.
        raise EmonbError(f"Cannot read {path} ({error}). Open it in its own program, and save it as text.") from error


def _praat(path: Path) -> list[Annotation]:
    from praatio.utilities import textgrid_io

    text, tiers = re.sub("\r\n?", "\n", table.read_text(path)), dict[str, list[Interval]]()
    for tier in textgrid_io.parseTextgridStr(_RECORDING.sub("", text), includeEmptyIntervals=False)["tiers"]:
        if tier["class"] == "IntervalTier":
            tiers.setdefault(tier["name"], []).extend((float(a), float(b), label) for a, b, label in tier["entries"])
    return [Annotation(tiers, [*map(unquote, _RECORDING.findall(text)), path.stem])]


def _elan(path: Path) -> list[Annotation]:
    import pympi

    file, hints, origin = pympi.Eaf(str(path), suppress_version_warning=True), list[str](), 0
    # Sound comes before video, and the first sets the clock.
    for media in sorted(file.media_descriptors, key=lambda each: "audio" not in each.get("MIME_TYPE", "")):
        origin = origin if hints else int(media.get("TIME_ORIGIN") or 0)
        places = (media.get(key) or "" for key in ("RELATIVE_MEDIA_URL", "MEDIA_URL"))
        hints += [unquote(re.sub(r"^file:(//)?(/(?=\w:))?", "", place)) for place in places if place]
    tiers, speakers = {}, {}
    for name in file.get_tier_names():
        entries = (entry[:3] for entry in file.get_annotation_data_for_tier(name))
        # ELAN shows an annotation that has no text, so that is a segment without a label.
        tiers[name] = [
            ((a + origin) / 1000, (b + origin) / 1000, c or "?") for a, b, c in entries if None not in (a, b)
        ]
        speakers[name] = file.get_parameters_for_tier(name).get("PARTICIPANT") or ""
    return [Annotation(tiers, [*hints, path.stem], speakers)]


def _audacity(path: Path) -> list[Annotation]:
    tiers: dict[str, list[Interval]] = {}
    for row, line in enumerate(table.read_text(path).splitlines(), 1):
        if not line.strip() or line.startswith("\\"):  # The second holds a label's frequencies.
            continue
        if not (found := _AUDACITY.fullmatch(line)) or math.isnan(number(found[1]) + number(found[2])):
            raise EmonbError(f"{path}, row {row}: a label needs a start, an end and a text, with tabs between them.")
        # Audacity's file has no tiers, so a label may start with one, as in "ana: anger".
        tier, _, text = " ".join((found[3] or "").split()).rpartition(": ")
        tiers.setdefault(tier, []).append((number(found[1]), number(found[2]), text or "?"))
    return [Annotation(tiers, [path.stem])]


def _rttm(path: Path) -> list[Annotation]:
    found: dict[str, dict[str, list[Interval]]] = {}
    for row, line in enumerate(table.read_text(path).splitlines(), 1):
        if (fields := line.split())[:1] == ["SPEAKER"]:
            if len(fields) < 8 or math.isnan(number(fields[3]) + number(fields[4])):
                raise EmonbError(
                    f"{path}, row {row}: a turn needs its start, duration and speaker as fields 4, 5 and 8."
                )
            start, end = number(fields[3]), round(number(fields[3]) + number(fields[4]), 6)
            found.setdefault(fields[1], {}).setdefault(fields[7], []).append((start, end, "?"))
    alone = [path.stem] * (len(found) == 1)
    return [Annotation(tiers, [name, *alone], {tier: tier for tier in tiers}) for name, tiers in found.items()]


def write(path: Path, tiers: dict[str, list[Interval]], recording: Path, seconds: float, default: str) -> None:
    """Write the ``tiers`` of a ``recording`` that lasts so many ``seconds``, in the format of the path's ending.

    Intervals of one tier may not overlap. In Audacity's labels, a lone tier ``default`` is not named.
    """
    relative = manifest.spell(recording, path.absolute().parent)
    with replacing(path) as draft:
        if path.suffix.lower() == ".textgrid":
            from praatio import textgrid

            grid = textgrid.Textgrid()
            for name, intervals in tiers.items():
                grid.addTier(textgrid.IntervalTier(name, intervals, 0, seconds))
            grid.save(str(draft), format="long_textgrid", includeBlankSpaces=True)
            with open(draft, "a", encoding="utf-8") as stream:
                stream.write(f"! recording: {quote(relative)}\n")
        elif path.suffix.lower() == ".eaf":
            _write_elan(draft, tiers, recording, relative)
        else:
            named = {name: "" if list(tiers) == [default] else f"{name}: " for name in tiers}
            labels = sorted((a, b, named[name] + text) for name, intervals in tiers.items() for a, b, text in intervals)
            draft.write_text("".join(f"{a:.6f}\t{b:.6f}\t{text}\n" for a, b, text in labels), encoding="utf-8")


def _write_elan(path: Path, tiers: dict[str, list[Interval]], recording: Path, relative: str) -> None:
    import pympi

    file = pympi.Eaf(author="")
    file.remove_tier("default")
    kind = "audio/x-wav" if recording.suffix.lower() == ".wav" else "audio/*"
    file.add_linked_file(recording.absolute().as_uri(), "./" + quote(relative), kind)
    for name, intervals in tiers.items():
        file.add_tier(name)
        for start, end, text in intervals:
            file.add_annotation(name, round(1000 * start), round(1000 * end), "" if text == "?" else text)
    file.to_file(str(path))
