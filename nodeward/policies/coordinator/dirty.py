"""Which nodes need attention, so that the work of a round goes with what has changed."""

from collections.abc import Iterable


class DirtySet:
    """It is not recorded. A new one lists every node."""

    def __init__(self, nodes: Iterable[str]) -> None:
        # Whether what earlier rounds found may still be relied on.
        self.is_new = True
        # Changed since the last round.
        self.changed = {*nodes}
        # Changed since assignments were last sent.
        self.unsent = {*self.changed}
        # Those whose conditions may show something. They are read in every round.
        self.showing = {*self.changed}

    def add(self, node: str) -> None:
        self.changed.add(node)
        self.unsent.add(node)
