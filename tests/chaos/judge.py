"""The verdict. It reads what the machines and the API server recorded, never the engine."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from math import inf

from nodeward.lab.machines import Machine


@dataclass(frozen=True)
class Limits:
    at_once: int
    in_all: int
    unavailable: int


@dataclass
class Records:
    machines: list[Machine]
    limits: dict[str, Limits]
    # The nodes whose alert got a 2xx.
    accepted: set[str]
    harm: list[str] = field(default_factory=list)
    tickets: list[dict] = field(default_factory=list)
    audit: list[dict] = field(default_factory=list)
    # The nodes of the rollout, the nodes whose check was asked for, and each run of either's.
    rolled: set[str] = field(default_factory=set)
    to_check: set[str] = field(default_factory=set)
    actions: list[str] = field(default_factory=list)
    checks: list[str] = field(default_factory=list)


def read_audit(file):
    lines = []
    for line in file.read_text().splitlines():
        try:
            lines.append(json.loads(line))
        except ValueError:
            # A kill can cut the last line short.
            continue
    return lines


def judge(records):
    """Each kind of offence, with the nodes or pools that show it."""
    times = _times(records)
    spent = {
        pool: sum(bool(times[m.name]["disrupted"]) for m in _members(records, pool))
        >= limits.in_all
        for pool, limits in records.limits.items()
    }
    keys = defaultdict(set)
    for ticket in records.tickets:
        keys[ticket["node"]].add(ticket["key"])

    def may_wait(machine):
        return spent[machine.labels["pool"]] and not times[machine.name]["disrupted"]

    def turns(name):
        return (name in records.accepted) + (name in records.rolled)

    machines = records.machines
    return {
        "lost alerts": [
            m.name for m in machines if m.name in records.accepted and m.faults and not m.cordoned
        ],
        "double reboots": [m.name for m in machines if len(m.reboots) > max(1, turns(m.name))],
        "reboots under pods": list(records.harm),
        "budget overruns": [
            text for pool in records.limits for text in _overruns(records, pool, times)
        ],
        "stranded nodes": [m.name for m in machines if m.cordoned and not may_wait(m)],
        "duplicate tickets": [
            node for node, found in keys.items() if node and len(found) > max(1, turns(node))
        ],
        "healthy nodes touched": [
            m.name
            for m in machines
            if not turns(m.name) and (m.reboots or (m.cordons and m.name not in records.to_check))
        ],
        "double actions": [name for name, runs in Counter(records.actions).items() if runs > 1],
        # An action whose outcome a kill has hidden goes to a person instead.
        "planned work left": sorted(
            (records.rolled - {*records.actions, *keys}) | (records.to_check - {*records.checks})
        ),
    }


def _members(records, pool):
    return [machine for machine in records.machines if machine.labels["pool"] == pool]


def _times(records):
    """When each node was cordoned, disrupted and uncordoned. The audit log is never late."""
    times = {
        m.name: {"cordoned": [], "uncordoned": [], "disrupted": list(m.reboots)}
        for m in records.machines
    }
    for line in records.audit:
        if line["responseStatus"]["code"] >= 300:
            continue
        at, target = datetime.fromisoformat(line["stageTimestamp"]).timestamp(), line["objectRef"]
        spec = line.get("requestObject", {}).get("spec", {})
        if target.get("subresource") == "eviction":
            times[target["name"].rpartition("-job")[0]]["disrupted"].append(at)
        elif target["resource"] == "nodes" and "unschedulable" in spec:
            times[target["name"]]["cordoned" if spec["unschedulable"] else "uncordoned"].append(at)
    for machine in records.machines:
        seen = times[machine.name]
        # An API server that is killed may have made a change that it never logged.
        seen["uncordoned"] += machine.uncordons
        if len(machine.cordons) > len(seen["cordoned"]):
            seen["cordoned"] = machine.cordons
    return times


def _overruns(records, pool, times):
    limits, ticketed = records.limits[pool], {ticket["node"] for ticket in records.tickets}
    out, healing = [], []
    for machine in _members(records, pool):
        seen = times[machine.name]
        for start, back in _spans(seen):
            out.append((start, back))
            if disrupted := [at for at in seen["disrupted"] if at <= back]:
                seen = seen | {"disrupted": [at for at in seen["disrupted"] if at > back]}
                # A node that goes to a person gives its slot back after its last disruption.
                healing.append(
                    (min(disrupted), max(disrupted) if machine.name in ticketed else back)
                )
    for what, count, limit in (
        ("healing at once", _peak(healing), limits.at_once),
        ("healed in all", len(healing), limits.in_all),
        ("unavailable at once", _peak(out), limits.unavailable),
    ):
        if count > limit:
            yield f"{pool}: {count} {what}, and the limit is {limit}"


def _spans(seen):
    """From each cordon of an open node to the next uncordon."""
    back = -inf
    for at in sorted(seen["cordoned"]):
        if at > back:
            back = min((later for later in seen["uncordoned"] if later > at), default=inf)
            yield at, back


def _peak(spans):
    return max((sum(start <= at <= end for start, end in spans) for at, _ in spans), default=0)
