"""Made-up fleets to look at."""

import time
from dataclasses import replace

from nodeward.model.incidents import Phase
from nodeward.model.runbooks import Step
from nodeward.policies.matching.alerts import Unmatched
from nodeward.views.models import Chapter
from tests.builders import ECC, HOT, LOST, NVLINK, PCIE, spec
from tests.policies.coordinator.world import World
from tests.server.page.site import Site, ask_approval, said


def large_fleet(nodes=5000, faulty=0):
    """Racks of 18. The faults are only observed, which is the cheapest kind to set up."""
    world = World(0, rule={"durationTime": "1h"})
    names = [f"gpu-{number:04}" for number in range(nodes)]
    for number, name in enumerate(names):
        world.add(name, rack=f"r{number // 18}")
    world.fire(*names[:faulty])
    return world


def bad_night():
    """A site with a node in most states."""
    world = World(0)
    world.now = time.time() - 3000
    for number in range(384):
        pool = "training" if number < 288 else "inference"
        world.add(f"gpu-{number:03}", pool=pool, rack=f"rack-{number // 16 + 1:02}")
    budget = {"maxHealNodesPerHour": 10, "maxHealNodesPerDay": 20, "maxUnavailable": "10%"}
    slow = {HOT: {"durationTime": "1h"}}
    world.set_policies(
        training=spec("training", rules=slow, budget=budget | {"maxHealConcurrency": 3}),
        inference=spec("inference", budget=budget | {"maxHealConcurrency": 2}),
    )

    def reach(node, fault, phase, waiting_for, **evidence):
        world.fire(node, fault=fault, **evidence)
        free = world.assignment[node].permit if phase.startswith(("await", "needs")) else 0
        world.report(node, phase, reason=said(waiting_for), returned_permit=free)
        world.wait(420)

    reach("gpu-203", ECC, Phase.AWAITING_REPAIR, "A repair: the GPU must be replaced.")
    blocked = "A person. The drain is blocked by the disruption budget of ml/ranker."
    reach("gpu-118", PCIE, Phase.NEEDS_PERSON, blocked)
    world.fire("gpu-042", xid="79", gpu="3", summary="GPU 3 has fallen off the bus.")
    ask_approval(
        world,
        "gpu-042",
        reason=said("An approval to drain."),
        next_steps=[Step.DRAIN, Step.REBOOT, Step.VERIFY, Step.UNCORDON],
        returned_permit=world.assignment["gpu-042"].permit,
    )
    reach("gpu-150", LOST, Phase.VERIFYING, "The node to stay healthy (stableFor).")
    reach("gpu-071", NVLINK, Phase.REBOOTING, "A new boot.")
    reach("gpu-260", LOST, Phase.DRAINING, "The drain: 2 pods are still stopping.")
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
