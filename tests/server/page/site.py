"""The real web application on loopback, with a `World` in Temporal's place."""

import asyncio
import socket
from contextlib import asynccontextmanager

from nodeward.config.models import Config
from nodeward.errors import ServiceError
from nodeward.model.approvals import Approval
from nodeward.model.incidents import Phase
from nodeward.model.runbooks import Step
from nodeward.policies.coordinator import commands, pauses
from nodeward.server.app import create_app
from nodeward.server.clusters import Cluster
from nodeward.server.serving import serve
from nodeward.views import status

TOKEN, PERSONAL = "the-shared-token", "a-personal-token"
NO_TOKENS = {"apiToken": None, "personalTokens": {}}


class WorldWorkflows:
    def __init__(self, world):
        self.world, self.down = world, ""
        # By node: the fields of its view that come from outside the coordinator.
        self.extras = {}

    async def status(self):
        if self.down:
            raise ServiceError(self.down)
        return self.world.status()

    async def pools(self):
        return status.pool_views(self.world.state, self.world.now)

    async def node(self, node):
        view = status.node_view(self.world.state, node, self.world.now)
        return view.model_copy(update=self.extras.get(node))

    async def case(self, node):
        return None

    async def request(self, asked):
        answers = commands.request(self.world.state, asked, self.world.now)
        self.world.settle()
        return answers

    async def pause(self, asked):
        pauses.pause(self.world.state, asked, self.world.now)
        self.world.settle()


class Site:
    def __init__(self, world, **settings):
        self.world, self.workflows = world, WorldWorkflows(world)
        config = {
            "apiToken": TOKEN,
            "personalTokens": {"day-shift": PERSONAL},
            "clusters": [{"name": "lab", "kubernetes": {}}],
            "policies": ["policy.yaml"],
        }
        world.policies.refused = ""
        world.inventory.loaded.set()
        clusters = [Cluster("lab", world.inventory, self.workflows)]
        self.app = create_app(
            Config.model_validate(config | settings), clusters, world.policies, None
        )
        self.url = ""


@asynccontextmanager
async def serving(app):
    """Served as the engine serves it, since the guards depend on how that is done."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        task = asyncio.create_task(serve(app, listener))
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            task.cancel()
            await asyncio.wait([task])


def ask_approval(world, node, approval="a1", step=Step.DRAIN, **more):
    asked = Approval(approval, step, world.now + 4 * 3600)
    world.report(node, Phase.AWAITING_APPROVAL, approval=asked, **more)
