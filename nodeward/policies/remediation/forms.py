"""What people type into the Temporal UI's forms goes to the coordinator, like any command."""

from dataclasses import dataclass
from typing import Any

from nodeward.model.incidents import Verb
from nodeward.model.protocol import AnswerUpdate
from nodeward.model.reasons import Reason
from nodeward.model.wording import one_line
from nodeward.policies.machine import ActivityEnded, Commands
from nodeward.policies.messages import Answer, Assignment, Request
from nodeward.policies.remediation import activities

# Each update is a task of its own, named by this and its ID.
TASK_PREFIX = "update/"


@dataclass(frozen=True, slots=True)
class FormSent:
    update: str
    verb: Verb
    # Anything may be typed.
    form: Any


def pass_on(assignment: Assignment, sent: FormSent, out: Commands) -> None:
    given = sent.form if isinstance(sent.form, dict) else {"by": sent.form}
    by, approval = (_text(given.get(key), 100) for key in ("by", "request"))
    why = _text(given.get("reason"), 300)
    if by in ("", "your name"):
        out.add(AnswerUpdate(sent.update, Reason("FormLacksName"), refused=True))
    elif sent.verb in (Verb.APPROVE, Verb.DENY) and not approval:
        out.add(AnswerUpdate(sent.update, Reason("FormLacksRequest"), refused=True))
    else:
        node, incident = assignment.node, assignment.incident
        request = Request(
            sent.verb, [node], f"{by} (Temporal UI)", "", approval, 0, incident, reason=why
        )
        summary = f"Pass {sent.verb} on to the coordinator"
        out.start(TASK_PREFIX + sent.update, activities.PASS_ON, request, summary)


def answer(task: str, ended: ActivityEnded, node: str, out: Commands) -> None:
    """A refusal fails the update, which the UI shows in red."""
    got: Answer = ended.result or Answer(node, False, Reason("CoordinatorTimedOut", node=node))
    out.add(AnswerUpdate(task.removeprefix(TASK_PREFIX), got.reason, refused=not got.accepted))


def _text(value: object, most: int) -> str:
    return one_line(value, most) if isinstance(value, str) else ""
