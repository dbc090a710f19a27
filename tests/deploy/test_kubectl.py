"""NodeHealer and HealingTask resources, with the real API server and the real kubectl."""

import asyncio
import json
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime

import pytest

from nodeward.adapters.schedulers.kubernetes import bare_lists, mirror, permissions, tasks
from nodeward.adapters.schedulers.kubernetes.api import Api
from nodeward.adapters.schedulers.kubernetes.definitions import node_healer
from nodeward.adapters.temporal.chunks import records_in
from nodeward.adapters.temporal.recovery import read_recorded
from nodeward.adapters.temporal.workflows import Workflows
from nodeward.app.checks import check
from nodeward.app.engine import run_engine
from nodeward.config.keys import blocks_in, keys_of
from nodeward.config.loading import load_config
from nodeward.errors import ConfigError
from nodeward.model.incidents import Phase
from nodeward.policies.coordinator.state import SCHEMA
from nodeward.policies.spec.policy import Spec
from nodeward.views.models import IncidentView, Status
from tests import builders
from tests.builders import ECC, LOST, alert
from tests.deploy.tools import ROOT, examples
from tests.rig import until

RBAC = "/apis/rbac.authorization.k8s.io/v1"
HEALERS, TASKS = "/apis/nodeward.dev/v1/nodehealers", "/apis/nodeward.dev/v1/healingtasks"
NEEDS = (*permissions.HEALER_NEEDS, *permissions.HEALER_STATUS_NEEDS, *permissions.TASK_NEEDS)


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(mirror, "LOOK_EVERY", 0.05)
    monkeypatch.setattr(mirror, "REST_FACTOR", 1)


@pytest.fixture
def looks(monkeypatch):
    """Each look at Temporal since the last call to Kubernetes, or question to the coordinator."""
    looks = []

    def notice(owner, name, then):
        original = getattr(owner, name)

        async def noticed(*arguments, **more):
            then()
            return await original(*arguments, **more)

        monkeypatch.setattr(owner, name, noticed)

    notice(Workflows, "backlog", lambda: looks.append(1))
    for owner, name in ((Api, "call"), (Workflows, "status"), (Workflows, "pools")):
        notice(owner, name, looks.clear)
    return looks


@asynccontextmanager
async def running(*jobs):
    started = [asyncio.create_task(job) for job in jobs]
    try:
        yield
    finally:
        for task in started:
            task.cancel()
        for task in started:
            with suppress(asyncio.CancelledError):
                await task


async def define(kubectl):
    await kubectl("apply", "-f", ROOT / "deploy/crds")
    await kubectl("wait", "--for=condition=Established", "-f", ROOT / "deploy/crds")


async def grant(rig):
    """Returns the path of the binding."""
    meta = {"name": rig.name}
    rules = [{"apiGroups": [n.group], "resources": [n.resource], "verbs": n.verbs} for n in NEEDS]
    await rig.create(f"{RBAC}/clusterroles", {"metadata": meta, "rules": rules})
    binding = {
        "roleRef": {"kind": "ClusterRole", **meta},
        "subjects": [{"kind": "User", "name": "engine"}],
    }
    await rig.create(f"{RBAC}/clusterrolebindings", {"metadata": meta, **binding})
    return f"{RBAC}/clusterrolebindings/{rig.name}"


def configure(rig, **config):
    rig.config["clusters"][0]["kubernetes"] |= {"nodeHealers": True, "healingTasks": True}
    (rig.folder / "nodeward.yaml").write_text(json.dumps(rig.config | config))
    return load_config(rig.folder / "nodeward.yaml")


async def shows(rig, path, *words, lacks=None):
    """Wait until the object's status holds all these words, and return the object."""

    async def does():
        found = (await rig.api.call("GET", path)).body
        text = json.dumps(found.get("status"))
        return all(word in text for word in words) and not (lacks and lacks in text) and found

    return await rig.until(does)


