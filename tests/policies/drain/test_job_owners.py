"""What a drain tells the owners of jobs, with stand-ins for Kubernetes, a webhook and Slack."""

import asyncio
import json
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from aiohttp import web
from pydantic_core import to_json
from temporalio.exceptions import ApplicationError
from temporalio.testing import ActivityEnvironment

from nodeward import names
from nodeward.activities.drain import DrainActivities
from nodeward.activities.job_owners import JobOwners
from nodeward.activities.jobs import JobActivities
from nodeward.activities.memo import Memo
from nodeward.activities.owner_messages import OwnerActivities
from nodeward.adapters.inboxes.places import build_inboxes
from nodeward.adapters.schedulers.extras import Extras
from nodeward.adapters.schedulers.kubernetes.api import Reply
from nodeward.adapters.schedulers.kubernetes.owners import NOTIFY, KubernetesOwners
from nodeward.config.job_owners import Destination
from nodeward.config.slack import Slack
from nodeward.errors import ServiceError
from nodeward.model.owners import Owner
from nodeward.model.planned import REBOOT, Kind, Work
from nodeward.model.wording import moment
from nodeward.policies.drain.jobs import DrainDeadlines
from nodeward.policies.drain.pods import Pod
from nodeward.policies.notifications.owners import cause_for_owners
from nodeward.policies.remediation.activities import DrainInput, ForceInput, JobsInput, Target
from nodeward.policies.spec.drains import DrainPlan
from nodeward.views.sentences import text
from nodeward.workflows import job_owners
from tests.adapters.chat.slack_kit import serving
from tests.policies.drain.test_activity import FREE, KEPT, World
from tests.policies.site import Site

REPLICAS, JOB = Owner("apps/v1", "ReplicaSet", "web-1", "r"), Owner("batch/v1", "Job", "j", "j")
TARGET = Target("n", "uid", "incident", "boot", 0, 0, cause=cause_for_owners(["GPUDeviceLost"]))


def pod(name, controller=JOB, namespace="ns", **more):
    return Pod(namespace, name, name, controller=controller, **more)


class Worker(JobOwners):
    """With a stand-in for Temporal, which runs the workflow when the worker closes."""

    def __init__(self, activities, inboxes):
        super().__init__(self.store, has_inboxes=bool(inboxes))
        self.workflows = defaultdict(job_owners.JobOwnersWorkflow)
        self.activities = {
            names.PLAN_OWNER_MESSAGES: activities.plan,
            names.WRITE_OWNER_EVENTS: activities.write,
            names.SEND_OWNER_MESSAGE: activities.send,
        }

    async def store(self, notice):
        self.workflows[notice.namespace].add(notice)

    async def execute_activity(self, name, given, **_):
        for attempt in range(1, 6):
            place = ActivityEnvironment()
            place.info = replace(place.info, attempt=attempt, scheduled_time=datetime.now(UTC))
            with suppress(ApplicationError):
                return await place.run(self.activities[name], given)
        return None

    async def sleep(self, _):
        pass

    async def wait_condition(self, is_met):
        while not is_met():
            await asyncio.sleep(0.001)

    async def aclose(self):
        await super().aclose()
        with patch.object(job_owners, "workflow", self):
            for one in self.workflows.values():
                await one.run()


class Kubernetes:
    def __init__(self, parents=None, **notify):
        self.parents, self.notify, self.events, self.reads = parents or {}, notify, {}, []
        self.status, self.lost_answers = 0, 0

    async def call(self, method, path, body=None, query=None):
        if self.status:
            return Reply(self.status, {})
        if method == "POST":
            if (name := body["metadata"]["name"]) in self.events:
                return Reply(409, {})
            assert path.split("/")[4] == body["involvedObject"]["namespace"]
            if query == {"dryRun": "All"}:
                return Reply(201, {})
            self.events[name] = body
            if self.lost_answers:
                self.lost_answers -= 1
                raise ServiceError("timed out")
            return Reply(201, {})
        self.reads.append(path)
        name = path.rpartition("/")[2]
        if path.startswith("/api/v1/namespaces/"):
            return Reply(200, {"metadata": {"annotations": {NOTIFY: self.notify.get(name, "")}}})
        if not (found := self.parents.get(name)):
            return Reply(404, {})
        uid, kind = found
        parent = {"apiVersion": "v", "kind": kind, "name": "top", "uid": kind, "controller": True}
        return Reply(200, {"metadata": {"uid": uid, "ownerReferences": [parent]}})

    def worker(self, inboxes=None):
        return Worker(OwnerActivities("lab", KubernetesOwners(self), inboxes), inboxes)

    def told(self):
        events = self.events.values()
        return sorted("{kind}/{name}".format_map(e["involvedObject"]) for e in events)

    async def evicts(self, *pods, inboxes=None):
        """Each time in a new worker, which remembers nothing."""
        worker = self.worker(inboxes)
        worker.evicted(TARGET, pods)
        await worker.aclose()


