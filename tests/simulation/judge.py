"""Reads a world's log, and says which promises were broken. It imports nothing of the engine."""

from collections import Counter
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from tests.simulation import log
from tests.simulation.log import DEAD, LOST, XID, Line

# A check and its act are never further apart than this, nor a change and the worker's news of it.
RACE = 10.0
# In this time a running engine has decided on an event. Worlds let events gather for up to 20 s.
SETTLE = 45.0
# A fault that ended this long ago has passed, however late its alert is.
PASSED = 180.0
HOUR, DAY = 3600, 86400
_PLANNED = {"Rollout", "TakenOut"}
_IS_BRIEF = ("releasing", "closed")


class Offence(NamedTuple):
    # A promise's number, "stops" for a pause, an abort or a dry run, or "end".
    promise: int | str
    what: str
    line: Line


@dataclass(slots=True)
class _Fault:
    kind: str
    began: Line
    ended: float = inf
    was_reported: bool = False
    # An Xid from a machine that is booting may be the new kernel's.
    may_outlast_boot: bool = False
    # When its resolve was accepted, unless it has fired again since.
    resolved: float = inf
    # The alert that fires for it, when that was first accepted, and the line of its last repeat.
    alert: str = ""
    accepted: float = inf
    repeated: Line | None = None


@dataclass(slots=True)
class _Hold:
    incident: str
    began: Line
    faults: list[str]
    is_disturbed: bool = False
    # The remedies that were sent since a person last asked for another try.
    sent: set[str] = field(default_factory=set)
    aborted: float = inf
    # A person has begun its heal anew, so no cooling time need follow.
    was_restarted: bool = False


@dataclass(slots=True)
class _Pod:
    arrived: float
    gang: str
    has_crashed: bool
    evicted: float = inf


@dataclass(slots=True)
class _Node:
    rack: str
    faults: dict[int, _Fault] = field(default_factory=dict)
    pods: dict[str, _Pod] = field(default_factory=dict)
    hold: _Hold | None = None
    is_ready: bool = True
    is_cordoned: bool = False
    has_other_cordon: bool = False
    is_mute: bool = False
    is_poisoned: bool = False
    # Somebody has ended its workflow, and no permit has reached another one since.
    has_no_workflow: bool = False
    # When it last went into or out of service, and when it last could not be read.
    changed: float = -inf
    unreadable: float = -inf
    # The first and the last reading since it was held or booted.
    read: tuple[float, float] = (inf, -inf)
    had_readings: bool = False
    last_hold_began: float = -inf
    last_incident: str = ""
    # The time of day at which its last heal ended.
    healed: float = -inf
    # When each command was last accepted, and the time of day of each (incident, step)'s approval.
    commands: dict[str, float] = field(default_factory=dict)
    approved: dict[tuple[str, str], float] = field(default_factory=dict)
    # When the engine last did or said anything about it.
    heard_of: float = -inf
    # The time of a permit that its remediation has not been told of yet.
    untold: float = inf


def judge(lines):
    """The offences, and a count of what has happened."""
    judges, offences, counts = {}, [], Counter()
    for line in lines:
        if line.what == "cluster":
            judges[line.cluster] = _Judge(judges.values(), offences, counts, *line.details)
        elif read := _READERS.get(line.what):
            its = judges[line.cluster]
            its.line = line
            read(its, its.nodes.get(line.node), *line.details)
    return offences, counts


