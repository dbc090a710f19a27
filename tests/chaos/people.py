"""Operators and technicians. They ask again when no answer comes, and note all that they send."""

import asyncio
import itertools
import time
from contextlib import suppress

import httpx

from tests.builders import PCIE
from tests.chaos.judge import GRACE
from tests.chaos.records import Command, Poll

# Long enough for the judge to see a stop that is not obeyed.
_STOP_FOR = GRACE + 5
_POLL_EVERY = 0.5


class People:
    def __init__(self, world, engines, http, random, spawn, took_place):
        self._world, self._records, self._http = world, world.records, http
        self._random, self._spawn, self._took_place = random, spawn, took_place
        self._receivers = itertools.cycle(engines.receivers.values())
        # The nodes that somebody is dealing with, and the approvals that somebody is answering.
        self._busy, self._answering = set(), set()
        self.roles, self.status = {}, {}

    async def watch_status(self):
        while True:
            await asyncio.sleep(_POLL_EVERY)
            sent = time.time()
            if not (reply := await self._call("GET", "status")):
                continue
            status, nodes = reply.json() if reply.is_success else {}, None
            if status and not status.get("incomplete"):
                self.status, nodes = status, frozenset(one["node"] for one in status["incidents"])
            # An old receiver is not expected to answer for a new worker.
            if sent > self._records.upgraded_at:
                self._records.polls.append(Poll(sent, time.time(), reply.status_code, nodes))
                if nodes is not None:
                    self._took_place("status", quiet=True)
            for incident in status.get("incidents", []):
                if (asked := incident["approval"]) and asked["id"] not in self._answering:
                    self._answering.add(asked["id"])
                    self._spawn(self._approve(incident["node"], asked["id"]))

    async def watch_tickets(self):
        """A ticket brings a technician once the node is empty. So does news of another fault."""
        read, known, due = 0, set(), set()
        while True:
            await asyncio.sleep(0.5)
            for ticket in self._records.tickets[read:]:
                if (node := ticket["node"]) and ticket["event"] != "closed":
                    is_unrepaired = (
                        node in self._records.repaired and self._world.machine(node).faults
                    )
                    # An alert may arrive after the technician has repaired its fault too.
                    named = {(ticket["key"], fault) for fault in ("", *ticket["faults"])}
                    if named - known or is_unrepaired:
                        due.add(node)
                    known |= named
            read = len(self._records.tickets)
            for node in due - self._busy:
                if not self._world.cluster_of(node).fleet.jobs_on(self._world.machine(node)):
                    due.remove(node)
                    self._busy.add(node)
                    self._spawn(self._answer_ticket(node))

    async def pause(self, pool):
        await self._insist("pause", pool, "pause", paused=True, pool=pool)

    async def resume_later(self, pool, ready):
        await asyncio.sleep(_STOP_FOR)
        await ready.wait()
        await self._insist("resume", pool, "pause", paused=False, pool=pool)

    async def heal(self, node):
        await self._command("heal", node, fault=PCIE)

    async def abort_and_retry(self, node):
        machine = self._world.machine(node)
        self._busy.add(node)
        while not machine.cordons:
            await asyncio.sleep(0.2)
        await asyncio.sleep(self._random.uniform(0, 2))
        if machine.cordoned and await self._command("abort", node):
            await asyncio.sleep(_STOP_FOR)
            await self._command("retry", node)
        self._busy.remove(node)

    async def roll_out(self, cluster, at_once):
        """Starts a rollout, and resumes it whenever it has stopped."""
        name = f"{cluster}/firmware"
        settings = {"selector": "rolled", "runbook": "firmware", "maxUnavailable": at_once}
        while True:
            own = [one for one in self.status.get("rollouts", []) if one["cluster"] == cluster]
            if not own:
                await self._call("POST", "rollouts/start", name=name, **settings)
            elif own[0]["phase"] == "paused":
                await self._call("POST", "rollouts/change", name=name, verb="resume")
            await asyncio.sleep(2)

    async def ask_for_checks(self):
        while left := sorted(self._records.to_check - {*self._records.checks}):
            await self._call("POST", "commands", verb="test", node=left[0])
            await asyncio.sleep(5)

    async def _approve(self, node, approval):
        await asyncio.sleep(self._random.uniform(0, 3))
        if not await self._command("approve", node, approval=approval):
            self._answering.remove(approval)

    async def _answer_ticket(self, node):
        machine, role = self._world.machine(node), self.roles.pop(node, "")
        if role == "release":
            await self._command("release", node)
        else:
            if role == "hasty":
                await self._command("repaired", node)
                await asyncio.sleep(GRACE)
            self._records.repaired.setdefault(node, time.time())
            machine.repair()
            await self._world.cluster_of(node).fleet.report(machine)
            if role != "hasty":
                await self._command("repaired", node)
        self._busy.remove(node)

    async def _command(self, verb, node, **more):
        return await self._insist(verb, node, "commands", verb=verb, node=node, **more)

    async def _insist(self, name, target, route, /, **body):
        """Returns whether it was accepted."""
        while True:
            self._records.commands.append(command := Command(name, target, time.time()))
            reply = await self._call("POST", route, **body)
            command.ended = time.time()
            if reply and reply.is_success:
                command.accepted = reply.json()[0]["accepted"]
                if command.accepted:
                    self._took_place(name, target, quiet=route == "commands")
                return command.accepted
            await asyncio.sleep(0.5)

    async def _call(self, method, route, /, **body):
        url, headers = f"{next(self._receivers)}/api/v1/{route}", {"X-Nodeward-As": "on-call"}
        with suppress(httpx.HTTPError):
            return await self._http.request(method, url, json=body or None, headers=headers)
        return None
