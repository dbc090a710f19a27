"""Turns a reason into words."""

from collections.abc import Callable
from typing import Any

from nodeward.model.fields import format_duration
from nodeward.model.reasons import Reason
from nodeward.model.wording import listing, moment
from nodeward.views.catalog import SENTENCES, TITLES

Params = dict[str, Any]


def _steps(params: Params) -> str:
    asks = params.get("approve", ())
    return ", ".join(f"{s} (once approved)" if s in asks else s for s in params["steps"])


def _scope(params: Params) -> str:
    scope = params["scope"]
    return {"": "", "cluster": " across the cluster"}.get(scope, f" for {scope}")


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
    "jobs": lambda p: listing(p["jobs"]) or "Jobs",
    "shared": lambda p: listing(p["shared"], most=8) or "nothing that is known",
    "main_faults": lambda p: listing(p["faults"], most=3) or "held by nodeward",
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
    def __init__(self, reason: Reason) -> None:
        self._reason = reason

    def __getitem__(self, name: str) -> Any:
        if name in ("cause", "title"):
            return (text if name == "cause" else title)(self._reason.cause)
        if name == "because":
            return f": {text(self._reason.cause)}" if self._reason.cause else ""
        if name in FIELDS:
            return FIELDS[name](self._reason.params)
        value = self._reason.params[name]
        return listing(value) if isinstance(value, list) else value


def text(reason: Reason | None) -> str:
    return _fill(SENTENCES, reason)


def title(reason: Reason | None) -> str:
    return _fill(TITLES, reason)


def _fill(templates: dict[str, str], reason: Reason | None) -> str:
    if reason is None:
        return ""
    try:
        return templates[reason.code].format_map(_Fields(reason)).strip()
    except KeyError:
        # Another release has written it.
        return f"{reason.code} {reason.params}"
