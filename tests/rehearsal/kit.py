"""Short traces, and the commands run inside the test's own process."""

import json

from typer.testing import CliRunner

from nodeward.cli.commands import app
from nodeward.policies.spec.policy import Spec
from nodeward.rehearsal.assumptions import Assumptions
from nodeward.rehearsal.run import rehearse
from nodeward.rehearsal.traces.trace import Fault
from tests import builders

# A Monday, at midnight in UTC.
START = 1_704_067_200.0
# Nothing is left to chance, so that times can be worked out by hand.
EXACT = {
    "nodes": 20,
    "spread": 0,
    "rebootCures": 1,
    "drainTime": "2m",
    "rebootTime": "6m",
    "busy": 1,
}


def fault(node, kind=builders.LOST, at=0, lasts=None, **more):
    end = None if lasts is None else START + at + lasts
    return Fault(node, kind, START + at, end, type=kind, **more)


def run(faults, assume=None, **policy):
    spec = Spec.model_validate(builders.spec(**{"verify": {"stableFor": "2m"}, **policy}))
    return rehearse(faults, "gpu", spec, Assumptions.model_validate(EXACT | (assume or {})))


def actions(rehearsed, node=None):
    inputs = ("fault-seen", "fault-resolved", "reminded")
    return [
        e.action
        for e in rehearsed.audit_entries
        if e.action not in inputs and node in (None, e.node)
    ]


def write_policy(file, **policy):
    file.write_text(json.dumps(builders.manifest("gpu", builders.spec(**policy))))
    return file


def nodeward(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout
