"""All but the engine: two clusters, Temporal, Prometheus, PostgreSQL, Slack and a tracker."""

import asyncio
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import psycopg
from aiohttp import web

from nodeward.adapters.temporal.embedded import TemporalServer
from nodeward.errors import ServiceError
from nodeward.lab.control_plane import PROGRAMS, control_plane
from nodeward.lab.fleet import simulated_fleet
from nodeward.lab.machines import Machine
from nodeward.lab.monitoring import Webhook, monitoring
from nodeward.lab.slack import slack_stand_in
from nodeward.programs.conda import find_programs
from tests.adapters.history.postgres import Postgres, find_postgres
from tests.chaos.gateway import serving
from tests.chaos.outages import Outage, relay
from tests.chaos.plan import CLUSTERS, SERVICES
from tests.chaos.records import Thread
from tests.chaos.servers import Server
from tests.engine.kubelet import kubelet_of
from tests.rig import CONTAINERS, PODS


class Cluster:
    def __init__(self, name, folder, records):
        self.name, self.folder, self._records = name, folder / name, records

    async def start(self, stack, programs):
        self.folder.mkdir()
        self._plane = await stack.enter_async_context(control_plane(programs, self.folder))
        # It has made the service accounts, and would only list everything again after each kill.
        self._plane.processes["kube-controller-manager"].kill()
        self.apiserver = Server("apiserver", self._plane.processes["kube-apiserver"])
        stack.callback(self.apiserver.kill)
        self.kubeconfig = self._plane.kubeconfig("engine")
        self.fleet = await stack.enter_async_context(simulated_fleet(self._plane.api))
        self.fleet.harm = self._records.harm
        rig = SimpleNamespace(lab=self, fleet=self.fleet)
        self._kubelet = await stack.enter_async_context(kubelet_of(rig))
        self._kubelet.program = self._run_check
        template = {"metadata": {"name": "burn"}, "template": {"spec": CONTAINERS}}
        await self._plane.create("/api/v1/namespaces/nodeward/podtemplates", template)

    async def add(self, name, jobs=2, **labels):
        labels = {"cluster": self.name, "pool": "main", **labels}
        # Each GPU adds to every scrape.
        machine = Machine(name, labels, gpus=2, kubelet_port=self._kubelet.port)
        self._records.machines.append(await self.fleet.add(machine))
        for job in (f"{name}-job{number}" for number in range(jobs)):
            owner = {"apiVersion": "example.test/v1", "kind": "Trainer", "name": job, "uid": job}
            meta = {"name": job, "ownerReferences": [{**owner, "controller": True}]}
            pod = {"metadata": meta, "spec": {**CONTAINERS, "nodeName": name}}
            await self._plane.create(PODS, pod)

    def run_action(self, name):
        self._records.actions.append((name, time.time()))
        self._must_be_empty(self.fleet.machines[name], "flashed")

    def metrics(self):
        lines = "".join(line for m in self.fleet.machines.values() for line in m.metrics())
        return lines.replace("{", f'{{cluster="{self.name}",')

    def _run_check(self, machine, _):
        self._records.checks.append(machine.name)
        self._must_be_empty(machine, "checked")
        return 0, "passed"

    def _must_be_empty(self, machine, what):
        # This copy of the pods may lag, but never behind an eviction that was answered long ago.
        jobs = (pod for pod in self.fleet.jobs_on(machine) if "-job" in pod["metadata"]["name"])
        if any("deletionTimestamp" not in pod["metadata"] for pod in jobs):
            self.fleet.harm.append(f"{machine.name} was {what} under a job")


class World:
    def __init__(self, folder, records):
        self.folder, self.records = folder, records
        self.clusters = {name: Cluster(name, folder, records) for name in CLUSTERS}
        self.outages = {service: Outage() for service in SERVICES}
        records.blind = self.outages["prometheus"].spans

    async def start(self, stack, say):
        programs = await find_programs([*PROGRAMS, "prometheus", "temporal"], say)
        await self._start_database(stack)
        async with asyncio.TaskGroup() as group:
            for cluster in self.clusters.values():
                group.create_task(cluster.start(stack, programs))
            group.create_task(self._start_temporal(stack, programs["temporal"]))
        await self._start_prometheus(stack, programs["prometheus"])
        self._slack = await stack.enter_async_context(slack_stand_in())
        port = await self._relay(stack, "slack", f"http://{self._slack.address}")
        self.slack = self._slack.settings | {"apiUrl": f"http://127.0.0.1:{port}/api/"}

    def cluster_of(self, node):
        return next((c for c in self.clusters.values() if node in c.fleet.machines), None)

    def machine(self, node):
        return self.cluster_of(node).fleet.machines[node]

    def read_services(self):
        """Bring the records up to date with Slack and the database."""
        self.records.threads = [
            Thread(card.blocks[0]["text"]["text"], frozenset(card.buttons))
            for card in self._slack.threads
        ]
        if self._database.execute("SELECT to_regclass('incidents')").fetchone()[0]:
            rows = self._database.execute("SELECT node FROM incidents")
            self.records.archived = {node for (node,) in rows}

    async def _start_temporal(self, stack, program):
        # Short runs make both kinds of workflow continue as new while they are being killed.
        tuning = ["limit.historyCount.suggestContinueAsNew=500"]
        server = TemporalServer(program, self.folder, tuning=tuning)
        self.temporal, self.temporal_address = (
            Server("temporal", server.process),
            server.settings.address,
        )
        stack.callback(self.temporal.kill)
        await server.start()

    async def _start_prometheus(self, stack, program):
        async def scrape(_):
            return web.Response(text="".join(c.metrics() for c in self.clusters.values()))

        port = await stack.enter_async_context(serving(scrape))
        # The run sends the alerts itself, so nothing is ever posted there.
        unused = Webhook(f"http://127.0.0.1:{port}/", "unused")
        watching = await stack.enter_async_context(monitoring(program, self.folder, port, unused))
        await watching.set_alerting(on=False)
        port = await self._relay(stack, "prometheus", watching.prometheus_url)
        self.prometheus_url = f"http://127.0.0.1:{port}"

    async def _start_database(self, stack):
        if not (programs := find_postgres()):
            raise ServiceError("PostgreSQL is not installed. Install it, as .ci/run does.")
        # It may run as another user, who cannot enter the run's folder.
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="nodeward-postgres-"))
        postgres = Postgres(programs, Path(folder))
        stack.callback(postgres.stop)
        await postgres.start()
        url = postgres.url("postgres")
        self._database = stack.enter_context(psycopg.connect(url, autocommit=True))
        port = await self._relay(stack, "database", url)
        self.database_url = url.replace(f":{postgres.port}/", f":{port}/")

    async def _relay(self, stack, service, url):
        return await stack.enter_async_context(relay(urlsplit(url).port, self.outages[service]))
