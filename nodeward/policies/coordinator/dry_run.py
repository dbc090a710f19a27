"""What a dry run would do now. It asks the real gates, and spends from a ledger on paper."""

from nodeward.model.runbooks import Step
from nodeward.policies.coordinator import gates
from nodeward.policies.coordinator.assessment import Assessment
from nodeward.policies.coordinator.state import State
from nodeward.policies.coordinator.usage import BudgetUsage


def plan(state: State, found: Assessment, on_paper: BudgetUsage, now: float) -> str:
    node, runbook = found.incident.node, found.runbook
    if reason := gates.cordon_gate(state, found, on_paper):
        return f"Dry run: it would wait. {reason}"
    on_paper.take_out(node)
    if group := found.incident.shared_cause:
        return f"Dry run: it would cordon, then wait. The breaker for {group} would trip."
    if runbook is None:
        return f"Dry run: it would cordon, then wait. {gates.lasting(found)}"
    if Step.DRAIN in runbook.steps:
        if reason := gates.budget_gate(state, found, on_paper, now)[0]:
            before = ", ".join(runbook.steps[: runbook.steps.index(Step.DRAIN)])
            return f"Dry run: it would {before}, then wait. {reason}"
        on_paper.take_slot(node, now, charge=True)
    steps = (f"{step} (once approved)" if step in found.approve else step for step in runbook.steps)
    sentences = [f"Dry run: it would {', '.join(steps)}."]
    if Step.DRAIN in runbook.steps and found.drain.may_wait:
        sentences.append("Jobs would get time to finish or to checkpoint.")
    if Step.DRAIN in runbook.steps and (most := found.most_gpus_unasked) is not None:
        sentences.append(f"Evicting jobs of over {most} GPUs would need an approval.")
    return " ".join(sentences)
