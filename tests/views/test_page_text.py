"""The wording for the fleet page."""

import re

import pytest

from nodeward.model.incidents import Verb
from nodeward.model.reasons import Reason
from nodeward.views.catalog import EVENTS, SENTENCES
from nodeward.views.sentences import ON_PAGE_AT, for_page, off_page, text

NOW = 1_800_000_000.0


@pytest.fixture(autouse=True)
def on_page():
    before = ON_PAGE_AT.set(NOW)
    yield
    ON_PAGE_AT.reset(before)


def test_no_template_quotes_a_buttons_command_or_a_clock_time():
    for code, template in SENTENCES.items():
        quoted = {*re.findall(r"`nodeward ([\w-]+)", for_page(template))}
        assert not quoted & {*Verb, "pause", "resume", "rollout", "show", "status"}, code
        assert code in EVENTS or not re.search(r"\{(until|since|at)\}", for_page(template)), code


@pytest.mark.parametrize(
    ("reason", "words"),
    [
        (Reason("RolloutRateSpent", value=2, until=NOW + 56 * 60 + 5), "starts in 56 min."),
        (Reason("InMaintenance", by="x", until=NOW + 3900), "for another 1 h 5 min."),
        (Reason("InMaintenance", by="x", until=NOW - 60), "until 2027-01-15 07:59:00 UTC."),
        (Reason("PausedBy", by="x", since=NOW - 3 * 86400), "since 3 days ago"),
        (Reason("HeartbeatStopped", since=NOW - 20), "last came 20 s ago."),
    ],
)
def test_times_are_relative(reason, words):
    assert words in text(reason)
    with off_page():
        assert "UTC" in text(reason)


def test_outside_text_is_not_reworded():
    detail = "Run `nodeward retry n0` until {until}"
    said = text(Reason("AwaitingPerson", Reason("Detail", detail=detail), node="n0"))
    assert detail in said and "“Retry”" in said