@pytest.fixture
async def hook():
    hook = SimpleNamespace(got=[], statuses=[])

    async def handler(request):
        status = hook.statuses.pop(0) if hook.statuses else 200
        hook.got += [(request.path, await request.json())] * (status == 200)
        return web.Response(status=status)

    async with serving(handler) as hook.url:
        places = {
            name: Destination(namespaces=[f"{name}*"], webhook={"url": hook.url + name})
            for name in ("ns", "other")
        }
        hook.inboxes = build_inboxes(places, None)
        yield hook
        await hook.inboxes.close()


async def test_each_pod_and_its_top_owner_get_one_event_and_one_message_also_after_a_retry(hook):
    api = Kubernetes({"web-1": ("r", "Deployment"), "j": ("j", "JobSet")}, ns="ns")
    volcano = Owner("batch.volcano.sh/v1alpha1", "Job", "j", "v")
    pods = pod("a"), pod("b"), pod("c", REPLICAS), pod("d", volcano), pod("e", None)
    for _ in range(2):
        await api.evicts(*pods, inboxes=hook.inboxes)
    jobs = ["Deployment/top", "Job/j", "JobSet/top"]
    assert api.told() == [*jobs, *(f"Pod/{name}" for name in "abcde")]
    said = (
        "nodeward evicted the job's pods from node n. The node has a fault: GPUDeviceLost. "
        "The job did not cause this."
    )
    assert {event["message"] for event in api.events.values()} == {said}
    ((_, message),) = hook.got
    assert (message["jobs"], message["text"]) == ([*jobs, "Pod/e"], said)


async def test_an_owner_that_was_replaced_or_has_an_odd_name_is_not_followed():
    api = Kubernetes({"j": ("another", "CronJob")})
    await api.evicts(pod("a"), pod("b", replace(REPLICAS, name="../web?x")))
    assert api.told() == ["Job/j", "Pod/a", "Pod/b", "ReplicaSet/../web?x"]
    assert api.reads == ["/apis/batch/v1/namespaces/ns/jobs/j"]


async def test_a_tenant_hears_only_of_its_own_jobs_and_only_where_the_config_allows(hook):
    api = Kubernetes(ns="ns", other="other", ns2="other", ns3=hook.url + "ns")
    names = ("ns", "other", "ns2", "ns3", "ns4")
    await api.evicts(*(pod(f"of-{name}", None, name) for name in names), inboxes=hook.inboxes)
    heard = {path: message["jobs"] for path, message in hook.got}
    assert (heard, len(hook.got)) == ({"/ns": ["Pod/of-ns"], "/other": ["Pod/of-other"]}, 2)
    refused = [e["involvedObject"] for e in api.events.values() if e["reason"] == "NotNotified"]
    assert sorted(one["namespace"] for one in refused) == ["ns2", "ns3"]


async def test_lost_answers_and_an_outage_lose_and_double_nothing(hook):
    api, hook.statuses = Kubernetes(ns="ns"), [503, 503]
    api.lost_answers = 2
    await api.evicts(pod("a"), inboxes=hook.inboxes)
    assert (api.told(), len(hook.got)) == (["Job/j", "Pod/a"], 1)


async def test_a_later_pod_of_a_job_is_no_news_even_if_its_event_needs_a_retry(hook):
    api = Kubernetes(ns="ns")
    await api.evicts(pod("a"), inboxes=hook.inboxes)
    api.lost_answers = 1
    await api.evicts(pod("b"), pod("c", None), inboxes=hook.inboxes)
    assert [message["jobs"] for _, message in hook.got] == [["Job/j"], ["Pod/c"]]


async def test_a_slack_channel_is_told_once_though_the_answer_is_lost(slack):
    settings = Slack.model_validate(slack.settings)
    place = Destination(namespaces="*", slackChannel=settings.channel)
    inboxes = build_inboxes({"team": place}, settings.model_copy(update={"channel": "C0ELSE"}))
    assert await inboxes.check() == []
    slack.lose_next_reply()
    await Kubernetes(ns="team").evicts(pod("a"), inboxes=inboxes)
    (message,) = slack.threads
    assert "Job/j" in str(message) and "GPUDeviceLost" in str(message)


class Draining(World):
    def __init__(self, api, *pods, inboxes=None):
        super().__init__(*pods)
        self.owners, self.place = api.worker(inboxes), ActivityEnvironment()
        gangs = SimpleNamespace(can_requeue=False, suspended=list, ask_checkpoint=self.agree)
        self.extras = Extras(gangs=gangs)

    async def agree(self, *_):
        return ""

    async def delete(self, pod):
        return await self.evict(pod)

    async def run(self, activity, kind, *more):
        activities = DrainActivities(self, self, owners=self.owners)
        asked = kind(replace(TARGET, deadline=time.time() + 0.05), *more)
        return await self.place.run(getattr(activities, activity), asked)

    async def drain(self, **rules):
        deadlines = DrainDeadlines(DrainPlan(**rules), began=100, asked_at=4e9, request="r")
        return await self.run("drain", DrainInput, deadlines, [], 300)


