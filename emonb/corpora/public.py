"""EmoDB, RAVDESS and CREMA-D: where to find them, and what their file names say."""

import csv
import os
import re
import tempfile
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from emonb import __version__
from emonb._runtime import cache
from emonb.core import EmonbError, tell

Rows = list[dict[str, str]]

# Arousal and valence follow Schuller et al. (2009). Power is our suggestion, and leaves some emotions out.
_DIMENSIONS = {
    "anger": ("high", "low", "high"),
    "happiness": ("high", "high", "high"),
    "fear": ("high", "low", "low"),
    "sadness": ("low", "low", "low"),
    "disgust": ("low", "low", ""),
    "boredom": ("low", "low", ""),
    "neutral": ("low", "high", ""),
    "calm": ("low", "high", ""),
    "surprise": ("high", "high", ""),
}


def describe(file: Path, emotion: str, speaker: str, gender: str) -> dict[str, str]:
    """Return a manifest row for an acted emotion, with the dimensions that it maps to."""
    row = {"file": file.as_posix(), "emotion": emotion, "speaker": speaker, "gender": gender}
    return row | dict(zip(("arousal", "valence", "power"), _DIMENSIONS[emotion]))


def _matches(folder: Path, pattern: str) -> list[tuple[Path, re.Match[str]]]:
    """List the audio whose name fits, once each: some mirrors hold every file twice."""
    paths = (Path(top, name) for top, _, names in os.walk(folder, followlinks=True) for name in names)
    found = {path.stem: path for path in sorted(paths) if path.suffix.lower() in (".wav", ".flac")}
    fits = ((path.relative_to(folder), re.fullmatch(pattern, stem)) for stem, path in sorted(found.items()))
    return [(path, match) for path, match in fits if match]


def _emodb(folder: Path) -> Rows:
    emotions = dict(zip("WFATELN", _DIMENSIONS))
    men = ("03", "10", "11", "12", "15")
    found = _matches(folder, r"(\d\d)[ab]\d\d([WFATELN])[a-z]")
    return [describe(path, emotions[m[2]], m[1], "male" if m[1] in men else "female") for path, m in found]


def _ravdess(folder: Path) -> Rows:
    emotions = ["neutral", "calm", "happiness", "sadness", "anger", "fear", "disgust", "surprise"]
    found = _matches(folder, r"03-01-0([1-8])-\d\d-\d\d-\d\d-(\d\d)")
    return [describe(path, emotions[int(m[1]) - 1], m[2], ("female", "male")[int(m[2]) % 2]) for path, m in found]


def _cremad(folder: Path) -> Rows:
    def table(name: str) -> Rows:
        path = folder / name
        return list(csv.DictReader(path.read_text("utf-8").splitlines())) if path.exists() else []

    emotions = {"A": "anger", "D": "disgust", "F": "fear", "H": "happiness", "N": "neutral", "S": "sadness"}
    genders = {row["ActorID"]: row["Sex"] for row in table("VideoDemographics.csv")}
    # Rows whose number begins with 1 come from listeners who had only the voice.
    votes = [row for row in table("processedResults/tabulatedVotes.csv") if row[""][0] == "1"]
    # One clip ends in _X where its tables have _XX, so only the level's first letter is compared.
    heard, rows = {row["fileName"][:14]: row for row in votes}, []
    for path, m in _matches(folder, r"(\d{4})_[A-Z]{3}_(ANG|DIS|FEA|HAP|NEU|SAD)_[A-Z]{1,2}"):
        own = heard.get(path.stem[:14], {})
        opinions = {f"votes:{name}": own.get(letter, "") for letter, name in emotions.items()}
        opinions["intensity"] = own.get("meanEmoResp", "")
        rows.append(describe(path, emotions[m[2][0]], m[1], genders.get(m[1], "")) | (opinions if heard else {}))
    return rows


@dataclass(frozen=True)
class Source:
    """A public corpus. Without an ``md5``, ``url`` is a page to get it from by hand."""

    rows: Callable[[Path], Rows]
    credit: str
    url: str
    md5: str = ""
    mirror: str = ""


SOURCES = {
    "emodb": Source(
        _emodb,
        "Berlin Database of Emotional Speech, by Burkhardt, Paeschke, Rolfes, Sendlmeier and Weiss (2005); CC BY 4.0.",
        "https://zenodo.org/records/7447302/files/emodb.zip",
        "9d21362dbc5676ef3ab4745d83ced0db",
    ),
    "ravdess": Source(
        _ravdess,
        "RAVDESS, by Livingstone and Russo (2018); CC BY-NC-SA 4.0.",
        "https://zenodo.org/records/1188976/files/Audio_Speech_Actors_01-24.zip",
        "bc696df654c87fed845eb13823edef8a",
    ),
    "cremad": Source(
        _cremad,
        "CREMA-D, by Cao, Cooper, Keutmann, Gur, Nenkova and Verma (2014); ODbL.",
        "https://github.com/CheyneyComputerScience/CREMA-D",
        mirror="https://gitlab.com/cs-cooper-lab/crema-d-mirror",
    ),
}


def find(name: str) -> Path:
    """Return a corpus's folder: ``$EMONB_DATA/<name>`` if that exists, else a download in the cache."""
    source, data = SOURCES[name], os.environ.get("EMONB_DATA")
    if data and (own := Path(data, name).expanduser()).is_dir():
        return own.absolute()
    by_hand = f"put it in a folder named {name}, and set EMONB_DATA to the folder above"
    if not source.md5:
        raise EmonbError(
            f"{name} is not here. Clone {source.url}, or its mirror {source.mirror}, with Git LFS, {by_hand}."
        )
    folder = cache.folder() / "corpora" / f"emonb-{name}"
    if not folder.is_dir():
        try:
            _download(source, folder)
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else "its checksum is wrong"
            if (answer := getattr(error, "response", None)) is not None:
                cause = f"the server answered {answer.status_code} {answer.reason}"
            raise EmonbError(
                f"Could not download {name} ({cause or 'the connection failed'}). "
                f"Try again, or unzip {source.url}, {by_hand}."
            ) from error
    return folder


def _download(source: Source, folder: Path) -> None:
    import pooch

    folder.parent.mkdir(parents=True, exist_ok=True)
    pooch.get_logger().setLevel("WARNING")
    tell(f"Downloading {source.credit}")
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix="emonb-draft-") as draft:
        # Zenodo may refuse the agent that the library would send.
        downloader = pooch.HTTPDownloader(progressbar=True, headers={"User-Agent": f"emonb/{__version__}"})
        archive = pooch.retrieve(source.url, f"md5:{source.md5}", "corpus.zip", draft, downloader=downloader)
        with zipfile.ZipFile(archive) as contents:
            contents.extractall(Path(draft, "whole"))
        if not folder.is_dir():
            Path(draft, "whole").rename(folder)
