"""Stands between a worker and the world, so a kill can land just before or after an effect."""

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
async def gateway(lab, strike, run_action):
    """Yields a port. `strike(effect, moment)` may kill something, and says if it was the worker."""
    config = json.loads(lab.kubernetes.kubeconfig("engine").read_text())
    cluster, token = config["clusters"][0]["cluster"], config["users"][0]["user"]["token"]
    connector = aiohttp.TCPConnector(
        ssl=ssl.create_default_context(cafile=cluster["certificate-authority"]), limit=0
    )

    async def forward(request):
        body = await request.read()
        effect = effect_of(request.method, request.path, body)
        if effect and strike(effect, "before"):
            raise web.HTTPBadGateway
        if effect == "action":
            run_action(request.path.rpartition("/")[2])
            strike(effect, "after")
            return web.Response()
        server = lab.panel.url if effect in ("reboot", "ticket") else cluster["server"]
        headers = {"Authorization": f"Bearer {token}", "Content-Type": request.content_type}
        reply = web.StreamResponse()
        try:
            async with session.request(
                request.method, server + request.raw_path, data=body or None, headers=headers
            ) as answer:
                if effect and answer.ok:
                    strike(effect, "after")
                reply.set_status(answer.status)
                await reply.prepare(request)
                async for chunk in answer.content.iter_any():
                    await reply.write(chunk)
        except (aiohttp.ClientError, OSError):
            # The worker must see what it would see with no gateway: a connection that breaks.
            if request.transport:
                request.transport.abort()
        return reply

    app, port = web.Application(), free_port()
    app.router.add_route("*", "/{path:.*}", forward)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    async with aiohttp.ClientSession(connector=connector) as session:
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", port).start()
            yield port
        finally:
            await runner.cleanup()
