"""The coordinator's decisions: apply the events, run a round, and start what is due."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from nodeward.model.fields import MINUTE
from nodeward.model.incidents import Disk
from nodeward.model.protocol import AnswerUpdate, Command
from nodeward.model.rollouts import RolloutRequest
from nodeward.model.wording import listing
from nodeward.policies.coordinator import (
    activities,
    alerts,
    broken_gangs,
    checks,
    commands,
    cordons,
    engines,
    finished,
    fleet_reports,
    gpu_strikes,
    holds,
    node_changes,
    pauses,
    planning,
    remediations,
    rollouts,
)
from nodeward.policies.coordinator.node_changes import Fleet
from nodeward.policies.coordinator.rounds import Rounds
from nodeward.policies.coordinator.state import GangCheck, State
from nodeward.policies.machine import ActivityEnded, Commands, RunStarted, TimerFired
from nodeward.policies.messages import Progress, Request
from nodeward.policies.notifications import outbox, paging, topics, updates

_CORDONS_AT_ONCE, _A_BURST = 2000, 100
_DELIVERIES_AT_ONCE, _RECHECKS_AT_ONCE = 32, 20
_CHECK_SLOTS_EVERY, _CHECK_ALL_EVERY = 10.0, 5 * MINUTE
_SLOT_CHECKS_A_SECOND = 10
_ASK_AGAIN_AFTER = 2.0
_WHEN_SENT = {
    updates.TASK: updates.updated,
    fleet_reports.TASK: fleet_reports.answered,
    paging.TASK: paging.sent,
    finished.TASK: finished.archived,
    gpu_strikes.TASK: gpu_strikes.looked_up,
}


@dataclass(frozen=True, slots=True)
class CommandReceived:
    update: str
    request: Request


@dataclass(frozen=True, slots=True)
class RolloutReceived:
    update: str
    request: RolloutRequest


Event = (
    alerts.Batch
    | Progress
    | engines.Announcement
    | pauses.Pause
    | CommandReceived
    | RolloutReceived
    | RunStarted
    | TimerFired
    | ActivityEnded
)


class Coordinator:
    """It does no I/O and reads no clock. It keeps only caches beside its state."""

    def __init__(self, state: State) -> None:
        self.state, self._rounds = state, Rounds(state)

    def decide(self, events: Sequence[Event], fleet: Fleet, now: float) -> list[Command]:
        state, out = self.state, Commands(self.state.pending, now)
        state.records_begin = state.records_begin or now
        if not state.synced and any(isinstance(event, CommandReceived) for event in events):
            node_changes.sync(state, fleet, now)
        for event in events:
            self._apply(event, fleet, out)
        gpu_strikes.look_up(state, out)
        # While cordons are being written, the fleet shows some that the state does not have yet.
        if out.is_free("cordon", "Decide on the cordons again"):
            self._round(fleet, out)
        self._recheck_alerts(out)
        self._check_nodes(out)
        self._check_gangs(out)
        self._check_slots(out)
        state.outbox.post_next(out)
        paging.follow(state, out)
        finished.archive_next(state, out)
        return out.finish()

    def _apply(self, event: Event, fleet: Fleet, out: Commands) -> None:
        state = self.state
        match event:
            case alerts.Batch():
                alerts.receive(state, event, out.now)
            case Progress():
                with state.isolating(event.node, out.now):
                    remediations.progressed(state, event, out.now)
            case engines.Announcement():
                engines.hear(state, event, out.now)
            case pauses.Pause():
                state.burst = []
                pauses.pause(state, event, out.now)
            case CommandReceived(update, request):
                if not {*request.nodes}.isdisjoint(state.burst):
                    state.burst = []
                out.add(
                    AnswerUpdate(update, commands.request(state, request, out.now, fleet.nodes))
                )
            case RolloutReceived(update, asked):
                state.burst = []
                out.add(AnswerUpdate(update, [rollouts.request(state, asked, out.now)]))
            case RunStarted():
                state.burst = []
                if (sending := out.running("deliver")) and sending.id not in event.ended:
                    remediations.send_all_again(state)
                out.run_started(event)
            case TimerFired():
                out.timer_fired(event)
            case ActivityEnded():
                self._activity_ended(out.activity_ended(event), event, out)

    def _activity_ended(self, task: str, ended: ActivityEnded, out: Commands) -> None:
        state, asked, result, now = self.state, ended.input, ended.result or [], out.now
        match task:
            case "cordon":
                self._cordons_ended(ended, out)
            case "deliver" if ended.error:
                remediations.put_back(state, asked)
            case "deliver":
                remediations.delivered(state, asked, result, now)
            case "recheck" if ended.activity is activities.FIND_POD_VOLUMES:
                alerts.learn_of_disks(state, asked, result)
            case "recheck":
                alerts.confirm(state, [question.key for question in asked], result, now)
            case "gangs":
                self._gangs_checked(asked, result, now)
            case "slots":
                state.slot_check_at = 0.0
                for node in result:
                    remediations.lost(state, node, asked[node], now)
            case "uids":
                state.missing |= zip(asked, result, strict=False)
                out.delay(task, _ASK_AGAIN_AFTER)
            case "holds":
                holds.stale_holds_removed(state, result, now)
                out.delay(task, _ASK_AGAIN_AFTER if len(result) == len(asked) else MINUTE)
            case planning.IDLE_TASK | checks.TASK:
                planning.found(state, task, result)
            case outbox.TASK:
                state.outbox.posted(out, ended)
            case _ if task in _WHEN_SENT:
                _WHEN_SENT[task](state, out, ended)

    def _gangs_checked(self, checks: list[GangCheck], result: list[list[str]], now: float) -> None:
        for check, done in zip(checks, result or [[]] * len(checks), strict=True):
            broken_gangs.gangs_checked(self.state, check, done, now)

    def _cordons_ended(self, ended: ActivityEnded, out: Commands) -> None:
        """If the outcomes are lost, the next round finds the holds on the nodes."""
        self.state.burst = []
        for outcome in ended.result or []:
            with self.state.isolating(outcome.node, out.now):
                cordons.cordoned(self.state, outcome, out.now)
        if ended.error:
            out.delay("cordon", 1.0)

    def _round(self, fleet: Fleet, out: Commands) -> None:
        state = self.state
        state.watch_trouble = fleet.watch_trouble
        fleet_reports.drop_old_leases(state, out.now)
        is_cordoning = not state.watch_trouble and self._decide_and_cordon(fleet, out)
        fleet_reports.report(state, self._rounds, out)
        # Another round follows the cordons. Assignments and chat messages wait for that one.
        if is_cordoning:
            return
        awaited = gpu_strikes.awaited(state, out)
        if out.is_free("deliver") and (
            deliveries := remediations.take_deliveries(state, _DELIVERIES_AT_ONCE, out.now, awaited)
        ):
            whom = listing([delivery.assignment.node for delivery in deliveries], most=3)
            out.start("deliver", activities.DELIVER, deliveries, f"Assignments for {whom}")
        elif not (awaited or out.running("deliver")) and remediations.waits_to_start(state):
            out.wake(out.now + remediations.BUSY_FOR, "Start more remediations")
        if state.setup.has_chat:
            topics.follow(state, out.now)
            updates.update_next(state, out)
        else:
            state.channel.error = ""

    def _decide_and_cordon(self, fleet: Fleet, out: Commands) -> bool:
        state = self.state
        node_changes.sync(state, fleet, out.now)
        planning.plan(state, fleet.nodes, out)
        node_changes.fill_in(state, fleet.nodes)
        decisions = self._rounds.decide(out.now)
        out.wake(min(decisions.wake_at, engines.next_roll_call(state)), "The next decision")
        if batch := decisions.cordons[:_CORDONS_AT_ONCE]:
            nodes = [cordon.node for cordon in batch]
            state.burst = nodes if len(batch) >= _A_BURST else []
            activity = activities.CORDON_BURST if state.burst else activities.CORDON
            out.start("cordon", activity, batch, f"Cordon {listing(nodes, most=3)}")
        return bool(batch)

    def _check_nodes(self, out: Commands) -> None:
        state = self.state
        if state.watch_trouble or out.running("cordon"):
            return
        unread = sorted(node for node, uid in state.missing.items() if uid is None)
        # The others have been read, and the worker's cache does not agree yet.
        if state.missing and not out.running("uids") and (unread or out.is_free("uids")):
            unread = unread or sorted(state.missing)
            summary = f"Check whether {listing(unread, most=3)} still exists"
            out.start("uids", activities.READ_UIDS, unread[:_CORDONS_AT_ONCE], summary)
        if not state.switch and (stale := holds.stale_holds(state)) and out.is_free("holds"):
            summary = f"Remove the stale hold of {listing([*stale], most=3)}"
            out.start("holds", activities.REMOVE_HOLDS, stale, summary)

    def _recheck_alerts(self, out: Commands) -> None:
        state = self.state
        if not (state.rechecks and out.is_free("recheck")):
            return
        waiting = list(islice(state.rechecks.values(), _RECHECKS_AT_ONCE))
        if disks := [Disk(alert.key, alert.node, alert.disk) for alert in waiting if alert.disk]:
            summary = "Check whether the read-only disks are pod volumes"
            out.start("recheck", activities.FIND_POD_VOLUMES, disks, summary)
        else:
            questions = [alerts.question_about(state, alert) for alert in waiting]
            summary = "Check old alerts against fresh readings"
            out.start("recheck", activities.CONFIRM, questions, summary)

    def _check_gangs(self, out: Commands) -> None:
        if self.state.gang_checks and out.is_free("gangs"):
            checks = list(islice(self.state.gang_checks.values(), _DELIVERIES_AT_ONCE))
            summary = f"Requeue broken gangs on {listing([c.node for c in checks], most=3)}"
            out.start("gangs", activities.REQUEUE_GANGS, checks, summary)

    def _check_slots(self, out: Commands) -> None:
        """A slot is a lease: it ends with its workflow, however that ended."""
        state, now = self.state, out.now
        running = [incident for incident in state.incidents.values() if incident.running]
        if not (running and out.is_free("slots")):
            return
        state.full_check_at = state.full_check_at or now + _CHECK_ALL_EVERY
        with_slot = [incident for incident in running if incident.permit]
        every = max(_CHECK_SLOTS_EVERY, len(with_slot) / _SLOT_CHECKS_A_SECOND)
        state.slot_check_at = (state.slot_check_at or now + every) if with_slot else 0.0
        due = min(state.full_check_at, state.slot_check_at or state.full_check_at)
        if due > now:
            out.wake(due, "Check that the remediations run")
            return
        if check_all := state.full_check_at <= now:
            state.full_check_at = 0.0
        asked = {incident.node: incident.id for incident in (running if check_all else with_slot)}
        out.start("slots", activities.FIND_ENDED, asked, "Look for remediations that were ended")
