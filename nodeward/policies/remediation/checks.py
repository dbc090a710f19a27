"""Active checks in a remediation: which are due, and what follows from each result.

A node runs one because it was asked to, is new, or must prove a repair. In the first case, a check
that cannot run does not keep it out of service.
"""

from dataclasses import dataclass

from nodeward.faults.catalog import ALLOCATABLE_LOW, CHECK_FAILED
from nodeward.faults.gpus import DEVICE_LOST
from nodeward.faults.health import expected_gpus
from nodeward.model.audit import Action
from nodeward.model.checks import FAILED, PERIODIC, VERIFY_TEST, CheckResult, Verdict
from nodeward.model.incidents import Phase
from nodeward.model.nodes import Gpus
from nodeward.model.planned import Kind, Stage, Work
from nodeward.model.planned import Outcome as WorkOutcome
from nodeward.model.reasons import Reason
from nodeward.policies.machine import SHORT_WAIT, Activity
from nodeward.policies.remediation import activities, transitions
from nodeward.policies.remediation.activities import Outcome, Result, Target, TestInput
from nodeward.policies.remediation.runner import Runner
from nodeward.policies.remediation.state import RemediationState
from nodeward.policies.spec.checks import Check, by_name


@dataclass(frozen=True, slots=True)
class JoinInput:
    target: Target
    # The policy's `verify.gpus`.
    gpus: int | None


@dataclass(frozen=True, slots=True)
class Joined:
    boot_id: str = ""
    gpus: Gpus | None = None
    # What it still lacked when the time was up.
    lacks: str = ""


AWAIT_GPUS = Activity("awaitGpus", JoinInput, Joined)
AWAIT_IDLE = Activity("awaitIdle", Target, Outcome)


def of_policy(state: RemediationState) -> dict[str, Check]:
    return by_name(state.assignment.checks.named, state.assignment.verify.test)


def due(state: RemediationState) -> list[Check]:
    done = state.checks.done if state.tested_for == state.occasion else []
    left = (check for name, check in of_policy(state).items() if name not in done)
    return [check for check in left if _is_asked_for(state, check) or _must_pass(state, check)]


def come_first(run: Runner) -> bool:
    """Start or wait for what precedes verification. False: the node is to be verified now."""
    state, orders, checks = run.state, run.state.assignment.checks, due(run.state)
    results = state.checks.results.values()
    if unjudged := [one.check for one in results if one.has_failed and one.at > orders.judged]:
        _wait(run, Reason("AwaitingOtherChecks", check=unjudged[0]))
    elif checks and checks[0].name in orders.stopped and _cannot_skip(state, checks[0]):
        _wait(run, Reason("AwaitingStoppedCheck", check=checks[0].name, pool=state.assignment.pool))
    elif orders.is_new and state.checks.gpus_for != state.occasion:
        state.checks.until = state.checks.until or run.now + state.assignment.timeouts.join
        state.enter(Phase.VERIFYING, Reason("AwaitingGpus", until=state.checks.until, detail=""))
        asked = JoinInput(run.target_until(state.checks.until), state.assignment.verify.gpus)
        run.start(AWAIT_GPUS, asked, "Wait for the new node's GPUs")
    elif not _has_no_fault(state) or state.setbacks:
        return False
    elif checks:
        start(run, checks[0])
    else:
        # Nothing was done to it. The uncordon still looks that it is Ready, with all its GPUs.
        state.verified = sorted(state.faults)
        state.advance()
    state.deadline = None
    return True


def start(run: Runner, check: Check) -> None:
    state, now = run.state, run.now
    if check.name in state.assignment.checks.stopped and _is_periodic(state):
        _finish(run, [check.name], Reason("CheckSkipped", check=check.name, detail="it is stopped"))
        return
    state.enter(Phase.VERIFYING, Reason("Testing"))
    state.needs_cleanup = True
    asked = TestInput(
        run.target_until(now + check.timeout),
        f"{state.assignment.incident} {now}",
        check.test,
        gpus_expected(state) or Gpus(),
        check.name,
        check.slow_percent,
        gives_way=_is_periodic(state),
        beside_pods=_is_asked_for(state, check) and not state.drained,
    )
    run.start(activities.TEST, asked, f"Run the check {check.name}")


def ended(run: Runner, asked: TestInput, outcome: Outcome) -> None:
    state, name, detail = run.state, asked.check, outcome.detail
    if not (check := of_policy(state).get(name)):
        return
    was_slow, state.checks.was_slow = state.checks.was_slow, ""
    if outcome.result is Result.NOT_EMPTY:
        _jobs_are_in_the_way(run, check, detail)
    elif outcome.result is Result.SLOW and was_slow != name:
        # One low figure may be chance.
        state.checks.was_slow = name
        state.note(run.now, Action.TESTED, Reason("CheckRunsAgain", check=name, detail=detail))
    else:
        verdicts: dict[Result, Verdict] = {
            Result.DONE: "passed",
            Result.SLOW: "slow",
            Result.FAILED: "failed",
        }
        _conclude(run, check, verdicts.get(outcome.result, "not-run"), detail)


def joined(run: Runner, _: JoinInput, found: Joined) -> None:
    state, checks = run.state, due(run.state)
    state.checks.until, state.boot_id = 0.0, found.boot_id or state.boot_id
    if found.lacks and checks:
        # A broken driver hits every new node alike, and so is judged as a check is.
        _conclude(run, checks[0], "failed", f"the new node never got ready: {found.lacks}")
    else:
        state.checks.gpus, state.checks.gpus_for = found.gpus, state.occasion


