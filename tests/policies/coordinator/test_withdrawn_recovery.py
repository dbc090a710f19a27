"""The driver may take back the recovery that Xid 154 asked for."""

import pytest

from tests.faults.test_conditions import nvlink, recovery
from tests.policies.coordinator.test_node_faults import show
from tests.policies.coordinator.world import World

RESET, NONE = "0x1 (GPU Reset Required)", "0x0 (None)"
ASKED, WITHDRAWN = recovery(RESET), recovery(NONE, was=RESET)


@pytest.mark.parametrize(
    ("kind", "messages", "held"),
    [
        ("GPUNeedsReset", [ASKED, WITHDRAWN], []),
        ("XIDErrors", [ASKED, WITHDRAWN], []),
        ("XIDErrors", [ASKED, f"{ASKED} {WITHDRAWN}"], []),
        ("XIDErrors", [ASKED, f"{ASKED} {recovery(NONE, was=RESET, bus='3b')}"], ["n0"]),
        ("GPUNeedsReset", [ASKED, recovery(RESET, bus="3b")], ["n0"]),
        ("GPUNeedsReset", [nvlink(149, "Fatal"), ASKED, WITHDRAWN], ["n0"]),
    ],
)
def test_only_a_request_that_stands_holds_the_node(kind, messages, held):
    world = World(unhealthyConditions=[{"type": "GPUNeedsReset", "durationTime": "1m"}])
    for message in messages:
        show(world, kind, message=message)
        world.wait(5)
    world.wait(120)
    assert world.held == held
