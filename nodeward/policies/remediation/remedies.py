"""The remedies: those that end the machine's boot, and the two that do not."""

from collections.abc import Collection

from nodeward.faults.catalog import ALLOCATABLE_LOW
from nodeward.model.audit import Action
from nodeward.model.incidents import Evidence, Phase
from nodeward.model.reasons import Reason
from nodeward.model.runbooks import Step
from nodeward.policies.remediation import activities, rechecks, transitions
from nodeward.policies.remediation.activities import (
    AwaitBootInput,
    Outcome,
    RebootInput,
    RemedyInput,
    Result,
)
from nodeward.policies.remediation.runner import Runner

_MILD = {
    Step.RESTART_PLUGIN: (activities.RESTART_PLUGIN, "Restart the device plugin"),
    Step.RESET_GPU: (activities.RESET_GPU, "Reset the GPU"),
}
_ACTIONS = {
    Step.RESTART_PLUGIN: Action.PLUGIN_RESTARTED,
    Step.RESET_GPU: Action.GPU_RESET,
    Step.REBOOT: Action.REBOOT_REQUESTED,
    Step.POWER_CYCLE: Action.POWER_CYCLE_REQUESTED,
    Step.REPLACE: Action.REPLACE_REQUESTED,
}


def reboot(run: Runner) -> None:
    state, remedy = run.state, run.state.steps[0]
    timeout = state.assignment.timeouts.reboot
    phase = Phase.REPLACING if remedy is Step.REPLACE else Phase.REBOOTING
    if state.rebooting:
        target = run.target(timeout)
        sent_at, among_many = target.deadline - timeout, state.assignment.is_one_of_many
        watch = AwaitBootInput(target, remedy, sent_at, state.reboot_trouble, among_many)
        state.enter(phase, watch.reason(watch.trouble))
        run.watch(activities.AWAIT_BOOT, watch, "Wait for a new boot ID")
        state.step_waits = True
    elif not run.collect_evidence() and rechecks.may_disturb(run, remedy):
        state.enter(phase, Reason("SendingRemedy", step=remedy))
        attempt = state.assignment.attempt
        actions = state.runbook.actions if state.runbook else []
        asked = RebootInput(
            run.target(timeout),
            remedy,
            attempt,
            timeout,
            state.stranded,
            applies=[action for action in actions if action not in state.steps],
            may_be_forgotten=bool(actions) and not state.done.get(_ACTIONS[remedy]),
            may_power_on=state.may_power_on,
        )
        run.start(activities.REBOOT, asked, f"Send one {remedy}")


def reboot_sent(run: Runner, asked: RebootInput, outcome: Outcome) -> None:
    state, remedy, detail = run.state, asked.remedy, outcome.detail
    if outcome.result is Result.DONE:
        state.note(run.now, _ACTIONS[remedy], Reason("RemedyRequested", step=remedy, detail=detail))
        state.rebooting, state.reboot_to_withdraw = True, remedy is Step.REBOOT
        state.boot_id, state.may_power_on = outcome.boot_id or state.boot_id, False
        state.deadline, state.reboot_trouble = outcome.at + asked.timeout, detail
    elif outcome.result is Result.NOT_EMPTY:
        transitions.drain_again(state, detail, run.now)
    else:
        # A try that got no answer may have left a reboot pod behind.
        state.reboot_to_withdraw |= remedy is Step.REBOOT and outcome.result is Result.UNKNOWN
        failure = outcome.reason or Reason("RemedyNotSent", step=remedy, detail=detail)
        run.stopped_short(outcome, failure, transitions.climb)


def boot_awaited(run: Runner, asked: AwaitBootInput, outcome: Outcome) -> None:
    if outcome.result is Result.BOOTED:
        transitions.booted(run.state, outcome.boot_id, outcome.at, run.now, by_us=True)
    elif outcome.result is Result.UNKNOWN:
        failure = Reason("RemedyFailed", step=asked.remedy, detail=outcome.detail)
        transitions.escalate(run.state, failure, run.now)
    else:
        within = run.state.assignment.timeouts.reboot
        failure = Reason(
            "RemedyHadNoEffect", step=asked.remedy, within=within, detail=outcome.detail
        )
        run.stopped_short(outcome, failure, transitions.climb)


def apply_mild(run: Runner) -> None:
    state, remedy = run.state, run.state.steps[0]
    if run.collect_evidence() or not rechecks.may_disturb(run, remedy):
        return
    state.enter(Phase.RESETTING, Reason("ApplyingRemedy", step=remedy))
    state.begun, state.needs_cleanup = True, remedy is Step.RESET_GPU
    timeout = state.assignment.timeouts.reset_gpu
    target, key = run.target(timeout), f"{state.assignment.incident} {run.now}"
    # A fault that names no GPU may be on another one.
    named = {e.gpu or "none" for e in state.evidence if e.fault != ALLOCATABLE_LOW}
    gpus = sorted(named - _addresses_of(named, state.evidence))
    gpus = [state.one_gpu.card.uuid] if state.one_gpu else gpus
    activity, summary = _MILD[remedy]
    run.start(activity, RemedyInput(target, key, target.deadline - timeout, gpus), summary)


def mild_applied(run: Runner, asked: RemedyInput, outcome: Outcome) -> None:
    state, remedy = run.state, run.state.steps[0]
    if outcome.result is Result.DONE:
        names = {*asked.gpus, *_addresses_of(asked.gpus, state.evidence)}
        if state.one_gpu:
            names.update(filter(state.one_gpu.card.is_named, state.gpus))
        reset = tuple(sorted(names)) if remedy is Step.RESET_GPU else ()
        transitions.remedy_applied(state, _ACTIONS[remedy], outcome.detail, run.now, reset)
    elif outcome.result is Result.NOT_EMPTY:
        transitions.drain_again(state, outcome.detail, run.now)
    else:
        failure = Reason("RemedyFailed", step=remedy, detail=outcome.detail)
        run.stopped_short(outcome, failure, transitions.climb)


def gpus_named(evidence: list[Evidence]) -> list[str]:
    """Each GPU by one name."""
    named = {e.gpu for e in evidence} - {""}
    return sorted(named - _addresses_of(named, evidence))


def _addresses_of(gpus: Collection[str], evidence: list[Evidence]) -> set[str]:
    """The kernel log gives only the PCI address of a GPU that an alert names by its UUID."""
    described = " ".join(e.hardware for e in evidence if e.gpu in gpus).lower()
    return {e.gpu for e in evidence if ":" in e.gpu and e.gpu.lower() in described}
