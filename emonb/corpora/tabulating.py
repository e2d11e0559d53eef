"""From a corpus back to rows: as a manifest again, or to stand beside results in a statistics program."""

import re
from pathlib import Path

from emonb.corpora import manifest, ratings, voting
from emonb.corpora.cells import BLANKS
from emonb.corpora.corpus import Corpus

Cells = dict[str, str]


def manifest_rows(corpus: Corpus, folder: Path | None = None) -> list[Cells]:
    """Return a corpus as manifest rows, one per clip, with all votes or ratings merged.

    Further columns say how many voted, and who for what. Paths are absolute, unless the rows go into a ``folder``.
    """
    return [row | {"file": manifest.spell(clip.path, folder)} for clip, row in zip(corpus.clips, _merged(corpus))]


def _merged(corpus: Corpus) -> list[Cells]:
    header = corpus.header
    if isinstance(target := corpus.target, str):
        replaced = {name for name in header if name.startswith((f"{target}:", f"{target}_by:", f"{target}_votes"))}
        labels = _label_cells(corpus, target)
    else:
        replaced = {name for scale in target for name in ratings.rater_columns(header, scale).values()}
        labels = ratings.as_cells([clip.votes for clip in corpus.clips], target)
    replaced.add("rater")
    return [
        {name: cell * (name not in clip.disputed) for name, cell in clip.columns.items() if name not in replaced} | own
        for clip, own in zip(corpus.clips, labels)
    ]


def _label_cells(corpus: Corpus, target: str) -> list[Cells]:
    fuzzy, voters = corpus.is_fuzzy, voting.as_cells([clip.votes for clip in corpus.clips], target)
    return [
        {target: corpus.classes[winner] if winner >= 0 else ""}
        | {f"{target}:{name}": f"{share:.6g}" for name, share in zip(corpus.classes, label) if fuzzy}
        | cells
        for label, winner, cells in zip(corpus.labels, corpus.crisp, voters)
    ]


def texts(corpus: Corpus) -> list[list[str]]:
    """Return each clip's label, or each of its ratings, as the text of an annotation."""
    if corpus.scales:
        return [list(map(ratings.spell, row)) for row in corpus.truth]
    return [[voting.spell({name: share for name, share in zip(corpus.classes, row) if share})] for row in corpus.labels]


def for_analysis(corpus: Corpus) -> dict[str, list[str]]:
    """Return a corpus's columns, starting with ``file`` as it was written, ``start`` and ``end``.

    A label, speaker or gender has one spelling, numbers have decimal points, and whatever is missing is empty.
    """
    rows = _merged(corpus)
    for row, clip in zip(rows, corpus.clips):
        known = {"file": clip.file, "speaker": clip.speaker, "gender": clip.gender}
        known |= {name: f"{time:.15g}" for name, time in (("start", clip.start), ("end", clip.end)) if time is not None}
        row |= {name: cell for name, cell in known.items() if cell}
    header = dict.fromkeys(["file", "start", "end", *(name for row in rows for name in row)])
    return {name: _plain([row.get(name, "") for row in rows]) for name in header}


def _plain(column: list[str]) -> list[str]:
    column = ["" if cell.lower() in BLANKS else cell for cell in column]
    if all(re.fullmatch(r"([-+\u2212]?\d*[.,]?\d+)?", cell) for cell in column):
        return [cell.replace(",", ".").replace("\u2212", "-") for cell in column]
    return column
