"""From a pool and labels to a head."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from emonb.core import Array, draw_rows, has_label, softmax, speaker_folds
from emonb.systems.acoustic import calibration, ridge, self_training
from emonb.systems.acoustic.adaptation import Adapter
from emonb.systems.acoustic.head import BLOCK, Regression, RidgeHead, Support
from emonb.systems.acoustic.novelty import Novelty
from emonb.systems.acoustic.speakers import Deferred, Points, SpeakerSpace, trust_in_voices
from emonb.systems.acoustic.start import LIKENESS
from emonb.systems.parts import Head, Pool

MOST_SUPPORT = 3000
"""The most rows in any kernel matrix, whose inverse then takes about a second. Further labelled rows are fitted
through these, as landmarks."""
INNER_FOLDS = 20
"""Groups of speakers that the strangers' regression holds out. With this many, each fit misses few of the clips."""
ALONE_PENALTY = 0.3
"""The middle of :data:`~emonb.systems.acoustic.ridge.PENALTIES`, for scoring each set alone without a search."""
_WIDTH_ROWS = 100  # Enough to average distances over.


@dataclass(frozen=True)
class KernelPool(Pool):
    """Points, and their inner products with each other."""

    representation: SpeakerSpace
    clips: Points | Deferred
    inner: Array | None
    """``(n, n)``; None if there are more clips than a support can hold."""
    meets_strangers: bool = True

    def memberships(self, head: Head) -> Array:
        """Return the memberships ``(n, k)`` of the pool's clips, from the inner products at hand."""
        assert isinstance(head, RidgeHead)
        return head.memberships(self.clips, self.inner)

    def only_for(self, clips: Points | Deferred) -> Self:
        """Return a pool whose heads skip the strangers' regression if no clip is a stranger's."""
        return replace(self, meets_strangers=not (self.clips.familiar.all() and clips.familiar.all()))


@dataclass(frozen=True)
class Problem:
    """What both regressions are fitted to."""

    pool: KernelPool
    labels: Array
    """``(n, seen)``: of the whole pool."""
    support: Support
    inner: Array
    """``(support, support)``"""
    known: Array
    """``(support,)``: which of the support's rows have a label."""
    given: Array
    """``(known, seen)``: those labels."""
    first_guess: Array
    """``(emotions, seen)``: from a head start's hints to the scores that we begin with."""

    def likeness(self, points: Points) -> Array | float:
        """Return what the hints add to the kernel ``(n, support)`` of some ``points``."""
        return points.hints @ self.scaled_hints.T if len(self.first_guess) else 0.0

    @property
    def guess(self) -> Array:
        """``(support, seen)``: the scores that the support begins with."""
        return self.support.points.hints @ self.first_guess

    @property
    def scaled_hints(self) -> Array:
        """``(support, emotions)``"""
        return self.support.points.hints * (LIKENESS / max(len(self.first_guess), 1))


@dataclass(frozen=True)
class Kernel:
    """One regression's kernel ``gram`` on the support, which is ``centred`` or not, and its ``fit`` to those labels."""

    centred: bool
    width: float
    gram: Array
    fit: ridge.Fit
    by_speaker: bool
    """Whether the fit held out whole speakers, and not single clips."""


Solution = tuple[Array, float]
"""Weights ``(support, seen)``, and the factor that keeps their scores at the scale that was calibrated."""


