"""How a policy assesses one incident's evidence at one moment."""

from dataclasses import dataclass, field
from math import inf

from nodeward.model.fields import MINUTE
from nodeward.model.incidents import Evidence
from nodeward.model.planned import PLANNED
from nodeward.model.reasons import Reason
from nodeward.model.runbooks import Runbook, Step, worst
from nodeward.policies.coordinator.gpu_strikes import failed_elsewhere
from nodeward.policies.coordinator.incident import Incident
from nodeward.policies.coordinator.state import State
from nodeward.policies.spec.drains import DrainPlan
from nodeward.policies.spec.policy import Spec
from nodeward.policies.spec.unhealthy import Condition

_EMPTY_BEFORE_DEADLINE = 30 * MINUTE


@dataclass(slots=True)
class Assessment:
    incident: Incident
    spec: Spec | None
    # Evidence that the policy acts on: that which has lasted durationTime, and the rest.
    due: list[Evidence] = field(default_factory=list)
    not_due: list[Evidence] = field(default_factory=list)
    reported: list[Evidence] = field(default_factory=list)
    # That which calls for a cordon by now.
    to_cordon: list[Evidence] = field(default_factory=list)
    cordon_at: float = inf
    next_due_at: float = inf
    priority: int = -1
    # The next time at which the same evidence is assessed differently.
    holds_until: float = inf

    @property
    def evidence(self) -> list[Evidence]:
        return self.due + self.not_due

    @property
    def runbook(self) -> Runbook | None:
        """The runbook of the worst fault that is due."""
        return worst(self.runbooks(self.due).values())

    def runbooks(self, evidence: list[Evidence]) -> dict[str, Runbook]:
        """By fault. The driver or a monitor may choose between a reset and a reboot."""
        if not self.spec:
            return {}
        rebooting = {one.fault for one in evidence if one.needs_reboot}
        faults = dict.fromkeys(one.fault for one in evidence)
        runbooks = {f: self.spec.runbook(f, needs_reboot=f in rebooting) for f in faults}
        for fault in {one.fault for one in evidence if one.reset_is_enough} - rebooting:
            gpus = {one.gpu for one in evidence if one.fault == fault}
            if len(gpus) == 1 and all(gpus):
                runbooks[fault] = self.spec.runbook_for_a_reset(fault)
        if (work := self.incident.work) and work.kind in runbooks:
            runbooks[work.kind] = work.runbook
        return runbooks

    @property
    def may_take_over(self) -> bool:
        by_policy = self.spec is not None and self.spec.cordoned_by_others == "heal"
        if work := self.incident.planned:
            return work.takes_over
        return self.incident.asked_by_hand or by_policy

    @property
    def rank(self) -> tuple[int, float, str]:
        """By priority, then age."""
        since = min((evidence.since for evidence in self.due), default=self.incident.opened_at)
        return -self.priority, since, self.incident.id

    @property
    def faults(self) -> list[str]:
        """Those that are being acted on."""
        return sorted({*self.incident.faults, *(evidence.fault for evidence in self.due)})

    @property
    def approve(self) -> list[Step]:
        # A fault that passed before it was due still decides whether the release needs approval.
        faults = self.faults or (self.incident.hold.faults if self.incident.hold else [])
        conditions = (self.spec.condition(fault) for fault in faults if self.spec)
        return sorted({step for condition in conditions for step in condition.needs_approval})

    @property
    def drain(self) -> DrainPlan:
        plan = self.spec.drain_for(self.faults) if self.spec else DrainPlan()
        work, hold = self.incident.planned, self.incident.hold
        if work and work.deadline and hold:
            return plan.at_most(max(0.0, work.deadline - _EMPTY_BEFORE_DEADLINE - hold.since))
        return plan

    @property
    def most_gpus_unasked(self) -> int | None:
        return self.spec.most_gpus_unasked(self.faults) if self.spec else None


def assess(state: State, incident: Incident, now: float) -> Assessment:
    spec = state.spec_of(incident)
    # Evidence that raises an exception must not keep a person from releasing the node.
    if spec is None or (incident.has_raised and incident.is_being_released):
        return unassessed(incident, spec)
    found, only_planned = Assessment(incident, spec), incident.work and incident.ignores_faults
    for evidence in incident.evidence.values():
        condition = spec.condition(evidence.fault)
        if not _is_acted_on(evidence, condition) or (
            only_planned and evidence.fault not in PLANNED
        ):
            if condition.enable_check:
                found.reported.append(evidence)
            continue
        due_at = evidence.since + (0 if evidence.by else condition.act_after)
        hold_at = evidence.since + condition.hold_after
        cordon_at = min(due_at, hold_at)
        if now < hold_at < found.holds_until:
            found.holds_until = hold_at
        found.cordon_at = min(found.cordon_at, cordon_at)
        if cordon_at <= now:
            found.to_cordon.append(evidence)
            found.priority = max(found.priority, condition.priority)
        if due_at <= now:
            found.due.append(evidence)
        else:
            found.not_due.append(evidence)
            found.next_due_at = min(found.next_due_at, due_at)
    found.holds_until = min(found.holds_until, found.next_due_at)
    for fault in incident.faults:
        found.priority = max(found.priority, spec.condition(fault).priority)
    return found


def unassessed(incident: Incident, spec: Spec | None = None) -> Assessment:
    return Assessment(incident, spec, reported=list(incident.evidence.values()))


def faults_in_evidence(state: State, incident: Incident) -> set[str]:
    """Those that an assessment would act on or report, for a fraction of its cost."""
    spec, faults = None if incident.has_raised else state.spec_of(incident), set()
    for evidence in incident.evidence.values():
        condition = spec.condition(evidence.fault) if spec else None
        if condition is None or condition.enable_check or _is_acted_on(evidence, condition):
            faults.add(evidence.fault)
    return faults


def _is_acted_on(evidence: Evidence, condition: Condition) -> bool:
    return evidence.counts and bool(condition.acts or evidence.by)


def repeat_offence(state: State, found: Assessment) -> Reason | None:
    """Why another reboot is pointless, or nothing. A person who asks for one is obeyed."""
    incident, history = found.incident, state.histories.get(found.incident.node)
    if reason := failed_elsewhere(incident, {evidence.fault for evidence in found.due}):
        return reason
    if not history or not found.spec or incident.asked_by_hand or history.uid != incident.uid:
        return None
    if incident.planned:
        return None
    rule = found.spec.repeat_offender
    count = 1 + sum(at > incident.opened_at - rule.within for at in history.strikes)
    if count < rule.incidents:
        return None
    return Reason("RepeatOffender", count=count, within=rule.within)
