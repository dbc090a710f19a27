"""A page, as a pager gets it."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class PageText:
    cluster: str
    urgent: bool
    summary: str
    # One line for each of the first few things that need a person.
    details: list[str] = field(default_factory=list)
    nodes: list[str] = field(default_factory=list)
    # The fleet page, if its address is known.
    link: str = ""
