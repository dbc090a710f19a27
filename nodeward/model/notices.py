"""A cloud's notice of maintenance on a node's machine."""

from dataclasses import dataclass

from nodeward.model.runbooks import Step


@dataclass(frozen=True, slots=True)
class Notice:
    # The same for as long as one event lasts. Where the agent names no event, a node's next
    # event may have it again, so forget it once the node has no notice.
    id: str
    # "aws", "gcp" or "azure".
    provider: str
    # The provider's own word for the event.
    kind: str
    # When the provider starts its work, in seconds since the epoch. None: the agent does not say.
    deadline: float | None = None
    # REBOOT, POWER_CYCLE or REPLACE, whichever clears the event. None: the provider does the work
    # itself, so the node only has to be empty until the notice goes.
    remedy: Step | None = None
