"""The API's answers, as lines for a terminal."""

from collections.abc import Iterable, Iterator
from typing import Any

import typer

from nodeward.cli.layout import Styled, line, table
from nodeward.model.wording import listing
from nodeward.views.terms import WORK, fault_names, step_names

_PHASE_COLOURS = {
    "queued": "yellow",
    "awaiting-approval": "magenta",
    "awaiting-repair": "red",
    "needs-person": "red",
    "aborted": "red",
    "reported": None,
}
_MOST_UNMATCHED = 10


def show(lines: Iterable[str]) -> None:
    typer.echo("\n".join(lines))


def handover(data: dict[str, Any]) -> Iterator[str]:
    def notes(held: dict[str, Any]) -> str:
        ticket = held["ticketUrl"] or held["ticket"] or f"key {held['ticketKey']}, if it has one"
        caveats = [
            "" if held["cordoned"] else "Somebody has uncordoned it.",
            "A reboot was sent, and may still happen." if held["mayStillReboot"] else "",
        ]
        return ". ".join(filter(None, (ticket, " ".join(caveats).strip())))

    why = f" (reason: {data['reason']})" if data["reason"] else ""
    yield line(f"Handover by {data['by']}{why}.")
    yield from (line(f"Undone: {text}") for text in data["undone"])
    yield from (line(Styled(f"Failed: {text}", "red")) for text in data["problems"])
    if rows := [
        (f"{h['cluster']}/{h['node']}", ", ".join(fault_names(h["faults"])), h["since"], notes(h))
        for h in data["held"]
    ]:
        yield from table(("STAYS CORDONED", "FAULTS", "SINCE", "TICKET"), rows)
    else:
        yield "No held node was found."


def coverage(rows: list[dict[str, Any]]) -> Iterator[str]:
    def sources(row: dict[str, Any]) -> Styled | str:
        each = (
            source if count == row["sampled"] else f"{source} ({count} of {row['sampled']})"
            for source, count in row["shownBy"].items()
        )
        return ", ".join(each) or Styled("nothing", "yellow")

    notes = dict.fromkeys(row["turnOn"] for row in rows if row["turnOn"])
    marks = {note: f"[{number}]" for number, note in enumerate(notes, 1)}
    cells = [("", r["fault"], r["policy"], marks.get(r["turnOn"], ""), sources(r)) for r in rows]
    yield from table(("", "FAULT TYPE", "POLICY", "MORE", "SHOWN BY"), cells)
    yield from (line(f"  {mark} {note}") for note, mark in marks.items())


def status(data: dict[str, Any]) -> Iterator[str]:
    several = len({*(pool["cluster"] for pool in data["pools"]), *data["incomplete"]}) > 1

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
    yield from (line(Styled(warning, "yellow")) for warning in data["warnings"])
    yield from table(("POOL", "NODES", "HEALING", "HOUR", "DAY", "UNAVAILABLE", "STATE"), pools)
    if budgets := data.get("fleetBudgets"):
        used = (f"{key} {gauge['used']}/{gauge['limit']}" for key, gauge in budgets.items())
        yield line(f"Across all clusters: {', '.join(used)}")
    yield ""
    if incidents := [
        (name(i, "node"), "\n".join(fault_names(i["faults"])), _phase(i["phase"]), _waiting(i))
        for i in data["incidents"]
    ]:
        yield from table(("NODE", "FAULTS", "PHASE", "WAITING FOR"), incidents)
    yield from _what_is_not_shown(data)
    if rollouts := [one for one in data["rollouts"] if one["phase"] in ("running", "paused")]:
        rows = (
            (name(r, "name"), r["phase"], _progress(r), r["waitingFor"] or "") for r in rollouts
        )
        yield from ("", *table(("ROLLOUT", "PHASE", "PROGRESS", "WAITING FOR"), rows))
    if data["maintenance"]:
        periods = ((name(m, "node"), _until(m), m["by"], m["reason"]) for m in data["maintenance"])
        yield from ("", *table(("IN MAINTENANCE", "UNTIL", "BY", "REASON"), periods))
    if unmatched := data["unmatched"]:
        not_matched = ((one["alert"], one["reason"]) for one in unmatched[-_MOST_UNMATCHED:])
        yield from ("", *table(("UNMATCHED ALERT", "WHY"), not_matched))
        if len(unmatched) > _MOST_UNMATCHED:
            yield f"--json lists all {len(unmatched)}."


def rest_of_pages(data: dict[str, Any]) -> str:
    """How to get the incidents that match and are not listed, if there are any."""
    shown, total, offset = len(data["incidents"]), data["total"], data["offset"]
    if shown == total:
        return ""
    which = f"after the first {offset:,}" if offset else "the most urgent first"
    more = f"--offset {offset + shown} for the next ones, " if offset + shown < total else ""
    return (
        f"Showing {shown:,} of {total:,} incidents, {which}. Use {more}--all for all, or filter "
        "with --cluster, --pool, --phase, --fault or --search."
    )


