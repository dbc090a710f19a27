"""One worker process, from its start to its crash. Its activities are the real ones."""

import asyncio
from contextlib import asynccontextmanager
from types import SimpleNamespace

from nodeward.activities.actions import ActionActivities
from nodeward.activities.coordination import CoordinationActivities
from nodeward.activities.drain import DrainActivities
from nodeward.activities.idle import IdleActivities
from nodeward.activities.jobs import JobActivities
from nodeward.activities.node_cache import NodeCache
from nodeward.activities.readings import ReadingActivities
from nodeward.activities.reboot import RebootActivities
from nodeward.activities.steps import WaitReporter
from nodeward.activities.verify import VerifyActivities
from nodeward.errors import ServiceError
from nodeward.faults.bundle import DiagnosticBundle
from nodeward.model.runbooks import RESTARTS, Step
from nodeward.model.tickets import Posted, TicketRef
from nodeward.policies.remediation.activities import Outcome, Result, StepWaits
from tests.simulation import services
from tests.simulation.policies import spec_of


class Worker:
    def __init__(self, cluster):
        self.cluster, self.is_dead = cluster, False
        self._world, self._clock, self._random = cluster.world, cluster.clock, cluster.random
        self.scheduler = scheduler = services.Scheduler(self)
        self.list_nodes()
        boots = {name: machine.booted_at for name, machine in cluster.machines.items()}
        scheduler.inventory.boots.recall(boots, self._clock.now)
        self._policies = SimpleNamespace(specs={}, listeners=[])
        self.read_policy()
        self.nodes = NodeCache(scheduler.inventory, self._policies, cluster.setup)
        self.nodes.changed = SimpleNamespace(set=cluster.coordinator.wake)
        scheduler.inventory.switch_listeners.append(cluster.coordinator.wake)
        self.probe()

        workflows, metrics = services.Workflows(self), services.Prometheus(self)
        drivers = {remedy: services.Power(self, remedy) for remedy in RESTARTS}
        coordination = CoordinationActivities(scheduler, workflows)
        readings, jobs = ReadingActivities(metrics), JobActivities(scheduler, workflows)
        drain = DrainActivities(scheduler, workflows, metrics)
        reboot = RebootActivities(scheduler, workflows, drivers, metrics)
        verify = VerifyActivities(scheduler, workflows, metrics, drivers[Step.REBOOT])
        runners = {"flash": services.Flash(self)}
        actions = ActionActivities(scheduler, workflows, runners, cluster.name, metrics)
        for steps in (jobs, drain, reboot, verify, actions):
            steps._reporting = self._reporting
        self.activities = {
            "cordon": coordination.cordon,
            "deliverAssignments": coordination.deliver,
            "findEndedRemediations": coordination.find_ended,
            "readNodeUids": coordination.read_uids,
            "removeStaleHolds": coordination.remove_stale_holds,
            "findIdle": IdleActivities(scheduler).find_idle,
            "confirmFaults": readings.confirm,
            "readAgain": readings.read_again,
            "listJobs": jobs.list_jobs,
            "awaitJobs": jobs.await_jobs,
            "requeueBrokenGangs": jobs.requeue_broken,
            "drain": drain.drain,
            "forceDrain": drain.force,
            "runAction": actions.run,
            "reboot": reboot.reboot,
            "awaitBoot": reboot.await_boot,
            "withdrawReboot": reboot.withdraw,
            "verify": verify.verify,
            "uncordon": verify.uncordon,
            "reportToFleet": lambda report: cluster.world.fleet.report(self, report),
            "postTicket": self._post_ticket,
            "collectEvidence": self._collect,
            "cleanUp": _giving(Outcome(Result.DONE)),
            "archiveRecords": _giving(None),
            "findGpuStrikes": _giving([]),
        }

    def list_nodes(self):
        for machine in self.cluster.machines.values():
            self.scheduler.see(machine.node)
        self.scheduler.inventory.set_switch(self.cluster.switch)
        self.scheduler.inventory.trouble = "The watch is broken." * ("watch" in self.cluster.down)

    def read_policy(self):
        self._policies.specs = {self.cluster.rules.name: spec_of(self.cluster.rules)}
        for listener in self._policies.listeners:
            listener()

    def probe(self):
        self.nodes.set_monitoring("Prometheus is down" * ("Prometheus" in self.cluster.down))

    async def hop(self, node, service="", may_fail=True):
        """This comes before and after every side effect, and is where things go wrong."""
        if not self.is_dead and self._random.random() < self._world.trouble:
            await self._go_wrong(node, may_fail)
        if self.is_dead:
            raise asyncio.CancelledError
        if service in self.cluster.down:
            raise ServiceError(f"{service} is down")

    async def _go_wrong(self, node, may_fail):
        luck = self._random.random()
        if luck < 0.2:
            self.cluster.crash(node)
        elif luck < 0.35 and may_fail:
            self._world.counts["calls failed"] += 1
            raise ServiceError("The connection was reset")
        else:
            if luck < 0.8 and node:
                self.cluster.people.meddle(self.cluster.machines[node])
            await self._clock.pause(self._random.uniform(0, 2))

    @asynccontextmanager
    async def _reporting(self, target):
        """The real one polls twice a second. Here, a step says once what it waits for."""
        reporter = WaitReporter()

        def report():
            workflow = self.cluster.remediations.get(target.node)
            if workflow and reporter.reason not in (None, reporter.at_start):
                workflow.tell(StepWaits(target.plan, reporter.reason))

        first = self._clock.after(1.5, report)
        if self._world.happens(0.05):
            # This one may come after the step has ended.
            self._clock.after(self._random.uniform(0, 10), report)
        try:
            yield reporter
        finally:
            first.cancel()

    async def _collect(self, asked):
        """It comes between the drain and the remedy: the worst time for a pod to arrive."""
        if self._world.happens(0.05, "pods that came after the drain"):
            self.cluster.machines[asked.node].add_pod("tolerant")
            await self._clock.pause(self._random.uniform(0, 30))
        return DiagnosticBundle(0)

    async def _post_ticket(self, asked):
        notice = asked.notice
        try:
            await self.hop(notice.node, "tracker")
        except ServiceError as error:
            return Posted(asked.ref, str(error))
        self.cluster.log(notice.node, "ticket", notice.event, notice.key, notice.nodes)
        return Posted(TicketRef(notice.key))


def _giving(result):
    async def activity(_):
        return result

    return activity
