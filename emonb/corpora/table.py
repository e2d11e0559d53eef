"""Reading a manifest into rows, however a spreadsheet saved it."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from emonb._runtime.files import unguard
from emonb.core import EmonbError, tell
from emonb.corpora.cells import Row, tidy
from emonb.corpora.columns import may_name_files

MOST_ROWS = 500_000
MOST_BYTES = 200_000_000
# A few accents cannot tell the Latin code pages apart, so the Western one stands for them all.
_ENCODINGS = "utf-8 utf-8-sig utf-16 utf-16-le utf-16-be cp1252 cp1251 cp1253 cp932 gb18030 cp949".split()  # noqa: SIM905
_SEPARATORS = ",;\t|"
_MOST_TITLES = 100  # Lines above the header.
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def column_names(place: str, cells: list[str]) -> list[str]:
    """Return the ``cells`` of a header, tidied. If two are the same, the error names the ``place``."""
    names = [":".join(map(tidy, unguard(cell).split(":", 1))) for cell in cells]
    if twice := [name for name, count in Counter(names).items() if name and count > 1]:
        raise EmonbError(f"{place}: two columns are named {twice[0]!r}. Rename one.")
    return names


def read_rows(path: Path) -> list[Row]:
    """Return the rows under the header of a CSV file or a workbook."""
    try:
        if path.stat().st_size > MOST_BYTES:
            raise EmonbError(f"{path} is over {MOST_BYTES // 10**6} MB, too large for a manifest. Split it.")
        (line, cells), *lines = _sheet(path) if path.suffix.lower() in WORKBOOKS else _separated(path)
    except OSError as error:
        raise EmonbError(f"Cannot read {path}: {error.strerror or error}. Give the path of a manifest.") from error
    header, rows = column_names(f"{path}, row {line}", cells), list[Row]()
    files = ["file"] if "file" in header else list(filter(may_name_files, header))
    for line, cells in lines:
        row = {name: unguard(cell.strip()) for name, cell in zip(header, cells + [""] * len(header)) if name}
        # The header may be repeated, and a spreadsheet may sum up its columns.
        if any(row.values()) and not any(tidy(row[name]) in (name, "total", "sum") for name in files[:1]):
            rows.append((line, row))
    if not rows:
        raise EmonbError(f"{path} has a header and no rows. List one audio file on each row.")
    return rows


def _header(lines: Sequence[Sequence[str]]) -> int | None:
    """Find the header: the first line with a cell ``file``, or else the last with a like name above the first file."""
    alike = None
    for i, cells in enumerate(lines[:_MOST_TITLES]):
        if "file" in map(tidy, cells):
            return i
        if alike is not None and any(re.search(r"\w\.[a-z]\w{1,3}$", cell, re.IGNORECASE) for cell in cells):
            break
        alike = i if any(map(may_name_files, cells)) else alike
    return alike


def _check_header(path: Path, top: int | None, lines: int) -> int:
    if top is None:
        raise EmonbError(f"{path} has no column named `file`. Name the column of audio paths so, in the header.")
    if lines - top - 1 > MOST_ROWS:
        raise EmonbError(f"{path} has more than {MOST_ROWS:,} rows. Split it.")
    return top


def _sheet(path: Path) -> list[tuple[int, list[str]]]:
    """Return the numbered rows, from the header on, of the one sheet of a workbook that lists files."""
    import pandas

    try:
        options: dict[str, Any] = {"header": None, "dtype": object, "na_filter": False, "nrows": MOST_ROWS + 200}
        frames = pandas.read_excel(path, sheet_name=None, engine="calamine", **options)
    except Exception as error:  # Each format has its own.
        raise EmonbError(f"{path} is not a workbook that can be read ({error}). Save it again, or as CSV.") from error
    sheets = {name: frame.map(as_text).to_numpy().tolist() for name, frame in frames.items()}
    listing = [name for name, lines in sheets.items() if _header(lines) is not None]
    if len(listing) > 1:
        raise EmonbError(f"{path} lists files on both the sheets {listing[0]!r} and {listing[1]!r}. Keep them on one.")
    lines = sheets[listing[0]] if listing else []
    return list(enumerate(lines, 1))[_check_header(path, _header(lines), len(lines)) :]


def as_text(value: Any) -> str:
    """Return the ``value`` of a workbook's or a DataFrame's cell as text. A span of time is given in seconds."""
    return str(value.total_seconds() if hasattr(value, "total_seconds") else value).strip()


def _separated(path: Path) -> list[tuple[int, list[str]]]:
    """Return the numbered rows of a CSV file, from the header on."""
    lines = list(io.StringIO(read_text(path), newline=""))
    split = [[cell.strip(' "\r\n') for cell in re.split(f"[{_SEPARATORS}]", line)] for line in lines[:_MOST_TITLES]]
    top = _check_header(path, _header(split), len(lines))
    # The separator is the one beside the name of the files' column. In a lone column, a comma is part of a file's name.
    place = max(range(len(split[top])), key=lambda i: (tidy(split[top][i]) == "file", may_name_files(split[top][i])))
    separator = ["\t", *re.findall(f"[{_SEPARATORS}]", lines[top])][: place + 2][-1]
    reader, rows, line = csv.reader(lines[top:], delimiter=separator, skipinitialspace=True), [], top + 1
    try:
        for cells in reader:
            rows.append((line, cells))
            columns = len(rows[0][1])
            if any(cell.strip() for cell in cells[columns:]):
                raise csv.Error(f"more cells than columns. Put quotes around any cell that holds {separator!r}")
            if any(_swallows_rows(cell, separator, columns) for cell in cells):
                raise csv.Error("a quotation mark opens here and takes in the next rows. Close or remove it")
            line = top + reader.line_num + 1
    except csv.Error as error:
        raise EmonbError(f"{path}, row {line}: {error}.") from error
    return rows


def _swallows_rows(cell: str, separator: str, columns: int) -> bool:
    later = cell.splitlines()[1:]
    return any(line.count(separator) >= columns - 1 and re.search(r"\w\.\w{3,4}\b", line) for line in later)


def read_text(path: Path) -> str:
    """Return a file's text, in whichever encoding it was saved."""
    import chardet

    data = path.read_bytes()
    encoding = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)["encoding"] or ""
    try:
        text = data.decode(encoding).lstrip("\ufeff")
    except (LookupError, UnicodeError) as error:
        raise EmonbError(f"{path} is not a text file. Save it as CSV in UTF-8, or as .xlsx.") from error
    if not (text.isascii() or encoding.lower().startswith("utf")):
        tell(
            f"{path.name} does not state its encoding and was read as {encoding}. If letters look wrong, save as UTF-8."
        )
    return text
