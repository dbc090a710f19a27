"""A workflow's records, and the order in which they changed, so that a reader fetches only news."""

from itertools import takewhile

from temporalio import workflow

from nodeward.model.protocol import Changes, Cursor, Page, Records, apply_changes

# Temporal limits a query's answer to 2 MiB, after compression.
_PAGE_SIZE = 3_000_000


class RecordLog:
    def __init__(self, records: Records, revision: str) -> None:
        self.records, self.revision = records, revision
        # The position of each key's last change, oldest first. Deleted keys stay listed.
        self._changed_at = {key: position for position, key in enumerate(records, 1)}
        self._position = len(records)
        self._revisions = {revision}

    def apply(self, revision: str, changes: Changes) -> None:
        apply_changes(self.records, changes)
        self.revision = revision
        self._revisions.add(revision)
        for key in changes:
            self._position += 1
            self._changed_at.pop(key, None)
            self._changed_at[key] = self._position

    def page(self, cursor: Cursor) -> Page:
        if cursor.key:
            return Page({cursor.key: self.records.get(cursor.key)}, cursor)
        # Positions hold within one run, and only if the reader's revision was committed.
        run, _, revision = cursor.revision.partition("/")
        this_run = workflow.info().run_id
        from_start = run != this_run or revision not in self._revisions
        position = 0 if from_start else cursor.position
        newer = takewhile(lambda item: item[1] > position, reversed(self._changed_at.items()))
        changes: Changes = {}
        size = 0
        for key, changed_at in reversed(list(newer)):
            value = changes[key] = self.records.get(key)
            position, size = changed_at, size + len(key) + len(value or "")
            if size > _PAGE_SIZE:
                break
        reached = Cursor(f"{this_run}/{self.revision}", position)
        return Page(changes, reached, from_start, more=position < self._position)
