"""The kinds of value that policies and the config are made of."""

import re
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainSerializer, model_validator
from pydantic.alias_generators import to_camel

from nodeward.model.wording import one_line

MINUTE, HOUR, DAY = 60.0, 3600.0, 86400.0

_UNITS = {"w": 7 * DAY, "d": DAY, "h": HOUR, "m": MINUTE, "s": 1.0, "ms": 0.001}
_PART = re.compile(r"(\d+(?:\.\d+)?) ?(ms|[wdhms]) ?")
_LONGEST = 3650 * DAY


class Section(BaseModel):
    """A block of a file: camelCase keys, none unknown, and a key that is null is left out."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        serialize_by_alias=True,
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _skip_blanks(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        known = {field.alias for field in cls.model_fields.values()}
        return {k: v for k, v in given.items() if v is not None or k not in known}


def parse_duration(given: object) -> float:
    """Seconds in `90s` or `1h30m`. A bare number is refused: its unit would be a guess."""
    text = "" if given == {} else str(given).strip()
    if text == "0":
        return 0.0
    if not 0 < len(text) < 100 or _PART.sub("", text):
        raise ValueError(
            f'"{one_line(text, 60)}" is not a duration. Write a number and a unit '
            "(ms, s, m, h, d or w), such as 90s, 5m or 1h30m"
        )
    seconds = sum(float(number) * _UNITS[unit] for number, unit in _PART.findall(text))
    if seconds > _LONGEST:
        raise ValueError(f'"{text}" is too long. The most allowed is 3650d')
    return seconds


def format_duration(seconds: float) -> str:
    left, parts = round(seconds * 1000), []
    for unit in ("d", "h", "m", "s", "ms"):
        count, left = divmod(left, round(_UNITS[unit] * 1000))
        if count:
            parts.append(f"{count}{unit}")
    return "".join(parts) or "0s"


def _parse_share(given: object) -> str:
    text = str(given).replace(" ", "")
    percent = re.fullmatch(r"(\d+(?:\.\d{1,3})?)%", text)
    if re.fullmatch(r"\d{1,9}", text) or (percent and float(percent[1]) <= 100):
        return text
    shown = one_line(str(given), 60)
    raise ValueError(f'"{shown}" is neither a count such as 3 nor a share from 0% to 100%')


def share_of(share: str, size: int, *, round_up: bool) -> int:
    """How many of `size` nodes a count or a percentage stands for."""
    if not share.endswith("%"):
        return int(share)
    # Whole numbers throughout: in floating point, 7% of 100 rounds up to 8.
    whole, rest = divmod(round(float(share[:-1]) * 1000) * size, 100_000)
    return whole + (round_up and rest > 0)


def _parse_name(given: object) -> object:
    if isinstance(given, str) and not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,252}", given):
        raise ValueError(f'"{given}" is not a name. Use letters, digits, ".", "_" and "-"')
    return given


Duration = Annotated[float, BeforeValidator(parse_duration), PlainSerializer(format_duration)]
Share = Annotated[str, BeforeValidator(_parse_share)]
Name = Annotated[str, BeforeValidator(_parse_name)]
