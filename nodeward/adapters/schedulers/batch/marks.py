"""What nodeward writes on a node, as one line of text for the scheduler itself to keep."""

from dataclasses import dataclass

from pydantic import TypeAdapter

from nodeward.adapters.schedulers.unreadable import explain, read_mark
from nodeward.model.nodes import Hold, RebootIntent


@dataclass(frozen=True, slots=True)
class Marks:
    hold: Hold | None = None
    reboot: RebootIntent | None = None
    # All that stays after a release. It tells an empty Temporal that budget was spent.
    released_at: int = 0

    def __str__(self) -> str:
        unused = {"hold", "reboot"} if self.released_at else {"released_at"}
        return _MARKS.dump_json(self, exclude=unused, ensure_ascii=True).decode()


_MARKS = TypeAdapter(Marks)


def read_marks(text: str) -> tuple[Marks, str]:
    """The marks, or no marks and why they cannot be read."""
    try:
        return read_mark(_MARKS, text) if text else Marks(), ""
    except ValueError as error:
        return Marks(), explain("hold", error)
