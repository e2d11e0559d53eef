"""A trained model, and its predictions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from emonb import audio, corpora, extraction, features, streaming
from emonb._runtime import parallel
from emonb.core import RATE, Array, EmonbError, Tabular, tell, tell_once
from emonb.corpora import Clip
from emonb.corpora.corpus import class_columns, places, rating_columns
from emonb.measuring import AT_ONCE, Excerpt, Hearing, Outcome, measure, recording_peak
from emonb.model import storage, timeline
from emonb.model.fitted import Fitted
from emonb.model.provenance import Recordings, TrainedSet
from emonb.systems.parts import adapt_groups, describe_adaptation

if TYPE_CHECKING:
    import pandas

    from emonb.systems import System

SHIPPED = Path(__file__).with_name("shipped-models")
"""The folder of the models that come with emonb."""
_STRETCHES_AT_ONCE = 64  # Of a timeline: enough to keep the cores busy, and few enough to hold.


class Estimate(NamedTuple):
    """A predicted rating's ``value``, and the interval ``low`` to ``high`` that should hold nine true ones in ten."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Prediction:
    """A clip's ``memberships`` by class or its ``ratings`` by scale, or the ``problem`` that kept it from any."""

    clip: Clip
    memberships: dict[str, float]
    problem: str = ""
    ratings: dict[str, Estimate] = field(default_factory=dict)

    @property
    def answered(self) -> bool:
        """Whether it has memberships or ratings. A pause in a timeline has neither."""
        return bool(self.memberships or self.ratings)

    @property
    def emotion(self) -> str:
        """The class with the highest membership; empty if there is none."""
        return max(self.memberships, key=self.memberships.__getitem__, default="")


class Predictions(list[Prediction], Tabular):
    """A list of predictions, each with a ``clip``, its ``emotion`` and ``memberships``, ``ratings`` or ``problem``."""

    def to_frame(self) -> pandas.DataFrame:
        """Return a row for each clip: its place, ``emotion`` and memberships or its ratings, and any ``problem``."""
        import pandas

        table = places([each.clip for each in self])
        if scales := next((list(each.ratings) for each in self if each.ratings), []):
            rows = [np.ravel([each.ratings.get(scale, [np.nan] * 3) for scale in scales]) for each in self]
            table |= zip(rating_columns(scales), np.transpose(rows))
        else:
            table["emotion"] = [each.emotion or None for each in self]
            classes = next((list(each.memberships) for each in self if each.memberships), [])
            for name, column in zip(classes, class_columns(classes, [*table, "problem"])):
                table[column] = [each.memberships.get(name, np.nan) for each in self]
        return pandas.DataFrame(table | {"problem": [each.problem for each in self]})


