"""What the Temporal UI shows of a workflow: its search attributes and its current details."""

import json
from collections import Counter
from functools import lru_cache
from textwrap import wrap

from temporalio import workflow
from temporalio.common import SearchAttributeKey

from nodeward import names
from nodeward.model.incidents import WITH_A_PERSON
from nodeward.model.wording import one_line
from nodeward.policies.coordinator import gates
from nodeward.policies.coordinator.state import State
from nodeward.policies.remediation.state import RemediationState

_FAULTS = SearchAttributeKey.for_keyword_list(names.SEARCH_BY_FAULT)


def show_case(case: RemediationState) -> None:
    assignment = case.assignment
    if assignment.searchable:
        values = (assignment.cluster, assignment.pool, assignment.node, str(case.phase))
        _search_by(dict(zip(names.SEARCH_BY, values, strict=True)), sorted(case.faults))
    in_the_way = assignment.held_back if case.wants_permit else ""
    parts = [f"**{case.phase}**", _as_prose(f"{case.waits_for} {in_the_way}")]
    if case.approval:
        answer = json.dumps({"by": "your name", "request": case.approval.id})
        parts += ["Send the update `approve` or `deny` with:", _as_text(answer)]
    elif not case.closed:
        updates = "`retry` or `repaired`" if case.phase in WITH_A_PERSON else "`abort`"
        parts += [f"You can send the update {updates} with:", _as_text('{"by": "your name"}')]
    workflow.set_current_details("\n\n".join(parts))


def show_cluster(state: State) -> None:
    if state.setup.searchable:
        _search_by({names.SEARCH_BY[0]: state.cluster}, [])
    phases = Counter(incident.phase for incident in state.incidents.values())
    tally = ", ".join(f"{count} {phase}" for phase, count in sorted(phases.items()))
    stops = dict.fromkeys(filter(None, (gates.stopped(state, name) for name in state.pools)))
    headline = f"**Incidents:** {tally}" if tally else "No open incident. It waits for alerts."
    workflow.set_current_details("\n\n".join([headline, *map(_as_prose, stops)]))


def _as_text(text: str) -> str:
    """The UI renders Markdown. Indented, a message from outside stays text."""
    return f"    {one_line(text, 2000)}"


@lru_cache(maxsize=256)
def _as_prose(text: str) -> str:
    """The UI does not wrap such text."""
    return "\n".join(map(_as_text, wrap(one_line(text, 2000), 56, break_on_hyphens=False)))


def _search_by(keywords: dict[str, str], faults: list[str]) -> None:
    """Each write is an event in the history, so only changes are written."""
    known = workflow.info().typed_search_attributes
    keys = ((SearchAttributeKey.for_keyword(name), value) for name, value in keywords.items())
    changes = [key.value_set(value) for key, value in keys if value and known.get(key) != value]
    faults_changed = faults and list(known.get(_FAULTS) or []) != faults
    if changes or faults_changed:
        workflow.upsert_search_attributes(
            [*changes, *([_FAULTS.value_set(faults)] if faults else [])]
        )
