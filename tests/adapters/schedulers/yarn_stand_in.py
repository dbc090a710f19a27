"""A ResourceManager and its NodeManagers, as Hadoop's documentation and source have them."""

from dataclasses import dataclass, field

from aiohttp import web

ALIVE = ("RUNNING", "DECOMMISSIONING")
APPLICATION = "application_1700000000000_0007"


@dataclass
class NodeManager:
    state: str = "RUNNING"
    containers: list[str] = field(default_factory=list)
    # An application that ran here goes on elsewhere, and needs this node's output.
    serves_data: bool = False
    starts: bool = True


class YarnStandIn:
    def __init__(self, exclude_file, names):
        self.file, self.nodes = exclude_file, {name: NodeManager() for name in names}
        self.excluded, self.harm, self.refreshes, self._containers = set(), [], 0, 0
        self.file.write_text("")
        self.needs_credentials = False

    def launch(self, name):
        self._containers += 1
        self.nodes[name].containers.append(
            f"container_e02_1700000000000_0007_01_{self._containers:06}"
        )
        return self.nodes[name].containers[-1]

    def finish(self, container):
        for node in self.nodes.values():
            node.containers = [other for other in node.containers if other != container]
        self.settle()

    def settle(self):
        for node in self.nodes.values():
            if node.state == "DECOMMISSIONING" and not (node.containers or node.serves_data):
                node.state = "DECOMMISSIONED"

    def refresh(self):
        self.refreshes += 1
        self.excluded = set()
        for line in self.file.read_text(errors="replace").splitlines():
            for word in line.split():
                if word.startswith("#"):
                    break
                self.excluded.add(word)
        for name, node in self.nodes.items():
            if node.state in ALIVE:
                node.state = "DECOMMISSIONING" if name in self.excluded else "RUNNING"
        self.settle()

    async def start(self, name):
        node = self.nodes[name]
        if node.starts and node.state not in ALIVE and name not in self.excluded:
            node.state = "RUNNING"

    async def stop(self, name):
        self.nodes[name].state, self.nodes[name].containers = "DECOMMISSIONED", []

    async def command(self, *arguments):
        match arguments:
            case ("rmadmin", "-refreshNodes", "-g", "-1", "-server"):
                self.refresh()
            case ("container", "-signal", container, "FORCEFUL_SHUTDOWN"):
                self.finish(container)
            case ("version",):
                pass
            case _:
                # Any other refresh ends containers, at once or when its time is up.
                self.harm.append(f"yarn {' '.join(arguments)}")
                return 255, "Usage: yarn"
        return 0, ""

    def routes(self):
        application = f"/ws/v1/cluster/apps/{APPLICATION}"
        attempt = f"{application}/appattempts/appattempt_1700000000000_0007_000001"
        replies = {
            "/ws/v1/cluster/nodes": self._nodes,
            "/ws/v1/node/containers": self._on_node,
            application: lambda _: {"app": {"id": APPLICATION, "queue": "gpu", "user": "trainer"}},
            f"{attempt}/containers": self._of_attempt,
        }

        async def reply(request):
            if self.needs_credentials and "Authorization" not in request.headers:
                raise web.HTTPUnauthorized
            if request.url.host == "standby":
                raise web.HTTPTemporaryRedirect(request.url.with_host("active"))
            return web.json_response(replies[request.path](request))

        return [web.get(path, reply) for path in replies]

    def _nodes(self, request):
        gpus = {"resourceInformation": [{"name": "yarn.io/gpu", "value": 2}]}
        listed = [
            {
                "id": f"{name}:45454",
                "nodeHostName": name,
                "nodeHTTPAddress": f"{name}:{request.url.port}" if node.state in ALIVE else "",
                "state": node.state,
                "rack": "/r1",
                "numContainers": len(node.containers),
            }
            | (
                {"nodeLabels": ["h100"], "totalResource": {"resourceInformations": gpus}}
                if node.state in ALIVE
                else {}
            )
            for name, node in self.nodes.items()
        ]
        # What is left of each NodeManager's earlier life on another port.
        stale = [{"id": f"{n}:1", "nodeHostName": n, "state": "LOST"} for n in self.nodes]
        alive = [old for old in stale if self.nodes[old["nodeHostName"]].state in ALIVE]
        return {"nodes": {"node": [*listed, *alive]}}

    def _on_node(self, request):
        listed = [{"id": c, "state": "RUNNING"} for c in self.nodes[request.url.host].containers]
        return {"containers": {"container": _as_yarn_lists(listed)}}

    def _of_attempt(self, _):
        one_gpu = {"entry": _as_yarn_lists([{"key": "yarn.io/gpu", "value": "1"}])}
        listed = [
            {"containerId": c, "assignedNodeId": f"{name}:45454", "allocatedResources": one_gpu}
            for name, node in self.nodes.items()
            for c in node.containers
        ]
        return {"container": _as_yarn_lists(listed)}


def _as_yarn_lists(items):
    return items[0] if len(items) == 1 else items
