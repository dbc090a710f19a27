"""One node's bad data blocks that node, and stops nothing else."""

import asyncio
import base64
import json
import math
import re
import time
from dataclasses import astuple
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest
from aiohttp import web

from nodeward.adapters.cautions import cautions
from nodeward.adapters.schedulers.base import nothing_to_write
from nodeward.adapters.schedulers.extras import Requeue
from nodeward.adapters.schedulers.gridengine import hosts as gridengine_hosts
from nodeward.adapters.schedulers.gridengine.jobs import read_jobs
from nodeward.adapters.schedulers.kubernetes import kueue, volcano
from nodeward.adapters.schedulers.kubernetes.api import Reply
from nodeward.adapters.schedulers.kubernetes.feed import Feed
from nodeward.adapters.schedulers.kubernetes.objects import (
    BMC,
    HOLD,
    REBOOT,
    STAND_DOWN,
    read_node,
)
from nodeward.adapters.schedulers.kubernetes.pods import read_pod
from nodeward.adapters.schedulers.kubernetes.scheduler import KubernetesScheduler
from nodeward.adapters.schedulers.slurm import jobs as slurm_jobs
from nodeward.adapters.schedulers.slurm import nodes as slurm_nodes
from nodeward.adapters.schedulers.yarn.rest import NodeManager, Rest
from nodeward.adapters.temporal.locks import Locks
from nodeward.config.models import Cluster, Kubernetes
from nodeward.errors import ServiceError
from nodeward.model.nodes import GPU
from nodeward.policies.coordinator.cordons import Cordon
from tests.adapters.test_odd_replies import serve  # noqa: F401 - a fixture
from tests.rig import until

NOW = 1_800_000_000
MARKS = {
    HOLD: {"incident": "i", "faults": [], "since": NOW, "boot_id": "b", "gpus": {}},
    REBOOT: {"incident": "i", "attempt": int(NOW * 1000), "rung": 0, "boot_id": "b", "at": NOW},
    STAND_DOWN: {"labels": [], "until": NOW},
}
BAD_TIMES = [NOW * 1000, math.nan, math.inf, -1, str(NOW), True, None, []]
BAD_DATES = ["0000-01-01T00:00:00Z", "0001-01-02T00:00:00Z", "9999-12-31T23:59:59Z", "soon"]


def assert_blocked(node, part):
    assert "cannot read" in node.hands_off and part in node.hands_off
    order = Cordon(node.name, node.uid, "other", ["X"], take_over=True)
    assert nothing_to_write(node, order).hold is None


def kubernetes_node(marks=None, condition=None, gpus="8", labels=None, **status):
    annotations = {key: json.dumps(MARKS[key] | (marks or {}).get(key, {})) for key in MARKS}
    meta = {"name": "n", "uid": "u", "resourceVersion": "1", "annotations": annotations}
    ready = {"type": "Ready", "status": "True", "lastTransitionTime": "2027-01-01T00:00:00Z"}
    return {
        "metadata": meta | {"labels": {"pool": "a"} | (labels or {})},
        "spec": {"unschedulable": True},
        "status": {"conditions": [ready | (condition or {})], "allocatable": {GPU: gpus}, **status},
    }


