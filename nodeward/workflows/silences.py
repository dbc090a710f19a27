"""Keeps a rebooting node's other alerts silent, beside the steps: none of them waits for this."""

from datetime import timedelta
from typing import NoReturn

from temporalio import workflow

from nodeward.activities.silences import SilenceActivities
from nodeward.model.incidents import Phase
from nodeward.policies.matching.silences import RENEW_AFTER
from nodeward.policies.remediation.state import RemediationState
from nodeward.workflows.runner import Activity
from nodeward.workflows.shared import HEARTBEAT_TIMEOUT, KEEP_TRYING, wait_until

_RETRY_AFTER = 15.0
# After these, the silences are left to run out.
_TRIES_TO_END = 3


async def keep_silent(case: RemediationState) -> NoReturn:
    while True:
        await workflow.wait_condition(lambda: case.silenced or _is_wanted(case))
        if _is_wanted(case):
            await _silence(case)
        else:
            await _end(case)


def _is_wanted(case: RemediationState) -> bool:
    # A new boot ID comes before the node is Ready, and its alerts take longer still to resolve.
    settling = case.silenced and case.phase is Phase.VERIFYING
    return case.assignment.silences and (case.phase is Phase.REBOOTING or settling)


async def _silence(case: RemediationState) -> None:
    # Even a call that fails may have made one.
    case.silenced = True
    done = await _try(case, SilenceActivities.silence, "Silence the node's other alerts")
    again_at = workflow.time() + (RENEW_AFTER if done else _RETRY_AFTER)
    await wait_until(lambda: not _is_wanted(case), again_at, "Renew the silences")


async def _end(case: RemediationState) -> None:
    for tries_left in reversed(range(_TRIES_TO_END)):
        if await _try(case, SilenceActivities.end, "End the silences") or not tries_left:
            break
        again_at = workflow.time() + _RETRY_AFTER
        await wait_until(lambda: _is_wanted(case), again_at, "Try Alertmanager again")
        if _is_wanted(case):
            return
    case.silenced = False


async def _try(case: RemediationState, errand: Activity[str, str], summary: str) -> bool:
    trouble = await workflow.execute_activity_method(
        errand,
        case.assignment.node,
        start_to_close_timeout=timedelta(minutes=5),
        heartbeat_timeout=HEARTBEAT_TIMEOUT,
        retry_policy=KEEP_TRYING,
        summary=summary,
    )
    if trouble:
        about = {"incident": case.assignment.incident}
        workflow.logger.warning(
            "%s: its silences are not up to date. %s", case.assignment.node, trouble, extra=about
        )
    return not trouble
