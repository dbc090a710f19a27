"""One test's engine, nodes and pods, in the lab that all tests share."""

import asyncio
import inspect
import itertools
import json
import sys
import time
import uuid
from contextlib import suppress

import httpx
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest

from nodeward import names
from nodeward.adapters.temporal.connection import connect
from nodeward.app.engine import run_engine
from nodeward.config.loading import load_config
from nodeward.lab.lab import bare_environment, engine_process
from nodeward.lab.machines import Machine
from nodeward.lab.monitoring import answers, loopback_client
from nodeward.programs.process import free_port
from tests import builders

PODS = "/api/v1/namespaces/default/pods"
BUDGETS = "/apis/policy/v1/namespaces/default/poddisruptionbudgets"
CONTAINERS = {"containers": [{"name": "main", "image": "trainer"}]}
API_TOKEN = "api-token-for-tests"
POST_SCRIPT = (
    "import sys, http.client as h; c = h.HTTPConnection('127.0.0.1', int(sys.argv[1])); "
    "c.request('POST', sys.argv[2]); c.getresponse()"
)

_numbers = itertools.count(1)


async def until(condition, within=90, explain=None):
    """Wait for a plain or async condition, and return its value."""
    deadline, pause = time.monotonic() + within, 0.05
    while True:
        if inspect.isawaitable(value := condition()):
            # It asks a server, and asking often would slow down what is waited for.
            value, pause = await value, min(0.25, pause * 1.3)
        if value:
            return value
        if time.monotonic() > deadline:
            state = await explain() if explain else ""
            raise AssertionError(f"never true: {_source(condition)} {state}")
        await asyncio.sleep(pause)


def _source(condition):
    return inspect.getsource(condition).strip() if inspect.isfunction(condition) else condition


