"""Talks to one cluster's workflows. A call that fails raises ServiceError."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

from temporalio.client import (
    Client,
    WorkflowExecutionStatus,
    WorkflowHandle,
    WorkflowQueryRejectedError,
    WorkflowUpdateFailedError,
    WorkflowUpdateRPCTimeoutOrCancelledError,
)
from temporalio.common import QueryRejectCondition
from temporalio.service import RPCError, RPCStatusCode

from nodeward import names
from nodeward.adapters.temporal.connection import as_service_error
from nodeward.errors import ServiceError
from nodeward.model.records import IncidentRecords
from nodeward.policies.coordinator.alerts import Batch
from nodeward.policies.coordinator.commands import Answer, Request
from nodeward.policies.coordinator.gates import Clearance
from nodeward.policies.coordinator.news import Late
from nodeward.policies.coordinator.pauses import Pause
from nodeward.policies.coordinator.remediations import Delivery
from nodeward.policies.coordinator.state import State
from nodeward.policies.remediation.state import RemediationState
from nodeward.policies.remediation.transitions import new_remediation
from nodeward.views.models import NodeView, PoolView, Status, StatusPage
from nodeward.views.summary import Summary

Result = TypeVar("Result")

_TIMEOUT = timedelta(seconds=5)
_ANSWER_TIMEOUT = timedelta(seconds=15)
_NO_ANSWER = "The engine's workflows do not answer. Is Temporal up, and is a worker running?"


class Workflows:
    def __init__(self, client: Client, cluster: str) -> None:
        self._client, self.cluster = client, cluster
        self._coordinator = client.get_workflow_handle(names.coordinator_id(cluster))

    async def store(self, batch: Batch) -> None:
        await self._signal_coordinator(names.ALERTS, batch)

    async def fleet_changed(self) -> None:
        await self._signal_coordinator(names.FLEET_CHANGED)

    async def pause(self, asked: Pause) -> None:
        await self._signal_coordinator(names.PAUSE, asked)

    async def request(self, asked: Request) -> list[Answer]:
        with as_service_error(_NO_ANSWER):
            try:
                async with asyncio.timeout(_ANSWER_TIMEOUT.total_seconds()):
                    answers: list[Answer] = await self._coordinator.execute_update(
                        names.REQUEST,
                        asked,
                        result_type=list[Answer],
                        rpc_timeout=_ANSWER_TIMEOUT,
                    )
            except WorkflowUpdateRPCTimeoutOrCancelledError as error:
                raise ServiceError(_NO_ANSWER) from error
            except WorkflowUpdateFailedError as error:
                raise ServiceError(f"The coordinator refused: {error.cause}") from error
        return answers

    async def status(self) -> Status:
        page = await _query(self._coordinator, names.STATUS, StatusPage, "")
        status = page.status
        while page.next_after:
            page = await _query(self._coordinator, names.STATUS, StatusPage, page.next_after)
            status.incidents += page.status.incidents
        return status

    async def pools(self) -> list[PoolView]:
        return await _query(self._coordinator, names.POOLS, list[PoolView])

    async def summary(self) -> Summary:
        return await _query(self._coordinator, names.SUMMARY, Summary, time.time())

    async def node(self, node: str) -> NodeView:
        return await _query(self._coordinator, names.NODE, NodeView, node)

    async def clearance(self, asked: Clearance) -> str:
        return await _query(self._coordinator, names.CLEARANCE, str, asked)

    async def burst_stands(self) -> bool:
        return await _query(self._coordinator, names.BURST_STANDS, bool)

    async def recent_records(self) -> IncidentRecords:
        return await _query(self._coordinator, names.BOOKS, IncidentRecords)

    async def backlog(self) -> tuple[int, int]:
        """The events and the bytes in the coordinator's history."""
        with as_service_error(), _unless_missing():
            described = await self._coordinator.describe(rpc_timeout=_TIMEOUT)
            if described.status is WorkflowExecutionStatus.RUNNING:
                return described.history_length, described.raw_info.history_size_bytes
        return 0, 0

    async def coordinator_run(self) -> str:
        """The ID of the coordinator's run, or nothing if it does not run."""
        return await _run_of(self._coordinator)

    async def remediation_runs(self, node: str) -> bool:
        return bool(await _run_of(self._remediation(node)))

    async def state_before(self, run: str) -> State | None:
        """What the coordinator knew when the run before this one was terminated or reset."""
        with as_service_error(_NO_ANSWER):
            listed = self._client.list_workflows(
                f"WorkflowId = '{self._coordinator.id}'", limit=200, rpc_timeout=_TIMEOUT
            )
            runs = [found async for found in listed if found.run_id != run]
            if not runs:
                return None
            last = max(runs, key=lambda found: found.close_time or datetime.now(UTC))
            handle = self._client.get_workflow_handle(last.id, run_id=last.run_id)
            described = await handle.describe(rpc_timeout=_TIMEOUT)
            if described.status is WorkflowExecutionStatus.CONTINUED_AS_NEW:
                raise ServiceError("Temporal does not list the coordinator's last run yet.")
            state: State = await handle.query(
                names.STATE, result_type=State, rpc_timeout=_ANSWER_TIMEOUT
            )
            return state

    async def case(self, node: str) -> RemediationState | None:
        """The node's latest case, open or closed, if Temporal still has it."""
        with as_service_error(_NO_ANSWER), _unless_missing():
            case: RemediationState = await self._remediation(node).query(
                names.CASE, result_type=RemediationState, rpc_timeout=_ANSWER_TIMEOUT
            )
            return case
        return None

    async def deliver(self, delivery: Delivery) -> bool:
        """False: the orders were for a workflow that no longer runs."""
        assignment = delivery.assignment
        if not delivery.start:
            return await self.signal_remediation(assignment.node, names.ORDERS, assignment)
        faults = ", ".join(sorted({evidence.fault for evidence in assignment.evidence}))
        with as_service_error():
            await self._client.start_workflow(
                names.REMEDIATION,
                new_remediation(assignment),
                id=names.remediation_id(self.cluster, assignment.node),
                task_queue=names.task_queue(self.cluster),
                start_signal=names.ORDERS,
                start_signal_args=[assignment],
                static_summary=f"`{assignment.node}`: {faults or 'verify and release'}",
                rpc_timeout=_TIMEOUT,
            )
        return True

    async def signal_remediation(self, node: str, signal: str, *args: object) -> bool:
        with as_service_error(), _unless_missing():
            await self._remediation(node).signal(signal, args=args, rpc_timeout=_TIMEOUT)
            return True
        return False

    def _remediation(self, node: str) -> WorkflowHandle[Any, Any]:
        return self._client.get_workflow_handle(names.remediation_id(self.cluster, node))

    async def _signal_coordinator(self, signal: str, *args: object) -> None:
        with as_service_error():
            await self._client.start_workflow(
                names.COORDINATOR,
                args=[State(self.cluster), Late()],
                id=names.coordinator_id(self.cluster),
                task_queue=names.task_queue(self.cluster),
                start_signal=signal,
                start_signal_args=args,
                static_summary=f"Budgets and queue of cluster `{self.cluster}`",
                rpc_timeout=_TIMEOUT,
            )


