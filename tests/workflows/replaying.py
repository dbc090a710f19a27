"""Replays a history as a worker would."""

from unittest.mock import patch

from temporalio.worker import Replayer

from nodeward.adapters.temporal.chunks import records_in
from nodeward.adapters.temporal.connection import CONVERTER
from nodeward.worker import RUNNER, WORKFLOWS
from nodeward.workflows.records import RecordLog


async def replay(history):
    """The decisions that the workflow applied, and the records that it has in the end."""
    decisions, logs, apply = [], [], RecordLog.apply

    def note(log, decision):
        decisions.append(decision)
        logs.append(log)
        apply(log, decision)

    replayer = Replayer(workflows=WORKFLOWS, data_converter=CONVERTER, workflow_runner=RUNNER)
    with patch.object(RecordLog, "apply", note):
        await replayer.replay_workflow(history)
    return decisions, records_in(logs[-1].chunks)