@pytest.mark.parametrize(
    ("part", "damage"),
    [
        *(
            (key, {"marks": {key: {field: bad}}})
            for key, field in ((HOLD, "since"), (REBOOT, "at"), (STAND_DOWN, "until"))
            for bad in BAD_TIMES
        ),
        (HOLD, {"marks": {HOLD: {"gpus": {"cards": -8}}}}),
        (HOLD, {"marks": {HOLD: {"incident": "i" * 2000}}}),
        (HOLD, {"marks": {HOLD: {"incident": "i\x1b[2J"}}}),
        (HOLD, {"marks": {HOLD: {"faults": ["X\nY"]}}}),
        (HOLD, {"marks": {HOLD: {"faults": ["X"] * 50_000}}}),
        (HOLD, {"marks": {HOLD: {"faults": ["X"] * 101}}}),
        (HOLD, {"marks": {HOLD: {"aborted_by": "\x1b[2J"}}}),
        (HOLD, {"marks": {HOLD: {"boot_id": "b" * 2000}}}),
        (REBOOT, {"marks": {REBOOT: {"boot_id": "b\n"}}}),
        (STAND_DOWN, {"marks": {STAND_DOWN: {"labels": ["\x07"]}}}),
        ("devices", {"allocatable": {"nvidia.com/mig-\x1b": "1"}}),
        ("devices", {"allocatable": {f"nvidia.com/mig-{n}": "1" for n in range(100)}}),
        ("conditions", {"condition": {"lastTransitionTime": 5}}),
        *(("devices", {"gpus": bad}) for bad in ("-1", "9E", "1e999999999", "NaN", "many", None)),
        ("devices", {"labels": {"nvidia.com/gpu.count": "9" * 60}}),
        ("status", {"addresses": [{}]}),
    ],
)
def test_a_kubernetes_node_is_blocked_and_keeps_what_is_known_until_it_is_corrected(part, damage):
    good = read_node(kubernetes_node(), Kubernetes(), None)
    assert not good.hands_off
    for before in (None, good):
        node = read_node(kubernetes_node(**damage), Kubernetes(), before)
        assert_blocked(node, part)
        assert (node.uid, node.cordoned, node.labels["pool"]) == ("u", True, "a")
        assert node.hold == (None if part == HOLD and not before else good.hold)
        assert read_node(kubernetes_node(), Kubernetes(), node) == good


@pytest.mark.parametrize("odd", ["a\x1b[2J\nforged line", "a\u202e", "a" * 100_000], ids=len)
def test_what_a_node_says_of_itself_is_printable_and_short_and_the_node_is_still_healed(odd):
    def read(text):
        addresses = [{"type": "InternalIP", "address": text}] * 400
        raw = kubernetes_node(labels={"rack": text}, nodeInfo={"bootID": text}, addresses=addresses)
        raw["spec"]["providerID"] = raw["metadata"]["annotations"][BMC] = text
        raw["status"]["conditions"] += [{"type": "GPUDeviceLost", "status": text}] * 400
        return read_node(raw, Kubernetes(), None)

    node = read(odd)
    said = [node.boot_id, node.labels["rack"], *node.addresses, *astuple(node.machine)]
    said += [condition.status for condition in node.conditions]
    assert all(text.isprintable() and len(text) < 100 for text in said) and len(said) < 500
    assert not node.hands_off
    # A reboot is still seen, and a hold with that boot ID can be read again.
    assert read(odd).boot_id == node.boot_id != read(f"{odd}b").boot_id
    held = kubernetes_node({HOLD: {"boot_id": node.boot_id}})
    assert read_node(held, Kubernetes(), None).hold.boot_id == node.boot_id


def test_a_slurm_node_is_printable_too():
    node = slurm("State=IDLE NodeAddr=a\x1b[2J AvailableFeatures=rack:\x07", {})["bad"]
    assert "".join([*node.addresses, node.machine.address, *node.labels.values()]).isprintable()


@pytest.mark.parametrize(("gpus", "ended"), [("9E", "2027-01-01T00:00:00Z"), ("1", BAD_DATES[0])])
def test_a_pod_that_cannot_be_sized_is_waited_for(gpus, ended):
    state = {"terminated": {"exitCode": 1, "finishedAt": ended}}
    raw = {
        "metadata": {"namespace": "a", "name": "p", "uid": "u"},
        "spec": {"containers": [{"resources": {"limits": {GPU: gpus}}}]},
        "status": {"containerStatuses": [{"state": state}]},
    }
    pod = read_pod(raw, [GPU])
    assert pod.must_leave and pod.immovable and not pod.serves


