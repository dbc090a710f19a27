"""Open incidents as HealingTask resources. They are a view: nothing is ever read from them."""

from collections.abc import Awaitable, Callable, Mapping, Sequence

from nodeward.adapters.schedulers.kubernetes.api import Api, Json
from nodeward.adapters.schedulers.kubernetes.mirror import Mirror, Write, manifest
from nodeward.model.wording import one_line
from nodeward.views.models import IncidentView, Status

KIND = "HealingTask"

# A burst of incidents must not fill etcd.
MOST = 500
OVERFLOW = "zz-more.nodeward.dev"


class Tasks:
    def __init__(self, api: Api) -> None:
        self.mirror = Mirror(api, KIND)

    async def plan(
        self, status: Callable[[], Awaitable[Status]], seen: Mapping[str, Json]
    ) -> list[Write]:
        wanted, path, writes = _wanted((await status()).incidents), self.mirror.path, []
        for name, shown in wanted.items():
            there = seen.get(name)
            if there is None:
                writes.append(Write(name, "POST", path, manifest(KIND, name, None, shown)))
            elif there.get("status") != shown:
                body = manifest(KIND, name, there, shown)
                writes.append(Write(name, "PUT", f"{path}/{name}", body))
        for name in seen.keys() - wanted.keys():
            meta = seen[name]["metadata"]
            if "deletionTimestamp" not in meta:
                guard = {"preconditions": {"resourceVersion": meta["resourceVersion"]}}
                writes.append(Write(name, "DELETE", f"{path}/{name}", guard))
        return writes


def _wanted(incidents: Sequence[IncidentView]) -> dict[str, Json]:
    in_order = sorted(incidents, key=lambda i: (not i.cordoned, i.since, i.node))
    wanted = {incident.node: _shown(incident) for incident in in_order[:MOST]}
    if len(incidents) > MOST:
        wanted[OVERFLOW] = {"faults": f"{len(incidents) - MOST} more: see `nodeward status`"}
    return wanted


def _shown(incident: IncidentView) -> Json:
    shown = {
        "node": incident.node,
        "incident": incident.id,
        "pool": incident.pool,
        "faults": ",".join(incident.faults),
        "phase": incident.phase.value,
        "cordoned": incident.cordoned,
        "since": incident.since.strftime("%Y-%m-%dT%H:%M:%SZ"),
        "waitingFor": incident.waiting_for and one_line(incident.waiting_for, 1000),
        "ticket": incident.ticket_url or incident.ticket,
    }
    return {key: value for key, value in shown.items() if value is not None}
