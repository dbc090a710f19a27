"""What a tripped breaker says that the faulty nodes share."""

import pytest

from tests.builders import LOST
from tests.policies.coordinator.world import World

MODEL, DRIVER = "nvidia.com/gpu.product", "nvidia.com/cuda.driver-version.full"


@pytest.mark.parametrize(
    ("faulty", "named"),
    [
        ([0, 1, 2, 3], [f"{DRIVER}=new", "rack=r0"]),
        ([0, 1, 5, 6], [f"{DRIVER}=new"]),
        ([0, 5, 10, 15], []),
        (range(20), []),
    ],
)
def test_only_what_sets_the_faulty_nodes_apart_is_named(faulty, named):
    world = World(0, breaker={"maxFaulted": 3})
    for n in range(20):
        labels = {MODEL: "H100", DRIVER: "new" if n < 7 else "old", "zone": "a" if n < 19 else "b"}
        world.add(f"n{n}", rack=f"r{n // 5}", **labels)
    world.fire(*(f"n{n}" for n in faulty))
    assert world.state.pools["gpu"].tripped.reason.params["shared"] == [LOST, *named]
