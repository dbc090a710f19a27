"""Talks to one cluster's workflows. A call that fails raises ServiceError."""

import asyncio
import time
from dataclasses import replace
from datetime import timedelta
from typing import Any

from temporalio.client import (
    Client,
    WorkflowExecutionStatus,
    WorkflowHandle,
    WorkflowQueryRejectedError,
    WorkflowUpdateFailedError,
    WorkflowUpdateRPCTimeoutOrCancelledError,
)
from temporalio.common import QueryRejectCondition

from nodeward import names
from nodeward.adapters.temporal.chunks import records_in
from nodeward.adapters.temporal.connection import as_service_error, unless_missing
from nodeward.adapters.temporal.replica import Replica
from nodeward.adapters.temporal.upgrades import migration
from nodeward.errors import ServiceError
from nodeward.model.protocol import Cursor, Failure, Page, Snapshot
from nodeward.model.reasons import Reason
from nodeward.model.records import IncidentRecords
from nodeward.model.rollouts import RolloutRequest
from nodeward.model.wording import moment
from nodeward.policies.coordinator import gates
from nodeward.policies.coordinator.alerts import Batch
from nodeward.policies.coordinator.engines import Announcement
from nodeward.policies.coordinator.finished import recent_records
from nodeward.policies.coordinator.pauses import Pause
from nodeward.policies.coordinator.remediations import Delivery
from nodeward.policies.messages import Answer, Progress, Request
from nodeward.policies.remediation.state import SCHEMA, RemediationState
from nodeward.views.models import PoolView, Status
from nodeward.views.status import pool_views, status_of
from nodeward.views.summary import Summary, summarise

_TIMEOUT = timedelta(seconds=5)
_ANSWER_TIMEOUT = timedelta(seconds=15)
# The answers to one update must fit Temporal's 2 MiB.
_NODES_IN_A_COMMAND = 1000
_NO_ANSWER = "The engine's workflows do not answer. Is Temporal up, and is a worker running?"


