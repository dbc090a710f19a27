"""Starting, pausing, resuming and ending rollouts. `turns` says which node is next."""

from collections import defaultdict
from collections.abc import Mapping
from typing import get_args

from nodeward.model.audit import Action
from nodeward.model.fields import DAY, share_of
from nodeward.model.planned import REBOOT, Kind, Outcome
from nodeward.model.reasons import Reason
from nodeward.model.rollouts import (
    MOST_NODES,
    MOST_OPEN,
    Order,
    Phase,
    Result,
    Rollout,
    RolloutRequest,
    Settings,
)
from nodeward.model.runbooks import Runbook, Step
from nodeward.policies.coordinator import planned
from nodeward.policies.coordinator.facts import NodeFacts
from nodeward.policies.coordinator.incident import Incident
from nodeward.policies.coordinator.state import State
from nodeward.policies.messages import Answer
from nodeward.policies.spec.policy import Spec

USUAL_SHARE = "10%"
_KEEP_FOR, _MOST_KEPT = 7 * DAY, 20


def request(state: State, asked: RolloutRequest, now: float) -> Answer:
    rollout = state.rollouts.get(asked.name)
    if asked.verb == "start":
        refusal = why_not_started(state, asked.name, len(asked.order.nodes))
        if not refusal:
            start(state, asked, now)
        return Answer(
            asked.name, not refusal, refusal or Reason("RolloutAccepted", name=asked.name)
        )
    if not rollout or asked.id not in ("", rollout.id):
        return Answer(asked.name, False, Reason("NoSuchRollout", name=asked.name))
    phase, why = {
        "pause": (Phase.PAUSED, Reason("RolloutPausedBy", by=asked.by, name=asked.name)),
        "resume": (Phase.RUNNING, Reason("RolloutResumedBy", by=asked.by, name=asked.name)),
        "cancel": (Phase.CANCELLED, Reason("RolloutCancelledBy", by=asked.by, name=asked.name)),
    }[asked.verb]
    if not rollout.is_open or rollout.phase is phase:
        return Answer(asked.name, False, Reason("RolloutUnchanged", phase=rollout.phase))
    change(state, rollout, phase, why.with_why(asked.reason), now, asked.by)
    if phase is Phase.RUNNING:
        return Answer(asked.name, True, why)
    finishing = [i.node for i in active(state, rollout) if i.planned]
    return Answer(asked.name, True, Reason("RolloutStopAccepted", why, finishing=finishing))


def why_not_started(state: State, name: str, size: int) -> Reason | None:
    if (known := state.rollouts.get(name)) and (known.is_open or active(state, known)):
        return Reason("RolloutExists", name=name, phase=known.phase)
    if sum(rollout.is_open for rollout in state.rollouts.values()) >= MOST_OPEN:
        return Reason("TooManyRollouts", most=MOST_OPEN)
    return None if 0 < size <= MOST_NODES else Reason("RolloutSize", size=size, most=MOST_NODES)


def start(state: State, asked: RolloutRequest, now: float) -> Rollout:
    _forget(state, asked.name)
    rollout = Rollout(planned.new_id(state, now), asked.name, asked.by, now, asked.settings)
    state.rollouts[asked.name], state.rollout_orders[asked.name] = rollout, asked.order
    size, detail = len(asked.order.nodes), asked.settings.reason
    started = Reason("RolloutStarted", by=asked.by, name=asked.name, size=size, detail=detail)
    state.audit(now, Action.ROLLOUT_CHANGED, started, asked.by)
    return rollout


def change(
    state: State, rollout: Rollout, phase: Phase, why: Reason, now: float, by: str = ""
) -> None:
    """A stop gives back every node whose action or reboot has not begun."""
    rollout.phase, rollout.reason = phase, why
    rollout.ended_at = 0.0 if rollout.is_open else now
    state.audit(now, Action.ROLLOUT_CHANGED, why, by)
    if phase is Phase.RUNNING:
        rollout.failures = []
        return
    for incident in active(state, rollout):
        if incident.work_outcome is Outcome.NOT_BEGUN:
            planned.withdraw(state, incident, why, now)
    if not rollout.is_open:
        state.set_outcome(rollout.id, why)


