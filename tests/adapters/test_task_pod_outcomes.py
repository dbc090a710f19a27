"""The GPU reset, the active test and the collector, against a stand-in API server."""

import pytest

from nodeward.activities import steps, task_pods
from nodeward.adapters.schedulers.extras import Extras, TaskPod
from nodeward.adapters.schedulers.kubernetes.operations import KubernetesOperations
from nodeward.config.models import Kubernetes
from nodeward.model.nodes import GPU, Gpus
from nodeward.model.reasons import Reason
from nodeward.policies.remediation.activities import RemedyInput, Result
from tests.adapters.remedy_kit import Cluster, exited, perform, status, target, waiting

DEPLOY = "nvidia.com/gpu.deploy."


@pytest.fixture
def cluster(monkeypatch):
    monkeypatch.setattr(steps, "_RETRY_AFTER", 0.001)
    monkeypatch.setitem(task_pods._MAY_STALL_FOR, "reset", 0.01)
    cluster = Cluster()
    cluster.operations = KubernetesOperations(cluster, Kubernetes(), cluster.read)
    cluster.extras = Extras(cluster.operations)
    template = {"template": {"spec": {"containers": [{"name": "main"}]}}}
    cluster.objects["/api/v1/namespaces/nodeward/podtemplates/own"] = template
    return cluster


async def reset(cluster, within=0.05):
    activities = task_pods.TaskPodActivities(cluster, cluster)
    return await perform(activities.reset_gpu, RemedyInput(target(within), "key", 0, ["0"]))


def agent(label):
    owners = [{"kind": "DaemonSet", "name": label, "controller": True}]
    meta = {"namespace": "gpu", "name": label, "ownerReferences": owners}
    return {"metadata": meta, "spec": {"nodeSelector": {DEPLOY + label: "true"}}}


@pytest.mark.parametrize(
    ("pod", "result"),
    [
        (exited(255), Result.FAILED),
        (status("Running"), Result.FAILED),
        (status("Failed", "DeadlineExceeded", terminated={"startedAt": "now"}), Result.FAILED),
        (status("Failed", "DeadlineExceeded"), Result.UNKNOWN),
        (exited(127), Result.UNKNOWN),
        (exited(128, "StartError"), Result.UNKNOWN),
        (waiting("ContainerCreating"), Result.UNKNOWN),
    ],
)
async def test_only_a_reset_that_was_tried_leads_to_a_reboot(cluster, pod, result):
    cluster.kubelet = lambda _: pod
    assert (await reset(cluster)).result is result


async def test_an_image_that_cannot_be_pulled_does_not_cost_the_whole_time(cluster):
    states = iter([waiting("ErrImagePull"), waiting("ImagePullBackOff")])
    cluster.kubelet = lambda _: next(states)
    outcome = await reset(cluster, within=600)
    assert (outcome.result, "ImagePullBackOff" in outcome.detail) == (Result.UNKNOWN, True)


@pytest.mark.parametrize(("code", "result"), [(429, Result.DONE), (403, Result.UNKNOWN)])
async def test_a_refused_reset_pod_is_tried_again_or_goes_to_a_person(cluster, code, result):
    cluster.failures["POST"] = [code]
    assert (await reset(cluster, within=5)).result is result


@pytest.mark.parametrize(
    ("code", "result"), [("AllPaused", Result.REFUSED), ("NoPolicy", Result.UNKNOWN)]
)
async def test_a_gate_that_shuts_during_the_stand_down_leads_to_no_reboot(cluster, code, result):
    cluster.change(labels={f"{DEPLOY}dcgm": "true"})
    cluster.inventory.listeners.append(lambda _: setattr(cluster, "refusal", Reason(code)))
    assert ((await reset(cluster)).result, cluster.made) == (result, [])


@pytest.mark.parametrize(
    ("pod", "result"),
    [(waiting("ImagePullBackOff"), Result.UNKNOWN), (waiting("RunContainerError"), Result.DONE)],
)
async def test_a_new_plugin_that_lacks_its_image_leads_to_no_reboot(cluster, pod, result):
    plugin = agent("nvidia-device-plugin")
    plugin["metadata"]["creationTimestamp"] = "2026-01-01T00:00:00Z"
    cluster.agents = [{**plugin, "spec": {"containers": [{"name": "main"}]}, "status": pod}]
    restart = task_pods.TaskPodActivities(cluster, cluster).restart_plugin
    assert (await perform(restart, RemedyInput(target(0.02), "key", 0, []))).result is result


async def test_the_dra_driver_stops_only_after_the_pods_that_need_it(cluster):
    first = ["dcgm-dra", "dra-validator", "client", "nvsm", "mig-manager"]
    cluster.change(labels={DEPLOY + name: "true" for name in (*first, "dra-driver", "driver")})

    async def left_and_on(*running):
        cluster.agents = [agent(name) for name in running]
        left = await cluster.operations.stand_down(cluster.node, 0)
        on = [key.removeprefix(DEPLOY) for key, is_ in cluster.node.labels.items() if is_ == "true"]
        return left, on

    assert await left_and_on("dcgm-dra", "dra-driver") == (
        ["gpu/dcgm-dra"],
        ["dra-driver", "driver"],
    )
    assert await left_and_on("dra-driver") == (["gpu/dra-driver"], ["driver"])
    assert await left_and_on() == ([], ["driver"])


async def test_the_end_of_a_long_output_is_kept(cluster):
    cluster.log = f"{'noise ' * 100}\n" * 9000 + "the last line"
    run = await cluster.operations.run(cluster.node, TaskPod("collect", "key", 0, "own"))
    assert run.output.endswith("the last line")


@pytest.mark.parametrize(("template", "asks"), [("", ["1"]), ("own", ["32", "1"])])
async def test_a_test_starts_where_a_pod_may_have_only_one_share(cluster, template, asks):
    def asked(pod):
        return pod["spec"]["containers"][0]["resources"]["limits"][GPU]

    refusal = status("Failed", "UnexpectedAdmissionError")
    refusal["message"] = "Allocate failed: maximum request size for shared resources is 1; found 32"
    cluster.kubelet = lambda pod: status("Succeeded") if asked(pod) == "1" else refusal
    cluster.change(labels={f"{GPU}.replicas": "4"})
    test = TaskPod("test", "key", 0, template, "dcgm", 1, gpus=Gpus({GPU: 32}, 8))
    assert (await cluster.operations.run(cluster.node, test)).state == "ended"
    assert [asked(pod) for pod in cluster.made] == asks
    (container,) = cluster.made[-1]["spec"]["containers"]
    assert container["env"] == [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}]
    assert container.get("securityContext", {}).get("privileged", False) is not bool(template)
