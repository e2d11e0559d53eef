"""Corpora that are given in Python: a pandas DataFrame as a manifest, or NumPy signals."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from emonb.audio import Signal
from emonb.core import EmonbError
from emonb.corpora import columns, manifest, table
from emonb.corpora.cells import Row, Target
from emonb.corpora.corpus import Corpus

if TYPE_CHECKING:
    import pandas


def is_frame(source: Any) -> bool:
    """Say whether ``source`` is a DataFrame, without importing pandas if the caller has not."""
    return "pandas" in sys.modules and isinstance(source, sys.modules["pandas"].DataFrame)


def is_signal(source: Any) -> bool:
    """Say whether ``source`` is one signal: an array of numbers, or a pair of one and its rate."""
    if isinstance(source, tuple) and len(source) == 2 and np.isscalar(source[1]):
        source = source[0]
    return isinstance(source, np.ndarray) and source.dtype.kind in "fiu"


def of_audio(items: Sequence[Any], rate: float | None) -> Corpus:
    """Return an unlabelled corpus with a clip for each of the ``items``: paths, or signals at this ``rate``."""
    sources = [item if isinstance(item, (str, Path)) else _signal(i, item, rate) for i, item in enumerate(items)]
    return Corpus.of_files(sources)


def of_frame(frame: pandas.DataFrame, target: Target, rate: float | None) -> Corpus:
    """Read a DataFrame as a manifest.

    Parameters
    ----------
    frame : DataFrame
        Its index counts as columns if it is named. Paths are relative to the working folder.
    target : Target
        The column of labels, or the columns of ratings.
    rate : float, optional
        Of the arrays in a column ``signal``, unless there is a column ``rate``.

    Returns
    -------
    Corpus
        Its rows are numbered from zero, as by ``iloc``.
    """
    if named := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(named)
    frame = frame.set_axis(table.column_names("The DataFrame", [str(name) for name in frame.columns]), axis="columns")
    if not len(frame) or not ("signal" in frame or any(map(columns.may_name_files, frame.columns))):
        raise EmonbError("The DataFrame needs rows, and a column `file` of paths or `signal` of arrays.")
    if len(frame) > table.MOST_ROWS:
        raise EmonbError(f"The DataFrame has more than {table.MOST_ROWS:,} rows. Split it.")
    in_memory = "signal" in frame and ("file" not in frame or is_signal(frame["signal"].iloc[0]))
    text = frame.drop(columns="signal") if in_memory else frame
    texts = {
        name: ["" if blank else table.as_text(value) for value, blank in zip(text[name], text[name].isna())]
        for name in text
    }
    rows: list[Row] = [(i, {name: cells[i] for name, cells in texts.items()}) for i in range(len(frame))]
    signals: dict[int, Signal] = {}
    if in_memory:
        rates = frame["rate"] if "rate" in frame else [rate] * len(frame)
        same: dict[int, Signal] = {}  # Rows that share one array are its segments, or its raters' votes.
        for (i, cells), item, own_rate in zip(rows, frame["signal"], rates):
            assert i is not None
            signals[i] = same.setdefault(id(item), _signal(i, item, own_rate))
            cells["file"] = cells.get("file") or signals[i].name
    return manifest.build("DataFrame", rows, Path.cwd(), target, signals=signals)


def _signal(number: int, item: Any, rate: float | None) -> Signal:
    if not is_signal(item):
        raise EmonbError(f"Signal {number} is a {type(item).__name__}. Give a NumPy array of samples.")
    samples, rate = item if isinstance(item, tuple) else (item, rate)
    return Signal.of(f"signal {number:06}", samples, rate)
