"""The engine keeps its promises in a few worlds, and the judge finds a bug against each promise."""

import ast
import inspect
import os
import subprocess
import sys
import textwrap
from collections import Counter
from pathlib import Path

import pytest

from nodeward.activities.jobs import JobActivities
from nodeward.activities.reboot import RebootActivities
from nodeward.model.nodes import Node
from nodeward.policies.coordinator import alerts, breaker, closing, gates, remediations
from nodeward.policies.coordinator.state import State
from nodeward.policies.coordinator.usage import Scope
from nodeward.policies.fleet import machine as fleet
from nodeward.policies.records import Recorder
from nodeward.policies.remediation import approvals, proof, rechecks, steps
from nodeward.server.routing import Router
from nodeward.views import blindness
from tests.simulation import judge, log
from tests.simulation.report import describe, simulate

ROOT = Path(__file__).parents[2]
# Each is the promise that it breaks, a function of the engine, and a change to its source.
BUGS = {
    "alerts after a new run are dropped": (
        *(1, alerts.receive),
        *("in batch.alerts:", "in batch.alerts[:7]:"),
    ),
    "one slot too many": (2, Scope.no_slot, "< limit", "<= limit"),
    "an hour is a minute": (2, Scope.spent, "HOUR)", "60)"),
    "a node does not cool": (2, gates.budget_gate, "cooling * MINUTE", "0"),
    "the fleet forgets a cluster's slots": (2, fleet._lease, "in share.usage.healing", "in ()"),
    "the fleet's breaker never trips": (2, fleet._storm, "faulted <=", "faulted / 9 <="),
    "the pool's breaker never trips": (2, breaker._verdict, "len(faulted) <=", "0 <="),
    "a reboot does not look for pods": (3, RebootActivities._guard, "if left:", "if False:"),
    "a reboot ignores its intent": (4, RebootActivities._reboot, "node.reboot_intent", "None"),
    "verification ignores the readings": (5, proof.failed_check, "failed or not readings", "True"),
    "a release lifts any cordon": (6, Node.stays_cordoned.fget, " or is_foreign", ""),
    "no answer is a yes": (
        *(7, approvals.remind_or_expire),
        *("transitions.escalate(state, why, now)", "state.approved_until[asked.step] = now + 999"),
    ),
    "nobody is reminded": (8, steps.await_person, "state.assignment.timeouts.reminder", "1e9"),
    "spent budget is not recorded": (
        *(9, Recorder._write),
        *("in value.items():", "in value.items() if name != 'spend' else ():"),
    ),
    "a fault is not read again": (10, rechecks.read_again, "if is_fresh or", "if True or"),
    "one sample is enough": (10, gates.disruption_gate, "found.due or committed", "True"),
    "another cluster's alert counts": (
        *(10, Router.route),
        *('named in ("", value)', 'named in (value, "elsewhere")'),
    ),
    "any job is a gang": (10, JobActivities._requeue_broken, "and here[0].gang ", ""),
    "a release hides the fault": (11, closing.close, "if by and not (", "if False and not ("),
    "one node's error stops all": (
        11,
        State.isolating.__wrapped__,
        "except Exception",
        "except OSError",
    ),
    "a blind engine says nothing": (
        11,
        blindness.blindness,
        "if state.metrics_trouble",
        "if False",
    ),
    "a pause stops nothing": ("stops", gates.paused, "if state.all_paused", "if False"),
    "a slot leaks": ("end", remediations.progressed, "incident.permit = 0", "pass"),
}


def plant(monkeypatch, function, old, new):
    """Change the function itself, however it has been imported."""
    source = textwrap.dedent(inspect.getsource(function))
    assert source.count(old) == 1, f"{function.__qualname__} has changed. Plant the bug anew."
    module = compile(source.replace(old, new), function.__code__.co_filename, "exec")
    (code,) = (one for one in module.co_consts if inspect.iscode(one))
    monkeypatch.setattr(function, "__code__", code)


def test_no_promise_is_broken():
    counts = Counter()
    for outcome in map(simulate, range(1, 8)):
        assert not outcome.offences, describe(outcome)
        counts += outcome.counts
    happened = ("reboots", "tickets", "crashes", "decisions lost", "reports to the fleet")
    assert all(counts[name] for name in happened), counts


def test_the_judge_imports_nothing_of_the_engine():
    for module in (judge, log):
        tree = ast.parse(inspect.getsource(module))
        imports = [one for one in ast.walk(tree) if isinstance(one, ast.Import | ast.ImportFrom)]
        assert not [one for one in map(ast.unparse, imports) if "nodeward" in one]


@pytest.mark.slow
def test_a_seed_replays_exactly_in_another_process():
    def logs(hash_seed, seeds):
        script = (
            "from tests.simulation.world import World\n"
            f"logs = {{seed: World(seed).run().log for seed in {seeds}}}\n"
            "for seed in sorted(logs): print(*map(repr, logs[seed]), sep='\\n')"
        )
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        return subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, env=environment)

    # In another order too, so that no world leaves anything behind for the next.
    first, second = logs("1", range(1, 9)), logs("2", range(8, 0, -1))
    assert first.splitlines() == second.splitlines()


@pytest.mark.slow
@pytest.mark.parametrize("name", BUGS)
def test_the_judge_finds_a_planted_bug(monkeypatch, name):
    promise, *bug = BUGS[name]
    plant(monkeypatch, *bug)
    broken = (
        one for one in map(simulate, range(1, 81)) if promise in (o.promise for o in one.offences)
    )
    outcome = next(broken, None)
    assert outcome
    assert f"--seed {outcome.seed}" in describe(outcome)
    assert outcome.timeline
    monkeypatch.undo()
    assert not simulate(outcome.seed).offences
