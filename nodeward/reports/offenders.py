"""The nodes and the GPUs that fail most, and whether the node or the GPU is to blame."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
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
    by_node: defaultdict[tuple[str, str], list[Record]] = defaultdict(list)
    for record in records:
        by_node[record.cluster, record.node].append(record)
    ranked = (by_node[key] for key in _rank(by_node, most, lost))
    return [_offender(its, None, lost, _blame_in_node(its)) for its in ranked]


def worst_gpus(records: Sequence[Record], most: int, lost: Lost) -> list[Offender]:
    by_name: defaultdict[str, list[Record]] = defaultdict(list)
    for record in records:
        for name in record.gpus:
            by_name[name].append(record)
    by_gpu: defaultdict[tuple[str, ...], list[Record]] = defaultdict(list)
    names: dict[tuple[str, ...], str] = {}
    for name, its in by_name.items():
        if identity := gpu_id(name):
            by_gpu[identity,] += its
            names[identity,] = name
        else:
            # An index or a PCI address means a GPU only within one node.
            for record in its:
                by_gpu[record.cluster, record.node, name].append(record)
    return [
        _offender(by_gpu[key], names.get(key, key[-1]), lost, _blame_in_gpu(by_gpu[key]))
        for key in _rank(by_gpu, most, lost)
    ]


def _rank(groups: Mapping[Key, list[Record]], most: int, lost: Lost) -> list[Key]:
    """By the incidents outside storms, then by all, then by GPU-hours, which cost more to find."""
    own = {key: len([r for r in its if not r.in_storm]) for key, its in groups.items()}
    least = min(nlargest(most, own.values()), default=0)
    return nsmallest(
        most,
        (key for key, count in own.items() if count >= least),
        key=lambda key: (-own[key], -len(groups[key]), -lost(groups[key]), key),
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
