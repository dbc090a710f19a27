"""Checks the readings of a server's other parts for a fault, as the alert rules judge them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from nodeward.faults.health import FailedCheck
from nodeward.faults.host_symptoms import REPEATS, Change, HostSymptom, Range
from nodeward.faults.hosts import (
    PORT,
    PORT_GONE,
    PORT_LENT,
    PORT_STATE,
    RDMA_LINK_DOWN,
    READ_ONLY,
    SYMPTOMS,
)
from nodeward.faults.samples import Samples, Series, verdict
from nodeward.faults.thresholds import DEFAULT_THRESHOLDS, Thresholds
from nodeward.faults.types import Symptom, Test
from nodeward.model.fields import MINUTE
from nodeward.model.wording import listing, one_line

# A BMC or a disk is often scraped only every few minutes.
_FRESH_FOR = (2 * MINUTE, 10 * MINUTE)

Part = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Expression:
    """A policy's own PromQL, as it was evaluated for one node."""

    metrics: Sequence[str]
    has_result: bool
    # An offset or a window still reads samples from before the repair.
    looks_back: bool = False
    # Its windows, cut to the time since the repair, cannot show an increase yet.
    is_too_early: bool = False


@dataclass(frozen=True, slots=True)
class HostReadings:
    """One node's series, evaluated at `now`. Only samples after `since` count."""

    series: Sequence[Series] = ()
    since: float = 0.0
    now: float = 0.0
    # The same metrics when the faults were raised. They say which exporters the node has.
    then: Sequence[Series] = ()
    # What the alert rules remember of its parts.
    memory: Sequence[Series] = ()
    expressions: Mapping[str, Expression] = field(default_factory=dict)
    thresholds: Thresholds = DEFAULT_THRESHOLDS

    def shows(self, fault: str) -> str:
        """What shows the fault, in words, or nothing."""
        if own := self.expressions.get(fault):
            shown = own.has_result and not own.looks_back and not self._lacking(own)
            return "the policy's expr has a result for this node" if shown else ""
        for symptom in SYMPTOMS.get(fault, ()):
            verdicts = self._verdicts(symptom)
            for part in (part for part, shown in verdicts.items() if shown):
                return _words(symptom.words, symptom, part)
            if symptom is PORT_STATE and verdicts and self._total_fell(symptom):
                lent = {_part(symptom, series) for series in self._fresh(PORT_LENT)}
                for part in sorted(self._best(symptom).keys() - verdicts.keys() - lent):
                    return _words(PORT_GONE, symptom, part)
        return ""

    def failed_check(
        self, faults: Sequence[str], seen_otherwise: Sequence[str] = ()
    ) -> FailedCheck | None:
        """Why these readings do not prove the faults gone, or None if they do.

        A node that never had a reading for a fault needs none now: something else raised it.
        """
        for fault in faults:
            if reading := self.shows(fault):
                return FailedCheck(f"{fault} still shows: {reading}", fault=fault)
        for fault in faults:
            for doubt in self._doubts(fault, fault in seen_otherwise):
                return FailedCheck(
                    f"it is not yet confirmed that {fault} is gone: {doubt}", unknown=True
                )
        return None

    def port_not_back(self) -> str:
        """A port that was active is not yet, though nothing says that it is down."""
        verdicts = self._verdicts(PORT_STATE)
        lacking = (
            part for part in sorted(self._best(PORT_STATE)) if verdicts.get(part) is not False
        )
        return next(map(_name, lacking), "") if self._total_fell(PORT_STATE) else ""

    def checked(self, fault: str) -> list[str]:
        """The metrics whose fresh readings show the fault gone."""
        if own := self.expressions.get(fault):
            return [metric for metric in own.metrics if self._reports(metric)]
        symptoms = SYMPTOMS.get(fault, ())
        return [*dict.fromkeys(s.metric for s in symptoms if False in self._verdicts(s).values())]

    def explain_away(self, fault: str) -> bool:
        """Whether a reading raised the fault, and all are now good."""
        raised = fault in self.expressions or any(map(self._suspects, SYMPTOMS.get(fault, ())))
        return raised and not self.failed_check([fault])

    def _doubts(self, fault: str, seen_otherwise: bool) -> Iterator[str]:
        if own := self.expressions.get(fault):
            if lacking := self._lacking(own):
                yield f"Prometheus lacks fresh readings of {listing(lacking)} that name this node"
            if own.looks_back:
                yield "the policy's expr still covers time before the repair"
            if own.is_too_early:
                yield "the policy's expr needs two readings from after the repair"
        if fault != RDMA_LINK_DOWN and PORT_STATE in symptoms_of([fault]):
            # A link that is down neither flaps nor counts errors.
            yield from filter(None, [self.shows(RDMA_LINK_DOWN)])
            yield from self._doubts(RDMA_LINK_DOWN, seen_otherwise)
        for symptom in SYMPTOMS.get(fault, ()):
            verdicts, suspects = self._verdicts(symptom), self._suspects(symptom)
            if seen_otherwise and not suspects:
                continue
            had = _parts(symptom, self.then)
            if had and not self._reports(symptom.metric):
                yield f"Prometheus lacks fresh {symptom.metric} readings"
            for part in sorted(suspects):
                if self._is_unread(symptom, part, had):
                    yield f"{symptom.metric} has no fresh reading of {_name(part)}"
            # A sensor with no verdict matters only if it may be what raised the fault.
            for part in (part for part, shown in verdicts.items() if shown is None):
                if part in suspects or symptom.part == PORT:
                    yield f"{symptom.metric} of {_name(part)} has too few good readings"

    def _lacking(self, own: Expression) -> list[str]:
        had = {series.metric for series in self.then if series.metric in own.metrics}
        lacking = [metric for metric in had or own.metrics if not self._reports(metric)]
        return sorted(lacking) if had or len(lacking) == len(own.metrics) else []

    def _is_unread(self, symptom: HostSymptom, part: Part, had: Mapping[Part, Samples]) -> bool:
        """A boot or a new part may change a device's name."""
        there = self._fresh_parts(symptom)
        if symptom is READ_ONLY:
            device, mountpoint = part
            # A loop mount has no disk behind it, and ends with the boot.
            return not device.startswith("/dev/loop") and all(mountpoint != at for _, at in there)
        if symptom.total:
            return part not in there and self._total_fell(symptom)
        return part not in there and len(there) < len(had)

    def _verdicts(self, symptom: HostSymptom) -> dict[Part, bool | None]:
        """Whether each part shows the symptom. None: its samples are too few, or disagree."""
        best = self._best(symptom)
        verdicts: dict[Part, bool | None] = {}
        for part, samples in self._fresh_parts(symptom).items():
            if not self._is_watched(symptom, part, best):
                continue
            after = [sample for sample in samples if sample[0] > self.since]
            shown = self._verdict(symptom, after, best.get(part, 0.0))
            is_harmless = self._is_excused(symptom, part) or not self._total_fell(symptom)
            verdicts[part] = False if is_harmless and len(after) > 1 else shown
        return verdicts

    def _verdict(self, symptom: HostSymptom, samples: Samples, best: float) -> bool | None:
        if symptom.change is Change.KEEPS_RISING:
            least, most = symptom.possible
            limit = symptom.limit(self.thresholds)
            rate = Symptom((), Test.RISES_PER_MINUTE, limit, (int(least), int(most)))
            return verdict(rate, [Series("", "", samples)], self.since, self.now, self.thresholds)
        if symptom.change is Change.REPEATS:
            # A wrong sample is a rise and a fall.
            events = sum((b > a) - (b < a) for (_, a), (_, b) in pairwise(samples))
            return events >= REPEATS if len(samples) > 1 else None
        latest = [_is_bad(symptom, value, best) for _, value in samples[-3:]]
        if latest.count(True) > 1:
            return True
        # A bad last sample may be the fault coming back.
        return False if latest.count(False) > 1 and latest[-1] is False else None

    def _suspects(self, symptom: HostSymptom) -> set[Part]:
        """The parts for which a rule that trusts every sample would have fired."""
        best, had = self._best(symptom), _parts(symptom, self.then)

        def was_bad(part: Part, samples: Samples) -> bool:
            if symptom.change in (Change.KEEPS_RISING, Change.REPEATS):
                return any(b > a for (_, a), (_, b) in pairwise(samples))
            usual = best.get(part, 0.0)
            return any(_is_bad(symptom, value, usual) for _, value in samples)

        suspects = {p for p in had if self._is_watched(symptom, p, best) and was_bad(p, had[p])}
        if symptom is PORT_STATE and had:
            last = max(samples[-1][0] for samples in had.values())
            suspects |= {part for part in best if part not in had or had[part][-1][0] < last}
        return suspects

    def _is_watched(self, symptom: HostSymptom, part: Part, best: Mapping[Part, float]) -> bool:
        if symptom.part == PORT and part not in self._best(PORT_STATE):
            return False
        if symptom is READ_ONLY:
            return any(part[1] == mountpoint for _, mountpoint in best)
        return part in best or not symptom.memory

    def _is_excused(self, symptom: HostSymptom, part: Part) -> bool:
        if not (excuse := symptom.excuse):
            return False
        labels = dict(zip(symptom.part, part, strict=True))
        return any(
            _is_in(series.samples[-1][1], excuse.values)
            for series in self._fresh(excuse.metric)
            if _matches(series, excuse.where)
            and all(series.labels.get(label) == labels[label] for label in excuse.shared)
        )

    def _total_fell(self, symptom: HostSymptom) -> bool:
        """True unless a fresh sum says that the node has all that it had."""
        now = [series.samples[-1][1] for series in self._fresh(symptom.total)]
        saved = [v for s in self.memory if s.metric == symptom.total_memory for _, v in s.samples]
        return not (now and saved) or min(now) < max(saved)

    def _best(self, symptom: HostSymptom) -> dict[Part, float]:
        values: defaultdict[Part, list[float]] = defaultdict(list)
        for series in self.memory:
            if series.metric == symptom.memory:
                values[_part(symptom, series)] += (value for _, value in series.samples)
        best = min if symptom.change is Change.GROWS else max
        return {part: best(seen) for part, seen in values.items() if seen}

    def _fresh_parts(self, symptom: HostSymptom) -> dict[Part, Samples]:
        return _parts(symptom, self._fresh(symptom.metric) + self._fresh(symptom.minus))

    def _reports(self, metric: str) -> bool:
        fresh = self._fresh(metric)
        return any(sum(at > self.since for at, _ in series.samples) > 1 for series in fresh)

    def _fresh(self, metric: str) -> list[Series]:
        """The series that were in their exporter's last scrape, if that is recent."""
        found = [series for series in self.series if series.metric == metric and series.samples]
        scrapes: defaultdict[tuple[str, str], set[float]] = defaultdict(set)
        for series in found:
            scrapes[_target(series)].update(at for at, _ in series.samples[-3:])
        last = {}
        for target, times in scrapes.items():
            gap = min((b - a for a, b in pairwise(sorted(times))), default=0.0)
            fresh_for = min(max(_FRESH_FOR[0], 2 * gap), _FRESH_FOR[1])
            if max(times) > max(self.since, self.now - fresh_for):
                last[target] = max(times)
        return [series for series in found if series.samples[-1][0] == last.get(_target(series))]


