"""Performs a case's steps. Each may be entered again at any time, and picks up where it stood."""

from collections.abc import Callable

from temporalio import workflow

from nodeward.activities.reboot import AwaitBootInput, RebootActivities, RebootInput
from nodeward.activities.steps import Result
from nodeward.activities.task_pods import RemedyInput, TaskPodActivities
from nodeward.faults.catalog import ALLOCATABLE_LOW
from nodeward.model.audit import Action
from nodeward.model.fields import format_duration
from nodeward.model.incidents import Phase
from nodeward.model.runbooks import MILD_REMEDIES, REMEDIES, Step
from nodeward.model.wording import moment
from nodeward.policies.remediation import tickets, transitions
from nodeward.workflows.consent import Consent
from nodeward.workflows.draining import Draining
from nodeward.workflows.evidence import collect_evidence, list_jobs
from nodeward.workflows.runner import Runner
from nodeward.workflows.verifying import Verifying

_MILD = {
    Step.RESTART_PLUGIN: (
        TaskPodActivities.restart_plugin,
        Action.PLUGIN_RESTARTED,
        "Restart the device plugin",
    ),
    Step.RESET_GPU: (TaskPodActivities.reset_gpu, Action.GPU_RESET, "Reset the GPU"),
}
_REQUESTED = {
    Step.REBOOT: Action.REBOOT_REQUESTED,
    Step.POWER_CYCLE: Action.POWER_CYCLE_REQUESTED,
    Step.REPLACE: Action.REPLACE_REQUESTED,
}


class Steps:
    def __init__(self, runner: Runner, is_reported: Callable[[], bool]) -> None:
        self._case, self._runner, self._consent = runner.case, runner, Consent(runner)
        self._draining, self._verifying = Draining(runner), Verifying(runner, is_reported)

    async def take_next(self) -> None:
        case = self._case
        if case.reboot_to_withdraw and not case.rebooting:
            await self._withdraw_reboot()
        elif case.needs_cleanup:
            await self._clean_up()
        elif case.step:
            perform = {
                Step.DRAIN: self._draining.drain,
                Step.FORCE_DRAIN: self._draining.force,
                **dict.fromkeys(MILD_REMEDIES, self._treat),
                **dict.fromkeys(REMEDIES, self._await_boot if case.rebooting else self._reboot),
                Step.VERIFY: self._verifying.verify,
                Step.UNCORDON: self._verifying.uncordon,
                Step.TICKET: self._ticket,
                Step.AWAIT_PERSON: self._await_person,
            }
            await perform[case.step]()

    async def _reboot(self) -> None:
        case, remedy = self._case, self._case.steps[0]
        if await collect_evidence(self._runner) or not await self._consent.may(remedy):
            return
        case.enter(_phase_of(remedy), f"The {remedy} request to be sent.")
        timeout = case.assignment.timeouts.reboot
        asked = RebootInput(
            self._runner.target(timeout), remedy, case.assignment.attempt, timeout, case.stranded
        )
        # Not to be interrupted: what became of the request must be known.
        outcome = await self._runner.start(RebootActivities.reboot, asked, f"Send one {remedy}")
        if outcome.result is Result.DONE:
            caveat = f": {outcome.detail}" if outcome.detail else ""
            case.note(workflow.time(), _REQUESTED[remedy], f"Requested a {remedy}{caveat}.")
            case.rebooting, case.reboot_to_withdraw = True, remedy is Step.REBOOT
            case.deadline, case.reboot_trouble = outcome.at + timeout, outcome.detail
        elif outcome.result is Result.NOT_EMPTY:
            transitions.drain_again(case, outcome.detail, workflow.time())
        else:
            await self._runner.stopped_short(outcome, f"No {remedy} was sent", transitions.climb)

    async def _await_boot(self) -> None:
        case, remedy = self._case, self._case.steps[0]
        timeout = case.assignment.timeouts.reboot
        target = self._runner.target(timeout)
        case.enter(
            _phase_of(remedy), f"The {remedy} to take effect, until {moment(target.deadline)}."
        )
        asked = AwaitBootInput(target, remedy, target.deadline - timeout, case.reboot_trouble)
        outcome = await self._runner.run(
            RebootActivities.await_boot, asked, "Wait for a new boot ID"
        )
        if outcome.result is Result.BOOTED:
            transitions.booted(case, outcome.boot_id, outcome.at, workflow.time(), by_us=True)
        else:
            failure = f"The {remedy} had no effect within {format_duration(timeout)}"
            await self._runner.stopped_short(outcome, failure, transitions.climb)

    async def _withdraw_reboot(self) -> None:
        # If this fails, the request is past its expiry by the time that the step gives up.
        target = self._runner.target_until(workflow.time() + self._case.assignment.timeouts.reboot)
        await self._runner.start(RebootActivities.withdraw, target, "Clear the reboot request away")
        self._case.reboot_to_withdraw = False

    async def _treat(self) -> None:
        """A remedy that needs no boot."""
        case, remedy = self._case, self._case.steps[0]
        if await collect_evidence(self._runner) or not await self._consent.may(remedy):
            return
        step, done, summary = _MILD[remedy]
        case.enter(Phase.RESETTING, f"The {remedy} to be done.")
        case.begun, case.needs_cleanup = True, remedy is Step.RESET_GPU
        timeout = case.assignment.timeouts.reset_gpu
        target = self._runner.target(timeout)
        key = f"{case.assignment.incident} {workflow.time()}"
        # A fault that names no GPU may be on another one.
        gpus = sorted({e.gpu or "none" for e in case.evidence if e.fault != ALLOCATABLE_LOW})
        asked = RemedyInput(target, key, target.deadline - timeout, gpus)
        outcome = await self._runner.run(step, asked, summary)
        if outcome.result is Result.DONE:
            transitions.treated(case, done, outcome.detail, workflow.time())
        elif outcome.result is Result.NOT_EMPTY:
            transitions.drain_again(case, outcome.detail, workflow.time())
        else:
            await self._runner.stopped_short(outcome, f"The {remedy} failed", transitions.climb)

    async def _clean_up(self) -> None:
        # If this fails too, the worker's janitor does it.
        target = self._runner.target_until(
            workflow.time() + self._case.assignment.timeouts.reset_gpu
        )
        await self._runner.start(
            TaskPodActivities.clean_up, target, "Undo what the last step set up"
        )
        self._case.needs_cleanup = False

    async def _ticket(self) -> None:
        case = self._case
        if await collect_evidence(self._runner):
            return
        if not (case.ticket_key or await self._consent.is_given(Step.TICKET)):
            return
        if not case.drained:
            await list_jobs(self._runner)
        tickets.open_or_update(case, case.trouble, workflow.time())
        case.advance()

    async def _await_person(self) -> None:
        case, node = self._case, self._case.assignment.node
        case.return_permit()
        case.enter(
            case.trouble_phase,
            f"A person. {case.trouble} `nodeward repaired {node}` verifies and releases it, "
            f"and `nodeward retry {node}` tries the step again.",
        )
        case.deadline = case.deadline or workflow.time() + case.assignment.timeouts.reminder
        await self._runner.wait(lambda: False, case.deadline, "The next reminder")
        case.deadline = None
        case.note(workflow.time(), Action.REMINDED, "Reminder: the node still waits for a person.")
        tickets.update(case, f"Reminder. {case.trouble}", workflow.time())


def _phase_of(remedy: Step) -> Phase:
    return Phase.REPLACING if remedy is Step.REPLACE else Phase.REBOOTING
