"""What the Temporal UI shows of a workflow: its search attributes and its current details."""

import json
from collections import Counter
from functools import lru_cache
from textwrap import wrap

from nodeward import names
from nodeward.model.incidents import WITH_A_PERSON
from nodeward.model.protocol import SetVisibility
from nodeward.model.wording import one_line
from nodeward.policies.coordinator import gates
from nodeward.policies.coordinator.state import State
from nodeward.policies.remediation.state import RemediationState
from nodeward.views.sentences import text


def show_remediation(state: RemediationState) -> SetVisibility:
    assignment = state.assignment
    in_the_way = assignment.held_back if state.wants_permit else None
    parts = [f"**{state.phase}**", _as_prose(f"{text(state.waits_for)} {text(in_the_way)}")]
    if state.approval:
        answer = json.dumps({"by": "your name", "request": state.approval.id})
        parts += ["Send the update `approve` or `deny` with:", _as_text(answer)]
    elif not state.closed:
        updates = "`retry` or `repaired`" if state.phase in WITH_A_PERSON else "`abort`"
        parts += [f"You can send the update {updates} with:", _as_text('{"by": "your name"}')]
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


def _as_text(line: str) -> str:
    """The UI renders Markdown. Indented, a message from outside stays text."""
    return f"    {one_line(line, 2000)}"


@lru_cache(maxsize=256)
def _as_prose(line: str) -> str:
    """The UI does not wrap such text."""
    return "\n".join(map(_as_text, wrap(one_line(line, 2000), 56, break_on_hyphens=False)))
