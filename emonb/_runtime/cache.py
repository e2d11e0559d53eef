"""Arrays on disk, keyed on everything that went into them. Safe to delete at any time."""

import functools
import hashlib
import os
import shutil
import struct
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import platformdirs

from emonb._runtime.files import replacing
from emonb.core import Array, EmonbError, narrowest, tell_once

PARTS = ("arrays", "corpora")
REMEDY = "Free some space, or set EMONB_CACHE to a folder that you can write to."
_HEADER = struct.Struct("<32sqqq")  # A digest for its name, bytes a number, rows, and columns or -1 for a vector.


def folder() -> Path:
    """Return ``$EMONB_CACHE``, else the platform's cache folder for this user."""
    return Path(os.environ.get("EMONB_CACHE") or platformdirs.user_cache_dir("emonb")).expanduser().absolute()


def digest(*parts: object) -> str:
    """Hash arrays and bytes by their content, and anything else by its ``repr``."""
    state = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            state.update(f"{part.dtype}{part.shape}".encode() + part.tobytes())
        else:
            state.update(part if isinstance(part, bytes) else repr(part).encode())
        state.update(b"\0")
    return state.hexdigest()[:32]


def file_digest(path: Path) -> str:
    """Hash a file's content."""
    with open(path, "rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


@functools.cache
def code_digest(*patterns: str) -> str:
    """Hash the package's source files that match, so that changed code never meets old results."""
    paths = sorted(path for pattern in patterns for path in Path(__file__).parent.parent.glob(pattern))
    return digest(*(path.read_bytes() for path in paths))


def analysis_digest() -> str:
    """Hash all the code that a compiled loop or a feature set can be built on."""
    return code_digest("core.py", "_runtime/jit.py", "features/*.py")


class Store:
    """The cache's entries: a file each, which ends in a checksum. One that is damaged counts as missing."""

    def __init__(self) -> None:
        self.root = folder() / "arrays"

    def read(self, key: str) -> memoryview | None:
        """Return an entry's bytes, or None if it is missing."""
        try:
            with open(f"{self.root}/{key[:2]}/{key}", "rb", buffering=0) as stream:
                data = memoryview(stream.read())
        except OSError:
            return None
        content, checksum = data[:-4], int.from_bytes(data[-4:])
        return content if len(content) and zlib.crc32(content) == checksum else None

    def write(self, key: str, data: bytes) -> None:
        """Write an entry atomically. If the cache cannot be written, the work goes on without it."""
        try:
            with replacing(self.root / key[:2] / key) as draft:
                draft.write_bytes(data + zlib.crc32(data).to_bytes(4))
        except EmonbError:
            tell_once(f"Cannot write to the cache {self.root.parent}; going on without it. {REMEDY}")

    def get(self, key: str) -> dict[str, Array]:
        """Return the float32 arrays that :meth:`put` wrote; none if the entry is missing."""
        found, data, at = {}, self.read(key) or b"", 0
        while at < len(data):
            name, size, rows, columns = _HEADER.unpack_from(data, at)
            values = np.frombuffer(data, f"<f{size}", rows * abs(columns), at + _HEADER.size)
            found[name.decode()] = values.astype(np.float32).reshape(-1 if columns < 0 else (rows, columns))
            at += _HEADER.size + values.nbytes
        return found

    def put(self, key: str, arrays: Mapping[str, Array]) -> None:
        """Write float32 vectors or matrices, each named by a :func:`digest`. An ``.npz`` is far slower to open."""
        parts = []
        for name, values in arrays.items():
            kept, columns = narrowest(values), values.shape[1] if values.ndim == 2 else -1
            parts += [_HEADER.pack(name.encode(), kept.itemsize, len(values), columns), kept.tobytes()]
        self.write(key, b"".join(parts))

    def remember(self, key: str, compute: Callable[[], Array]) -> Array:
        """Return a vector or matrix, computing and storing it first if need be."""
        if not (found := self.get(entry := digest(key))):
            self.put(entry, found := {key: compute().astype(np.float32)})
        return found[key]


def sizes() -> dict[str, int]:
    """Return the bytes that each part of the cache takes."""
    return {part: sum(p.stat().st_size for p in (folder() / part).rglob("*") if p.is_file()) for part in PARTS}


def clear(*, corpora: bool = False) -> None:
    """Delete the cached arrays, and on request the downloaded corpora. Nothing else in the folder is touched."""
    for entry in folder().glob("arrays/[0-9a-f][0-9a-f]/*"):
        if len(entry.name) == 32 or entry.name.endswith(".part"):
            entry.unlink(missing_ok=True)
    for download in folder().glob("corpora/emonb-*") if corpora else ():
        shutil.rmtree(download)