def _what_is_not_shown(data: dict[str, Any]) -> Iterator[str]:
    is_open = sum(data["counts"].values())
    if is_open > len(data["incidents"]):
        by_phase = ", ".join(f"{count:,} {phase}" for phase, count in data["counts"].items())
        matching = f" The filters match {data['total']:,}." * (data["total"] < is_open)
        yield from ("", line(f"Open incidents: {by_phase}.{matching}"))
    if rest := rest_of_pages(data):
        yield line(Styled(rest, bold=True))
    if incomplete := ", ".join(data["incomplete"]):
        unknown = f"The incidents of {incomplete} are unknown or out of date."
        yield line(Styled(unknown, "red", bold=True))
    elif not is_open:
        is_blind = any(pool.get("blind") for pool in data["pools"])
        yield f"No open incident{', but faults may be missed' if is_blind else ''}."


def node(data: dict[str, Any]) -> Iterator[str]:
    title = Styled(f"{data['cluster']}/{data['node']}: ", bold=True)
    if incident := data["incident"]:
        yield line(title, _phase(incident["phase"]))
        faults = incident["faults"]
        yield from _facts(
            Faults=", ".join(fault_names(fault for fault in faults if fault not in WORK)),
            **{"Planned work": ", ".join(WORK[fault] for fault in faults if fault in WORK)},
            Status=_waiting(incident),
            Next=step_names(data["nextSteps"]),
            Approval=(incident["approval"] or {}).get("id"),
        )
    else:
        yield line(title, "no open incident", ". The last one:" if data["timeline"] else ".")
    if period := data["maintenance"]:
        why = period["reason"] and f": {period['reason']}"
        yield line(f"In maintenance until {_until(period)}, by {period['by']}{why}")
    if ticket := data["ticket"]:
        standing = "open" if ticket["open"] else "closed"
        yield line(f"Ticket: {ticket['url'] or ticket['key']} ({standing})")
    yield from _facts(Workflow=data["workflowUrl"])
    if data["evidence"]:
        rows = (
            (_time(e["since"]), *fault_names([e["fault"]]), _details(e)) for e in data["evidence"]
        )
        yield from ("", *table(("SINCE (UTC)", "EVIDENCE", ""), rows))
    yield from _chapters(data["chapters"])
    if data["timeline"]:
        entries = ((_time(entry["at"]), entry["text"]) for entry in data["timeline"])
        yield from ("", *table(("TIME (UTC)", "WHAT HAPPENED"), entries))


def rollout_plan(data: dict[str, Any]) -> Iterator[str]:
    yield line(Styled(f"The plan for {data['cluster']}/{data['name']}", bold=True))
    yield from (*_chapters(data["chapters"]), "")


def rollout(data: dict[str, Any]) -> Iterator[str]:
    yield line(Styled(f"{data['cluster']}/{data['name']}: {data['phase']}", bold=True))
    yield from _facts(
        Progress=_progress(data),
        **{"Status" if data["phase"] == "running" else "Why": data["waitingFor"]},
        Started=f"{_time(data['since'])} UTC, by {data['by']}",
        Reason=data["reason"],
        Runbook=data["runbook"],
        **{key.title(): listing(data[key], 20) for key in ("failed", "skipped", "pending")},
    )
    if data["steps"]:
        yield from ("", *table(("ACTIVE", "STEP"), data["steps"].items()))


def _facts(**facts: str | None) -> Iterator[str]:
    return (line(f"{label}: {value}") for label, value in facts.items() if value)


def _phase(name: str) -> Styled:
    return Styled(name, _PHASE_COLOURS.get(name, "cyan"))


def _progress(rollout: dict[str, Any]) -> str:
    from nodeward.model.rollouts import progress

    return progress(rollout["counts"])


def _until(period: dict[str, Any]) -> str:
    return f"{_time(period['until'])} UTC" if period["until"] else "bring-back"


def _chapters(chapters: list[dict[str, Any]]) -> Iterator[str]:
    for chapter in chapters:
        yield from ("", line(Styled(chapter["heading"], bold=True)), *map(line, chapter["lines"]))


def _state(pool: dict[str, Any]) -> Styled:
    stop = pool["paused"] or (pool["breaker"] and f"The breaker tripped: {pool['breaker']}.")
    why = ", and ".join(one["title"] for one in pool.get("blind", []))
    parts = (pool["dryRun"] and "dry run.", stop, why and f"Faults may be missed: {why}.")
    return Styled(" ".join(filter(None, parts)) or "active", "red" if why else None, bool(why))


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