def idle_awaited(run: Runner, target: Target, outcome: Outcome) -> None:
    state = run.state
    if outcome.result is Result.PATIENT:
        run.start(AWAIT_IDLE, target, "Wait for the jobs", waited=SHORT_WAIT)
    elif outcome.result is not Result.DONE:
        skipped = [check.name for check in due(state) if not _must_pass(state, check)]
        _finish(run, skipped, Reason("CheckSkipped", check=skipped, detail=outcome.detail))


def gpus_expected(state: RemediationState) -> Gpus | None:
    assignment, lost = state.assignment, bool(state.faults.keys() & {DEVICE_LOST, ALLOCATABLE_LOW})
    if assignment.checks.is_new:
        return state.checks.gpus
    held = assignment.hold.gpus if assignment.hold else Gpus()
    if _has_no_fault(state):
        # It has served with what it offered, whatever the policy expects.
        return expected_gpus(held, None) or Gpus()
    return expected_gpus(held, assignment.verify.gpus, lost=lost)


def _conclude(run: Runner, check: Check, verdict: Verdict, detail: str) -> None:
    state, now, name = run.state, run.now, check.name
    if verdict == "not-run" and check.new_nodes and state.assignment.checks.is_new:
        # It takes no job untested. If the check is at fault, that soon stops it, with one ticket.
        verdict = "failed"
    result, must_pass = CheckResult(name, verdict, now, detail), _must_pass(state, check)
    if name == VERIFY_TEST and must_pass and verdict != "passed":
        failure = Reason("VerificationFailed", detail=detail)
        transitions.verification_failed(state, failure, now, unknown=not result.has_failed)
        return
    if name != VERIFY_TEST or not must_pass:
        state.checks.results[name] = result
    if verdict == "passed":
        passed = Reason(
            "Tested" if name == VERIFY_TEST else "CheckPassed", check=name, detail=detail
        )
        _finish(run, [name], passed)
    elif result.has_failed:
        # The coordinator raises the fault. If it suspects the check, that may have to run again.
        runs_again = _cannot_skip(state, check) and state.assignment.checks.failure_counts
        _finish(run, [] if runs_again else [name], Reason("CheckFailed", check=name, detail=detail))
    elif must_pass:
        failure = Reason("CheckNotRun", check=name, detail=detail)
        transitions.verification_failed(state, failure, now, unknown=True)
    else:
        _finish(run, [name], Reason("CheckNotRun", check=name, detail=detail))


def _jobs_are_in_the_way(run: Runner, check: Check, detail: str) -> None:
    state, name = run.state, check.name
    undisturbed = state.second_look or state.one_gpu or not state.needs_drain
    if _is_periodic(state):
        _finish(run, [one.name for one in due(state)], Reason("CheckGaveWay", detail=detail))
    elif not _must_pass(state, check):
        until = state.checks.until or run.now + state.assignment.drain.finish_within
        state.checks.until, node = until, state.assignment.node
        waits = Reason("CheckAwaitsJobs", detail=detail, until=until, node=node)
        state.enter(Phase.AWAITING_JOBS, waits)
        run.start(AWAIT_IDLE, run.target_until(until), "Wait for the jobs")
    elif undisturbed and not _has_failed_before(state, check):
        _finish(run, [name], Reason("TestSkipped", detail=detail))
    else:
        _conclude(run, check, "not-run", detail)


def _finish(run: Runner, names: list[str], reason: Reason) -> None:
    state = run.state
    earlier = state.checks.done if state.tested_for == state.occasion else []
    state.checks.done, state.checks.until = [*earlier, *names], 0.0
    transitions.tested(state, reason, run.now)


def _wait(run: Runner, reason: Reason) -> None:
    """Until the coordinator says something new of the checks."""
    run.state.return_permit()
    run.state.enter(Phase.VERIFYING, reason)
    run.wait("time")


def _work(state: RemediationState) -> Work | None:
    work = state.assignment.work
    return work if work and work.kind is Kind.CHECK and work.stage is Stage.ACTIVE else None


def _is_periodic(state: RemediationState) -> bool:
    work = _work(state)
    return bool(work and work.name == PERIODIC and _has_no_fault(state))


def _has_no_fault(state: RemediationState) -> bool:
    return bool(state.faults) and state.faults.keys() <= {Kind.CHECK, Kind.NEW}


def _is_asked_for(state: RemediationState, check: Check) -> bool:
    work = _work(state)
    is_listed = (
        work and check.name in work.checks and (work.name != PERIODIC or _is_periodic(state))
    )
    return bool(is_listed or (check.new_nodes and state.assignment.checks.is_new))


def _must_pass(state: RemediationState, check: Check) -> bool:
    if check.name == VERIFY_TEST:
        return not _has_no_fault(state)
    # A rollout that was called off has changed nothing.
    faults = state.faults.keys() - (
        {Kind.ROLLOUT} if state.work_outcome is WorkOutcome.DROPPED else set()
    )
    return _has_failed_before(state, check) or not faults.isdisjoint(check.after)


def _cannot_skip(state: RemediationState, check: Check) -> bool:
    """A node that was serving goes back to that, when the check itself is in doubt."""
    return _must_pass(state, check) or (check.new_nodes and state.assignment.checks.is_new)


def _has_failed_before(state: RemediationState, check: Check) -> bool:
    """If the evidence names no check, as after a loss of the records, it may be any."""
    keys = {e.key for e in (*state.evidence, *state.assignment.evidence)}
    named = {key.removeprefix(FAILED) for key in keys if key.startswith(FAILED)}
    return check.name in named if named else CHECK_FAILED in state.faults
