"""Times a remediation by the workflow's clock, so a step that changes workers is counted once."""

import logging
from typing import NoReturn

from temporalio import workflow

from nodeward.policies.remediation.state import RemediationState
from nodeward.policies.remediation.timings import TIMINGS_LOGGER, clock

_log = logging.getLogger(TIMINGS_LOGGER)


async def keep_time(case: RemediationState) -> NoReturn:
    while True:
        await workflow.wait_condition(lambda: case.phase is not case.timed_phase)
        for timing in clock(case, workflow.time()):
            if not workflow.unsafe.is_replaying():
                _log.info("%s", timing, extra={"news": [timing]})
