"""Maintenance windows: the hours of the week in which nodes may be disturbed."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime, time, timedelta
from typing import Annotated, Literal, Self, get_args
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, Field, ValidationInfo, model_validator

from nodeward.model.fields import Section
from nodeward.model.wording import did_you_mean

Day = Literal["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
_DAYS = get_args(Day)


def _time_of_day(text: str) -> str:
    if not re.fullmatch(r"([01]?\d|2[0-3]):[0-5]\d", text):
        raise ValueError(f'"{text}" is not a time of day from 00:00 to 23:59')
    return text.zfill(5)


TimeOfDay = Annotated[str, AfterValidator(_time_of_day)]


class Window(Section):
    """It opens on each of `days`. An `end` that is not after `start` lies in the next day."""

    days: list[Day] = Field(default=list(_DAYS), min_length=1)
    """The days on which the window opens."""
    start: TimeOfDay
    """When it opens."""
    end: TimeOfDay
    """When it closes. If this is not after `start`, it means the next day."""
    time_zone: str
    """An IANA time zone, such as `Europe/Berlin` or `UTC`."""

    @model_validator(mode="after")
    def _zone_exists(self, info: ValidationInfo) -> Self:
        # Check only when loading a file, which sets a context. Workflows may not read the disk.
        if info.context and self.time_zone not in (zones := available_timezones()):
            hint = did_you_mean(self.time_zone, zones)
            raise ValueError(f'timeZone "{self.time_zone}" is unknown{hint}. One is Europe/Berlin')
        return self

    def spans(self, now: float) -> Iterator[tuple[float, float]]:
        zone = ZoneInfo(self.time_zone)
        today = datetime.fromtimestamp(now, zone).date()
        for day in (today + timedelta(days=offset) for offset in range(-1, 15)):
            if _DAYS[day.weekday()] in self.days:
                last_day = day + timedelta(days=self.end <= self.start)
                opens = datetime.combine(day, time.fromisoformat(self.start), zone)
                closes = datetime.combine(last_day, time.fromisoformat(self.end), zone)
                yield opens.timestamp(), closes.timestamp()


def next_window(windows: Sequence[Window], now: float) -> tuple[float, float]:
    """When the window that is open now, or else the next one, opens and closes."""
    spans = (span for window in windows for span in window.spans(now))
    return min((opens, closes) for opens, closes in spans if closes > max(now, opens))
