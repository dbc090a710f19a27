"""The API's answers, for a terminal. Every string goes in as Text, so none is read as markup."""

from collections.abc import Iterable
from typing import Any

from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from nodeward.model.rollouts import progress
from nodeward.model.wording import listing

_PHASE_STYLES = {
    "queued": "yellow",
    "awaiting-approval": "magenta",
    "awaiting-repair": "red",
    "needs-person": "red",
    "aborted": "red",
    "reported": "dim",
}
_MOST_UNMATCHED = 10


def show(renderable: RenderableType) -> None:
    console = Console()
    # In a pipe, a row stays on one line for grep.
    (console if console.is_terminal else Console(width=1000)).print(renderable)


def phase(name: str) -> Text:
    return Text(name, _PHASE_STYLES.get(name, "cyan"))


def table(headings: Iterable[str], rows: Iterable[Iterable[object]]) -> Table:
    """Only the last column wraps."""
    *fixed, last = headings
    built = Table(box=None, pad_edge=False, header_style="bold")
    for heading in fixed:
        built.add_column(heading, overflow="fold", no_wrap=True)
    built.add_column(last, overflow="fold")
    for row in rows:
        built.add_row(*(cell if isinstance(cell, Text) else Text(str(cell)) for cell in row))
    return built


def handover(data: dict[str, Any]) -> RenderableType:
    def notes(held: dict[str, Any]) -> str:
        ticket = held["ticketUrl"] or held["ticket"] or f"key {held['ticketKey']}, if it has one"
        caveats = [
            "" if held["cordoned"] else "Somebody has uncordoned it.",
            "A reboot was sent, and may still happen." if held["mayStillReboot"] else "",
        ]
        return ". ".join(filter(None, (ticket, " ".join(caveats).strip())))

    rows = [
        (f"{h['cluster']}/{h['node']}", ", ".join(h["faults"]), h["since"], notes(h))
        for h in data["held"]
    ]
    return Group(
        *(Text(f"Undone: {text}") for text in data["undone"]),
        *(Text(f"Failed: {text}", "red") for text in data["problems"]),
        table(("STAYS CORDONED", "FAULTS", "SINCE", "TICKET"), rows)
        if rows
        else "No held node was found.",
    )


def coverage(rows: list[dict[str, Any]]) -> RenderableType:
    def sources(row: dict[str, Any]) -> Text:
        each = (
            source if count == row["sampled"] else f"{source} ({count} of {row['sampled']})"
            for source, count in row["shownBy"].items()
        )
        return Text(", ".join(each)) or Text("nothing", "yellow")

    notes = dict.fromkeys(row["turnOn"] for row in rows if row["turnOn"])
    marks = {note: f"[{number}]" for number, note in enumerate(notes, 1)}
    cells = ((r["fault"], r["policy"], marks.get(r["turnOn"], ""), sources(r)) for r in rows)
    whole = Group(
        table(("FAULT TYPE", "POLICY", "MORE", "SHOWN BY"), cells),
        *(Text(f"{mark} {note}") for note, mark in marks.items()),
    )
    return Padding(whole, (0, 0, 0, 2), expand=False)


def status(data: dict[str, Any]) -> RenderableType:
    several = len({pool["cluster"] for pool in data["pools"]}) > 1

    def name(item: dict[str, Any], key: str) -> str:
        return f"{item['cluster']}/{item[key]}" if several else str(item[key])

    pools = (
        (
            name(pool, "name"),
            pool["nodes"],
            *(f"{gauge['used']}/{gauge['limit']}" for gauge in pool["budgets"].values()),
            _state(pool),
        )
        for pool in data["pools"]
    )
    incidents = [
        (name(i, "node"), "\n".join(i["faults"]), phase(i["phase"]), _waiting(i))
        for i in data["incidents"]
    ]
    parts: list[RenderableType] = [Text(warning, "yellow") for warning in data["warnings"]]
    parts += [table(("POOL", "NODES", "HEALING", "HOUR", "DAY", "UNAVAILABLE", "STATE"), pools), ""]
    if incidents:
        parts.append(table(("NODE", "FAULTS", "PHASE", "WAITING FOR"), incidents))
    if incomplete := ", ".join(data["incomplete"]):
        parts.append(Text(f"The incidents of {incomplete} are unknown or out of date.", "bold red"))
    elif not incidents:
        is_blind = any(pool.get("blind") for pool in data["pools"])
        parts.append(f"No open incident{', but faults may be missed' if is_blind else ''}.")
    if rollouts := [one for one in data["rollouts"] if one["phase"] in ("running", "paused")]:
        rows = (
            (name(r, "name"), r["phase"], _progress(r), r["waitingFor"] or "") for r in rollouts
        )
        parts += ["", table(("ROLLOUT", "PHASE", "PROGRESS", "WAITING FOR"), rows)]
    if data["maintenance"]:
        periods = ((name(m, "node"), _until(m), m["by"], m["reason"]) for m in data["maintenance"])
        parts += ["", table(("IN MAINTENANCE", "UNTIL", "BY", "REASON"), periods)]
    if unmatched := data["unmatched"]:
        not_matched = ((one["alert"], one["reason"]) for one in unmatched[-_MOST_UNMATCHED:])
        parts += ["", table(("UNMATCHED ALERT", "WHY"), not_matched)]
        if len(unmatched) > _MOST_UNMATCHED:
            parts.append(f"--json lists all {len(unmatched)}.")
    return Group(*parts)


