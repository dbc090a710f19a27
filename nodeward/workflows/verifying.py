"""The way back into service: verification, the active test, and the uncordon."""

from collections.abc import Callable

from temporalio import workflow

from nodeward.activities.steps import Result
from nodeward.activities.task_pods import TaskPodActivities, TestInput
from nodeward.activities.verify import UncordonInput, VerifyActivities, VerifyInput
from nodeward.faults.catalog import DEVICE_LOST
from nodeward.faults.health import expected_gpus
from nodeward.model.audit import Action
from nodeward.model.incidents import Phase, Repair
from nodeward.model.nodes import Gpus
from nodeward.model.runbooks import RETURN_TO_SERVICE, Step
from nodeward.model.wording import listing, moment
from nodeward.policies.remediation import transitions
from nodeward.policies.spec.policy import ActiveTest
from nodeward.workflows.consent import Consent
from nodeward.workflows.runner import Runner


class Verifying:
    def __init__(self, runner: Runner, is_reported: Callable[[], bool]) -> None:
        self._case, self._runner, self._is_reported = runner.case, runner, is_reported
        self._consent = Consent(runner)

    async def verify(self) -> None:
        case, assignment = self._case, self._case.assignment
        if not await self._consent.is_given(Step.VERIFY):
            return
        if firing := listing([str(e) for e in case.unexplained or case.lingering]):
            # The deadline outlasts each such wait, so an alert that flaps cannot hold a slot.
            deadline = self._runner.target(assignment.timeouts.verify).deadline
            case.enter(Phase.VERIFYING, f"{firing} to resolve, until {moment(deadline)}.")
            await self._runner.wait(lambda: False, deadline, "The alert to resolve")
            # A fault that has not lasted its durationTime is no ground for a harsher remedy.
            blind = bool(case.unexplained)
            transitions.verification_failed(
                case, f"{firing} is firing", workflow.time(), blind=blind
            )
            return
        case.enter(Phase.VERIFYING, "Verification.")
        # The stable spell follows the test, so that it catches whatever the test provokes.
        test = assignment.verify.test if case.tested_for != case.occasion else None
        lost = case.faults.get(DEVICE_LOST) if assignment.verify.gpus is None else None
        asked = VerifyInput(
            self._runner.target(assignment.timeouts.verify),
            self._expected_gpus(),
            sorted(case.faults),
            case.seen_otherwise,
            case.repair or Repair(workflow.time(), []),
            0.0 if test else assignment.verify.stable_for,
            case.conditions,
            assignment.xids,
            lost.since if lost else 0.0,
        )
        outcome = await self._runner.run(VerifyActivities.verify, asked, "Verify the node")
        if outcome.result is not Result.DONE:
            blind = outcome.result is Result.UNKNOWN
            transitions.verification_failed(case, outcome.detail, workflow.time(), blind=blind)
            return
        case.boot_id = outcome.boot_id
        if test:
            await self._test(test)
        else:
            transitions.verified(case, outcome.detail, workflow.time())

    async def uncordon(self) -> None:
        case, forced = self._case, bool(self._case.released_by)
        if not forced and (case.unexplained or case.verified != sorted(case.faults)):
            case.follow(*RETURN_TO_SERVICE)
            return
        if not forced and not await self._consent.is_given(Step.UNCORDON):
            return
        case.enter(Phase.RELEASING)
        # The coordinator has the last word, and must know what was verified to give it.
        await self._runner.wait(self._is_reported)
        asked = UncordonInput(
            self._runner.target(case.assignment.timeouts.verify),
            self._expected_gpus(),
            forced,
            case.assignment.verify.test is not None,
        )
        outcome = await self._runner.start(VerifyActivities.uncordon, asked, "Return it to service")
        now = workflow.time()
        if outcome.result is Result.DONE:
            by = f"On the word of {case.released_by}, with no verification. " if forced else ""
            transitions.close(case, Action.RELEASED, by + outcome.detail, now)
        elif outcome.result is not Result.REFUSED or forced:
            transitions.escalate(case, f"The node was not released: {outcome.detail}", now)
        else:
            transitions.go_back(case, RETURN_TO_SERVICE, f"Not released. {outcome.detail}", now)
            await self._runner.breathe(Phase.VERIFYING, outcome.detail)

    async def _test(self, test: ActiveTest) -> None:
        case, gpus = self._case, self._expected_gpus()
        case.enter(Phase.VERIFYING, "The active test.")
        case.needs_cleanup, key = True, f"{case.assignment.incident} {workflow.time()}"
        target = self._runner.target_until(workflow.time() + test.timeout)
        asked = TestInput(target, key, test, gpus or Gpus())
        outcome = await self._runner.run(TaskPodActivities.test, asked, "Run the active test")
        now, undisturbed = workflow.time(), case.second_look or not case.needs_drain
        if outcome.result is Result.DONE:
            transitions.tested(case, outcome.detail, now)
        elif outcome.result is Result.NOT_EMPTY and undisturbed:
            transitions.tested(case, f"No active test was run: {outcome.detail}.", now)
        else:
            blind = outcome.result is not Result.FAILED
            transitions.verification_failed(case, outcome.detail.rstrip("."), now, blind=blind)

    def _expected_gpus(self) -> Gpus | None:
        assignment = self._case.assignment
        return expected_gpus(
            assignment.hold.gpus if assignment.hold else Gpus(), assignment.verify.gpus
        )
