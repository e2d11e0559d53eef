"""Self-training: learning from the regression's own labels for the unlabelled clips.

It spreads errors when the regression is weak, and lets a dominant class swallow the others. The limits below were
set on EmoDB and CREMA-D, thinned to be awkward, so that it costs at most a point on any of them.
"""

import numpy as np

from emonb import metrics
from emonb.core import Array, softmax
from emonb.semisupervised import confidence
from emonb.systems.acoustic import calibration, ridge

SKILL = (0.26, 0.46)
"""The recall, from chance at 0 to perfect at 1, at which self-training starts and is at full strength. Below the
first, most guesses are wrong."""
SKEW = (0.04, 0.1)
"""The unevenness of the guessed classes, from even at 0 to one class at 1, at which it starts to fade and is off."""
WEAKEST = 0.01
"""A strength below this would change nothing, and is not worth a matrix inverse."""
GUESS_PENALTY = 0.5
"""The ridge penalty of a guessed label at full strength. It is that of noisy labels, which is what guesses are."""
ROUNDS = 5
"""Of relabelling. The guesses have settled by then."""
GUESS_SHARPNESS, MIX_SHARPNESS = 3.0, 4.0
"""Factors on standardised scores. Guesses stay soft, so that a doubtful clip pulls little; counting the classes takes
firmer ones."""
MIX_POWER = 1.25
"""Soft guesses make the classes look more even than they are, and this power undoes that."""
_BALANCING_STEPS = 10  # Of Sinkhorn's scaling, which has converged by then.


def strength(labels: Array, held_out: Array, scores: Array) -> float:
    """Decide how far to trust the regression's own labels.

    Parameters
    ----------
    labels : ndarray of shape (n, k)
        The labelled rows.
    held_out : ndarray of shape (n, k)
        Their scores when each is left out.
    scores : ndarray of shape (m, k)
        The scores of the unlabelled rows.

    Returns
    -------
    float
        From 0 to 1. It needs both a recall well above chance and a fairly even mix of guesses.
    """
    chance = 1 / labels.shape[1]
    # Labels that were chosen for being hard understate the recall, and calibrated confidence overstates it.
    measured = metrics.uar(labels.argmax(axis=1), held_out.argmax(axis=1))
    factor, _ = calibration.common_factor(held_out, labels, balanced=True)
    believed = confidence(softmax(factor * scores)).mean()
    standard_error = 0.5 / np.sqrt(len(labels))
    skill = ((measured + believed) / 2 - standard_error - chance) / (1 - chance)
    mix = _class_mix(scores)
    skew = mix @ np.log(mix / chance) / np.log(1 / chance)
    return float(np.interp(skill, SKILL, (0, 1)) ** 2 * np.interp(skew, SKEW, (1, 0)))


def self_train(inverted: Array, wanted: Array, scores: Array, guess: Array | float = 0.0) -> Array:
    """Guess targets for the unlabelled rows.

    Each round relabels a row by all the others, so that no row can confirm its own label, and holds the class
    shares near those of the first guess.

    Parameters
    ----------
    inverted : ndarray of shape (n + m, n + m)
        :func:`~emonb.systems.acoustic.ridge.inverse` for n labelled rows and then m unlabelled ones.
    wanted : ndarray of shape (n, k)
        The targets of the labelled rows.
    scores : ndarray of shape (m, k)
        The regression's scores for the unlabelled rows so far.
    guess : ndarray of shape (n + m, k), optional
        What a head start contributes to all rows' scores.

    Returns
    -------
    ndarray of shape (n + m, k)
        ``wanted``, and then the guessed targets.
    """
    mix = _class_mix(scores) ** MIX_POWER
    for _ in range(ROUNDS):
        soft = _soften(scores, GUESS_SHARPNESS)
        for _ in range(_BALANCING_STEPS):
            soft *= mix / soft.sum(axis=0)
            soft /= soft.sum(axis=1, keepdims=True)
        everything = np.vstack([wanted, ridge.targets(soft)])
        scores = (ridge.held_out(inverted, everything - guess) + guess)[len(wanted) :]
    return everything


def _soften(scores: Array, sharpness: float) -> Array:
    return softmax(sharpness * scores / (scores.std() + 1e-12))


def _class_mix(scores: Array) -> Array:
    return _soften(scores, MIX_SHARPNESS).mean(axis=0)