@pytest.mark.slow
async def test_policies_and_incidents_through_kubectl(rig, kubectl, looks):
    healed, broken = await rig.prepare(2)
    await define(kubectl)
    binding, config, gpu = await grant(rig), configure(rig, policies=[]), f"{HEALERS}/gpu"

    async def apply(name="gpu", fails=False, **policy):
        manifest = builders.manifest(name, builders.spec(rig.name, **policy))
        return await kubectl("apply", "-f", "-", given=manifest, fails=fails)

    # What the API server itself accepts and refuses.
    documented = [
        given | {"metadata": {"name": f"example-{number}"}}
        for number, given in enumerate(examples())
        if given.get("kind") == "NodeHealer"
    ]
    everything = {"apiVersion": "v1", "kind": "List", "items": documented}
    accepted, *refusals, _ = await asyncio.gather(
        kubectl("create", "--dry-run=server", "-f", "-", given=everything),
        apply("a", fails=True, budget={"maxHealConcurency": 1}),
        apply("b", fails=True, rule={"durationTime": "5 minutes"}),
        apply("c", fails=True, budget={"maxUnavailable": "120%"}),
        apply("d", fails=True, rule={"priority": 101}),
        apply(budget={"maxHealConcurrency": 2, "maxHealNodesPerHour": 5, "maxUnavailable": 2}),
    )
    assert accepted.count("created") == len(documented) > 1
    bare = builders.manifest("gpu", builders.spec(rig.name, unhealthyConditions=None))
    assert "has no value" in await kubectl("apply", "-f", "-", given=bare, fails=True)
    keys = ("maxHealConcurency", "durationTime", "maxUnavailable", "priority")
    assert all(key in refusal for key, refusal in zip(keys, refusals, strict=True))

    async with running(run_engine(config, receiver=False, worker=True)):
        await rig.run()
        await rig.fire(alert(LOST, healed), alert(ECC, broken))
        await rig.released(healed)
        task = f"{TASKS}/{broken.name}"
        first = await shows(rig, task, "awaiting-repair", '"ticket"')
        await shows(rig, f"{TASKS}/{healed.name}", "Failure")
        await shows(rig, gpu, '"0/2"', '"2/5"', '"1/2"')
        await kubectl("wait", "--for=condition=Accepted", "nodehealer/gpu")
        listed, pools = await asyncio.gather(
            *(kubectl("get", k) for k in ("healingtask", "nodehealer"))
        )
        assert listed.split()[:-1] == [
            *("NAME", "NODE", "FAULT", "PHASE", "AGE"),
            *(broken.name, broken.name, ECC, "awaiting-repair"),
        ]
        row = dict(zip(*(line.split() for line in pools.splitlines()), strict=True))
        wanted = {"ACCEPTED": "True", "MODE": "live", "HOUR": "2/5", "BREAKER": "closed"}
        assert row.items() >= wanted.items()

        for verb in ("create", "apply"):
            await kubectl(verb, "-f", "-", given=bare | {"metadata": {"name": verb}})
            await shows(rig, f"{HEALERS}/{verb}", "has no value", "No version of it is in force")
            await kubectl("delete", "nodehealer", verb)

        # A task is only a view.
        await rig.api.call("PATCH", task, {"status": {"phase": "closed", "pool": None}})
        assert (await shows(rig, task, "awaiting-repair"))["status"] == first["status"]
        await rig.api.call("DELETE", task)
        await shows(rig, task, "awaiting-repair")
        assert broken.cordoned

        await apply(rule={"cordonAfter": "1h"})
        await shows(rig, gpu, "cordonAfter may not be longer", "Generation 1 stays in force")
        assert "NodeHealer gpu is refused" in " ".join((await rig.status())["warnings"])
        await until(lambda: len(looks) >= 40)
        await rig.stop()

    # A new process that may not list the resources tells the coordinator nothing.
    await rig.api.call("DELETE", binding)
    config = configure(rig, dryRun=True, policies=[])
    await until(lambda: _complains(config, "RBAC must allow list on nodehealers"))
    coordinator = await rig.workflow()
    async with running(run_engine(config, receiver=True, worker=True)):

        async def says_why():
            return "cannot be listed" in (await rig.http.get(f"{rig.url}/readyz")).text

        await until(says_why)
        assert (await rig.post(alert(LOST, healed))).status_code == 503
        await rig.api.call("DELETE", f"{RBAC}/clusterroles/{rig.name}")
        await grant(rig)
        await until(rig.is_ready)
        # It finds the last good version in the status, and puts the config's dry run over it.
        await shows(rig, gpu, "dry-run", '"2/5"', "Generation 1 stays in force")
        recorded = await read_recorded(await coordinator.fetch_history())
        assert not SCHEMA.read(records_in(recorded.chunks))[0].retired


async def _complains(config, words):
    return any(words in finding.message for finding in await check(config, {}))


