"""The system that puts these parts together."""

from collections.abc import Sequence
from typing import Any, Self

from emonb import systems
from emonb.core import Array, EmonbError, Views
from emonb.features import SYSTEM_SETS
from emonb.systems.acoustic import training
from emonb.systems.acoustic.head import RidgeHead
from emonb.systems.acoustic.speakers import Points, SpeakerSpace
from emonb.systems.acoustic.start import Start
from emonb.systems.acoustic.training import KernelPool
from emonb.systems.base import System
from emonb.systems.parts import adapt_groups


class Acoustic(System):
    """The default system. It takes fuzzy labels, learns from unlabelled rows, and gives calibrated memberships.

    It holds two regressions. One serves speakers whom it has met, after taking away their mean vector. The other
    serves strangers, and its penalty and calibration come from inner folds that hold speakers out.

    Parameters
    ----------
    sets : sequence of str
        Feature sets.
    centre : bool
        Take away the means of named speakers, as far as the labels show that to be safe.
    self_train : bool
        Learn from the model's own labels for unlabelled rows, as far as the labels show that to be safe.
    balanced : bool
        Treat all classes as equally likely beforehand. Turn off to keep the training set's class shares.
    adapt : bool
        Remove a new speaker's offset, estimated from their clips in the same call, as far as those show several
        classes. Only then do predictions depend on each other.
    robust : bool
        Learn to ignore rooms, noise and microphones, from the degraded copies that come with extracted features.
    start : Model, optional
        A head start, such as ``Model.load("ready")``. Classes that it knows, also by a name like ``angry`` for
        ``anger``, begin from its answer, and the others gain from its scores. Its feature sets must be among ours.
    classes : sequence of str, optional
        The names of the labels' columns, for ``start``. Needed only if you call ``fit`` on a matrix of memberships.
    """

    pool_: KernelPool
    head_: RidgeHead
    parts = "acoustic"

    def __init__(
        self,
        sets: Sequence[str] = SYSTEM_SETS["acoustic"],
        centre: bool = True,
        self_train: bool = True,
        balanced: bool = True,
        adapt: bool = False,
        robust: bool = True,
        start: Any = None,
        classes: Sequence[str] | None = None,
    ) -> None:
        self.sets = sets
        self.centre = centre
        self.self_train = self_train
        self.balanced = balanced
        self.adapt = adapt
        self.robust = robust
        self.start = start
        self.classes = classes

    def name_classes(self, names: Sequence[str]) -> Self:
        """Keep the ``names``, if there is a head start to match them to."""
        return self.set_params(classes=tuple(names)) if self.start else self

    def for_ratings(self) -> System:
        """Return an :class:`~emonb.systems.ratings.AcousticRatings` with the same parameters."""
        return systems.class_of("ratings")().set_params(**self.get_params(deep=False))

    def copied_sets(self) -> Sequence[str]:
        """Return all its sets, unless ``robust`` is off."""
        return self.sets if self.robust else ()

    def make_pool(self, views: Views, labels: Array) -> KernelPool:
        """Embed the clips, filter out the channel and find the speakers' voices."""
        if self.start and not hasattr(self.start, "system"):
            raise EmonbError(f"A head start is a model, as from Model.load({self.start!r}). In a command, use --start.")
        if self.start and (lacking := [name for name in self.start.set_names() if name not in list(views)]):
            raise EmonbError(
                f"The start needs the feature set {lacking[0]!r}, which this system lacks. Start from a model of the "
                "same system, or add its sets with --sets."
            )
        start = self.start and Start.fit(self.start.system, views)
        space, points = SpeakerSpace.fit(views, labels, start, centre=self.centre, robust=self.robust)
        inner = points.x @ points.x.T if isinstance(points, Points) and len(points) <= training.MOST_SUPPORT else None
        return KernelPool(space, views, points, inner)

    def make_head(self, pool: KernelPool, labels: Array) -> RidgeHead:
        """Fit the regressions."""
        return training.train(pool, labels, self.classes or (), balanced=self.balanced, self_train=self.self_train)

    def alone(self, clips: Points, labels: Array) -> dict[str, Array]:
        """Return the memberships ``(n, k)`` of a plain regression on each set."""
        return training.each_set_alone(self.pool_, labels, clips)

    def decide(self, clips: Points) -> Array:
        """Return memberships ``(n, k)``, after adapting to new speakers if that is asked for."""
        memberships = super().decide(clips)
        return adapt_groups(self.head_, clips, memberships, clips.speakers).outputs if self.adapt else memberships
