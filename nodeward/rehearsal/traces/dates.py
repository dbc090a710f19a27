"""Times as spreadsheets write them. One that could mean two days is refused."""

import re
import warnings
from collections.abc import Iterable
from datetime import datetime, timedelta, tzinfo

from dateutil import parser

from nodeward.rehearsal.traces.trace import DateOrder

_NUMERIC = re.compile(r"(\d{1,2})([./-])(\d{1,2})\2(\d{4}|\d{2})(?!\d)(.*)")
_NUMBER = re.compile(r"\d+([.,]\d+)?")
# Parsing with two different defaults reveals a missing year, month or day.
_DEFAULTS = (datetime(2001, 1, 1), datetime(2004, 3, 2))  # noqa: DTZ001
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)  # noqa: DTZ001
_HINT = "Write it as 2026-01-31 14:05"


def order_of(texts: Iterable[str]) -> DateOrder | None:
    """The order that the dates themselves prove, as 31/01/2026 does and 26/01/31 does not."""
    found = filter(None, map(_NUMERIC.match, texts))
    numbers = [(int(date[1]), int(date[3])) for date in found if len(date[4]) == 4]
    day_first, month_first = any(a > 12 for a, _ in numbers), any(b > 12 for _, b in numbers)
    if day_first == month_first:
        return None
    return DateOrder.DAY_FIRST if day_first else DateOrder.MONTH_FIRST


def read_time(text: str, order: DateOrder | None, zone: tzinfo) -> float:
    """Seconds since the epoch. `zone` is for a time that names none. Raises ValueError."""
    if _NUMBER.fullmatch(text):
        number = float(text.replace(",", "."))
        if 1e9 <= number < 4e9 or 1e12 <= number < 4e12:
            return number if number < 4e9 else number / 1000
        if 36_526 <= number < 73_051:
            # A date cell that has lost its format, from 2000 to 2099.
            when = _SPREADSHEET_EPOCH + timedelta(seconds=round(number * 86_400))
            return when.replace(tzinfo=zone).timestamp()
    try:
        when = datetime.fromisoformat(text)
    except ValueError:
        when = _read_loosely(text, order)
    if not 1971 <= when.year < 2200:
        raise ValueError(f"is in the year {when.year}. {_HINT}")
    return (when if when.tzinfo else when.replace(tzinfo=zone)).timestamp()


def _read_loosely(text: str, order: DateOrder | None) -> datetime:
    if found := _NUMERIC.match(text):
        first, second, year = int(found[1]), int(found[3]), f"20{found[4]}"[-4:]
        if order is None and (first != second or year != found[4]):
            raise ValueError("could have the day or the month first. Give --date-order dmy or mdy")
        day, month = (first, second) if order is DateOrder.DAY_FIRST else (second, first)
        if month > 12:
            raise ValueError(f"is no date in the order {order or 'dmy or mdy'}")
        text = f"{year}-{month:02}-{day:02}{found[5]}"
    # Left alone, dateutil reads GMT+2 the POSIX way, as two hours behind.
    text = re.sub(r"(?:GMT|UTC)(?=[+-]\d)", "", text)
    try:
        with warnings.catch_warnings(action="error", category=parser.UnknownTimezoneWarning):
            one, other = (parser.parse(text, default=default) for default in _DEFAULTS)
    except parser.UnknownTimezoneWarning:
        raise ValueError("has a zone's abbreviation. Write an offset such as +02:00") from None
    except (ValueError, OverflowError):
        raise ValueError(f"is not a time. {_HINT}") from None
    if one != other or _NUMBER.fullmatch(text):
        raise ValueError(f"is not a whole date. {_HINT}")
    when: datetime = one
    return when
