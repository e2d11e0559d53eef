"""The many names that people give to a manifest's columns, and the many ways that they write a time."""

import math
import re
from collections import Counter

from emonb.core import EmonbError, tell_once
from emonb.corpora.cells import BLANKS, Row, Target, columns_of, number

FILE = r"(?:(?:audio|wav|sound|media|clip) ?)?(?:file ?)?(?:path|name)?|recording|utterance|fname"
"""Names for the column ``file``, once their underscores and hyphens are spaces."""
_LABEL = re.compile(r"(?:emotion ?)?(?:labels?|class|category)|emotions|annotation")
_RATER = re.compile(r"(?:rater|annotator|judge|coder|labell?er)(?: ?id| ?name)?")
_ROLES = {
    "start": "start|begin|beginning|onset|from|tmin|xmin|t1|tstart|t start",
    "end": "end|stop|finish|to|tmax|xmax|t2|tend|t end",
    "offset": "offset",
    "duration": "duration|dur|length",
}
_UNITS = {1.0: r"s|secs?|seconds|(?:hh )?(?:mm )?ss(?: ms| msec)?", 0.001: "ms|msec|millis|milliseconds"}
_UNITS |= {60.0: "min|mins|minutes"}
_CLOCK = re.compile(r"(?:(\d+) days?,? )?(?:(\d+):)?(\d+):([0-5]?\d(?:[.,]\d+)?)")
_HINTS = {"start": {"start", "begin", "onset"}, "end": {"end", "stop"}}


def plain(name: str) -> str:
    """Return a column's ``name`` with spaces in place of its punctuation.

    >>> plain("Begin Time - ss.msec"), plain("start_time (s)")
    ('begin time ss msec', 'start time s')
    """
    return " ".join(re.findall(r"[^\W_]+", name.lower()))


def may_name_files(name: str) -> bool:
    """Say whether a column of this ``name`` may be the one that lists the audio."""
    return bool(plain(name) and re.fullmatch(FILE, plain(name)))


def standardise(name: str, rows: list[Row], target: Target) -> list[Row]:
    """Give the columns of files, times, raters and labels their usual names, and turn times into seconds.

    Parameters
    ----------
    name : str
        What messages call the table.
    rows : list of Row
    target : Target
        If that is ``emotion`` and there is none, one like ``label`` stands in.

    Returns
    -------
    list of Row
    """
    header = list(rows[0][1])
    file = _file_column(name, rows)
    times = _time_columns(name, [column for column in header if column not in columns_of(target)])
    renamed = {file: "file"} | {column: role for role, (column, _) in times.items()}
    renamed |= {times["duration"][0]: "end"} if "duration" in times else {}
    if target == "emotion" and not any(column.partition(":")[0] == target for column in header):
        if len(labels := [column for column in header if _LABEL.fullmatch(plain(column))]) > 1:
            tell_once(f"{name}: both {labels[0]!r} and {labels[1]!r} may hold the labels. Choose with --target.")
        elif labels:
            renamed[labels[0]] = target
    if "rater" not in header and len(raters := [column for column in header if _RATER.fullmatch(plain(column))]) == 1:
        renamed[raters[0]] = "rater" if raters[0] not in columns_of(target) else raters[0]
    out: list[Row] = []
    for line, cells in rows:
        try:
            seconds = _seconds_of(cells, times)
        except ValueError as error:
            raise EmonbError(f"{name}, row {line}: {error}.") from error
        out.append((line, {renamed.get(column, column): cell for column, cell in cells.items()} | seconds))
    _refuse_unread_times(name, out, target)
    return out


def _file_column(name: str, rows: list[Row]) -> str:
    """Of the columns that may list the audio, prefer one with folders, and then one with file endings."""
    cells = rows[0][1]
    if "file" in cells:
        return "file"
    if not (candidates := list(filter(may_name_files, cells))):
        raise EmonbError(f"{name} has no column named `file`. Name the column of audio paths so, in the header.")
    return max(candidates, key=lambda c: (bool(re.search(r"\.\w{2,4}$", cells[c])), bool({*"/\\"} & {*cells[c]})))


