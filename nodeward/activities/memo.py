"""What a step's heartbeats carry. Temporal gives the last one to the step's next try."""

from dataclasses import dataclass, field


@dataclass(slots=True)
class Memo:
    # The gates have let a drain begin.
    has_begun: bool = False
    # The pods that it is about to evict: their namespace, name, UID and controller.
    evicting: list[list[str]] = field(default_factory=list)
