"""The nodes and the GPUs that fail most, and whether the node or the GPU is to blame."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache
from heapq import nlargest, nsmallest
from itertools import compress
from typing import TypeVar

from nodeward.model.audit import Action
from nodeward.model.records import Record
from nodeward.model.suspects import gpu_id
from nodeward.model.wording import counted, listing
from nodeward.views.models import View

Key = TypeVar("Key", bound=Hashable)
Lost = Callable[[Sequence[Record]], float]


class Offender(View):
    # For a GPU, where it last failed.
    cluster: str
    node: str
    gpu: str | None = None
    incidents: int
    reboots: int
    tickets: int
    gpu_hours_lost: float
    faults: list[str]
    why: str = ""


def worst_nodes(records: Sequence[Record], most: int, lost: Lost) -> list[Offender]:
    def keys_of(record: Record) -> list[tuple[str, str]]:
        return [(record.cluster, record.node)]

    hints = [record.cluster + record.node for record in records]
    ranked = _rank(hints, records, keys_of, most, lost)
    return [_offender(its, None, lost, _blame_in_node(its)) for _, its in ranked]


def worst_gpus(records: Sequence[Record], most: int, lost: Lost) -> list[Offender]:
    id_of = cache(gpu_id)

    def keys_of(record: Record) -> list[str]:
        # An index or a PCI address means a GPU only within one node.
        return [id_of(name) or f"{record.cluster}\0{record.node}\0{name}" for name in record.gpus]

    # Every spelling of a UUID or a serial number ends alike.
    hints = [name.rstrip()[-6:].lower() for record in records for name in record.gpus]
    named = [record for record in records for _ in record.gpus]
    return [
        _offender(its, its[-1].gpus[keys_of(its[-1]).index(key)], lost, _blame_in_gpu(its))
        for key, its in _rank(hints, named, keys_of, most, lost)
    ]


def _rank(
    hints: Sequence[str],
    records: Sequence[Record],
    keys_of: Callable[[Record], Iterable[Key]],
    most: int,
    lost: Lost,
) -> list[tuple[Key, list[Record]]]:
    """By the incidents outside storms, then by all, then by GPU-hours.

    Keys are slow to find. A hint is quick, and is the same wherever the key is, so a key has no
    more incidents than its hint. Only the hints that are frequent enough are looked at.
    """
    counts = Counter(compress(hints, [not record.in_storm for record in records]))

    def with_at_least(least: int) -> dict[Key, list[Record]]:
        often = {hint for hint, count in counts.items() if count >= least}
        chosen = compress(records, map(often.__contains__, hints)) if least else records
        found: defaultdict[Key, list[Record]] = defaultdict(list)
        for record in {id(record): record for record in chosen}.values():
            for key in keys_of(record):
                found[key].append(record)
        return found

    def last_place(values: Iterable[int]) -> int:
        top = nlargest(most, values)
        return top[-1] if len(top) == most else 0

    found = with_at_least(guess := last_place(counts.values()))
    if (least := last_place(map(_outside_storms, found.values()))) < guess:
        found = with_at_least(least)
        least = last_place(map(_outside_storms, found.values()))
    return nsmallest(
        most,
        (one for one in found.items() if _outside_storms(one[1]) >= least),
        key=lambda one: (-_outside_storms(one[1]), -len(one[1]), -lost(one[1]), one[0]),
    )


def _outside_storms(records: Iterable[Record]) -> int:
    return sum([not record.in_storm for record in records])


def _offender(its: Sequence[Record], gpu: str | None, lost: Lost, blame: str) -> Offender:
    last = max(its, key=lambda record: record.opened_at)
    faults = Counter(fault for record in its for fault in record.faults)
    often = sorted(faults.items(), key=lambda item: (-item[1], item[0]))
    what = listing([f"{fault} {n} times" if n > 1 else fault for fault, n in often], most=3)
    in_storms = sum(record.in_storm for record in its)
    shared = f"Many nodes failed together in {in_storms} of {counted(len(its), 'incident')}."
    return Offender(
        cluster=last.cluster,
        node=last.node,
        gpu=gpu,
        incidents=len(its),
        reboots=sum(r.done.get(Action.REBOOT_REQUESTED, 0) for r in its),
        tickets=sum(r.done.get(Action.TICKET_OPENED, 0) for r in its),
        gpu_hours_lost=lost(its),
        faults=sorted(faults),
        why=" ".join(filter(None, (what and f"{what}.", blame, shared * bool(in_storms)))),
    )


def _blame_in_node(its: Iterable[Record]) -> str:
    own = [record for record in its if not record.in_storm]
    names = {gpu_id(name) or name: name for record in own for name in record.gpus}
    gpus = Counter(gpu_id(name) or name for record in own for name in record.gpus)
    if len(own) < 2 or not gpus:
        return ""
    gpu, count = max(sorted(gpus.items()), key=lambda item: item[1])
    if count > len(own) / 2:
        return f"{count} incidents name the GPU {names[gpu]}: check it and its slot."
    return f"{len(gpus)} different GPUs failed: check the node." * (len(gpus) > 1)


def _blame_in_gpu(its: Iterable[Record]) -> str:
    own = [f"{record.cluster}/{record.node}" for record in its if not record.in_storm]
    if len(nodes := sorted({*own})) > 1:
        return f"It failed in {len(nodes)} nodes ({listing(nodes, most=3)}): replace it."
    return "It failed in one node only, so its slot may be the cause." * (len(own) > 1)
