"""An alert reaches its own node or none, and `status` says why."""

import json
import time

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from nodeward.adapters.metrics.cluster_label import cluster_label_problems
from nodeward.config.models import Config
from nodeward.views.status import status_of
from tests.builders import LOST, alert, spec
from tests.server.receiving import Receiving

MATCHER = {LOST: {"matchers": [{"matchLabels": {"alertname": "LinkDown"}}]}}
POOLS = {"gpu": spec(), "other": spec("other", rules=MATCHER, xids={"92": LOST})}


@pytest.mark.parametrize(
    ("name", "labels", "reason"),
    [
        (LOST, {"node": "gpu-0", "cluster": "staging"}, 'set clusterLabel: "staging"'),
        (LOST, {"node": "new", "cluster": "staging"}, 'it is for cluster "staging"'),
        (LOST, {"node": "new", "instance": "10.0.0.1:9400"}, "no node is called new, so"),
        (LOST, {"node": "gpu-0", "Hostname": "gpu-1"}, "different nodes"),
        (LOST, {"node": "gpu-0", "instance": "10.0.0.1:9400"}, "different nodes"),
        ("LinkDown", {"node": "gpu-0"}, "by the policy of gpu-0 (gpu), no fault label"),
        ("GPUXid", {"node": "gpu-0", "xid": "92"}, "Xid 92 has no fault type"),
        ("LinkDown", {"node": "in-no-pool"}, "different fault types"),
        ("LinkDown", {"node": "new"}, "no node is called new"),
    ],
)
async def test_an_alert_for_the_wrong_node_is_shown_and_never_matched_later(name, labels, reason):
    site = Receiving(specs=POOLS)
    site.add("in-no-pool", pool="none")
    assert (await site.post(alert(name, **labels))).json()["unmatched"] == 1

    state = site.state(time.time())
    (shown,) = status_of(state, time.time()).unmatched
    assert reason in shown.reason and not state.incidents
    assert [listed.candidates for listed in state.unmatched.values()] == [[]]


async def test_a_pools_matcher_works_on_its_own_nodes():
    site = Receiving(specs=POOLS)
    site.add("theirs", pool="other")
    await site.post(alert("LinkDown", node="theirs"))
    assert [(one.node, one.fault) for one in site.alerts] == [("theirs", LOST)]


async def test_an_alert_that_only_lacks_its_node_waits_for_it():
    site = Receiving(specs=POOLS)
    await site.post(alert(LOST, node="new", instance="10.9.9.9:9400", cluster="lab"))
    assert site.batches[0].unmatched[0].candidates == ["new"]


async def test_cluster_label_takes_the_place_of_the_name():
    site = Receiving(3, clusterLabel="eu/prod")
    values = ("eu/prod", "lab", "")
    await site.post(*(alert(LOST, node=f"gpu-{n}", cluster=v) for n, v in enumerate(values)))
    assert [one.node for one in site.alerts] == ["gpu-0", "gpu-2"]


def test_two_clusters_cannot_share_a_label():
    clusters = [{"name": "a", "slurm": {}}, {"name": "b", "clusterLabel": "a", "slurm": {}}]
    with pytest.raises(ValueError, match='clusterLabel "a"'):
        Config.model_validate({"clusters": clusters, "policies": "policy.yaml"})


@pytest.mark.parametrize(
    ("on_series", "external", "wrong"),
    [
        ([""], "prod", True),
        (["prod"], None, True),
        (["prod", "lab"], None, False),
        (["lab"], "prod", False),
        ([""], "lab", False),
        ([""], None, False),
    ],
)
async def test_check_sees_a_cluster_label_that_no_cluster_has(on_series, external, wrong):
    async def reply(request):
        if request.path.endswith("/query"):
            found = [{"metric": {"cluster": value} if value else {}} for value in on_series]
            return web.json_response({"data": {"result": found}})
        if external is None:
            return web.Response(status=404)
        loaded = f"global:\n  external_labels:\n    cluster: {external}\n"
        return web.json_response({"data": {"yaml": loaded}})

    keys = {"clusters": [{"name": "lab", "slurm": {}}], "policies": "policy.yaml"}
    async with RawTestServer(reply) as server:
        config = Config.model_validate(keys | {"prometheus": {"url": str(server.make_url("/"))}})
        problems = await cluster_label_problems(config)
    assert ['"prod"' in problem and "clusterLabel" in problem for problem in problems] == [
        True
    ] * wrong


async def test_a_repeat_is_stored_again_once_temporal_has_lost_its_data():
    site, firing = Receiving(), alert(LOST, node="gpu-0")
    await site.post(firing)
    assert (await site.post(firing)).json()["repeated"] == 1
    site.batches.clear()
    await site.post(firing)
    assert [stored.node for stored in site.alerts] == ["gpu-0"]


async def test_an_alert_that_is_too_large_does_not_cost_those_before_it():
    site, huge = Receiving(), alert(LOST, node="gpu-1") | {"annotations": {"a": "x" * 9 * 2**20}}
    body = json.dumps({"alerts": [alert(LOST, node="gpu-0"), huge]}).encode()

    async def chunks():
        for at in range(0, len(body), 2**16):
            yield body[at : at + 2**16]

    assert (await site.post(content=chunks())).status_code == 400
    assert [stored.node for stored in site.alerts] == ["gpu-0"]


async def test_a_broken_monitor_on_a_node_that_was_scaled_away_is_not_listed():
    site = Receiving()
    await site.post(
        alert("GPUMonitorBroken", node="gone"),
        alert("GPUMonitorBroken", node="gone-too", instance="10.0.0.1:9400"),
        alert("GPUMonitorBroken", node="gpu-0"),
        alert("GPUMonitorBroken", node="gpu-0", Hostname="gpu-1"),
        alert("GPUMonitorBroken"),
        alert(LOST, node="gone"),
    )
    state = site.state(time.time())
    listed = sorted((one.name, one.reason[:14]) for one in state.unmatched.values())
    assert [*state.incidents] == ["gpu-0"]
    assert listed == [
        (LOST, "no node is cal"),
        ("GPUMonitorBroken", "it has none of"),
        ("GPUMonitorBroken", "its labels nam"),
    ]


@pytest.mark.parametrize(
    ("odd", "code", "nodes"),
    [("9" * 5000, 200, ["gpu-0", "gpu-1"]), ("[" * 20_000, 400, ["gpu-0"])],
    ids=["number", "nesting"],
)
async def test_a_value_that_python_refuses_costs_no_alert_that_can_be_found(odd, code, nodes):
    site, (first, last) = Receiving(), (json.dumps(alert(LOST, node=f"gpu-{n}")) for n in (0, 1))
    reply = await site.post(content=f'{{"alerts": [{first}, {{"value": {odd}}}, {last}]}}')
    assert (reply.status_code, [stored.node for stored in site.alerts]) == (code, nodes)
