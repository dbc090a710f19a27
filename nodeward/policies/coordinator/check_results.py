"""A failed check is a fault of its node, unless it fails on so many that the check is suspect."""

from math import inf

from nodeward.faults.catalog import CHECK_FAILED
from nodeward.model.checks import FAILED, VERIFY_TEST, CheckResult, Tally
from nodeward.model.fields import DAY, MINUTE
from nodeward.model.incidents import Evidence, Phase
from nodeward.model.reasons import Reason
from nodeward.policies.coordinator.alerts import add_evidence
from nodeward.policies.coordinator.incident import Incident
from nodeward.policies.coordinator.state import State
from nodeward.policies.spec.checks import by_name
from nodeward.policies.spec.policy import Spec

# As with the breaker, three failures may be a coincidence.
_TOO_MANY, _OF_THE_LAST = 4, 6
_WAIT_FOR_OTHERS = 5 * MINUTE


def heard(state: State, incident: Incident, results: list[CheckResult], now: float) -> None:
    for result in sorted(results, key=lambda result: result.at):
        if result.at <= incident.checks_heard:
            continue
        incident.checks_heard = result.at
        if result.has_failed:
            state.failed_checks[incident.node] = result
        if pool := state.pools.get(incident.pool):
            _count(state, incident, pool.checks.setdefault(result.check, Tally()), result, now)


def judge(state: State, now: float) -> float:
    """Returns the time of the next look."""
    for name, pool in state.pools.items():
        known = by_name(pool.spec.checks, pool.spec.verify.test) if pool.checks else {}
        for gone in pool.checks.keys() - known.keys():
            del pool.checks[gone]
            _tell_all(state, name)
    look_at = inf
    for node, result in sorted(state.failed_checks.items()):
        incident = state.incidents.get(node)
        if incident and incident.checks_heard == result.at:
            tallies = state.pools[incident.pool].checks if incident.pool in state.pools else {}
            tally = tallies.get(result.check, Tally())
            latest = result.at + _WAIT_FOR_OTHERS
            if not tally.stopped and now < latest and _others_may_tell(state, incident, tally):
                look_at = min(look_at, latest)
                continue
            if not tally.stopped:
                _raise_fault(state, incident, result, now)
            incident.unsent = True
            state.mark_dirty(node)
        del state.failed_checks[node]
    return look_at


def resume(state: State, name: str) -> None:
    """The nodes that were held run the check again."""
    for tally in state.pools[name].checks.values():
        if tally.stopped:
            tally.stopped, tally.recent = None, []
            _tell_all(state, name)


def failure_counts(spec: Spec, incident: Incident) -> bool:
    return spec.condition(CHECK_FAILED).acts or incident.asked_by_hand


def _count(state: State, incident: Incident, tally: Tally, result: CheckResult, now: float) -> None:
    node, about = incident.node, {"check": result.check, "pool": incident.pool}
    if result.verdict == "not-run":
        tally.trouble = Reason("CheckCannotRun", None, node=node, detail=result.detail, **about)
        return
    # A node that fails again after its repair says nothing against the check.
    is_known = FAILED + result.check in incident.evidence
    others = [one for one in tally.recent if one[0] != node and one[1] > now - DAY]
    mine = [] if is_known and result.has_failed else [(node, now, result.has_failed)]
    tally.trouble, tally.recent = None, [*others, *mine][-_OF_THE_LAST:]
    failed = [name for name, _, has_failed in tally.recent if has_failed]
    if len(failed) >= _TOO_MANY and not tally.stopped:
        tally.stopped = Reason("CheckStopped", None, nodes=failed, detail=result.detail, **about)
        _tell_all(state, incident.pool)


def _others_may_tell(state: State, incident: Incident, tally: Tally) -> bool:
    """Whether it still runs elsewhere in the pool, and has not passed anywhere since."""
    nodes, check = [node for node, _, _ in tally.recent], state.failed_checks[incident.node].check
    if incident.node not in nodes:
        return False
    if not all(has_failed for _, _, has_failed in tally.recent[nodes.index(incident.node) :]):
        return False
    return any(
        other.pool == incident.pool and other.node not in nodes and _runs(other, check)
        for other in state.incidents.values()
    )


def _runs(incident: Incident, check: str) -> bool:
    is_listed = (work := incident.planned) and check in work.checks
    is_under_way = incident.hold and incident.phase in (Phase.QUEUED, Phase.VERIFYING)
    return bool(is_listed and is_under_way)


def _raise_fault(state: State, incident: Incident, result: CheckResult, now: float) -> None:
    # `verify.test` gets here only from `nodeward test`, and its policy may not list the fault.
    incident.asked_by_hand |= result.check == VERIFY_TEST
    evidence = Evidence(
        FAILED + result.check,
        CHECK_FAILED,
        now,
        now,
        now,
        summary=f"the check {result.check}: {result.detail}",
        by="nodeward" if incident.asked_by_hand else "",
        latched=True,
        resolved=True,
    )
    add_evidence(state, incident.node, evidence, now)


def _tell_all(state: State, pool: str) -> None:
    for incident in state.incidents.values():
        if incident.pool == pool and incident.launched:
            incident.unsent = True
            state.mark_dirty(incident.node)
