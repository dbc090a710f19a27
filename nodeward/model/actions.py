"""What is written on a node about a site's own action, where no workflow reset can erase it."""

from dataclasses import dataclass
from typing import Literal

# `unknown`: it was stopped or lost from sight, and a person has been told.
Standing = Literal["running", "done", "failed", "unknown"]


@dataclass(frozen=True, slots=True)
class ActionIntent:
    """Written before the action is started. A node's hold keeps the latest of each name."""

    name: str
    attempt: int
    began: float
    # When its time is up, or when it ended.
    until: float
    boot_id: str
    standing: Standing = "running"
    # A rung that plainly fails makes way for the next one.
    is_rung: bool = False

    def may_run(self, now: float) -> bool:
        return self.standing == "running" and now < self.until

    def forbids_remedies(self, attempt: int, now: float) -> bool:
        """Half-written firmware must not be power-cycled. Only a person's retry lifts this."""
        is_settled = self.standing == "done" or (self.standing == "failed" and self.is_rung)
        return self.may_run(now) or (self.attempt >= attempt and not is_settled)
