"""The coordinator tells the fleet's workflow what it uses, and asks it for leases."""

import hashlib
from dataclasses import replace

from nodeward.model.reasons import Reason
from nodeward.policies.coordinator.rounds import Rounds
from nodeward.policies.coordinator.state import State
from nodeward.policies.fleet.messages import LEASE_LASTS, FleetLink, Grants, Report, Usage
from nodeward.policies.machine import Activity, ActivityEnded, Commands

TASK = "fleet"
# A regular activity, so that a report is on record before the fleet relies on it.
REPORT = Activity("reportToFleet", Report, Grants, 10, 0, attempts=1)

_MOST_WANTED = 100
_WHILE_WAITING, _WHILE_BUSY, _WHILE_IDLE = 2.0, 5.0, 30.0


def drop_old_leases(state: State, now: float) -> None:
    """Call it before a round. The fleet counts a silent cluster's leases as used long ago."""
    link = state.fleet
    if link.grants.leases and now > link.report_at + LEASE_LASTS:
        link.grants = replace(link.grants, leases=[])


def report(state: State, rounds: Rounds, out: Commands) -> None:
    """Call it after a round. The report gives back the leases that the round has not used."""
    if not (rules := state.setup.fleet):
        state.fleet = FleetLink()
        return
    link = state.fleet
    link.grants = replace(link.grants, leases=[])
    if not out.is_free(TASK, "Report to the fleet"):
        return
    usage = Usage(
        sum(state.sizes.get(name, 0) for name, p in state.pools.items() if not p.spec.dry_run),
        rounds.faulted_for_fleet(out.now),
        sorted(node for node, incident in state.incidents.items() if incident.permit),
        sorted(spend.at for spend in state.spend.values()),
    )
    wanted = [] if state.watch_trouble else rounds.wanted_leases(_MOST_WANTED)
    digest = hashlib.sha256(repr((rules, usage, wanted)).encode()).hexdigest()[:16]
    if digest == link.reported and out.now < link.report_at:
        out.wake(link.report_at, "Report to the fleet")
        return
    is_busy = usage.healing or usage.faulted
    wait = _WHILE_WAITING if wanted else _WHILE_BUSY if is_busy else _WHILE_IDLE
    link.reported, link.report_at = digest, out.now + wait
    number = state.next_number(out.now)
    asked = Report(state.cluster, number, rules, usage, wanted, joins=not link.answered)
    out.start(TASK, REPORT, asked, "Report to the fleet")


def answered(state: State, out: Commands, ended: ActivityEnded) -> None:
    link = state.fleet
    refusal = (
        Reason("FleetUnreachable", detail=ended.error) if ended.error else ended.result.refusal
    )
    if refusal and refusal.code == "FleetUnreachable":
        link.grants, link.reported = Grants([], refusal, link.grants.storm), ""
        out.delay(TASK, _WHILE_WAITING)
        return
    link.grants, link.answered = ended.result, True
    if link.grants.storm and not ended.input.usage.faulted:
        # The others may be resumed at any moment, and old news must not stop the next fault here.
        link.report_at = min(link.report_at, out.now + _WHILE_WAITING)
    for lease in link.grants.leases:
        state.mark_dirty(lease.node)
        link.reported = ""
