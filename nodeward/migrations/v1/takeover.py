"""Replaces format 1's running workflows by new ones under the same IDs.

The new ones have another type and task queue, so an old worker that still runs never gets their
tasks, and its steps get no clearance.
"""

import asyncio
import json
import logging
import time
from datetime import timedelta
from typing import NoReturn

from temporalio.api.enums.v1 import PendingActivityState
from temporalio.client import Client, WorkflowExecutionDescription, WorkflowExecutionStatus
from temporalio.common import WorkflowIDConflictPolicy

from nodeward import names
from nodeward.activities.parallel import in_parallel
from nodeward.adapters.temporal.connection import as_service_error, unless_missing
from nodeward.adapters.temporal.locks import Locks
from nodeward.errors import ServiceError
from nodeward.migrations.v1.past import archive_the_past
from nodeward.model.protocol import RECOVER, Event, Snapshot

log = logging.getLogger(__name__)

_NEW_TYPES = {"Coordinator": names.COORDINATOR, "Remediation": names.REMEDIATION}
_TIMEOUT = timedelta(seconds=5)
_LOOK_EVERY, _LOCK_FOR = 2.0, 10.0
# Temporal's list of workflows lags.
_LIST_FOR = 60.0
_WAIT_FOR_REBOOT = 20.0


async def take_over(client: Client, cluster: str, started: asyncio.Event) -> NoReturn:
    """For ever, since an old process starts an old coordinator whenever none runs."""
    locks, list_until = Locks(cluster), time.monotonic()
    locks.share(client)
    while True:
        try:
            with as_service_error():
                if await _replace(client, locks, cluster, names.coordinator_id(cluster)):
                    list_until = time.monotonic() + _LIST_FOR
                started.set()
                if list_until:
                    await _replace_remediations(client, locks, cluster)
                    await archive_the_past(client, cluster)
                    list_until = list_until if time.monotonic() < list_until else 0.0
        except ServiceError as error:
            log.warning("Workflows of the last release may not be replaced yet. %s", error)
        except Exception:
            log.exception("Workflows of the last release may not be replaced yet.")
        await asyncio.sleep(_LOOK_EVERY)


async def _replace_remediations(client: Client, locks: Locks, cluster: str) -> None:
    query = (
        f"WorkflowType = 'Remediation' AND TaskQueue = 'nodeward/{cluster}' "
        "AND ExecutionStatus = 'Running'"
    )
    running = [run.id async for run in client.list_workflows(query, rpc_timeout=_TIMEOUT)]
    await in_parallel(running, lambda name: _replace(client, locks, cluster, name))


async def _replace(client: Client, locks: Locks, cluster: str, name: str) -> bool:
    give_up_at = time.monotonic() + _WAIT_FOR_REBOOT
    # Cancelled between the intent and the request, a reboot would be waited for and never sent.
    while (old := await _old_run(client, name)) and _is_sending(old):
        if time.monotonic() > give_up_at:
            break
        await asyncio.sleep(0.5)
    if not old:
        return False
    # Without the lock, another worker could terminate the new run.
    async with locks.holding(f"upgrade/{name}", _LOCK_FOR):
        if old := await _old_run(client, name):
            await client.start_workflow(
                _NEW_TYPES[old.workflow_type],
                Snapshot(events=[Event(RECOVER, json.dumps(old.run_id))]),
                id=name,
                task_queue=names.task_queue(cluster),
                id_conflict_policy=WorkflowIDConflictPolicy.TERMINATE_EXISTING,
                static_summary=await old.static_summary(),
                rpc_timeout=_TIMEOUT,
            )
            log.info("%s has been upgraded.", name)
    return True


async def _old_run(client: Client, name: str) -> WorkflowExecutionDescription | None:
    with unless_missing():
        found = await client.get_workflow_handle(name).describe(rpc_timeout=_TIMEOUT)
        if found.status is WorkflowExecutionStatus.RUNNING and found.workflow_type in _NEW_TYPES:
            return found
    return None


def _is_sending(run: WorkflowExecutionDescription) -> bool:
    return any(
        pending.activity_type.name == "reboot"
        and pending.state == PendingActivityState.PENDING_ACTIVITY_STATE_STARTED
        for pending in run.raw_description.pending_activities
    )
