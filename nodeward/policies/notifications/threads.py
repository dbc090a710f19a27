"""What the coordinator remembers of its chat channel."""

from dataclasses import dataclass, field
from typing import Literal

from nodeward.model.reasons import Reason

ThreadKind = Literal["incident", "digest", "stop", "alarm", "rollout"]


@dataclass(slots=True)
class Thread:
    kind: ThreadKind
    # The node, pool, alarm or rollout that it is about.
    subject: str
    title: Reason | None = None
    # The chat's own name for it. Empty until it is known to be posted.
    name: str = ""
    # Checksums of the buttons and of the rest: what the top message should show, and what it does.
    due: tuple[int, int] = (0, 0)
    shown: tuple[int, int] | None = None
    # How often people had to be called, and how often they were.
    calls: int = 0
    called: int = 0
    told_until: float = 0.0
    # How it ended, and when. The thread is forgotten once that is posted.
    outcome: Reason | None = None
    ended_at: float = 0.0
    tried_at: float = 0.0
    failures: int = 0
    unsure_since: float = 0.0


@dataclass(slots=True)
class Channel:
    # When the latest incidents got their threads.
    opened: list[float] = field(default_factory=list)
    # The topic of the digest, and when the last incident joined it.
    digest: str = ""
    digest_grew_at: float = 0.0
    error: str = ""
