"""One policy's run over a trace: calls the coordinator's rounds and the remediations directly."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import inf
from types import SimpleNamespace
from typing import cast

from nodeward.activities.node_cache import NodeCache
from nodeward.config.live import LivePolicies
from nodeward.errors import ConfigError
from nodeward.model.audit import Entry
from nodeward.model.runbooks import Step
from nodeward.policies.coordinator import alerts, cordons, gates, node_changes, remediations
from nodeward.policies.coordinator.finished import recent_records
from nodeward.policies.coordinator.rounds import Rounds
from nodeward.policies.coordinator.state import Setup, State
from nodeward.policies.matching.alerts import Alert
from nodeward.policies.messages import Progress
from nodeward.policies.remediation.machine import Remediation
from nodeward.policies.remediation.transitions import new_remediation
from nodeward.policies.spec.policy import Spec
from nodeward.policies.spec.selectors import NodeSelector
from nodeward.rehearsal.assumptions import Assumptions
from nodeward.rehearsal.clock import TICK, Clock
from nodeward.rehearsal.machines import IN_POOL, Machines
from nodeward.rehearsal.people import People
from nodeward.rehearsal.steps import SimulatedSteps, drivers
from nodeward.rehearsal.traces.trace import Fault
from nodeward.rehearsal.workflow import SimulatedWorkflow
from nodeward.reports.totals import Totals

_CLUSTER = "rehearsal"
_DRIVER_FLAGS = {Step.POWER_CYCLE: "--power-cycle-cures", Step.REPLACE: "--replace-time"}


@dataclass(frozen=True)
class Run:
    totals: Totals
    # The audit log that the engine would have written.
    audit_entries: list[Entry]


def rehearse(faults: Sequence[Fault], name: str, spec: Spec, assumed: Assumptions) -> Run:
    """`faults` are in the order of their starts. The policy is live, and selects every node."""
    for step in (step for runbook in spec.runbooks for step in runbook.steps):
        if step in _DRIVER_FLAGS and step not in drivers(assumed):
            raise ConfigError(f"Policy {name} has the step {step}. Give {_DRIVER_FLAGS[step]}.")
    every_node = NodeSelector.model_validate({"matchLabels": IN_POOL})
    live = spec.model_copy(update={"dry_run": False, "node_selector": every_node})
    return _Rehearsal(faults, name, live, assumed).run()


class _Forwarded(list[Entry]):
    """Passes each entry on as it is written, so that all lists merge in their true order."""

    def __init__(self, hear: Callable[[Entry], None]) -> None:
        self._add_entry = hear

    def append(self, entry: Entry) -> None:
        self._add_entry(entry)


class _Rehearsal:
    def __init__(self, faults: Sequence[Fault], pool: str, spec: Spec, assumed: Assumptions):
        self._start, self._end = faults[0].start, faults[-1].start + assumed.run_on
        self._clock = clock = Clock(self._start)
        self._entries: list[Entry] = []

        self._state = state = State(_CLUSTER, audit_entries=_Forwarded(self._add_entry))
        self._rounds = Rounds(state)
        self._machines = machines = Machines(clock, assumed, spec, self._alert)
        machines.build(faults)
        machines.inventory.listeners.append(self._node_changed)
        policies = cast(LivePolicies, SimpleNamespace(specs={pool: spec}, listeners=[]))
        self._node_cache = NodeCache(machines.inventory, policies, Setup(remedies=drivers(assumed)))
        self._people = People(clock, assumed, machines, state, self._changed)
        self._steps = SimulatedSteps(
            clock, assumed, machines, lambda asked: gates.clear(state, asked, clock.now)
        )
        self._running: dict[str, SimulatedWorkflow] = {}
        # The nodes on which something has happened that a step may be waiting for.
        self._to_run: dict[str, None] = {}
        self._undecided, self._wake_at = True, inf

    def run(self) -> Run:
        clock = self._clock
        while (due := min(clock.next_due, self._wake_at)) <= self._end:
            clock.advance(due)
            self._undecided |= self._wake_at <= clock.now
            self._settle()
        return Run(Totals(recent_records(self._state), self._start, self._end), self._entries)

    def _settle(self) -> None:
        while self._undecided or self._to_run:
            if self._undecided:
                self._round()
            nodes, self._to_run = self._to_run, {}
            for node in nodes:
                if node in self._running:
                    self._running[node].run()

    def _round(self) -> None:
        """As the coordinator does: look at the fleet, decide and cordon, then deliver."""
        state, now = self._state, self._clock.now
        while True:
            node_changes.sync(state, self._node_cache.view(), now, only_dirty=True)
            decisions = self._rounds.decide(now)
            if not decisions.cordons:
                break
            for cordon in decisions.cordons:
                cordons.cordoned(state, self._machines.hold(cordon), now)
        self._undecided = False
        self._wake_at = decisions.wake_at if decisions.wake_at > now else now + TICK
        while batch := remediations.take_deliveries(state, len(state.incidents) + 1, now):
            missing = [sent.assignment.node for sent in batch if not self._deliver(sent)]
            remediations.delivered(state, batch, missing, now)
        state.outbox.waiting.clear()
        if state.errors:
            raise state.errors[0]

    def _deliver(self, delivery: remediations.Delivery) -> bool:
        assignment, node = delivery.assignment, delivery.assignment.node
        if node not in self._running or self._running[node].is_complete:
            if not delivery.start:
                return False
            state = new_remediation(assignment)
            state.audit_entries = _Forwarded(self._add_entry)
            self._running[node] = SimulatedWorkflow(
                Remediation(state), self._clock, self._steps.stand_ins, self._progressed
            )
        self._running[node].events.append(assignment)
        self._to_run[node] = None
        return True

    def _progressed(self, progress: Progress) -> None:
        incident = self._state.incidents.get(progress.node)
        before = incident and incident.progress
        remediations.progressed(self._state, progress, self._clock.now)
        self._people.see(progress)
        # Most reports of a node that awaits repair are reminders, which need no round.
        self._undecided |= not before or replace(before, last_note=progress.last_note) != progress

    def _alert(self, alert: Alert) -> None:
        alerts.receive(self._state, alerts.Batch([alert]), self._clock.now)
        self._node_changed(alert.node)

    def _node_changed(self, node: str) -> None:
        self._state.mark_dirty(node)
        self._undecided, self._to_run[node] = True, None

    def _changed(self) -> None:
        self._undecided = True

    def _add_entry(self, entry: Entry) -> None:
        self._entries.append(entry)
        self._people.hear(entry)
