"""What people type into the Temporal UI's own forms."""

from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError

from nodeward.activities.coordination import CoordinationActivities
from nodeward.model.incidents import Verb
from nodeward.model.wording import one_line
from nodeward.policies.coordinator.commands import Request
from nodeward.policies.remediation.state import RemediationState

# Anything may be typed, and deserves a better answer than a converter's.
Form = Any


async def pass_on(case: RemediationState, verb: Verb, form: Form) -> str:
    """The coordinator's answer. A refusal fails the update, which the UI shows in red."""
    given = form if isinstance(form, dict) else {"by": form}
    by, request = (_text(given.get(key)) for key in ("by", "request"))
    if by in ("", "your name"):
        raise ApplicationError('Say who acts: send {"by": "..."} with your name in it.')
    if verb in (Verb.APPROVE, Verb.DENY) and not request:
        raise ApplicationError('Add "request", with the ID that the current details show.')
    assignment = case.assignment
    asked = Request(
        verb,
        [assignment.node],
        f"{by} (Temporal UI)",
        approval=request,
        incident=assignment.incident,
    )
    try:
        answer = await workflow.execute_activity_method(
            CoordinationActivities.pass_on,
            asked,
            start_to_close_timeout=timedelta(seconds=20),
            # A person is waiting, and a word is not to be given twice.
            retry_policy=RetryPolicy(maximum_attempts=1),
            summary=f"Pass {verb} on to the coordinator",
        )
    except ActivityError:
        raise ApplicationError("The coordinator did not answer. It may have heard.") from None
    if not answer.accepted:
        raise ApplicationError(answer.message)
    return answer.message


def _text(value: object) -> str:
    return one_line(value, 100) if isinstance(value, str) else ""
