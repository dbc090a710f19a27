"""A ticket is polled, so its closing is older than it looks."""

from nodeward.model.incidents import Command, Verb
from nodeward.model.runbooks import Step
from nodeward.model.tickets import TicketStatus
from nodeward.policies.remediation import tickets, transitions
from nodeward.policies.remediation.review import review
from tests.builders import ECC
from tests.policies.remediation.test_transitions import evidence, opened, tell

DONE = TicketStatus("done", "technician")


def ticketed():
    case = opened(due=[evidence(ECC)])
    tickets.open_or_update(case, case.trouble, 2)
    case.follow(Step.AWAIT_PERSON)
    case.drained, case.ticket_seen_at = True, 40
    return case


def test_a_closing_that_may_predate_a_failure_reopens_the_ticket():
    case = ticketed()
    tell(case, Verb.REPAIRED)
    transitions.verification_failed(case, "Xid 48 again", 60)
    tickets.open_or_update(case, case.trouble, 60)
    tickets.hear(case, DONE, 70)
    assert (case.ticket_closed_by, case.ticket.event) == ("", "reopened")
    assert "Xid 48 again" in case.ticket.news
    tickets.hear(case, DONE, 80)
    assert case.ticket_closed_by


def test_a_closing_does_not_end_an_abort():
    case = ticketed()
    tell(case, aborted_by="on-call")
    tickets.hear(case, DONE, 70)
    assert not case.ticket_closed_by


def test_a_closing_does_not_answer_for_a_fault_since_the_last_look():
    case = ticketed()
    tickets.hear(case, DONE, 70)
    case.assignment.due.append(evidence(ECC, since=55))
    case.assignment.commands = [Command(1, Verb.REPAIRED, case.ticket_closed_by, 70)]
    review(case, 70)
    assert "is firing" in case.trouble
