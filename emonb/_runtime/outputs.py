"""Keeping a command's output from replacing any file that it did not write, or that has been edited since."""

import contextlib
import zipfile
from collections.abc import Iterable
from pathlib import Path

from emonb._runtime import cache, files
from emonb.core import EmonbError


def require_free(path: Path, endings: Iterable[str] = (), member: str = "") -> None:
    """Raise unless we may write to a ``path``, which must have one of the ``endings`` if there are any.

    It may be new, empty, exactly as :func:`remember` saw it, or a zip archive with this ``member`` and so one of ours.
    """
    if (endings := list(endings)) and path.suffix.lower() not in map(str.lower, endings):
        raise EmonbError(f"The name {path} must end in {' or '.join(endings)}.")
    if not path.exists() or path.is_file() and (not path.stat().st_size or cache.Store().read(_key(path))):
        return
    if holds(path, member):
        return
    raise EmonbError(f"{path} exists, and may hold your work. Choose another name.")


def holds(path: Path, member: str) -> bool:
    """Say whether a ``path`` is a zip archive with this ``member``."""
    if not zipfile.is_zipfile(path):
        return False
    with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as file:
        return member in file.namelist()
    return False


def remember(path: Path) -> None:
    """Note that we wrote this file, so that the same command can run again."""
    cache.Store().write(_key(path), b"ours")


def require_unedited(out: Path) -> None:
    """Raise unless :func:`publish` may replace what is in the folder ``out``."""
    for name in sorted(files.require_ours(out, ["index.html"])):
        require_free(out / name)


def publish(site: Path, out: Path) -> None:
    """Do as :func:`emonb._runtime.files.publish`, for files that users edit: raise if they have."""
    require_unedited(out)
    files.publish(site, out)
    for path in site.iterdir():
        remember(out / path.name)


def _key(path: Path) -> str:
    return cache.digest("output", str(path.resolve()), cache.file_digest(path))
