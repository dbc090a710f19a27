"""What the Temporal UI shows of a workflow: search attributes, details, and what people did."""

import json
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from textwrap import wrap

from nodeward import names
from nodeward.model.audit import Action, Entry
from nodeward.model.incidents import WITH_A_PERSON, Note
from nodeward.model.protocol import SetTimer, SetVisibility
from nodeward.model.wording import moment, one_line
from nodeward.policies.coordinator import gates
from nodeward.policies.coordinator.state import State
from nodeward.policies.remediation.state import RemediationState
from nodeward.views.sentences import text

_BY_PEOPLE = (
    *("Approved", "Denied", "AbortedBy", "HealRequested", "RetryRequested", "ReportedRepaired"),
    *("ReleasedUnverified", "TakenOutBy", "BroughtBackBy", "WindowSkippedBy", "CheckRequested"),
)
_COMMANDS = (Action.COMMAND, Action.PAUSED, Action.RESUMED, Action.ROLLOUT_CHANGED)
_MOST_SHOWN = 10
# Temporal allows a summary 400 bytes, with its encoding.
_LONGEST_SUMMARY = 340


def show_remediation(state: RemediationState) -> SetVisibility:
    assignment = state.assignment
    in_the_way = assignment.held_back if state.wants_permit else None
    parts = [f"**{state.phase}**", _as_prose(f"{text(state.waits_for)} {text(in_the_way)}")]
    if notes := by_people(state)[-_MOST_SHOWN:]:
        parts += [
            "**What people did**",
            *(_as_prose(f"{moment(n.at)}: {text(n.reason)}") for n in notes),
        ]
    form = {"by": "your name", "reason": ""}
    if state.approval:
        answer = json.dumps(form | {"request": state.approval.id})
        parts += ["Send the update `approve` or `deny` with:", _as_text(answer)]
    elif not state.closed:
        updates = "`retry` or `repaired`" if state.phase in WITH_A_PERSON else "`abort`"
        parts += [f"You can send the update {updates} with:", _as_text(json.dumps(form))]
    keywords = (assignment.cluster, assignment.pool, assignment.node, str(state.phase))
    search: dict[str, str | list[str]] = dict(zip(names.SEARCH_BY, keywords, strict=True))
    search[names.SEARCH_BY_FAULT] = sorted(state.faults)
    return SetVisibility("\n\n".join(parts), search if assignment.searchable else {})


def show_cluster(state: State) -> SetVisibility:
    phases = Counter(incident.phase for incident in state.incidents.values())
    counts = ", ".join(f"{count} {phase}" for phase, count in sorted(phases.items()))
    stops = dict.fromkeys(filter(None, (text(gates.stopped(state, name)) for name in state.pools)))
    headline = f"**Incidents:** {counts}" if counts else "No open incident. It waits for alerts."
    details = "\n\n".join([headline, *map(_as_prose, stops)])
    return SetVisibility(
        details, {names.SEARCH_BY[0]: state.cluster} if state.setup.searchable else {}
    )


def show_failure(error: str) -> SetVisibility:
    return SetVisibility(f"**It cannot decide, and keeps trying.**\n\n{_as_prose(error)}", {})


def by_people(state: RemediationState) -> list[Note]:
    return [note for note in state.timeline() if note.reason.code in _BY_PEOPLE]


def mark_notes(state: RemediationState, marked: Sequence[Note], now: float) -> list[SetTimer]:
    return [_mark(text(note.reason), now) for note in by_people(state) if note not in marked]


def mark_commands(entries: Sequence[Entry], now: float) -> list[SetTimer]:
    """One mark for a whole decision, since a selector may match thousands of nodes."""
    if not (given := [entry for entry in entries if entry.by and entry.action in _COMMANDS]):
        return []
    first, more = given[0], f" and {len(given) - 1} more" * (len(given) > 1)
    where = f", on {first.node}{more}" if first.node else more
    return [_mark(f"{first.by}{where}: {text(first.reason)}", now)]


def _mark(line: str, now: float) -> SetTimer:
    """A signal or an update cannot have a summary. A timer can, and needs no worker's time."""
    line = one_line(line, _LONGEST_SUMMARY).replace("`", "'")
    while len(json.dumps(line)) > _LONGEST_SUMMARY:
        line = f"{line[:-2]}…"
    return SetTimer(now, 0.001, f"`{line}`")


def _as_text(line: str) -> str:
    """The UI renders Markdown. Indented, a message from outside stays text."""
    return f"    {one_line(line, 2000)}"


@lru_cache(maxsize=256)
def _as_prose(line: str) -> str:
    """The UI does not wrap such text."""
    return "\n".join(map(_as_text, wrap(one_line(line, 2000), 56, break_on_hyphens=False)))
