"""Prometheus's ALERTS series: each unbroken stretch of samples is one fault."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Annotated, Any

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from nodeward.errors import BadRequestError
from nodeward.model.fields import MINUTE, format_duration
from nodeward.model.wording import one_line
from nodeward.policies.matching.alerts import xid_of
from nodeward.rehearsal.traces.trace import Fault, Trace

_HOW = 'Save the reply to a query_range of ALERTS{alertstate="firing"}'


class _Series(BaseModel):
    metric: dict[str, str]
    values: list[tuple[Annotated[float, Field(gt=0, lt=7e9)], Any]]


def read_reply(reply: dict[str, Any], node_labels: Sequence[str]) -> Trace:
    if reply.get("status") == "error":
        raise BadRequestError(f"it holds an error: {one_line(str(reply.get('error')))}")
    data = reply.get("data", reply)
    if not isinstance(data, dict) or data.get("resultType") != "matrix":
        raise BadRequestError(f"it is neither a list of events nor a range of series. {_HOW}")
    return read_series(data.get("result"), node_labels)


def read_series(result: object, node_labels: Sequence[str], step: float = 0.0) -> Trace:
    """A series may come in several pieces. With no `step`, the closest two samples give it."""
    try:
        pieces = TypeAdapter(list[_Series]).validate_python(result)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, ("result", *problem["loc"])))
        raise BadRequestError(f"{place}: {problem['msg']}. {_HOW}") from None
    times: defaultdict[tuple[tuple[str, str], ...], set[float]] = defaultdict(set)
    for piece in pieces:
        # A pending alert has not fired.
        if piece.metric.get("alertstate") != "pending":
            times[tuple(sorted(piece.metric.items()))] |= {at for at, _ in piece.values}
    every = sorted({at for its in times.values() for at in its})
    closest = (later - at for its in times.values() for at, later in pairwise(sorted(its)))
    step = step or min(closest, default=MINUTE)
    trace = Trace(notes=[f"Alerts' times are known to within {format_duration(step)}."])
    for pairs, its in times.items():
        labels = dict(pairs)
        name = one_line(labels.get("fault") or labels.get("alertname") or "(no name)")
        node = _node_of(labels, node_labels)
        gpu = one_line(labels.get("UUID") or labels.get("uuid") or labels.get("gpu", ""), 64)
        for first, last in _stretches(sorted(its), step):
            if not node:
                trace.skipped[name, "no label names its node (--node-label)"] += 1
                continue
            # What fires in the very last sample may be firing still.
            end = None if last == every[-1] else last + step
            trace.faults.append(Fault(node, name, first, end, gpu, xid_of(labels), labels))
    return trace


def _node_of(labels: dict[str, str], node_labels: Sequence[str]) -> str:
    name = next(filter(None, map(labels.get, node_labels)), "")
    host = one_line(name.partition(":")[0] if name.count(":") == 1 else name, 253).lower()
    return f"{labels['cluster']}/{host}" if host and labels.get("cluster") else host


def _stretches(times: list[float], step: float) -> Iterator[tuple[float, float]]:
    begins = 0
    for index, at in enumerate(times):
        if index + 1 == len(times) or times[index + 1] - at > 1.5 * step:
            yield times[begins], at
            begins = index + 1