def node(data: dict[str, Any]) -> RenderableType:
    title, incident = Text(f"{data['cluster']}/{data['node']}: ", "bold"), data["incident"]
    if incident:
        parts: list[RenderableType] = [title + phase(incident["phase"])]
        facts = {
            "Faults": ", ".join(incident["faults"]),
            "Status": _waiting(incident),
            "Next": ", ".join(data["nextSteps"]),
            "Approval": (incident["approval"] or {}).get("id"),
        }
        parts += [Text(f"{label}: {value}") for label, value in facts.items() if value]
    else:
        parts = [
            title + Text("no open incident" + (". The last one:" if data["timeline"] else "."))
        ]
    if period := data["maintenance"]:
        why = period["reason"] and f": {period['reason']}"
        parts.append(Text(f"In maintenance until {_until(period)}, by {period['by']}{why}"))
    if ticket := data["ticket"]:
        standing = "open" if ticket["open"] else "closed"
        parts.append(Text(f"Ticket: {ticket['url'] or ticket['key']} ({standing})"))
    if data["workflowUrl"]:
        parts.append(Text(f"Workflow: {data['workflowUrl']}"))
    if data["evidence"]:
        rows = ((_time(e["since"]), e["fault"], _details(e)) for e in data["evidence"])
        parts += ["", table(("SINCE (UTC)", "EVIDENCE", ""), rows)]
    for chapter in data["chapters"]:
        parts += _chapter(chapter)
    if data["timeline"]:
        entries = ((_time(entry["at"]), entry["text"]) for entry in data["timeline"])
        parts += ["", table(("TIME (UTC)", "WHAT HAPPENED"), entries)]
    return Group(*parts)


def rollout_plan(data: dict[str, Any]) -> RenderableType:
    title = Text(f"The plan for {data['cluster']}/{data['name']}", "bold")
    return Group(title, *(part for one in data["chapters"] for part in _chapter(one)), "")


def rollout(data: dict[str, Any]) -> RenderableType:
    facts = {
        "Progress": _progress(data),
        "Status" if data["phase"] == "running" else "Why": data["waitingFor"],
        "Started": f"{_time(data['since'])} UTC, by {data['by']}",
        "Reason": data["reason"],
        "Runbook": data["runbook"],
        **{key.title(): listing(data[key], 20) for key in ("failed", "skipped", "pending")},
    }
    steps: list[RenderableType] = ["", table(("ACTIVE", "STEP"), data["steps"].items())]
    return Group(
        Text(f"{data['cluster']}/{data['name']}: {data['phase']}", "bold"),
        *(Text(f"{label}: {value}") for label, value in facts.items() if value),
        *(steps if data["steps"] else []),
    )


def _progress(rollout: dict[str, Any]) -> str:
    return progress(rollout["counts"])


def _until(period: dict[str, Any]) -> str:
    return f"{_time(period['until'])} UTC" if period["until"] else "bring-back"


def _chapter(chapter: dict[str, Any]) -> list[RenderableType]:
    return ["", Text(chapter["heading"], "bold"), *map(Text, chapter["lines"])]


def _state(pool: dict[str, Any]) -> Text:
    stop = pool["paused"] or (pool["breaker"] and f"The breaker tripped: {pool['breaker']}.")
    why = ", and ".join(one["title"] for one in pool.get("blind", []))
    parts = (pool["dryRun"] and "dry run.", stop, why and f"Faults may be missed: {why}.")
    return Text(" ".join(filter(None, parts)) or "active", "bold red" if why else "")


def _waiting(incident: dict[str, Any]) -> str:
    undelivered = (
        incident["ticketError"] and f" The ticket could not be updated: {incident['ticketError']}."
    )
    return f"{incident['waitingFor'] or ''}{undelivered or ''}"


def _details(evidence: dict[str, Any]) -> str:
    xid, by = (
        evidence["xid"] and f"Xid {evidence['xid']}",
        evidence["by"] and f"from {evidence['by']}",
    )
    return ", ".join(
        filter(None, (evidence["gpu"], evidence["hardware"], xid, by, evidence["summary"]))
    )


def _time(stamp: str) -> str:
    return stamp[:19].replace("T", " ")