async def test_a_watch_outlives_an_exception_and_an_event_that_is_too_long(serve):  # noqa: F811
    lists, seen = iter([["bad", "a"]]), {}

    def item(name):
        return {"metadata": {"name": name, "resourceVersion": "1"}}

    async def reply(request):
        if "watch" not in request.query:
            items = [item(name) for name in next(lists, ["bad", "a", "b", "c"])]
            return web.json_response({**item(""), "items": items})
        if "c" in seen:
            await asyncio.Event().wait()
        events = [{"type": "ADDED", "object": item(name)} for name in ("bad", "b", "c" * 2**23)]
        return web.Response(text="".join(f"{json.dumps(event)}\n" for event in events))

    def on_change(name, raw):
        seen[name] = raw
        if name == "bad":
            raise ZeroDivisionError

    feed = Feed(await serve(reply), "/api/v1/nodes", on_change)
    following = asyncio.create_task(feed.follow(lambda _: None))
    await until(lambda: "c" in seen or following.done())
    assert following.cancel() and [name for name in seen if seen[name]] == ["bad", "a", "b", "c"]


async def test_the_api_server_stores_an_absurd_date_and_the_watch_goes_on(rig):
    bad, good = await rig.add_machine(), await rig.add_machine()
    scheduler = KubernetesScheduler(rig.api, Kubernetes(), Locks("lab"))
    following, nodes = asyncio.create_task(scheduler.follow()), scheduler.inventory.nodes
    try:
        await until(lambda: bad.name in nodes)
        ready = {"type": "Ready", "status": "True", "lastTransitionTime": "0000-06-01T00:00:00Z"}
        patch = {"status": {"conditions": [ready]}}
        (await rig.api.call("PATCH", f"/api/v1/nodes/{bad.name}/status", patch)).require()
        await rig.patch(good, unschedulable=True)
        await until(lambda: following.done() or (good.name in nodes and nodes[good.name].cordoned))
        assert (nodes[bad.name].ready, nodes[bad.name].ready_since) == (True, 0)
    finally:
        following.cancel()


def marks(since=NOW, at=NOW):
    return json.dumps(
        {"hold": MARKS[HOLD] | {"since": since}, "reboot": MARKS[REBOOT] | {"at": at}}
    )


BAD_MARKS = [marks(since=NOW * 1000), marks(at=math.nan), marks(at="now"), "{cut off}"]


def slurm(fields, known):
    text = f"NodeName=bad\n   {fields}\n\nNodeName=good\n   State=IDLE\n"
    return {node.name: node for node in slurm_nodes.read_nodes(text, known)}


@pytest.mark.parametrize(
    "fields",
    [
        *(f"State=IDLE+DRAIN\n   Extra=nodeward:{bad}" for bad in BAD_MARKS),
        f"State=IDLE SlurmdStartTime={NOW * 1000}",
        f"State=IDLE BootTime={'9' * 5000}",
        f"State=IDLE Gres=gpu:{'9' * 30}",
        "Weight=1",
    ],
    ids=lambda fields: fields[:60],
)
def test_a_slurm_node_stays_listed_and_is_blocked(fields):
    known = slurm(f"State=IDLE\n   Extra=nodeward:{marks()}", {})
    nodes = slurm(fields, known)
    assert_blocked(nodes["bad"], "")
    assert nodes["good"] == known["good"] and not known["bad"].hands_off


def gridengine(name, value):
    resource = f"<resourcevalue name='{name}' dominance='hf'>{value}</resourcevalue>"
    text = f"<qhost><host name='bad'>{resource}</host><host name='good'/></qhost>"
    return gridengine_hosts.read_hosts(text, "gpu", {})


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("nodeward", base64.urlsafe_b64encode(bad.encode()).decode()) for bad in BAD_MARKS),
        ("nodeward", "x"),
        ("gpu", "9" * 30),
    ],
)
def test_a_grid_engine_host_stays_listed_and_is_blocked(name, value):
    bad, good = gridengine(name, value)
    assert_blocked(bad, "")
    assert not good.hands_off and not gridengine("nodeward", "NONE")[0].hands_off


