"""The fleet's decisions: add up what the clusters use, and lease out what is left."""

from dataclasses import dataclass, field, replace
from math import inf

from nodeward.model.fields import DAY, MINUTE
from nodeward.model.reasons import Reason
from nodeward.policies.coordinator.usage import Scope
from nodeward.policies.fleet.messages import LEASE_LASTS, Grants, Lease, Report, Usage
from nodeward.policies.machine import Pending
from nodeward.policies.records import Schema

# Every cluster reports within this time, so a new state waits no longer for one.
_HEAR_ALL_WITHIN = MINUTE
_SILENT_AFTER = 2 * MINUTE
# A cluster that waits asks every few seconds. One that does not has lost its place in the queue.
_KEEPS_PLACE_FOR = 10.0


@dataclass(frozen=True, slots=True)
class Share:
    """One cluster's last report, and the answer to it."""

    number: int
    heard_at: float
    usage: Usage
    grants: Grants = field(default_factory=Grants)
    # Since when it has waited for a slot without getting one.
    waits_since: float = 0.0
    # Those in the config that it ran under.
    clusters: list[str] = field(default_factory=list)


@dataclass
class FleetState:
    began_at: float = 0.0
    shares: dict[str, Share] = field(default_factory=dict)
    pending: Pending = field(default_factory=Pending)


SCHEMA = Schema[FleetState](FleetState)


def hear(state: FleetState, report: Report, now: float) -> Grants:
    """A cluster that is silent keeps its slots and leases, since its nodes may still be out."""
    state.began_at = state.began_at or now
    last = state.shares.get(report.cluster)
    if last and report.number <= last.number:
        return last.grants if report.number == last.number else Grants()
    if report.joins and last and last.heard_at >= state.began_at:
        # The limits were off for a while, and nobody has reported what began meanwhile.
        state.began_at = now
    state.shares = {
        name: _without_slots(share) if _is_removed(name, share, report, now) else share
        for name, share in state.shares.items()
        if name in report.rules.clusters or now < share.heard_at + DAY
    }
    since = (last and last.waits_since) or now
    heard = Share(report.number, now, report.usage, clusters=report.rules.clusters)
    state.shares[report.cluster] = heard
    leases, refusal = _lease(state, report, since, now)
    # Counted against only some of the fleet's nodes, a few faults would look like a storm.
    storm = None if _not_counted(state, report, now) else _storm(state, report, now)
    grants = Grants(leases, _naming_the_silent(state, refusal, now), storm)
    waits = refusal and refusal.code in ("NoFreeSlot", "FleetTurn")
    waits_since = (now if leases else since) if waits else 0.0
    state.shares[report.cluster] = replace(heard, grants=grants, waits_since=waits_since)
    return grants


def _is_removed(name: str, share: Share, report: Report, now: float) -> bool:
    """It was in the reporter's config. A cluster of another installation may only be down."""
    listed = report.rules.clusters
    was_listed = name not in listed and not {*share.clusters}.isdisjoint(listed)
    return was_listed and now > share.heard_at + _SILENT_AFTER


def _without_slots(share: Share) -> Share:
    """Its heals still count, since it may be in the config under another name."""
    heals = share.usage.heals + [_used_by(share) for one in share.grants.leases if one.charged]
    return replace(share, usage=Usage(heals=heals), grants=Grants())


def _used_by(share: Share) -> float:
    """The latest time at which its leases can become permits, with room for clocks that differ."""
    return share.heard_at + 2 * LEASE_LASTS


def _not_counted(state: FleetState, report: Report, now: float) -> Reason | None:
    heard = {name for name, share in state.shares.items() if share.heard_at >= state.began_at}
    unheard = [name for name in report.rules.clusters if name not in heard]
    if unheard and now < (until := state.began_at + _HEAR_ALL_WITHIN):
        return Reason("FleetNotCounted", clusters=unheard, until=until)
    return None


def _naming_the_silent(state: FleetState, refusal: Reason | None, now: float) -> Reason | None:
    if not (refusal and refusal.code in ("NoFreeSlot", "SlotKeptForFaults")):
        return refusal
    for name, share in sorted(state.shares.items()):
        if (share.usage.healing or share.grants.leases) and now > share.heard_at + _SILENT_AFTER:
            return Reason("SlotsOfSilentCluster", refusal, cluster=name, at=share.heard_at)
    return refusal


def _lease(
    state: FleetState, report: Report, since: float, now: float
) -> tuple[list[Lease], Reason | None]:
    if reason := _not_counted(state, report, now):
        return [], reason
    fleet = Scope("fleet", 0, report.rules.limits)
    for name, share in sorted(state.shares.items()):
        fleet.healing += (f"{name}/{node}" for node in share.usage.healing)
        fleet.heals += share.usage.heals
        for lease in share.grants.leases:
            _take(fleet, name, lease, min(now, _used_by(share)))
    fleet.heals.sort()
    # Or a cluster that frees a slot would always take it again.
    ahead = [
        name
        for name, share in sorted(state.shares.items())
        if 0 < share.waits_since < since and now < share.heard_at + _KEEPS_PLACE_FOR
    ]
    leases, refusal = [], None
    for lease in report.wanted:
        if reason := _refusal(fleet, lease, ahead, now):
            refusal = refusal or reason
        else:
            _take(fleet, report.cluster, lease, now)
            leases.append(lease)
    return leases, refusal


def _refusal(fleet: Scope, lease: Lease, ahead: list[str], now: float) -> Reason | None:
    spent = fleet.spent(now)[0] if lease.charged else None
    if reason := spent or (fleet.keeps_slot(0) if lease.planned else fleet.no_slot()):
        return reason
    free = (fleet.limits.max_heal_concurrency or inf) - len(fleet.healing)
    return Reason("FleetTurn", clusters=ahead) if free <= len(ahead) else None


def _take(fleet: Scope, cluster: str, lease: Lease, at: float) -> None:
    fleet.healing.append(f"{cluster}/{lease.node}")
    fleet.heals += [at] * lease.charged


def _storm(state: FleetState, report: Report, now: float) -> Reason | None:
    if not (breaker := report.rules.breaker):
        return None
    size = sum(share.usage.nodes for share in state.shares.values())
    faulted = sum(
        share.usage.faulted
        for share in state.shares.values()
        if now < share.heard_at + breaker.within
    )
    if faulted <= breaker.limit(size):
        return None
    return Reason(
        "TooManyFaultsInFleet",
        faulted=faulted,
        size=size,
        within=breaker.within,
        at=now,
        most=breaker.max_faulted,
    )
