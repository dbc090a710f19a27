"""Which pods are a gang, and when one may be requeued, against a stand-in for the API server."""

import asyncio
from copy import deepcopy

import pytest

from nodeward.adapters.schedulers.extras import Requeue
from nodeward.adapters.schedulers.inventory import Inventory
from nodeward.adapters.schedulers.kubernetes import gangs, volcano
from nodeward.adapters.schedulers.kubernetes.api import Reply
from nodeward.adapters.schedulers.kubernetes.gangs import KubernetesGangs
from nodeward.adapters.schedulers.kubernetes.pods import (
    GANG,
    JOB_SET,
    KUEUE_POD_GROUP,
    KUEUE_SERVING,
    KUEUE_WORKLOAD,
    NODE_AGENT,
    POD_GROUP,
    read_pod,
)
from nodeward.adapters.schedulers.kubernetes.scheduler import KubernetesScheduler
from nodeward.adapters.temporal.connection import connect
from nodeward.adapters.temporal.locks import Locks
from nodeward.config.models import Kubernetes
from tests.rig import until

VOLCANO_JOB = "batch.volcano.sh/v1alpha1 Job"
THEN = "2026-01-01T00:00:00Z"


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr(volcano, "_LOOK_EVERY", 0)


def pod(name="a", of="batch/v1 Job", labels=None, annotations=None, job="llm", exit_code=None):
    version, kind = of.split()
    owner = {"apiVersion": version, "kind": kind, "name": job, "uid": job, "controller": True}
    meta = {"namespace": "ml", "name": name, "uid": name, "ownerReferences": [owner]}
    meta |= {"labels": {"name": name, **(labels or {})}, "annotations": annotations or {}}
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    if exit_code:
        ended = {"terminated": {"exitCode": exit_code, "finishedAt": THEN}}
        status = {"phase": "Failed", "containerStatuses": [{"state": ended}]}
    return {"metadata": meta, "spec": {"nodeName": name}, "status": status}


def budget(allowed, selector, generation=1):
    meta = {"name": "keep", "resourceVersion": "1", "generation": generation}
    status = {"disruptionsAllowed": allowed, "observedGeneration": 1}
    return {"metadata": meta, "spec": {"selector": selector}, "status": status}


class Cluster:
    """Volcano and Kueue react at once. `budgets` of None may not be listed."""

    def __init__(self, *pods, budgets=(), **spec):
        self.pods, self.budgets, self.spec, self.requeues = pods, budgets, spec, []
        self.gangs = KubernetesGangs(self, Inventory(), [], Locks("lab"))
        reserved = {"type": "QuotaReserved", "status": "True", "lastTransitionTime": THEN}
        meta = {"namespace": "ml", "name": "llm", "resourceVersion": "1"}
        self.workload = {"metadata": meta, "spec": {}, "status": {"conditions": [reserved]}}

    async def requeue(self, at=0):
        await self.gangs.discover()
        return await self.gangs.requeue(read_pod(self.pods[at], []), "incident", lambda _: None)

    async def call(self, method, path, body=None, query=None):
        *_, parent, last = path.split("/")
        if last == "poddisruptionbudgets" and self.budgets is None:
            return Reply(403, {})
        if last == "commands":
            self.requeues.append(body["target"]["name"])
        if (method, parent) == ("PATCH", "workloads"):
            self.requeues += [] if body["spec"]["active"] else [last]
            self.workload["status"] = {}
            self.workload["metadata"]["labels"] = body["metadata"]["labels"]
        lists = {"pods": self.pods, "poddisruptionbudgets": self.budgets}
        lists["workloads"] = [self.workload]
        job = {"metadata": {"namespace": "ml", "name": last, "uid": last, "resourceVersion": "1"}}
        job |= {"spec": self.spec, "status": {"version": self.requeues.count(last)}}
        found = {"workloads": self.workload, "jobs": job}.get(parent) or {
            "groups": [{"name": "kueue.x-k8s.io"}],
            "versions": [{"version": "v1beta2"}],
            "metadata": {"resourceVersion": "1"},
            "items": lists.get(last),
        }
        return Reply(200, deepcopy(found))


