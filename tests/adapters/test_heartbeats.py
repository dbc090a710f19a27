"""Temporal Cloud bills each heartbeat, so a long wait sends few."""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import timedelta
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest
from temporalio.testing import ActivityEnvironment

from nodeward.activities import reboot, steps, verify
from nodeward.activities.jobs import JobActivities
from nodeward.activities.tickets import TicketActivities
from nodeward.errors import ServiceError
from nodeward.model.fields import HOUR
from nodeward.model.protocol import StartActivity
from nodeward.model.reasons import Reason
from nodeward.model.runbooks import ISOLATE, Step
from nodeward.model.tickets import TicketStatus
from nodeward.policies.drain.jobs import Job
from nodeward.policies.drain.pods import Pod
from nodeward.policies.machine import ACTIVITIES, SHORT_WAIT, ActivityEnded
from nodeward.policies.remediation.activities import (
    AwaitBootInput,
    JobsInput,
    Result,
    TicketChange,
    Watch,
)
from nodeward.policies.spec.drains import DrainPlan
from tests.adapters.remedy_kit import Cluster, perform, target
from tests.policies.remediation.workflow import Workflow


def timeouts(flow, name):
    return [one.heartbeat for one in flow.given(StartActivity) if one.name == name]


async def seconds_between_beats(timeout, monkeypatch):
    slept = asyncio.get_running_loop().create_future()

    async def sleep(seconds):
        slept.set_result(seconds)
        await asyncio.Future()

    async def wait():
        async with steps.heartbeating():
            return await slept

    monkeypatch.setattr(
        steps, "asyncio", SimpleNamespace(sleep=sleep, create_task=asyncio.create_task)
    )
    environment = ActivityEnvironment()
    environment.info = replace(environment.info, heartbeat_timeout=timedelta(seconds=timeout))
    return await environment.run(wait)


async def test_twelve_hours_for_a_job_cost_few_heartbeats_and_the_eviction_is_watched(monkeypatch):
    flow = Workflow(by_hand=["listJobs"], drain=DrainPlan(mode="finish"))
    jobs = [Job("train", [], 1, 8, spared_until=flow.now + 12 * HOUR)]
    for seconds in (SHORT_WAIT, 12 * HOUR):
        flow.end("listJobs", jobs=jobs)
        flow.now += seconds
        flow.end("awaitJobs", Result.DONE)
    flow.end("listJobs")
    flow.assign(permit=2)
    flow.end("listJobs")
    flow.reach("verify")
    first, rest = [await seconds_between_beats(t, monkeypatch) for t in timeouts(flow, "awaitJobs")]
    assert SHORT_WAIT / first + (12 * HOUR - SHORT_WAIT) / rest == 778
    assert [timeouts(flow, name) for name in ("drain", "reboot", "awaitBoot")] == [[8]] * 3


def test_a_ticket_that_stays_open_is_watched_with_few_heartbeats():
    flow = Workflow(ISOLATE, reads_tickets=True)
    (watch,) = (one for one in flow.running.values() if one.name == "watchTicket")
    flow.now += SHORT_WAIT
    unchanged = TicketChange(watch.input.known)
    flow.tell(ActivityEnded(watch.id, ACTIVITIES[watch.name], watch.input, unchanged))
    assert timeouts(flow, "watchTicket") == [8, 240]


def test_a_wait_for_prometheus_gets_few_heartbeats_only_once_it_is_long():
    flow = Workflow().reach("verify")
    flow.end("verify", Result.REFUSED, reason=Reason("VerificationAwaitsPrometheus", detail=""))
    flow.end("verify", Result.PATIENT)
    assert timeouts(flow, "verify") == [8, 8, 240]
    assert flow.given(StartActivity)[-1].input.prometheus == "await"


@pytest.mark.parametrize("what", ["jobs", "ticket", "Prometheus"])
async def test_a_wait_returns_when_it_grows_long(what, monkeypatch):
    async def standing(_):
        return TicketStatus()

    @asynccontextmanager
    async def watch_pods(_):
        pods = [Pod("team", "train", "uid")]
        yield SimpleNamespace(pods=pods, changed=lambda within: asyncio.sleep(0.001))

    monkeypatch.setattr(steps, "SHORT_WAIT", 0.01)
    if what == "ticket":
        watch = TicketActivities(SimpleNamespace(poll_every=0.001, standing=standing), None).watch
        waiting = perform(watch, Watch("1", TicketStatus()))
    elif what == "Prometheus":
        monkeypatch.setattr(verify, "_ASK_AGAIN_AFTER", 0.001)
        step = verify.VerifyActivities(Cluster(), Cluster(), None, None)
        step._readings = AsyncMock(side_effect=ServiceError("down"))
        waiting = perform(step.verify, SimpleNamespace(target=target(), prometheus="await"))
    else:
        cluster = Cluster()
        cluster.watch_pods = watch_pods
        deadlines = SimpleNamespace(
            spares=lambda *_: {"uid": 2**32}, wants_checkpoint=bool, rules=DrainPlan()
        )
        waiting = perform(
            JobActivities(cluster, cluster).await_jobs, JobsInput(target(), deadlines)
        )
    await asyncio.wait_for(waiting, 2)


@pytest.mark.parametrize(("many", "asks"), [(False, True), (True, False)])
async def test_many_nodes_that_boot_ask_seldom_about_their_requests(many, asks, monkeypatch):
    monkeypatch.setattr(reboot, "_FIRST_PAUSE", 0.001)
    monkeypatch.setattr(steps, "_FIRST_REPORT_AFTER", 0)
    cluster, driver = Cluster(), SimpleNamespace(trouble=AsyncMock(return_value=""))
    cluster.signal_remediation = AsyncMock()
    step = reboot.RebootActivities(cluster, cluster, {Step.REBOOT: driver})
    await perform(step.await_boot, AwaitBootInput(target(0.3), Step.REBOOT, 0, "", many))
    # The deadline causes one question.
    assert (driver.trouble.await_count > 1) is asks
    # The workflow shows this wait from the start.
    cluster.signal_remediation.assert_not_awaited()
