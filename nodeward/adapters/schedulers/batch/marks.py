"""The hold and the reboot intent as one line of text, for the scheduler itself to keep."""

from dataclasses import dataclass

from pydantic import TypeAdapter, ValidationError

from nodeward.model.nodes import Hold, RebootIntent


@dataclass(frozen=True, slots=True)
class Marks:
    hold: Hold | None = None
    reboot: RebootIntent | None = None

    def __str__(self) -> str:
        return _MARKS.dump_json(self, ensure_ascii=True).decode()


_MARKS = TypeAdapter(Marks)


def read_marks(text: str) -> Marks:
    """Somebody's edit makes them theirs, and a cordon with them."""
    try:
        return _MARKS.validate_json(text) if text else Marks()
    except ValidationError:
        return Marks()
