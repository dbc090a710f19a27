"""Silences, judged by the lab's real Alertmanager."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from nodeward.adapters.silences.alertmanager import AlertmanagerSilences
from nodeward.config.connections import Alertmanager
from nodeward.faults.catalog import CATALOGUE
from nodeward.policies.matching.silences import LASTS
from nodeward.policies.spec.policy import Spec
from tests.builders import LOST, alert, spec
from tests.rig import until

LABELS = ["node", "Hostname", "instance"]


class Judge:
    def __init__(self, rig, url):
        self._rig, self._url, self.posted = rig, f"{url}/api/v2", []

    async def call(self, method, route, **request):
        reply = await self._rig.http.request(method, f"{self._url}/{route}", **request)
        return reply.raise_for_status()

    async def silences(self):
        listed = (await self.call("GET", "silences")).json()
        mine = (s for s in listed if f"/{self._rig.name}" in s["createdBy"])
        return {s["id"]: s for s in mine if s["status"]["state"] != "expired"}

    async def has_none(self):
        return not await self.silences()

    async def silenced(self, *label_sets):
        """Posts an alert with each set of labels, and returns the sets that are silenced."""
        own = {"alertname": "NodeDown", "test": self._rig.name}
        alerts = [{"labels": own | labels} for labels in label_sets]
        self.posted += alerts
        await self.call("POST", "alerts", json=alerts)
        listed = (await self.call("GET", "alerts")).json()
        quiet = [a["labels"] for a in listed if a["status"]["silencedBy"]]
        return [labels for labels in label_sets if own | labels in quiet]


@pytest.fixture
async def judge(rig, alertmanager):
    judge = Judge(rig, alertmanager)
    yield judge
    ended = {"endsAt": datetime.now(UTC).isoformat()}
    await judge.call("POST", "alerts", json=[posted | ended for posted in judge.posted])


async def test_only_that_nodes_other_alerts_are_silenced_and_only_once(rig, alertmanager, judge):
    def matching(*terms):
        keys = ("key", "operator", "values")
        return {"matchExpressions": [dict(zip(keys, term, strict=False)) for term in terms]}

    matchers = [
        {"matchLabels": {"team": "hw", "alertname": "Card(Gone)"}},
        matching(("source", "In", ["bmc", "ipmi"])),
        matching(("sensor", "Exists")),
        matching(("test", "NotIn", [rig.name])),
        matching(("test", "DoesNotExist")),
    ]
    specs = [Spec.model_validate(spec(rules={LOST: {"matchers": matchers}}))]
    settings, cluster, node = Alertmanager(url=alertmanager), rig.name, 'gpu.1|.*"\\'
    ours = AlertmanagerSilences(settings, {cluster: cluster}, LABELS)
    theirs = AlertmanagerSilences(settings, {f"{cluster}-b": "b"}, LABELS)
    assert await ours.check() == []
    await ours.keep(cluster, node, [node, "10.0.0.1", "fd00::1"], specs)

    noise = [
        {"node": node},
        {"node": node, "team": "hw", "cluster": cluster},
        {"Hostname": node.upper()},
        {"instance": "10.0.0.1:9100"},
        {"instance": "[fd00::1]:9100"},
    ]
    spared = [
        *({"node": other} for other in ("gpu.1", 'gpux1|.*"\\', f"{node}0", "anything")),
        {"instance": "10.0.0.10:9100"},
        {"node": "another", "instance": "10.0.0.1:8080"},
        {"node": node, "cluster": "unused"},
        *({"node": node, "alertname": fault} for fault in CATALOGUE),
        {"node": node, "xid": "79"},
        {"node": node, "fault": LOST},
        {"node": node, "remediation": "nodeward"},
        {"node": node, "team": "hw", "alertname": "Card(Gone)"},
        {"node": node, "source": "ipmi"},
        {"node": node, "sensor": "fan"},
        {"node": node, "test": "another"},
    ]
    assert await judge.silenced(*noise, *spared) == noise

    first = await judge.silences()
    await ours.keep(cluster, node, [node, "10.0.0.1", "fd00::1"], specs)
    again = await judge.silences()
    assert again.keys() == first.keys() and len(first) == len(LABELS)
    latest = datetime.now(UTC) + timedelta(seconds=LASTS)
    for key, silence in again.items():
        assert first[key]["endsAt"] < silence["endsAt"]
        assert datetime.fromisoformat(silence["endsAt"]) <= latest
    await ours.keep(cluster, node, [node], specs)
    assert await judge.silenced(*noise) == noise[:3]

    await ours.keep(cluster, "n2", ["n2"], specs)
    await theirs.keep(f"{cluster}-b", "n2", ["n2"], specs)
    await ours.remove(cluster, node)
    assert [line.partition(":")[0] for line in await ours.remove_all()] == [f"{cluster}/n2"] * 3
    assert await ours.remove_all() == []
    assert len(await theirs.remove_all()) == 3
    assert await judge.has_none()
    await asyncio.gather(ours.close(), theirs.close())


async def test_a_silence_lasts_from_the_reboot_to_the_release_or_an_abort(rig, alertmanager, judge):
    config = {"alertmanager": {"url": alertmanager, "silence": True}}
    healed, aborted, bystander = await rig.start(3, config)
    healed.ignores_reboots = aborted.ignores_reboots = True
    await rig.fire(alert(LOST, healed), alert(LOST, aborted))
    noise = [{"node": machine.name} for machine in (healed, aborted, bystander)]

    async def are_silenced(count):
        return await judge.silenced(*noise) == noise[:count]

    await until(lambda: are_silenced(2))
    await rig.until(lambda: healed.reboots and aborted.reboots)
    await rig.command("abort", aborted)
    await until(lambda: are_silenced(1))
    await rig.fleet.boot(healed)
    await rig.released(healed)
    await (await rig.workflow(healed)).result()
    assert not [s for s in (await judge.silences()).values() if healed.name in s["createdBy"]]
    await until(judge.has_none)


async def test_a_silence_is_renewed_while_the_reboot_lasts(rig, alertmanager, judge, monkeypatch):
    monkeypatch.setattr("nodeward.policies.remediation.silences.RENEW_AFTER", 0.2)
    (machine,) = await rig.start(config={"alertmanager": {"url": alertmanager, "silence": True}})
    machine.ignores_reboots = True
    await rig.fire(alert(LOST, machine))
    key, first = (await until(judge.silences)).popitem()

    async def ends_later():
        return (await judge.silences())[key]["endsAt"] > first["endsAt"]

    await until(ends_later)
    await rig.command("abort", machine)
    await until(judge.has_none)


async def test_an_alertmanager_that_hangs_delays_no_step(rig, monkeypatch):
    # A step that waited for the call would now wait for longer than the test does.
    monkeypatch.setattr("nodeward.adapters.silences.alertmanager._TIMEOUT", 600)
    callers = []
    mute = await asyncio.start_server(lambda _, writer: callers.append(writer), "127.0.0.1", 0)
    url = f"http://127.0.0.1:{mute.sockets[0].getsockname()[1]}"
    (machine,) = await rig.start(config={"alertmanager": {"url": url, "silence": True}})
    await rig.fire(alert(LOST, machine))
    await rig.released(machine)
    assert len(callers) == 1
    mute.close()
    callers[0].close()
