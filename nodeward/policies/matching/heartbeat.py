"""The alert that always fires, and so proves the path from the rules to the coordinator."""

from dataclasses import dataclass

from nodeward.model.fields import MINUTE

HEARTBEAT = "NodewardHeartbeat"
# This label of the heartbeat has a fingerprint of the rules that it came with.
FINGERPRINT = "rules"
# In place of a fingerprint, for rules from before there was a heartbeat.
OLDER_RELEASE = "older"

# A receiver passes on every second heartbeat, which keeps the coordinator's history short.
STORE_EVERY = 1.5 * MINUTE
_LATE_AFTER = 5 * MINUTE
_FAULTS_REPEAT_EVERY = 30 * MINUTE


@dataclass(frozen=True, slots=True)
class Heartbeat:
    at: float
    fingerprint: str
    # Without a route of its own in Alertmanager, it repeats only as often as the faults do.
    has_own_route: bool

    @property
    def late_after(self) -> float:
        return _LATE_AFTER + (0 if self.has_own_route else _FAULTS_REPEAT_EVERY)


@dataclass(frozen=True, slots=True)
class Rules:
    """The fingerprint of the config's rules, and those of the rules that Prometheus evaluates."""

    # Empty if the site does not use the shipped rules.
    wanted: str = ""
    # None if Prometheus could not be asked.
    loaded: tuple[str, ...] | None = None