@dataclass(frozen=True)
class Model:
    """A fitted system, the names of its classes or scales, and what it was trained on. :func:`train` makes one."""

    fitted: Fitted
    classes: list[str]
    sets: list[TrainedSet] = field(repr=False)
    recordings: Recordings = field(repr=False)
    hearing: Hearing = field(default=Hearing(), repr=False)

    @cached_property
    def system(self) -> System:
        """The model as a fitted scikit-learn estimator."""
        return self.fitted.as_system([each.name for each in self.sets], self.classes)

    @property
    def rates(self) -> bool:
        """Whether it gives ratings, and not memberships. Then ``classes`` names the scales."""
        return hasattr(self.fitted.head, "ratings")

    def __sklearn_clone__(self) -> Model:
        return self  # As a system's head start, it stays fitted, and nothing changes it.

    def save(self, path: str | Path) -> None:
        """Write the model to a file.

        Parameters
        ----------
        path : path
            An earlier file there is replaced only once the new one is whole.
        """
        storage.save(Path(path), self.fitted, self.classes, self.sets, self.recordings, self.hearing)

    @classmethod
    def load(cls, path: str | Path, *, system: str = "acoustic") -> Model:
        """Read a model file.

        Parameters
        ----------
        path : path
            Written by this version of emonb or an earlier one. Or the name of one that comes with it, ``ready`` or
            ``ready-pretrained``, unless there is a file of that name.
        system : str
            If this is ``pretrained``, then ``ready`` means ``ready-pretrained``.

        Returns
        -------
        Model
        """
        shipped = {each.stem: each for each in SHIPPED.glob("*.emonb")}
        shipped["ready"] = shipped["ready-pretrained" if system == "pretrained" else "ready"]
        return cls(*storage.load(Path(path) if Path(path).is_file() else shipped.get(str(path), Path(path))))

    def for_any_sound(self) -> Model:
        """Return the same model, answering for clips without speech too."""
        return replace(self, hearing=replace(self.hearing, any_sound=True))

    def predict(
        self, source: Any, *, rate: float | None = None, adapt: bool = False, median: int = 1, jobs: int | None = None
    ) -> Predictions:
        """Predict the emotion, or the ratings, of some clips. They do not affect each other, unless you ask.

        Parameters
        ----------
        source
            An audio file, or anything that :func:`~emonb.corpora.load` takes: a list of audio files, a manifest, a
            DataFrame, or NumPy signals.
        rate : float, optional
            Samples per second of the signals.
        adapt : bool
            Remove each new speaker's offset, as far as their clips show several classes. Clips without a speaker are
            grouped by directory. The groups that were adapted are named on stderr.
        median : int
            Smooth over this many segments of a recording.
        jobs : int, optional
            Cores to use.

        Returns
        -------
        Predictions
            One for each clip, in order.
        """
        one_file = isinstance(source, (str, Path)) and not corpora.is_corpus(source)
        corpus = corpora.load([source] if one_file else source, rate=rate)
        if adapt and not self.fitted.head.can_adapt:
            raise EmonbError("Adapting needs `ready`, or an `acoustic` or `pretrained` model that knew its speakers.")
        hearing = (self.for_any_sound() if corpus.any_sound else self).hearing
        clips, speakers, sets = corpus.clips, corpus.speakers, self.set_names()
        if any(speakers):
            speakers = np.where(self.recordings.same_corpus(clips), speakers, "")
        adapt = adapt or bool(self.fitted.parameters.get("adapt"))
        groups = np.array([clip.speaker or str(clip.path.parent) for clip in clips]) if adapt else None
        extractor, out, strengths = extraction.Extractor(jobs), dict[int, Prediction](), dict[str, float]()
        for rows in _batches(len(clips), groups):
            own = [clips[row] for row in rows]
            found = extractor.outcomes(own, sets, hearing)
            predictions, batch_strengths = self._decide(own, found, speakers[rows], adapt=adapt)
            out |= zip(rows, predictions)
            strengths |= batch_strengths
        if strengths:
            tell(describe_adaptation(strengths))
        return self._smoothed(Predictions(out[row] for row in range(len(clips))), median)

    def timeline(self, file: Any, *, rate: float | None = None, jobs: int | None = None) -> Iterator[Prediction]:
        """Follow the emotion through a recording of any length, in memory that does not grow with it.

        Parameters
        ----------
        file : path or ndarray
        rate : float, optional
            Samples per second of an array.
        jobs : int, optional
            Cores to use.

        Yields
        ------
        Prediction
            For each utterance, as ``emonb segment`` cuts them, and an empty one for each
            stretch between. If there is none, or the file cannot be read, the last prediction is for the whole file
            and names the ``problem``.
        """
        sets, whole = [features.lookup(name) for name in self.set_names()], corpora.load([file], rate=rate).clips[0]
        stretches, peak = timeline.stretches(whole.source, self.hearing.any_sound), recording_peak(whole.source)
        problem = audio.NO_SPEECH

        def listen(signals: list[Array]) -> list[Outcome]:
            return measure(sets, [(Excerpt(x[None], recording_peak=peak), 0) for x in signals], self.hearing)

        try:
            while batch := list(islice(stretches, _STRETCHES_AT_ONCE)):
                spoken = [x for _, _, x in batch if x is not None]
                tasks = [spoken[first : first + AT_ONCE] for first in range(0, len(spoken), AT_ONCE)]
                heard = iter([outcome for done in parallel.run(listen, tasks, jobs=jobs) for outcome in done])
                found = ["a pause" if x is None else next(heard) for _, _, x in batch]
                clips = [replace(whole, start=start / RATE, end=stop / RATE) for start, stop, _ in batch]
                adapt = bool(self.fitted.parameters.get("adapt"))
                predictions, _ = self._decide(clips, found, np.full(len(clips), ""), adapt=adapt)
                for each in predictions:
                    problem = "" if each.answered else problem
                    yield replace(each, problem="")
        except audio.BadAudio as error:
            problem = str(error)
        if problem:
            yield Prediction(whole, {}, problem)

    def follow(self, files: Sequence[str | Path], *, jobs: int | None = None) -> Iterator[Prediction]:
        """Predict audio files of any length.

        Parameters
        ----------
        files : sequence of paths
        jobs : int, optional
            Cores to use.

        Yields
        ------
        Prediction
            One for each short file, and a :meth:`timeline` for each over 30 s, in order.
        """
        long = [timeline.is_long(Path(file)) for file in files]
        short = iter(self.predict([file for file, cut in zip(files, long) if not cut], jobs=jobs))
        for file, cut in zip(files, long):
            yield from self.timeline(file, jobs=jobs) if cut else [next(short)]

    def set_names(self) -> list[str]:
        """Return the names of its feature sets. Raises if today's versions cannot stand in for them."""
        for each in self.sets:
            each.check_version()
        if any(each.is_outdated for each in self.sets):
            tell_once("Some features have been corrected since this model was trained. Train it again for the gain.")
        return [each.name for each in self.sets]

    def _decide(
        self, clips: list[Clip], found: list[Outcome], speakers: Array, *, adapt: bool
    ) -> tuple[list[Prediction], dict[str, float]]:
        """Turn outcomes into predictions, believing the names ``speakers``. Also return each group's adaptation."""
        out = [Prediction(clip, {}, why if isinstance(why, str) else "") for clip, why in zip(clips, found)]
        good = [row for row, each in enumerate(out) if not each.problem]
        strengths: dict[str, float] = {}
        if not good:
            return out, strengths
        views = extraction.as_views([each.name for each in self.sets], found, speakers[good])
        for each in self.sets:
            each.check_width(views)
        represented, head = self.fitted.representation.transform(views), self.fitted.head
        outputs = head.ratings(represented) if self.rates else head.memberships(represented)
        if adapt:
            named_speakers = np.array([clips[row].speaker for row in good])
            directories = np.array([str(clips[row].path.parent) for row in good])
            outputs, strengths = adapt_groups(head, represented, outputs, named_speakers, directories)
        for row, values in zip(good, outputs):
            out[row] = self._prediction(clips[row], values)
        return out, strengths

    def _prediction(self, clip: Clip, values: Array) -> Prediction:
        if self.rates:
            return Prediction(clip, {}, ratings=dict(zip(self.classes, map(Estimate._make, values.tolist()))))
        return Prediction(clip, dict(zip(self.classes, values.tolist())))

    def _smoothed(self, predictions: Predictions, median: int) -> Predictions:
        if median == 1 or not (good := [row for row, each in enumerate(predictions) if each.answered]):
            return predictions
        from emonb.evaluation.results import smooth

        clips = [predictions[row].clip for row in good]
        values = np.array([list((predictions[row].memberships or predictions[row].ratings).values()) for row in good])
        for row, clip, own in zip(good, clips, smooth(clips, values, median)):
            predictions[row] = self._prediction(clip, own)
        return predictions


def _batches(count: int, groups: Array | None) -> list[Array]:
    """Divide so many rows into batches that memory holds, without parting any of the ``groups``."""
    order = np.arange(count) if groups is None else np.argsort(groups, kind="stable")
    # Each row goes into the batch of its group's first.
    first = order if groups is None else np.searchsorted(groups[order], groups[order])
    return np.split(order, np.flatnonzero(np.diff(first // streaming.BATCH)) + 1) if count else []
