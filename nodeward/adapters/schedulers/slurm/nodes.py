"""Reads `scontrol show node`. Old releases have no JSON, and new ones keep changing it."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial

from nodeward.adapters.schedulers.batch.marks import Marks
from nodeward.adapters.schedulers.batch.scheduler import gpus
from nodeward.adapters.schedulers.slurm.marks import OURS, find_marks
from nodeward.adapters.schedulers.slurm.reasons import is_from_slurm, is_from_slurmd
from nodeward.adapters.schedulers.unreadable import blocked, read_or_keep
from nodeward.model.fields import MINUTE
from nodeward.model.nodes import Hold, Machine, Node
from nodeward.model.wording import one_line

# Among a node's shared marks: the last reason that nodeward or a person gave its drain.
GIVEN_REASON = "given reason"
# Among those, and in a hold. It is the node's own word, so the controller's clock cannot move it.
STARTED = "SlurmdStartTime"
# Slurm works BootTime out from the node's uptime each time it registers, so it drifts. A boot ID
# is that time rounded down to a step, and stays until BootTime lies well beyond that step.
_STEP, _DRIFT = 30, 15
# How far the controller's clock may be behind ours. MUNGE refuses hosts that differ by more.
_SKEW = 5 * MINUTE

_TEXT = re.compile(r"^   (Reason|Comment|Extra)=", re.MULTILINE)
_SIGNATURE = re.compile(r" \[[^\s@]+@[^\[\]]*\]$", re.MULTILINE)
_UNREACHED = {"NOT_RESPONDING", "UNKNOWN", "FUTURE", "POWERING_UP"}
_REBOOTING = {"REBOOT_REQUESTED", "REBOOT_ISSUED"}


def read_nodes(text: str, known: Mapping[str, Node]) -> list[Node]:
    blocks = re.split(r"(?:\A|\n\n)(?=NodeName=)", text)
    listed: dict[str, dict[str, str]] = {}
    for fields in (_fields(block) for block in blocks if block.startswith("NodeName=")):
        name = fields.get("NodeName", "")
        # With no state it may be a piece of free text, but a known node must not look deleted.
        if "State" in fields or (name in known and name not in listed):
            listed[name] = fields
    return [
        read_or_keep(name, known.get(name), partial(_node, fields, known.get(name)))
        for name, fields in listed.items()
    ]


def state_of(node: Node) -> set[str]:
    return set(node.shared_marks.get("State", "").split("+"))


def boot_at(moment: float) -> str:
    return str(int(moment) // _STEP * _STEP)


def count_gpus(resources: str) -> int:
    """From any of Slurm's spellings: gpu:h100:8(S:0-1), gres:gpu:2, gres/gpu=4, gpu."""
    typed, untyped = 0, 0
    for item in re.sub(r"\([^()]*\)", "", resources).split(","):
        name, *rest = re.split("[:=]", re.sub("^gres[:/]", "", item))
        if name == "gpu":
            count = int(rest.pop()) if rest and rest[-1].isdecimal() else 1
            typed, untyped = (typed + count, untyped) if rest else (typed, untyped + count)
    # An allocation gives both the total and each type's share.
    return max(typed, untyped)


def _fields(block: str) -> dict[str, str]:
    # Free text comes last, may span lines, and may look like any other field.
    head, *texts = _TEXT.split(block)
    fields = dict(reversed(re.findall(r"(?<!\S)(\w+)=(\S*)", head)))
    fields |= {key: text.strip() for key, text in zip(texts[::2], texts[1::2], strict=True)}
    # Newer releases print further fields below these.
    for key in ("Reason", "Comment", "Extra"):
        fields[key] = re.split(r"\n   \w+=", fields.get(key, ""))[0]
    fields["Reason"] = one_line(_SIGNATURE.sub("", fields["Reason"]), 1000)
    return {key: value for key, value in fields.items() if value != "(null)"}


