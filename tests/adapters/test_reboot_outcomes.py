"""FAILED climbs the ladder and UNKNOWN calls a person, so each trouble must get the right one."""

import asyncio
import time
from dataclasses import replace

import pytest

from nodeward.activities import reboot, steps
from nodeward.adapters.power.base import (
    MachineOffError,
    NodeSilentError,
    NotSentError,
    NotSentYetError,
)
from nodeward.adapters.power.command import CommandRebooter
from nodeward.adapters.power.deletion import Deleter
from nodeward.adapters.power.pod import PodRebooter
from nodeward.config.models import RebootPod
from nodeward.errors import ServiceError
from nodeward.model.incidents import Phase, Verb
from nodeward.model.nodes import Machine, Node, NodeCondition, RebootIntent
from nodeward.model.reasons import Reason
from nodeward.model.runbooks import Runbook, Step
from nodeward.policies.remediation.activities import AwaitBootInput, RebootInput, Result
from nodeward.views.sentences import text
from tests.adapters.remedy_kit import Cluster, exited, perform, status, target, waiting
from tests.policies.remediation.workflow import Workflow

SOON = 0.05


@pytest.fixture
def cluster(monkeypatch):
    monkeypatch.setattr(steps, "_RETRY_AFTER", 0.001)
    for name in ("_FIRST_PAUSE", "_LONGEST_PAUSE", "_MAY_FAIL_FOR", "_MAY_BE_SILENT_FOR"):
        monkeypatch.setattr(reboot, name, 0.005)
    return Cluster()


class Driver:
    """Raises each of its errors in turn, and then sends."""

    repeatable = False

    def __init__(self, *errors):
        self.errors, self.sent = list(errors), 0

    async def send(self, request):
        if self.errors:
            raise self.errors.pop(0)
        self.sent += 1

    async def trouble(self, request):
        return ""


def activities(cluster, driver):
    driver = driver or PodRebooter(cluster, RebootPod())
    return reboot.RebootActivities(cluster, cluster, {Step.REBOOT: driver})


async def send(cluster, driver=None, within=5.0, attempt=0):
    asked = RebootInput(target(within), Step.REBOOT, attempt, within, stranded=False)
    return await perform(activities(cluster, driver).reboot, asked)


async def await_boot(cluster, driver=None, within=5.0, trouble=""):
    asked = AwaitBootInput(target(within), Step.REBOOT, time.time(), trouble)
    return await perform(activities(cluster, driver).await_boot, asked)


@pytest.mark.parametrize("failure", [408, 429, 500, 503, ServiceError("timed out")])
async def test_a_refusal_that_passes_is_tried_again(cluster, failure):
    cluster.failures["POST"] = [failure] * 3
    outcome = await send(cluster)
    assert (outcome.result, outcome.detail, len(cluster.made)) == (Result.DONE, "", 1)


@pytest.mark.parametrize("code", [400, 401, 403, 404, 422])
async def test_a_refused_pod_goes_to_a_person_at_once(cluster, code):
    cluster.failures["POST"] = [code]
    outcome = await send(cluster)
    assert (outcome.result, cluster.made, cluster.node.reboot_intent) == (Result.UNKNOWN, [], None)
    assert str(code) in outcome.detail


@pytest.mark.parametrize("code", [429, 500])
async def test_a_refusal_that_outlasts_the_step_goes_to_a_person(cluster, code, monkeypatch):
    monkeypatch.setattr(steps, "_RETRY_AFTER", 60)
    cluster.failures["POST"] = [code]
    outcome = await send(cluster, within=30)
    assert (outcome.result, str(code) in outcome.detail) == (Result.UNKNOWN, True)


async def test_a_pod_that_cannot_be_read_is_not_made_twice(cluster):
    await send(cluster)
    cluster.failures["GET"] = [429, 500]
    assert (await send(cluster)).result is Result.DONE
    assert len(cluster.made) == 1


async def test_an_intent_that_may_have_arrived_outlasts_a_later_refusal(cluster):
    cluster.failures["POST"] = [500, 403]
    assert (await send(cluster)).result is Result.UNKNOWN
    assert cluster.node.reboot_intent


async def test_a_persons_retry_gets_its_whole_time(cluster):
    await send(cluster)
    cluster.change(reboot_intent=replace(cluster.node.reboot_intent, at=time.time() - 4))
    await send(cluster, attempt=1)
    assert cluster.node.reboot_intent.at > time.time() - 2


