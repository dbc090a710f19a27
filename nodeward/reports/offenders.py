"""The nodes and the GPUs that fail most, and whether the node or the GPU is to blame."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from heapq import nlargest, nsmallest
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
    ranked = _rank([(record.cluster, record.node) for record in records], records, most, lost)
    return [_offender(its, None, lost, _blame_in_node(its)) for _, its in ranked]


def worst_gpus(records: Sequence[Record], most: int, lost: Lost) -> list[Offender]:
    ids = {name: gpu_id(name) for name in {name for record in records for name in record.gpus}}

    def key_of(record: Record, name: str) -> str:
        # An index or a PCI address means a GPU only within one node.
        return ids[name] or f"{record.cluster}\0{record.node}\0{name}"

    keys = [key_of(record, name) for record in records for name in record.gpus]
    named = [record for record in records for _ in record.gpus]
    return [
        _offender(its, name, lost, _blame_in_gpu(its))
        for key, its in _rank(keys, named, most, lost)
        for name in [name for name in its[-1].gpus if key_of(its[-1], name) == key][:1]
    ]


def _rank(
    keys: Sequence[Key], records: Sequence[Record], most: int, lost: Lost
) -> list[tuple[Key, list[Record]]]:
    """By the incidents outside storms, then by all, then by GPU-hours. Each record has a key."""
    own = Counter([key for key, record in zip(keys, records, strict=True) if not record.in_storm])
    top = nlargest(most, own.values())
    least = top[-1] if len(top) == most else 0
    candidates: defaultdict[Key, list[Record]] = defaultdict(list)
    for key, record in zip(keys, records, strict=True):
        if own.get(key, 0) >= least:
            candidates[key].append(record)
    return nsmallest(
        most,
        candidates.items(),
        key=lambda one: (-own[one[0]], -len(one[1]), -lost(one[1]), one[0]),
    )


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
