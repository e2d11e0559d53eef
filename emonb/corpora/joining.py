"""Several corpora as one, and other names for their classes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from emonb.core import EmonbError, memberships
from emonb.corpora.cells import closest, word
from emonb.corpora.corpus import Corpus


def renamed(corpora: Sequence[Corpus], names: Mapping[str, str]) -> list[Corpus]:
    """Return ``corpora`` whose classes have these new ``names``. Two may merge, and a blank name drops the label."""
    names = {word(old): word(new) for old, new in names.items()}
    known = sorted({name for corpus in corpora for name in corpus.classes})
    if unknown := [name for name in names if name not in known]:
        raise EmonbError(
            f"There is no class {unknown[0]!r} to rename.{closest(unknown[0], known)} There are: {', '.join(known)}."
        )
    if not names:
        return list(corpora)
    return [_as(corpus, [names.get(name, name) for name in corpus.classes]) for corpus in corpora]


def _as(corpus: Corpus, names: Sequence[str], classes: Sequence[str] = ()) -> Corpus:
    """Return a corpus with these ``names`` for its columns of labels, sorted into the ``classes`` or their own."""
    classes = classes or sorted(set(names) - {""})
    labels = corpus.labels @ (np.array(names, dtype=str)[:, None] == np.array(classes, dtype=str))
    return replace(corpus, classes=tuple(classes), labels=memberships(labels)[1])


def join(corpora: Sequence[Corpus], *, rename: Mapping[str, str] | None = None) -> Corpus:
    """Make one corpus of several. Their speakers stay apart, even if they have the same names.

    Parameters
    ----------
    corpora : sequence of Corpus
    rename : mapping, optional
        New names for classes, such as ``{"angry": "anger"}``. An empty one takes the label away.

    Returns
    -------
    Corpus
        With all their classes. Each speaker has the corpus's name in front, as in ``emodb 3``, and the
        column ``corpus`` holds that name.
    """
    corpora = renamed(corpora, rename or {})
    if len(corpora) == 1:
        return corpora[0]
    names = [corpus.name for corpus in corpora]
    titles = [name + f" {number}" * (names.count(name) > 1) for number, name in enumerate(names, 1)]
    # A split in only some of the corpora would leave the others unused.
    split = {} if all(any(clip.columns.get("split") for clip in each.clips) for each in corpora) else {"split": ""}
    joined = _stack([_marked(corpus, title, split | {"corpus": title}) for corpus, title in zip(corpora, titles)])
    if twice := [key for key, count in Counter(clip.key for clip in joined.clips).items() if count > 1]:
        raise EmonbError(f"{twice[0][0]} is in two of the corpora. List each clip once.")
    return joined


def across(train: Corpus, test: Corpus) -> tuple[Corpus, list[str]]:
    """Return one corpus whose split trains on one and tests on the other, and the classes that only one of them has."""
    dropped = sorted({*train.classes} ^ {*test.classes})
    if train.classes and len({*train.classes} & {*test.classes}) < 2:
        raise EmonbError(
            f"{train.name} ({', '.join(train.classes)}) and {test.name} ({', '.join(test.classes)}) "
            "share fewer than two classes. Spell them alike, with --rename."
        )
    sides = []
    for corpus in (_marked(train, "train", {"split": "train"}), _marked(test, "", {"split": "test"})):
        corpus = corpus[corpus.labels[:, np.isin(corpus.classes, dropped)].sum(axis=1) < 0.5]
        sides.append(_as(corpus, ["" if name in dropped else name for name in corpus.classes]))
    return replace(_stack(sides), name=f"{train.name} → {test.name}"), dropped


def _marked(corpus: Corpus, title: str, columns: dict[str, str]) -> Corpus:
    """Give every clip more ``columns``, and put a ``title`` before names that another corpus may use too."""
    clips = [
        replace(
            clip,
            path=title / clip.path if clip.signal else clip.path,  # A signal has only a number for its name.
            speaker=clip.speaker and f"{title} {clip.speaker}".strip(),
            columns=clip.columns | columns,
        )
        for clip in corpus.clips
    ]
    return replace(corpus, clips=clips)


def _stack(corpora: Sequence[Corpus]) -> Corpus:
    if len({corpus.scales for corpus in corpora}) > 1:
        raise EmonbError("These corpora were not all loaded with the same ratings. Name the same ones for each.")
    classes = sorted({name for corpus in corpora for name in corpus.classes})
    return Corpus(
        " + ".join(corpus.name for corpus in corpora),
        [clip for corpus in corpora for clip in corpus.clips],
        tuple(classes),
        np.vstack([_as(corpus, corpus.classes, classes).labels for corpus in corpora]),
        " ".join(corpus.credit for corpus in corpora).strip(),
        synthetic=any(corpus.synthetic for corpus in corpora),
        any_sound=any(corpus.any_sound for corpus in corpora),
        target=corpora[0].target,
        ratings=np.vstack([corpus.truth for corpus in corpora]) if corpora[0].scales else None,
    )