@pytest.mark.parametrize(
    ("raw", "gang"),
    [
        (pod(), ""),
        (pod(of="apps/v1 StatefulSet"), ""),
        (pod(annotations={KUEUE_WORKLOAD: "job-llm"}), ""),
        (pod(annotations={KUEUE_POD_GROUP: "db", KUEUE_SERVING: "true"}), ""),
        (pod(of="apps/v1 StatefulSet", labels={KUEUE_POD_GROUP: "db"}), ""),
        (pod(annotations={POD_GROUP: "podgroup-llm"}), ""),
        (pod(labels={JOB_SET: "sweep", GANG: ""}), ""),
        (pod(labels={GANG: "big"}), "Gang/big"),
        (pod(labels={JOB_SET: "big"}), "JobSet/big"),
        (pod(labels={KUEUE_POD_GROUP: "big"}), "Workload/big"),
        (pod(annotations={KUEUE_POD_GROUP: "big"}), "Workload/big"),
        (pod(annotations={POD_GROUP: "big"}), "PodGroup/big"),
        (pod(of=VOLCANO_JOB), "Job/llm"),
    ],
)
def test_a_gang_must_be_declared(raw, gang):
    assert read_pod(raw, []).gang == gang


@pytest.mark.parametrize(("value", "must_leave"), [("true", False), ("false", True)])
def test_a_pod_that_is_marked_as_an_agent_stays(value, must_leave):
    assert read_pod(pod(annotations={NODE_AGENT: value}), []).must_leave is must_leave


@pytest.mark.parametrize(
    ("pods", "requeued"),
    [
        ([pod(name, annotations={KUEUE_POD_GROUP: "llm"}) for name in "ab"], True),
        ([pod(name, labels={GANG: "one"}) for name in "ab"], True),
        ([pod(name, labels={GANG: name}) for name in "ab"], False),
        ([pod(labels={GANG: "one"}, annotations={KUEUE_SERVING: "true"})], False),
    ],
)
async def test_a_workload_is_requeued_only_if_it_is_one_gang_and_no_service(pods, requeued):
    cluster = Cluster(*pods)
    await cluster.requeue()
    assert cluster.requeues == ["llm"] * requeued


@pytest.mark.parametrize("marks", [{"of": VOLCANO_JOB}, {"labels": {GANG: "llm"}}])
@pytest.mark.parametrize(
    ("budgets", "said"),
    [
        ([budget(0, {"matchLabels": {"name": "b"}})], "PodDisruptionBudget keep"),
        ([budget(1, {})], "PodDisruptionBudget keep"),
        ([budget(2, {}, generation=2)], "PodDisruptionBudget keep"),
        (None, "RBAC must allow list on poddisruptionbudgets"),
        ([budget(2, {})], ""),
        ([budget(0, None), budget(0, {"matchLabels": {"name": "other"}})], ""),
    ],
)
async def test_a_gang_is_requeued_only_if_the_budgets_let_all_its_pods_go(marks, budgets, said):
    cluster = Cluster(pod("a", **marks), pod("b", **marks), budgets=budgets)
    how, text = await cluster.requeue()
    assert (how, cluster.requeues) == ((Requeue.BLOCKED, []) if said else (Requeue.DONE, ["llm"]))
    assert said in text


async def test_two_gangs_do_not_spend_the_same_allowance():
    pods = [pod(name, VOLCANO_JOB, job=name) for name in "ab"]
    cluster = Cluster(*pods, budgets=[budget(1, {})])
    assert [(await cluster.requeue(at))[0] for at in (0, 1)] == [Requeue.DONE, Requeue.BLOCKED]


async def test_two_workers_do_not_spend_the_same_allowance(temporal):
    pods = [pod(name, VOLCANO_JOB, job=name) for name in "ab"]
    cluster, done = Cluster(*pods, budgets=[budget(1, {})]), []
    for at in (0, 1):
        (locks := Locks("two-workers")).share(await connect(temporal.settings))
        cluster.gangs = KubernetesGangs(cluster, Inventory(), [], locks)
        done.append((await cluster.requeue(at))[0])
    assert done == [Requeue.DONE, Requeue.BLOCKED]


