"""Reads what `qhost -xml` and qconf print."""

import base64
import re
from collections.abc import Mapping
from functools import partial
from xml.etree import ElementTree as ET

from nodeward.adapters.schedulers.batch.marks import Marks, read_marks
from nodeward.adapters.schedulers.batch.scheduler import gpus
from nodeward.adapters.schedulers.unreadable import explain, read_or_keep
from nodeward.errors import ServiceError
from nodeward.model.nodes import Machine, Node

# The host attribute that holds the marks.
MARKS = "nodeward"
# Among a node's shared marks, which are otherwise its queues and their states.
SLOTS_USED = "slots used"


def parse(text: str, program: str) -> ET.Element:
    # Users name their jobs, and Grid Engine passes on characters that XML forbids.
    allowed = re.sub("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]", "?", text)
    try:
        return ET.fromstring(allowed)  # noqa: S314 - from the operator's own scheduler
    except ET.ParseError as error:
        raise ServiceError(f"{program} printed something that is not XML: {error}") from error


def read_hosts(text: str, gpu_resource: str, known: Mapping[str, Node]) -> list[Node]:
    """Each host's GPUs are those that no job holds."""
    hosts = {host.get("name", ""): host for host in parse(text, "qhost").iter("host")}
    return [
        read_or_keep(name, known.get(name), partial(_node, host, gpu_resource))
        for name, host in hosts.items()
        if name != "global"
    ]


def queues_of(node: Node) -> dict[str, str]:
    return {queue: state for queue, state in node.shared_marks.items() if queue != SLOTS_USED}


def configured_gpus(text: str, gpu_resource: str) -> int:
    """From `qconf -se`."""
    values = re.search(r"^complex_values\s+(.*)", _unwrapped(text), re.MULTILINE)
    found = re.search(rf"(?:^|,){re.escape(gpu_resource)}=(\d+)", values[1]) if values else None
    return number(found[1]) if found else 0


def longest_time(text: str, key: str) -> int:
    """From qconf, in seconds. A queue may have a value for each host."""
    line = re.search(rf"^{key}\s+(.*)", _unwrapped(text), re.MULTILINE)
    times = re.findall(r"(?:^|=)(?:(\d*):(\d*):)?(\d*)", line[1]) if line else []
    return max((3600 * number(h) + 60 * number(m) + number(s) for h, m, s in times), default=0)


def encode(marks: Marks) -> str:
    """A value may hold no comma, space or equals sign."""
    return base64.urlsafe_b64encode(str(marks).encode()).decode().rstrip("=")


def number(text: str | None) -> int:
    found = re.match(r"\d{1,18}", text or "")
    return int(found[0]) if found else 0


def _unwrapped(text: str) -> str:
    return "".join(part.strip() for part in text.split("\\\n"))


def _decode(value: str) -> tuple[Marks, str]:
    if value == "NONE":
        return Marks(), ""
    try:
        return read_marks(base64.urlsafe_b64decode(value + "==").decode())
    except ValueError as error:
        return Marks(), explain("hold", error)


def _node(host: ET.Element, gpu_resource: str) -> Node:
    name = host.get("name", "")
    # "h" is for the host's own values, and "f" for those that an administrator has set.
    own = [v for v in host.iter("resourcevalue") if v.get("dominance", "").startswith("h")]
    fixed = {v.get("name", ""): v.text or "" for v in own if v.get("dominance") == "hf"}
    free = gpus(next((number(v.text) for v in own if v.get("name") == gpu_resource), 0))
    marks, problem = _decode(fixed.pop(MARKS, ""))
    queues = {q.get("name", ""): _value(q, "state_string") for q in host.iter("queue")}
    used = sum(number(_value(queue, "slots_used")) for queue in host.iter("queue"))
    labels = {f"gridengine/{key}": value for key, value in fixed.items()}
    return Node(
        name=name,
        uid=name,
        labels=labels | {f"gridengine/queue.{queue}": "true" for queue in queues},
        ready=not any("u" in state for state in queues.values()),
        # A calendar's "D" ends by itself, so only "d" counts.
        cordoned=bool(queues or marks.hold) and all("d" in state for state in queues.values()),
        keep_cordoned=_is_set(fixed.get("nodeward_keep_cordoned", "0")),
        opted_out=_is_set(fixed.get("nodeward_ignore", "0")),
        busy=problem,
        unreadable=bool(problem),
        shared_marks={**queues, SLOTS_USED: str(used)},
        machine=Machine(address=name),
        usable_gpus=free.resources,
        whole_gpus=free,
        hold=marks.hold,
        reboot_intent=marks.reboot,
        released_at=marks.released_at,
    )


def _value(queue: ET.Element, name: str) -> str:
    return queue.findtext(f"queuevalue[@name='{name}']") or ""


def _is_set(value: str) -> bool:
    return not re.fullmatch(r"false|0(\.0*)?", value, re.IGNORECASE)
