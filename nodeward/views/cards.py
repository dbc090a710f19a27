"""What each kind of card says. A button's value is the body of the API call that it stands for."""

import json
from collections import Counter
from dataclasses import replace

from nodeward import names
from nodeward.model.incidents import Phase, Verb
from nodeward.model.links import Links
from nodeward.model.rollouts import progress
from nodeward.model.wording import counted, listing, moment
from nodeward.policies.coordinator import gates
from nodeward.policies.coordinator.pauses import ONLY_CHECKS, stop_of
from nodeward.policies.coordinator.state import State
from nodeward.policies.notifications.threads import Thread
from nodeward.views import chapters
from nodeward.views.chat import Button, Card
from nodeward.views.models import EvidenceView, IncidentView, NodeView, PoolView
from nodeward.views.planned import rollout_view
from nodeward.views.sentences import brief, text, title
from nodeward.views.status import pool_views
from nodeward.views.terms import fault_names, step_names
from nodeward.views.tickets import member_lines

_ON_A_CARD = (chapters.IN_THE_WAY, chapters.JOBS, chapters.HARDWARE, chapters.PAST)
_MOST_LISTED, _MOST_POOLS = 15, 5
_BUDGETS = {
    "maxHealConcurrency": "slots",
    "maxHealNodesPerHour": "this hour",
    "maxHealNodesPerDay": "today",
}
_ROLLOUT_EFFECTS = {"pause": "stops it for now", "resume": "continues it", "cancel": "ends it"}
_ROLLOUT_WARNINGS = {
    "resume": "More nodes will be drained.",
    "cancel": "No more nodes will be started.",
}


def incident_card(view: NodeView, thread: Thread, pools: list[PoolView], links: Links) -> Card:
    incident, cluster, node = view.incident, view.cluster, view.node
    places = {
        "Workflow": view.workflow_url or links.workflow(cluster),
        "Fleet page": links.page(cluster, node),
        "Ticket": (view.ticket and view.ticket.url) or "",
    }
    places = {label: url for label, url in places.items() if url}
    if incident is None:
        return Card(
            f"{title(thread.title)} (closed)",
            text(thread.outcome) or "This has ended.",
            links=places,
        )
    facts = {
        "Node": f"{cluster}/{node}, {_standing(incident)}",
        "Phase": incident.phase,
        "GPU": listing(sorted({e.gpu for e in view.evidence if e.gpu}), most=2),
        "Next": step_names(view.next_steps),
        **{f"Budget left in {pool.name}": _left(pool) for pool in pools},
        "Workflow": "" if "Workflow" in places else _workflow_id(view),
        "Ticket": f"The ticket could not be updated: {incident.ticket_error}"
        if incident.ticket_error
        else "Open" * incident.ticket_open,
    }
    told = [part for part in view.chapters if part.heading in _ON_A_CARD]
    if all(part.heading != chapters.PAST for part in told):
        told += chapters.chapter(chapters.PAST, ["None on record."])
    buttons = [_node_button(verb, incident) for verb in incident.actions]
    if incident.awaits_resume:
        buttons += [
            _resume_button(cluster, "" if pool.stopped_with_all else pool.name, pool.stop)
            for pool in pools
            if pool.stop
        ]
    summary = incident.waiting_for or f"It is {incident.phase}."
    if incident.phase not in (Phase.REPORTED, Phase.DRY_RUN):
        for pool in (pool for pool in pools if not pool.paused):
            buttons.append(_pause_button(pool))
            summary += _how_to_pause(pool)
    return Card(
        title(thread.title),
        summary,
        {label: value for label, value in facts.items() if value},
        chapters.chapter("Evidence", [_evidence(e) for e in view.evidence]) + told,
        places,
        buttons,
    )


