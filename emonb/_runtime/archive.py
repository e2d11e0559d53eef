"""Named arrays in a zip file, without pickle, and checked as they are read."""

import os
import shutil
import zipfile
from collections.abc import Iterator, Mapping
from typing import IO, Any
from urllib.parse import quote, unquote

import numpy as np

from emonb.core import Array

Tree = Mapping[str, Any]
"""Arrays by name, or further trees. ``{"head": {"weights": w}}`` is stored as ``head/weights.npy``."""


def write(archive: zipfile.ZipFile, tree: Tree, folder: str = "") -> None:
    """Add the arrays of a tree to an open archive."""
    for name, value in tree.items():
        path = folder + quote(name, safe="")
        if isinstance(value, Mapping):
            write(archive, value, f"{path}/")
        else:
            write_array(archive, path, value)


def write_array(archive: zipfile.ZipFile, name: str, values: Any) -> None:
    """Add one array to an open archive, where ``np.load`` finds it under this ``name``."""
    with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
        np.lib.format.write_array(stream, np.asarray(values), allow_pickle=False)


def write_rows(archive: zipfile.ZipFile, name: str, rows: IO[bytes], width: int) -> None:
    """Add a float32 matrix of this ``width``, whose ``rows`` lie in an open file, without holding it in memory."""
    shape = rows.seek(0, os.SEEK_END) // (4 * width), width
    with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
        np.lib.format.write_array_header_1_0(stream, {"descr": "<f4", "fortran_order": False, "shape": shape})
        rows.seek(0)
        shutil.copyfileobj(rows, stream)


def read(archive: zipfile.ZipFile) -> dict[str, Any]:
    """Return the tree of all arrays in an open archive."""
    tree: dict[str, Any] = {}
    for path in archive.namelist():
        if path.endswith(".npy"):
            *folders, name = map(unquote, path.removesuffix(".npy").split("/"))
            branch = tree
            for folder in folders:
                branch = branch.setdefault(folder, {})
            with archive.open(path) as stream:
                branch[name] = np.lib.format.read_array(stream, allow_pickle=False)
                stream.read()  # The checksum is tested on reaching the end.
    return tree


class Stored:
    """A tree that came from a file, and so is not taken on trust. Whatever does not fit raises ValueError.

    >>> stored = Stored({"head": {"weights": np.zeros((5, 2))}})
    >>> stored["head"].numbers("weights", None, 3)
    Traceback (most recent call last):
    ValueError: head/weights has the shape (5, 2) where (None, 3) belongs
    """

    def __init__(self, tree: Tree, folder: str = "") -> None:
        self._tree, self._folder = tree, folder

    def __iter__(self) -> Iterator[str]:
        return iter(self._tree)

    def __getitem__(self, name: str) -> Stored:
        if not isinstance(self._tree.get(name), Mapping):
            raise ValueError(f"{self._folder}{name} is missing")
        return Stored(self._tree[name], f"{self._folder}{name}/")

    def array(self, name: str, shape: tuple[int | None, ...] | None = None, kinds: str = "fiubU") -> Array:
        """Return a finite array of one of NumPy's ``kinds``. In its ``shape``, None stands for any length."""
        values, path = self._tree.get(name), self._folder + name
        if not isinstance(values, np.ndarray):
            raise ValueError(f"{path} is missing")
        if shape is not None:
            fits = values.ndim == len(shape) and all(wanted in (None, n) for wanted, n in zip(shape, values.shape))
            if not fits:
                raise ValueError(f"{path} has the shape {values.shape} where {shape} belongs")
        if values.dtype.kind not in kinds or (values.dtype.kind == "f" and not np.isfinite(values).all()):
            raise ValueError(f"{path} holds values of the wrong kind")
        return values

    def numbers(self, name: str, *shape: int | None) -> Array:
        """Return real numbers of this shape."""
        return self.array(name, shape, "f")

    def positive(self, name: str, *shape: int | None) -> Array:
        """Return real numbers of this shape that are above zero, such as variances."""
        values = self.numbers(name, *shape)
        if (values <= 0).any():
            raise ValueError(f"{self._folder}{name} must be above zero")
        return values

    def indices(self, name: str, length: int | None, allowed: range) -> Array:
        """Return a vector of whole numbers from a range."""
        values = self.array(name, (length,), "iu")
        if ((values < allowed.start) | (values >= allowed.stop)).any():
            raise ValueError(f"{self._folder}{name} points outside {allowed}")
        return values
