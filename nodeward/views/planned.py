"""Rollouts, and the nodes in maintenance, as people see them."""

from nodeward.model.reasons import Reason
from nodeward.model.rollouts import Phase, Rollout
from nodeward.model.wording import as_time
from nodeward.policies.coordinator import rollouts
from nodeward.policies.coordinator.planned import under_way
from nodeward.policies.coordinator.state import State
from nodeward.views.models import MaintenanceView, RolloutSummary, RolloutView
from nodeward.views.sentences import text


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
    reason = rollout.reason
    if rollout.phase is Phase.RUNNING and active and not reason:
        first = min(active, key=lambda incident: incident.seniority)
        doing = first.reason or Reason("Detail", detail=f"It is {first.phase}.")
        reason = Reason(
            "AwaitingNode" if rollout.done else "AwaitingCanary", doing, node=first.node
        )
    return RolloutView(
        cluster=state.cluster,
        name=rollout.name,
        id=rollout.id,
        phase=rollout.phase,
        by=rollout.by,
        reason=rollout.settings.reason,
        runbook=rollout.settings.runbook or "reboot",
        since=as_time(rollout.started_at),
        waiting_for=text(reason) or None,
        counts={key: len(listed) for key, listed in nodes.items()},
        steps={
            incident.node: f"{incident.phase}. {text(incident.reason)}".strip()
            for incident in active
        },
        **nodes,
    )


def stopped_by_themselves(state: State) -> list[str]:
    paused = (r for _, r in sorted(state.rollouts.items()) if r.phase is Phase.PAUSED)
    return [text(r.reason) for r in paused if r.reason and r.reason.code != "RolloutPausedBy"]
