"""The boots that kubelets have announced. Kubernetes keeps such an Event for an hour."""

from nodeward.adapters.schedulers.kubernetes.api import Api
from nodeward.adapters.schedulers.kubernetes.events import EVENTS
from nodeward.adapters.schedulers.kubernetes.feed import items
from nodeward.adapters.schedulers.kubernetes.objects import time_of
from nodeward.errors import ServiceError
from nodeward.faults.boots import REPORTS_WITHIN


async def announced_boots(api: Api) -> dict[str, float]:
    """The earliest time at which each node's kernel may have started."""
    query = {"fieldSelector": "reason=Rebooted,involvedObject.kind=Node"}
    try:
        events = await items(api, EVENTS, query)
    except ServiceError:
        # `nodeward check` reports a missing right.
        return {}
    # The time of creation is by the API server's clock.
    events.sort(key=lambda event: event["metadata"]["creationTimestamp"])
    return {
        event["involvedObject"].get("name", ""): time_of(event["metadata"]["creationTimestamp"])
        - REPORTS_WITHIN
        for event in events
    }
