"""The activity that runs an action, with real programs and a stand-in API server."""

import asyncio
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest

from nodeward.activities.actions import ActionActivities
from nodeward.activities.reboot import RebootActivities
from nodeward.activities.task_pods import TaskPodActivities
from nodeward.adapters.actions.runners import runners_of
from nodeward.adapters.schedulers.extras import Extras
from nodeward.adapters.schedulers.kubernetes.operations import KubernetesOperations
from nodeward.adapters.schedulers.kubernetes.task_pods import GUARD
from nodeward.config.actions import SiteAction
from nodeward.config.models import Kubernetes
from nodeward.errors import ServiceError
from nodeward.model.actions import ActionIntent
from nodeward.model.nodes import RebootIntent
from nodeward.model.reasons import Reason
from nodeward.model.runbooks import Step
from nodeward.policies.drain.pods import Pod
from nodeward.policies.remediation.activities import ActionInput, RebootInput, RemedyInput, Result
from tests.adapters.remedy_kit import Cluster, exited, perform, status, target
from tests.rig import until

TEMPLATE = "/api/v1/namespaces/nodeward/podtemplates/flash"


class Site(Cluster):
    repeatable = False

    def __init__(self, folder):
        super().__init__()
        self.folder, self.reboots, self.jobs = folder, 0, []
        self.extras = Extras(KubernetesOperations(self, Kubernetes(), self.read))
        container = {"name": "main", "command": ["flash"]}
        self.objects[TEMPLATE] = {"template": {"spec": {"containers": [container]}}}

    async def record_actions(self, node, intents):
        self.change(hold=replace(node.hold, actions=intents))
        self._fail("answer")
        return True

    async def pods(self, name):
        return self.jobs

    async def send(self, request):
        self.reboots += 1

    def worker(self, script="", **keys):
        keys = keys if "podTemplate" in keys else {"command": self.command(script), **keys}
        config = SimpleNamespace(actions={"flash": SiteAction(**keys)}, folder=self.folder)
        return ActionActivities(self, self, runners_of(config, self), "lab")

    def command(self, script):
        return ["sh", "-c", f'echo "$0 $1" >>runs; {script}', "{node}", "{gpu}"]

    @property
    def runs(self):
        return ((file := self.folder / "runs").exists() and file.read_text().splitlines()) or []

    def noted(self, standing="running", left=60, **more):
        now = time.time()
        intent = ActionIntent("flash", 0, now - 1, now + left, "boot", standing, **more)
        self.change(hold=replace(self.node.hold, actions=[intent]))

    async def reboot(self, attempt=0, **more):
        on = replace(target(), attempt=attempt, boot_id=self.node.boot_id)
        asked = RebootInput(on, Step.REBOOT, attempt, 60, stranded=False, **more)
        return await perform(RebootActivities(self, self, {Step.REBOOT: self}).reboot, asked)


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


async def run(worker, attempt=0, gpus=("3",), **more):
    asked = ActionInput(replace(target(), attempt=attempt), Step("flash"), ["F"], [*gpus], **more)
    return await perform(worker.run, asked)


async def test_it_runs_once_for_each_attempt_and_its_last_words_are_kept(site):
    script = r"seq 2000; printf 'all \033[31mdone'"
    first = await run(site.worker(script))
    assert first.detail.endswith('2000 / all [31mdone"') and len(first.detail) < 900
    again = await run(site.worker(script, safeToRepeat=True))
    assert (first.result, again.result, site.runs) == (Result.DONE, Result.DONE, ["gpu-1 3"])
    await run(site.worker(script), attempt=1)
    assert len(site.runs) == 2


@pytest.mark.parametrize(("repeat", "result"), [(False, Result.UNKNOWN), (True, Result.DONE)])
async def test_after_a_crash_it_runs_again_only_if_that_is_safe(site, repeat, result):
    site.noted()
    outcome = await run(site.worker(safeToRepeat=repeat))
    await site.reboot()
    assert (outcome.result, len(site.runs), site.reboots) == (result, repeat, repeat)


async def test_a_run_outlives_its_activity_and_the_next_one_gets_its_outcome(site):
    worker = site.worker("until [ -e go ]; do sleep 0.01; done; echo flashed")
    first = asyncio.create_task(run(worker))
    await until(lambda: site.runs)
    assert site.node.hold.actions[0].standing == "running"
    first.cancel()
    second = asyncio.create_task(run(worker))
    (site.folder / "go").touch()
    assert "flashed" in (await second).detail and len(site.runs) == 1


async def test_an_intent_whose_write_got_no_answer_is_not_taken_for_a_run(site, monkeypatch):
    monkeypatch.setattr("nodeward.activities.steps._RETRY_AFTER", 0.01)
    site.failures["answer"] = [ServiceError("timed out")]
    assert ((await run(site.worker())).result, len(site.runs)) == (Result.DONE, 1)


@pytest.mark.parametrize(
    ("script", "result", "said"),
    [
        ("echo no bank; exit 3", Result.FAILED, 'status 3, and its output ends with "no bank"'),
        ("echo 40%; sleep 9", Result.UNKNOWN, 'in time, and its output ends with "40%"'),
        ("kill -9 $$", Result.UNKNOWN, "signal 9"),
        ("exit 127", Result.UNKNOWN, "status 127"),
    ],
)
async def test_only_a_program_that_ends_by_itself_has_plainly_failed(site, script, result, said):
    outcome = await run(site.worker(script, timeout="300ms" if "sleep" in script else "1m"))
    assert (outcome.result, outcome.disrupted) == (result, True) and said in outcome.detail


