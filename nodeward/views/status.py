"""What the coordinator shows to people."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sized
from itertools import islice

from nodeward.model.fields import DAY, HOUR, MINUTE
from nodeward.model.incidents import Evidence, Past, Phase
from nodeward.model.reasons import Reason
from nodeward.model.runbooks import worst
from nodeward.model.wording import as_time, counted, listing, moment
from nodeward.policies.coordinator import engines, gates, offers
from nodeward.policies.coordinator.alerts import MOST_UNMATCHED
from nodeward.policies.coordinator.assessment import assess, unassessed
from nodeward.policies.coordinator.incident import Incident
from nodeward.policies.coordinator.notices import held_up
from nodeward.policies.coordinator.pauses import ONLY_CHECKS, stop_of, stopped_checks
from nodeward.policies.coordinator.state import Finished, State
from nodeward.policies.coordinator.usage import BudgetUsage, Scope
from nodeward.policies.matching.alerts import Unmatched
from nodeward.policies.matching.node_faults import condition_of
from nodeward.policies.notifications import paging
from nodeward.policies.spec.budgets import Limits
from nodeward.views.blindness import blindness, slow_heartbeat
from nodeward.views.board import Board, Row, row_of
from nodeward.views.changed_defaults import after_upgrade, mend_ports_first, with_a_port_down
from nodeward.views.checks import check_warnings
from nodeward.views.models import (
    ApprovalView,
    BlindView,
    EvidenceView,
    Gauge,
    IncidentView,
    NodeView,
    PoolView,
    Status,
    UnmatchedView,
    timeline,
)
from nodeward.views.planned import maintenance_views, rollout_summaries, stopped_by_themselves
from nodeward.views.sentences import text, title


def status_of(state: State, now: float, news: Iterable[str] = ()) -> Status:
    """With every incident, by node."""
    status = overview(board := Board(state), now, news)
    rows = sorted(board.rows, key=lambda row: row.node)
    status.incidents = [view for row in rows if (view := incident_view(board, row, now))]
    status.total, status.counts = len(rows), dict(Counter(row.phase for row in board.rows))
    return status


def overview(board: Board, now: float, news: Iterable[str] = ()) -> Status:
    """All but the incidents."""
    state = board.state
    status = Status(pools=pool_views(state, now, board.usage))
    status.warnings = [f"{title(alarm.reason)}." for alarm in state.alarms.values()]
    status.rollouts, status.maintenance = rollout_summaries(state), maintenance_views(state)
    status.warnings += stopped_by_themselves(state)
    if nodes := held_up(state, now):
        status.warnings.append(text(Reason("NoticeHeldUp", nodes=nodes)))
    status.warnings += mend_ports_first(state.rules, with_a_port_down(state))
    status.warnings += map(text, blindness(state, now))
    status.warnings += map(text, check_warnings(state))
    if state.watch_trouble:
        status.warnings.append(text(Reason("WatchBroken", detail=state.watch_trouble)))
    if state.rules.wanted and (slow := slow_heartbeat(state.heartbeat, now)):
        status.warnings.append(text(slow))
    if engines.disagree(state):
        status.warnings.append(
            f"The engines {listing(sorted(state.engines))} have different policies or limits, and "
            "the stricter ones apply. Give them the same files. An engine that has stopped is "
            "forgotten after 2 minutes."
        )
    status.warnings += undelivered(state)
    status.unmatched = [
        UnmatchedView(alert=one.name, since=as_time(one.alert.since), reason=one.reason)
        for one in (*state.unmatched.values(), *islice(_listed(state), MOST_UNMATCHED))
    ]
    if (at := state.truncated[0]) + DAY > now:
        status.warnings.append(
            f"Alertmanager left {counted(state.truncated[1], 'alert')} out of a webhook at "
            f"{moment(at)}, so faults may be missing. Set max_alerts: 0 in its receiver."
        )
    status.warnings += [
        f"A webhook was refused with {code} at {moment(at)}, so faults may be missing. {why}"
        for code, (at, why) in state.refused.items()
        # Alertmanager retries a 503 within seconds, and the others only at its repeat_interval.
        if now < at + (5 * MINUTE if code == "503" else HOUR)
    ]
    status.warnings += after_upgrade(state.upgraded_at, now, news)
    return status


def undelivered(state: State) -> Iterator[str]:
    """Why people may not be told."""
    if state.outbox.error:
        yield f"An alarm has not reached the tracker: {state.outbox.error}."
    if state.channel.error:
        yield f"The chat could not be updated: {state.channel.error}"
    if error := paging.trouble(state):
        yield f"The pager could not be updated: {error}. nodeward keeps trying."


def pool_views(state: State, now: float, usage: BudgetUsage | None = None) -> list[PoolView]:
    pools = (usage or BudgetUsage(state)).pools
    return [_pool(state, name, used, now) for name, used in pools.items()]


def fleet_budgets(limits: Limits, boards: Iterable[Board], now: float) -> dict[str, Gauge]:
    fleet = Scope("fleet", 0, limits)
    for board in boards:
        fleet.healing += board.usage.cluster.healing
        fleet.heals += board.usage.cluster.heals
    return heal_gauges(fleet, now)


def heal_gauges(scope: Scope, now: float) -> dict[str, Gauge]:
    limits = scope.limits
    gauges: dict[str, tuple[Sized, int | None]] = {
        "maxHealConcurrency": (scope.healing, limits.max_heal_concurrency),
        "maxHealNodesPerHour": (scope.heals_within(HOUR, now), limits.max_heal_nodes_per_hour),
        "maxHealNodesPerDay": (scope.heals_within(DAY, now), limits.max_heal_nodes_per_day),
    }
    return {
        key: Gauge(used=len(used), limit=limit)
        for key, (used, limit) in gauges.items()
        if limit is not None
    }


def past_incident(one: Finished) -> Past | None:
    """Only an incident that held its node is listed among the node's past ones."""
    if not (one.outcome and (record := one.record)):
        return None
    outcome = text(one.outcome)
    return Past(record.incident, record.opened_at, record.faults, outcome, record.node, one.uid)


