"""Each cluster may have its own Prometheus, Alertmanager and policies."""

import asyncio
import json

import pytest

from nodeward.adapters.registry import open_services
from nodeward.adapters.schedulers.inventory import Inventory
from nodeward.config.live import LivePolicies
from nodeward.config.loading import load_config
from nodeward.errors import ConfigError
from nodeward.model.nodes import Node
from nodeward.server.alertmanager import read_alert
from nodeward.server.routing import Router
from tests import builders

TRAIN = {
    "name": "train",
    "kubernetes": {},
    "prometheus": {"url": "http://127.0.0.1:1"},
    "alertmanager": {"url": "http://127.0.0.1:2"},
    "policies": "train.yaml",
}
SERVE = {"name": "serve", "kubernetes": {}}
SHARED = {
    "prometheus": {"url": "http://127.0.0.1:3"},
    "alertmanager": {"url": "http://127.0.0.1:4"},
    "policies": "policy.yaml",
}


def write_policy(file, **policy):
    file.write_text(json.dumps(builders.manifest("gpu", builders.spec(**policy))))


@pytest.fixture
def load(tmp_path):
    def load(**config):
        (tmp_path / "nodeward.yaml").write_text(json.dumps(config))
        return load_config(tmp_path / "nodeward.yaml")

    write_policy(tmp_path / "policy.yaml", budget={"maxHealConcurrency": 1})
    write_policy(tmp_path / "train.yaml", budget={"maxHealConcurrency": 2})
    return load


def slots(policies, cluster):
    return policies.of(cluster).specs["gpu"].node_healing_policy.max_heal_concurrency


async def test_a_clusters_own_settings_replace_the_top_level_ones(load):
    config = load(clusters=[TRAIN, SERVE], **SHARED)
    policies = LivePolicies(config)

    assert [config.for_cluster(c).prometheus.url[-1] for c in config.clusters] == ["1", "3"]
    assert (slots(policies, "train"), slots(policies, "serve")) == (2, 1)
    async with open_services(config) as services:
        assert services.silences["train"] is not services.silences["serve"]


async def test_a_clusters_own_policy_follows_its_file(load, tmp_path, monkeypatch):
    monkeypatch.setattr("nodeward.config.live._POLL_INTERVAL", 0.01)
    policies, changed = LivePolicies(load(clusters=[TRAIN, SERVE], **SHARED)), asyncio.Event()
    policies.listeners.append(changed.set)
    following = asyncio.create_task(policies.follow())

    write_policy(tmp_path / "train.yaml", budget={"maxHealConcurrency": 7})
    await changed.wait()
    following.cancel()

    assert (slots(policies, "train"), slots(policies, "serve")) == (7, 1)


def test_an_alert_is_read_by_its_own_clusters_policy(load, tmp_path):
    matched = {"type": builders.LOST, "matchers": [{"matchLabels": {"alertname": "OurOwn"}}]}
    write_policy(tmp_path / "train.yaml", unhealthyConditions=[matched])
    config, inventory = load(clusters=[TRAIN, SERVE], **SHARED), Inventory()
    inventory.put("n0", Node("n0", "uid", labels={"pool": "gpu"}))
    inventory.loaded.set()
    router = Router({"train": inventory, "serve": inventory}, config, LivePolicies(config))

    def kind(cluster):
        labels = {"alertname": "OurOwn", "node": "n0", "cluster": cluster}
        firing = {"labels": labels, "startsAt": "2026-01-31T12:00:00Z"}
        return type(router.route(read_alert(firing, "firing"))[1]).__name__

    assert (kind("train"), kind("serve")) == ("Alert", "Unmatched")


def test_every_cluster_needs_policies_from_somewhere(load):
    assert slots(LivePolicies(load(clusters=[TRAIN])), "train") == 2
    with pytest.raises(ConfigError, match="policies is required"):
        load(clusters=[TRAIN, SERVE])


def test_cordons_have_no_limit_across_clusters(load):
    with pytest.raises(ConfigError, match="maxUnavailable"):
        load(clusters=[TRAIN], limits={"maxUnavailable": 3})
