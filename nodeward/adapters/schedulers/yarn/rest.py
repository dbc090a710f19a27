"""Reads YARN's REST API with curl, which also runs over SSH and speaks Kerberos."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from nodeward.adapters.schedulers.batch.jobs import uid_on
from nodeward.adapters.schedulers.batch.shell import Shell
from nodeward.adapters.schedulers.unreadable import as_name, explain, in_range
from nodeward.config.schedulers import Yarn
from nodeward.errors import ServiceError
from nodeward.policies.drain.pods import Pod

Json = dict[str, Any]

# A host is listed once for each port that it has had. The first state in this order wins.
ALIVE = ("RUNNING", "UNHEALTHY", "NEW", "DECOMMISSIONING")
_GONE = ("DECOMMISSIONED", "LOST", "REBOOTED", "SHUTDOWN")
_GPU = "yarn.io/gpu"
_CONTAINER = re.compile(r"container_(?:e\d+_)?(\d+_\d+)_(\d+)_\d+")


@dataclass(frozen=True, slots=True)
class NodeManager:
    host: str
    state: str
    rack: str = ""
    labels: list[str] = field(default_factory=list)
    gpus: int = 0
    containers: int = 0
    web_port: str = ""
    # Why its entry cannot be read. The host is then "" if even that is unknown.
    problem: str = ""


class Rest:
    def __init__(self, shell: Shell, settings: Yarn) -> None:
        self._shell, self._settings = shell, settings
        self._cluster = f"{settings.url.rstrip('/')}/ws/v1/cluster"

    async def node_managers(self) -> dict[str, NodeManager]:
        listed = await self._from_manager("nodes")
        with _parsing_reply():
            found = [_read_manager(raw) for raw in _each((listed["nodes"] or {}).get("node"))]
        found.sort(key=lambda n: -ALIVE.index(n.state) if n.state in ALIVE else -len(ALIVE))
        found.sort(key=lambda n: bool(n.problem))
        return {manager.host: manager for manager in found}

    async def containers(self, manager: NodeManager) -> list[Pod]:
        """Only the node knows which applications are on it, and only the manager their size."""
        address = f"{urlsplit(self._cluster).scheme}://{manager.host}:{manager.web_port}"
        listed = await self._get(f"{address}/ws/v1/node/containers")
        pods, applications = [], {}
        with _parsing_reply():
            for raw in _each((listed["containers"] or {}).get("container")):
                if raw["state"] == "DONE":
                    continue
                if not (parts := _CONTAINER.fullmatch(raw["id"])):
                    raise ServiceError(f"{manager.host} lists a container with no usable ID")
                if parts[1] not in applications:
                    applications[parts[1]] = await self._application(parts[1], int(parts[2]))
                pods.append(in_range(_pod(manager.host, raw, *applications[parts[1]])))
        return pods

    async def _application(self, number: str, attempt: int) -> tuple[Json, list[Json]]:
        path = f"apps/application_{number}"
        application = (await self._from_manager(path))["app"]
        listed = await self._from_manager(
            f"{path}/appattempts/appattempt_{number}_{attempt:06}/containers"
        )
        return application, _each((listed.get("containers") or listed).get("container"))

    async def _from_manager(self, path: str) -> Json:
        # A standby sends its callers on to the active one, which needs the credentials too. They
        # never go from HTTPS to HTTP.
        schemes = f"=https,{urlsplit(self._cluster).scheme}"
        follow = ("--location-trusted", "--proto-redir", schemes, "--max-redirs", "3")
        return await self._get(f"{self._cluster}/{path}", *follow)

    async def _get(self, url: str, *options: str) -> Json:
        text = await self._shell.ask(
            *self._settings.curl,
            *("--silent", "--show-error", "--fail", "--globoff", "--noproxy", "*", *options),
            *("--max-time", f"{self._settings.timeout / 2:g}"),
            *("--header", "Accept: application/json", url),
        )
        with _parsing_reply():
            return dict(json.loads(text) or {})


@contextmanager
def _parsing_reply() -> Iterator[None]:
    try:
        yield
    except (
        AttributeError,
        KeyError,
        TypeError,
        ValueError,
        OverflowError,
        RecursionError,
    ) as error:
        raise ServiceError(f"YARN's reply is not as documented ({error!r:.100})") from error


def _each(listed: Any) -> list[Any]:
    """YARN writes a list of one as just that item."""
    return listed if isinstance(listed, list) else [listed] if listed else []


def _read_manager(raw: Any) -> NodeManager:
    try:
        return in_range(_node_manager(raw))
    except Exception as error:  # noqa: BLE001 - one node must not stop the list
        host = raw.get("nodeHostName") if isinstance(raw, dict) else None
        is_named = isinstance(host, str) and as_name(host) == host
        return NodeManager(str(host) if is_named else "", "", problem=explain("record", error))


def _node_manager(raw: Json) -> NodeManager:
    # A guess at the state or the containers could make a busy node look empty.
    if raw["state"] not in (*ALIVE, *_GONE):
        raise ValueError(f"its state is unknown: {raw['state']}")
    port = str(raw.get("nodeHTTPAddress") or "").rpartition(":")[2]
    shares = _gpus_in(raw.get("usedResource")) + _gpus_in(raw.get("availableResource"))
    return NodeManager(
        host=raw["nodeHostName"].strip(),
        state=raw["state"],
        rack=str(raw.get("rack") or ""),
        labels=_each(raw.get("nodeLabels")),
        gpus=_gpus_in(raw.get("totalResource")) or shares,
        containers=int(str(raw.get("numContainers", None if raw["state"] in ALIVE else 0))),
        web_port=port if port.isdecimal() else "",
    )


def _gpus_in(resource: Json | None) -> int:
    listed = ((resource or {}).get("resourceInformations") or {}).get("resourceInformation")
    return sum(int(item["value"]) for item in _each(listed) if item["name"] == _GPU)


def _gpus_of(container: Json) -> int:
    resources = container.get("allocatedResources") or {}
    # Some releases write a map as a list of entries.
    entries = {entry["key"]: entry["value"] for entry in _each(resources.get("entry"))}
    return int((entries or resources).get(_GPU, 0))


def _pod(host: str, raw: Json, application: Json, containers: list[Json]) -> Pod:
    queue, user = (in_range(application[key].strip()) for key in ("queue", "user"))
    return Pod(
        namespace=queue,
        name=raw["id"],
        uid=uid_on(host, raw["id"]),
        terminating=raw["state"] == "KILLING",
        owner=str(application["id"]),
        gpus=sum(_gpus_of(c) for c in containers if c["containerId"] == raw["id"]),
        labels={"queue": queue, "user": user},
        immovable=True,
        job_gpus=sum(map(_gpus_of, containers)),
        job_nodes=len({container.get("assignedNodeId") for container in containers}),
    )
