import asyncio
import json
import logging

from pydantic_core import to_json

from nodeward import names
from nodeward.adapters.temporal.chunks import pack
from nodeward.app.audit import audit_log
from nodeward.model.audit import Action, Entry
from nodeward.model.reasons import Reason


async def test_a_storm_is_written_before_the_worker_can_complete_its_workflow_task(tmp_path):
    """A replay logs nothing, so a kill would lose any line that is written later."""
    nodes = [f"gpu-{number}" for number in range(3000)]
    entries = [Entry(0.0, "lab", Action.CORDONED, Reason("Cordoned"), node=node) for node in nodes]
    data, file = pack(to_json(entries).decode()), tmp_path / "audit.log"

    with audit_log(file):
        # The worker runs workflow code in a thread, and completes the task once that returns.
        await asyncio.to_thread(logging.getLogger(names.ENTRIES_LOGGER).info, data)
        assert [json.loads(line)["node"] for line in file.read_text().splitlines()] == nodes
