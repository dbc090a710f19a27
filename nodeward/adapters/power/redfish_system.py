"""The machine behind a Redfish BMC: finding it, reading its power, and resetting it."""

import asyncio
from dataclasses import dataclass
from typing import Any

import httpx

from nodeward.adapters.power.base import NotSentError, not_sent
from nodeward.adapters.power.redfish_client import RedfishClient, Reply, at, list_at
from nodeward.errors import ServiceError
from nodeward.model.wording import listing

_MOST_SYSTEMS = 8
_TASK_FAILED = ("Exception", "Killed", "Cancelled")


@dataclass(frozen=True, slots=True)
class System:
    bmc: RedfishClient
    url: httpx.URL
    # As it was when it was found.
    described: Any

    @property
    def name(self) -> str:
        return self.bmc.quote(_name(self.url))

    @property
    def action(self) -> Any:
        return at(self.described, "Actions", "#ComputerSystem.Reset")

    def reset_url(self) -> httpx.URL:
        return self.bmc.link(at(self.action, "target"), "reset action")

    async def power(self) -> object:
        return at(await self.bmc.read(self.url), "PowerState")

    async def reset_types(self) -> list[str]:
        """Empty if the BMC does not say. Its answer to the reset then decides."""
        offered = list_at(self.action, "ResetType@Redfish.AllowableValues")
        if not offered and (info := at(self.action, "@Redfish.ActionInfo")):
            described = await self.bmc.get(self.bmc.link(info, "list of reset types"))
            for parameter in list_at(described.body, "Parameters"):
                if at(parameter, "Name") == "ResetType":
                    offered = list_at(parameter, "AllowableValues")
        return [str(value) for value in offered]

    async def reset(self, reset_type: str) -> Reply:
        bmc = self.bmc
        # One POST, and no redirect is followed: that would be a second one.
        reply = await bmc.call("POST", self.reset_url(), {"ResetType": reset_type})
        if not 200 <= reply.status < 300:
            said = f"{bmc.host} answered {reply.status} to {reset_type}: {bmc.complaint(reply)}"
            raise not_sent(reply.status, said) if 400 <= reply.status < 500 else ServiceError(said)
        return reply

    async def reset_and_follow(self, reset_type: str) -> None:
        reply = await self.reset(reset_type)
        if reply.status == 202 and (monitor := reply.headers.get("Location")):
            try:
                await _follow_task(self.bmc, self.bmc.link(monitor, "task monitor"))
            except ServiceError as error:
                raise ServiceError(f"{reset_type} was accepted, but {error}") from None


async def find_system(bmc: RedfishClient, name: str) -> System:
    """The system of that name. With no name, the only one that can be reset."""
    systems = bmc.link(at(await bmc.read_root(), "Systems", "@odata.id"), "list of systems")
    if name:
        url = bmc.link(f"{str(systems).rstrip('/')}/{name}", "system")
        return System(bmc, url, await bmc.read(url))
    page = await bmc.read(systems)
    members = list_at(page, "Members")
    urls = [bmc.link(at(member, "@odata.id"), "system") for member in members or [None]]
    # NVIDIA lists its GPU baseboard beside the host. It is not read: it may be what has failed.
    urls = [url for url in urls if not _name(url).startswith("HGX_")] or urls
    count = at(page, "Members@odata.count")
    has_more = at(page, "Members@odata.nextLink") or count not in (None, 0, len(members))
    if not has_more and len(urls) <= _MOST_SYSTEMS:
        found = [System(bmc, url, await bmc.read(url)) for url in urls]
        hosts = [system for system in found if system.action] or found[:1]
        if len(hosts) == 1:
            return hosts[0]
    names = bmc.quote(listing([_name(url) for url in urls]))
    raise NotSentError(f"{bmc.host} has several systems ({names}). Set system to the right one")


def _name(url: httpx.URL) -> str:
    return url.path.rstrip("/").rpartition("/")[2]


async def _follow_task(bmc: RedfishClient, monitor: httpx.URL) -> None:
    while True:
        reply = await bmc.get(monitor)
        state = at(reply.body, "TaskState")
        # A BMC may drop the monitor as soon as the task has ended.
        if reply.status in (404, 410):
            return
        if reply.status >= 300 or state in _TASK_FAILED:
            raise ServiceError(f"its task on {bmc.host} failed: {bmc.complaint(reply)}")
        # Some BMCs link to the task itself, which answers 200 while it runs.
        if state == "Completed" or (reply.status != 202 and not state):
            return
        wait = reply.headers.get("Retry-After", "")
        await asyncio.sleep(min(max(float(wait), 0.1), 5) if wait.isdecimal() else 1)
