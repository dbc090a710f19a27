"""Finds the job that a pod belongs to, and writes Events in its namespace."""

import logging
import re

from nodeward.adapters.schedulers.kubernetes.api import Api, Json, Reply
from nodeward.adapters.schedulers.kubernetes.events import owner_event
from nodeward.adapters.schedulers.kubernetes.objects import controller_of
from nodeward.adapters.schedulers.kubernetes.permissions import NOTIFY_NEEDS, missing
from nodeward.model.owners import Owner

log = logging.getLogger(__name__)

NOTIFY = "nodeward.dev/notify"
# These are usually made by an object that the user knows better, such as a Deployment or a JobSet.
_GO_BETWEENS = {("apps/v1", "ReplicaSet"): "replicasets", ("batch/v1", "Job"): "jobs"}
# An owner reference may hold any text, and its name becomes part of a path.
_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?")


def owner_in(raw: Json) -> Owner | None:
    found = controller_of(raw)
    fields = (str(found.get(key, ""))[:253] for key in ("apiVersion", "kind", "name", "uid"))
    return Owner(*fields) if found else None


class KubernetesOwners:
    def __init__(self, api: Api) -> None:
        self._api, self._warned = api, set[str]()

    async def top_owner(self, namespace: str, owner: Owner) -> Owner:
        resource = _GO_BETWEENS.get((owner.api_version, owner.kind))
        if not (resource and _NAME.fullmatch(owner.name)):
            return owner
        path = f"/apis/{owner.api_version}/namespaces/{namespace}/{resource}/{owner.name}"
        raw = self._unless_refused(f"get {resource}", await self._api.call("GET", path))
        return (raw and raw["metadata"]["uid"] == owner.uid and owner_in(raw)) or owner

    async def write(self, namespace: str, about: Owner, key: str, event: str, text: str) -> None:
        body = owner_event(namespace, about, key, event, text)
        reply = await self._api.call("POST", f"/api/v1/namespaces/{namespace}/events", body)
        self._unless_refused("create events", reply)

    async def has_event(self, namespace: str, about: Owner, key: str) -> bool:
        """A dry run of a write needs no right to read a tenant's Events."""
        path, body = (
            f"/api/v1/namespaces/{namespace}/events",
            owner_event(namespace, about, key, "", ""),
        )
        reply = await self._api.call("POST", path, body, {"dryRun": "All"})
        self._unless_refused("create events", reply)
        return reply.status == 409

    async def destination(self, namespace: str) -> str:
        reply = await self._api.call("GET", f"/api/v1/namespaces/{namespace}")
        meta = self._unless_refused("get namespaces", reply).get("metadata", {})
        return str(meta.get("annotations", {}).get(NOTIFY, "")).strip()

    async def check_destinations(self) -> list[str]:
        return await missing(self._api, NOTIFY_NEEDS)

    def _unless_refused(self, what: str, reply: Reply) -> Json:
        """It raises only if another try may go better."""
        if reply.status == 403 and what not in self._warned:
            self._warned.add(what)
            log.warning("The owners of jobs may not be told: cannot %s. %s", what, reply.message)
        return {} if reply.status in (400, 403, 404, 409, 422) else reply.require()
