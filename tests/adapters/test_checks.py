"""Running a check, against a stand-in API server."""

import time
from contextlib import asynccontextmanager
from dataclasses import replace
from types import SimpleNamespace

import pytest

from nodeward.activities import checks
from nodeward.adapters.schedulers.extras import Extras
from nodeward.adapters.schedulers.kubernetes.checks import read_waiting
from nodeward.adapters.schedulers.kubernetes.operations import KubernetesOperations
from nodeward.config.models import Kubernetes
from nodeward.errors import ServiceError
from nodeward.model.checks import CheckResult, to_keep
from nodeward.model.nodes import GPU, Gpus, Node
from nodeward.policies.drain.pods import Pod
from nodeward.policies.remediation import activities
from nodeward.policies.remediation.activities import Result
from nodeward.policies.remediation.checks import JoinInput
from nodeward.policies.spec.checks import ActiveTest
from tests.adapters.remedy_kit import Cluster, perform, status, target

H100 = {"nvidia.com/gpu.product": "H100"}
JOB = Pod("ml", "train", "uid", gpus=1)


class Checked(Cluster):
    def __init__(self):
        super().__init__()
        self.jobs, self.waiting, self.results = [], "", []
        self.extras = Extras(KubernetesOperations(self, Kubernetes(), self.read), checks=self)
        spec = {"containers": [{"name": "main"}], "priorityClassName": "high"}
        self.objects["/api/v1/namespaces/nodeward/podtemplates/own"] = {"template": {"spec": spec}}
        self.change(labels=H100, whole_gpus=Gpus({GPU: 8}, 8))

    async def pods(self, _):
        return self.jobs

    @asynccontextmanager
    async def watch_pods(self, _):
        yield SimpleNamespace(pods=self.jobs)

    async def record(self, _, result):
        self.results.append(result)

    async def job_waiting_for(self, _):
        if isinstance(self.waiting, Exception):
            raise self.waiting
        return self.waiting

    async def inspect(self, _):
        return None

    async def check(self, seconds=5):
        test = ActiveTest(podTemplate="own")
        asked = activities.TestInput(target(seconds), "key", test, Gpus(), "nccl", 80, True, True)
        return await perform(checks.CheckActivities(self, self).test, asked)


@pytest.fixture
def cluster(monkeypatch):
    monkeypatch.setattr(checks, "_LOOK_EVERY", 0.001)
    return Checked()


ARRIVALS = [
    lambda cluster: cluster.jobs.append(JOB),
    lambda cluster: setattr(cluster, "waiting", "ml/train"),
    lambda cluster: setattr(cluster, "waiting", ServiceError("The jobs are not known.")),
]


@pytest.mark.parametrize("arrive", ARRIVALS)
async def test_none_starts_in_the_way_of_a_job(cluster, arrive):
    arrive(cluster)
    assert ((await cluster.check()).result, cluster.made) == (Result.NOT_EMPTY, [])


@pytest.mark.parametrize("arrive", ARRIVALS)
async def test_one_that_runs_gives_way_and_has_no_result(cluster, arrive):
    cluster.kubelet = lambda _: arrive(cluster) or status("Running")
    assert ((await cluster.check()).result, cluster.results) == (Result.NOT_EMPTY, [])
    assert "priorityClassName" not in cluster.made[0]["spec"]


async def test_one_that_hangs_has_failed(cluster):
    cluster.kubelet = lambda _: status("Running", running={})
    assert (await cluster.check(0.2)).result is Result.FAILED


@pytest.mark.parametrize(
    ("labels", "theirs", "result"),
    [
        (H100, {}, Result.SLOW),
        ({"nvidia.com/gpu.product": "B200"}, {}, Result.DONE),
        (H100, {"program": "another"}, Result.DONE),
        (H100, {"verdict": "slow"}, Result.DONE),
        (H100, {"figures": {"bw": "much"}}, Result.DONE),
    ],
)
@pytest.mark.filterwarnings("ignore:Pydantic serializer")
async def test_peers_are_alike_and_have_passed_the_same_program(cluster, labels, theirs, result):
    cluster.log = "nodeward-figure bw 10\n"
    await cluster.check()
    usual = CheckResult("nccl", "passed", 0, "", {"bw": 400}, cluster.results[0].program)
    kept = {"nccl": to_keep(replace(usual, **theirs))}
    for name in "abcd":
        peer = replace(cluster.node, name=name, labels=labels, checks=kept)
        cluster.inventory.put(name, peer)
    assert (await cluster.check()).result is result
    assert cluster.results[-1].figures == {"bw": 10}


@pytest.mark.parametrize(
    ("offers", "lacks"), [(0, "it offers no GPU"), (7, f"the node offers 7 of 8 {GPU}"), (8, "")]
)
async def test_a_new_node_must_offer_what_its_peers_do(cluster, offers, lacks):
    def offering(count):
        gpus = {GPU: count} if count else {}
        return {"usable_gpus": gpus, "whole_gpus": Gpus(gpus, count, offered=gpus)}

    cluster.change(**offering(offers))
    for name in "ab":
        cluster.inventory.put(name, replace(cluster.node, name=name, **offering(8)))
    wait = checks.CheckActivities(cluster, cluster).await_gpus
    assert (await perform(wait, JoinInput(target(0), None))).lacks == lacks


def required(key, operator, *values):
    term = {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}
    terms = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    return {"affinity": {"nodeAffinity": terms}}


@pytest.mark.parametrize(
    ("gpus", "spec", "fits"),
    [
        (8, {}, True),
        (9, {}, False),
        (0, {}, False),
        (0, {"resourceClaims": [{"name": "gpu"}]}, True),
        (1, {"schedulingGates": [{"name": "quota"}]}, False),
        (1, {"nodeSelector": {"pool": "other"}}, False),
        (1, required("pool", "In", "gpu"), True),
        (1, required("pool", "NotIn", "gpu"), False),
        (1, {"tolerations": []}, False),
    ],
)
def test_which_pending_pods_could_fit_a_cordoned_node(gpus, spec, fits):
    keys = (GPU, "node.kubernetes.io/unschedulable")
    taints = tuple({"key": key, "effect": "NoSchedule"} for key in keys)
    node = Node("n", "uid", labels={"pool": "gpu"}, usable_gpus={GPU: 8}, taints=taints)
    usual = {
        "containers": [{"resources": {"limits": {GPU: str(gpus)}}}],
        "tolerations": [{"key": GPU, "operator": "Exists"}],
    }
    job = read_waiting({"metadata": {}, "spec": usual | spec}, [GPU])
    assert bool(job and job.waits_from < time.time() and job.could_fit(node)) == fits


def test_a_result_with_no_real_time_does_not_put_the_check_off_for_ever():
    kept = '{"check": "nccl", "verdict": "passed", "at": NaN}'
    assert checks._due_at(Node("n", "u", checks={"nccl": kept}), "nccl", 60, now=1e9) == 0
