"""Dividing a long recording into stretches that get a prediction each."""

from collections.abc import Iterator

from emonb import audio
from emonb.core import RATE, Array

LONG = 30
"""Seconds beyond which ``emonb predict`` gives an audio file a timeline."""


def is_long(source: audio.Source) -> bool:
    """Say whether a file lasts longer than ``LONG`` once its silent margins are set aside."""
    try:
        x = audio.read(source, 0, 4 * LONG)
        return len(x) > LONG * RATE and (len(x) == 4 * LONG * RATE or len(audio.prepare(x)) > LONG * RATE)
    except audio.BadAudio:
        return False


def stretches(source: audio.Source, any_sound: bool) -> Iterator[tuple[int, int, Array | None]]:
    """Yield the first sample, the one past the last and the signal of each utterance, and with None of each gap."""
    from emonb import segmenting

    done, cutting = 0, segmenting.Cutting(source, any_sound=any_sound)
    for each in cutting:
        if each.start > done:
            yield done, each.start, None
        yield each.start, each.stop, each.samples
        done = each.stop
    if cutting.samples > done:
        yield done, cutting.samples, None
