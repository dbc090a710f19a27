"""Pieces of the sentences that operators read."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from difflib import get_close_matches
from functools import lru_cache

_YEAR_9999 = 253_370_764_800


@lru_cache(maxsize=256)
def moment(at: float) -> str:
    return as_time(at).strftime("%Y-%m-%d %H:%M:%S UTC")


def as_time(at: float) -> datetime:
    """An impossible time from one node must not break a page that shows all of them."""
    return datetime.fromtimestamp(min(round(at, 3), _YEAR_9999) if at > 0 else 0, UTC)


def listing(items: Sequence[str], most: int = 5, separator: str = ", ") -> str:
    shown = separator.join(items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most} more"


def counted(number: int, thing: str) -> str:
    return f"{number} {thing}" if number == 1 else f"{number} {thing}s"


def one_line(text: str, most: int = 300) -> str:
    """Make outside text safe for a log or a terminal: no control characters, and bounded."""
    if not (text := text[: most * 4]).isprintable():
        text = "".join(c if c.isprintable() else " " for c in text)
    plain = " ".join(text.split())
    return plain if len(plain) <= most else plain[: most - 1] + "…"


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A hint to append to a complaint, or nothing when no choice is close."""
    by_lower = {choice.lower(): choice for choice in choices}
    close = get_close_matches(word[:300].lower(), by_lower, n=1)
    return f' (did you mean "{by_lower[close[0]]}"?)' if close else ""
