"""A light stand-in for many API servers. It lists, watches, reads and patches nodes.

Every other list is empty, and every other write is accepted and forgotten.
"""

import asyncio
import itertools
import json
import time
from collections import defaultdict
from contextlib import asynccontextmanager, suppress

from aiohttp import web

from benchmarks.bench import POOL
from nodeward.lab.machines import Machine
from nodeward.programs.process import free_port

_GPU_LABELS = {"nvidia.com/cuda.driver-version.full": "570.124.06", **POOL}


def machine(cluster, number):
    labels = {"example.com/rack": f"rack-{number // 16}", **_GPU_LABELS}
    return Machine(f"{cluster}-gpu-{number}.compute.example.com", labels)


class ApiServers:
    def __init__(self, size):
        self.size, self.url, self.cordoned_at = size, "", {}
        self._patched, self._watches, self._versions = {}, defaultdict(set), itertools.count(2)

    def kubeconfig(self, cluster):
        return {
            "current-context": cluster,
            "contexts": [{"name": cluster, "context": {"cluster": cluster, "user": cluster}}],
            "clusters": [{"name": cluster, "cluster": {"server": f"{self.url}/{cluster}"}}],
            "users": [{"name": cluster, "user": {"token": "none"}}],
        }

    def _node(self, cluster, number):
        if patched := self._patched.get((cluster, number)):
            return patched
        node = machine(cluster, number).node()
        node["metadata"] |= {
            "uid": f"{cluster}-{number}",
            "resourceVersion": "1",
            "creationTimestamp": "2026-01-31T12:00:00Z",
        }
        node["status"]["nodeInfo"]["bootID"] = f"boot-{cluster}-{number}"
        return {"spec": {}, **node}

    async def handle(self, request):
        cluster, *path = request.path.strip("/").split("/")
        is_nodes = path == ["api", "v1", "nodes"]
        if request.query.get("watch"):
            return await self._watch(request, cluster if is_nodes else "")
        if path[:3] == ["api", "v1", "nodes"] and not is_nodes:
            number = int(path[3].partition(".")[0].rpartition("-")[2])
            if request.method == "PATCH":
                self._patch(cluster, number, await request.json())
            return web.json_response(self._node(cluster, number))
        if request.method != "GET" or path == ["apis"]:
            return web.json_response({})
        if path[0] != "api" or "limit" not in request.query:
            return web.json_response({}, status=404)
        start, size = int(request.query.get("continue", 0)), self.size * is_nodes
        end = min(size, start + int(request.query["limit"]))
        metadata = {"resourceVersion": "1", "continue": str(end) * (end < size)}
        items = [self._node(cluster, number) for number in range(start, end)]
        return web.json_response({"metadata": metadata, "items": items})

    def _patch(self, cluster, number, patch):
        node = self._patched[cluster, number] = self._node(cluster, number)
        meta = node["metadata"]
        meta["annotations"] = _merged(meta.get("annotations", {}), patch["metadata"]["annotations"])
        meta["resourceVersion"] = str(next(self._versions))
        node["spec"] = _merged(node["spec"], patch["spec"])
        if node["spec"].get("unschedulable"):
            self.cordoned_at.setdefault(meta["name"], time.monotonic())
        for watch in self._watches[cluster]:
            watch.put_nowait(json.dumps({"type": "MODIFIED", "object": node}))

    async def _watch(self, request, cluster):
        response, events = web.StreamResponse(), asyncio.Queue()
        await response.prepare(request)
        self._watches[cluster].add(events)
        with suppress(TimeoutError, ConnectionError):
            async with asyncio.timeout(int(request.query["timeoutSeconds"])):
                while True:
                    await response.write(f"{await events.get()}\n".encode())
        self._watches[cluster].remove(events)
        return response


def _merged(values, patch):
    return {key: value for key, value in (values | patch).items() if value is not None}


@asynccontextmanager
async def api_servers(size):
    servers, port = ApiServers(size), free_port()
    runner = web.ServerRunner(web.Server(servers.handle), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    servers.url = f"http://127.0.0.1:{port}"
    try:
        yield servers
    finally:
        await runner.cleanup()