@pytest.mark.parametrize(
    ("noted", "attempt", "allowed"),
    [
        ({"standing": "running"}, 1, False),
        ({"standing": "running", "left": -1}, 0, False),
        ({"standing": "unknown", "is_rung": True}, 0, False),
        ({"standing": "failed"}, 0, False),
        ({"standing": "failed", "is_rung": True}, 0, True),
        ({"standing": "unknown"}, 1, True),
    ],
)
async def test_no_remedy_follows_an_action_that_may_be_half_done(site, noted, attempt, allowed):
    site.noted(**noted)
    await site.reboot(attempt)
    asked = RemedyInput(replace(target(), attempt=attempt), "key", 0, ["3"])
    await perform(TaskPodActivities(site, site).reset_gpu, asked)
    assert (site.reboots, len(site.made)) == (allowed, allowed)


@pytest.mark.parametrize(("rebooted", "sent"), [(-30, 1), (-10, 0)])
async def test_only_a_reboot_since_the_action_counts_as_the_one_after_it(site, rebooted, sent):
    site.noted("done", left=-20)
    site.change(
        boot_id="new", reboot_intent=RebootIntent("incident", 0, 0, "boot", time.time() + rebooted)
    )
    outcome = await site.reboot(applies=[Step("flash")], may_be_forgotten=True)
    assert (outcome.result, site.reboots) == (Result.DONE, sent)


@pytest.mark.parametrize("gpus", [["--all"], ["0; id"], ["$(id)"], []])
async def test_outside_text_that_is_no_plain_word_runs_nothing(site, gpus):
    outcome = await run(site.worker(), gpus=gpus)
    assert (outcome.result, site.runs, site.node.hold.actions) == (Result.UNKNOWN, [], [])


async def test_a_program_that_cannot_start_leaves_no_intent(site):
    worker = site.worker(command=["./absent"])
    assert ((await run(worker)).disrupted, site.node.hold.actions) == (False, [])


async def test_it_needs_clearance_and_an_empty_node(site):
    site.refusal = Reason("NoPermit")
    assert (await run(site.worker())).result is Result.REFUSED
    site.refusal, site.jobs = None, [Pod("default", "train", "uid")]
    assert (await run(site.worker())).result is Result.NOT_EMPTY
    site.jobs = [replace(site.jobs[0], terminating=True)]
    site.change(ready=False)
    assert ((await run(site.worker(), stranded=True)).result, site.runs) == (Result.FAILED, [])
    assert (await run(site.worker(disturbsJobs=False))).result is Result.DONE


async def test_an_action_that_reboots_is_done_at_the_new_boot(site):
    running = asyncio.create_task(run(site.worker(reboots=True)))
    await until(lambda: site.runs)
    assert not running.done()
    site.change(boot_id="new")
    assert ((await running).result, (await running).boot_id) == (Result.DONE, "new")


async def test_a_pod_is_found_again_after_a_crash_and_survives_a_cleanup(site):
    site.kubelet, site.log = lambda pod: status("Running"), "bad checksum"
    crashed = site.worker(podTemplate="flash", args=["{gpu}"])
    first = asyncio.create_task(run(crashed))
    await until(lambda: site.made)
    for task in (first, crashed._running["gpu-1"][1]):
        task.cancel()
    (pod,) = site.agents = [
        {**site.made[0], "metadata": site.made[0]["metadata"] | {"namespace": "n"}}
    ]
    assert await site.extras.operations.clean_up("gpu-1") == []
    site.kubelet = lambda pod: exited(2)
    outcome = await run(site.worker(podTemplate="flash"))
    assert (outcome.result, len(site.made)) == (Result.FAILED, 1)
    assert "bad checksum" in outcome.detail and pod["spec"]["containers"][0]["args"] == ["3"]


async def test_a_kubelet_cannot_run_a_pod_that_reboots_again_on_the_next_boot(site):
    site.kubelet = lambda pod: site.change(boot_id="new") or status("Failed", "NodeShutdown")
    outcome = await run(site.worker(podTemplate="flash", reboots=True))
    (container,) = site.made[0]["spec"]["containers"]
    assert (outcome.result, container["command"][2:]) == (Result.DONE, [GUARD, "guard", "flash"])
    assert {"name": "BOOT_ID", "value": "boot"} in container["env"]


async def test_a_pod_that_is_deleted_is_not_made_again(site):
    def deleted(pod):
        site.objects = {TEMPLATE: site.objects[TEMPLATE]}
        return status("Running")

    site.kubelet = deleted
    outcome = await run(site.worker(podTemplate="flash", timeout="1s"))
    assert (outcome.result, len(site.made)) == (Result.UNKNOWN, 1)


async def test_check_names_a_program_that_is_missing(site):
    config = SimpleNamespace(actions={"a": SiteAction(command=["./absent"])}, folder=site.folder)
    (problem,) = await runners_of(config, site)["a"].check()
    assert "./absent is not an executable" in problem
