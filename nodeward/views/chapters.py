"""The sections about a node that a ticket, a card, the fleet page and `show` share."""

from collections.abc import Iterable, Sequence

from nodeward.faults.bundle import Card, DiagnosticBundle
from nodeward.model.incidents import Evidence, Past
from nodeward.model.wording import listing, moment
from nodeward.policies.notifications.outbox import Findings
from nodeward.views.models import Chapter, GpuView, HardwareView
from nodeward.views.terms import fault_names

JOBS, HARDWARE, PAST = "Affected jobs", "Hardware", "Past incidents"
IN_THE_WAY = "Pods that forceDrain deletes"


def chapter(heading: str, lines: Sequence[str]) -> list[Chapter]:
    """One chapter, or none if there is nothing to say."""
    return [Chapter(heading=heading, lines=list(lines))] if lines else []


def findings_chapters(
    found: Findings, middle: list[Chapter], *, is_over: bool = False
) -> list[Chapter]:
    """What is at stake and what is broken, then `middle`, then the raw evidence."""
    parts = chapter(IN_THE_WAY, [str(pod) for pod in found.in_the_way])
    if found.jobs is not None:
        trouble = found.jobs_trouble and f"The jobs could not be listed. {found.jobs_trouble}"
        parts += chapter(JOBS, [*map(str, found.jobs)] or [trouble or "No job is on the node."])
    parts += hardware_chapter(
        found.bundles, found.evidence, "Had the last fault" if is_over else "Faulty"
    )
    return parts + middle + evidence_chapters(found.bundles)


def past_chapter(past: Sequence[Past]) -> list[Chapter]:
    return chapter(
        PAST,
        [
            f"{moment(p.opened_at)}: {listing(fault_names(p.faults))}. {p.outcome}"
            for p in reversed(past)
        ],
    )


def hardware_chapter(
    bundles: Sequence[DiagnosticBundle], evidence: Sequence[Evidence], mark: str
) -> list[Chapter]:
    named, cards = _named_and_cards(bundles, evidence)
    hardware = hardware_view(bundles, evidence)
    lines = [f"{mark}: {card}" for card in cards if card.is_among(named)]
    lines += [
        f"{mark}: {', '.join(filter(None, (gpu, named[gpu])))}" for gpu in _unlisted(named, cards)
    ]
    facts = {
        "Xids": ", ".join(map(str, hardware.xids)),
        "Model": hardware.model,
        "Driver": hardware.driver,
        "Provider ID": hardware.provider_id,
    }
    lines += [f"{label}: {value}" for label, value in facts.items() if value]
    return chapter(HARDWARE, lines if named else lines + [str(card) for card in cards])


def hardware_view(
    bundles: Sequence[DiagnosticBundle], evidence: Sequence[Evidence]
) -> HardwareView:
    named, cards = _named_and_cards(bundles, evidence)
    return HardwareView(
        model=next((bundle.model for bundle in bundles if bundle.model), None),
        driver=next((bundle.driver for bundle in bundles if bundle.driver), None),
        provider_id=next((bundle.provider_id for bundle in bundles if bundle.provider_id), None),
        xids=sorted({int(e.xid) for e in evidence if e.xid}),
        gpus=[
            GpuView(
                id=card.uuid,
                index=card.index or None,
                pci=card.pci or None,
                model=card.model or None,
                serial=card.serial or None,
                suspect=card.is_among(named),
            )
            for card in (*cards, *map(Card, _unlisted(named, cards)))
        ],
    )


def _named_and_cards(
    bundles: Sequence[DiagnosticBundle], evidence: Sequence[Evidence]
) -> tuple[dict[str, str], list[Card]]:
    """The first bundle is preferred: a lost GPU is missing from the later ones."""
    named = {e.gpu: e.hardware for e in evidence if e.gpu}
    return named, next((bundle.cards for bundle in bundles if bundle.cards), [])


def _unlisted(named: Iterable[str], cards: Sequence[Card]) -> list[str]:
    return [gpu for gpu in named if not any(card.is_among([gpu]) for card in cards)]


def evidence_chapters(bundles: Sequence[DiagnosticBundle]) -> list[Chapter]:
    chapters = []
    for bundle in bundles:
        when = moment(bundle.at)
        chapters += chapter(f"Readings, collected at {when}", bundle.readings + bundle.gaps)
        chapters += chapter(f"Node conditions at {when}", bundle.conditions)
        chapters += chapter(f"The collector's output at {when}", bundle.output)
    return chapters
