"""The keys for planned work: rollouts, and a cloud's maintenance."""

from nodeward.model.fields import DAY, Duration, Section
from nodeward.policies.spec.drains import Mode
from nodeward.policies.spec.selectors import Selector
from nodeward.policies.spec.unhealthy import Approvable


class PlannedWork(Section):
    approve: list[Approvable] | None = None
    """The steps that need approval. By default, a step needs it if it does for every fault that can
    lead to that step."""
    drain: Mode | None = None
    """Overrides `drain.mode` for planned work."""
    reboot_when: Selector | None = None
    """Nodes with these labels are rebooted in the rollout `reboot-POOL`. For another reboot, remove
    the labels and add them again."""
    provider_notices: bool = True
    """Drain a node before its cloud's maintenance, and clear the event if a driver can."""
    notice_lead: Duration = DAY
    """How long before the cloud's deadline that work may begin."""
