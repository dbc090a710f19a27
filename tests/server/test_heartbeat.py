"""The heartbeat, from the webhook to what `status` and the metrics say without it."""

import json
import subprocess
import time
from dataclasses import replace
from pathlib import Path

import pytest

from nodeward.cli import display
from nodeward.config.models import Cluster, Config
from nodeward.config.rules import wanted_fingerprint
from nodeward.policies.coordinator.alerts import Batch
from nodeward.policies.matching.alerts import Alert, Unmatched
from nodeward.policies.matching.heartbeat import HEARTBEAT, Heartbeat, Rules
from nodeward.policies.matching.silences import Matcher, silences_for
from nodeward.policies.spec.policy import Spec
from nodeward.server.alertmanager import read_alert
from nodeward.server.gauges import _samples
from nodeward.server.heartbeats import Heartbeats
from nodeward.views.board import Board
from nodeward.views.summary import summarise
from tests.adapters.power.rigs import program
from tests.builders import LOST, alert, spec
from tests.policies.coordinator.world import World
from tests.server.receiving import Receiving

ROOT = Path(__file__).parents[2]
RELEASED = '{}/{remediation="nodeward"}:{remediation="nodeward"}'
OWN = '{}/{remediation="nodeward"}/{alertname="NodewardHeartbeat"}:{remediation="nodeward"}'
BY_NAME = '{}/{remediation="nodeward"}:{alertname="NodewardHeartbeat"}'
CURRENT = Rules("r1", ("r1",))


def beat(rules="r1", began="2026-01-01T00:00:00Z", status="firing", **labels):
    labels = {"alertname": HEARTBEAT, "rules": rules, **labels}
    return {"status": status, "labels": labels, "startsAt": began}


async def post(site, *alerts, key=OWN):
    return await site.post(content=json.dumps({"alerts": alerts, "groupKey": key}))


@pytest.mark.parametrize(("key", "own"), [(OWN, True), (RELEASED, False), (BY_NAME, False)])
async def test_a_heartbeat_is_stored_with_its_route_and_is_no_alert(key, own):
    everything = {LOST: {"matchers": [{"matchLabels": {"alertname": HEARTBEAT}}]}}
    site = Receiving(specs={"gpu": spec(rules=everything)})
    await post(site, beat(node="gpu-0"), alert(LOST, node="gpu-1"), key=key)
    state = site.state(time.time())
    assert (state.heartbeat.fingerprint, state.heartbeat.has_own_route) == ("r1", own)
    assert ([*state.incidents], state.unmatched) == (["gpu-1"], {})


async def test_repeats_are_stored_seldom_and_a_change_or_a_retry_at_once(monkeypatch):
    site, began = Receiving(), time.time()
    site.is_down = True
    assert (await post(site, beat())).status_code == 503
    site.is_down = False
    for minute in range(10):
        monkeypatch.setattr(time, "time", lambda minute=minute: began + 60 * minute)
        await post(site, beat())
    stored = [batch.heartbeat.at - began for batch in site.batches if batch.heartbeat]
    assert stored == [0, 120, 240, 360, 480]
    await post(site, beat("r2", began="2026-02-01T00:00:00Z"), beat())
    assert site.state(time.time()).heartbeat.fingerprint == "r2"


@pytest.mark.parametrize(
    ("sent", "clusters"),
    [
        (beat(), []),
        (beat(cluster="label-of-b"), ["b"]),
        (beat(cluster="another"), []),
        (beat(status="resolved"), []),
        (beat() | {"annotations": {"grafana_state_reason": "Error"}}, []),
    ],
)
def test_among_several_clusters_a_heartbeat_counts_only_for_the_one_that_it_names(sent, clusters):
    served = [{"name": "a"}, {"name": "b", "clusterLabel": "label-of-b"}]
    heartbeats = Heartbeats([Cluster.model_validate(one | {"kubernetes": {}}) for one in served])
    heartbeats.hear(read_alert(sent, None), heard := {})
    assert [*heard] == clusters


def watching(rules=CURRENT, trouble="", minutes_ago=None, own=True, fingerprint="r1"):
    world = World(setup={"has_metrics": True})
    world.node_cache.set_monitoring(trouble, rules)
    heard = minutes_ago is not None and Heartbeat(world.now - 60 * minutes_ago, fingerprint, own)
    world.tell(Batch(heartbeat=heard or None))
    world.restart()
    return world