@pytest.mark.parametrize("spec", [{"maxRetry": 1}, {"policies": [{"event": "*"}]}])
async def test_an_eviction_that_would_end_the_whole_job_asks_all_its_budgets_too(spec):
    spec = spec | {"policies": [p | {"action": "RestartJob"} for p in spec.get("policies", [])]}
    cluster = Cluster(*(pod(name, VOLCANO_JOB) for name in "ab"), budgets=[budget(1, {})], **spec)
    assert (await cluster.requeue())[0] is Requeue.BLOCKED


@pytest.mark.parametrize(
    ("policy", "exit_code", "how"),
    [
        ({"event": "PodEvicted"}, None, Requeue.BY_EVICTION),
        ({"event": "PodEvicted", "timeout": "10m0s"}, None, Requeue.DONE),
        ({"event": "PodFailed"}, 1, Requeue.EVICT),
        ({"event": "PodFailed", "timeout": "10m0s"}, 1, Requeue.DONE),
        ({"exitCode": 137}, 137, Requeue.EVICT),
        ({"exitCode": 137}, 1, Requeue.DONE),
    ],
)
async def test_a_restart_is_left_to_volcano_only_if_it_will_do_it_now(policy, exit_code, how):
    pods = pod("a", VOLCANO_JOB), pod("b", VOLCANO_JOB, exit_code=exit_code)
    cluster = Cluster(*pods, policies=[policy | {"action": "RestartJob"}])
    assert (await cluster.requeue())[0] is how
    assert cluster.requeues == ["llm"] * (how is Requeue.DONE)


async def test_a_volcano_job_whose_pods_can_run_alone_is_not_restarted():
    pods = (pod(name, VOLCANO_JOB) for name in "ab")
    cluster = Cluster(*pods, minAvailable=1, tasks=[{"name": "worker", "replicas": 2}])
    assert ((await cluster.requeue())[0], cluster.requeues) == (Requeue.EVICT, [])


@pytest.mark.parametrize(("needed", "gang"), [(1, ""), (2, "Job/llm")])
async def test_a_volcano_job_is_a_gang_only_if_it_needs_more_than_one_pod(needed, gang):
    pods = (pod(name, VOLCANO_JOB) for name in "ab")
    cluster = Cluster(*pods, minAvailable=needed, tasks=[{"name": "worker", "replicas": 2}])
    scheduler = KubernetesScheduler(cluster, Kubernetes(), Locks("lab"))
    await scheduler.extras.gangs.discover()
    async with scheduler.watch_pods("a") as watch:
        assert [one.gang for one in (*watch.pods, *await scheduler.pods("a"))] == [gang] * 4


async def test_a_gang_scheduler_is_noticed_when_it_is_installed_and_removed(monkeypatch):
    monkeypatch.setattr(gangs, "_DISCOVER_EVERY", 0.01)
    groups, heard, watches = [], [], []
    marked = {"metadata": {"name": "llm", "labels": {"nodeward.dev/deactivated": "incident"}}}

    class Api:
        async def call(self, *_, **__):
            listed = {"metadata": {"resourceVersion": "1"}, "items": [marked]}
            return Reply(200, {"groups": groups, "versions": [{"version": "v1beta2"}], **listed})

        async def watch(self, path, *_):
            watches.append(path)
            try:
                yield await asyncio.Event().wait()
            finally:
                watches.remove(path)

    found = KubernetesGangs(Api(), Inventory(), [], Locks("lab"))
    found.listeners.append(lambda: heard.append(found.can_requeue))
    await found.discover()
    following = asyncio.create_task(found.follow())
    groups.append({"name": "kueue.x-k8s.io"})
    await until(lambda: watches)
    assert heard == [True] and found.suspended() == [("incident", 0)]
    groups.clear()
    await until(lambda: not watches)
    assert heard == [True, False] and not found.suspended()
    groups.append({"name": gangs.VOLCANO})
    await until(lambda: found.can_requeue)
    assert following.cancel()