def train(pool: KernelPool, labels: Array, classes: Sequence[str], *, balanced: bool, self_train: bool) -> RidgeHead:
    """Fit the regressions.

    Parameters
    ----------
    pool : KernelPool
    labels : ndarray of shape (n, k)
    classes : sequence of str
        Their names, if those are known.
    balanced, self_train : bool
        See :class:`~emonb.systems.acoustic.Acoustic`.

    Returns
    -------
    RidgeHead
    """
    seen = np.flatnonzero(labels.any(axis=0))
    start, names = pool.representation.start, classes if len(classes) == labels.shape[1] else [""] * labels.shape[1]
    first_guess = start.first_guess(names) if start else np.zeros((0, len(names)))
    problem = _pose(pool, labels[:, seen], first_guess[:, seen])
    wanted = {True: len(pool.representation.names) > 0, False: pool.meets_strangers}
    kernels = [_tune(problem, centred) for centred in wanted if wanted[centred]]
    if has_label(labels).sum() > len(problem.given):
        solutions = _through_landmarks(problem, kernels)
    else:
        solutions = _on_support(problem, kernels, self_train)
    regressions, held_out_scores = {}, {}
    for kernel, (weights, stretch) in zip(kernels, solutions):
        factors, offsets = calibration.class_factors(kernel.fit.held_out, problem.given, balanced)
        hint_weights = problem.first_guess + problem.scaled_hints.T @ weights
        scale = stretch * factors
        regressions[kernel.centred] = Regression(kernel.width, scale * weights, offsets, scale * hint_weights)
        held_out_scores[kernel.centred] = factors * kernel.fit.held_out
    adapter = _fit_adapter(problem, regressions[False], held_out_scores) if len(kernels) == 2 else None
    novelty = Novelty.fit(problem.support.points, problem.inner)
    familiar, stranger = regressions.get(True), regressions.get(False)
    return RidgeHead(problem.support, familiar, stranger, novelty, seen, labels.shape[1], adapter)


def _pose(pool: KernelPool, labels: Array, first_guess: Array) -> Problem:
    space = pool.representation
    trust = trust_in_voices(pool.clips.voice, labels, len(space.names))
    if pool.inner is not None:
        support, inner, own = Support(space, pool.clips[:], trust), pool.inner, labels
    else:
        rows = draw_rows(has_label(labels), MOST_SUPPORT)
        support, own = Support(space, pool.clips[rows], trust), labels[rows]
        inner = support.inner(support.points)
    return Problem(pool, labels, support, inner, has_label(own), own[has_label(own)], first_guess)