def test_a_grid_engine_job_with_no_number_keeps_only_its_own_host_busy():
    queues = "".join(
        f"<Queue-List><name>q@{host}</name>"
        f"<job_list><JB_job_number>{number}</JB_job_number></job_list></Queue-List>"
        for host, number in (("bad", "*"), ("good", "7"))
    )
    jobs = read_jobs(f"<jobs>{queues}</jobs>", "gpu", "NO")
    assert [job.name for job in jobs["bad"] + jobs["good"]] == ["unlisted-work", "7"]


@pytest.mark.parametrize("bad", BAD_MARKS)
async def test_a_yarn_host_with_a_damaged_line_stays_listed_and_is_blocked(yarn, bad):
    yarn.yarn.file.write_text(f"forgotten # nodeward: {bad}\n")
    nodes = (await yarn.connect()).scheduler.inventory.nodes
    await until(lambda: "forgotten" in nodes)
    assert_blocked(nodes["forgotten"], "hold")
    assert not nodes[yarn.name].hands_off


@pytest.mark.parametrize(
    "damage",
    [
        *({"numContainers": bad} for bad in ("x", -1, None, 0.5)),
        *({"nodeHostName": bad} for bad in (None, "\ud800")),
        {"state": "RUNN"},
    ],
)
async def test_a_yarn_host_with_a_bad_entry_is_neither_gone_nor_empty(yarn, monkeypatch, damage):
    scheduler = (await yarn.connect(follow=False)).scheduler
    hold, real = (await scheduler.hold(await yarn.order(scheduler))).hold, scheduler._rest._get
    names = set(scheduler.inventory.nodes)

    async def damaged(*arguments):
        reply = await real(*arguments)
        for entry in reply["nodes"]["node"]:
            if entry["nodeHostName"] in (yarn.name, "yarn-2"):
                entry.update(damage)
        return reply

    monkeypatch.setattr(scheduler._rest, "_get", damaged)
    await scheduler._poll()
    assert set(scheduler.inventory.nodes) == names
    assert not scheduler.inventory.nodes["yarn-3"].hands_off
    assert_blocked(await scheduler.read("yarn-2"), "record")
    node = await scheduler.read(yarn.name)
    assert node.hold == hold
    for refused in (scheduler.pods(yarn.name), scheduler.release(node)):
        with pytest.raises(ServiceError, match="cannot read"):
            await refused


@pytest.mark.parametrize("bad", BAD_DATES)
@pytest.mark.parametrize("field", ["lastTransitionTime", "lastHeartbeatTime"])
def test_a_conditions_bad_time_hides_no_fault(field, bad):
    raw = kubernetes_node(condition={field: bad})
    raw["status"]["conditions"].append({"type": "GPUTempError", "status": "True", field: bad})
    node = read_node(raw, Kubernetes(), None)
    assert (node.hands_off, node.conditions[-1].since, node.conditions[-1].heard) == ("", 0, 0)


def test_a_node_that_cannot_be_read_is_named_even_with_no_alert():
    node = read_node(kubernetes_node(marks={HOLD: {"since": NOW * 1000}}), Kubernetes(), None)
    (said,) = cautions(Cluster(name="lab", kubernetes=Kubernetes()), [node])
    assert "No fault is handled on n" in said