def digest_card(state: State, thread: Thread, now: float) -> Card:
    members = [
        state.incidents[node] for node in state.in_digest.values() if node in state.incidents
    ]
    phases = Counter(incident.phase for incident in members)
    faults = Counter(fault for incident in members for fault in fault_names(incident.known_faults))
    summary = f"{counted(len(members), 'node')} with no thread of their own."
    if asking := phases[Phase.AWAITING_APPROVAL]:
        summary += (
            f" {asking} wait for an approval. Their cards are posted as the open requests are "
            "answered."
        )
    lines = [f"{i.node}: {i.phase}. {brief(i.reason)}" for i in members[:_MOST_LISTED]]
    if len(members) > _MOST_LISTED:
        lines.append(f"{len(members) - _MOST_LISTED} more, which `nodeward status` lists")
    touched = {incident.pool for incident in members}
    pools = [p for p in pool_views(state, now) if p.name in touched and not (p.paused or p.dry_run)]
    pools = pools[:_MOST_POOLS]
    return Card(
        title(thread.title),
        summary + "".join(map(_how_to_pause, pools)),
        {"Phases": _counts(phases), "Faults": _counts(faults)},
        chapters.chapter("Nodes", lines),
        buttons=[_pause_button(pool, at) for at, pool in enumerate(pools)],
    )


def stop_card(state: State, thread: Thread, _: float) -> Card:
    name, pool = thread.subject, state.pools.get(thread.subject)
    if pool is None:
        reasons = [text(gates.paused(state, ""))]
    else:
        reasons = [f"Paused {text(pool.paused.reason)}."] if pool.paused else []
        reasons += [f"{text(pool.tripped.reason)}."] if pool.tripped else []
        reasons += [
            f"{group}: {text(cause.stop.reason)}." for group, cause in pool.shared_causes.items()
        ]
        reasons.append(f"Use `nodeward resume {name}` to continue.")
    resume = _resume_button(state.cluster, name, stop_of(state, name))
    return Card(
        title(thread.title), " ".join(reasons), {"Cluster": state.cluster}, buttons=[resume]
    )


def alarm_card(state: State, thread: Thread, _: float) -> Card:
    alarm = state.alarms.get(thread.subject)
    advice = text(alarm.reason) if alarm else ""
    members = member_lines(alarm.members, alarm.unlisted, brief) if alarm else []
    nodes = chapters.chapter("Nodes", members)
    buttons = []
    if alarm and alarm.reason.code == "CheckStopped":
        pool = alarm.reason.params["pool"]
        resume = _resume_button(state.cluster, pool, ONLY_CHECKS)
        buttons.append(replace(resume, confirm=f"The stopped checks of {pool} will run again."))
        advice = f"`nodeward resume {pool}` runs it again. {advice}"
    facts = {"Cluster": state.cluster}
    return Card(title(thread.title), advice or "This has ended.", facts, nodes, buttons=buttons)


def rollout_card(state: State, thread: Thread, _: float) -> Card:
    if not (rollout := state.rollouts.get(thread.subject)):
        return closed_card(thread)
    view = rollout_view(state, rollout)

    def button(verb: str) -> Button:
        value = json.dumps({"name": f"{state.cluster}/{view.name}", "verb": verb, "id": view.id})
        confirm = _ROLLOUT_WARNINGS.get(verb, "")
        return Button(
            f"rollout-{verb}", verb.title(), value, confirm=confirm, for_admins=verb == "resume"
        )

    facts = {"Phase": view.phase, "Runbook": view.runbook, "By": view.by, "Reason": view.reason}
    steps = [f"{node}: {step}" for node, step in view.steps.items()][:_MOST_LISTED]
    offered = ("resume" if view.phase == "paused" else "pause", "cancel")
    summary = f"{progress(view.counts)}. {view.waiting_for or ''}".strip()
    for verb in offered:
        if (command := f"`nodeward rollout {verb} {view.name}`") not in summary:
            summary += f" {command} {_ROLLOUT_EFFECTS[verb]}."
    return Card(
        title(thread.title),
        summary,
        {label: value for label, value in facts.items() if value},
        chapters.chapter("Active", steps) + chapters.chapter("Failed", view.failed[:_MOST_LISTED]),
        buttons=[button(verb) for verb in offered],
    )