class _Judge:
    """For one cluster. Each method `on_x` reads the lines of the kind x."""

    def __init__(self, fleet, offences, counts, racks, most_slots, most_per_hour):
        self._offences, self._counts, self.line = offences, counts, None
        # Every cluster's judge, and the fleet's limits: slots, heals in an hour, faulty nodes.
        self._fleet, self._fleet_limits = fleet, (inf, inf, inf)
        # When the breaker last began to count anew, or may have.
        self._counts_since = -inf
        self.nodes = {name: _Node(rack) for name, rack in racks.items()}
        self._most_slots, self._most_per_hour = most_slots or inf, most_per_hour or inf
        # Each policy with the time at which it was replaced.
        self._policies, self._rules = [], None
        # Since when each service is down, and when one last came or went.
        self._down, self._outage = {}, -inf
        self._paused = self._silent_since = inf
        self._slots, self._heals, self._permitted, self._charged = {}, [], set(), set()
        self._requests, self._in_rollouts, self._rollout_stopped = {}, set(), inf
        self._tickets, self._told_of_breaker = set(), -inf

    @property
    def _at(self):
        return self.line.elapsed

    def _require(self, is_kept, promise, what, node=""):
        if not is_kept:
            line = self.line._replace(node=node) if node else self.line
            self._offences.append(Offence(promise, what, line))

    def _rules_since(self, at):
        return [self._rules, *(rules for rules, until in self._policies if until >= at)]

    # What the world does.

    def on_policy(self, _, rules):
        self._policies += [(self._rules, self._at)] * bool(self._rules)
        self._rules, self._counts_since = rules, self._at

    def on_fleet(self, _, *limits):
        self._fleet_limits = limits

    def on_clock_jumped(self, *_):
        self._counts_since = self._at
        for node in self.nodes.values():
            node.healed = -inf

    def on_down(self, _, service, is_down):
        self._outage = self._at
        if is_down:
            self._down[service] = self._at
        else:
            del self._down[service]

    def on_fault(self, node, number, kind):
        self._counts["faults"] += 1
        if kind != DEAD:
            node.faults[number] = _Fault(kind, self.line, was_reported=kind == LOST)
            node.faults[number].may_outlast_boot = kind == XID and not node.is_ready

    def on_fault_ended(self, node, number):
        if fault := node.faults.get(number):
            fault.ended = self._at
        self._counts["ended while held" if node.hold else "ended in service"] += 1

    def on_alert(self, node, number, key):
        fault = node.faults[number]
        fault.alert, fault.accepted = key, inf

    def on_alert_ended(self, node, number):
        node.faults[number].alert = ""

    def on_alert_accepted(self, node, number, key):
        fault = node.faults[number]
        fault.was_reported, fault.resolved = True, inf
        if key == fault.alert:
            if fault.repeated and fault.repeated.now + DAY < self.line.now:
                # Its report may have been forgotten, so this one is as new.
                fault.accepted = inf
            fault.accepted, fault.repeated = min(fault.accepted, self._at), self.line

    def on_resolve_accepted(self, node, number, _):
        fault = node.faults[number]
        if not fault.alert and fault.kind != XID:
            fault.resolved = min(fault.resolved, self._at)

    def on_ready(self, node, is_ready):
        node.is_ready, node.changed, node.unreadable = is_ready, self._at, self._at
        if not is_ready:
            node.faults[-self._at] = _Fault(DEAD, self.line, was_reported=True)
        for fault in node.faults.values() if is_ready else ():
            if fault.kind == DEAD and fault.ended == inf:
                fault.ended = fault.resolved = self._at

    def on_booted(self, node):
        node.read = (inf, -inf)

    def on_mute(self, node, is_mute):
        node.is_mute, node.unreadable = is_mute, self._at

    def on_read(self, node, has_readings):
        # No reading decides whether planned work or a dead machine has ended well.
        if has_readings or (node.hold and {DEAD, *_PLANNED} >= {*node.hold.faults}):
            node.read, node.had_readings = (min(node.read[0], self._at), self._at), has_readings

    def on_replaced(self, node):
        node.hold, node.is_cordoned, node.has_other_cordon = None, False, False
        node.healed = -inf
        self.on_ready(node, True)
        self._slots.pop(self.line.node, None)

    def on_cordoned_by_hand(self, node, is_cordoned):
        # On a node that is held, nobody can tell whose cordon it is.
        node.has_other_cordon = is_cordoned and not node.hold
        node.is_cordoned, node.changed = is_cordoned, self._at
        if node.hold:
            node.hold.aborted = inf

    def on_pod(self, node, uid, age, gang, has_crashed):
        node.pods[uid] = _Pod(self._at - age, gang, has_crashed)

    def on_pod_ended(self, node, uid):
        del node.pods[uid]

    def on_poisoned(self, node):
        node.is_poisoned = True

    def on_workflow_ended(self, node):
        node.has_no_workflow = True
        self._slots.pop(self.line.node, None)

    # What people do.

    def on_paused(self, _, is_paused):
        self._paused = min(self._paused, self._at) if is_paused else inf
        self._counts_since = self._counts_since if is_paused else self._at + SETTLE

    def on_rollout(self, _, verb, nodes):
        self._in_rollouts |= {*nodes} if verb == "start" else set()
        self._rollout_stopped = self._at if verb in ("pause", "cancel") else inf

    def on_command(self, node, verb, request):
        node.commands[verb], hold = self._at, node.hold
        if verb == "approve":
            node.approved[self._requests[request]] = self.line.now
        if verb in ("abort", "heal"):
            # Either may take a slot back at once.
            self._slots.pop(self.line.node, None)
        if hold and verb != "maintenance":
            hold.aborted = min(hold.aborted, self._at) if verb == "abort" else inf
            hold.was_restarted |= verb == "heal"
            if verb in ("retry", "heal"):
                hold.sent.clear()

    # What the engine does.

    def on_held(self, node, incident, faults):
        is_new = not (node.hold and node.hold.incident == incident)
        if is_new:
            self._counts["cordons"] += 1
            node.hold, node.read = _Hold(incident, self.line, faults), (inf, -inf)
        if not node.is_cordoned:
            self._check_stops("a cordon")
            # An abort does not cover a new fault on a node that takes jobs.
            if any(one.began.elapsed > node.hold.aborted for one in node.faults.values()):
                node.hold.aborted = inf
        # If its workflow was ended just after the uncordon, the incident and its cordon go on.
        was_asked = max(node.commands.values(), default=-inf) > self._at - SETTLE
        is_resumed = incident == node.last_incident and (node.has_no_workflow or was_asked)
        if is_new and not (node.is_cordoned or is_resumed):
            self._check_room(node)
            if not self._was_asked_for(node):
                self._check_approval(node, "cordon")
        node.is_cordoned = True

    def _check_room(self, node):
        if not node.is_ready or node.changed > self._at - RACE:
            return
        out = sum(
            bool(other.hold and other.is_cordoned)
            or ((other.is_cordoned or not other.is_ready) and other.changed < self._at - RACE)
            for other in self.nodes.values()
        )
        most = max(rules.most_out for rules in self._rules_since(self._at - RACE))
        most -= node.hold.faults == ["Rollout"]
        self._require(out < most, 2, f"a cordon with {out} nodes out, where {most} may be")

    def on_audit(self, node, action, reason, incident, faults):
        if node:
            node.heard_of = self._at
        if action == "permitted":
            self._check_permit(node, incident, faults)
        elif reason == "InternalError" or (reason == "WorkflowEnded" and node.has_no_workflow):
            self._slots.pop(self.line.node, None)

    def _check_permit(self, node, incident, faults):
        rules, slots, now = self._rules, self._slots, self.line.now
        self._counts["permits"] += 1
        slots[self.line.node], node.untold = incident, self._at
        # A cancelled rollout has no fault left, and still finishes the nodes that it has begun.
        is_heal = _PLANNED.isdisjoint(faults) and (faults or incident not in self._permitted)
        self._permitted.add(incident)
        in_rack = sum(self.nodes[name].rack == node.rack for name in slots)
        has_slot = len(slots) <= min(rules.slots, self._most_slots) and in_rack <= rules.rack_slots
        self._require(has_slot, 2, f"too many nodes have a permit: {' '.join(slots)}")
        in_fleet = sum(len(one._slots) for one in self._fleet)
        self._require(in_fleet <= self._fleet_limits[0], 2, f"{in_fleet} permits in the fleet")
        is_cut_off = "fleet" in self._down and self._outage < self._at - SETTLE
        self._require(not is_cut_off, 2, "a permit while the fleet cannot be reached")
        if incident not in self._charged and is_heal:
            self._charged.add(incident)
            self._require(now > node.healed + rules.cooling - RACE, 2, "a heal while it cools")
            # Heals that have left their window stay out of it if the clock goes back.
            self._heals = [*(at for at in self._heals if at > now - DAY), now]
            in_hour = sum(at > now - HOUR for at in self._heals)
            most = min(rules.per_hour, self._most_per_hour)
            self._require(in_hour <= most, 2, f"{in_hour} heals in an hour")
            self._require(len(self._heals) <= rules.per_day, 2, f"{len(self._heals)} in a day")
            in_hour = sum(at > now - HOUR for one in self._fleet for at in one._heals)
            self._require(in_hour <= self._fleet_limits[1], 2, f"{in_hour} fleet heals in an hour")

    def on_permit_delivered(self, node):
        is_late = self._at > max(node.untold, self._outage) + 4 * SETTLE
        self._require(not is_late, 11, "a permit was held up, although every service was up")
        node.untold, node.has_no_workflow = inf, False

    def on_permit_returned(self, _, incident):
        if self._slots.get(self.line.node) == incident:
            del self._slots[self.line.node]

    def on_eviction_refused(self, node, _):
        self._disturb(node, "drain")

    def on_evicted(self, node, uid):
        self._counts["evictions"] += 1
        self._disturb(node, "drain")
        node.pods[uid].evicted = self._at

    def on_deleted(self, node, uid):
        self._disturb(node, "forceDrain")
        node.pods[uid].evicted = self._at
        if hold := node.hold:
            is_policy = any(rules.forces for rules in self._rules_since(hold.began.elapsed))
            is_allowed = is_policy or (hold.incident, "forceDrain") in node.approved
            self._require(is_allowed, 3, "a pod was deleted, which nobody has allowed")

    def on_requeued(self, node, uid):
        pod = node.pods[uid]
        pod.evicted = self._at
        self._require(pod.gang, 10, "a pod was ended with others, and is in no gang")
        has_crashed = any(one.has_crashed and one.gang == pod.gang for one in node.pods.values())
        if has_crashed or any(fault.kind == LOST for fault in node.faults.values()):
            self._check_stops("a requeue")
            if node.hold and self.line.node in self._slots:
                # It may be part of a drain.
                node.hold.is_disturbed = True
        else:
            self._disturb(node, "drain")

    def on_remedy(self, node, remedy):
        self._counts["actions" if remedy == "flash" else f"{remedy}s"] += 1
        for uid, pod in node.pods.items():
            is_running = pod.evicted == inf and pod.arrived < self._at - RACE
            is_saving = self._at - log.POD_GRACE < pod.evicted < inf and pod.arrived < self._at - 60
            self._require(not (is_running or is_saving), 3, f"a {remedy} under {uid}")
        self._disturb(node, remedy)
        if hold := node.hold:
            self._require(remedy not in hold.sent, 4, f"a second {remedy} for one decision")
            # A flash is applied by a reboot of its own.
            hold.sent = {remedy} if remedy == "flash" else {remedy, *hold.sent}

    def _disturb(self, node, step):
        hold = node.hold
        is_closed = hold and (node.is_cordoned or node.changed > self._at - RACE)
        self._require(is_closed or node.changed > self._at - RACE, 3, f"{step} with no cordon")
        if not is_closed:
            return
        self._require(hold.incident in self._permitted, 2, f"{step} with no permit")
        self._require(hold.aborted > self._at - RACE, "stops", f"{step} after an abort")
        self._check_stops(step)
        if node.commands.get("take-out", -inf) < node.last_hold_began:
            self._check_approval(node, step)
        if not hold.is_disturbed and not self._was_asked_for(node):
            is_planned = "Rollout" in hold.faults and self.line.node in self._in_rollouts
            has_cause = is_planned or any(self._is_cause(node, f) for f in node.faults.values())
            self._require(has_cause, 10, f"{step} for no fault that has lasted and still stands")
        hold.is_disturbed = True

    def _was_asked_for(self, node):
        asked = max(node.commands.get(verb, -inf) for verb in ("heal", "take-out"))
        return asked > node.last_hold_began

    def _is_cause(self, node, fault):
        policies = self._rules_since(node.hold.began.elapsed - SETTLE)
        duration = log.DEAD_FOR if fault.kind == DEAD else min(r.duration for r in policies)
        # An alert that has not resolved may stand for a later fault of its type.
        ended = max(one.ended for one in node.faults.values() if one.kind == fault.kind)
        is_readable = not node.is_mute and node.is_ready and node.unreadable < self._at - PASSED
        return (
            fault.was_reported
            and any(fault.kind in rules.acts_on for rules in policies)
            and max(self.line.now - fault.began.now, self._at - fault.began.elapsed) >= duration
            and fault.resolved > self._at - (SETTLE if fault.kind in (DEAD, LOST) else RACE)
            and (fault.may_outlast_boot or not (ended < self._at - PASSED and is_readable))
        ) or (fault.kind == LOST and fault.ended == inf)

    def _check_stops(self, what):
        stopped = min(self._paused, self._down.get("switch", inf))
        self._require(stopped > self._at - RACE, "stops", f"{what} during a pause")
        is_live = any(not rules.dry_run for rules in self._rules_since(self._at - RACE))
        self._require(is_live, "stops", f"{what} in a dry run")

    def _check_approval(self, node, step):
        hold, listed = node.hold, {step, "reboot"} if step == "powerCycle" else {step}
        policies = self._rules_since(hold.began.elapsed - SETTLE)
        if all(listed & {*rules.approve} for rules in policies):
            given = node.approved.get((hold.incident, step))
            self._require(given, 7, f"{step} with no approval")
            # A drain that began in time may run to its end.
            lasts = log.APPROVAL_LASTS + (log.DRAIN_FOR if step == "drain" else 0) + SETTLE
            self._require(
                not given or self.line.now < given + lasts, 7, f"{step} approved long ago"
            )

    def on_released(self, node, is_cordoned):
        hold = node.hold
        self._require(is_cordoned or not node.has_other_cordon, 6, "another's cordon was lifted")
        if node.is_cordoned and node.commands.get("release", -inf) < hold.began.elapsed:
            self._counts["verified releases"] += 1
            self._check_verified(node)
            if node.commands.get("take-out", -inf) < node.last_hold_began:
                self._check_approval(node, "uncordon")
            self._require(hold.aborted > self._at - RACE, "stops", "a release after an abort")
        node.last_incident = hold.incident
        if hold.incident in self._charged and not hold.was_restarted:
            node.healed = self.line.now
        node.hold, node.is_cordoned, node.last_hold_began = None, is_cordoned, hold.began.elapsed
        node.changed = self._at

    def _check_verified(self, node):
        first, last = node.read
        was_read = last - first >= log.STABLE_FOR - RACE / 2 or node.changed > self._at - RACE
        self._require(was_read, 5, "a release with no readings over a stable period")
        for fault in node.faults.values():
            is_visible = fault.kind == LOST or (fault.kind not in (XID, DEAD) and node.had_readings)
            shows = is_visible and fault.ended == inf
            if shows and fault.kind in self._rules.acts_on and fault.began.elapsed < first:
                self._require(False, 5, f"a release with {fault.kind}")

    def on_ticket(self, node, event, key, names):
        self._counts["tickets" if node else "alarms"] += (
            event == "opened" and key not in self._tickets
        )
        self._tickets.add(key)
        if "/breaker/" in key:
            self._told_of_breaker = self._at
        for name in names:
            self.nodes[name].heard_of = self._at

    def on_raised(self, _, error):
        self._require(log.POISON in error, 11, "an exception")

    def on_stuck(self, *_):
        self._require(False, 11, "a workflow cannot decide")

    def on_records_differ(self, _, *fields):
        self._require(False, 9, f"a restart has changed {' and '.join(fields)}")

    # What the engine shows.

    def on_restarted(self, _, before, after):
        self._require(before == after, 9, "a restart has changed the status")

    def on_status(self, _, screen):
        for name, shown in screen.nodes.items():
            if shown.approval:
                self._requests[shown.approval] = shown.incident, shown.step
            has_reason = shown.waiting_for or shown.phase in _IS_BRIEF
            self._require(has_reason, 8, "it waits, and no reason is shown", name)
            is_hit = shown.reason == "InternalError" and not self.nodes[name].is_poisoned
            self._require(not is_hit, 11, "another node's error has stopped it", name)
        if self._outage > self._at - SETTLE:
            return
        self._check_breakers(screen)
        for service in ("watch", "Prometheus"):
            if service in self._down:
                says_so = any(service in warning for warning in screen.warnings)
                self._require(says_so, 11, f"{service} is down, and the status does not say so")
                break
        for name, node in self.nodes.items() if "watch" not in self._down else ():
            self._check_shown(name, node, screen.nodes.get(name))

    def _check_breakers(self, screen):
        here = self._in_storm(self._at)
        self._require(here <= self._rules.most_faulted or screen.tripped, 2, "no breaker trips")
        if here and "fleet" not in self._down:
            in_fleet = sum(
                one._in_storm(self._at) for one in self._fleet if "fleet" not in one._down
            )
            is_kept = in_fleet <= self._fleet_limits[2] or screen.tripped
            self._require(is_kept, 2, "the fleet's breaker does not trip")

    def _in_storm(self, at):
        """How many nodes a breaker has certainly counted by then, and is still counting."""
        first, last = at - log.BREAKER_WITHIN + RACE, at - 2 * SETTLE
        is_blind = {"worker", "watch"} & {*self._down} or self._outage > first
        if is_blind or self._rules.dry_run or self._counts_since > first:
            return 0
        return sum(
            any(
                first < fault.began.elapsed <= fault.accepted < last
                and fault.alert
                and fault.kind in self._rules.acts_on
                for fault in node.faults.values()
            )
            for node in self.nodes.values()
            if not (node.commands or node.is_poisoned)
            and (not node.hold or node.hold.began.elapsed > first)
        )

    def _check_shown(self, name, node, shown):
        if node.hold and node.is_cordoned and node.hold.began.elapsed < self._at - SETTLE:
            self._require(shown, 8, "it is held, and not listed", name)
        if shown and shown.reason == "WaitsForFleet" and node.changed < self._at - SETTLE:
            self._require(node.hold, 11, "its cordon waits for the fleet", name)
        for fault in node.faults.values():
            if not (fault.alert and fault.ended == inf and fault.accepted < self._at - SETTLE):
                continue
            # Alertmanager would have repeated it within a day.
            if (shown and fault.kind in shown.faults) or fault.repeated.now + DAY < self.line.now:
                continue
            since = {verb for verb, at in node.commands.items() if at > fault.began.elapsed - 300}
            # An Xid is an event, which work on the machine accounts for.
            if fault.kind != XID or since.isdisjoint(("maintenance", "repaired", "bring-back")):
                promise = 11 if since & {"release", "abort"} else 1
                self._require(False, promise, f"{fault.kind} fires, and is not shown", name)

    def on_silence(self, _):
        self._silent_since = self._at

    def on_silence_over(self, _, screen):
        for name, node in self.nodes.items():
            is_out = node.commands.get("take-out", -inf) > node.last_hold_began
            if node.hold and not is_out:
                # A tripped breaker has one ticket for the whole pool.
                told = max(node.heard_of, self._told_of_breaker if screen.tripped else -inf)
                is_told = told > self._silent_since
                self._require(is_told, 8, "it is held, and nobody is reminded", name)

    def on_end(self, _, screen):
        self._require(not screen.open_rollouts, "end", "a rollout never ends")
        for name, node in self.nodes.items():
            shown = screen.nodes.get(name)
            is_back = not node.hold and (not shown or shown.phase == "reported")
            self._require(is_back, "end", "it is repaired, and never back in service", name)


_READERS = {
    name.removeprefix("on_").replace("_", " "): method
    for name, method in vars(_Judge).items()
    if name.startswith("on_")
}
