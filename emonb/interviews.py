"""From long recordings to a manifest of their utterances, by channel and by speaker."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from emonb import audio, segmenting
from emonb._runtime import parallel
from emonb.core import RATE, EmonbError, tell
from emonb.corpora import Corpus, annotations, listing, manifest, tiers

Cells = dict[str, str]
Span = tuple[float, float]


def segment(
    recordings: str | Path | Sequence[str | Path],
    *,
    pattern: str | None = None,
    channels: bool = False,
    turns: Sequence[str | Path] = (),
    pause: float = segmenting.PAUSE,
    any_sound: bool = False,
    jobs: int | None = None,
) -> Corpus:
    """Cut recordings of any length into utterances, at their pauses. Noise and music are left out.

    Parameters
    ----------
    recordings : path, or sequence of paths
        Audio files, or folders of them.
    pattern : str, optional
        Columns to take from their names, such as ``{speaker}_*``.
    channels : bool
        Cut each channel on its own, as for the two sides of a call.
    turns : sequence of paths
        RTTM files or annotations, which say who speaks when. An utterance is cut where its speaker changes.
    pause : float
        Seconds of quiet that end an utterance.
    any_sound : bool
        Keep sounds that are not speech too.
    jobs : int, optional
        Cores to use.

    Returns
    -------
    Corpus
        Without labels. A recording that gives no utterance is named on stderr and in ``left_out``.
    """
    if not 0.1 <= pause <= 5:
        raise EmonbError(f"A pause lasts 0.1 to 5 seconds, not {pause:g}.")
    listed = listing.list_audio([recordings] if isinstance(recordings, (str, Path)) else recordings, pattern)
    paths = [Path(cells["file"]) for cells in listed]
    spoken = _turns(turns, paths)
    work = functools.partial(_cut, channels=channels, pause=pause, any_sound=any_sound)
    rows, problems = list[Cells](), []
    for cells, path, found in zip(listed, paths, parallel.run(work, paths, jobs=jobs, title="Recordings")):
        if isinstance(found, str):
            problems.append(f"{path.name}: {found}")
            tell(f"Left out {problems[-1]}")
            continue
        for span, channel in found:
            # Each side of a call is somebody else, unless we are told who.
            side = {"channel": str(channel)} if channels else {}
            speaker = cells.get("speaker", "") if not channels else f"{path.stem} {channel}"
            for (start, end), name in _by_speaker(span, spoken.get(path, [])):
                place = {"file": cells["file"], "start": f"{start:.3f}", "end": f"{end:.3f}"} | side
                rows.append(place | {"speaker": ""} | cells | {"speaker": name or speaker})
    if not rows:
        raise EmonbError(f"No utterance was found in any of the {len(paths)} recordings. {''.join(problems[:1])}")
    corpus = manifest.build("segments", [(None, row) for row in rows], Path.cwd(), "emotion")
    return replace(corpus, left_out=tuple(problems), any_sound=any_sound)


def _cut(path: Path, channels: bool, pause: float, any_sound: bool) -> list[tuple[Span, int | None]] | str:
    """Return a recording's utterances with their channels, in order, or why it has none."""
    try:
        sides: Sequence[int | None] = range(audio.channel_count(path)) if channels else [None]
        cuttings = (segmenting.Cutting(path, side, pause, any_sound) for side in sides)
        found = [((each.start / RATE, each.stop / RATE), cutting.channel) for cutting in cuttings for each in cutting]
    except audio.BadAudio as error:
        return str(error)
    return sorted(found) or audio.NO_SPEECH


def _turns(files: Sequence[str | Path], recordings: list[Path]) -> dict[Path, list[annotations.Interval]]:
    """Return who speaks when in each of the ``recordings``, in order."""
    found: dict[Path, list[annotations.Interval]] = {}
    for file in map(Path, files):
        read, before = annotations.read(file), sum(map(len, found.values()))
        for annotation in read:
            named = tiers.recordings_of(annotation.hints, recordings)
            for path in named or (recordings if len(recordings) == len(read) == len(files) == 1 else []):
                own = [
                    (float(c["start"]), float(c["end"]), c["speaker"])
                    for c in tiers.intervals(file, annotation, "emotion")
                ]
                found[path] = sorted([*found.get(path, []), *(turn for turn in own if turn[2])])
        if sum(map(len, found.values())) == before:
            raise EmonbError(
                f"{file} names no speaker of these recordings. Name it after one, and its tiers after speakers."
            )
    return found


def _by_speaker(span: Span, turns: list[annotations.Interval]) -> Iterator[tuple[Span, str]]:
    """Divide an utterance where its speaker changes. A turn that it barely touches, or one in another, is ignored."""
    start, end = span
    near: list[annotations.Interval] = []
    for a, b, name in turns:
        touches = min(b, end) - max(a, start) >= min(segmenting.SHORTEST, (end - start) / 2)
        if touches and not (near and b <= near[-1][1]):
            near.append((near.pop()[0], b, name) if near and near[-1][2] == name else (a, b, name))
    for (_, until, name), (since, _, _) in zip(near, near[1:]):
        if start < (cut := (until + since) / 2) < end:
            yield (start, cut), name
            start = cut
    yield (start, end), near[-1][2] if near else ""
