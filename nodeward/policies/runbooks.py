"""What is done to a faulty node once it is cordoned, as data."""

from enum import StrEnum


class Step(StrEnum):
    DRAIN = "drain"
    REBOOT = "reboot"
    VERIFY = "verify"
    UNCORDON = "uncordon"
    TICKET = "ticket"
    AWAIT_PERSON = "awaitPerson"


class Runbook(StrEnum):
    HEAL = "heal"
    ISOLATE = "isolate"


RETURN_TO_SERVICE = (Step.VERIFY, Step.UNCORDON)

# A person's `repaired` ends AWAIT_PERSON, and RETURN_TO_SERVICE follows.
STEPS = {
    Runbook.HEAL: (Step.DRAIN, Step.REBOOT, *RETURN_TO_SERVICE),
    Runbook.ISOLATE: (Step.TICKET, Step.DRAIN, Step.AWAIT_PERSON),
}
