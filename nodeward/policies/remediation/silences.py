"""Keeps a rebooting node's other alerts silent, beside the steps: none of them waits for this."""

from nodeward.model.incidents import Phase
from nodeward.policies.machine import ActivityEnded, Commands
from nodeward.policies.matching.silences import RENEW_AFTER
from nodeward.policies.remediation import activities
from nodeward.policies.remediation.state import RemediationState

TASK = "silence"
_RETRY_AFTER = 15.0
# After these, the silences are left to expire.
_TRIES_TO_END = 3


def keep_silent(state: RemediationState, out: Commands) -> None:
    # A new boot ID comes before the node is Ready, and its alerts take longer still to resolve.
    settling = state.silenced and state.phase is Phase.VERIFYING
    may_boot = state.phase is Phase.RUNNING_ACTION and state.drained
    wanted = state.assignment.silences and (state.phase is Phase.REBOOTING or may_boot or settling)
    node = state.assignment.node
    if out.running(TASK) or not (wanted or state.silenced):
        return
    if wanted and state.renew_silence_at > out.now:
        out.wake(state.renew_silence_at, "Renew the silences")
    elif wanted:
        # Even a call that fails may have made one.
        state.silenced, state.failed_silence_ends = True, 0
        out.start(TASK, activities.SILENCE, node, "Silence the node's other alerts")
    elif out.is_free(TASK, "Try Alertmanager again"):
        state.renew_silence_at = 0.0
        out.start(TASK, activities.END_SILENCE, node, "End the silences")


def silence_ended(state: RemediationState, out: Commands, ended: ActivityEnded) -> None:
    failed = bool(ended.error or ended.result)
    if ended.activity is activities.SILENCE:
        state.renew_silence_at = out.now + (_RETRY_AFTER if failed else RENEW_AFTER)
        return
    state.failed_silence_ends += failed
    state.silenced = failed and state.failed_silence_ends < _TRIES_TO_END
    if state.silenced:
        out.delay(TASK, _RETRY_AFTER)