NO_READINGS = HostReadings()


def symptoms_of(faults: Iterable[str]) -> list[HostSymptom]:
    """Every fault of a port needs its state too."""
    symptoms = [symptom for fault in faults for symptom in SYMPTOMS.get(fault, ())]
    return symptoms + [PORT_STATE for symptom in symptoms if symptom.part == PORT][:1]


def metrics_of(symptoms: Sequence[HostSymptom]) -> list[str]:
    names = {name for s in symptoms for name in (s.metric, s.minus, s.total)}
    names |= {PORT_LENT for s in symptoms if s is PORT_STATE}
    return sorted((names | {s.excuse.metric for s in symptoms if s.excuse}) - {""})


def memories_of(symptoms: Sequence[HostSymptom]) -> list[str]:
    names = {s.memory for s in symptoms} | {s.total_memory for s in symptoms if s.total}
    return sorted(names - {""})


def types_of(symptoms: Sequence[HostSymptom]) -> dict[str, str]:
    """A matcher that spares a query the interrupts of every other type on every processor."""
    return {"type": "|".join(["", *sorted({s.where.get("type", "") for s in symptoms} - {""})])}


def _parts(symptom: HostSymptom, found: Sequence[Series]) -> dict[Part, Samples]:
    """Each part's samples: the highest at each time, as in the rules."""
    values: defaultdict[Part, dict[float, float]] = defaultdict(dict)
    less = {
        (_part(symptom, series), at): value
        for series in found
        if series.metric == symptom.minus
        for at, value in series.samples
    }
    for series in found:
        is_left_out = any(_matches(series, {label: p}) for label, p in symptom.but.items())
        if series.metric != symptom.metric or is_left_out or not _matches(series, symptom.where):
            continue
        part = _part(symptom, series)
        for at, value in series.samples:
            if not symptom.minus or (part, at) in less:
                own = value - less.get((part, at), 0)
                values[part][at] = max(own, values[part].get(at, own))
    return {part: sorted(samples.items()) for part, samples in values.items()}


def _is_bad(symptom: HostSymptom, value: float, best: float) -> bool | None:
    """None: the value is impossible, or neither good nor bad."""
    if symptom.change in (Change.FALLS, Change.GROWS):
        is_worse = value < best if symptom.change is Change.FALLS else value > best
        return is_worse if _is_in(value, symptom.possible) else None
    if _is_in(value, symptom.bad):
        return True
    return False if _is_in(value, symptom.good) else None


def _is_in(value: float, values: Range) -> bool:
    return values[0] <= value <= values[1]


def _matches(series: Series, patterns: Mapping[str, str]) -> bool:
    return all(re.fullmatch(p, series.labels.get(label, "")) for label, p in patterns.items())


def _part(symptom: HostSymptom, series: Series) -> Part:
    return tuple(series.labels.get(label, "") for label in symptom.part)


def _target(series: Series) -> tuple[str, str]:
    return series.labels.get("job", ""), series.labels.get("instance", "")


def _name(part: Part) -> str:
    return one_line(" ".join(part), 200) or "the node"


def _words(words: str, symptom: HostSymptom, part: Part) -> str:
    return one_line(words.format_map(dict(zip(symptom.part, part, strict=True))), 300)