async def test_only_the_pods_that_were_evicted_are_told_also_those_of_a_try_that_died():
    api, gone = Kubernetes(), {"terminating": True, "controller": None}
    earlier, long_ago = (
        pod("new", evicted_at=time.time(), **gone),
        pod("old", evicted_at=200, **gone),
    )
    world = Draining(api, FREE, KEPT, earlier, long_ago)
    await world.drain()
    await world.run("force", ForceInput, [KEPT, pod("forced", None)])
    await world.owners.aclose()
    assert api.told() == ["Pod/forced", "Pod/free", "Pod/new"]


@pytest.mark.parametrize("has_inboxes", [False, True])
async def test_a_pod_that_went_with_the_worker_that_evicted_it_is_still_told(hook, has_inboxes):
    api, beats, at_death = Kubernetes(ns="ns"), [], []
    inboxes = hook.inboxes if has_inboxes else None
    first = Draining(api, pod("a"), KEPT, inboxes=inboxes)
    first.place.on_heartbeat = lambda *details: beats.append(to_json(details))

    async def evict(_):
        at_death.append(beats[-1])
        return ""

    # The first worker's notices are never delivered.
    first.evict = evict
    await first.drain()
    second = Draining(api, KEPT, inboxes=inboxes)
    second.place.info = replace(second.place.info, heartbeat_details=json.loads(at_death[0]))
    await second.drain()
    await second.owners.aclose()
    assert api.told() == ["Job/j", "Pod/a"]
    assert [message["jobs"] for _, message in hook.got] == [["Job/j"]] * has_inboxes


async def test_heartbeats_carry_a_pod_until_its_notice_is_stored(hook):
    owners, memo, place = Kubernetes().worker(hook.inboxes), Memo(), ActivityEnvironment()
    place.run(owners.about_to_evict, TARGET, [FREE], memo)
    owners.evicted(TARGET, [FREE])
    place.run(owners.about_to_evict, TARGET, [], memo)
    assert memo.evicting == [["ns", "free", "free"]]
    await owners.stored()
    place.run(owners.about_to_evict, TARGET, [], memo)
    assert not memo.evicting


async def test_a_checkpoint_request_of_a_try_that_died_is_told():
    api = Kubernetes()
    world = Draining(api, pod("a", gpus=1, checkpoint_asked="r"))
    await world.drain(mode="checkpoint")
    await world.owners.aclose()
    assert [event["reason"] for event in api.events.values()] == ["CheckpointRequested"] * 2


@pytest.mark.parametrize("status", [403, 500])
async def test_a_drain_stores_its_notices_and_does_not_wait_for_their_events(status):
    api = Kubernetes()
    api.status, world = status, Draining(api, FREE)
    async with asyncio.timeout(5):
        assert (await world.drain()).result == "done"
    # A worker that is killed now has left the notice with Temporal.
    assert len(world.owners.workflows) == 1
    await world.owners.aclose()


async def test_a_checkpoint_request_has_its_deadline():
    api = Kubernetes()
    world = Draining(api, pod("a", gpus=1))
    await world.drain(mode="checkpoint", checkpointWithin="10m")
    await world.owners.aclose()
    assert api.told() == ["Job/j", "Pod/a"]
    assert all(f"before {moment(4e9 + 600)}" in e["message"] for e in api.events.values())


@pytest.mark.parametrize(("ago", "messages"), [(0, 1), (7200, 0)])
async def test_a_job_that_may_finish_is_told_its_deadline_when_the_wait_begins(hook, ago, messages):
    """After two hours, Kubernetes has forgotten the first Event."""
    api, began = Kubernetes(ns="ns"), time.time() - ago

    async def pods(_):
        return [pod("a", gpus=1), pod("replica", REPLICAS, serves=True)]

    owners, scheduler = api.worker(hook.inboxes), World()
    scheduler.pods = pods
    list_jobs = JobActivities(scheduler, scheduler, owners=owners).list_jobs
    deadlines = DrainDeadlines(DrainPlan(mode="finish", finishWithin="3h"), began=began)
    # The first is a list for an approval or a ticket, and no drain.
    for target in (replace(TARGET, incident="other", cause=None), TARGET, TARGET):
        await ActivityEnvironment().run(list_jobs, JobsInput(target, deadlines))
    await owners.aclose()
    assert (api.told(), len(hook.got)) == (["Job/j", "Pod/a"], messages)
    assert all(f"until {moment(began + 10800)}" in e["message"] for e in api.events.values())


def test_a_drain_is_given_the_fault_or_the_planned_work():
    site = Site(2)
    site.fire("n0")
    site.roll(racks=[["n1"]], reason="for the job of another team")
    site.run(until=lambda: site.doing("n1") == "drain")
    causes = [text(next(iter(site.running["n1"].values())).input.target.cause)]
    assert causes == ["This is for planned work (Rollout kernel). The job did not cause this."]
    notice = Work(Kind.NOTICE, "1", "gcp", REBOOT, deadline=4e9)
    assert moment(4e9) in text(cause_for_owners([notice.kind], notice))
    assert "fault: GPUDeviceLost." in text(cause_for_owners([notice.kind, "GPUDeviceLost"], notice))
