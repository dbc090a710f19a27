"""Diagnostics for a vendor, limited in size. They are collected before a reboot clears them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from nodeward.faults.health import gpu_model
from nodeward.faults.readings import FRESH_FOR
from nodeward.faults.samples import Series
from nodeward.model.nodes import Node
from nodeward.model.wording import moment, one_line

_MOST_CARDS, _MOST_READINGS, _MOST_CONDITIONS = 32, 40, 12
MOST_OUTPUT = 8 * 1024

_DRIVER_LABELS = ("DCGM_FI_DRIVER_VERSION", "DCGM_FI_SYSTEM_DRIVER_VERSION")
_SERIAL_LABELS = ("DCGM_FI_DEV_SERIAL", "DCGM_FI_DEV_BOARD_SERIAL", "serial", "serial_number")


@dataclass(frozen=True, slots=True)
class Card:
    uuid: str
    index: str = ""
    pci: str = ""
    model: str = ""
    serial: str = ""

    def is_among(self, names: Collection[str]) -> bool:
        """An alert may identify a GPU by any of these."""
        return any(name and name in names for name in (self.uuid, self.index, self.pci))

    def __str__(self) -> str:
        known = {
            "GPU": self.index,
            "UUID": self.uuid * (self.uuid != self.index),
            "PCI": self.pci,
            "serial": self.serial,
        }
        return ", ".join(filter(None, [*(v and f"{k} {v}" for k, v in known.items()), self.model]))


@dataclass(slots=True)
class DiagnosticBundle:
    at: float
    provider_id: str = ""
    model: str = ""
    driver: str = ""
    cards: list[Card] = field(default_factory=list)
    readings: list[str] = field(default_factory=list)
    conditions: list[str] = field(default_factory=list)
    output: list[str] = field(default_factory=list)
    # What could not be collected, and why.
    gaps: list[str] = field(default_factory=list)

    def about(self, gpus: Collection[str]) -> "DiagnosticBundle":
        """The little that a GPU's history keeps."""
        cards = [card for card in self.cards if card.is_among(gpus)]
        readings = self.readings[:12] if len(cards) == 1 else []
        return DiagnosticBundle(self.at, driver=self.driver, cards=cards, readings=readings)


def bundle_of(
    node: Node, series: Sequence[Series], gpus: Collection[str], now: float
) -> DiagnosticBundle:
    """`gpus` are those that the evidence names. With none named, each is looked at."""
    series = [one for one in series if one.samples]
    labels: dict[str, Mapping[str, str]] = {one.gpu: one.labels for one in series}
    cards = [_card(gpu, of) for gpu, of in labels.items()]
    cards.sort(key=lambda card: (not card.is_among(gpus), card.index.zfill(3)))
    suspects = [card for card in cards if card.is_among(gpus)] or cards
    last_heard = max((one.samples[-1][0] for one in series), default=now)
    driver = next(filter(None, (_first(of, _DRIVER_LABELS) for of in labels.values())), "")
    return DiagnosticBundle(
        now,
        provider_id=one_line(node.machine.provider_id, 200),
        model=gpu_model(node.labels),
        driver=driver or node.labels.get("nvidia.com/cuda.driver-version.full", ""),
        cards=cards[:_MOST_CARDS],
        readings=_readings(suspects, series, last_heard)[:_MOST_READINGS],
        conditions=[
            one_line(
                f"{c.type} is {c.status} since {moment(c.since)}: {c.reason} {c.message}"
            ).rstrip(":")
            for c in node.conditions[:_MOST_CONDITIONS]
        ],
    )


def last_lines(output: str) -> list[str]:
    kept = output[-MOST_OUTPUT:].splitlines()
    lines = [one_line(line, 400) for line in kept if line.strip()]
    return lines if len(output) <= MOST_OUTPUT else ["(only the end is kept)", *lines[1:]]


def serial_of(labels: Mapping[str, str]) -> str:
    return _first(labels, _SERIAL_LABELS)


def _first(labels: Mapping[str, str], names: Sequence[str]) -> str:
    return one_line(next(filter(None, map(labels.get, names)), ""), 80)


def _card(gpu: str, labels: Mapping[str, str]) -> Card:
    return Card(
        gpu,
        _first(labels, ["gpu", "gpu_id"]),
        _first(labels, ["pci_bus_id"]),
        _first(labels, ["modelName", "model_name", "card_model"]),
        serial_of(labels),
    )


def _readings(cards: Sequence[Card], series: Sequence[Series], last_heard: float) -> list[str]:
    """A line for each reading of each card. Those that moved or stopped come first."""
    lines = []
    for card in cards:
        mine = [one for one in series if one.gpu == card.uuid]
        for metric in sorted({one.metric for one in mine}):
            # MIG and pod labels split one reading into several series.
            samples = sorted(s for one in mine if one.metric == metric for s in one.samples)
            values, (ended, last) = [value for _, value in samples], samples[-1]
            moved, stopped = min(values) != max(values), ended < last_heard - FRESH_FOR / 2
            text = f"GPU {card.index or card.uuid} {metric}: {values[0]:.12g}"
            if moved:
                peak_at, peak = max(samples, key=lambda sample: sample[1])
                text += (
                    f" at first, {peak:.12g} at most ({moment(peak_at)}), {last:.12g} at the end"
                )
            if stopped:
                text += f", and nothing after {moment(ended)}"
            lines.append((not stopped, not moved, not last, text))
    return [line[-1] for line in sorted(lines, key=lambda line: line[:-1])]