async def test_only_what_was_certainly_not_sent_is_sent_again(cluster):
    cluster.failures["erase"] = [ServiceError("busy")]
    driver = Driver(NotSentYetError("busy"), NotSentYetError("busy"), ServiceError("link lost"))
    assert (await send(cluster, driver)).detail == "link lost"
    assert "not sent again" in (await send(cluster, driver)).detail
    assert driver.sent == 0


async def test_an_abort_ends_the_retries(cluster):
    class Aborting(Driver):
        async def send(self, request):
            cluster.refusal = Reason("IncidentAborted", by="on-call")
            await super().send(request)

    driver = Aborting(NotSentYetError("busy"))
    assert ((await send(cluster, driver)).result, driver.sent) == (Result.REFUSED, 0)


@pytest.mark.parametrize(
    ("error", "ready", "result"),
    [
        (NodeSilentError, False, Result.FAILED),
        (NodeSilentError, True, Result.UNKNOWN),
        (NotSentYetError, False, Result.UNKNOWN),
        (NotSentError, False, Result.UNKNOWN),
    ],
)
async def test_only_a_node_that_is_both_silent_and_not_ready_climbs(cluster, error, ready, result):
    cluster.change(ready=ready)
    assert (await send(cluster, Driver(*[error("no")] * 1000), SOON)).result is result


@pytest.mark.parametrize(("ready", "pods"), [("Unknown", 0), ("False", 1)])
async def test_no_reboot_pod_is_waited_for_on_a_node_whose_kubelet_is_gone(cluster, ready, pods):
    cluster.change(ready=False, conditions=(NodeCondition("Ready", ready),))
    outcome = await send(cluster)
    assert (outcome.result, len(cluster.made)) == (Result.DONE if pods else Result.FAILED, pods)


async def test_a_broken_watch_is_waited_out_with_the_permit_kept(cluster):
    refusals = [Reason("WatchBroken", detail="It is down.")] * 3

    async def clearance(_):
        assert not cluster.made
        return refusals.pop() if refusals else None

    cluster.clearance = clearance
    assert ((await send(cluster)).result, len(cluster.made), refusals) == (Result.DONE, 1, [])


async def test_a_deletion_is_tried_again_unless_it_is_forbidden(cluster):
    cluster.objects["/api/v1/nodes/gpu-1"] = {"kind": "Node"}
    cluster.failures["DELETE"] = [429, 403, 429, 503]
    assert (await send(cluster, Deleter(cluster, "Node"))).result is Result.UNKNOWN
    assert (await send(cluster, Deleter(cluster, "Node"))).result is Result.DONE
    assert not cluster.objects


@pytest.mark.parametrize("argv", [["no-such-program"], ["sh", "-c", "no-such-program"]])
async def test_a_missing_program_goes_to_a_person(cluster, tmp_path, argv):
    assert (await send(cluster, CommandRebooter(argv, "", tmp_path, 5))).result is Result.UNKNOWN


async def test_a_command_is_not_given_a_provider_id_that_another_node_has(cluster, tmp_path):
    cluster.change(machine=Machine(provider_id="cloud://2"))
    cluster.inventory.put("gpu-2", Node("gpu-2", "other", machine=cluster.node.machine))
    driver = CommandRebooter(["sh", "-c", "touch ran", "{providerID}"], "", tmp_path, 5)
    assert "gpu-2 gives the same provider ID" in (await send(cluster, driver)).detail
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("pod", "words"),
    [
        (exited(1), "status 1: no bus"),
        (exited(127), "status 127"),
        (exited(128, "StartError"), "StartError"),
        (waiting("ImagePullBackOff"), "ImagePullBackOff"),
        (waiting("InvalidImageName"), "InvalidImageName"),
        (status("Failed", "OutOfpods"), "OutOfpods"),
        (status("Failed", "Evicted"), "Evicted"),
        (status("Failed"), "failed"),
    ],
)
async def test_a_pod_that_has_plainly_failed_goes_to_a_person_early(cluster, pod, words):
    cluster.kubelet = lambda _: pod
    await send(cluster)
    outcome = await asyncio.wait_for(await_boot(cluster, within=600), 5)
    assert (outcome.result, words in outcome.detail) == (Result.UNKNOWN, True)


