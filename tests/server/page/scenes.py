"""Made-up fleets to look at."""

import random
import time
from dataclasses import replace

from nodeward.model.audit import Action
from nodeward.model.fields import DAY, HOUR
from nodeward.model.incidents import Note, Phase, Verb
from nodeward.model.reasons import Reason
from nodeward.model.records import Record, Wait
from nodeward.model.rollouts import Order, RolloutRequest, Settings
from nodeward.model.runbooks import Step
from nodeward.model.suspects import Suspect
from nodeward.policies.coordinator.machine import RolloutReceived
from nodeward.policies.coordinator.state import Finished
from nodeward.policies.matching.alerts import Unmatched
from nodeward.views.models import Chapter
from tests.builders import ECC, HOT, LOST, NVLINK, PCIE, spec
from tests.policies.coordinator.world import World
from tests.server.page.site import Site, ask_approval, said

BAD_GPU = "GPU-5a1c0e6e-8f3b-4c7d-9a21-0b6f4d2e7c13"


def large_fleet(nodes=5000, faulty=0):
    """Racks of 18. The faults are only observed, which is the cheapest kind to set up."""
    world = World(0, rule={"durationTime": "1h"})
    names = [f"gpu-{number:04}" for number in range(nodes)]
    for number, name in enumerate(names):
        world.add(name, rack=f"r{number // 18}")
    world.fire(*names[:faulty])
    return world


def a_months_incidents(now):
    dice = random.Random(1)
    for number in range(90):
        began, fault = now - dice.uniform(1, 30) * DAY, dice.choice([LOST, LOST, NVLINK, ECC, PCIE])
        ended = began + HOUR * (dice.uniform(8, 22) if fault == ECC else dice.uniform(0.3, 1))
        node = (
            dice.choice(["gpu-042", "gpu-118"]) if number < 4 else f"gpu-{dice.randrange(384):03}"
        )
        remedy = Action.TICKET_OPENED if fault == ECC else Action.REBOOT_REQUESTED
        record = Record("lab", node, str(number), [fault], began, began, ended, 8, pool="training")
        record.done, record.outcome = {remedy: 1, Action.RELEASED: 1}, Reason("Uncordoned")
        record.timeline = (Note(began, Reason("Cordoned")), Note(ended, record.outcome))
        record.waits = [Wait("maxHealConcurrency", began, began + 600)] * (number % 9 == 0)
        if number < 4:
            record.gpus, record.suspects = [BAD_GPU], (Suspect(BAD_GPU, xids=["79"]),)
        yield Finished(ended, record)


def bad_night():
    """A site with a node in most states."""
    world = World(0, setup={"remedies": [Step.REBOOT]})
    world.now = time.time() - 3000
    world.state.records_begin = world.now - 31 * DAY
    world.finished = dict(enumerate(a_months_incidents(world.now)))
    world.save()
    for number in range(384):
        pool = "training" if number < 288 else "inference"
        world.add(f"gpu-{number:03}", pool=pool, rack=f"rack-{number // 16 + 1:02}")
    budget = {"maxHealNodesPerHour": 10, "maxHealNodesPerDay": 20, "maxUnavailable": "10%"}
    slow = {HOT: {"durationTime": "1h"}}
    world.set_policies(
        training=spec("training", rules=slow, budget=budget | {"maxHealConcurrency": 3}),
        inference=spec("inference", budget=budget | {"maxHealConcurrency": 2}),
    )

    def reach(node, fault, phase, waiting_for, **progress):
        world.fire(node, fault=fault)
        free = world.assignment[node].permit if phase.startswith(("await", "needs")) else 0
        reason = (
            Reason("AwaitingPerson", said(waiting_for), node=node) if free else said(waiting_for)
        )
        world.report(node, phase, reason=reason, returned_permit=free, **progress)
        world.wait(420)

    reach(
        "gpu-203",
        ECC,
        Phase.AWAITING_REPAIR,
        "The GPU must be replaced.",
        ticket="t",
        for_parts=True,
    )
    blocked = "The drain is blocked by the disruption budget of ml/ranker."
    reach("gpu-118", PCIE, Phase.NEEDS_PERSON, blocked)
    world.fire("gpu-042", xid="79", gpu=BAD_GPU, summary="GPU 3 has fallen off the bus.")
    ask_approval(
        world,
        "gpu-042",
        next_steps=[Step.DRAIN, Step.REBOOT, Step.VERIFY, Step.UNCORDON],
        returned_permit=world.assignment["gpu-042"].permit,
    )
    reach("gpu-150", LOST, Phase.VERIFYING, "The node must stay healthy (stableFor).")
    reach("gpu-071", NVLINK, Phase.REBOOTING, "Waiting for the node to come back.")
    reach("gpu-260", LOST, Phase.DRAINING, "The drain is waiting: 2 pods are still stopping.")
    world.fire("gpu-075", "gpu-076", fault=NVLINK)
    world.fire("gpu-181", fault=HOT)
    nodes = world.inventory.nodes
    for name in ("gpu-071", "gpu-331"):
        world.inventory.put(name, replace(nodes[name], ready=False))
    for name in ("gpu-224", "gpu-225", "gpu-226"):
        world.inventory.put(name, replace(nodes[name], cordoned=True))
    stray = Unmatched(world.alert("", ""), "NodeDiskFull", "no policy knows this fault")
    world.send(unmatched=[stray])
    world.pause(pool="inference")
    world.ask(Verb.MAINTENANCE, "gpu-300", seconds=4 * HOUR, reason="a new switch")
    order = Order([[f"gpu-{number:03}" for number in range(16)]])
    asked = RolloutRequest("start", "kernel-6.8", "on-call", Settings(reason="a CVE"), order)
    world.tell(RolloutReceived("update", asked))

    site = Site(world)
    jobs = [
        "ml/pretrain-7: 8 GPUs here, running for 31 h",
        "ml/eval-212: no GPU, running for 4 min",
    ]
    site.workflows.extras["gpu-042"] = {
        "chapters": [
            Chapter(heading="Affected jobs", lines=jobs),
            Chapter(heading="Past incidents", lines=["9 days ago: GPUDeviceLost, cured by reboot"]),
        ],
        "workflow_url": "http://127.0.0.1:8233/",
    }
    return site
