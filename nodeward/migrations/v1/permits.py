"""Permits, and so the spend, come from the history alone."""

from collections import defaultdict
from collections.abc import Iterable

from nodeward.migrations.v1.history import Task
from nodeward.model.runbooks import Step
from nodeward.policies.coordinator.admission import Admission
from nodeward.policies.coordinator.assessment import Assessment

# A permit's number is a time in milliseconds, which a history gives only to within a moment.
_MOMENT = 1000


def recorded_permits(tasks: Iterable[Task]) -> dict[str, set[int]]:
    permits = defaultdict[str, set[int]](set)
    for item in (item for task in tasks for item in task.items):
        if (item.kind, item.name) == ("scheduled", "deliverOrders"):
            for orders in (delivery["orders"] for delivery in item.args[0]):
                permits[orders["node"]] |= {orders["permit"]} - {0}
    return permits


def granting_only(unsent: dict[str, set[int]]) -> type[Admission]:
    """An admission that grants no permit but these, each at its own time."""

    class Recorded(Admission):
        def grant(self, found: Assessment, step: Step) -> None:
            state, incident = self._state, found.incident
            permit = min(unsent.get(incident.node, ()), default=0)
            if not 0 < permit <= max(state.counter, self._now * 1000) + _MOMENT:
                return
            super().grant(found, step)
            if spend := state.spend.pop(str(incident.permit), None):
                state.spend[str(permit)] = spend
            incident.permit = permit

    return Recorded