class Workflows:
    def __init__(self, client: Client, cluster: str) -> None:
        self._client, self.cluster = client, cluster
        self._coordinator = client.get_workflow_handle(names.coordinator_id(cluster))
        self.replica = Replica(cluster, self._page)

    async def store(self, batch: Batch) -> str:
        """Returns the ID of the run that has it."""
        return await self._signal_coordinator(names.ALERTS, batch)

    async def has_run(self, run: str) -> bool:
        with as_service_error(), unless_missing():
            await self._client.get_workflow_handle(self._coordinator.id, run_id=run).describe()
            return True
        return False

    async def fleet_changed(self) -> None:
        await self._signal_coordinator(names.FLEET_CHANGED)

    async def announce(self, engine: Announcement) -> None:
        await self._signal_coordinator(names.ANNOUNCEMENT, engine)

    async def pause(self, asked: Pause) -> None:
        await self._signal_coordinator(names.PAUSE, asked)

    async def report(self, progress: list[Progress]) -> None:
        with as_service_error():
            await self._coordinator.signal(names.PROGRESS, progress, rpc_timeout=_TIMEOUT)

    async def request(self, asked: Request) -> list[Answer]:
        answers: list[Answer] = []
        must_verify = set(asked.must_verify)
        for start in range(0, len(asked.nodes), _NODES_IN_A_COMMAND):
            nodes = asked.nodes[start : start + _NODES_IN_A_COMMAND]
            part = replace(asked, nodes=nodes, must_verify=sorted(must_verify.intersection(nodes)))
            try:
                answers += await self._update(names.COMMAND, part)
            except ServiceError as error:
                if not answers:
                    raise
                done = f"The command reached the first {start} nodes, up to {answers[-1].node}."
                raise ServiceError(f"{done} {error}") from error
        return answers

    async def change_rollout(self, asked: RolloutRequest) -> Answer:
        return (await self._update(names.ROLLOUT, asked))[0]

    async def _update(self, name: str, asked: object) -> list[Answer]:
        with as_service_error(_NO_ANSWER):
            try:
                async with asyncio.timeout(_ANSWER_TIMEOUT.total_seconds()):
                    answers: list[Answer] = await self._coordinator.execute_update(
                        name,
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
        return status_of((await self.replica.read()).state, time.time())

    async def pools(self) -> list[PoolView]:
        return pool_views((await self.replica.read()).state, time.time())

    async def summary(self) -> Summary:
        reading = await self.replica.read()
        board = self.replica.board_of(reading)
        return summarise(board, time.time(), stuck=reading.failure is not None)

    async def recent_records(self) -> IncidentRecords:
        return recent_records((await self.replica.read()).state)

    async def clearance(self, asked: gates.Clearance) -> Reason | None:
        reading = await self.replica.read()
        # What it has not decided on yet may be a pause or an abort.
        if not reading.current:
            raise ServiceError(self.not_deciding(reading.failure))
        return gates.clear(reading.state, asked, time.time())

    async def burst_stands(self) -> bool:
        reading = await self.replica.read()
        return reading.current and bool(reading.state.burst)

    async def health(self) -> tuple[str, float]:
        """Why the coordinator cannot decide, or nothing, and the time of its last roll call."""
        page = await self._page(None)
        return self.not_deciding(page.failure) if page.failure else "", page.roll_call

    async def backlog(self) -> tuple[int, int]:
        """The events and the bytes in the coordinator's history."""
        with as_service_error(), unless_missing():
            described = await self._coordinator.describe(rpc_timeout=_TIMEOUT)
            if described.status is WorkflowExecutionStatus.RUNNING:
                return described.history_length, described.raw_info.history_size_bytes
        return 0, 0

    async def coordinator_run(self) -> str:
        """The ID of the coordinator's run, or nothing if it does not run."""
        return await _run_of(self._coordinator)

    async def remediation_runs(self, node: str) -> bool:
        return bool(await _run_of(self._remediation(node)))

    async def remediation(self, node: str) -> RemediationState | None:
        """The state of the node's latest remediation, open or closed, if Temporal still has it."""
        with as_service_error(_NO_ANSWER), unless_missing():
            handle = self._remediation(node)
            if (await handle.describe(rpc_timeout=_TIMEOUT)).workflow_type != names.REMEDIATION:
                history = await handle.fetch_history(rpc_timeout=_ANSWER_TIMEOUT)
                return (await migration().read_remediation(history))[0]
            cursor, chunks = Cursor(), list[str]()
            while True:
                page: Page = await handle.query(
                    names.RECORDS, cursor, result_type=Page, rpc_timeout=_ANSWER_TIMEOUT
                )
                cursor, chunks = (
                    page.cursor,
                    page.chunks if page.from_start else chunks + page.chunks,
                )
                if not page.more:
                    return SCHEMA.read(records_in(chunks))[0] if chunks else None
        return None

    async def deliver(self, delivery: Delivery) -> bool:
        """False: the assignment was for a workflow that no longer runs."""
        assignment = delivery.assignment
        if not delivery.start:
            return await self.signal_remediation(assignment.node, names.ASSIGNMENT, assignment)
        faults = ", ".join(sorted({evidence.fault for evidence in assignment.evidence}))
        with as_service_error():
            await self._client.start_workflow(
                names.REMEDIATION,
                Snapshot(),
                id=names.remediation_id(self.cluster, assignment.node),
                task_queue=names.task_queue(self.cluster),
                start_signal=names.ASSIGNMENT,
                start_signal_args=[assignment],
                static_summary=f"`{assignment.node}`: {faults or 'verify and release'}",
                rpc_timeout=_TIMEOUT,
            )
        return True

    async def signal_remediation(self, node: str, signal: str, *args: object) -> bool:
        with as_service_error(), unless_missing():
            await self._remediation(node).signal(signal, args=args, rpc_timeout=_TIMEOUT)
            return True
        return False

    def _remediation(self, node: str) -> WorkflowHandle[Any, Any]:
        return self._client.get_workflow_handle(names.remediation_id(self.cluster, node))

    async def _signal_coordinator(self, signal: str, *args: object) -> str:
        with as_service_error():
            handle = await self._client.start_workflow(
                names.COORDINATOR,
                Snapshot(),
                id=names.coordinator_id(self.cluster),
                task_queue=names.task_queue(self.cluster),
                start_signal=signal,
                start_signal_args=args,
                static_summary=f"Budgets and queue of cluster `{self.cluster}`",
                rpc_timeout=_TIMEOUT,
            )
            return handle.result_run_id or ""

    def not_deciding(self, failure: Failure | None) -> str:
        if failure is None:
            return f"The coordinator of {self.cluster} is still processing earlier events."
        return (
            f"The coordinator of {self.cluster} is stuck since {moment(failure.since)}: "
            f"{failure.error}. Alerts are stored, and no fault is handled. See the worker's log."
        )

    async def _page(self, cursor: Cursor | None) -> Page:
        with as_service_error(_NO_ANSWER):
            async with asyncio.timeout(_ANSWER_TIMEOUT.total_seconds()):
                while True:
                    try:
                        page: Page = await self._coordinator.query(
                            names.RECORDS,
                            cursor,
                            result_type=Page,
                            rpc_timeout=_ANSWER_TIMEOUT,
                            reject_condition=QueryRejectCondition.NOT_OPEN,
                        )
                    except WorkflowQueryRejectedError as error:
                        # Temporal picked the run a moment before it continued as new.
                        if error.status is not WorkflowExecutionStatus.CONTINUED_AS_NEW:
                            raise
                    else:
                        return page


async def _run_of(handle: WorkflowHandle[Any, Any]) -> str:
    with as_service_error(), unless_missing():
        found = await handle.describe(rpc_timeout=_TIMEOUT)
        if found.status in (
            WorkflowExecutionStatus.RUNNING,
            WorkflowExecutionStatus.CONTINUED_AS_NEW,
        ):
            return found.run_id
    return ""
