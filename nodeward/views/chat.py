"""Chat messages, in no service's own format."""

from dataclasses import dataclass, field
from typing import Literal

from nodeward.views.models import Chapter


@dataclass(frozen=True, slots=True)
class Button:
    action: str
    label: str
    # Comes back with the click. It is never cut.
    value: str
    style: Literal["plain", "primary", "danger"] = "plain"
    # A question to ask before the click counts.
    confirm: str = ""
    for_admins: bool = False


@dataclass(frozen=True, slots=True)
class Card:
    """A thread's top message, the most important first."""

    title: str
    summary: str
    facts: dict[str, str] = field(default_factory=dict)
    chapters: list[Chapter] = field(default_factory=list)
    # Each label with its URL.
    links: dict[str, str] = field(default_factory=dict)
    buttons: list[Button] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Click:
    """A press of a button, whose origin is proven. Whether the user may is not yet known."""

    action: str
    value: str
    user: str
    user_name: str
    channel: str
    thread: str = ""
