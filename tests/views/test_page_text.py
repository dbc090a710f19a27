"""The wording for the fleet page."""

import re
from pathlib import Path

import pytest

import nodeward
from nodeward.model.incidents import Verb
from nodeward.model.planned import PLANNED, WORK_FAILED
from nodeward.model.reasons import Reason
from nodeward.model.runbooks import Step
from nodeward.views import terms
from nodeward.views.catalog import EVENTS, SENTENCES
from nodeward.views.sentences import ON_PAGE_AT, brief, for_page, off_page, text

NOW = 1_800_000_000.0


@pytest.fixture(autouse=True)
def on_page():
    before = ON_PAGE_AT.set(NOW)
    yield
    ON_PAGE_AT.reset(before)


def test_no_template_quotes_a_buttons_command_or_a_clock_time():
    for code, template in SENTENCES.items():
        quoted = {*re.findall(r"`nodeward ([\w-]+)", for_page(template))}
        assert not quoted & {*Verb, "pause", "resume", "rollout", "show", "status", "history"}, code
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


def test_every_step_and_kind_of_work_has_the_same_plain_words_on_the_page():
    assert {*terms.STEPS} == {step for step in Step if not step.islower()}
    assert {*terms.FAULTS} == {*PLANNED, WORK_FAILED}
    script = (Path(nodeward.__file__).parent / "server/page/words.js").read_text()
    assert dict(re.findall(r'(?m)^  (\w+): "(.*)",$', script)) == terms.STEPS | terms.FAULTS


def test_a_brief_text_loses_only_its_own_commands():
    detail = "A pod is stuck. Run `nodeward retry n0`."
    assert (
        brief(Reason("AwaitingPerson", Reason("Detail", detail=detail), node="n0"))
        == f"Action needed: {detail}"
    )


def test_outside_text_is_not_reworded():
    detail = "Run `nodeward retry n0` until {until}"
    said = text(Reason("AwaitingPerson", Reason("Detail", detail=detail), node="n0"))
    assert detail in said and "“Retry”" in said
