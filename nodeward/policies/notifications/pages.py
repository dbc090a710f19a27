"""What the coordinator remembers of its pager."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Paged:
    """Something that needs a person."""

    since: float
    # The key of its page. Empty until it has lasted long enough for one.
    page: str = ""


@dataclass(slots=True)
class Page:
    urgent: bool
    opened_at: float
    is_storm: bool = False
    # It rises when it takes a need. `shown` is the version that the pager `shown_by` has.
    version: int = 1
    shown: int = 0
    shown_by: str = ""
    # Once this is set, the pager may have the page, whatever it answered.
    tried_at: float = 0.0
    failures: int = 0
    error: str = ""
    # When it last took a need.
    grew_at: float = 0.0
