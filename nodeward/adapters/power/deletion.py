"""Replaces a cloud machine by deleting its Node or its NodeClaim, for a controller to act on."""

from urllib.parse import quote

from nodeward.adapters.power.base import NotSentError, RebootRequest, not_sent
from nodeward.adapters.schedulers.kubernetes.api import Api
from nodeward.adapters.schedulers.kubernetes.permissions import Permission, missing
from nodeward.adapters.schedulers.kubernetes.scheduler import KubernetesScheduler

_CLAIMS = "/apis/karpenter.sh/v1/nodeclaims"


class Deleter:
    # A deletion names its object's UID, so a second one cannot hit the replacement.
    repeatable = True

    def __init__(self, api: Api, kind: str) -> None:
        self._api, self._kind = api, kind

    async def send(self, request: RebootRequest) -> None:
        if self._kind == "Node":
            path, uid = f"/api/v1/nodes/{quote(request.node, safe='')}", request.uid
        else:
            path, uid = await self._claim(request)
        reply = await self._api.call("DELETE", path, {"preconditions": {"uid": uid}})
        if 400 <= reply.status < 500 and reply.status not in (404, 409):
            raise not_sent(reply.status, f"the {self._kind} was not deleted: {reply.message}")
        if reply.status >= 500:
            reply.require()

    async def trouble(self, request: RebootRequest) -> str:
        return ""

    async def withdraw(self, node: str) -> None:
        """A deletion cannot be undone."""

    async def check(self) -> list[str]:
        if self._kind == "Node":
            return await missing(self._api, [Permission("nodes", ("delete",))])
        return await missing(
            self._api, [Permission("nodeclaims", ("get", "delete"), "karpenter.sh")]
        )

    async def _claim(self, request: RebootRequest) -> tuple[str, str]:
        if not request.claim:
            raise NotSentError("no NodeClaim owns the node")
        path = f"{_CLAIMS}/{quote(request.claim, safe='')}"
        reply = await self._api.call("GET", path)
        if not reply.ok:
            raise not_sent(reply.status, f"its NodeClaim cannot be read: {reply.message}")
        # The claim must point back, or a node could have its neighbour deleted.
        if reply.body.get("status", {}).get("nodeName") != request.node:
            raise NotSentError(f"the NodeClaim {request.claim} belongs to another node")
        return path, reply.body["metadata"]["uid"]


def create(settings: str, scheduler: KubernetesScheduler) -> Deleter:
    return Deleter(scheduler.api, settings)
