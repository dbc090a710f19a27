"""What a caller may do, and in which clusters and pools."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from nodeward.config.live import LivePolicies
from nodeward.config.roles import EVERYTHING, Grant, Role
from nodeward.errors import NotFoundError, RefusedError
from nodeward.model.incidents import Verb
from nodeward.model.wording import listing
from nodeward.server.clusters import Cluster

LOOK = "look"

# The role that each action needs. One that is not listed needs an admin.
_NEEDS: dict[str, Role] = {
    LOOK: Role.VIEWER,
    **{verb: Role.OPERATOR for verb in Verb if verb is not Verb.RELEASE},
    **dict.fromkeys(
        ("pause", "resume", "rollout-plan", "rollout-pause", "rollout-cancel"), Role.OPERATOR
    ),
}
# These touch every pool of a cluster, so a role in some of its pools is not enough.
_ON_WHOLE_CLUSTERS = ("pause-all", "resume-all")
_ON_ROLLOUTS = [f"rollout-{verb}" for verb in ("plan", "start", "pause", "resume", "cancel")]
_ACTIONS = (*Verb, "pause", "resume", *_ON_WHOLE_CLUSTERS, *_ON_ROLLOUTS)


def role_for(action: str) -> Role:
    return _NEEDS.get(action, Role.ADMIN)


@dataclass(frozen=True)
class Caller:
    # Empty where nothing proves a name, and none is stated.
    name: str = ""
    grants: Sequence[Grant] = (EVERYTHING,)

    @property
    def role(self) -> Role:
        return max((grant.role for grant in self.grants), key=[*Role].index)

    @property
    def actions(self) -> list[str]:
        """What it may change, in at least one place."""
        return [action for action in _ACTIONS if self.grants_for(action)]

    def grants_for(self, action: str) -> list[Grant]:
        enough = (grant for grant in self.grants if grant.role.includes(role_for(action)))
        return [grant for grant in enough if not (grant.pools and action in _ON_WHOLE_CLUSTERS)]

    def is_narrowed(self, action: str = LOOK) -> bool:
        return all(grant.is_narrowed for grant in self.grants_for(action))

    def refusal(self, needed: Role, where: str = "") -> RefusedError:
        return RefusedError(f"This needs the role {needed}{where}. {self.describe()}")

    def describe(self) -> str:
        return f"You are {listing([*dict.fromkeys(map(_describe, self.grants))])}."


ADMIN = Caller()


def _describe(grant: Grant) -> str:
    places = (("pool", grant.pools), ("cluster", grant.clusters))
    return " in ".join([grant.role, *(f"{kind} {'/'.join(ns)}" for kind, ns in places if ns)])


@dataclass(frozen=True)
class Access:
    """The fleet as one caller may see and change it. Routes use `to` or `reach`."""

    whole_fleet: Sequence[Cluster]
    policies: LivePolicies
    caller: Caller

    @contextmanager
    def to(self, action: str) -> Iterator[list[Cluster]]:
        """The clusters in which the caller may do this, each narrowed to their pools."""
        needed = role_for(action)
        if not (clusters := self.reach(action)):
            raise self.caller.refusal(
                needed, " in a whole cluster" * (action in _ON_WHOLE_CLUSTERS)
            )
        try:
            yield clusters
        except NotFoundError:
            if not self.caller.is_narrowed(action):
                raise
            # The same answer whether or not it exists, so that no name is given away.
            raise RefusedError(
                f"That does not exist, or it needs the role {needed} in another cluster or pool. "
                f"{self.caller.describe()}"
            ) from None

    def reach(self, action: str) -> list[Cluster]:
        reached = []
        for cluster in self.whole_fleet:
            here = [
                grant
                for grant in self.caller.grants_for(action)
                if not grant.clusters or cluster.name in grant.clusters
            ]
            if any(not grant.pools for grant in here):
                reached.append(cluster)
            elif here:
                pools = frozenset(pool for grant in here for pool in grant.pools or ())
                specs = self.policies.of(cluster.name).specs
                reached.append(replace(cluster, only_pools=pools, specs=specs))
        return reached

    def places(self) -> dict[str, dict[str, Cluster]]:
        """For each action that changes something, its clusters by name."""
        return {action: {c.name: c for c in self.reach(action)} for action in self.caller.actions}