async def _query(
    handle: WorkflowHandle[Any, Any], query: str, result: type[Result], *args: object
) -> Result:
    async def ask(within: timedelta) -> Result:
        async with asyncio.timeout(within.total_seconds()):
            while True:
                try:
                    answer: Result = await handle.query(
                        query,
                        args=args,
                        result_type=result,
                        rpc_timeout=_ANSWER_TIMEOUT,
                        reject_condition=QueryRejectCondition.NOT_OPEN,
                    )
                except WorkflowQueryRejectedError as error:
                    # Temporal picked the run a moment before it gave way to the next.
                    if error.status is not WorkflowExecutionStatus.CONTINUED_AS_NEW:
                        raise
                else:
                    return answer

    with as_service_error(_NO_ANSWER):
        # A query that came as a run ended waits for a replay of that run. The next run is quicker.
        with suppress(TimeoutError):
            return await ask(_TIMEOUT)
        return await ask(_ANSWER_TIMEOUT - _TIMEOUT)


async def _run_of(handle: WorkflowHandle[Any, Any]) -> str:
    with as_service_error(), _unless_missing():
        found = await handle.describe(rpc_timeout=_TIMEOUT)
        if found.status in (
            WorkflowExecutionStatus.RUNNING,
            WorkflowExecutionStatus.CONTINUED_AS_NEW,
        ):
            return found.run_id
    return ""


@contextmanager
def _unless_missing() -> Iterator[None]:
    try:
        yield
    except RPCError as error:
        if error.status is not RPCStatusCode.NOT_FOUND:
            raise