def _tune(problem: Problem, centred: bool) -> Kernel:
    support, known = problem.support, problem.known
    distances = support.distances(support.points, problem.inner, centred=centred)
    width = ridge.kernel_width(distances[:: 1 + len(distances) // _WIDTH_ROWS])
    gram = ridge.kernel(distances, width) + problem.likeness(support.points)
    groups = None if centred else _inner_folds(support.points.speakers[known], problem.given)
    wanted = ridge.targets(problem.given, ridge.shares(problem.labels))
    fit = ridge.tune(gram[np.ix_(known, known)], wanted, groups, problem.guess[known])
    return Kernel(centred, width, gram, fit, groups is not None)


def _inner_folds(speakers: Array, labels: Array) -> Array | None:
    """Return folds of whole speakers, if there are three or more and no class hangs on one of them."""
    folds = speaker_folds(speakers, INNER_FOLDS)
    folds_per_class = [len(set(folds[column > 0])) for column in labels.T]
    return folds if folds.max() >= 2 and min(folds_per_class) >= 2 else None


def _through_landmarks(problem: Problem, kernels: list[Kernel]) -> list[Solution]:
    """Fit all labelled rows of the pool by weights on the support, in one pass over them."""
    support, prior, labelled = problem.support, ridge.shares(problem.labels), np.flatnonzero(has_label(problem.labels))
    fits = [ridge.Landmarks(each.gram, each.fit.penalty) for each in kernels]
    for rows in np.array_split(labelled, 1 + len(labelled) // BLOCK):
        points = problem.pool.clips[rows]
        inner = support.inner(points)
        wanted = ridge.targets(problem.labels[rows], prior) - points.hints @ problem.first_guess
        for each, fit in zip(kernels, fits):
            distances = support.distances(points, inner, centred=each.centred)
            fit.add(ridge.kernel(distances, each.width) + problem.likeness(points), wanted)
    return [(fit.weights(), 1.0) for fit in fits]


def _on_support(problem: Problem, kernels: list[Kernel], self_train: bool) -> list[Solution]:
    """Fit the support's labels, and with ``self_train`` its unlabelled rows too, as far as that is safe."""
    known, guess = problem.known, problem.guess
    plain = [np.zeros(guess.shape) for _ in kernels]
    for weights, each in zip(plain, kernels):
        weights[known] = each.fit.weights

    def scores(kernel: Kernel, weights: Array) -> Array:
        return kernel.gram[~known] @ weights + guess[~known]

    # The first kernel makes the guesses. That is the familiar one if there is any, which guesses better.
    can_guess = self_train and (~known).sum() > 1 and guess.shape[1] > 1
    strength = _strength(problem, kernels[0], scores(kernels[0], plain[0])) if can_guess else 0.0
    if strength <= self_training.WEAKEST:
        return [(weights, 1.0) for weights in plain]
    order = np.argsort(~known, kind="stable")
    targets = None
    solutions: list[Solution] = []
    for each, before in zip(kernels, map(scores, kernels, plain)):
        penalties = np.where(known[order], each.fit.penalty, self_training.GUESS_PENALTY / strength)
        inverted = ridge.inverse(each.gram[np.ix_(order, order)], penalties)
        if targets is None:
            targets = self_training.self_train(inverted, ridge.targets(problem.given), before, guess[order])
        weights = np.empty_like(guess)
        weights[order] = inverted @ (targets - guess[order])
        solutions.append((weights, before.std() / (scores(each, weights).std() + 1e-12)))
    return solutions


def _strength(problem: Problem, kernel: Kernel, scores: Array) -> float:
    fit, known = kernel.fit, problem.known
    if kernel.by_speaker:  # The unlabelled clips' speakers are known, so clips are held out one by one.
        labelled = kernel.gram[np.ix_(known, known)]
        fit = ridge.solve(labelled, ridge.targets(problem.given), fit.penalty, None, problem.guess[known])
    return self_training.strength(problem.given, fit.held_out, scores)


def _fit_adapter(problem: Problem, regression: Regression, held_out_scores: dict[bool, Array]) -> Adapter:
    """``held_out_scores`` holds the calibrated scores of both regressions, by whether their clips are centred."""
    points = problem.support.points
    # The kernel is wide, so the regression is close to a linear one with these weights, up to a constant factor.
    linear_weights = points.x.T @ regression.weights.astype(np.float32)
    x, speakers = points.x[problem.known], points.speakers[problem.known]
    return Adapter.fit(held_out_scores[False], held_out_scores[True], problem.given, x, linear_weights, speakers)


def each_set_alone(pool: KernelPool, labels: Array, clips: Points) -> dict[str, Array]:
    """Score each feature set by a plain regression, without centring or calibration.

    Parameters
    ----------
    pool : KernelPool
    labels : ndarray of shape (n, k)
        Of the pool.
    clips : Points
        To be classified.

    Returns
    -------
    dict
        Memberships ``(clips, k)`` by the set's name.
    """
    rows = np.flatnonzero(has_label(labels))
    rows = rows[:: 1 + (len(rows) - 1) // MOST_SUPPORT]
    count, trained, out = len(rows), pool.clips[rows], {}
    for name, columns in pool.representation.embedding.columns().items():
        x = np.vstack([trained.x[:, columns], clips.x[:, columns]])
        squares = np.square(x).sum(axis=1)
        distances = ridge.squared_distances(x @ x[:count].T, squares, squares[:count])
        gram = ridge.kernel(distances, ridge.kernel_width(distances[:count]))
        out[name] = softmax(
            gram[count:] @ ridge.solve(gram[:count], ridge.targets(labels[rows]), ALONE_PENALTY).weights
        )
    return out
