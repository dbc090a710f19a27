"""A cluster that is down or stuck keeps no command from the others."""

import pytest

from nodeward.cli import display
from nodeward.errors import ServiceError
from tests.server.test_roles import HEAL, Fleet


@pytest.fixture
def fleet():
    return Fleet()


async def test_a_selector_can_name_its_cluster(fleet):
    replies = await fleet.json("admin", "commands", {**HEAL, "selector": "far:pool=a"})
    assert [one["subject"] for one in replies] == ["far-a1", "far-a2"]
    assert await fleet.code("admin", "selection?selector=fa:pool=a") == 404
    assert await fleet.code("admin-of-a", "selection?selector=far:pool=a") == 403


async def test_a_selector_says_how_to_leave_out_a_cluster_that_is_down(fleet):
    fleet.far.inventory.loaded.clear()
    refusal = await fleet.call("admin", "selection?selector=pool=a")
    assert (refusal.status_code, "lab:pool=a" in refusal.text) == (503, True)
    chosen = await fleet.json("admin", "selection?selector=lab:pool=a")
    assert chosen == ["lab/lab-a1", "lab/lab-a2"]


async def test_the_status_takes_a_selector_while_a_cluster_is_down(fleet):
    fleet.lab.fire("lab-a1", "lab-b1")
    fleet.far.inventory.loaded.clear()
    shown = await fleet.json("viewer", "status?selector=pool=a")
    assert ([one["node"] for one in shown["incidents"]], shown["incomplete"]) == (
        ["lab-a1"],
        ["far"],
    )
    # It may match nodes of the missing cluster, so "no node has such labels" would be untrue.
    assert await fleet.code("viewer", "status?selector=pool=c") == 503


async def test_a_command_reaches_the_clusters_behind_one_that_does_not_answer(fleet):
    async def no_answer(_):
        raise ServiceError("No worker answers.")

    fleet.far.fire("far-a1")
    fleet.clusters[0].workflows.request = no_answer

    reply = await fleet.call("admin", "commands", {"verb": "abort", "selector": "pool=a"})

    assert fleet.far.state.incidents["far-a1"].aborted_by
    assert reply.status_code == 503
    assert "The command reached far. lab: No worker answers." in reply.text


async def test_a_warning_names_its_cluster_unless_it_is_true_of_all(fleet):
    async def warnings():
        shown = await fleet.json("viewer", "status")
        return [one.partition(",")[0] for one in shown["warnings"] if "max_alerts" in one]

    fleet.far.send(truncated=3)
    (said,) = await warnings()
    assert said.startswith("far: Alertmanager left 3 alerts")
    fleet.lab.send(truncated=3)
    assert await warnings() == [said.removeprefix("far: ")]


async def test_nodes_keep_their_clusters_name_while_the_only_other_one_is_down(fleet):
    fleet.lab.fire("lab-a1")
    fleet.far.inventory.loaded.clear()
    assert "lab/lab-a1" in "\n".join(display.status(await fleet.json("viewer", "status")))