def _time_columns(name: str, header: list[str]) -> dict[str, tuple[str, float]]:
    """Return the column, and its unit in seconds, that gives the ``start``, and the ``end`` or ``duration``."""
    found: dict[str, list[tuple[str, float]]] = {role: [] for role in _ROLES}
    for column in header:
        for role, words in _ROLES.items():
            for unit, spelling in _UNITS.items():
                stem = rf"(?:(?:seg|segment|utt|utterance|clip|time) ?)?(?:{words})(?: ?time| ?timestamp)?"
                if re.fullmatch(rf"{stem}(?: in)?(?: ?(?:{spelling})){'?' * (unit == 1)}", plain(column)):
                    found[role].append((column, unit))
    # An offset ends what an onset starts; without one, it starts what a duration ends.
    found["end" if found["start"] else "start"] += found.pop("offset") if found["start"] or found["duration"] else []
    found.pop("offset", None)
    if found["end"] or not found["start"]:
        del found["duration"]  # It only repeats the end, or the length of a whole file.
    for role, columns in found.items():
        stems = {re.sub("|".join(_UNITS.values()), "", plain(column)).strip() for column, _ in columns}
        if len(stems) > 1 and role not in header:
            raise EmonbError(f"{name}: both {columns[0][0]!r} and {columns[1][0]!r} may be the {role}. Rename one.")
    return {role: (role, 1.0) if role in header else columns[0] for role, columns in found.items() if columns}


def _seconds_of(cells: dict[str, str], times: dict[str, tuple[str, float]]) -> dict[str, str]:
    texts = [cells[column] for column, _ in times.values()]
    values = {}
    for role, (column, unit) in times.items():
        # Next to a number with a decimal point, or in milliseconds, a comma may group thousands.
        if re.fullmatch(r"[1-9]\d{0,2},\d{3}", cells[column]) and (unit < 1 or any("." in text for text in texts)):
            raise ValueError(f"{column} {cells[column]!r} may have a decimal or a thousands comma. Write it without")
        values[role] = seconds(cells[column], unit)
        if (value := values[role]) is not None and not math.isfinite(value):
            raise ValueError(f"{column} is {cells[column]!r}. Write seconds, or a clock time like 1:02:03.5")
    if "duration" in values:
        duration = values.pop("duration")
        values["end"] = duration if duration is None else (values["start"] or 0) + duration
    return {role: "" if value is None else f"{round(value, 9):.15g}" for role, value in values.items()}


def seconds(text: str, unit: float = 1.0) -> float | None:
    """Return a time in seconds; None if it is blank, and NaN if it is no time. A plain number is in this ``unit``.

    >>> seconds("1:02.5"), seconds("0 days 00:00:18"), seconds("1,5 s"), seconds("1500", 0.001)
    (62.5, 18.0, 1.5, 1.5)
    """
    if text.strip().lower() in BLANKS:
        return None
    if clock := _CLOCK.fullmatch(text.strip()):
        return sum(number(part or "0") * size for part, size in zip(clock.groups(), (86400, 3600, 60, 1)))
    if suffixed := re.fullmatch(r"(.*\d) ?(ms|s|sec)", text.strip().lower()):
        return number(suffixed[1]) * (0.001 if suffixed[2] == "ms" else 1)
    return number(text) * unit


def _refuse_unread_times(name: str, rows: list[Row], target: Target) -> None:
    """Raise if a time is missing that another column may hold, since each clip would run on to its file's end."""
    header = list(rows[0][1])
    missing = [role for role in ("start", "end") if role not in header]
    if not missing:
        return
    repeats = Counter((cells["file"], cells.get("rater"), cells.get("channel")) for _, cells in rows)
    commonest = repeats.most_common(1)[0][0][0]
    sample = [cells for _, cells in rows if cells["file"] == commonest]
    for column in header:
        if column in ("file", "start", "end", "channel", "rater", "speaker") or column.startswith(target):
            continue
        values = [seconds(cells[column]) for cells in sample]
        if not all(value is not None and math.isfinite(value) for value in values):
            continue
        named = any(_HINTS[role] & {*plain(column).split()} for role in missing)
        # Rows of one file that differ in a number are segments; so is a row with one time and a later number.
        varying = len(missing) == 2 and max(repeats.values()) > 1 and len(set(values)) == len(sample)
        later = missing == ["end"] and _follows_every_start(rows, column)
        if named or varying or later:
            raise EmonbError(
                f"{name}: the column {column!r} may hold times. If it does, name it `start`, `end` or `duration`, in "
                "seconds. If not, add empty columns `start` and `end`, to say that whole files are meant."
            )


def _follows_every_start(rows: list[Row], column: str) -> bool:
    pairs = [(seconds(cells["start"]) or 0, seconds(cells[column]) or 0) for _, cells in rows[:1000]]
    return len(pairs) > 1 and all(0 < later - start < 600 for start, later in pairs) and len({b for _, b in pairs}) > 1
