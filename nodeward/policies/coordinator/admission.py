"""Decide whether an incident's node is cordoned, whether it gets a permit, or why it waits."""

from functools import cached_property
from math import inf

from nodeward.model.audit import Action
from nodeward.model.incidents import OnlyReported, Phase, Verb
from nodeward.model.reasons import Reason
from nodeward.model.runbooks import Runbook, Step
from nodeward.policies.coordinator import gates
from nodeward.policies.coordinator.approvals import lacks_approval, seek_approval
from nodeward.policies.coordinator.assessment import Assessment, repeat_offence
from nodeward.policies.coordinator.broken_gangs import plan_gang_check
from nodeward.policies.coordinator.closing import goes_stale_at
from nodeward.policies.coordinator.commands import take_back
from nodeward.policies.coordinator.cordons import Cordon, cordon_for, keep_cordoned, must_mark
from nodeward.policies.coordinator.dry_run import plan
from nodeward.policies.coordinator.gpu_taints import taint_is_not_enough
from nodeward.policies.coordinator.incident import Incident
from nodeward.policies.coordinator.planned import under_way
from nodeward.policies.coordinator.state import Spend, State
from nodeward.policies.coordinator.usage import WITHOUT_CAUSE, BudgetUsage


class Admission:
    """For one round. Give it the incidents in the order of their ranks."""

    def __init__(self, state: State, usage: BudgetUsage, now: float) -> None:
        self._state, self._usage, self._now = state, usage, now
        self.cordons: list[Cordon] = []
        self._look_at = inf
        self._early_work: dict[tuple[object, ...], bool] = {}

    def decide(self, found: Assessment) -> float:
        """Returns the time up to which the verdict holds, if nothing else changes."""
        incident, now = found.incident, self._now
        before = incident.launched, incident.due_count, len(incident.faults)
        self._look_at = found.holds_until
        self._end_outdated_abort(found)
        if incident.hold:
            self._decide_held(found)
        else:
            self._decide_cordon(found)
        is_queued = incident.phase is Phase.QUEUED
        if incident.has_raised and not incident.aborted_by and is_queued:
            incident.set_phase(Phase.NEEDS_PERSON, incident.alarm)
        if incident.phase is not Phase.AWAITING_APPROVAL:
            incident.cordon_approval = None
        if incident.phase in (Phase.AWAITING_APPROVAL, Phase.AWAITING_JOBS):
            # If it comes back to the same gate, the audit log must say so again.
            incident.held_back = None
        # A remediation that runs sends its own reminders, unless it waits for a permit.
        unattended = incident.phase in (Phase.ABORTED, Phase.NEEDS_PERSON) and not incident.running
        # A healthy node that waits for its turn is no cause for an alarm.
        is_spared = incident.planned and not incident.hold
        waits = (is_queued or unattended) and not is_spared
        incident.queued_since = (incident.queued_since or now) if waits else 0.0
        incident.record.queue(incident.reason if waits else None, now)
        if before != (incident.launched, incident.due_count, len(incident.faults)):
            self._state.mark_dirty(incident.node)
        return min(self._look_at, goes_stale_at(found))

    @cached_property
    def _dry_run_usage(self) -> BudgetUsage:
        """A dry run spends from a copy of the budgets, which is thrown away."""
        return BudgetUsage(self._state)

    def _wake(self, at: float) -> None:
        self._look_at = min(self._look_at, at)

    def _end_outdated_abort(self, found: Assessment) -> None:
        """An abort does not cover a new fault on a node that takes jobs."""
        incident = found.incident
        if not incident.aborted_by or self._state.nodes[incident.node].cordoned:
            return
        if faults := sorted({evidence.fault for evidence in found.due} - {*incident.aborted_for}):
            note = Reason("AbortOutdated", faults=faults)
            self._state.note(incident, self._now, Action.COURSE_CHANGED, note)
            take_back(self._state, incident, Verb.RETRY, "nodeward", self._now)

    def _decide_cordon(self, found: Assessment) -> None:
        state, incident = self._state, found.incident
        facts = state.nodes[incident.node]
        ignored = not facts.pool or facts.opted_out or incident.node in state.maintenance
        if incident.alarm:
            incident.set_phase(Phase.NEEDS_PERSON, incident.alarm)
        elif ignored and (reason := gates.hands_off(state, incident.node)):
            self._hold_back(incident, Phase.REPORTED, reason)
        elif not found.evidence:
            self._hold_back(incident, Phase.REPORTED, _only_reported(found))
        elif incident.aborted_by:
            incident.set_phase(Phase.ABORTED, _aborted(incident))
        elif found.cordon_at > self._now:
            incident.set_phase(Phase.OBSERVING, gates.lasting(found))
            self._wake(found.cordon_at)
        elif state.pools[facts.pool].spec.dry_run:
            self._hold_back(
                incident, Phase.DRY_RUN, plan(state, found, self._dry_run_usage, self._now)
            )
        else:
            self._decide_live_cordon(found)

    def _decide_live_cordon(self, found: Assessment) -> None:
        state, incident = self._state, found.incident
        reason = gates.cordon_gate(state, found, self._usage)
        if incident.planned and not reason:
            reason = gates.planned_cordon_gate(
                state, found, self._usage, self._promised(), self._now
            )
        if incident.cordon_approved_until > self._now:
            self._wake(incident.cordon_approved_until)
        # Ask for approval only if the cordon could be written, but keep an open request.
        if lacks_approval(found, self._now) and (incident.cordon_approval or not reason):
            self._wake(seek_approval(state, incident, self._now))
        elif reason:
            self._hold_back(incident, Phase.QUEUED, reason)
        else:
            # A cordon that failed may still have landed, so it keeps its place in the count.
            self._usage.take_out(incident.node)
            incident.set_phase(Phase.QUEUED, _cordon_error(incident) or Reason("Cordoning"))
            self._cordon(found)

    def _promised(self) -> list[str]:
        """The nodes that are cordoned for planned work, or about to be, and wait for a slot."""
        cordoning = {cordon.node for cordon in self.cordons}
        return [
            incident.node
            for incident in self._planned
            if (incident.hold or incident.node in cordoning)
            and incident.phase is Phase.QUEUED
            and not incident.permit
        ]

    @cached_property
    def _planned(self) -> list[Incident]:
        incidents = under_way(self._state)
        return [i for i in incidents if i.work and Step.DRAIN in i.work.runbook.steps]

    def _hold_back(self, incident: Incident, phase: Phase, reason: Reason) -> None:
        """Set what the node waits for. It is audited only when the gate has changed."""
        incident.set_phase(
            phase, reason.caused_by(None) if reason.code in WITHOUT_CAUSE else reason
        )
        if not (self._state.partial or _is_same_gate(reason, incident.held_back)):
            incident.held_back = incident.reason
            self._state.note(incident, self._now, Action.HELD_BACK, reason)

    def _cordon(self, found: Assessment) -> None:
        self._state.mark_dirty(found.incident.node)
        if found.incident.cordon_not_before > self._now:
            self._wake(found.incident.cordon_not_before)
        else:
            self.cordons.append(cordon_for(self._state, found))

    def _decide_held(self, found: Assessment) -> None:
        state, incident, progress = self._state, found.incident, found.incident.progress
        if len(found.due) != incident.due_count:
            incident.due_count, incident.unsent = len(found.due), True
        incident.faults += sorted({evidence.fault for evidence in found.due} - {*incident.faults})
        if incident.launched and progress:
            incident.set_phase(progress.phase, progress.reason)
        else:
            incident.set_phase(Phase.QUEUED, Reason("RemediationStarting"))
        if taint_is_not_enough(found):
            reason = gates.untouchable(state, incident.node)
            waits = reason or _cordon_error(incident) or Reason("Cordoning")
            incident.set_phase(Phase.QUEUED, waits)
            if not reason:
                self._cordon(found)
        elif incident.aborted_by:
            self._decide_aborted(incident)
            if must_mark(state, found):
                self._cordon(found)
        elif keep_cordoned(state, incident, self._now):
            # Nothing else may happen to a node that is open to new jobs.
            reason = gates.untouchable(state, incident.node)
            reason = reason or gates.room_to_hold_again(state, incident.node, self._usage)
            incident.set_phase(
                Phase.QUEUED, Reason("CordonLost", reason or _cordon_error(incident))
            )
            state.mark_dirty(incident.node)
            if not reason:
                self._cordon(found)
        elif incident.shared_cause:
            self._decide_shared(found)
        else:
            step = progress.wants_permit if incident.launched and progress else self._begin(found)
            if step and not incident.permit:
                self._decide_permit(found, step)
            if state.setup.has_gangs:
                plan_gang_check(state, found)
            if must_mark(state, found):
                self._cordon(found)

    def _decide_aborted(self, incident: Incident) -> None:
        if incident.phase is not Phase.ABORTED:
            incident.set_phase(Phase.ABORTED, _aborted(incident))
        if not self._state.nodes[incident.node].cordoned:
            incident.set_phase(Phase.ABORTED, Reason("AbortedAndUncordoned", node=incident.node))

    def _decide_shared(self, found: Assessment) -> None:
        incident = found.incident
        group = incident.shared_cause
        cause = self._state.pools[incident.pool].shared_causes[group]
        if cause.verify_when_cleared and not found.evidence:
            incident.launch()
            return
        reason = Reason("GroupBreakerTripped", group=group, verifies=cause.verify_when_cleared)
        self._hold_back(incident, Phase.QUEUED, reason)

    def _begin(self, found: Assessment) -> Step | None:
        """Start a remediation only when it has something to do. Returns the permit to get first."""
        incident, runbook = found.incident, found.runbook
        if found.evidence and not runbook and not incident.alarm:
            return Step.DRAIN
        rebooted = self._state.nodes[incident.node].boot_id != incident.faulty_boot
        if (
            not runbook
            or incident.alarm
            or (rebooted and not runbook.fatal)
            or self._has_work_before_its_permit(found, runbook)
        ):
            incident.launch()
            return None
        if (
            runbook.after_cordon[0] is Step.TICKET
            or runbook.fatal
            or repeat_offence(self._state, found)
        ):
            incident.launch()
        return Step.DRAIN

    def _has_work_before_its_permit(self, found: Assessment, runbook: Runbook) -> bool:
        """Cached: it depends only on the policy and the faults, which a storm's nodes share."""
        key = id(found.spec), runbook.name, *found.faults
        if key not in self._early_work:
            self._early_work[key] = bool(
                Step.DRAIN not in runbook.steps
                or {*found.approve} & {*runbook.after_cordon[: runbook.steps.index(Step.DRAIN)]}
                # The jobs may have to be waited for, or asked about, and neither costs a permit.
                or found.drain.may_wait
                or found.most_gpus_unasked is not None
            )
        return self._early_work[key]

    def _decide_permit(self, found: Assessment, step: Step) -> None:
        state, incident, now = self._state, found.incident, self._now
        committed = bool(incident.progress and incident.progress.committed)
        reason = gates.disruption_gate(state, found, step, committed=committed)
        if not (reason := reason or gates.stopped(state, incident.pool)):
            reason, free_at = gates.budget_gate(state, found, self._usage, now, step)
            self._wake(free_at)
        reason = reason or gates.metrics_gate(found, step, state.metrics_trouble)
        if reason := reason or gates.fleet_gate(state, incident):
            phase = Phase.OBSERVING if found.not_due and not found.due else Phase.QUEUED
            self._hold_back(incident, phase, reason)
        else:
            self.grant(found, step)

    def grant(self, found: Assessment, step: Step) -> None:
        state, incident, now = self._state, found.incident, self._now
        charge = incident.must_be_charged
        self._usage.take_slot(incident.node, now, charge=charge)
        permit = state.next_number(now)
        if charge:
            counted_in = state.nodes[incident.node].counted_in
            state.spend[str(permit)] = Spend(incident.node, now, counted_in)
        incident.permit, incident.queued_since = permit, 0.0
        incident.charged |= charge
        incident.permit_only_drains = bool(
            (pool := state.pool_of(incident.node)) and pool.shut(now)
        )
        incident.held_back = None
        state.note(incident, now, Action.PERMITTED, Reason("PermitGranted", step=step))
        incident.launch()
        incident.set_phase(Phase.QUEUED, Reason("HasPermit", step=step))


