"""A cloud's notice of maintenance becomes planned work with a deadline."""

from collections.abc import Iterator
from dataclasses import replace
from math import inf

from nodeward.model.notices import Notice
from nodeward.model.planned import DRAIN_ONLY, Kind, Outcome, Work
from nodeward.model.reasons import Reason
from nodeward.model.runbooks import RETURN_TO_SERVICE, Runbook, Step
from nodeward.policies.coordinator import planned
from nodeward.policies.coordinator.state import State
from nodeward.policies.spec.policy import Spec


def follow(state: State, now: float) -> float:
    """Begin what is due, and end what the cloud has ended. Returns the time of the next check."""
    look_at = inf
    state.notices = {n: done for n, done in state.notices.items() if _notice_id(state, n) == done}
    for incident in planned.under_way(state):
        work, has_begun = incident.work, incident.work_outcome is not Outcome.NOT_BEGUN
        is_over = (
            work and work.kind is Kind.NOTICE and work.name != _notice_id(state, incident.node)
        )
        if is_over and not has_begun:
            planned.withdraw(state, incident, Reason("NoticeOver"), now)
    for node, work, begins in _open(state):
        if begins > now:
            look_at = min(look_at, begins)
        elif not planned.not_free(state, node, state.nodes[node], work):
            planned.begin(state, node, replace(work, id=planned.new_id(state, now)), now)
        else:
            _make_way(state, node, now)
            look_at = min(look_at, planned.look_again(now))
    return look_at


def held_up(state: State, now: float) -> list[str]:
    """The nodes in service whose notice is due, and that nodeward may not drain."""
    due = (node for node, _, begins in _open(state) if begins <= now)
    return [n for n in due if not ((i := state.incidents.get(n)) and (i.hold or i.planned))]


def _open(state: State) -> Iterator[tuple[str, Work, float]]:
    """Each notice that has not been dealt with: its node, its work, and when that may begin."""
    for node in sorted(node for node, facts in state.nodes.items() if facts.notice):
        notice, pool = state.nodes[node].notice, state.pool_of(node)
        if (
            notice
            and pool
            and pool.spec.planned_work.provider_notices
            and node not in state.notices
        ):
            begins = (notice.deadline or 0.0) - pool.spec.planned_work.notice_lead
            yield node, _work(state, pool.spec, notice), begins


def _make_way(state: State, node: str, now: float) -> None:
    """A rollout or a check can wait, and the cloud does not."""
    incident = state.incidents.get(node)
    work = incident.planned if incident else None
    if incident and work and work.kind in (Kind.ROLLOUT, Kind.CHECK) and not incident.work_outcome:
        planned.withdraw(state, incident, Reason("NoticeGoesFirst"), now)


def _notice_id(state: State, node: str) -> str:
    facts = state.nodes.get(node)
    return facts.notice.id if facts and facts.notice else ""


def _work(state: State, spec: Spec, notice: Notice) -> Work:
    """With no driver that clears the event, the node stays empty until the cloud is done."""
    remedy, runbook = notice.remedy, DRAIN_ONLY
    # A machine is given up only where the policy does that for faults too.
    if remedy in state.setup.remedies and (remedy is not Step.REPLACE or remedy in spec.steps):
        after = () if remedy is Step.REPLACE else RETURN_TO_SERVICE
        steps = [Step.CORDON, Step.DRAIN, remedy, *after]
        runbook = Runbook.model_validate({"name": "provider-maintenance", "steps": steps})
    return Work(
        Kind.NOTICE,
        "",
        notice.provider,
        runbook,
        notice.id,
        notice.kind,
        stays_out=runbook is DRAIN_ONLY,
        deadline=notice.deadline or 0.0,
        # AWS's agent cordons the node itself.
        takes_over=notice.provider == "aws" or spec.cordoned_by_others == "heal",
    )
