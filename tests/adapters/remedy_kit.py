"""A held, empty node behind a stand-in API server, for the activities that apply remedies."""

import time
from dataclasses import replace

from temporalio.testing import ActivityEnvironment

from nodeward.adapters.schedulers.inventory import Inventory
from nodeward.adapters.schedulers.kubernetes.api import Reply
from nodeward.model.nodes import Gpus, Hold, Node
from nodeward.policies.remediation.activities import Target


def target(within=60.0):
    return Target("gpu-1", "uid", "incident", "boot", time.time() + within, 1)


async def perform(activity, asked):
    return await ActivityEnvironment().run(activity, asked)


def status(phase, reason=None, **state):
    containers = [{"name": "main", "state": state}] if state else []
    return {"phase": phase, "reason": reason, "containerStatuses": containers}


def exited(code, reason="Error"):
    return status("Failed", terminated={"exitCode": code, "reason": reason, "message": "no bus"})


def waiting(reason):
    return status("Pending", waiting={"reason": reason})


class Cluster:
    """The scheduler, the coordinator and the API server in one."""

    def __init__(self):
        self.inventory, self.refusal = Inventory(), None
        hold = Hold("incident", [], 0, "boot", Gpus())
        self.inventory.put("gpu-1", Node("gpu-1", "uid", boot_id="boot", cordoned=True, hold=hold))
        self.objects, self.made, self.agents, self.log = {}, [], [], ""
        # By method: the statuses or errors with which the next calls fail.
        self.failures = {}
        self.kubelet = lambda pod: status("Succeeded")

    @property
    def node(self):
        return self.inventory.nodes["gpu-1"]

    def change(self, **changes):
        self.inventory.put("gpu-1", replace(self.node, **changes))

    async def read(self, name):
        return self.inventory.nodes.get(name)

    async def read_switch(self):
        return ""

    async def pods(self, name):
        return []

    async def record_reboot(self, node, intent):
        self._fail("intent" if intent else "erase")
        self.change(reboot_intent=intent)
        return True

    async def clearance(self, asked):
        return self.refusal

    async def signal_remediation(self, *_):
        pass

    async def call(self, method, path, body=None, query=None):
        if failure := self._fail(method):
            return Reply(failure, {"message": f"refused with {failure}"})
        if method == "POST":
            path = f"{path}/{body['metadata']['name']}"
            if path in self.objects:
                return Reply(409, {})
            self.made.append(self.objects.setdefault(path, body))
        if method == "PATCH":
            self.change(labels={**self.node.labels, **body["metadata"]["labels"]})
            return Reply(200, body)
        if path == "/api/v1/pods":
            return Reply(200, {"items": self.agents, "metadata": {"resourceVersion": "1"}})
        found = self.objects.pop(path, None) if method == "DELETE" else self.objects.get(path)
        if not found:
            return Reply(404, {})
        return Reply(200, {**found, "status": self.kubelet(found)} if "spec" in found else found)

    async def text(self, path, query):
        """As a kubelet does: the last lines, and of those the first bytes."""
        lines = self.log.splitlines(keepends=True)[-int(query["tailLines"]) :]
        return "".join(lines)[: int(query["limitBytes"])]

    def _fail(self, kind):
        failure = (self.failures.get(kind) or [None]).pop(0)
        if isinstance(failure, Exception):
            raise failure
        return failure