def _is_same_gate(reason: Reason, before: Reason | None) -> bool:
    """Times, causes and outside text change while a node waits at one gate."""
    if before is None or before.code != reason.code:
        return False
    keys = reason.params.keys() - {"until", "detail"}
    return all(before.params.get(key) == reason.params[key] for key in keys)


def _cordon_error(incident: Incident) -> Reason | None:
    return Reason("CordonFailed", detail=incident.cordon_error) if incident.cordon_error else None


def _only_reported(found: Assessment) -> Reason:
    faults = sorted({evidence.fault for evidence in found.reported})
    if last := next((evidence for evidence in found.reported if evidence.dismissed_by), None):
        node, by = found.incident.node, last.dismissed_by
        return Reason("FiringAfterRelease", faults=faults, by=by, node=node, fault=last.fault)
    if any(evidence.unconfirmed for evidence in found.reported):
        return Reason("SeenInDryRun", faults=faults)
    only_reported = {evidence.only_reported for evidence in found.reported}
    if OnlyReported.DISK_UNKNOWN in only_reported:
        return Reason("AskingWhoseDisk")
    if OnlyReported.PODS_VOLUME in only_reported:
        return Reason("PodsVolumeIsReadOnly")
    if only_reported == {OnlyReported.FLAPS_OF_REPORTED}:
        return Reason("FlapsOnlyReported")
    return Reason("OnlyReported", faults=faults)


def _aborted(incident: Incident) -> Reason:
    aborted = Reason("Aborted", by=incident.aborted_by, node=incident.node)
    return aborted.with_why(incident.aborted_why)