@pytest.mark.parametrize(
    ("key", "bad"),
    [
        ("queue", "0"),
        ("user", '"\\ud800"'),
        ("gpus", "1e999"),
        ("gpus", "-1"),
        ("user", "[" * 20_000),
    ],
    ids=lambda text: text[:8],
)
async def test_an_odd_reply_of_yarn_is_an_error_of_the_service(key, bad):
    given, name = {"queue": '"a"', "user": '"b"', "gpus": "1", key: bad}, "container_1_1_1_1"
    # One reply serves for the node, the application and its attempt.
    reply = """{"app": {"id": "a", "queue": QUEUE, "user": USER}, "containers": {"container": {
        "id": "ID", "containerId": "ID", "state": "NEW", "allocatedResources": {"yarn.io/gpu": GPUS}
    }}}""".replace("ID", name)

    async def containers(values):
        async def ask(*_):
            return re.sub("QUEUE|USER|GPUS", lambda word: values[word[0].lower()], reply)

        rest = Rest(SimpleNamespace(ask=ask), SimpleNamespace(url="", curl=[], timeout=1))
        return await rest.containers(NodeManager("n", "RUNNING"))

    assert [pod.gpus for pod in await containers(given | {key: '"1"'})] == [1]
    with pytest.raises(ServiceError, match="not as documented"):
        await containers(given)


@pytest.mark.parametrize(
    ("partition", "nodes"), [("a\x1b[2J", "1"), ("a", "9" * 30), ("a", "9" * 5000)], ids=len
)
def test_a_slurm_job_with_an_absurd_field_is_a_line_that_cannot_be_read(partition, nodes):
    line = "7|RUNNING|{}|lab|ann|normal|{}|1|gres/gpu=8||||1|1|0|0|".format
    assert [job.gpus for job in slurm_jobs.read_jobs(line("a", 2), "n")] == [4]
    with pytest.raises(ServiceError, match="cannot be read"):
        slurm_jobs.read_jobs(line(partition, nodes), "n")


def test_a_grid_engine_job_of_an_absurd_size_is_waited_for():
    asks = f"<hard_request name='gpu'>{10**17}</hard_request>"
    job = f"<job_list><JB_job_number>7</JB_job_number>{asks}</job_list>"
    jobs = read_jobs(f"<Queue-List><name>q@n</name>{job}</Queue-List>", "gpu", "NO")
    assert [job.name for job in jobs["n"]] == ["unlisted-work"]


def test_the_absurd_name_of_a_pods_owner_is_printable():
    owner = {
        "apiVersion": "batch.volcano.sh/v1",
        "kind": "Job",
        "name": "\x1b[2J" * 999,
        "uid": "o",
    }
    meta = {
        "namespace": "a",
        "name": "p",
        "uid": "u",
        "ownerReferences": [owner | {"controller": True}],
    }
    pod = read_pod({"metadata": meta, "spec": {}}, [GPU])
    assert all(name.isprintable() and 0 < len(name) < 100 for name in (pod.owner, pod.gang))


@pytest.mark.parametrize("digits", [400, 5000])
async def test_an_absurd_number_in_a_jobs_annotation_stops_no_requeue(digits):
    absurd = "9" * digits
    marks = {volcano.RESTARTING: f"0 {absurd}", "volcano.sh/job-version": absurd}
    job = {"metadata": {"uid": "o", "annotations": marks}, "spec": {}}
    owners = [{"controller": True, "name": "j", "uid": "o"}]
    meta = {"namespace": "a", "annotations": marks, "ownerReferences": owners}
    api = SimpleNamespace(call=AsyncMock(return_value=Reply(200, job)))
    paused = Requeue.BLOCKED, "paused"
    pod = {"metadata": meta, "status": {}}
    assert await volcano.restart(api, pod, [], AsyncMock(return_value=paused)) == paused
    assert kueue._until({"metadata": {"annotations": {kueue.DEACTIVATED: absurd}}}) == 0
    assert gridengine_hosts.configured_gpus(f"complex_values gpu={absurd}", "gpu") < 2**63


def test_a_long_repeat_in_a_field_does_not_stall_the_engine():
    began = time.process_time()
    slurm(f"State=IDLE Gres={'(' * 30_000}\n   Reason={' [a@' * 30_000}", {})
    assert gridengine_hosts.configured_gpus(f"complex_values{' ' * 30_000}gpu=2", "gpu") == 2
    assert time.process_time() - began < 0.5
