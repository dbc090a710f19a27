"""Which machine a node is. A node can write its own UUID and addresses, so none counts alone."""

from collections import Counter
from collections.abc import Collection, Iterable
from functools import lru_cache
from uuid import UUID

from nodeward.adapters.power.base import NotSentError, RebootRequest
from nodeward.model.nodes import Node
from nodeward.model.wording import one_line

# The NodeRestriction admission plugin keeps a kubelet from setting a label of this domain.
MACHINE_ID = "nodeward.node-restriction.kubernetes.io/machine-id"

# Firmware that nobody has filled in. UUIDs of one repeated digit or byte are found by rule.
_PLACEHOLDERS = (
    "03000200-0400-0500-0006-000700080009",
    "12345678-1234-5678-90ab-cddeefaabbcc",
    "01234567-89ab-cdef-0123-456789abcdef",
    "4c4c4544-0000-2010-8020-80c04f202020",
    *("0123456789", "1234567890", "123456789", "Default string", "To be filled by O.E.M."),
    *("System Serial Number", "Not Specified", "Not Available", "None", "Unknown", "N/A"),
)
# Two ways to turn a UUID give eight orders, and none is more than four turns from another.
_MOST_TURNS = 4


def request_for(node: Node, boot_id: str, expires: float, nodes: Collection[Node]) -> RebootRequest:
    mine, others = node.machine, [other for other in nodes if other.name != node.name]
    twins: dict[str, str] = {}
    for other in others:
        if mine.address and mine.address in (other.machine.address, *other.addresses):
            twins["address"] = other.name
        if mine.bmc and mine.bmc.lower() == other.machine.bmc.lower():
            twins["bmc"] = other.name
        if mine.provider_id and mine.provider_id == other.machine.provider_id:
            twins["provider_id"] = other.name
    return RebootRequest(
        node.name,
        boot_id,
        expires,
        address=mine.address,
        bmc=mine.bmc,
        provider_id=mine.provider_id,
        claim=mine.claim,
        uid=node.uid,
        machine_id=MachineIds([node, *others]).of(node),
        twins=twins,
    )


class MachineIds:
    def __init__(self, nodes: Collection[Node]) -> None:
        self._by_label = Counter(_key(node.labels.get(MACHINE_ID, "")) for node in nodes)
        self._by_node = Counter(_key(node.machine.system_uuid) for node in nodes)

    def of(self, node: Node) -> str:
        """Its UUID or serial number, unless that is a placeholder, or another node's too."""
        label, uuid = node.labels.get(MACHINE_ID, ""), node.machine.system_uuid
        claimed = label or (uuid if is_uuid(uuid) else "")
        # A node cannot dispute a label, which is an administrator's word.
        claims = self._by_label[_key(claimed)] + (0 if label else self._by_node[_key(claimed)])
        return claimed if _is_real(claimed) and claims == 1 else ""


def confirm(request: RebootRequest, host: str, reported: Iterable[object], *, named: bool) -> None:
    """Raises NotSentError unless the BMC, which gives these IDs, is the node's own.

    `named`: the config ties the BMC's address to the node's name, so only a contradiction counts.
    """
    wanted = request.machine_id
    comparable = [
        one
        for one in reported
        if isinstance(one, str) and _is_real(one) and is_uuid(one) == is_uuid(wanted)
    ]
    if matches(request, comparable):
        return
    fix = f"If the address is right, put the BMC's UUID or serial number in the label {MACHINE_ID}"
    if wanted and comparable:
        theirs, ours = one_line(comparable[0], 64), one_line(wanted, 64)
        raise NotSentError(f"{host} is the BMC of machine {theirs}, but the node is {ours}. {fix}")
    if not named:
        why = "it gives no ID to compare" if wanted else "the node has no UUID of its own"
        raise NotSentError(f"{host} may be another machine's BMC: {why}. {fix}")


def describe(request: RebootRequest, reported: Iterable[object]) -> str:
    """What `confirm` went by, where it has passed."""
    if matches(request, reported):
        return f"It controls the node's own machine, {one_line(request.machine_id, 64)}."
    return "No ID could be compared, so only its address ties it to the node."


def matches(request: RebootRequest, reported: Iterable[object]) -> bool:
    keys = (_key(one) for one in reported if isinstance(one, str))
    return bool(request.machine_id) and _key(request.machine_id) in keys


def is_uuid(text: str) -> bool:
    return _as_uuid(text) is not None


def _as_uuid(text: str) -> UUID | None:
    try:
        return UUID(text.strip())
    except ValueError:
        return None


@lru_cache(maxsize=2**15)
def _key(text: str) -> str:
    """The same for a UUID in each byte order that firmware uses: RFC 4122's, SMBIOS's or IPMI's."""
    if not (uuid := _as_uuid(text)):
        return text.strip().lower()
    # SMBIOS reverses each of the first three fields, and IPMI reverses all 16 bytes.
    orders = {uuid.bytes}
    for _ in range(_MOST_TURNS):
        orders |= {turned for one in orders for turned in (UUID(bytes=one).bytes_le, one[::-1])}
    return min(orders).hex()


def _is_real(text: str) -> bool:
    key = _key(text)
    return len(set(key)) > 2 and key not in _PLACEHOLDER_KEYS


_PLACEHOLDER_KEYS = frozenset(map(_key, _PLACEHOLDERS))
