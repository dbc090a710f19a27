"""Turns a reason into words, for a terminal and a chat, or for the fleet page."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

from nodeward.model.fields import DAY, HOUR, MINUTE, format_duration
from nodeward.model.incidents import Verb
from nodeward.model.reasons import Reason
from nodeward.model.wording import listing, moment
from nodeward.views.catalog import SENTENCES, TITLES
from nodeward.views.terms import fault_names

Params = dict[str, Any]

# Like a locale: the time of the request, while the fleet page is being answered.
ON_PAGE_AT = ContextVar[float | None]("on_page_at", default=None)

# What the page has in a command's place. A command that is not listed is quoted there too.
_ON_PAGE = {
    **{
        verb: f"“{verb.replace('-', ' ').capitalize()}”"
        for verb in (*Verb, "pause", "resume")
        if verb != Verb.MAINTENANCE
    },
    "maintenance": "“End maintenance”",
    "history": "the GPU's page",
    "rollout resume": "“Resume”",
    "rollout cancel": "“Cancel”",
    "rollout status": "the rollout's card",
    "show": "the node's page",
    "status": "the fleet page",
}
_COMMAND = re.compile(r"(^|\. )?`nodeward ((?:rollout )?[\w-]+)[^`]*`")
_ADVICE = re.compile(rf"`nodeward ({'|'.join([*Verb, 'pause', 'resume'])})\b")
_SENTENCE_END = re.compile(r"(?:(?<=\.)|(?<=\{cause\})) ")
_TIME = re.compile(r"(until|since|at) \{(until|since|at)\}")


_WITHOUT_ADVICE = {
    code: " ".join(part for part in _SENTENCE_END.split(template) if not _ADVICE.search(part))
    for code, template in SENTENCES.items()
}


def _steps(params: Params) -> str:
    asks = params.get("approve", ())
    return ", ".join(f"{s} (once approved)" if s in asks else s for s in params["steps"])


def _faults(names: list[str] | str, most: int = 5) -> str:
    return listing(fault_names([names] if isinstance(names, str) else names), most)


def _work(params: Params) -> str:
    """Either some kinds of work, or one kind followed by its name."""
    if isinstance(work := params["work"], list):
        return _faults(work)
    kind, space, name = str(work).partition(" ")
    return _faults(kind) + space + name


def _scope(params: Params) -> str:
    scope = params["scope"]
    named = {"": "", "cluster": " across the cluster", "fleet": " across all clusters"}
    return named.get(scope, f" for {scope}")


def _approve_above(params: Params) -> str:
    most = params["approve_above"]
    return "" if most is None else f" Evicting jobs of over {most} GPUs would need an approval."


# How to write the fields that are not just a parameter's value. Any other list is joined.
FIELDS: dict[str, Callable[[Params], str]] = {
    "at": lambda p: moment(p["at"]),
    "since": lambda p: moment(p["since"]),
    "until": lambda p: moment(p["until"]),
    "within": lambda p: format_duration(p["within"]),
    "steps": _steps,
    "scope": _scope,
    "approve_above": _approve_above,
    "waits_for_jobs": lambda p: (
        " Jobs would get time to finish or to checkpoint." * p["waits_for_jobs"]
    ),
    "more": lambda p: f" and {p['more']} more" if p["more"] else "",
    "finishing": lambda p: (
        f" {listing(p['finishing'])} will finish, since the work there has begun."
        if p["finishing"]
        else ""
    ),
    "jobs": lambda p: listing(p["jobs"]) or "jobs",
    "shared": lambda p: listing(p["shared"], most=8) or "nothing that is known",
    "faults": lambda p: _faults(p["faults"]),
    "work": _work,
    "main_faults": lambda p: _faults(p["faults"], most=3) or "held by nodeward",
    "caveat": lambda p: f": {p['detail']}" if p["detail"] else "",
    "trouble": lambda p: f" ({p['detail']})" if p["detail"] else "",
    "why": lambda p: f" (reason: {why})" if (why := p.get("why")) else "",
    "pool_or_all": lambda p: f"Pool {p['pool']}" if p["pool"] else "Every pool",
    "owner": lambda p: f"of pool {p['owner']}" if p["owner"] else "outside every pool",
    "paused": lambda p: "is paused" if p["paused"] else "has a tripped breaker",
    "verifies": lambda p: (
        "It is verified once its alert resolves, or" if p["verifies"] else "It waits for"
    ),
}


class _Fields:
    def __init__(self, reason: Reason, say: Callable[[Reason | None], str]) -> None:
        self._reason, self._say = reason, say

    def __getitem__(self, name: str) -> Any:
        if name in ("cause", "title"):
            return (self._say if name == "cause" else title)(self._reason.cause)
        if name == "because":
            return f": {self._say(self._reason.cause)}" if self._reason.cause else ""
        if name == "fleet":
            is_fleets = self._reason.involves("TooManyFaultsInFleet")
            return f" {self._say(Reason('FleetStaysTripped'))}" if is_fleets else ""
        if " " in name:
            word, key = name.split()
            return _relative(word, self._reason.params[key])
        if name in FIELDS:
            return FIELDS[name](self._reason.params)
        value = self._reason.params[name]
        return listing(value) if isinstance(value, list) else value


def text(reason: Reason | None) -> str:
    return _fill(SENTENCES, reason)


def brief(reason: Reason | None) -> str:
    """Without the commands to run, for a card that has no buttons for them."""
    return _fill(_WITHOUT_ADVICE, reason, brief)


def title(reason: Reason | None) -> str:
    return _fill(TITLES, reason)


@contextmanager
def off_page() -> Iterator[None]:
    """For what the page only quotes, such as a ticket."""
    before = ON_PAGE_AT.set(None)
    try:
        yield
    finally:
        ON_PAGE_AT.reset(before)


@cache
def for_page(template: str) -> str:
    """This changes a template, before any outside text is in it."""

    def button(found: re.Match[str]) -> str:
        start, words = found[1], _ON_PAGE.get(found[2])
        if not words:
            return found[0]
        return words if start is None else start + words[0].upper() + words[1:]

    return _TIME.sub(r"{\1 \2}", _COMMAND.sub(button, template))


def _relative(word: str, at: float) -> str:
    """`word` is the preposition that the template has before the time."""
    left = at - (ON_PAGE_AT.get() or 0.0)
    if left > 0 and word != "since":
        return f"in {_span(left)}" if word == "at" else f"for another {_span(left)}"
    if word == "until":
        return f"until {moment(at)}"
    return f"{'since ' * (word == 'since')}{_span(max(0.0, -left))} ago"


def _span(seconds: float) -> str:
    """As the page's own `span` writes it."""
    if seconds >= 2 * DAY:
        return f"{seconds // DAY:.0f} days"
    hours, minutes = seconds // HOUR, seconds % HOUR // MINUTE
    parts = (hours and f"{hours:.0f} h", minutes and f"{minutes:.0f} min")
    return " ".join(part for part in parts if part) or f"{seconds // 1:.0f} s"


def _fill(
    templates: dict[str, str], reason: Reason | None, say: Callable[[Reason | None], str] = text
) -> str:
    if reason is None:
        return ""
    try:
        template = templates[reason.code]
        template = template if ON_PAGE_AT.get() is None else for_page(template)
        return template.format_map(_Fields(reason, say)).strip()
    except (KeyError, TypeError):
        # Another release has written it, or a fault. Either must not hide the other nodes.
        return f"{reason.code} {reason.params}"
