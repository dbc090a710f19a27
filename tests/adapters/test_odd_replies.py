"""Replies that a healthy API server cannot be made to give, from a stand-in on loopback."""

import asyncio
import json

import pytest
from aiohttp import web

from nodeward.adapters.schedulers.kubernetes import api as api_module
from nodeward.adapters.schedulers.kubernetes import feed as feed_module
from nodeward.adapters.schedulers.kubernetes.api import Api
from nodeward.adapters.schedulers.kubernetes.scheduler import KubernetesScheduler
from nodeward.adapters.temporal.locks import Locks
from nodeward.config.models import Kubernetes
from nodeward.policies.drain.pods import Pod
from nodeward.programs.process import free_port
from tests.rig import until


@pytest.fixture
async def serve(tmp_path):
    stops = []

    async def serve(handler):
        app, port = web.Application(), free_port()
        app.router.add_route("*", "/{path:.*}", handler)
        runner = web.AppRunner(app, shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", port).start()
        config = {
            "current-context": "c",
            "clusters": [{"name": "c", "cluster": {"server": f"http://127.0.0.1:{port}"}}],
            "contexts": [{"name": "c", "context": {"cluster": "c"}}],
        }
        (tmp_path / "kubeconfig").write_text(json.dumps(config))
        api = Api(Kubernetes(kubeconfig=tmp_path / "kubeconfig"))
        await api.connect()
        stops.extend([api.close, runner.cleanup])
        return api

    yield serve
    for stop in stops:
        await stop()


@pytest.mark.parametrize(
    ("status", "cause", "blocker"),
    [
        (201, None, ""),
        (404, None, ""),
        (409, None, ""),
        (403, {"reason": "NamespaceTerminating"}, "will be removed with its namespace"),
        (403, None, "cannot be evicted (403: said the server)"),
        (429, {"message": "The disruption budget keep needs 1"}, "PodDisruptionBudget keep"),
        (429, None, "cannot be evicted (429"),
        (500, None, "cannot be evicted (500"),
    ],
)
async def test_each_reply_to_an_eviction(serve, status, cause, blocker):
    async def reply(request):
        assert (await request.json())["deleteOptions"] == {"preconditions": {"uid": "u"}}
        details = {"causes": [cause]} if cause else None
        return web.json_response({"message": "said the server", "details": details}, status=status)

    said = await KubernetesScheduler(await serve(reply), Kubernetes(), Locks("lab")).evict(
        Pod("ns", "db", "u")
    )
    assert blocker in said
    assert bool(said) == bool(blocker)


@pytest.mark.parametrize("trouble", ["410", "stall", "garbage"])
async def test_a_broken_watch_is_followed_by_a_fresh_list(serve, monkeypatch, trouble):
    monkeypatch.setattr(feed_module, "_WATCH_SECONDS", 1)
    monkeypatch.setattr(api_module, "_WATCH_GRACE", 0)
    lists, seen = iter([["old", "kept"]]), {}

    async def reply(request):
        if "watch" not in request.query:
            items = [{"metadata": {"name": name}} for name in next(lists, ["kept", "new"])]
            return web.json_response({"metadata": {"resourceVersion": "1"}, "items": items})
        stream = web.StreamResponse()
        await stream.prepare(request)
        if "new" in seen or trouble == "stall":
            await asyncio.Event().wait()
        gone = json.dumps({"type": "ERROR", "object": {"code": 410}})
        await stream.write(f"{gone if trouble == '410' else '<html>'}\n".encode())
        return stream

    feed = feed_module.Feed(await serve(reply), "/api/v1/nodes", seen.__setitem__)
    following = asyncio.create_task(feed.follow(lambda _: None))
    try:
        await until(lambda: "new" in seen)
    finally:
        following.cancel()
    assert [name for name, item in seen.items() if item] == ["kept", "new"]
