"""What `nodeward check` says of the alerts' path, of fault types, and of a policy's gaps."""

import json
import re
import time
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from nodeward.app import checks
from nodeward.app.alert_path import check_alert_path
from nodeward.app.coverage import coverage, sample
from nodeward.cli import display
from nodeward.config.models import Config
from nodeward.faults.samples import Series
from nodeward.model.nodes import Node, NodeCondition
from nodeward.model.runbooks import Step
from nodeward.policies.coordinator.state import State
from nodeward.policies.matching.heartbeat import Heartbeat, Rules
from nodeward.policies.spec.policy import Spec

CURRENT, POOL = Rules("r1", ("r1",)), {"nodeSelector": {"matchLabels": {"pool": "gpu"}}}
ENGINE = "http://engine/webhooks/alertmanager"


def servers(receiver="nodeward", url=ENGINE, state="active", sends=True):
    hooks = {"webhook_configs": [{"url": url}]} if url else {}
    receivers = [
        {"name": receiver, **hooks},
        {"name": "unused", "webhook_configs": [{"url": ENGINE}]},
    ]
    alert = {"status": {"state": state}, "receivers": [{"name": receiver}]}
    return {
        "/api/v1/alertmanagers": {"data": {"activeAlertmanagers": [{}] * sends}},
        "/api/v2/alerts": [alert] * bool(state),
        "/api/v2/status": {"config": {"original": json.dumps({"receivers": receivers})}},
    }


def engine(seconds_ago=None, own=True):
    heard = seconds_ago and Heartbeat(time.time() - seconds_ago, "r1", own)
    return State("lab", heartbeat=heard)


@pytest.mark.parametrize(
    ("rules", "replies", "state", "level", "words"),
    [
        (Rules("r1", ()), servers(), None, "error", "does not evaluate"),
        (Rules("r1", ("older",)), servers(), None, "warning", "older release"),
        (CURRENT, servers(), None, "ok", "has a route"),
        (CURRENT, servers(url="<secret>"), None, "ok", "has a route"),
        (CURRENT, servers("pager", "<secret>"), None, "warning", "It is not confirmed"),
        (CURRENT, {}, None, "warning", "It is not confirmed"),
        (CURRENT, servers("pager", "http://pager"), None, "error", "to pager, with no webhook"),
        (CURRENT, servers("default", ""), None, "error", "to default, with no webhook"),
        (CURRENT, servers(state="suppressed"), None, "error", "silences or inhibits"),
        (CURRENT, servers(state=""), None, "error", "has no NodewardHeartbeat"),
        (CURRENT, servers(sends=False), None, "error", "sends to no Alertmanager"),
        (CURRENT, servers(), {}, "error", "has not come yet"),
        (CURRENT, servers(), {"seconds_ago": 600}, "error", "last came at"),
        (CURRENT, {}, {"seconds_ago": 600, "own": False}, "warning", "no route of its own"),
        (CURRENT, servers(sends=False), {"seconds_ago": 10}, "ok", "reached the engine"),
    ],
)
async def test_the_path_is_ok_only_with_rules_and_a_route(rules, replies, state, level, words):
    async def answer(request):
        return web.json_response(replies[request.path]) if replies else web.Response(status=404)

    async with RawTestServer(answer) as server:
        services = {
            name: {"url": str(server.make_url(""))} for name in ("prometheus", "alertmanager")
        }
        config = {"clusters": [{"name": "lab", "kubernetes": {}}], "policies": ["p"], **services}
        running = None if state is None else engine(**state)
        *_, last = await check_alert_path(Config.model_validate(config), rules, running)
    assert (last[0], words in last[1]) == (level, True), last


