"""The kinds of text that the API takes. They reach Temporal, the logs and the timeline."""

from typing import Annotated

from pydantic import AfterValidator, Field

from nodeward.model.wording import one_line

LONGEST_ID, LONGEST_SELECTOR, _LONGEST_REASON = 1000, 4000, 300


def _printable(given: str) -> str:
    if not given.isprintable():
        raise ValueError("A name or an ID must not contain control characters")
    return given


Id = Annotated[str, Field(max_length=LONGEST_ID), AfterValidator(_printable)]
Words = Annotated[str, Field(max_length=_LONGEST_REASON), AfterValidator(one_line)]
