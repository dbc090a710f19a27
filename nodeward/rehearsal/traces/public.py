"""The format of the InfiniteHBD trace: a list of events, each the start or the end of a fault."""

from collections import defaultdict
from dataclasses import replace
from typing import Any, Literal

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from nodeward.errors import BadRequestError
from nodeward.model.fields import DAY
from nodeward.model.wording import moment
from nodeward.rehearsal.traces.trace import Fault, Trace

CREDIT = (
    "The format is that of the InfiniteHBD trace (github.com/stepfun-ai/InfiniteHBD-Trace, "
    "Apache-2.0)."
)


class _Kind(BaseModel):
    level: str = Field(alias="Level")
    group: str = Field(alias="Class")
    description: str = Field(alias="Desc")


class _Event(BaseModel, coerce_numbers_to_str=True, str_strip_whitespace=True):
    node_id: str = Field(min_length=1)
    event_time: float = Field(ge=0, le=36_500)
    event_type: Literal["fault_start", "fault_end"]
    fault_type: _Kind


def read_events(document: list[Any], day_zero: float) -> Trace:
    try:
        events = TypeAdapter(list[_Event]).validate_python(document)
    except ValidationError as error:
        problem = error.errors()[0]
        number, *keys = problem["loc"]
        place = " ".join([f"event {int(number) + 1}", ".".join(map(str, keys))]).strip()
        raise BadRequestError(f"{place}: {problem['msg']}") from None
    trace = Trace(notes=[CREDIT, f"Its day 0 is taken as {moment(day_zero)} (--day-zero)."])
    unended: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
    for event in sorted(events, key=lambda e: (e.event_time, e.event_type == "fault_end")):
        kind, at = event.fault_type, day_zero + event.event_time * DAY
        name = f"{kind.level} / {kind.group} / {kind.description}"
        waiting = unended[event.node_id, name]
        if event.event_type == "fault_start":
            waiting.append(len(trace.faults))
            trace.faults.append(Fault(event.node_id, name, at))
        elif waiting:
            index = waiting.pop(0)
            trace.faults[index] = replace(trace.faults[index], end=at)
        else:
            trace.skipped[name, "an end with no start"] += 1
    return trace
