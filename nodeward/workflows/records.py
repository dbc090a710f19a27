"""A workflow's state: the chunks that its decisions recorded. It never looks inside them."""

from temporalio import workflow

from nodeward.model.protocol import Cursor, Decision, Page

# Temporal limits a query's answer to 2 MiB.
_PAGE_SIZE = 1_000_000


class RecordLog:
    def __init__(self, chunks: list[str], revision: str) -> None:
        self.chunks, self.revision = chunks, revision
        # The size of the whole state that the changes are added to.
        self.base_size = sum(map(len, chunks))
        self._revisions = {revision}

    def apply(self, decision: Decision) -> None:
        if decision.replaces:
            self.chunks, self._revisions = [], set()
            self.base_size = sum(map(len, decision.chunks))
        self.chunks += decision.chunks
        self.revision = decision.revision
        self._revisions.add(decision.revision)

    def page(self, cursor: Cursor | None) -> Page:
        """With no cursor, it only says which revision this is."""
        if cursor is None:
            return Page([], Cursor(self.revision, workflow.info().run_id))
        # A position holds only if the reader's revision was committed in this run.
        run = workflow.info().run_id
        from_start = cursor.run != run or cursor.revision not in self._revisions
        start = end = 0 if from_start else cursor.position
        size = 0
        while end < len(self.chunks) and size < _PAGE_SIZE:
            size, end = size + len(self.chunks[end]), end + 1
        reached = Cursor(self.revision, run, end)
        return Page(self.chunks[start:end], reached, from_start, more=end < len(self.chunks))
