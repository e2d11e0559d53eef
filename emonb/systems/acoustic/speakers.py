"""Speaker centring: taking away each speaker's mean vector, as far as the labels show that to be safe."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from emonb import core
from emonb._runtime.archive import Stored, Tree
from emonb.core import Array, Views, softmax
from emonb.systems.acoustic import ridge
from emonb.systems.acoustic.channels import ChannelFilter
from emonb.systems.acoustic.embedding import Embedding
from emonb.systems.acoustic.start import Start
from emonb.systems.parts import FEWEST_CLIPS, Representation, voice_of

MOST_SPEAKERS = 1000
"""Those with the most clips get a voice. Every clip holds its inner product with each."""
BROAD, NARROW = 50.0, 1.0
"""Dirichlet concentrations of a speaker's mix of classes: close to the corpus's mix, or kept to one or two."""
NARROW_SPEAKERS = {0.001: 0.45, 0.25: 0.05, 0.5: 0.05, 0.75: 0.05, 0.999: 0.4}
"""The share of narrow speakers that a corpus may have, and how likely each is beforehand. Most corpora are all of one
kind, since actors read every emotion and a patient or a caller has one."""
CERTAINTY = (0.8, 0.97)
"""The probabilities at which centring starts and is complete. Centring wrongly costs several times what centring
rightly gains, so it needs near certainty."""


@dataclass(frozen=True)
class Points:
    """Utterances as vectors, with what is needed to centre them."""

    x: Array
    """``(n, dims)``"""
    speakers: Array
    """``(n,)``: the speakers' names."""
    voice: Array
    """``(n,)``: the number of the speaker's voice; -1 for a stranger."""
    familiar: Array
    """``(n,)``: whether the speaker is accounted for, by a voice or by adapting."""
    squares: Array
    """``(n,)``: squared lengths."""
    towards: Array
    """``(n, voices + 1)``: inner products with the voices."""
    outline: Array
    """``(n, directions)``: inner products with the channel filter's directions."""
    hints: Array
    """``(n, emotions)``: a head start's scores. Without one there are no columns."""

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: Array | slice) -> Points:
        return Points(*(values[rows] for values in vars(self).values()))


@dataclass(frozen=True)
class Deferred:
    """Stands in for more points than memory holds. Indexing makes those rows of the ``views`` in a ``space``."""

    space: SpeakerSpace
    views: Views
    voice: Array

    @property
    def familiar(self) -> Array:
        """As in :class:`Points`."""
        return self.voice >= 0

    def __len__(self) -> int:
        return len(self.voice)

    def __getitem__(self, rows: Array | slice) -> Points:
        return self.space.transform(self.views[rows], rounded=True)


@dataclass(frozen=True)
class SpeakerSpace(Representation):
    """An embedding with its channel filter, and where the training speakers lie in it."""

    embedding: Embedding
    channels: ChannelFilter
    names: Array
    """``(voices,)``"""
    voices: Array
    """``(voices + 1, dims)``: each speaker's mean. The last is all zeros, so that voice -1 changes nothing."""
    start: Start | None

    @classmethod
    def fit(
        cls, views: Views, labels: Array, start: Start | None, *, centre: bool, robust: bool
    ) -> tuple[SpeakerSpace, Points | Deferred]:
        """Return the space of ``views``, and those utterances in it. Of the ``labels``, only their number counts."""
        everything, views = views, _sample(views)
        embedding, x = Embedding.fit(views)
        if robust and views.copies:
            moves, per_class = embedding.moves(views.copies, x), labels.sum() / max(labels.shape[1], 1)
            channels = ChannelFilter.fit(x, views.copies.of, moves, per_class)
            x = channels.apply(x)
        else:
            channels = ChannelFilter(x[:0], x[:0])
        np.multiply(embedding.in_steps(x), embedding.steps, out=x)
        names, counts = np.unique(views.speakers[views.speakers != ""], return_counts=True)
        commonest = np.argsort(-counts, kind="stable")[:MOST_SPEAKERS]
        names = np.sort(names[commonest[counts[commonest] >= FEWEST_CLIPS]])
        if not centre or len(names) < 2:
            names = names[:0]
        voices = [voice_of(x[views.speakers == name]) for name in names]
        space = cls(embedding, channels, names, np.array([*voices, np.zeros_like(x[0])]), start)
        if views is not everything:
            return space, Deferred(space, everything, space.voice_numbers(everything.speakers))
        return space, space.points(x, views.speakers, start.hints(views) if start else None)

    def transform(self, views: Views, *, rounded: bool = False) -> Points:
        """Return the utterances of ``views`` as points. Those that a model may have to store are ``rounded``."""
        x = self.channels.apply(self.embedding.transform(views))
        x = self.embedding.in_steps(x) * self.embedding.steps if rounded else x
        return self.points(x, views.speakers, self.start.hints(views) if self.start else None)

    def voice_numbers(self, speakers: Array) -> Array:
        """Return the number ``(n,)`` of each of the ``speakers``' voices; -1 for a stranger."""
        number = {name: i for i, name in enumerate(self.names)}
        return np.array([number.get(name, -1) for name in speakers], dtype=int)

    def points(self, x: Array, speakers: Array, hints: Array | None = None) -> Points:
        """Return embedded vectors ``x`` ``(n, dims)`` of the named ``speakers``, with any ``hints``, as points."""
        voice, squares = self.voice_numbers(speakers), np.einsum("ij,ij->i", x, x)
        towards, outline = x @ self.voices.T, x @ self.channels.directions.T
        return Points(x, speakers, voice, voice >= 0, squares, towards, outline, x[:, :0] if hints is None else hints)

    def stored_points(self, points: Points) -> Tree:
        """Return a head's ``support`` vectors, in steps unless that would change them, and their ``voice`` numbers."""
        counts = self.embedding.in_steps(points.x)
        return {
            "support": counts if (counts * self.embedding.steps == points.x).all() else points.x,
            "voice": points.voice,
        }

    def read_points(self, stored: Stored) -> Points:
        """Rebuild the points that :meth:`stored_points` gave."""
        x = stored.array("support", (None, self.embedding.width), "fi")
        x = x * self.embedding.steps if x.dtype.kind == "i" else x
        return self.points(x, np.append(self.names, "")[stored.indices("voice", len(x), range(-1, len(self.names)))])

    def vectors(self, clips: Points, name: str | None = None) -> Array:
        """Return vectors ``(n, dims)`` less their speakers' means, so that neighbours share more than a voice."""
        return self.embedding.vectors(clips.x - self.voices[clips.voice], name)

    def centred_distances(self, a: Points, b: Points, inner: Array, trust: Array) -> Array:
        """Measure squared distances as if each point had been moved by its speaker's voice.

        The trust changes with every new label. Working on the inner products saves computing them again.

        Parameters
        ----------
        a, b : Points
        inner : ndarray of shape (a, b)
            Their inner products as they are.
        trust : ndarray of shape (voices + 1,)
            How much of each voice to take away.

        Returns
        -------
        ndarray of shape (a, b)
        """
        # With u and v the moves of a and b: (a - u)·(b - v) = a·b - a·v - u·b + u·v.
        moves = self.voices @ self.voices.T * np.outer(trust, trust)
        a_moves, b_moves = a.towards * trust, b.towards * trust
        inner = inner - (a_moves - moves[a.voice])[:, b.voice] - b_moves.T[a.voice]

        def squares(points: Points, with_moves: Array) -> Array:
            own = with_moves[np.arange(len(points)), points.voice]
            return points.squares - 2 * own + moves[points.voice, points.voice]

        return ridge.squared_distances(inner, squares(a, a_moves), squares(b, b_moves))

    def arrays(self) -> Tree:
        """Return the embedding's ``sets``, the filter's ``channels``, the ``speakers``, ``voices`` and ``start``."""
        tree = {"sets": self.embedding.arrays(), "channels": self.channels.arrays()}
        tree |= {"start": self.start.arrays()} if self.start else {}
        return tree | {"speakers": self.names, "voices": self.voices[:-1]}

    @classmethod
    def read(cls, stored: Stored, widths: Mapping[str, int]) -> SpeakerSpace:
        """Rebuild a space from its ``stored`` arrays, for feature sets of these ``widths``."""
        embedding, names = Embedding.read(stored["sets"], widths), stored.array("speakers", (None,), "U")
        voices = np.pad(stored.numbers("voices", len(names), embedding.width), ((0, 1), (0, 0)))
        start = Start.read(stored["start"], widths) if "start" in stored else None
        return cls(embedding, ChannelFilter.read(stored["channels"], embedding.width), names, voices, start)


