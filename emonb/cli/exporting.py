"""Results as the files and text that users take away."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from emonb import audio
from emonb._runtime import files, outputs
from emonb.core import EmonbError, tell
from emonb.corpora import Clip, annotations, ratings, tiers
from emonb.corpora.cells import Target, columns_of
from emonb.corpora.corpus import class_columns, rating_columns

_PLACE = ["file", "start", "end"]


def write_rows(out: Path | None, rows: list[dict[str, str]]) -> None:
    """Write ``rows``, which need not all have the same columns, as CSV: to the file ``out``, or else to stdout."""
    header = list(dict.fromkeys(name for row in rows for name in row))
    cells = ([row.get(name, "") for name in header] for row in rows)
    files.save_csv(out, header, cells) if out else files.write_csv(sys.stdout, header, cells)


def write_predictions(stream: IO[str], model: Any, predictions: Iterable[Any], sided: bool = False) -> int:
    """Write a ``model``'s predictions as CSV, as they come; name and count those with a problem."""
    place, failures, rated = [*_PLACE, *["channel"] * sided], [], model.rates
    header = rating_columns(model.classes) if rated else ["emotion", *class_columns(model.classes, [*place, "emotion"])]

    def rows() -> Iterator[list[Any]]:
        for each in predictions:
            if each.problem:
                failures.append(each)
                tell(f"No {'rating' if rated else 'emotion'} for {each.clip}: {each.problem}")
                continue
            numbers = [*each.memberships.values(), *(value for own in each.ratings.values() for value in own)]
            cells = [*[each.emotion] * (not rated), *(round(value, 6) for value in numbers)]
            yield [*(getattr(each.clip, name) for name in place), *cells, *[""] * (len(header) - len(cells))]

    files.write_csv(stream, [*place, *header], rows())
    return len(failures)


def annotate_predictions(out: Path, model: Any, predictions: Sequence[Any]) -> None:
    """Write a ``model``'s ``predictions`` by :func:`write_annotations`: their emotions, or their ratings' values."""
    if not model.rates:
        return write_annotations(out, [(each.clip, [each.emotion]) for each in predictions], "emotion")
    values = ([each.ratings.get(scale, [np.nan])[0] for scale in model.classes] for each in predictions)
    texts = ([ratings.spell(round(value, 3)) for value in row] for row in values)
    write_annotations(out, [(each.clip, row) for each, row in zip(predictions, texts)], tuple(model.classes))


def annotation_files(out: Path, clips: Sequence[Clip]) -> dict[Path, Path]:
    """Return where each recording's annotation goes: to ``out``, with its name in front if there are several."""
    recordings = list(dict.fromkeys(clip.path for clip in clips))
    paths = {each: out.with_name(f"{each.stem}.{out.name}") if len(recordings) > 1 else out for each in recordings}
    if len({str(path).lower() for path in paths.values()}) < len(paths):
        raise EmonbError("Two recordings have one name, so their annotations would too. Rename one, or write CSV.")
    for path in paths.values():
        outputs.require_free(path)
    return paths


def write_annotations(out: Path, labelled: Sequence[tuple[Clip, Sequence[str]]], target: Target) -> None:
    """Write clips, and a text for each column of the ``target``, for Praat, ELAN or Audacity: a file a recording."""
    by_recording = defaultdict(list)
    for clip, label in labelled:
        by_recording[clip.path].append((clip, label))
    for recording, path in annotation_files(out, [clip for clip, _ in labelled]).items():
        own = by_recording[recording]
        try:
            seconds = sum(block.shape[1] / rate for rate, block in audio.decode(recording))
        except audio.BadAudio as error:
            tell(f"No annotation for {recording.name}: {error}")
            continue
        seconds = max(round(seconds, 6), *(clip.end or (clip.start or 0) + 0.001 for clip, _ in own))
        rated, found = not isinstance(target, str), dict[str, list[annotations.Interval]]()
        for column, name in enumerate(columns_of(target)):
            found |= tiers.of_clips([(clip, texts[column]) for clip, texts in own], seconds, name, rated)
        annotations.write(path, found, recording, seconds, "" if rated else name)
        outputs.remember(path)
        tell(f"Wrote {path}.")
