"""One cluster: its machines, its workflows, and the worker that serves them."""

from nodeward.model.runbooks import RESTARTS
from nodeward.policies.coordinator.state import Setup
from nodeward.policies.spec.budgets import Limits
from nodeward.views.status import status_of
from tests.simulation.log import Line, Screen, Shown
from tests.simulation.machines import Machine
from tests.simulation.people import People
from tests.simulation.policies import MENU
from tests.simulation.worker import Worker
from tests.simulation.workflows import CoordinatorWorkflow, RemediationWorkflow

_RACK_SIZE = 6


class Cluster:
    def __init__(self, world, name):
        self.world, self.name, self.clock, self.random = world, name, world.clock, world.random
        random = self.random
        # Every cluster has the same names, so an alert that goes astray finds a node.
        self.machines = {
            f"n{number}": Machine(self, f"n{number}", f"r{number // _RACK_SIZE}")
            for number in range(random.choice([12, 24, 36]))
        }
        slots, per_hour = random.choice([(None, None), (None, None), (2, None), (None, 8)])
        limits = Limits.model_validate(
            {"maxHealConcurrency": slots, "maxHealNodesPerHour": per_hour}
        )
        self.setup = Setup(
            has_metrics=True,
            remedies=[*RESTARTS],
            limits=limits,
            has_gangs=random.random() < 0.3,
            fleet=world.fleet and world.fleet.rules,
        )
        self.log("", "cluster", {n: m.rack for n, m in self.machines.items()}, slots, per_hour)
        if world.fleet:
            self.log("", "fleet", *world.fleet.limits)
        self.rules = random.choice(MENU)
        self.log("", "policy", self.rules)
        # The services that are down, and the nodes on which a cordon raises an exception.
        self.down, self.unwritable, self.switch = set(), set(), ""
        self.coordinator = CoordinatorWorkflow(self)
        self.remediations, self.people = {}, People(self)
        self.worker = Worker(self)
        self.coordinator.wake()

    def log(self, node, what, *details):
        clock = self.clock
        self.world.log.append(Line(clock.elapsed, clock.now, self.name, node, what, details))

    @property
    def troubled(self):
        return [one for one in self.machines.values() if one.faults or one.node.hold]

    def machine_of(self, pod):
        return next((one for one in self.machines.values() if pod.uid in one.pods), None)

    def node_changed(self, node):
        lag = self.random.uniform(0, 3) if self.world.happens(0.05) else 0.001
        self.clock.after(lag, self._watched, self.worker, node)

    def deliver(self, delivery):
        assignment = delivery.assignment
        if delivery.start and assignment.node not in self.remediations:
            self.remediations[assignment.node] = RemediationWorkflow(self, assignment)
        if workflow := self.remediations.get(assignment.node):
            workflow.tell(assignment)
            if assignment.permit:
                self.log(assignment.node, "permit delivered")
        return bool(workflow)

    def show(self):
        """Run `nodeward status`."""
        if self.worker.is_dead:
            return None
        self.log("", "status", screen := self._screen())
        return screen

    def edit_policy(self, rules):
        self.rules = rules
        self.log("", "policy", rules)
        self.world.counts["policy edits"] += 1
        self.worker.read_policy()

    def set_down(self, service, is_down):
        if is_down == (service in self.down):
            return
        self.down ^= {service}
        self.log("", "down", service, is_down)
        self.switch = "The ConfigMap exists." * ("switch" in self.down)
        if not self.worker.is_dead:
            self.worker.probe()
            if service == "switch":
                self.worker.scheduler.inventory.set_switch(self.switch)
            elif service == "watch":
                self.worker.list_nodes()

    def crash(self, node=""):
        """The worker is killed, perhaps in the middle of a step on `node`."""
        if self.worker.is_dead:
            return
        self.log("", "down", "worker", True)
        self.world.counts["crashes"] += 1
        self.worker.is_dead = True
        for workflow in (self.coordinator, *self.remediations.values()):
            workflow.worker_died()
        self.clock.after(self.random.choice([1, 8, 8, 20, 20, 120, 900]), self._restart, node)

    def _restart(self, node):
        self.log("", "down", "worker", False)
        self.worker, before = Worker(self), self._screen()
        self.coordinator.reload()
        self.log("", "restarted", before, self._screen())
        self.coordinator.worker_started()
        for name, workflow in self.remediations.items():
            if name == node or self.random.random() < 0.2:
                workflow.reload()
            workflow.worker_started()

    def _watched(self, worker, node):
        if not (worker.is_dead or "watch" in self.down):
            worker.scheduler.see(node)

    def _screen(self):
        status = status_of(self.coordinator.machine.state, self.clock.now)
        nodes = {
            view.node: Shown(
                view.id,
                view.phase.value,
                view.reason,
                view.waiting_for or "",
                view.faults,
                view.approval.id if view.approval else "",
                str(view.approval.step) if view.approval else "",
            )
            for view in status.incidents
        }
        pools = status.pools
        return Screen(
            nodes,
            {key: gauge.used for pool in pools for key, gauge in pool.budgets.items()},
            any(pool.paused for pool in pools),
            any(pool.breaker for pool in pools),
            sorted(status.warnings),
            [one.name for one in status.rollouts if one.phase in ("running", "paused")],
        )
