"""The pager and the owners of jobs, with the real Kubernetes and the engine's own rights."""

import pytest
from aiohttp import web

from nodeward.adapters.schedulers.kubernetes.feed import items
from nodeward.adapters.schedulers.kubernetes.owners import NOTIFY
from tests.adapters.chat.slack_kit import serving
from tests.builders import LOST, alert
from tests.rig import CONTAINERS, until


@pytest.mark.slow
async def test_a_deployments_owner_is_told_and_an_approval_is_paged(rig):
    got, space = {"/pages": [], "/team": []}, f"/api/v1/namespaces/{rig.name}"
    is_up, refused = False, []

    async def handler(request):
        if request.path == "/team" and not is_up:
            refused.append(1)
            return web.Response(status=503)
        got[request.path].append(await request.json())
        return web.Response(status=202)

    async with serving(handler) as url:
        config = {
            "paging": {"pagerduty": {"routingKey": "0" * 32, "url": f"{url}pages"}},
            "jobOwners": {"team": {"namespaces": rig.name, "webhook": {"url": f"{url}team"}}},
        }
        (machine,) = await rig.start(1, config, rule={"approve": ["reboot"]})
        meta = {"name": rig.name, "annotations": {NOTIFY: "team"}}
        await rig.create("/api/v1/namespaces", {"metadata": meta})
        labels, spec = {"app": "web"}, {**CONTAINERS, "nodeSelector": {"pool": rig.name}}
        template = {"metadata": {"labels": labels}, "spec": spec}
        web_spec = {"replicas": 2, "selector": {"matchLabels": labels}, "template": template}
        deployments = f"/apis/apps/v1/namespaces/{rig.name}/deployments"
        await rig.create(deployments, {"metadata": {"name": "web"}, "spec": web_spec})

        async def is_running():
            return len(await items(rig.api, f"{space}/pods", {"fieldSelector": running})) == 2

        running = "status.phase=Running"
        await until(is_running)
        await rig.fire(alert(LOST, machine))
        await until(lambda: refused and got["/pages"])
        # The message outlives the worker that evicted the pods.
        await rig.stop()
        is_up = True
        await rig.run()
        await until(lambda: got["/team"])
        events = await items(rig.api, f"{space}/events", {"fieldSelector": "source=nodeward"})
        assert sorted(e["involvedObject"]["kind"] for e in events) == ["Deployment", "Pod", "Pod"]
        assert [message["jobs"] for message in got["/team"]] == [["Deployment/web"]]

        assert "Nobody was paged" in str(await rig.cli("check"))
        await rig.cli("approve", machine.name)
        await rig.released(machine)

        def actions():
            key = got["/pages"][0]["dedup_key"]
            return [page["event_action"] for page in got["/pages"] if page["dedup_key"] == key]

        await until(lambda: "resolve" in actions())
        assert actions() == ["trigger", "resolve"]
        assert len(got["/team"]) == 1
