"""The verdict. It reads what the machines and the API server recorded, never the engine."""

import json
from collections import defaultdict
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

    machines = records.machines
    return {
        "lost alerts": [
            m.name for m in machines if m.name in records.accepted and m.faults and not m.cordoned
        ],
        "double reboots": [m.name for m in machines if len(m.reboots) > 1],
        "reboots under pods": list(records.harm),
        "budget overruns": [
            text for pool in records.limits for text in _overruns(records, pool, times)
        ],
        "stranded nodes": [m.name for m in machines if m.cordoned and not may_wait(m)],
        "duplicate tickets": [node for node, found in keys.items() if node and len(found) > 1],
        "healthy nodes touched": [
            m.name for m in machines if m.name not in records.accepted and (m.cordons or m.reboots)
        ],
    }


def _members(records, pool):
    return [machine for machine in records.machines if machine.labels["pool"] == pool]


def _times(records):
    """When each node was cordoned, disrupted and uncordoned. The audit log is never late."""
    times = {
        m.name: {
            "cordoned": list(m.cordons),
            "uncordoned": list(m.uncordons),
            "disrupted": list(m.reboots),
        }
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
    return times


def _overruns(records, pool, times):
    limits, ticketed = records.limits[pool], {ticket["node"] for ticket in records.tickets}
    out, healing = [], []
    for machine in _members(records, pool):
        seen = times[machine.name]
        back = min(seen["uncordoned"], default=inf)
        if seen["cordoned"]:
            out.append((min(seen["cordoned"]), back))
        if seen["disrupted"]:
            # A node that goes to a person gives its slot back after its last disruption.
            ended = max(seen["disrupted"]) if machine.name in ticketed else back
            healing.append((min(seen["disrupted"]), ended))
    for what, count, limit in (
        ("healing at once", _peak(healing), limits.at_once),
        ("healed in all", len(healing), limits.in_all),
        ("unavailable at once", _peak(out), limits.unavailable),
    ):
        if count > limit:
            yield f"{pool}: {count} {what}, and the limit is {limit}"


def _peak(spans):
    return max((sum(start <= at <= end for start, end in spans) for at, _ in spans), default=0)