def _sample(views: Views) -> Views:
    """Return the ``views``, or as many of them as memory holds, among which are all that have copies."""
    if len(views) <= core.MOST_HELD:
        return views
    copied = np.isin(np.arange(len(views)), views.copies.of if views.copies else [])
    return views[core.draw_rows(copied, core.MOST_HELD)]


def speaks_broadly(counts: Array) -> Array:
    """Judge whether each speaker's mean is a voice, and not an emotion.

    A speaker either shows the corpus's mix of classes, or keeps to one or two. Most corpora are all of one kind or
    all of the other, so speakers lend each other evidence.

    Parameters
    ----------
    counts : ndarray of shape (speakers, k)
        Each speaker's labels so far.

    Returns
    -------
    ndarray of shape (speakers,)
        The probability of showing the corpus's mix.

    Examples
    --------
    >>> speaks_broadly(np.eye(3) * 5).round(1).tolist(), speaks_broadly(np.ones((3, 3)) * 5).round(1).tolist()
    ([0.0, 0.0, 0.0], [1.0, 1.0, 1.0])
    """
    if (counts > 0.5).sum(axis=1).max(initial=0) < min(3, counts.shape[1]):
        return np.zeros(len(counts))  # No speaker has yet shown that they can go beyond two classes.

    def evidence(concentration: float) -> Array:  # The Dirichlet-multinomial log likelihood.
        expected = concentration * ridge.shares(counts)
        within = (gammaln(counts + expected) - gammaln(expected)).sum(axis=1)
        return within + gammaln(concentration) - gammaln(concentration + counts.sum(axis=1))

    # Rows are kinds of corpus, and columns are speakers.
    narrow_share = np.array(list(NARROW_SPEAKERS))[:, None]
    broad = np.log(1 - narrow_share) + evidence(BROAD)
    either = np.logaddexp(broad, np.log(narrow_share) + evidence(NARROW))
    kind_of_corpus = softmax(either.sum(axis=1) + np.log(list(NARROW_SPEAKERS.values())))
    return kind_of_corpus @ np.exp(broad - either)


def trust_in_voices(voice: Array, labels: Array, voices: int) -> Array:
    """Decide how much of each voice to take away.

    Parameters
    ----------
    voice : ndarray of shape (n,)
        Each clip's voice, or -1.
    labels : ndarray of shape (n, k)
    voices : int
        How many there are.

    Returns
    -------
    ndarray of shape (voices + 1,)
        From 0 to 1. The last, for strangers, is zero.
    """
    counts = np.zeros((voices + 1, labels.shape[1]))
    np.add.at(counts, voice, labels)
    return np.append(np.interp(speaks_broadly(counts[:-1]), CERTAINTY, (0, 1)), 0).astype(np.float32)