async def test_the_table_says_what_shows_each_type_and_how_to_see_more(capsys):
    exported = {
        "a": ["DCGM_FI_DEV_GPU_TEMP", "node_infiniband_state_id"],
        "b": ["DCGM_FI_DEV_GPU_TEMP"],
    }

    async def series(node, names, start, end, where):
        return [Series(name, "", [(end, 1)], {}) for name in exported[node] if name in names]

    conditions = (NodeCondition("GPUPowerError", "False"), NodeCondition("XIDErrors", "False"))
    nodes = [Node(name, name, conditions=conditions) for name in exported]
    listed = [{"type": "GPUTempError"}, {"type": "NodeFanFailure", "enableCheck": False}]
    sources = ["node-problem-detector"]
    spec = Spec.model_validate(POOL | {"unhealthyConditions": listed, "conditionSources": sources})
    rows = coverage("lab", "gpu", spec, await sample(SimpleNamespace(host_series=series), nodes))
    shown = {row.fault: (row.shown_by, row.policy, bool(row.turn_on)) for row in rows}
    assert shown["GPUTempError"] == ({"readings": 2}, "isolate", False)
    assert shown["GPUDoubleBitEccError"] == ({"Xids": 2}, "reported", True)
    assert shown["GPUXIDFatalError"] == ({"Xids": 2}, "reported", False)
    assert shown["GPUPowerError"][0]["conditions"] == 2
    assert shown["RDMALinkDown"] == ({"readings": 1}, "reported", True)
    assert shown["NodeFanFailure"] == ({}, "ignored", True)
    assert shown["NodeNotReady"] == ({"Node": 2}, "reported", False)

    display.show(display.coverage([row.model_dump() for row in rows]))
    text = capsys.readouterr().out
    mark = re.search(r"RDMALinkDown +reported +(\S+) +readings \(1 of 2\)", text)[1]
    assert text.count(f"{mark} Scrape node_exporter with its infiniband") == 1


@pytest.mark.parametrize(
    ("condition", "fault"),
    [
        ("AcceleratedHardwareReady", "GPUXIDFatalError"),
        ("GpuMemWatch", "GPUDoubleBitEccError"),
        ("SysLogsXIDError", "GPUXIDWarningError"),
        ("InfiniBandStateCheck", "RDMALinkDown"),
        ("InfiniBandDegradationCheck", "RDMALinkDegraded"),
        ("KernelDeadlock", "NodeKernelFault"),
    ],
)
def test_a_monitors_condition_counts_for_the_faults_that_it_can_report(condition, fault):
    node = Node("n", "", conditions=(NodeCondition(condition, "False"),))
    rows = coverage("lab", "gpu", Spec.model_validate(POOL), [(node, set())])
    shown = {row.fault for row in rows if "conditions" in row.shown_by}
    assert fault in shown and "NodeFanFailure" not in shown


async def test_the_sample_is_spread_over_the_pool():
    nodes = [Node(f"n{number:02}", "") for number in range(100)]
    assert [node.name for node, _ in await sample(None, nodes)] == [f"n{n}0" for n in range(10)]


@pytest.mark.parametrize(
    ("label", "warned"), [("example.test/rack", False), ("example.test/rak", True)]
)
def test_a_topology_label_that_no_node_has_is_pointed_out(label, warned):
    topology = {"topology": [{"label": label, "maxUnavailable": 1}]}
    policies = {"gpu": Spec.model_validate(POOL | {"nodeHealingPolicy": topology})}
    nodes = [Node("n", "", labels={"pool": "gpu", "example.test/rack": "r1"})]
    said = " ".join(finding.message for finding in checks._check_pools("lab", nodes, policies))
    assert ('did you mean "example.test/rack"' in said) == warned


@pytest.mark.parametrize(
    ("ladder", "drivers", "lacking"),
    [
        (None, [], ["powerCycle"]),
        (None, [Step.POWER_CYCLE], []),
        (["ticket"], [], []),
        (["powerCycle", "replace"], [Step.POWER_CYCLE], ["replace"]),
    ],
)
def test_a_rung_with_no_driver_is_pointed_out(ladder, drivers, lacking):
    heal = {"name": "heal", "steps": ["cordon", "drain", "reboot", "verify", "uncordon"]}
    policies = {"gpu": Spec.model_validate(POOL | {"runbooks": [heal | {"ladder": ladder}]})}
    found = checks._check_ladders(SimpleNamespace(cluster="lab", drivers=drivers), policies)
    assert [finding.message.split()[0] for finding in found] == lacking


@pytest.mark.parametrize(("drivers", "warnings"), [({}, 1), ({"powerCycle": None}, 0)])
def test_a_runbooks_own_remedy_with_no_driver_is_pointed_out(drivers, warnings):
    heal = {"name": "heal", "steps": ["cordon", "drain", "powerCycle", "verify", "uncordon"]}
    policies = {"gpu": Spec.model_validate(POOL | {"runbooks": [heal]})}
    found = checks._check_ladders(SimpleNamespace(cluster="lab", drivers=drivers), policies)
    assert sum("would drain a node" in finding.message for finding in found) == warnings