def closed_card(thread: Thread) -> Card:
    return Card(f"Over: {title(thread.title)}", text(thread.outcome))


def _standing(incident: IncidentView) -> str:
    if incident.cordoned:
        return "cordoned"
    return "not cordoned: it still takes jobs" if incident.takes_jobs else "not cordoned"


def _workflow_id(view: NodeView) -> str:
    held = view.incident and view.incident.cordoned
    cluster = view.cluster
    return names.remediation_id(cluster, view.node) if held else names.coordinator_id(cluster)


def _left(pool: PoolView) -> str:
    gauges = ((pool.budgets[key], words) for key, words in _BUDGETS.items())
    return ", ".join(f"{max(0, g.limit - g.used)} of {g.limit} {words}" for g, words in gauges)


def _counts(counts: Counter[Phase] | Counter[str]) -> str:
    return listing([f"{count} {name}" for name, count in counts.most_common()], most=8)


def _evidence(evidence: EvidenceView) -> str:
    details = (evidence.xid and f"Xid {evidence.xid}", evidence.hardware, evidence.summary)
    said = ", ".join(filter(None, details))
    (fault,) = fault_names([evidence.fault])
    return f"{fault} since {moment(evidence.since.timestamp())}{said and f': {said}'}"


def _node_button(verb: Verb, incident: IncidentView) -> Button:
    node, asked = incident.node, incident.approval
    value = json.dumps(
        {
            "verb": verb,
            "node": f"{incident.cluster}/{node}",
            "incident": incident.id,
            "turn": incident.turn,
            "approval": asked and asked.id,
            **({"fault": incident.fault_to_heal} if verb is Verb.HEAL else {}),
        }
    )
    step = asked.step if asked else ""
    steps = step_names(incident.retry_steps) or "the rest of its runbook"
    questions = {
        Verb.APPROVE: f"Go ahead: {step} {node}?",
        Verb.ABORT: f"Stop all automatic work on {node}?",
        Verb.REPAIRED: f"Verify {node}, then release it?",
        Verb.BRING_BACK: f"Verify {node}, then release it?",
        Verb.GO_NOW: f"Start work on {node} outside the maintenance windows?",
        Verb.RETRY: f"Retry {node}? These steps follow: {steps}.",
        Verb.HEAL: f"Heal {node} of {incident.fault_to_heal}? That may evict jobs and reboot it.",
        Verb.RELEASE: f"Let {node} take jobs, with no verification?",
    }
    label = f"Approve {step}" if verb is Verb.APPROVE else verb.replace("-", " ").capitalize()
    button = Button(
        verb, label, value, confirm=questions.get(verb, ""), for_admins=verb is Verb.RELEASE
    )
    if verb in (Verb.APPROVE, Verb.REPAIRED, Verb.BRING_BACK):
        return replace(button, style="primary")
    is_harsh = verb in (Verb.DENY, Verb.ABORT, Verb.RELEASE)
    return replace(button, style="danger") if is_harsh else button


def _resume_button(cluster: str, pool: str, stop: str) -> Button:
    where = {"pool": f"{cluster}/{pool}"} if pool else {"all": True}
    return Button(
        "resume",
        "Resume",
        json.dumps({"paused": False, **where, "stop": stop}),
        "primary",
        f"The faults that are known now in {pool or 'every pool'} will be acted on, within the "
        "budgets.",
        for_admins=not pool,
    )


def _how_to_pause(pool: PoolView) -> str:
    return f" `nodeward pause {pool.name}` stops the whole pool."


def _pause_button(pool: PoolView, at: int = 0) -> Button:
    return Button(
        # No two buttons of a card may share a name.
        f"pause-{at}" if at else "pause",
        f"Pause {pool.name}",
        json.dumps({"paused": True, "pool": f"{pool.cluster}/{pool.name}"}),
        confirm=f"Stop every cordon, eviction and reboot in {pool.name}?",
    )
