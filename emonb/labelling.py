"""One person's labelling of a manifest: which clip comes next, where answers go, and how well it is going."""

import contextlib
import json
import os
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from emonb import corpora, questions, streaming, systems
from emonb.core import Array
from emonb.corpora import answers, matching
from emonb.corpora.cells import columns_of, target_of, tidy
from emonb.model import Model
from emonb.model.training import pool_learner

BATCH = 10
"""Answers between one retraining and the next."""
CHECK = 5
"""Every so many clips, one is drawn at random, to measure accuracy on."""
HOLD = 600
"""Seconds for which a clip that is on one person's screen is offered to nobody else, unless it is the last."""
_RECENT_CHECKS, _LOOK_BACK = 50, 30

Said = list[answers.Answer]
"""One rater's answer about a clip: a line for its class, or one for each rating scale."""


class Labelling:
    """Offers clips one at a time, and retrains in the background. It sees the answers of other sittings as they come.

    Parameters
    ----------
    path : path
        The manifest. It is only read; answers go to a file beside it.
    classes : sequence of str
        Classes to offer, besides those that the manifest and earlier answers already use.
    rater : str
        Who is answering. Different raters' answers about one clip are votes.
    review : bool
        First offer the clips that others have labelled and this rater has not.
    target : str
        The column that the answers are labels for.
    ratings : sequence of str
        In place of classes, the scales to rate each clip on.
    scale : pair of numbers, optional
        The lowest and the highest rating. By default, those so far.
    system : str
        The system that chooses the clips.
    any_sound : bool
        Offer clips without speech too.
    start : str or path, optional
        A model to take a head start from, such as ``ready``. Its guesses are never shown.
    """

    def __init__(
        self,
        path: str | Path,
        classes: Sequence[str] = (),
        *,
        rater: str = "",
        review: bool = False,
        target: str = "emotion",
        ratings: str | Sequence[str] = (),
        scale: Sequence[float] | None = None,
        system: str = "acoustic",
        any_sound: bool = False,
        start: str | Path | None = None,
    ) -> None:
        self.path, self.rater, self.review = Path(path).absolute(), tidy(rater), review
        self.target = target_of(target, ratings)
        self.question = questions.pose(self.path, self.target, classes, scale)
        listed = corpora.read(self.path, self.target, answered=True)
        chooser = systems.make(system, start=Model.load(start, system=system)) if start else systems.make(system)
        chooser = chooser.for_corpus(listed)
        self.corpus, views = streaming.extract(
            corpora.load(listed, any_sound=any_sound), chooser.sets, copies=chooser.copied_sets()
        )
        self._matcher = matching.Matcher(self.path, listed.clips)
        rows = {clip.key: row for row, clip in enumerate(self.corpus.clips)}
        self._rows = [rows.get(clip.key) for clip in listed.clips]  # Of the usable clips.
        self._learner = pool_learner(self.corpus, views, chooser)
        self._random, self._name = np.random.default_rng(), os.urandom(8).hex()
        self._given: list[tuple[int, Said]] = []  # In this sitting.
        self._guesses: list[tuple[int, Array]] = []
        self._worker: threading.Thread | None = None
        self._queue = list[int]()
        self._list(self.corpus.clips)
        self.problem = ""
        """Why the last retraining failed, if it did."""
        self._look()
        self.retrain()
        self._advance()

    @property
    def classes(self) -> list[str]:
        """The classes on offer; none for ratings."""
        return getattr(self.question, "classes", [])

    def _look(self) -> None:
        """Read what every sitting has answered so far. A clip is done only if it is on every scale."""
        targets, mine = columns_of(self.target), dict[int, Said]()
        others = self._in_manifest.copy()
        for column, target in enumerate(targets):
            for (place, rater), answer in self._matcher.standing(target).items():
                if (row := self._rows[place]) is not None and rater == self.rater:
                    mine.setdefault(row, []).append(answer)
                elif row is not None:
                    others[row, column] |= bool(answer.labels)
        self._mine = {row: said for row, said in mine.items() if len(said) == len(targets)}
        self._by_others = np.asarray(others.all(axis=1))
        self._by_me = np.isin(np.arange(len(others)), [row for row, said in self._mine.items() if _is_label(said)])

    def _list(self, clips: list[corpora.Clip]) -> None:
        """Keep the usable clips as the manifest has them, without any answers."""
        in_manifest = [[bool(votes) for votes in self._own_votes(clip)] for clip in clips]
        self._listed, self._in_manifest = clips, np.array(in_manifest)

    def _own_votes(self, clip: corpora.Clip) -> list[Any]:
        return [matching.own_votes(clip, scale) for scale in self.corpus.scales or [None]]

    def retrain(self) -> None:
        """Read the manifest and every rater's answers from the disk, retrain, and line up the next clips."""
        self._fresh = 0
        try:
            listed = corpora.read(self.path, self.target, answered=True)
            now = matching.merge(listed, self.path)
            rows = {clip.key: row for row, clip in enumerate(now.clips)}
            places = [rows.get(clip.key, -1) for clip in self.corpus.clips]  # A clip may have left the manifest.
            self._list([listed.clips[i] if i >= 0 else clip for i, clip in zip(places, self.corpus.clips)])
            self._learner.system.name_classes(now.scales or now.classes)
            blank = np.nan if now.scales else 0.0
            self._learner.restart(np.pad(now.truth, ((0, 1), (0, 0)), constant_values=blank)[places])
            if self._learner.trained:
                self._guesses.append((int(now.labelled.sum()), self.question.guesses(self._learner, now)))
            self._queue, self.problem = self._learner.ask(2 * BATCH, list(self._mine)).tolist(), ""
        except Exception as error:  # Nobody else would see it, and labelling can go on without.
            self.problem = f"Retraining failed, so clips are chosen less well. Answers are still saved. {error}"

    def _advance(self) -> None:
        """Choose the next clip, and let the other sittings know."""
        path = self.path.with_name(f".{self.path.name}.offers.json")
        with contextlib.ExitStack() as stack:
            offers = {}
            with contextlib.suppress(OSError, ValueError):  # At worst, two people get the same clip.
                stack.enter_context(FileLock(path.with_suffix(".lock"), timeout=2))
                offers = {
                    who: held for who, held in json.loads(path.read_text()).items() if held[0] > time.time() - HOLD
                }
            self.row, self._guess = self._choose({tuple(key) for who, (_, key) in offers.items() if who != self._name})
            offers[self._name] = time.time(), () if self.row is None else self.corpus.clips[self.row].key
            with contextlib.suppress(OSError):
                path.write_text(json.dumps(offers))

    def _choose(self, held: set[tuple]) -> tuple[int | None, Sequence[str | None]]:
        """Return the next row, if possible none whose key is ``held``, and what each ``Answer.guess`` will be."""
        none = [None] * len(columns_of(self.target))

        def free(rows: Sequence[int]) -> list[int]:
            return [row for row in rows if self.corpus.clips[row].key not in held][:1]

        skipped = np.isin(np.arange(len(self.corpus)), list(self._mine)) & ~self._by_me
        unseen = ~self._by_me & ~skipped
        reviews = self._random.permutation(np.flatnonzero(unseen & self._by_others & self.review))[:100].tolist()
        blanks = self._random.permutation(np.flatnonzero(unseen & ~self._by_others))[:100].tolist()
        queued = [row for row in self._queue if unseen[row] and not self._by_others[row]]
        if reviews:
            return (free(reviews) or reviews)[0], none
        if (len(self._mine) + 1) % CHECK and free(queued):
            return free(queued)[0], none
        if blanks:
            row = (free(blanks) or blanks)[0]
            return row, self._guesses[-1][1][row].tolist() if self._guesses else none
        # Skipped clips come back at the end, once in each sitting.
        twice = {row for row, said in self._given if said[0].guess == ""}
        again = [row for row in np.flatnonzero(skipped & (~self._by_others | self.review)).tolist() if row not in twice]
        return (again[0], [""] * len(none)) if again else (None, none)

    def answer(self, labels: Sequence[Any]) -> None:
        """Save an answer about the current clip, then move on.

        The ``labels`` are a class, two that share the vote, or a number for each scale. None at all is a skip.
        """
        if self.row is None:
            return
        lines = [{"labels": own, "guess": guess} for own, guess in zip(self.question.labels(labels), self._guess)]
        self._given.append((self.row, self._save(self.row, lines)))
        self._advance()
        self._fresh += 1
        if self._fresh >= BATCH and not (self._worker and self._worker.is_alive()):
            self._worker = threading.Thread(target=self.retrain, daemon=True)
            self._worker.start()

    def undo(self) -> bool:
        """Withdraw the latest answer of this sitting, and offer its clip again. Return whether there was one."""
        if not self._given:
            return False
        row, said = self._given[-1]
        self._save(row, [{"labels": None, "undoes": answer.time} for answer in said])
        self._given.pop()
        self.row, self._guess = row, [answer.guess for answer in said]
        return True

    def _save(self, row: int, lines: list[dict[str, Any]]) -> Said:
        """Write an answer for each target, given the fields in which their ``lines`` differ."""
        clip, latest = self._listed[row], max((each.time for said in self._mine.values() for each in said), default=0.0)
        now = max(time.time(), latest + 0.001)  # Another machine's clock may be ahead.
        common: dict[str, Any] = {
            "rater": self.rater,
            "channel": clip.channel,
            "audio": self._matcher.signature(clip.path),
            "time": now,
        }
        said = [
            answers.Answer(clip.file, clip.start, clip.end, target, was=matching.own_label(votes), **common, **line)
            for target, votes, line in zip(columns_of(self.target), self._own_votes(clip), lines)
        ]
        answers.append(self.path, *said)
        self._look()
        return said

    def progress(self) -> tuple[int, int]:
        """Return how many clips have a label, and how many there are."""
        return int((self._by_me | self._by_others).sum()), len(self.corpus)

    def stage(self) -> str:
        """Say who is answering, and how far a review or the return of skipped clips has come."""
        parts = [f"Rater: {self.rater}."] if self.rater else []
        if self.review:
            done, total = int((self._by_me & self._by_others).sum()), int(self._by_others.sum())
            reviewing = self.row is not None and self._by_others[self.row]
            parts.append(f"{'Review' if reviewing else 'The review is over'}: {done} of {total} clips done.")
            parts += ["These clips are new."] * (self.row is not None and not reviewing)
        if self.row is not None and self._guess[0] == "":
            parts.append("You skipped this clip before.")
        return " ".join(parts)

    def accuracy(self) -> str:
        """Describe the accuracy on the latest random clips, each guessed before its answer was known.

        Chosen clips are the hard ones, so accuracy on those would be too low, and on training clips too high.
        """
        checks = [said for said in self._mine.values() if _is_label(said) and all(each.guess for each in said)]
        checks = checks[-_RECENT_CHECKS:]
        if len(checks) < 5:
            return f"Accuracy: not known yet. Every {CHECK}th clip is drawn at random to measure it."
        return (
            f"Accuracy: {self.question.accuracy(checks)} on the last {len(checks)} random clips. Each was guessed "
            "before you answered, so the figure lags behind the model."
        )

    def outlook(self) -> str:
        """Say whether more labels still help, by how many predictions the latest ones changed."""
        earlier = [each for each in self._guesses if each[0] <= self._guesses[-1][0] - _LOOK_BACK]
        if not earlier:
            return "Do more labels help? Too early to say."
        (then, old), (now, new) = earlier[-1], self._guesses[-1]
        changed = self.question.changed(old, new)
        verdict = "They are still changing the model" if changed > 0.05 else "Little"
        return f"Do more labels help? {verdict}: the last {now - then} changed {changed:.0%} of its predictions."


def _is_label(said: Said) -> bool:
    return all(answer.labels for answer in said)
