"""A blocked drain makes few calls, and still goes on as soon as it may."""

from nodeward.policies.drain.attempts import Attempts
from nodeward.policies.drain.budgets import Budget, KnownBudgets
from nodeward.policies.drain.pods import Pod
from nodeward.policies.spec.selectors import Selector


def budget(name, allowed=0, revision="", **labels):
    return Budget(name, Selector(matchLabels=labels or {"app": "db"}), allowed, revision=revision)


class Drain:
    """500 pods, and an API server that refuses all but those in `free`."""

    def __init__(self, *budgets):
        labels = ({"app": "db", "n": str(n)} for n in range(500))
        self.pods = [Pod("ns", its["n"], its["n"], labels=its, ready=True) for its in labels]
        self.attempts, self.known = Attempts(4), KnownBudgets(loaded=True)
        self.now, self.free = 1.0, set()
        for one in budgets:
            self.put(one)

    def put(self, one):
        self.known.put("ns", one.name, one)

    def run(self, seconds):
        """Returns the number of evictions that were sent."""
        calls = 0
        for _ in range(int(seconds * 2)):
            self.now += 0.5
            for pod in self.attempts.due(self.pods, self.known, self.now):
                calls += 1
                self.attempts.tried(pod, "" if pod.uid in self.free else "refused", self.now)
                if pod.uid in self.free:
                    self.pods.remove(pod)
        return calls


def test_one_budget_of_many_that_frees_is_answered_at_once():
    drain = Drain(*(budget(f"b{n}", n=str(n)) for n in range(400, 500)))
    drain.run(4)
    assert drain.run(60) == 30
    drain.free = {"477"}
    drain.put(budget("b477", allowed=1, n="477"))
    drain.run(0.5)
    assert len(drain.pods) == 499


def test_a_budget_that_lets_one_pod_go_at_a_time_costs_one_call_for_each():
    drain = Drain(budget("b"))
    assert drain.run(2) == 500
    drain.free = {pod.uid for pod in drain.pods}
    drain.put(budget("b", allowed=1))
    assert drain.run(0.5) == 1
    drain.put(budget("b", revision="2"))
    assert drain.run(0.5) == 0


def test_a_budget_that_is_deleted_frees_every_pod_at_once():
    drain = Drain(budget("b"))
    drain.run(2)
    drain.free = {pod.uid for pod in drain.pods}
    drain.known.put("ns", "b", None)
    assert drain.run(0.5) == 500


def test_an_obstacle_that_gives_no_sign_is_found_gone_within_seconds():
    drain = Drain()
    drain.known.loaded = False
    assert drain.run(60) <= 500 + 30
    drain.free = {pod.uid for pod in drain.pods}
    drain.run(7)
    assert not drain.pods


def test_every_budget_that_covers_a_pod_is_named():
    drain = Drain(budget("b", allowed=9), budget("a", allowed=9), budget("other", app="web"))
    drain.run(2)
    assert "more than one PodDisruptionBudget (a, b)" in drain.attempts.obstacle(drain.pods[0])


def test_a_gang_is_tried_again_when_a_budget_of_its_other_pods_changes():
    attempts, known = Attempts(30, gangs=True), KnownBudgets(loaded=True)
    pods = [Pod("ns", "worker", "u", gang="Gang/llm", ready=True)]
    known.put("ns", "leader", budget("leader"))
    for now in (1, 3):
        attempts.tried(*attempts.due(pods, known, now), "refused", now)
    assert not attempts.due(pods, known, 10)
    known.put("ns", "leader", None)
    assert attempts.due(pods, known, 10) == pods
