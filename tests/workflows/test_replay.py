"""Recorded histories replay to the same decisions and state, whatever the rules have become."""

import gzip
from pathlib import Path

import pytest
from temporalio.client import WorkflowHistory
from temporalio.workflow import NondeterminismError

from nodeward.adapters.temporal.chunks import records_in
from nodeward.adapters.temporal.recovery import read_recorded
from nodeward.model.incidents import Phase
from nodeward.policies.coordinator import state as coordinator
from nodeward.policies.remediation import state as remediation
from tests.workflows.replaying import replay
from tests.workflows.rule_changes import RULES, a_gate_is_reworded

RECORDED = sorted(Path(__file__).parent.glob("histories/*/*.json.gz"))


def read(name, edit=str):
    file = name if isinstance(name, Path) else next(f for f in RECORDED if f.name.startswith(name))
    return WorkflowHistory.from_json("recorded", edit(gzip.decompress(file.read_bytes()).decode()))


@pytest.mark.parametrize("file", RECORDED, ids=lambda file: f"{file.parent.name}/{file.name}")
async def test_a_history_replays_to_a_state_that_can_be_read(file):
    _, records = await replay(read(file))
    assert records == records_in((await read_recorded(read(file))).chunks)
    machine = coordinator if file.name.startswith("coordinator") else remediation
    assert machine.SCHEMA.read(records)[1] == {}
    # A field that is renamed without a migration would be dropped in silence.
    assert {key.partition("/")[0] for key in records} <= {*machine.SCHEMA.fields, "version"}


@pytest.mark.parametrize("change", [*RULES, a_gate_is_reworded])
async def test_a_changed_rule_changes_nothing_that_was_recorded(change, monkeypatch):
    names = ("coordinator-every-phase", "coordinator-tripped", "remediation-climbed")
    before = [await replay(read(name)) for name in names]
    change(monkeypatch)
    after = [await replay(read(name)) for name in names]
    assert after == before

    busy, tripped = (coordinator.SCHEMA.read(records)[0] for _, records in after[:2])
    assert len(busy.spend) == 10
    assert [i.reason.code for i in busy.incidents.values() if i.phase is Phase.QUEUED]
    assert tripped.pools["gpu"].tripped
    climbed = remediation.SCHEMA.read(after[2][1])[0]
    assert "NextRung" in [note.reason.code for note in climbed.notes]


@pytest.mark.parametrize("change", RULES)
def test_another_test_fails_for_each_changed_rule(change, monkeypatch):
    RULES[change]()
    change(monkeypatch)
    with pytest.raises((AssertionError, ValueError)):
        RULES[change]()


def test_every_phase_of_a_remediation_is_recorded():
    before_any_workflow = {Phase.REPORTED, Phase.DRY_RUN, Phase.OBSERVING}
    wanted = {f"remediation-{phase}.json.gz" for phase in {*Phase} - before_any_workflow}
    assert wanted <= {file.name for file in RECORDED}


async def test_a_change_to_the_loop_would_be_noticed():
    other = read("remediation-closed", lambda t: t.replace('{"name": "verify"}', '{"name": "x"}'))
    with pytest.raises(NondeterminismError):
        await replay(other)
