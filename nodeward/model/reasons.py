"""Why something waits or was done: a code with parameters. `views.sentences` has the wording."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(slots=True, init=False)
class Reason:
    """Parameters are JSON values. `detail` holds text from outside, such as a service's error."""

    code: str
    cause: "Reason | None" = None
    params: dict[str, Any] = field(default_factory=dict)

    def __init__(self, code: str, cause: "Reason | None" = None, **params: Any) -> None:
        self.code, self.cause, self.params = code, cause, params

    def with_why(self, why: str) -> "Reason":
        """Add a person's own words, if they gave any."""
        return Reason(self.code, self.cause, **self.params, why=why) if why else self

    def caused_by(self, cause: "Reason | None") -> "Reason":
        return Reason(self.code, cause, **self.params)

    def involves(self, wanted: str) -> bool:
        """Whether it, or one of its causes, has this code."""
        return wanted == self.code or (self.cause is not None and self.cause.involves(wanted))
