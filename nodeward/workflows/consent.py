"""What a step waits for before it may begin: a person's approval, and the coordinator's permit."""

from temporalio import workflow

from nodeward.model.incidents import Phase
from nodeward.model.runbooks import Step
from nodeward.policies.remediation import approvals
from nodeward.workflows.evidence import collect_evidence, list_jobs
from nodeward.workflows.runner import Runner


class Consent:
    """Each method returns False after any wait: the case must then be looked at again."""

    def __init__(self, runner: Runner) -> None:
        self._case, self._runner = runner.case, runner

    async def may(self, step: Step) -> bool:
        case = self._case
        if not await self.is_given(step):
            return False
        if case.has_permit:
            case.wants_permit = None
            return True
        case.wants_permit, case.deadline = step, None
        case.enter(Phase.QUEUED, f"A permit to {step}.")
        await self._runner.wait(lambda: case.has_permit)
        return False

    async def is_given(self, step: Step) -> bool:
        case = self._case
        if not approvals.is_lacking(case, step, workflow.time()):
            case.approval = None
            return True
        # Nobody is asked before they can be told what is broken, and what a yes costs.
        if not case.approval and await collect_evidence(self._runner):
            return False
        # The drain has just listed them itself.
        if not (case.approval or case.drained or step is Step.DRAIN):
            await list_jobs(self._runner)
        asked = approvals.ask(case, step, workflow.time())
        await self._runner.wait(
            lambda: case.approval is None, asked.next_due, f"Approval to {step}"
        )
        if case.approval:
            approvals.remind_or_expire(case, asked, workflow.time())
        return False
