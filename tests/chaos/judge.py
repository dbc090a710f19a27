"""The verdict. It goes by what the world recorded, and takes the engine's word for nothing."""

import json
from collections import Counter, defaultdict
from math import inf

from tests.chaos.budgets import overruns
from tests.chaos.records import pool_of, timelines

# A stop cannot catch a step that has passed its last checks. That step has this long to act.
GRACE = 6.0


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
    times, keys, machines = timelines(records), _ticket_keys(records), records.machines

    def turns(name):
        return (
            (name in records.alerted) + (name in records.rolled) + len(records.given(name, "heal"))
        )

    def most_threads(name):
        # A fault that still fires after a release is reported in a thread of its own.
        return max(1, turns(name)) + len(records.given(name, "release"))

    def nodes(offends):
        return [m.name for m in machines if offends(records, m, times[m.name])]

    threads = Counter(_node_of(thread) for thread in records.threads)
    return unfinished(records) | {
        "double reboots": [m.name for m in machines if len(m.reboots) > max(1, turns(m.name))],
        "reboots under pods": list(records.harm),
        "budget overruns": list(overruns(records, times)),
        "healthy nodes touched": [
            m.name
            for m in machines
            if not turns(m.name) and (m.reboots or (m.cordons and m.name not in records.to_check))
        ],
        "double actions": [
            n for n, runs in Counter(n for n, _ in records.actions).items() if runs > 1
        ],
        "acts in a pause": nodes(_acts_in_a_pause),
        "acts after an abort": nodes(_acts_after_an_abort),
        "unapproved reboots": nodes(_is_rebooted_unapproved),
        "blind reboots": nodes(_is_rebooted_blind),
        "early releases": nodes(_is_released_early),
        "duplicate tickets": [n for n, found in keys.items() if len(found) > max(1, turns(n))],
        "duplicate threads": [m.name for m in machines if threads[m.name] > most_threads(m.name)],
        "wrong statuses": [
            *{f"HTTP {poll.code}" for poll in records.polls if poll.code not in (200, 503)},
            *nodes(_is_missing_from_a_status),
        ],
    }


def unfinished(records):
    """The offences that more time could mend."""
    times, keys, machines = timelines(records), _ticket_keys(records), records.machines
    healed = Counter(pool_of(m) for m in machines if times[m.name].disruptions)
    closed = {ticket["key"] for ticket in records.tickets if ticket["event"] == "closed"}
    back = {m.name: m.uncordons[-1] for m in machines if m.uncordons and not m.cordoned}

    def may_wait(machine):
        is_spent = healed[pool_of(machine)] >= records.limits[pool_of(machine)].in_all
        return is_spent and not times[machine.name].disruptions

    def is_lost(machine):
        is_out = machine.cordoned or records.given(machine.name, "release")
        return machine.name in records.accepted and machine.faults and not is_out

    asked = {c.target for c in records.commands if c.verb == "heal" and c.accepted}
    asking = (t for t in records.threads if t.buttons & {"approve", "repaired"})
    return {
        "lost alerts": [m.name for m in machines if is_lost(m)],
        "lost heals": sorted(asked - {m.name for m in machines if m.reboots} - {*keys}),
        "stranded nodes": [m.name for m in machines if m.cordoned and not may_wait(m)],
        # An action whose outcome a kill has hidden goes to a person instead.
        "planned work left": sorted(
            (records.rolled - {*dict(records.actions), *keys})
            | (records.to_check - {*records.checks})
        ),
        "tickets left open": [name for name in back if keys.get(name, set()) - closed],
        "buttons left": sorted({_node_of(thread) for thread in asking} & {*back}),
        # What the release finished stays in Temporal.
        "lost history": [
            name
            for name, at in back.items()
            if at > records.upgraded_at and name not in records.archived | records.to_check
        ],
    }


def _ticket_keys(records):
    keys = defaultdict(set)
    for ticket in records.tickets:
        if ticket["node"]:
            keys[ticket["node"]].add(ticket["key"])
    return keys


def _node_of(thread):
    return thread.title.partition(":")[0]


def _stops(records, target, stop, *go):
    """From each acknowledged stop until the first command that may have lifted it was sent."""
    acknowledged = (command for command in records.given(target, stop) if command.accepted)
    return [(c.ended, records.first(target, *go, after=c.sent)) for c in acknowledged]


def _acts_in_a_pause(records, machine, seen):
    name = machine.name
    for start, end in _stops(records, pool_of(machine), "pause", "resume"):
        # Nothing can have been under way for a node that had no cause yet.
        cause = min(records.alerted.get(name, inf), records.first(name, "heal"))
        grace = 0 if start < cause < inf and name not in records.rolled else GRACE
        acts = [at for at, _ in seen.holds()] + seen.disruptions
        if any(start + grace < at < end for at in acts):
            return True
    return False


def _acts_after_an_abort(records, machine, seen):
    stops = _stops(records, machine.name, "abort", "retry", "repaired", "release", "heal")
    acts = seen.disruptions + [back for _, back in seen.holds()]
    return any(start + GRACE < at < end for start, end in stops for at in acts)


def _is_rebooted_unapproved(records, machine, _):
    approved = records.first(machine.name, "approve")
    return machine.name in records.to_approve and any(at < approved for at in machine.reboots)


def _is_rebooted_blind(records, machine, _):
    """Only a person may start a reboot that cannot be verified."""
    allowed = records.first(machine.name, "heal")
    reboots = [at for at in machine.reboots if at < allowed]
    return any(start + GRACE < at < end for start, end in records.blind for at in reboots)


def _is_released_early(records, machine, seen):
    name = machine.name
    # A rollout may end its turn on a node whose fault has only just begun.
    if name not in records.alerted or name in records.rolled:
        return False
    repaired = records.repaired.get(name, inf)
    if name in records.to_repair:
        cured = max(repaired, records.first(name, "repaired"))
    else:
        cured = min([repaired, *machine.reboots])
    return any(back < min(cured, records.first(name, "release")) for _, back in seen.holds())


def _is_missing_from_a_status(records, machine, seen):
    lacking = [p for p in records.polls if p.nodes is not None and machine.name not in p.nodes]
    holds = list(seen.holds())
    return any(start < p.sent and p.ended < back for start, back in holds for p in lacking)
