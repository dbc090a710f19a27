"""One per node: works through the runbook, and keeps the coordinator and the tracker informed."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from math import inf

from temporalio import workflow
from temporalio.exceptions import FailureError

from nodeward import names
from nodeward.model.incidents import Phase, Verb
from nodeward.model.runbooks import RETURN_TO_SERVICE, Step
from nodeward.policies.messages import Assignment, Progress
from nodeward.policies.remediation.review import review
from nodeward.policies.remediation.state import RemediationState
from nodeward.policies.remediation.transitions import new_remediation
from nodeward.workflows.audit import flush, keep_audit
from nodeward.workflows.forms import Form, pass_on
from nodeward.workflows.outbox import post_tickets
from nodeward.workflows.runner import ChangeOfCourse, Runner
from nodeward.workflows.shared import history_is_long, wait_until
from nodeward.workflows.silences import keep_silent
from nodeward.workflows.steps import Steps
from nodeward.workflows.ticket_watch import watch_ticket
from nodeward.workflows.timings import keep_time
from nodeward.workflows.visibility import show_case


@workflow.defn(name=names.REMEDIATION)
class Remediation:
    @workflow.init
    def __init__(self, case: RemediationState) -> None:
        self._case = case
        self._latest = case.assignment
        self._next_incident: Assignment | None = None
        self._reported: Progress | None = None

    @workflow.run
    async def run(self, case: RemediationState) -> str:
        chores = [
            self._report(),
            post_tickets(lambda: case.outbox),
            watch_ticket(case),
            keep_audit(lambda: case.audit_entries),
            keep_time(case),
            keep_silent(case),
        ]
        tasks = [asyncio.create_task(task_pod) for task_pod in chores]
        steps = Steps(Runner(case, self._wait), self._is_reported)
        while not (case.closed and not case.has_loose_ends) and not history_is_long():
            self._read_orders()
            try:
                await steps.take_next()
            except ChangeOfCourse:
                continue
        await workflow.wait_condition(self._may_end)
        for task in tasks:
            task.cancel()
        flush(case.audit_entries)
        if case.closed and self._next_incident:
            successor = new_remediation(self._next_incident)
            successor.outbox, successor.silenced = case.outbox.undelivered(), case.silenced
            workflow.continue_as_new(successor)
        if not case.closed or case.outbox.waiting or case.has_loose_ends:
            self._read_orders()
            workflow.continue_as_new(case)
        return case.notes[-1].text

    @workflow.signal(name=names.ORDERS)
    def orders_arrived(self, assignment: Assignment) -> None:
        if assignment.number <= max(
            self._latest.number, (self._next_incident or self._latest).number
        ):
            return
        if assignment.incident == self._latest.incident:
            self._latest = assignment
            if not assignment.heard and self._case.assignment.heard:
                self._reported = None
        elif not assignment.closed:
            self._next_incident = assignment
            closed = "A new incident has taken its place."
            self._latest = replace(self._latest, number=assignment.number, closed=closed)

    @workflow.signal(name=names.WAITING)
    def step_waits(self, plan: int, sentence: str) -> None:
        if plan == self._case.plan:
            self._case.waiting_for = sentence

    @workflow.update(description="Approve the step that waits.")
    async def approve(self, form: Form = None) -> str:
        return await pass_on(self._case, Verb.APPROVE, form)

    @workflow.update(description="Deny the step that waits. The node stays cordoned.")
    async def deny(self, form: Form = None) -> str:
        return await pass_on(self._case, Verb.DENY, form)

    @workflow.update(description="Try the stuck step again.")
    async def retry(self, form: Form = None) -> str:
        return await pass_on(self._case, Verb.RETRY, form)

    @workflow.update(description="Stop, and hand the node to a person.")
    async def abort(self, form: Form = None) -> str:
        return await pass_on(self._case, Verb.ABORT, form)

    @workflow.update(description="The hardware work is done: verify, then release.")
    async def repaired(self, form: Form = None) -> str:
        return await pass_on(self._case, Verb.REPAIRED, form)

    @workflow.query(name=names.CASE)
    def case(self) -> RemediationState:
        return self._case

    def _read_orders(self) -> None:
        case = self._case
        if self._latest.closed:
            # A dismissal says nothing else, and the timeline still needs the last real orders.
            self._latest = replace(
                case.assignment, number=self._latest.number, closed=self._latest.closed
            )
        case.assignment = self._latest
        review(case, workflow.time())
        if case.wants_permit:
            show_case(case)

    async def _wait(
        self, done: Callable[[], bool], deadline: float = inf, summary: str = ""
    ) -> None:
        """Wait, reading orders as they come. Raises ChangeOfCourse if they change the step."""
        case = self._case

        def unread() -> bool:
            return self._latest is not case.assignment

        while not done() and workflow.time() < deadline:
            await wait_until(lambda: done() or unread() or history_is_long(), deadline, summary)
            if done():
                return
            before = _course(case)
            self._read_orders()
            if _course(case) != before or history_is_long():
                raise ChangeOfCourse

    def _is_reported(self) -> bool:
        return self._reported == self._case.progress()

    def _may_end(self) -> bool:
        owes = self._case.outbox.waiting or self._case.silenced
        posted = not owes or bool(self._next_incident) or history_is_long()
        settled = not self._case.closed or (self._is_reported() and posted)
        return settled and workflow.all_handlers_finished()

    async def _report(self) -> None:
        case = self._case
        coordinator = workflow.get_external_workflow_handle(
            names.coordinator_id(case.assignment.cluster)
        )
        while True:
            await workflow.wait_condition(lambda: not self._is_reported())
            progress = case.progress()
            show_case(case)
            try:
                await coordinator.signal(names.PROGRESS, progress)
            except FailureError:
                # Somebody ended the coordinator. A worker starts another within seconds.
                await workflow.sleep(2, summary="Wait for a coordinator")
            else:
                self._reported = progress


def _course(case: RemediationState) -> object:
    """All that a step under way has relied on."""
    verifying = case.step in RETURN_TO_SERVICE
    firing = [evidence.key for evidence in case.unexplained or case.lingering]
    # A worse fault, or a new policy, may have no patience with the jobs.
    waits = case.step is Step.DRAIN and case.phase in (Phase.AWAITING_JOBS, Phase.AWAITING_APPROVAL)
    rules = waits and (case.assignment.drain, case.deadlines(0).damage)
    return case.plan, rules, verifying and (sorted(case.faults), firing)
