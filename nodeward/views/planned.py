"""Rollouts, and the nodes in maintenance, as people see them."""

from nodeward.model.reasons import Reason
from nodeward.model.rollouts import Phase, Rollout
from nodeward.model.wording import as_time
from nodeward.policies.coordinator import offers, rollouts
from nodeward.policies.coordinator.incident import Incident
from nodeward.policies.coordinator.planned import under_way
from nodeward.policies.coordinator.state import State
from nodeward.views.models import MaintenanceView, RolloutSummary, RolloutView
from nodeward.views.sentences import brief, text


def maintenance_views(state: State) -> list[MaintenanceView]:
    periods = [(n, as_time(m.until), m.by, m.reason) for n, m in state.maintenance.items()]
    out = [(i.node, None, w.by, w.reason) for i in under_way(state) if (w := i.taken_out)]
    return [
        MaintenanceView(cluster=state.cluster, node=node, until=until, by=by, reason=reason)
        for node, until, by, reason in (*out, *sorted(periods))
    ]


def rollout_summaries(state: State) -> list[RolloutSummary]:
    views = (rollout_view(state, rollout) for _, rollout in sorted(state.rollouts.items()))
    return [RolloutSummary.model_validate(dict(view)) for view in views]


def rollout_view(state: State, rollout: Rollout) -> RolloutView:
    nodes, active = rollouts.results_of(state, rollout), rollouts.active(state, rollout)
    waiting_for = text(rollout.reason)
    if rollout.phase is Phase.RUNNING and active and not rollout.reason:
        waiting_for = _awaited(rollout, min(active, key=lambda incident: incident.seniority))
    return RolloutView(
        cluster=state.cluster,
        name=rollout.name,
        id=rollout.id,
        phase=rollout.phase,
        by=rollout.by,
        reason=rollout.settings.reason,
        runbook=rollout.settings.runbook or "reboot",
        since=as_time(rollout.started_at),
        waiting_for=waiting_for or None,
        counts={key: len(listed) for key, listed in nodes.items()},
        steps={
            incident.node: f"{incident.phase}. {brief(incident.reason)}".strip()
            for incident in active
        },
        **nodes,
    )


def _awaited(rollout: Rollout, incident: Incident) -> str:
    """The node's own commands, and their buttons, are on the node's card."""
    node, doing = incident.node, incident.reason or Reason("InPhase", phase=incident.phase)
    said = brief(Reason("AwaitingNode" if rollout.done else "AwaitingCanary", doing, node=node))
    if offers.named(doing) or offers.names_a_resume(doing):
        return f"{said} {text(Reason('SeeTheNode', node=node))}"
    return said


def stopped_by_themselves(state: State) -> list[str]:
    paused = (r for _, r in sorted(state.rollouts.items()) if r.phase is Phase.PAUSED)
    return [text(r.reason) for r in paused if r.reason and r.reason.code != "RolloutPausedBy"]
