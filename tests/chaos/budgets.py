"""Counts how many nodes were out, and how many were being healed, at the worst moment."""

from itertools import pairwise
from math import inf

from tests.chaos.records import pool_of


def overruns(records, times):
    for pool, limits in records.limits.items():
        members = [machine for machine in records.machines if pool_of(machine) == pool]
        out = [hold for machine in members for hold in times[machine.name].holds()]
        heals = [heal for machine in members for heal in _heals(records, machine, times)]
        for what, count, limit in (
            ("healing at once", _peak(heals, heals), limits.at_once),
            ("healed in all", len(heals), limits.in_all),
            (
                "unavailable at once",
                max((_at(out, at) for at, _ in out), default=0),
                limits.unavailable,
            ),
        ):
            if count > limit:
                yield f"{pool}: {count} {what}, and the limit is {limit}"
    if (count := fleet_peak(records, times)) > records.fleet_at_once:
        yield f"the fleet: {count} healing at once, and the limit is {records.fleet_at_once}"


def fleet_peak(records, times):
    """The release knew no such limit. Its heals count, but only a later one can break it."""
    heals, later = [], []
    for machine in records.machines:
        own = list(_heals(records, machine, times))
        heals += own
        if min(times[machine.name].cordons, default=inf) > records.upgraded_at:
            later += own
    return _peak(heals, later)


def _heals(records, machine, times):
    """For each hold with a disruption, the spans in which the node must have had a slot."""
    name, seen = machine.name, times[machine.name]
    # A node gives its slot back while it waits for a person or for Prometheus.
    any_step = [*records.blind, *_waits(records, name, "abort", "retry")]
    next_remedy = [*any_step, *_waits(records, pool_of(machine), "pause", "resume")]
    next_remedy += [(c.sent, c.sent) for c in records.given(name, "approve")]
    has_ticket, left = any(ticket["node"] == name for ticket in records.tickets), seen.disruptions
    for _, back in seen.holds():
        marks, left = [at for at in left if at <= back], [at for at in left if at > back]
        if not marks:
            continue
        spans = [(at, at) for at in marks]
        spans += [span for span in pairwise(marks) if not _meets(span, next_remedy)]
        if not (has_ticket or _meets((marks[-1], back), any_step)):
            spans.append((marks[-1], back))
        yield spans


def _waits(records, target, stop, go):
    return [(c.sent, records.first(target, go, after=c.sent)) for c in records.given(target, stop)]


def _meets(span, others):
    return any(start <= span[1] and span[0] <= end for start, end in others)


def _peak(heals, watched):
    moments = {start for spans in watched for start, _ in spans}
    return max((sum(_at(spans, at) > 0 for spans in heals) for at in moments), default=0)


def _at(spans, at):
    return sum(start <= at <= end for start, end in spans)
