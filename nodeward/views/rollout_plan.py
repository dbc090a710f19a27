"""What a rollout would do, for the person who is about to start it."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import ceil

from nodeward.model.fields import HOUR, MINUTE, format_duration
from nodeward.model.nodes import Node
from nodeward.model.planned import Kind
from nodeward.model.rollouts import Order, Settings
from nodeward.model.runbooks import REMEDIES, Runbook, Step
from nodeward.model.wording import counted, did_you_mean, listing, one_line
from nodeward.policies.coordinator import gates
from nodeward.policies.coordinator.rollouts import runbook_of
from nodeward.policies.coordinator.state import State
from nodeward.policies.coordinator.turns import pace
from nodeward.policies.drain.pods import Pod, not_left_in_place
from nodeward.policies.spec.policy import Spec
from nodeward.views.chapters import chapter
from nodeward.views.models import RolloutPlan
from nodeward.views.sentences import text

_USUAL_DRAIN, _USUAL_STEP = MINUTE, 10 * MINUTE
_MOST_LISTED = 15


@dataclass(frozen=True)
class Scope:
    name: str
    settings: Settings
    # The pool of each node that it would take, and the nodes that nodeward may not touch.
    pools: dict[str, str]
    left_out: list[str]
    nodes: list[Node]

    def specs(self, state: State) -> dict[str, Spec]:
        return {name: state.pools[name].spec for name in sorted({*self.pools.values()})}

    def problem(self, state: State) -> str:
        """Why it could never finish, or nothing."""
        wanted = self.settings.runbook
        for name, spec in self.specs(state).items():
            if wanted and not spec.named_runbook(wanted):
                hint = did_you_mean(wanted, (runbook.name for runbook in spec.runbooks))
                return f'The policy {name} has no runbook "{one_line(wanted)}"{hint}.'
            if not (runbook := runbook_of(spec, wanted)):
                return (
                    f"The runbook {wanted} opens a ticket or replaces the node, which a rollout "
                    "may not do."
                )
            if Step.RESET_GPU in runbook.steps:
                return f"The runbook {wanted} resets one GPU, but a rollout does not name a GPU."
            if lacking := [
                s for s in runbook.steps if s in REMEDIES and s not in state.setup.remedies
            ]:
                return f"The cluster {state.cluster} has no driver for {listing([*lacking])}."
            if not (most := pace(state, name))[0]:
                return f"Pool {name} has no room for a rollout: {text(most[1])}. Raise that limit."
        return ""


def plan_of(state: State, scope: Scope, order: Order, pods: Mapping[str, list[Pod]]) -> RolloutPlan:
    settings, specs = scope.settings, scope.specs(state)
    runbooks = {
        name: book for name, s in specs.items() if (book := runbook_of(s, settings.runbook))
    }
    room, set_by = min((pace(state, name) for name in specs), key=lambda found: found[0])
    widest = sum(sorted(map(len, order.racks))[-settings.racks_at_once :])
    at_once = min(settings.max_unavailable, room, widest)
    each = max(_usual_time(specs[name], runbook) for name, runbook in runbooks.items())
    seconds = _duration(order, settings, at_once, each)
    how = [f"Pool {name}: {', '.join(runbook.steps)}." for name, runbook in runbooks.items()]
    how.append(
        f"{order.nodes[0]} is the canary, and goes first if it is free. Then {at_once} at a time."
    )
    if room < settings.max_unavailable:
        how.append(f"The policy limits its speed: {text(set_by)}.")
    elif widest < settings.max_unavailable and len(order.racks) > settings.racks_at_once:
        how.append(
            f"It takes {counted(settings.racks_at_once, 'rack')} at a time (--racks-at-once)."
        )
    how.append(
        f"It stops if the canary fails, or after {counted(settings.max_failed, 'node')} failed in "
        "total."
    )
    minutes = ceil(seconds / MINUTE)
    time = f"About {format_duration(minutes * MINUTE)}, if each node takes {format_duration(each)}."
    racks = [listing(rack, most=8) for rack in order.racks]
    heading = f"{counted(len(order.nodes), 'node')} in {counted(len(order.racks), 'rack')}"
    return RolloutPlan(
        cluster=state.cluster,
        name=scope.name,
        racks=order.racks,
        at_once=at_once,
        minutes=minutes,
        chapters=[
            *chapter(heading, _at_most(racks, "rack")),
            *chapter("Not included now", list(_not_now(state, scope))),
            *chapter("Affected jobs", _jobs(scope, specs, pods)),
            *chapter("Steps", how),
            *chapter("Time", [time, *_delays(state, specs, runbooks)]),
        ],
    )


def _usual_time(spec: Spec, runbook: Runbook) -> float:
    quick = (Step.CORDON, Step.DRAIN, Step.VERIFY, Step.UNCORDON)
    slow = sum(step not in quick for step in runbook.steps) + bool(spec.verify.test)
    return _USUAL_DRAIN + slow * min(_USUAL_STEP, spec.timeouts.reboot) + spec.verify.stable_for


def _duration(order: Order, settings: Settings, at_once: int, each: float) -> float:
    sizes = [len(order.racks[0]) - 1, *map(len, order.racks[1:])]
    step = settings.racks_at_once
    rounds = 1 + sum(
        ceil(sum(sizes[at : at + step]) / at_once) for at in range(0, len(sizes), step)
    )
    hours = (len(order.nodes) - 1) // settings.max_per_hour if settings.max_per_hour else 0
    return max(rounds * each, hours * HOUR + each)


def _not_now(state: State, scope: Scope) -> Iterator[str]:
    if scope.left_out:
        yield (
            "Left out, because they have opted out, are in a dry run or are in no pool: "
            f"{listing(scope.left_out)}."
        )
    taken = (node for node in scope.nodes if node.name in scope.pools)
    if out := [n.name for n in taken if n.cordoned or not n.ready or n.name in state.maintenance]:
        yield f"Out of service or in maintenance, and included when they are back: {listing(out)}."


def _jobs(scope: Scope, specs: dict[str, Spec], pods: Mapping[str, list[Pod]]) -> list[str]:
    gpus, nodes = Counter[str](), Counter[str]()
    for node, its in pods.items():
        leaving = not_left_in_place(its, specs[scope.pools[node]].drain.leave_in_place)
        nodes.update({pod.job for pod in leaving})
        for pod in leaving:
            gpus[pod.job] += pod.gpus
    jobs = sorted(nodes, key=lambda job: (-gpus[job], job))
    lines = [f"{job}: {counted(gpus[job], 'GPU')} on {counted(nodes[job], 'node')}" for job in jobs]
    lines = _at_most(lines, "job")
    if unknown := len(scope.pools) - len(pods):
        lines.append(f"The jobs of {counted(unknown, 'node')} could not be listed.")
    return lines or ["None now."]


def _delays(state: State, specs: dict[str, Spec], runbooks: dict[str, Runbook]) -> Iterator[str]:
    for name, spec in specs.items():
        if stop := gates.stopped(state, name):
            yield text(stop)
        if spec.maintenance_windows:
            yield f"Work in pool {name} starts only in its maintenance windows, which takes longer."
        if spec.drain_for([Kind.ROLLOUT]).may_wait:
            yield f"Jobs in pool {name} get time to finish or to checkpoint, which takes longer."
        asked = spec.condition(Kind.ROLLOUT).needs_approval
        if steps := [step for step in runbooks[name].steps if step in asked]:
            yield f"Each node of {name} needs an approval to {listing([*steps])} (plannedWork)."


def _at_most(lines: list[str], thing: str) -> list[str]:
    more = len(lines) - _MOST_LISTED
    return lines if more <= 0 else [*lines[:_MOST_LISTED], f"and {counted(more, f'more {thing}')}"]
