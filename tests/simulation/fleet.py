"""The fleet's workflow, and the way to it."""

from nodeward.errors import ServiceError
from nodeward.model.reasons import Reason
from nodeward.policies.fleet import machine
from nodeward.policies.fleet.messages import FleetRules, Grants
from nodeward.policies.spec.budgets import FleetBreaker, Limits
from tests.policies.recording import Recording
from tests.simulation.log import BREAKER_WITHIN


class Fleet:
    def __init__(self, world, clusters):
        self._world, self._clock, self._random = world, world.clock, world.random
        random = self._random
        self.limits = random.randint(1, 5), random.choice([8, 1000]), random.choice([10, 20, 200])
        slots, per_hour, most_faulted = self.limits
        self.rules = FleetRules(
            clusters,
            Limits.model_validate({"maxHealConcurrency": slots, "maxHealNodesPerHour": per_hour}),
            FleetBreaker.model_validate(
                {"maxFaulted": str(most_faulted), "within": f"{BREAKER_WITHIN}s"}
            ),
        )
        self._state, self._recording = machine.FleetState(), Recording(machine.SCHEMA)

    async def report(self, worker, report):
        """A report may be lost, come again after later ones, or lose its answer."""
        if self._world.happens(0.03, "messages doubled"):
            self._clock.after(self._random.uniform(0, 60), self._hear, report)
        try:
            await worker.hop("", "fleet")
            grants = self._hear(report)
            await worker.hop("", "fleet")
        except ServiceError as error:
            return Grants(refusal=Reason("FleetUnreachable", detail=str(error)))
        return grants

    def _hear(self, report):
        self._world.counts["reports to the fleet"] += 1
        if self._world.happens(0.02, "states reloaded"):
            self._recording.save(self._state)
            self._state = machine.SCHEMA.read(self._recording.records)[0]
        return machine.hear(self._state, report, self._clock.now)
