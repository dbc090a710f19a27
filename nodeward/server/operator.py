"""What people can ask and command, whether through the API, the fleet page or the chat."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Self

from pydantic import ConfigDict, Field, model_validator

from nodeward.adapters.history.past import PastIncidents
from nodeward.config.live import LivePolicies
from nodeward.errors import BadRequestError, NotFoundError, ServiceError
from nodeward.faults.catalog import MONITOR_BROKEN, known_fault
from nodeward.model.fields import Duration
from nodeward.model.incidents import Verb
from nodeward.model.reasons import Reason
from nodeward.model.wording import did_you_mean, listing, one_line
from nodeward.policies.coordinator.pauses import Pause
from nodeward.policies.coordinator.replies import outcome_of_resume
from nodeward.policies.coordinator.state import State
from nodeward.policies.messages import Request
from nodeward.server import narrowing
from nodeward.server.access import ADMIN, LOOK, Access, Caller
from nodeward.server.clusters import Cluster, find_node, find_nodes, narrow, select_nodes
from nodeward.server.fields import LONGEST_SELECTOR, Id, Words
from nodeward.server.rollouts import RolloutService
from nodeward.views.checks import checks_chapter
from nodeward.views.models import NodeView, Reply, View
from nodeward.views.node import with_remediation
from nodeward.views.sentences import text
from nodeward.views.status import node_view

_READ_FOR = 3.0


class CommandBody(View):
    model_config = ConfigDict(extra="forbid")

    verb: Verb
    node: Id | None = None
    # What a selector matched when a person confirmed it.
    nodes: list[Id] | None = None
    selector: str | None = Field(default=None, max_length=LONGEST_SELECTOR)
    fault: Id | None = None
    check: Id | None = None
    approval: Id | None = None
    duration: Duration | None = None
    reason: Words = ""
    # What the caller saw. With these, a button that is out of date does nothing.
    incident: Id | None = None
    turn: int | None = Field(default=None, ge=0, lt=2**53)

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if sum(map(bool, (self.node, self.nodes, self.selector))) != 1:
            raise ValueError("Give either a node or a selector")
        if self.verb is Verb.MAINTENANCE and self.duration is None:
            raise ValueError("Give the duration of the maintenance")
        if self.verb is Verb.TAKE_OUT and not self.reason:
            raise ValueError("Give the reason for taking it out")
        if self.verb in (Verb.APPROVE, Verb.DENY) and not self.approval:
            raise ValueError("Give the ID of the approval that is being answered")
        return self


class PauseBody(View):
    model_config = ConfigDict(extra="forbid")

    paused: bool
    pool: Id | None = None
    all: bool = False
    # For a resume: the stop that the caller saw.
    stop: Id | None = None
    reason: Words = ""

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if bool(self.pool) == self.all:
            raise ValueError("Give either a pool or all (--all)")
        return self


class OperatorService:
    def __init__(
        self, clusters: Sequence[Cluster], policies: LivePolicies, caller: Caller = ADMIN
    ) -> None:
        self._access, self._policies = Access(clusters, policies, caller), policies
        self.rollouts = RolloutService(self._access)

    def for_caller(self, caller: Caller) -> "OperatorService":
        return OperatorService(self._access.whole_fleet, self._policies, caller)

    def selection(self, selector: str, action: str) -> list[str]:
        with self._access.to(action) as clusters:
            return [f"{c.name}/{n}" for c, nodes in select_nodes(clusters, selector) for n in nodes]

    async def show(self, name: str) -> NodeView:
        with self._access.to(LOOK) as clusters:
            cluster, node = find_node(clusters, name)
        reading = await cluster.workflows.replica.read()
        view = node_view(reading.state, node, time.time())
        if not view.incident and (reading.failure or not reading.state.synced):
            raise ServiceError(cluster.workflows.not_deciding(reading.failure))
        known = cluster.inventory.nodes.get(node)
        past = PastIncidents(cluster.workflows, cluster.history)
        uid, is_narrowed = known.uid if known else "", self._access.caller.is_narrowed()
        view.chapters = await past.chapters(node, uid, only_here=is_narrowed)
        remediation = await cluster.workflows.remediation(node)
        if remediation and (
            view.incident.id == remediation.assignment.incident
            if view.incident
            # The node may have been in another pool then, with another team's jobs.
            else cluster.has_pool(remediation.assignment.pool)
        ):
            view = with_remediation(view, remediation)
            view.workflow_url = cluster.links.workflow(cluster.name, node) or None
        view.chapters = [*checks_chapter(known.checks if known else {}), *view.chapters]
        places = self._access.places()
        view.may = narrowing.allowed_on_node(places, cluster.name, node)
        if view.incident:
            narrowing.keep_allowed_actions(view.incident, places)
        narrowing.hide_other_nodes(view, self._access)
        return view

    async def command(self, body: CommandBody, by: str) -> list[Reply]:
        with self._access.to(body.verb) as clusters:
            fault = self._known_fault(body.fault or "") if body.verb is Verb.HEAL else ""
            if body.selector:
                chosen = select_nodes(clusters, body.selector)
            else:
                chosen = find_nodes(clusters, body.nodes or [body.node or ""])
        places = self._access.places()

        async def send(cluster: Cluster, nodes: list[str]) -> list[Reply] | ServiceError:
            releasable = places.get(Verb.RELEASE, {}).get(cluster.name)
            asked = Request(
                body.verb,
                nodes,
                by,
                fault,
                body.approval or "",
                body.duration or 0.0,
                body.incident or "",
                body.turn,
                body.reason,
                check=body.check or "",
                must_verify=[n for n in nodes if not (releasable and releasable.has_node(n))]
                if body.verb is Verb.REPAIRED
                else [],
            )
            try:
                answers = await cluster.workflows.request(asked)
            except ServiceError as error:
                return error
            return [
                Reply(
                    cluster=cluster.name,
                    subject=a.node,
                    accepted=a.accepted,
                    message=text(a.reason),
                )
                for a in answers
            ]

        # At once, so that a cluster which does not answer keeps the command from no other.
        outcomes = await asyncio.gather(*(send(*one) for one in chosen))
        return _all_replies({c.name: one for (c, _), one in zip(chosen, outcomes, strict=True)})

    async def pause(self, body: PauseBody, by: str) -> list[Reply]:
        action = ("pause" if body.paused else "resume") + "-all" * body.all
        with self._access.to(action) as reach:
            clusters, pool = self._find_pool(reach, body.pool) if body.pool else (reach, "")
        asked = Pause(body.paused, by, pool, "" if body.paused else body.stop or "", body.reason)
        return list(await asyncio.gather(*(_pause(cluster, asked) for cluster in clusters)))

    def _known_fault(self, name: str) -> str:
        known = {fault: 1 for spec in self._policies.all_specs for fault in spec.conditions}
        known.pop(MONITOR_BROKEN, None)
        try:
            return known_fault(one_line(name), known)
        except ValueError as error:
            raise BadRequestError(str(error)) from None

    def _find_pool(self, clusters: Sequence[Cluster], name: str) -> tuple[Sequence[Cluster], str]:
        clusters, pool = narrow(clusters, name)
        specs = {c.name: self._policies.of(c.name).specs for c in clusters}
        clusters = [c for c in clusters if c.has_pool(pool) and pool in specs[c.name]]
        if not clusters:
            known = {name: 1 for its in specs.values() for name in its}
            raise NotFoundError(f'There is no pool "{one_line(pool)}"{did_you_mean(pool, known)}.')
        if len(clusters) > 1:
            with_nodes = [
                c
                for c in clusters
                if any(
                    specs[c.name][pool].node_selector.matches(node.labels)
                    for node in c.inventory.nodes.values()
                )
            ]
            clusters = with_nodes or clusters
        if len(clusters) > 1:
            raise BadRequestError(
                f"Ambiguous name. Use one of: {listing([f'{c.name}/{pool}' for c in clusters])}."
            )
        return clusters, pool


def _all_replies(outcomes: dict[str, list[Reply] | ServiceError]) -> list[Reply]:
    failed = {name: one for name, one in outcomes.items() if isinstance(one, ServiceError)}
    reached = {name: one for name, one in outcomes.items() if isinstance(one, list)}
    if not failed:
        return [reply for replies in reached.values() for reply in replies]
    error = next(iter(failed.values()))
    if not reached:
        raise error
    raise ServiceError(f"The command reached {listing([*reached])}. {listing([*failed])}: {error}")


async def _pause(cluster: Cluster, asked: Pause) -> Reply:
    """It is a signal, so that it is stored while no worker runs, and a signal has no answer."""
    if asked.paused:
        accepted, said = True, [Reason("PauseAccepted")]
    elif state := await _current_state(cluster):
        accepted, said = outcome_of_resume(state, asked)
    else:
        accepted, said = True, [Reason("ResumeStored")]
    if accepted:
        await cluster.workflows.pause(asked)
    message = " ".join(map(text, said))
    return Reply(
        cluster=cluster.name, subject=asked.pool or "*", accepted=accepted, message=message
    )


async def _current_state(cluster: Cluster) -> State | None:
    with suppress(ServiceError, TimeoutError):
        async with asyncio.timeout(_READ_FOR):
            reading = await cluster.workflows.replica.read()
            return reading.state if reading.current else None
    return None
