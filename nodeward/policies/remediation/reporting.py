"""When a remediation tells its coordinator where it stands. Each report costs an activity."""

from dataclasses import replace

from nodeward.model.incidents import Phase
from nodeward.model.protocol import Signal
from nodeward.policies.machine import Commands, SignalEnded
from nodeward.policies.messages import Progress
from nodeward.policies.remediation import activities, runner
from nodeward.policies.remediation.state import RemediationState

_TASK = "report"
# Within seconds, these either end or signal what they wait for. A report at the start of a drain
# would delay its first eviction, whose clearance waits for all earlier events.
_BRIEF = (activities.DRAIN.name,)
_BRIEF_AMONG_MANY = (*_BRIEF, activities.REBOOT.name)


def report(state: RemediationState, out: Commands) -> None:
    progress = state.progress()
    if progress == state.reported or _may_be_put_off(state, progress):
        return
    if out.is_free(_TASK, "Wait for a coordinator"):
        # It rises across a reset of the workflow too.
        state.reports = max(state.reports + 1, int(out.now * 1000))
        state.reported = replace(progress, number=state.reports)
        state.report_confirmed = False
        confirm = state.phase in (Phase.RELEASING, Phase.CLOSED)
        out.add(Signal(state.reports, state.reported, confirm))


def report_ended(state: RemediationState, ended: SignalEnded, out: Commands) -> None:
    if ended.number != state.reports:
        return
    state.report_confirmed = ended.delivered
    if not ended.delivered:
        # Somebody ended the coordinator. A worker starts another within seconds.
        state.reported = None
        out.delay(_TASK, 2.0)


def _may_be_put_off(state: RemediationState, progress: Progress) -> bool:
    """Whether the running activity soon causes another report, and nobody waits for this one."""
    running = state.pending.activities.get(runner.TASK)
    last = state.reported or Progress(
        progress.node, progress.incident, progress.phase, progress.reason
    )
    if not (running and state.has_permit) or _answers(last) != _answers(progress):
        return False
    is_reading = running.name == activities.READ_AGAIN.name or (
        running.name == activities.COLLECT.name and not state.assignment.collector
    )
    is_many = state.assignment.is_one_of_many
    if running.name in (_BRIEF_AMONG_MANY if is_many else _BRIEF):
        return not state.step_waits
    is_shown = (last.phase, last.reason) == (progress.phase, progress.reason)
    return is_reading and (is_shown or is_many)


def _answers(progress: Progress) -> object:
    """What a person, a rollout or another node may be waiting for."""
    return progress.approval, progress.last_command, progress.returned_permit, progress.work_outcome
