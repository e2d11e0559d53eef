"""Writing files so that nothing is half written, wiped, or run as a formula."""

import csv
import io
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from emonb.core import EmonbError

LEDGER = ".emonb-files.json"
_FORMULA = re.compile(r"'*(?![-+]?[\d.]+(?:e[-+]?\d+)?$)[=+\-@\t\r]")


@contextmanager
def replacing(path: Path, remedy: str = "Free some space or choose another place.") -> Iterator[Path]:
    """Yield a temporary path that takes the place of ``path`` only if the block succeeds."""
    draft = path.with_name(f".{os.urandom(8).hex()}.part{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        if isinstance(error, PermissionError) and path.exists():  # Windows locks a file that is open.
            remedy = "Close it in any other program, such as Excel, or choose another name."
        raise EmonbError(f"Cannot write {path}: {error.strerror}. {remedy}") from error


def write_csv(stream: IO[str], header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write a table. Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(_guarded(header))
    writer.writerows(map(_guarded, rows))


def as_csv(row: Sequence[Any]) -> str:
    """Return one row as :func:`write_csv` would write it, without the end of the line."""
    write_csv(text := io.StringIO(), row, [])
    return text.getvalue()[:-1]


def _guarded(row: Sequence[Any]) -> list[Any]:
    return [f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row]


def save_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write a table to a file in UTF-8, atomically."""
    with replacing(path) as draft, open(draft, "w", encoding="utf-8", newline="") as stream:
        write_csv(stream, header, rows)


def save_columns(path: Path, columns: Mapping[str, Iterable[Any]]) -> None:
    """Do as :func:`save_csv`, for a table that is given by ``columns``."""
    save_csv(path, list(columns), zip(*columns.values()))


def distinct(names: Iterable[str]) -> list[str]:
    """Return a header's ``names``, with an underscore after any that came before.

    >>> distinct(["fold", "file", "fold"])
    ['fold', 'file', 'fold_']
    """
    seen: dict[str, None] = {}
    for name in names:
        while name in seen:
            name += "_"
        seen[name] = None
    return list(seen)


def unguard(cell: str) -> str:
    """Take off the apostrophe that :func:`write_csv` put on.

    >>> unguard("'=1+1"), unguard("'tis")
    ('=1+1', "'tis")
    """
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def require_ours(out: Path, names: Iterable[str]) -> set[str]:
    """Return the relative paths that we have written under ``out``. Raises if one of ``names`` is another's."""
    ledger = out / LEDGER
    ours = set(json.loads(ledger.read_text(encoding="utf-8"))) if ledger.is_file() else set()
    if out.is_file():
        raise EmonbError(f"{out} is a file. Name a folder.")
    for name in sorted(set(names) - ours):
        if (out / name).exists():
            raise EmonbError(f"{out / name} was not written by emonb. Move it, or choose another folder.")
    return ours


def claim(out: Path, names: Iterable[str]) -> set[str]:
    """Record that we are about to write these relative paths under ``out``; return all that are ours there."""
    ours = require_ours(out, names := set(names)) | names
    with replacing(out / LEDGER) as draft:
        draft.write_text(json.dumps(sorted(ours)), encoding="utf-8")
    return ours


def publish(site: Path, out: Path) -> None:
    """Copy a folder into ``out``. Our earlier files there are replaced or removed; others are left alone."""
    names = {path.relative_to(site).as_posix() for path in site.rglob("*") if path.is_file()}
    stale = claim(out, names) - names
    for name in names:
        with replacing(out / name) as draft:
            shutil.copyfile(site / name, draft)
    for name in stale:
        if (out / name).resolve().is_relative_to(out.resolve()):
            (out / name).unlink(missing_ok=True)
    with replacing(out / LEDGER) as draft:
        draft.write_text(json.dumps(sorted(names)), encoding="utf-8")
