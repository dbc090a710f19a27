"""What the coordinator remembers of its chat channel."""

from dataclasses import dataclass, field
from typing import Literal

Kind = Literal["incident", "digest", "stop", "alarm"]


@dataclass(slots=True)
class Thread:
    kind: Kind
    # The node, pool or alarm that it is about, and its title for when that is over.
    subject: str
    title: str = ""
    # The chat's own name for it. Empty until it is known to be posted.
    name: str = ""
    # Marks of the buttons and of the rest that the top message should show, and that it does.
    due: tuple[int, int] = (0, 0)
    shown: tuple[int, int] | None = None
    # The calls for people that there have been, and that have been passed on.
    calls: int = 0
    called: int = 0
    told_until: float = 0.0
    # How it ended, and when. The thread is forgotten once that is said.
    outcome: str = ""
    ended_at: float = 0.0
    tried_at: float = 0.0
    failures: int = 0
    unsure_since: float = 0.0


@dataclass(slots=True)
class Channel:
    # By the ID of the incident, stop, alarm or digest.
    threads: dict[str, Thread] = field(default_factory=dict)
    # When the latest incidents got their threads.
    opened: list[float] = field(default_factory=list)
    digest: str = ""
    # The incidents in the digest, each with its node, and when the last one joined.
    in_digest: dict[str, str] = field(default_factory=dict)
    digest_grew_at: float = 0.0
    error: str = ""

    def set_outcome(self, topic: str, outcome: str) -> None:
        if thread := self.threads.get(topic):
            thread.outcome = outcome
