"""When an eviction or a requeue that was refused is tried again.

It is tried when a change of the disruption budgets lets it through. Other obstacles, such as a
webhook, give no sign. For those a few are tried in turn, and each success brings on several more.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from nodeward.model.fields import MINUTE
from nodeward.policies.drain.budgets import Budget, KnownBudgets, protection
from nodeward.policies.drain.pods import Pod

_EACH_TURN = 2
_AFTER_A_SUCCESS = 4
_SOONEST_AGAIN = 1.0
# A pod that a budget protects has its turn last, but has one: the watch may be behind.
_PROTECTED_LATER_BY = 10 * MINUTE
_NO_BUDGETS: Mapping[str, Budget] = {}


@dataclass(slots=True)
class _Attempt:
    pod: Pod
    due: bool = True
    at: float = 0.0
    refusal: str = ""
    # Its namespace's budgets when it was last judged, those that cover it, and what they say.
    nearby: Mapping[str, Budget] | None = None
    covering: list[Budget] = field(default_factory=list)
    protection: str = ""


class Attempts:
    """With `gangs`, each pod stands for its gang, which any budget of the namespace may cover."""

    def __init__(self, every: float, *, gangs: bool = False) -> None:
        self._every, self._gangs = every, gangs
        self._attempts: dict[str, _Attempt] = {}
        self._last_turn, self._successes = 0.0, 0

    def due(self, pods: Sequence[Pod], budgets: KnownBudgets, now: float) -> list[Pod]:
        """Those of these pods that are to be tried now."""
        attempts = [self._attempts.setdefault(self._key(pod), _Attempt(pod)) for pod in pods]
        taken: Counter[tuple[str, str]] = Counter()
        for pod, attempt in sorted(zip(pods, attempts, strict=True), key=lambda pair: pair[1].at):
            if attempt.refusal and budgets.loaded and now >= attempt.at + _SOONEST_AGAIN:
                self._judge(attempt, pod, budgets, taken)
            elif not attempt.refusal:
                # It was accepted, and is still there.
                attempt.due |= now >= attempt.at + self._every
        self._take_turns([one for one in attempts if one.refusal and not one.due], now)
        return [pod for pod, attempt in zip(pods, attempts, strict=True) if attempt.due]

    def tried(self, pod: Pod, refusal: str, now: float) -> None:
        attempt = self._attempts[self._key(pod)]
        self._successes += bool(attempt.refusal and not refusal)
        self._last_turn = self._last_turn or now
        attempt.due, attempt.at, attempt.refusal = False, now, refusal

    def obstacle(self, pod: Pod) -> str:
        """What is in the pod's way, or nothing."""
        attempt = self._attempts.get(self._key(pod))
        if not (attempt and attempt.refusal):
            return ""
        # The API server names no budget where there are several.
        return attempt.refusal if self._gangs else attempt.protection or attempt.refusal

    def _key(self, pod: Pod) -> str:
        return pod.job if self._gangs else pod.uid

    def _judge(
        self, attempt: _Attempt, pod: Pod, budgets: KnownBudgets, taken: Counter[tuple[str, str]]
    ) -> None:
        """`taken` counts the pods chosen under each budget, so no more are tried than it allows."""
        nearby = budgets.by_namespace.get(pod.namespace, _NO_BUDGETS)
        if nearby is attempt.nearby and pod is attempt.pod:
            return
        covering = [budget for budget in nearby.values() if budget.covers(pod)]
        changed = covering != attempt.covering or attempt.nearby is None
        changed |= self._gangs and nearby is not attempt.nearby
        attempt.pod, attempt.nearby, attempt.covering = pod, nearby, covering
        attempt.protection = protection(pod, covering)
        if changed and not attempt.protection:
            counted = covering if pod.ready else []
            taken.update((pod.namespace, budget.name) for budget in counted)
            attempt.due |= all(taken[pod.namespace, b.name] <= b.allowed for b in counted)

    def _take_turns(self, refused: list[_Attempt], now: float) -> None:
        refused.sort(key=lambda one: one.at + (_PROTECTED_LATER_BY if one.protection else 0))
        chosen = [one for one in refused if not one.protection]
        chosen, self._successes = chosen[: self._successes * _AFTER_A_SUCCESS], 0
        if refused and now >= self._last_turn + self._every:
            chosen, self._last_turn = chosen + refused[:_EACH_TURN], now
        for attempt in chosen:
            attempt.due = True
