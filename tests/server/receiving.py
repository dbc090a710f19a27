"""The real web application, with a list in place of Temporal."""

import json
from types import SimpleNamespace

import httpx

from nodeward.adapters.schedulers.inventory import Inventory
from nodeward.config.models import Config
from nodeward.errors import ServiceError
from nodeward.model.nodes import Node
from nodeward.policies.coordinator import alerts
from nodeward.policies.coordinator.state import State
from nodeward.policies.spec.policy import Spec
from nodeward.server.app import create_app
from nodeward.server.buttons import Buttons
from nodeward.server.clusters import Cluster
from tests import builders

WEBHOOK, SENDER = "/webhooks/alertmanager", {"Authorization": "Bearer for-alerts"}
OPERATOR = {"Authorization": "Bearer for-people", "X-Nodeward-As": "on-call"}


class Receiving:
    def __init__(self, nodes=2, specs=None, **cluster):
        self.inventory, self.batches, self.is_down = Inventory(), [], False
        self.history = 0, 0
        for n in range(nodes):
            self.add(f"gpu-{n}", address=f"10.0.0.{n}")
        self.inventory.loaded.set()
        self.config = Config.model_validate(
            {
                "webhookToken": "for-alerts",
                "apiToken": "for-people",
                "clusters": [{"name": "lab", "kubernetes": {}, **cluster}],
                "policies": ["policy.yaml"],
            }
        )
        specs = {n: Spec.model_validate(s) for n, s in (specs or {"gpu": builders.spec()}).items()}
        policies = SimpleNamespace(specs=specs, all_specs=[*specs.values()], listeners=[])
        policies.of = lambda _: policies
        self.app = create_app(self.config, [Cluster("lab", self.inventory, self)], policies, None)
        self.app.include_router(Buttons(SimpleNamespace(read_callback=lambda *_: []), None).router)
        self.http = httpx.AsyncClient(transport=httpx.ASGITransport(self.app), base_url="http://a")

    def add(self, name, pool="gpu", address=None):
        addresses = (address,) if address else ()
        self.inventory.put(name, Node(name, name, labels={"pool": pool}, addresses=addresses))

    async def store(self, batch):
        if self.is_down:
            raise ServiceError("Temporal does not answer.")
        self.batches.append(batch)
        return "run"

    async def has_run(self, run):
        return bool(self.batches)

    async def backlog(self):
        return self.history

    async def summary(self):
        raise ServiceError("No worker runs.")

    async def post(self, *sent, content=None):
        content = json.dumps({"alerts": sent}) if content is None else content
        return await self.http.post(WEBHOOK, content=content, headers=SENDER)

    @property
    def alerts(self):
        return [alert for batch in self.batches for alert in batch.alerts]

    def state(self, now):
        state = State("lab")
        for batch in self.batches:
            alerts.receive(state, batch, now)
        return state


async def storm(nodes, gpus=8, name="gpu-{}"):
    """A body as Alertmanager sends it: each alert has its whole rule in generatorURL."""
    url = "http://prometheus:9090/graph?g0.expr=" + "max+by+%28node%29+" * 70
    one = json.dumps(
        builders.alert(builders.NVLINK, node="NODE", gpu="INDEX") | {"generatorURL": url}
    )
    yield b'{"status": "firing", "alerts": ['
    for n in range(nodes):
        of_node = one.replace("NODE", name.format(n))
        each = (of_node.replace("INDEX", str(gpu)) for gpu in range(gpus))
        yield ("," * bool(n) + ",".join(each)).encode()
    yield b'], "truncatedAlerts": 0}'
