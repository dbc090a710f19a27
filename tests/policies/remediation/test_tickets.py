"""A ticket is polled, so its closing is older than it looks."""

from nodeward.model.incidents import Command, Verb
from nodeward.model.runbooks import Step
from nodeward.model.tickets import TicketStatus
from nodeward.policies.remediation import tickets, transitions
from nodeward.policies.remediation.review import review
from nodeward.views.sentences import text
from tests.builders import ECC
from tests.policies.remediation.test_transitions import detail, evidence, opened, tell

DONE = TicketStatus("done", "technician")


def ticketed():
    state = opened(due=[evidence(ECC)])
    tickets.open_or_update(state, state.trouble, 2)
    state.follow(Step.AWAIT_PERSON)
    state.drained, state.ticket_seen_at = True, 40
    return state


def test_a_closing_that_may_predate_a_failure_reopens_the_ticket():
    state = ticketed()
    tell(state, Verb.REPAIRED)
    transitions.verification_failed(state, detail("Xid 48 again"), 60)
    tickets.open_or_update(state, state.trouble, 60)
    tickets.status_changed(state, DONE, 70)
    assert (state.ticket_closed_by, state.ticket.event) == ("", "reopened")
    assert "Xid 48 again" in text(state.ticket.news)
    tickets.status_changed(state, DONE, 80)
    assert state.ticket_closed_by


def test_a_closing_does_not_end_an_abort():
    state = ticketed()
    tell(state, aborted_by="on-call")
    tickets.status_changed(state, DONE, 70)
    assert not state.ticket_closed_by


def test_a_closing_does_not_answer_for_a_fault_since_the_last_look():
    state = ticketed()
    tickets.status_changed(state, DONE, 70)
    state.assignment.due.append(evidence(ECC, since=55))
    state.assignment.commands = [Command(1, Verb.REPAIRED, state.ticket_closed_by, 70)]
    review(state, 70)
    assert "is firing" in text(state.trouble)
