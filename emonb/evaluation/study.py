"""A corpus with its features and folds."""

import io
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from emonb import corpora, streaming
from emonb._runtime import archive, cache, parallel
from emonb.core import Array, EmonbError, Views
from emonb.corpora import Corpus
from emonb.evaluation import blocks
from emonb.evaluation import folds as folding
from emonb.evaluation.folds import Fold
from emonb.evaluation.rated import RatedResult
from emonb.evaluation.results import Result
from emonb.systems import System
from emonb.systems.parts import Pool


@dataclass(frozen=True)
class Study:
    """A corpus with its features and folds: what every experiment starts from."""

    corpus: Corpus
    views: Views
    kin: Array = field(repr=False)
    protocol: str
    folds: list[Fold] = field(repr=False)
    jobs: int | None = None
    gap: float = blocks.GAP

    @classmethod
    def of(
        cls,
        corpus: Any,
        sets: Sequence[str],
        folds: str | None = None,
        *,
        gap: float = blocks.GAP,
        copies: Sequence[str] | None = None,
        jobs: int | None = None,
        scheduler: str | None = None,
    ) -> Study:
        """Load a corpus, extract feature sets, and split it.

        Parameters
        ----------
        corpus
            Anything that :func:`~emonb.corpora.load` takes.
        sets : sequence of str
            All the feature sets that the experiments will need.
        folds : {"speakers", "random", "blocks", "split", "development"}, optional
            Or ``group:`` and a column to hold out. By default the manifest's own split, else speakers if they are
            named, else random folds. Those become ``recordings`` if the clips are segments, and ``blocks`` if all
            are of one recording; ``protocol`` says which.
        gap : float
            Seconds between a test clip and any training clip, for blocks and groups within a recording.
        copies, jobs, scheduler
            See :func:`~emonb.extraction.extract`.

        Returns
        -------
        Study
        """
        corpus = corpora.load(corpus).sorted()
        corpus.require_labels()
        if folds and folds.startswith(folding.GROUP):
            folding.values(corpus, folds.removeprefix(folding.GROUP))  # A misspelt column should not wait for features.
        corpus, views = streaming.extract(corpus, [*sets, "fingerprint"], copies=copies, jobs=jobs, scheduler=scheduler)
        unsplit = cls(corpus, views, folding.kin(corpus, views["fingerprint"]), "", [], jobs, gap)
        return unsplit.split(folds or folding.default(corpus))

    @property
    def title(self) -> str:
        """The protocol in words."""
        return folding.title(self.protocol, self.gap)

    def split(self, protocol: str) -> Study:
        """Split the same clips another way.

        Parameters
        ----------
        protocol : str
            As ``folds`` in :meth:`of`.

        Returns
        -------
        Study
        """
        protocol = folding.resolve(self.corpus, self.kin, protocol)
        return replace(self, protocol=protocol, folds=folding.make(self.corpus, self.kin, protocol, self.gap))

    def subset(self, rows: Array) -> Study:
        """Keep some clips only, such as one gender's.

        Parameters
        ----------
        rows : ndarray
            Row numbers, or a mask.

        Returns
        -------
        Study
            Split afresh by the same protocol.
        """
        return replace(self, corpus=self.corpus[rows], views=self.views[rows], kin=self.kin[rows]).split(self.protocol)

    def heard_by(self, model: Any) -> Array:
        """Say ``(n,)`` which clips a ``model`` was trained on, as they are or re-encoded."""
        return model.recordings.include(self.corpus.clips, self.views["fingerprint"])

    def entered(self, system: System) -> System:
        """Return a copy of a ``system`` that suits our corpus. Raises if its start has heard a test clip."""
        if system.start and (heard := self.heard_by(system.start))[np.hstack([f.test for f in self.folds])].any():
            raise EmonbError(
                f"The start was trained on {heard.sum()} of the {len(heard)} clips of {self.corpus.name}, so its score "
                "would mean nothing. Start from a model that was not, such as ready-without-emodb for EmoDB."
            )
        return system.for_corpus(self.corpus)

    def each_fold[T](self, work: Callable[[Fold], T]) -> list[T]:
        """Do something for every fold, on all cores.

        Parameters
        ----------
        work : callable
            Takes a fold, whose ``train`` and ``test`` are row numbers.

        Returns
        -------
        list
            Its results, in the order of the folds.
        """
        return list(parallel.run(work, self.folds, jobs=self.jobs, title="Folds"))

    def pool(self, memberships: Sequence[Array]) -> Any:
        """Join the folds' predictions.

        Parameters
        ----------
        memberships : sequence of ndarrays of shape (tested, k)
            One for each fold. For ratings, each is ``(tested, scales, 3)``.

        Returns
        -------
        Result or RatedResult
            In the corpus's order.
        """
        rows = np.concatenate([fold.test for fold in self.folds])
        fold = np.repeat(np.arange(1, len(self.folds) + 1), [len(each.test) for each in self.folds])
        kind, order = RatedResult if self.corpus.scales else Result, np.argsort(rows)
        return kind(self.corpus[rows[order]], self.protocol, np.concatenate(memberships)[order], fold=fold[order])

    def run(
        self,
        system: System,
        *,
        alone: bool = False,
        labels: Array | None = None,
        then: Callable[[Fold, System], None] | None = None,
    ) -> Any:
        """Cross-validate a system.

        Parameters
        ----------
        system : System
        alone : bool
            Score each feature set on its own too.
        labels : ndarray of shape (n, k), optional
            Train on these in place of the corpus's labels, which are still the ones to be scored against.
        then : callable, optional
            Gets each fold and its fitted system, to measure more with. Folds run side by side, in threads.

        Returns
        -------
        Result or RatedResult
            By whether the corpus has classes or ratings.
        """
        system, given = self.entered(system), self.corpus.truth if labels is None else labels

        def work(fold: Fold) -> tuple[Array, dict[str, Array]]:
            fitted = clone(system).fit(self.views[fold.train], given[fold.train])
            tested = fitted.transform(self.views[fold.test])
            if then:
                then(fold, fitted)
            return fitted.decide(tested), fitted.alone(tested, given[fold.train]) if alone else {}

        fused, by_set = zip(*self.each_fold(work))
        each = {name: self.pool([fold[name] for fold in by_set]).memberships for name in by_set[0]}
        return replace(self.pool(fused), alone=each) if each else self.pool(fused)

    def represent(self, system: System, fold: Fold, labels: Array) -> tuple[Pool, Any]:
        """Do the part of a fold's work that many heads can share.

        Where that is slow it goes through the cache, so that the points of a sweep share it too.

        Parameters
        ----------
        system : System
        fold : Fold
        labels : ndarray of shape (len(fold.train), k)
            The labels that the representation may use.

        Returns
        -------
        pool : Pool
            Of the training clips.
        tested : object
            The test clips as represented.
        """
        views = self.views.only(system.sets)
        if not system.slow_to_represent:
            return _represent(system, views, fold, labels)
        inputs = [self.views.digest(name) for name in views], self.views.speakers, fold.train, fold.test, labels
        key = cache.digest(cache.code_digest("**/*.py"), type(system), system.get_params(), *inputs)
        store = cache.Store()
        if (data := store.read(key)) is None:
            pool, tested = _represent(system, views, fold, labels)
            store.write(key, _pack(pool, tested))
            return pool, tested
        tree = archive.read(zipfile.ZipFile(io.BytesIO(data)))
        widths = {name: views.width(name) for name in views}
        representation = system.read_representation(archive.Stored(tree["representation"]), widths)
        return Pool(representation, views[fold.train], Views(tree["pool"])), Views(tree["tested"])


def _represent(system: System, views: Views, fold: Fold, labels: Array) -> tuple[Pool, Any]:
    pool = system.make_pool(views[fold.train], labels)
    tested = pool.representation.transform(views[fold.test])
    return pool.only_for(tested), tested


def _pack(pool: Pool, tested: Views) -> bytes:
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as file:
        archive.write(
            file, {"representation": pool.representation.arrays(), "pool": pool.clips.sets, "tested": tested.sets}
        )
    return stream.getvalue()
