"""What the text of one cell means, however it was typed."""

import difflib
import math
import re
import unicodedata
from collections.abc import Sequence

from emonb.core import EmonbError

BLANKS = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "?"}
"""What programs and people write for a missing value."""

Row = tuple[int | None, dict[str, str]]
"""A line number, if it has one, and the cells by column name."""
Target = str | tuple[str, ...]
"""What is to be learnt: the name of a column of classes, or a tuple of the names of rating scales."""


def target_of(target: str, ratings: str | Sequence[str] = ()) -> Target:
    """Return what a user asks for: the ``ratings``, which may be one text with commas, or else the ``target``.

    >>> target_of("Emotion"), target_of("emotion", "Arousal, valence")
    ('emotion', ('arousal', 'valence'))
    """
    names = map(tidy, ratings.split(",") if isinstance(ratings, str) else ratings)
    scales = tuple(dict.fromkeys(filter(None, names)))
    if scales and tidy(target) != "emotion":
        raise EmonbError("Give --target for classes or --ratings for numbers, and not both.")
    return scales or tidy(target)


def columns_of(target: Target) -> tuple[str, ...]:
    """Return the name of each column that a ``target`` stands for."""
    return (target,) if isinstance(target, str) else target


def tidy(text: str) -> str:
    """Fold letter case, spacing and Unicode forms, so that one word has one spelling.

    >>> tidy("  Very  ANGRY ")
    'very angry'
    """
    text = re.sub(r"[\x00-\x1f\u200b\ufeff]", " ", unicodedata.normalize("NFKC", text))
    return " ".join(text.lower().replace("i\u0307", "i").split())  # Turkish İ leaves its dot behind.


def word(text: str) -> str:
    """Tidy a label or a speaker. A spreadsheet's 3 and 3.0 are the same as 03."""
    text = tidy(text).removesuffix(".")
    whole = re.fullmatch(r"(-?[0-9]{1,15})([.,]0)?", text)
    return str(int(whole[1])) if whole else "" if text in BLANKS else text


def number(text: str) -> float:
    """Return the number in a cell, which may have a decimal comma or a percent sign; NaN if there is none.

    >>> number("1,5"), number("25%"), number("1.200,5"), number("1 200.5")
    (1.5, 0.25, 1200.5, 1200.5)
    """
    text = tidy(text).replace("\u2212", "-")
    if grouped := re.fullmatch(r"-?\d{1,3}([,. '])\d{3}(?:\1\d{3})*(?!\1)[.,]\d+", text):  # As in 1,200.5.
        text = text.replace(grouped[1], "")
    try:
        return float(text.replace(",", ".").removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        return math.nan


def number_in(cells: dict[str, str], column: str) -> float | None:
    """Return the number in a ``column`` of a row's ``cells``; None if it is blank. Raises ValueError for other text."""
    if (text := tidy(cells.get(column, ""))) in BLANKS:
        return None
    if not math.isfinite(value := number(text)):
        raise ValueError(f"{column} is {text!r}. Write a plain number, or leave it blank")
    return value


def require_column(name: str, header: list[str], column: str) -> None:
    """Raise unless the ``header`` of the table ``name`` has this ``column``."""
    if column not in header:
        raise EmonbError(f"{name} has no column {column!r}.{closest(column, header)} It has: {', '.join(header)}.")


def closest(word: str, options: list[str]) -> str:
    """Return a question that offers the nearest option, or nothing if none is near."""
    return "".join(f" Did you mean {near!r}?" for near in difflib.get_close_matches(word, options, 1))
