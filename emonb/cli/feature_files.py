"""Writing a corpus's features, batch by batch, beside the manifest's columns. What is undefined is NaN or blank."""

import contextlib
import tempfile
import zipfile
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import IO
from urllib.parse import quote

import numpy as np

from emonb import features
from emonb._runtime import archive, files
from emonb.core import Array, Views
from emonb.corpora import Corpus, tabulating
from emonb.corpora.corpus import places
from emonb.features import naming

Batches = Iterable[tuple[Array, Views]]
"""Rows of the corpus, and their views."""


def write(path: Path, corpus: Corpus, batches: Batches) -> None:
    """Write the ``batches`` of a ``corpus`` as ``.csv`` or ``.npz``, by the ending of the ``path``."""
    with files.replacing(path) as draft:
        (_table if path.suffix.lower() == ".csv" else _archive)(draft, corpus, batches)


def _table(path: Path, corpus: Corpus, batches: Batches) -> None:
    """A row for each clip. A set of sequences gives the mean and deviation of each dimension."""
    carried = tabulating.for_analysis(corpus)
    with open(path, "w", encoding="utf-8", newline="") as stream:
        for number, (rows, views) in enumerate(batches):
            names, blocks = zip(*(naming.as_table(name, values) for name, values in views.sets.items()))
            if not number:
                files.write_csv(stream, files.distinct([*carried, *(name for each in names for name in each)]), [])
            form = ",%.7g" * sum(map(len, names)) + "\n"  # The module csv takes five times as long over numbers.
            for row, numbers in zip(rows, np.hstack(blocks)):
                cells = files.as_csv([column[row] for column in carried.values()])
                stream.write(cells + (form % tuple(numbers.tolist())).replace("nan", ""))


def _archive(path: Path, corpus: Corpus, batches: Batches) -> None:
    """An array and ``<set>_names`` for each set. Sequences lie end to end, with their counts in ``<set>_lengths``."""
    kept, widths, lengths = list[int](), dict[str, int](), defaultdict[str, list[int]](list)
    with contextlib.ExitStack() as stack:
        # A zip takes one array after another, so each set first gathers in a file of its own.
        gathered = defaultdict[str, IO[bytes]](lambda: stack.enter_context(tempfile.TemporaryFile(dir=path.parent)))
        for rows, views in batches:
            kept += rows.tolist()
            for name, values in views.sets.items():
                widths[name] = views.width(name)
                if views.is_sequence(name):
                    lengths[name] += map(len, values)
                matrix = np.concatenate(values) if views.is_sequence(name) else naming.blanked(name, values)
                gathered[name].write(np.ascontiguousarray(matrix, "<f4").data)
        file, corpus = stack.enter_context(zipfile.ZipFile(path, "w")), corpus[kept]
        columns, carried = places(corpus.clips), tabulating.for_analysis(corpus)
        columns |= {f"manifest_{quote(name, ' :')}": cells for name, cells in carried.items() if name not in columns}
        for name, values in columns.items():  # np.savez has an argument named `file`, so it cannot write this.
            archive.write_array(file, name, values)
        for name, width in widths.items():
            # An encoder goes without its model's name, which may be a path.
            key = "encoder" if features.family(name) == "encoder" and "encoder.npy" not in file.namelist() else name
            archive.write_rows(file, key, gathered[name], width)
            gathered[name].close()
            archive.write_array(file, f"{key}_names", naming.columns(name, width))
            if name in lengths:
                archive.write_array(file, f"{key}_lengths", lengths[name])
