"""The real web application on loopback, with a `World` in Temporal's place."""

import asyncio
import socket
import time
from contextlib import asynccontextmanager
from unittest.mock import patch

from nodeward.adapters.temporal.replica import Glance, Reading
from nodeward.config.models import Config
from nodeward.errors import ServiceError
from nodeward.model.approvals import Approval
from nodeward.model.incidents import Phase
from nodeward.model.protocol import Failure
from nodeward.model.reasons import Reason
from nodeward.model.runbooks import Step
from nodeward.policies.coordinator.finished import recent_records
from nodeward.policies.coordinator.machine import CommandReceived, RolloutReceived
from nodeward.server.app import create_app
from nodeward.server.clusters import Cluster
from nodeward.server.operator import OperatorService
from nodeward.server.serving import serve
from nodeward.views.board import Board
from tests.policies import site as policies

TOKEN, PERSONAL = "the-shared-token", "a-personal-token"
ROLES = ("viewer", "operator")
NO_TOKENS = {"apiToken": None, "personalTokens": {}}


class LiveWorld(policies.Site):
    """It has real remediations, and the server's time. As Temporal does, it keeps closed ones."""

    def __init__(self, *given, **more):
        self.last_remediations = {}
        super().__init__(*given, **more)
        self.now = self.state.records_begin = time.time() - 600
        self.save()

    def _decide_for(self, node, events):
        self.last_remediations[node] = self.remediations[node]
        super()._decide_for(node, events)


class WorldWorkflows:
    def __init__(self, world):
        self.world, self.down, self.replica = world, "", self
        # The warning of a coordinator whose incidents are out of date.
        self.behind = ""
        # By node: the fields of its view that come from outside the coordinator.
        self.extras = {}

    async def read(self):
        return Reading(self.world.state, True, None)

    async def glance(self, _):
        if self.down:
            raise ServiceError(self.down)
        return Glance(Board(self.world.state), 0, Failure(0, "a bug") if self.behind else None)

    def not_deciding(self, _):
        return self.behind

    async def recent_records(self):
        recent = recent_records(self.world.state)
        # What the database would have.
        recent.records += (one.record for one in self.world.finished.values() if one.record)
        return recent

    async def remediation(self, node):
        machine = getattr(self.world, "last_remediations", {}).get(node)
        return machine and machine.state

    async def request(self, asked):
        self.world.answers = []
        self.world.tell(CommandReceived("update", asked))
        return self.world.answers

    async def change_rollout(self, asked):
        self.world.tell(RolloutReceived("update", asked))
        return self.world.answers[-1]

    async def pause(self, asked):
        self.world.tell(asked)


def with_extras(show=OperatorService.show):
    """Replaces `OperatorService.show`, to add what a remediation and the database would."""

    async def shown(service, name):
        view = await show(service, name)
        return view.model_copy(
            update=service._access.reach("look")[0].workflows.extras.get(view.node)
        )

    return patch.object(OperatorService, "show", shown)


def as_live(policies, config):
    """Give a world's policies what the server asks of `LivePolicies`."""
    policies.refused, policies.config = "", Config.model_validate(config)


class Site:
    def __init__(self, world, **settings):
        self.world, self.workflows = world, WorldWorkflows(world)
        config = {
            "apiToken": TOKEN,
            "personalTokens": {
                "day-shift": PERSONAL,
                **{role: {"token": f"a-token-of-{role}", "role": role} for role in ROLES},
            },
            "clusters": [{"name": "lab", "kubernetes": {}}],
            "policies": ["policy.yaml"],
            # Nothing is sent there. With no tracker, the status would have a warning.
            "tickets": {"webhook": {"url": "http://127.0.0.1/tickets"}},
        }
        as_live(world.policies, config | settings)
        world.inventory.loaded.set()
        clusters = [Cluster("lab", world.inventory, self.workflows)]
        self.app = create_app(world.policies.config, clusters, world.policies, None)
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


def said(detail):
    return Reason("Detail", detail=detail)


def ask_approval(world, node, approval="a1", step=Step.DRAIN, **more):
    asked = Approval(approval, step, world.now + 4 * 3600)
    reason = asked.waiting_for(node, more.pop("reason", None))
    world.report(node, Phase.AWAITING_APPROVAL, approval=asked, reason=reason, **more)
