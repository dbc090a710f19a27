"""What a later release might change. Each takes `monkeypatch`."""

from functools import partial

from nodeward.policies.coordinator import rounds
from nodeward.policies.coordinator.admission import Admission
from nodeward.policies.coordinator.assessment import Assessment
from nodeward.policies.remediation import transitions
from nodeward.views.catalog import SENTENCES
from tests.policies.coordinator import test_budgets
from tests.policies.remediation import test_machine


def breaker_never_trips(monkeypatch):
    monkeypatch.setattr(rounds, "check_breaker", lambda *_: None)


def ladder_never_climbs(monkeypatch):
    monkeypatch.setattr(transitions, "climb", transitions.escalate)


def spend_is_never_recorded(monkeypatch):
    grant = Admission.grant

    def for_free(admission, found, step):
        grant(admission, found, step)
        admission._state.spend.pop(str(found.incident.permit), None)

    monkeypatch.setattr(Admission, "grant", for_free)


def queue_is_reversed(monkeypatch):
    rank = Assessment.rank.fget
    reversed_rank = property(lambda found: (-rank(found)[0], -rank(found)[1], rank(found)[2]))
    monkeypatch.setattr(Assessment, "rank", reversed_rank)


def a_gate_is_reworded(monkeypatch):
    monkeypatch.setitem(SENTENCES, "BudgetSpent", "No repair is left until {until}.")


# Each rule, with a test that guards it.
RULES = {
    breaker_never_trips: test_budgets.test_the_breaker_counts_nodes_that_are_already_healed,
    ladder_never_climbs: test_machine.test_the_ladder_climbs_to_a_power_cycle_and_then_to_a_person,
    spend_is_never_recorded: partial(test_budgets.test_no_trick_buys_fresh_budget, "rename"),
    queue_is_reversed: test_budgets.test_concurrency_goes_by_priority_and_then_age,
}
