"""What disruption budgets allow. The API server decides each eviction, and this predicts it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from nodeward.model.wording import listing
from nodeward.policies.drain.pods import Pod
from nodeward.policies.spec.selectors import Selector

_MOST_NAMED = 50


@dataclass(frozen=True, slots=True)
class Budget:
    name: str
    # None selects no pod.
    selector: Selector | None
    # How many ready pods may go now, and whether those that are not ready may.
    allowed: int = 0
    allows_unready: bool = False
    revision: str = ""

    def covers(self, pod: Pod) -> bool:
        """For a pod of the budget's own namespace."""
        protected = not (pod.pending or pod.finished or pod.terminating)
        return protected and self.selector is not None and self.selector.matches(pod.labels)

    def allows(self, pods: Iterable[Pod]) -> bool:
        """Whether all of these may go at once."""
        ready = [pod.ready for pod in pods if self.covers(pod)]
        return sum(ready) <= self.allowed and (self.allows_unready or all(ready))


@dataclass(slots=True)
class KnownBudgets:
    """The cluster's budgets, as a watch last saw them."""

    # A namespace's mapping is replaced at each change, so `is` tells whether it has changed.
    by_namespace: dict[str, Mapping[str, Budget]] = field(default_factory=dict)
    loaded: bool = False
    trouble: str = ""

    def put(self, namespace: str, name: str, budget: Budget | None) -> None:
        others = {key: b for key, b in self.by_namespace.get(namespace, {}).items() if key != name}
        self.by_namespace[namespace] = others | ({name: budget} if budget else {})


def protection(pod: Pod, budgets: Iterable[Budget]) -> str:
    """Why the budgets forbid this pod's eviction, or nothing."""
    covering = [budget for budget in budgets if budget.covers(pod)]
    if len(covering) > 1:
        return (
            f"pod {pod} has more than one PodDisruptionBudget ({_names(covering)}), "
            "and Kubernetes evicts it only when at most one is left"
        )
    if covering and not covering[0].allows([pod]):
        return f"pod {pod} is protected by PodDisruptionBudget {covering[0].name}"
    return ""


def gang_protection(gang: list[Pod], budgets: Iterable[Budget]) -> str:
    """Why the gang may not go as a whole, or nothing."""
    against = [b for b in budgets if any(map(b.covers, gang)) and not b.allows(gang)]
    if not against:
        return ""
    return (
        f"requeueing {gang[0].job} ends all its pods, "
        f"which PodDisruptionBudget {_names(against)} does not allow"
    )


def _names(budgets: Iterable[Budget]) -> str:
    return listing(sorted(budget.name for budget in budgets), most=_MOST_NAMED)