class Rig:
    def __init__(self, lab, temporal, folder):
        self.lab, self.temporal, self.folder = lab, temporal, folder
        self.fleet, self.panel, self.api = lab.fleet, lab.panel, lab.kubernetes.api
        # The cluster, the pool and the nodes all carry this name, which keeps tests apart.
        self.name = f"t{next(_numbers)}"
        self.port, self.machines, self.processes = free_port(), [], []
        self.http, self._task, self._to_delete = loopback_client(), None, []

    async def start(self, nodes=1, config=None, cluster=None, process=False, **policy):
        await self.prepare(nodes, config, cluster, **policy)
        await (self.spawn() if process else self.run())
        return self.machines

    async def prepare(self, nodes=1, config=None, cluster=None, **policy):
        for _ in range(nodes):
            await self.add_machine()
        self.write_policy(**policy)
        kubeconfig = str(self.lab.kubernetes.kubeconfig("engine"))
        self.config = {
            "listen": f"127.0.0.1:{self.port}",
            "webhookToken": self.lab.webhook_token,
            "apiToken": API_TOKEN,
            "temporal": {"address": self.temporal.settings.address},
            "clusters": [
                {"name": self.name, "kubernetes": {"kubeconfig": kubeconfig}, **(cluster or {})}
            ],
            "policies": ["policy.yaml"],
            # Most tests post their alerts themselves.
            "shippedRules": False,
            "auditLog": "audit.log",
            "tickets": {"webhook": {"url": f"{self.panel.url}/tickets"}},
            **(config or {}),
        }
        (self.folder / "nodeward.yaml").write_text(json.dumps(self.config))
        self.url = f"http://127.0.0.1:{self.port}"
        return self.machines

    def write_policy(self, name="gpu", **policy):
        manifest = builders.manifest(name, builders.spec(self.name, **policy))
        (self.folder / "policy.yaml").write_text(json.dumps(manifest))

    @property
    def prometheus(self):
        return {"prometheus": {"url": self.lab.monitoring.prometheus_url}}

    @property
    def reboot_command(self):
        """A real program that presses the simulated machine's power button."""
        return [
            sys.executable,
            "-S",
            "-c",
            POST_SCRIPT,
            str(self.panel.port),
            "/machines/{node}/reboot",
        ]

    @property
    def power_cycle(self):
        *command, path = self.reboot_command
        return {"powerCycle": {"command": [*command, f"{path}?cold"]}}

    async def run(self):
        """The engine inside this process, which starts far sooner than a child."""
        config = load_config(self.folder / "nodeward.yaml")
        self._task = asyncio.create_task(run_engine(config, receiver=True, worker=True))
        await until(lambda: self._task.result() if self._task.done() else self.is_ready())

    async def stop(self):
        if self._task:
            self._task.cancel()
            with suppress(asyncio.CancelledError):
                await self._task
        self._task = None

    async def spawn(self, *arguments, wait=True):
        """The engine as a child, for tests that kill it."""
        arguments = arguments or ("serve",)
        process = engine_process(f"engine-{len(self.processes)}", self.folder, *arguments)
        self.processes.append(process)
        process.start()
        if wait and arguments[0] == "serve":
            await process.until_ready(self.is_ready)
        return process

    async def is_ready(self):
        return await answers(f"{self.url}/readyz")

    async def close(self):
        await self.stop()
        for process in self.processes:
            process.kill()
        await self.http.aclose()
        self.panel.tracker_is_down, self.fleet.on_reboot = False, None
        self.fleet.on_task_pod = None
        for path in self._to_delete:
            await self.api.call("DELETE", path)
        for machine in self.machines:
            await self.fleet.remove(machine)

    async def add_machine(self, name=None, **traits):
        labels = {"pool": self.name, **traits.pop("labels", {})}
        name = name or f"{self.name}-{len(self.machines)}"
        machine = Machine(name, labels, **{"down_for": 0.2, **traits})
        self.machines.append(await self.fleet.add(machine))
        return machine

    async def node(self, machine):
        return (await self.api.call("GET", f"/api/v1/nodes/{machine.name}")).require()

    async def patch(self, machine, annotations=None, labels=None, **spec):
        meta = {"annotations": annotations or {}, "labels": labels or {}}
        patch = {"metadata": meta, "spec": spec}
        (await self.api.call("PATCH", f"/api/v1/nodes/{machine.name}", patch)).require()

    async def create(self, path, body):
        created = await self.lab.kubernetes.create(path, body)
        self._to_delete.append(f"{path}/{created['metadata']['name']}")
        return created

    @property
    def audit(self):
        return [json.loads(line) for line in (self.folder / "audit.log").read_text().splitlines()]

    def alarms(self, event="opened"):
        mine = (e for e in self.panel.ticket_events if e["cluster"] == self.name)
        return [e for e in mine if not e["node"] and e["event"] == event]

    async def pod(self, machine, name, owner="Trainer", labels=None, annotations=None, **spec):
        """A started pod that nothing recreates. Returns a function that says if it still exists."""
        name = f"{self.name}-{name}"
        meta = {
            "name": name,
            "labels": {"app": name, **(labels or {})},
            "annotations": annotations or {},
        }
        if isinstance(owner, dict):
            meta["ownerReferences"] = [{**owner, "controller": True}]
        elif owner:
            # The garbage collector leaves an owner of an unknown kind alone.
            reference = {"apiVersion": "example.test/v1", "kind": owner, "name": name}
            meta["ownerReferences"] = [{**reference, "uid": str(uuid.uuid4()), "controller": True}]
        body = {"metadata": meta, "spec": {**CONTAINERS, "nodeName": machine.name, **spec}}
        await self.lab.kubernetes.create(PODS, body)
        key, pods = f"default/{name}", self.fleet.pods
        await until(lambda: key in pods and pods[key]["status"]["phase"] != "Pending")
        return lambda: key in pods and "deletionTimestamp" not in pods[key]["metadata"]

    async def daemon_set(self, name, labels=None, selector=None):
        """One on this test's nodes. Returns a function that names its pods, by UID."""
        labels = {"app": name, "of": self.name, **(labels or {})}
        spec = {**CONTAINERS, "nodeSelector": {"pool": self.name, **(selector or {})}}
        template = {"metadata": {"labels": labels}, "spec": spec}
        body = {"selector": {"matchLabels": labels}, "template": template}
        sets = "/apis/apps/v1/namespaces/default/daemonsets"
        await self.create(sets, {"metadata": {"name": f"{self.name}-{name}"}, "spec": body})

        def running():
            pods = (p for p in self.fleet.pods.values() if p["status"]["phase"] == "Running")
            mine = (
                p["metadata"]
                for p in pods
                if labels.items() <= p["metadata"].get("labels", {}).items()
            )
            return {meta["uid"]: meta["name"] for meta in mine}

        await until(running)
        return running

    async def protect(self, name, suffix=""):
        """A PodDisruptionBudget that lets no eviction through. Returns its path."""
        app = f"{self.name}-{name}"
        spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": app}}}
        await self.create(BUDGETS, {"metadata": {"name": f"keep-{app}{suffix}"}, "spec": spec})
        path = self._to_delete[-1]

        async def computed():
            return (await self.api.call("GET", path)).body["status"].get("currentHealthy")

        await until(computed)
        return path

    async def post(self, *alerts, token=None, **request):
        headers = {"Authorization": f"Bearer {token or self.lab.webhook_token}"}
        request = request or {"json": {"version": "4", "alerts": alerts}}
        return await self.http.post(f"{self.url}/webhooks/alertmanager", headers=headers, **request)

    async def fire(self, *alerts):
        return (await self.post(*alerts)).raise_for_status().json()

    async def call(self, method, route, body=None):
        headers = {"Authorization": f"Bearer {API_TOKEN}", "X-Nodeward-As": "on-call"}
        return await self.http.request(
            method, f"{self.url}/api/v1/{route}", json=body, headers=headers
        )

    async def status(self):
        return (await self.call("GET", "status")).raise_for_status().json()

    async def has_limit(self, concurrency):
        """For knowing that a rewritten policy is in force."""
        (pool,) = (await self.status())["pools"]
        return pool["budgets"]["maxHealConcurrency"]["limit"] == concurrency

    async def show(self, machine):
        return (await self.call("GET", f"nodes/{machine.name}")).raise_for_status().json()

    async def knows(self, machine):
        return (await self.call("GET", f"nodes/{machine.name}")).is_success

    async def prometheus_has(self, query):
        url = f"{self.lab.monitoring.prometheus_url}/api/v1/query"
        return (await self.http.get(url, params={"query": query})).json()["data"]["result"]

    async def delete_workflow(self, machine):
        """What Temporal's retention does in the end."""
        client, handle = await connect(self.temporal.settings), await self.workflow(machine)
        execution = WorkflowExecution(workflow_id=handle.id)
        await client.workflow_service.delete_workflow_execution(
            DeleteWorkflowExecutionRequest(namespace=client.namespace, workflow_execution=execution)
        )

    async def timeline(self, machine):
        return " ".join(entry["text"] for entry in (await self.show(machine))["timeline"])

    async def command(self, verb, machine, **more):
        reply = await self.call("POST", "commands", {"verb": verb, "node": machine.name, **more})
        (answer,) = reply.raise_for_status().json()
        assert answer["accepted"], answer

    async def pause(self, paused=True):
        (await self.call("POST", "pause", {"paused": paused, "all": True})).raise_for_status()

    async def cli(self, *arguments, status=0):
        code, output = await run_cli(self.folder, *arguments)
        assert code == status, output
        return output

    async def incident(self, machine):
        return next(
            (i for i in (await self.status())["incidents"] if i["node"] == machine.name), None
        )

    async def waits(self, machine, words="", phase=None):
        """Wait until the machine's incident says that it waits for `words`, and return it."""

        async def says_so():
            with suppress(httpx.HTTPError):
                found = await self.incident(machine)
                if (
                    found
                    and words in (found["waitingFor"] or "")
                    and phase in (None, found["phase"])
                ):
                    return found
            return None

        return await self.until(says_so)

    async def until(self, condition, within=90):
        return await until(condition, within, explain=self.status)

    async def closed(self, machine):
        async def is_closed():
            found = await self.incident(machine)
            return not found or found.get("reason") == "FiringAfterRelease"

        await self.until(is_closed)

    async def released(self, machine, reboots=1):
        await self.until(lambda: machine.uncordons and not machine.cordoned)
        await self.closed(machine)
        assert len(machine.reboots) == reboots

    async def workflow(self, machine=None, *, run=None):
        """The machine's remediation, or with no machine, the coordinator. No run: the latest."""
        client = await connect(self.temporal.settings)
        name = (
            names.remediation_id(self.name, machine.name)
            if machine
            else names.coordinator_id(self.name)
        )
        return client.get_workflow_handle(name, run_id=run)


async def run_cli(folder, *arguments):
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "nodeward", *arguments),
        cwd=folder,
        env={**bare_environment(folder), "LOGNAME": "on-call"},
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    output, _ = await process.communicate()
    return process.returncode, output.decode()
