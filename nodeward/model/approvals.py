"""A question to a person, and the reminders that come before its deadline."""

from dataclasses import dataclass, replace

from nodeward.model.reasons import Reason
from nodeward.model.runbooks import Step

# The shares of the time allowed at which people are reminded.
_REMINDERS = (0.5, 0.9)


@dataclass(frozen=True, slots=True)
class Approval:
    """It is about one step of one incident."""

    id: str
    step: Step
    expires: float
    asked_at: float = 0.0
    reminders: int = 0

    @property
    def next_due(self) -> float:
        """The next reminder, or else the deadline."""
        return next(iter(self._reminder_times[self.reminders :]), self.expires)

    @property
    def _reminder_times(self) -> list[float]:
        return [self.asked_at + share * (self.expires - self.asked_at) for share in _REMINDERS]

    def reminded(self, now: float) -> "Approval":
        """Reminders that fell due together, as after an outage, are given as one."""
        return replace(self, reminders=sum(at <= now for at in self._reminder_times))

    def reminder(self) -> Reason:
        return Reason("ApprovalReminder", step=self.step, until=self.expires)

    def waiting_for(self, node: str, cause: Reason | None = None) -> Reason:
        return Reason(
            "AwaitingApproval", cause, step=self.step, until=self.expires, node=node, id=self.id
        )


def ask_for(step: Step, incident: str, timeout: float, now: float) -> Approval:
    return Approval(f"{incident}-{step}-{int(now * 1000):x}", step, now + timeout, now)
