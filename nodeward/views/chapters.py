"""The sections about a node that a ticket, a card, the fleet page and `show` share."""

from collections.abc import Sequence

from nodeward.faults.bundle import DiagnosticBundle
from nodeward.model.incidents import Evidence, Past
from nodeward.model.wording import listing, moment
from nodeward.policies.notifications.outbox import Findings
from nodeward.views.models import Chapter

JOBS, HARDWARE, PAST = "Jobs at stake", "Hardware", "Past incidents"
IN_THE_WAY = "Pods that forceDrain deletes"


def chapter(heading: str, lines: Sequence[str]) -> list[Chapter]:
    """One chapter, or none if there is nothing to say."""
    return [Chapter(heading=heading, lines=list(lines))] if lines else []


def findings_chapters(found: Findings, middle: list[Chapter]) -> list[Chapter]:
    """What is at stake and what is broken, then `middle`, then the raw evidence."""
    parts = chapter(IN_THE_WAY, [str(pod) for pod in found.in_the_way])
    if found.jobs is not None:
        trouble = found.jobs_trouble and f"The jobs could not be listed. {found.jobs_trouble}"
        parts += chapter(JOBS, [*map(str, found.jobs)] or [trouble or "No job is on the node."])
    parts += hardware_chapter(found.bundles, found.evidence)
    return parts + middle + evidence_chapters(found.bundles)


def past_chapter(past: Sequence[Past]) -> list[Chapter]:
    return chapter(
        PAST, [f"{moment(p.opened_at)}: {listing(p.faults)}. {p.outcome}" for p in reversed(past)]
    )


def hardware_chapter(
    bundles: Sequence[DiagnosticBundle], evidence: Sequence[Evidence]
) -> list[Chapter]:
    """The first bundle is preferred: a lost GPU is missing from the later ones."""
    named = {e.gpu: e.hardware for e in evidence if e.gpu}
    cards = next((bundle.cards for bundle in bundles if bundle.cards), [])
    suspects = [card for card in cards if card.is_among(named)]
    lines = [f"Faulty: {card}" for card in suspects]
    lines += [
        f"Faulty: {', '.join(filter(None, (gpu, hardware)))}"
        for gpu, hardware in named.items()
        if not any(card.is_among([gpu]) for card in suspects)
    ]
    if xids := sorted({e.xid for e in evidence if e.xid}, key=int):
        lines.append(f"Xids: {', '.join(xids)}")
    for label, values in (
        ("Model", (bundle.model for bundle in bundles)),
        ("Driver", (bundle.driver for bundle in bundles)),
        ("Provider ID", (bundle.provider_id for bundle in bundles)),
    ):
        if value := next(filter(None, values), ""):
            lines.append(f"{label}: {value}")
    return chapter(HARDWARE, lines if named else lines + [str(card) for card in cards])


def evidence_chapters(bundles: Sequence[DiagnosticBundle]) -> list[Chapter]:
    chapters = []
    for bundle in bundles:
        when = moment(bundle.at)
        chapters += chapter(f"Readings, collected at {when}", bundle.readings + bundle.gaps)
        chapters += chapter(f"Node conditions at {when}", bundle.conditions)
        chapters += chapter(f"The collector's output at {when}", bundle.output)
    return chapters