def active(state: State, rollout: Rollout) -> list[Incident]:
    """The nodes that have their turn, with those that are being given back."""
    return [
        incident
        for _, incident in sorted((n, i) for n, i in state.incidents.items() if i.work)
        if (work := incident.work)
        and work.kind is Kind.ROLLOUT
        and work.id.startswith(f"{rollout.id}/")
        and f"{rollout.name}/{incident.node}" not in state.rollout_results
        and (incident.planned or (incident.hold and not (incident.faults or incident.aborted_by)))
    ]


def results_of(state: State, rollout: Rollout) -> dict[str, list[str]]:
    """Its nodes by what has become of them, in the order of their turns."""
    lists: dict[str, list[str]] = {key: [] for key in ("pending", "active", *get_args(Result))}
    under_way = {incident.node for incident in active(state, rollout)}
    for node in state.rollout_orders[rollout.name].nodes:
        otherwise = "active" if node in under_way else "pending"
        lists[state.rollout_results.get(f"{rollout.name}/{node}", otherwise)].append(node)
    return lists


def runbook_of(spec: Spec, name: str) -> Runbook | None:
    """None if it opens a ticket, or replaces: no limit would notice that no new node comes."""
    runbook = spec.named_runbook(name) if name else REBOOT
    return None if not runbook or runbook.fatal or Step.TICKET in runbook.steps else runbook


def start_for_requests(state: State, nodes: Mapping[str, NodeFacts], now: float) -> None:
    """Nodes that ask for a reboot get one. A request that stays afterwards is not a new one."""
    asking = {node: facts for node, facts in state.nodes.items() if facts.asks_for_reboot}
    for node in state.reboot_requests.keys() - asking.keys():
        # With no policy that reads its labels, nothing is known of its request.
        pool = state.pools.get(nodes[node].pool) if node in nodes else None
        if node not in nodes or (pool and pool.spec.planned_work.reboot_when):
            del state.reboot_requests[node]
    by_pool: defaultdict[str, list[str]] = defaultdict(list)
    for node in sorted(asking.keys() - state.reboot_requests.keys()):
        if (pool := state.pool_of(node)) and not pool.spec.dry_run:
            by_pool[asking[node].pool].append(node)
    for pool_name, its in sorted(by_pool.items()):
        _reboot(state, pool_name, its[:MOST_NODES], now)


def _reboot(state: State, pool: str, nodes: list[str], now: float) -> None:
    name = f"reboot-{pool}"
    known = state.rollouts.get(name)
    if known and known.is_open and known.on_request:
        for node in nodes:
            state.rollout_results.pop(f"{name}/{node}", None)
        state.rollout_orders[name] = _with_nodes(state, state.rollout_orders[name], nodes)
        known.racks_over = 0
    elif why_not_started(state, name, len(nodes)):
        return
    else:
        most = share_of(USUAL_SHARE, state.sizes.get(pool, 1), round_up=True)
        settings = Settings(max_unavailable=most, reason="the nodes ask for a reboot")
        asked = RolloutRequest(
            "start", name, f"policy {pool}", settings, _with_nodes(state, Order(), nodes)
        )
        start(state, asked, now).on_request = True
    state.reboot_requests |= dict.fromkeys(nodes, name)


def _with_nodes(state: State, order: Order, nodes: list[str]) -> Order:
    """Each new node joins its rack, if that has a place."""
    racks: defaultdict[str, list[str]] = defaultdict(list)
    for node in dict.fromkeys([*order.nodes, *nodes]):
        racks[state.nodes[node].rack if node in state.nodes else ""].append(node)
    return Order([*racks.values()])


def forget_old(state: State, now: float) -> None:
    over = sorted((r.ended_at, r.name) for r in state.rollouts.values() if not r.is_open)
    for at, (ended_at, name) in enumerate(over):
        if ended_at + _KEEP_FOR < now or at < len(over) - _MOST_KEPT:
            _forget(state, name)


def _forget(state: State, name: str) -> None:
    state.rollouts.pop(name, None)
    for node in state.rollout_orders.pop(name, Order()).nodes:
        state.rollout_results.pop(f"{name}/{node}", None)
