"""From a user's request to a study and its scores."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from emonb import corpora
from emonb.core import EmonbError, tell
from emonb.corpora import Corpus, joining
from emonb.corpora.cells import tidy
from emonb.evaluation import blocks, confounds
from emonb.evaluation import folds as folding
from emonb.evaluation.scores import Comparison, Scores
from emonb.evaluation.study import Study
from emonb.systems import System, make
from emonb.systems.parts import adapt_groups, describe_adaptation


def evaluate(corpus: Any, system: str | System = "acoustic", **options: Any) -> Scores:
    """Score a system on clips that it was not trained on.

    Parameters
    ----------
    corpus
        Anything that :func:`~emonb.corpora.load` takes. For ratings, load it with them first.
    system : str or System
    **options
        Those of :func:`compare`, such as ``folds``, ``group``, ``test`` and ``stress``.

    Returns
    -------
    Scores
        The dictionary :meth:`Result.summary` or :meth:`RatedResult.summary`, with the ``protocol`` in words, and
        ``beside``: the score under companion protocols. With ``test``, it has the ``chance`` level and the classes that
        were ``dropped``. With ``stress``, that key holds the result of :func:`~emonb.evaluation.stress.stress`.
    """
    (scores,) = compare(corpus, [system], **options)["systems"].values()
    return scores


def compare(
    corpus: Any,
    systems: Sequence[str | System] | Mapping[str, System],
    *,
    folds: str | None = None,
    group: str | None = None,
    gap: float = blocks.GAP,
    test: Any = None,
    gender: str | None = None,
    median: int | None = None,
    stress: bool = False,
    rate: float | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Comparison:
    """Score some systems on the same folds, and measure their differences.

    Parameters
    ----------
    corpus
        Anything that :func:`~emonb.corpora.load` takes.
    systems : sequence of str or System, or a mapping from your names to systems
    folds : {"speakers", "random", "blocks", "split", "development"}, optional
        Random folds get held-out speakers beside them, and a test split its development split.
    group : str, optional
        In place of ``folds``, hold out the values of this column, such as sessions or sentences.
    gap : float
        Seconds between a test clip and any training clip, for blocks and groups within a recording.
    test : optional
        Train on all of ``corpus`` and test on this one.
    gender : str, optional
        Train and test on the clips of this gender only.
    median : int, optional
        Width of the median filter over a recording's segments: by default 7 for ``late-hmm``, else 1.
    stress : bool
        Also score the test clips in a far room, in noise, over a telephone and with long margins.
    rate : float, optional
        Samples per second of any NumPy signals.
    jobs, scheduler
        See :func:`~emonb.extraction.extract`.

    Returns
    -------
    Comparison
        Its ``systems`` are as from :func:`evaluate`, by name.
    """
    named = _by_name(systems)
    if sum(each is not None for each in (folds, group, test)) > 1:
        raise EmonbError("--folds, --group and --test each say what is held out. Give one of them.")
    chosen = _of_gender(corpora.load(corpus, rate=rate), gender)
    named = {name: system.for_corpus(chosen) for name, system in named.items()}
    confounds.warn(chosen)
    sets = list(dict.fromkeys(name for system in named.values() for name in system.sets))
    copies = list(dict.fromkeys(name for system in named.values() for name in system.copied_sets()))
    options: dict[str, Any] = {"gap": gap, "copies": copies, "jobs": jobs, "scheduler": scheduler}
    facts: dict[str, Any] = {}
    if test is None:
        study = Study.of(chosen, sets, folding.GROUP + tidy(group) if group else folds, **options)
        _explain(study, asked=bool(folds))
    else:
        other = _of_gender(corpora.load(test, ratings=chosen.scales, rate=rate), gender)
        study, facts = _across(chosen, other, sets, options)
    if ties := int((study.corpus.labelled & ~study.corpus.scored).sum()):
        tell(f"{ties} clips with tied votes are trained on but not scored.")
    for system in named.values():
        study = _unheard(study, system.start) if system.start else study
    found = {name: _score(study, system, median, stress, scheduler) for name, system in named.items()}
    for name, scores in found.items():
        scores.update(system=name, **facts)
    return Comparison(systems=found, differences=[d for pair in combinations(found.values(), 2) for d in _gaps(*pair)])


def _by_name(systems: Sequence[str | System] | Mapping[str, System]) -> dict[str, System]:
    if isinstance(systems, Mapping):
        return dict(systems)
    named = {" ".join(str(each).split()): make(each) if isinstance(each, str) else each for each in systems}
    if len(named) < max(len(systems), 1):
        raise EmonbError("Give one system or more, and each only once. In Python, a dictionary can name them.")
    return named


def _explain(study: Study, *, asked: bool) -> None:
    """Tell the user of anything about the protocol that they did not choose."""
    if study.protocol == "speakers" and (hosts := folding.hosts(study.corpus)):
        tell(f"In most recordings, and so trained on but not scored: {', '.join(sorted(hosts))}.")
    if not asked and study.protocol in ("random", "recordings", "blocks"):
        tell(
            f"Using {study.title}, which flatter: to hold speakers out, name two or more with recordings of their own, "
            "and one for every clip."
        )


def _across(train: Corpus, test: Corpus, sets: list[str], options: dict[str, Any]) -> tuple[Study, dict[str, Any]]:
    train.require_labels()
    test.require_labels()
    joined, dropped = joining.across(train, test)
    if dropped:
        tell(f"Left out the classes that only one corpus has: {', '.join(dropped)}.")
    facts = {"chance": 1 / len(joined.classes), "dropped": dropped} if joined.classes else {}
    return replace(Study.of(joined, sets, "split", **options), protocol="across"), facts


def _score(study: Study, system: System, median: int | None, stress: bool, scheduler: str | None) -> Scores:
    median = system.median if median is None else median
    trial = None
    if stress:
        from emonb.evaluation.stress import CONDITIONS, Trial  # SciPy's filters are slow to import.

        trial = Trial(study, system, CONDITIONS, scheduler)
    strengths: dict[str, float] = {}

    def inspect_fold(fold: folding.Fold, fitted: System) -> None:
        if trial:
            trial.test(fold, fitted)
        if system.adapt:
            clips = fitted.transform(study.views[fold.test])
            strengths.update(adapt_groups(fitted.head_, clips, fitted.decide(clips), clips.speakers).strengths)

    plain = study.run(system, alone=True, then=inspect_fold)
    beside = {each.protocol: each.run(system).smoothed(median).score for each in _companions(study)}
    if median > 1 and len({clip.path for clip in plain.corpus.clips}) < len(plain.corpus):
        beside["unfiltered"] = plain.score
    result = plain.smoothed(median)
    scores = Scores(result.summary(), protocol=study.title, adapted=system.adapt, median=median, beside=beside)
    speakers = study.corpus.speakers
    scores["known_speakers"] = any(
        (set(speakers[fold.train]) - {""}) & set(speakers[fold.test]) for fold in study.folds
    )
    scores.result, scores.system = result, system
    if system.adapt:
        scores["adaptation"] = dict(sorted(strengths.items()))
        tell(describe_adaptation(scores["adaptation"]))
    if trial:
        scores["stress"] = trial.scores()
    return scores


def _gaps(first: Scores, second: Scores) -> list[dict[str, Any]]:
    """Return how far one system is ahead of another on each measure. Of several pairings, the least sure one holds."""
    leads = {by: first.result.leads(second.result, groups) for by, groups in first.result.pairings.items()}
    rows = []
    for measure in next(iter(leads.values())):
        (lead, margin), by = max(((each[measure], by) for by, each in leads.items()), key=lambda pair: pair[0][1])
        names = {"first": first["system"], "second": second["system"], "measure": measure}
        rows.append(names | {"difference": lead, "interval": [lead - margin, lead + margin], "paired_by": by})
    return rows


def _of_gender(corpus: Corpus, gender: str | None) -> Corpus:
    if gender and gender not in corpus.genders:
        raise EmonbError(f"{corpus.name} has no clip whose `gender` is {gender!r}. Check that column.")
    return corpus[corpus.genders == gender] if gender else corpus


def _unheard(study: Study, start: Any) -> Study:
    """Leave out a few clips that a head start was trained on. If there are many, the study will refuse."""
    tested = np.isin(np.arange(len(study.corpus)), np.hstack([fold.test for fold in study.folds]))
    heard = study.heard_by(start) & tested
    if not 0 < heard.sum() < tested.sum() / 2:
        return study
    tell(f"Left out {heard.sum()} clips that the start was trained on.")
    protocol = "split" if study.protocol == "across" else study.protocol
    return replace(replace(study, protocol=protocol).subset(~heard), protocol=study.protocol)


def _companions(study: Study) -> list[Study]:
    """Return the study under the other protocols whose score belongs beside its own."""
    if study.protocol in ("random", "recordings") and folding.has_speakers(study.corpus):
        try:
            return [study.split("speakers")]
        except EmonbError as error:
            tell(f"No figure for held-out speakers: {error}")
    if study.protocol == "split" and "development" in folding.parts(study.corpus[study.corpus.scored]):
        return [study.split("development")]
    return []
