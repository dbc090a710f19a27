"""Reads a JSON object and its lists as they arrive. The standard decoder reads each value."""

import codecs
import json
import re
from collections.abc import AsyncIterator
from itertools import count
from typing import Any

from nodeward.errors import BadRequestError

# No more than this is held at once.
LARGEST_VALUE = 8 * 2**20
# Decoded, a list of tiny values takes twenty times its size.
_MOST_PARTS = 100_000
# Enough that no number is cut off by the end of a chunk.
_LOOK_AHEAD = 1024
_SPACE = re.compile(r"[ \t\r\n]*")


class TooLargeError(BadRequestError):
    """One value is too large to hold. What came before it may be sound."""


class JsonStream:
    """Each method raises BadRequestError if the text is not what it expects."""

    def __init__(self, chunks: AsyncIterator[bytes]) -> None:
        self._chunks, self._utf8 = chunks, codecs.getincrementaldecoder("utf-8-sig")()
        self._decode = json.JSONDecoder(parse_int=_number).raw_decode
        self._text, self._at, self._dropped, self._ended = "", 0, 0, False

    @property
    def taken(self) -> int:
        """How many characters have been read."""
        return self._dropped + self._at

    async def keys(self, if_no_object: str) -> AsyncIterator[str]:
        """The keys of the object that is the whole text. The caller reads the value of each."""
        if not await self._take("{"):
            raise BadRequestError(if_no_object)
        more = not await self._take("}")
        while more:
            key = await self.value()
            if not (isinstance(key, str) and await self._take(":")):
                raise self._broken("Expecting a key and a colon")
            yield key
            more = await self._has_more("}")
        if await self._peek():
            raise self._broken("Extra data")

    async def items(self, if_no_list: str) -> AsyncIterator[tuple[int, Any]]:
        if not await self._take("["):
            raise BadRequestError(if_no_list)
        if not await self._take("]"):
            for index in count():
                yield index, await self.value()
                if not await self._has_more("]"):
                    return

    async def value(self) -> Any:
        await self._peek()
        while True:
            try:
                value, self._at = self._decode(self._text, self._at)
            except json.JSONDecodeError as error:
                if self._ended:
                    raise self._broken(error.msg) from None
                problem = error.msg
            except RecursionError:
                raise TooLargeError(str(self._broken("A value is nested too deeply"))) from None
            else:
                return value
            # The value may go on in the next chunks.
            held = len(self._text) - self._at
            await self._fill(min(2 * held, LARGEST_VALUE))
            if held >= LARGEST_VALUE or sum(map(self._text.count, ",[{")) > _MOST_PARTS:
                raise TooLargeError(str(self._broken(f"{problem}, or one value is too large")))

    async def _has_more(self, end: str) -> bool:
        if (more := await self._take(",")) or await self._take(end):
            return more
        raise self._broken(f"Expecting ',' or '{end}'")

    async def _take(self, mark: str) -> bool:
        found = await self._peek() == mark
        self._at += found
        return found

    async def _peek(self) -> str:
        """The next character after any white space, or nothing at the end."""
        while True:
            if space := _SPACE.match(self._text, self._at):
                self._at = space.end()
            if self._ended or len(self._text) - self._at >= _LOOK_AHEAD:
                return self._text[self._at : self._at + 1]
            await self._fill(_LOOK_AHEAD)

    async def _fill(self, wanted: int) -> None:
        parts = [self._text[self._at :]]
        self._text, self._at, self._dropped, size = "", 0, self.taken, len(parts[0])
        while size < wanted and not self._ended:
            chunk = await anext(self._chunks, None)
            self._ended = chunk is None
            try:
                parts.append(self._utf8.decode(chunk or b"", self._ended))
            except UnicodeDecodeError:
                raise BadRequestError("The body is not UTF-8.") from None
            size += len(parts[-1])
        self._text = "".join(parts)

    def _broken(self, problem: str) -> BadRequestError:
        return BadRequestError(f"The body is not JSON after character {self.taken}: {problem}.")


def _number(digits: str) -> float:
    """`int` refuses thousands of digits, which would cost every alert in the body."""
    return int(digits) if len(digits) < 100 else float(digits)
