"""`scope: gpu`: only one GPU's pods leave, until something calls for the whole node."""

from nodeward.model.audit import Action
from nodeward.model.incidents import Phase
from nodeward.model.reasons import Reason
from nodeward.model.runbooks import ALL_REMEDIES, Step
from nodeward.policies.drain.one_gpu import gpus_named
from nodeward.policies.remediation import activities, transitions
from nodeward.policies.remediation.activities import LocateInput, Outcome, Result
from nodeward.policies.remediation.runner import Runner
from nodeward.policies.remediation.state import ON_ONE_GPU, RemediationState

_ASK_AGAIN_AFTER = 5.0
_KEEP_PERMIT_FOR = 30.0


def prepare(run: Runner) -> bool:
    """Comes before each step. False: the step must wait for the node's cordon."""
    state = run.state
    disturbs = state.step in ON_ONE_GPU or bool(state.step and state.step.is_action)
    if disturbs and _applies(state) and isinstance(why := _names(state), Reason):
        widen(state, why, run.now)
    if not (state.needs_cordon and (disturbs or state.step is Step.VERIFY)):
        return True
    # A cordon takes a moment. One that is held up must not keep another node from its slot.
    is_held_up = state.reason == Reason("Cordoning")
    if is_held_up:
        state.return_permit()
    state.enter(Phase.QUEUED, Reason("Cordoning"))
    run.wait("cordon", None if is_held_up else run.now + _KEEP_PERMIT_FOR, "The cordon")
    return False


def find_pods(run: Runner) -> bool:
    """False: the drain is of the whole node."""
    state = run.state
    if not _applies(state) or isinstance(names := _names(state), Reason):
        return False
    asked = LocateInput(run.target_until(run.now + state.assignment.timeouts.drain), names)
    run.start(activities.FIND_GPU_PODS, asked, "Find the pods on the GPU")
    return True


def pods_found(run: Runner, outcome: Outcome) -> bool:
    """Whether the drain of those pods can go on."""
    state, now = run.state, run.now
    if found := outcome.one_gpu:
        if not state.one_gpu:
            only = Reason("OnlyOneGpu", gpu=found.card.uuid, staying=len(found.elsewhere))
            state.note(now, Action.COURSE_CHANGED, only)
        state.one_gpu = found
        return True
    if outcome.result is Result.FAILED and outcome.reason:
        widen(state, outcome.reason, now)
    elif outcome.result is Result.REFUSED and not outcome.reason:
        node, fault = state.assignment.node, min(state.faults)
        state.return_permit()
        state.enter(
            Phase.QUEUED, Reason("PrometheusDown", detail=outcome.detail, node=node, fault=fault)
        )
        run.wait("time", now + _ASK_AGAIN_AFTER, "Prometheus")
    else:
        failure = Reason("JobsUnknown", detail=outcome.detail)
        run.stopped_short(outcome, failure, transitions.escalate)
    return False


def freed(state: RemediationState, detail: str, now: float) -> None:
    """The GPU's pods have left. The node is not drained, and nothing may take it for that."""
    if not state.gpu_is_free:
        state.note(now, Action.DRAINED, Reason("Drained", detail=detail))
    state.gpu_is_free = True
    state.too_costly, state.last_retries, state.checkpoints_asked_at = None, [], 0.0
    # Under a taint, pods have kept coming. They are placed once more behind the cordon.
    state.follow(*state.steps[0 if state.needs_cordon else 1 :])


def widen(state: RemediationState, why: Reason, now: float) -> None:
    """For good. No approval or deadline of the one GPU's drain holds for the other jobs."""
    state.note(now, Action.COURSE_CHANGED, Reason("WholeNode", why))
    state.whole_node = True
    if not state.one_gpu:
        # Any drain so far was of the whole node, and goes on as it is.
        return
    state.one_gpu, state.gpu_is_free = None, False
    state.too_costly, state.last_retries, state.approved_until = None, [], {}
    state.jobs, state.jobs_shown, state.in_the_way = None, [], []
    state.drain_due_at = state.checkpoints_asked_at = 0.0
    state.follow(Step.DRAIN, *(s for s in state.steps if s not in (Step.DRAIN, Step.FORCE_DRAIN)))


def _applies(state: RemediationState) -> bool:
    assignment = state.assignment
    if state.one_gpu:
        return True
    if state.whole_node or state.drained or not state.runbook:
        return False
    is_asked = any(fault in assignment.gpu_faults for fault in state.faults)
    return bool(is_asked or (assignment.hold and assignment.hold.tainted))


def _names(state: RemediationState) -> list[str] | Reason:
    assignment, found = state.assignment, state.one_gpu
    # A second fault that has not lasted its durationTime ends no job.
    evidence = assignment.due or ([] if found else state.evidence)
    if isinstance(names := gpus_named(evidence, assignment.gpu_faults), Reason):
        return names
    if action := next((step for step in state.steps if step.is_action), None):
        return Reason("RemedyOfTheNode", step=action)
    if Step.RESET_GPU not in state.steps:
        remedy = next((step for step in state.steps if step in ALL_REMEDIES), "repair")
        return Reason("RemedyOfTheNode", step=remedy)
    if not found:
        return names or Reason("NoGpuNamed", faults=sorted(state.faults))
    if others := [name for name in names if not found.card.is_named(name)]:
        return Reason("SeveralGpus", gpus=[found.card.uuid, *others])
    return [found.card.uuid]