def _node(fields: dict[str, str], known: Node | None) -> Node:
    name, state = fields["NodeName"], set(fields["State"].split("+"))
    found = find_marks(fields.get("Comment", ""), fields.get("Extra", ""))
    marks, reason = found.marks, fields.get("Reason", "")
    given = _given_reason(reason, marks.hold, known)
    # Slurm sets an unresponsive node DOWN by itself, which is not a cordon.
    stopped = "DOWN" in state and not reason.startswith("Not responding")
    cordoned = stopped or bool(state & {"DRAIN", "FAIL"})
    if hold := marks.hold:
        hold = replace(hold, foreign_cordon=cordoned and not given.startswith(OURS))
    whole = gpus(count_gpus(fields.get("Gres", "")))
    started = fields.get(STARTED, "")
    boot_id = _boot_id(fields.get("BootTime", ""), started, marks, known)
    # Only a boot ends what slurmd has drained the node for, such as a process that cannot die.
    needs_boot = hold is not None and hold.boot_id == boot_id and is_from_slurmd(reason)
    node = Node(
        name=name,
        uid=name,
        labels=_labels(fields),
        addresses=tuple(fields[key] for key in ("NodeHostName", "NodeAddr") if key in fields),
        boot_id=boot_id,
        booted_at=float(boot_id) if boot_id.isdecimal() else 0.0,
        ready=_is_ready(state, held=hold is not None),
        ready_since=float(started) if started.isdecimal() else 0.0,
        cordoned=cordoned,
        keep_cordoned=needs_boot or "nodeward.dev/keep-cordoned" in found.comment,
        opted_out="nodeward.dev/ignore" in found.comment,
        shared_marks={
            "State": fields["State"],
            "Reason": reason,
            "Comment": found.comment,
            "Extra": found.extra,
            GIVEN_REASON: given,
            STARTED: started if started.isdecimal() else "",
        },
        machine=Machine(address=fields.get("NodeAddr", "")),
        usable_gpus=whole.resources,
        whole_gpus=whole,
        hold=hold,
        reboot_intent=marks.reboot,
        released_at=marks.released_at,
    )
    return blocked(replace(node, busy=_busy(node, state, given)), found.problem)


def _given_reason(reason: str, hold: Hold | None, known: Node | None) -> str:
    """A drain does not change hands when Slurm writes a reason of its own over it."""
    if not (hold and is_from_slurm(reason)):
        return reason
    if known and known.cordoned and known.is_held_for(hold.incident):
        return known.shared_marks[GIVEN_REASON]
    return (hold.restore.get("Reason") or "") if hold.foreign_cordon else OURS


def _is_ready(state: set[str], *, held: bool) -> bool:
    if state & _UNREACHED or (held and "POWERED_DOWN" in state):
        return False
    # A reboot leaves a held node DOWN, however well it is. If it is back with less than it
    # should have, Slurm does not even count the reboot as done.
    if held and ("INVALID_REG" in state or "REBOOT_ISSUED" not in state):
        return True
    return "DOWN" not in state


def _busy(node: Node, state: set[str], reason: str) -> str:
    if state & {"MAINT", "MAINTENANCE"}:
        return "The node is in a maintenance reservation."
    if state & _REBOOTING and not node.reboot_intent:
        return "Somebody else has asked Slurm to reboot the node."
    if not (node.hold and node.hold.foreign_cordon):
        return ""
    # Slurm appends to a reason, so one that was taken over is known by its beginning.
    taken_over = node.hold.restore.get("Reason")
    if taken_over is not None and reason.startswith(taken_over):
        return ""
    return (
        f'Somebody has set their own drain reason ("{one_line(reason, 100)}"), and may be working '
        f"on the node. To return it to nodeward, run `scontrol update nodename={node.name} "
        f'state=drain reason="{OURS} go on"`.'
    )


def _boot_id(boot_time: str, started: str, marks: Marks, known: Node | None) -> str:
    # Each earlier boot ID, with a time at which that boot still ran, and its slurmd's start.
    earlier: list[tuple[str, float, str | None]] = []
    if hold := marks.hold:
        earlier.append((hold.boot_id, hold.since, hold.restore.get(STARTED)))
    if marks.reboot:
        earlier.append((marks.reboot.boot_id, marks.reboot.at, None))
    if known:
        earlier.append((known.boot_id, 0.0, known.shared_marks.get(STARTED)))
    earlier = [seen for seen in earlier if seen[0].isdecimal()]
    if not boot_time.isdecimal():
        # A controller that has restarted knows nothing until the node registers again.
        return known.boot_id if known else earlier[0][0] if earlier and not marks.reboot else ""
    # A step of the controller's clock moves BootTime too, but a real boot also restarts slurmd.
    for boot, ran_at, slurmd in earlier:
        same_slurmd = started.isdecimal() and started == slurmd
        if same_slurmd or int(boot_time) < max(int(boot) + _STEP + _DRIFT, ran_at - _SKEW):
            return boot
    return boot_at(int(boot_time))


def _labels(fields: Mapping[str, str]) -> dict[str, str]:
    labels = {f"slurm/partition.{name}": "true" for name in _items(fields, "Partitions")}
    for feature in _items(fields, "AvailableFeatures"):
        if pair := re.fullmatch(r"([\w.-]+)[:=](.+)", feature):
            labels[f"slurm/{pair[1]}"] = pair[2]
        else:
            labels[f"slurm/feature.{feature}"] = "true"
    return labels


def _items(fields: Mapping[str, str], key: str) -> Iterable[str]:
    return filter(None, fields.get(key, "").split(","))