@pytest.mark.slow
async def test_a_file_keeps_its_name_and_a_storm_stays_bounded(rig, kubectl, monkeypatch):
    await rig.prepare(0, budget={"maxHealConcurrency": 7})
    config = configure(rig)
    await grant(rig)
    await until(lambda: _complains(config, "Apply deploy/crds/"))
    await define(kubectl)
    monkeypatch.setattr(tasks, "MOST", 20)
    since = datetime.now(UTC)
    shared = {"cluster": "c", "id": "1", "pool": "gpu", "faults": [LOST], "phase": Phase.QUEUED}
    storm = [
        IncidentView(
            **shared,
            node=f"n{n}",
            waiting_for=None,
            reason="Queued",
            since=since,
            cordoned=n == 4999,
        )
        for n in range(5000)
    ]

    async def status():
        return Status(incidents=storm)

    async def progress():
        return len(storm)

    async def names():
        return {t["metadata"]["name"] for t in (await rig.api.call("GET", TASKS)).body["items"]}

    def replica():
        view = tasks.Tasks(rig.api)
        return view.mirror.follow(), view.mirror.keep(lambda s: view.plan(status, s), progress)

    async def are(count):
        return len(await names()) == count

    async with running(*replica(), *replica()):
        await rig.create(HEALERS, builders.manifest("gpu", builders.spec(rig.name)))
        await until(lambda: are(21))
        assert {"n4999", tasks.OVERFLOW} <= await names()
        more = (await rig.api.call("GET", f"{TASKS}/{tasks.OVERFLOW}")).body["status"]
        assert more["faults"].startswith("4980 more")
        storm.clear()
        await until(lambda: are(0))

    async def pools_are(*wanted):
        return [pool["name"] for pool in (await rig.status())["pools"]] == list(wanted)

    await rig.run()
    await until(lambda: pools_are("gpu"))
    await shows(rig, f"{HEALERS}/gpu", "NameTaken", lacks="budgets")
    assert await rig.has_limit(7)
    rig.write_policy("renamed", nodeSelector={"matchLabels": {"pool": "other"}})
    await shows(rig, f"{HEALERS}/gpu", "It is in force", "0/100")
    await rig.pause()
    await shows(rig, f"{HEALERS}/gpu", '"paused"', "on-call")
    await rig.api.call("DELETE", f"{HEALERS}/gpu")
    await until(lambda: pools_are("renamed"))
    await rig.stop()


def test_every_list_whose_default_is_not_empty_is_known():
    def lists(model):
        for key in keys_of(model):
            if key.value.kind == "list" and not key.required and key.default != []:
                yield key.name
            for block in blocks_in(key.value):
                yield from lists(block)

    # With no value, `plannedWork.approve` asks for more approvals than with an empty list.
    known = {*bare_lists.IN_THE_SPEC, *bare_lists.IN_ENTRIES}
    assert {*lists(Spec)} - {"approve"} == known == builders.BARE_LISTS.keys()


@pytest.mark.slow
async def test_a_bare_list_is_seen_however_it_is_sent(lab, kubectl):
    async def stored(name):
        return (await lab.kubernetes.api.call("GET", f"{HEALERS}/{name}")).body

    def policy(name, **keys):
        return builders.manifest(name, builders.spec(**keys))

    await kubectl("apply", "-f", "-", given=node_healer())
    await kubectl("wait", "--for=condition=Established", "crd/nodehealers.nodeward.dev")
    ways = {"create": ["create"], "apply": ["apply"], "server": ["apply", "--server-side"]}
    for way, words in ways.items():
        items = [policy(f"{way}-{k.lower()}", **v) for k, v in builders.BARE_LISTS.items()]
        await kubectl(*words, "-f", "-", given={"apiVersion": "v1", "kind": "List", "items": items})
        for key in builders.BARE_LISTS:
            with pytest.raises(ConfigError, match=f"{key} has no value"):
                bare_lists.refuse_bare_lists(await stored(f"{way}-{key.lower()}"))

    for sources in (["eks"], []):
        await kubectl("apply", "-f", "-", given=policy("gpu", conditionSources=sources))
        bare_lists.refuse_bare_lists(await stored("gpu"))
    bare = policy("gpu", conditionSources=None)
    assert "has no value" in await kubectl("apply", "-f", "-", given=bare, fails=True)


@pytest.mark.parametrize(
    ("switches", "words"), [([False], "policies"), ([True] * 2, "one cluster")]
)
def test_policies_must_come_from_somewhere_and_resources_from_one_place(switches, words, tmp_path):
    clusters = [
        {"name": f"c{n}", "kubernetes": {"nodeHealers": on}} for n, on in enumerate(switches)
    ]
    (tmp_path / "nodeward.yaml").write_text(json.dumps({"clusters": clusters}))
    with pytest.raises(ConfigError, match=words):
        load_config(tmp_path / "nodeward.yaml")
