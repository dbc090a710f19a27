"""Defaults that have changed. `check` says them, and so does `status` after an upgrade."""

from nodeward.model.fields import DAY
from nodeward.model.wording import moment

_SHOWN_FOR = 7 * DAY

CHANGED_DEFAULTS = (
    "A plain Job or StatefulSet is not a gang. If its pods cannot run without each other, give "
    "them the label nodeward.dev/gang.",
    "A pod that is well past its grace period does not block a remedy. To wait for it, set "
    "drain.hungPods: wait.",
    "A node that offers only some of its GPUs has GPUDeviceLost. To only report that, list "
    "{type: GPUAllocatableLow, enableHealing: false}.",
)
REDFISH_DEFAULT = "Redfish cuts the power. For a warm reset, set resetType: ForceRestart."


def after_upgrade(upgraded_at: float, now: float) -> list[str]:
    until = upgraded_at + _SHOWN_FOR
    if not upgraded_at or now >= until:
        return []
    news = " ".join([*CHANGED_DEFAULTS, REDFISH_DEFAULT])
    return [f"New since the upgrade: {news} This shows until {moment(until)}."]
