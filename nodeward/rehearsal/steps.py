"""A stand-in for each activity of the remediation."""

from collections.abc import Callable
from functools import partial
from typing import Any

from nodeward.faults.bundle import DiagnosticBundle
from nodeward.faults.catalog import FAULTS
from nodeward.model.incidents import Question
from nodeward.model.reasons import Reason
from nodeward.model.runbooks import Step
from nodeward.model.tickets import Posted
from nodeward.model.wording import listing
from nodeward.policies.coordinator.gates import Clearance
from nodeward.policies.machine import Activity
from nodeward.policies.notifications.outbox import POST, PostInput
from nodeward.policies.remediation import activities
from nodeward.policies.remediation.activities import (
    ActionInput,
    AwaitBootInput,
    CollectInput,
    Outcome,
    RebootInput,
    RemedyInput,
    Result,
    Target,
    TestInput,
    UncordonInput,
    VerifyInput,
)
from nodeward.rehearsal.assumptions import Assumptions
from nodeward.rehearsal.clock import Clock, Timer
from nodeward.rehearsal.jobs import SimulatedJobs
from nodeward.rehearsal.machines import Machines
from nodeward.rehearsal.workflow import StandIn, Until


def drivers(assumed: Assumptions) -> list[Step]:
    """The remedies that the simulated cluster has a driver for."""
    optional = {Step.POWER_CYCLE: assumed.power_cycle_cures, Step.REPLACE: assumed.replace_time}
    return [Step.REBOOT, *(step for step, given in optional.items() if given)]


