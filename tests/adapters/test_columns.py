"""A large state is stored by column, and must come back as it went in."""

import random
import uuid
from dataclasses import dataclass, field
from math import inf

from nodeward.adapters.temporal.columns import pack, unpack
from temporalio.client import WorkflowHistory

from nodeward.adapters.temporal.connection import CONVERTER
from nodeward.policies.coordinator.state import State
from tests.histories.test_replay import RECORDED, read
from tests.policies.coordinator.world import World


@dataclass
class Card:
    name: str
    since: float = 0.0
    faults: tuple[str, ...] = ()


@dataclass
class Server:
    cards: dict[str, Card | None] = field(default_factory=dict)
    window: tuple[float, float] | None = None
    racks: list[list[str]] = field(default_factory=list)


def test_empty_missing_and_odd_values_come_back():
    cards = {"": None, "1.0": Card("1.0", 1.0, ("é\n\0", "")), "b": Card("b", inf)}
    for server in (Server(), Server(cards, (0.0, 2.5), [[], ["a", "a"], []])):
        assert unpack(Server, pack(server)) == server


def test_a_new_field_gets_its_default_and_an_unknown_one_is_skipped():
    @dataclass
    class Later:
        name: str
        slot: int = 7

    assert unpack(Later, pack(Card("a", 3.0))) == Later("a")


async def test_a_state_with_an_incident_in_every_phase_comes_back():
    file = next(file for file in RECORDED if file.name == "coordinator-continued.json.gz")
    began = WorkflowHistory.from_json("recorded", read(file)).events[0]
    carried = began.workflow_execution_started_event_attributes.input.payloads
    (state,) = await CONVERTER.decode(carried[:1], [State])
    assert len({incident.phase for incident in state.incidents.values()}) > 8
    assert unpack(State, pack(state)) == state


async def test_a_held_node_takes_so_little_room_that_ten_thousand_fit():
    world, luck = World(1000, budget={"maxHealConcurrency": 0}), random.Random(1)
    world.send(
        *(world.alert(n, gpu=f"GPU-{uuid.UUID(int=luck.getrandbits(128))}") for n in world.nodes)
    )
    assert len(world.held) == 1000
    world.state.journal.clear()

    payloads = await CONVERTER.encode([world.state])
    assert payloads[0].ByteSize() * 10 < 2_000_000
    assert await CONVERTER.decode(payloads, [State]) == [world.state]


async def test_a_state_that_is_large_for_any_reason_is_written_by_column():
    state = State("lab")
    assert (await CONVERTER.encode([state]))[0].metadata["encoding"] == b"json/plain"
    state.history("n", 1.0).spent_alerts = {f"key-{number}": 1.0 for number in range(20_000)}
    assert (await CONVERTER.encode([state]))[0].metadata["encoding"] == b"binary/columns"
