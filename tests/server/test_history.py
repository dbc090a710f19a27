"""`history` and reports through the real application, for callers with and without limits."""

from unittest.mock import patch

import pytest

from nodeward.adapters.history.past import PastIncidents
from nodeward.cli.client import Engine
from nodeward.config.roles import Grant
from nodeward.model.audit import Action
from nodeward.model.incidents import Phase
from nodeward.server.access import Caller
from tests.rehearsal.kit import nodeward
from tests.server.page.site import WorldWorkflows
from tests.server.test_roles import Fleet

UUID, SERIAL = "GPU-0a0a0a0a-1b1b-2c2c-3d3d-4e4e4e4e4e4e", "1652922014738"


@pytest.fixture(scope="module")
def fleet():
    fleet = Fleet()
    for world in (fleet.lab, fleet.far):
        # The routes read the real clock.
        world.now = world.state.records_begin = 1_700_000_000.0
        world.save()
    fleet.lab.fire("lab-a1", gpu=UUID, xid="79")
    fleet.lab.report("lab-a1", Phase.VERIFYING, done={Action.REBOOT_REQUESTED: 1})
    fleet.lab.wait(30)
    fleet.lab.fire("lab-b1", gpu=UUID, serial=SERIAL)
    fleet.far.wait(60)
    fleet.far.fire("far-a1", gpu="3", serial=SERIAL)
    fleet.far.fire("far-a2", gpu="3")
    return fleet


async def nodes(fleet, who, route):
    return [one["node"] for one in (await fleet.json(who, f"history/{route}"))["incidents"]]


async def test_a_gpu_is_followed_across_clusters_by_either_of_its_names(fleet):
    for name in (UUID, UUID.lower(), SERIAL):
        assert await nodes(fleet, "viewer", f"gpus/{name}") == ["far-a1", "lab-b1", "lab-a1"]
    assert await fleet.code("viewer", "history/gpus/3") == 400


async def test_a_node_with_no_incident_is_told_from_one_that_does_not_exist(fleet):
    assert await nodes(fleet, "viewer", "nodes/lab/lab-a1") == ["lab-a1"]
    assert await nodes(fleet, "viewer", "nodes/lab-a2") == []
    assert await fleet.code("viewer", "history/nodes/lab-a9") == 404


async def test_a_narrowed_caller_sees_only_their_own_past(fleet):
    assert await nodes(fleet, "admin-of-a", f"gpus/{UUID}") == ["lab-a1"]
    assert await nodes(fleet, "admin-of-far", f"gpus/{SERIAL}") == ["far-a1"]
    for node in ("lab-b1", "far-a1", "far/far-a1", "nowhere"):
        assert await fleet.code("admin-of-a", f"history/nodes/{node}") == 403
    for who, pools in (("admin-of-a", {"lab/a"}), ("viewer", {"lab/a", "lab/b", "far/a"})):
        report = await fleet.json(who, "report?by=pool")
        assert {group["name"] for group in report["groups"]} == pools


async def test_a_ticket_lists_the_gpus_faults_in_other_nodes(fleet):
    (chapter,) = await PastIncidents(WorldWorkflows(fleet.lab), None).chapters("lab-b1", "")
    assert "GPUDeviceLost, Xid 79, in lab/lab-a1" in chapter.lines[0]


async def test_a_narrowed_caller_is_not_told_of_a_gpus_faults_in_other_nodes(fleet):
    grant = Grant(role="viewer", pools=["b"])
    for caller, is_told in ((Caller(), True), (Caller("", [grant]), False)):
        view = await fleet.operator.for_caller(caller).show("lab-b1")
        assert ("Xid 79" in str(view.chapters)) == is_told


async def test_the_commands_show_the_history_and_export_the_evidence(fleet, tmp_path):
    report = await fleet.json("viewer", "report")
    history = await fleet.json("viewer", f"history/gpus/{UUID}")
    with patch.object(Engine, "_call", lambda _, __, route: history if "/" in route else report):
        engine = "--url", "127.0.0.1:1"
        assert "Still open." in nodeward("history", "--gpu", UUID, *engine)
        printed = nodeward("history", "--gpu", UUID, "--evidence", *engine)
        nodeward("report", "--evidence", tmp_path, *engine)
    assert (tmp_path / f"{UUID.lower()}.txt").read_text() == printed
    facts = (f"Serial number: {SERIAL}", "3 incidents in 3 nodes", "Xid 79", "Steps: 1 reboot")
    assert [fact for fact in facts if fact not in printed] == []
    assert (await fleet.call("viewer", f"evidence/gpus/{UUID}")).text == printed


async def test_the_evidence_has_only_the_callers_own_nodes(fleet):
    evidence = (await fleet.call("admin-of-a", f"evidence/gpus/{UUID}")).text
    assert "lab-a1" in evidence and "lab-b1" not in evidence and "far" not in evidence
    assert await fleet.code("admin-of-far", "evidence/gpus/1652922000000") == 404
