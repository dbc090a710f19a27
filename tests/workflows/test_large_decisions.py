"""A decision that is too large for one event is recorded in parts."""

from dataclasses import replace

from temporalio.testing import ActivityEnvironment

from nodeward.activities import history_limits
from nodeward.activities.decide_node import NodeDecider
from nodeward.adapters.temporal import chunks
from nodeward.model.protocol import DecideInput, Event


async def test_a_part_that_is_asked_for_again_is_the_same_part(monkeypatch):
    monkeypatch.setattr(history_limits, "_MOST_TEXT", 500)
    monkeypatch.setattr(chunks, "_RECORDS_PER_CHUNK", 2)
    assignment = '{"number": 1, "cluster": "c", "node": "n", "incident": "i"}'
    asked = DecideInput("", {"signal-0": Event("assignment", assignment)}, 1e9, "", "", chunks=[])
    run, decide = ActivityEnvironment().run, NodeDecider(client=None).decide

    parts = [await run(decide, asked)]
    while parts[-1].more:
        asked = replace(asked, revision=parts[0].revision, chunks=None, part=len(parts))
        parts.append(await run(decide, asked))
        # As after a workflow task that failed.
        assert await run(decide, asked) == parts[-1]
    assert len(parts) > 2
    assert {"version", "assignment", "pending"} <= {
        *chunks.records_in(chunk for part in parts for chunk in part.chunks)
    }
    assert (await run(NodeDecider(client=None).decide, asked)).needs_records
