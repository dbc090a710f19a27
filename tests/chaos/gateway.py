"""Stands between a worker and a cluster, so a kill can land just before or after an effect."""

import json
import ssl
from contextlib import asynccontextmanager

import aiohttp
from aiohttp import web

from nodeward.programs.process import free_port


def effect_of(method, path, body):
    if path.startswith("/machines/"):
        return "reboot"
    if path.startswith("/actions/"):
        return "action"
    if path == "/tickets":
        return "ticket"
    if path.endswith("/eviction"):
        return "evict"
    if method != "PATCH":
        return None
    marks = json.loads(body).get("metadata", {}).get("annotations", {})
    if "nodeward.dev/hold" not in marks:
        return "intent"
    return "cordon" if marks["nodeward.dev/hold"] else "uncordon"


@asynccontextmanager
async def serving(handler):
    """Yields the port of a server that gives every request to `handler`."""
    app, port = web.Application(), free_port()
    app.router.add_route("*", "/{path:.*}", handler)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", port).start()
        yield port
    finally:
        await runner.cleanup()


@asynccontextmanager
async def gateway(world, cluster, strike):
    """Yields a port. `strike` may kill something, and says if it was the worker."""
    config = json.loads(cluster.kubeconfig.read_text())
    api, token = config["clusters"][0]["cluster"], config["users"][0]["user"]["token"]
    connector = aiohttp.TCPConnector(
        ssl=ssl.create_default_context(cafile=api["certificate-authority"]), limit=0
    )

    async def handle(request):
        body = await request.read()
        effect = effect_of(request.method, request.path, body)
        if effect == "ticket" and await world.outages["tracker"].fails():
            raise web.HTTPServiceUnavailable
        # The config has one address for the tickets and actions of all clusters.
        name, about = request.path.rpartition("/")[2], cluster
        if effect in ("ticket", "action"):
            about = world.cluster_of(name) or world.clusters[json.loads(body)["cluster"]]
        if effect and strike(about, effect, "before"):
            raise web.HTTPBadGateway
        match effect:
            case "action":
                about.run_action(name)
            case "reboot":
                await cluster.fleet.reboot(cluster.fleet.machines[name])
            case "ticket":
                world.records.tickets.append(json.loads(body))
            case _:
                return await forward(request, body, effect)
        strike(about, effect, "after")
        return web.Response()

    async def forward(request, body, effect):
        headers = {"Authorization": f"Bearer {token}", "Content-Type": request.content_type}
        reply = web.StreamResponse()
        try:
            async with session.request(
                request.method, api["server"] + request.raw_path, data=body or None, headers=headers
            ) as answer:
                if effect and answer.ok:
                    strike(cluster, effect, "after")
                reply.set_status(answer.status)
                await reply.prepare(request)
                async for chunk in answer.content.iter_any():
                    await reply.write(chunk)
        except (aiohttp.ClientError, OSError):
            # The worker must see what it would see with no gateway: a connection that breaks.
            if request.transport:
                request.transport.abort()
        return reply

    async with aiohttp.ClientSession(connector=connector) as session, serving(handle) as port:
        yield port