@pytest.mark.parametrize(
    ("given", "reason", "words"),
    [
        ({"minutes_ago": 4}, "", ""),
        ({"rules": Rules()}, "", ""),
        ({"rules": Rules(), "minutes_ago": 20, "own": False}, "", ""),
        ({}, "NoHeartbeat", "has not come yet"),
        ({"minutes_ago": 6}, "NoHeartbeat", "repeat_interval: 1m"),
        ({"minutes_ago": 34, "own": False}, "", "would be noticed only after 35m"),
        ({"minutes_ago": 36, "own": False}, "NoHeartbeat", "does not repeat it often enough"),
        ({"trouble": "It is down", "minutes_ago": 1}, "PrometheusUnreachable", "It is down."),
        ({"rules": Rules("r1", ())}, "RulesMissing", "shippedRules: false"),
        ({"rules": Rules("r1", ("older",))}, "RulesOutdated", "one wrong sample"),
        ({"rules": Rules("r1", ("r0", "r1")), "minutes_ago": 1}, "RulesOutdated", "thresholds"),
        ({"rules": Rules("r2"), "minutes_ago": 1}, "RulesOutdated", "thresholds"),
        ({"fingerprint": "r0", "minutes_ago": 1}, "", ""),
    ],
)
def test_blindness_shows_in_the_status_the_terminal_and_the_metric(given, reason, words, capsys):
    world = watching(**given)
    status = world.status().model_dump(mode="json")
    assert [why["reason"] for why in status["pools"][0]["blind"]] == [reason] * bool(reason)
    assert [words in warning for warning in status["warnings"]] == [True] * bool(words)

    display.show(display.status(status))
    shown = capsys.readouterr().out
    assert ("active" in shown) == ("No open incident." in shown) == (not reason)

    samples = _samples(summarise(Board(world.state), world.now))
    raised = [labels[0] for name, labels, value in samples if name == "blind" and value]
    assert raised == [reason] * bool(reason)


def test_being_blind_holds_up_no_remedy():
    world = watching(Rules("r1", ()))
    world.fire("n0")
    assert world.permitted == ["n0"]


def test_a_worker_that_has_yet_to_look_clears_no_warning():
    world = watching(Rules("r1", ()))
    world.node_cache.set_monitoring("")
    world.settle()
    assert world.status().pools[0].blind


def test_a_heartbeat_that_an_older_engine_listed_goes_and_a_fast_clock_buys_no_time():
    world = watching()
    listed = Unmatched(Alert("key", "", "", world.now), HEARTBEAT, "no fault type")
    other = replace(listed, alert=Alert("other", "", "", world.now), name="Other")
    world.tell(Batch(unmatched=[listed, other]))
    world.tell(Batch(heartbeat=Heartbeat(world.now + 3600, "r1", has_own_route=True)))
    assert [one.alert for one in world.status().unmatched] == ["Other"]
    assert world.state.heartbeat.at == world.now


def test_the_fingerprint_follows_what_changes_the_rules():
    def wanted(xids=None, **keys):
        config = {"clusters": [{"name": "a", "kubernetes": {}}], "policies": ["p"], **keys}
        policies = {"gpu": Spec.model_validate(spec(xids=xids or {}))}
        return wanted_fingerprint(Config.model_validate(config), policies)

    assert wanted() == wanted(dryRun=True) != wanted(thresholds={"temperature": 85})
    assert wanted() != wanted(xids={"48": LOST})
    assert not wanted(shippedRules=False)


def test_policies_that_give_one_type_two_expressions_do_not_stop_the_probe():
    config = Config.model_validate({"clusters": [{"name": "a", "kubernetes": {}}], "policies": "p"})
    own = {e: [{"type": "Own", "runbook": "heal", "expr": e}] for e in ("a > 0", "b > 0")}
    policies = {e: Spec.model_validate(spec(unhealthyConditions=c)) for e, c in own.items()}
    assert wanted_fingerprint(config, policies) == "impossible"


def test_no_silence_of_ours_covers_it():
    spared = Matcher("remediation", "nodeward", matches=False)
    assert all(spared in matchers for matchers in silences_for(["n"], ["node", "instance"], []))


@pytest.mark.parametrize(
    "file",
    [
        "nodeward/config/templates/alertmanager.yaml",
        "deploy/compose/alertmanager/alertmanager.yaml",
    ],
)
def test_the_shipped_routes_keep_it_from_a_route_that_pages_for_everything(file, tmp_path):
    pager = "    - receiver: pager\n\nreceivers:\n  - name: pager\n"
    (tmp_path / "merged").write_text((ROOT / file).read_text().replace("\nreceivers:\n", pager))
    argv = [program("amtool", "prometheus-alertmanager"), "config", "routes", "test"]
    argv += ["--config.file=merged", "remediation=nodeward", f"alertname={HEARTBEAT}"]
    routed = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert {*routed.stdout.strip().split(",")} - {"nodeward-discard"} == {"nodeward"}


def test_a_resources_expr_needs_the_rules_that_its_file_would_give():
    own = {"type": "Leak", "expr": "leak > 0", "runbook": "isolate"}
    policy = Spec.model_validate(spec(unhealthyConditions=[own]))
    config = Config.model_validate(
        {"clusters": [{"name": "a", "kubernetes": {}}], "policies": ["p.yaml"]}
    )
    wanted = wanted_fingerprint(config, {}, [policy])
    assert wanted == wanted_fingerprint(config, {"p": policy}) != wanted_fingerprint(config, {})
