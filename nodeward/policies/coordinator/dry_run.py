"""What a dry run would do now. It asks the real gates, and spends from a copy of the budgets."""

from nodeward.model.reasons import Reason
from nodeward.model.runbooks import Step
from nodeward.policies.coordinator import gates
from nodeward.policies.coordinator.alerts import AN_EARLIER_BOOT
from nodeward.policies.coordinator.assessment import Assessment
from nodeward.policies.coordinator.state import State
from nodeward.policies.coordinator.usage import BudgetUsage


def plan(state: State, found: Assessment, usage: BudgetUsage, now: float) -> Reason:
    node, runbook = found.incident.node, found.runbook
    if reason := gates.cordon_gate(state, found, usage):
        return Reason("DryRunWouldWait", reason)
    usage.take_out(node)
    if group := found.incident.shared_cause:
        return Reason(
            "DryRunWouldStop", Reason("GroupBreakerWouldTrip", group=group), steps=[Step.CORDON]
        )
    if runbook is None:
        return Reason("DryRunWouldStop", gates.lasting(found), steps=[Step.CORDON])
    if found.incident.faulty_boot == AN_EARLIER_BOOT and not runbook.fatal:
        return Reason("DryRunWouldOnlyVerify")
    drains = Step.DRAIN in runbook.steps
    if drains:
        if reason := gates.budget_gate(state, found, usage, now)[0] or _fleet_gate(usage, now):
            return Reason(
                "DryRunWouldStop", reason, steps=runbook.steps[: runbook.steps.index(Step.DRAIN)]
            )
        usage.take_slot(node, now, charge=True)
    return Reason(
        "DryRunWouldHeal",
        steps=runbook.steps,
        approve=found.approve,
        waits_for_jobs=drains and found.drain.may_wait,
        approve_above=found.most_gpus_unasked if drains else None,
    )


def _fleet_gate(usage: BudgetUsage, now: float) -> Reason | None:
    """A dry run takes no leases, so it plans as if no other cluster used the fleet's budgets."""
    fleet = usage.share_of_fleet()
    return (fleet.spent(now)[0] or fleet.no_slot()) if fleet else None
