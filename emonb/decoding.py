"""From a file of any format to samples, on the time line that a player shows."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from emonb.core import Array, EmonbError

Pieces = Iterator[tuple[int, Array]]
"""Each is a sampling rate, and float32 ``(channels, samples)``."""

GAP = (0.1, 6 * 3600.0)
"""Seconds by which a timestamp may jump ahead, for the jump to be filled with silence. Less is jitter, and more is
damage."""
_RUN_UP = 1.0  # Seconds that a decoder gets to settle after a seek.


class BadAudio(EmonbError):
    """Audio that must not be given an emotion. The message is the cause and remedy, without the file's name."""


def unit_scale(x: Array) -> Array:
    """Return samples of any type as float32 from -1 to 1."""
    full = 1 if x.dtype.kind == "f" else 2 ** (8 * x.itemsize - 1)
    return (x.astype(np.float32) - (128 if x.dtype.kind == "u" else 0)) / full


def decode(path: Path, damage: set[str], skip: float = 0.0) -> Pieces:
    """Decode all the sound that a file's default track holds.

    Parameters
    ----------
    path : Path
    damage : set
        Gets a phrase for each kind of fault that was passed over.
    skip : float
        Seconds to seek to. That is fast, but exact only to a few milliseconds in some formats.

    Raises
    ------
    BadAudio
        If nothing can be read.
    """
    import av

    try:
        # An open file keeps FFmpeg from taking the name for a URL, and the empty whitelist keeps a
        # playlist from opening other files.
        with open(path, "rb") as stream:
            head = stream.peek(40)
            if not head or head.startswith(b"version https://git-lfs"):
                raise BadAudio("a Git LFS pointer; run `git lfs pull`" if head else "empty; copy it again")
            options = {"max_size": "16384", "protocol_whitelist": ""}
            if head[8:12] == b"WAVE" or head[:4] == b"fLaC":  # Their headers say it all, and probing is slow.
                options["probesize"] = "32"
            if _declared_size(head) > os.fstat(stream.fileno()).st_size + 8:
                damage.add("is shorter than its header declares")
            with av.open(stream, "r", options=options) as container:
                yield from _on_time(container, damage, skip)
    except BadAudio:
        raise
    except FileNotFoundError as error:
        raise BadAudio("missing; check the path") from error
    except Exception as error:  # FFmpeg's hundreds of formats fail in many ways, and none may stop a batch.
        cause = getattr(error, "strerror", None) or error
        raise BadAudio(f"unreadable ({cause}); export it again, as WAV for example") from error


def _declared_size(head: bytes) -> int:
    """Return the bytes that a WAV or AIFF file says it has. FFmpeg corrects this without telling."""
    size = {b"RIFF": int.from_bytes(head[4:8], "little"), b"FORM": int.from_bytes(head[4:8], "big")}.get(head[:4], 0)
    return size if size < 0x7FFF0000 else 0  # A recorder that streams writes the largest number.


def _on_time(container: Any, damage: set[str], skip: float) -> Pieces:
    import av

    tracks = container.streams.audio
    if not tracks:
        raise BadAudio("has no audio track; check the file")
    track = next((each for each in tracks if each.disposition & av.stream.Disposition.default), tracks[0])
    origin, now = (container.start_time or 0) / av.time_base + skip, 0.0
    if skip:
        container.seek(round(max(origin - _RUN_UP, 0) * av.time_base))
    for frame in _frames(container, track, damage):
        x = frame.to_ndarray()
        x = unit_scale(x if frame.format.is_planar else x.reshape(frame.samples, -1).T)
        ahead = 0.0 if frame.time is None else frame.time - origin - now
        if skip and not now and ahead < 0:
            x = x[:, round(-ahead * frame.rate) :]
        elif GAP[0] < ahead < GAP[1]:
            damage.add(f"has no sound from {now:.1f} to {now + ahead:.1f} s")
            for left in range(round(ahead * frame.rate), 0, -frame.rate):
                yield frame.rate, np.zeros((len(x), min(left, frame.rate)), np.float32)
            now += ahead
        if x.size:
            yield frame.rate, x
            now += x.shape[1] / frame.rate
    # An MP3's duration may be only an estimate.
    declared = (
        track.duration and container.format.name not in ("mp3", "aac") and float(track.duration * track.time_base)
    )
    if declared and now + skip < 0.9 * declared - GAP[0]:
        damage.add("is shorter than its header declares")


def _frames(container: Any, track: Any, damage: set[str]) -> Iterator[Any]:
    """Yield a track's frames, passing over packets that cannot be decoded. Raise only if none can."""
    import av

    found = False
    failure: Exception | None = None
    try:
        for packet in container.demux(track):
            try:
                frames = packet.decode()
            except av.FFmpegError as error:
                frames, failure = [], error
            found |= bool(frames)
            yield from frames
    except (av.FFmpegError, IndexError) as error:  # The second comes from a stream that begins midway.
        failure = error
    if failure and not found:
        raise failure
    if failure:
        damage.add("has parts that are not sound, which were skipped")