class SimulatedSteps:
    def __init__(
        self,
        clock: Clock,
        assumed: Assumptions,
        machines: Machines,
        clear: Callable[[Clearance], Reason | None],
    ) -> None:
        self._clock, self._assumed, self._machines, self._clear = clock, assumed, machines, clear
        self._jobs = SimulatedJobs(clock, assumed, machines, self._refusal)
        self._booting: dict[str, Timer] = {}
        self.stand_ins: dict[Activity[Any], StandIn] = {
            **self._jobs.stand_ins,
            activities.RESTART_PLUGIN: partial(self._task_pod, Step.RESTART_PLUGIN),
            activities.RESET_GPU: partial(self._task_pod, Step.RESET_GPU),
            activities.FIND_GPU_PODS: self._find_gpu_pods,
            activities.RUN_ACTION: self._action,
            activities.TEST: self._test,
            activities.CLEAN_UP: self._clean_up,
            activities.REBOOT: self._reboot,
            activities.AWAIT_BOOT: self._await_boot,
            activities.WITHDRAW_REBOOT: self._clean_up,
            activities.VERIFY: self._verify,
            activities.UNCORDON: self._uncordon,
            activities.READ_AGAIN: self._read_again,
            activities.COLLECT: self._collect,
            POST: self._post,
        }

    async def _task_pod(self, step: Step, asked: RemedyInput) -> Outcome:
        target, assumed = asked.target, self._assumed
        if refusal := self._refusal(target, step):
            return refusal
        # The engine also fails where no GPU is named, but most traces just do not record it.
        if step is Step.RESET_GPU and len(asked.gpus) > 1:
            return Outcome(Result.FAILED, "the evidence must name one GPU")
        if not await self._takes(target, step, assumed.chore_time):
            return Outcome(Result.FAILED, "it did not end in time")
        self._machines.treat(target.node, min(assumed.chore_cures, assumed.reboot_cures))
        return Outcome(Result.DONE, f"The {step} is done.")

    async def _find_gpu_pods(self, _: activities.LocateInput) -> Outcome:
        """A trace does not say which job has which GPU."""
        return Outcome(Result.FAILED, reason=Reason("NoGpuReadings"))

    async def _action(self, asked: ActionInput) -> Outcome:
        """It always succeeds, and cures what a mild remedy does."""
        target, assumed = asked.target, self._assumed
        if refusal := self._refusal(target, asked.action):
            return refusal
        await self._takes(target, asked.action, assumed.chore_time)
        self._machines.treat(target.node, min(assumed.chore_cures, assumed.reboot_cures))
        return Outcome(Result.DONE, at=self._clock.now, disrupted=True)

    async def _test(self, asked: TestInput) -> Outcome:
        target = asked.target
        if self._jobs.pods(target):
            return Outcome(Result.NOT_EMPTY, "a job still holds GPUs")
        if not await self._takes(target, Step.TEST, self._assumed.test_time):
            return Outcome(Result.UNKNOWN, "the active test did not end in time")
        if self._machines.has(target.node, FAULTS):
            return Outcome(Result.FAILED, "the active test failed")
        return Outcome(Result.DONE, "The active test passed.")

    async def _reboot(self, asked: RebootInput) -> Outcome:
        name, assumed, machines = asked.target.node, self._assumed, self._machines
        if booted := self._booted(asked.target):
            return booted
        if refusal := self._refusal(asked.target, asked.remedy):
            return refusal
        if asked.remedy is Step.REBOOT and machines.is_down(name):
            return Outcome(Result.FAILED, "the node is not Ready, so no reboot pod can start")
        if earlier := self._booting.get(name):
            earlier.cancel()
        machines.change(name, ready=False)
        if asked.remedy is Step.REPLACE:
            takes = machines.time_for(name, asked.remedy, assumed.replace_time)
            self._booting[name] = self._clock.after(takes, lambda: machines.swap(name))
        else:
            cures = {
                Step.REBOOT: assumed.reboot_cures,
                Step.POWER_CYCLE: max(assumed.reboot_cures, assumed.power_cycle_cures),
            }[asked.remedy]
            takes = machines.time_for(name, asked.remedy, assumed.reboot_time)
            self._booting[name] = self._clock.after(takes, lambda: machines.boot(name, cures))
        return Outcome(Result.DONE, at=self._clock.now)

    async def _await_boot(self, asked: AwaitBootInput) -> Outcome:
        await Until(asked.target.deadline, lambda: bool(self._booted(asked.target)))
        return self._booted(asked.target) or Outcome(Result.FAILED, "no new boot ID appeared")

    async def _clean_up(self, _: Target) -> Outcome:
        return Outcome(Result.DONE)

    async def _verify(self, asked: VerifyInput) -> Outcome:
        name, machines = asked.target.node, self._machines

        def failure() -> str:
            if not machines.node(name).ready:
                return "the node is not Ready"
            showing = machines.has(name, asked.faults)
            return f"readings still show {listing(showing)}" if showing else ""

        while True:
            await Until(asked.target.deadline, lambda: not failure())
            if failure():
                return Outcome(Result.FAILED, failure())
            await Until(self._clock.now + asked.stable_for, lambda: bool(failure()))
            if not failure():
                return Outcome(Result.DONE, "Verified.", boot_id=machines.node(name).boot_id)

    async def _uncordon(self, asked: UncordonInput) -> Outcome:
        if refusal := self._refusal(asked.target, Step.UNCORDON):
            return refusal
        self._machines.change(asked.target.node, cordoned=False, hold=None)
        return Outcome(Result.DONE)

    async def _read_again(self, questions: list[Question]) -> Outcome:
        shows = any(self._machines.has(asked.node, [asked.fault]) for asked in questions)
        return Outcome(Result.FAILED if shows else Result.DONE)

    async def _collect(self, asked: CollectInput) -> DiagnosticBundle:
        if asked.collector:
            takes = self._machines.time_for(asked.node, Step.COLLECT, self._assumed.chore_time)
            await Until(min(self._clock.now + takes, asked.until))
        return DiagnosticBundle(self._clock.now)

    async def _post(self, asked: PostInput) -> Posted:
        return Posted(asked.ref)

    async def _takes(self, target: Target, step: Step, median: float) -> bool:
        """Wait for the step, and say whether it was done by its deadline."""
        done_at = self._clock.now + self._machines.time_for(target.node, step, median)
        await Until(min(done_at, target.deadline))
        return done_at <= target.deadline

    def _booted(self, target: Target) -> Outcome | None:
        boot_id = self._machines.node(target.node).boot_id
        if boot_id == target.boot_id:
            return None
        return Outcome(Result.BOOTED, at=self._clock.now, boot_id=boot_id)

    def _refusal(self, target: Target, step: Step) -> Outcome | None:
        refusal = self._clear(target.clearance_for(step))
        return Outcome(Result.REFUSED, reason=refusal) if refusal else None
