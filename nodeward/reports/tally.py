"""Sums that can be added to each other, so that each record is read once for all groups."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from nodeward.model.audit import Action
from nodeward.model.records import Record

Span = tuple[float, float]


class Kind(NamedTuple):
    """All that a report can group by."""

    cluster: str
    pool: str
    model: str
    faults: tuple[str, ...]


@dataclass(slots=True)
class Tally:
    """Times are in seconds, and are cut to the period."""

    incidents: int = 0
    still_open: int = 0
    in_service: float = 0.0
    done: defaultdict[Action, int] = field(default_factory=lambda: defaultdict(int))
    # From the first alert to the release, which is not cut.
    took: list[float] = field(default_factory=list)
    # For each node that was held: from when, until when, and its GPUs.
    starts: list[float] = field(default_factory=list)
    ends: list[float] = field(default_factory=list)
    gpus: list[int] = field(default_factory=list)
    # By limit: how long each incident waited for it.
    waited: defaultdict[str, list[float]] = field(default_factory=lambda: defaultdict(list))


def merged(parts: Iterable[Tally]) -> Tally:
    whole = Tally()
    for part in parts:
        whole.incidents += part.incidents
        whole.still_open += part.still_open
        whole.in_service += part.in_service
        whole.took += part.took
        whole.starts += part.starts
        whole.ends += part.ends
        whole.gpus += part.gpus
        for action, times in part.done.items():
            whole.done[action] += times
        for limit, each in part.waited.items():
            whole.waited[limit] += each
    return whole


@dataclass(frozen=True, slots=True)
class Period:
    start: float
    end: float
    # For the records that do not say.
    gpus_per_node: int = 0

    def cut(self, since: float, until: float) -> Span:
        # This runs several times for each record, and `min` and `max` take three times as long.
        since = self.start if since < self.start else since  # noqa: FURB136
        until = until if 0 < until < self.end else self.end
        return since, (since if until < since else until)  # noqa: FURB136

    def tally(self, records: Iterable[Record]) -> dict[Kind, Tally]:
        tallies: defaultdict[tuple[str, ...], Tally] = defaultdict(Tally)
        cut, start, end, release = self.cut, self.start, self.end, Action.RELEASED
        for r in records:
            its = tallies[r.cluster, r.pool, r.model, *r.faults]
            its.incidents += 1
            done, opened, cordoned, ended = r.done, r.opened_at, r.cordoned_at, r.ended_at
            for action in done:
                its.done[action] += done[action]
            if not 0 < ended <= end:
                its.still_open += 1
            elif release in done:
                its.took.append(ended - opened)
            # Nearly all lie within the period, and need no cut.
            is_within = start < opened <= cordoned <= ended < end
            since, until = (opened, cordoned) if is_within else cut(opened, cordoned or ended)
            its.in_service += until - since
            if 0 < cordoned <= end:
                since, until = (cordoned, ended) if is_within else cut(cordoned, ended)
                its.starts.append(since)
                its.ends.append(until)
                its.gpus.append(r.cards or self.gpus_per_node)
            if r.waits:
                self._add_waits(r, its)
        return {Kind(key[0], key[1], key[2], key[3:]): its for key, its in tallies.items()}

    def _add_waits(self, record: Record, tally: Tally) -> None:
        waited: dict[str, float] = {}
        for wait in record.waits:
            since, until = self.cut(wait.since, wait.until)
            if until > since:
                waited[wait.limit] = waited.get(wait.limit, 0.0) + until - since
        for limit, seconds in waited.items():
            tally.waited[limit].append(seconds)