def node_view(state: State, node: str, now: float) -> NodeView:
    view = NodeView(cluster=state.cluster, node=node)
    view.maintenance = next((one for one in maintenance_views(state) if one.node == node), None)
    incident = state.incidents.get(node)
    if incident and (row := row_of(state, incident)):
        shown = _incident(state, row, incident, BudgetUsage(state), now)
        found = unassessed(incident) if incident.has_raised else assess(state, incident, now)
        view.incident, view.timeline = shown, timeline(incident.notes)
        view.evidence = [_evidence(evidence) for evidence in found.evidence + found.reported]
        if incident.progress:
            view.next_steps = list(incident.progress.next_steps)
        elif runbook := worst(found.runbooks(found.evidence).values()):
            view.next_steps = list(runbook.after_cordon if incident.hold else runbook.steps)
    return view


def _listed(state: State) -> Iterator[Unmatched]:
    """Node conditions that say something is wrong, but name no fault."""
    for node, facts in state.nodes.items():
        for alert in facts.node_faults:
            if not alert.fault:
                yield Unmatched(alert, f"{condition_of(alert.key)} on {node}", alert.summary)


def _pool(state: State, name: str, used: Scope, now: float) -> PoolView:
    pool = state.pools[name]
    unavailable = Gauge(used=len(used.unavailable), limit=used.limits.unavailable_limit(used.size))
    checks = stopped_checks(pool)
    return PoolView(
        cluster=state.cluster,
        name=name,
        nodes=used.size,
        budgets=heal_gauges(used, now) | {"maxUnavailable": unavailable},
        paused=text(gates.paused(state, name)) or None,
        breaker=text(pool.tripped.reason) if pool.tripped else None,
        dry_run=pool.spec.dry_run,
        stop=stop_of(state, "") or stop_of(state, name) or (ONLY_CHECKS if checks else None),
        stopped_checks=checks,
        stopped_with_all=bool(state.all_paused),
        blind=[
            BlindView(reason=why.code, title=title(why), message=text(why))
            for why in blindness(state, now)
        ],
    )


def incident_view(board: Board, row: Row, now: float) -> IncidentView | None:
    """None if the row is from before an update, and its hold has gone since."""
    if row.incident:
        return _incident(board.state, row, row.incident, board.usage, now)
    if not (found := board.state.found_holds.get(row.node)):
        return None
    reason = Reason("HoldNotAdopted", node=row.node)
    return IncidentView(
        cluster=row.cluster,
        node=row.node,
        id=found.hold.incident,
        pool=row.pool or None,
        faults=[*row.faults],
        phase=row.phase,
        waiting_for=text(reason),
        reason=reason.code,
        since=as_time(row.since),
        cordoned=True,
        actions=offers.named(reason),
    )


def _incident(
    state: State, row: Row, incident: Incident, usage: BudgetUsage, now: float
) -> IncidentView:
    facts = state.nodes.get(incident.node)
    reason = usage.explain(incident.node, incident.reason)
    if state.watch_trouble and incident.phase in (Phase.OBSERVING, Phase.QUEUED):
        reason = Reason("WatchBroken", detail=state.watch_trouble)
    said, actions = offers.offer(incident, reason, now)
    cordoned = bool(facts and facts.cordoned and not (incident.hold and incident.hold.tainted))
    view = IncidentView(
        cluster=state.cluster,
        node=incident.node,
        id=incident.id,
        pool=row.pool or None,
        faults=[*row.faults],
        phase=incident.phase,
        waiting_for=text(said) or None,
        reason=reason.code if reason else incident.phase.title().replace("-", ""),
        since=as_time(incident.opened_at),
        cordoned=cordoned,
        takes_jobs=bool(facts and facts.ready and not cordoned),
        actions=actions,
        fault_to_heal=offers.fault_to_heal(said),
        awaits_resume=offers.names_a_resume(said),
        turn=incident.turn,
        planned=incident.planned is not None,
    )
    if progress := incident.progress:
        view.ticket, view.ticket_error = progress.ticket or None, progress.ticket_error or None
        view.ticket_url = progress.filing.url or None
        view.ticket_open = bool(progress.ticket) and not progress.ticket_is_closed
        view.retry_steps = tuple(progress.stuck)
    if asked := incident.open_approval(now):
        view.approval = ApprovalView(id=asked.id, step=asked.step, expires=as_time(asked.expires))
    return view


def _evidence(evidence: Evidence) -> EvidenceView:
    return EvidenceView(
        fault=evidence.fault,
        since=as_time(evidence.since),
        gpu=evidence.gpu or None,
        xid=evidence.xid or None,
        summary=evidence.summary or None,
        by=evidence.by or None,
        hardware=evidence.hardware or None,
    )
