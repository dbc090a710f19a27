"""The last known state of a scheduler's nodes."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from nodeward.errors import ServiceError
from nodeward.faults.boots import Boots
from nodeward.model.nodes import Node
from nodeward.policies.matching.alerts import Exporter, NodeNames


class Inventory:
    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self.exporters: dict[str, Exporter] = {}
        self.boots = Boots()
        # When this process first saw each node.
        self.first_seen: dict[str, float] = {}
        self.loaded = asyncio.Event()
        self._trouble = ""
        # The reason why the scheduler's own pause switch is on.
        self.switch = ""
        # These are called when the switch or `trouble` changes.
        self.switch_listeners: list[Callable[[], None]] = []
        self.listeners: list[Callable[[str], None]] = []
        self._followers: defaultdict[str, list[asyncio.Queue[Node | None]]] = defaultdict(list)
        self._names: NodeNames | None = None

    @property
    def trouble(self) -> str:
        """Why the nodes may be out of date."""
        return self._trouble

    @trouble.setter
    def trouble(self, trouble: str) -> None:
        before, self._trouble = self._trouble, trouble
        for listener in self.switch_listeners if bool(before) != bool(trouble) else ():
            listener()

    @property
    def names(self) -> NodeNames:
        if self._names is None:
            self._names = NodeNames(self.nodes.values(), self.exporters.values())
        return self._names

    def require_nodes(self, cluster: str) -> None:
        if not self.loaded.is_set():
            why = self.trouble or "It is being read."
            raise ServiceError(f"The node list of {cluster} is not loaded. {why}")

    def put(self, name: str, node: Node | None) -> None:
        """Record a change. None is a node that was deleted."""
        before = self.nodes.get(name)
        self.boots.follow(name, before, node, time.time())
        if node is None:
            self.nodes.pop(name, None)
            self.first_seen.pop(name, None)
        else:
            self.first_seen.setdefault(name, time.time())
            self.nodes[name] = node
        if not (before and node and before.addresses == node.addresses):
            self._names = None
        for listener in self.listeners:
            listener(name)
        for queue in self._followers.get(name, ()):
            queue.put_nowait(node)

    def put_exporter(self, key: str, pod: Exporter | None) -> None:
        if self.exporters.pop(key, None) != pod:
            self._names = None
        if pod:
            self.exporters[key] = pod
            self.boots.ran_since(pod.node, pod.running_since)

    def set_switch(self, reason: str) -> None:
        if reason != self.switch:
            self.switch = reason
            for listener in self.switch_listeners:
                listener()

    @contextmanager
    def changes(self, name: str) -> Iterator[asyncio.Queue[Node | None]]:
        """Each state of one node from now on, in turn, so that even a short flap is seen."""
        queue: asyncio.Queue[Node | None] = asyncio.Queue()
        self._followers[name].append(queue)
        try:
            yield queue
        finally:
            self._followers[name].remove(queue)
            if not self._followers[name]:
                del self._followers[name]
