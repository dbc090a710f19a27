"""The planned work of a chaos run: a rollout with an action and a check, and checks on demand."""

import asyncio

from nodeward.lab.machines import Machine
from tests.engine.kubelet import kubelet_of
from tests.rig import CONTAINERS

POLICY = {
    "runbooks": [
        {"name": "firmware", "steps": ["cordon", "drain", "flash", "reboot", "verify", "uncordon"]}
    ],
    "checks": [{"name": "burn", "podTemplate": "burn", "after": ["Rollout"]}],
}
ROLLOUT = {"name": "firmware", "selector": "rolled", "runbook": "firmware", "maxUnavailable": 4}


class PlannedWork:
    def __init__(self, lab, post):
        self.lab, self.fleet, self._post = lab, lab.fleet, post
        self.records = {"rolled": set(), "to_check": set(), "actions": [], "checks": []}

    async def prepare(self, stack, rolled, checked):
        """Call it before the nodes to be rolled are added. Adds the idle nodes to check."""
        kubelet = await stack.enter_async_context(kubelet_of(self))
        kubelet.program = self._run_check
        template = {"metadata": {"name": "burn"}, "template": {"spec": CONTAINERS}}
        await self.lab.kubernetes.create("/api/v1/namespaces/nodeward/podtemplates", template)
        for machine in rolled:
            machine.labels["rolled"], machine.kubelet_port = "yes", kubelet.port
            self.records["rolled"].add(machine.name)
        for number in range(checked):
            idle = Machine(f"idle-{number}", {"pool": "main"}, kubelet_port=kubelet.port)
            self.records["to_check"].add((await self.fleet.add(idle)).name)

    def run_action(self, name):
        self.records["actions"].append(name)
        self._must_be_empty(self.fleet.machines[name], "flashed")

    def _run_check(self, machine, _):
        self.records["checks"].append(machine.name)
        self._must_be_empty(machine, "checked")
        return 0, "passed"

    def _must_be_empty(self, machine, what):
        # This copy of the pods may lag, but never behind an eviction that was answered long ago.
        jobs = (pod for pod in self.fleet.jobs_on(machine) if "-job" in pod["metadata"]["name"])
        if any("deletionTimestamp" not in pod["metadata"] for pod in jobs):
            self.fleet.harm.append(f"{machine.name} was {what} under a job")

    async def keep_going(self):
        """A person who asks again when no answer comes, and resumes a rollout that has stopped."""
        resume = {"name": "firmware", "verb": "resume"}
        while not await self._post("rollouts/change", **resume):
            await self._post("rollouts/start", **ROLLOUT)
            await asyncio.sleep(1)
        while True:
            await asyncio.sleep(5)
            await self._post("rollouts/change", **resume)
            for node in sorted(self.records["to_check"] - {*self.records["checks"]})[:1]:
                await self._post("commands", verb="test", node=node)
