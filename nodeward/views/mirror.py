"""A light copy of a coordinator's state, which can be shown while a decision changes the real one.

It shares the values that never change in place, and leaves out what the status does not show.
"""

import weakref
from dataclasses import fields, replace
from operator import attrgetter
from typing import Any

from nodeward.model.protocol import Changes
from nodeward.policies.coordinator.incident import Incident
from nodeward.policies.coordinator.state import SCHEMA, State
from nodeward.policies.records import Recorder
from nodeward.views.board import Board

_BY_NODE = {"nodes", "incidents"}
# The tables that grow in a storm, and that no view reads.
_NOT_SHOWN = {"histories", "recent_cordons", "threads", "in_digest", "paged", "finished"}
_ALL_FIELDS = attrgetter(*(field.name for field in fields(Incident)))


class Mirror:
    def __init__(self) -> None:
        self.board: Board | None = None
        self._source: weakref.ref[State] | None = None

    def follows(self, live: State) -> bool:
        return self._source is not None and self._source() is live

    def follow(self, live: State, changes: Changes) -> Board:
        """`changes` are the records that have changed in `live` since the last call."""
        # If this fails half way, the next call begins anew.
        is_same, self._source = self.follows(live), None
        if self.board and is_same:
            self.board.update(*_copy(live, self.board.state, changes))
        else:
            empty: dict[str, Any] = {name: {} for name in _BY_NODE | _NOT_SHOWN}
            state = State(live.cluster)
            SCHEMA.update(state, Recorder(SCHEMA, {}).changes(replace(live, **empty)))
            state.nodes = dict(live.nodes)
            state.incidents = {node: _frozen(one) for node, one in live.incidents.items()}
            self.board = Board(state)
        self._source = weakref.ref(live)
        return self.board


def _copy(live: State, state: State, changes: Changes) -> tuple[set[str], set[str]]:
    """Returns the nodes that have changed, and the other fields."""
    nodes: set[str] = set()
    others: Changes = {}
    for key, text in changes.items():
        name, _, node = key.partition("/")
        if name in _BY_NODE:
            nodes.add(node)
        elif name not in _NOT_SHOWN:
            others[key] = text
    SCHEMA.update(state, others)
    for node in sorted(nodes):
        if facts := live.nodes.get(node):
            state.nodes[node] = facts
        else:
            state.nodes.pop(node, None)
        if incident := live.incidents.get(node):
            state.incidents[node] = _frozen(incident)
        else:
            state.incidents.pop(node, None)
    return nodes, {key.partition("/")[0] for key in others}


def _frozen(incident: Incident) -> Incident:
    """`copy` and `replace` take five times as long."""
    copy = Incident(*_ALL_FIELDS(incident))
    copy.evidence, copy.notes = dict(incident.evidence), incident.notes[-1:]
    copy.faults, copy.commands = [*incident.faults], [*incident.commands]
    return copy
