"""The keys for planned work: rollouts, and a cloud's maintenance."""

from nodeward.model.fields import DAY, Duration, Section
from nodeward.policies.spec.drains import Mode
from nodeward.policies.spec.selectors import Selector
from nodeward.policies.spec.unhealthy import Approvable


class PlannedWork(Section):
    approve: list[Approvable] | None = None
    """The steps that wait for a person's approval. Left out: each step that needs one for every
    fault that can lead to it."""
    drain: Mode | None = None
    """Takes the place of `drain.mode` for planned work."""
    reboot_when: Selector | None = None
    """Nodes with these labels ask for a reboot, and get one in the rollout `reboot-POOL`. A node
    asks again by losing the labels and getting them back."""
    provider_notices: bool = True
    """Drain a node before its cloud's maintenance, and clear the event if a driver can."""
    notice_lead: Duration = DAY
    """How long before the cloud's deadline that work may begin."""
