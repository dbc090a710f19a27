"""The map's data."""

import pytest

from tests.policies.coordinator.world import World
from tests.server.page.site import NO_TOKENS

ZONE = "topology.kubernetes.io/zone"


@pytest.mark.parametrize(
    ("labels", "setting", "rack"),
    [
        ({"example.com/rack": "r7", ZONE: "a"}, None, "r7"),
        ({"track": "stable", ZONE: "a"}, None, "a"),
        ({"rack": "r7", "row": "east"}, "row", "east"),
        ({}, None, ""),
    ],
)
async def test_racks_go_by_the_setting_or_else_a_usual_label(start, http, labels, setting, rack):
    world = World(0)
    world.add("n0", **labels)
    site = await start(world, **NO_TOKENS, rackLabel=setting)
    (cluster,) = (await http.get(f"{site.url}/api/v1/fleet")).json()["clusters"]
    assert [(found["name"], found["nodes"]) for found in cluster["racks"]] == [(rack, ["n0"])]


async def test_the_map_is_sent_again_only_when_it_has_changed(start, http):
    site = await start(**NO_TOKENS)
    url = f"{site.url}/api/v1/fleet"
    seen = {"If-None-Match": (await http.get(url)).headers["etag"]}
    site.world.change("n1", revision="2")
    assert (await http.get(url, headers=seen)).status_code == 304

    site.world.change("n1", ready=False)
    site.world.change("n2", cordoned=True)
    site.world.fire("n3")
    rack = (await http.get(url, headers=seen)).json()["clusters"][0]["racks"][0]
    assert (rack["notReady"], rack["cordoned"], rack["held"]) == (["n1"], ["n2"], ["n3"])