@pytest.mark.parametrize(
    ("pod", "ready"),
    [
        (exited(255, "Unknown"), True),
        (exited(137, "ContainerStatusUnknown"), True),
        (exited(143), True),
        (status("Failed", "Terminated"), True),
        (exited(1), False),
        (status("Failed", "UnexpectedAdmissionError"), False),
    ],
)
async def test_a_pod_that_died_with_its_machine_is_no_failure(cluster, pod, ready):
    looks = []

    def kubelet(_):
        looks.append(pod)
        if len(looks) == 8:
            cluster.change(boot_id="new")
        return pod

    await send(cluster)
    cluster.change(ready=ready)
    cluster.kubelet = kubelet
    assert (await await_boot(cluster)).result is Result.BOOTED


@pytest.mark.parametrize(
    ("trouble", "ready", "result"),
    [("", True, Result.FAILED), ("403", False, Result.FAILED), ("403", True, Result.UNKNOWN)],
)
async def test_a_request_in_doubt_climbs_only_if_the_node_is_down(cluster, trouble, ready, result):
    cluster.change(ready=ready)
    assert (await await_boot(cluster, Driver(), SOON, trouble)).result is result


@pytest.mark.parametrize("name", ["reboot", "awaitBoot"])
def test_a_person_is_called_with_the_request_withdrawn_and_no_harsher_remedy(name):
    flow = Workflow(by_hand=["withdrawReboot"]).reach(name)
    flow.end(name, Result.UNKNOWN, detail="forbidden")
    flow.end("withdrawReboot")
    assert (flow.progress.phase, flow.remedies) == (Phase.NEEDS_PERSON, [Step.REBOOT])
    assert "had no effect within" not in flow.tickets[0].body


class SwitchedOff(Driver):
    async def send(self, request):
        if not request.may_power_on:
            raise MachineOffError("its BMC shows the power as off")
        self.sent += 1


async def power_cycle(flow, cluster, driver):
    """The real activity does what the remediation has asked for."""
    ended = flow.reach("reboot").ending("reboot")
    cycling = reboot.RebootActivities(cluster, cluster, {Step.POWER_CYCLE: driver})
    outcome = await perform(cycling.reboot, replace(ended.input, target=target()))
    flow.tell(replace(ended, result=outcome))


def cycle_or_replace():
    steps = [Step.CORDON, Step.DRAIN, Step.POWER_CYCLE, Step.VERIFY, Step.UNCORDON]
    runbook = Runbook(name="cycle", steps=steps, ladder=[Step.REPLACE])
    return Workflow(runbook, remedies=[Step.POWER_CYCLE, Step.REPLACE])


async def test_a_machine_that_is_off_stays_off_until_a_person_who_was_told_retries(cluster):
    flow, driver = cycle_or_replace(), SwitchedOff()
    flow.reach("reboot").end("reboot", Result.UNKNOWN, detail="wrong password")
    flow.assign(Verb.RETRY, permit=2, attempt=1)
    await power_cycle(flow, cluster, driver)
    assert (flow.progress.phase, flow.doing, driver.sent) == (Phase.NEEDS_PERSON, [], 0)
    assert "The machine is off" in text(flow.progress.reason)
    assert cluster.node.reboot_intent is None

    flow.assign(Verb.RETRY, permit=3, attempt=2)
    await power_cycle(flow, cluster, driver)
    assert (flow.doing, driver.sent) == (["awaitBoot"], 1)


@pytest.mark.parametrize("how", ["it was sent", "it booted", "aborted"])
async def test_leave_to_power_a_machine_on_is_not_kept_for_later(cluster, how):
    flow = cycle_or_replace()
    await power_cycle(flow, cluster, SwitchedOff())
    flow.assign(Verb.RETRY, permit=2, attempt=1)
    if how == "it was sent":
        flow.end("reboot")
        flow.end("awaitBoot", Result.FAILED)
    elif how == "it booted":
        flow.end("reboot", Result.BOOTED, boot_id="b2")
        flow.end("verify", Result.FAILED)
    else:
        flow.end("reboot", Result.REFUSED, reason=Reason("NotCordoned"))
        flow.assign(aborted_by="technician")
        flow.assign(Verb.HEAL, aborted_by="", permit=3)
    assert not flow.reach("reboot").ending("reboot").input.may_power_on


async def test_a_machine_whose_power_nodeward_has_cut_is_powered_on(cluster):
    cluster.change(reboot_intent=RebootIntent("earlier", 0, 1, "boot", 1.0, cut_at=1.0))
    driver = SwitchedOff()
    await power_cycle(cycle_or_replace(), cluster, driver)
    assert driver.sent == 1
