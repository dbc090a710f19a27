"""Each upgrade step is said where it applies, and only while it does."""

from types import SimpleNamespace

import pytest

from nodeward.adapters.cautions import cautions
from nodeward.adapters.schedulers.kubernetes.objects import read_node
from nodeward.app.alert_path import check_ports
from nodeward.config.models import Cluster
from nodeward.lab.exporter import Exporter
from nodeward.lab.machines import Machine
from nodeward.policies.matching.heartbeat import OLDER_RELEASE, Rules
from nodeward.policies.matching.node_faults import node_faults_of
from nodeward.policies.spec.policy import Spec
from nodeward.views.changed_defaults import amd_is_acted_on
from nodeward.views.status import status_of
from tests.builders import LOST, spec
from tests.policies.coordinator.world import World

DOWN = "RDMALinkDown"


def cluster_and_node(amd=True, **settings):
    cluster = Cluster.model_validate({"name": "a", "kubernetes": settings})
    raw = Machine("n", {"pool": "gpu"}, exporter=Exporter(amd=amd)).node()
    raw["metadata"] |= {"uid": "n", "resourceVersion": "1"}
    return cluster, read_node(raw, cluster.kubernetes, None)


@pytest.mark.parametrize(
    ("loaded", "fault", "said"),
    [(OLDER_RELEASE, DOWN, 1), (OLDER_RELEASE, LOST, 0), ("r1", DOWN, 0)],
)
async def test_a_port_that_is_down_is_named_until_the_new_rules_are_loaded(loaded, fault, said):
    async def firing():
        return [({"alertname": fault, "node": "n0"}, 0.0)]

    world, rules, step = World(), Rules("r1", (loaded,)), f"Fix {DOWN} on n0 before"
    world.node_cache.set_monitoring("", rules)
    world.fire("n0", fault=fault)
    assert sum(step in warning for warning in world.status().warnings) == said
    for sources in ((None, rules, world.state), (SimpleNamespace(firing=firing), rules, None)):
        assert sum(step in message for _, message in await check_ports(*sources)) == said


@pytest.mark.parametrize(
    ("amd", "counted", "said"),
    [(True, "nvidia.com/gpu", 1), (True, "*/gpu", 0), (False, "nvidia.com/gpu", 0)],
)
def test_amd_gpus_that_are_not_counted_are_named_and_are_no_shortage(amd, counted, said):
    cluster, node = cluster_and_node(amd, gpuResources=[counted])
    assert sum("Add amd.com/gpu" in caution for caution in cautions(cluster, [node])) == said
    assert [*node_faults_of(node, Spec.model_validate(spec()))] == []


@pytest.mark.parametrize(
    ("amd", "policy", "days", "said"),
    [
        (True, {}, 1, 1),
        (True, {}, 8, 0),
        (False, {}, 1, 0),
        (True, {"dryRun": True}, 1, 0),
        (True, {"pool": "other"}, 1, 0),
    ],
)
def test_amd_nodes_in_a_live_pool_are_named_after_an_upgrade(amd, policy, days, said):
    news = amd_is_acted_on({"gpu": Spec.model_validate(spec(**policy))}, [cluster_and_node(amd)[1]])
    world = World(nodes=0)
    world.state.upgraded_at = world.now - days * 86400
    assert sum("AMD" in line for line in status_of(world.state, world.now, news).warnings) == said
