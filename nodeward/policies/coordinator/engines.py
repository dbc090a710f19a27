"""Several engines may work for one cluster. While their policies differ, the strictest holds.

Each worker announces its policies when they change. A roll call finds the engines that have
stopped. There is one when an engine joins, and one after another while the policies differ.
"""

import hashlib
from dataclasses import dataclass, replace
from math import inf

from nodeward.policies.coordinator.state import Engine, Setup, State
from nodeward.policies.fleet.messages import FleetRules
from nodeward.policies.spec.policy import Spec
from nodeward.policies.spec.strictest import strictest, strictest_limits

# A worker looks for a roll call every 5 s.
_ANSWER_WITHIN = 15.0
# An engine that is only restarting, or busy with a storm, must still count.
_MOST_MISSED = 8
# A coordinator does not know the size of the fleet, so it compares percentages at this one.
_A_LARGE_FLEET = 10_000


@dataclass(frozen=True, slots=True)
class Announcement:
    engine: str
    setup: Setup
    policies: dict[str, Spec]


@dataclass(frozen=True, slots=True)
class InForce:
    setup: Setup
    policies: dict[str, Spec]
    # By pool, the keys in which the policies differ and neither is stricter.
    conflicts: dict[str, list[str]]


def hear(state: State, said: Announcement, now: float) -> None:
    known = state.engines.get(said.engine)
    if state.engines and not known:
        state.roll_call = now
    if not known or (known.setup.digest, known.answered) != (said.setup.digest, state.roll_call):
        state.engines[said.engine] = Engine(said.setup, said.policies, state.roll_call)


def disagree(state: State) -> bool:
    return len({engine.setup.digest for engine in state.engines.values()}) > 1


def next_roll_call(state: State) -> float:
    is_open = any(engine.answered != state.roll_call for engine in state.engines.values())
    return state.roll_call + _ANSWER_WITHIN if is_open or disagree(state) else inf


def call_the_roll(state: State, now: float) -> None:
    if now < next_roll_call(state):
        return
    # After a longer gap, the last call is an old one, or Temporal was down and nobody could answer.
    if now < state.roll_call + 2 * _ANSWER_WITHIN:
        state.engines = {
            name: replace(engine, missed=missed)
            for name, engine in state.engines.items()
            if (missed := engine.missed + (engine.answered != state.roll_call)) < _MOST_MISSED
        }
    state.roll_call = now


def in_force(state: State, sizes: dict[str, int]) -> InForce | None:
    """The settings to go by, unless the state has them already."""
    distinct = {engine.setup.digest: engine for _, engine in sorted(state.engines.items())}
    first, *others = (distinct[digest] for digest in sorted(distinct))
    # Whether a count or a percentage is stricter depends on the pool's size.
    basis = repr((sorted(distinct), sorted(sizes.items()))) if others else ""
    digest = hashlib.sha256(basis.encode()).hexdigest()[:16] if others else first.setup.digest
    if digest == state.setup.digest:
        return None
    setup, policies = replace(first.setup, digest=digest), dict(first.policies)
    conflicts: dict[str, list[str]] = {}
    for other in others:
        setup = replace(
            setup,
            limits=strictest_limits(
                setup.limits, other.setup.limits, sum(sizes.get(name, 0) for name in policies)
            ),
            remedies=[step for step in setup.remedies if step in other.setup.remedies],
            has_metrics=setup.has_metrics or other.setup.has_metrics,
            has_gangs=setup.has_gangs or other.setup.has_gangs,
            pager=setup.pager or other.setup.pager,
            fleet=_strictest_fleet(setup.fleet, other.setup.fleet),
        )
        for name in sorted(policies | other.policies):
            keys = ["nodeSelector"]
            if name in policies and name in other.policies:
                policies[name], keys = strictest(
                    policies[name], other.policies[name], sizes.get(name, 0)
                )
            elif name not in policies:
                policies[name] = other.policies[name]
            conflicts[name] = sorted({*conflicts.get(name, ()), *keys})
    return InForce(setup, policies, conflicts)


def _strictest_fleet(one: FleetRules | None, other: FleetRules | None) -> FleetRules | None:
    if not (one and other):
        return one or other
    breakers = [rules.breaker for rules in (one, other) if rules.breaker]
    return FleetRules(
        sorted({*one.clusters, *other.clusters}),
        strictest_limits(one.limits, other.limits, _A_LARGE_FLEET),
        min(breakers, key=lambda b: (b.limit(_A_LARGE_FLEET), -b.within), default=None),
    )
